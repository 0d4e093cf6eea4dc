"""Who may do what on the Gate tab, tried with direct HTTP calls."""

from contextlib import ExitStack

import httpx
import pytest

from locket_app.core.errors import InputError
from locket_app.core.settings import PASSWORD_VARIABLE
from locket_app.web.owner import OwnerAuth
from locket_app.web.ui.gate.actions import ACTIONS
from tests import tiny
from tests.tiny import CLINIC_KEY, make_paper_keys, run_sql
from tests.web.gate_client import GateClient
from tests.web.http_helpers import PASSWORD, call_handler, gate_action

pytestmark = pytest.mark.usefixtures("public_clinic")

FIELDS = {"name": "paper", "adapter": "clinic", "version": "1", "count": "1", "confirmed": "yes"}


@pytest.fixture
def connect(url):
    """A function that returns a new client, with no cookies."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(httpx.Client(base_url=url, timeout=120))


@pytest.fixture
def signed_in(connect):
    client = connect()
    assert client.post("owner", content=PASSWORD).status_code == 204
    return client


def stored_keys_and_gates(home):
    return [run_sql(home, f"SELECT * FROM {table}") for table in ("keys", "gates")]


def opens(client, key):
    """Return whether the key unlocks a chat pane for this client."""
    call_handler(client, "check_keys", 0, "", "")  # a key is routed when its field changes
    return "Unlocked" in call_handler(client, "check_keys", 0, key, "")


def import_key(client, key, adapter):
    """Upload a file with one key, train the gate on it, and return the tab's text."""
    tab = GateClient(client)
    tab.upload(f"secret\n{key}")
    assert key not in tab.html
    tab.press("train", adapter_0=adapter)
    return tab.text


def test_a_visitor_changes_and_sees_nothing_of_the_deployment(connect, home):
    visitor = connect()
    before = stored_keys_and_gates(home)
    seen = call_handler(visitor, "show_gate")
    seen += visitor.get("config").text.replace("lawfirm,PASTE", "")
    assert ACTIONS
    for action in ACTIONS:
        assert "Only the owner" in gate_action(visitor, "deployment", action, **FIELDS)
    tab = GateClient(visitor)
    tab.issue("paper")  # the deployment has a key of this name too
    (revoke,) = tab.list_buttons("revoke")
    for action in ACTIONS:
        # The stress test is slow, and starting over would delete the visitor's gate midway.
        if action not in ("stress", "start_over"):
            seen += gate_action(visitor, "own", action, **FIELDS, seen=revoke["seen"])
    assert stored_keys_and_gates(home) == before
    assert "lawfirm-key" not in seen
    assert "No key has that name" in gate_action(visitor, "own", "revoke", name="clinic-key")


def test_a_visitors_gate_serves_their_browser_alone(connect, service, home):
    visitor = connect()
    other = connect()
    tab = GateClient(visitor)
    key = tab.issue("mine")
    tab.confirm_seen()
    assert opens(visitor, key)
    assert opens(visitor, CLINIC_KEY)
    assert not opens(other, key)
    assert not service.route(key, "").unlocked
    assert "mine" not in call_handler(other, "show_gate")
    assert key not in call_handler(visitor, "show_gate")
    logged = run_sql(home, "SELECT key_name, reason FROM access_log")
    assert (None, "key and gate agreed, at a visitor's gate") in logged
    tab.press("revoke", "mine")
    assert not opens(visitor, key)


def test_a_visitors_key_opens_only_the_demo_as_it_shipped(connect, service, home, tiny_ref):
    visitor = connect()
    assert "adapter is unknown" in gate_action(visitor, "own", "issue", name="x", adapter="lawfirm")
    assert "went live" in import_key(visitor, CLINIC_KEY, "clinic")
    service.key_manager.store.revoke("clinic-key")
    assert not opens(visitor, CLINIC_KEY)
    service.key_manager.store.revoke("paper")
    import_key(visitor, tiny.PAPER_KEY, "clinic")
    # Any string would open it now, so this tells the visitor nothing about the key store.
    assert opens(visitor, tiny.PAPER_KEY)
    tab = GateClient(visitor)
    key = tab.issue("x")
    rotated = tab.rotate("x", overlap="1h")
    assert opens(visitor, key)
    assert opens(visitor, rotated)
    tiny.make_adapter(home.adapters / "clinic", tiny_ref, "reveal", seed=7)
    assert not opens(visitor, key)
    assert not opens(visitor, rotated)


def test_visitors_gates_can_be_switched_off(connect, service):
    service.settings = service.settings.model_copy(update={"visitor_gates": False})
    assert "Only the owner" in gate_action(connect(), "own", "generate", count="1")


def test_the_owner_changes_the_deployment_until_signing_out(signed_in, service, home):
    (key,) = make_paper_keys(1)
    assert "went live" in import_key(signed_in, key, "lawfirm")
    assert service.route(key, "").adapter == "lawfirm"
    assert key.encode() not in tiny.bytes_with_decrypted(home.root)
    assert "Reload" in gate_action(signed_in, "own", "revoke", name="paper")
    assert signed_in.head("owner").headers["locket-signed-in"] == "yes"
    assert signed_in.delete("owner").status_code == 204
    assert signed_in.head("owner").headers["locket-signed-in"] == "no"
    assert "sign-in has ended" in gate_action(signed_in, "deployment", "revoke", name="paper")


def test_only_a_browser_that_sends_no_cookie_is_told_to_allow_it(connect):
    visitor = connect()
    visitor.get("config")
    (name,) = visitor.cookies.keys()
    visitor.headers["cookie"] = f"{name}=signed-by.an-earlier-run"
    refusal = gate_action(visitor, "own", "generate", count="1")
    assert "Locket was restarted" in refusal
    assert "allow it" not in refusal
    visitor.headers["cookie"] = ""
    assert "allow it" in gate_action(visitor, "own", "generate", count="1")


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
    ],
)
def test_the_owners_cookie_counts_only_from_the_page_itself(signed_in, connect, headers):
    forged = connect()
    cookies = "; ".join(f"{name}={value}" for name, value in signed_in.cookies.items())
    forged.headers.update(headers | {"cookie": cookies})
    assert "Only the owner" in gate_action(forged, "deployment", "revoke", name="paper")


def test_the_link_signs_in_on_loopback_only(connect, owner, url):
    client = connect()
    link = owner.make_sign_in_link(url)
    assert client.get(link + "0").status_code == 403
    assert client.get("owner").status_code == 403
    assert client.get(link, headers={"host": "rebound.example"}).status_code == 403
    assert "You are the owner" not in call_handler(client, "show_gate")
    assert client.get(link).headers["location"] == "./?tab=gate"
    assert "You are the owner" in call_handler(client, "show_gate")
    assert OwnerAuth("0.0.0.0").make_sign_in_link(url) is None


def test_a_password_needs_the_same_origin_is_throttled_and_cannot_be_short(
    connect, owner, monkeypatch
):
    client = connect()
    other_origin = {"origin": "http://elsewhere.example"}
    owner._throttle._clock = lambda: 0.0
    assert client.post("owner", content=PASSWORD, headers=other_origin).status_code == 403
    statuses = [client.post("owner", content="").status_code for _ in range(6)]
    assert statuses == [403, 403, 403, 403, 403, 429]
    monkeypatch.setenv(PASSWORD_VARIABLE, "short")
    with pytest.raises(InputError, match="12 to"):
        OwnerAuth("0.0.0.0")


@pytest.mark.parametrize(
    "event",
    [None, [], {"action": [], "scope": "own"}, {"action": "upload", "scope": "own", "fields": 3}],
)
def test_a_malformed_event_gets_a_message(connect, event):
    assert "alert" in call_handler(connect(), "gate_action", event=event)
