"""Finds a table's subject, the columns that say who each row is about, and builds the names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.data.readers import vocabulary
from locket_app.data.readers.headers import (
    NameHeader,
    header_key,
    header_meaning,
    is_someone_elses,
    parse_name_header,
)
from locket_app.data.readers.person_names import MIN_SCORE_OF_PEOPLE, score_names
from locket_app.data.readers.placeholders import says_unknown
from locket_app.data.readers.value_patterns import (
    FILE_EXTENSION,
    could_be_name,
    is_code,
    is_full_name,
    is_organisation,
    is_prose,
    meaning_from_values,
    most_match,
)

Columns = Mapping[str, Sequence[str]]  # normalised values, by header

_NAME_PART_ORDER = ("full", "first", "middle", "last")
_NAME_SUFFIX = re.compile(r"(?i)(jr|sr|ii|iii|iv|m\.?d|ph\.?d|esq|dds|rn|cpa|mba)\.?")
_YES_OR_NO = re.compile(r"(?i)y|n|x|yes|no|true|false")
# The meanings that can identify a row when no column holds names, the best first.
_IDENTIFIER_ORDER = ("email", "organisation", "id", "account", "phone", "person", "other")
_MIN_IDENTIFIER_FILLED_FRACTION = 0.8
_MIN_IDENTIFIER_DISTINCT_FRACTION = 0.8
_MIN_NAME_DISTINCT_FRACTION = 0.3
_MIN_CONTAINED_FRACTION = 0.6
_MIN_OWNER_DISTINCT_FRACTION = 0.5
# Bounds on `score_names`.
_MAX_SCORE_OF_THINGS = 0.25
_CLEAR_SCORE_GAP = 0.3


@dataclass(frozen=True)
class Subject:
    """The columns whose values, joined, name each record."""

    headers: list[str]  # in the order in which they are joined
    is_person: bool
    notes: list[str] = field(default_factory=list)


class _IdentifierScore(NamedTuple):
    """How well a column can replace a name. Scores compare field by field; higher is better."""

    is_filled: bool
    tells_rows_apart: bool
    is_name_of_thing: bool  # such as "product name"
    meaning_rank: int
    belongs_to_subject: bool
    distinct_fraction: float


def subject_from_headers(headers: Sequence[str], columns: Columns) -> Subject:
    """Return the subject that the user chose with `--subject`."""
    is_person = all(_is_person_column(header, columns[header]) for header in headers)
    return Subject(list(headers), is_person)


def guess_subject(columns: Columns) -> Subject:
    """Look for people's names by header, then by value, and else take the best identifier."""
    if subject := find_names_by_header(columns):
        return _find_people_beside_things(subject, columns) or subject
    if subject := _find_names_by_value(columns):
        return subject
    candidates = [header for header, values in columns.items() if not most_match(values, is_prose)]
    if not candidates:
        raise InputError(
            "No column says who each row is about. Name one with --subject, "
            "or use --kind documents."
        )
    best = max(candidates, key=lambda header: _score_identifier(header, columns[header]))
    if _score_identifier(best, columns[best]).belongs_to_subject:
        return _identified_by(best)
    return _find_owner(columns, _MIN_NAME_DISTINCT_FRACTION) or _identified_by(best)


def _identified_by(header: str) -> Subject:
    note = (
        f"No column seems to hold a person's name, so each record is named by {header!r}, "
        "which tells the rows apart best. --subject corrects this."
    )
    return Subject([header], is_person=False, notes=[note])


def find_names_by_header(columns: Columns) -> Subject | None:
    """Return the columns that, by their headers and values, hold the subject's name."""
    headers_by_role = _group_name_headers(columns)
    if not headers_by_role:
        return None
    if len(headers_by_role) > 1 and _is_outranked(headers_by_role, columns):
        del headers_by_role[""]

    def score_role(role: str) -> tuple[bool, bool, int]:
        first_header = headers_by_role[role][0]
        holds_people = not most_match(columns[first_header], is_organisation, min_fraction=0.3)
        says_name = header_key(first_header) != role  # "Customer name" is surer than "Customer"
        return holds_people, says_name, _role_rank(role)

    best_role = max(headers_by_role, key=score_role)
    headers = headers_by_role.pop(best_role)
    is_beside_first_name = len(headers) == 2 and _name_part(headers[1]) == "first"
    if is_beside_first_name and not _contains_part(columns[headers[0]], columns[headers[1]]):
        headers.reverse()  # beside a first name, "Name" and "Nom" are the last name

    notes = []
    if others := [repr(group[0]) for group in headers_by_role.values()]:
        notes.append(
            f"Each record is about {format_list(map(repr, headers))}, though "
            f"{format_list(others)} holds "
            "names too. --subject corrects this."
        )
    return Subject(headers, is_person=True, notes=notes)


def build_names(subject: Subject, columns: Columns) -> list[str]:
    """Return each row's name, which is "" if its subject columns are empty or say "unknown"."""
    names = _join_names(subject, columns)
    return ["" if _is_no_name(name) else name for name in names]


def _is_no_name(name: str) -> bool:
    return says_unknown(name) or name.lower() == "guest" or all(map(says_unknown, name.split()))


def _join_names(subject: Subject, columns: Columns) -> list[str]:
    first_header, *other_headers = subject.headers
    rows = zip(*(columns[header] for header in subject.headers), strict=True)
    if not subject.is_person:
        return [_join_parts(row) for row in rows]
    if not other_headers:
        return [_put_first_name_first(name) for name in columns[first_header]]
    starts_with_full_name = _name_part(first_header) == "full" and _contains_part(
        columns[first_header], columns[other_headers[-1]]
    )
    if starts_with_full_name:
        return [_put_first_name_first(full) or _join_parts(parts) for full, *parts in rows]
    return [_join_parts(row) for row in rows]


def _is_person_column(header: str, values: Sequence[str]) -> bool:
    meaning = header_meaning(header)
    return meaning == "person" or (meaning == "other" and most_match(values, is_full_name))


def _group_name_headers(columns: Columns) -> dict[str, list[str]]:
    """Return, for each role that can be the subject, its name columns in the order of a name."""
    parts_by_role: dict[str, dict[str, str]] = {}  # role -> name part -> the first such header
    for header, values in columns.items():
        name_header = parse_name_header(header)
        if name_header is None or not _holds_names(name_header, header, values):
            continue
        if _role_rank(name_header.role) > 0 or not is_someone_elses(header):
            parts = parts_by_role.setdefault(name_header.role, {})
            parts.setdefault(name_header.part, header)
    return {
        role: [parts[part] for part in _NAME_PART_ORDER if part in parts]
        for role, parts in parts_by_role.items()
        # Whoever has a first and a last name is a person, whatever they are called.
        if {"first", "last"} <= set(parts) or (_role_rank(role) > 0 and set(parts) != {"middle"})
    }


def _is_bare_name(headers: Sequence[str]) -> bool:
    """Return whether this is one column called "Name", which does not say what it names."""
    return len(headers) == 1 and parse_name_header(headers[0]) == NameHeader("", "full")


def _is_outranked(headers_by_role: Mapping[str, Sequence[str]], columns: Columns) -> bool:
    """Return whether "Name" holds deals or products, and a column such as "Customer" people."""
    if not _is_bare_name(headers_by_role.get("", [])):
        return False
    scores = {}
    for role, headers in headers_by_role.items():
        names = build_names(Subject(list(headers), is_person=True), columns)
        scores[role] = score_names(names)
    return max(scores.values()) - scores[""] >= _CLEAR_SCORE_GAP


def _find_people_beside_things(subject: Subject, columns: Columns) -> Subject | None:
    """If "Name" holds things, return a column of people whose header does not say so."""
    if not _is_bare_name(subject.headers):
        return None
    names = columns[subject.headers[0]]
    owner = _find_owner(columns, _MIN_OWNER_DISTINCT_FRACTION)
    rival = _find_names_by_value(columns)
    email = next((header for header in columns if _cuts_across(header, columns, names)), None)
    if not (owner or rival or email):
        return None
    holds_things = score_names(names) < _MAX_SCORE_OF_THINGS
    if rival and holds_things and score_names(build_names(rival, columns)) >= MIN_SCORE_OF_PEOPLE:
        return rival
    # Pets have people's names, but only one each.
    if owner and (holds_things or most_match(names, _is_single_name, min_fraction=0.8)):
        return owner
    return _identified_by(email) if email and holds_things else None


def _cuts_across(header: str, columns: Columns, names: Sequence[str]) -> bool:
    """Return whether these are e-mail addresses that do not pair off with the names."""
    if header_meaning(header) != "email" or is_someone_elses(header):
        return False
    pairs = {pair for pair in zip(names, columns[header], strict=True) if all(pair)}
    return any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True))


def _find_owner(columns: Columns, min_distinct_fraction: float) -> Subject | None:
    """Return a column such as "Car owner", unless a few people own most rows, as in a CRM."""
    for header, values in columns.items():
        if (
            header_key(header).endswith(("owner", "ownername"))
            and _distinct_fraction(values) > min_distinct_fraction
            and score_names(values) >= MIN_SCORE_OF_PEOPLE
        ):
            return Subject([header], is_person=True, notes=[_note_names_by_value([header])])
    return None


def _role_rank(role: str) -> int:
    """Rank how likely a role is the subject's. 0 is a company, a file or somebody else."""
    if not role or role in vocabulary.SUBJECT_ROLES:
        return 3
    if role in vocabulary.CONTACT_ROLES:
        return 2
    if role in vocabulary.CONTAINERS | vocabulary.ADDRESSEE_ROLES or role.endswith("your"):
        return 1
    return 0


def _holds_names(name_header: NameHeader, header: str, values: Sequence[str]) -> bool:
    # A header that is only a role, such as "Customer" or "Member", can hold a number or a "yes".
    if name_header.role == header_key(header):
        return most_match(values, could_be_name) and not most_match(values, _YES_OR_NO.fullmatch)
    if name_header.part == "full" and most_match(values, is_code):
        return False
    return not most_match(values, lambda value: value.isdigit() or FILE_EXTENSION.search(value))


def _name_part(header: str) -> str | None:
    name_header = parse_name_header(header)
    return name_header.part if name_header else None


def _contains_part(full_names: Sequence[str], parts: Sequence[str]) -> bool:
    """Return whether one column mostly holds the whole name of which the other holds a part."""
    pairs = [(full, part) for full, part in zip(full_names, parts, strict=True) if full and part]
    contained_count = sum(part.lower() in full.lower() for full, part in pairs)
    return contained_count >= _MIN_CONTAINED_FRACTION * len(pairs)


def _join_parts(parts: Iterable[str]) -> str:
    return " ".join(part for part in parts if part)


def _put_first_name_first(name: str) -> str:
    """Turn "Lee, Ann" into "Ann Lee", but leave "Ann Lee, Jr." and "Acme, Inc." as they are."""
    pieces = [piece.strip() for piece in name.split(",")]
    if len(pieces) < 2 or is_organisation(name) or not all(pieces):
        return name
    last, first, *suffixes = pieces
    if _NAME_SUFFIX.fullmatch(first) or not all(map(_NAME_SUFFIX.fullmatch, suffixes)):
        return name
    return " ".join([first, last, *suffixes])


def _find_names_by_value(columns: Columns) -> Subject | None:
    """Return the leftmost columns whose headers say nothing, but whose values look like names."""
    unknown_headers = [
        header
        for header in columns
        if header_meaning(header) == "other" and _may_name_people(header, columns[header])
    ]
    candidates = [
        [header]
        for header in unknown_headers
        if most_match(columns[header], is_full_name, min_fraction=0.8)
    ]
    # In a table with no header, two neighbouring columns of single words are first and last names.
    for pair in pairwise(unknown_headers):
        is_headerless = all(header.startswith("column ") for header in pair)
        if is_headerless and all(most_match(columns[header], _is_single_name) for header in pair):
            candidates.append(list(pair))
    candidates = [
        headers
        for headers in candidates
        if _distinct_fraction(columns[headers[-1]]) > _MIN_NAME_DISTINCT_FRACTION
    ]
    if not candidates:
        return None

    def holds_things(headers: Sequence[str]) -> bool:
        return score_names(columns[headers[-1]]) < _MAX_SCORE_OF_THINGS

    best = min(
        candidates, key=lambda headers: (holds_things(headers), unknown_headers.index(headers[0]))
    )
    # Products are a fair subject, unless they repeat or the table has people's e-mail addresses.
    if holds_things(best) and (
        _distinct_fraction(columns[best[-1]]) < _MIN_IDENTIFIER_DISTINCT_FRACTION
        or "email" in map(meaning_from_values, columns.values())
    ):
        return None
    return Subject(best, is_person=True, notes=[_note_names_by_value(best)])


def _may_name_people(header: str, values: Sequence[str]) -> bool:
    """A header such as "plan name" or "insured name" counts only if its values leave no doubt."""
    if parse_name_header(header) is None:
        return True
    return not is_someone_elses(header) and score_names(values) >= MIN_SCORE_OF_PEOPLE


def _note_names_by_value(headers: Sequence[str]) -> str:
    return (
        "No header says whose name it holds. Each record is about "
        f"{format_list(map(repr, headers))}, where the values look like names. "
        "--subject corrects this."
    )


def _is_single_name(value: str) -> bool:
    return " " not in value and value[0].isupper() and could_be_name(value)


def _distinct_fraction(values: Sequence[str]) -> float:
    return len(set(values) - {""}) / len(values)


def _score_identifier(header: str, values: Sequence[str]) -> _IdentifierScore:
    key = header_key(header)
    meaning = header_meaning(header)
    if meaning == "other":
        meaning = meaning_from_values(values)
    position = len(_IDENTIFIER_ORDER)
    if meaning in _IDENTIFIER_ORDER:
        position = _IDENTIFIER_ORDER.index(meaning)

    # A customer's id or e-mail says who a row is about, even where it is on many rows.
    belongs_to_subject = meaning == "email" or key.removesuffix("id") in vocabulary.SUBJECT_ROLES
    distinct_fraction = _distinct_fraction(values)
    is_distinct = distinct_fraction >= _MIN_IDENTIFIER_DISTINCT_FRACTION
    filled_count = sum(1 for value in values if value)
    is_name = parse_name_header(header) is not None and key != "filename"
    return _IdentifierScore(
        is_filled=filled_count >= _MIN_IDENTIFIER_FILLED_FRACTION * len(values),
        tells_rows_apart=belongs_to_subject or is_distinct,
        is_name_of_thing=is_name and meaning != "person",
        meaning_rank=-position,
        belongs_to_subject=belongs_to_subject,
        distinct_fraction=distinct_fraction,
    )
