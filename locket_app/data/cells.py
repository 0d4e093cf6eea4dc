"""What the values of a column say, and their one plain form however the table was saved."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from locket_app.data.dataset import Meaning
from locket_app.data.headers import meaning_of, words_of
from locket_app.data.vocabulary import ORGANISATION_WORDS

_NULLS = frozenset({
    "null", "(null)", "<null>", "[null]", "\\n", "n/a", "n.a.", "na", "<na>", "nan", "nat", "nil",
    "none", "(none)", "undefined", "(blank)", "(empty)", "-", "--", "---", "\u2013", "\u2014", "?",
    ".", "#n/a", "#null!", "#ref!", "#value!", "#name?", "#div/0!", "#num!", "0000-00-00",
})  # fmt: skip
_NAMES_LIKE_NULLS = ("Null", "Na", "Nan", "Nat", "Nil")
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
)
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'([\d+=@-][^']*)""")  # two ways to stop Excel's guessing
_MIDNIGHT = re.compile(r"([\d./-]{8,10})[T ](?:0?0:00(?::00)?(?:\.0+)?(?:Z|\+00:?00)?|12:00:00 AM)")
_WHOLE_NUMBER = re.compile(r"-?\d+(\.0)?")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\ufffd]")
_BLOB = re.compile(
    r"(?i:data:[\w/+.-]*;base64,|[\[(<](?:blob|binary)|(?:0x|\\x)[0-9a-f]{16})|b['\"].{0,40}\\x"
    r"|(?:\\x[0-9a-fA-F]{2}){4}|(?:[0-9a-fA-F]{2} ){16}|[0-9a-fA-F]{40}|System\.Byte\[\]"
)
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?:[\w+/-]{60,}+\s*+)*+[\w+/-]*+={0,2}", re.ASCII)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_SHAPES: dict[Meaning, re.Pattern[str]] = {
    "email": re.compile(r"[^@\s]+@[^@\s]+\.\w+"),
    "date": re.compile(
        r"(?i)(?:\d{4}[/.-]\d\d?[/.-]\d\d?|\d\d?[/.-]\d\d?[/.-](?:\d\d){1,2})(?:[T ]\d\d?:.*)?"
        rf"|\d\d?\w{{0,2}}[ -]{_MONTH},?[ -]\d{{2,4}}|{_MONTH} \d\d?\w{{0,2}},? \d{{4}}"
    ),
    "id": re.compile(r"\d{3}-\d\d-\d{4}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"),
    "card": re.compile(r"[3-6]\d{3}(?:[ -]?\d{4}){3}|3\d{3}[ -]?\d{6}[ -]?\d{5}"),
    "account": re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z\d]){11,30}"),
    "phone": re.compile(
        r"(?=(?:\D*\d){7})(?!-?\d+(?:\.\d+)?$)[+(\d][\d ()./-]{6,22}(?: ?(?:x|ext\.?) ?\d+)?"
    ),
    "address": re.compile(
        r"(?i)\d+\w? .*\b(?:street|st|road|rd|avenue|ave|lane|drive|way|row|boulevard|blvd)\b.*"
    ),
}
_NAME = re.compile(r"[^\W\d_]+(?:[ ,.'\u2019-]+[^\W\d_]+){0,6}\.?")
_SAMPLE = 200


def one_line(cell: str) -> str:
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell))
    return " ".join(cell.split())


def is_null(cell: str) -> bool:
    return not cell or (len(cell) < 12 and cell.lower() in _NULLS)


def plain_values(header: str, cells: Sequence[str]) -> list[str]:
    """A column's cells, with "" for each that stands for no value."""
    values = [_unwrapped(one_line(cell)) for cell in cells]
    real = [value for value in values if not is_null(value)]
    meant = _meant_literally(header, real)
    values = [value if value in meant or not is_null(value) else "" for value in values]
    # Only for a whole column: beside 250.1, the code 250.0 is not a count that pandas wrote.
    if all(map(_WHOLE_NUMBER.fullmatch, real)):
        return [value.removesuffix(".0") for value in values]
    if all(value.lower() in ("true", "false") for value in real):
        return [value.lower() for value in values]
    return values


def _unwrapped(value: str) -> str:
    if match := _KEPT_AS_TEXT.fullmatch(value) or _MIDNIGHT.fullmatch(value):
        return "".join(filter(None, match.groups()))
    return value


def _meant_literally(header: str, real: Sequence[str]) -> tuple[str, ...]:
    meaning = meaning_of(header)
    if meaning == "person":
        in_capitals = (
            len(real) > 1 and all(map(str.isupper, real)) and "middle" not in header.lower()
        )
        return (*_NAMES_LIKE_NULLS, *(["NULL"] if in_capitals else []))
    if meaning == "country" or {"region", "continent"}.intersection(words_of(header)):
        return ("NA",) if mostly(real, lambda value: value.isupper() and len(value) < 6) else ()
    return ("None", "none") if meaning == "condition" else ()  # no allergies is worth knowing


def mostly(values: Sequence[str], test: Callable[[str], object], share: float = 0.6) -> bool:
    """Judged on a sample from all over the column, without its empty cells."""
    filled = [value for value in values if value]
    sample = filled[:: len(filled) // _SAMPLE + 1]
    return bool(sample) and sum(bool(test(value)) for value in sample) >= share * len(sample)


def is_binary(cell: str) -> bool:
    start = cell[:1000].strip()
    if len(_CONTROL.findall(start)) > max(len(start) / 25, 1) or _BLOB.match(start):
        return True
    is_padded = len(start) >= 16 and start.endswith("=")
    return (is_padded or len(start) >= 40) and bool(_BASE64.fullmatch(start))


def shape_of(value: str) -> Meaning | None:
    if len(value) > 100:
        return None
    return next((meaning for meaning, shape in _SHAPES.items() if shape.fullmatch(value)), None)


def meaning_of_values(values: Sequence[str]) -> Meaning:
    for meaning in _SHAPES:
        if mostly(values, lambda value, meaning=meaning: shape_of(value) == meaning):  # type: ignore[misc]
            return meaning
    return "note" if mostly(values, is_prose) else "other"


def is_prose(value: str) -> bool:
    return value.count(" ") >= 7


def could_be_name(value: str) -> bool:
    letters = "".join(each for each in value[:81] if not unicodedata.category(each).startswith("M"))
    is_file = re.search(r"\.[a-z]{2,4}$", letters)
    return len(value) <= 80 and not is_file and bool(_NAME.fullmatch(letters))


def is_full_name(value: str) -> bool:
    """Strict enough to find the names in a column whose header does not tell."""
    words = value.split()
    if not (2 <= len(words) <= 4 and could_be_name(value)) or is_organisation(value):
        return False
    return words[0][0].isupper() and words[-1][0].isupper()


def is_organisation(value: str) -> bool:
    words = value.lower().replace(".", "").replace(",", " ").split()
    return "&" in words or not ORGANISATION_WORDS.isdisjoint(words[1:])
