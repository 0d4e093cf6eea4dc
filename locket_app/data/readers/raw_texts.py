"""Reads a file's texts for the scrubber: all of them, in their order, and not normalised."""

from dataclasses import dataclass, field

from locket_app.core.errors import InputError
from locket_app.core.text_files import replace_surrogates
from locket_app.data.dataset import Document, ReadOptions
from locket_app.data.readers.chat_exports import find_message_headers
from locket_app.data.readers.content import (
    FileContent,
    as_chat_items,
    asks_for_table,
    choose_document_header,
    decode_as_asked,
    drop_skipped,
    note_encoding,
    read_items,
    read_prose,
    read_table,
)
from locket_app.data.readers.conversations import format_transcript, read_turns, rows_as_chats
from locket_app.data.readers.documents import column_to_documents, find_text_header, rows_to_texts
from locket_app.data.readers.extraction import Extractor
from locket_app.data.readers.files import SourceFile
from locket_app.data.readers.formats import TEXT_SUFFIXES
from locket_app.data.readers.garbled_text import TextRepairer
from locket_app.data.readers.headers import find_header
from locket_app.data.readers.json_items import JsonItems
from locket_app.data.readers.json_table import items_to_table
from locket_app.data.readers.table import Table


def read_raw_texts(
    source: SourceFile,
    options: ReadOptions,
    is_only_file: bool,
    extractor: Extractor,
    as_given: bool,
) -> FileContent:
    """Return one document for each item, row or mail, or for the whole of another file.

    With `as_given`, a text that stands in the file is not changed, so that offsets fit it.
    """
    file = decode_as_asked(source, options, is_only_file)
    reader = _TextReader(options, as_given, note_encoding(file))
    is_named_as_text = source.suffix in TEXT_SUFFIXES and not asks_for_table(options)
    if file.format == "json":
        texts = reader.read_items(read_items(file, options))
    elif file.format == "workbook" or (file.format == "delimited" and not is_named_as_text):
        texts = reader.read_table(read_table(file, options, None if as_given else reader.repairer))
    elif file.text and (is_named_as_text or file.format in ("text", "markdown")):
        texts = [file.text]
    else:
        documents, notes = read_prose(
            file, options.encoding, is_only_file=False, extractor=extractor
        )
        texts = [document.text for document in documents]
        reader.notes += notes
    if not as_given:
        texts = list(map(reader.repairer.repair, texts))
    notes = reader.notes + reader.repairer.notes
    return FileContent("documents", documents=list(map(Document, texts)), notes=notes)


@dataclass
class _TextReader:
    """Turns JSON items or a table into texts, and collects the notes on them."""

    options: ReadOptions
    as_given: bool
    notes: list[str]
    repairer: TextRepairer = field(default_factory=TextRepairer)

    def read_items(self, items: JsonItems) -> list[str]:
        options = self.options
        self.notes += items.notes
        name = options.text_field or "text"
        wants_rows = options.kind == "records" or options.subject or find_header(name, options.skip)
        first_item = next(iter(items.values), None)
        is_message = isinstance(first_item, dict) and self._adds_senders(list(first_item))
        # The plain case builds no table, so that no other field can make it fail.
        texts = [item.get(name) if isinstance(item, dict) else item for item in items.values]
        if not wants_rows and not is_message and all(isinstance(text, str) for text in texts):
            return [replace_surrogates(str(text)) for text in texts]
        may_be_chats = options.kind != "records" and options.text_field is None
        if may_be_chats and (chats := as_chat_items(items)):
            return [format_transcript(read_turns(chat)) for chat in chats.values]

        table = items_to_table(items, options.header_row)
        _check_no_item_dropped(items, table)
        has_field = find_text_header(table.headers, options.text_field) == name
        if has_field and not wants_rows and not self._adds_senders(table.headers):
            # In a chat export, a message with only a picture has no text.
            if items.unit == "line" or not find_message_headers(table.headers):
                _check_all_have_field(items, name)
            return table.columns[name]
        return self.read_table(table)

    def read_table(self, table: Table) -> list[str]:
        options = self.options
        self.notes += table.notes
        if table.row_count == 0:
            return []
        header = None if options.kind == "records" else choose_document_header(table, options)
        chats = None
        if options.kind == "conversations":
            chats = rows_as_chats(drop_skipped(table, options.skip))
        if chats:
            return [format_transcript(read_turns(chat)) for chat in chats]
        if header and not self._adds_senders(table.headers):
            return table.columns[header]
        kept = drop_skipped(self.repairer.repair_table(table), options.skip)
        if header is None or header not in kept.columns:
            return rows_to_texts(kept)
        documents, _ = column_to_documents(kept, header)
        return [document.text for document in documents]

    def _adds_senders(self, headers: list[str]) -> bool:
        return not self.as_given and bool(find_message_headers(headers))


def _check_no_item_dropped(items: JsonItems, table: Table) -> None:
    """Refuse a mix of objects and other values, since each item must give one line of output."""
    has_objects = any(isinstance(item, dict) for item in items.values)
    if has_objects and table.row_count < len(items.numbers):
        number = min(set(items.numbers) - set(table.row_numbers))
        raise InputError(
            f'{items.unit.title()} {number} is not an object. Write {{"text": "..."}}.'
        )


def _check_all_have_field(items: JsonItems, name: str) -> None:
    """Refuse an object without the field, whose empty result would pass for a clean text."""
    for number, item in zip(items.numbers, items.values, strict=True):
        if isinstance(item, dict) and name not in item:
            raise InputError(
                f"{items.unit.title()} {number} has no field {name!r}. "
                "Add it, or name another with --text-field."
            )
