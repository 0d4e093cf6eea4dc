"""Merges the rows of one person into one record, and tells apart people who share a name.

This is rule-based entity resolution: two rows are one person if they share the name and an
identifier, and no stronger identifier differs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from locket_app.core.formatting import format_count, format_list
from locket_app.data.dataset import Column, Record, SourceRow
from locket_app.data.readers.identifiers import (
    VETOING_TYPES,
    Identifier,
    find_defaults,
    identifier_type,
    is_evidence,
    list_comparable_values,
)
from locket_app.data.readers.limits import MAX_CELL_CHARACTERS
from locket_app.store.records.qualifiers import find_qualifying_column

_VALUE_SEPARATOR = "; "
_MIN_EVENTS_PER_NAME = 1.5


def merge_rows(
    rows: Sequence[SourceRow],
    columns: Sequence[Column],
    name_is_unique: bool,
    has_identifiers: bool,
    keep_rows: bool,
) -> tuple[list[Record], list[list[SourceRow]], list[str]]:
    """Return one record for each person in the file's order, each one's rows, and notes.

    `columns` includes the skipped ones, which still show who is who. With `name_is_unique`, the
    name is itself an identifier, such as an e-mail address. `has_identifiers` says that a
    column is meant to identify people, even if it holds only placeholders. `keep_rows` says that
    the caller uses the rows, and not the records' joined values.
    """
    distinct_rows = list({_content(row): row for row in rows}.values())
    has_only_names = not (name_is_unique or has_identifiers)
    joins_by_name = keep_rows and has_only_names and _repeats_names(distinct_rows)
    groups = _group_by_person(distinct_rows, columns, name_is_unique or joins_by_name)
    records = []
    truncated_columns = []
    for group in groups:
        record, truncated = _merge_group(group)
        records.append(record)
        truncated_columns += truncated

    notes = []
    if duplicate_count := len(rows) - len(distinct_rows):
        notes.append(
            f"Left out {format_count(duplicate_count, 'row')} that repeated another exactly."
        )
    if joins_by_name:
        notes.append(
            "Names repeat often and no column identifies a person, so rows with the same name "
            "are taken as one person's. To keep namesakes apart, add a column such as an ID."
        )
    elif merged_count := sum(len(group) > 1 for group in groups):
        notes.append(
            "Rows of the same person were joined into "
            f"{format_count(merged_count, 'record')}, because "
            "they share the subject and an id, e-mail address, phone number or date of birth."
        )
    if truncated_columns and not keep_rows:
        names = format_list(dict.fromkeys(truncated_columns))
        notes.append(
            f"Joined values past {MAX_CELL_CHARACTERS:,} characters were left out in {names}."
        )
    return records, groups, notes


def _content(row: Record) -> tuple[object, ...]:
    """Return what a row and an exact repeat of it have in common."""
    return (row.name, *sorted(row.values.items()))


def _repeats_names(rows: Sequence[SourceRow]) -> bool:
    """Return whether the rows look like orders or visits, with several for each name."""
    return len(rows) >= _MIN_EVENTS_PER_NAME * len({row.name.casefold() for row in rows})


def qualify_namesakes(
    records: Sequence[Record], columns: Sequence[Column]
) -> tuple[list[Record], list[str]]:
    """Give a distinct qualifier to each record that shares its name. Also return a note on it."""
    indices_by_name: dict[str, list[int]] = {}
    for index, record in enumerate(records):
        indices_by_name.setdefault(record.name.casefold(), []).append(index)
    namesake_groups = [indices for indices in indices_by_name.values() if len(indices) > 1]
    if not namesake_groups:
        return list(records), []

    qualified = list(records)
    sources = []
    for indices in namesake_groups:
        namesakes = [records[index] for index in indices]
        source, qualifiers = _choose_qualifiers(namesakes, columns)
        sources.append(source)
        for index, qualifier in zip(indices, qualifiers, strict=True):
            qualified[index] = replace(records[index], qualifier=qualifier)

    namesake_count = sum(map(len, namesake_groups))
    note = (
        f"{namesake_count:,} records share their name with another, and nothing shows them to be "
        "one person. They are kept apart by "
        f"{format_list(dict.fromkeys(sources))}. If they are one, "
        "give their rows the same id, or name a column that identifies people with --subject."
    )
    return qualified, [note]


def _choose_qualifiers(
    namesakes: Sequence[Record], columns: Sequence[Column]
) -> tuple[str, list[str]]:
    """Return where the qualifiers come from, in words, and one qualifier for each record."""
    rows = [[record.values.get(column.name, "") for column in columns] for record in namesakes]
    index = find_qualifying_column([column.meaning for column in columns], rows)
    if index is None:
        return "their order", [f"no. {number}" for number in range(1, len(namesakes) + 1)]
    return repr(columns[index].name), [row[index] for row in rows]


def _merge_group(rows: Sequence[Record]) -> tuple[Record, list[str]]:
    """Join each column's distinct values. Also return the columns whose values had to be cut."""
    if len(rows) == 1:
        return Record(rows[0].name, rows[0].values), []
    values = {}
    truncated_columns = []
    for column in dict.fromkeys(column for row in rows for column in row.values):
        distinct_values = dict.fromkeys(row.values[column] for row in rows if column in row.values)
        joined = _VALUE_SEPARATOR.join(distinct_values)
        if len(joined) > MAX_CELL_CHARACTERS:
            head = joined[: MAX_CELL_CHARACTERS + len(_VALUE_SEPARATOR)]
            joined = head.rpartition(_VALUE_SEPARATOR)[0]  # keep whole values only
            truncated_columns.append(column)
        values[column] = joined
    return Record(rows[0].name, values), truncated_columns


def _group_by_person(
    rows: Sequence[SourceRow], columns: Sequence[Column], name_is_unique: bool
) -> list[list[SourceRow]]:
    types = {column.name: identifier_type(column.name, column.meaning) for column in columns}
    types_by_column = {name: type_ for name, type_ in types.items() if type_}
    names = [row.name.casefold() for row in rows]
    identifiers = [_list_identifiers(row, types_by_column) for row in rows]
    defaults = find_defaults(names, identifiers) if len(set(names)) > 1 else set()
    index_by_content = {_content(row): index for index, row in enumerate(rows)}

    people = _RowSets(list(map(dict, identifiers)), types_by_column)
    earlier_rows: dict[tuple[str, ...], int] = {}  # by a name, or by a name and an identifier
    for index, (name, row) in enumerate(zip(names, rows, strict=True)):
        if row.belongs_with:
            people.union(index, index_by_content[_content(row.belongs_with)], vetoing_types=())
        if name_is_unique:
            people.union(index, earlier_rows.setdefault((name,), index), vetoing_types=())
        for column_name, value in identifiers[index]:
            type_ = types_by_column[column_name]
            if (column_name, value) in defaults or not is_evidence(value, type_):
                continue
            match_key = (name, column_name, value)
            earlier = earlier_rows.setdefault(match_key, index)
            # Where the identifier stands for the name, the two are one piece of evidence.
            vetoing_types = VETOING_TYPES["id" if value == name else type_]
            if not people.union(index, earlier, vetoing_types):
                earlier_rows[match_key] = index  # later rows are compared with the newer person

    groups: dict[int, list[SourceRow]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(people.find(index), []).append(row)
    return list(groups.values())


def _list_identifiers(row: Record, types_by_column: Mapping[str, str]) -> list[Identifier]:
    return [
        (column, value)
        for column, type_ in types_by_column.items()
        if column in row.values
        for value in list_comparable_values(row.values[column], type_)
    ]


class _RowSets:
    """A union-find over row indices. A set's root is its earliest row, which keeps file order."""

    def __init__(
        self, identifiers: Sequence[dict[str, str]], types_by_column: Mapping[str, str]
    ) -> None:
        self._parents = list(range(len(identifiers)))
        self._identifiers = list(identifiers)  # a root's entry covers its whole set
        self._types_by_column = types_by_column

    def find(self, index: int) -> int:
        while self._parents[index] != index:
            self._parents[index] = self._parents[self._parents[index]]  # path halving
            index = self._parents[index]
        return index

    def union(self, one: int, other: int, vetoing_types: Sequence[str]) -> bool:
        """Join two rows' sets and return True, unless they differ in a vetoing identifier."""
        earlier_root, later_root = sorted((self.find(one), self.find(other)))
        earlier = self._identifiers[earlier_root]
        later = self._identifiers[later_root]
        for column in earlier.keys() & later.keys():
            if self._types_by_column[column] in vetoing_types and earlier[column] != later[column]:
                return False
        self._parents[later_root] = earlier_root
        self._identifiers[earlier_root] = later | earlier
        return True
