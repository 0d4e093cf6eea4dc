"""Removes keys from a caller's text, and leaves all other text as it was typed.

A key here is anything in Locket's own format or in the paper's prefix, valid or not, and any key
that a key store knows. Nothing is removed for merely looking random.
"""

import re
import string
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from locket_app.core.key_format import KEY_PREFIX, MAX_KEY_LENGTH, MIN_KEY_LENGTH, hash_key

# Each of these letters looks like the Cyrillic one at the same position.
LATIN_LETTERS = "aceopxyABCEHKMOPTXk"
CYRILLIC_LOOK_ALIKES = (
    "\u0430\u0441\u0435\u043e\u0440\u0445\u0443"
    "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425\u043a"
)
FULL_WIDTH_OFFSET = 0xFEE0  # from an ASCII character to its full-width form

# A key with a look-alike or an invisible character in it opens nothing, but still gives the real
# key away. So keys are searched for in a copy of the text that has neither.
_LOOK_ALIKES_TO_ASCII = str.maketrans(CYRILLIC_LOOK_ALIKES, LATIN_LETTERS) | {
    ord(char) + FULL_WIDTH_OFFSET: ord(char)
    for char in string.ascii_letters + string.digits + string.punctuation
}
_INVISIBLE_CHARACTERS = frozenset("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff")

# The paper's prefix, in any case and with spaces, or in capitals with a bracket missing.
KEYED_TOKEN_VARIANTS = re.compile(
    r"(?i:\[[ \t]{0,8}KEYED_TOKEN[ \t]{0,8}=[^\]\n]{0,256}\])|(?:\[|\b)KEYED_TOKEN=\S*", re.ASCII
)
# A key that was cut short counts too. Inside a word, as in bulkt_processing, it must be longer.
_GENERATED_KEY = re.compile(
    rf"(?<![a-z]){KEY_PREFIX}[0-9a-z]{{8,}}|{KEY_PREFIX}[0-9a-z]{{20,}}", re.ASCII | re.IGNORECASE
)
_KEY_CHARACTER_RUN = re.compile(rf"[0-9A-Za-z_-]{{{MIN_KEY_LENGTH},}}")
_HEXADECIMAL_RUN = re.compile(rf"[0-9A-Fa-f-]{{{MIN_KEY_LENGTH},}}")  # UUIDs too

_Span = tuple[int, int]  # a start and an end


def remove_formatted_keys(text: str) -> str:
    """Remove keys in Locket's own format, and `[KEYED_TOKEN=...]`, whether valid or not."""
    plain_text, positions = _to_plain_text(text)
    spans = [
        match.span()
        for pattern in (KEYED_TOKEN_VARIANTS, _GENERATED_KEY)
        for match in pattern.finditer(plain_text)
    ]
    return _remove_spans(text, spans, positions)


def remove_known_keys(
    text: str, digests: Container[bytes], pause: Callable[[], None] | None = None
) -> str:
    """Remove every key that has one of these digests, even from the middle of a word.

    A digest tells nothing of its key, so every substring that could be a key is hashed.
    That can take a second, so `pause` is called often, to let more urgent work go first.
    """
    plain_text, positions = _to_plain_text(text)
    spans = []
    for offset, run in _iter_runs(plain_text):
        for length in _list_key_lengths(run):
            if pause:
                pause()
            for start in range(len(run) - length + 1):
                if hash_key(run[start : start + length]) in digests:
                    spans.append((offset + start, offset + start + length))
    return _remove_spans(text, spans, positions)


def count_possible_keys(text: str) -> int:
    """Return how many substrings `remove_known_keys` would hash."""
    plain_text, _ = _to_plain_text(text)
    runs = [run for _, run in _iter_runs(plain_text)]
    return sum(len(run) - length + 1 for run in runs for length in _list_key_lengths(run))


def _iter_runs(plain_text: str) -> Iterator[tuple[int, str]]:
    """Yield the offset and the text of each run of characters that is long enough for a key."""
    for match in _KEY_CHARACTER_RUN.finditer(plain_text):
        yield match.start(), match[0]
    # A hexadecimal key is the same number in either case.
    for match in _HEXADECIMAL_RUN.finditer(plain_text):
        for other_case in {match[0].lower(), match[0].upper()} - {match[0]}:
            yield match.start(), other_case


def _list_key_lengths(run: str) -> range:
    return range(MIN_KEY_LENGTH, min(len(run), MAX_KEY_LENGTH) + 1)


def _to_plain_text(text: str) -> tuple[str, Sequence[int]]:
    """Return the text to search, and the position in `text` of each of its characters."""
    if text.isascii():
        return text, range(len(text))
    positions = [index for index, char in enumerate(text) if char not in _INVISIBLE_CHARACTERS]
    visible_text = "".join(text[index] for index in positions)
    return visible_text.translate(_LOOK_ALIKES_TO_ASCII), positions


def _remove_spans(text: str, plain_spans: Iterable[_Span], positions: Sequence[int]) -> str:
    """Replace each span with a space. At either end of the text, drop the whitespace beside it.

    Without that space, the text on the two sides of a key could join into another key.
    """
    pieces = []
    removed_until = 0
    for start, end in sorted(plain_spans):
        if positions[start] >= removed_until:  # spans may overlap
            pieces.append(text[removed_until : positions[start]])
        removed_until = max(removed_until, positions[end - 1] + 1)
    if not pieces:
        return text
    pieces.append(text[removed_until:])
    cleaned = " ".join(pieces)
    if not pieces[0].strip():
        cleaned = cleaned.lstrip()
    if not pieces[-1].strip():
        cleaned = cleaned.rstrip()
    return cleaned
