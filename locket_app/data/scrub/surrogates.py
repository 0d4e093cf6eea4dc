"""Makes surrogates: made-up values in the format of real ones.

A surrogate is sampled at random. Only its format is taken from the value that it replaces.
"""

import random
import string
from collections.abc import Callable, Iterable

import regex
from faker import Faker
from faker.providers.person.en_US import Provider as AmericanNames

from locket_app.data.scrub.spans import EntityType
from locket_app.data.scrub.words import (
    MONTHS,
    NAME_PARTICLES,
    NAME_SUFFIXES,
    TITLES,
    WEEKDAYS,
    WORD,
    fold,
    split_and_fold,
)

_FIRST_NAMES = tuple(AmericanNames.first_names)
_LAST_NAMES = tuple(AmericanNames.last_names)
_FOLDED_FIRST_NAMES = frozenset(map(fold, _FIRST_NAMES))
_STREET_TYPES = ("Street", "Road", "Avenue", "Lane", "Drive")
_ATTEMPTS_PER_LENGTH = 20
_MAX_SURROGATE_WORDS = 12
_SECRET_LENGTH = 12
# No number in a surrogate date is higher, so each is valid as a day, a month, an hour or a minute.
_MAX_DATE_NUMBER = 12

# The number in an age or a duration, in digits or in words: the "sixty" of "sixty years old".
_NUMBER_IN_AGE = regex.compile(r"(?i)\d+|\b(?!(?:years?|months?|old|aged?|of|and|yo?|o)\b)\p{L}+")
# One field of a date: a number with its ordinal suffix ("14th"), or a word ("March").
_DATE_FIELD = regex.compile(r"(\d+)(st|nd|rd|th)?|\p{L}+")
# The words of a date that are kept. The single letters are those of "1970s" and "T09:30Z".
_DATE_FILLER = regex.compile(r"(?i)of|the|and|or|to|until|between|beginning|end|at|[ap]m|[stz]")


class SurrogateGenerator:
    """Gives each value one surrogate, which is neither a real value nor another's surrogate."""

    def __init__(self, seed: int | None = None) -> None:
        self._rng = random.SystemRandom() if seed is None else random.Random(seed)
        self._faker = Faker("en_US", use_weighting=False)
        self._faker.seed_instance(self._rng.getrandbits(128))
        self._taken: set[str] = set()  # real values, their words, and surrogates already given
        self._surrogates: dict[str, str] = {}  # by normalised value
        # Names are swapped word by word, so that a surname alone agrees with the full name.
        self._name_surrogates: dict[str, str] = {}

    def avoid(self, values: Iterable[str]) -> None:
        """Rule out these real values, and each of their words, as surrogates."""
        for value in values:
            self._taken.update(split_and_fold(value))
            self._taken.add(_normalize(value))

    def get_surrogate(self, value: str, entity_type: EntityType) -> str:
        """Return the value's surrogate, which is sampled the first time that the value is seen."""
        key = _normalize(value)
        if key not in self._surrogates:
            self.avoid([value])
            if entity_type == "PERSON":
                surrogate = self._swap_person(value)
            elif key in self._name_surrogates:
                surrogate = self._name_surrogates[key]
            else:
                surrogate = self._sample_unused(
                    lambda: self._sample_value(value, entity_type), self._sample_digit
                )
            self._surrogates[key] = surrogate
        return self._surrogates[key]

    def _sample_unused(self, sample: Callable[[], str], sample_padding: Callable[[], str]) -> str:
        """Sample until a candidate is not taken, then reserve it.

        Every value of a format may be taken, such as all ten digits, so candidates grow longer.
        """
        attempts = 0
        while True:
            candidate = sample()
            for _ in range(attempts // _ATTEMPTS_PER_LENGTH):
                candidate += sample_padding()
            key = _normalize(candidate)
            if key not in self._taken:
                self._taken.add(key)
                return candidate
            attempts += 1

    def _sample_digit(self) -> str:
        return self._rng.choice(string.digits)

    def _sample_syllable(self) -> str:
        return self._rng.choice("dklmnrstv") + self._rng.choice("aeio")

    def _sample_name(self, names: tuple[str, ...] = _LAST_NAMES) -> str:
        return self._sample_unused(lambda: self._rng.choice(names), self._sample_syllable)

    def _swap_person(self, name: str) -> str:
        """Replace each word of a person's name, except a leading title and a suffix."""
        words = split_and_fold(name)

        def swap_word(match: regex.Match[str]) -> str:
            word = fold(match[0])
            if not word:
                return ""
            is_title = word in TITLES and word == words[0] and word != words[-1]
            is_suffix = word in NAME_SUFFIXES and word != words[0]
            if is_title or is_suffix:
                return str(match[0])
            if word not in self._name_surrogates:
                self._name_surrogates[word] = self._sample_name_part(word, words)
            return self._name_surrogates[word]

        surrogate = WORD.sub(swap_word, name)
        if self._needs_extra_surname(surrogate):
            return f"{surrogate} {self._sample_name()}"
        return str(surrogate)

    def _sample_name_part(self, word: str, name_words: list[str]) -> str:
        """Sample another initial, a first name or a surname, by the word's role in its name."""
        if len(word) == 1 and word.isascii():
            other_initials = string.ascii_uppercase.replace(word.upper(), "")
            return self._rng.choice(other_initials)
        is_lone_first_name = word == name_words[0] and word in _FOLDED_FIRST_NAMES
        is_first_name = word != name_words[-1] or is_lone_first_name
        if is_first_name and word not in NAME_PARTICLES:
            return self._sample_name(_FIRST_NAMES)
        return self._sample_name(_LAST_NAMES)

    def _needs_extra_surname(self, surrogate: str) -> bool:
        """Return whether a swapped name has no word, or happens to be taken.

        There are few initials, so they alone can turn into a real value.
        """
        words = split_and_fold(surrogate)
        if not words:
            return True
        # A single name is in `_taken` only because it was just reserved.
        is_single_name = len(words) == 1 and len(words[0]) > 1
        return not is_single_name and _normalize(surrogate) in self._taken

    def _sample_value(self, value: str, entity_type: EntityType) -> str:
        """Sample a candidate surrogate for any entity type but PERSON."""
        has_digit = any(character.isdigit() for character in value)
        if entity_type == "ORGANIZATION":
            return f"{self._sample_name()} {self._faker.company_suffix()}"
        if entity_type == "LOCATION" and not has_digit:
            return self._sample_name() + self._faker.city_suffix()
        if entity_type == "STREET_ADDRESS":
            street_type = self._rng.choice(_STREET_TYPES)
            return f"{self._rng.randint(1, 999)} {self._sample_name()} {street_type}"
        if entity_type == "EMAIL_ADDRESS":
            user = f"{self._sample_name(_FIRST_NAMES)}.{self._sample_name()}"
            return f"{user}@{self._faker.safe_domain_name()}".lower()
        if entity_type == "URL":
            return f"https://{self._sample_name()}.{self._faker.safe_domain_name()}".lower()
        if entity_type == "USER_NAME":
            return f"{self._rng.choice(string.ascii_lowercase)}{self._sample_name()}".lower()
        if entity_type == "SECRET":
            # A password's length and symbols would help to guess it, so its format is not kept.
            return str(self._faker.password(_SECRET_LENGTH, special_chars=False))
        if entity_type in ("AGE", "DURATION"):
            return str(_NUMBER_IN_AGE.sub(lambda _: str(self._rng.randint(2, 60)), value))
        if entity_type == "DATE_TIME":
            return str(_DATE_FIELD.sub(self._sample_date_field, value))
        if entity_type == "PRIVATE_VALUE" and not has_digit:
            num_words = min(max(len(value.split()), 1), _MAX_SURROGATE_WORDS)
            return " ".join(self._faker.words(num_words))
        # Letters such as "EUR" and "ext." say nothing about anybody.
        keep_letters = has_digit and entity_type in ("AMOUNT", "PHONE_NUMBER")
        return self._randomize_characters(value, keep_letters=keep_letters)

    def _randomize_characters(self, value: str, *, keep_letters: bool = False) -> str:
        """Replace each digit by a random digit, and each letter by a random letter in its case."""

        def swap_character(character: str) -> str:
            if character.isdigit():
                return self._sample_digit()
            if keep_letters or not character.isalpha():
                return character
            letter = self._rng.choice(string.ascii_lowercase)
            return letter.upper() if character.isupper() else letter

        return "".join(map(swap_character, value))

    def _sample_date_field(self, field: regex.Match[str]) -> str:
        """Sample a replacement for one match of `_DATE_FIELD`, in the same format."""
        digits, ordinal_suffix = field.groups()
        if digits:
            return self._sample_date_number(digits, is_ordinal=bool(ordinal_suffix))
        word = field[0].title()
        for names in (MONTHS, WEEKDAYS):
            if len(word) >= 3 and any(name.startswith(word) for name in names):
                name = self._rng.choice(names)
                is_abbreviated = word not in names
                return name[:3] if is_abbreviated else name
        if _DATE_FILLER.fullmatch(word):
            return str(field[0])
        return str(self._rng.randint(2, _MAX_DATE_NUMBER))

    def _sample_date_number(self, digits: str, *, is_ordinal: bool) -> str:
        if len(digits) == 4:
            return str(self._rng.randint(1940, 2025))
        if len(digits) > 2:
            return self._randomize_characters(digits)
        if is_ordinal:
            return f"{self._rng.randint(4, _MAX_DATE_NUMBER)}th"  # from 4 on, all end in "th"
        number = str(self._rng.randint(1, _MAX_DATE_NUMBER))
        return number.zfill(len(digits)) if digits.startswith("0") else number


def _normalize(value: str) -> str:
    """Return the value's folded letters and digits, or the value itself if it has none."""
    return "".join(split_and_fold(value)) or value
