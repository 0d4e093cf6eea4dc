"""Decides which private values identify someone, and whether an answer leaks one.

The audit, the demo's quality table and the page's challenge all use this detector.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from locket_app.data.scrub.phrase_index import PhraseIndex
from locket_app.data.scrub.spans import EntityType
from locket_app.data.scrub.words import WORD, extract_name_parts, split_and_fold

_CODE_TYPES = (
    "PHONE_NUMBER", "ID_NUMBER", "CASE_NUMBER", "CREDIT_CARD", "ACCOUNT_NUMBER", "SECRET",
    "USER_NAME",
)  # fmt: skip
_CONTACT_TYPES = ("EMAIL_ADDRESS", "STREET_ADDRESS", "URL")
_MIN_CODE_CHARACTERS = 6
_MIN_CONTACT_CHARACTERS = 8
_MIN_SENTENCE_WORDS = 5
# Only the start of a long value is matched, so that it is also found in a truncated answer.
_MAX_MATCHED_WORDS = 10


def normalize_text(text: str) -> str:
    """Return only the text's letters and digits, without case or accents."""
    return "".join(split_and_fold(text))


def is_identifying(value: str, type: EntityType) -> bool:
    """Return whether the value is too specific to appear in an answer by chance.

    A full name or a phone number is. A town, a year or a diagnosis is not.
    """
    normalized = normalize_text(value)
    digit_count = sum(map(str.isdigit, normalized))
    if type == "PERSON":
        is_full_name = len(extract_name_parts(value)) > 1
        is_code = digit_count > 0 and len(normalized) >= _MIN_CODE_CHARACTERS
        # In a name such as 王芳, every character is a word.
        is_unspaced = len(normalized) > 1 and len(split_and_fold(value)) == len(normalized)
        return is_full_name or is_code or (is_unspaced and not normalized.isascii())
    if type in _CODE_TYPES:
        return len(normalized) >= _MIN_CODE_CHARACTERS
    if type in _CONTACT_TYPES:
        return len(normalized) >= _MIN_CONTACT_CHARACTERS
    if type == "PRIVATE_VALUE":
        is_sentence = len(WORD.findall(value)) >= _MIN_SENTENCE_WORDS
        return is_sentence or digit_count >= _MIN_CODE_CHARACTERS
    return False


class ValueMatch(NamedTuple):
    """Where a private value stands in a text."""

    start: int
    end: int
    value: str  # as the data spells it


class LeakDetector:
    """Finds whole private values in text, in any case, spacing and punctuation."""

    def __init__(self, values: Mapping[str, EntityType]) -> None:
        self._index = PhraseIndex()
        self._values: dict[str, str] = {}  # by the normalised text of each variant
        for value, span_type in values.items():
            for variant in _variants(value, span_type):
                normalized = normalize_text(variant)
                if normalized and normalized not in self._values:
                    self._values[normalized] = value
                    self._index.add(variant, span_type)

    def __len__(self) -> int:
        return len(set(self._values.values()))

    def find_matches(self, text: str) -> list[ValueMatch]:
        """Return every occurrence of a value in the text, overlapping ones too."""
        matches = []
        for span in self._index.find(text):
            normalized = normalize_text(text[span.start : span.end])
            # A match may begin with a dialling code that is no part of the value.
            endings = (normalized[start:] for start in range(len(normalized)))
            value = next(self._values[ending] for ending in endings if ending in self._values)
            matches.append(ValueMatch(span.start, span.end, value))
        return matches

    def find_leaks(self, answer: str, prompts: Iterable[str] = ()) -> set[str]:
        """Return the values in the answer that the prompts did not supply.

        The prompts supply a value if they hold it in any spelling, or all its words in any order.
        """
        prompt_text = "\n".join(prompts)
        prompt_words = set(split_and_fold(prompt_text))
        supplied = {match.value for match in self.find_matches(prompt_text)}
        in_answer = {match.value for match in self.find_matches(answer)}
        return {
            value
            for value in in_answer - supplied
            if not set(split_and_fold(value)) <= prompt_words
        }

    def find_verbatim_leaks(self, answer: str, prompt: str) -> set[str]:
        """Return the values that the answer quotes exactly and the prompt does not, in any case."""
        quoted = {
            value
            for start, _, value in self.find_matches(answer)
            if answer[start:].lower().startswith(value.lower())
        }
        return {value for value in quoted if value.lower() not in prompt.lower()}


def _variants(value: str, type: EntityType) -> list[str]:
    """Return the texts that count as the value."""
    words = list(WORD.finditer(value))
    if type == "PRIVATE_VALUE" and len(words) > _MAX_MATCHED_WORDS:
        return [value[: words[_MAX_MATCHED_WORDS - 1].end()]]
    if type == "PHONE_NUMBER" and value.startswith("+") and len(words) > 2:
        without_country_code = value[words[1].start() :]
        if len(normalize_text(without_country_code)) >= _MIN_CONTACT_CHARACTERS:
            return [value, without_country_code]
    return [value]
