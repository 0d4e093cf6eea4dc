"""Splits a document into passages that are short enough for the reader's prompt.

Lengths are in characters, so that they also hold for long links and for text without spaces.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

PAGE_BREAK = "\f"
MAX_PASSAGE_LENGTH = 480  # about 80 words
_MAX_OPENING_LENGTH = 400
_MIN_PASSAGE_LENGTH = 160
_MIN_OPENING_LENGTH = 60
_MAX_RECIPIENTS_LENGTH = 70
_RECIPIENT_FIELDS = ("To:", "Cc:", "Bcc:")

_BLANK_LINES = re.compile(r"\n{3,}")
# Two or more fields that make up the first paragraph. A mail folds a long field over several lines.
_HEADER = re.compile(r"(?:[A-Z][\w-]{0,20}: .*(?:\n|\Z)(?:[ \t]+\S.*\n)*){2,16}(?=\n|\Z)")
_FIELD_START = re.compile(r"\n(?=\S)")
# A full stop after an initial or a title, as in "J." and "Mrs.", does not end a sentence.
_SENTENCE_END = r"(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)[.!?][\"'\u2019\u201d)]?"
# A paragraph that ends in a colon or a comma introduces the next one.
_PARAGRAPH_END = re.compile(r"(?<![:,])\n\n")
# The other places where a passage may end, best first.
_BREAKS = (
    re.compile(rf"{_SENTENCE_END}\s(?![a-z0-9])|[\u3002\uff01\uff1f]"),
    re.compile(r"\n"),
    re.compile(r"[.,;]\s"),
    re.compile(r"\s"),
)


def split_passages(text: str) -> list[str]:
    """Return the passages, each on one line, with every word of the text in one of them.

    The first is the opening, which usually says what the document is about: a header such as a
    mail's, or else the first paragraph. Of a long list of recipients, the opening has the first
    few, and the rest comes last.
    """
    text = text.strip().replace("\r\n", "\n")
    if header := _HEADER.match(text):
        opening, overflow = _shorten_header(header[0])
        body = _normalise_spaces(text[header.end() :])
        passages = [
            passage for part in (opening, body, overflow) for passage in _split_at_breaks(part)
        ]
    else:
        text = _normalise_spaces(text)
        end = _find_break(text, _MIN_OPENING_LENGTH, _MAX_OPENING_LENGTH)
        passages = [text[:end], *_split_at_breaks(text[end:])]
    return [line for passage in passages if (line := " ".join(passage.split()))]


def find_pages(text: str, passages: Sequence[str]) -> range:
    """Return the pages of the last of `passages`, which are the text's first ones.

    The range is empty if the text has no page breaks.
    """
    if PAGE_BREAK not in text:
        return range(0)
    page_ends = list(accumulate(map(_count_visible, text.split(PAGE_BREAK))))
    end = sum(map(_count_visible, passages))
    start = end - _count_visible(passages[-1])
    return range(bisect_right(page_ends, start) + 1, bisect_right(page_ends, end - 1) + 2)


def _count_visible(text: str) -> int:
    """Count what a text and its passages have in common: all but white space."""
    return sum(map(len, text.split()))


def _shorten_header(header: str) -> tuple[str, str]:
    """Return the header with only its first recipients, and the other recipients."""
    starts, rests = [], []
    for field in _FIELD_START.split(header):
        line = " ".join(field.split())
        end = len(line)
        if end > _MAX_RECIPIENTS_LENGTH and line.startswith(_RECIPIENT_FIELDS):
            end = line.rfind(" ", 0, _MAX_RECIPIENTS_LENGTH)
        starts.append(line[:end])
        rests.append(line[end:])
    return "\n".join(starts), "\n".join(rests)


def _normalise_spaces(text: str) -> str:
    lines = (" ".join(line.split()) for line in text.splitlines())
    return _BLANK_LINES.sub("\n\n", "\n".join(lines))


def _split_at_breaks(text: str) -> list[str]:
    passages = []
    start = 0
    while len(text) - start > MAX_PASSAGE_LENGTH:
        # This leaves enough for the last passage, which would otherwise often be just a signature.
        latest = min(start + MAX_PASSAGE_LENGTH, len(text) - _MIN_PASSAGE_LENGTH // 2)
        end = _find_break(text, start + _MIN_PASSAGE_LENGTH, latest)
        passages.append(text[start:end])
        start = end
    return [*passages, text[start:]]


def _find_break(text: str, earliest: int, latest: int) -> int:
    """Return the first paragraph's end between two positions, or else the last good break."""
    if match := _PARAGRAPH_END.search(text, earliest, latest):
        return match.end()
    if len(text) <= latest:
        return len(text)
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, earliest, latest)]:
            return ends[-1]
    return latest
