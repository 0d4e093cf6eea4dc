"""Reads the messages that people wrote to each other, as chat programs export them.

A message is known by the words in its field names, and not by the program that wrote it. Chats
between a user and an assistant are in `conversations`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from locket_app.core.formatting import format_list
from locket_app.core.text_files import normalize_newlines
from locket_app.data.dataset import Document
from locket_app.data.readers.conversations import is_message
from locket_app.data.readers.headers import (
    find_header,
    header_key,
    header_meaning,
    header_words,
    parse_name_header,
)
from locket_app.data.readers.html_text import html_to_text
from locket_app.data.readers.limits import (
    MAX_COLUMNS,
    MAX_ITEMS,
    check_column_count,
    check_item_count,
)
from locket_app.data.readers.mail import MAIL_HEADERS
from locket_app.data.readers.vocabulary import SUBJECT_ROLES, TEXT_FIELDS

_SENDER_WORDS = {"from", "sender", "speaker"}
# Much else has an author or a user, so these mark a message only beside a time.
_AUTHOR_WORDS = {"author", "user", "username", "creator", "actor", "poster", "nick", "nickname"}
_SENDER_OR_AUTHOR_WORDS = _SENDER_WORDS | _AUTHOR_WORDS
_NAME_WORDS = {"name", "display", "real", "full", "profile"}
_ID_WORDS = {"id", "email", "address", "phone", "number", "handle"}
# The fields of an object that describes a sender, best first.
_NAME_KEYS = ("realname", "fullname", "displayname", "name", "nickname", "username")
_TIME_WORDS = {"date", "datetime", "time", "timestamp", "ts", "sent", "created", "posted"}
_TIME_QUALIFIERS = {
    "at", "on", "ms", "utc", "iso", "unix", "usec", "origin", "server", "message", "send", "create",
}  # fmt: skip
_TEXT_KEYS = (*TEXT_FIELDS, "msg", "messagetext", "caption", "blocks")
_PIECE_KEYS = (*_TEXT_KEYS, "plaintext", "simpletext", "value")
_PIECE_LABEL_KEYS = ("url", "href", "name", "userid")  # of a link, an emoji or a mention
_LIST_WORDS = {"message", "messages", "chat", "conversation", "dialog", "dialogue", "turns"}
_PERSONAL_MEANINGS = {"email", "phone", "date_of_birth", "address"}

_NAME_RANK, _PLAIN_RANK, _ID_RANK = 1, 2, 3  # as of `sender_name`, `sender` and `sender_id`
_SAMPLE_SIZE = 50
_MAX_WRAPPER_DEPTH = 4
_MIN_ROLE_FRACTION = 0.8  # with this many speakers such as "user", a chat is with an assistant
_UNIX_TIME = re.compile(r"(1\d{9})(?:\d{3}|\d{6})?(?:\.\d+)?")  # in seconds, or in parts of one
# The start of a line such as "[12/03/24, 10:00:05] Ann Lee: Hi" or "12/03/24, 10:00 - Ann Lee: Hi".
_LOG_TIME = r"\u200e?\[?(?:\d{1,4}[./-] ?\d\d?[./-] ?\d{1,4}[,.]?[\sT])?\d\d?[:.]\d\d\b"
_LOG_MESSAGE = re.compile(rf"{_LOG_TIME}[^\n]{{0,80}}?[^\W\d][^\n]{{0,30}}?[:>]\s")
_LOG_ENTRY_BREAK = re.compile(rf"\n(?={_LOG_TIME})")
_MIN_LOG_MESSAGES = 3


def find_message_headers(fields: Iterable[str]) -> dict[str, list[str]]:
    """Return the columns for each of a mail's headers, best first, if the rows are messages."""
    headers = list(islice(fields, MAX_COLUMNS))
    words = {header: header_words(header) for header in headers}
    ranks = {header: rank for header in headers if (rank := _rank_sender(words[header]))}
    if not ranks:
        return {}
    found = {name: [header] for name in MAIL_HEADERS if (header := find_header(name, headers))}
    is_mail = "from" in found and len(found) > 1
    times = [header for header in headers if _is_time(words[header])]
    has_sender = any(words[header][0] in _SENDER_WORDS for header in ranks)
    others = [header for header in headers if _first_word(header) not in _SENDER_OR_AUTHOR_WORDS]
    if not is_mail and (_has_personal_field(others) or not (has_sender or times)):
        return {}

    if min(ranks.values()) == _ID_RANK:  # a plain name beside it is the sender's
        names = [header for header in others if header_key(header) in ("name", "displayname")]
        ranks |= dict.fromkeys(names, _NAME_RANK)
    senders = sorted(ranks, key=lambda header: ranks[header])
    return found | {"from": senders, "date": found.get("date", times)}


def is_chat_export(items: Sequence[Any]) -> bool:
    """Return whether JSON items are messages with senders, or are chats that hold such messages."""
    sample = list(islice(_iter_entries(items[:_SAMPLE_SIZE]), _SAMPLE_SIZE))
    messages = [entry for entry in sample if _has_sender(entry)]
    return (
        len(messages) * 2 > len(sample)
        and any(_find_key(message, _TEXT_KEYS) for message in messages)
        and sum(map(is_message, messages)) < len(messages) * _MIN_ROLE_FRACTION
    )


def list_messages(items: Sequence[Any], text_field: str | None) -> tuple[list[Any], list[str]]:
    """Return each message as a flat object, and a note on the nested fields that are left out."""
    entries = list(islice(_iter_entries(items), MAX_ITEMS + 1))
    check_item_count(len(entries), "messages")
    keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
    check_column_count(len(keys))
    senders = {key for key in keys if _rank_sender(header_words(key))}
    left_out: dict[str, None] = {}
    messages = [
        _flatten_message(entry, senders, text_field, left_out) if isinstance(entry, dict) else entry
        for entry in entries
    ]
    if not left_out:
        return messages, []
    return messages, [f"The messages were read without {format_list(left_out)}."]


def format_time(value: str) -> str:
    """Return a Unix time as a date and a time, and anything else as it is."""
    if seconds := _UNIX_TIME.fullmatch(value.strip()):
        return f"{datetime.fromtimestamp(int(seconds[1]), UTC):%Y-%m-%d %H:%M:%S} UTC"
    return value


def split_chat_log(text: str) -> tuple[list[Document], list[str]] | None:
    """Return a document for each message of a chat in plain text and a note, or else None."""
    text = normalize_newlines(text).strip()
    lines = [line for line in text.split("\n", _SAMPLE_SIZE)[:_SAMPLE_SIZE] if line]
    message_count = sum(1 for line in lines if _LOG_MESSAGE.match(line))
    if message_count < max(_MIN_LOG_MESSAGES, len(lines) / 2):
        return None
    entries = _LOG_ENTRY_BREAK.split(text, maxsplit=MAX_ITEMS)
    check_item_count(len(entries), "messages")
    note = (
        "Each message was read as a document, with its time and its sender. "
        "To keep the file whole, give its name the ending .md."
    )
    return [Document(entry) for entry in entries], [note]


def _rank_sender(words: Sequence[str]) -> int:
    """Return the rank of a field that says who sent a message, or 0 for any other field."""
    if not words or words[0] not in _SENDER_OR_AUTHOR_WORDS:
        return 0
    qualifiers = set(words[1:]) - _AUTHOR_WORDS
    if not qualifiers:
        return _PLAIN_RANK
    if qualifiers <= _NAME_WORDS:
        return _NAME_RANK
    # Reviews and other rows have a `user_id` too.
    return _ID_RANK if words[0] != "user" and qualifiers <= _ID_WORDS else 0


def _is_time(words: Sequence[str]) -> bool:
    return bool(words) and set(words) - _TIME_QUALIFIERS <= _TIME_WORDS


def _first_word(header: str) -> str:
    return next(iter(header_words(header)), "")


def _has_personal_field(headers: Iterable[str]) -> bool:
    """Return whether a field shows a row to be about a person, as `patient_name` does."""
    for header in headers:
        name = parse_name_header(header)
        is_subject = name and (name.role in SUBJECT_ROLES or name.part != "full")
        if is_subject or header_meaning(header) in _PERSONAL_MEANINGS:
            return True
    return False


def _has_sender(entry: Any) -> bool:
    return isinstance(entry, dict) and bool(find_message_headers(entry))


def _iter_entries(items: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    """Yield the items. In place of one that only wraps a message or a chat, yield its content."""
    for item in items:
        inner = _unwrap(item) if isinstance(item, dict) and depth < _MAX_WRAPPER_DEPTH else None
        if inner is None:
            yield item
        else:
            yield from _iter_entries(inner, depth + 1)


def _unwrap(item: dict[str, Any]) -> list[Any] | None:
    if len(item) == 1 and isinstance(only_value := next(iter(item.values())), dict):
        return [only_value]
    for key, value in islice(item.items(), MAX_COLUMNS):
        if isinstance(value, list) and _LIST_WORDS.intersection(header_words(key)):
            # A person's record or a document can hold messages too, and so can a message in pieces.
            has_own_text = _find_key(item, _TEXT_KEYS) is not None
            return None if has_own_text or _has_personal_field(islice(item, MAX_COLUMNS)) else value
    return None


def _flatten_message(
    message: dict[str, Any],
    senders: Collection[str],
    text_field: str | None,
    left_out: dict[str, None],
) -> dict[str, Any]:
    """Join the text, and reduce a sender to a name. Other nested fields go into `left_out`."""
    text_keys = list(_iter_keys(message, [header_key(text_field)] if text_field else _TEXT_KEYS))
    flat: dict[str, Any] = {}
    for key, value in message.items():
        if key in senders:
            flat[key] = _find_name(value)
        elif key in text_keys:
            continue
        elif _is_flat(value):
            flat[key] = value
        else:
            left_out[key] = None
    # A second field for the text usually repeats the first, with its formatting.
    if text_keys:
        texts = (_join_pieces(message[key]) for key in text_keys)
        flat[text_field or "text"] = next(filter(None, texts), "")
    return flat


def _is_flat(value: Any) -> bool:
    values = value if isinstance(value, list) else [value]
    return not any(isinstance(child, dict | list) for child in values)


def _find_name(sender: Any) -> str:
    """Return the name in a sender, which may be an object such as `{"user": {"name": ...}}`."""
    if isinstance(sender, list):
        return ", ".join(filter(None, map(_find_name, sender)))
    if not isinstance(sender, dict):
        return "" if sender is None else str(sender)
    parts = [sender[key] for key in _iter_keys(sender, ("firstname", "lastname")) if sender[key]]
    candidates = [
        " ".join(map(str, parts)) if len(parts) > 1 else None,
        *(sender[key] for key in _iter_keys(sender, _NAME_KEYS)),
        *parts,
        *(child for child in sender.values() if isinstance(child, dict)),
        *(sender[key] for key in _iter_keys(sender, ("email", "address", "id"))),
    ]
    return _first_text(_find_name, candidates)


def _join_pieces(value: Any) -> str:
    """Return a text that may come as a list of strings and objects, such as one for each link."""
    if isinstance(value, list):
        pieces = list(filter(None, map(_join_pieces, value)))
        # Pieces of one line bring their own spaces. Others are lines or paragraphs.
        is_mixed = len(set(map(type, value))) > 1
        is_one_line = is_mixed or any(piece != piece.strip() for piece in pieces)
        return ("" if is_one_line else "\n").join(pieces)
    if not isinstance(value, dict):
        return "" if value is None else str(value)
    candidates = [
        *(value[key] for key in _iter_keys(value, _PIECE_KEYS)),
        *(child for child in value.values() if isinstance(child, list)),
        *(value[key] for key in _iter_keys(value, _PIECE_LABEL_KEYS)),
    ]
    text = _first_text(_join_pieces, candidates)
    is_html = any(child in ("html", "HTML", "text/html") for child in value.values())
    return html_to_text(text) if is_html else text


def _first_text(read: Callable[[Any], str], values: Iterable[Any]) -> str:
    """Read each value only once, or else deep nesting would take exponential time."""
    distinct = {id(value): value for value in values}.values()
    return next(filter(None, map(read, distinct)), "")


def _find_key(item: dict[str, Any], names: Sequence[str]) -> str | None:
    return next(_iter_keys(item, names), None)


def _iter_keys(item: dict[str, Any], names: Sequence[str]) -> Iterator[str]:
    """Yield the item's own spelling of each of these header keys that it has, in their order."""
    spellings = {key.replace("_", "").lower(): key for key in item}
    return (spellings[name] for name in names if name in spellings)
