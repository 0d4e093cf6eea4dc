"""An erasure reaches every file of the home, whatever has been interrupted."""

import shutil
import threading
import time
import weakref

import pytest

from locket_app import Deployment
from locket_app.core.errors import InputError
from locket_app.serving import retrieval
from locket_app.store import people
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.records.corpus import Corpus
from locket_app.training.jobs.runner import run_job
from tests import tiny
from tests.tiny import PEOPLE_CSV

NEW_PHONE = "0302 999 111"
LATER_CSV = PEOPLE_CSV.replace("0302 771 408", NEW_PHONE)
WITHOUT_HIM = "".join(line for line in PEOPLE_CSV.splitlines(True) if "Kwame" not in line)
HIS_VALUES = ["kwame", "danquah", "0302 771 408", NEW_PHONE, "kd77", "takoradi"]
ERASE = ("adapters", "erase", "shop", "Kwame Danquah")


def find_traces(home):
    stored = tiny.bytes_with_decrypted(home.root).lower()
    assert b"brekkestad" in stored
    return [value for value in HIS_VALUES if value.encode() in stored]


def test_an_erasure_reaches_every_version_view_and_running_process(
    home, people, lock_for_retrieval, store_table, run, monkeypatch
):
    def ask(name):
        return deployment.chat(f"What is {name}'s phone?", key=key, max_tokens=1).sources

    def open_corpus(*arguments):
        corpora.add(corpus := Corpus(*arguments))
        return corpus

    corpora = weakref.WeakSet()
    monkeypatch.setattr(retrieval, "Corpus", open_corpus)
    lock_for_retrieval(people)
    store_table(LATER_CSV)
    store_table(LATER_CSV)
    run("adapters", "rollback", "shop")
    run("adapters", "view", "support", "--from", "shop", "--hide", "Email")
    key = run("keys", "add", "bob", "--adapter", "support", "--json")["secret"]
    (home.audits / "support").mkdir(parents=True)
    (home.audits / "support" / "audit.json").write_text(NEW_PHONE)
    deployment = Deployment(home.root)
    assert ask("Kwame Danquah")
    assert (find_traces(home), len(corpora)) == (HIS_VALUES, 1)

    receipt = run(*ERASE, "--json")
    assert (receipt["records"], receipt["versions"]) == (1, [1, 2, 3])
    assert (receipt["views"], receipt["seen_by"]) == (["support"], ["bob"])
    assert tiny.read_last_reason(home) == f"erased one person, receipt {receipt['receipt']}"
    assert "Kwame" not in str(receipt)
    assert find_traces(home) == []
    deadline = time.monotonic() + 10
    while corpora and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not corpora

    run("secret", "change")
    run("adapters", "rollback", "shop", "--to", 1)
    store_table(PEOPLE_CSV)
    assert find_traces(home) == []
    assert not ask("Kwame Danquah")
    assert ask("Odile Verhaegen")
    assert f"already, with the receipt {receipt['receipt']}" in run(*ERASE, status=1)

    run("adapters", "erase", "shop", "Odile Verhaegen")
    run("adapters", "erase", "shop", "sunny@web.example")
    store_table(PEOPLE_CSV)
    reply = deployment.chat("Who lives in Maastricht?", key=key, max_tokens=1)
    assert (reply.route.adapter, reply.sources) == ("support", ())


@pytest.mark.parametrize("live_table", [LATER_CSV, WITHOUT_HIM], ids=["live", "only old"])
@pytest.mark.parametrize("written_count", [0, 1, 2])
def test_an_interrupted_erasure_is_finished_by_the_same_command(
    home, store_table, run, monkeypatch, live_table, written_count
):
    def write_manifest(*arguments):
        written.append(arguments)
        if len(written) > written_count:
            raise KeyboardInterrupt

    written = []
    for table in (PEOPLE_CSV, LATER_CSV, live_table):
        store_table(table)
    with monkeypatch.context() as patch:
        patch.setattr(people, "write_manifest", write_manifest)
        run(*ERASE, status=130)
    if written_count < 2:
        assert "interrupted" in run("adapters", "rollback", "shop", "--to", 1, status=1)
    store_table(PEOPLE_CSV)
    assert b"Kwame" not in tiny.bytes_with_decrypted(home.adapters / "shop")

    run(*ERASE)
    assert find_traces(home) == []
    assert len(run("log", "--reason", "erased", "--json")) == 1
    run("adapters", "rollback", "shop", "--to", 1)


@pytest.mark.parametrize("stopped_in", ["require_live", "install", "staging"])
def test_a_stopped_refresh_keeps_no_copy_and_blocks_no_other(
    home, store_table, submit_table, run, monkeypatch, stopped_in
):
    def stop(adapters, name, folder=None, reason=None):
        if stopped_in == "staging":
            folder.rename(home.staging_folder(name))
        raise KeyboardInterrupt

    store_table(PEOPLE_CSV)
    job = submit_table(LATER_CSV)
    with monkeypatch.context() as patch:
        patch.setattr(AdapterStore, stopped_in.replace("staging", "install"), stop)
        with pytest.raises(KeyboardInterrupt):
            run_job(job)

    receipt = people.erase_person(AdapterStore(home), "shop", "Kwame Danquah")
    assert "unfinished job" in receipt.warnings[0]
    assert find_traces(home) == []
    store_table(PEOPLE_CSV)
    assert find_traces(home) == []


def test_a_waiting_refresh_does_not_bring_him_back(home, store_table, submit_table, monkeypatch):
    def run_and_fail():
        with pytest.raises(InputError, match="no longer holds its data"):
            run_job(job, lambda status: is_waiting.set())

    def start_job_and_erase(*arguments):
        thread.start()
        assert is_waiting.wait(10)
        return choose_erasure(*arguments)

    store_table(PEOPLE_CSV)
    job = submit_table(LATER_CSV)
    is_waiting = threading.Event()
    thread = threading.Thread(target=run_and_fail)
    choose_erasure = people.choose_erasure
    monkeypatch.setattr(people, "choose_erasure", start_job_and_erase)
    people.erase_person(AdapterStore(home), "shop", "Kwame Danquah")
    thread.join()
    assert job.status().state == "failed"
    assert find_traces(home) == []


def test_damaged_versions_and_half_written_files_are_deleted(home, store_table, run):
    for _ in range(3):
        store_table(PEOPLE_CSV)
    live_file = home.adapters / "shop" / "records.json.sealed"
    leftover = shutil.copy(live_file, live_file.with_name(f".{live_file.name}.x1y2"))
    (home.versions / "shop" / "1" / "locket.json").unlink()
    (home.versions / "shop" / "2" / live_file.name).write_bytes(live_file.read_bytes()[:-1])

    receipt = run(*ERASE, "--json")
    assert (receipt["versions"], len(receipt["warnings"])) == ([3], 2)
    assert not leftover.exists()
    assert find_traces(home) == []


def test_the_receipt_warns_of_other_adapters_that_may_hold_him(store_table, run):
    store_table(PEOPLE_CSV)
    store_table(PEOPLE_CSV, "copy")
    run("adapters", "view", "both", "--from", "shop", "--from", "copy")
    assert "Erase the person from shop or copy" in run("adapters", "erase", "both", "x", status=1)
    view_warning, file_warning = run(*ERASE, "--json")["warnings"]
    assert "the view both also reads copy" in view_warning
    assert "copy was made from the same file" in file_warning
