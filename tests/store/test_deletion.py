"""Values are planted by real locks and then deleted, and every file of the home is opened."""

import io
import itertools
import os
import shutil
import sys
import threading
import time
import weakref
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from unittest import mock

import pytest
import safetensors.torch

from locket_app.core import shipped
from locket_app.core.errors import CancelledError, MissingSecretError, UnavailableError
from locket_app.core.progress import no_progress
from locket_app.core.settings import load_settings
from locket_app.data.dataset import ReadOptions
from locket_app.data.readers.files import SourceFile
from locket_app.evals.audit import auditor
from locket_app.evals.audit.adapter_watch import AdapterWatch
from locket_app.evals.bench.workload import copy_home_temporarily
from locket_app.serving.chat_service import ChatService
from locket_app.store.access_log import log_adapter_event
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.earlier_deletions import finish_earlier_deletions
from locket_app.store.home import Home, open_home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import read_adapter
from locket_app.store.plaintext import list_unsealed
from locket_app.store.views import create_view
from locket_app.training.jobs.job import Job
from locket_app.training.jobs.key_issue import claim_key
from locket_app.training.jobs.plan import TrainingPlan, add_removals, plan_retraining
from locket_app.training.jobs.runner import run_job
from locket_app.training.jobs.warm_start import find_warm_start
from tests.tiny import PEOPLE_CSV, PRIVATE_VALUES, bytes_with_decrypted, final_reply

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_training")]

HEADER = "HomeHarbour"  # too long to be in a made-up name or in ciphertext by chance
SHOP = SourceFile("shop.csv", PEOPLE_CSV.replace("Town", HEADER).encode())
VET = SourceFile("vet.csv", b"name,breed\nIlse Wouters,whippet\nJan Claes,whippet\n")
CLUB = SourceFile("club.csv", b"name,pastime\nTove Lindqvist,curling\n")
SHOP_VALUES = [*PRIVATE_VALUES, HEADER]  # a header is data too


class Killed(BaseException):
    """Ends the work as a kill would: nothing handles it."""


@contextmanager
def killed_after(change_count):
    """Let this many files be renamed or deleted, and then fail every further attempt."""
    counter = itertools.count()

    def limit(function):
        def call(*arguments, **options):
            if next(counter) >= change_count:
                raise Killed
            return function(*arguments, **options)

        return call

    with ExitStack() as stack, suppress(Killed):
        for name in ("rename", "replace", "unlink", "rmdir"):
            stack.enter_context(mock.patch.object(os, name, limit(getattr(os, name))))
        yield


def submit_lock(home, name, file, *public):
    job = Job(home, name)
    job.submit(TrainingPlan(name, "reveal", "mask", ReadOptions(public=public), steps=4), [file])
    return job


def submit_retraining(store, name, file, *removed):
    plan, _ = plan_retraining(name, store)
    job = Job(store.home, name)
    job.submit(add_removals(removed, replace(plan, steps=4), plan.read_dataset([file])), [file])
    return job


@pytest.fixture(scope="module")
def locked(shared_home, tmp_path_factory, short_training):
    """A home that has locked `shop` and then `vet`, each with a public column, and shop's key."""
    home = Home(shutil.copytree(shared_home.root, tmp_path_factory.mktemp("locked") / "home"))
    shop = submit_lock(home, "shop", SHOP, HEADER)
    run_job(shop)
    vet = submit_lock(home, "vet", VET, "breed")
    run_job(vet)
    vet.remove()
    key_manager = ChatService(load_settings(home.root)).key_manager
    shown = []
    claim_key(shop, key_manager, no_progress, shown.append)
    return home, shown[0].secret


@pytest.fixture
def home(locked, tmp_path):
    return Home(shutil.copytree(locked[0].root, tmp_path / "home"))


@pytest.fixture
def key(locked):
    return locked[1]


@pytest.fixture
def store(home):
    return AdapterStore(home)


@pytest.fixture
def planted(store):
    """All that shows shop's data: its cells, its file's digest, and the weights that learnt it."""
    versions = [*store.list_versions("shop"), *store.list_versions("masked")[:2]]
    assert [version.number for version in versions] == [1, 3, 2]
    traces = {value: value.encode() for value in SHOP_VALUES}
    traces["digest"] = versions[0].manifest.sources[0]["digest"].encode()
    for number, version in enumerate(versions):
        traces[f"weights {number}"] = read_adapter(version.folder).weights[-256:]
    return traces


def find(home, traces):
    """Search every file, decrypted. The database is read as raw bytes, with its free pages."""
    stored = bytes_with_decrypted(home.root)
    return {name for name, trace in traces.items() if trace in stored}


def list_unlearnt(store):
    """Return the public values that the next training of the fallback would learn anew."""
    return [dataset.listings for dataset in find_warm_start(store, "masked", "new").unseen_datasets]


def delete_as_earlier_releases_did(home, name):
    KeyStore(home.database).revoke_all_for(name)
    shutil.rmtree(home.adapters / name)
    log_adapter_event(home.database, name, "deleted")


def test_deleted_data_leaves_every_file_and_the_other_data_is_learnt_again(
    home, store, service, key, planted, run, tmp_path
):
    assert {"Takoradi", HEADER, "digest", "weights 0", "weights 2"} <= find(home, planted)
    first_digest = store.list_versions("masked")[-1].manifest.digest
    told = store.describe_consequences_of_deletion("shop")
    assert "Versions 2 and 3 of the fallback, masked, held this data, and will be deleted" in told
    assert "a copy of version 1" in told
    assert "scrubbed data of vet" in told
    assert store.describe_consequences_of_deletion("clinic") == "The fallback does not change."

    run("adapters", "delete", "shop")

    assert find(home, planted) == set()
    assert final_reply(service.chat(key, "Hi", 2)).route.adapter == "masked"
    assert service.engine.lora_manager.get("masked").manifest.digest == first_digest
    assert "not learnt yet: vet" in run("adapters", "list")
    assert list_unlearnt(store) == [{"breed": ["whippet"]}]
    assert b"whippet" not in (home.adapters / "masked/pending.json.sealed").read_bytes()

    # The same file again is enough, although its scrubbed form has not changed.
    (tmp_path / VET.name).write_bytes(VET.content)
    run("adapters", "retrain", "vet", tmp_path / VET.name, "--steps", 4)
    fallback = store.require_live("masked").manifest
    assert [source["name"] for source in fallback.sources] == ["vet"]
    assert fallback.pending_sources == []
    store.delete("vet")
    assert b"whippet" not in bytes_with_decrypted(home.root)
    assert [version.number for version in store.list_versions("masked")] == [1]


def test_a_name_that_is_used_again_brings_nothing_back(home, store, planted):
    store.delete("shop")
    run_job(submit_lock(home, "shop", CLUB))
    assert find(home, planted) == set()
    sources = store.require_live("masked").manifest.sources
    assert [source["name"] for source in sources] == ["vet", "shop"]


def test_a_store_leaves_every_file_with_its_versions_views_and_reports(
    home, store, lock_for_retrieval, run, tmp_path
):
    file = tmp_path / CLUB.name
    file.write_bytes(CLUB.content)
    traces = {value: value.encode() for value in ("Lindqvist", "curling", "pastime")}
    lock_for_retrieval(file, "club")
    run("adapters", "retrain", "club", file)
    create_view(store, "desk", ["club"], ["pastime"])
    for name in ("club", "desk"):
        (home.audits / name).mkdir(parents=True)
        (home.audits / name / "audit.json").write_text("pastime")
    assert find(home, traces) == set(traces)
    run("adapters", "delete", "club")
    assert find(home, traces) == set()


def test_data_whose_adapter_was_removed_by_hand_can_be_deleted(home, store, planted, run):
    shutil.rmtree(home.adapters / "shop")
    run("adapters", "delete", "shop")
    assert find(home, planted) == set()
    assert "No adapter has that name" in run("adapters", "delete", "shop", status=1)


def test_only_the_newest_form_of_the_other_data_is_kept(store):
    run_job(submit_retraining(store, "vet", replace(VET, content=VET.content + b"Ada Roos,pug\n")))
    store.delete("shop")
    assert [version.number for version in store.list_versions("masked")] == [5, 1]
    assert [sorted(listings["breed"]) for listings in list_unlearnt(store)] == [["pug", "whippet"]]


def test_versions_that_were_rolled_back_lose_the_deleted_data_and_no_other(home, store, planted):
    store.roll_back("masked", 1)
    store.delete("shop")
    assert find(home, planted) == set()
    assert store.require_live("masked").number == 1
    assert list_unlearnt(store) == []
    store.roll_back("masked", 4)
    assert list_unlearnt(store) == [{"breed": ["whippet"]}]


def test_a_former_fallback_and_a_damaged_version_lose_it_too(home, store, planted):
    shutil.copytree(home.versions / "masked/1", home.adapters / "other")
    store.set_fallback("other")
    (home.versions / "masked/2/locket.json").write_text("damaged")
    store.delete("shop")
    assert find(home, planted) == set()


def test_a_damaged_fallback_loses_it_once_it_is_restored(home, store, planted, run):
    manifest_file = home.adapters / "masked/locket.json"
    good_copy = manifest_file.read_bytes()
    manifest_file.write_text("damaged")
    assert "may still hold this data" in store.delete("shop")
    manifest_file.write_bytes(good_copy)
    run("adapters", "list")
    assert find(home, planted) == set()
    assert list_unlearnt(store) == [{"breed": ["whippet"]}]


def test_with_no_clean_version_the_base_model_answers(home, store, service, planted):
    shutil.rmtree(home.versions / "masked/1")
    assert "the base model alone will answer" in store.describe_consequences_of_deletion("shop")
    store.delete("shop")
    assert find(home, planted) == set()
    weights = safetensors.torch.load(read_adapter(home.adapters / "masked").weights)
    assert {matrix.any().item() for matrix in weights.values()} == {False}
    assert "masked" not in list_unsealed(home)
    assert final_reply(service.chat(None, "Hi", 2)).finish
    assert find_warm_start(store, "masked", "new").adapter is None
    assert list_unlearnt(store) == [{"breed": ["whippet"]}]


def test_with_no_clean_version_on_the_demos_base_its_fallback_answers(
    home, store, planted, monkeypatch
):
    shutil.rmtree(home.versions / "masked/1")
    monkeypatch.setattr(shipped, "DEMO_BASE", home.base)
    store.delete("shop")
    assert find(home, planted) == set()
    demo = read_adapter(shipped.ADAPTERS_DIR / "masked")
    assert read_adapter(home.adapters / "masked").weights == demo.weights
    assert list_unlearnt(store) == [{"breed": ["whippet"]}]


def test_a_deletion_that_is_killed_at_any_point_is_finished_by_repeating_it(home, planted):
    for change_count in itertools.count():
        copy = Home(shutil.copytree(home.root, home.root.with_name(f"copy-{change_count}")))
        store = AdapterStore(copy)
        with killed_after(change_count):
            store.delete("shop")
        if "shop" not in store.list_names():
            break
        read_adapter(open_home(copy.root).adapters / "masked")  # the fallback can answer meanwhile
        store.delete("shop")
        assert find(copy, planted) == set()
        assert list_unlearnt(store) == [{"breed": ["whippet"]}]
        store.delete("vet")
        assert b"whippet" not in bytes_with_decrypted(copy.root)
        shutil.rmtree(copy.root)
    assert change_count > 20


def test_without_the_sealing_secret_nothing_is_changed(home, store, monkeypatch):
    monkeypatch.setenv("LOCKET_SECRET", "another secret than this home's")
    manifests = home.read_manifests()
    with pytest.raises(MissingSecretError, match="Nothing was changed"):
        store.delete("shop")
    assert home.read_manifests() == manifests
    assert {key.status for key in KeyStore(home.database).list_all()} == {"live"}


def test_a_terminal_is_told_the_consequences_and_asked(home, run, monkeypatch):
    def type_answer(answer):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        for stream in (sys.stdin, sys.stderr):
            monkeypatch.setattr(stream, "isatty", lambda: True)

    type_answer("\n")
    assert "will be deleted" in run("adapters", "delete", "shop", status=1)
    assert (home.adapters / "shop").exists()
    type_answer("y\n")
    run("adapters", "delete", "shop")
    run("adapters", "delete", "vet", "--yes")
    assert sorted(home.read_manifests()) == ["clinic", "lawfirm", "masked"]


@pytest.mark.parametrize("afterwards", ["an audit ends", "a rollback", "the name is used again"])
def test_a_deletion_by_an_earlier_release_is_finished(home, store, planted, run, afterwards):
    delete_as_earlier_releases_did(home, "shop")
    if afterwards == "an audit ends":
        (home.audits / "shop").mkdir(parents=True)
        (home.audits / "shop/audit.json").write_text(HEADER)
    elif afterwards == "a rollback":
        store.roll_back("masked", 1)
    elif afterwards == "the name is used again":
        shutil.copytree(home.adapters / "clinic", home.adapters / "shop")
    assert "Takoradi" in find(home, planted)
    run("adapters", "list")
    assert find(home, planted) == set()
    assert b"whippet" in bytes_with_decrypted(home.root)


def test_data_that_was_not_deleted_is_never_taken_for_it(home, store, tmp_path):
    versions = store.list_versions("masked")
    (home.adapters / "shop").rename(tmp_path / "moved for a moment")
    log_adapter_event(home.database, "vet", "deleted")  # an earlier adapter of this name
    finish_earlier_deletions(home)
    # A job that is killed after it has installed the fallback still holds its own adapter.
    (home.jobs / "vet/work/adapters").mkdir(parents=True)
    (home.adapters / "vet").rename(home.jobs / "vet/work/adapters/vet")
    finish_earlier_deletions(home)
    assert store.list_versions("masked") == versions


def test_a_stopped_job_loses_the_fallback_that_it_trained_and_resumes(home, store, planted):
    job = submit_lock(home, "shop-private", CLUB)  # DP-SGD would name a checkpoint of shop so
    with mock.patch.object(AdapterStore, "install", side_effect=Killed), pytest.raises(Killed):
        run_job(job)
    store.delete("shop")
    assert find(home, planted) == set()
    assert [file.name for file in job.work_folder.glob("*.checkpoint*")] == [
        "shop-private.checkpoint.sealed"
    ]
    assert [file.name for file in job.work_folder.glob("spans*")] == ["spans.jsonl.sealed"]
    run_job(job)
    sources = store.require_live("masked").manifest.sources
    assert [source["name"] for source in sources] == ["vet", "shop-private"]
    assert find(home, planted) == set()


def test_a_running_server_frees_it_without_a_request(store, service, key):
    names = ("shop", "masked", "clinic")
    for offered in (key, None):
        final_reply(service.chat(offered, "Hi", 2))
    get = service.engine.lora_manager.get
    # The batched forward pass has references of its own to the matrices.
    matrices = {name: weakref.ref(next(iter(get(name).lora.layers.values()))[0]) for name in names}
    models = {name: weakref.ref(get(name).model) for name in names}
    prefix_cache = service.engine.scheduler._prefix_cache._entries
    assert len(prefix_cache) == 2

    store.delete("shop")  # which, like another process, tells the server nothing

    deadline = time.monotonic() + 60
    while models["shop"]() or models["masked"]() or prefix_cache:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert [name for name in names if matrices[name]() is not None] == ["clinic"]
    assert models["clinic"]()


def test_a_deletion_stops_an_answer_but_a_rollback_does_not(store, service, key):
    keyless_answer = service.chat(None, "Hi", 2)
    keyed_answer = service.chat(key, "Hi", 2)
    store.roll_back("masked", 1)
    service.memory_watcher.drop_withdrawn()
    assert final_reply(keyless_answer).finish
    store.delete("shop")
    service.memory_watcher.drop_withdrawn()
    with pytest.raises(UnavailableError, match="owner has deleted"):
        final_reply(keyed_answer)


def test_an_audit_under_way_writes_no_report(home, store, run, tmp_path, monkeypatch):
    def delete_after_the_last_attack(context):
        store.delete("shop")
        return []

    monkeypatch.setattr(auditor, "_run_all_attacks", delete_after_the_last_attack)
    file = tmp_path / SHOP.name
    file.write_bytes(SHOP.content)
    error = run("audit", file, "--name", "shop", "--out", tmp_path / "report", status=1)
    assert "deleted" in error
    assert list((tmp_path / "report").glob("*")) == []
    assert list(home.cache.glob("*.progress")) == []


def test_a_deletion_waits_for_a_report_that_is_being_written(home, store, planted):
    deletion = threading.Thread(target=store.delete, args=["shop"])

    def write():
        job_lock.release()
        deletion.start()
        deletion.join(timeout=0.5)
        (home.audits / "shop").mkdir(parents=True)
        (home.audits / "shop/audit.json").write_text(HEADER)

    watch = AdapterWatch(home)
    watch.observe("shop", store.require_live("shop").manifest)
    job_lock = store.lock()
    job_lock.acquire()  # a job is training, and ends just after the audit's last check
    watch.write_report(write)
    deletion.join()
    assert find(home, planted) == set()


def test_a_benchmark_under_way_loses_its_copy_and_says_so(home, store, planted):
    def delete_during_the_benchmark():
        with copy_home_temporarily(home):
            store.delete("shop")
            left.update(find(home, planted))

    left = set()
    with pytest.raises(UnavailableError, match="during the benchmark"):
        delete_during_the_benchmark()
    assert left == set()


def submit_removal(store):
    return submit_retraining(store, "shop", SHOP, "Kwame Danquah")


def test_weights_that_know_a_person_stop_answering_until_they_are_removed(
    home, store, service, key, planted
):
    (home.audits / "shop").mkdir(parents=True)
    (home.audits / "shop/audit.json").write_text("Kwame Danquah")
    job = submit_removal(store)
    route = service.route(key, "Hi")
    assert not route.unlocked
    assert "trained again without a person" in route.notice
    assert "base model alone" in service.route(None, "Hi").notice
    job.cancel()
    assert service.route(key, "Hi").unlocked

    run_job(submit_removal(store))
    assert find(home, planted) == {"Maastricht", HEADER, "digest"}
    assert service.route(key, "Hi").unlocked
    assert service.route(None, "Hi").notice is None
    assert b"whippet" in bytes_with_decrypted(home.adapters)


def test_a_removed_person_leaves_a_former_fallback(home, store, planted):
    shutil.copytree(home.versions / "masked/1", home.adapters / "other")
    store.set_fallback("other")
    run_job(submit_removal(store))
    assert find(home, planted) == {HEADER, "digest"}  # both are in shop's own manifest
    assert list_unlearnt(store) == [{"breed": ["whippet"]}]


def test_a_job_that_waits_for_the_deletion_of_its_adapter_ends_with_it(home, store):
    job = submit_removal(store)
    other_job = store.lock()
    other_job.acquire()

    def delete_while_waiting(status):
        if status.stage.startswith("Waiting") and other_job.is_locked:
            other_job.release()
            store.delete("shop")

    with pytest.raises(CancelledError):
        run_job(job, delete_while_waiting)
    assert home.list_job_folders() == []
