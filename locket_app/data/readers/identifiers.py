"""Says which columns identify a row's own person, and which of their values are evidence."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from locket_app.data.dataset import Meaning
from locket_app.data.readers.headers import header_key, is_someone_elses
from locket_app.data.readers.vocabulary import CONTACT_ROLES, SUBJECT_ROLES
from locket_app.store.records.identity import split_identifiers

_ROLE = "|".join(sorted(SUBJECT_ROLES | CONTACT_ROLES))
_PERSONAL_ID_KEY = re.compile(
    rf"(?:{_ROLE}|national|tax|personal)(?:id|number|nummer|no|nr)|(?:id|no|numero|codigo)(?:de)?(?:{_ROLE})"
    r"|(?:ssn|socialsecurity|mrn|medicalrecord|nhs|passport|username)(?:number|no)?"
    r"|bsn|cpf|dni|nif|pesel|matricule"
)
# For each type of identifier that two rows can share: the types that keep the rows apart if they
# differ. A family shares a phone and an e-mail address, and a plain `id` may number the rows
# rather than the people.
VETOING_TYPES = {
    "personal id": (),
    "id": ("personal id", "date_of_birth"),
    "email": ("date_of_birth",),
    "phone": ("personal id", "date_of_birth"),
    "date_of_birth": ("personal id",),
}
_MIN_DIGITS_OF_WHOLE_DATE = 5
_UNIX_EPOCH = re.compile(r"1970\D0?1\D0?1|0?1\D0?1\D(?:19)?70")  # what a missing date becomes

Identifier = tuple[str, str]  # a column's name, and a value in a form that can be compared


def identifier_type(header: str, meaning: Meaning) -> str | None:
    """Return the column's key in `VETOING_TYPES`, if it identifies the row's own subject.

    A support rep's id, or a doctor's phone, says nothing of who the row is about.
    """
    key = header_key(header)
    if _PERSONAL_ID_KEY.fullmatch(key):
        return "personal id"
    if meaning == "id":
        return "id" if key in ("id", "uuid", "key") else None
    return meaning if meaning in VETOING_TYPES and not is_someone_elses(header) else None


def list_comparable_values(cell: str, type_: str) -> list[str]:
    """Return the identifiers in a cell: phones as their digits, and others without case."""
    values = split_identifiers(cell) if type_ in ("email", "phone") else [cell]
    if type_ == "phone":
        return [re.sub(r"\D", "", value) or value for value in values]
    return [value.casefold() for value in values]


def is_evidence(value: str, type_: str) -> bool:
    """Return whether two people are unlikely to share the value, unlike "ask" or "March 1"."""
    if type_ == "date_of_birth":
        has_three_parts = len(re.findall(r"\d+|[^\W\d]+", value)) >= 3
        is_whole = has_three_parts or sum(map(str.isdigit, value)) >= _MIN_DIGITS_OF_WHOLE_DATE
        return is_whole and any(map(str.isdigit, value)) and not _UNIX_EPOCH.fullmatch(value)
    if type_ == "email":
        return "@" in value
    return value.isdigit() or type_ != "phone"


def find_defaults(
    names: Sequence[str], identifiers: Iterable[Iterable[Identifier]]
) -> set[Identifier]:
    """Return the identifiers that so many names have that they are a default or a switchboard.

    The bar is the square root of the number of names, so that it rises with a table's size, as
    the number of people who share a birthday by chance does.
    """
    holders = defaultdict(set)
    for name, row_identifiers in zip(names, identifiers, strict=True):
        for identifier in row_identifiers:
            holders[identifier].add(name)
    name_count = len(set(names))
    return {identifier for identifier, held in holders.items() if len(held) ** 2 > name_count}
