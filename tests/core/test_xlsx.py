"""Reading the cells of a workbook, which may be hostile."""

import datetime
import io
import tracemalloc
import zipfile

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from locket_app.core.errors import InputError
from locket_app.core.tables import open_workbook, sheet_rows
from tests.benchmarks.hostile_files import (
    as_zip,
    number_format,
    text_cell,
    understated_workbook,
    workbook,
    workbook_parts,
)

ROW = f"<row>{text_cell('a')}</row>"
SHARED_ROW = '<row><c t="s"><v>0</v></c></row>'
FORMATS = "".join(f'<numFmt numFmtId="{number}" formatCode="0"/>' for number in range(6000))


def read_values(content):
    with open_workbook(content, 20_000_000, "Split it.") as sheets:
        rows = [row for sheet in sheets for row in sheet_rows(sheet, 50, pad=False)]
    return {row.number: [cell.value for cell in row.cells] for row in rows}


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
@pytest.mark.parametrize("iso_dates", [False, True])
def test_cells_have_the_values_that_openpyxl_gives_them(epoch, iso_dates):
    book = openpyxl.Workbook(iso_dates=iso_dates)
    book.epoch = epoch
    moment = datetime.datetime(1980, 2, 1, 9, 30)
    times = [moment, moment.date(), moment.time(), datetime.timedelta(hours=30)]
    book.active.append([" Zoë <&>\n", None, 7, -1.5, 1e30, True, "=1+1", "#N/A", *times])
    book.create_chartsheet().add_chart(openpyxl.chart.BarChart())
    file = io.BytesIO()
    book.save(file)
    (expected,) = openpyxl.load_workbook(file, data_only=True).active.values
    assert read_values(file.getvalue()) == {1: list(expected)}


def test_a_shared_text_joins_its_runs_without_its_reading():
    strings = "<si><r><t>Ann </t></r><r><t>Lee</t></r><rPh><t>an</t></rPh></si>"
    formula = '<c t="str"><f>A1</f><v>result</v></c>'
    rows = f"{SHARED_ROW}<row>{formula}</row>"
    assert read_values(workbook(rows, strings=strings)) == {1: ["Ann Lee"], 2: ["result"]}


def test_distances_merged_ranges_and_long_formats_cost_nothing():
    cells = text_cell("near", "B1048576") + text_cell("far", "XFD1048576")
    content = workbook(
        f'<row r="2"><c s="0"><v>7</v></c></row><row r="1048576">{cells}</row>',
        after_rows='<mergeCells><mergeCell ref="A1:XFD1048576"/></mergeCells>',
        styles=number_format("[" * 500_000, 100),
    )
    assert read_values(content) == {2: [7], 1048576: [None, "near"]}


def test_the_empty_cells_before_a_value_count_though_the_file_leaves_them_out():
    row = f"<row>{text_cell(' ', 'XFD1')}</row>"
    with (
        pytest.raises(InputError, match="500,000 cells"),
        open_workbook(workbook(row * 31), 20_000_000, "Split it.") as (sheet,),
    ):
        list(sheet_rows(sheet, 16_384))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: workbook("<row>" + "<c/>" * 4_900_000 + "</row>"), "500,000 XML tags"),
        (lambda: workbook("<row>" + "<c/>" * 20_000 + "</row>"), "16,384 cells in one row"),
        (lambda: workbook(strings="<si/>" * 600_000), "XML tags"),
        (lambda: workbook(styles="<xf/>" * 600_000), "XML tags"),
        (lambda: workbook(styles=f"<numFmts>{FORMATS}</numFmts>"), "number formats"),
        (
            lambda: workbook(SHARED_ROW * 99, strings=f"<si><t>{'a' * 99_999}</t></si>"),
            "characters",
        ),
        (lambda: workbook("<a>" * 100_000), "levels"),
        (lambda: workbook("".join(f"<a{n}/>" for n in range(20_000))), "different XML names"),
        (lambda: workbook(f'<row a="{"a" * 10**7}"/>'), "in one XML tag"),
        (lambda: workbook(" " * 21_000_000), "once unpacked"),
        (lambda: as_zip({str(n): "" for n in range(10_001)}), "10,000 parts"),
        (lambda: workbook(ROW, sheet_copies=2), "cannot be read"),
        (lambda: workbook(ROW, doctype='<!DOCTYPE a [<!ENTITY a "a">]>'), "cannot be read"),
        (lambda: as_zip(workbook_parts(), zipfile.ZIP_BZIP2), "cannot be read"),
        (lambda: understated_workbook(50_000_000), "cannot be read"),
        (lambda: as_zip({"a.txt": "a"}), "cannot be read"),
    ],
)
def test_a_hostile_workbook_is_refused_before_it_fills_the_memory(build, cause):
    content = build()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_values(content)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20_000_000
