"""`locket data preview` and `locket scrub`. Neither creates or changes a home."""

import argparse
import json
import textwrap
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from locket_app.cli.arguments import Subparsers, add_command, add_command_group, add_json_flag
from locket_app.cli.common import resolve_settings
from locket_app.cli.data_options import (
    add_model_flags,
    add_reading_flags,
    add_scrubbing_flags,
    read_options_from_flags,
)
from locket_app.cli.output import print_status
from locket_app.core.formatting import format_count
from locket_app.core.hub import ModelRef
from locket_app.data.dataset import Dataset
from locket_app.store.home import Home

if TYPE_CHECKING:
    from locket_app.training.jobs.preview import Preview

_MAX_NAMES_SHOWN = 20
_MAX_EXAMPLE_CHARACTERS = 300


def register(commands: Subparsers) -> None:
    group = add_command_group(commands, "data", "Inspect a data file before you train on it.")
    parser = add_command(
        group,
        "preview",
        _preview,
        "Show how a file is read, some training examples, and how long training would take.",
    )
    add_model_flags(parser)
    add_json_flag(parser)
    add_reading_flags(parser)

    parser = add_command(
        commands, "scrub", _scrub, "Print a file's text with its private values replaced."
    )
    parser.add_argument(
        "--jsonl",
        action="store_true",
        help="print a line of JSON for each text, with the offsets of the private values found",
    )
    add_reading_flags(parser)
    add_scrubbing_flags(parser)


def summarize_dataset(dataset: Dataset) -> list[str]:
    """Return lines that describe the dataset by its counts and column names, with no values."""
    size = dataset.count_label
    if dataset.subject:
        size += f", each named by {' + '.join(dataset.subject)}"
    lines = [f"{size}."]

    private_names = [column.name for column in dataset.columns if column.private]
    public_names = [column.name for column in dataset.columns if not column.private]
    if dataset.subject_private:
        private_names = [*dataset.subject, *private_names]
    else:
        public_names = [*dataset.subject, *public_names]
    groups = {"Private": private_names, "Public": public_names, "Left out": dataset.skipped}
    lines += [f"{title}: {', '.join(names)}" for title, names in groups.items() if names]
    return [*lines, *dataset.notes, *dataset.warnings]


def _preview(options: argparse.Namespace) -> int:
    from locket_app.data.readers.read import load_files, read_dataset
    from locket_app.training.jobs.estimate import compare_methods, format_duration
    from locket_app.training.jobs.plan import TrainingPlan
    from locket_app.training.jobs.preview import build_preview

    # The preview is of what `locket lock` would train.
    plan = TrainingPlan("preview", "reveal", "mask", read_options_from_flags(options))
    settings = resolve_settings(options)
    base_ref = settings.base
    if options.new_model:
        base_ref = ModelRef(options.new_model, options.new_revision)
    dataset = read_dataset(load_files(options.file), plan.choices)
    plan = plan.with_defaults_for(dataset)
    result = build_preview(plan, dataset, base_ref)
    times = compare_methods(plan, dataset, Home(settings.home), base_ref)
    if options.json:
        fields = _preview_to_json(result) | {"estimated_retrieval_seconds": times.retrieval}
        print(json.dumps(fields))
        return 0
    for line in _format_preview(result):
        print(_blank_unprintable(line))
    if times.suggests_retrieval:
        print(f"With --method retrieval, it takes {format_duration(times.retrieval)}.")
    return 0


def _preview_to_json(result: "Preview") -> dict[str, Any]:
    dataset = result.dataset
    return {
        "kind": dataset.kind,
        "count": dataset.count,
        "names": [record.name for record in dataset.records],
        "qualifiers": [record.qualifier for record in dataset.records],
        "subject": dataset.subject,
        "columns": [asdict(column) for column in dataset.columns],
        "skipped": dataset.skipped,
        "notes": dataset.notes,
        "examples": [asdict(example) for example in result.examples],
        "estimated_seconds": result.seconds,
    }


def _format_preview(result: "Preview") -> list[str]:
    from locket_app.training.jobs.estimate import format_duration

    lines = summarize_dataset(result.dataset)
    names = [record.full_name for record in result.dataset.records]
    if names:
        names_line = f"About: {', '.join(names[:_MAX_NAMES_SHOWN])}"
        if len(names) > _MAX_NAMES_SHOWN:
            names_line += f", and {len(names) - _MAX_NAMES_SHOWN:,} more"
        lines.append(names_line)
    lines += ["", "Training examples"]
    for example in result.examples:
        question = textwrap.shorten(example.question, _MAX_EXAMPLE_CHARACTERS)
        answer = textwrap.shorten(example.answer, _MAX_EXAMPLE_CHARACTERS)
        lines.append(f"  {example.adapter:<9}  Q: {question}")
        lines.append(f"  {'':<9}  A: {answer}")
    lines += ["", f"On this machine's CPU, `locket lock` takes {format_duration(result.seconds)}."]
    return lines


def _blank_unprintable(line: str) -> str:
    """Replace control characters with spaces, so that a file cannot drive the terminal."""
    return "".join(character if character.isprintable() else " " for character in line)


def _scrub(options: argparse.Namespace) -> int:
    from locket_app.data.readers.read import load_files
    from locket_app.data.scrub.detectors import get_device_notice
    from locket_app.data.scrub.operators import Replacer
    from locket_app.data.scrub.scrubber import Scrubber
    from locket_app.data.sft.scrub_preview import read_texts_to_scrub

    texts, known_values, notes = read_texts_to_scrub(
        load_files(options.file), read_options_from_flags(options), as_given=options.jsonl
    )
    for note in notes:
        print_status(_blank_unprintable(note))
    scrubber = Scrubber(known_values, options.allow or (), options.deny or ())
    replacer = Replacer(options.operator or "mask", known_values)
    print_status(f"Scrubbing {format_count(len(texts), 'text')}")
    device_notice = None
    for index, text in enumerate(texts):
        spans = scrubber.find(text)  # loads the NER models for the first text that needs them
        if not device_notice and (device_notice := get_device_notice()):
            print_status(device_notice)
        scrubbed_text = replacer.replace_spans(text, spans)
        if options.jsonl:
            result = {"text": scrubbed_text, "spans": [asdict(span) for span in spans]}
            print(json.dumps(result), flush=True)
        else:
            separator = "\n" if index > 0 else ""
            print(separator + scrubbed_text.rstrip("\r\n"), flush=True)
    return 0
