"""Writes small PDF and Word files."""

import io
import zipfile
import zlib

SCAN = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q"
_FONT = (
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding "
    "<< /BaseEncoding /WinAnsiEncoding /Differences [1 /fi] >> >>"
)
_OFFICE = "http://schemas.openxmlformats.org"


def text_lines(*lines, left=50):
    """Return the operators that draw these lines. Character 1 is the ligature "fi"."""
    shown = " T* ".join(f"({line}) Tj" for line in lines)
    return f"BT /F 10 Tf 12 TL {left} 750 Td {shown} ET "


def as_pdf(*pages, page_entries="", catalog="", trailer="", extra_objects=()):
    """Return a PDF with these operators on each page. The extra objects are numbered from 3."""
    objects = ["", "", *extra_objects]
    kids = []
    for operators in pages:
        objects.append(pdf_stream(operators))
        objects.append(
            f"<< /Type /Page /Parent 2 0 R /Contents {len(objects)} 0 R {page_entries} >>"
        )
        kids.append(f"{len(objects)} 0 R")
    objects[0] = f"<< /Type /Catalog /Pages 2 0 R {catalog} >>"
    objects[1] = (
        f"<< /Type /Pages /Kids [{' '.join(kids)}] /Count {len(kids)} /MediaBox [0 0 600 800] "
        f"/Resources << /Font << /F {_FONT} >> >> >>"
    )
    content = "%PDF-1.7\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, start=1):
        table += f"{len(content):010} 00000 n \n"
        content += f"{number} 0 obj\n{body}\nendobj\n"
    table += f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\n"
    return f"{content}{table}startxref\n{len(content)}\n%%EOF\n".encode("latin-1")


def pdf_stream(operators, entries=""):
    packed = zlib.compress(operators.encode("latin-1")).decode("latin-1")
    return (
        f"<< /Length {len(packed)} /Filter /FlateDecode {entries} >>\nstream\n{packed}\nendstream"
    )


def nested_forms_pdf(depth):
    """Return a small PDF whose page draws its text 10 to the power of `depth` times."""
    form = "/Subtype /Form /BBox [0 0 600 800] /Resources << /XObject << /X {} 0 R >> >>"
    forms = [pdf_stream("/X Do " * 10, form.format(4 + level)) for level in range(depth)]
    forms.append(pdf_stream(text_lines("a"), "/Subtype /Form /BBox [0 0 600 800]"))
    resources = "/Resources << /XObject << /X 3 0 R >> >>"
    return as_pdf("/X Do", page_entries=resources, extra_objects=forms)


def run(text):
    return f"<w:r><w:t>{text}</w:t></w:r>"


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"


def as_docx(body, **other_parts):
    """Return a Word file with this XML in its body, and with parts such as `header`."""
    namespace = f'xmlns:w="{_OFFICE}/wordprocessingml/2006/main"'
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "[Content_Types].xml",
            f'<Types xmlns="{_OFFICE}/package/2006/content-types">'
            '<Default Extension="xml" ContentType="application/xml"/></Types>',
        )
        archive.writestr("_rels/.rels", _relationships({"officeDocument": "word/document.xml"}))
        targets = {name: f"{name}.xml" for name in other_parts}
        archive.writestr("word/_rels/document.xml.rels", _relationships(targets))
        for name, xml in {"document": f"<w:body>{body}</w:body>", **other_parts}.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {namespace}>{xml}</w:{name}>")
    return buffer.getvalue()


def _relationships(targets):
    entries = "".join(
        f'<Relationship Id="{kind}" Target="{target}" '
        f'Type="{_OFFICE}/officeDocument/2006/relationships/{kind}"/>'
        for kind, target in targets.items()
    )
    return f'<Relationships xmlns="{_OFFICE}/package/2006/relationships">{entries}</Relationships>'
