"""Picks the texts to show a user who wants to see what scrubbing does to their file."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from locket_app.data.dataset import Dataset, ReadOptions, Record
from locket_app.data.readers.read import SourceFile, read_dataset, read_texts
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import EntityType, Span
from locket_app.data.sft.annotated_dataset import (
    build_scrubber,
    collect_private_values,
    get_entity_type,
    iter_unit_spans,
    list_unit_texts,
)
from locket_app.data.sft.annotated_text import AnnotatedText

_MAX_SAMPLE_UNITS = 2  # people, documents or conversations
_MAX_SAMPLE_TEXTS = 4
_SAMPLE_TEXT_CHARACTERS = 700


def read_texts_to_scrub(
    files: Sequence[SourceFile], options: ReadOptions, *, as_given: bool
) -> tuple[list[str], dict[str, EntityType], list[str]]:
    """Return the files' texts, the private values of any table of people in them, and notes."""
    texts, notes = read_texts(files, options, as_given=as_given)
    if not any(text.strip() for text in texts):
        return texts, {}, notes
    dataset = read_dataset(files, options)
    # A column that holds the texts themselves is to be searched, and not masked whole.
    text_column_name = options.text_field or "text"
    other_columns = [column for column in dataset.columns if column.name != text_column_name]
    return texts, collect_private_values(replace(dataset, columns=other_columns)), notes


def build_scrub_preview(
    dataset: Dataset, allow: Collection[str], deny: Collection[str]
) -> list[AnnotatedText]:
    """Return the start of the data, with the spans that training would find in that much of it."""
    scrubber = build_scrubber(dataset, allow, deny)
    if dataset.records:
        return _annotate_first_rows(dataset, scrubber)
    return _annotate_first_texts(dataset, scrubber)


def _annotate_first_texts(dataset: Dataset, scrubber: Scrubber) -> list[AnnotatedText]:
    units = list_unit_texts(dataset)[:_MAX_SAMPLE_UNITS]
    texts = [text for unit in units for text in unit if text.strip()]
    excerpts = []
    for text in texts[:_MAX_SAMPLE_TEXTS]:
        first_passage = next(AnnotatedText(text).split_passages(_SAMPLE_TEXT_CHARACTERS))
        excerpts.append(first_passage.text)
    return list(map(AnnotatedText, excerpts, scrubber.find_together(excerpts)))


def _annotate_first_rows(dataset: Dataset, scrubber: Scrubber) -> list[AnnotatedText]:
    sample = replace(dataset, records=dataset.records[:_MAX_SAMPLE_UNITS])
    return [
        _format_row(dataset, person, public_cell_spans)
        for person, public_cell_spans in zip(
            sample.records, iter_unit_spans(sample, scrubber), strict=True
        )
    ]


def _format_row(
    dataset: Dataset, person: Record, public_cell_spans: Sequence[list[Span]]
) -> AnnotatedText:
    """Return a row as one line, "Anna Berg; phone: 555-0142; town: Leeds", with its spans."""
    text = person.name
    spans = []
    if dataset.subject_private:
        spans.append(Span(0, len(text), "PERSON"))
    remaining_public_spans = iter(public_cell_spans)
    for column in dataset.columns:
        cell = person.values.get(column.name, "")
        if column.private:
            cell_spans = [Span(0, len(cell), get_entity_type(column))]
        else:
            cell_spans = next(remaining_public_spans)
        if cell:
            text += f"; {column.label}: "
            offset = len(text)
            spans += [
                Span(offset + span.start, offset + span.end, span.type) for span in cell_spans
            ]
            text += cell
    return AnnotatedText(text, spans)
