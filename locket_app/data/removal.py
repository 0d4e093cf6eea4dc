"""Leaves people out of a dataset, and remembers them only by salted digests of their names."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from locket_app.core.errors import InputError
from locket_app.core.unicode import normalize_unicode
from locket_app.data.dataset import Dataset, Record
from locket_app.data.readers.headers import is_someone_elses
from locket_app.store.records.identity import (
    IDENTIFIER_MEANINGS,
    may_stand_for_name,
    split_identifiers,
)


@dataclass(frozen=True)
class RemovedPerson:
    """Recognises a removed person's name without holding it. The fields are stored in manifests."""

    salt: str  # the digest of the dataset that the person was removed from
    words: int  # how many words the name has
    digest: str

    def matches_name(self, words: Sequence[str]) -> bool:
        """Return whether these normalised words, in any order, are the person's name."""
        return len(words) == self.words and _name_digest(self.salt, words) == self.digest

    def is_mentioned_in(self, words: Sequence[str]) -> bool:
        """Return whether any run of these normalised words is the person's name."""
        starts = range(len(words) - self.words + 1)
        return any(self.matches_name(words[start : start + self.words]) for start in starts)


def find_person_to_remove(name: str, dataset: Dataset) -> RemovedPerson:
    """Return the RemovedPerson for a name in the dataset.

    Raise an InputError if the name matches nobody, which may be a typing error, or several records.
    """
    words = _normalized_words(name)
    person = RemovedPerson(dataset.digest, len(words), _name_digest(dataset.digest, words))
    match_count = dataset.count - drop_people(dataset, [person]).count if words else 0
    if match_count == 0:
        raise InputError(
            "Nobody in the data has the name that is to be removed. Write it as the preview does. "
            "If the file lacks them already, retrain with --drop-older-versions instead."
        )
    if match_count > 1 and dataset.kind == "records":
        raise InputError(
            f"{match_count} people have the name that is to be removed. "
            "Add the part in brackets that the preview shows after it."
        )
    return person


def drop_people(dataset: Dataset, removed: Sequence[RemovedPerson]) -> Dataset:
    """Drop the removed people's records, and each cell, document or conversation naming them."""
    if not removed:
        return dataset
    id_headers = _list_identifier_headers(dataset)
    records = [
        _drop_mentions(record, removed)
        for record in dataset.records
        if not _is_removed(record, removed, id_headers)
    ]
    documents = [
        document
        for document in dataset.documents
        if not _mentions_any([document.title, document.text], removed)
    ]
    conversations = [
        conversation
        for conversation in dataset.conversations
        if not _mentions_any([message["content"] for message in conversation], removed)
    ]
    return replace(dataset, records=records, documents=documents, conversations=conversations)


def is_in_dataset(removed: RemovedPerson, dataset: Dataset) -> bool:
    """Return whether the person has a record in the dataset, or is named in one of its texts."""
    if dataset.kind == "records":
        id_headers = _list_identifier_headers(dataset)
        return any(_is_removed(record, [removed], id_headers) for record in dataset.records)
    return drop_people(dataset, [removed]).count < dataset.count


def _drop_mentions(record: Record, removed: Sequence[RemovedPerson]) -> Record:
    values = {
        column: cell for column, cell in record.values.items() if not _mentions_any([cell], removed)
    }
    return replace(record, values=values)


def _list_identifier_headers(dataset: Dataset) -> list[str]:
    return [
        column.name
        for column in dataset.columns
        if column.meaning in IDENTIFIER_MEANINGS and not is_someone_elses(column.name)
    ]


def _is_removed(
    record: Record, removed: Sequence[RemovedPerson], id_headers: Sequence[str]
) -> bool:
    # A person may have been removed as "Ann Lee (Oslo)". Once the other Ann Lee has left the file,
    # the reader adds no qualifier, so each of the record's values is tried as one.
    qualifiers = ("", record.qualifier, *record.values.values())
    names = [_normalized_words(f"{record.name} {qualifier}") for qualifier in qualifiers]
    # They may have had no name then, and so have been removed by an e-mail address or an id.
    for header in id_headers:
        cell = record.values.get(header, "")
        values = filter(may_stand_for_name, split_identifiers(cell))
        names += [_normalized_words(value) for value in values if value]
    return any(person.matches_name(name) for person in removed for name in names)


def _mentions_any(texts: Iterable[str], removed: Sequence[RemovedPerson]) -> bool:
    words = _normalized_words(" ".join(texts))
    return any(person.is_mentioned_in(words) for person in removed)


def _normalized_words(text: str) -> list[str]:
    """Split a text into words, without case, accents or punctuation."""
    unaccented = re.sub(r"[\u0300-\u036f]", "", normalize_unicode("NFKD", text))
    return re.findall(r"[^\W_]+", unaccented.casefold())


def _name_digest(salt: str, words: Sequence[str]) -> str:
    """Hash the words in sorted order, so that "Lee, Ann" matches "Ann Lee"."""
    salted_name = " ".join([salt, *sorted(words)])
    return hashlib.sha256(salted_name.encode(errors="replace")).hexdigest()
