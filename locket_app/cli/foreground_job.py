"""Runs a training job in this terminal, for `lock`, `train`, `adapters retrain` and `jobs`."""

import argparse
import gc
import json
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from locket_app.cli.common import make_gate_progress_printer, resolve_settings, start_service
from locket_app.cli.data import summarize_dataset
from locket_app.cli.keys import new_key_printer
from locket_app.cli.output import print_status, print_table
from locket_app.data.dataset import Dataset
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore
from locket_app.training.recall_report import TABLE_HEADER

if TYPE_CHECKING:
    from locket_app.data.readers.files import SourceFile
    from locket_app.training.jobs.job import Job, JobStatus
    from locket_app.training.jobs.plan import TrainingPlan

_PROGRESS_INTERVAL_SECONDS = 10


def submit_and_run_job(
    options: argparse.Namespace,
    home: Home,
    plan: "TrainingPlan",
    files: Sequence["SourceFile"],
    dataset: Dataset,
) -> int:
    """Create the job, describe its data and duration, run it, and return the exit status."""
    from locket_app.training.jobs.estimate import estimate_job_seconds, format_duration
    from locket_app.training.jobs.job import Job
    from locket_app.training.jobs.plan import require_trainable

    require_trainable(plan, dataset)
    job = Job(home, plan.name)
    job.submit(plan, files)
    print_status("\n".join(summarize_dataset(dataset)))
    duration = format_duration(estimate_job_seconds(plan, dataset, home))
    print_status(f"On a CPU this takes {duration}.")
    return run_job_in_foreground(options, job, dataset)


def run_job_in_foreground(
    options: argparse.Namespace, job: "Job", dataset: Dataset | None = None
) -> int:
    """Run the job to its end, print the new key or adapter, and return the exit status."""
    from locket_app.training.jobs.runner import run_job

    plan = job.read_spec().plan
    try:
        status = run_job(job, _make_status_printer(), dataset)
    except KeyboardInterrupt:
        print_status(
            "Stopped. Run the same command again to resume. Until then, the job keeps a copy of "
            f"the data. `locket jobs cancel {job.name}` deletes it."
        )
        raise
    for note in status.notes:
        print_status(note)
    recall = job.read_recall_report()
    if recall:
        print_table(TABLE_HEADER, recall.table_rows, sys.stderr)
    warnings = [*(recall.warnings if recall else ()), *status.warnings]
    json_fields: dict[str, object] = {
        "recall": [asdict(column) for column in recall.columns] if recall else None,
        "warnings": warnings,
    }
    if plan.issues_key:
        _issue_key(options, job, json_fields)
    else:
        job.remove()
        _print_new_version(options, job, plan, json_fields)
    for warning in warnings:  # last, so that the gate's progress does not scroll them away
        print_status(warning)
    return 0


def _issue_key(options: argparse.Namespace, job: "Job", json_fields: dict[str, object]) -> None:
    from locket_app.training.jobs.key_issue import claim_key

    gc.collect()  # frees the base model that was trained on, before it is loaded again for serving
    key_manager = start_service(resolve_settings(options)).key_manager
    if name := job.unconfirmed_key.find_live_name():
        print_status(f"The key {name} may never have been shown, so a new one replaces it.")
    with new_key_printer(as_json=options.json, **json_fields) as show:
        claim_key(job, key_manager, make_gate_progress_printer(), lambda entry: show([entry]))


def _print_new_version(
    options: argparse.Namespace, job: "Job", plan: "TrainingPlan", json_fields: dict[str, object]
) -> None:
    manifest = job.home.read_manifests()[job.name]
    if options.json:
        fields = {
            "adapter": job.name,
            "policy": manifest.policy,
            "version": manifest.version,
            "privacy": manifest.privacy,
        }
        print(json.dumps(fields | json_fields))
    else:
        print(job.name)
    print_status(f"{job.name} is at version {manifest.version}. {_describe_access(job, plan)}")


def _describe_access(job: "Job", plan: "TrainingPlan") -> str:
    """Say which requests reach the trained adapter, or how to make any reach it."""
    if job.name == job.home.fallback:
        return "It is the fallback."
    if plan.is_retraining:
        public_keys = KeyStore(job.home.database).list_public()
        if any(key.adapter == job.name for key in public_keys):
            return "Your own keys unlock the new version, but the demo's public key does not."
        return "Its keys unlock the new version."
    advice = f"Issue a key with `locket keys add NAME --adapter {job.name}`"
    if plan.policy != "reveal":
        advice += f", or make it the fallback with `locket adapters fallback {job.name}`"
    return f"{advice}."


def _make_status_printer() -> Callable[["JobStatus"], None]:
    """Return a listener that prints each new stage, and a long stage's progress now and then."""
    last_stage = ""
    last_printed_at = 0.0

    def report(status: "JobStatus") -> None:
        nonlocal last_stage, last_printed_at
        is_update_due = time.monotonic() >= last_printed_at + _PROGRESS_INTERVAL_SECONDS
        if status.stage == last_stage and not is_update_due:
            return
        if status.state != "failed":  # `main` prints the error
            print_status(_format_status(status))
        last_stage = status.stage
        last_printed_at = time.monotonic()

    return report


def _format_status(status: "JobStatus") -> str:
    """Return a line such as "Training shop: 40%, loss 0.812, recall 75%"."""
    from locket_app.training.jobs.estimate import format_duration

    details = []
    if status.share is not None and status.state != "done":
        details.append(f"{status.share:.0%}")
    loss_curve = status.active_curve
    if loss_curve:
        _, latest_loss = loss_curve[-1]
        details.append(f"loss {latest_loss:.3f}")
        if status.recall is not None:
            details.append(f"recall {status.recall:.0%}")
        if status.seconds_left:
            details.append(f"{format_duration(status.seconds_left)} left")
    return f"{status.stage}: {', '.join(details)}" if details else status.stage
