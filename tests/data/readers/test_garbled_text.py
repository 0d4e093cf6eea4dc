"""Repairing text that was decoded with the wrong encoding."""

import pytest

from tests.data.readers.samples import (
    as_chat,
    as_jsonl,
    document_texts,
    read_file,
    texts_to_scrub,
)

FILES = {
    "a.txt": "Tell Zoë Håkansson.\nThat\u2019s all.",
    "a.csv": "name,Straße\nZoë Håkansson,Москва\nBo Li,Пермь\n",
    "a.jsonl": as_jsonl({"messages": as_chat(("user", "Is Zoë in?"), ("assistant", "Sí"))}),
}


@pytest.mark.parametrize("name", FILES)
def test_a_garbled_file_reads_like_a_clean_one_with_a_note(name):
    clean = read_file(name, FILES[name])
    repaired = read_file(name, FILES[name].encode().decode("latin-1"))
    for part in ("records", "columns", "documents", "conversations"):
        assert getattr(repaired, part) == getattr(clean, part)
    assert "Garbled" in repaired.notes[0]
    assert repaired.notes[1:] == clean.notes


def test_garbled_letters_are_repaired_when_they_are_decomposed():
    assert document_texts(read_file("a.txt", "ZoA\u0303«")) == ["Zoë"]


def test_sound_text_is_not_changed():
    text = "SÃO PAULO, IRMÃ, «Ça va?», 5 µm², ½ × 3, ﬁ, &amp; “naïve”"
    assert document_texts(read_file("a.md", text)) == [text]


def test_a_text_whose_offsets_are_wanted_is_not_repaired():
    content = as_jsonl({"text": "ZoÃ«", "user": "zoe", "time": "10:00"})
    assert texts_to_scrub("a.jsonl", content) == ["ZoÃ«"]
    assert texts_to_scrub("a.txt", "ZoÃ«", as_given=False) == ["Zoë"]
