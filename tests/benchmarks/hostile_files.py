"""Builds small files that are costly to read, for the tests and for `hostile_inputs`."""

import io
import zipfile

import openpyxl

SHEET = "xl/worksheets/sheet1.xml"
STRINGS = "xl/sharedStrings.xml"
STYLES = "xl/styles.xml"
WORKBOOK = "xl/workbook.xml"
TYPES = "[Content_Types].xml"
NAMESPACE = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
MAIL = "Message-ID: 1\nSubject: a\n"
MARKS = "\u0301\u0323"  # two combining marks, in the order that normalisation has to change


def workbook_parts():
    """Return the parts of a workbook with one empty sheet, by name."""
    content = io.BytesIO()
    openpyxl.Workbook().save(content)
    with zipfile.ZipFile(content) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def as_zip(parts, compression=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(rows="", after_rows="", strings="", styles=None, sheet_copies=0, doctype=""):
    """Return a workbook with these pieces of XML in its parts."""
    parts = workbook_parts()
    parts[SHEET] = (
        f'{doctype}<worksheet {NAMESPACE}><dimension ref="A1:XFD1048576"/>'
        f"<sheetData>{rows}</sheetData>{after_rows}</worksheet>"
    )
    parts[STRINGS] = f"<sst {NAMESPACE}>{strings}</sst>"
    if styles is not None:
        parts[STYLES] = f"<styleSheet {NAMESPACE}>{styles}</styleSheet>"
    copies = "".join(f'<sheet name="{n}" sheetId="2" r:id="rId1"/>' for n in range(sheet_copies))
    parts[WORKBOOK] = parts[WORKBOOK].replace("</sheets>", f"{copies}</sheets>")
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    declaration = f'<Override PartName="/{STRINGS}" ContentType="{kind}"/>'
    parts[TYPES] = parts[TYPES].replace("</Types>", f"{declaration}</Types>")
    return as_zip(parts)


def text_cell(text, place=None):
    reference = f' r="{place}"' if place else ""
    return f'<c{reference} t="inlineStr"><is><t>{text}</t></is></c>'


def understated_workbook(size):
    """Return a workbook whose styles unpack to `size` bytes, though it declares only ten."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in workbook_parts().items():
            with archive.open(name, "w") as part:
                part.write(text.encode())
                for _ in range(size // 10**6 if name == STYLES else 0):
                    part.write(b" " * 10**6)
        archive.getinfo(STYLES).file_size = 10
    return content.getvalue()


def number_format(code, uses):
    """Return the XML of styles that all use one number format."""
    styles = '<xf numFmtId="164"/>' * uses
    formats = f'<numFmts><numFmt numFmtId="164" formatCode="{code}"/></numFmts>'
    return f"{formats}<cellXfs>{styles}</cellXfs>"


def nested_mail(depth, lines):
    part = "Content-Type: multipart/mixed; boundary=b{0}\n\n--b{0}\n"
    return MAIL + "".join(map(part.format, range(depth))) + "\n" + "--a\n" * lines
