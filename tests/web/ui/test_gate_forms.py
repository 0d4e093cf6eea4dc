"""The Gate tab acts only on what it showed, and says what became of each action."""

import httpx
import pytest

from locket_app.core.errors import UnavailableError
from locket_app.store.keys.key_store import KeyStore
from tests import tiny
from tests.tiny import PAPER_KEY, make_paper_keys
from tests.web.gate_client import GateClient
from tests.web.http_helpers import PASSWORD

pytestmark = pytest.mark.usefixtures("public_clinic")


@pytest.fixture
def client(url):
    with httpx.Client(base_url=url, timeout=120) as client:
        client.post("owner", content=PASSWORD).raise_for_status()
        yield client


def test_a_form_about_a_key_or_a_gate_that_has_changed_is_refused(client, service):
    tab = GateClient(client)
    tab.rotate("paper")
    tab.confirm_seen()
    stale_forms = tab.list_buttons("restore")
    for action in ("rotate", "expire", "revoke"):
        stale_forms += [form for form in tab.list_buttons(action) if form["name"] == "paper"]
        _, dialog_form = tab.ask(action, "paper")
        stale_forms.append(dialog_form | {"when": "now"})
    assert service.key_manager.store.require_live("paper").expires_at is None
    assert len(stale_forms) == 7

    other_tab = GateClient(client)
    other_tab.press("revoke", "paper")
    key = other_tab.issue("paper", "lawfirm")
    for form in stale_forms:
        tab.send(**form)
        assert tab.text.count("shown to you, so nothing was done") == 1
    assert service.route(key, "").adapter == "lawfirm"
    assert service.key_manager.versions.get_live_version() == 3

    # A refusal redraws the list, so a second try acts on the new key.
    question, form = tab.ask("expire", "paper")
    assert "no longer opens lawfirm, and cannot be brought back" in question
    tab.send(**form)  # without a choice
    assert service.route(key, "").unlocked
    tab.send(**form, when="1h")
    assert "paper expires at" in tab.text
    other_tab.press("revoke", "paper")  # it still shows no expiry
    assert service.route(key, "").unlocked
    other_tab.press("revoke", "paper")
    assert not service.route(key, "").unlocked


def test_a_form_about_a_key_set_or_an_adapter_that_has_changed_is_refused(client, home, tiny_ref):
    (key,) = make_paper_keys(1)
    tab = GateClient(client)
    for action in ("train", "discard"):
        tab.upload(f"name,adapter,secret\nann,clinic,{key}")
        GateClient(client).upload(f"name,adapter,secret\nbob,clinic,{key}")
        tab.press(action)
        assert "a different key set" in tab.text
        assert "<td>bob</td>" in tab.html

    other_tab = GateClient(client)
    tiny.make_adapter(home.adapters / "clinic", tiny_ref, "reveal", seed=7)
    tab.press("train")
    other_tab.press("issue", name="bob", adapter="clinic")
    assert "clinic has been replaced" in tab.text
    assert "clinic has been replaced" in other_tab.text
    assert len(KeyStore(home.database).list_all()) == 3


def test_new_keys_wait_until_they_are_seen_and_a_late_cancel_says_so(client, service):
    tab = GateClient(client)
    issued = tab.issue("ann")
    rotated = tab.rotate("paper")
    tab.reload()
    assert tab.new_keys == [rotated, issued]
    assert "paper has a new key. The old one has stopped working." in tab.text

    for task_id in ("an earlier one", tab.unseen["task"]):
        tab.send("cancel", task=task_id)
        assert tab.text.count("Cancel came too late") == 1
    assert not service.route(PAPER_KEY, "").unlocked

    tab.confirm_seen()
    tab.press("find_keys")
    assert 'class="success"' not in tab.html
    tab.reload()
    assert tab.new_keys == []


def test_keys_that_the_app_stored_and_never_showed_are_named_after_a_restart(
    client, service, serve, owner
):
    tab = GateClient(client)
    tab.issue("ann")
    tab.confirm_seen()
    tab.upload(f"name,adapter,secret\nimported,clinic,{make_paper_keys(1)[0]}")
    tab.press("train")
    tab.issue("bob")
    tab.rotate("paper", "1h")
    assert "never have been shown" not in tab.text  # they are on their way to this page

    restarted_url = serve(service.settings, lambda progress: service, owner)
    with httpx.Client(base_url=restarted_url, timeout=120) as restarted:
        restarted.post("owner", content=PASSWORD).raise_for_status()
        tab = GateClient(restarted)
        assert "may never have been shown: bob, paper." in tab.text
        tab.press("revoke", "bob")
        assert "may never have been shown: paper." in tab.text
        tab.rotate("paper")
        tab.confirm_seen()
        tab.reload()
        assert "never have been shown" not in tab.text


def test_a_visitor_does_not_delete_keys_that_another_tab_has_added(url):
    with httpx.Client(base_url=url, timeout=120) as visitor:
        tab = GateClient(visitor)
        tab.issue("ann")
        GateClient(visitor).issue("bob")
        tab.press("start_over")
        assert "nothing was done" in tab.text
        assert [form["name"] for form in tab.list_buttons("revoke")] == ["ann", "bob"]
        tab.press("start_over")
        tab.reload()
        assert "No keys yet" in tab.text
        assert tab.new_keys == []


def test_advice_names_the_pages_controls_here_too(client, service, monkeypatch):
    def fail(*_, **__):
        raise UnavailableError("It failed. Run `locket gate train`.")

    monkeypatch.setattr(service.key_manager, "add", fail)  # on a task's thread
    monkeypatch.setattr(service.key_manager.store, "revoke", fail)
    tab = GateClient(client)
    for action, row in (("issue", None), ("revoke", "paper")):
        tab.press(action, row)
        assert "It failed. Use “Retrain the gate” on the Gate tab." in tab.text
