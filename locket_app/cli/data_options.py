"""Defines the flags that several commands share, for reading, scrubbing and training on a file."""

import argparse
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from locket_app.cli.common import make_progress_printer, resolve_home, resolve_settings
from locket_app.core.errors import InputError
from locket_app.core.hub import ModelRef, pin_model_ref
from locket_app.core.shipped import DEMO_BASE
from locket_app.core.text_files import replace_surrogates
from locket_app.data.dataset import ReadOptions
from locket_app.data.scrub.operators import OPERATORS
from locket_app.data.sft.sft_dataset import Goal
from locket_app.store.home import Home, open_home
from locket_app.training.config import PRESETS

if TYPE_CHECKING:
    from locket_app.training.jobs.plan import TrainingPlan

Dataclass = TypeVar("Dataclass")

# The argparse settings of a flag that takes several values and may be repeated.
MULTI_VALUE_FLAG: dict[str, Any] = {"nargs": "*", "action": "extend", "type": replace_surrogates}


def add_reading_flags(
    parser: argparse.ArgumentParser, default_description: str | None = None
) -> None:
    """Add the FILE argument, and a flag for each field of ReadOptions.

    With `default_description`, FILE is optional, and that text tells the user what is read instead.
    """
    file_help = "a file, or a folder of files"
    if default_description:
        file_help += f" (default: {default_description})"
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        nargs="?" if default_description else None,
        help=file_help,
    )
    group = parser.add_argument_group("corrections to how the file is read")
    group.add_argument(
        "--kind",
        choices=["records", "documents", "conversations"],
        help="what the file holds (default: detected)",
    )
    group.add_argument(
        "--encoding",
        metavar="NAME",
        help="the text encoding, such as utf-8, cp1252 or shift_jis (default: detected)",
    )
    group.add_argument(
        "--sheet", metavar="NAME", help="the sheet of a workbook, or the list in a JSON file"
    )
    group.add_argument(
        "--header-row",
        type=int,
        metavar="N",
        help="the row that holds the column names, from 1; 0 for a table with no header",
    )
    group.add_argument(
        "--subject", metavar="COLUMN", help="the columns that name the person", **MULTI_VALUE_FLAG
    )
    group.add_argument(
        "--public",
        metavar="COLUMN",
        help="columns that need no key (default: none)",
        **MULTI_VALUE_FLAG,
    )
    group.add_argument("--skip", metavar="COLUMN", help="columns to leave out", **MULTI_VALUE_FLAG)
    group.add_argument(
        "--text-field", metavar="NAME", help="the field that holds a document's text"
    )


def add_scrubbing_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that control what the scrubber masks, and with what."""
    group = parser.add_argument_group("scrubbing")
    group.add_argument(
        "--operator", choices=OPERATORS, help="what replaces a private value (default: mask)"
    )
    group.add_argument(
        "--allow", metavar="TERM", help="terms that no detector masks", **MULTI_VALUE_FLAG
    )
    group.add_argument(
        "--deny", metavar="TERM", help="terms that are always masked", **MULTI_VALUE_FLAG
    )


def add_training_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags for hyperparameters, the privacy budget and canaries."""
    group = parser.add_argument_group("training")
    group.add_argument(
        "--goal",
        choices=get_args(Goal),
        help="what a revealing adapter learns from documents: recall recites them; domain predicts "
        "others like them (default: domain from 50 documents on)",
    )
    group.add_argument(
        "--preset",
        choices=PRESETS,
        help="the hyperparameters; paper is rank 8, alpha 16, dropout 0.05 and AdamW",
    )
    group.add_argument(
        "--steps",
        type=int,
        metavar="N",
        help="training steps for each adapter (default: until it has learnt the data)",
    )
    group.add_argument(
        "--epsilon", type=float, help="the privacy budget of dp and hybrid (default: 8)"
    )
    group.add_argument(
        "--delta", type=float, help="the delta of that privacy guarantee (default: 1e-5)"
    )
    group.add_argument(
        "--canaries",
        type=int,
        metavar="N",
        help="how many made-up people to plant in the data for the audit (default: 0)",
    )


def add_model_flags(
    parser: argparse.ArgumentParser,
    summary: str = "a new home's base model: a Hub repository or a folder (default: the demo's)",
) -> None:
    """Add `--model`, with `summary` as its help, and `--revision`."""
    parser.add_argument("--model", dest="new_model", metavar="M", help=summary)
    parser.add_argument(
        "--revision", dest="new_revision", metavar="REV", help="the revision of that repository"
    )


def apply_flags(start: Dataclass, options: argparse.Namespace) -> Dataclass:
    """Return a copy of a dataclass, in which each given flag replaces the field of its name."""
    overrides = {}
    for field in fields(start):  # type: ignore[arg-type]
        value = getattr(options, field.name, None)
        if isinstance(value, list):
            overrides[field.name] = tuple(item for item in value if item)
        elif value is not None:
            overrides[field.name] = value
    return replace(start, **overrides)  # type: ignore[type-var]


def read_options_from_flags(options: argparse.Namespace) -> ReadOptions:
    """Return the read options that the flags give."""
    return apply_flags(ReadOptions(), options)


def plan_from_flags(options: argparse.Namespace, start: "TrainingPlan") -> "TrainingPlan":
    """Return the plan `start` with the reading, scrubbing and training flags applied to it."""
    read_options = apply_flags(start.choices, options)
    plan = replace(apply_flags(start, options), choices=read_options)
    has_privacy_flags = options.epsilon is not None or options.delta is not None
    if has_privacy_flags and not plan.uses_dp_sgd:
        raise InputError(
            "--epsilon and --delta apply only to the policies dp and hybrid, so this would give "
            "no such guarantee. Choose one of those, or leave the flags out."
        )
    return plan


def open_home_for_model(options: argparse.Namespace) -> Home:
    """Open the home, creating it if need be, with the base model that `--model` names.

    A home has one base model, which can be changed only while the home has no adapter.
    """
    root = resolve_settings(options).home
    if not options.new_model:
        if options.new_revision:
            raise InputError("--revision needs --model beside it.")
        return resolve_home(options)

    requested = ModelRef(options.new_model, options.new_revision)
    home = Home(root)
    if not home.settings_file.exists():
        if _is_same_model(requested, DEMO_BASE):
            return open_home(root, DEMO_BASE)
        return open_home(root, pin_model_ref(requested, make_progress_printer()))

    if not _is_same_model(requested, resolve_home(options).base):
        if any(home.adapters.glob("*")):
            raise InputError(
                f"This home's adapters are for {home.base.name}. For another model or revision, "
                "choose an empty folder with --home."
            )
        base = pin_model_ref(requested, make_progress_printer())
        home.update_settings(model=base.name, revision=base.revision)
    return home


def _is_same_model(requested: ModelRef, base: ModelRef) -> bool:
    """Return whether `requested` names `base`. Without a revision, it matches any revision."""
    folder = Path(requested.name).expanduser()
    if folder.is_dir():
        return folder.resolve() == Path(base.name).resolve()
    is_same_repository = requested.name.casefold() == base.name.casefold()
    return is_same_repository and requested.revision in (None, base.revision)
