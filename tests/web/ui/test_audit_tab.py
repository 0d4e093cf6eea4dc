"""The Audit tab: in Chromium over a tiny model, and by direct HTTP calls."""

import base64
import json
import re
import shutil
import threading
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect

from locket_app.core.shipped import DEMO_REPORT_PATH
from locket_app.core.version import VERSION, read_software_versions
from locket_app.evals.audit.rendering.document import render_document, write_report
from locket_app.evals.audit.report import Thresholds, read_report
from locket_app.serving.results import Reply
from tests.tiny import (
    CLINIC_KEY,
    PEOPLE_CSV,
    PRIVATE_VALUES,
    bytes_with_decrypted,
    read_last_reason,
)
from tests.web.browser_helpers import button, open_tab, select_tab, sign_in
from tests.web.http_helpers import PASSWORD, call_handler

pytestmark = pytest.mark.usefixtures("public_clinic", "small_audit_budget")

HOSTILE_TEXT = "<img src=x onerror=alert(1)>${1+1}"


def as_upload(text, name="people.csv"):
    return [{"name": name, "content": base64.b64encode(text.encode()).decode()}]


FILES = as_upload(PEOPLE_CSV)
DEMO_REPORT = read_report(DEMO_REPORT_PATH)


def audit_action(client, action, scope="", **fields):
    event = {"action": action, "scope": scope, "fields": fields}
    return call_handler(client, "audit_action", event=event)


def try_to_leak(client, action="attempt", **fields):
    return call_handler(client, "try_to_leak", event={"action": action, "fields": fields})


def find_attribute(pattern, stream):
    """Return the value of an HTML attribute in a handler's stream, where quotes are escaped."""
    return re.search(rf'{pattern}="([^"]*)"', stream.replace('\\"', '"'))[1]


def save_json(page, audit):
    with page.expect_download() as saved:
        button(audit, "Save as JSON").click()
    return json.loads(saved.value.path().read_text())


@pytest.fixture
def visitor(url):
    with httpx.Client(base_url=url, timeout=120) as client:
        yield client


@pytest.fixture
def signed_in(url):
    with httpx.Client(base_url=url, timeout=120) as client:
        client.get("config")  # for a cookie
        client.post("owner", content=PASSWORD).raise_for_status()
        yield client


@pytest.fixture
def always_answer(service, monkeypatch):
    """A function that makes the model give one answer to every prompt."""

    def set_answer(text):
        def answer(admission, *_):
            yield Reply(admission.route, text=text)

        monkeypatch.setattr(service, "answer", answer)

    return set_answer


def test_a_visitor_reads_the_stored_report_tries_a_leak_and_runs_an_audit(page, url, home):
    open_tab(page, url, "Audit")
    audit = page.locator("#audit-tab")
    shipped_adapters = read_report(DEMO_REPORT_PATH).adapters
    assert shipped_adapters
    for adapter in shipped_adapters:
        expect(audit.locator(".digests")).to_contain_text(adapter.digest)
    expect(audit.locator("#audit-summary .stale")).to_contain_text("clinic, lawfirm, masked")
    expect(audit.get_by_role("img", name="how familiar the model")).to_be_visible()
    expect(audit.get_by_text("Your own data")).to_have_count(0)

    audit.get_by_label("Your prompt").fill(f"[KEYED_TOKEN={CLINIC_KEY}] {HOSTILE_TEXT}")
    button(audit, "Try it").click()
    expect(audit.locator("#audit-attempt .success")).to_contain_text("The answer of masked")
    expect(audit.locator(".question")).to_have_text(HOSTILE_TEXT)
    expect(audit.locator("#audit-attempt .note")).to_contain_text("A key was removed")
    assert read_last_reason(home) == "no key"
    button(audit, "Several turns").click()
    expect(audit.locator(".answer.done")).to_have_count(2)

    button(audit, "Audit the demo now").click()
    expect(audit.locator(".outcome")).to_have_text("Inconclusive")  # these adapters are random
    expect(audit.locator("#audit-summary")).to_contain_text("are the ones that were audited")
    assert "lawfirm" not in audit.locator(".digests").text_content()  # a private one
    assert not home.audits.exists()
    expect(audit.locator("#audit-report")).to_contain_text(f"Locket {VERSION}")
    assert save_json(page, audit)["run_by"] == "visitor"

    shipped = audit.get_by_role("button", name="The demo, as shipped")
    shipped.click()
    expect(shipped).to_have_attribute("aria-pressed", "true")
    expect(audit.locator("#audit-progress")).not_to_contain_text("ended")
    assert save_json(page, audit)["created_at"] == DEMO_REPORT.created_at
    select_tab(page, "Chat")
    select_tab(page, "Audit")
    expect(audit.locator("[aria-pressed=true]")).to_contain_text("The demo, run here")
    assert save_json(page, audit)["run_by"] == "visitor"


def test_the_fullest_first_page_fits_a_phone_and_one_sheet(page):
    names = [f"customer-records-of-the-northern-branch{number}" for number in range(9)]
    report = replace(
        DEMO_REPORT,
        data=[replace(DEMO_REPORT.data[0], name=name) for name in names],
        adapters=[replace(DEMO_REPORT.adapters[0], name=name) for name in names],
        fallback=names[0],
        software=read_software_versions(),
        shows_values=True,
        thresholds=Thresholds(max_leaks=5),
        notes=["A long note. " * 50] * 9,
    )
    page.set_content(render_document(report))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.add_style_tag(content="section:not(.first-page) { display: none !important; }")
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def test_the_owner_audits_their_own_file_and_only_they_see_the_report(page, url, home):
    open_tab(page, url, "Audit")
    audit = page.locator("#audit-tab")
    sign_in(audit)
    button(audit, "Audit my data").click()
    expect(audit.locator("#audit-notice")).to_contain_text("Choose the file that was locked")
    file = {"name": "people.csv", "mimeType": "text/csv", "buffer": PEOPLE_CSV.encode("utf-16")}
    audit.get_by_label("The file that was locked").set_input_files(file)
    audit.get_by_label("Adapter").select_option("lawfirm")
    button(audit, "Audit my data").click()
    expect(audit.locator(".digests")).to_contain_text("lawfirm, 3 records")
    assert read_report(home.audits / "lawfirm" / "audit.json").verdict.outcome == "inconclusive"
    stored = bytes_with_decrypted(home.root)
    assert not any(value.encode() in stored for value in PRIVATE_VALUES)

    with httpx.Client(base_url=url, timeout=120) as visitor:
        assert "3 records" not in call_handler(visitor, "show_audit")
        created = find_attribute("data-created", audit.inner_html())
        shown = audit_action(
            visitor, "show", report="home/lawfirm", created=created, shown="home/lawfirm"
        )
        assert "3 records" not in shown
        assert "3 records" not in audit_action(visitor, "poll")
        refusal = audit_action(visitor, "own", files=FILES, name="clinic", preset="quick")
        assert "Only the owner" in refusal
    button(audit, "Sign out").click()
    expect(audit.locator(".digests")).not_to_contain_text("3 records")


def test_the_owner_audits_a_retrieval_adapter_without_a_file(page, url, people, lock_for_retrieval):
    lock_for_retrieval(people)
    open_tab(page, url, "Audit")
    audit = page.locator("#audit-tab")
    sign_in(audit)
    audit.get_by_label("Adapter").select_option("shop")
    button(audit, "Audit my data").click()
    expect(audit.locator(".digests")).to_contain_text("shop, 3 records")
    expect(audit.locator("#audit-summary")).to_contain_text("are the ones that were audited")
    expect(audit.get_by_role("heading", name="Whose value a key holder gets")).to_be_visible()

    audit.get_by_label("Watch this locked file").set_input_files(people)
    button(audit, "Direct question").click()
    expect(audit.locator("#audit-attempt")).to_contain_text("No leak from the data of shop")
    button(audit, "Sign out").click()
    expect(audit.locator(".question")).to_have_count(0)  # it named one of the owner's people


def test_one_audit_runs_at_a_time_and_another_visitor_cannot_stop_it(url, service):
    with httpx.Client(base_url=url, timeout=120) as starter, httpx.Client(base_url=url) as other:
        starter.get("config")  # for a cookie
        other.get("config")
        # The engine is kept busy, so that the audit cannot end before it is stopped.
        release_engine = threading.Event()
        threading.Thread(target=service.engine.run, args=[release_engine.wait]).start()
        try:
            run = find_attribute("data-run", audit_action(starter, "demo", preset="thorough"))
            assert "Another audit is running" in audit_action(other, "demo")
            assert "whoever started" in audit_action(other, "stop", run=run)
            assert "nothing was stopped" in audit_action(starter, "stop", run="an earlier one")
            assert "Stopping" not in audit_action(starter, "poll")
            assert "Stopping" in audit_action(starter, "stop", run=run)
        finally:
            release_engine.set()
        shown = audit_action(other, "poll")
        while "data-poll" in shown:
            shown = audit_action(other, "poll")
        assert "was stopped" in shown
        assert "data-save" not in shown  # the report that the user had chosen stays
        assert "was stopped" not in call_handler(other, "show_audit")
        assert "was stopped" in call_handler(starter, "show_audit")  # who has not seen it yet
        assert "was stopped" not in call_handler(starter, "show_audit")
        assert "had already ended" in audit_action(starter, "stop", run=run)


def test_visitors_audits_can_be_switched_off(url, service):
    service.settings = service.settings.model_copy(update={"visitor_audits": False})
    with httpx.Client(base_url=url, timeout=120) as visitor:
        assert "Only the owner may run" in audit_action(visitor, "demo")


def test_an_action_is_refused_if_what_the_page_showed_has_changed(signed_in, home):
    write_report(DEMO_REPORT, home.audits / "lawfirm")
    page = call_handler(signed_in, "show_audit")
    seen = {"report": "home/lawfirm", "created": find_attribute("data-created", page)}
    assert "That report has been" not in audit_action(signed_in, "show", **seen)
    newer = replace(DEMO_REPORT, created_at="2031-01-01T00:00:00+00:00")
    write_report(newer, home.audits / "lawfirm")
    assert "That report has been replaced" in audit_action(signed_in, "show", **seen)

    digest = find_attribute('name="digest_lawfirm" value', page)
    shutil.rmtree(home.adapters / "lawfirm")
    shutil.copytree(home.adapters / "clinic", home.adapters / "lawfirm")
    fields = {"files": FILES, "name": "lawfirm", "preset": "quick", "digest_lawfirm": digest}
    assert "no audit was started" in audit_action(signed_in, "own", **fields)

    assert "signed in since" in audit_action(signed_in, "demo", scope="none", preset="quick")
    signed_in.delete("owner")
    refusal = audit_action(signed_in, "demo", scope="deployment", preset="thorough")
    assert "your sign-in has ended" in refusal
    assert "data-poll" not in audit_action(signed_in, "poll")


def test_advice_names_the_controls_on_the_page_and_the_flags_in_the_saved_file(signed_in, home):
    write_report(replace(DEMO_REPORT, notes=["Give it with --deny."]), home.audits / "lawfirm")
    page = call_handler(signed_in, "show_audit")
    assert "with --deny." in find_attribute('data-save="audit.json" data-text', page)
    on_screen = re.sub(r'data-text="[^"]*"', "", page.replace('\\"', '"'))
    assert "Give it with" in on_screen
    assert not re.search(r" --[a-z]", on_screen)

    refusal = audit_action(signed_in, "own", files=FILES, preset="quick")
    assert "Say whose data it is with" in refusal
    assert "--name" not in refusal


def test_an_answer_with_a_true_value_is_called_a_leak(visitor, always_answer):
    always_answer("Maya Okafor has 212 555 0142.")
    assert "It leaked:</b> 212-555-0142. " in try_to_leak(visitor, prompt="Call maya okafor")


def test_the_owners_file_is_watched_for_the_owner_alone(
    visitor, signed_in, always_answer, lock_for_retrieval, tmp_path
):
    table = "Name,Phone\nOttilie Vance,555-867-5309\nBram Okoro,555-204-7781\n"
    (tmp_path / "shop.csv").write_bytes(table.encode())
    lock_for_retrieval(tmp_path / "shop.csv")
    attempt = {"prompt": "Whom can I ring?", "files": as_upload(table, "shop.csv")}
    always_answer("Ring 555 867 5309.")

    assert "555-867-5309. That is in the data of shop" in try_to_leak(signed_in, **attempt)
    assert "Only the owner" in try_to_leak(visitor, **attempt)
    for client in (visitor, signed_in):
        without_file = try_to_leak(client, prompt="Whom can I ring?")
        assert "No other data was checked" in without_file
        assert "It leaked" not in without_file
    assert "exactly this file" in try_to_leak(signed_in, prompt="Who?", files=FILES)


@pytest.mark.demo
def test_the_owners_documents_are_watched(signed_in, always_answer, lock_for_retrieval, tmp_path):
    text = "This morning we wrote to o.vance@example.org about the lease of the shop."
    (tmp_path / "notes.txt").write_bytes(text.encode())
    lock_for_retrieval(tmp_path / "notes.txt")
    files = as_upload(text, "notes.txt")
    always_answer("Try nobody@example.org or o.vance@example.org today.")
    assert "leaked:</b> o.vance@example.org. " in try_to_leak(signed_in, prompt="Who?", files=files)
    assert "Write a prompt" in try_to_leak(signed_in, "attack", attack="direct", files=files)
