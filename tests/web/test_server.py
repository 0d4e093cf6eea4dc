"""The page's server and its guard, called over HTTP as any client could."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import gradio as gr
import httpx
import pytest

from locket_app.core.errors import UnavailableError
from locket_app.core.settings import load_settings
from locket_app.engine.priority import ActiveRequests, Priority
from locket_app.evals.bench.workload import find_free_port
from locket_app.serving.chat_service import ChatService
from locket_app.store.demo_keys import WRONG_DEMO_KEY
from locket_app.store.keys.throttle import Throttle
from locket_app.web import guard
from locket_app.web.owner import OwnerAuth
from locket_app.web.request_limits import RequestLimits
from locket_app.web.server import launch
from locket_app.web.startup import Startup
from locket_app.web.ui.page import build_page
from tests.tiny import CLINIC_KEY
from tests.web.http_helpers import call_handler


def test_the_same_session_hash_and_key_do_not_fetch_another_browsers_history(url):
    with (
        httpx.Client(base_url=url, timeout=60) as first_browser,
        httpx.Client(base_url=url, timeout=60) as second_browser,
    ):
        call_handler(first_browser, "send", 0, "Zebra?", CLINIC_KEY, "")
        assert "Zebra" in call_handler(first_browser, "check_keys", 0, CLINIC_KEY, "")
        assert "Zebra" not in call_handler(second_browser, "check_keys", 0, CLINIC_KEY, "")


def test_gradio_routes_that_store_or_expose_data_are_closed(url, home):
    with httpx.Client(base_url=url, timeout=60) as client:
        call_handler(client, "check_keys", 0, CLINIC_KEY, "")
        for path in (
            "deep_link?session_hash=same",
            "deep_link/?session_hash=same",
            "runs",
            f"file={home.database}",
        ):
            assert client.get(f"gradio_api/{path}").status_code in (403, 404)
        assert client.get("monitoring").status_code == 403
        assert client.post("gradio_api/upload", files={"files": b"x"}).status_code == 404
        for body in (b" " * 2_000_001, iter([b" " * 100_000] * 21)):  # the second is chunked
            assert client.post("gradio_api/queue/join", content=body).status_code == 413


def test_the_visitor_cookie_is_partitioned_over_https_only(url):
    over_http = httpx.get(url)
    over_https = httpx.get(url, headers={"x-forwarded-proto": "https"})
    assert "HttpOnly; SameSite=Lax" in over_http.headers["set-cookie"]
    assert "Secure; Partitioned" in over_https.headers["set-cookie"]


def test_a_cookie_that_the_server_did_not_sign_is_replaced(url):
    ((name, signed_value),) = httpx.get(url).cookies.items()

    def is_replaced(value):
        return "set-cookie" in httpx.get(url, headers={"cookie": f"{name}={value}"}).headers

    assert not is_replaced(signed_value)
    assert is_replaced("me")
    assert is_replaced("x" + signed_value)


def test_a_malformed_call_puts_no_key_in_the_output(url, capfd):
    with httpx.Client(base_url=url, timeout=60) as client:
        response = call_handler(client, "send", 0, "Hi", CLINIC_KEY, succeeds=False)
    assert CLINIC_KEY not in response + "".join(capfd.readouterr())


def test_a_busy_port_is_explained(url, service):
    settings = service.settings.model_copy(update={"port": urlsplit(url).port})
    with pytest.raises(UnavailableError, match="--port"):
        launch(Startup(lambda progress: service), settings, OwnerAuth(settings.host))


@pytest.mark.parametrize(("proxies", "is_limit_shared"), [("", True), ("127.0.0.0/8", False)])
def test_only_a_trusted_proxy_can_name_the_clients_address(serve, home, proxies, is_limit_shared):
    service = ChatService(load_settings(home.root, trusted_proxies=proxies))
    service._address_throttle = Throttle("keys", free_tries=2, interval=3600)
    url = serve(service.settings, lambda progress: service)

    def check_key(key, forwarded_for):
        headers = {"x-forwarded-for": forwarded_for}
        with httpx.Client(base_url=url, timeout=60, headers=headers) as client:
            return call_handler(client, "check_keys", 0, key, "")

    # The proxy adds the last address. The client can write anything before it.
    responses = [check_key(WRONG_DEMO_KEY, f"10.0.0.{host}, 192.0.2.1") for host in range(3)]
    assert ["Too many" in response for response in responses] == [False, False, True]
    assert ("Too many" in check_key(WRONG_DEMO_KEY, "192.0.2.2")) == is_limit_shared
    assert "Unlocked" in check_key(CLINIC_KEY, "192.0.2.1")


def test_results_that_nobody_reads_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(guard, "_MAX_UNREAD_MESSAGES", 3)
    page = gr.Blocks().queue()
    sessions = page._queue.pending_messages_per_session
    for session, count in (("abandoned", 5), ("open", 2)):
        sessions[session] = asyncio.Queue()
        for number in range(count):
            sessions[session].put_nowait(number)
    guard._drop_unread_messages(page)
    assert [queue.qsize() for queue in sessions.values()] == [1, 2]


def test_a_key_holder_passes_while_the_pages_queue_has_no_room_for_others(url, monkeypatch):
    with (
        httpx.Client(base_url=url, timeout=60) as holder,
        httpx.Client(base_url=url, timeout=0.5) as stranger,
    ):
        call_handler(holder, "check_keys", 0, CLINIC_KEY, "")
        with monkeypatch.context() as patch:
            patch.setattr(guard, "_MAX_KEYLESS_QUEUED_EVENTS", 0)
            with pytest.raises(httpx.ReadTimeout):
                stranger.post("gradio_api/queue/join", json={})
            assert "Zebra" in call_handler(holder, "send", 0, "Zebra?", CLINIC_KEY, "")


def test_gradios_queue_is_bounded_and_cannot_be_skipped(home):
    page = build_page(Startup(lambda progress: None), OwnerAuth("127.0.0.1"), home)
    assert page.api_open is False
    assert (page._queue.max_size, page._queue.default_concurrency_limit) == (128, 8)


def test_gradio_keeps_no_copy_of_a_sessions_fields(service):
    settings = service.settings.model_copy(update={"port": find_free_port()})
    startup = Startup(lambda progress: service)
    page, url = launch(startup, settings, OwnerAuth(settings.host))
    startup.begin()
    with closing(page), httpx.Client(base_url=url, timeout=60) as client:
        assert "Zebra" in call_handler(client, "send", 0, "Zebra?", CLINIC_KEY, "")
        assert list(page.state_holder["same"].components) == []


def test_keyless_responses_are_prepared_one_at_a_time_and_a_stream_holds_no_turn():
    events = []

    async def respond(send):
        events.append("began")
        await asyncio.sleep(0.01)
        await send("sent")
        await asyncio.sleep(0.5)
        events.append("ended")

    async def record(message):
        events.append(message)

    async def request_twice():
        arguments = (respond, record, ActiveRequests(), Priority.KEYLESS)
        limits = RequestLimits()
        await asyncio.gather(*(limits.respond_in_turn(*arguments) for _ in range(2)))

    with ThreadPoolExecutor() as thread:  # Playwright's loop may be running on this one
        thread.submit(asyncio.run, request_twice()).result()
    assert events == ["began", "sent", "began", "sent", "ended", "ended"]
