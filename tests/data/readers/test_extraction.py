"""Reading PDF and Word files, through the child process."""

import io
import zipfile
from contextlib import closing

import docx
import pytest

from locket_app.core.errors import InputError
from locket_app.data.indexing import build_store
from locket_app.data.readers import extraction, limits
from locket_app.data.readers.formats import decode_file
from locket_app.data.readers.read import SourceFile, read_dataset, read_texts
from locket_app.store.records.passage_search import PassageIndex
from tests.data.readers.office_samples import (
    SCAN,
    as_docx,
    as_pdf,
    nested_forms_pdf,
    paragraph,
    run,
    text_lines,
)
from tests.data.readers.samples import as_xlsx, document_texts, read_file

LOCK = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"


@pytest.fixture(scope="module")
def extract():
    """Return a file's text and notes. The files have no extension, and share one process."""
    with closing(extraction.Extractor()) as extractor:

        def extract_text(content):
            document, notes = extractor.extract(decode_file(SourceFile("file", content), None))
            return document.text, notes

        yield extract_text


def test_a_pdf_is_read_by_page_and_by_column(extract):
    columns = text_lines("Left one", "left two") + text_lines("Right one", "right two", left=320)
    pdf = as_pdf(columns, "", text_lines("Zoë's \x01le"))
    assert extract(pdf) == ("Left one\nleft two\nRight one\nright two\n\nZoë's file", [])


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (("This is confi-", "dential."), "This is confidential."),
        (("Ask Ann Smith-", "Jones."), "Ask Ann Smith-Jones."),
        (("Write to ann-", "lee@example.com"), "Write to ann-lee@example.com"),
        (("Ring 415-", "555-0132."), "Ring 415-555-0132."),
        (("A co-op is a co-", "op."), "A co-op is a co-op."),
    ],
)
def test_a_word_that_is_broken_over_two_lines_is_joined(extract, lines, text):
    assert extract(as_pdf(text_lines(*lines))) == (text, [])


def test_a_filled_form_keeps_its_values(extract):
    field = "<< /Subtype /Widget /FT /Tx /Rect [9 9 99 29] /T (f1) /TU (Name) /V (Ann Lee) >>"
    form = {"catalog": "/AcroForm << /Fields [3 0 R] >>", "page_entries": "/Annots [3 0 R]"}
    pdf = as_pdf(text_lines("Intake"), extra_objects=[field], **form)
    assert extract(pdf) == ("Intake\nName: Ann Lee", [])


def test_scanned_pages_are_named(extract):
    text, (note,) = extract(as_pdf(text_lines("Cover"), SCAN, "", SCAN + " " + text_lines("B-4")))
    assert text == "Cover\n\nB-4"
    assert "pages 2 and 4" in note
    assert "OCR" in note


def test_a_word_file_is_read_with_its_tables_and_its_header(extract):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Case 7"
    document.sections[0].footer.paragraphs[0].text = "Private"
    document.add_heading("Leave")
    table = document.add_table(rows=2, cols=2)
    for index, text in enumerate(["Name", "Days", "Zoë\nBerg", "25"]):
        table.cell(*divmod(index, 2)).text = text
    document.add_comment(document.add_paragraph("Ask\tfirst.").runs, "Really?")
    buffer = io.BytesIO()
    document.save(buffer)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr("word/embeddings/chart.xlsx", as_xlsx([["a"]]))
    assert extract(buffer.getvalue()) == (
        "Case 7\n\nLeave\n\nName | Days\nZoë Berg | 25\n\nAsk\tfirst.\n\nPrivate",
        ["Comments were left out."],
    )


def test_a_word_file_is_read_as_word_shows_it(extract):
    box = f"<w:txbxContent>{paragraph('In a box')}</w:txbxContent>"
    body = (
        f"<w:p>{run('Pay ')}<w:del>{run('Bo')}<w:footnoteReference w:id='3'/></w:del>"
        f"<w:ins>{run('Ann')}</w:ins><w:sdt><w:sdtContent>{run(' Lee')}</w:sdtContent></w:sdt>"
        "<w:r><w:instrText>PAGE</w:instrText><w:footnoteReference w:id='4'/></w:r></w:p>"
        f"<w:p><w:Choice>{box}</w:Choice><w:Fallback>{box}</w:Fallback></w:p>"
    )
    footnotes = "".join(
        f"<w:footnote w:id='{number}'>{paragraph(text)}</w:footnote>"
        for number, text in ((3, "Deleted."), (4, "By Friday."))
    )
    assert extract(as_docx(body, footnotes=footnotes)) == (
        "Pay Ann Lee[1]\n\nIn a box\n\n[1] By Friday.",
        ["Tracked changes were read as if accepted."],
    )


REFUSED_FILES = {
    "needs OCR": lambda: as_pdf(SCAN, SCAN),
    "needs a password": lambda: as_pdf(text_lines("Secret"), trailer=LOCK),
    "PDF is damaged": lambda: as_pdf(text_lines("Secret"))[:60],
    "10,000 pages": lambda: as_pdf(*[""] * (limits.MAX_PDF_PAGES + 1)),
    "Word file has no text": lambda: as_docx("<w:p><w:blip/></w:p>"),
    "Word file is damaged": lambda: as_docx("<w:p>"),
    "5,000,000 XML tags": lambda: as_docx("<w:p/>" * limits.MAX_WORD_XML_TAGS),
}


@pytest.mark.parametrize("cause", REFUSED_FILES)
def test_a_refusal_names_its_cause(extract, cause):
    with pytest.raises(InputError, match=cause):
        extract(REFUSED_FILES[cause]())


@pytest.mark.parametrize(("seconds", "megabytes"), [(0.1, 1000), (1000, 100)])
def test_a_pdf_is_stopped_at_each_limit(monkeypatch, seconds, megabytes):
    monkeypatch.setattr(extraction, "max_extraction_seconds", lambda size: seconds)
    monkeypatch.setattr(extraction, "MAX_EXTRACTION_MEGABYTES", megabytes)
    with pytest.raises(InputError, match=r"a\.pdf: The file is too complex"):
        read_file("a.pdf", nested_forms_pdf(depth=9))


def test_a_folder_is_read_without_its_scans_and_says_so():
    files = [
        SourceFile("a.pdf", b"\r\n" + as_pdf(text_lines("One"))),
        SourceFile("b.pdf", as_pdf(SCAN)),
        SourceFile("c.docx", as_docx(paragraph("Two"))),
    ]
    dataset = read_dataset(files)
    assert document_texts(dataset) == ["One", "Two"]
    (note,) = dataset.notes
    assert note.startswith("Left out b.pdf.")
    assert "OCR" in note
    assert read_texts(files) == (["One", "Two"], [note])


def test_a_source_names_its_page():
    leave = "Staff get twenty days of paid leave in each year of their service."
    parking = "The parking permit costs forty euros, and the porter hands it out."
    pdf = as_pdf(SCAN, text_lines(leave), "", text_lines(parking))
    search = PassageIndex(build_store(read_file("policy.pdf", pdf)).store.documents)
    sources = search.search(["What does the parking permit cost?"]).sources
    assert {source.text: source.label for source in sources}[parking] == (
        "policy.pdf (document 1, page 4, passage 2)"
    )
