"""Finds the private values in a text. It is run on training data, never on a model's answers."""

import re
import sys
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from types import MappingProxyType
from typing import get_args

from locket_app.core.errors import UnavailableError
from locket_app.data.scrub.decoding import DecodedText
from locket_app.data.scrub.known_values import index_known_values
from locket_app.data.scrub.phrase_index import PhraseIndex
from locket_app.data.scrub.spans import EntityType, Span, merge_spans
from locket_app.data.scrub.words import WORD

_PART_SEPARATOR = "\n\n"
# What an earlier scrubbing left in a text: "[MASK]", or an entity type such as "[PERSON]".
PLACEHOLDER = re.compile(rf"\[(?:MASK|{'|'.join(get_args(EntityType))})\]")


class Scrubber:
    """Finds known private values, and those that the detectors (patterns and NER) recognise.

    `private_values` and the terms in `deny` are always found. The terms in `allow` are exempt from
    the detectors only. A scrubber is cheap to make: the NER models load on first use, once for the
    whole process.
    """

    def __init__(
        self,
        private_values: Mapping[str, EntityType] = MappingProxyType({}),
        allow: Collection[str] = (),
        deny: Collection[str] = (),
    ) -> None:
        self._private_values = dict(private_values)
        self._deny = tuple(deny)
        self._allowed = PhraseIndex()
        for term in allow:
            self._allowed.add(term, "PRIVATE_VALUE")

    @cached_property
    def _known(self) -> PhraseIndex:
        return index_known_values(self._private_values, self._deny)

    def find(self, text: str) -> list[Span]:
        """Return the spans of the private values in the text, sorted and disjoint."""
        return self.find_together([text])[0]

    def find_together(self, parts: Sequence[str]) -> list[list[Span]]:
        """Return the spans in each part of one document. A value found in one is found in all."""
        text = _PART_SEPARATOR.join(parts)
        part_starts = [0, *accumulate(len(part) + len(_PART_SEPARATOR) for part in parts)]
        exemptions = self._find_exemptions(text, part_starts)

        spans_by_part = [self.find_known(part) for part in parts]
        for detected in _detect(text):
            for span in _subtract_exemptions(detected, exemptions, text):
                part_index = bisect_right(part_starts, span.start) - 1
                offset = part_starts[part_index]
                span_in_part = Span(span.start - offset, span.end - offset, span.type)
                spans_by_part[part_index].append(span_in_part)
        return [merge_spans(spans) for spans in spans_by_part]

    def find_known(self, text: str) -> list[Span]:
        """Return the spans of the known values and the deny list alone. This loads no model."""
        return merge_spans(_find_phrases(self._known, text))

    def _find_exemptions(self, text: str, part_starts: Sequence[int]) -> list[Span]:
        """Return what no detected span may cover: allowed terms, separators and placeholders."""
        separators = [(start - len(_PART_SEPARATOR), start) for start in part_starts[1:]]
        placeholders = [match.span() for match in PLACEHOLDER.finditer(text)]
        exemptions = [Span(start, end, "PRIVATE_VALUE") for start, end in separators + placeholders]
        return merge_spans([*_find_phrases(self._allowed, text), *exemptions])


def unload_detectors() -> None:
    """Free the NER models if they are loaded, to make room for training. They reload on demand."""
    # Importing the module would load torch and Presidio, only to find nothing to free.
    detectors = sys.modules.get(f"{__package__}.detectors")
    if detectors is not None:
        detectors.unload_models()


def _find_phrases(phrases: PhraseIndex, text: str) -> Iterator[Span]:
    """Yield the phrases in the text as it is written, and as it reads when it is decoded."""
    yield from phrases.find(text)
    decoded = DecodedText(text)
    if decoded.is_changed:
        yield from map(decoded.to_original, phrases.find(decoded.text))


def _detect(text: str) -> list[Span]:
    """Run the detectors, and turn any failure into an error that does not quote the text."""
    if not WORD.search(text):
        return []
    try:
        # Imported here, because it loads torch and Presidio.
        from locket_app.data.scrub.detectors import detect

        return detect(text)
    except UnavailableError:
        raise
    except Exception as error:
        # The cause is not chained, because its message may quote the text.
        raise UnavailableError(
            f"A detector failed ({type(error).__name__}), so scrubbing stopped before it could "
            "miss a private value. Check the memory and the NER model's files, and run again."
        ) from None


def _subtract_exemptions(span: Span, exemptions: Sequence[Span], text: str) -> Iterator[Span]:
    """Yield the pieces of the span that lie outside the exemptions, which are sorted."""
    first_index = bisect_right(exemptions, span.start, key=lambda exemption: exemption.end)
    start = span.start
    for index in range(first_index, len(exemptions)):
        exemption = exemptions[index]
        if exemption.start >= span.end:
            break
        if _is_part_of_web_address(exemption, span, text):
            continue
        if start < exemption.start and (piece := _cut_piece(span, start, exemption.start, text)):
            yield piece
        start = exemption.end
    if start < span.end and (piece := _cut_piece(span, start, span.end, text)):
        yield piece


def _is_part_of_web_address(exemption: Span, span: Span, text: str) -> bool:
    """Return whether the exemption covers only a part of an e-mail address or a URL.

    Such an exemption is ignored: allowing a firm's name must not reveal its staff's addresses.
    """
    is_partial = span.start < exemption.start or exemption.end < span.end
    is_separator = _PART_SEPARATOR in text[exemption.start : exemption.end]
    return span.type in ("EMAIL_ADDRESS", "URL") and is_partial and not is_separator


def _cut_piece(span: Span, start: int, end: int, text: str) -> Span | None:
    """Return a piece of the span, trimmed to a word where it was cut, or None if it has no word."""
    if (start, end) == (span.start, span.end):
        return span
    words = list(WORD.finditer(text, start, end))
    if not words:
        return None
    if start != span.start:
        start = words[0].start()
    if end != span.end:
        end = words[-1].end()
    return Span(start, end, span.type)
