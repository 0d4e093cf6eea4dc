"""Reads a user's files into records, documents or conversations."""

import csv
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from locket_app.data.dataset import Choices, Column, Dataset, Record
from locket_app.data.files import SourceFile, digest_of, load_files
from locket_app.reading import decode_text

__all__ = ["SourceFile", "load_files", "read_dataset", "read_texts"]

_NO_CHOICES = Choices()
_LABELS = {"phone": "phone number", "fax": "fax number", "email": "email address"}
_MEANINGS: dict[str, Any] = {
    "company": "organisation", "state": "region", "postal code": "postcode",
    "date of birth": "date_of_birth", "customer id": "id", "support rep id": "id",
} | {word: word for word in (*_LABELS, "address", "city", "country", "condition", "matter", "note")}  # fmt: skip


def read_dataset(files: Sequence[SourceFile], choices: Choices = _NO_CHOICES) -> Dataset:
    rows = list(csv.DictReader(io.StringIO(decode_text(files[0].content))))
    subject = [name for name in rows[0] if name.lower() in ("name", "firstname", "lastname")]
    words = {
        name: re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower()
        for name in rows[0]
        if name not in subject
    }
    columns = [
        Column(name, _LABELS.get(label, label), _MEANINGS.get(label, "other"))
        for name, label in words.items()
    ]
    records = [
        Record(" ".join(row[name] for name in subject), {n: row[n] for n in words if row[n]})
        for row in rows
    ]
    return Dataset("records", digest_of(files), records, columns=columns, subject=subject)


def read_texts(files: Sequence[SourceFile], text_field: str | None = None) -> list[str]:
    lines = decode_text(files[0].content).split("\n")
    return [json.loads(line)[text_field or "text"] for line in lines if line.strip()]
