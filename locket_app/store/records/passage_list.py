"""The passages of a store's documents, and how a few of them are written for the reader."""

import re
from collections.abc import Sequence

import numpy as np

from locket_app.core.formatting import format_positions
from locket_app.store.records.passages import find_pages, split_passages
from locket_app.store.records.prompt import Source, format_document
from locket_app.store.records.record_store import StoredDocument

_MAX_TITLE_LENGTH = 60
# About one token of a byte-pair tokenizer that splits numbers into digits.
_TOKEN = re.compile(r"[A-Za-z]{1,8}|[^\w\s]{1,4}|\S")


class PassageList:
    """All passages in the documents' order. A passage's position is called its row."""

    def __init__(self, documents: Sequence[StoredDocument]) -> None:
        self.texts: list[str] = []
        self._documents: list[StoredDocument] = []
        openings: list[int] = []
        for document in documents:
            passages = split_passages(document.text)
            openings += [len(self.texts)] * len(passages)
            self._documents += [document] * len(passages)
            self.texts += passages
        self.openings = np.array(openings, dtype=np.intp)  # the first row of each row's document

    def __len__(self) -> int:
        return len(self.texts)

    def get_searchable_text(self, row: int) -> str:
        """Return a passage, after its document's title if it is the opening."""
        is_opening = row == self.openings[row]
        return f"{self._documents[row].title} {self.texts[row]}" if is_opening else self.texts[row]

    def add_openings(self, rows: Sequence[int]) -> list[int]:
        """Return the rows to show of each document: its opening, and at least one more if any."""
        shown = []
        for opening, group in self._group(rows).items():
            shown += [opening, *(sorted(set(group) - {opening}) or self.get_next_rows(opening))]
        return shown

    def format(self, rows: Sequence[int]) -> str:
        return "\n\n".join(
            format_document(
                _shorten_title(self._documents[opening]), [self.texts[row] for row in group]
            )
            for opening, group in self._group(rows).items()
        )

    def estimate_tokens(self, rows: Sequence[int]) -> int:
        return len(_TOKEN.findall(self.format(rows)))

    def build_source(self, row: int) -> Source:
        document = self._documents[row]
        opening = self.openings[row]
        location = document.location
        if pages := find_pages(document.text, self.texts[opening : row + 1]):
            location += f", {format_positions('page', pages)}"
        location += f", passage {row - opening + 1}"
        return Source(document.id, _shorten_title(document), location, self.texts[row])

    def get_next_rows(self, row: int) -> list[int]:
        """Return the next row, or nothing at the end of a document."""
        return [row + 1] if self.openings[row] in self.openings[row + 1 : row + 2] else []

    def _group(self, rows: Sequence[int]) -> dict[int, list[int]]:
        """Return the rows of each document, by the row of its opening."""
        groups: dict[int, list[int]] = {}
        for row in rows:
            groups.setdefault(int(self.openings[row]), []).append(row)
        return groups


def _shorten_title(document: StoredDocument) -> str:
    title = " ".join(document.title.split()) or document.location
    if len(title) <= _MAX_TITLE_LENGTH:
        return title
    return title[:_MAX_TITLE_LENGTH].rsplit(" ", 1)[0] + "..."
