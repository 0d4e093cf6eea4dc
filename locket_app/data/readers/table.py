"""Finds the table in a grid of cells: its header and data rows, without titles or footers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from locket_app.core.formatting import format_positions
from locket_app.core.tables import HEADER_SEARCH_ROWS, Row
from locket_app.data.readers.cells import to_single_line
from locket_app.data.readers.header_rows import find_header_rows
from locket_app.data.readers.headers import (
    MAX_HEADER_LENGTH,
    find_header,
    number_duplicates,
    unknown_column_error,
)
from locket_app.data.readers.limits import (
    MAX_COLUMNS,
    MAX_ITEMS,
    check_column_count,
    check_item_count,
)
from locket_app.data.readers.value_patterns import AMOUNT, is_full_name, value_meaning

_MAX_ROWS = MAX_ITEMS + 2 * HEADER_SEARCH_ROWS  # leaves room for titles and footers
_MIN_FOOTER_SENTENCE_SPACES = 5

_HORIZONTAL_RULE = re.compile(r"[\s|+:]*+[-=_]{3}[-=_\s|+:]*+")  # as under a Markdown header
_TOTAL_LABEL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|totale|average|count):?")
_FOOTER_START = re.compile(
    r"(?i)[#*©]|\(?\d+ (rows?|records?|entries)\b|page \d|(total|generated|exported|printed|"
    r"created|report|source|notes?|end of|confidential|copyright|last updated)\b"
)


@dataclass(frozen=True)
class Table:
    """A table by columns, with its cells as they were written."""

    columns: dict[str, list[str]] = field(repr=False)  # by header; one cell for each row
    row_numbers: list[int]  # each row's position in the file, for messages
    unit: str  # what `row_numbers` counts: "line", "row" or "item"
    notes: list[str] = field(default_factory=list)
    header_is_doubtful: bool = False  # the headers may be somebody's values

    @property
    def headers(self) -> list[str]:
        return list(self.columns)

    @property
    def row_count(self) -> int:
        return len(self.row_numbers)

    def drop_columns(self, skip: Sequence[str]) -> "Table":
        """Return the table without the columns that `--skip` names."""
        columns = dict(self.columns)
        for name in skip:
            header = find_header(name, self.headers)
            if header is None:
                raise unknown_column_error("--skip", name, self.headers)
            columns.pop(header, None)
        return replace(self, columns=columns)

    def hide_doubtful_headers(self) -> "Table":
        """Return the table with numbered columns, if its headers may be somebody's values."""
        if not self.header_is_doubtful:
            return self
        numbered = enumerate(self.columns.values(), start=1)
        return replace(self, columns={f"column {number}": cells for number, cells in numbered})


def collect_filled_rows(rows: Iterable[Row[str]]) -> list[Row[str]]:
    """Return the non-empty rows without their trailing empty cells, and stop at the size limits."""
    filled_rows = []
    for row in rows:
        filled_indices = [index for index, cell in enumerate(row.cells) if cell.strip()]
        if not filled_indices:
            continue
        last_index = filled_indices[-1]
        check_column_count(len(filled_indices))
        check_column_count(last_index - MAX_COLUMNS)  # as many columns again may be empty
        filled_rows.append(Row(row.number, row.cells[: last_index + 1]))
        if len(filled_rows) > _MAX_ROWS:
            check_item_count(len(filled_rows), "rows")
    return filled_rows


def find_table(rows: Sequence[Row[str]], unit: str, header_row: int | None) -> Table:
    """Return the table in non-empty `rows`. Without `header_row`, guess where the header is."""
    rows = [row for row in rows if not _is_horizontal_rule(row)]
    if not rows:
        return Table({}, [], unit)
    header = find_header_rows(rows, unit, header_row)
    data_rows, dropped_numbers = _separate_data_rows(rows[header.first_data_index :], header.cells)
    check_item_count(len(data_rows), "rows")

    notes = list(header.notes)
    if dropped_numbers:
        notes.append(
            "Left out as totals, footers or repeated headers: "
            f"{format_positions(unit, dropped_numbers)}."
        )
    too_wide = [row.number for row in data_rows if len(row.cells) > len(header.cells)]
    if header.cells and too_wide:
        notes.append(
            "There are more cells than headers in "
            f"{format_positions(unit, too_wide)}. If values have "
            "slipped into the wrong columns, put quotes around those that hold a separator."
        )
    row_numbers = [row.number for row in data_rows]
    columns = _to_columns(header.cells, data_rows)
    return Table(columns, row_numbers, unit, notes, header.is_doubtful)


def _filled_cells(row: Row[str]) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _is_horizontal_rule(row: Row[str]) -> bool:
    return all(_HORIZONTAL_RULE.fullmatch(cell) for cell in row.cells if cell)


def _separate_data_rows(
    rows: Sequence[Row[str]], header: Sequence[str]
) -> tuple[list[Row[str]], list[int]]:
    """Return the data rows, and the numbers of the totals, footers and repeated headers."""
    # Without a header of several columns, a footer cannot be told from data.
    has_columns = len(header) > 1
    end = len(rows)
    while has_columns and end > 1 and _is_footer(rows[end - 1]):
        end -= 1

    header_labels = [to_single_line(cell).lower() for cell in header]
    data_rows = []
    dropped_numbers = []
    for row in rows[:end]:
        if _repeats_header(row, header_labels) or (has_columns and _is_total_or_comment(row)):
            dropped_numbers.append(row.number)
        else:
            data_rows.append(row)
    dropped_numbers += [row.number for row in rows[end:]]
    return data_rows, dropped_numbers


def _repeats_header(row: Row[str], header_labels: Sequence[str]) -> bool:
    if len(row.cells) != len(header_labels):
        return False
    pairs = zip(row.cells, header_labels, strict=True)
    return all(to_single_line(cell).lower() == label for cell, label in pairs)


def _is_total_or_comment(row: Row[str]) -> bool:
    first, *rest = _filled_cells(row)
    if _TOTAL_LABEL.fullmatch(first):
        return all(map(AMOUNT.fullmatch, rest))
    return first.startswith("# ") and len(row.cells) == 1


def _is_footer(row: Row[str]) -> bool:
    first, *rest = _filled_cells(row)
    if len(row.cells) == 1:
        if is_full_name(first) or value_meaning(first) == "email":
            return False
        return bool(_FOOTER_START.match(first)) or first.count(" ") >= _MIN_FOOTER_SENTENCE_SPACES
    is_labelled_value = first.endswith(":") and len(rest) == 1  # such as "Exported:", "2024-01-31"
    return is_labelled_value or _is_total_or_comment(row)


def _to_columns(header: Sequence[str], rows: Sequence[Row[str]]) -> dict[str, list[str]]:
    """Transpose the rows. A column with no header is numbered, or dropped if it holds no data."""
    width = max([len(header), *(len(row.cells) for row in rows)])
    names = []
    columns = []
    for index in range(width):
        name = to_single_line(header[index]).removeprefix("# ") if index < len(header) else ""
        cells = [row.cells[index] if index < len(row.cells) else "" for row in rows]
        if not name or name.startswith("Unnamed: "):  # pandas's name for a column without one
            is_pandas_index = bool(header) and index == 0 and _counts_from_zero(cells)
            if is_pandas_index or not any(map(str.strip, cells)):
                continue
            name = f"column {index + 1}"
        names.append(name[:MAX_HEADER_LENGTH])
        columns.append(cells)
        check_column_count(len(names))
    return dict(zip(number_duplicates(names), columns, strict=True))


def _counts_from_zero(cells: Sequence[str]) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells))
