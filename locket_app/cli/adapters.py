"""`locket adapters`: manages the home's adapters and their versions."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from locket_app.cli import stores
from locket_app.cli.arguments import Subparsers, add_command, add_command_group, add_json_flag
from locket_app.cli.common import (
    make_progress_printer,
    resolve_home,
    resolve_settings,
    start_service,
)
from locket_app.cli.data_options import (
    add_model_flags,
    add_reading_flags,
    add_scrubbing_flags,
    add_training_flags,
    open_home_for_model,
    plan_from_flags,
)
from locket_app.cli.foreground_job import submit_and_run_job
from locket_app.cli.output import print_redeploy_reminder, print_status, print_table
from locket_app.core.errors import CancelledError, InputError
from locket_app.store.manifest import Policy
from locket_app.store.sealing.home_secret import format_backup_advice

if TYPE_CHECKING:
    from locket_app.store.adapter_store import AdapterStore


def register(commands: Subparsers) -> None:
    group = add_command_group(
        commands,
        "adapters",
        "List, import, retrain or delete adapters, make views, and erase people.",
    )

    parser = add_command(group, "list", _list, "List the adapters, with their versions and keys.")
    add_json_flag(parser)

    _register_import(group)

    parser = add_command(
        group,
        "fallback",
        _set_fallback,
        "Choose the fallback: the adapter that answers requests without a live key.",
        "Its policy must be mask, hybrid or dp.",
    )
    _add_name_argument(parser)

    _register_retrain(group)
    stores.register(group)

    parser = add_command(
        group, "rollback", _roll_back, "Switch an adapter to another of its stored versions."
    )
    _add_name_argument(parser)
    parser.add_argument(
        "--to",
        type=int,
        metavar="N",
        help="the version to switch to (default: the one before the live version)",
    )

    parser = add_command(
        group,
        "delete",
        _delete,
        "Delete every version of an adapter, and revoke its keys.",
        "The versions of the fallback that hold its data are deleted too. In a terminal, the "
        "command says so and asks first.",
    )
    _add_name_argument(parser)
    parser.add_argument("--yes", action="store_true", help="do not ask")

    add_command(
        group,
        "seal",
        _seal,
        "Seal (encrypt) those of your adapters that are still stored unencrypted.",
    )

    parser = add_command(
        group,
        "export",
        _export,
        "Write an adapter to an ordinary, unencrypted PEFT folder.",
        "Anyone who can read that folder can run the adapter without a key.",
    )
    _add_name_argument(parser)
    parser.add_argument("folder", type=Path, metavar="DIR", help="an empty or new folder")


def _register_import(group: Subparsers) -> None:
    parser = add_command(
        group, "import", _import, "Import a PEFT LoRA adapter from a folder or the Hub."
    )
    parser.add_argument(
        "source", metavar="SOURCE", help="a folder, or a Hugging Face repository as OWNER/NAME"
    )
    parser.add_argument("--name", required=True, help="the name to give the adapter")
    parser.add_argument(
        "--policy",
        choices=get_args(Policy),
        default="reveal",
        help="the policy that it was trained with, as in `locket train`; Locket cannot verify this "
        "(default: reveal)",
    )
    add_model_flags(parser)


def _register_retrain(group: Subparsers) -> None:
    parser = add_command(
        group,
        "retrain",
        _retrain,
        "Make a new version of an adapter from a file: train it again, or refresh its store.",
        "Locket keeps no copy of your file, so give it again. Unless a flag changes them, the "
        "options are those of the live version.",
    )
    _add_name_argument(parser)
    add_reading_flags(parser)
    parser.add_argument(
        "--remove",
        nargs="+",
        action="extend",
        default=[],
        metavar="PERSON",
        help="leave these people out of this and all later versions, and delete the older versions",
    )
    parser.add_argument(
        "--drop-older-versions",
        action="store_true",
        help="delete the older versions; use this if you have removed someone from FILE yourself",
    )
    add_scrubbing_flags(parser)
    add_training_flags(parser)
    add_json_flag(parser)


def _add_name_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the adapter's name")


def _list(options: argparse.Namespace) -> int:
    from locket_app.training.adapters.listing import TABLE_HEADER, list_adapters

    entries = list_adapters(_open_adapter_store(options))
    if options.json:
        print(json.dumps([entry.as_json() for entry in entries]))
    else:
        print_table(TABLE_HEADER, [entry.cells() for entry in entries])
    return 0


def _import(options: argparse.Namespace) -> int:
    from locket_app.store.adapter_store import AdapterStore
    from locket_app.training.adapters.importing import find_adapter, import_adapter

    store = AdapterStore(open_home_for_model(options))
    store.require_unused_name(options.name)
    external_adapter = find_adapter(options.source, store.home.base)

    from locket_app.engine.base_lm import load_base

    base = load_base(store.home.base, progress=make_progress_printer())
    import_adapter(store, base, external_adapter, options.name, options.policy)
    print_status(f"Imported {options.name}, with the policy {options.policy}.")
    print_status(format_backup_advice(store.home.sealing_secret.get_or_create()))
    return 0


def _set_fallback(options: argparse.Namespace) -> int:
    store = _open_adapter_store(options)
    store.set_fallback(options.name)
    start_service(resolve_settings(options))  # starting it retrains the gate for the new fallback
    print_status(f"{options.name} now answers every request that has no live key.")
    print_redeploy_reminder(store.home, keys_only=False)
    return 0


def _retrain(options: argparse.Namespace) -> int:
    from locket_app.data.readers.read import load_files
    from locket_app.training.jobs.plan import (
        add_removals,
        plan_retraining,
        prepare_dataset,
        require_deny_list,
    )

    store = _open_adapter_store(options)
    files = load_files(options.file)
    previous_plan, num_previous_deny_terms = plan_retraining(options.name, store)
    require_deny_list(num_previous_deny_terms, given=options.deny is not None)
    plan = plan_from_flags(options, previous_plan)
    plan = replace(plan, drops_older_versions=options.drop_older_versions)
    if options.remove and plan.method == "retrieval":
        raise InputError(
            f"{plan.name} needs no file to forget someone. "
            f"Use `locket adapters erase {plan.name} PERSON` in place of --remove."
        )
    dataset = plan.read_dataset(files)
    plan = add_removals(options.remove, plan, dataset)
    return submit_and_run_job(options, store.home, plan, files, prepare_dataset(plan, dataset))


def _roll_back(options: argparse.Namespace) -> int:
    store = _open_adapter_store(options)
    version = store.roll_back(options.name, options.to)
    print_status(f"Version {version.number} of {options.name} is live, from the next request on.")
    print_redeploy_reminder(store.home, keys_only=False)
    return 0


def _delete(options: argparse.Namespace) -> int:
    from locket_app.store.forgetting import plan_forgetting

    store = _open_adapter_store(options)
    # A script is never asked, since it could not answer.
    can_ask = not options.yes and sys.stdin.isatty() and sys.stderr.isatty()
    is_fallback = options.name == store.home.fallback  # which is refused below
    if can_ask and not is_fallback and plan_forgetting(store.home, options.name):
        print_status(store.describe_consequences_of_deletion(options.name))
        print_status(f"Delete {options.name}? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CancelledError("Nothing was deleted.")
    print_status(store.delete(options.name))
    return 0


def _seal(options: argparse.Namespace) -> int:
    from locket_app.store.plaintext import seal_all

    store = _open_adapter_store(options)
    sealed_names = seal_all(store)
    if sealed_names:
        print_status(
            f"Sealed {', '.join(sealed_names)}. "
            + format_backup_advice(store.home.sealing_secret.get_or_create())
        )
    else:
        print_status("There is nothing to seal: none of your own adapters is unencrypted.")
    return 0


def _export(options: argparse.Namespace) -> int:
    from locket_app.store.plaintext import export_unencrypted

    export_unencrypted(_open_adapter_store(options), options.name, options.folder)
    print_status(f"Warning: anyone who can read {options.folder} can run this adapter with no key.")
    return 0


def _open_adapter_store(options: argparse.Namespace) -> "AdapterStore":
    from locket_app.store.adapter_store import AdapterStore

    return AdapterStore(resolve_home(options))
