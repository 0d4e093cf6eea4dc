"""Chooses the column whose values tell apart people who share a name."""

from collections.abc import Sequence

# The meanings of the columns, the most preferred first.
_PREFERRED = ("city", "organisation", "region", "country", "job", "id", "date_of_birth")
_RANKS = {meaning: rank for rank, meaning in enumerate(_PREFERRED)}
_MAX_QUALIFIER_LENGTH = 40


def find_qualifying_column(meanings: Sequence[str], rows: Sequence[Sequence[str]]) -> int | None:
    """Return the index of the best column in which each row has a short value of its own."""
    ranks = [_RANKS.get(meaning, len(_RANKS)) for meaning in meanings]
    for index in sorted(range(len(meanings)), key=ranks.__getitem__):
        cells = [row[index] for row in rows]
        are_short = all(0 < len(cell) <= _MAX_QUALIFIER_LENGTH for cell in cells)
        if are_short and len({cell.casefold() for cell in cells}) == len(cells):
            return index
    return None
