"""Reads the cells of an untrusted XLSX workbook, in time that is linear in its unpacked size.

openpyxl converts the dates, but does not load the workbook. Even in read-only mode it builds an
object for every style, merged range and empty cell, which a few kilobytes can turn into gigabytes.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils.cell import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601

from locket_app.core.xml_archive import MAX_CELLS_IN_ROW, Element, XmlArchive, check_limit

_MAX_FORMAT_LENGTH = 255  # as in Excel
_MAX_NUMBER_FORMATS = 5_000  # Excel allows about 250
_MAX_PATH_LENGTH = 1_000
_GENERAL_FORMAT = "General"


class SheetCell(NamedTuple):
    """A cell. Its value is None, a text, a number, a truth value, a date, a time or a duration."""

    value: Any = None
    number_format: str = _GENERAL_FORMAT


EMPTY_CELL = SheetCell()


@dataclass(frozen=True)
class Sheet:
    """One sheet of a workbook, which is parsed when its rows are read."""

    title: str
    is_visible: bool
    part: str  # its file in the archive
    workbook: "Workbook"


class _Relationship(NamedTuple):
    kind: str  # such as "worksheet" or "styles"
    part: str


class Workbook:
    """A workbook's sheets, with the texts and number formats that they share."""

    def __init__(self, archive: XmlArchive, max_cells: int, max_characters: int) -> None:
        self._archive = archive
        self._max_cells = max_cells
        self._cell_count = 0
        self._max_characters = max_characters
        self._character_count = 0

        package_parts = dict(self._read_relationships("").values())
        main_part = package_parts.get("officeDocument", "xl/workbook.xml")
        relationships = self._read_relationships(main_part)
        parts = dict(relationships.values())
        self._texts = self._read_shared_texts(parts.get("sharedStrings", "xl/sharedStrings.xml"))
        self._number_formats = self._read_number_formats(parts.get("styles", "xl/styles.xml"))

        self._epoch = WINDOWS_EPOCH
        self.sheets: list[Sheet] = []
        for name, parent, attributes, _ in archive.iter_elements(main_part):
            if name == "workbookPr" and attributes.get("date1904") in ("1", "true"):
                self._epoch = MAC_EPOCH
            elif name == "sheet" and parent == "sheets":
                self._add_sheet(attributes, relationships)
        if not self.sheets:
            raise ValueError("no sheet")
        if len({sheet.part.lower() for sheet in self.sheets}) < len(self.sheets):
            raise ValueError("two sheets share a part, which was counted only once")

    def iter_rows(self, sheet: Sheet, max_columns: int) -> Iterator[tuple[int, list[SheetCell]]]:
        """Yield the number and the cells of each row that has a value, up to its last value."""
        row_number = 0
        column = 0
        cells_in_row = 0
        cells: dict[int, SheetCell] = {}  # by column, counted from 1
        texts: list[str] = []
        stored_value = ""
        for element in self._archive.iter_elements(sheet.part):
            name, _, attributes, text = element
            if name == "c":
                cells_in_row += 1
                check_limit(cells_in_row, MAX_CELLS_IN_ROW, "cells in one row")
                letters = attributes.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                content = "".join(texts) if attributes.get("t") == "inlineStr" else stored_value
                if content and column <= max_columns:
                    cells[column] = self._parse_cell(content, attributes)
                texts = []
                stored_value = ""
            elif name == "v":
                stored_value = text
            elif _is_shown_text(element):
                texts.append(text)
            elif name == "row":
                row_number = int(float(attributes.get("r", row_number + 1)))
                if cells:
                    yield row_number, self._fill_gaps(cells)
                column = 0
                cells_in_row = 0
                cells = {}
            elif name == "sheetData":
                return  # merged ranges and the like follow

    def _fill_gaps(self, cells: dict[int, SheetCell]) -> list[SheetCell]:
        # A workbook leaves out the empty cells before a value, so its tags do not bound them.
        width = max(cells)
        self._cell_count += width
        check_limit(self._cell_count, self._max_cells, "cells, with the empty ones before a value")
        return [cells.get(column, EMPTY_CELL) for column in range(1, width + 1)]

    def _add_sheet(
        self, attributes: dict[str, str], relationships: dict[str, _Relationship]
    ) -> None:
        """Add a sheet, unless it is a chart or has no part, as in some old workbooks."""
        sheet_id = next((value for name, value in attributes.items() if name.endswith(":id")), "")
        if not sheet_id:
            return
        kind, part = relationships[sheet_id]
        if kind != "chartsheet" and part in self._archive:
            is_visible = attributes.get("state", "visible") == "visible"
            self.sheets.append(Sheet(attributes["name"], is_visible, part, self))

    def _read_relationships(self, part: str) -> dict[str, _Relationship]:
        """Return the parts that a part refers to, by their ids. The part "" is the archive."""
        folder, file_name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{file_name}.rels")
        relationships = {}
        for name, _, attributes, _ in self._archive.iter_elements(listing):
            if name == "Relationship":
                kind = attributes["Type"].rpartition("/")[2]
                target = posixpath.normpath(posixpath.join(folder, attributes["Target"]))
                relationships[attributes["Id"]] = _Relationship(kind, target.lstrip("/"))
                check_limit(len(target), _MAX_PATH_LENGTH, "characters in the name of a part")
        return relationships

    def _read_shared_texts(self, part: str) -> list[str]:
        shared_texts = []
        pieces = []
        for element in self._archive.iter_elements(part):
            if _is_shown_text(element):
                pieces.append(element.text)
            elif element.name == "si":
                shared_texts.append("".join(pieces).replace("_x005F_", "_"))  # Excel's escape
                pieces = []
        return shared_texts

    def _read_number_formats(self, part: str) -> list[str]:
        """Return the number format of each cell style."""
        codes = dict(BUILTIN_FORMATS)
        format_ids = []
        for name, parent, attributes, _ in self._archive.iter_elements(part):
            if name == "numFmt" and parent == "numFmts":
                codes[int(attributes["numFmtId"])] = attributes["formatCode"][:_MAX_FORMAT_LENGTH]
                check_limit(len(codes), _MAX_NUMBER_FORMATS, "number formats")
            elif name == "xf" and parent == "cellXfs":
                format_ids.append(int(attributes.get("numFmtId", 0)))
        return [codes.get(format_id, _GENERAL_FORMAT) for format_id in format_ids]

    def _parse_cell(self, content: str, attributes: dict[str, str]) -> SheetCell:
        kind = attributes.get("t", "n")
        if kind == "s":
            content = self._texts[int(content)]
        # A workbook stores a repeated text once, so its own size does not bound its cells' text.
        self._character_count += len(content)
        check_limit(self._character_count, self._max_characters, "characters in its cells")

        if kind == "n":
            return self._parse_number(content, int(attributes.get("s") or 0))
        if kind == "b":
            return SheetCell(bool(int(content)))
        if kind == "d":
            return SheetCell(from_ISO8601(content))
        return SheetCell(content)

    def _parse_number(self, content: str, style: int) -> SheetCell:
        number = float(content) if "." in content or "e" in content.lower() else int(content)
        has_style = style < len(self._number_formats)
        number_format = self._number_formats[style] if has_style else _GENERAL_FORMAT
        is_date, is_duration = _classify_format(number_format)
        if not is_date:
            return SheetCell(number, number_format)
        try:
            return SheetCell(from_excel(number, self._epoch, timedelta=is_duration))
        except (OverflowError, ValueError):
            return SheetCell("#VALUE!")  # no date has this number


def _is_shown_text(element: Element) -> bool:
    """Return whether the element is a piece of a cell's text, and not its Japanese reading."""
    return element.name == "t" and element.parent != "rPh"


@lru_cache(maxsize=_MAX_NUMBER_FORMATS)
def _classify_format(number_format: str) -> tuple[bool, bool]:
    """Return whether a number format shows a date or a time, and whether it shows a duration."""
    return is_date_format(number_format), is_timedelta_format(number_format)
