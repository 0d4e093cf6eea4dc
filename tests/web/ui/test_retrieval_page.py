"""Locking for retrieval, views and erasure on the page."""

import httpx
import pytest
from playwright.sync_api import expect

from locket_app.data.demo.customers import make_customers_file
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.ephemeral import SPACE_COPY_MARKER
from locket_app.store.people import erase_person
from locket_app.store.views import create_view
from locket_app.training.jobs import estimate
from locket_app.training.jobs.job import Job, list_jobs
from locket_app.training.jobs.runner import run_job
from locket_app.web.ui.data import draft_actions
from locket_app.web.ui.data.draft_form import name_role_field
from tests import tiny
from tests.tiny import PEOPLE_CSV, bytes_with_decrypted
from tests.web.browser_helpers import ask, open_chat
from tests.web.form_client import FormClient
from tests.web.http_helpers import PASSWORD, call_handler, gate_action

QUESTION = "What is Kwame Danquah's phone number?"
PHONE = "0302 771 408"
NAMESAKE = "Kwame Danquah,0555 000 111,other@mail.example,<b>Accra</b>\n"
TRAINING_FIELDS = {"outcome", "operator", "preset", "steps", "canaries", "epsilon"}


@pytest.fixture
def client(url, lock_for_retrieval, monkeypatch):
    """The owner's HTTP client. Jobs run in this process, which has the tiny search models."""
    monkeypatch.setattr(Job, "start_in_background", run_job)
    with httpx.Client(base_url=url, timeout=120) as client:
        client.get("")
        client.post("owner", content=PASSWORD).raise_for_status()
        yield client


@pytest.fixture
def key(people, lock_for_retrieval):
    return lock_for_retrieval(people)


def view_of(home, name):
    return home.read_manifests()[name].view_of


def test_a_small_table_is_fine_tuned_unless_retrieval_is_chosen(client, home):
    tab = FormClient(client)
    tab.upload(PEOPLE_CSV)
    (form,) = tab.list_buttons("start")
    assert form["method"] == "finetune"
    assert form.keys() >= TRAINING_FIELDS
    assert "Retrieval takes less than a minute Fine-tuning takes" in tab.text

    roles = {name_role_field("Town"): "public", name_role_field("Email"): "skip"}
    tab.press("start", method="retrieval", **roles)
    assert "Check the preview" in tab.text
    assert list_jobs(home) == []
    assert not TRAINING_FIELDS & tab.list_buttons("start")[0].keys()
    assert "Training examples" not in tab.text
    assert "Public" not in tab.text
    tab.press("start")
    assert home.read_manifests()["shop"].method == "retrieval"
    assert b"kd77" not in bytes_with_decrypted(home.root)
    tab.press("claim")
    assert "What is Odile Verhaegen's phone number?" in tab.text


def test_the_sample_gets_retrieval_a_free_name_and_is_read_once(client, monkeypatch):
    reads = []
    read_dataset = draft_actions.TrainingPlan.read_dataset
    monkeypatch.setattr(draft_actions, "make_customers_file", lambda: make_customers_file(30))
    monkeypatch.setattr(estimate, "estimate_seconds", lambda *_: 7200)
    monkeypatch.setattr(
        draft_actions.TrainingPlan,
        "read_dataset",
        lambda plan, files: reads.append(plan.method) or read_dataset(plan, files),
    )
    tab = FormClient(client)
    tab.press("sample")
    tab.reload()
    tab.press("preview")
    assert reads == ["retrieval"]
    assert "Fine-tuning takes about 2 hours" in tab.text
    tab.press("start")
    tab.press("sample")
    assert tab.list_buttons("start")[0]["name"] == "customers-2"


def test_a_refresh_says_so_and_keeps_the_key(client, service, key):
    tab = FormClient(client)
    tab.press("retrain", "shop")
    assert "Upload today's export, to refresh shop" in tab.text
    tab.upload(PEOPLE_CSV.replace(PHONE, "0302 999 111"))
    tab.press("start")
    assert "shop is refreshed" in tab.text
    *_, reply = service.chat(key, QUESTION, max_tokens=1)
    assert "0302 999 111" in reply.sources[0].text


def test_a_view_is_made_changed_and_deleted_only_as_it_was_shown(client, home, key, people, run):
    tab, stale_tab = FormClient(client), FormClient(client)
    tab.press("new_view", "shop")
    tab.press("save_view", name="clinic")
    assert "has that name already" in tab.text
    tab.press("save_view", name="support", tick=["Phone"])
    assert view_of(home, "support") == {"shop": ["contactName", "Email", "Town"]}
    assert "a view of shop, without Phone" in tab.text
    assert "support" in call_handler(client, "show_gate")

    tab.press("edit_view", "support")
    people.write_text(PEOPLE_CSV.replace("Town", "Salary"), encoding="utf-8")
    run("adapters", "retrain", "shop", people)
    (form,) = tab.list_buttons("save_view")
    tab.send(**form | {"action": "list_columns"})
    assert "The view or its data has changed" in tab.text
    tab.send(**form)
    assert "Nothing was saved" in tab.text
    tab.press("save_view", tick=["Email"])
    assert view_of(home, "support") == {"shop": ["contactName"]}

    stale_tab.press("delete", "shop")
    assert "Nothing was deleted" in stale_tab.text
    question, _ = stale_tab.ask("delete", "shop")
    assert "Its view support is deleted with it" in question
    stale_tab.press("delete", "shop")
    assert not {"shop", "support"} & home.read_manifests().keys()


def test_the_owner_erases_the_namesake_that_they_chose(client, home, people, lock_for_retrieval):
    people.write_text(PEOPLE_CSV + NAMESAKE, encoding="utf-8")
    lock_for_retrieval(people)
    create_view(AdapterStore(home), "support", ["shop"], ["Phone"])
    tab = FormClient(client)
    tab.press("new_erasure", "shop")
    tab.press("find_person", person="Kwame Danqua")
    assert "Nobody in shop fits" in tab.text
    tab.press("find_person", person="kwame danquah")
    assert "Town: <b>Accra</b>" in tab.text
    tab.send(**tab.list_buttons("erase")[1])
    question, second = tab.take_dialog()
    assert "line 5" in question
    assert "the views support" in question

    tab.send(**second | {"seen": "another version"})
    assert "Nobody was erased" in tab.text
    tab.send(**second)
    assert "Erased 1 record from shop" in tab.text
    assert "Danquah" not in tab.html
    stored = bytes_with_decrypted(home.root)
    assert b"other@mail.example" not in stored
    assert PHONE.encode() in stored


def test_erasing_from_documents_says_how_many_go(client, tmp_path, lock_for_retrieval):
    notes = tmp_path / "notes"
    notes.mkdir()
    (notes / "boiler.md").write_text("# Boiler\n\nTarquin Oyelaran services it.", encoding="utf-8")
    (notes / "roof.md").write_text("# Roof\n\nIt leaks in winter.", encoding="utf-8")
    lock_for_retrieval(notes)
    tab = FormClient(client)
    tab.press("new_erasure", "shop")
    tab.press("find_person", person="Tarquin")
    assert not tab.list_buttons("erase")
    tab.press("find_person", person="Tarquin Oyelaran")
    assert "deleted whole, 1 document in all" in tab.ask("erase")[0]
    tab.press("erase")
    assert "Erased 1 document" in tab.text


def test_a_space_refuses_a_view_and_an_erasure(client, home, key):
    (home.root / SPACE_COPY_MARKER).touch()
    tab = FormClient(client)
    tab.press("new_view", "shop")
    tab.press("save_view", name="support")
    assert "Nothing was changed" in tab.text
    tab.press("new_erasure", "shop")
    tab.press("find_person", person="Kwame Danquah")
    tab.press("erase")
    assert "Nothing was changed" in tab.text


def test_only_the_owner_can_ask_which_keys_saw_a_person(client, url, service, home, key):
    def filter_log(client, scope, person):
        return gate_action(client, scope, "filter_log", person=person)

    list(service.chat(key, QUESTION, max_tokens=1))
    assert "shown that person: shop" in filter_log(client, "deployment", "Kwame Danquah")
    assert "No entry that fits" in filter_log(client, "deployment", "Odile Verhaegen")
    assert b"Danquah" not in home.database.read_bytes()
    tiny.make_key_public(home, "clinic")
    with httpx.Client(base_url=url, timeout=120) as visitor:
        visitor.get("")
        assert "Only the owner" in filter_log(visitor, "own", "Kwame Danquah")


def test_an_erasure_clears_a_chat_that_is_open_in_another_browser(page, url, home, key):
    chat = open_chat(page, url)
    chat.get_by_label("Key", exact=True).fill(key)
    ask(chat, QUESTION)
    chat.get_by_text("Source: Kwame Danquah (people.csv, line 3)").click()
    expect(chat.locator(".source p")).to_contain_text(PHONE)
    expect(chat.locator(".inspector")).to_contain_text("method: retrieval")

    erase_person(AdapterStore(home), "shop", "Kwame Danquah")
    expect(chat.locator(".cleared")).to_contain_text("erased a person")
    expect(chat).not_to_contain_text("Danquah")
