"""Normalises cells, so that a table reads alike however it was saved, and finds binary columns."""

import re
from collections.abc import Sequence

from locket_app.core.unicode import normalize_unicode
from locket_app.data.readers.headers import header_meaning, header_words
from locket_app.data.readers.placeholders import is_made_up_identifier, is_null, says_unknown
from locket_app.data.readers.value_patterns import most_match, value_meaning

_NAMES_LIKE_NULL_MARKERS = ("Null", "Na", "Nan", "Nat", "Nil")
_MAX_REGION_CODE_LENGTH = 5

_INVISIBLE_CHARACTER = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
)
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;]*+m|\0")
# ="007" and '007 are two ways to stop Excel from converting a value.
_EXCEL_TEXT_ESCAPE = re.compile(r"""="([^"]*)"|'([\d+=@-][^']*)""")
_DATE_AT_MIDNIGHT = re.compile(
    r"(\w[\w ,./-]{4,18}\d)[T ](?:0?0:00(?::00)?(?:\.0+)?(?:Z|\+00:?00)?|12:00:00 AM)"
)
# Marks between the values of one cell that no ordinary text has.
_LIST_SEPARATOR = re.compile(r" ::: | \|\| |;#")
_LINE_BREAK_OR_BAR = re.compile(r"[\r\n|]+")
_WHOLE_NUMBER = re.compile(r"-?\d+(\.0)?")

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_UNDECODED_BYTE = re.compile(r"[\x7f-\x9f\ufffd]")
# How databases and programming languages print bytes: data URLs, placeholders, hex and literals.
_BLOB_START = re.compile(
    r"(?i:data:[\w/+.-]*;base64,|[\[(<](?:blob|binary)|(?:0x|\\x)[0-9a-f]{16})|b['\"].{0,40}\\x"
    r"|(?:\\x[0-9a-fA-F]{2}){4}|(?:[0-9a-fA-F]{2} ){16}|[0-9a-fA-F]{40}|System\.Byte\[\]"
)
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?:[\w+/-]{60,}+\s*+)*+[\w+/-]*+={0,2}", re.ASCII)
_BINARY_SAMPLE_CHARACTERS = 1000
_MAX_CONTROL_FRACTION = 0.04
_MAX_UNDECODED_FRACTION = 0.25
_MIN_BASE64_LENGTH = 40
_MIN_PADDED_BASE64_LENGTH = 16


def strip_terminal_codes(text: str) -> str:
    """Remove ANSI colour codes, and the zero bytes that fixed-width exports pad with."""
    return _TERMINAL_CODE.sub("", text)


def to_single_line(cell: str) -> str:
    """Return the cell in NFC, with single spaces and without invisible characters."""
    if not (cell.isascii() and cell.isprintable()):
        visible = _INVISIBLE_CHARACTER.sub("", strip_terminal_codes(cell))
        cell = normalize_unicode("NFC", visible)
    return " ".join(cell.split())


def normalize_column(header: str, cells: Sequence[str]) -> list[str]:
    """Return a column's normalised values, with "" for each cell that stands for no value."""
    meaning = header_meaning(header)
    if meaning in ("email", "phone"):
        cells = [_separate_contacts(cell) for cell in cells]
    values = [_strip_export_artifacts(to_single_line(cell)) for cell in cells]
    if meaning in ("email", "phone", "date_of_birth"):
        values = ["" if is_made_up_identifier(value) else value for value in values]
    elif meaning == "id":  # 0 and 1111111 can be real ids
        values = ["" if says_unknown(value) else value for value in values]
    nulls = set(filter(is_null, set(values)))
    real_values = [value for value in values if value not in nulls]
    literal_markers = _markers_meant_literally(header, real_values)
    values = ["" if value in nulls and value not in literal_markers else value for value in values]
    # pandas writes 12 as 12.0 in a column with gaps. That is undone only for a whole column,
    # because beside 250.1, the value 250.0 is a code.
    if all(map(_WHOLE_NUMBER.fullmatch, real_values)):
        return [value.removesuffix(".0") for value in values]
    if all(value.lower() in ("true", "false") for value in real_values):
        return [value.lower() for value in values]
    return values


def is_binary_column(cells: Sequence[str]) -> bool:
    """Return whether many of the cells hold bytes, whether raw, in hex or in Base64."""
    filled = [cell for cell in cells if not is_null(cell.strip())]
    return most_match(filled, _is_binary_cell, min_fraction=0.4)


def _separate_contacts(cell: str) -> str:
    """Put semicolons between phone numbers or e-mail addresses that have a line each."""
    pieces = _LINE_BREAK_OR_BAR.split(cell)
    if len(pieces) > 1 and all(value_meaning(piece.strip()) for piece in pieces):
        return "; ".join(map(str.strip, pieces))
    return cell


def _strip_export_artifacts(value: str) -> str:
    """Remove Excel's escape for text or a date's time 00:00, and separate a list with "; "."""
    if len(pieces := _LIST_SEPARATOR.split(value)) > 1:
        return "; ".join(filter(None, pieces))
    if escaped := _EXCEL_TEXT_ESCAPE.fullmatch(value):
        return escaped[1] or escaped[2] or ""
    if ":" in value and (timestamp := _DATE_AT_MIDNIGHT.fullmatch(value)):
        return timestamp[1]
    return value


def _markers_meant_literally(header: str, real_values: Sequence[str]) -> tuple[str, ...]:
    """Return the null markers that are real values in this column, such as the surname Null."""
    meaning = header_meaning(header)
    if meaning == "person":
        is_in_capitals = len(real_values) > 1 and all(map(str.isupper, real_values))
        if is_in_capitals and "middle" not in header.lower():  # initials are always capitals
            return (*_NAMES_LIKE_NULL_MARKERS, "NULL")
        return _NAMES_LIKE_NULL_MARKERS
    if meaning == "country" or {"region", "continent"}.intersection(header_words(header)):
        # Among codes, NA is Namibia or North America.
        return ("NA",) if most_match(real_values, _is_region_code) else ()
    if meaning == "condition":
        return ("None", "none")  # having no allergies is worth knowing
    return ()


def _is_region_code(value: str) -> bool:
    return value.isupper() and len(value) <= _MAX_REGION_CODE_LENGTH


def _is_binary_cell(cell: str) -> bool:
    sample = strip_terminal_codes(cell[:_BINARY_SAMPLE_CHARACTERS]).strip()
    if len(_CONTROL_CHARACTER.findall(sample)) > len(sample) * _MAX_CONTROL_FRACTION:
        return True
    if len(_UNDECODED_BYTE.findall(sample)) > max(len(sample) * _MAX_UNDECODED_FRACTION, 2):
        return True
    if _BLOB_START.match(sample):
        return True
    min_length = _MIN_PADDED_BASE64_LENGTH if sample.endswith("=") else _MIN_BASE64_LENGTH
    return len(sample) >= min_length and bool(_BASE64.fullmatch(sample))
