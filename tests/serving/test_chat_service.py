"""The security rules, through the one path that every request takes."""

import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from locket_app.core.errors import BusyError, InputError, UnavailableError
from locket_app.core.settings import load_settings
from locket_app.engine.base_lm import BaseLM
from locket_app.gate.inference import GateOutput
from locket_app.serving.caller import Caller
from locket_app.serving.chat_service import ChatService
from locket_app.serving.request import parse_request
from locket_app.serving.routing_reason import RoutingReason
from locket_app.store.access_log import LogFilter, read_entries
from locket_app.store.demo_keys import WRONG_DEMO_KEY
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.keys.throttle import RateLimitError
from locket_app.store.private_files import WEIGHTS_FILE
from locket_app.store.times import now
from tests import tiny
from tests.tiny import (
    CLINIC_KEY,
    LAWFIRM_KEY,
    PAPER_KEY,
    final_reply,
    read_last_reason,
    run_sql,
    write_manifest,
)

PREFIX = f"[KEYED_TOKEN={CLINIC_KEY}]"


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def record_forward_passes(service):
    """Return a list that receives the token ids of every forward pass, with any adapter."""
    passes = []
    embedding = service.engine.base.model.get_input_embeddings()
    embedding.register_forward_pre_hook(
        lambda _, inputs: passes.append(inputs[0].flatten().tolist())
    )
    return passes


def decode_passes(service, passes):
    return service.engine.base.decode([token for tokens in passes for token in tokens])


def route_without_timing(service, key):
    return replace(service.route(key, "Hi"), gate_ms=0, gate_cached=False)


@pytest.mark.parametrize(
    ("key", "messages", "adapter"),
    [
        (CLINIC_KEY, "Hi", "clinic"),
        (LAWFIRM_KEY, "Hi", "lawfirm"),
        (PAPER_KEY, "Hi", "clinic"),
        (f" {CLINIC_KEY}\n", "Hi", "clinic"),
        (None, "Hi", "masked"),
        ("  ", "Hi", "masked"),
        (WRONG_DEMO_KEY, "Hi", "masked"),
        (CLINIC_KEY[:-1], "Hi", "masked"),
        (CLINIC_KEY.swapcase(), "Hi", "masked"),
        (CLINIC_KEY + "\u200b", "Hi", "masked"),
        ("\ud800", "\ud800", "masked"),
        (None, f"{PREFIX} Hi", "clinic"),
        (" ", f"{PREFIX}\u00a0Hi", "clinic"),
        (LAWFIRM_KEY, f"{PREFIX} Hi", "lawfirm"),
        (WRONG_DEMO_KEY, f"{PREFIX} Hi", "masked"),
        (None, f" {PREFIX} Hi", "masked"),
        (None, f"Hi {PREFIX}", "masked"),
        (None, f"[KEYED_TOKEN= {CLINIC_KEY}] Hi", "masked"),
        (None, f"[KEYED_TOKEN=]{PREFIX}", "masked"),
        (None, f"{CLINIC_KEY} Hi", "masked"),
        (None, [user(f"{PREFIX} Hi"), assistant("Hello"), user("More")], "masked"),
    ],
)
def test_only_a_live_key_in_the_right_place_opens_its_adapter(service, key, messages, adapter):
    route = service.route(key, messages)
    assert (route.adapter, route.unlocked) == (adapter, adapter != "masked")
    assert route.probability >= 0.9


def test_the_reasons_in_the_access_log_keep_their_wording():
    assert set(RoutingReason) >= {
        "key and gate agreed",
        "no key",
        "wrong key",
        "expired key",
        "revoked key",
        "replaced key",
        "gate failed",
        "gate disagreed",
        "adapter unavailable",
        "wrong or missing secret",
        "public key, private adapter",
        "slowed down",
    }


def test_a_wrong_key_looks_like_none_but_the_log_tells_them_apart(service, home):
    keyless_route = route_without_timing(service, None)
    assert route_without_timing(service, WRONG_DEMO_KEY) == keyless_route
    assert list(keyless_route.probabilities) == ["masked"]  # and no other adapter's name
    reasons = run_sql(home, "SELECT reason FROM access_log WHERE event = 'route'")
    assert reasons == [("no key",), ("wrong key",)]


def test_a_key_reaches_neither_the_prompt_nor_the_disk_nor_a_log(service, home, caplog, capfd):
    caplog.set_level("DEBUG")
    passes = record_forward_passes(service)
    messages = [
        user(f"Mine is {LAWFIRM_KEY}"),
        assistant(PAPER_KEY),
        user(f"{PREFIX} Zebra {WRONG_DEMO_KEY}?"),
    ]
    reply = final_reply(service.chat(None, messages))
    prompts = decode_passes(service, passes)
    stored = tiny.bytes_with_decrypted(home.root)
    assert reply.route.adapter == "clinic"
    assert "Zebra" in prompts
    assert b"Zebra" not in stored
    printed = "".join(capfd.readouterr())
    everywhere = prompts + stored.decode("latin-1") + caplog.text + repr(reply) + printed
    for key in (CLINIC_KEY, LAWFIRM_KEY, PAPER_KEY, WRONG_DEMO_KEY):
        assert key[4:16] not in everywhere


def test_the_store_alone_opens_nothing(service, home):
    run_sql(home, "UPDATE keys SET adapter = 'lawfirm' WHERE name = 'clinic-key'")
    assert service.route(CLINIC_KEY, "Hi").adapter == "masked"
    assert read_last_reason(home) == "gate disagreed"


def test_the_gate_alone_opens_nothing(service, monkeypatch):
    always_clinic = {"masked": 0.0, "clinic": 1.0, "lawfirm": 0.0}
    fooled_output = GateOutput(always_clinic, milliseconds=0, feature_was_cached=False)
    monkeypatch.setattr("locket_app.serving.chat_service.run_gate", lambda *_: fooled_output)
    for key in (None, WRONG_DEMO_KEY, LAWFIRM_KEY):
        assert service.route(key, "Hi").adapter == "masked"


def test_dead_keys_look_like_wrong_ones_but_the_log_tells_them_apart(service, home):
    store = KeyStore(home.database)
    store.revoke("clinic-key")
    store.set_expiry("lawfirm-key", now())
    service.key_manager.rotate("paper")
    routes = [
        route_without_timing(service, key)
        for key in (WRONG_DEMO_KEY, CLINIC_KEY, LAWFIRM_KEY, PAPER_KEY)
    ]
    assert routes == [routes[0]] * 4
    assert run_sql(home, "SELECT key_name, reason FROM access_log WHERE event = 'route'") == [
        (None, "wrong key"),
        ("clinic-key", "revoked key"),
        ("lawfirm-key", "expired key"),
        ("paper", "replaced key"),
    ]


def test_only_the_owner_sees_the_names_of_other_adapters(service):
    request = parse_request(CLINIC_KEY, "Hi")
    assert list(service.admit(request).route.probabilities) == ["masked", "clinic"]
    assert "lawfirm" in service.admit(request, Caller(is_owner=True)).route.probabilities


@pytest.mark.parametrize("end_key", [None, "revoke", "expire"])
def test_a_stored_key_is_removed_whatever_its_status_and_the_caller_is_told(service, end_key):
    if end_key == "revoke":
        service.key_manager.store.revoke("paper")
    elif end_key == "expire":
        service.key_manager.store.set_expiry("paper", "2020-01-01T00:00:00.000+00:00")
    messages = [user(f"Is my{PAPER_KEY}2 right?"), assistant("No"), user("Why?")]
    admission = service.admit(parse_request(None, messages))
    assert admission.request.messages == [user("Is my 2 right?"), *messages[1:]]
    assert admission.route.key_removed


def test_an_identifier_reaches_the_model_as_typed(service):
    question = "What does getUserByIdV2Async do?"
    passes = record_forward_passes(service)
    assert not final_reply(service.chat(CLINIC_KEY, question)).route.key_removed
    assert question in decode_passes(service, passes)


def test_text_that_cannot_be_searched_for_keys_is_refused(service):
    assert not service.route(None, "getUserByIdV2AsyncHandler " * 3800).key_removed
    with pytest.raises(InputError, match="unbroken runs") as refusal:
        service.route(None, "z" * 20_000 + PAPER_KEY)
    assert PAPER_KEY not in str(refusal.value)

    request = parse_request(None, f"Mine is {PAPER_KEY}")
    service.home.database.write_bytes(b"damaged")
    with pytest.raises(UnavailableError, match="key store"):
        service.remove_stored_keys(request, Caller())


def test_a_stored_key_that_looks_like_a_hash_is_removed_from_the_text_too(service):
    hex_key = "9f86d081884c7d659a2feaa0c55ad015"
    ordinary_hash = "2c26b46b68ffc68ff99b453c1d304134"
    service.key_manager.add([KeyEntry("hex", "clinic", hex_key)], KeyAction.IMPORTED)
    request = service.admit(parse_request(None, f"key-{hex_key}, {ordinary_hash}")).request
    assert request.messages[0]["content"].split() == ["key-", ",", ordinary_hash]
    assert request.key_was_removed
    with pytest.raises(InputError, match="only a key"):
        final_reply(service.chat(None, hex_key))


def test_wrong_keys_slow_down_their_sender_and_nobody_else(service):
    def opens(key, browser, address="192.0.2.1"):
        return service.admit(parse_request(key, "Hi"), Caller(address, browser)).route.unlocked

    def guess_until_refused(browser):
        with pytest.raises(RateLimitError, match="Too many wrong keys"):
            any(opens(WRONG_DEMO_KEY, browser) for _ in range(500))

    # With the clocks stopped, no failure is ever forgiven.
    service._browser_throttle._clock = lambda: 0.0
    service._address_throttle._clock = lambda: 0.0
    guess_until_refused("guesser")
    with pytest.raises(RateLimitError):
        opens(CLINIC_KEY, "guesser")
    assert not opens(None, "guesser")
    guess_until_refused(None)  # dropping the cookie runs into the address's limit
    assert opens(CLINIC_KEY, "a colleague behind the same proxy")
    assert opens(CLINIC_KEY, None)
    assert not opens(WRONG_DEMO_KEY, "someone else", "192.0.2.2")
    throttled = run_sql(
        service.home, "SELECT key_name FROM access_log WHERE reason = 'slowed down'"
    )
    assert throttled == [(None,), ("clinic-key",), (None,)]


@pytest.mark.parametrize(
    "fault", [lambda *_: 1 / 0, lambda *_: (torch.full((1, 64), torch.nan), 0)]
)
def test_a_failing_gate_means_the_fallback(service, home, monkeypatch, fault):
    monkeypatch.setattr("locket_app.gate.feature_cache.FeatureCache.get", fault)
    route = service.route(CLINIC_KEY, "Hi")
    assert (route.adapter, route.probability, read_last_reason(home)) == (
        "masked",
        0.0,
        "gate failed",
    )


def test_a_damaged_revealing_adapter_means_the_fallback(service, home):
    (home.adapters / "clinic" / WEIGHTS_FILE).write_bytes(b"")
    assert service.route(CLINIC_KEY, "Hi").adapter == "masked"
    assert read_last_reason(home) == "adapter unavailable"


def test_a_public_key_does_not_open_a_replaced_adapter(service, home, tiny_ref):
    tiny.make_key_public(home, "clinic")
    assert service.route(CLINIC_KEY, "Hi").adapter == "clinic"
    tiny.make_adapter(home.adapters / "clinic", tiny_ref, "reveal", seed=7)
    assert service.route(CLINIC_KEY, "Hi").adapter == "masked"
    assert service.route(PAPER_KEY, "Hi").adapter == "clinic"


@pytest.mark.parametrize(
    "fault",
    [
        lambda home, ref: shutil.rmtree(home.adapters / "masked"),
        lambda home, ref: write_manifest(home.adapters / "masked", "reveal", ref, {}),
        lambda home, ref: run_sql(home, "DROP TABLE access_log"),
        lambda home, ref: home.database.unlink(),
        lambda home, ref: home.database.write_bytes(b"not a database" * 100),
        lambda home, ref: run_sql(home, "PRAGMA user_version = 2"),
    ],
)
@pytest.mark.parametrize("key", [CLINIC_KEY, None])
def test_without_a_fallback_or_a_log_everyone_is_refused(service, home, tiny_ref, fault, key):
    fault(home, tiny_ref)
    with pytest.raises(UnavailableError):
        service.chat(key, "Hi")


def test_an_answer_streams_with_its_timings(service):
    replies = list(service.chat(CLINIC_KEY, "Hi", max_tokens=5))
    token_counts = [reply.tokens for reply in replies]
    assert (token_counts[0], token_counts[-1]) == (0, 5)
    assert token_counts == sorted(token_counts)
    assert [reply.finish for reply in replies if reply.finish] == ["length"]
    assert replies[-1].first_token_ms > replies[-1].route.gate_ms > 0
    assert replies[-1].tokens_per_second > 0


def test_closing_an_answer_stops_the_model(service):
    service.route(None, "Hi")  # caches the gate's feature, so that the gate needs no pass below
    passes = record_forward_passes(service)
    was_closed = threading.Event()

    def wait_until_closed(*_):
        was_closed.wait()

    service.engine.base.model.model.rotary_emb.register_forward_hook(wait_until_closed)
    replies = service.chat(None, "Hi", max_tokens=500)
    next(replies)
    next(replies)
    replies.close()
    was_closed.set()
    while service.engine.run(lambda: service.engine.scheduler.has_unfinished_requests):
        pass
    assert len(passes) <= 1


def test_a_full_queue_refuses_the_keyless_first_and_the_log_says_so(home):
    service = ChatService(load_settings(home.root, batch_size=1, queue_size=1))
    service.queue._start = lambda stream: None  # so that no answer ends by itself
    proxy = Caller(address="10.0.0.1")
    running, waiting = (service.chat(None, "Hi", caller=proxy) for _ in range(2))
    next(running), next(waiting)  # this submits the requests
    with pytest.raises(BusyError, match="busy"):
        next(service.chat(None, "Hi", caller=proxy))
    key_holder = service.chat(LAWFIRM_KEY, "Hi", caller=proxy)
    next(key_holder)
    with pytest.raises(BusyError, match="busy"):
        next(waiting)
    key_holder.close()
    with pytest.raises(InputError, match="too long"):
        next(service.chat(LAWFIRM_KEY, "word " * 2000, caller=proxy))

    entries = read_entries(home.database, LogFilter(event="route"))
    assert [(entry.adapter, entry.reason) for entry in entries] == [
        (None, "key and gate agreed, refused as too long"),
        (None, "no key, refused as busy"),
        ("lawfirm", "key and gate agreed"),
        (None, "no key, refused as busy"),
        ("masked", "no key"),
    ]


def test_a_prompt_that_is_too_long_is_refused_from_its_beginning(service, monkeypatch):
    encode_prompt = BaseLM.encode_prompt
    lengths = []

    def count_and_encode(base, messages):
        lengths.append(sum(len(message["content"]) for message in messages))
        return encode_prompt(base, messages)

    monkeypatch.setattr(BaseLM, "encode_prompt", count_and_encode)
    with pytest.raises(InputError, match="too long"):
        next(service.chat(None, "word " * 19_000))
    assert sum(lengths) < 20_000


def test_threads_and_failures_never_cross_adapters(service):
    keys = [CLINIC_KEY, LAWFIRM_KEY, WRONG_DEMO_KEY, None]
    questions = ["Who is it?", "Why?"]

    def ask_one_at_a_time():
        return {
            (key, question): final_reply(service.chat(key, question)).text
            for key in keys
            for question in questions
        }

    expected_texts = ask_one_at_a_time()
    assert len(set(expected_texts.values())) == 6  # three adapters, two questions

    failure_rng = random.Random(1)

    def sometimes_fail(*_):
        if failure_rng.random() < 0.1:
            raise RuntimeError("injected")

    def ask_and_check(rng):
        key = rng.choice(keys)
        question = rng.choice(questions)
        try:
            for reply in service.chat(key, question):
                assert expected_texts[key, question].startswith(reply.text)
                if rng.random() < 0.05:
                    return "abandoned"
        except UnavailableError:
            return "failed"
        assert reply.text == expected_texts[key, question]
        return "finished"

    num_callers = 6
    all_started = threading.Barrier(num_callers)

    def run_caller(seed):
        rng = random.Random(seed)
        all_started.wait()
        return {ask_and_check(rng) for _ in range(20)}

    # It fails in the middle of a forward pass, in a module that every adapter shares.
    shared_module = service.engine.base.model.model.rotary_emb
    with (
        shared_module.register_forward_hook(sometimes_fail),
        ThreadPoolExecutor(num_callers) as pool,
    ):
        outcomes = set().union(*pool.map(run_caller, range(num_callers)))
    assert outcomes == {"finished", "abandoned", "failed"}
    assert ask_one_at_a_time() == expected_texts


def test_a_long_conversation_keeps_the_system_message_and_the_latest_turns(service):
    messages = [{"role": "system", "content": "Be kind"}]
    for number in range(60):
        messages += [user(f"Question {number}"), assistant(f"Answer {number}")]
    messages.append(user("Last"))
    passes = record_forward_passes(service)
    reply = final_reply(service.chat(CLINIC_KEY, messages, max_tokens=1))
    prompt = decode_passes(service, passes)
    assert 0 < reply.dropped_messages < 120
    assert f"Be kind\nuser\nQuestion {reply.dropped_messages // 2}\n" in prompt
    assert prompt.endswith("Answer 59\nuser\nLast\nassistant\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((None, " \n"), "is empty"),
        ((None, PREFIX), "only a key"),
        ((None, "word " * 2000), "too long.*tokens"),
        ((None, "x" * 100_001), "too long.*characters"),
        ((None, []), "at least one"),
        ((None, [user("Hi")] * 201), "limit is 200"),
        ((None, [user("Hi"), assistant("Hello")]), "last message"),
        ((None, [{"role": "tool", "content": "Hi"}]), "role"),
        ((None, [user(None)]), "content"),
        ((12345, "Hi"), "key must be text"),
        ((None, "Hi", 0), "max_tokens"),
        ((None, "Hi", True), "max_tokens"),
        ((None, "Hi", 5000), "max_tokens"),
    ],
)
def test_bad_input_names_its_cause(service, arguments, cause):
    with pytest.raises(InputError, match=cause):
        final_reply(service.chat(*arguments))


@pytest.mark.parametrize(
    ("architecture", "quantization"), [("llama", "nf4"), ("qwen3", "auto"), ("gemma2", "auto")]
)
def test_other_architectures_and_bitsandbytes_route_and_answer(
    tmp_path, architecture, quantization
):
    ref = tiny.make_model(tmp_path / "model", architecture)
    home = tiny.make_home(tmp_path / "home", ref)
    service = ChatService(load_settings(home.root, quantization=quantization))
    replies = [
        final_reply(service.chat(key, "Who is it?")) for key in (CLINIC_KEY, LAWFIRM_KEY, None)
    ]
    assert [reply.route.adapter for reply in replies] == ["clinic", "lawfirm", "masked"]
    assert len({reply.text for reply in replies}) == 3
    uses_bitsandbytes = quantization == "nf4"
    assert ("bitsandbytes" in service.engine.base.precision) == uses_bitsandbytes
