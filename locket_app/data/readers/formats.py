"""Decodes a file and detects its format. The content decides, and the name only where it cannot."""

import re
from dataclasses import dataclass, field
from typing import Literal

from locket_app.core.errors import InputError
from locket_app.core.tables import ZIP_SIGNATURE
from locket_app.core.text_files import DecodedText, decode_bytes, strip_code_fence
from locket_app.data.readers.delimited import looks_like_table
from locket_app.data.readers.documents import looks_like_conll
from locket_app.data.readers.files import SourceFile, UnreadableFileError
from locket_app.data.readers.json_items import read_json_items
from locket_app.data.readers.mail import looks_like_mail

Format = Literal[
    "workbook", "pdf", "word", "json", "delimited", "mail", "html", "conll", "markdown", "text"
]

TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_FORMAT_BY_SUFFIX: dict[str, Format] = {
    ".csv": "delimited", ".tsv": "delimited", ".tab": "delimited", ".psv": "delimited",
    ".eml": "mail", ".mbox": "mail", ".html": "html", ".htm": "html",
    ".md": "markdown", ".markdown": "markdown",
}  # fmt: skip

_SAVE_AS = "Save a document as DOCX or PDF, and a table as XLSX or CSV"
# Each entry has a pattern for the file's first bytes, the format's name, and advice.
_UNSUPPORTED_FORMATS = (
    (re.escape(ZIP_SIGNATURE), "an archive or an office file", f"Unpack it. {_SAVE_AS}."),
    (rb"\{\\rtf", "an RTF document", "Save it as DOCX, PDF or text."),
    (
        rb"\xd0\xcf\x11\xe0",
        "an old or password-protected Office file",
        f"{_SAVE_AS}, without a password. Save a mail as EML.",
    ),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*", "a picture", "It needs OCR first."),
    (rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|\xfd7zXZ", "an archive", "Unpack it first."),
    (rb"SQLite format 3\0|PAR1\x15", "a database", "Save it as XLSX or CSV."),
)

# Any comments, and then the start of an object, or of a list of objects, strings or lists.
_JSON_START = re.compile(r'(?:\s++|(?:#|//)[^\n]*+)*+(?:\{\s*+["}]|\[\s*+(?:[{"\]]|\[\s*+["{\d]))')
_HTML_START = re.compile(r"(?i)\s*+<(?:!doctype html|html)\b")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x19\x1c\x1d]")
_PDF_SIGNATURE = b"%PDF-"
_PDF_HEADER_BYTES = 1024  # viewers accept other bytes before the signature
_BINARY_SAMPLE_BYTES = 2000
_MAX_CONTROL_FRACTION = 0.02
_JSON_SAMPLE_CHARACTERS = 1000


class UnsupportedFormatError(UnreadableFileError):
    """A kind of file that Locket does not read."""

    def __init__(self, description: str, advice: str) -> None:
        super().__init__(f"This is {description}, which Locket cannot read. {advice}")


@dataclass(frozen=True)
class DecodedFile:
    """A file whose format is known."""

    source: SourceFile
    format: Format
    text: str = field(default="", repr=False)  # empty for a binary format
    guessed_encoding: str | None = None


def decode_file(file: SourceFile, encoding: str | None) -> DecodedFile:
    """Decode a file and detect its format. `encoding` is the user's choice, if they made one."""
    if binary_format := _detect_binary_format(file):
        return DecodedFile(file, binary_format)
    _refuse_unsupported_format(file.content)

    decoded = decode_bytes(file.content, encoding)
    text = decoded.text if file.suffix in TEXT_SUFFIXES else strip_code_fence(decoded.text)
    file_format = _detect_format(text, file.suffix)
    if _looks_binary(file.content, decoded):
        # A table can have a binary column, as long as its header is text.
        is_table = file_format == "delimited" and looks_like_table(text)
        if not is_table:
            raise UnsupportedFormatError("a binary file", "Save it as CSV, XLSX, JSON or text.")
    return DecodedFile(file, file_format, text, decoded.encoding if decoded.is_guess else None)


def _detect_binary_format(file: SourceFile) -> Format | None:
    content = file.content
    if content.startswith(ZIP_SIGNATURE):
        # Either can embed the other, but an archive lists its own parts last.
        if content.rfind(b"word/document") > content.rfind(b"xl/workbook.xml"):
            return "word"
        if b"xl/workbook.xml" in content or file.suffix == ".xlsx":
            return "workbook"
        return "word" if file.suffix == ".docx" else None
    header_length = _PDF_HEADER_BYTES if file.suffix == ".pdf" else len(_PDF_SIGNATURE)
    return "pdf" if _PDF_SIGNATURE in content[:header_length] else None


def _refuse_unsupported_format(content: bytes) -> None:
    for signature, description, advice in _UNSUPPORTED_FORMATS:
        if re.match(signature, content):
            raise UnsupportedFormatError(description, advice)


def _looks_binary(content: bytes, decoded: DecodedText) -> bool:
    if decoded.is_wide:
        return False
    sample = content[:_BINARY_SAMPLE_BYTES].rstrip(b"\0")
    return len(_CONTROL_BYTE.findall(sample)) > len(sample) * _MAX_CONTROL_FRACTION + 1


def _detect_format(text: str, suffix: str) -> Format:
    if _looks_like_json(text, suffix):
        return "json"
    if _HTML_START.match(text):
        return "html"
    if looks_like_mail(text):
        return "mail"
    if suffix in _FORMAT_BY_SUFFIX:
        return _FORMAT_BY_SUFFIX[suffix]
    if looks_like_conll(text):
        return "conll"
    if suffix in (".xlsx", ".xls") or looks_like_table(text):  # some exports misname their CSV
        return "delimited"
    return "json" if suffix in _JSON_SUFFIXES else "text"


def _looks_like_json(text: str, suffix: str) -> bool:
    first_character = text[:_JSON_SAMPLE_CHARACTERS].lstrip()[:1]
    if suffix in _JSON_SUFFIXES and first_character in ("", "{", "[", '"'):
        is_quoted_table = text.startswith('"') and looks_like_table(text)
        if not is_quoted_table:
            return True
    if not _JSON_START.match(text):
        return False
    # Prose can begin with a bracket too, so a file that is named as text must also parse.
    return suffix not in TEXT_SUFFIXES or _parses_as_json(text)


def _parses_as_json(text: str) -> bool:
    """Return whether the first line (as in JSONL) or else the whole text holds JSON items."""
    first_line = text.lstrip().partition("\n")[0]
    for candidate in (first_line, text):
        try:
            return bool(read_json_items(candidate).values)
        except InputError:
            continue
    return False
