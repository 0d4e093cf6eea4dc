"""Where a private value stands in a text, and of what type it is. Imports no torch."""

from dataclasses import dataclass
from typing import Literal

SpanType = Literal[
    "PERSON", "ORGANIZATION", "LOCATION", "STREET_ADDRESS", "DATE_TIME", "PHONE_NUMBER",
    "EMAIL_ADDRESS", "URL", "ID_NUMBER", "CASE_NUMBER", "CREDIT_CARD", "ACCOUNT_NUMBER", "AMOUNT",
    "PRIVATE_VALUE",
]  # fmt: skip


@dataclass(frozen=True, order=True)
class Span:
    start: int
    end: int
    type: SpanType
