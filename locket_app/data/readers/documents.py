"""Makes documents from text files, and from a table's text column or rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from locket_app.core.formatting import format_count, format_list
from locket_app.core.text_files import normalize_newlines
from locket_app.core.unicode import normalize_unicode
from locket_app.data.dataset import Document
from locket_app.data.readers.cells import (
    is_binary_column,
    normalize_column,
    strip_terminal_codes,
    to_single_line,
)
from locket_app.data.readers.chat_exports import find_message_headers, format_time
from locket_app.data.readers.headers import find_header, header_key, unknown_column_error
from locket_app.data.readers.limits import MAX_ITEMS, check_item_count
from locket_app.data.readers.mail import mail_to_document
from locket_app.data.readers.placeholders import is_null
from locket_app.data.readers.table import Table
from locket_app.data.readers.value_patterns import is_prose, most_match
from locket_app.data.readers.vocabulary import TEXT_FIELDS

_TITLE_FIELDS = ("title", "subject", "headline", "name", "filename", "id", "path")
_MARKDOWN_HEADING = re.compile(r"(?m)^# ++(\S.*)")
_HEADING_SAMPLE_CHARACTERS = 1000

# When each line of a text file counts as a document of its own.
_MIN_LINE_DOCUMENTS = 20
_MAX_LINE_DOCUMENT_LENGTH = 1000
_MIN_LINES_PER_PARAGRAPH_BREAK = 20
_FILLED_LINE = re.compile(r"\S.*")
_CLASS_LABEL = re.compile(r"\t[^\t]{1,20}$|(?<=\D)[,;]\d$")  # as a sentiment dataset's lines have

# CoNLL-U gives each sentence in a comment, and then one annotated word per line.
_CONLL_TEXT_COMMENT = r"#[^\S\n]*+text[^\S\n]*+="
_CONLL_FIRST_WORD = re.compile(r"(?m)^1\t")
_CONLL_SENTENCE_START = re.compile(rf"(?m)^{_CONLL_TEXT_COMMENT}.*\n(?:#.*\n){{0,9}}1\S*\t")
_CONLL_DOCUMENT_OR_SENTENCE = re.compile(
    rf"(?m)^(?:# newdoc|{_CONLL_TEXT_COMMENT}(?P<sentence>.*))"
)
_CONLL_SAMPLE_CHARACTERS = 5000


def text_to_document(text: str, file_name: str) -> Document:
    """Return a whole file as one document, titled by its Markdown heading or else by its name."""
    heading = _MARKDOWN_HEADING.search(normalize_newlines(text[:_HEADING_SAMPLE_CHARACTERS]))
    return Document(text, heading[1].strip() if heading else file_name)


def lines_to_documents(text: str) -> tuple[list[Document], list[str]] | None:
    """Return a document for each line and a note, or None for paragraphs or wrapped prose."""
    text = normalize_newlines(text).strip()
    line_count = text.count("\n") + 1
    has_paragraphs = text.count("\n\n") > line_count / _MIN_LINES_PER_PARAGRAPH_BREAK
    if line_count < _MIN_LINE_DOCUMENTS or has_paragraphs:
        return None
    lines = [match[0].rstrip() for match in islice(_FILLED_LINE.finditer(text), MAX_ITEMS + 1)]
    has_labels = most_match(lines, _CLASS_LABEL.search, min_fraction=0.8)
    if has_labels:
        lines = [_CLASS_LABEL.sub("", line) for line in lines]
    elif not most_match(lines, _ends_a_sentence, min_fraction=0.7):
        return None
    if not most_match(lines, lambda line: len(line) <= _MAX_LINE_DOCUMENT_LENGTH, min_fraction=0.9):
        return None
    check_item_count(len(lines), "lines")

    about_labels = ", without the label at its end" if has_labels else ""
    note = (
        f"Each line was read as a document, because the lines stand alone{about_labels}. "
        "To keep the file whole, give its name the ending .md."
    )
    return [Document(line) for line in lines], [note]


def looks_like_conll(text: str) -> bool:
    """Return whether the text starts with sentences in CoNLL-U, a format for annotated words."""
    sample = strip_terminal_codes(normalize_newlines(text[:_CONLL_SAMPLE_CHARACTERS]))
    return bool(_CONLL_SENTENCE_START.search(sample))


def conll_to_documents(text: str) -> tuple[list[Document], list[str]]:
    """Return a CoNLL file's documents, or its sentences if it marks no documents, and notes."""
    text = strip_terminal_codes(normalize_newlines(text))
    marks_documents = "# newdoc" in text
    sentence_groups: list[list[str]] = [[]]
    for match in _CONLL_DOCUMENT_OR_SENTENCE.finditer(text):
        sentence = match["sentence"]  # None where a new document starts
        if sentence is None or not marks_documents:
            sentence_groups.append([])
        if sentence:
            sentence_groups[-1].append(sentence.strip())
        check_item_count(len(sentence_groups) - 1, "documents")
    notes = [
        "The file has one annotated word per line (CoNLL). Its sentences were read, not its labels."
    ]
    missing_count = len(_CONLL_FIRST_WORD.findall(text)) - sum(map(len, sentence_groups))
    if missing_count > 0:
        notes.append(f"Left out {format_count(missing_count, 'sentence')} with no `# text =` line.")
    return [Document(" ".join(sentences)) for sentences in sentence_groups if sentences], notes


def find_text_header(headers: Sequence[str], text_field: str | None) -> str | None:
    """Return the header that `--text-field` names, or else one such as "text" or "body"."""
    if text_field is not None:
        if header := find_header(text_field, headers):
            return header
        raise unknown_column_error("--text-field", text_field, headers)
    # Built in reverse, so that the first of two headers with the same key wins.
    by_key = {header_key(header): header for header in reversed(headers)}
    by_leaf_key = {header_key(header.rpartition(".")[2]): header for header in reversed(headers)}
    for candidates in (by_key, by_leaf_key):
        for name in TEXT_FIELDS:
            if name in candidates:
                return candidates[name]
    return None


def find_prose_header(table: Table) -> str | None:
    """Return the header of the prose column with the most text, if any column is prose."""
    prose_headers = [
        header
        for header, cells in table.columns.items()
        if most_match(cells, is_prose, min_fraction=0.5)
    ]
    return max(prose_headers, key=lambda header: sum(map(len, table.columns[header])), default=None)


def column_to_documents(table: Table, text_header: str) -> tuple[list[Document], list[str]]:
    """Return a document for each cell of one column, and a note on the columns that are unused.

    If the rows are mails or chat messages, each document starts with its sender and its date.
    """
    texts = ["" if is_null(cell.strip()) else cell for cell in table.columns[text_header]]
    other_headers = [header for header in table.headers if header != text_header]
    mail_headers = find_message_headers(other_headers)
    title_header = _find_title_header(other_headers)

    documents = []
    for index, text in enumerate(texts):
        if mail_headers:
            values = {
                name: _first_filled_cell(table, headers, index)
                for name, headers in mail_headers.items()
            }
            values["date"] = format_time(values.get("date", ""))
            documents.append(mail_to_document(values, text))
        elif title_header:
            documents.append(Document(text, to_single_line(table.columns[title_header][index])))
        else:
            documents.append(Document(text))

    notes = []
    used = {header for headers in mail_headers.values() for header in headers}
    if unused := [header for header in other_headers if header not in used]:
        notes.append(
            f"Each {table.unit} was read as a document with its text in {text_header!r}, leaving "
            f"out {format_list(unused)}. --text-field or --kind records corrects this."
        )
    return documents, notes


def rows_to_texts(table: Table) -> list[str]:
    """Return each row as lines of "header: value", without empty cells and binary columns."""
    columns = {
        header: normalize_column(header, cells)
        for header, cells in table.columns.items()
        if not is_binary_column(cells)
    }
    texts = []
    for index in range(table.row_count):
        lines = [f"{header}: {cells[index]}" for header, cells in columns.items() if cells[index]]
        texts.append("\n".join(lines))
    return texts


def deduplicate_documents(documents: Iterable[Document]) -> tuple[list[Document], list[str]]:
    """Normalise the texts, and drop the empty and repeated ones. Also return notes on those.

    A repeated text would be memorised sooner, and could fall on both sides of a held-out split.
    """
    documents_by_text: dict[str, Document] = {}
    empty_count = 0
    duplicate_count = 0
    for document in documents:
        text = strip_terminal_codes(normalize_newlines(document.text))
        text = normalize_unicode("NFC", text.strip("\ufeff\x1a").strip())
        if not text:
            empty_count += 1
        elif text in documents_by_text:
            duplicate_count += 1
        else:
            documents_by_text[text] = replace(document, text=text)

    notes = []
    if empty_count:
        notes.append(f"Left out {format_count(empty_count, 'empty document')}.")
    if duplicate_count:
        notes.append(f"Left out {format_count(duplicate_count, 'exact duplicate')}.")
    return list(documents_by_text.values()), notes


def _first_filled_cell(table: Table, headers: Sequence[str], index: int) -> str:
    return next(filter(str.strip, (table.columns[header][index] for header in headers)), "")


def _ends_a_sentence(line: str) -> bool:
    last_character = line.rstrip("\"')\u201d")[-1:]
    return last_character in ".!?。"


def _find_title_header(headers: Sequence[str]) -> str | None:
    for name in _TITLE_FIELDS:
        if header := find_header(name, headers):
            return header
    return None
