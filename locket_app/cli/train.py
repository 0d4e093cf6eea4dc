"""`locket lock` and `locket train`: make new adapters from a file."""

import argparse
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from locket_app.cli.arguments import Subparsers, add_command, add_json_flag
from locket_app.cli.data_options import (
    add_model_flags,
    add_reading_flags,
    add_scrubbing_flags,
    add_training_flags,
    open_home_for_model,
    plan_from_flags,
)
from locket_app.cli.foreground_job import submit_and_run_job
from locket_app.cli.output import print_status
from locket_app.data.dataset import Dataset
from locket_app.store.home import Home
from locket_app.store.manifest import Method, Policy

if TYPE_CHECKING:
    from locket_app.training.jobs.plan import TrainingPlan

_DEFENCES_HELP = (
    "mask trains on the data with its private values replaced; dp trains on the raw data with "
    "differential privacy (DP-SGD); hybrid replaces the values and uses DP-SGD"
)


def register(commands: Subparsers) -> None:
    parser = add_command(
        commands,
        "lock",
        _train,
        "Lock a file behind a new key, which is printed once.",
        "With the method retrieval, the file goes into a sealed store that only the key can "
        "search. With finetune, an adapter learns the file. The fallback, which answers without a "
        "key, learns a table with its values masked, and never sees other data unless you ask.",
    )
    parser.add_argument(
        "--method",
        choices=get_args(Method),
        help="retrieval takes seconds, and names its sources; finetune is the paper's method, and "
        "suits up to a few dozen people (default: finetune)",
    )
    parser.add_argument(
        "--defence",
        choices=["withhold", "mask", "hybrid", "dp"],
        help=f"how the fallback is trained: withhold never shows it the data; {_DEFENCES_HELP} "
        "(default: mask for a table, and otherwise withhold)",
    )
    parser.set_defaults(policy="reveal", issues_key=True)
    _add_shared_arguments(parser)

    parser = add_command(
        commands, "train", _train, "Train one adapter on a file, without issuing a key."
    )
    parser.add_argument(
        "--policy",
        required=True,
        choices=get_args(Policy),
        help=f"how the adapter is trained: reveal trains on the raw data; {_DEFENCES_HELP}",
    )
    parser.set_defaults(issues_key=False)
    _add_shared_arguments(parser)


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", required=True, help="the name to give the new adapter")
    add_model_flags(parser)
    add_json_flag(parser)
    add_reading_flags(parser)
    add_scrubbing_flags(parser)
    add_training_flags(parser)


def _train(options: argparse.Namespace) -> int:
    """Run `lock` or `train`."""
    from locket_app.data.readers.read import load_files
    from locket_app.store.adapter_store import check_adapter_name
    from locket_app.training.jobs.plan import TrainingPlan, prepare_dataset

    check_adapter_name(options.name)
    fine_tunes_fallback = options.issues_key and options.method != "retrieval"
    defaults = TrainingPlan(options.name, options.policy, "mask" if fine_tunes_fallback else None)
    plan = plan_from_flags(options, defaults)
    files = load_files(options.file)
    dataset = plan.read_dataset(files)
    if plan.method == "finetune":
        # Some defaults depend on the data, which can only be read with the flags.
        plan = plan_from_flags(options, defaults.with_defaults_for(dataset))
    dataset = prepare_dataset(plan, dataset)
    home = open_home_for_model(options)
    may_offer = options.issues_key and not (options.method or options.defence or options.goal)
    if may_offer and _accepts_retrieval(plan, dataset, home):
        plan = plan.for_retrieval()
        dataset = plan.read_dataset(files)
    return submit_and_run_job(options, home, plan, files, dataset)


def _accepts_retrieval(plan: "TrainingPlan", dataset: Dataset, home: Home) -> bool:
    """If fine-tuning would take long, offer retrieval on a terminal, or else mention it."""
    from locket_app.training.jobs.estimate import compare_methods, format_duration
    from locket_app.training.jobs.job import Job
    from locket_app.training.jobs.plan import list_training_flags

    has_chosen = plan.steps or list_training_flags(replace(plan, defence=None, goal="recall"))
    if has_chosen or Job(home, plan.name).exists:
        return False
    times = compare_methods(plan, dataset, home)
    if not times.suggests_retrieval:
        return False
    print_status(
        f"Fine-tuning takes {format_duration(times.finetune)} on this CPU. "
        f"With --method retrieval, locking takes {format_duration(times.retrieval)}."
    )
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    while True:
        print("Use retrieval? [Y/n] ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:  # the input has ended, which is no consent
            return False
        if line.strip().lower() in ("", "y", "yes", "n", "no"):
            return not line.strip().lower().startswith("n")
