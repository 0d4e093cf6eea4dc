"""The texts that the scrubber gets."""

import pytest

from locket_app.core.errors import InputError
from tests.data.readers.samples import (
    PLAIN_CHAT,
    as_jsonl,
    as_xlsx,
    texts_to_scrub,
)


@pytest.mark.parametrize("field", ["text", "body"])
def test_texts_for_scrubbing_are_exactly_as_given(field):
    given = ["  Cafe\u0301\r\n", "", "NULL", "same", "same", "a\u2028b\0"]
    content = as_jsonl(*({"id": index, field: text} for index, text in enumerate(given)))
    assert texts_to_scrub("a.jsonl", content) == given
    assert texts_to_scrub("a.jsonl", content, text_field=field.upper()) == given
    assert texts_to_scrub("a.jsonl", as_jsonl({field: ""})) == [""]


@pytest.mark.parametrize("text", [" Hi\r\nthere \r\n", "", "name,city\r\nAnn Lee,Oslo\r\n"])
def test_a_text_file_for_scrubbing_keeps_its_offsets(text):
    assert texts_to_scrub("a.txt", text.encode("utf-8-sig")) == [text]


def test_rows_and_chats_become_texts_for_scrubbing():
    table = "name,city\nAnn Lee,Oslo\nBo Li,NULL\n"
    assert texts_to_scrub("a.csv", table) == ["name: Ann Lee\ncity: Oslo", "name: Bo Li"]
    assert texts_to_scrub("a.jsonl", as_jsonl({"messages": PLAIN_CHAT})) == [
        "user: Hi\nassistant: Hello"
    ]


@pytest.mark.parametrize("line", ['{"txet": "Secret"}', '"Secret" 7', '{"text": "Secret'])
def test_a_line_with_no_text_stops_the_scrubbing(line):
    with pytest.raises(InputError, match="Line 2") as error:
        texts_to_scrub("a.jsonl", f'{{"text": "a"}}\n{line}\n{{"text": "b"}}\n')
    assert "Secret" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "content", "options", "text"),
    [
        ("a.json", '{"a": [{"text": "A"}], "b": [{"text": "B"}]}', {"sheet": "b"}, "B"),
        ("a.xlsx", as_xlsx([["text"], ["A"]], [["text"], ["B"]]), {"sheet": "2"}, "B"),
        ("a.csv", "name,city\nx,y\n", {"header_row": 0, "text_field": "column 2"}, "city|y"),
        ("a.csv", "name,tel,x\nAnn Lee,1,2\n", {"skip": ("phone number", "X")}, "name: Ann Lee"),
        ("a.csv", "name,text\nAnn Lee,Hi\n", {"kind": "documents"}, "Hi"),
        ("a.jsonl", '{"id": 1, "text": "Hi"}', {"kind": "records"}, "id: 1\ntext: Hi"),
        ("a.jsonl", '{"id": 1, "text": "Hi"}', {"subject": ("id",)}, "id: 1\ntext: Hi"),
        ("a.txt", "x,y\n1,2\n", {"header_row": 1}, "x: 1\ny: 2"),
        ("a.csv", "question,answer\nA,B\n", {"kind": "conversations"}, "user: A\nassistant: B"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_the_reading_flags_choose_the_texts(name, content, options, text):
    assert texts_to_scrub(name, content, **options) == text.split("|")
