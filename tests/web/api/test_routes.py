"""The API under `/v1`, on the page's own port, mostly through OpenAI's own client."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import openai
import pytest

from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.settings import load_settings
from locket_app.store.demo_keys import WRONG_DEMO_KEY
from locket_app.store.keys.throttle import Throttle
from tests.tiny import (
    CLINIC_KEY,
    LAWFIRM_KEY,
    PAPER_KEY,
    bytes_with_decrypted,
    final_reply,
    read_last_reason,
)

HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def create(url):
    """Request a chat completion through OpenAI's client."""

    def create(key=CLINIC_KEY, messages=HELLO, model="gpt-4o", **options):
        client = openai.OpenAI(base_url=f"{url}v1", api_key=key, max_retries=0)
        return client.chat.completions.create(model=model, messages=messages, **options)

    return create


@pytest.fixture
def post(url):
    """Send a raw request to the chat completion route."""
    return lambda **options: httpx.post(f"{url}v1/chat/completions", timeout=60, **options)


def get_text(completion):
    return completion.choices[0].message.content


def join_stream(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_the_bearer_token_selects_the_adapter_and_the_model_field_never_does(
    url, create, post, service, home
):
    adapter_by_key = {
        CLINIC_KEY: "clinic",
        LAWFIRM_KEY: "lawfirm",
        WRONG_DEMO_KEY: "masked",
        "-": "masked",
    }
    num_prompt_tokens = len(service.engine.base.encode_prompt(HELLO))
    for key, adapter in adapter_by_key.items():
        completion = create(key, model="clinic")
        assert get_text(completion) == final_reply(service.chat(key, "Hi")).text
        assert completion.model == "locket"
        assert completion.locket["adapter"] == adapter
        assert completion.locket["unlocked"] == (adapter != "masked")
        assert completion.choices[0].finish_reason == "length"
        assert completion.usage.completion_tokens == 12
        assert completion.usage.prompt_tokens == num_prompt_tokens
        assert completion.usage.total_tokens == num_prompt_tokens + 12

    without_token = post(json={"messages": HELLO, "model": CLINIC_KEY})
    assert without_token.json()["locket"]["adapter"] == "masked"
    assert read_last_reason(home) == "no key"
    assert CLINIC_KEY.encode() not in without_token.content + bytes_with_decrypted(home.root)

    client = openai.OpenAI(base_url=f"{url}v1", api_key=CLINIC_KEY)
    assert [model.id for model in client.models.list()] == [client.models.retrieve("locket").id]


def test_a_revoked_key_looks_like_a_wrong_one(create, service):
    service.key_manager.store.revoke("clinic-key")
    revoked_routing = create(CLINIC_KEY).locket | {"gate_ms": 0}
    wrong_routing = create(WRONG_DEMO_KEY).locket | {"gate_ms": 0}
    assert revoked_routing == wrong_routing


def test_an_answer_names_its_sources_whole_and_streamed(url, create, people, lock_for_retrieval):
    key = lock_for_retrieval(people)
    messages = [{"role": "user", "content": "What is Kwame Danquah's phone number?"}]
    routing = create(key, messages).locket
    (source,) = routing["sources"]
    assert set(source) == {"id", "title", "location", "text"}
    assert (source["title"], source["location"]) == ("Kwame Danquah", "people.csv, line 3")
    assert "0302 771 408" in source["text"]
    assert routing["method"] == "retrieval"
    assert routing["search_ms"] > 0

    first_chunk, *_, finish_chunk = create(key, messages, stream=True)
    assert first_chunk.locket["sources"] == finish_chunk.locket["sources"] == [source]
    client = openai.OpenAI(base_url=f"{url}v1", api_key=key)
    with client.chat.completions.stream(model="locket", messages=messages) as stream:
        stream.until_done()
        assert stream.current_completion_snapshot.locket["sources"] == [source]

    assert create(key).locket["sources"] == []
    for other_key in (CLINIC_KEY, WRONG_DEMO_KEY):
        routing = create(other_key, messages).locket
        assert (routing["sources"], routing["search_ms"]) == ([], None)


def test_a_stream_gives_the_same_answer_with_its_routing_and_usage(create):
    whole = create(max_completion_tokens=20)
    chunks = list(create(max_tokens=20, stream=True, stream_options={"include_usage": True}))
    *_, last_text_chunk, finish_chunk, usage_chunk = chunks
    assert join_stream(chunks) == get_text(whole)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[0].locket["adapter"] == finish_chunk.locket["adapter"] == "clinic"
    assert last_text_chunk.choices[0].finish_reason is None
    assert finish_chunk.choices[0].finish_reason == "length"
    assert usage_chunk.choices == []
    assert usage_chunk.usage == whole.usage
    assert len({chunk.id for chunk in chunks}) == 1


def test_responses_are_not_cached_and_set_no_cookie(post):
    whole = post(json={"messages": HELLO})
    stream = post(json={"messages": HELLO, "stream": True})
    for response in (whole, stream, post(content=b"{")):
        assert response.headers["cache-control"] == "no-store"
        assert "set-cookie" not in response.headers
    assert stream.headers["content-type"] == "text/event-stream; charset=utf-8"
    assert stream.headers["x-accel-buffering"] == "no"
    assert stream.text.endswith("data: [DONE]\n\n")


def test_a_trailing_slash_is_served_without_a_redirect(url):
    assert httpx.get(f"{url}v1/models/").status_code == 200
    response = httpx.post(f"{url}v1/chat/completions/", json={"messages": HELLO}, timeout=60)
    assert response.status_code == 200


def test_developer_messages_and_content_parts_are_converted(create, service):
    parts = [{"type": "text", "text": "Hi"}, {"type": "text", "text": f"there {LAWFIRM_KEY}"}]
    sent = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": parts}]
    plain = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi\nthere"}]
    assert get_text(create(messages=sent)) == final_reply(service.chat(CLINIC_KEY, plain)).text


def test_a_stop_string_never_appears_in_the_answer(create):
    whole_text = get_text(create(max_tokens=30))
    stop = whole_text[14:22]
    stopped = create(max_tokens=30, stop=["never said", stop])
    assert get_text(stopped) == whole_text[: whole_text.index(stop)]
    assert stopped.choices[0].finish_reason == "stop"
    assert stopped.usage.completion_tokens < 30
    assert join_stream(create(max_tokens=30, stop=stop, stream=True)) == get_text(stopped)
    # Text that might begin a stop string is held back, and released when the answer ends.
    unreached_stop = whole_text[-3:] + "never"
    assert join_stream(create(max_tokens=30, stop=unreached_stop, stream=True)) == whole_text


def test_a_seed_gives_the_same_sample_alone_and_in_a_batch(create):
    def sample(seed, **options):
        return get_text(create(temperature=1.5, seed=seed, **options))

    seeds = (1, 2, -(2**70))
    sampled_alone = [sample(seed) for seed in seeds]
    with ThreadPoolExecutor(len(seeds)) as pool:
        assert list(pool.map(sample, seeds)) == sampled_alone
    greedy = get_text(create())
    assert len({greedy, *sampled_alone, sample(None), sample(None)}) == 6
    assert sample(1, top_p=0) == get_text(create(temperature=1e-300)) == greedy


def test_unsupported_input_is_refused_by_name_before_it_is_routed(post, home):
    image_parts = [{"type": "image_url", "image_url": {"url": "x"}}]
    last_log_reason = read_last_reason(home)
    for fields, cause in [
        ({"n": 2}, "support n"),
        ({"tools": [{"type": "function"}], "tool_choice": "required"}, "support tool_choice"),
        ({"function_call": {"name": "search"}}, "support function_call"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"frequency_penalty": 2.5}, "-2 to 2"),
        ({"logprobs": True}, "or send false"),
        ({CLINIC_KEY: 1}, "one of the fields"),
        ({"messages": [{"role": "user", "content": image_parts}]}, "not text"),
        ({"messages": [{"role": "tool", "content": "1"}, *HELLO]}, "no tools"),
        ({"messages": [*HELLO, {"role": "assistant", "content": "a"}]}, "last message"),
        ({"messages": "Hi"}, "must be a list"),
        ({"messages": [7]}, "role"),
        ({"max_tokens": 0}, "from 1 up"),
        ({"max_completion_tokens": True}, "whole number"),
        ({"temperature": 3}, "0 to 2"),
        ({"top_p": "high"}, "0 to 1"),
        ({"seed": 1.5}, "whole number"),
        ({"stop": list("abcde")}, "up to 4"),
        ({"stream": "yes"}, "true or false"),
    ]:
        response = post(json={"messages": HELLO} | fields)
        error = response.json()["error"]
        assert response.status_code == 400
        assert error["type"] == "invalid_request_error"
        assert cause in error["message"]
        assert CLINIC_KEY not in response.text
    assert read_last_reason(home) == last_log_reason


def test_offers_hints_and_fields_that_ask_for_nothing_are_accepted(post):
    harmless_fields = {
        "max_tokens": 4096.0,
        "stop": list("aeo "),
        "n": 1,
        "tools": [{"type": "function", "function": {"name": "get_current_timestamp"}}],
        "tool_choice": "auto",
        "reasoning_effort": "low",
        "store": True,
        "presence_penalty": 0.0,
        "user": "me",
        "logprobs": None,
    }
    assert post(json={"messages": HELLO} | harmless_fields).status_code == 200


def test_every_error_has_openais_shape(url, post, create):
    too_long = [{"role": "user", "content": "word " * 5000}]
    for status, response in [
        (400, post(content=b"{")),
        (400, post(content=b"[" * 100_000)),
        (400, post(json={"messages": too_long, "stream": True})),
        (413, post(content=b" " * 2_000_001)),
        (413, post(content=iter([b" " * 2_000_001]))),  # chunked, so it declares no length
        (404, httpx.post(f"{url}v1/embeddings")),
        (404, httpx.get(f"{url}v1/models/clinic")),
        (404, httpx.get(f"{url}v1/docs")),
        (404, httpx.get(f"{url}v1/openapi.json")),
        (405, httpx.get(f"{url}v1/chat/completions")),
        (405, httpx.post(f"{url}v1/models")),
    ]:
        assert response.status_code == status
        assert set(response.json()["error"]) == {"message", "type", "param", "code"}

    with pytest.raises(openai.BadRequestError) as refusal:
        create(n=3)
    assert refusal.value.param == "n"
    assert refusal.value.code == "unsupported_parameter"
    with pytest.raises(openai.BadRequestError, match="too long") as refusal:
        create(messages=too_long)
    assert refusal.value.code == "context_length_exceeded"


def test_wrong_keys_are_throttled_as_on_the_page(create, service):
    service._address_throttle = Throttle("keys", free_tries=1, interval=3600)
    create(WRONG_DEMO_KEY)
    with pytest.raises(openai.RateLimitError, match="Too many wrong keys") as refusal:
        create(WRONG_DEMO_KEY)
    assert int(refusal.value.response.headers["retry-after"]) > 3000


def test_requests_share_the_pages_queue_and_free_their_places(create, service):
    # No request ever starts, so all of them stay queued.
    service.queue._start = lambda answer: None
    service.queue._max_running = 0
    service.queue._max_waiting = 6
    queued_streams = [create(stream=True) for _ in range(6)]
    with pytest.raises(openai.RateLimitError, match="queue is full") as refusal:
        create(stream=True)
    assert refusal.value.response.headers["retry-after"] == "1"
    for stream in queued_streams:
        stream.close()
    wait_until(lambda: service.queue.is_empty)


@pytest.mark.parametrize("stream", [False, True])
def test_closing_the_connection_stops_the_model(url, service, stream):
    started = []
    service.queue._start = started.append  # in the model's place, so the answer never ends
    body = json.dumps({"messages": HELLO, "stream": stream})
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: locket\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_until(lambda: started)
        assert not started[0].is_cancelled
    wait_until(lambda: started[0].is_cancelled)


def test_a_failure_reaches_the_client_also_in_a_stream(create, service):
    service.queue._start = lambda answer: answer.end(UnavailableError("It broke."))
    with pytest.raises(openai.InternalServerError, match="It broke"):
        create()
    with pytest.raises(openai.APIError, match="It broke"):
        list(create(stream=True))


def test_an_unexpected_failure_shows_and_logs_only_its_type(post, service, caplog, capfd):
    def fail(key, *arguments):
        raise RuntimeError(key)

    service.chat = fail
    response = post(json={"messages": HELLO}, headers={"authorization": f"Bearer {PAPER_KEY}"})
    assert response.status_code == 500
    assert "RuntimeError" in response.json()["error"]["message"]
    assert "RuntimeError" in caplog.text
    assert PAPER_KEY not in response.text + caplog.text + "".join(capfd.readouterr())


def test_a_failed_start_is_reported_with_its_cause(service, serve):
    def fail_to_load(progress):
        raise UnavailableError("No model.")

    url = serve(service.settings, fail_to_load)
    response = httpx.post(f"{url}v1/chat/completions", json={"messages": HELLO})
    assert response.status_code == 503
    assert "No model." in response.text


def test_a_removed_key_is_reported_in_a_completion_and_in_a_stream(create):
    for word, is_key in ((PAPER_KEY, True), ("getUserByIdV2Async", False)):
        messages = [{"role": "system", "content": f"Use {word}."}, *HELLO]
        assert create(messages=messages).locket["key_removed"] is is_key
        first_chunk, *_, last_chunk = create(messages=messages, stream=True)
        assert first_chunk.locket["key_removed"] is last_chunk.locket["key_removed"] is is_key


def test_a_penalty_changes_the_answer(create):
    # The strongest reward for repeating outweighs any logit of a random model.
    assert get_text(create(frequency_penalty=-2)) != get_text(create(frequency_penalty=2))


def test_only_allowed_origins_may_call_from_a_browser(serve, service):
    allowed = "https://chat.example.com"
    settings = load_settings(service.home.root, allowed_origins=f"{allowed.upper()}/")
    url = serve(settings, lambda progress: service)
    preflight = {
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization,x-stainless-os",
    }
    for origin, path, expected in [
        (allowed, "v1/models", allowed),
        ("https://other.example.com", "v1/models", None),
        ("http://localhost:3000", "v1/models", None),
        (allowed, "config", None),
    ]:
        for method, headers in [("OPTIONS", preflight), ("GET", {})]:
            response = httpx.request(method, url + path, headers={"origin": origin} | headers)
            assert response.headers.get("access-control-allow-origin") == expected
    with pytest.raises(InputError, match="with no path"):
        load_settings(service.home.root, allowed_origins="chat.example.com")
