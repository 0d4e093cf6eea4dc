"""Splitting delimited text into numbered rows."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locket_app.core.errors import InputError
from locket_app.core.tables import OpenQuoteError, find_separator, open_delimited


def count_headers(cells):
    return len({"name", "city"}.intersection(cells))


def read_rows(text):
    separator, text = find_separator(text, count_headers)
    with open_delimited(text, separator) as rows:
        return [(row.number, row.cells) for row in rows if row.cells]


def test_rows_are_numbered_by_the_line_that_they_start_on():
    assert read_rows('sep=;\nname;city\n\n"Ann\nLee";Oslo\nBo;Rome') == [
        (2, ["name", "city"]),
        (4, ["Ann\nLee", "Oslo"]),
        (6, ["Bo", "Rome"]),
    ]


def test_a_known_header_outweighs_the_commas_of_a_title():
    text = "Customers, north, 2024\nExported by Ann, Sales\nname;city\nAnn;Oslo\nTotal, all, 1\n"
    assert read_rows(text)[3] == (4, ["Ann", "Oslo"])


def test_a_row_that_is_too_wide_is_not_repaired():
    assert read_rows("name,city\nLee, Ann,Oslo\n")[1] == (2, ["Lee", "Ann", "Oslo"])


def test_an_open_quote_is_refused_and_the_field_limit_is_restored():
    limit = csv.field_size_limit()
    with pytest.raises(OpenQuoteError) as refusal:
        read_rows('name,city\nAnn,"Oslo\n' + "Bo,Rome\n" * limit)
    assert refusal.value.line == 2
    assert csv.field_size_limit() == limit


@settings(max_examples=300)
@given(st.text('a,;" \r\n', max_size=20), st.sampled_from(",; "))
def test_rows_end_where_the_csv_module_ends_them(text, separator):
    def filled(rows):
        return [cells for cells in rows if "".join(cells).strip(f" \r\n{separator}")]

    lines = io.StringIO(text, newline="")
    expected = filled(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    try:
        with open_delimited(text, separator) as rows:
            assert filled(row.cells for row in rows) == expected
    except OpenQuoteError:
        assert '"' in text


def test_a_row_is_limited_by_its_cells_and_not_by_the_commas_inside_them():
    commas = "," * 20_000
    assert read_rows(f'name,city\nAnn,"{commas}"')[1] == (2, ["Ann", commas])
    with pytest.raises(InputError, match="Line 2 has more than 16,384 cells"):
        read_rows(f"name,city\nAnn{commas}")


def test_a_run_of_blank_lines_is_one_row_and_other_rows_are_limited(monkeypatch):
    monkeypatch.setattr("locket_app.core.tables._MAX_ROWS", 10)
    assert read_rows("name,city\n" + " ,\r\n" * 1000 + "Ann,Oslo")[1] == (1002, ["Ann", "Oslo"])
    with pytest.raises(InputError, match="more than 10 rows"):
        read_rows("name,city\n" + '"",""\n' * 20)
