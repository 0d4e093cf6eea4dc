"""The page as a Space serves it, in Chromium."""

import sys

import httpx
from playwright.sync_api import expect

from tests.processes import run_server
from tests.serving.mock_zero_gpu import start_on_zero_gpu
from tests.tiny import PAPER_KEY
from tests.web.browser_helpers import ask, button, message_box, open_chat
from tests.web.gate_client import GateClient
from tests.web.http_helpers import PASSWORD


def test_a_users_key_opens_a_sealed_adapter_and_cannot_be_revoked_there(run, page, tmp_path):
    folder = tmp_path / "space"
    secrets_file = tmp_path / "secrets"
    run("export", "space", folder, "--secrets", secrets_file)
    space_secrets = dict(line.split("=", 1) for line in secrets_file.read_text().splitlines())
    environment = space_secrets | {
        "SPACE_ID": "someone/locket",
        "SYSTEM": "spaces",
        "GRADIO_SSR_MODE": "True",
        "LOCKET_OWNER_PASSWORD": PASSWORD,
        "LOCKET_HOME": tmp_path / "copy",
        "XDG_CONFIG_HOME": tmp_path / "another machine",
    }
    with run_server([sys.executable, "app.py"], folder, **environment) as (url, _):
        hosts = set()
        page.on("request", lambda request: hosts.add(httpx.URL(request.url).host))
        chat = open_chat(page, url)
        chat.locator("input[type=password]").fill(PAPER_KEY)
        expect(chat.locator(".badge")).to_contain_text("Unlocked")
        assert ask(chat, "Hi").inner_text()
        assert "127.0.0.1" in hosts
        assert hosts <= {"127.0.0.1", ""}
        with httpx.Client(base_url=url, timeout=60) as owner:
            owner.get("")
            owner.post("owner", content=PASSWORD).raise_for_status()
            gate = GateClient(owner)
            gate.press("revoke", "paper")
            assert "locket deploy space" in gate.html


def test_on_zero_gpu_nothing_is_asked_until_the_visitor_sends_it(home, serve, page, monkeypatch):
    service, spaces = start_on_zero_gpu(home, monkeypatch)
    page.goto(serve(service.settings, lambda progress: service))
    tab = page.locator("#compare-tab")
    expect(tab.locator("#left .badge")).to_contain_text("Unlocked")
    expect(tab).to_contain_text("Press Send to ask")
    # An opening question would be sent before this later request has been answered.
    button(tab.locator("#right"), "Wrong key").click()
    expect(tab.locator("#right .badge")).to_contain_text("key not accepted")
    expect(tab.locator(".question")).to_have_count(0)

    question = message_box(tab).input_value()
    button(tab, "Send").click()
    expect(tab.locator(".answer.done")).to_have_count(2)
    expect(tab.locator(".question")).to_have_text([question, question])
    assert len(spaces.calls) == 2
