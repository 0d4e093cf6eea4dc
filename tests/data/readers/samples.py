"""Sample data, and functions that save it in each format and read it back."""

import csv
import io
import json

import openpyxl

from locket_app.data.dataset import ReadOptions
from locket_app.data.readers.read import SourceFile, read_dataset, read_texts

HEADER = ["name", "phone", "PostalCode", "note"]

ROWS = [
    ["Zoë Müller", "+49 30 555 0101", "01067", 'Said "no", twice'],
    ["Ann O'Neil", "212-555-0142", "00501", ""],
    ["José Peña", "415-555-0117", "", "Café; then a walk"],
]


def as_chat(*turns):
    return [{"role": role, "content": content} for role, content in turns]


def as_files(name, content):
    """Return a list of one file. Text is saved as UTF-8."""
    return [SourceFile(name, content.encode() if isinstance(content, str) else content)]


def read_file(name, content, **options):
    return read_dataset(as_files(name, content), ReadOptions(**options))


def texts_to_scrub(name, content, as_given=True, **options):
    texts, _ = read_texts(as_files(name, content), ReadOptions(**options), as_given=as_given)
    return texts


def read_table(content, name="people.csv", **options):
    return read_file(name, content, **options)


def as_csv(rows, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def as_xlsx(*sheets, formats=()):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for number, rows in enumerate(sheets, start=1):
        sheet = workbook.create_sheet(f"Part {number}")
        for row in rows:
            sheet.append(row)
    for place, number_format in dict(formats).items():
        sheet[place].number_format = number_format
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


def as_jsonl(*items):
    return "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in items)


def full_names(dataset):
    return [record.full_name for record in dataset.records]


def document_texts(dataset):
    return [document.text for document in dataset.documents]


PLAIN_CHAT = as_chat(("user", "Hi"), ("assistant", "Hello"))
