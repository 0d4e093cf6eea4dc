"""Detecting a file's format and its encoding."""

import random

import pytest

from locket_app.core.errors import InputError
from tests.data.readers.samples import (
    HEADER,
    ROWS,
    as_csv,
    as_xlsx,
    document_texts,
    full_names,
    read_file,
    read_table,
    texts_to_scrub,
)


@pytest.mark.parametrize(
    "text", ["Dear Ann,\n\nPlease send your name, address, phone.\nThanks", '["Hi"] she wrote.']
)
def test_prose_is_not_taken_for_data(text):
    assert document_texts(read_file("letter.txt", text)) == [text]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["Анна Смирнова", "Пётр Кузнецов", "Мария Иванова", "Дмитрий Соколов"]),
        ("cp1250", ["Michał Wałęsa", "Małgorzata Dąbrowska", "Paweł Wiśniewski", "Łucja Żak"]),
        ("shift_jis", ["山田 たろう", "佐藤 はなこ", "鈴木 いちろう", "高橋 さくら"]),
    ],
)
def test_older_encodings_are_guessed_with_a_note(encoding, names):
    rows = [[name, "X"] for name in names]
    dataset = read_table(as_csv([["name", "city"], *rows], encoding))
    assert [record.name for record in dataset.records] == names
    assert "UTF-8" in dataset.notes[0]
    assert "--encoding" in dataset.notes[0]


def test_raw_bytes_in_one_column_leave_the_accents_of_the_others():
    junk = bytes(byte for byte in random.Random(2).randbytes(60) if byte not in b'",\r\n')
    dataset = read_table("name,city,photo\nZoë Müller,Köln,".encode() + junk)
    assert (dataset.records[0].name, dataset.skipped) == ("Zoë Müller", ["photo"])


def test_a_short_western_table_is_read_as_windows_1252():
    dataset = read_table("name,city\nJosé Peña,Leeds\nNúñez,Bath\nInês Sá,York\n".encode("cp1252"))
    assert full_names(dataset) == ["José Peña", "Núñez", "Inês Sá"]
    assert "cp1252" in dataset.notes[0]


def test_a_chosen_encoding_replaces_the_guess():
    content = "name,city\nMichał Wałęsa,Łódź\n".encode("cp1250")
    assert "--encoding" in read_table(content).notes[0]
    dataset = read_table(content, encoding="Windows-1250")
    assert full_names(dataset) == ["Michał Wałęsa"]
    assert dataset.notes == ["Text was read as cp1250, which was chosen with --encoding."]
    assert texts_to_scrub("a.csv", content, encoding="cp1250") == [
        "name: Michał Wałęsa\ncity: Łódź"
    ]


def test_a_chosen_encoding_that_does_not_fit_is_refused_by_file_and_line():
    with pytest.raises(InputError, match=r"people\.csv: Line 2 .* not utf-8 text"):
        read_table("name,city\nZoë Lee,Oslo\n".encode("cp1252"), encoding="utf8")


def test_an_unknown_encoding_is_refused_even_for_a_workbook():
    workbook = as_xlsx([HEADER, *ROWS])
    with pytest.raises(InputError, match="not a known text encoding"):
        read_table(workbook, encoding="nope")
    with pytest.raises(InputError, match="not a known text encoding"):
        texts_to_scrub("a.xlsx", workbook, encoding="nope")
