"""Each control of the Your data tab acts on what it showed, or is refused."""

import shutil
from dataclasses import asdict, replace
from functools import partial

import httpx
import pytest
from playwright.sync_api import expect

from locket_app.cli.serve import load_service
from locket_app.core.settings import load_settings
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.home import open_home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import read_manifest, write_manifest
from locket_app.training.adapters.provenance import DataProvenance
from locket_app.training.jobs.job import Job, JobStatus, list_jobs
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.runner import run_job
from locket_app.web.ui.data.draft_form import name_role_field
from tests.tiny import PEOPLE_CSV, make_adapter
from tests.web.browser_helpers import ask, button, sign_in
from tests.web.form_client import FormClient
from tests.web.http_helpers import PASSWORD

PATIENTS_CSV = PEOPLE_CSV.replace("Town", "Diagnosis")
LOCK_PLAN = TrainingPlan("shop", "reveal", "mask")


@pytest.fixture
def client(url, monkeypatch):
    """The owner's HTTP client. Jobs are created, and never run."""
    monkeypatch.setattr(Job, "start_in_background", lambda job: None)
    with httpx.Client(base_url=url, timeout=120) as client:
        client.get("")
        client.post("owner", content=PASSWORD).raise_for_status()
        yield client


def roles(**by_column):
    return {name_role_field(column): role for column, role in by_column.items()}


def submit(home, plan=LOCK_PLAN, state="stopped"):
    job = Job(home, plan.name)
    job.submit(plan, [])
    job.write_status_file(JobStatus(state))
    return job


def list_statuses(home, adapter):
    return [key.status for key in KeyStore(home.database).list_all() if key.adapter == adapter]


def test_a_form_acts_only_on_the_upload_and_the_columns_that_it_showed(client, home):
    first, second = FormClient(client), FormClient(client)
    first.upload(PEOPLE_CSV)
    first.press("preview", **roles(Town="public"))
    stale_forms = [first.list_buttons(action)[0] for action in ("start", "preview", "discard")]
    second.reload()
    second.press("discard")
    first.send(**stale_forms[0])
    assert "no longer in memory" in first.text
    second.upload(PATIENTS_CSV)
    for form in stale_forms:
        first.send(**form)
        assert "Another tab has chosen different data" in first.text
        assert "Diagnosis" in first.text
    assert list_jobs(home) == []

    # A column that is left out moves to the end, so the first tab's positions are now wrong.
    second.press("preview", **roles(Phone="skip"))
    first.press("start", **roles(Email="public"))
    assert "Check the preview" in first.text
    assert list_jobs(home) == []
    (start,) = first.list_buttons("start")
    first.send(**start)
    (job,) = list_jobs(home)
    choices = job.read_spec().plan.choices
    assert (choices.public, choices.skip) == (("Email",), ())
    first.send(**start | {"name": "twice"})
    assert len(list_jobs(home)) == 1


def test_the_defence_and_the_goal_follow_the_kind_of_data(client, home):
    def read_selection():
        (fields,) = tab.list_buttons("start")
        return fields["outcome"], fields.get("goal")

    tab = FormClient(client)
    tab.upload("Name,Note\n" + "".join(f"Ann Lee{n},Parcel {n} came late.\n" for n in range(60)))
    tab.press("preview", method="finetune", kind="records")
    assert read_selection() == ("lock", None)
    tab.press("preview", kind="documents", text_field="Note")
    assert read_selection() == ("lock-withhold", "domain")
    assert "The fallback will never see these documents" in tab.text
    tab.press("preview", outcome="lock", goal="recall")
    assert read_selection() == ("lock", "recall")
    tab.press("start")
    (job,) = list_jobs(home)
    assert (job.read_spec().plan.defence, job.read_spec().plan.goal) == ("mask", "recall")


def test_a_warning_is_shown_in_the_tab_that_goes_past_it(client, home):
    first = FormClient(client)
    first.upload(PEOPLE_CSV)
    second = FormClient(client)
    second.press("start", outcome="dp")
    assert "press the button again" in second.text
    first.press("start", outcome="dp")
    assert list_jobs(home) == []
    assert "too small" in first.text


def test_the_time_follows_the_settings_and_advice_names_the_forms_controls(client):
    def estimate(**settings):
        tab.estimate(**settings)
        return tab.text.partition("training takes ")[2].partition(" on this")[0]

    tab = FormClient(client)
    tab.upload(PEOPLE_CSV)
    long_run = estimate(steps="1000000")
    assert "With the default preset and 1,000,000 steps" in tab.text
    assert long_run != estimate(steps="4")
    assert long_run != estimate(steps="1000000", preset="paper")
    assert long_run != estimate(steps="1000000", outcome="reveal")
    assert not estimate(steps="2")
    assert "must be from 4" in tab.text

    tab.upload(PEOPLE_CSV.replace("Takoradi", "long " * 30_000))
    assert "leave the column out with “Counts as: Left out”" in tab.text
    assert "--" not in tab.text
    tab.press("preview", skip_columns="Town")
    assert tab.list_buttons("start")[0][name_role_field("Town")] == "skip"


def test_the_library_refuses_every_button_of_a_row_that_has_changed(client, home, tiny_ref, run):
    def install(seed):
        folder = home.root / "new"
        make_adapter(folder, tiny_ref, "mask", seed=seed)
        version = store.next_version_number("spare")
        write_manifest(folder, replace(read_manifest(folder), version=version))
        store.install("spare", folder, "trained")

    store = AdapterStore(home)
    install(4)
    install(5)
    tab = FormClient(client)
    forms = [
        form
        for action in ("retrain", "roll_back", "fallback", "delete")
        for form in tab.list_buttons(action)
        if form["name"] == "spare"
    ]
    forms += [tab.ask(action, "spare")[1] for action in ("roll_back", "fallback", "delete")]
    assert len(forms) == 7
    tab.press("retrain", "spare")
    tab.upload(PEOPLE_CSV)
    (retraining,) = tab.list_buttons("start")

    store.delete("spare")  # the name then comes to mean another adapter
    install(6)
    install(7)
    manifests = home.read_manifests()
    for form in forms:
        tab.send(**form)
        assert "because the library changed" in tab.text
    tab.send(**retraining)
    assert "spare has changed since you chose it" in tab.text
    assert (home.read_manifests(), home.fallback, list_jobs(home)) == (manifests, "masked", [])
    tab.press("roll_back", "spare")
    assert "Version 1 of spare is live" in tab.text

    run("keys", "revoke", "paper")  # the row counts the keys that Delete ends
    tab.press("delete", "clinic")
    assert "Nothing was deleted" in tab.text


def test_delete_names_its_consequences_and_is_refused_if_they_have_changed(client, home):
    tab = FormClient(client)
    question, form = tab.ask("delete", "clinic")
    assert "That ends its 2 live keys. The fallback does not change." in question

    # The fallback learns the clinic's data while the dialog is open.
    fallback = home.adapters / "masked"
    source = DataProvenance("clinic", "records", 3, "digest", "mask")
    write_manifest(fallback, replace(read_manifest(fallback), sources=[asdict(source)]))
    tab.send(**form)
    assert "Nothing was deleted" in tab.text
    question, form = tab.ask("delete", "clinic")
    assert "Version 1 of the fallback, masked, held this data, and will be deleted." in question
    assert "clinic" in home.read_manifests()
    tab.send(**form)
    assert "clinic" not in home.read_manifests()


def test_a_change_that_is_made_while_an_action_waits_for_the_lock_is_noticed(
    client, home, tiny_ref, monkeypatch
):
    def replace_then_lock(store):
        shutil.rmtree(home.adapters / "clinic")
        make_adapter(home.adapters / "clinic", tiny_ref, "reveal", seed=9)
        return lock(store)

    lock = AdapterStore.lock
    tab = FormClient(client)
    monkeypatch.setattr(AdapterStore, "lock", replace_then_lock)
    tab.press("delete", "clinic")
    assert "Nothing was deleted" in tab.text
    assert "clinic" in home.read_manifests()


def test_a_jobs_buttons_reach_neither_its_successor_nor_its_result(client, home):
    job = submit(home, TrainingPlan("shop", "reveal"), "done")
    tab = FormClient(client)
    forms = tab.list_buttons("dismiss")
    for state, actions in [("stopped", ["resume", "cancel"]), ("starting", ["pause"])]:
        job.remove()
        submit(home, state=state)
        tab.reload()
        forms += [form for action in actions for form in tab.list_buttons(action)]
    forms.append(tab.ask("cancel")[1])
    assert len(forms) == 5
    job.remove()
    submit(home, replace(LOCK_PLAN, steps=9), "starting")
    for form in forms:
        tab.send(**form)
        assert "has finished or changed" in tab.text
    assert job.exists
    assert not job.is_paused

    tab.press("pause")
    assert "Pausing" in tab.text
    job.write_status_file(JobStatus("stopped"))
    tab.send("poll")
    assert "This job is paused" in tab.text
    assert tab.list_buttons("resume")

    job.write_status_file(JobStatus("done", notes=["Retrain shop with --steps 80."]))
    tab.press("cancel")
    assert "Nothing was cancelled" in tab.text
    assert "Retrain shop with “Steps: 80”." in tab.text
    assert tab.list_buttons("claim")


def test_a_key_that_never_reached_the_browser_is_replaced(client, home, tiny_ref):
    submit(home, state="done")
    make_adapter(home.adapters / "shop", tiny_ref, "reveal", seed=9)
    closed_tab = FormClient(client)
    (claim,) = closed_tab.list_buttons("claim")
    closed_tab.send(**claim)
    late_receipt = closed_tab.unseen
    closed_tab.send(**claim)  # a double click
    assert "No key was issued" in closed_tab.text
    assert list_statuses(home, "shop") == ["live"]

    tab = FormClient(client)
    assert "The key shop was issued, but may never have been shown" in tab.text
    tab.press("claim")
    assert list_statuses(home, "shop") == ["revoked", "live"]
    closed_tab.send("seen", **late_receipt)
    assert list_jobs(home)
    tab.confirm_seen()
    assert list_jobs(home) == []
    assert list_statuses(home, "shop") == ["revoked", "live"]


def test_a_second_locks_key_leaves_the_first_on_the_screen(page, url, home, tiny_ref, service):
    for seed, name in enumerate(("shop", "vet"), start=8):
        submit(home, replace(LOCK_PLAN, name=name), "done")
        make_adapter(home.adapters / name, tiny_ref, "reveal", seed=seed)
    page.goto(f"{url}?tab=data")
    data = page.locator("#data-tab")
    sign_in(data)
    show_buttons = button(data, "Show the key")
    for num_left in (1, 0):
        show_buttons.first.click()
        expect(show_buttons).to_have_count(num_left)
    keys = data.locator(".fresh code").all_text_contents()
    assert [service.route(key, "").adapter for key in keys] == ["vet", "shop"]


def test_a_home_on_another_base_makes_its_first_lock_on_the_page(
    page, serve, owner, tiny_ref, tmp_path, monkeypatch, short_training
):
    monkeypatch.setattr(Job, "start_in_background", run_job)
    home = open_home(tmp_path / "empty", tiny_ref)
    settings = load_settings(home.root, max_tokens=4)
    page.goto(serve(settings, partial(load_service, settings), owner) + "?tab=data")
    banner = page.get_by_text("This home has no adapter yet")
    expect(banner).to_be_visible()
    data = page.locator("#data-tab")
    sign_in(data)
    file = {"name": "shop.csv", "mimeType": "text/csv", "buffer": PEOPLE_CSV.encode()}
    data.get_by_label("Data file").set_input_files(file)

    data.get_by_label("Role of Phone").select_option("skip")
    data.get_by_label("Steps").fill("4")  # the redraw that is under way must not undo this
    expect(data.get_by_label("Columns").locator("tbody tr").last).to_contain_text("Phone")
    expect(data.get_by_label("Role of Phone")).to_have_value("skip")
    expect(data.get_by_label("Role of Email")).to_have_value("private")
    expect(data.get_by_label("Steps")).to_have_value("4")
    expect(data.locator("#data-duration")).to_contain_text("and 4 steps, training takes")
    button(data, "Start").click()

    button(data, "Show the key").click(timeout=180_000)
    expect(data.locator("#data-jobs")).to_contain_text("No job")
    expect(banner).to_have_count(0)
    button(data, "Try in chat").click()
    chat = page.locator("#chat")
    expect(chat.locator(".badge.unlocked")).to_contain_text("shop")
    ask(chat, "Who is Kwame?")
