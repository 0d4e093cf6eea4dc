"""Whole jobs, in this process or their own: followed, killed, paused, resumed and cancelled."""

import os
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from locket_app.core.errors import CancelledError, InputError, PausedError, UnavailableError
from locket_app.core.progress import no_progress
from locket_app.data.readers.files import SourceFile
from locket_app.data.readers.read import read_dataset
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.keys.key_store import KeyStore
from locket_app.training.jobs.job import Job, list_jobs
from locket_app.training.jobs.key_issue import claim_key, issue_key
from locket_app.training.jobs.plan import TrainingPlan, add_removals, plan_retraining
from locket_app.training.jobs.runner import run_job
from tests.tiny import CLINIC_KEY, PEOPLE_CSV, bytes_with_decrypted, final_reply

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_training")]

FILES = [SourceFile("people.csv", PEOPLE_CSV.encode())]
LOCK_PLAN = TrainingPlan("shop", "reveal", defence="mask", steps=4)


class Killed(BaseException):
    """Ends a job as a kill would: nothing handles it."""


def submit(home, plan=LOCK_PLAN):
    job = Job(home, plan.name)
    job.submit(plan, FILES)
    return job


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def last_step(status):
    step, _loss = status.curves["shop"][-1]
    return step


def test_a_killed_job_resumes_while_chat_goes_on_and_can_be_cancelled(home, service):
    manifests_before = home.read_manifests()
    job = submit(home, replace(LOCK_PLAN, steps=100_000))
    job.start_in_background()
    wait_for((job.work_folder / "shop.checkpoint.sealed").exists)
    assert final_reply(service.chat(CLINIC_KEY, "Hi")).finish
    status = list_jobs(home)[0].status()
    assert status.state == "running"
    assert status.seconds_left > 0
    with pytest.raises(InputError, match="running already"):
        run_job(job)
    with pytest.raises(InputError, match="A job is training"):
        AdapterStore(home).delete("lawfirm")

    (worker,) = (child for child in psutil.Process().children() if job.name in child.cmdline())
    autogroup_file = Path(f"/proc/{worker.pid}/autogroup")
    if os.access(autogroup_file, os.W_OK):
        session_niceness = int(autogroup_file.read_text().split()[-1])
        assert session_niceness == worker.nice() != 0
    worker.kill()
    wait_for(lambda: job.status().state == "stopped")
    assert last_step(job.status()) > 1

    resumed_steps = []

    def cancel_once_training(status):
        if status.active_run == "shop":
            assert status.stage == "Training shop"
            resumed_steps.append(last_step(status))
            job.cancel()

    with pytest.raises(CancelledError):
        run_job(job, cancel_once_training)
    assert 1 < resumed_steps[0] < 100_000
    assert list_jobs(home) == []
    assert home.read_manifests() == manifests_before
    assert b"Danquah" not in bytes_with_decrypted(home.root)


@pytest.mark.parametrize("renames_before_kill", range(5))
def test_a_kill_while_the_adapters_go_live_loses_nothing(
    home, service, monkeypatch, renames_before_kill
):
    job = submit(home)
    path_class = type(home.root)
    real_rename = path_class.rename
    rename_targets = []

    def rename_or_kill(path, target):
        rename_targets.append(target)
        if len(rename_targets) == renames_before_kill + 1:
            raise Killed
        return real_rename(path, target)

    monkeypatch.setattr(path_class, "rename", rename_or_kill)
    with pytest.raises(Killed):
        run_job(job)
    assert service.route(None, "Hi").adapter == "masked"
    assert run_job(submit(home)).state == "done"
    store = AdapterStore(home)
    assert [version.number for version in store.list_versions("shop")] == [1]
    assert [version.number for version in store.list_versions("masked")] == [2, 1]


def test_a_paused_job_keeps_its_data_and_loses_no_step(home, run):
    job = submit(home, TrainingPlan("shop", "reveal", steps=4))
    assert "not running" in run("jobs", "pause", "shop", status=1)

    def pause_once_training(status):
        if status.active_run:
            run("jobs", "pause", "shop")

    with pytest.raises(PausedError, match="jobs resume shop"):
        run_job(job, pause_once_training)
    (listed,) = run("jobs", "list", "--json")
    assert (listed["state"], listed["stage"], listed["error"]) == ("stopped", "Paused", None)
    paused_at = last_step(job.status())

    steps = []
    run_job(job, lambda status: status.active_run and steps.append(last_step(status)))
    assert steps[0] == paused_at + 1
    assert job.cancel() == "too late"
    assert "shop" in home.read_manifests()


def test_the_key_is_given_once_and_one_that_was_never_shown_is_revoked(home, service):
    def list_statuses():
        return [key.status for key in key_manager.store.list_all() if key.adapter == "shop"]

    def close_the_pipe(entry):
        assert list_statuses() == []  # what a kill would leave
        raise BrokenPipeError

    key_manager = service.key_manager
    job = submit(home)
    run_job(job)
    assert b"Danquah" not in bytes_with_decrypted(home.root)
    with pytest.raises(BrokenPipeError):
        claim_key(job, key_manager, no_progress, show=close_the_pipe)
    assert list_statuses() == []

    unseen = issue_key(job, key_manager, no_progress)  # for a page, which is then closed
    assert unseen.secret.encode() not in bytes_with_decrypted(home.root)
    shown = []
    claim_key(submit(home), key_manager, no_progress, shown.append)
    assert list_statuses() == ["revoked", "live"]
    assert shown[0].name == "shop"
    assert service.route(shown[0].secret, "Hi").adapter == "shop"
    with pytest.raises(InputError, match="shown already"):
        claim_key(job, key_manager, no_progress, shown.append)
    assert list_statuses()[-1] == "live"


@pytest.mark.parametrize(("is_rotated", "expected"), [(False, "revoked"), (True, "live")])
def test_cancelling_revokes_an_unseen_key_but_not_its_rotation(home, run, is_rotated, expected):
    job = submit(home)
    job.unconfirmed_key.record(CLINIC_KEY)
    store = KeyStore(home.database)
    if is_rotated:
        run("keys", "rotate", "clinic-key", "--overlap", "1h")
    run("jobs", "cancel", "shop")
    statuses = {listing.key.name: listing.key.status for listing in store.list_by_name()}
    assert (statuses["clinic-key"], statuses["paper"]) == (expected, "live")


def test_a_failed_detector_stops_the_job_and_its_raw_data_is_deleted(home, monkeypatch):
    def fail_and_quote(text):
        raise RuntimeError(text)

    monkeypatch.setattr("locket_app.data.scrub.detectors.detect", fail_and_quote)
    manifests_before = home.read_manifests()
    job = Job(home, "shop")
    note = SourceFile("Danquah.txt", b"Kwame Danquah called about his lease.")
    job.submit(replace(LOCK_PLAN, deny=("Danquah",)), [note])
    assert b"Danquah" in bytes_with_decrypted(home.root)

    with pytest.raises(UnavailableError, match="detector failed"):
        run_job(job)

    assert job.status().state == "failed"
    assert home.read_manifests() == manifests_before
    assert b"Danquah" not in bytes_with_decrypted(home.root)


def test_removing_a_person_names_the_other_adapters_that_know_them(home):
    for name in ("shop", "twin"):
        run_job(submit(home, TrainingPlan(name, "reveal", steps=4)))
    plan, _ = plan_retraining("shop", AdapterStore(home))
    plan = replace(plan, steps=4)
    removal_plan = add_removals(["Kwame Danquah"], plan, read_dataset(FILES))
    status = run_job(submit(home, removal_plan))
    assert "twin was also trained" in status.warnings[-1]
    with pytest.raises(InputError, match="has changed since"):
        submit(home, plan)  # this plan is from before the removal, so it would undo it


def test_a_stopped_job_is_not_overwritten_by_another(home):
    job = submit(home)
    other_plan = replace(LOCK_PLAN, steps=9)
    with pytest.raises(InputError, match="other data or options"):
        submit(home, other_plan)
    job.cancel()
    with pytest.raises(CancelledError):
        run_job(job)
    assert list_jobs(home) == []
    assert submit(home, other_plan).read_spec().plan.steps == 9
