"""Renders the upload box, and the form that previews an upload and starts its job."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from locket_app.data.dataset import Dataset, Kind, ReadOptions
from locket_app.data.demo.customers import SAMPLE_ROWS
from locket_app.data.scrub.operators import OPERATORS, Replacer
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.training.config import PRESETS
from locket_app.training.jobs.estimate import MethodTimes, format_duration
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.preview import PreviewExample
from locket_app.web.client import MAX_UPLOAD_BYTES
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.data.draft_form import (
    COLUMN_ROLES,
    OUTCOMES,
    STORED_COLUMN_ROLES,
    name_role_field,
)
from locket_app.web.ui.data.drafts import Draft
from locket_app.web.ui.form import MAX_UPLOAD_MB
from locket_app.web.ui.markup import Highlight, Segment, render, split_at_highlights

_GOAL_LABELS = {"recall": "recall: recite them", "domain": "domain: write more like them"}
_TEMPLATE = "data/preview.jinja"
_MAX_PEOPLE_SHOWN = 60
_MAX_CELL_LENGTH = 40
_MAX_EXAMPLE_LENGTH = 240


@dataclass(frozen=True)
class TrainingSample:
    """What a draft would train on: a few examples, and a sample of its texts before scrubbing."""

    examples: Sequence[PreviewExample]
    annotated_texts: Sequence[AnnotatedText]
    replacer: Replacer  # gives what each private span becomes


@dataclass(frozen=True)
class DraftPreview:
    """A draft's data, and how long each method would take on it with its default settings."""

    dataset: Dataset
    times: MethodTimes
    sample: TrainingSample | None = None  # None for retrieval, which trains nothing


def render_file_chooser(waiting: Draft | None = None) -> str:
    """Render the upload box. `waiting` is a retraining or a refresh that needs its data."""
    return render(
        _TEMPLATE,
        "file_chooser",
        waiting=waiting.plan.name if waiting else None,
        upload_id=waiting.upload_id if waiting else "",
        is_refresh=waiting is not None and waiting.plan.method == "retrieval",
        max_bytes=MAX_UPLOAD_BYTES,
        max_mb=MAX_UPLOAD_MB,
        sample_rows=SAMPLE_ROWS,
    )


def render_draft_form(draft: Draft, preview: DraftPreview | None) -> str:
    """Render a draft's settings, and its preview if its files could be read with them."""
    plan = draft.plan
    scrubbing = {
        "operators": list(OPERATORS),
        "operator": plan.operator,
        "allow": plan.allow,
        "deny": plan.deny,
    }
    return render(
        _TEMPLATE,
        "draft_form",
        upload_id=draft.upload_id,
        seen=draft.fingerprint,
        dataset=_describe_dataset(draft, preview.dataset) if preview else None,
        durations=_describe_times(preview.times) if preview else None,
        sample=_describe_sample(preview.sample) if preview and preview.sample else None,
        reading=_describe_read_options(plan.choices) | {"has_failed": draft.dataset is None},
        scrubbing=scrubbing,
        training=_describe_training(draft),
    )


def render_duration(plan: TrainingPlan, seconds: int) -> str:
    """Render the time beside Start, with the settings that it is for."""
    return render(
        _TEMPLATE,
        "training_time",
        preset=plan.preset,
        steps=plan.steps,
        duration=format_duration(seconds),
    )


def list_column_roles(dataset: Dataset) -> dict[str, str]:
    """Return a table's columns with their roles, in the form's order. Other data has none."""
    if not dataset.records:
        return {}
    subject_role = "subject" if dataset.subject_private else "public subject"
    roles = dict.fromkeys(dataset.subject, subject_role)
    for column in dataset.columns:
        roles[column.name] = "private" if column.private else "public"
    return roles | {name: "skip" for name in dataset.skipped if name not in roles}


def _describe_read_options(options: ReadOptions) -> dict[str, object]:
    return {
        "kinds": get_args(Kind),
        "kind": options.kind,
        "sheet": options.sheet,
        "header_row": options.header_row,
        "text_field": options.text_field,
        "encoding": options.encoding,
        "subject": options.subject,
        "public": options.public,
        "skip": options.skip,
    }


def _describe_training(draft: Draft) -> dict[str, object]:
    plan = draft.plan
    return {
        "name": plan.name,
        "method": plan.method,
        "is_retraining": plan.is_retraining,
        "people_to_remove": draft.people_to_remove,
        "deletes_older_versions": plan.drops_older_versions,
        "outcomes": {name: outcome.label for name, outcome in OUTCOMES.items()},
        "outcome": _find_outcome(plan),
        "withholds_data": plan.defence == "withhold",
        "goals": _GOAL_LABELS if draft.dataset and draft.dataset.documents else None,
        "goal": plan.goal,
        "presets": list(PRESETS),
        "preset": plan.preset,
        "steps": plan.steps,
        "canaries": plan.canaries,
        "epsilon": plan.epsilon,
    }


def _find_outcome(plan: TrainingPlan) -> str | None:
    for name, outcome in OUTCOMES.items():
        if outcome.policy == plan.policy and outcome.defence == plan.defence:
            return name
    return None


def _describe_times(times: MethodTimes) -> dict[str, str]:
    return {
        "retrieval": format_duration(times.retrieval),
        "finetune": format_duration(times.finetune),
    }


def _describe_sample(sample: TrainingSample) -> dict[str, object]:
    examples = [
        (example.adapter, _shorten(example.question), _shorten(example.answer))
        for example in sample.examples
    ]
    texts = sample.annotated_texts
    return {
        "texts_before": [_highlight_private_values(text) for text in texts],
        "texts_after": [_highlight_replacements(text, sample.replacer) for text in texts],
        "examples": examples,
    }


def _shorten(text: str) -> str:
    return textwrap.shorten(text, _MAX_EXAMPLE_LENGTH)


def _describe_dataset(draft: Draft, dataset: Dataset) -> dict[str, object]:
    people = [record.full_name for record in dataset.records[:_MAX_PEOPLE_SHOWN]]
    return {
        "size": dataset.count_label,
        "source": draft.files[0].name if len(draft.files) == 1 else f"{len(draft.files):,} files",
        "notes": [reword_for_page(note) for note in dataset.notes],
        "warnings": dataset.warnings,
        "roles": STORED_COLUMN_ROLES if draft.plan.method == "retrieval" else COLUMN_ROLES,
        "columns": _describe_columns(dataset),
        "people": people,
        "num_more_people": len(dataset.records) - len(people),
    }


def _describe_columns(dataset: Dataset) -> list[dict[str, str]]:
    return [
        {
            "name": name,
            "field": name_role_field(name),
            "role": role,
            "example": _first_value(dataset, name),
        }
        for name, role in list_column_roles(dataset).items()
    ]


def _first_value(dataset: Dataset, column_name: str) -> str:
    for record in dataset.records:
        if column_name in record.values:
            return record.values[column_name][:_MAX_CELL_LENGTH]
    return ""


def _highlight_private_values(annotated: AnnotatedText) -> list[Segment]:
    highlights = [Highlight(span.start, span.end, "private", span.type) for span in annotated.spans]
    return split_at_highlights(annotated.text, highlights)


def _highlight_replacements(annotated: AnnotatedText, replacer: Replacer) -> list[Segment]:
    highlights = []
    for span in annotated.spans:
        replacement = replacer.replace_value(annotated.text[span.start : span.end], span.type)
        highlights.append(Highlight(span.start, span.end, "mask", span.type, replacement))
    return split_at_highlights(annotated.text, highlights)
