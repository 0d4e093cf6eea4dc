"""The Your data tab: in Chromium over a tiny model, and by direct HTTP calls."""

import base64
import errno
import gc
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect

from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.tagger import Tagger
from locket_app.store.adapter_store import AdapterStore
from locket_app.training.jobs.job import Job, list_jobs
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.web.ui.data.actions import ACTIONS
from locket_app.web.ui.data.job_views import read_job_cards
from tests.tiny import PEOPLE_CSV, bytes_with_decrypted, make_adapter
from tests.web.browser_helpers import (
    ask,
    button,
    confirm,
    open_tab,
    select_tab,
    sign_in,
)
from tests.web.form_client import FormClient
from tests.web.http_helpers import PASSWORD, call_handler, data_action

HOSTILE_TEXT = "<img src=x onerror=alert(1)>${1+1}"


def open_data(page, url):
    open_tab(page, url, "Your data")
    return page.locator("#data-tab")


def open_data_as_owner(page, url):
    data = open_data(page, url)
    sign_in(data)
    return data


def upload(data, text, name="My Shop.csv", encoding="utf-16"):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode(encoding)}
    data.get_by_label("Data file").set_input_files(file)


def test_the_owner_locks_a_table_chats_with_its_key_and_deletes_it(page, url, home):
    data = open_data_as_owner(page, url)
    upload(data, PEOPLE_CSV.replace("Takoradi", HOSTILE_TEXT))
    expect(data.locator(".people li")).to_have_count(3)
    expect(data.get_by_label("Before")).to_contain_text(HOSTILE_TEXT)
    expect(data.get_by_label("After")).not_to_contain_text("Maastricht")
    data.get_by_label("Role of Town").select_option("public")
    expect(data.get_by_label("After")).to_contain_text("Maastricht")
    expect(data.locator("img")).to_have_count(0)
    assert b"Danquah" not in bytes_with_decrypted(home.root)

    data.get_by_label("Steps").fill("8")
    button(data, "Start").click()
    expect(data.locator(".job")).to_be_visible()
    data = open_data(page, url)  # a reload
    expect(data.get_by_role("img", name="Loss: my-shop")).to_be_visible(timeout=180_000)
    recall_table = data.get_by_role("region", name="Recall of my-shop")
    expect(recall_table.get_by_role("row", name="Phone")).to_contain_text("asked", timeout=180_000)
    button(data, "Show the key").click(timeout=180_000)
    button(data, "Try in chat").click()
    chat = page.locator("#chat")
    expect(chat.locator(".badge.unlocked")).to_contain_text("my-shop")
    ask(chat, "Who is Kwame?")
    assert b"Danquah" not in bytes_with_decrypted(home.root)

    select_tab(page, "Your data")
    button(data.get_by_role("row", name="my-shop reveal"), "Delete").click()
    expect(data.get_by_role("dialog")).to_contain_text("Version 2 of the fallback, masked, held")
    confirm(data)
    expect(data.locator("#data-library-notice")).to_contain_text("ended its 1 live key")
    button(data, "Sign out").click()
    expect(data.locator("table")).to_have_count(0)


def test_the_encoding_field_corrects_how_a_file_is_read(page, url):
    data = open_data_as_owner(page, url)
    upload(data, PEOPLE_CSV.replace("Odile", "Zoé"), encoding="cp1252")
    first_person = data.locator(".people li").first
    expect(first_person).to_contain_text("Verhaegen")

    data.get_by_label("Encoding").fill("nonsense")
    button(data, "Update the preview").click()
    expect(data.locator("#data-draft-notice")).to_contain_text("not a known text encoding")
    expect(data.get_by_label("Encoding")).to_have_value("nonsense")

    data.get_by_label("Encoding").fill("cp1251")
    button(data, "Update the preview").click()
    expect(first_person).to_have_text("Zoй Verhaegen")
    expect(data.get_by_label("Encoding")).to_have_value("cp1251")


@pytest.mark.demo
def test_the_preview_follows_the_allow_and_deny_lists_and_dp_warns_before_it_starts(
    page, url, home
):
    data = open_data_as_owner(page, url)
    upload(data, "Margaret Thornbury flew to Lisbon for the zephyr project.", "note.txt")
    expect(data.get_by_label("Before").locator("mark")).to_have_text(
        ["Margaret Thornbury", "Lisbon"]
    )
    data.get_by_label("Allow").fill("Lisbon")
    data.get_by_label("Deny").fill("zephyr")
    button(data, "Update the preview").click()
    expect(data.get_by_label("After")).to_have_text("[MASK] flew to Lisbon for the [MASK] project.")

    data.get_by_label("Make").select_option("dp")
    button(data, "Start").click()
    expect(data.locator("#data-draft-notice")).to_contain_text("too small")
    assert list_jobs(home) == []
    button(data, "Start").click()
    button(data, "Cancel").click()
    confirm(data)
    expect(data.locator("#data-jobs")).to_contain_text("No job")
    assert b"Thornbury" not in bytes_with_decrypted(home.root)


def test_the_owner_imports_a_fallback_and_a_disk_error_is_explained(
    url, home, tiny_ref, tmp_path, monkeypatch
):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    make_adapter(tmp_path / "lora", tiny_ref, "mask", seed=5)
    with httpx.Client(base_url=url, timeout=120) as owner:
        owner.get("")
        owner.post("owner", content=PASSWORD).raise_for_status()
        source = str(tmp_path / "lora")
        imported = data_action(owner, "import", source=source, name="other", policy="mask")
        assert "Imported other" in imported
        assert "Make fallback" in imported
        tab = FormClient(owner)
        tab.press("fallback", "other")
        assert "other now answers" in tab.text
        assert home.fallback == "other"
        tab.press("retrain", "clinic")
        assert "again, to retrain clinic" in tab.text
        assert "out of date" in data_action(owner, "no such action")
        monkeypatch.setattr(AdapterStore, "delete", fail)
        tab.press("delete", "clinic")
        assert "No space left on device" in tab.text


@pytest.mark.demo
def test_the_ner_models_and_the_gpu_cache_are_freed_before_a_worker_starts(
    url, service, monkeypatch
):
    def count_taggers():
        return sum(type(value) is Tagger for value in gc.get_objects())

    events = []
    base = service.engine.base
    profile = replace(base.profile, empty_cache=lambda: events.append(("cache", count_taggers())))
    monkeypatch.setattr(service.engine, "base", replace(base, profile=profile))
    monkeypatch.setattr(Job, "start_in_background", lambda job: events.append("worker"))
    Job(service.home, "shop").submit(TrainingPlan("shop", "reveal"), [])
    assert Scrubber().find("We met Margaret Thornbury.")
    assert count_taggers() > 0

    with httpx.Client(base_url=url, timeout=120) as owner:
        owner.get("")
        owner.post("owner", content=PASSWORD).raise_for_status()
        FormClient(owner).press("resume")
    assert events == [("cache", 0), "worker"]


def test_a_job_that_is_removed_while_it_is_read_gets_no_card(home, monkeypatch):
    Job(home, "shop").submit(TrainingPlan("shop", "reveal"), [])
    assert [card.name for card in read_job_cards(home)] == ["shop"]
    read_status = Job.status

    def cancel_then_read_status(job):
        job.cancel()
        return read_status(job)

    monkeypatch.setattr(Job, "status", cancel_then_read_status)
    assert read_job_cards(home) == []


def test_a_visitor_can_do_and_see_nothing(url, home):
    job = Job(home, "shop")
    job.submit(TrainingPlan("shop", "reveal"), [])
    files = [{"name": "people.csv", "content": base64.b64encode(PEOPLE_CSV.encode()).decode()}]
    fields = {"files": files, "name": "lawfirm", "job": "shop", "source": ".", "policy": "mask"}
    fields["confirmed"] = "yes"
    before = bytes_with_decrypted(home.root)
    with httpx.Client(base_url=url, timeout=120) as visitor:
        assert "shop" not in call_handler(visitor, "show_data")
        assert ACTIONS
        for action in ACTIONS:
            assert "Only the owner" in data_action(visitor, action, **fields)
    assert job.exists
    assert bytes_with_decrypted(home.root) == before
