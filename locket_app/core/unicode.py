"""Normalises Unicode text in linear time."""

import re
import unicodedata
from typing import Literal

# Combining marks are neither ASCII nor word characters, but for two half-width Japanese ones.
_RUN_OF_MARKS = re.compile(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){64})")


def normalize_unicode(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """Do what `unicodedata.normalize` does, but to at most 64 combining marks at a time.

    Python sorts a run of marks in quadratic time. No language puts that many on one letter.
    """
    if text.isascii():
        return text
    return "".join(unicodedata.normalize(form, piece) for piece in _RUN_OF_MARKS.split(text))
