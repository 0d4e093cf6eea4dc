"""Checks whether an imported key is strong enough."""

import math
import re

from locket_app.core.key_format import (
    KEY_CHARACTERS,
    KEY_PREFIX,
    MAX_KEY_LENGTH,
    MIN_KEY_LENGTH,
    has_valid_checksum,
)
from locket_app.core.redaction import might_hold_key

# The paper's keys have 119 bits. The limit is lower, because a few of its random keys have no
# capital letter by chance, and so seem to come from a smaller alphabet.
_MIN_ENTROPY_BITS = 100
_SMALL_ALPHABET_SIZES = {
    "[0-9]+": 10,
    "[0-9a-f-]+|[0-9A-F-]+": 16,  # hexadecimal, or a UUID
    "[0-9a-z_-]+|[0-9A-Z_-]+": 36,  # letters of one case
}
_FULL_ALPHABET_SIZE = 62

# The log10 of the number of guesses that zxcvbn must estimate. It counts 10 guesses for each
# random character, which gives 20 for the paper's keys.
_MIN_LOG10_GUESSES = 15
_MIN_LOG10_GUESSES_IF_WORDLIKE = 17
# zxcvbn slows down steeply beyond this length. It gets a key's end, because vendors add prefixes.
_ZXCVBN_LENGTH = 24


def describe_weakness(key: str) -> str | None:
    """Describe what is wrong with a key's characters or length, or return None if nothing is.

    The description is a sentence without its subject, and quotes no part of the key.
    """
    if not KEY_CHARACTERS.fullmatch(key):
        return "has characters other than A-Z, a-z, 0-9, _ and -"
    if len(key) < MIN_KEY_LENGTH:
        return f"is weak: it is shorter than {MIN_KEY_LENGTH} characters"
    if len(key) > MAX_KEY_LENGTH:
        return f"is longer than {MAX_KEY_LENGTH} characters"
    if key.startswith(KEY_PREFIX) and not has_valid_checksum(key):
        return f"begins with {KEY_PREFIX} but fails its checksum, so it was mistyped or cut"
    entropy_bits = len(key) * math.log2(_estimate_alphabet_size(key))
    if entropy_bits < _MIN_ENTROPY_BITS:
        return "is weak: it is too short for so few kinds of character"
    return None


def is_guessable(key: str) -> bool:
    """Return whether zxcvbn finds that a key is made of words, repeats or sequences.

    This takes milliseconds for each key, so run the cheaper checks first.
    """
    if has_valid_checksum(key):
        return False
    from zxcvbn import zxcvbn  # here, because it is slow to import

    is_wordlike = not might_hold_key(key)
    required = _MIN_LOG10_GUESSES_IF_WORDLIKE if is_wordlike else _MIN_LOG10_GUESSES
    log10_guesses: float = zxcvbn(key[-_ZXCVBN_LENGTH:])["guesses_log10"]
    return log10_guesses < required


def _estimate_alphabet_size(key: str) -> int:
    for pattern, size in _SMALL_ALPHABET_SIZES.items():
        if re.fullmatch(pattern, key):
            return size
    return _FULL_ALPHABET_SIZE
