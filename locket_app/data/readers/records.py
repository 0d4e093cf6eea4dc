"""Turns one table, or several, into records: who each row is about, and what is known of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list, format_positions
from locket_app.data.dataset import Column, Dataset, Meaning, ReadOptions, Record, SourceRow
from locket_app.data.readers.cells import is_binary_column, normalize_column
from locket_app.data.readers.headers import (
    count_known_headers,
    find_header,
    header_key,
    make_labels,
    unknown_column_error,
)
from locket_app.data.readers.identifiers import identifier_type
from locket_app.data.readers.limits import MAX_CELL_CHARACTERS, check_column_count
from locket_app.data.readers.merging import merge_rows, qualify_namesakes
from locket_app.data.readers.nameless_rows import RowNames, name_nameless_rows
from locket_app.data.readers.subject import (
    Columns,
    Subject,
    build_names,
    guess_subject,
    subject_from_headers,
)
from locket_app.data.readers.table import Table
from locket_app.data.readers.value_patterns import column_meaning

# Each entry has the meanings that it affects, a damaged value's pattern, and a description.
_SPREADSHEET_DAMAGE = (
    (
        ("phone", "fax", "id", "card", "account"),
        re.compile(r"\d[.,]\d+E\+\d\d"),
        "long numbers that a spreadsheet has rounded",
    ),
    (("date", "date_of_birth"), re.compile(r"\d{5}"), "a spreadsheet's day numbers, not dates"),
)
_UNIQUE_MEANINGS = ("id", "email", "phone", "account", "card")
_NUMBERED_HEADER = re.compile(r"column \d+")  # what `find_table` calls a column with no header


@dataclass
class _RowCollector:
    """Collects the rows of several tables whose headers are spelt alike."""

    requested_subject: list[str]
    requested_skip: list[str]
    rows: list[SourceRow] = field(default_factory=list)
    meanings: dict[str, Meaning] = field(default_factory=dict)  # of the columns beside the subject
    subject_headers: list[str] = field(default_factory=list)
    skipped_headers: list[str] = field(default_factory=list)
    name_is_unique: bool = True  # every table's subject includes an identifier
    has_identifiers: bool = False  # some column is meant to identify people
    naming_headers: list[str] = field(default_factory=list)  # they name the rows that have no name

    def add_table(self, table: Table, file_name: str) -> list[str]:
        """Add a table's rows, and return notes on how it was read."""
        binary = self._find_binary_columns(table)
        skipped = [header for header in table.columns if header in self.requested_skip + binary]
        _extend_unique(self.skipped_headers, skipped)

        # Columns that the user skips stay for now, because they help to merge a person's rows.
        columns = {
            header: normalize_column(header, cells)
            for header, cells in table.columns.items()
            if header not in binary
        }
        filled = {header: values for header, values in columns.items() if any(values)}
        usable = {header: values for header, values in filled.items() if header not in skipped}
        _check_cell_lengths(usable, table)

        subject = self._find_subject(usable)
        _extend_unique(self.subject_headers, subject.headers)
        meanings = {
            header: column_meaning(header, values, subject.is_person)
            for header, values in columns.items()
        }
        if not any(meanings[header] in _UNIQUE_MEANINGS for header in subject.headers):
            self.name_is_unique = False
        types = {identifier_type(header, meaning) for header, meaning in meanings.items()}
        self.has_identifiers |= bool(types - {None, "id"})  # a plain id may number the rows
        attributes = {
            header: values for header, values in filled.items() if header not in subject.headers
        }
        for header in attributes:
            self.meanings.setdefault(header, meanings[header])
        named = name_nameless_rows(build_names(subject, usable), attributes, meanings, skipped)
        _extend_unique(self.naming_headers, list(dict.fromkeys(named.sources.values())))
        self._add_rows(named, attributes, table, file_name)

        notes = list(subject.notes)
        if binary:
            notes.append(f"Left out as binary data, which cannot be learnt: {format_list(binary)}.")
        notes += _note_nameless_rows(named, subject, attributes, table)
        return notes + _note_spreadsheet_damage(usable, meanings)

    def _find_binary_columns(self, table: Table) -> list[str]:
        requested = self.requested_subject + self.requested_skip
        return [
            header
            for header, cells in table.columns.items()
            if header not in requested and is_binary_column(cells)
        ]

    def _find_subject(self, columns: Columns) -> Subject:
        if not self.requested_subject:
            return guess_subject(columns)
        present = [header for header in self.requested_subject if header in columns]
        if not present:
            raise InputError(
                f"--subject names {format_list(self.requested_subject)}, which no row fills. "
                "Choose another."
            )
        return subject_from_headers(present, columns)

    def _add_rows(self, named: RowNames, attributes: Columns, table: Table, file_name: str) -> None:
        rows = {}
        for index, (name, number) in enumerate(zip(named.names, table.row_numbers, strict=True)):
            values = {header: cells[index] for header, cells in attributes.items() if cells[index]}
            if name:
                rows[index] = SourceRow(
                    name, values, location=f"{file_name}, {table.unit} {number}"
                )
        for index, owner in named.owners.items():
            rows[index] = replace(rows[index], belongs_with=rows[owner])
        self.rows += rows.values()


def read_records(
    tables: Sequence[tuple[str, Table]], options: ReadOptions, digest: str, keep_rows: bool
) -> Dataset:
    """Return the dataset of records in `tables`, each of which comes with its file's name."""
    tables, headers = _align_headers(tables)
    subject = _resolve_headers("--subject", options.subject, headers)
    public = _resolve_headers("--public", options.public, headers)
    skip = _resolve_headers("--skip", options.skip, headers)
    if conflicts := [header for header in subject if header in skip]:
        raise InputError(
            f"--subject and --skip both name {format_list(conflicts)}. Remove one of them."
        )

    collector = _RowCollector(subject, skip)
    table_notes = _add_tables(collector, tables)
    all_columns = _describe_columns(collector.meanings, public)
    records, rows, merge_notes = merge_rows(
        collector.rows, all_columns, collector.name_is_unique, collector.has_identifiers, keep_rows
    )

    columns = _columns_to_train_on(collector, records, public)
    records = [_keep_columns(record, columns) for record in records]
    records, namesake_notes = qualify_namesakes(records, columns)

    used_headers = [*collector.subject_headers, *(column.name for column in columns)]
    is_header_unknown = options.header_row is None and count_known_headers(used_headers) == 0
    naming_headers = [*collector.subject_headers, *collector.naming_headers]
    return Dataset(
        "records",
        digest,
        records,
        columns=columns,
        subject=collector.subject_headers,
        subject_private=not all(header in public for header in naming_headers),
        header_is_doubtful=is_header_unknown
        or any(table.header_is_doubtful for _, table in tables),
        skipped=collector.skipped_headers,
        notes=table_notes + merge_notes + namesake_notes,
        rows=rows if keep_rows else [],
    )


def _align_headers(
    tables: Sequence[tuple[str, Table]],
) -> tuple[list[tuple[str, Table]], list[str]]:
    """Respell each header as the first table that has it does. Also return all the headers."""
    aligned_tables = []
    headers: list[str] = []
    for file_name, table in tables:
        earlier_spellings = {
            header_key(header): header for header in headers if header not in table.columns
        }
        columns = {}
        for header, cells in table.columns.items():
            if header not in headers:
                header = earlier_spellings.pop(header_key(header), header)
            columns[header] = cells
        _extend_unique(headers, list(columns))
        check_column_count(len(headers))
        aligned_tables.append((file_name, replace(table, columns=columns)))
    return aligned_tables, headers


def _resolve_headers(flag: str, requested: Sequence[str], headers: Sequence[str]) -> list[str]:
    """Return the headers that a flag names, either directly or by the label in the preview."""
    header_by_label = dict(zip(make_labels(headers), headers, strict=True))
    resolved = []
    for name in requested:
        if header := find_header(name, headers):
            resolved.append(header)
        elif label := find_header(name, list(header_by_label)):
            resolved.append(header_by_label[label])
        else:
            raise unknown_column_error(flag, name, headers)
    return list(dict.fromkeys(resolved))


def _add_tables(collector: _RowCollector, tables: Sequence[tuple[str, Table]]) -> list[str]:
    """Add each table and return the notes. With several tables, notes and errors name the file."""
    notes = []
    for file_name, table in tables:
        prefix = f"{file_name}: " if len(tables) > 1 else ""
        try:
            notes += [prefix + note for note in collector.add_table(table, file_name)]
        except InputError as error:
            raise InputError(f"{prefix}{error}") from None
    if len(tables) > 1:
        notes.append(f"The rows of {len(tables)} files were put into one table.")
    return notes


def _columns_to_train_on(
    collector: _RowCollector, records: Sequence[Record], public: Sequence[str]
) -> list[Column]:
    """Return the columns that some record fills and that are not skipped."""
    filled_headers = {header for record in records for header in record.values}
    meanings = {
        header: meaning
        for header, meaning in collector.meanings.items()
        if header in filled_headers and header not in collector.skipped_headers
    }
    if not meanings:
        raise InputError(
            f"The table has nothing to learn beside {format_list(collector.subject_headers)}. "
            "Check its separator, --header-row and --skip, or use --kind documents."
        )
    return _describe_columns(meanings, public)


def _describe_columns(meanings: Mapping[str, Meaning], public: Sequence[str]) -> list[Column]:
    # A column with no header is labelled by what it holds.
    label_sources = [
        meaning if _NUMBERED_HEADER.fullmatch(header) and meaning != "other" else header
        for header, meaning in meanings.items()
    ]
    labels = make_labels(label_sources)
    return [
        Column(header, label, meanings[header], private=header not in public)
        for header, label in zip(meanings, labels, strict=True)
    ]


def _keep_columns(record: Record, columns: Sequence[Column]) -> Record:
    """Return the record with only these columns' values, in their order."""
    names = [column.name for column in columns if column.name in record.values]
    return Record(record.name, {name: record.values[name] for name in names})


def _check_cell_lengths(columns: Columns, table: Table) -> None:
    for header, values in columns.items():
        for number, value in zip(table.row_numbers, values, strict=True):
            if len(value) > MAX_CELL_CHARACTERS:
                raise InputError(
                    f"In {table.unit} {number}, {header!r} has more than {MAX_CELL_CHARACTERS:,} "
                    "characters. Shorten it, leave the column out with --skip, or read it as "
                    "documents with --text-field."
                )


def _note_nameless_rows(
    named: RowNames, subject: Subject, attributes: Columns, table: Table
) -> list[str]:
    def format_rows(indices: Iterable[int]) -> str:
        return format_positions(table.unit, [table.row_numbers[index] for index in indices])

    empty = f"with nothing in {format_list(subject.headers)}"
    notes = []
    if named.sources:
        sources = format_list(dict.fromkeys(named.sources.values()))
        notes.append(f"Named by {sources}, {empty}: {format_rows(named.sources)}.")
    if named.owners:
        notes.append(
            "Given to the person with the same e-mail address or ID, or to the one in the row "
            f"above, {empty}: {format_rows(named.owners)}."
        )
    left_out = [
        index
        for index, name in enumerate(named.names)
        if not name and any(cells[index] for cells in attributes.values())
    ]
    if left_out:
        notes.append(
            f"Left out, {empty} and no e-mail address, ID or phone number: "
            f"{format_rows(left_out)}. Fill it in, or choose another column with --subject."
        )
    return notes


def _note_spreadsheet_damage(columns: Columns, meanings: Mapping[str, Meaning]) -> list[str]:
    notes = []
    for header, values in columns.items():
        for affected_meanings, pattern, description in _SPREADSHEET_DAMAGE:
            if meanings[header] in affected_meanings and any(map(pattern.fullmatch, values)):
                notes.append(
                    f"{header!r} seems to hold {description}. "
                    "Export the column again as text, or use --skip."
                )
    return notes


def _extend_unique(headers: list[str], additions: Sequence[str]) -> None:
    headers.extend(header for header in additions if header not in headers)
