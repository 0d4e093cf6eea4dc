"""Finds a table's header among its top rows, and says how sure that is.

A word such as "Email" can be a survey's answer as well as a header. So a row is judged by the
values below it: "Email" is a header above e-mail addresses, and an answer above "Post" and "Email".
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from statistics import median_high

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_positions
from locket_app.core.tables import HEADER_SEARCH_ROWS, Row
from locket_app.data.readers.headers import (
    MAX_HEADER_LENGTH,
    header_key,
    header_meaning,
    header_words,
    is_known_header,
    parse_name_header,
)
from locket_app.data.readers.person_names import (
    MIN_SCORE_OF_PEOPLE,
    NOT_A_NAME,
    SURELY_A_NAME,
    score_name,
    score_names,
)
from locket_app.data.readers.placeholders import is_null, says_unknown
from locket_app.data.readers.value_patterns import (
    AMOUNT,
    could_be_name,
    is_full_name,
    most_match,
    value_meaning,
)
from locket_app.data.readers.vocabulary import AMBIGUOUS_NAME_PARTS

_WIDTH_SAMPLE_ROWS = 4 * HEADER_SEARCH_ROWS
_ROWS_BELOW = 30  # how many a row is compared with
_MAX_EXTRA_HEADER_ROWS = 4
_MIN_RESTATED_KEY_LENGTH = 2
_VALUE_MEANING_BY_HEADER_MEANING = {"fax": "phone", "date_of_birth": "date"}


@dataclass(frozen=True)
class Header:
    cells: list[str]  # empty if the table has no header
    first_data_index: int
    notes: list[str] = field(default_factory=list)
    is_doubtful: bool = False  # its cells may be somebody's values


class _Candidate:
    """A row that may be a header, with the evidence for and against that."""

    def __init__(self, rows: Sequence[Row[str]], index: int) -> None:
        self.index = index
        self.cells = _strip_cells(rows[index])
        self.filled = {position: cell for position, cell in enumerate(self.cells) if cell}
        self.width = len(self.filled)
        self._next_rows = rows[index + 1 : index + 1 + _ROWS_BELOW]

    @cached_property
    def known(self) -> list[int]:
        """The positions of the usual column names that are not values of their columns too."""
        return [
            position
            for position, cell in self.filled.items()
            if is_known_header(cell) and not self.recurs(position)
        ]

    @cached_property
    def confirmed(self) -> list[int]:
        """The positions of the cells that say what is below them, as "Email" above addresses."""
        return [
            position
            for position, cell in self.filled.items()
            if _describes(cell, self._values_below(position)) and not self.recurs(position)
        ]

    @cached_property
    def contrasting(self) -> list[int]:
        """The positions of the words that stand above numbers, dates or the like."""
        return [
            position
            for position, cell in self.filled.items()
            if not (is_null(cell) or says_unknown(cell) or any(map(str.isdigit, cell[:1])))
            and not _is_figure(cell)
            and most_match(self._values_below(position), _is_figure, min_fraction=0.9)
        ]

    @cached_property
    def could_be_header(self) -> bool:
        cells = list(self.filled.values())
        if not self.confirmed and not self.contrasting and self._is_like_rows_below():
            return False
        if sum(map(is_known_header, cells)) > len(cells) / 2:
            return True
        if any(value_meaning(cell) not in (None, "date") for cell in cells):
            return False
        if any(len(cell) > MAX_HEADER_LENGTH for cell in cells) and not self.confirmed:
            return False
        # Years and dates can head columns, but only beside a header that says what the rows are.
        return not any(map(_is_figure, cells)) or is_known_header(cells[0]) or bool(self.confirmed)

    @property
    def is_surely_header(self) -> bool:
        if not self.known:
            return False
        if self.confirmed:
            return True
        if any(map(self.recurs, self.filled)):
            return False
        has_support = bool(self.contrasting) or len(self.known) >= self.width / 2
        return has_support and self.score_own_names() == NOT_A_NAME

    def recurs(self, position: int) -> bool:
        """Return whether the cell is also a value further down its column."""
        cell = self.filled[position]
        return any(cells[position : position + 1] == [cell] for cells in self._rows_below)

    def score_own_names(self) -> float:
        """Return the best score of a cell that may be a full name, above other full names."""
        scores = (
            score_name(cell)
            for position, cell in self.filled.items()
            if is_full_name(cell)
            and not _is_column_name(cell)
            and most_match(self._values_below(position), is_full_name)
        )
        return max(scores, default=NOT_A_NAME)

    def _is_like_rows_below(self) -> bool:
        """Return whether the row has a person's name, or many of the values of other rows."""
        if sum(map(self.recurs, self.filled)) >= max(2, self.width / 2):
            return True
        return self.score_own_names() == SURELY_A_NAME or any(map(self._starts_name, self.filled))

    def _starts_name(self, position: int) -> bool:
        """Return whether this cell and the next are a first and a last name, above others."""
        pair = slice(position, position + 2)
        cells = self.cells[pair]
        if len(cells) < 2 or any(" " in cell or _is_column_name(cell) for cell in cells):
            return False
        names_below = [" ".join(row[pair]) for row in self._rows_below]
        is_name = score_name(" ".join(cells)) == SURELY_A_NAME
        return is_name and score_names(names_below) >= MIN_SCORE_OF_PEOPLE

    @cached_property
    def _rows_below(self) -> list[list[str]]:
        """The next rows, without repeats of this one."""
        return [cells for cells in map(_strip_cells, self._next_rows) if cells != self.cells]

    def _values_below(self, position: int) -> list[str]:
        """Return a column's values, from far enough down to be past any extra header rows."""
        rows = self._rows_below
        skipped = min(len(rows) // 2, _MAX_EXTRA_HEADER_ROWS)
        values = (cells[position] for cells in rows[skipped:] if position < len(cells))
        return [value for value in values if not is_null(value)]


def find_header_rows(rows: Sequence[Row[str]], unit: str, header_row: int | None) -> Header:
    """Return the header of non-empty `rows`. Without `header_row`, guess where it is."""
    if header_row == 0:
        return Header([], 0)
    if header_row is None:
        return _guess_header(rows, unit)
    for index, row in enumerate(rows):
        if row.number == header_row:
            header = _add_extra_rows(rows, unit, _Candidate(rows, index))
            return Header(header.cells, header.first_data_index, header.notes)
    raise InputError(
        f"--header-row names {unit} {header_row}, which is empty or not in the table. "
        "Count from 1, or give 0 for a table with no header."
    )


def _guess_header(rows: Sequence[Row[str]], unit: str) -> Header:
    first = _find_first_row(rows)
    notes = []
    if first.index > 0:
        title = format_positions(unit, [row.number for row in rows[: first.index]])
        notes.append(f"Left out as a title above the table: {title}. --header-row corrects this.")

    position = f"{unit} {rows[first.index].number}"
    if not first.could_be_header:
        notes.append(
            f"There seems to be no header, because {position} holds values. The columns are "
            "numbered, as with --header-row 0. --header-row corrects this."
        )
        return Header([], first.index, notes)

    header = _add_extra_rows(rows, unit, first)
    is_doubtful = header.is_doubtful or not first.is_surely_header
    if is_doubtful:
        notes.append(
            f"The header was taken from {position}, though it may hold values. "
            "If it is data, use --header-row 0. Until --header-row confirms the header, the "
            "fallback is not trained on its column names."
        )
    return Header(header.cells, header.first_data_index, notes + header.notes, is_doubtful)


def _find_first_row(rows: Sequence[Row[str]]) -> _Candidate:
    """Return the first row that is wider than a title, unless another is clearly the header."""
    widths = [sum(map(bool, _strip_cells(row))) for row in rows[:_WIDTH_SAMPLE_ROWS]]
    usual_width = median_high(widths[len(widths) // 2 :])  # the later half is free of titles
    candidates = [_Candidate(rows, index) for index in range(min(len(rows), HEADER_SEARCH_ROWS))]
    first = next((row for row in candidates if row.width > usual_width / 2), candidates[0])
    rivals = [
        row
        for row in candidates
        if (row.width > 1 or usual_width == 1)
        and (row.known or row.index < first.index)
        and row.could_be_header
    ]
    best = max(rivals, key=lambda row: (len(row.confirmed), len(row.known)), default=first)
    if best.index < first.index:  # a header that leaves many of its cells empty
        may_be_data = not first.could_be_header or first.score_own_names() > NOT_A_NAME
        is_better = len(best.known) > len(first.known) or (may_be_data and not first.confirmed)
        return best if is_better and (best.confirmed or len(best.known) > 1) else first
    is_widest = best.width > max(widths[: best.index], default=0)
    return best if _replaces(best, first, is_widest) else first


def _replaces(later: _Candidate, first: _Candidate, is_widest: bool) -> bool:
    """Return whether a later row is the header, and the table's first row is only a title."""
    if first.could_be_header and first.confirmed:
        completes_first = later.index == first.index + 1 and first.filled.keys() - later.filled
        return len(later.confirmed) > len(first.confirmed) and not completes_first
    if later.confirmed:
        return True
    if first.could_be_header and len(later.known) <= len(first.known):
        return False
    has_only_column_names = len(later.known) == later.width > 1
    return later.is_surely_header and (is_widest or has_only_column_names)


def _add_extra_rows(rows: Sequence[Row[str]], unit: str, first: _Candidate) -> Header:
    """Return the header with the rows below it that hold labels, types or units."""
    cells = first.cells
    end = first.index + 1
    is_doubtful = False
    while end < min(len(rows) - 1, first.index + 1 + _MAX_EXTRA_HEADER_ROWS):
        row = _Candidate(rows, end)
        if not _is_extra_header(row, cells):
            break
        joined = _join_header_rows(cells, row.cells)
        is_doubtful |= joined != cells and not row.is_surely_header
        cells = joined
        end += 1
    extra_numbers = [row.number for row in rows[first.index + 1 : end]]
    notes = []
    if extra_numbers:
        notes.append(f"Read as part of the header: {format_positions(unit, extra_numbers)}.")
    return Header(cells, end, notes, is_doubtful)


def _is_extra_header(row: _Candidate, header: Sequence[str]) -> bool:
    """Weigh the evidence. It takes more of it to leave out a row that may hold a name."""
    if any(map(_is_figure, row.filled.values())):
        return False
    above = dict(enumerate(header))
    restated = {
        position
        for position, cell in row.filled.items()
        if _restates(cell, above.get(position, "")) and not row.recurs(position)
    }
    names = [
        cell
        for position, cell in row.filled.items()
        if parse_name_header(above.get(position, ""))
        and position not in restated
        and not (cell.islower() or _is_column_name(cell))
    ]
    name_score = max(row.score_own_names(), score_name(" ".join(names)), *map(score_name, names))
    evidence = {row.cells[position] for position in {*restated, *row.confirmed, *row.contrasting}}
    if name_score > NOT_A_NAME:
        return name_score < SURELY_A_NAME and len(evidence) >= 3
    if row.confirmed or len(evidence) >= 2:
        return True
    # Under a header that spans columns, or in a row of units, the first cell is empty.
    fills_gaps = any(
        not above.get(position) and not row.recurs(position) for position in row.filled
    )
    return not row.cells[0] and bool(header[0]) and (bool(evidence) or fills_gaps)


def _join_header_rows(upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """Keep the upper cells, apart from those that are empty, span columns, or say less."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    cells = []
    for (top, bottom), (next_top, next_bottom) in zip(pairs, [*pairs[1:], ("", "")], strict=True):
        spans_columns = not next_top and bool(next_bottom)
        says_more = is_known_header(bottom) and not _is_column_name(top)
        takes_bottom = bool(bottom) and (not top or spans_columns or says_more)
        cells.append(bottom if takes_bottom else top)
    return cells


def _strip_cells(row: Row[str]) -> list[str]:
    return [cell.strip() for cell in row.cells]


def _is_figure(cell: str) -> bool:
    """Return whether the cell is a number, a date, an address of some kind or an identifier."""
    return bool(AMOUNT.fullmatch(cell) or value_meaning(cell))


def _is_column_name(cell: str) -> bool:
    return is_known_header(cell) or header_meaning(cell) != "other" or bool(parse_name_header(cell))


def _restates(cell: str, header: str) -> bool:
    """Return whether the cell holds the header's words, as "Start Date (UTC)" holds `startDate`."""
    key = header_key(header)
    return len(key) >= _MIN_RESTATED_KEY_LENGTH and key in header_key(cell)


def _describes(cell: str, values: Sequence[str]) -> bool:
    """Return whether the cell, read as a header, says what most of the values are."""
    if _is_figure(cell):
        return False
    meaning = header_meaning(cell)
    if meaning == "person":
        # "Client" and "Student" are often values, among others of one word.
        name_header = parse_name_header(cell)
        says_name = name_header is not None and name_header.role != header_key(cell)
        if says_name and header_key(cell) not in AMBIGUOUS_NAME_PARTS:
            return most_match(values, could_be_name, min_fraction=0.5)
        return is_known_header(cell) and most_match(values, is_full_name)
    if header_words(cell)[-1:] == ["name"]:  # such as "Your name"
        return most_match(values, is_full_name)
    expected = _VALUE_MEANING_BY_HEADER_MEANING.get(meaning, meaning)
    return meaning != "other" and most_match(values, lambda value: value_meaning(value) == expected)
