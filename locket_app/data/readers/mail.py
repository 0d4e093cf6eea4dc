"""Reads EML and mbox files. A mail becomes a document of its main headers and its plain text."""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email import message_from_bytes
from email.errors import MessageError
from email.header import decode_header
from email.message import Message as MimePart
from typing import Any

from locket_app.core.errors import InputError
from locket_app.core.text_files import decode_bytes, replace_surrogates
from locket_app.data.dataset import Document
from locket_app.data.readers.cells import to_single_line
from locket_app.data.readers.html_text import html_to_text
from locket_app.data.readers.limits import MAX_ITEMS, check_item_count

MAIL_HEADERS = ("from", "to", "cc", "date", "subject")
_BODY_TYPES = ("text/plain", "text/html")
_MAX_ENCODED_HEADER_LENGTH = 20_000  # decoding one takes quadratic time
_MAX_PARAMETERS_LENGTH = 1_000  # so does splitting a header such as Content-Type
_HEADERS_WITH_PARAMETERS = ("content-type", "content-disposition")
_MAX_PARTS = 1_000
_MAX_PART_DEPTH = 30  # the parser compares each line with every boundary around it
_MBOX_SAMPLE_CHARACTERS = 500
_HEADER_SAMPLE_CHARACTERS = 20_000
_MBOX_SEPARATOR = re.compile(rb"(?m)^From \S++ ++\w{3} \w{3} [^\n]*+\n")
# Mail programs spell a code page in more ways than Python knows: cp-850, ibm-850 or windows-874.
_CODE_PAGE = re.compile(r"[a-z]++[ _-]?(\d{3,4})")
_HEADER_BLOCK = re.compile(r"(?:[\w-]++:[^\n]*+\n(?:[ \t][^\n]*+\n)*+){2,}")
_MAIL_PROGRAM_HEADER = re.compile(r"(?im)^(message-id|mime-version|received):")


@dataclass
class Mailbox:
    """The mails of one file."""

    documents: list[Document] = field(default_factory=list, repr=False)
    has_attachments: bool = False
    guessed_encodings: set[str] = field(default_factory=set)  # of text that declared none


def looks_like_mail(text: str) -> bool:
    """Look for headers that only a mail program writes, since a memo has From and To as well."""
    if _MBOX_SEPARATOR.match(text[:_MBOX_SAMPLE_CHARACTERS].encode(errors="replace")):
        return True
    header_block = _HEADER_BLOCK.match(text[:_HEADER_SAMPLE_CHARACTERS].lstrip())
    return bool(header_block and _MAIL_PROGRAM_HEADER.search(header_block[0]))


def mail_to_document(headers: Mapping[str, str], body: str) -> Document:
    """Return a mail as a document, which is empty if the mail has no subject and no body."""
    values = {name: to_single_line(headers.get(name, "")) for name in MAIL_HEADERS}
    body = body.strip()
    if not values["subject"] and not body:
        return Document("")
    header_lines = "\n".join(f"{name.title()}: {value}" for name, value in values.items() if value)
    return Document(f"{header_lines}\n\n{body}".strip(), values["subject"])


def read_mailbox(content: bytes, encoding: str | None) -> Mailbox:
    """Read one mail, or all those of an mbox file. `encoding` overrides the bodies' charsets."""
    decoded = decode_bytes(content, encoding)
    if decoded.is_wide:  # the mail parser needs ASCII headers
        content = decoded.text.encode()
        encoding = None
    content = content.removeprefix(codecs.BOM_UTF8).lstrip()
    if b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    raw_mails = [content]
    if _MBOX_SEPARATOR.match(content):
        raw_mails = _MBOX_SEPARATOR.split(content, maxsplit=MAX_ITEMS + 1)[1:]
    check_item_count(len(raw_mails), "mails")

    reader = _MailReader(encoding)
    try:
        for raw_mail in raw_mails:
            reader.add_mail(message_from_bytes(raw_mail, _BoundedPart))
    except (MessageError, ValueError, LookupError, RecursionError):
        raise InputError("The mail is damaged. Save it again, as EML or as text.") from None
    return reader.mailbox


def _decode_as_declared(content: bytes, charset: str) -> str | None:
    """Return the text, or None if the charset is unknown or does not fit."""
    charset = charset.removeprefix("x-")
    # Bytes that are valid UTF-8 are seldom anything else, whatever the mail declares.
    codec_names = [charset] if content.isascii() else ["utf-8", charset]
    if code_page := _CODE_PAGE.fullmatch(charset):
        codec_names.append(f"cp{code_page[1]}")
    for codec in codec_names:
        with suppress(ValueError, LookupError):
            return replace_surrogates(content.decode(codec))
    return None


class _BoundedPart(MimePart):
    """A MIME part that stops the parser at the limits, as the parser builds the mail."""

    _depth = 0
    _mail: "_BoundedPart | None" = None  # the outermost part, if this is not it
    _part_count = 0

    def attach(self, payload: Any) -> None:
        mail = self if self._mail is None else self._mail
        mail._part_count += 1
        payload._mail = mail
        payload._depth = self._depth + 1
        if mail._part_count > _MAX_PARTS or payload._depth > _MAX_PART_DEPTH:
            raise InputError(
                f"A mail has more than {_MAX_PARTS:,} parts, or more than {_MAX_PART_DEPTH} levels "
                "of them. Save it as text, or leave it out."
            )
        super().attach(payload)

    def set_raw(self, name: str, value: Any) -> None:
        if name.lower() in _HEADERS_WITH_PARAMETERS:
            value = value[:_MAX_PARAMETERS_LENGTH]
        super().set_raw(name, value)


class _MailReader:
    """Fills a Mailbox from parsed mails."""

    def __init__(self, encoding: str | None) -> None:
        self.mailbox = Mailbox()
        self._encoding = encoding

    def add_mail(self, mail: MimePart) -> None:
        raw_headers: dict[str, str] = {}
        for name, value in mail.raw_items():
            raw_headers.setdefault(name.lower(), value)  # of a repeated header, the first counts
        headers = {name: self._header_text(raw_headers.get(name, "")) for name in MAIL_HEADERS}
        self.mailbox.documents.append(mail_to_document(headers, self._body_text(mail)))

    def _header_text(self, value: str) -> str:
        if not value.isascii():  # the parser keeps such bytes as surrogates
            value = self._decode(value.encode(errors="surrogateescape"))
        text = " ".join(value.split())
        if "=?" in text and len(text) <= _MAX_ENCODED_HEADER_LENGTH:  # an RFC 2047 encoded word
            with suppress(MessageError, ValueError, LookupError):  # a bad one is shown as written
                return "".join(self._decode_word(*word) for word in decode_header(text))
        return text

    def _decode_word(self, word: bytes | str, charset: str | None) -> str:
        if isinstance(word, str):
            return word
        if charset is None:  # text between encoded words, which `decode_header` has escaped
            return replace_surrogates(word.decode("raw-unicode-escape"))
        text = _decode_as_declared(word, charset)
        return self._decode(word) if text is None else text

    def _body_text(self, part: MimePart) -> str:
        """Return the text of a MIME part and of the parts inside it, without attachments."""
        content_type = part.get_content_type()
        is_attachment = part.get_content_disposition() == "attachment" or bool(part.get_filename())
        if part.is_multipart() and not is_attachment:
            return self._multipart_text(part)

        payload = part.get_payload(decode=True)
        # A multipart whose boundary is missing arrives here as one text.
        is_text = content_type in _BODY_TYPES or content_type.startswith("multipart/")
        if is_attachment or not is_text or not isinstance(payload, bytes):
            self.mailbox.has_attachments = True
            return ""
        text = self._decode_payload(payload, part.get_content_charset() or "ascii")
        return html_to_text(text) if content_type == "text/html" else text.strip()

    def _multipart_text(self, part: MimePart) -> str:
        children = [child for child in part.get_payload() if isinstance(child, MimePart)]
        if part.get_content_type() != "multipart/alternative":
            return "\n\n".join(filter(None, map(self._body_text, children)))
        # The children are versions of one text. Take the first non-empty one, plain text first.
        children.sort(key=lambda child: child.get_content_type() != "text/plain")
        return next(filter(None, map(self._body_text, children)), "")

    def _decode_payload(self, payload: bytes, declared_charset: str) -> str:
        text = None if self._encoding else _decode_as_declared(payload, declared_charset)
        return self._decode(payload) if text is None else text

    def _decode(self, content: bytes) -> str:
        decoded = decode_bytes(content, self._encoding)
        if decoded.is_guess:
            self.mailbox.guessed_encodings.add(decoded.encoding)
        return decoded.text
