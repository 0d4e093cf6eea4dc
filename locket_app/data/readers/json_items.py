"""Parses JSON or JSONL leniently, and finds the list of items in it, however that is wrapped."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from locket_app.core.errors import InputError
from locket_app.data.readers.chat_exports import is_chat_export
from locket_app.data.readers.conversations import is_conversation
from locket_app.data.readers.headers import (
    MAX_HEADER_LENGTH,
    header_key,
    header_meaning,
    is_known_header,
    parse_name_header,
)
from locket_app.data.readers.limits import MAX_COLUMNS, MAX_JSON_VALUES, check_item_count
from locket_app.data.readers.sheets import note_unread_sheets, resolve_sheet
from locket_app.data.readers.value_patterns import is_full_name, most_match
from locket_app.data.readers.vocabulary import SUBJECT_ROLES, TEXT_FIELDS

# What may stand between top-level values: spaces, commas, marks that editors leave, and comments.
_GAP = re.compile(r"(?:[\s,\ufeff\x1a\x1e\0]++|(?:#|//)[^\n]*+)*+")
# Strings are matched too, so that a comma inside one is left alone.
_STRING_OR_TRAILING_COMMA = re.compile(r'(?s)("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[\]}])')
# Matches up to the comma or opening bracket that is one too many, outside strings and comments.
_TOO_MANY_VALUES = re.compile(
    r'(?s)(?:(?:[^"#/,[{]++|"(?:[^"\\]++|\\.)*+"|[#/][^\n]*+)*+[,[{])'
    f"{{{MAX_JSON_VALUES + 1}}}+"
)
_MAX_WRAPPER_DEPTH = 5
_MAX_SINGLE_ITEM_DEPTH = 1  # a lone object that lies deeper is not taken for the data
_SAMPLE_ITEMS = 10


class _JsonSyntaxError(InputError):
    pass


@dataclass(frozen=True)
class JsonItems:
    """The parsed items of a JSON or JSONL file."""

    values: list[Any] = field(repr=False)
    numbers: list[int]  # each item's position in the file, for messages
    unit: str  # what `numbers` counts: "line" in JSONL, and "item" in JSON
    notes: list[str] = field(default_factory=list)


def read_json_items(text: str, sheet: str | None = None) -> JsonItems:
    """Return the lines of JSONL, or the list in a JSON document that looks most like the data.

    `sheet` chooses among several lists by its path, such as `data.customers`.
    """
    _check_value_count(text)
    try:
        values, line_numbers = _parse_values(text)
    except _JsonSyntaxError:  # files that were edited by hand often have a trailing comma
        values, line_numbers = _parse_values(_remove_trailing_commas(text))
    if len(values) != 1:
        return JsonItems(values, line_numbers, "line")

    lists = _find_item_lists(values[0], path="", depth=0) or {"": values}
    notes = []
    if sheet is not None and "" not in lists:
        chosen = resolve_sheet(sheet, list(lists))
    else:
        chosen = max(lists, key=lambda path: _score_list(lists[path]))
        notes = note_unread_sheets(chosen, list(lists))
    items = lists[chosen]
    may_have_header = bool(items) and isinstance(items[0], list)
    check_item_count(len(items) - 1 if may_have_header else len(items), "items")
    return JsonItems(items, list(range(1, len(items) + 1)), "item", notes)


def _score_list(items: list[Any]) -> tuple[bool, bool, int]:
    """Rank a chat's messages above its participants, and people above other lists."""
    return is_chat_export(items), _has_name_field(items), len(items)


def _check_value_count(text: str) -> None:
    """Count the values before parsing, which can take 100 bytes of memory for each."""
    may_be_too_many = sum(map(text.count, ",[{")) > MAX_JSON_VALUES
    if may_be_too_many and _TOO_MANY_VALUES.match(text):
        raise InputError(
            f"The JSON holds more than {MAX_JSON_VALUES:,} values. "
            "Split it, or leave out the fields that you do not need."
        )


def _remove_trailing_commas(text: str) -> str:
    return _STRING_OR_TRAILING_COMMA.sub(lambda match: match[1] or "", text)


def _parse_values(text: str) -> tuple[list[Any], list[int]]:
    """Return the top-level values, and the line on which each one starts."""
    # Decimal keeps 12.50 as it was written. NaN and Infinity become None.
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=lambda _: None, strict=False)
    values = []
    line_numbers: list[int] = []
    line = 1
    start = 0
    end = 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, ArithmeticError, RecursionError) as error:
            # In JSONL, the parser notices a line that is cut short only in the next one.
            error_line = line if line_numbers else getattr(error, "lineno", line)
            raise _JsonSyntaxError(
                f"Line {error_line} is not valid JSON. Look for a missing bracket, comma or quote, "
                "or for quotes that are not straight double ones."
            ) from None
        values.append(value)
        line_numbers.append(line)
        check_item_count(len(values), "lines")
    return values, line_numbers


def _find_item_lists(value: Any, path: str, depth: int) -> dict[str, list[Any]]:
    """Return each list of items in `value`, by its dotted path. The document's own path is ""."""
    if is_conversation(value):
        return {path: [value]}
    if isinstance(value, list):
        is_list_of_texts = header_key(path).removesuffix("s") in TEXT_FIELDS
        return {path: value} if _holds_rows(value) or is_list_of_texts or not path else {}
    if not isinstance(value, dict) or depth > _MAX_WRAPPER_DEPTH:
        return {}
    if _is_single_item(value):
        return {path: [value]} if depth <= _MAX_SINGLE_ITEM_DEPTH else {}
    if rows := _rows_from_split(value) or _rows_from_columns(value) or _rows_from_keys(value):
        return {path: rows}

    check_item_count(len(value), "items")
    lists = {}
    for key, child in value.items():
        child_path = f"{path}.{key[:MAX_HEADER_LENGTH]}".lstrip(".")
        lists.update(_find_item_lists(child, child_path, depth + 1))
    return lists


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, dict | list)


def _is_single_item(value: dict[str, Any]) -> bool:
    """Return whether an object is one person or document, rather than a wrapper around a list."""
    if len(value) > MAX_COLUMNS:
        return False
    scalar_fields = [key for key, child in value.items() if _is_scalar(child)]
    meanings = set(map(header_meaning, scalar_fields))
    has_name = "person" in meanings
    if "text" in scalar_fields or (has_name and meanings & {"phone", "email", "date_of_birth"}):
        return True
    # A wrapper can have a name or a message too, but then it also holds rows.
    if _holds_rows(value):
        return False
    has_text = any(header_key(key) in TEXT_FIELDS for key in scalar_fields)
    is_flat = len(scalar_fields) == len(value)
    return has_name or (has_text and is_flat)


def _holds_rows(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_rows, value.values())) or bool(_rows_from_keys(value))
    return isinstance(value, list) and not all(map(_is_scalar, value[:_SAMPLE_ITEMS]))


def _has_name_field(items: list[Any]) -> bool:
    """Return whether the first item has a field for its subject's name."""
    if not items or not isinstance(items[0], dict):
        return False
    for key in list(items[0])[:MAX_COLUMNS]:
        name_header = parse_name_header(key)
        if name_header and (not name_header.role or name_header.role in SUBJECT_ROLES):
            return True
    return False


def _first_field(value: dict[str, Any], keys: Collection[str]) -> Any:
    return next((value[key] for key in keys if key in value), None)


def _rows_from_split(value: dict[str, Any]) -> list[Any]:
    """Read `{"columns": [...], "data": [[...]]}`, as pandas and SQL tools write, or return []."""
    headers = _first_field(value, ("columns", "headers", "header"))
    rows = _first_field(value, ("data", "rows", "values"))
    if not isinstance(headers, list) or not isinstance(rows, list):
        return []
    if not rows or not isinstance(rows[0], list):
        return []
    names = [header.get("name") if isinstance(header, dict) else header for header in headers]
    return [names, *rows]


def _rows_from_columns(value: dict[str, Any]) -> list[Any]:
    """Read an object with one list, or one object by row index, for each column, or return []."""
    children = list(value.values())
    if not 1 < len(children) <= MAX_COLUMNS or any(map(_is_scalar, children)):
        return []
    columns = [list(child.values()) if isinstance(child, dict) else child for child in children]
    lengths = set(map(len, columns))
    row_indices = {tuple(child) for child in children if isinstance(child, dict)}
    if len(lengths) > 1 or len(row_indices) > 1 or not any(map(is_known_header, value)):
        return []
    if not all(_is_scalar(cell) for column in columns for cell in column):
        return []
    check_item_count(len(columns[0]), "rows")
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]


def _rows_from_keys(value: dict[str, Any]) -> list[Any]:
    """Read an object with one entry for each id or name, or return []. Its keys become a column."""
    keys = list(value)
    rows = list(value.values())
    keys_are_names = most_match(keys, is_full_name) and not any(
        map(is_known_header, keys[:MAX_COLUMNS])
    )
    if keys_are_names and all(map(_is_scalar, rows)):
        return [{"name": key, "value": row} for key, row in value.items()]
    if not rows or not all(isinstance(row, dict) for row in rows):
        return []
    rows_share_fields = any(not rows[0].keys().isdisjoint(row) for row in rows[1:_SAMPLE_ITEMS])
    keys_are_ids = keys[0][-1:].isdigit()
    if not (rows_share_fields or keys_are_names or keys_are_ids):
        return []
    check_item_count(len(rows), "items")

    keys_count_rows = keys == [str(index) for index in range(len(keys))]
    if keys_count_rows or all(_repeats_key(key, row) for key, row in value.items()):
        return rows  # the keys add nothing
    key_header = "name" if keys_are_names and not _has_name_field(rows) else "id"
    if any(key_header in row for row in rows):
        key_header = "key"
    return [{key_header: key} | row for key, row in value.items()]


def _repeats_key(key: str, row: dict[str, Any]) -> bool:
    return any(str(cell) == key for cell in row.values())
