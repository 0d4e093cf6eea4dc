"""Reads the text of a PDF with PDFium, page by page. Only `extraction_worker` imports it."""

import ctypes
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as pdfium_c
from ftfy.fixes import fix_latin_ligatures

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_positions
from locket_app.core.text_files import normalize_newlines
from locket_app.core.unicode import normalize_unicode
from locket_app.data.readers.files import UnreadableFileError
from locket_app.data.readers.limits import MAX_PDF_PAGES

_OCR_ADVICE = "Add a text layer with a tool such as OCRmyPDF."
_LOCKED_ERRORS = (pdfium_c.FPDF_ERR_PASSWORD, pdfium_c.FPDF_ERR_SECURITY)
_MAX_STAMP_CHARACTERS = 100  # a scan can have a little text, such as a page number
_MIN_SCAN_FRACTION = 0.5  # of the page's area
_MAX_UNMAPPED_FRACTION = 0.3

_LINE_END_HYPHEN = "\ufffe"  # PDFium puts this in place of the hyphen and the line break
_UNMARKED_HYPHEN = re.compile(r"(?<=\w)[-\u2010\xad]\n(?=\w)")  # as after a digit
_BROKEN_WORD = re.compile(rf"(?<!\S)[^\s{_LINE_END_HYPHEN}]*+{_LINE_END_HYPHEN}\S*+")
_PLAIN_BROKEN_WORD = re.compile(rf"\W*+([^\W\d_]++){_LINE_END_HYPHEN}([^\W\d_]++)(?:\Ws)?\W*+")
_WORD = re.compile(r"\w++(?:-\w++)*+")
# What a font gives if it does not say which letters it draws: controls and private-use characters.
_UNMAPPED = re.compile(r"[\x00-\x08\x0b-\x1f\ue000-\uf8ff\ufffd]")


def read_pdf(content: bytes) -> tuple[list[str], list[str]]:
    """Return each page's text, and a note on the pages that need OCR."""
    try:
        with closing(pdfium.PdfDocument(content)) as pdf:
            pages, scanned = _read_pages(pdf)
    except pdfium.PdfiumError as error:
        if error.err_code in _LOCKED_ERRORS:
            message = "The PDF needs a password. Save a copy without one."
        else:
            message = "The PDF is damaged. Save or download it again."
        raise UnreadableFileError(message) from None
    if not any(pages):
        raise UnreadableFileError(f"The PDF has no text. A scan needs OCR. {_OCR_ADVICE}")

    words = {word for page in pages for word in _WORD.findall(page.lower())}
    pages = [_BROKEN_WORD.sub(lambda match: _rejoin(match[0], words), page) for page in pages]
    if not scanned:
        return pages, []
    positions = format_positions("page", scanned)
    return pages, [f"Little or no text was found on {positions}. A scan needs OCR. {_OCR_ADVICE}"]


def _read_pages(pdf: pdfium.PdfDocument) -> tuple[list[str], list[int]]:
    """Return each page's text, and the numbers of the pages that seem to be scans."""
    pdf.init_forms()
    if len(pdf) > MAX_PDF_PAGES:
        raise InputError(f"The PDF has more than {MAX_PDF_PAGES:,} pages. Split it.")
    texts = []
    scanned = []
    for index in range(len(pdf)):
        with closing(pdf[index]) as page:
            text = _clean(page.get_textpage().get_text_range())
            if _seems_scanned(page, text):
                scanned.append(index + 1)
            fields = _clean("\n".join(_iter_form_fields(pdf, page)))
            texts.append(f"{text}\n{fields}".strip())
    return texts, scanned


def _clean(text: str) -> str:
    """Return the text with plain letters for ligatures, or nothing if it is mostly unreadable."""
    text, unmapped_count = _UNMAPPED.subn("", normalize_newlines(text))
    if unmapped_count > (len(text) + unmapped_count) * _MAX_UNMAPPED_FRACTION:
        return ""
    text = normalize_unicode("NFC", fix_latin_ligatures(text))
    text = "\n".join(map(str.rstrip, text.strip().split("\n")))
    return _UNMARKED_HYPHEN.sub(_LINE_END_HYPHEN, text).replace("\xad", "")


def _seems_scanned(page: pdfium.PdfPage, text: str) -> bool:
    if not text:
        return bool(pdfium_c.FPDFPage_CountObjects(page) > 0)  # a blank page has none
    if len(text) > _MAX_STAMP_CHARACTERS:
        return False
    width, height = page.get_size()
    for image in page.get_objects(filter=[pdfium_c.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = image.get_bounds()
        if (right - left) * (top - bottom) > width * height * _MIN_SCAN_FRACTION:
            return True
    return False


def _iter_form_fields(pdf: pdfium.PdfDocument, page: pdfium.PdfPage) -> Iterator[str]:
    """Yield "label: value" for each filled field, since a page's text does not include them."""
    if not pdf.formenv:
        return
    seen = set()  # each button of a group gives the group's value
    for index in range(pdfium_c.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium_c.FPDFPage_GetAnnot(page, index)
        field = (pdf.formenv, annotation)
        value = _get_string(pdfium_c.FPDFAnnot_GetFormFieldValue, *field)
        tooltip = _get_string(pdfium_c.FPDFAnnot_GetFormFieldAlternateName, *field)
        label = tooltip or _get_string(pdfium_c.FPDFAnnot_GetFormFieldName, *field)
        pdfium_c.FPDFPage_CloseAnnot(annotation)
        if value not in ("", "Off") and (label, value) not in seen:
            seen.add((label, value))
            yield f"{label}: {value}"


def _get_string(getter: Callable[..., int], *arguments: Any) -> str:
    """Call one of PDFium's functions that first give a size, and then fill a UTF-16 buffer."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return bytes(buffer).decode("utf-16-le", errors="ignore").rstrip("\0").strip()


def _rejoin(broken: str, words: Collection[str]) -> str:
    """Join a word that was broken at the end of a line, with its hyphen if that belongs to it.

    The hyphen stays in an address or a code, in a double name, and in a word that the document
    spells with one elsewhere.
    """
    hyphenated = broken.replace(_LINE_END_HYPHEN, "-")
    parts = _PLAIN_BROKEN_WORD.fullmatch(broken)
    if not parts or parts[2].istitle() or f"{parts[1]}-{parts[2]}".lower() in words:
        return hyphenated
    return broken.replace(_LINE_END_HYPHEN, "")
