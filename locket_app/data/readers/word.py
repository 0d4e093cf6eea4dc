"""Reads the text of a DOCX file, which python-docx opens. Only `extraction_worker` imports it.

It walks the XML itself, because python-docx's `text` leaves out tracked insertions, content
controls, text boxes and footnotes.
"""

import io
import re
from collections.abc import Iterator
from typing import Any

from docx.opc.package import OpcPackage
from docx.opc.part import Part, XmlPart
from docx.oxml import parse_xml

from locket_app.core.errors import InputError
from locket_app.core.xml_archive import ArchiveLimitError, XmlArchive
from locket_app.data.readers.files import UnreadableFileError
from locket_app.data.readers.limits import MAX_BYTES, MAX_WORD_XML_TAGS

_Element = Any  # of lxml, which has no type annotations

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Tracked deletions, a text box's copy for older programs, and the settings that list tab stops.
_SKIPPED = ("del", "moveFrom", "Fallback", "pPr")
_NOTES = {
    "Tracked changes were read as if accepted.": {"ins", "del", "moveFrom"},
    "Comments were left out.": {"commentReference"},
    "Pictures and embedded files were left out.": {"blip", "imagedata", "object", "altChunk"},
}
_BLANK_LINES = re.compile(r"\n{3,}")


def read_word(content: bytes) -> tuple[list[str], list[str]]:
    """Return the text as one page, since the file has no fixed ones, and notes on omissions."""
    reader = _WordReader()
    try:
        XmlArchive(content, MAX_BYTES, MAX_WORD_XML_TAGS)  # counts before anything is parsed
        package = OpcPackage.open(io.BytesIO(content))
        text = reader.read(next(_related_parts(package, "officeDocument")))
    except ArchiveLimitError as error:
        raise InputError(f"The Word file is too large: {error}. Split it.") from None
    except Exception:  # a damaged file fails in many ways
        raise UnreadableFileError("The Word file is damaged. Save it again, as DOCX.") from None
    if not text:
        raise UnreadableFileError(
            "The Word file has no text. If it holds scans, save it as PDF. A scan needs OCR."
        )
    return [text], [note for note, names in _NOTES.items() if names & reader.seen_names]


class _WordReader:
    """Turns the parts of one file into text."""

    def __init__(self) -> None:
        self.seen_names: set[str] = set()
        self._note_numbers: dict[tuple[str, str], int] = {}  # by "footnote" or "endnote", and id

    def read(self, main_part: Part) -> str:
        """Return the headers, the body, the footnotes, the endnotes and the footers."""
        blocks = [
            *self._read_distinct(main_part, "header"),
            self._read_element(_root(main_part)),
            *self._iter_notes(main_part, "footnote"),
            *self._iter_notes(main_part, "endnote"),
            *self._read_distinct(main_part, "footer"),
        ]
        return _BLANK_LINES.sub("\n\n", "\n\n".join(blocks)).strip()

    def _read_distinct(self, main_part: Part, kind: str) -> list[str]:
        parts = dict.fromkeys(_related_parts(main_part, kind))
        return list(dict.fromkeys(self._read_element(_root(part)) for part in parts))

    def _iter_notes(self, main_part: Part, kind: str) -> Iterator[str]:
        for part in _related_parts(main_part, f"{kind}s"):
            for note in _root(part):
                if number := self._note_numbers.get((kind, _get_id(note))):
                    yield f"[{number}] {self._read_element(note).strip()}"

    def _read_element(self, element: _Element) -> str:
        name = _local_name(element.tag)
        self.seen_names.add(name)
        if name == "t":
            return element.text or ""
        if name in _SKIPPED:
            return ""
        if name in ("footnoteReference", "endnoteReference"):
            key = (name.removesuffix("Reference"), _get_id(element))
            return f"[{self._note_numbers.setdefault(key, len(self._note_numbers) + 1)}]"

        text = _CHARACTERS.get(name) or "".join(map(self._read_element, element))
        if name == "p":
            return f"{text.rstrip()}\n\n"
        if name == "tc":
            return f"{' '.join(text.split())} | "
        if name == "tr":
            return f"{text.removesuffix(' | ')}\n" if text.strip(" |") else ""
        return f"\n{text}\n" if name in ("tbl", "txbxContent") else text


def _related_parts(source: OpcPackage | Part, kind: str) -> Iterator[Part]:
    """Go by the end of a relationship's type, since Word's Strict format has other namespaces."""
    for relationship in source.rels.values():
        if relationship.reltype.endswith(f"/{kind}") and not relationship.is_external:
            yield relationship.target_part


def _root(part: Part) -> _Element:
    return part.element if isinstance(part, XmlPart) else parse_xml(part.blob)


def _local_name(tag: object) -> str:
    return str(tag).rpartition("}")[2]


def _get_id(element: _Element) -> str:
    return next((value for name, value in element.items() if _local_name(name) == "id"), "")
