"""The Gate tab in Chromium, over a tiny model."""

import csv
import threading

import pytest
from playwright.sync_api import expect

from locket_app.gate.training_run import GateTrainingRun
from locket_app.web.ui.gate.task import GateTask
from tests.tiny import PAPER_KEY, make_paper_keys
from tests.web.browser_helpers import ask, button, confirm, open_tab, select_tab
from tests.web.http_helpers import PASSWORD

pytestmark = pytest.mark.usefixtures("public_clinic")


def open_gate(page, url):
    open_tab(page, url, "Gate")
    return page.locator("#gate-tab")


def upload(gate, text):
    file = {"name": "keys.csv", "mimeType": "text/csv", "buffer": text.encode("utf-8-sig")}
    gate.get_by_label("Key file").set_input_files(file)


def download_csv(page, control):
    """Click a control, and return the rows of the CSV file that it saves."""
    with page.expect_download() as download:
        control.click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def assert_controls_fit(tab):
    """Check that no control in a table needs sideways scrolling."""
    controls = tab.locator("td button, td select")
    expect(controls.first).to_be_visible()
    right_edges = controls.evaluate_all("all => all.map(one => one.getBoundingClientRect().right)")
    assert max(right_edges) <= tab.page.viewport_size["width"]


def test_a_visitor_generates_keys_chats_with_one_and_revokes_it(page, url):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    gate = open_gate(page, url)
    chat = page.locator("#chat")
    assert list(download_csv(page, button(gate, "Template"))[0]) == ["name", "adapter", "secret"]
    button(gate, "Generate").click()
    button(gate, "Train the gate").click()
    expect(gate.locator("#gate-training-notice")).to_contain_text("Gate 1 went live")
    assert len(gate.locator("polyline").first.get_attribute("points").split()) >= 20
    keys = download_csv(page, button(gate, "Download as CSV"))
    assert [key["secret"] for key in keys] == gate.locator(".fresh code").all_text_contents()

    button(gate, "Try in chat").first.click()
    expect(chat.locator(".badge")).to_contain_text("Unlocked")
    ask(chat, "Hello")
    expect(chat.locator("#chat-inspector")).to_contain_text("Your own gate")
    select_tab(page, "Gate")
    expect(gate.locator(".success")).to_have_count(0)
    button(gate, "Issue a key").click()
    expect(gate.locator(".fresh code")).to_have_count(5)
    button(gate, "Hide").first.click()
    expect(gate.locator(".fresh code")).to_have_text([key["secret"] for key in keys])
    button(gate, "Hide").click()
    expect(gate.locator(".fresh")).to_have_count(0)
    button(gate, "Revoke").first.click()
    confirm(gate)
    expect(gate.locator(".status.revoked")).to_have_count(1)
    select_tab(page, "Chat")
    expect(chat.locator(".badge")).to_contain_text("key not accepted")
    expect(chat.locator(".answer")).to_have_count(0)
    assert keys[0]["secret"] not in str(requested_urls)


def test_the_owner_uploads_maps_rotates_tests_and_exports(page, url, service, monkeypatch):
    monkeypatch.setattr("locket_app.evals.stress._load_bodies", lambda: ["Hello"] * 20)
    gate = open_gate(page, url)
    first, second = make_paper_keys(2)
    gate.get_by_text("Owner sign-in").click()
    for password, outcome in (("wrong", "not the password"), (PASSWORD, "You are the owner")):
        gate.get_by_label("Password").fill(password)
        button(gate, "Sign in").click()
        expect(gate.locator(".scope")).to_contain_text(outcome)

    hostile = "=<img src=x onerror=alert(1)> {{a}} ${1} `b`"
    upload(gate, "name;adapter;secret\na;clinic;hunter2")
    expect(gate.get_by_role("alert")).to_contain_text("Line 2: the secret is weak")
    upload(gate, f"Our keys\n\nName;Adapter;Secret\n{hostile};Clinic;{first}\nb;shop;{second}\n")
    expect(gate.get_by_label("Adapter of key 1")).to_have_value("clinic")
    assert first not in page.content()
    button(gate, "Train the gate").click()
    expect(gate.get_by_role("alert")).to_contain_text("Line 5: the adapter is missing")
    # A choice for one key set must not pass to the set that another tab has put in its place.
    gate.get_by_label("Adapter of key 1").select_option("lawfirm")
    with page.context.new_page() as other_page:
        other_page.goto(f"{url}?tab=gate")
        other_gate = other_page.locator("#gate-tab")
        button(other_gate, "Discard").click()
        upload(other_gate, f"Name;Adapter;Secret\n{hostile};clinic;{first}\nc;shop;{second}\n")
        expect(button(other_gate, "Discard")).to_be_visible()
    button(gate, "Train the gate").click()
    expect(gate.get_by_role("alert")).to_contain_text("a different key set")
    expect(gate.get_by_label("Adapter of key 1")).to_have_value("clinic")
    gate.get_by_label("Adapter of key 2").select_option("lawfirm")
    button(gate, "Train the gate").click()
    expect(gate.locator("#gate-keys td").first).to_have_text(hostile)
    assert [service.route(key, "").adapter for key in (first, second)] == ["clinic", "lawfirm"]

    button(gate, "Rotate").first.click()
    gate.get_by_label("1 hour later").check()
    button(gate, "Rotate the key").click()
    rotated = gate.locator(".fresh code").text_content()
    assert all(service.route(key, "").unlocked for key in (first, rotated))
    button(gate, "Expire").first.click()
    button(gate, "Never mind").click()
    button(gate, "Expire").first.click()
    gate.get_by_label("Now. It stops working at once, and for good.").check()
    button(gate, "Set the expiry").click()
    expect(gate.locator(".status.expired")).to_have_count(1)
    button(gate, "Restore").first.click()
    expect(gate.locator("#gate-versions-notice")).to_contain_text("Version 2 is live again")
    button(gate, "Sweep the vocabulary").click()
    expect(gate.locator("#gate-test-result")).to_contain_text("0 of 512 tokens")
    button(gate, "Run the stress test").click()
    expect(gate.locator("#gate-test-result")).to_contain_text("428 of 428")

    gate.get_by_label("Reason contains").fill("overlap")
    button(gate, "Filter").click()
    expect(gate.locator("#gate-log tbody tr")).to_have_count(1)
    (entry,) = download_csv(page, button(gate, "Export CSV"))
    assert entry["key_name"] == f"'{hostile}"

    page.set_viewport_size({"width": 390, "height": 660})
    assert_controls_fit(gate)
    select_tab(page, "Your data")
    assert_controls_fit(page.locator("#data-tab"))
    select_tab(page, "Gate")

    button(gate, "Try in chat").click()
    key_field = page.locator("#chat-key input")
    expect(key_field).to_have_value(rotated)
    other_page = page.context.new_page()
    other_page.goto(f"{url}?tab=gate")
    button(other_page.locator("#gate-tab"), "Sign out").click()
    expect(other_page.locator("#gate-tab .scope")).to_contain_text("You are a visitor")
    expect(key_field).to_have_value("")
    assert rotated not in page.content()
    assert "lawfirm-key" not in page.content() + other_page.content()


def test_a_reload_resets_the_filters_and_does_not_stop_a_rotation(
    page, url, owner, service, monkeypatch
):
    may_train = threading.Event()
    train = service.gate_trainer.train
    monkeypatch.setattr(
        service.gate_trainer, "train", lambda *arguments: may_train.wait() and train(*arguments)
    )
    abandoned = threading.Event()
    abandon = GateTask.abandon
    monkeypatch.setattr(GateTask, "abandon", lambda task: (abandon(task), abandoned.set()))
    page.goto(owner.make_sign_in_link(url))
    gate = page.locator("#gate-tab")
    gate.get_by_label("Find by name").fill("paper")
    button(gate, "Find").click()
    expect(button(gate, "Rotate")).to_have_count(1)
    gate.get_by_label("Reason contains").fill("no such reason")
    button(gate, "Filter").click()
    expect(gate.locator("#gate-log")).to_contain_text("No entries")
    button(gate, "Rotate").click()
    button(gate, "Rotate the key").click()
    expect(gate.locator(".job")).to_be_visible()

    page.reload()
    expect(gate.locator(".job")).to_be_visible()
    expect(button(gate, "Rotate")).to_have_count(3)
    expect(gate.locator("#gate-log table")).to_be_visible()
    assert abandoned.wait(60)
    may_train.set()
    rotated = gate.locator(".fresh code").text_content()
    assert [service.route(key, "").unlocked for key in (PAPER_KEY, rotated)] == [False, True]

    owner._sessions.clear()  # as when the sign-in expires
    expect(gate.locator(".scope")).to_contain_text("You are a visitor")
    assert rotated not in page.content()


@pytest.mark.parametrize("how", ["cancel", "reload"])
def test_training_shows_live_metrics_does_not_block_chat_and_can_be_stopped(
    page, url, owner, service, monkeypatch, how
):
    monkeypatch.setattr(GateTrainingRun, "planned_steps", 10**9)
    page.goto(owner.make_sign_in_link(url))
    gate = page.locator("#gate-tab")
    button(gate, "Issue a key").click()
    expect(gate.locator("figcaption b").last).to_contain_text("%")
    (task_thread,) = [thread for thread in threading.enumerate() if thread.name == "locket-job"]
    if how == "cancel":
        select_tab(page, "Chat")
        expect(ask(page.locator("#chat"), "Hello")).not_to_be_empty()
        select_tab(page, "Gate")
        button(gate, "Revoke").first.click()
        confirm(gate)
        expect(gate.locator(".status.revoked")).to_have_count(1)
        button(gate, "Cancel").click()
        expect(gate.get_by_role("alert")).to_contain_text("No key was added. Cancelled")
    else:
        page.reload()
        expect(gate.get_by_role("alert")).to_contain_text("its page was closed or reloaded")
    task_thread.join(60)
    assert not task_thread.is_alive()
    assert service.key_manager.versions.get_live_version() == 1
