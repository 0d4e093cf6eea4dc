"""`locket demo`: updates a home's demo, and retrains and evaluates the shipped one."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from locket_app.cli.arguments import (
    Subparsers,
    add_command,
    add_command_group,
    add_json_flag,
    add_quantization_flag,
)
from locket_app.cli.common import (
    make_progress_printer,
    resolve_home,
    resolve_settings,
    start_service,
)
from locket_app.cli.output import print_demo_update_notice, print_status
from locket_app.core import shipped
from locket_app.core.errors import InputError
from locket_app.data.demo.records import load_organisations
from locket_app.evals.demo.cases import SPLITS, Baseline, Case
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_update import describe_update, update_demo
from locket_app.store.manifest import read_manifest

if TYPE_CHECKING:
    from locket_app.engine.engine import Engine
    from locket_app.serving.chat_service import ChatService

_BASELINES = [baseline.value for baseline in Baseline]
# Every other choice of `--only` is an adapter's name.
_GATE_PART = "gate"
_READER_PART = "reader"
_MATCHER_PART = "matcher"
_INTENTS_PART = "intents"


def register(commands: Subparsers) -> None:
    group = add_command_group(commands, "demo", "Update, rebuild or evaluate the demo.")

    parser = add_command(
        group,
        "update",
        _update,
        "Install this release's demo adapters in a home that holds earlier ones.",
        "Adapters that you trained or imported are kept. `locket adapters rollback` undoes it.",
    )
    add_json_flag(parser)

    parser = add_command(
        group,
        "build",
        _build,
        "Train the demo's adapters and gate.",
        "It changes no home. If it is interrupted, run it again to resume.",
    )
    parts = [*_adapter_names(), _GATE_PART]
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*parts, _READER_PART, _MATCHER_PART, _INTENTS_PART],
        default=parts,
        help="the parts to train; reader, matcher and intents are the LoRAs of retrieval "
        "adapters, and take long on a CPU (default: all but those three)",
    )
    parser.add_argument(
        "--continue-reader",
        action="store_true",
        help="train the shipped reader further, in place of a new one",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        default=shipped.ADAPTERS_DIR,
        help="the folder to write them to (default: the adapters/ folder that Locket ships)",
    )
    parser.add_argument(
        "--work",
        type=Path,
        metavar="DIR",
        default=Path("build/demo"),
        help="the folder for checkpoints (default: build/demo)",
    )

    parser = add_command(
        group,
        "measure",
        _measure,
        "Evaluate the demo's adapters on held-out questions, and print a table.",
        "The exit status is 1 if a figure misses its target.",
    )
    parser.add_argument(
        "--answers",
        type=Path,
        metavar="FILE",
        help="save every answer in this file, and reuse the saved answers of unchanged adapters",
    )
    parser.add_argument(
        "--split",
        choices=SPLITS,
        default="dev",
        help="the set of test conversations: tune on dev, and keep test for the end (default: dev)",
    )
    parser.add_argument(
        "--adapters",
        type=Path,
        metavar="DIR",
        help="measure the adapters in this folder, such as the --out of `locket demo build`, on "
        "their own base model and without keys or a gate (default: the home's)",
    )
    parser.add_argument(
        "--only",
        nargs="+",
        choices=[*_adapter_names(), *_BASELINES],
        help="the models to ask (default: all); base is also asked where a target depends on it",
    )
    row_ids = [case.id for case in Case]
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=row_ids,
        metavar="ROW",
        help=f"the rows to measure (default: all): {', '.join(row_ids)}",
    )
    parser.add_argument(
        "--repetition-penalty",
        action="store_true",
        help="decode with the page's repetition penalty (default: without it, as the APIs do)",
    )
    parser.add_argument(
        "--failures",
        type=Path,
        metavar="FILE",
        help="write each failing question and its answer to this file",
    )
    add_json_flag(parser)
    add_quantization_flag(parser)


def _update(options: argparse.Namespace) -> int:
    home = resolve_home(options)
    update = update_demo(AdapterStore(home))
    for sentence in describe_update(update, home):
        print_status(sentence)
    if options.json:
        print(json.dumps(asdict(update)))
    return 0


def _build(options: argparse.Namespace) -> int:
    from locket_app.data.column_examples import load_column_tables
    from locket_app.engine.base_lm import load_base
    from locket_app.engine.hardware import keep_freed_memory
    from locket_app.training.column_matcher import train_column_matcher
    from locket_app.training.demo_build import build_adapters, build_gate, build_reader
    from locket_app.training.intent_classifier import train_intent_classifier

    adapter_names = [part for part in options.only if part in _adapter_names()]
    if adapter_names or _READER_PART in options.only:
        keep_freed_memory()
        base = load_base(shipped.DEMO_BASE, "trainable")
        build_adapters(base, adapter_names, options.out, options.work, make_progress_printer())
        if _READER_PART in options.only:
            progress = make_progress_printer()
            build_reader(
                base, options.out, options.work, progress, continuing=options.continue_reader
            )
    if _GATE_PART in options.only:
        build_gate(options.out, options.work, make_progress_printer())
    if _MATCHER_PART in options.only:
        folder = options.out / shipped.COLUMN_MATCHER_DIR.name
        train_column_matcher(load_column_tables(), folder, make_progress_printer())
    if _INTENTS_PART in options.only:
        folder = options.out / shipped.INTENT_CLASSIFIER_DIR.name
        train_intent_classifier(load_column_tables(), folder, make_progress_printer())
    return 0


def _measure(options: argparse.Namespace) -> int:
    if options.failures:
        _write_failures(options.failures, "")  # so that a long run cannot fail last
    models = options.only or []
    source: ChatService | Engine
    if options.adapters:
        names = [name for name in _adapter_names() if (options.adapters / name).is_dir()]
        source = _load_engine(options, names)
        models = models or [*names, *_BASELINES]
    else:
        source = start_service(resolve_settings(options))
        print_demo_update_notice(source.home)

    from locket_app.engine.generation import GREEDY, GREEDY_WITH_PENALTY
    from locket_app.evals.demo import measure

    cases = [case for case in Case if case.id in (options.rows or ())]
    selection = measure.Selection(options.split, cases, models)
    params = GREEDY_WITH_PENALTY if options.repetition_penalty else GREEDY
    rows = measure.measure_quality(
        source, options.answers, make_progress_printer(), selection, params
    )
    if not rows:
        raise InputError("None of those rows asks those models. Change --rows or --only.")
    if options.json:
        print(json.dumps({"split": options.split, "rows": [row.to_json() for row in rows]}))
    else:
        print(measure.format_markdown_table(rows))
    if options.failures:
        _write_failures(options.failures, measure.format_failures(rows))
    return 0 if all(row.met for row in rows) else 1


def _adapter_names() -> list[str]:
    return [*(organisation.adapter for organisation in load_organisations()), shipped.DEMO_FALLBACK]


def _load_engine(options: argparse.Namespace, names: Sequence[str]) -> "Engine":
    """Load the base model that the named adapters in `--adapters` were trained on."""
    bases = {read_manifest(options.adapters / name).base for name in names}
    if len(bases) != 1:
        raise InputError(
            f"{options.adapters} must hold one or more of the folders "
            f"{', '.join(_adapter_names())}, all trained on the same base model."
        )

    from locket_app.engine.base_lm import load_base
    from locket_app.engine.engine import Engine

    quantization = resolve_settings(options).quantization
    cache_folder = resolve_home(options).cache
    base = load_base(bases.pop(), quantization, make_progress_printer(), cache_folder)
    return Engine(base, options.adapters)


def _write_failures(file: Path, text: str) -> None:
    try:
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"{file} cannot be written: {error.strerror}. Give --failures another file."
        ) from None
