"""Reads one file, and decides whether it holds records, documents or conversations."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.core.messages import Message
from locket_app.data.dataset import Document, Kind, ReadOptions
from locket_app.data.readers.cells import normalize_column
from locket_app.data.readers.chat_exports import (
    find_message_headers,
    is_chat_export,
    list_messages,
    split_chat_log,
)
from locket_app.data.readers.conversations import (
    format_transcript,
    is_conversation,
    is_message,
    read_conversations,
    rows_as_chats,
)
from locket_app.data.readers.delimited import looks_like_table, read_delimited_rows
from locket_app.data.readers.documents import (
    column_to_documents,
    conll_to_documents,
    find_prose_header,
    find_text_header,
    lines_to_documents,
    rows_to_texts,
    text_to_document,
)
from locket_app.data.readers.extraction import Extractor
from locket_app.data.readers.files import SourceFile
from locket_app.data.readers.formats import DecodedFile, decode_file
from locket_app.data.readers.garbled_text import TextRepairer
from locket_app.data.readers.headers import find_header, header_meaning, make_labels
from locket_app.data.readers.html_text import html_to_text
from locket_app.data.readers.json_items import JsonItems, read_json_items
from locket_app.data.readers.json_table import items_to_table
from locket_app.data.readers.limits import MAX_CELL_CHARACTERS
from locket_app.data.readers.mail import read_mailbox
from locket_app.data.readers.subject import build_names, find_names_by_header
from locket_app.data.readers.table import Table, find_table
from locket_app.data.readers.value_patterns import could_be_name, meaning_from_values, most_match
from locket_app.data.readers.workbook import read_workbook_rows

_SAMPLE_ITEMS = 100
_SAMPLE_ROWS = 500
_MIN_CONVERSATION_FRACTION = 1 / 3
_PERSONAL_MEANINGS = {"email", "phone", "date_of_birth"}


@dataclass(frozen=True)
class FileContent:
    """What one file holds. Records are still a table, because several files' rows may merge."""

    kind: Kind
    table: Table | None = None
    documents: list[Document] = field(default_factory=list, repr=False)
    conversations: list[list[Message]] = field(default_factory=list, repr=False)
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        row_count = self.table.row_count if self.table else 0
        return row_count + len(self.documents) + len(self.conversations)


def read_content(
    source: SourceFile, options: ReadOptions, is_only_file: bool, extractor: Extractor
) -> FileContent:
    """Read one file.

    Among several files, a text file is always one document. As the only file, it may also be a
    document per line, or a table if the options ask for one.
    """
    file = decode_as_asked(source, options, is_only_file)
    repairer = TextRepairer()
    if file.format == "json":
        content = _classify_items(read_items(file, options), options, repairer)
    elif file.format in ("workbook", "delimited"):
        content = _classify_table(read_table(file, options, repairer), options)
    else:
        documents, notes = read_prose(file, options.encoding, is_only_file, extractor)
        documents = list(map(repairer.repair_document, documents))
        content = FileContent("documents", documents=documents, notes=notes)

    if content.kind == "conversations" and options.kind == "documents":
        documents = [Document(format_transcript(turns)) for turns in content.conversations]
        content = FileContent("documents", documents=documents, notes=content.notes)
    return replace(content, notes=[*note_encoding(file), *repairer.notes, *content.notes])


def decode_as_asked(source: SourceFile, options: ReadOptions, is_only_file: bool) -> DecodedFile:
    """Decode a file. If it is the only one, the options can say that its text is a table."""
    file = decode_file(source, options.encoding)
    if is_only_file and asks_for_table(options) and file.format in ("text", "markdown"):
        return replace(file, format="delimited")
    return file


def asks_for_table(options: ReadOptions) -> bool:
    return options.kind == "records" or options.header_row is not None or bool(options.text_field)


def note_encoding(file: DecodedFile) -> list[str]:
    """Return a note if the encoding is a guess. A mail's parts declare their own encodings."""
    if file.guessed_encoding and file.format != "mail":
        return [_encoding_note([file.guessed_encoding])]
    return []


def read_items(file: DecodedFile, options: ReadOptions) -> JsonItems:
    """Return the items in JSON. Those of a chat export are its messages, as flat objects."""
    items = read_json_items(file.text, options.sheet)
    names_nested_field = "." in (options.text_field or "")
    wants_all_fields = options.kind == "records" or options.subject or names_nested_field
    if wants_all_fields or not is_chat_export(items.values):
        return items
    messages, notes = list_messages(items.values, options.text_field)
    if len(messages) == len(items.values):
        return replace(items, values=messages, notes=items.notes + notes)
    return JsonItems(messages, list(range(1, len(messages) + 1)), "message", items.notes + notes)


def drop_skipped(table: Table, skip: Collection[str]) -> Table:
    """Drop those columns that `--skip` names, by header or by label, and that this table has."""
    labels = make_labels(table.headers) if skip else []
    skipped = [
        header
        for header, label in zip(table.headers, labels, strict=False)
        if any(find_header(name, [header, label]) for name in skip)
    ]
    return table.drop_columns(skipped)


def read_table(file: DecodedFile, options: ReadOptions, repairer: TextRepairer | None) -> Table:
    """Return the table in delimited text or in a workbook."""
    sheet_notes: list[str] = []
    if file.format == "delimited":
        rows = read_delimited_rows(file.text)
    else:
        rows, sheet_notes = read_workbook_rows(file.source.content, options.sheet)
    if repairer:  # before the header is looked for, whose words can be garbled too
        rows = repairer.repair_rows(rows)
    table = find_table(rows, "line" if file.format == "delimited" else "row", options.header_row)
    return replace(table, notes=sheet_notes + table.notes)


def read_prose(
    file: DecodedFile, encoding: str | None, is_only_file: bool, extractor: Extractor
) -> tuple[list[Document], list[str]]:
    """Return the documents in a file that is neither a table nor JSON, and notes on them."""
    if file.format in ("pdf", "word"):
        document, notes = extractor.extract(file)
        return [document], notes
    if file.format == "mail":
        return _read_mail(file.source, encoding)
    if file.format == "conll":
        return conll_to_documents(file.text)
    may_be_split = file.format == "text" and is_only_file
    if may_be_split and (parts := split_chat_log(file.text) or lines_to_documents(file.text)):
        return parts

    text = html_to_text(file.text) if file.format == "html" else file.text
    notes = []
    if file.format == "markdown" and is_only_file and looks_like_table(text):
        notes.append(
            "The file was read as a document, but may be a table. --kind records corrects this."
        )
    return [text_to_document(text, file.source.name)], notes


def as_chat_items(items: JsonItems) -> JsonItems | None:
    """Return the items as one for each conversation, or None if they are not chats."""
    sample = items.values[:_SAMPLE_ITEMS]
    if sample and all(map(is_message, sample)):  # one conversation, with a message on each line
        return replace(items, values=[items.values], numbers=items.numbers[:1])
    conversation_count = sum(map(is_conversation, sample))
    return items if conversation_count > len(sample) * _MIN_CONVERSATION_FRACTION else None


def choose_document_header(table: Table, options: ReadOptions) -> str | None:
    """Return the header of the column whose cells are documents, or None to read whole rows."""
    text_header = find_text_header(table.headers, options.text_field)
    if text_header and (options.text_field is not None or options.kind == "documents"):
        return text_header
    candidate = text_header or find_prose_header(table)
    if candidate is None:
        return None

    if options.kind != "documents":
        is_skipped = any(find_header(name, [candidate]) for name in options.skip)
        if options.subject or is_skipped:
            return None
        is_too_long_for_records = most_match(
            table.columns[candidate], lambda cell: len(cell) > MAX_CELL_CHARACTERS, min_fraction=0.2
        )
        if is_too_long_for_records or (text_header and _holds_messages(table, text_header)):
            return candidate
    return None if _is_about_people(table, ignored_header=candidate) else candidate


def _encoding_note(encodings: Collection[str]) -> str:
    return (
        f"The file's encoding was guessed to be {format_list(sorted(encodings))}. If letters look "
        "wrong, name the right one with --encoding, or save the file as UTF-8."
    )


def _read_mail(source: SourceFile, encoding: str | None) -> tuple[list[Document], list[str]]:
    mailbox = read_mailbox(source.content, encoding)
    notes = []
    if mailbox.guessed_encodings:
        notes.append(_encoding_note(mailbox.guessed_encodings))
    if mailbox.has_attachments:
        notes.append("Attachments were left out.")
    return mailbox.documents, notes


def _classify_items(items: JsonItems, options: ReadOptions, repairer: TextRepairer) -> FileContent:
    may_be_chats = options.kind != "records" and options.text_field is None
    if may_be_chats and (chats := as_chat_items(items)):
        conversations, notes = read_conversations(chats.values, chats.numbers, chats.unit)
        conversations = list(map(repairer.repair_turns, conversations))
        return FileContent("conversations", conversations=conversations, notes=items.notes + notes)
    table = repairer.repair_table(items_to_table(items, options.header_row))
    return _classify_table(replace(table, notes=items.notes + table.notes), options)


def _classify_table(table: Table, options: ReadOptions) -> FileContent:
    """Read a table as conversations, as documents or, failing both, as records."""
    if options.kind == "records" or table.row_count == 0:
        return FileContent("records", table, notes=table.notes)
    is_guessing = options.kind is None and not options.subject and options.text_field is None

    chats = rows_as_chats(drop_skipped(table, options.skip))
    if chats and (options.kind == "conversations" or (is_guessing and not _is_about_people(table))):
        conversations, notes = read_conversations(chats, table.row_numbers, table.unit)
        notes.append(
            f"Each {table.unit} was read as a question and its answer. --kind corrects this."
        )
        return FileContent("conversations", conversations=conversations, notes=table.notes + notes)

    if header := choose_document_header(table, options):
        kept = table.drop_columns(options.skip)
        if header not in kept.columns:
            raise InputError(f"--skip names {header!r}, which holds the text. Remove it there.")
        documents, notes = column_to_documents(kept, header)
        return FileContent("documents", documents=documents, notes=table.notes + notes)

    if options.kind == "documents":
        kept = table.drop_columns(options.skip).hide_doubtful_headers()
        documents = [Document(text) for text in rows_to_texts(kept)]
        return FileContent("documents", documents=documents, notes=table.notes)

    notes = list(table.notes)
    if is_guessing and (text_header := find_text_header(table.headers, text_field=None)):
        notes.append(
            f"The rows are about people, so {text_header!r} is read as one of their values. "
            "To read it as documents, use --text-field."
        )
    return FileContent("records", table, notes=notes)


def _holds_messages(table: Table, text_header: str) -> bool:
    """Return whether the rows are mails, or are messages that name nobody but their senders."""
    senders = find_message_headers(table.headers).get("from")
    if not senders:
        return False
    is_mail = find_header("from", senders) is not None
    return is_mail or not _is_about_people(table.drop_columns(senders), text_header)


def _is_about_people(table: Table, ignored_header: str | None = None) -> bool:
    """Return whether the table has people's contact details, dates of birth or names."""
    columns = {
        header: normalize_column(header, cells[:_SAMPLE_ROWS])
        for header, cells in table.columns.items()
        if header != ignored_header
    }
    meanings = {*map(header_meaning, columns), *map(meaning_from_values, columns.values())}
    if meanings & _PERSONAL_MEANINGS:
        return True
    filled = {header: values for header, values in columns.items() if any(values)}
    subject = find_names_by_header(filled)
    return subject is not None and most_match(build_names(subject, filled), _is_personal_name)


def _is_personal_name(name: str) -> bool:
    """Rule out what else a `name` column holds: a title such as "Case 7", or a user's handle."""
    is_handle = " " not in name and name.islower()
    return could_be_name(name) and not is_handle
