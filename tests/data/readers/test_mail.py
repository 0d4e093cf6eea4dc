"""Reading mail."""

from email.message import EmailMessage

import pytest

from tests.data.readers.samples import (
    as_jsonl,
    document_texts,
    read_file,
)


@pytest.mark.parametrize("subtypes", [["plain"], ["html"], ["plain", "html"]])
def test_mail_is_decoded(subtypes):
    bodies = {
        "plain": "Grüße & thanks\n\nZoë",
        "html": "<style>p {}</style><p>Gr&uuml;ße &amp;\n<b>thanks</b></p><p>Zoë</p>",
    }
    mail = EmailMessage()
    mail["Subject"] = "Café"
    mail["From"] = "Zoë <z@example.com>"
    mail["To"] = "a@example.com"
    mail.set_content(bodies[subtypes[0]], subtype=subtypes[0], charset="latin-1", cte="base64")
    for subtype in subtypes[1:]:
        mail.add_alternative(bodies[subtype], subtype=subtype)
    mail.add_attachment("attached words", filename="a.txt")
    dataset = read_file("no-extension", mail.as_bytes())
    assert document_texts(dataset) == [
        "From: Zoë <z@example.com>\nTo: a@example.com\nSubject: Café\n\nGrüße & thanks\n\nZoë"
    ]
    assert dataset.notes == ["Attachments were left out."]


def test_mail_reads_alike_from_eml_mbox_and_jsonl():
    eml = "Subject: Hi\nFrom: a@example.com\n\nSee you\n"
    mail = {"from": "a@example.com", "cc": "", "subject": "Hi", "body": "See you"}
    expected = read_file("a.eml", eml).documents
    assert read_file("a.jsonl", as_jsonl(mail)).documents == expected
    assert read_file("inbox", f"From a Mon Jan  1 00:00:00 2024\n{eml}\n" * 2).documents == expected


def test_a_mail_that_declares_no_charset_gets_a_note_and_can_be_corrected():
    content = "From: Jürgen <j@example.com>\nSubject: Hi\n\nAsk Jürgen Böhm\n".encode("cp850")
    assert "--encoding" in read_file("a.eml", content).notes[0]
    assert document_texts(read_file("a.eml", content, encoding="cp850")) == [
        "From: Jürgen <j@example.com>\nSubject: Hi\n\nAsk Jürgen Böhm"
    ]


@pytest.mark.parametrize("charset", ["cp-850", "IBM-850", "x-cp850", "windows-850"])
def test_a_code_page_is_known_however_it_is_spelt(charset):
    mail = (
        f"From: =?{charset}?Q?J=81rgen?= <j@example.com>\n"
        f'Content-Type: text/plain; charset="{charset}"\n\nTell Jürgen Böhm.'
    )
    dataset = read_file("a.eml", mail.encode("cp850"))
    assert document_texts(dataset) == ["From: Jürgen <j@example.com>\n\nTell Jürgen Böhm."]
    assert dataset.notes == []
