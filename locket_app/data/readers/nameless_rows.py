"""Finds whose a row is when its subject columns are empty."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from locket_app.data.dataset import Meaning
from locket_app.data.readers.headers import is_someone_elses
from locket_app.data.readers.identifiers import identifier_type, is_evidence
from locket_app.data.readers.subject import Columns
from locket_app.data.readers.value_patterns import AMOUNT
from locket_app.store.records.identity import split_identifiers

_STRONG_TYPES = ("email", "personal id")  # enough to say whose a row is, without a name
_MEANINGS_OF_LINE_ITEMS = ("other", "id", "date", "note", "condition")
_MIN_DISTINCT_FRACTION = 0.8
_KEY = re.compile(r"(?=\D*\d)[\w#/-]+")
_MIN_KEY_LENGTH = 4


@dataclass
class RowNames:
    """Each row's name, which is "" only if nothing says whose the row is."""

    names: list[str]
    # For a row that belongs with another, that row's index.
    owners: dict[int, int] = field(default_factory=dict)
    # For a row that is named by an identifier, the identifier's header.
    sources: dict[int, str] = field(default_factory=dict)


def name_nameless_rows(
    names: Sequence[str], columns: Columns, meanings: Mapping[str, Meaning], skipped: Sequence[str]
) -> RowNames:
    """Give each nameless row to the person whose it is, or else name it by an identifier.

    A skipped column still shows whose a row is, but gives no name.
    """
    result = RowNames(list(names))
    if all(names):
        return result
    table = _Table(names, columns, meanings)
    naming_headers = [header for header in table.list_naming_headers() if header not in skipped]
    for index in (index for index, name in enumerate(names) if not name):
        owner = table.find_by_identifier(index)
        if owner is None and index > 0 and result.names[index - 1]:
            above = result.owners.get(index - 1, index - 1)
            owner = above if table.continues(index, above) else None
        if owner is not None:
            result.names[index] = result.names[owner]
            result.owners[index] = owner
            continue
        for header in naming_headers:
            if table.identifies(header, index):
                result.names[index] = split_identifiers(columns[header][index])[0]
                result.sources[index] = header
                break
    return result


def _holds_keys(meaning: Meaning, cells: Sequence[str]) -> bool:
    """Return whether a first column holds ids, under a header that the vocabulary lacks."""
    filled = [cell for cell in cells if cell]
    is_one_length = len(set(map(len, filled))) == 1 and len(filled[0]) >= _MIN_KEY_LENGTH
    return meaning == "other" and is_one_length and all(map(_KEY.fullmatch, filled))


class _Table:
    """A table's identifiers, and the named rows that have each."""

    def __init__(
        self, names: Sequence[str], columns: Columns, meanings: Mapping[str, Meaning]
    ) -> None:
        self._columns = columns
        self._meanings = meanings
        types = {header: identifier_type(header, meanings[header]) for header in columns}
        self._types = {header: type_ for header, type_ in types.items() if type_}
        self._strong = [header for header in self._types if types[header] in _STRONG_TYPES]
        self._ids = [
            header
            for position, (header, cells) in enumerate(columns.items())
            if not is_someone_elses(header)
            and (
                meanings[header] == "id" or (position == 0 and _holds_keys(meanings[header], cells))
            )
        ]
        # By a header and a value: the first row of each name that has the value.
        self._holders: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        named = [index for index, name in enumerate(names) if name]
        for header in {*self._strong, *self._ids}:
            for index in named:
                if value := self._get(header, index):
                    self._holders[header, value].setdefault(names[index].casefold(), index)
        # The first id, such as an order's number, groups rows if its values seldom span people.
        self._key = next(filter(self._is_specific, self._ids[:1]), None)
        self._key_is_always_filled = self._key is not None and all(
            columns[self._key][index] for index in named
        )

    def list_naming_headers(self) -> list[str]:
        """Return the headers whose values can stand for a name, the best first."""

        def list_of_type(type_: str) -> list[str]:
            return [header for header in self._types if self._types[header] == type_]

        ids = [*list_of_type("personal id"), *list_of_type("id"), *filter(None, [self._key])]
        return [*list_of_type("email"), *ids, *list_of_type("phone")]

    def identifies(self, header: str, index: int) -> bool:
        value = self._get(header, index)
        return bool(value) and (self._types.get(header) != "email" or is_evidence(value, "email"))

    def find_by_identifier(self, index: int) -> int | None:
        """Return a row of the one named person who has this row's e-mail address or own id."""
        for header in self._strong:
            holders = self._holders.get((header, self._get(header, index)), {})
            if len(holders) == 1 and self.identifies(header, index):
                (owner,) = holders.values()
                if not self._differ(index, owner, ("personal id", "date_of_birth")):
                    return owner
        return None

    def continues(self, index: int, above: int) -> bool:
        """Return whether the row is a further line of the order, or the visit, above it."""
        if self._key is None or self._differ(index, above, tuple(self._types.values())):
            return False
        if value := self._get(self._key, index):
            return value == self._get(self._key, above)
        # Some exports fill an order's own columns only in its first line.
        filled = {header: cells[index] for header, cells in self._columns.items() if cells[index]}
        is_line_item = all(
            self._meanings[header] in _MEANINGS_OF_LINE_ITEMS and header not in self._types
            for header in filled
        )
        is_total = all(map(AMOUNT.fullmatch, filled.values()))
        return self._key_is_always_filled and is_line_item and not is_total

    def _get(self, header: str, index: int) -> str:
        return self._columns[header][index].casefold()

    def _differ(self, one: int, other: int, types: Sequence[str]) -> bool:
        """Return whether both rows have an identifier of one of these types, and not the same."""
        pairs = (
            (self._get(header, one), self._get(header, other))
            for header, type_ in self._types.items()
            if type_ in types
        )
        return any(first and second and first != second for first, second in pairs)

    def _is_specific(self, header: str) -> bool:
        counts = [len(held) for (column, _), held in self._holders.items() if column == header]
        return counts.count(1) >= _MIN_DISTINCT_FRACTION * len(counts)
