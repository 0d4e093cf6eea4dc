"""Turns a dataset into the record store of a retrieval adapter."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_count, format_list
from locket_app.data.dataset import Dataset, Document
from locket_app.data.readers.conversations import format_transcript
from locket_app.data.readers.headers import is_someone_elses
from locket_app.store.records.identity import IDENTIFIER_MEANINGS, fold_name, iter_own_cells
from locket_app.store.records.passages import PAGE_BREAK
from locket_app.store.records.recognition import Digester, Eraser, Match
from locket_app.store.records.record_store import (
    RecordStore,
    StoredColumn,
    StoredDocument,
    StoredRecord,
    StoredRow,
    generate_id,
)

_MAX_LISTED_ROWS = 5
_DOUBTS = {
    Match.NAME_ONLY: (
        "the name of an erased person is all that left out {rows}. If that is someone else, add "
        "something to their name in the file, such as a middle initial."
    ),
    Match.RENAMED: (
        "the identifiers of an erased person, under another name, left out {rows}. If that is "
        "someone else, give them an ID and contact details of their own."
    ),
    Match.NAMESAKE: (
        "the name of an erased person, with other details, is new in {rows}, which is kept. If "
        "that is the same person, erase them again."
    ),
}


class BuiltStore(NamedTuple):
    """A new store, and what the owner should know of it. Neither list names anyone."""

    store: RecordStore
    notes: list[str]
    warnings: list[str]


def build_store(dataset: Dataset, earlier: RecordStore | None = None) -> BuiltStore:
    """Return the store for a dataset that was read with `keep_rows`.

    With the `earlier` version, each record keeps its id, and erased people stay erased.
    """
    columns = [
        StoredColumn(column.name, column.label, column.meaning, is_someone_elses(column.name))
        for column in dataset.columns
    ]
    store = RecordStore(dataset.subject, columns, _list_records(dataset), _list_documents(dataset))
    if earlier is None:
        return BuiltStore(store, [], [])
    if earlier.is_table != store.is_table:
        # A table that is read as documents would pass a view's hidden columns on as text.
        kind = "records" if earlier.is_table else "documents"
        raise InputError(f"This adapter holds {kind}. Lock the new file under another name.")

    ids_by_text = {document.text: document.id for document in earlier.documents}
    documents = [
        entry._replace(id=ids_by_text.pop(entry.text, entry.id)) for entry in store.documents
    ]
    records = _keep_ids(store, earlier)
    store = replace(store, records=records, documents=documents, salt=earlier.salt)
    eraser = Eraser(Digester(earlier.salt), earlier.erasures)
    cleared = eraser.apply(store) if earlier.erasures else store

    noun = dataset.kind.removesuffix("s")
    notes = []
    if erased_count := store.count - cleared.count:
        notes.append(f"Left out {format_count(erased_count, noun)} of people who have been erased.")
    if missing_count := len(earlier.ids - cleared.ids):
        notes.append(
            f"The new version lacks {format_count(missing_count, noun)} that the last one had, "
            "unless renamed or edited. A rollback undoes that. To delete them for good, erase "
            "the people or use --drop-older-versions."
        )
    warnings = list(_iter_doubts(store, earlier, eraser)) if earlier.erasures else []
    return BuiltStore(cleared, notes, warnings)


def _iter_doubts(store: RecordStore, earlier: RecordStore, eraser: Eraser) -> Iterator[str]:
    """Warn of each row that may have been left out, or kept, by mistake."""
    known_ids = earlier.ids
    unmatched = {col.name for col in store.columns if col.meaning not in IDENTIFIER_MEANINGS}
    if unmatched.issuperset(earlier.subject):
        yield (
            "Warning: the names now come from another column than before, so only their "
            "identifiers keep erased people out. Check that they have not returned."
        )
    rows = defaultdict(list)
    for record in store.records:
        match = eraser.match(store, record)
        if match and not (match is Match.NAMESAKE and record.id in known_ids):
            # A job's status is not sealed, and a file's name may be a person's.
            rows[match].append(record.rows[0].location.rpartition(", ")[2])
    for match, warning in _DOUBTS.items():
        if rows[match]:
            yield f"Warning: {warning.format(rows=format_list(rows[match], _MAX_LISTED_ROWS))}"


def _list_records(dataset: Dataset) -> list[StoredRecord]:
    headers = [column.name for column in dataset.columns]
    return [
        StoredRecord(
            generate_id(),
            record.name,
            [
                StoredRow(row.location, [row.values.get(header, "") for header in headers])
                for row in rows
            ],
        )
        for record, rows in zip(dataset.records, dataset.rows, strict=True)
    ]


def _list_documents(dataset: Dataset) -> list[StoredDocument]:
    documents = dataset.documents or [
        Document(format_transcript(turns)) for turns in dataset.conversations
    ]
    noun = dataset.kind.removesuffix("s")
    return [
        StoredDocument(generate_id(), document.title, f"{noun} {number}", _paged_text(document))
        for number, document in enumerate(documents, start=1)
    ]


def _paged_text(document: Document) -> str:
    return f"\n{PAGE_BREAK}".join(document.pages) or document.text


def _keep_ids(store: RecordStore, earlier: RecordStore) -> list[StoredRecord]:
    """Give each record the id of the earlier one that has its name and the most of its cells."""
    records = store.records
    earlier_by_name = defaultdict(list)
    for record in earlier.records:
        earlier_by_name[fold_name(record.name)].append(record)
    indices_by_name = defaultdict(list)
    for index, record in enumerate(records):
        indices_by_name[fold_name(record.name)].append(index)

    ids: dict[int, str] = {}
    for name, indices in indices_by_name.items():
        namesakes = earlier_by_name[name]
        if len(indices) == len(namesakes) == 1:
            ids[indices[0]] = namesakes[0].id
        elif namesakes:
            ids |= _pair_up(
                {index: _list_cells(records[index]) for index in indices},
                {record.id: _list_cells(record) for record in namesakes},
            )

    # A name changes when another column gives it, or when someone who had none gets one.
    changed_names = {record.name for record in records} ^ {old.name for old in earlier.records}

    def identify_one_person(clues: list[str]) -> bool:
        """One clue is too few, unless it served as the name and is more than a row's number."""
        return len(clues) > 1 or (clues[0] in changed_names and not clues[0].isdigit())

    taken = set(ids.values())
    ids |= _pair_up(
        {
            index: _list_clues(store, record)
            for index, record in enumerate(records)
            if index not in ids
        },
        {
            record.id: _list_clues(earlier, record)
            for record in earlier.records
            if record.id not in taken
        },
        is_enough=identify_one_person,
    )
    return [record._replace(id=ids.get(index, record.id)) for index, record in enumerate(records)]


def _pair_up(
    cells_by_index: Mapping[int, set[str]],
    cells_by_earlier_id: Mapping[str, set[str]],
    is_enough: Callable[[list[str]], bool] = bool,
) -> dict[int, str]:
    """Return the earlier id for each index, from the cells that only one earlier record has."""
    holders = defaultdict(list)
    for earlier_id, cells in cells_by_earlier_id.items():
        for cell in cells:
            holders[cell].append(earlier_id)
    shared = defaultdict(list)
    for index, cells in cells_by_index.items():
        for cell in sorted(cells):
            if len(holders[cell]) == 1:
                shared[index, holders[cell][0]].append(cell)

    pairs: dict[int, str] = {}
    taken = set()
    for index, earlier_id in sorted(shared, key=lambda pair: -len(shared[pair])):
        if index not in pairs and earlier_id not in taken and is_enough(shared[index, earlier_id]):
            pairs[index] = earlier_id
            taken.add(earlier_id)
    return pairs


def _list_cells(record: StoredRecord) -> set[str]:
    return {cell for row in record.rows for cell in row.cells if cell}


def _list_clues(store: RecordStore, record: StoredRecord) -> set[str]:
    """Return the person's identifiers and their name, which may be an identifier too."""
    cells = iter_own_cells(store, record, (*IDENTIFIER_MEANINGS, "date_of_birth"))
    return {record.name, *(cell for _, cell in cells)}
