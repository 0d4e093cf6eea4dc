"""Lays JSON items out as a table. A nested field becomes a column such as `contact.phone`."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_positions
from locket_app.core.tables import Row
from locket_app.core.text_files import replace_surrogates
from locket_app.data.readers.cells import to_single_line
from locket_app.data.readers.headers import (
    MAX_HEADER_LENGTH,
    header_key,
    header_meaning,
    is_known_header,
    parse_name_header,
)
from locket_app.data.readers.json_items import JsonItems
from locket_app.data.readers.limits import check_column_count
from locket_app.data.readers.table import Table, collect_filled_rows, find_table
from locket_app.data.readers.vocabulary import CONTAINERS, LABEL_KEYS, VALUE_KEYS

_MAX_DEPTH = 20
_CACHED_KEYS = 4096  # every item repeats the same few keys
_SPELLINGS_PER_COLUMN = 2  # such as `email` and `Email`, which count as one towards the limit


def items_to_table(items: JsonItems, header_row: int | None) -> Table:
    """Return a table with one row for each item.

    If any item is an object, the objects are the rows and their fields are the columns. Otherwise
    a list is a row of cells, and plain texts become a single column named `text`.
    """
    numbered_items = list(zip(items.numbers, items.values, strict=True))
    objects = [(number, item) for number, item in numbered_items if isinstance(item, dict)]
    if not objects and any(isinstance(item, list) for item in items.values):
        rows = (Row(number, _list_to_cells(item)) for number, item in numbered_items)
        return find_table(collect_filled_rows(rows), items.unit, header_row)
    if not objects:
        objects = [(number, {"text": item}) for number, item in numbered_items]

    row_numbers = [number for number, _ in objects]
    kept_numbers = set(row_numbers)
    dropped = [number for number, item in numbered_items if item and number not in kept_numbers]
    notes = []
    if dropped:
        notes.append(
            f"Left out, because an object was expected: {format_positions(items.unit, dropped)}."
        )
    columns = _objects_to_columns([item for _, item in objects])
    return Table(columns, row_numbers, items.unit, notes)


def _flatten(value: Any, path: str = "", depth: int = 0) -> dict[str, str]:
    """Return the texts in a JSON value by their dotted paths. A list's values share one path."""
    if depth > _MAX_DEPTH:
        raise InputError(f"The JSON is nested more than {_MAX_DEPTH} levels deep. Flatten it.")
    if isinstance(value, dict):
        children = [(_child_path(path, key), child) for key, child in value.items()]
    elif isinstance(value, list):
        children = _list_children(value, path)
    else:
        text = "" if value is None else str(value)
        return {path: text if text.isascii() else replace_surrogates(text)}

    texts_by_path: dict[str, list[str]] = {}
    for child_path, child in children:
        for leaf_path, text in _flatten(child, child_path, depth + 1).items():
            texts_by_path.setdefault(leaf_path, []).append(text)
    flat = {}
    for leaf_path, texts in texts_by_path.items():
        # Commas join a list of plain values, and semicolons join one field of a list of objects.
        separator = ", " if leaf_path == path else "; "
        if leaf_path == path and _name_part(path) in ("first", "middle", "last"):
            separator = " "  # the words of one name
        flat[leaf_path] = separator.join(filter(None, texts))
    return flat


def _list_children(values: list[Any], path: str) -> list[tuple[str, Any]]:
    """Return a list's values with their paths. Most have the list's own."""
    if not any(isinstance(value, dict) for value in values):
        return [(path, value) for value in values]
    if _name_part(path.rpartition(".")[2]) == "full":
        # One person's several names, such as a maiden name, must not run together.
        official = next((value for value in values if _is_official(value)), values[0])
        others = [(f"{path} alias", value) for value in values if value is not official]
        return [(path, official), *others]
    if _meaning(path) != "other":  # "phones" already says what its values are
        return [(path, value) for value in values]
    return [child for value in values for child in _name_by_label(value, path)]


def _is_official(name: Any) -> bool:
    return isinstance(name, dict) and "official" in name.values()


def _name_by_label(entry: Any, path: str) -> list[tuple[str, Any]]:
    """Give `{"type": "phone", "value": ...}` the column `phone`.

    Headers count as public, so only a usual column name becomes one. "HIV test" stays a value.
    """
    if not isinstance(entry, dict):
        return [(path, entry)]
    value_key = next((key for key in entry if _key(key) in VALUE_KEYS), None)
    label_keys = (key for key in entry if _key(key) in LABEL_KEYS and isinstance(entry[key], str))
    label_key = next((key for key in label_keys if is_known_header(entry[key])), None)
    if value_key is None:
        return [(path, entry)]
    if label_key is None:
        # Beside `fields.first_name`, `fields.name` would pass for the person's name.
        renamed = {"name": "label"} if _key(path) in CONTAINERS and "label" not in entry else {}
        return [(path, {renamed.get(key, key): child for key, child in entry.items()})]
    rest = {key: child for key, child in entry.items() if key not in (label_key, value_key)}
    labelled_path = _child_path(path, entry[label_key])
    return [(labelled_path, entry[value_key]), (labelled_path, rest)]


_key = lru_cache(_CACHED_KEYS)(header_key)
_meaning = lru_cache(_CACHED_KEYS)(header_meaning)


@lru_cache(_CACHED_KEYS)
def _name_part(path: str) -> str | None:
    """Return the part of a name that the path holds. "customer" alone holds more than a name."""
    name_header = parse_name_header(path)
    return name_header.part if name_header and name_header.role != header_key(path) else None


def _child_path(path: str, key: str) -> str:
    child_path = f"{path}.{key}" if path else key
    return child_path[:MAX_HEADER_LENGTH]


def _list_to_cells(item: Any) -> list[str]:
    cells = item if isinstance(item, list) else [item]
    return ["; ".join(_flatten(cell).values()) for cell in cells]


def _objects_to_columns(objects: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """Return the cells by header. Items that spell one field differently share its column."""
    headers: list[str] = []  # in the table's order
    columns: dict[str, list[str]] = {}
    header_by_path: dict[str, str] = {}
    for index, item in enumerate(objects):
        row = _flatten(item)
        previous_header = None
        for path, text in row.items():
            if path not in header_by_path:
                earlier_headers = headers if index > 0 else []
                header_by_path[path] = _choose_header(path, earlier_headers, row)
                check_column_count(len(header_by_path) // _SPELLINGS_PER_COLUMN)
            header = header_by_path[path]
            if header not in columns:
                # Items leave out their empty fields, so a new one goes after its neighbour.
                position = headers.index(previous_header) + 1 if previous_header else 0
                headers.insert(position, header)
                columns[header] = [""] * len(objects)
                check_column_count(len(columns))
            if text:
                columns[header][index] = text
            previous_header = header
    return {header: columns[header] for header in headers}


def _choose_header(path: str, earlier_headers: Sequence[str], row_paths: Collection[str]) -> str:
    """Return the header for a field that has not been seen with this spelling.

    `Email` joins an earlier item's `email` column, unless this row has both fields.
    """
    header = to_single_line(replace_surrogates(path)) or "value"
    key = header_key(header)
    for earlier in earlier_headers:
        if earlier not in row_paths and header_key(earlier) == key:
            return earlier
    return header
