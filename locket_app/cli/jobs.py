"""`locket jobs`: lists, pauses, resumes and cancels training jobs."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from locket_app.cli.arguments import Subparsers, add_command, add_command_group, add_json_flag
from locket_app.cli.common import resolve_home
from locket_app.cli.foreground_job import run_job_in_foreground
from locket_app.cli.output import print_status, print_table

if TYPE_CHECKING:
    from locket_app.training.jobs.job import JobStatus


def register(commands: Subparsers) -> None:
    group = add_command_group(commands, "jobs", "List, pause, resume or cancel training jobs.")

    parser = add_command(
        group,
        "list",
        _list,
        "List the jobs that are running, stopped or failed, or whose result is not yet collected.",
    )
    add_json_flag(parser)

    parser = add_command(
        group, "pause", _pause, "Stop a running job, and keep its data and checkpoints to resume."
    )
    _add_name_argument(parser)

    parser = add_command(
        group, "resume", _resume, "Resume a paused or killed job from its last checkpoint."
    )
    _add_name_argument(parser)
    add_json_flag(parser)

    parser = add_command(
        group,
        "cancel",
        _cancel,
        "Cancel a job, and delete its copy of the data and its checkpoints.",
    )
    _add_name_argument(parser)


def _add_name_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of the adapter that the job trains")


def _list(options: argparse.Namespace) -> int:
    from locket_app.training.jobs.job import list_jobs

    statuses = {job.name: job.status() for job in list_jobs(resolve_home(options))}
    if options.json:
        print(json.dumps([_status_to_json(name, status) for name, status in statuses.items()]))
    else:
        rows = [
            (name, status.state, status.stage, f"{status.share or 0:.0%}", status.error)
            for name, status in statuses.items()
        ]
        print_table(("name", "state", "stage", "done", "error"), rows)
    return 0


def _status_to_json(name: str, status: "JobStatus") -> dict[str, Any]:
    return {
        "name": name,
        "state": status.state,
        "stage": status.stage,
        "share": status.share,
        "seconds_left": status.seconds_left,
        "error": status.error,
    }


def _pause(options: argparse.Namespace) -> int:
    from locket_app.training.jobs.job import find_job

    job = find_job(resolve_home(options), options.name)
    job.pause()
    print_status(
        f"The job {job.name} will pause at its next step, and keep its copy of the data. "
        f"Resume it with `locket jobs resume {job.name}`."
    )
    return 0


def _resume(options: argparse.Namespace) -> int:
    from locket_app.training.jobs.job import find_job

    job = find_job(resolve_home(options), options.name)
    return run_job_in_foreground(options, job)


def _cancel(options: argparse.Namespace) -> int:
    from locket_app.training.jobs.job import find_job

    job = find_job(resolve_home(options), options.name)
    outcome = job.cancel()
    if outcome == "requested":  # another process is running it
        print_status(f"The job {job.name} will stop at its next step.")
    elif outcome == "too late":
        print_status(
            f"The job had finished already, so the adapter {job.name} is live. "
            "The job is removed, and issues no key."
        )
    else:
        print_status(f"Cancelled {job.name}.")
    return 0
