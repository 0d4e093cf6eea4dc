"""Repairs text that was once decoded with the wrong encoding, such as "ZoÃ«" for "Zoë"."""

from dataclasses import replace

from locket_app.core.messages import Message
from locket_app.core.tables import Row
from locket_app.core.unicode import normalize_unicode
from locket_app.data.dataset import Document
from locket_app.data.readers.cells import is_binary_column
from locket_app.data.readers.headers import number_duplicates
from locket_app.data.readers.table import Table

_NOTE = "Garbled letters, which a wrong encoding had left, were repaired."


class TextRepairer:
    """Repairs the texts of one file with ftfy, and has a note if any needed it."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def repair(self, text: str) -> str:
        repaired = _fix_encoding(text)
        if repaired != text:
            self.notes = [_NOTE]
        return repaired

    def repair_document(self, document: Document) -> Document:
        pages = tuple(map(self.repair, document.pages))
        return Document(self.repair(document.text), self.repair(document.title), pages)

    def repair_turns(self, turns: list[Message]) -> list[Message]:
        return [Message(role=turn["role"], content=self.repair(turn["content"])) for turn in turns]

    def repair_rows(self, rows: list[Row[str]]) -> list[Row[str]]:
        return [Row(row.number, self._repair_cells(row.cells)) for row in rows]

    def repair_table(self, table: Table) -> Table:
        headers = number_duplicates(self._repair_cells(table.headers))
        columns = map(self._repair_cells, table.columns.values())
        return replace(table, columns=dict(zip(headers, columns, strict=True)))

    def _repair_cells(self, cells: list[str]) -> list[str]:
        return cells if all(map(str.isascii, cells)) else list(map(self._repair_cell, cells))

    def _repair_cell(self, cell: str) -> str:
        """Leave raw bytes as they are, so that their column is still known to be binary."""
        repaired = _fix_encoding(cell)
        # Garbled Cyrillic or Chinese looks like bytes too, until it has been repaired.
        if repaired == cell or is_binary_column([repaired]):
            return cell
        self.notes = [_NOTE]
        return repaired


def _fix_encoding(text: str) -> str:
    """Repair each line by itself, because a text can join parts that were saved differently."""
    return text if text.isascii() else "\n".join(map(_fix_line, text.split("\n")))


def _fix_line(line: str) -> str:
    if line.isascii():
        return line
    from ftfy import fix_encoding  # here, because it is slow to import

    composed = normalize_unicode("NFC", line)
    repaired = fix_encoding(composed)
    return line if repaired == composed else repaired
