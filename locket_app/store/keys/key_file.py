"""Reads and validates a file of keys, and writes one.

The checks here need only the file. `enrolment` checks the keys against a home's store and adapters.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from locket_app.core.errors import InputError
from locket_app.core.key_format import MIN_KEY_LENGTH
from locket_app.core.key_removal import remove_formatted_keys
from locket_app.core.text_files import read_bounded
from locket_app.core.unicode import normalize_unicode
from locket_app.store.keys.key_file_rows import KeyRow, PositionUnit, read_key_rows
from locket_app.store.keys.strength import describe_weakness, is_guessable

MAX_FILE_BYTES = 1_000_000
MAX_KEYS = 2000
MAX_NAME_LENGTH = 80
NAME_HOLDS_KEY = "the name holds a secret, and names are logged. Choose another"
_MAX_PROBLEMS_SHOWN = 10
_WEAK_KEY_ADVICE = "Use a random one, or let Locket issue the key"

# A key's position in its file, if it came from one, and a clause that says what is wrong with it.
Problem = tuple[int | None, str]


@dataclass(frozen=True)
class KeyEntry:
    """A key that is not enrolled yet."""

    name: str  # if it is empty, enrolment gives the key a numbered name
    adapter: str = field(repr=False)  # unchecked, so it could be a key in the wrong column
    secret: str = field(repr=False)  # the key value
    position: int | None = None  # the position in the key file, counted from 1 in `unit`s
    unit: PositionUnit = "line"


TEMPLATE_ENTRIES = (
    KeyEntry("front-desk", "clinic", "PASTE-KEY-HERE"),
    KeyEntry("partner", "lawfirm", "PASTE-KEY-HERE"),
)


def read_key_file(path: Path) -> list[KeyEntry]:
    return parse_key_file(read_bounded(path, MAX_FILE_BYTES, "The key file"), path.name)


def parse_key_file(content: bytes, file_name: str, max_keys: int = MAX_KEYS) -> list[KeyEntry]:
    """Return a key file's entries, or raise an InputError that lists its problems by position."""
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"The key file is larger than {MAX_FILE_BYTES:,} bytes. Split it.")
    rows = read_key_rows(content, file_name)
    if not rows:
        raise InputError("The key file has no keys. Give each a name, an adapter and a secret.")
    if len(rows) > max_keys:
        raise InputError(
            f"The key file has {len(rows):,} keys, and the limit is {max_keys:,}. Remove some."
        )
    entries = [_to_entry(row) for row in rows]
    unit = rows[0].unit
    raise_for_problems(_find_problems(rows, entries), unit)
    # Estimating how guessable a key is takes the longest, so it comes last.
    raise_for_problems(_find_guessable_keys(entries), unit)
    return entries


def raise_for_problems(problems: Sequence[Problem], unit: PositionUnit = "line") -> None:
    """Raise one InputError that lists the first problems, if there are any."""
    if not problems:
        return
    sentences = []
    for position, problem in problems[:_MAX_PROBLEMS_SHOWN]:
        if position:
            sentences.append(f"{unit.title()} {position}: {problem}.")
        else:
            sentences.append(f"{problem[0].upper()}{problem[1:]}.")
    if len(problems) > _MAX_PROBLEMS_SHOWN:
        sentences.append("There are more problems after these.")
    sentences.append("Nothing was changed.")
    raise InputError("\n".join(sentences))


def clean_name(name: str) -> str:
    """Return a key name with single spaces, in Unicode's composed form (NFC)."""
    return normalize_unicode("NFC", " ".join(name.split()))


def find_name_problem(name: str) -> str | None:
    """Return why a key may not have this name, or None if it may."""
    # Zero-width joiners do not count as printable, but emoji and Persian need them.
    without_joiners = name.replace("\u200c", "").replace("\u200d", "")
    if len(name) > MAX_NAME_LENGTH or not without_joiners.isprintable():
        return f"the name must be at most {MAX_NAME_LENGTH} printable characters. Change it"
    if remove_formatted_keys(name) != name:
        return "the name looks like a secret, and names are logged. Choose another"
    return None


def format_key_csv(entries: Iterable[KeyEntry]) -> str:
    """Return the text of a CSV key file, which holds the key values unencrypted."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(("name", "adapter", "secret"))
    writer.writerows((entry.name, entry.adapter, entry.secret) for entry in entries)
    return output.getvalue()


def _to_entry(row: KeyRow) -> KeyEntry:
    return KeyEntry(
        name=clean_name(_cell_text(row, "name")),
        adapter=_cell_text(row, "adapter"),
        secret=_cell_text(row, "secret"),
        position=row.number,
        unit=row.unit,
    )


def _cell_text(row: KeyRow, column: str) -> str:
    value = row.cells.get(column)
    return "" if value is None else str(value).strip().strip("\ufeff")


def _find_problems(rows: Sequence[KeyRow], entries: Sequence[KeyEntry]) -> list[Problem]:
    """Return the first problem of each row that has one."""
    key_values = {entry.secret for entry in entries if len(entry.secret) >= MIN_KEY_LENGTH}
    first_positions: dict[tuple[str, str], int] = {}  # by column and value
    problems: list[Problem] = []
    for row, entry in zip(rows, entries, strict=True):
        problem = row.problem or _value_problem(row, entry, key_values)
        for column, value in (("secret", entry.secret), ("name", entry.name)):
            first = first_positions.setdefault((column, value), row.number)
            if value and first != row.number and not problem:
                problem = (
                    f"the {column} is a duplicate of {row.unit} {first}'s. Make each different"
                )
        if problem:
            problems.append((row.number, problem))
    return problems


def _value_problem(row: KeyRow, entry: KeyEntry, key_values: set[str]) -> str | None:
    if any(isinstance(cell, list | dict) for cell in row.cells.values()):
        return "a value is a list or a table. Write each as text"
    if not entry.secret:
        return f"the secret is missing. Fill it in, or remove the {row.unit}"
    if not isinstance(row.cells["secret"], str):
        return "the secret is not text, and a number can lose digits. Store it as text"
    if flaw := describe_weakness(entry.secret):
        return f"the secret {flaw}. {_WEAK_KEY_ADVICE}"
    could_hold_key = MIN_KEY_LENGTH <= len(entry.name) <= MAX_NAME_LENGTH
    if could_hold_key and any(key_value in entry.name for key_value in key_values):
        return NAME_HOLDS_KEY
    return find_name_problem(entry.name)


def _find_guessable_keys(entries: Sequence[KeyEntry]) -> list[Problem]:
    """Report keys that are easy to guess, stopping after one more than an error shows."""
    problem = f"the secret is weak: it is made of words, repeats or sequences. {_WEAK_KEY_ADVICE}"
    guessable = (entry for entry in entries if is_guessable(entry.secret))
    return [(entry.position, problem) for entry in islice(guessable, _MAX_PROBLEMS_SHOWN + 1)]
