"""Recognises what a column holds from its values: names, phone numbers, dates or prose."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from locket_app.data.dataset import Meaning
from locket_app.data.readers.headers import header_meaning, header_words, is_name_part
from locket_app.data.readers.vocabulary import ORGANISATION_WORDS, TRANSACTIONS

FILE_EXTENSION = re.compile(r"\.[a-z]{2,4}$")
AMOUNT = re.compile(r"[^\w\s]{0,2} ?\d[\d.,' ]*+[^\w\s]?")  # such as 12, -$1,200.50 or 7%

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# The first pattern that matches wins, so the loose one for phone numbers comes late.
_PATTERNS: dict[Meaning, re.Pattern[str]] = {
    "email": re.compile(r"[^@\s]+@[^@\s]+\.\w+"),
    "date": re.compile(
        r"(?i)(?:\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-](?:\d\d){1,2})(?:[T ]\d\d?:.*)?"
        rf"|\d\d?\w{{0,2}}[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} \d\d?\w{{0,2}},? \d{{4}}"
    ),
    # A US social security number, or a UUID.
    "id": re.compile(r"\d{3}-\d\d-\d{4}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "card": re.compile(r"[3-6]\d{3}(?:[ -]?\d{4}){3}|3\d{3}[ -]?\d{6}[ -]?\d{5}"),
    "account": re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}"),  # an IBAN
    # At least seven digits, but not a plain number.
    "phone": re.compile(
        r"(?=(?:\D*\d){7})(?!-?\d+(?:\.\d+)?$)[+(\d][\d ()./-]{6,22}(?: ?(?:x|ext\.?) ?\d+)?"
    ),
    "address": re.compile(
        r"(?i)\d+\w? .*\b(?:street|st|road|rd|avenue|ave|lane|drive|way|row|boulevard|blvd)\b.*"
    ),
}
_NAME = re.compile(r"[^\W\d_]+(?:[ ,.'\u2019-]+[^\W\d_]+){0,6}\.?")  # up to seven words of letters
_HONORIFIC = re.compile(r"(?i)(mr|mrs|ms|miss|mx|dr|prof|sir|herr|frau)\.?")
_MAX_SAMPLE_SIZE = 200
_MAX_MATCHED_LENGTH = 100
_MAX_NAME_LENGTH = 80
_MIN_PROSE_SPACES = 7


def most_match(
    values: Sequence[str], predicate: Callable[[str], object], min_fraction: float = 0.6
) -> bool:
    """Return whether `min_fraction` of a sample of the non-empty values satisfy `predicate`.

    Return False if all values are empty.
    """
    sample = sample_values(values)
    match_count = sum(1 for value in sample if predicate(value))
    return bool(sample) and match_count >= min_fraction * len(sample)


def value_meaning(value: str) -> Meaning | None:
    """Return the meaning whose pattern the whole value matches, if there is one."""
    if len(value) > _MAX_MATCHED_LENGTH:
        return None
    for meaning, pattern in _PATTERNS.items():
        if pattern.fullmatch(value):
            return meaning
    return None


def meaning_from_values(values: Sequence[str]) -> Meaning:
    """Return the meaning that most of a column's values have, ignoring its header."""
    meanings = [value_meaning(value) or "other" for value in sample_values(values)]
    for meaning in _PATTERNS:
        if most_match(meanings, meaning.__eq__):
            return meaning
    return "note" if most_match(values, is_prose) else "other"


def column_meaning(header: str, values: Sequence[str], subject_is_person: bool) -> Meaning:
    """Return a column's meaning from its header, corrected by its values where that is vague."""
    meaning = header_meaning(header)
    is_persons_title = subject_is_person and header_words(header) == ["title"]
    if is_persons_title and not most_match(values, _HONORIFIC.fullmatch):
        return "job"
    if meaning == "other":
        return meaning_from_values(values)
    if meaning in ("person", "address"):  # "Contact" and "Address" can hold an e-mail or a phone
        from_values = meaning_from_values(values)
        if from_values in ("email", "phone"):
            return from_values
    # `ReportsTo` can hold the manager's number, and "Name" an order's.
    is_whole_name = meaning == "person" and not is_name_part(header)
    return "id" if is_whole_name and most_match(values, is_code) else meaning


def is_code(value: str) -> bool:
    """Return whether the value numbers something, as "#1001", "SO-42" and "Order 7" do."""
    first_word, _, rest = value.partition(" ")
    is_one_code = not rest or first_word.lower() in TRANSACTIONS
    return is_one_code and any(map(str.isdigit, value))


def is_prose(value: str) -> bool:
    """Return whether the value has enough words to be running text."""
    return value.count(" ") >= _MIN_PROSE_SPACES


def could_be_name(value: str) -> bool:
    """Return whether the value is a few words of letters, and is not a file name."""
    if len(value) > _MAX_NAME_LENGTH:
        return False
    # `\w` does not match combining marks, in which many scripts write their vowels.
    letters = "".join(char for char in value if not unicodedata.category(char).startswith("M"))
    return not FILE_EXTENSION.search(letters) and bool(_NAME.fullmatch(letters))


def is_full_name(value: str) -> bool:
    """Return whether the value is a person's name, strictly enough to need no header's support."""
    words = value.split()
    if not 2 <= len(words) <= 4 or not could_be_name(value) or is_organisation(value):
        return False
    return words[0][0].isupper() and words[-1][0].isupper()


def is_organisation(value: str) -> bool:
    """Return whether the value has "&" or, after its first word, a word such as "Ltd"."""
    words = value.lower().replace(".", "").replace(",", " ").split()
    return "&" in words or not ORGANISATION_WORDS.isdisjoint(words[1:])


def sample_values(values: Sequence[str]) -> list[str]:
    """Return non-empty values that are evenly spaced over the whole column."""
    filled = [value for value in values if value]
    step = len(filled) // _MAX_SAMPLE_SIZE + 1
    return filled[::step]
