"""Splits text into the words that names, cells and questions are compared by.

Stored erasures hold digests of these words, so the result for a text must never change.
"""

import re

from anyascii import anyascii

_WORD = re.compile(r"[a-z0-9]+")
_POSSESSIVE_OR_APOSTROPHE = re.compile(r"'s\b|'")


def split_words(text: str) -> list[str]:
    """Return the words in lower-case ASCII: "Zoë O'Neil's" gives "zoe" and "oneil"."""
    folded = (text if text.isascii() else anyascii(text)).lower()
    if "'" in folded:
        folded = _POSSESSIVE_OR_APOSTROPHE.sub("", folded)
    return _WORD.findall(folded)


def join_words(text: str) -> str:
    """Return the words with nothing between them, so that punctuation makes no difference."""
    return "".join(split_words(text))


def word_set(text: str) -> frozenset[str]:
    """Return the words of a list that is written with spaces between them."""
    return frozenset(text.split())
