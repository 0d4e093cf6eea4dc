"""Makes up the names, dates, amounts and table cells of the reader's training examples."""

import random
import string
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cache
from typing import Any

from locket_app.core.shipped import READER_DATA_DIR

_LOCALES = (
    "en_US", "en_US", "en_US", "en_GB", "en_IN", "en_IE", "de_DE", "fr_FR", "es_ES", "it_IT",
    "pt_BR", "nl_NL", "pl_PL", "sv_SE", "tr_TR", "cs_CZ", "fi_FI", "ro_RO",
)  # fmt: skip
_PROSE_DATE_FORMATS = ("{day} %B %Y", "{day} %B %Y", "%B {day}, %Y", "%m/%d/%Y", "%a, {day} %b %Y")
_CELL_DATE_FORMATS = ("%Y-%m-%d", "%Y-%m-%d", "%d/%m/%Y", "%d.%m.%Y", "%Y-%m-%d %H:%M", "%d-%b-%y")
_AMOUNT_FORMATS = ("${}", "${}", "£{}", "€{}", "EUR {}", "{} euros", "{} Polish zlotys", "USD {}")
_CODE_PATTERNS = ("%####/##", "%####/##", "??-####", "%#####", "???-%##-?", "%###/?#")
_CHOICES = {"#": string.digits, "%": string.digits[1:], "?": string.ascii_uppercase}
_FIRST_DATE = date(1935, 1, 1)
_DATE_RANGE_DAYS = 33_000
_LONG_NAME_PROBABILITY = 0.1
# These values follow the customs of each locale, so that the reader meets many formats.
_LOCALISED_PATTERNS = (
    "{{name}}", "{{city}}", "{{street_address}}", "{{postcode}}", "{{company}}", "{{phone_number}}",
)  # fmt: skip


@dataclass(frozen=True)
class ColumnKind:
    """A column in `assets/reader/`, whose `columns.toml` describes the fields."""

    key: str
    family: str
    headers: list[str]
    words: list[str]
    values: list[str]
    questions: list[str] = field(default_factory=list)
    search: list[str] = field(default_factory=list)
    qualifiers: list[str] = field(default_factory=list)
    overlaps: list[str] = field(default_factory=list)
    unlike: list[str] = field(default_factory=list)

    def may_answer_for(self, other: "ColumnKind") -> bool:
        """Return whether one kind's value could pass as the answer to a question for the other."""
        are_linked = self.key in other.overlaps or other.key in self.overlaps
        return are_linked or not {*self.words, *self.headers}.isdisjoint(other.words)


@cache
def read_reader_asset(name: str) -> dict[str, Any]:
    """Return the contents of `assets/reader/<name>.toml`."""
    return tomllib.loads((READER_DATA_DIR / f"{name}.toml").read_text(encoding="utf-8"))


def load_column_kinds() -> list[ColumnKind]:
    return [ColumnKind(key, **fields) for key, fields in read_reader_asset("columns").items()]


def load_tables() -> list[list[ColumnKind]]:
    """Return the columns of each made-up table in `assets/reader/tables/`."""
    tables = []
    for path in sorted((READER_DATA_DIR / "tables").glob("*.toml")):
        for name, columns in read_reader_asset(f"tables/{path.stem}").items():
            tables.append([ColumnKind(key, name, **fields) for key, fields in columns.items()])
    return tables


class MadeUpValues:
    """Samples values with one random generator, which the caller may reseed."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        from faker import Faker  # slow to import

        fakers = {locale: Faker(locale, use_weighting=False) for locale in _LOCALES}
        for faker in fakers.values():
            faker.random = rng  # type: ignore[attr-defined]
        self._english = fakers["en_US"]
        self._fakers = [fakers[locale] for locale in _LOCALES]

    def sample_name(self, gender: str | None = None) -> str:
        """Sample a full name. `gender` is "male" or "female"."""
        faker = self._rng.choice(self._fakers)
        sample_first_name = getattr(faker, f"first_name_{gender}" if gender else "first_name")
        parts = [sample_first_name(), faker.last_name()]
        if self._rng.random() < _LONG_NAME_PROBABILITY:
            initial = f"{self._rng.choice(string.ascii_uppercase)}."
            parts.insert(1, self._rng.choice([initial, sample_first_name(), faker.last_name()]))
        return " ".join(parts)

    def sample_cell(self, kind: ColumnKind) -> str:
        pattern = self._rng.choice(kind.values)
        formats = self._rng.choice([_CELL_DATE_FORMATS, _CELL_DATE_FORMATS, _PROSE_DATE_FORMATS])
        pattern = pattern.replace("{{date}}", self._sample_date(formats))
        faker = self._rng.choice(self._fakers) if pattern in _LOCALISED_PATTERNS else self._english
        return " ".join(faker.parse(self._fill_pattern(pattern)).split())

    def sample_slot(self, slot_type: str) -> str:
        """Sample a value for a slot of a made-up document, such as "date" for `{date1}`."""
        rng = self._rng
        english = self._english
        samplers: dict[str, Callable[[], str]] = {
            "company": english.company,
            "city": rng.choice(self._fakers).city,
            "country": english.country,
            "street": english.street_name,
            "address": english.street_address,
            "date": lambda: self._sample_date(_PROSE_DATE_FORMATS),
            "day": lambda: self._sample_date(("{day} %B", "%B {day}", "%b. {day}")),
            "weekday": lambda: self._sample_date(("%A",)),
            "month": lambda: self._sample_date(("%B",)),
            "year": lambda: self._sample_date(("%Y",)),
            "time": self._sample_time,
            "amount": self._sample_amount,
            "number": lambda: str(rng.randint(2, 99)),
            "big": lambda: f"{round(10 ** rng.uniform(2, 5)):,}",
            "percent": lambda: f"{rng.randint(2, 600) / 10:g}%",
            "phone": english.basic_phone_number,
            "code": lambda: self._fill_pattern(rng.choice(_CODE_PATTERNS)),
            "url": english.url,
            "domain": english.domain_name,
        }
        return samplers[slot_type]()

    def _fill_pattern(self, pattern: str) -> str:
        # Faker's `bothify` would also replace "$" and "@".
        return "".join(self._rng.choice(_CHOICES.get(symbol, symbol)) for symbol in pattern)

    def _sample_date(self, formats: tuple[str, ...]) -> str:
        day = _FIRST_DATE + timedelta(days=self._rng.randrange(_DATE_RANGE_DAYS))
        time = f"{self._rng.randrange(24):02}:{self._rng.randrange(60):02}"
        return day.strftime(self._rng.choice(formats).replace("%H:%M", time)).format(day=day.day)

    def _sample_time(self) -> str:
        minutes = self._rng.choice(["00", "00", "15", "30", "45"])
        return (
            f"{self._rng.randint(1, 12)}:{minutes}{self._rng.choice(['', ' am', ' PM', ' p.m.'])}"
        )

    def _sample_amount(self) -> str:
        amount = self._rng.randint(10, 999) * 10 ** self._rng.randint(0, 3)
        figure = self._rng.choice([f"{amount:,}", f"{amount:,}", f"{amount / 100:,.2f}"])
        return self._rng.choice(_AMOUNT_FORMATS).format(figure)
