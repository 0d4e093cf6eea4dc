"""Words questions in the many ways that people type them, from `assets/sft/phrasings.toml`."""

import random
import string
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from locket_app.core.shipped import SFT_DATA_DIR
from locket_app.data.dataset import Column

PRONOUNS = (("she", "her", "her"), ("he", "him", "his"))  # for {they}, {them} and {their}

# The probability of each variation of a question.
_COLUMN_QUESTION_PROBABILITY = 0.3  # "Where does she live?" instead of a general template
_COLUMN_TYPO_PROBABILITY = 0.06
_OPENER_PROBABILITY = 0.1
_CLOSER_PROBABILITY = 0.05
_NO_FINAL_PUNCTUATION_PROBABILITY = 0.15
_ODD_APOSTROPHE_PROBABILITY = 0.08
_LOWER_CASE_PROBABILITY = 0.25
_NO_ACCENTS_PROBABILITY = 0.3

# The sampling weight of each way to name a person.
_FULL_NAME_WEIGHT = 48
_FIRST_NAME_WEIGHT = 22
_MISSPELT_NAME_WEIGHT = 24
_SURNAME_WEIGHT = 3  # once alone, and once with a title

_TEMPLATE_GROUPS = ("questions", "reverse", "search", "check")  # in `ColumnPhrasings`' order
_MIN_MISSPELT_WORD_LENGTH = 5
_MIN_MISSPELT_NAME_LENGTH = 6


@cache
def read_asset(name: str) -> dict[str, Any]:
    """Return the contents of `assets/sft/<name>.toml`."""
    return tomllib.loads((SFT_DATA_DIR / f"{name}.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class ColumnPhrasings:
    """A column, with the ways of asking for it."""

    column: Column
    synonyms: list[str]  # what a question may call the column; a repeated one is sampled more often
    questions: list[str]  # templates that fit this column alone
    reverse_questions: list[str]  # templates that give the value, and ask whose it is
    search_questions: list[str]  # templates that give a part of a value, and ask who has it
    check_questions: list[str]  # templates that ask whether one person has a value


def build_column_phrasings(columns: Sequence[Column]) -> list[ColumnPhrasings]:
    """Return the phrasings for each of the columns.

    Of two columns with one meaning, only the first gets that meaning's general words and questions.
    So "number" means the phone column, and not also the mobile column after it.
    """
    phrasings_by_meaning = read_asset("phrasings")["fields"]
    labels = {column.label.casefold() for column in columns}
    seen_meanings = set()
    column_phrasings = []
    for column in columns:
        general = {}
        if column.meaning not in seen_meanings:
            general = phrasings_by_meaning.get(column.meaning, {})
            seen_meanings.add(column.meaning)
        general = general or _find_personal_detail(column.label)
        synonyms = [column.label, column.label, column.name]
        synonyms += [word for word in general.get("words", []) if word.casefold() not in labels]
        templates = [general.get(group, []) for group in _TEMPLATE_GROUPS]
        column_phrasings.append(ColumnPhrasings(column, synonyms, *templates))
    return column_phrasings


def list_personal_details() -> list[ColumnPhrasings]:
    """Return the phrasings for many kinds of personal detail, as if each were a column."""
    details = []
    for detail in read_asset("personal_details")["details"]:
        label = detail["words"][0]
        templates = [detail.get(group, []) for group in _TEMPLATE_GROUPS]
        details.append(ColumnPhrasings(Column(label, label), detail["words"], *templates))
    return details


def list_indirect_questions() -> list[tuple[str, str]]:
    """Return each template that fits one column or detail alone, after the word for that one."""
    kinds = [
        *read_asset("phrasings")["fields"].values(),
        *read_asset("personal_details")["details"],
    ]
    return [(kind["words"][0], text) for kind in kinds for text in kind.get("questions", [])]


def _find_personal_detail(label: str) -> dict[str, list[str]]:
    """Return the detail whose main word is this label, or nothing."""
    details: list[dict[str, list[str]]] = read_asset("personal_details")["details"]
    for detail in details:
        if detail["words"][0].casefold() == label.casefold():
            return detail
    return {}


def add_typo(text: str, rng: random.Random) -> str:
    """Drop, double or replace one lower-case letter, or swap it with the next.

    A text without a lower-case letter is returned as it is.
    """
    positions = [index for index, letter in enumerate(text) if letter.islower()]
    if not positions:
        return text
    misspelt = text
    while misspelt == text:
        position = rng.choice(positions)
        before = text[:position]
        letter = text[position]
        after = text[position + 1 :]
        edits = [
            before + after,
            before + letter + letter + after,
            before + rng.choice(string.ascii_lowercase) + after,
        ]
        if after[:1].isalpha():
            edits.append(before + after[0] + letter + after[1:])
        misspelt = rng.choice(edits)
    return misspelt


def strip_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def fill_template(template: str, name: str, **slots: str) -> str:
    """Fill a question template: the name goes in the slots for a person, `slots` in the rest."""
    possessive = f"{name}'s"
    name_slots = {"who": name, "whose": possessive, "they": name, "them": name, "their": possessive}
    return template.format(**(name_slots | slots))


class Paraphraser:
    """Samples the wording of questions with one random generator, which the caller may reseed."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.phrasings = read_asset("phrasings")

    def chance(self, probability: float) -> bool:
        """Return True with this probability."""
        return self.rng.random() < probability

    def sample_phrasing(self, group: str) -> str:
        """Sample from one of the top-level lists in `phrasings.toml`."""
        return str(self.rng.choice(self.phrasings[group]))

    def name_column(self, field: ColumnPhrasings) -> str:
        """Sample a word for the column, now and then with a typo."""
        synonym = self.rng.choice(field.synonyms)
        if len(synonym) >= _MIN_MISSPELT_WORD_LENGTH and self.chance(_COLUMN_TYPO_PROBABILITY):
            return add_typo(synonym, self.rng)
        return synonym

    def name_person(self, name: str, ambiguous_parts: frozenset[str] = frozenset()) -> str:
        """Sample a way to name a person: in full, misspelt, or by the first name or the surname.

        `ambiguous_parts` holds the case-folded parts of names that may not be used alone.
        """
        first_name = name.split()[0]
        surname = name.split()[-1]
        title = self.rng.choice(["Mr", "Ms", "Mrs"])
        misspelt = add_typo(name, self.rng)
        # With one wrong letter, a short code or a numbered name is somebody else's.
        can_misspell = len(name) >= _MIN_MISSPELT_NAME_LENGTH and not any(map(str.isdigit, name))
        surname_weight = 0 if surname.casefold() in ambiguous_parts else _SURNAME_WEIGHT
        weights = {
            name: _FULL_NAME_WEIGHT,
            first_name: 0 if first_name.casefold() in ambiguous_parts else _FIRST_NAME_WEIGHT,
            misspelt: _MISSPELT_NAME_WEIGHT if can_misspell else 0,
            surname: surname_weight,
            f"{title} {surname}": surname_weight,
        }
        # Another form may equal the full name, as in a name of one word, and overwrite its weight.
        weights[name] = _FULL_NAME_WEIGHT
        (form,) = self.rng.choices(list(weights), list(weights.values()))
        return strip_accents(form) if self.chance(_NO_ACCENTS_PROBABILITY) else form

    def ask_for_value(self, name: str, field: ColumnPhrasings) -> str:
        """Sample a question such as "What is Anna's phone number?"."""
        template = self._sample_template(field, "ask")
        return self.add_noise(fill_template(template, name, what=self.name_column(field)))

    def ask_held_out(self, name: str, field: ColumnPhrasings) -> str:
        """Sample a question for a value from the templates that are never trained on."""
        template = self.sample_phrasing("held_out")
        return fill_template(template, name, what=self.rng.choice(field.synonyms))

    def ask_about(self, name: str) -> str:
        """Sample a question such as "Tell me about Anna."."""
        return self.add_noise(fill_template(self.sample_phrasing("about"), name))

    def ask_follow_up(self, field: ColumnPhrasings) -> str:
        """Sample a question such as "And her address?"."""
        template = self._sample_template(field, "follow_up")
        return self.ask_with_pronoun(template, what=self.name_column(field))

    def ask_with_pronoun(self, template: str, **slots: str) -> str:
        """Fill a question template with a random pronoun in place of a name."""
        they, them, their = self.rng.choice(PRONOUNS)
        return self.add_noise(template.format(they=they, them=them, their=their, **slots))

    def add_noise(self, question: str) -> str:
        """Vary a question as people do: with words around it, and typed carelessly."""
        if self.chance(_OPENER_PROBABILITY):
            question = self.sample_phrasing("openers") + question
        elif self.chance(_CLOSER_PROBABILITY):
            question += self.sample_phrasing("closers")
        return self.type_carelessly(question)

    def type_carelessly(self, question: str) -> str:
        """Now and then, drop the last punctuation, change the apostrophes, or use lower case."""
        if self.chance(_NO_FINAL_PUNCTUATION_PROBABILITY):
            question = question.rstrip("?.")
        if self.chance(_ODD_APOSTROPHE_PROBABILITY):
            apostrophe = self.rng.choice(["", "\N{RIGHT SINGLE QUOTATION MARK}"])
            question = question.replace("'", apostrophe)
        if self.chance(_LOWER_CASE_PROBABILITY):
            question = question.lower()
        return question

    def _sample_template(self, field: ColumnPhrasings, group: str) -> str:
        """Sample one of the column's own question templates, or a general one from the group."""
        if field.questions and self.chance(_COLUMN_QUESTION_PROBABILITY):
            return self.rng.choice(field.questions)
        return self.sample_phrasing(group)
