"""Splits delimited text and XLSX workbooks into numbered rows, for data files and key files.

It neither interprets nor repairs a row, and its errors quote nothing from the file.
"""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from locket_app.core.errors import InputError
from locket_app.core.xml_archive import MAX_CELLS_IN_ROW, ArchiveLimitError, XmlArchive

if TYPE_CHECKING:
    from locket_app.core.xlsx import Sheet, SheetCell

HEADER_SEARCH_ROWS = 50  # a header is looked for in this many non-empty rows
ZIP_SIGNATURE = b"PK\x03\x04"  # an XLSX workbook is a ZIP archive
COMMON_SEPARATORS = ",;\t|"
SEPARATOR_DECLARATION = re.compile(r'(?i)"?sep=(.)"?[,;\t]*+(?=[\r\n])')  # Excel's first line

_RARE_SEPARATORS = "^~:\x1f"  # accepted only if they reveal at least two known headers
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 2 * HEADER_SEARCH_ROWS
_MAX_ROWS = 2**20  # as in Excel. A run of blank lines counts as one row
_FIELD_LIMIT_LOCK = threading.Lock()

Cell = TypeVar("Cell")
# Returns how many of a row's cells are column names that the caller knows.
HeaderCounter = Callable[[Sequence[str]], int]


class Row(NamedTuple, Generic[Cell]):
    """One row of a table."""

    number: int  # counted from 1, as the user's editor or spreadsheet shows it
    cells: list[Cell]
    source_line: str | None = None  # in delimited text, if the row takes a single line


class SeparatorScore(NamedTuple):
    """How well a separator splits a text. Scores compare field by field, and higher is better."""

    known_headers: int = 0  # in the row that has the most
    regular_fraction: float = 0.0  # of the rows, how many have `width` cells
    width: int = 0  # the header's number of cells, or without a header the commonest number


class OpenQuoteError(InputError):
    """A quoted cell is not closed, so it would swallow the rows after it."""

    def __init__(self, line: int) -> None:
        super().__init__(
            f"A quote in line {line} is not closed. Close it, or double a quote inside a cell."
        )
        self.line = line


def find_separator(text: str, count_headers: HeaderCounter) -> tuple[str, str]:
    """Return the separator that a `sep=` line declares or that scores best, and the table's text.

    A `sep=` line is left empty in the text, so that the other lines keep their numbers.
    """
    if declaration := SEPARATOR_DECLARATION.match(text):
        separator = declaration[1]
        if separator in '"\r':
            raise InputError("The sep= line names a separator that cannot be one. Remove the line.")
        return separator, text[declaration.end() :]
    separator = max(
        COMMON_SEPARATORS + _RARE_SEPARATORS,
        key=lambda candidate: score_separator(text, candidate, count_headers),
    )
    return separator, text


def score_separator(text: str, separator: str, count_headers: HeaderCounter) -> SeparatorScore:
    """Score a separator on the start of the text.

    Known headers count first, because a title above a short table can mislead a score that goes by
    regularity alone.
    """
    sample = io.StringIO(text[:_SAMPLE_CHARACTERS], newline="")
    rows = list(islice(filter(any, _csv_reader(sample, separator)), _SAMPLE_ROWS))
    splits_nothing = all(len(row) == 1 for row in rows)
    if not rows or (splits_nothing and separator != ","):  # a single column is read as CSV
        return SeparatorScore()

    header_counts = [count_headers(row) for row in rows[:HEADER_SEARCH_ROWS]]
    known_headers = max(header_counts)
    if separator in _RARE_SEPARATORS and known_headers < 2:
        return SeparatorScore()
    if known_headers == 0:
        width, row_count = Counter(map(len, rows)).most_common(1)[0]
        return SeparatorScore(0, row_count / len(rows) if width > 1 else 0.0, width)

    header, *body = rows[header_counts.index(known_headers) :]
    regular_rows = sum(len(row) == len(header) for row in body)
    return SeparatorScore(known_headers, regular_rows / max(len(body), 1), len(header))


@contextmanager
def open_delimited(text: str, separator: str) -> Iterator[Iterator[Row[str]]]:
    """Provide the rows of delimited text. Read them inside the block.

    A run of lines with nothing but spaces and separators becomes one row without cells. Reading
    raises an OpenQuoteError when it comes to a quote that is not closed.
    """
    # A cell can hold a whole document, and the csv module has one limit for the whole process.
    with _FIELD_LIMIT_LOCK:
        previous_limit = csv.field_size_limit()
        csv.field_size_limit(previous_limit + len(text))
        try:
            yield _delimited_rows(text, separator)
        finally:
            csv.field_size_limit(previous_limit)


def split_line(line: str, separator: str) -> list[str]:
    return next(_csv_reader([line], separator))


def _csv_reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _delimited_rows(text: str, separator: str) -> Iterator[Row[str]]:
    text += "\n\n"  # so that a quote that is left open in the last line spans two lines as well
    row_pattern = _compile_row_pattern(separator)
    number = 1
    position = 0
    for _ in range(_MAX_ROWS + 1):
        match = row_pattern.match(text, position)
        if match is None:
            raise InputError(
                f"Line {number} has more than {MAX_CELLS_IN_ROW:,} cells. "
                "Save the table with the columns that you need."
            )
        source = match[0]
        line_count = source.count("\n") + source.count("\r") - source.count("\r\n")
        if match["blank"]:
            yield Row(number, [])
        elif line_count == 1:
            yield Row(number, split_line(source, separator), source)
        else:
            _check_quotes(source, separator, number)
            yield Row(number, split_line(source, separator))
        number += line_count
        position = match.end()
        if position == len(text):
            return
    raise InputError(f"There are more than {_MAX_ROWS:,} rows. Split the file.")


def _compile_row_pattern(separator: str) -> re.Pattern[str]:
    """Return a pattern for blank lines, or for a row that is not too wide.

    It ends a row where the csv module does, but counts the cells without making them.
    """
    escaped = re.escape(separator)
    cell = rf' *+(?:"(?:[^"]++|"")*+"?+)?+[^\r\n{escaped}]*+'
    blank_lines = rf"(?P<blank>[\s{escaped}]*[\r\n])"
    row = rf"{cell}(?:{escaped}{cell}){{0,{MAX_CELLS_IN_ROW - 1}}}+(?:\r\n?|\n|\Z)"
    return re.compile(f"{blank_lines}|{row}")


def _check_quotes(source: str, separator: str, number: int) -> None:
    """Parse a row of several lines strictly, since the lenient parser accepts open quotes."""
    # Spaces after a closing quote are harmless, but the strict parser would refuse them.
    trimmed = re.sub('" ++', '"', source)
    try:
        list(_csv_reader([trimmed], separator, strict=True))
    except csv.Error:
        raise OpenQuoteError(number) from None


@contextmanager
def open_workbook(
    content: bytes,
    max_unpacked_bytes: int,
    size_advice: str,
    *,
    max_tags: int = 500_000,
    max_characters: int = 1_000_000,
) -> Iterator[list["Sheet"]]:
    """Provide a workbook's sheets. They are parsed lazily, so read them inside the block.

    `size_advice` ends the error for a workbook that is too large. `max_tags` limits its XML tags,
    and also its cells. The default limits suit a file that anyone may upload.
    """
    from locket_app.core.xlsx import Workbook  # here, because openpyxl is slow to import

    try:
        archive = XmlArchive(content, max_unpacked_bytes, max_tags)
        yield Workbook(archive, max_cells=max_tags, max_characters=max_characters).sheets
    except InputError:
        raise
    except ArchiveLimitError as error:
        raise InputError(f"The workbook is too large: {error}. {size_advice}") from None
    except Exception:  # a damaged workbook fails in many ways
        raise InputError("The workbook cannot be read. Save it again, as XLSX or CSV.") from None


def sheet_rows(sheet: "Sheet", width: int, *, pad: bool = True) -> Iterator[Row["SheetCell"]]:
    """Yield the rows that have a value, cut to `width` cells and by default padded to as many."""
    from locket_app.core.xlsx import EMPTY_CELL

    for number, cells in sheet.workbook.iter_rows(sheet, width):
        if pad:
            cells += [EMPTY_CELL] * (width - len(cells))
        yield Row(number, cells)
