"""Takes a person out of a record store, and recognises them when a later export has them again.

An erasure holds salted digests of a person's names and identifiers. No one identifier is trusted
alone: an `id` may number the rows, and a family shares a phone.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache

from locket_app.store.records.identity import (
    IDENTIFIER_MEANINGS,
    fold_value,
    iter_own_cells,
    may_stand_for_name,
    split_name,
)
from locket_app.store.records.mentions import MentionFinder
from locket_app.store.records.record_store import (
    Erasure,
    RecordStore,
    StoredRecord,
    StoredRow,
    generate_id,
)

_BIRTH_DATE = "date_of_birth"  # it supports other evidence, but strangers share it too
_ADDRESS_AS_NAME = "name"  # the meaning of an e-mail address that a table names its people by
_MIN_CLUES = 2
_DIGEST_CHARACTERS = 32


class Match(Enum):
    """How a record compares with an erased person."""

    SAME = auto()  # it has their name and one of their values
    NAME_ONLY = auto()  # it has their name, and nothing shows it to be someone else
    RENAMED = auto()  # it has another name, and their identifiers
    NAMESAKE = auto()  # it has their name, and is someone else


class Digester:
    """Turns a store's records into salted digests. It remembers the texts that it has read."""

    def __init__(self, salt: str) -> None:
        def digest(text: str) -> str:
            return hashlib.sha256(f"{salt} {text}".encode()).hexdigest()[:_DIGEST_CHARACTERS]

        self.digest: Callable[[str], str] = cache(digest)
        self.value = cache(lambda value: digest(fold_value(value)))
        self.name = cache(lambda name: tuple(map(self.digest, split_name(name))))
        self.sorted_name = cache(lambda name: tuple(sorted(self.name(name))))

    def has_any(self, store: RecordStore, record: StoredRecord, keys: set[object]) -> bool:
        """Return whether the sorted name or any cell is among the keys. Few records get further."""
        if self.sorted_name(record.name) in keys or self.value(record.name) in keys:
            return True
        for _, cell in iter_own_cells(store, record, IDENTIFIER_MEANINGS):
            if self.value(cell) in keys or self.sorted_name(cell) in keys:
                return True
        return any(not keys.isdisjoint(map(self.value, row.cells)) for row in record.rows)

    def identifiers(self, store: RecordStore, record: StoredRecord) -> dict[str, str]:
        """Return the meaning of each of a person's identifiers, by its digest."""
        cells = iter_own_cells(store, record, (*IDENTIFIER_MEANINGS, _BIRTH_DATE))
        identifiers = {self.value(cell): meaning for meaning, cell in cells}
        return identifiers | self.name_as_identifier(record.name)

    def name_as_identifier(self, name: str) -> dict[str, str]:
        return {self.value(name): _ADDRESS_AS_NAME} if "@" in name else {}

    def values(self, record: StoredRecord) -> set[str]:
        """Return a digest of each cell, and one of them all.

        The last tells a record from a namesake's that has all the same values and more.
        """
        values = {self.value(cell) for row in record.rows for cell in row.cells if cell}
        return values | {self.digest(" ".join(sorted(values)))}


class Eraser:
    """Applies erasures to the versions of one store."""

    def __init__(self, digester: Digester, erasures: Sequence[Erasure]) -> None:
        self._digester = digester
        self._erasures = erasures
        self._mentions = MentionFinder(erasures, digester.digest)
        self._keys = {key for erasure in erasures for key in _list_keys(erasure)}

    def apply(self, store: RecordStore) -> RecordStore:
        """Return the store without these people's records, nor any cell or document naming them."""
        records = [
            self._clear_mentions(store, record)
            for record in store.records
            if not self.is_erased(store, record)
        ]
        documents = [
            document
            for document in store.documents
            if not any(map(self._mentions.is_mention, (document.title, document.text)))
        ]
        added = [erasure for erasure in self._erasures if erasure not in store.erasures]
        return replace(store, records=records, documents=documents, erasures=store.erasures + added)

    def is_erased(self, store: RecordStore, record: StoredRecord) -> bool:
        return self.match(store, record) not in (None, Match.NAMESAKE)

    def match(self, store: RecordStore, record: StoredRecord) -> Match | None:
        """Return the record's closest match, or None if it resembles no erased person."""
        if not self._digester.has_any(store, record, self._keys):
            return None
        identifiers = self._digester.identifiers(store, record)
        matches = {
            self._compare(erasure, record, identifiers)
            or self._compare_by_identifier(erasure, store, record, identifiers)
            for erasure in self._erasures
        }
        return next((match for match in Match if match in matches), None)

    def _compare(
        self, erasure: Erasure, record: StoredRecord, identifiers: dict[str, str]
    ) -> Match | None:
        name = self._digester.name(record.name)
        shared = erasure.identifiers.keys() & identifiers
        clues = {erasure.identifiers[digest] for digest in shared}
        if sorted(name) not in map(sorted, erasure.names):
            # Someone who marries keeps their first name, where a relative shares the last.
            keeps_first_name = any(words and words[0] in name for words in erasure.names)
            is_enough = len(clues) + keeps_first_name >= _MIN_CLUES and clues != {_BIRTH_DATE}
            is_named_by_clue = _ADDRESS_AS_NAME in clues.union(map(identifiers.get, shared))
            return Match.RENAMED if is_enough or is_named_by_clue else None

        values = self._digester.values(record)
        own_count = len(values.intersection(erasure.values))
        namesake_count = len(values.intersection(erasure.namesake_values))
        if len(clues) < _MIN_CLUES and namesake_count > own_count:
            return Match.NAMESAKE
        differing = set(identifiers.values()) & set(erasure.identifiers.values()) - {_BIRTH_DATE}
        if not clues and "id" in differing and len(differing) >= _MIN_CLUES:
            return Match.NAMESAKE
        return Match.SAME if clues or own_count else Match.NAME_ONLY

    def _compare_by_identifier(
        self,
        erasure: Erasure,
        store: RecordStore,
        record: StoredRecord,
        identifiers: dict[str, str],
    ) -> Match | None:
        """Match a person who is named by an identifier, or who was when they were erased."""
        shared = erasure.identifiers.keys() & identifiers
        erased_names = [tuple(sorted(name)) for name in erasure.names]
        is_named_by_it = self._digester.value(record.name) in shared or any(
            may_stand_for_name(cell) and self._digester.sorted_name(cell) in erased_names
            for _, cell in iter_own_cells(store, record, IDENTIFIER_MEANINGS)
        )
        # An id may number the rows, so another e-mail address or phone shows someone else.
        comparable = set(identifiers.values()) & set(erasure.identifiers.values()) - {"id"}
        is_contradicted = comparable and comparable.isdisjoint(map(identifiers.get, shared))
        return Match.RENAMED if is_named_by_it and not is_contradicted else None

    def _clear_mentions(self, store: RecordStore, record: StoredRecord) -> StoredRecord:
        """Empty the cells that name an erased person, such as a manager or an emergency contact."""
        if not any(any(map(self._mentions.is_mention, row.cells)) for row in record.rows):
            return record
        # A namesake's e-mail address is their own, and so is a phone that a relative has kept.
        own_names = set(self._mentions.find_names(record.name))
        own_contacts = {cell for _, cell in iter_own_cells(store, record, IDENTIFIER_MEANINGS)}

        def clear(cell: str) -> str:
            has_name = not own_names.issuperset(self._mentions.find_names(cell))
            has_contact = cell not in own_contacts and self._mentions.has_contact(cell)
            return "" if has_name or has_contact else cell

        rows = [StoredRow(row.location, list(map(clear, row.cells))) for row in record.rows]
        return record._replace(rows=rows)


def describe_name(digester: Digester, name: str) -> Erasure:
    """Return the erasure of someone who has no record, such as a person in documents."""
    return Erasure(generate_id(), [list(digester.name(name))], digester.name_as_identifier(name))


def describe_record(
    digester: Digester, store: RecordStore, record: StoredRecord, others: Iterable[RecordStore] = ()
) -> Erasure:
    """Return the erasure of a record's person, with what the store's other versions know of them.

    So an earlier name or e-mail address is erased too, and an earlier namesake is spared.
    """
    erasure = _add_records(digester, Erasure(generate_id(), []), store, [record])
    eraser = Eraser(digester, [erasure])
    for other in others:
        found = [entry for entry in other.records if eraser.is_erased(other, entry)]
        own = [entry for entry in found if entry.id == record.id] or [
            entry for entry in found if eraser.match(other, entry) is not Match.NAME_ONLY
        ]
        if own:
            erasure = _add_records(digester, erasure, other, own)
    values, namesake_values = set(erasure.values), set(erasure.namesake_values)
    # Values are kept only to tell namesakes apart.
    return replace(
        erasure,
        values=sorted(values - namesake_values) if namesake_values else [],
        namesake_values=sorted(namesake_values - values),
    )


def _add_records(
    digester: Digester, erasure: Erasure, store: RecordStore, records: Sequence[StoredRecord]
) -> Erasure:
    """Return the erasure with the traits of one person's records in one version."""
    names = dict.fromkeys([*map(tuple, erasure.names), *(digester.name(r.name) for r in records)])
    identifiers: dict[str, str] = {}
    values = set(erasure.values)
    for record in records:
        identifiers |= digester.identifiers(store, record)
        values |= digester.values(record)

    namesake_values = set(erasure.namesake_values)
    own_ids = {record.id for record in records}
    keys = _list_keys(Erasure(erasure.receipt, list(map(list, names)), identifiers))
    for other in store.records:
        if other.id in own_ids or not digester.has_any(store, other, keys):
            continue
        is_namesake = digester.sorted_name(other.name) in keys
        if is_namesake:
            namesake_values |= digester.values(other)
        # What someone else has too identifies nobody.
        for digest in identifiers.keys() & digester.identifiers(store, other):
            if is_namesake or identifiers[digest] != _BIRTH_DATE:
                del identifiers[digest]
    return Erasure(
        erasure.receipt,
        list(map(list, names)),
        erasure.identifiers | identifiers,
        list(values),
        list(namesake_values),
    )


def _list_keys(erasure: Erasure) -> set[object]:
    """Return the sorted names and the identifiers. A record needs one to match the erasure."""
    return {*(tuple(sorted(name)) for name in erasure.names), *erasure.identifiers}
