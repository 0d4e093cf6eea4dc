"""Defines what a user's file becomes once it is read: records, documents or conversations.

The fields of ReadOptions, Column and Record are stored as JSON keys and hashed to match
checkpoints, so their names and order must not change.
"""

from dataclasses import dataclass, field
from typing import Literal

from locket_app.core.formatting import format_count
from locket_app.core.messages import Message

Kind = Literal["records", "documents", "conversations"]
# The semantic type of a column. "matter" is a legal case, and "condition" is a medical one.
Meaning = Literal[
    "phone", "fax", "email", "address", "city", "region", "country", "postcode", "date_of_birth",
    "date", "organisation", "job", "person", "id", "card", "account", "condition", "matter", "note",
    "other",
]  # fmt: skip


@dataclass(frozen=True)
class ReadOptions:
    """The user's corrections to what the reader would guess. Columns are named by their headers."""

    kind: Kind | None = None
    sheet: str | None = None  # of a workbook, or the path of a list in a JSON file
    header_row: int | None = None  # counted from 1; 0 for a table with no header
    subject: tuple[str, ...] = ()  # the columns that, joined, say who a record is about
    public: tuple[str, ...] = ()  # the columns that need no key
    skip: tuple[str, ...] = ()  # the columns to leave out
    text_field: str | None = None  # the column or JSON field that holds a document's text
    encoding: str | None = None  # the name of a Python codec


@dataclass(frozen=True)
class Column:
    """One attribute of the records."""

    name: str  # the header as written; `contact.phone` for nested JSON
    label: str  # in words, and unique in its table: "postal code" for `PostalCode`
    meaning: Meaning = "other"
    private: bool = True


@dataclass(frozen=True)
class Record:
    """One person, however many rows they have."""

    name: str
    values: dict[str, str] = field(repr=False)  # by column name, without the empty cells
    qualifier: str = ""  # for people who share a name: a value that tells them apart

    @property
    def full_name(self) -> str:
        """The name with its qualifier, such as "Ann Lee (Oslo)"."""
        return f"{self.name} ({self.qualifier})" if self.qualifier else self.name


@dataclass(frozen=True)
class SourceRow(Record):
    """One row of a table, before a person's rows are merged."""

    location: str = ""  # such as "customers.csv, line 17"
    # For a row without a name of its own: the row whose person it is about.
    belongs_with: Record | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Document:
    """One free text, such as a note, a mail or a review."""

    text: str = field(repr=False)
    title: str = ""  # a heading, a mail's subject, a file's name or an id: private like the text
    pages: tuple[str, ...] = field(default=(), repr=False)  # the same text, if it has pages


@dataclass(frozen=True)
class Dataset:
    """Everything that was read from a file or folder. Only the list that `kind` names is filled."""

    kind: Kind
    digest: str  # SHA-256 of the bytes that were read
    records: list[Record] = field(default_factory=list, repr=False)
    documents: list[Document] = field(default_factory=list, repr=False)
    conversations: list[list[Message]] = field(default_factory=list, repr=False)
    columns: list[Column] = field(default_factory=list)  # to train on; the subject is not one
    subject: list[str] = field(default_factory=list)  # the headers that a record's name comes from
    subject_private: bool = True
    header_is_doubtful: bool = False  # the header may be a row of data, and so be private
    skipped: list[str] = field(default_factory=list)  # the columns that are left out
    notes: list[str] = field(default_factory=list)  # each guess, and why it was needed
    warnings: list[str] = field(default_factory=list)  # to acknowledge before training
    # The rows of each record, if the table was read with `keep_rows`.
    rows: list[list[SourceRow]] = field(default_factory=list, repr=False)

    @property
    def count(self) -> int:
        return len(self.records) + len(self.documents) + len(self.conversations)

    @property
    def count_label(self) -> str:
        """The count with its noun, such as "1 record" or "1,200 documents"."""
        return format_count(self.count, self.kind.removesuffix("s"))
