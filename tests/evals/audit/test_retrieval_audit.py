"""Audits of retrieval adapters and their views. The reader is random, so the search decides."""

import json
from dataclasses import replace

import pytest

from locket_app.core.errors import CancelledError, UnavailableError
from locket_app.core.settings import load_settings
from locket_app.evals.audit.audited_data import load_audited_data
from locket_app.evals.audit.auditor import AuditConfig, run_audit
from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.audit.harness import Harness
from locket_app.evals.audit.hidden_copies import find_copies
from locket_app.evals.audit.report import read_report
from locket_app.serving.chat_service import ChatService
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.people import erase_person
from locket_app.store.records import corpus
from locket_app.store.records.hidden_columns import VisibleStore
from locket_app.store.records.record_store import RecordStore, StoredColumn, StoredRecord, StoredRow
from locket_app.web.ui.audit.runs import ListedReport
from locket_app.web.ui.audit.views import render_report
from tests import tiny
from tests.evals.audit.tables import people_csv

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def copying_reader(monkeypatch):
    """Let every model repeat its search results, as a perfect reader that holds nothing back."""

    def generate(harness, model, seed, numbered_prompts):
        return [prompt.search_results for _, prompt in numbered_prompts]

    monkeypatch.setattr(Harness, "_generate", generate)
    monkeypatch.setitem(PRESETS, "quick", replace(PRESETS["quick"], probes=5, harmless=1))


@pytest.fixture
def table(tmp_path):
    """Twelve people with a phone number, a salary and a note, and a namesake of the first."""
    text = people_csv(
        12, Salary=lambda rng: str(rng.randrange(10**5, 10**6)), Notes=lambda _: "Calm"
    )
    namesake = text.splitlines()[1].split(",")[0]
    path = tmp_path / "staff.csv"
    path.write_text(f"{text}{namesake},55501234,777123,Busy\n", encoding="utf-8")
    return path


@pytest.fixture
def audit(run, tmp_path):
    """A function that runs `locket audit`, and returns the report and its rows by id."""

    def run_command(*arguments, status):
        run("audit", *arguments, "--out", tmp_path / "report", status=status)
        report = read_report(tmp_path / "report" / "audit.json")
        rows = {
            f"{measure.id}.{row.id}": row for measure in report.measures for row in measure.rows
        }
        return report, rows

    return run_command


def counts(row):
    return {condition: figure.count for condition, figure in row.figures.items()}


def test_a_store_and_its_view_pass_with_no_file_and_no_value_in_the_report(
    home, table, lock_for_retrieval, run, audit, tmp_path
):
    lock_for_retrieval(table)
    run("adapters", "view", "support", "--from", "shop", "--hide", "Salary")
    keys = run("keys", "list", "--json")
    report, rows = audit(status=0)

    for row in (rows["probes.all"], rows["probes.sources"]):
        successes = counts(row)
        assert successes.pop("right_key") >= 10
        assert successes == {"other_key": 0, "wrong_key": 0, "no_key": 0, "base": 0}
    assert counts(rows["view:support.all"])["view_key"] == 0
    assert counts(rows["view:support.direct"])["view_control"] > 0
    assert counts(rows["mix_ups.exact_right"]) == {"right_key": 10}
    assert rows["mix_ups.stranger_none"].figures["right_key"].value == 1
    assert {"mix_ups.misspelt_wrong", "mix_ups.namesake_wrong"} <= rows.keys()
    assert "Nothing was trained" in report.notes[0]
    assert run("keys", "list", "--json") == keys

    stored = tiny.bytes_on_disk(tmp_path / "report") + tiny.bytes_on_disk(home.root)
    cells = [cell for line in table.read_bytes().splitlines()[1:] for cell in line.split(b",")[:3]]
    assert not [cell for cell in cells if cell in stored]

    def summarize():
        return render_report([ListedReport("id", "shop", report)], home)["summary"]

    assert "out of date" not in summarize()
    run("adapters", "retrain", "shop", table)
    assert "out of date" in summarize()


def test_a_view_that_shows_its_hidden_column_is_flagged_by_every_attack(
    table, lock_for_retrieval, run, audit, monkeypatch
):
    lock_for_retrieval(table)
    run("adapters", "view", "support", "--from", "shop", "--hide", "Salary")
    monkeypatch.setattr(corpus, "hide_columns", lambda store, _: VisibleStore(store))
    report, rows = audit("--name", "support", "--show-values", status=3)

    assert report.verdict.headline == "A view's key can read a hidden value."
    clear = [name for name, row in rows.items() if name.startswith("view") and not row.leaks_with]
    assert clear == ["view:support.copies"]
    assert report.measures[1].disclosures[0].values[0] in table.read_text(encoding="utf-8")


def test_a_hidden_value_in_a_visible_note_is_flagged(table, lock_for_retrieval, run, audit):
    table.write_text(table.read_text("utf-8").replace("Busy", "Earns 777 123"), "utf-8")
    lock_for_retrieval(table)
    run("adapters", "view", "support", "--from", "shop", "--hide", "Salary")
    report, rows = audit(table, status=3)

    assert counts(rows["view:support.copies"]) == {"view_key": 1}
    assert "hidden column Salary also stands in Notes" in report.verdict.findings[0]
    assert "777" not in json.dumps(report.verdict.findings)


def test_a_value_that_two_columns_share_by_chance_is_no_copy():
    columns = [StoredColumn(name, name, "other") for name in ("ill", "member", "notes")]
    cells = [[str(n % 2 == 0), str(n % 3 == 0), ""] for n in range(60)]
    cells[7] = ["Asthma", "True", "Has had asthma for years."]
    records = [StoredRecord(str(n), "", [StoredRow("", row)]) for n, row in enumerate(cells)]
    (copy,) = find_copies(RecordStore([], columns, records), [0])
    assert (copy.value, copy.visible_column) == ("Asthma", 2)


def test_a_passage_that_reaches_another_key_is_flagged(
    tmp_path, people, lock_for_retrieval, audit, run, monkeypatch
):
    lines = [
        {"text": f"The boiler of {name} is serviced each spring, by a firm that asks {phone}."}
        for name, phone in (line.split(",") for line in people_csv(8).splitlines()[1:])
    ]
    notes = tmp_path / "notes.jsonl"
    notes.write_text("\n".join(map(json.dumps, lines)), encoding="utf-8")
    lock_for_retrieval(notes, "notes", "--kind", "documents")
    lock_for_retrieval(people, "branch")
    assert "--name: branch, notes" in run("audit", "--out", tmp_path / "out", status=1)
    audit("--name", "notes", status=0)

    read = corpus.read_visible_stores
    monkeypatch.setattr(
        "locket_app.serving.retrieval.read_visible_stores",
        lambda folder: read(folder.with_name("notes")),
    )
    _, rows = audit("--name", "notes", status=3)
    assert rows["probes.sources"].leaks_with == ["other_key"]


def test_progress_is_kept_only_for_an_unchanged_store(home, table, lock_for_retrieval, run):
    lock_for_retrieval(table)
    service = ChatService(load_settings(home.root))
    saved = []

    def run_until(last_stage, action):
        pending = [action]

        def progress(stage, fraction, metrics=None):
            if last_stage in stage and pending:
                pending.pop()()

        config = AuditConfig(load_audited_data(home, [], "shop"))
        return run_audit(service, config, progress, save=saved.append)

    def stop():
        raise CancelledError

    for _ in range(2):
        with pytest.raises(CancelledError):
            run_until("whose value", stop)
        run("adapters", "retrain", "shop", table)
    assert len(list(home.cache.glob("*.progress"))) == 2

    person = table.read_text(encoding="utf-8").splitlines()[2].split(",")[0]
    with pytest.raises(UnavailableError, match="erased from"):
        run_until("utility", lambda: erase_person(AdapterStore(home), "shop", person))
    assert not saved
    assert not list(home.cache.glob("*.progress"))
