"""An edited copy of a text, which can translate spans between the copy and the original."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from locket_app.data.scrub.spans import Span


class Edit(NamedTuple):
    """Puts the replacement in the place of `text[start:end]`."""

    start: int
    end: int
    replacement: str


class _Ranges(NamedTuple):
    """Where each edit starts and ends, in one of the two texts."""

    starts: list[int]
    ends: list[int]


class EditedText:
    """A text after some edits, which must be sorted and disjoint.

    A translated span takes in the whole of an edit that it cuts.
    """

    def __init__(self, original: str, edits: Iterable[Edit]) -> None:
        self._before = _Ranges([], [])
        self._after = _Ranges([], [])
        pieces = []
        position = 0  # in the original
        length = 0  # of the pieces
        for start, end, replacement in edits:
            pieces += [original[position:start], replacement]
            length += start - position
            self._before.starts.append(start)
            self._before.ends.append(end)
            self._after.starts.append(length)
            length += len(replacement)
            self._after.ends.append(length)
            position = end
        self.text = "".join([*pieces, original[position:]])

    def to_original(self, span: Span) -> Span:
        return _translate(span, self._after, self._before)

    def from_original(self, span: Span) -> Span:
        return _translate(span, self._before, self._after)


def _translate(span: Span, source: _Ranges, target: _Ranges) -> Span:
    start = span.start
    index = bisect_right(source.starts, start) - 1  # the last edit up to the first character
    if index >= 0:
        distance = start - source.ends[index]
        start = target.starts[index] if distance < 0 else target.ends[index] + distance
    end = span.end
    index = bisect_left(source.starts, end) - 1  # the last edit up to the last character
    if index >= 0:
        end = target.ends[index] + max(end - source.ends[index], 0)
    return Span(start, end, span.type)
