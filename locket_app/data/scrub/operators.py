"""Replaces private values. As in Presidio, an operator is one way to do so. Imports no torch."""

from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from locket_app.core.errors import InputError
from locket_app.data.scrub.spans import EntityType, Span, merge_spans

# In this order, they turn a name into "[MASK]", nothing, "a person", a made-up name, "[PERSON]".
Operator = Literal["mask", "redact", "generalise", "swap", "placeholder"]
OPERATORS: tuple[Operator, ...] = get_args(Operator)
MASK = "[MASK]"

_GENERALISATIONS: dict[EntityType, str] = {
    "PERSON": "a person",
    "ORGANIZATION": "an organisation",
    "LOCATION": "a place",
    "STREET_ADDRESS": "an address",
    "DATE_TIME": "a date",
    "PHONE_NUMBER": "a phone number",
    "EMAIL_ADDRESS": "an e-mail address",
    "URL": "a web address",
    "ID_NUMBER": "an ID number",
    "CASE_NUMBER": "a case number",
    "CREDIT_CARD": "a card number",
    "ACCOUNT_NUMBER": "an account number",
    "AMOUNT": "an amount",
    "AGE": "a certain age",
    "DURATION": "some time",
    "PRIVATE_VALUE": "a private detail",
    "SECRET": "a secret",
    "USER_NAME": "a user name",
}


class Replacer:
    """Replaces private values with one operator.

    Only "swap" uses `avoid`, the real values that no surrogate may resemble, and `seed`, which
    makes the surrogates repeatable.
    """

    def __init__(
        self, operator: Operator, avoid: Iterable[str] = (), seed: int | None = None
    ) -> None:
        if operator not in OPERATORS:
            raise InputError(f"The operator must be one of: {', '.join(OPERATORS)}.")
        self._operator = operator
        self._surrogates = None
        if operator == "swap":
            # Imported here, because Faker is slow to import.
            from locket_app.data.scrub.surrogates import SurrogateGenerator

            self._surrogates = SurrogateGenerator(seed)
            self._surrogates.avoid(avoid)

    def replace_value(self, value: str, entity_type: EntityType) -> str:
        """Return the text that takes the place of one value."""
        if self._surrogates is not None:
            return self._surrogates.get_surrogate(value, entity_type)
        if self._operator == "generalise":
            return _GENERALISATIONS[entity_type]
        if self._operator == "placeholder":
            return f"[{entity_type}]"
        if self._operator == "redact":
            return ""
        return MASK

    def replace_spans(self, text: str, spans: Sequence[Span]) -> str:
        """Return the text with the value in every span replaced."""
        spans = merge_spans(spans)
        if self._surrogates is not None:
            # One person's surrogate must not be the real name of the next.
            self._surrogates.avoid(text[span.start : span.end] for span in spans)
        pieces = []
        previous_end = 0
        for span in spans:
            pieces.append(text[previous_end : span.start])
            pieces.append(self.replace_value(text[span.start : span.end], span.type))
            previous_end = span.end
        pieces.append(text[previous_end:])
        return "".join(pieces)
