"""Interprets a column's header: its words, what the column holds, and its label in a sentence."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.data.dataset import Meaning
from locket_app.data.readers import vocabulary
from locket_app.data.readers.limits import MAX_COLUMNS

MAX_HEADER_LENGTH = 300  # generous, because a survey's headers are its questions
_MAX_KNOWN_HEADER_LENGTH = 40
_MAX_ENDING_WORDS = 3

# Splits `postalCode`, `IPAddress`, `line2` and `postal_code`.
_WORD_BREAK = re.compile(
    r"(?<=[a-zß-ÿ])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{2})(?=\d)|[\W_]+"
)
_POSSESSIVE = re.compile(r"['\u2019]s\b")

# These tables are looked up by header key: see `header_key`.
_LABEL_BY_SYNONYM = {key: label for label, keys in vocabulary.SYNONYMS.items() for key in keys}
_LABEL_BY_OWN_KEY = {label.replace(" ", ""): label for label in vocabulary.SYNONYMS}
_MEANING_BY_KEY = {key: meaning for meaning, keys in vocabulary.MEANINGS.items() for key in keys}
_NAME_PART_BY_KEY = {key: part for part, keys in vocabulary.NAME_PARTS.items() for key in keys}
_ROLES = vocabulary.SUBJECT_ROLES | vocabulary.CONTACT_ROLES
_KNOWN_KEYS = frozenset(
    [*_LABEL_BY_SYNONYM, *_MEANING_BY_KEY, *_NAME_PART_BY_KEY, *_ROLES, *vocabulary.TEXT_FIELDS]
)

_NUMBER_WORDS = {"number", "no", "nr", "num"}
# Last words that say nothing of what a column holds, as in "phone (home)".
_FILLER_WORDS = _NUMBER_WORDS | {
    "name", "code", "value", "home", "work", "office", "primary", "main",
}  # fmt: skip


class NameHeader(NamedTuple):
    """What the header of a column of names says: `patient_last_name` is ("patient", "last")."""

    role: str  # whose name it is; empty if the header does not say
    part: str  # "first", "middle", "last" or "full"


def header_words(header: str) -> list[str]:
    """Split a header into words in the vocabulary's form: lower case, and without accents."""
    decomposed = unicodedata.normalize("NFKD", " ".join(_split_words(header)).casefold())
    return "".join(char for char in decomposed if not unicodedata.combining(char)).split()


def header_key(header: str) -> str:
    """Return the key by which headers are compared: "postalcode" for `Postal_Code` and its like."""
    return "".join(header_words(header)) or header


def find_header(requested: str, headers: Sequence[str]) -> str | None:
    """Return the header that equals `requested`, or else the first one with the same key."""
    if requested in headers:
        return requested
    key = header_key(requested)
    return next((header for header in headers if header_key(header) == key), None)


def unknown_column_error(flag: str, requested: str, headers: Sequence[str]) -> InputError:
    return InputError(
        f"{flag} names {requested!r}, which is not a column. "
        f"The columns are {format_list(headers, MAX_COLUMNS)}."
    )


def is_known_header(cell: str) -> bool:
    """Return whether the whole cell is a common header, perhaps after a role such as "patient"."""
    if len(cell) > _MAX_KNOWN_HEADER_LENGTH:
        return False
    words = header_words(cell)
    if "".join(words) in _KNOWN_KEYS:
        return True
    has_role = bool(words) and (words[0] in _ROLES or words[0] in vocabulary.ADDRESSEE_ROLES)
    return has_role and "".join(words[1:]) in _KNOWN_KEYS


def count_known_headers(cells: Sequence[str]) -> int:
    """Count the distinct cells of a row that are common headers, which values seldom are."""
    return len({cell for cell in cells[: 2 * MAX_COLUMNS] if cell and is_known_header(cell)})


def parse_name_header(header: str) -> NameHeader | None:
    """Return whose name a column holds and which part of it, or None if it holds no name."""
    words = header_words(header)
    if {"name", "first", "last"} <= set(words):  # "Name (Last, First)"
        return NameHeader("", "full")
    words = _move_name_to_end(words)
    key = "".join(words)
    if key == "username":
        return None
    whole_word_endings = {"".join(words[index:]) for index in range(len(words))}
    for split in range(len(key)):
        role = key[:split]
        ending = key[split:]
        # A split inside a word counts only after a known role, as in `EMPLOYEENAME`.
        if ending in _NAME_PART_BY_KEY and (ending in whole_word_endings or role in _ROLES):
            return NameHeader(role, _NAME_PART_BY_KEY[ending])
    return NameHeader(key, "full") if key in _ROLES else None


def is_name_part(header: str) -> bool:
    """Return whether the header is that of a first, middle or last name."""
    name_header = parse_name_header(header)
    return name_header is not None and name_header.part != "full"


def is_someone_elses(header: str) -> bool:
    """Return whether the column is about another person than the row's, as "manager email" is."""
    words = header_words(header)
    phrases = {*words, *map("".join, pairwise(words))}  # such as "reports to"
    return "emergency" in phrases or not vocabulary.OTHER_ROLES.isdisjoint(phrases)


def header_meaning(header: str) -> Meaning:
    """Return what a column holds, by its last words: "work phone" is a phone, "phone type" not."""
    words = [word for word in header_words(header) if not word.isdigit()]
    if _names_a_person(header, words):
        return "person"
    ends_in_number = bool(words) and words[-1] in _NUMBER_WORDS
    while words:
        if meaning := _meaning_of_ending(words, ends_in_number):
            return meaning
        if words[-1] not in _FILLER_WORDS:
            break
        words.pop()

    key = header_key(header)
    starts_with_number = len(words) > 1 and words[0] in vocabulary.LEADING_ID_WORDS
    if starts_with_number and words[-1] in _ROLES | vocabulary.TRANSACTIONS:  # "ID cliente"
        return "id"
    if key.endswith(("nummer", "nr")):  # German and Dutch write "order number" as one word
        return "id"
    if ends_in_number or _is_role_id(key) or _LABEL_BY_SYNONYM.get(key, "").endswith("ID"):
        return "id"
    return "date" if words[:1] == ["date"] else "other"


def make_labels(headers: Sequence[str]) -> list[str]:
    """Return a unique label in plain words for each header, such as "phone number" for `tel`."""
    standard_labels = [_standard_label(header) for header in headers]
    counts = Counter(standard_labels)
    labels = [
        label if counts[label] == 1 else _literal_label(header)
        for header, label in zip(headers, standard_labels, strict=True)
    ]
    return number_duplicates(labels)


def number_duplicates(names: Sequence[str]) -> list[str]:
    """Make names unique: the second "phone" becomes "phone 2", unless that name is taken."""
    original_names = set(names)
    unique_names: list[str] = []
    for name in names:
        candidate = name
        number = 1
        while candidate in unique_names or (number > 1 and candidate in original_names):
            number += 1
            candidate = f"{name} {number}"
        unique_names.append(candidate)
    return unique_names


def _split_words(header: str) -> list[str]:
    """Split a header into lower-case words, which keep their accents."""
    text = _POSSESSIVE.sub("", header[:MAX_HEADER_LENGTH]).replace("#", " number ")
    return [word.lower() for word in _WORD_BREAK.split(text) if word]


def _move_name_to_end(words: list[str]) -> list[str]:
    """Turn "nom du client" into "client nom", and "name first" into "first name"."""
    if words[:2] == ["name", "of"]:
        words = [word for word in words[2:] if word != "the"] + ["name"]
    for split in range(1, min(len(words), _MAX_ENDING_WORDS + 1)):
        part = "".join(words[:split])
        role = "".join(word for word in words[split:] if word not in vocabulary.LINKING_WORDS)
        is_role = role in _ROLES or role in vocabulary.ADDRESSEE_ROLES
        if is_role and part in _NAME_PART_BY_KEY and part not in vocabulary.AMBIGUOUS_NAME_PARTS:
            return [role, part]
    if len(words) > 1 and words[-2] == "name":
        part = words[-1]
        if part == "full" or part in _NAME_PART_BY_KEY:
            return [*words[:-2], part, "name"]
    return words


def _names_a_person(header: str, words: Sequence[str]) -> bool:
    name_header = parse_name_header(header)
    if name_header is None:
        return False
    if not name_header.role or name_header.role in _ROLES:
        return True
    # Whoever has a first or last name is a person, but a "company name" is not a person's.
    return name_header.part != "full" and "name" in words


def _meaning_of_ending(words: Sequence[str], ends_in_number: bool) -> Meaning | None:
    """Look up the last words in the vocabulary, trying the longest ending first."""
    for start in range(max(len(words) - _MAX_ENDING_WORDS, 0), len(words)):
        ending = "".join(words[start:])
        english_key = _LABEL_BY_SYNONYM.get(ending, ending).replace(" ", "").lower()
        if meaning := _MEANING_BY_KEY.get(english_key):
            # A "case number" or a "company number" is an id.
            return "id" if ends_in_number and meaning in ("matter", "organisation") else meaning
        if ending in vocabulary.OTHER_ROLES and not ends_in_number:
            return "person"
    return None


def _is_role_id(key: str) -> bool:
    """Return whether this is a role joined to "id", as `CUSTOMERID` gives."""
    return key.endswith("id") and key.removesuffix("id") in _ROLES


def _standard_label(header: str) -> str:
    """Return the English label for a synonym, and leave out JSON parents that add nothing."""
    *parents, leaf = header.split(".")
    has_generic_parents = bool(parents) and all(
        header_key(parent) in vocabulary.CONTAINERS for parent in parents
    )
    if has_generic_parents and is_known_header(leaf) and not parse_name_header(leaf):
        header = leaf
    return _LABEL_BY_SYNONYM.get(header_key(header)) or _literal_label(header)


def _literal_label(header: str) -> str:
    """Return the header's own words, with spaces between them and acronyms in capitals."""
    if label := _LABEL_BY_OWN_KEY.get(header_key(header)):  # `dateofbirth` shows no word breaks
        return label
    text = " ".join(_split_words(header))
    if _is_role_id(text):
        text = f"{text.removesuffix('id')} id"
    words = [word.upper() if word in vocabulary.ACRONYMS else word for word in text.split()]
    return re.sub(r"\be mail\b", "email", " ".join(words)) or "value"
