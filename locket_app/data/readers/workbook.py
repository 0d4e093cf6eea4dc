"""Reads one sheet of an XLSX workbook into rows of text, formatted as Excel shows them."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import islice
from typing import TYPE_CHECKING

from locket_app.core.tables import HEADER_SEARCH_ROWS, Row, open_workbook, sheet_rows
from locket_app.data.readers.headers import count_known_headers
from locket_app.data.readers.limits import MAX_BYTES, MAX_COLUMNS, MAX_XML_TAGS
from locket_app.data.readers.sheets import note_unread_sheets, resolve_sheet
from locket_app.data.readers.table import collect_filled_rows

if TYPE_CHECKING:
    from locket_app.core.xlsx import Sheet, SheetCell

_SIZE_ADVICE = "Save the sheet as CSV, or split it."
_MAX_CELLS_PER_ROW = 3 * MAX_COLUMNS  # more than MAX_COLUMNS, because empty columns do not count
_MIN_SCIENTIFIC_NUMBER = 1e21
_DIGIT_MASK = re.compile(r"[0#() +/-]+")  # a number format such as 00000 or (000) 000-0000
_FORMAT_DECORATION = re.compile(r'\[[^\[\]]*\]|[\\"]')  # conditions, colours and escapes
# Excel writes a control character as _x000D_.
_ESCAPED_CONTROL = re.compile(r"_x00([01][0-9A-F])_")


def read_workbook_rows(content: bytes, sheet_name: str | None) -> tuple[list[Row[str]], list[str]]:
    """Return the rows of the named sheet, or of the one most like a table, and any notes."""
    with open_workbook(
        content, MAX_BYTES, _SIZE_ADVICE, max_tags=MAX_XML_TAGS, max_characters=MAX_BYTES
    ) as worksheets:
        sheets = {sheet.title: sheet for sheet in worksheets}
        if sheet_name is not None:
            sheet = sheets[resolve_sheet(sheet_name, list(sheets))]
            return collect_filled_rows(_text_rows(sheet)), []

        scores = {}
        for name, sheet in sheets.items():
            top_rows = collect_filled_rows(islice(_text_rows(sheet), HEADER_SEARCH_ROWS))
            if top_rows:
                scores[name] = _score_sheet(sheet, top_rows)
        if not scores:
            return [], []
        best = max(scores, key=lambda name: scores[name])
        return collect_filled_rows(_text_rows(sheets[best])), note_unread_sheets(best, list(scores))


def _score_sheet(sheet: "Sheet", top_rows: Sequence[Row[str]]) -> tuple[bool, int, bool]:
    """Score how much a sheet looks like the data, coarsely, so that the first of equals wins."""
    known_headers = max(count_known_headers(row.cells) for row in top_rows)
    has_several_rows = len(top_rows) > 2
    return sheet.is_visible, min(known_headers, 2), has_several_rows


def _text_rows(sheet: "Sheet") -> Iterator[Row[str]]:
    for row in sheet_rows(sheet, _MAX_CELLS_PER_ROW, pad=False):
        cells = [_format_cell(cell) for cell in row.cells]
        if any(cells):
            yield Row(row.number, cells)


def _format_cell(cell: "SheetCell") -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat(sep=" ", timespec="seconds").removesuffix(" 00:00:00")
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _format_number(value, cell.number_format)
    return _ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), str(value))


def _format_number(value: float, number_format: str) -> str:
    """Apply a percentage or a digit mask, which keeps the leading zeros of a postcode or phone."""
    if number_format.endswith("%"):
        return f"{value * 100:.12g}%"
    if value % 1 or abs(value) >= _MIN_SCIENTIFIC_NUMBER:
        return f"{value:.15g}"  # Excel keeps 15 significant digits
    digits = str(int(value))
    if value < 0:
        return digits
    for section in number_format.split(";"):
        mask = _FORMAT_DECORATION.sub("", section)
        padded = digits.zfill(mask.count("0"))
        slot_count = mask.count("0") + mask.count("#")
        if _DIGIT_MASK.fullmatch(mask) and len(padded) == slot_count:
            return re.sub("[0#]", "{}", mask).format(*padded)
    return digits
