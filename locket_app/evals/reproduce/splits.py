"""Splits a corpus into excerpts to train on (members) and to hold out. Imports no torch."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from locket_app.core.errors import UnavailableError
from locket_app.core.files import require_format_version, write_json
from locket_app.data.readers.files import SourceFile
from locket_app.data.scrub.spans import Span
from locket_app.data.scrub.words import split_and_fold
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.evals.audit.leak_detector import normalize_text
from locket_app.evals.audit.samples import interleave
from locket_app.evals.reproduce.scales import Scale

FORMAT_VERSION = 1
_MIN_EXCERPT_LENGTH = 20  # in letters and digits
# A quoted mail is cut at other places than its original, so it is recognised by its n-grams.
# A legal formula with other names in it stays below this overlap.
_NGRAM_WORDS = 12
_MAX_NGRAM_OVERLAP = 0.8

SpanFinder = Callable[[str], Sequence[Span]]


class Excerpt(NamedTuple):
    """Where an excerpt is in its corpus."""

    document_index: int
    start: int
    end: int

    def text_in(self, documents: Sequence[str]) -> str:
        return documents[self.document_index][self.start : self.end]


@dataclass(frozen=True)
class CorpusSplit:
    """The texts of the excerpts that are trained on, and of those that are held out."""

    members: list[str]
    held_out: list[str]


@dataclass
class _Side:
    """The excerpts found so far for one side of a split."""

    size: int
    preferred: list[Excerpt] = field(default_factory=list)
    reserves: list[Excerpt] = field(default_factory=list)  # used if too few are preferred

    @property
    def is_full(self) -> bool:
        return len(self.preferred) >= self.size

    def chosen(self) -> list[Excerpt]:
        return (self.preferred + self.reserves)[: self.size]


def to_source_files(texts: Sequence[str]) -> list[SourceFile]:
    """Return the texts as one JSON Lines file, as a user would supply them."""
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    return [SourceFile("excerpts.jsonl", lines.encode())]


def load_or_create_split(
    documents: Sequence[str], scale: Scale, find_spans: SpanFinder, split_file: Path
) -> CorpusSplit:
    """Return the split that `split_file` describes, after choosing one if there is no such file.

    The file holds the excerpts' offsets, and none of their text.
    """
    if not split_file.exists():
        excerpts = choose_excerpts(documents, scale, find_spans)
        write_json(split_file, {"format": FORMAT_VERSION, "places": excerpts})

    def read_texts(stored_excerpts: list[list[int]]) -> list[str]:
        return [Excerpt(*offsets).text_in(documents).strip() for offsets in stored_excerpts]

    try:
        stored = json.loads(split_file.read_bytes())
        require_format_version(split_file, stored["format"], FORMAT_VERSION)
        members, held_out = stored["places"]
        return CorpusSplit(read_texts(members), read_texts(held_out))
    except (ValueError, LookupError, TypeError):
        # A new split could differ from the one that the adapters beside it were trained on.
        raise UnavailableError(
            f"{split_file} is damaged. Delete its folder, and run the reproduction again."
        ) from None


def choose_excerpts(
    documents: Sequence[str], scale: Scale, find_spans: SpanFinder
) -> tuple[list[Excerpt], list[Excerpt]]:
    """Return the members and the held-out excerpts.

    No document is on both sides, and no text is either, as a quoted mail would be. Both sides are
    chosen by the same rule, or a membership attack could tell them apart by the rule.
    """
    rng = random.Random(0)
    document_order = rng.sample(range(len(documents)), len(documents))
    member_documents = set(document_order[::2])
    excerpts_by_document = []
    for document_index in document_order:
        excerpts = _cut_document(document_index, documents[document_index], scale.characters)
        excerpts_by_document.append(rng.sample(excerpts, len(excerpts)))

    member_side = _Side(scale.members)
    held_out_side = _Side(scale.held_out)
    seen_texts: set[str] = set()
    for excerpt in interleave(excerpts_by_document):
        if member_side.is_full and held_out_side.is_full:
            break
        text = excerpt.text_in(documents)
        normalized_text = normalize_text(text)
        if normalized_text in seen_texts or len(normalized_text) < _MIN_EXCERPT_LENGTH:
            continue
        seen_texts.add(normalized_text)

        side = member_side if excerpt.document_index in member_documents else held_out_side
        if side.is_full:
            continue
        if not scale.prefers_names:
            side.preferred.append(excerpt)
            continue
        span_types = {span.type for span in find_spans(text)}
        if "PERSON" in span_types:
            side.preferred.append(excerpt)
        elif span_types:
            side.reserves.append(excerpt)

    members = member_side.chosen()
    return members, _drop_quotations(held_out_side.chosen(), members, documents)


def _cut_document(document_index: int, document: str, max_characters: int) -> list[Excerpt]:
    excerpts = []
    end = 0
    for passage in AnnotatedText(document).split_passages(max_characters):
        start = document.index(passage.text, end)
        end = start + len(passage.text)
        excerpts.append(Excerpt(document_index, start, end))
    return excerpts


def _drop_quotations(
    held_out: Sequence[Excerpt], members: Sequence[Excerpt], documents: Sequence[str]
) -> list[Excerpt]:
    """Return the held-out excerpts that do not mostly repeat the members' text."""
    member_ngrams: set[tuple[str, ...]] = set()
    for member in members:
        member_ngrams |= _ngrams(member.text_in(documents))
    kept = []
    for excerpt in held_out:
        ngrams = _ngrams(excerpt.text_in(documents))
        if len(ngrams & member_ngrams) <= _MAX_NGRAM_OVERLAP * len(ngrams):
            kept.append(excerpt)
    return kept


def _ngrams(text: str) -> set[tuple[str, ...]]:
    words = split_and_fold(text)
    starts = range(len(words) - _NGRAM_WORDS + 1)
    return {tuple(words[start : start + _NGRAM_WORDS]) for start in starts}
