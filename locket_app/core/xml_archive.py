"""Streams the XML parts of an untrusted ZIP archive, in linear time and with little memory."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple
from xml.parsers import expat

MAX_CELLS_IN_ROW = 2**14  # empty ones too, as in Excel. A CSV file has the same limit

_CHUNK_BYTES = 2**16
_DIRECTORY_ENTRY = b"PK\x01\x02"
_MAX_PARTS = 10_000
# `zipfile` unpacks the other methods, such as bzip2, without a limit on the output.
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# The parser keeps every open element and every distinct name, and rereads an unfinished tag.
_MAX_DEPTH = 100
_MAX_NAMES = 10_000
_MAX_TAG_BYTES = 2**20


class ArchiveLimitError(Exception):
    """An archive is past a limit. The message is a clause, such as "it has more than 9 parts"."""


class Element(NamedTuple):
    """An XML element without its children. Element names have no namespace prefix."""

    name: str
    parent: str
    attributes: dict[str, str]
    text: str


def check_limit(count: int, limit: int, description: str) -> None:
    if count > limit:
        raise ArchiveLimitError(f"it has more than {limit:,} {description}")


class XmlArchive:
    """A ZIP archive whose bytes and XML tags are counted before any of it is parsed."""

    def __init__(self, content: bytes, max_unpacked_bytes: int, max_tags: int) -> None:
        check_limit(content.count(_DIRECTORY_ENTRY), _MAX_PARTS, "parts")
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        members = self._archive.infolist()
        self._members = {member.filename.lower(): member for member in members}

        unpacked_bytes = sum(member.file_size for member in members)
        check_limit(unpacked_bytes, max_unpacked_bytes, "bytes once unpacked")
        if any(member.compress_type not in _COMPRESSION_METHODS for member in members):
            raise zipfile.BadZipFile("unsupported compression")
        if sum(member.compress_size for member in members) > len(content):
            raise zipfile.BadZipFile("overlapping parts")
        tag_count = 0
        for member in members:
            for chunk in self._read_chunks(member):
                tag_count += chunk.count(b"<")
                check_limit(tag_count, max_tags, "XML tags")

    def __contains__(self, part: str) -> bool:
        return part.lower() in self._members

    def iter_elements(self, part: str) -> Iterator[Element]:
        """Yield each element of a part when it ends, so after its children. No tree is built."""
        if part not in self:
            return
        parser = _ElementParser()
        for chunk in self._read_chunks(self._members[part.lower()]):
            yield from parser.feed(chunk)
        yield from parser.feed(b"")

    def _read_chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        # Only a read of a given size stops in time if the part is larger than it declares.
        with self._archive.open(member) as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")


class _ElementParser:
    """Parses XML chunk by chunk, within the limits."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._open: list[tuple[str, dict[str, str], list[str]]] = [("", {}, [])]
        self._ended: list[Element] = []
        self._bytes_without_progress = 0
        self._parser = expat.ParserCreate(intern=self._names)
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._add_text
        self._parser.StartDoctypeDeclHandler = self._refuse_doctype

    def feed(self, chunk: bytes) -> list[Element]:
        """Return the elements that end in this chunk. An empty chunk ends the document."""
        self._ended = []
        self._bytes_without_progress += len(chunk)
        self._parser.Parse(chunk, not chunk)
        check_limit(len(self._open), _MAX_DEPTH, "levels of nested XML")
        check_limit(len(self._names), _MAX_NAMES, "different XML names")
        check_limit(self._bytes_without_progress, _MAX_TAG_BYTES, "bytes in one XML tag")
        return self._ended

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._open.append((name.rpartition(":")[2], attributes, []))

    def _end(self, _name: str) -> None:
        name, attributes, texts = self._open.pop()
        self._ended.append(Element(name, self._open[-1][0], attributes, "".join(texts)))
        self._bytes_without_progress = 0

    def _add_text(self, text: str) -> None:
        self._open[-1][2].append(text)
        self._bytes_without_progress = 0

    def _refuse_doctype(self, *_declaration: object) -> None:
        raise ValueError("a DOCTYPE can define entities that expand without limit")
