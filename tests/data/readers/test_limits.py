"""Files that would cost far more to read than their size suggests."""

import pytest

from locket_app.core.errors import InputError
from locket_app.core.text_files import parse_toml
from tests.benchmarks.hostile_files import MAIL, nested_mail, workbook
from tests.data.readers.samples import document_texts, read_file


@pytest.mark.parametrize(
    ("name", "build", "cause"),
    [
        ("a.xlsx", lambda: workbook("<row>" + "<c/>" * 4_900_000 + "</row>"), "cells in one row"),
        ("a.csv", lambda: "name" + "," * 10**6, "16,384 cells"),
        ("a.json", lambda: "[" * 100_000, "not valid JSON"),
        ("a.json", lambda: '# "\n[' + "[]," * 5_000_001 + "[]]", "10,000,000 values"),
        ("a.eml", lambda: nested_mail(40, 1), "30 levels"),
        ("a.eml", lambda: nested_mail(1, 0) + "--b0\n\na\n" * 2000, "1,000 parts"),
        ("a.txt", lambda: "a.\n" * 200_000, "150,000 lines"),
    ],
)
def test_a_file_past_a_limit_is_refused(name, build, cause):
    with pytest.raises(InputError, match=cause):
        read_file(name, build(), encoding="utf-8")


def test_commas_inside_a_json_string_are_not_values():
    text = "," * 10_000_001
    assert document_texts(read_file("a.json", f'{{"text": "{text}"}}', encoding="utf-8")) == [text]


def test_a_mail_is_read_in_spite_of_endless_parameters():
    mail = MAIL + 'Content-Type: text/plain; a="' + ";" * 10**6 + "\n\nHi"
    assert document_texts(read_file("a.eml", mail)) == ["Subject: a\n\nHi"]


@pytest.mark.parametrize(
    "text",
    ["a." * 40 + "a=1", "[" + '\'a\' . "\\"".' * 20 + "a]", "[[key]]\n" * 20_000],
    ids=["dotted", "quoted", "tables"],
)
def test_toml_that_is_costly_to_parse_is_refused(text):
    with pytest.raises(InputError, match="dots and opening brackets"):
        parse_toml(text, "The key file")
