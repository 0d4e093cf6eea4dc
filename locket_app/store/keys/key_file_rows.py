"""Finds the rows of a key file in CSV, XLSX, TOML or JSON. `key_file` validates their values.

No error here quotes the file, because any part of it may be a key. No row is repaired either,
because a wrong repair would enrol a wrong key.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile, islice
from pathlib import PurePath
from typing import Any, Literal

from locket_app.core.errors import InputError
from locket_app.core.redaction import might_hold_key
from locket_app.core.tables import (
    HEADER_SEARCH_ROWS,
    ZIP_SIGNATURE,
    OpenQuoteError,
    Row,
    find_separator,
    open_delimited,
    open_workbook,
    sheet_rows,
)
from locket_app.core.text_files import decode_config_text, parse_toml, strip_code_fence

# A position is a line in a table, and an entry in JSON and TOML, whose parsers keep no lines.
PositionUnit = Literal["line", "entry"]

_MAX_UNPACKED_BYTES = 20_000_000
_MAX_ROWS = 20_000
_MAX_SHEET_COLUMNS = 50
_MAX_TITLE_WORD_LENGTH = 15
# The accepted spellings of each column's header, the most preferred first.
_HEADER_SPELLINGS = {
    "name": ("name", "keyname", "label"),
    "adapter": ("adapter", "adaptor", "adaptername"),
    "secret": ("secret", "secretkey", "keysecret", "apikey", "token", "key"),
}
_TOML_KEY_TABLE = re.compile(r'(?im)^[^\S\n]*+\[\[ *+"?keys?"? *+\]\]')
_JSON_START = re.compile(r'\s*+(\{\s*+"|\[\s*+["{\]])')
_JSON_VALUE_START = re.compile(r"[^\s\ufeff]")
_KEY_LIKE = re.compile(r"[0-9A-Za-z]{20}|[0-9a-f-]{32}")


@dataclass(frozen=True)
class KeyRow:
    """One key of a key file, with its values as they were written."""

    number: int  # counted from 1, in `unit`s
    cells: Mapping[str, object] = field(repr=False)  # by column: name, adapter, secret
    problem: str | None = None  # what is wrong with the row's layout
    unit: PositionUnit = "line"


def read_key_rows(content: bytes, file_name: str) -> list[KeyRow]:
    """Detect a key file's format from its content and name, and return its rows."""
    if content.startswith(ZIP_SIGNATURE):
        return _read_workbook(content)
    text = decode_config_text(content).rstrip("\x1a\0")  # DOS's end-of-file mark, and padding
    if "\0" in text:
        raise InputError("The key file is not text. Save it as CSV, XLSX, TOML, JSON or UTF-8.")
    text = strip_code_fence(text)
    suffix = PurePath(file_name).suffix.lower()
    if suffix == ".toml" or _TOML_KEY_TABLE.search(text):
        return _read_documents([parse_toml(text, "The key file")])
    if suffix in (".json", ".jsonl") or _JSON_START.match(text):
        return _read_documents(list(_parse_json(text)))
    return _read_delimited(text)


def _find_columns(labels: Iterable[object]) -> dict[str, int]:
    """Return the index in `labels` of each column that is there, ignoring case and punctuation."""
    normalized = [re.sub(r"[\W_]", "", str(label)).lower() for label in labels]
    columns = {}
    for column, spellings in _HEADER_SPELLINGS.items():
        present = [spelling for spelling in spellings if spelling in normalized]
        if present:
            columns[column] = normalized.index(present[0])
    return columns


# JSON and TOML


def _parse_json(text: str) -> Iterator[object]:
    """Yield each top-level value: one for a JSON file, and one per line for JSONL."""
    decoder = json.JSONDecoder()
    end = 0
    while start := _JSON_VALUE_START.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"The key file is not valid JSON at line {getattr(error, 'lineno', 1)}. Write a "
                'list of {"name": "...", "adapter": "...", "secret": "..."}, with straight quotes.'
            ) from None
        yield document


def _read_documents(documents: Sequence[object]) -> list[KeyRow]:
    entries = [entry for document in documents for entry in _list_entries(document)]
    if len(entries) > _MAX_ROWS:
        raise InputError(f"The key file has more than {_MAX_ROWS:,} entries. Split it.")
    return [_read_entry(number, entry) for number, entry in enumerate(entries, start=1)]


def _list_entries(document: object) -> list[object]:
    """Return the entries of a document: a list, a table with a list named `key`, or one key."""
    if not isinstance(document, dict):
        return _as_list(document)
    key_lists = [
        _as_list(value)
        for label, value in document.items()
        if label.strip().lower() in ("key", "keys") and isinstance(value, list | dict)
    ]
    if len(key_lists) > 1:
        raise InputError("The key file has several lists of keys. Spell `key` alike in all.")
    if key_lists:
        return key_lists[0]
    return [document] if document else []


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _read_entry(number: int, entry: object) -> KeyRow:
    if isinstance(entry, str):
        return KeyRow(number, {"secret": entry}, unit="entry")
    if not isinstance(entry, dict):
        problem = "this is not a key. Give it a name, an adapter and a secret"
        return KeyRow(number, {}, problem, unit="entry")
    values = list(entry.values())
    cells = {column: values[index] for column, index in _find_columns(entry).items()}
    return KeyRow(number, cells, unit="entry")


# CSV and XLSX


def _read_delimited(text: str) -> list[KeyRow]:
    separator, text = find_separator(text, lambda cells: len(_header_columns(cells)))
    try:
        with open_delimited(text, separator) as all_rows:
            filled_rows = (row for row in all_rows if _filled_cells(row.cells))
            rows = list(islice(filled_rows, _MAX_ROWS + 1))
    except OpenQuoteError as error:
        raise _open_quote_error(error.line) from None
    # Two stray quotes are valid CSV, but they take the keys between them into one cell.
    for row in rows:
        later_lines = [cell.partition("\n")[2] for cell in row.cells]
        if any(map(_contains_key, later_lines)):
            raise _open_quote_error(row.number)
    return _read_table(rows)


def _open_quote_error(line: int) -> InputError:
    return InputError(
        f"The key file cannot be read from line {line}. Look for a quote that is not closed."
    )


def _read_workbook(content: bytes) -> list[KeyRow]:
    """Read the only sheet that has a header, or else the only one that is not empty."""
    with open_workbook(content, _MAX_UNPACKED_BYTES, "Copy the keys into a new one.") as sheets:
        tables = [rows for rows in map(_read_sheet, sheets) if rows]
    with_header = [rows for rows in tables if any(_header_columns(row.cells) for row in rows)]
    candidates = with_header or tables
    if len(candidates) > 1:
        raise InputError("Several sheets of the workbook could hold the keys. Keep one of them.")
    return _read_table(candidates[0]) if candidates else []


def _read_sheet(sheet: Any) -> list[Row[object]]:
    """Return the non-empty rows. Values keep their types, so a key stored as a number shows."""
    rows = []
    for row in sheet_rows(sheet, width=_MAX_SHEET_COLUMNS):
        values = [cell.value for cell in row.cells]
        if _filled_cells(values):
            rows.append(Row(row.number, values))
        if len(rows) > _MAX_ROWS:
            raise InputError("The workbook has too many rows. Copy the keys into a new one.")
    return rows


def _read_table(rows: Sequence[Row[Any]]) -> list[KeyRow]:
    if len(rows) > _MAX_ROWS:
        raise InputError(f"The key file has more than {_MAX_ROWS:,} rows. Split it.")
    candidates = [_header_columns(row.cells) for row in rows[:HEADER_SEARCH_ROWS]]
    if not any(candidates):
        return _read_headerless(rows)
    columns = max(candidates, key=len)  # a title can look like a header of one column
    header_index = candidates.index(columns)

    problem = "it looks like a key, but is above the header. Move it, or remove it"
    misplaced = [
        KeyRow(row.number, {}, problem)
        for row in rows[:header_index]
        if not _is_comment(row.cells) and any(map(_contains_key, row.cells))
    ]
    header_width = len(rows[header_index].cells)
    return [*misplaced, *_read_body(rows[header_index + 1 :], columns, header_width)]


def _read_body(
    rows: Sequence[Row[Any]], columns: Mapping[str, int], header_width: int
) -> Iterator[KeyRow]:
    """Yield the rows below the header, except comments and repeats of the header."""
    for row in rows:
        cells = {
            column: row.cells[index] for column, index in columns.items() if index < len(row.cells)
        }
        is_note = _is_comment(row.cells) and (len(columns) == 1 or not cells.get("secret"))
        if is_note or _header_columns(row.cells) == columns:
            continue
        problem = None
        if _filled_cells(row.cells[header_width:]):
            problem = "it has more cells than the header. Put quotes around a name with a separator"
        elif _is_comment(row.cells):
            problem = "it begins with #, as if it were to be left out. Remove the line, or the #"
        yield KeyRow(row.number, cells, problem)


def _read_headerless(rows: Sequence[Row[Any]]) -> list[KeyRow]:
    """Read one key per line, after any title."""
    uncommented = (row for row in rows if not _is_comment(row.cells))
    key_rows = []
    for row in dropwhile(_is_title, uncommented):
        cells = _filled_cells(row.cells)
        if len(cells) > 1:
            raise InputError(
                f"Line {row.number} has several cells, but there is no header. "
                "Put the header name,adapter,secret above the keys, or write one key per line."
            )
        key_rows.append(KeyRow(row.number, {"secret": cells[0]}))
    return key_rows


def _header_columns(cells: Sequence[object]) -> dict[str, int]:
    """Return the index of each column if the cells are a header, and nothing otherwise."""
    columns = _find_columns(cells)
    is_note = len(columns) == 1 and _is_comment(cells)  # such as "# API key"
    return columns if "secret" in columns and not is_note else {}


def _filled_cells(cells: Sequence[object]) -> list[object]:
    return [cell for cell in cells if cell is not None and str(cell).strip()]


def _contains_key(cell: object) -> bool:
    text = str(cell)
    return bool(_KEY_LIKE.search(text)) or might_hold_key(text)


def _is_comment(cells: Sequence[object]) -> bool:
    return str(cells[0]).lstrip().startswith("#")


def _is_title(row: Row[Any]) -> bool:
    """Return whether the row is several ordinary words.

    A single word is a weak key, and a key with a space in it is a damaged key. Both must be
    reported, so neither may pass for a title.
    """
    text = " ".join(map(str, _filled_cells(row.cells)))
    words = re.findall(r"[^\W_]+", text)
    return " " in text.strip() and all(map(_is_ordinary_word, words))


def _is_ordinary_word(word: str) -> bool:
    if len(word) > _MAX_TITLE_WORD_LENGTH:
        return False
    return len(word) == 1 or word.isdigit() or word.isupper() or word[1:].islower()
