"""Spans: where a private value is in a text, and its entity type. Imports no torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

EntityType = Literal[
    "PERSON", "ORGANIZATION", "LOCATION", "STREET_ADDRESS", "DATE_TIME", "PHONE_NUMBER",
    "EMAIL_ADDRESS", "URL", "ID_NUMBER", "CASE_NUMBER", "CREDIT_CARD", "ACCOUNT_NUMBER", "AMOUNT",
    "AGE", "DURATION", "PRIVATE_VALUE", "SECRET", "USER_NAME",
]  # fmt: skip

# When overlapping spans are equally long, the more specific type wins. It comes first here.
_PRECEDENCE: tuple[EntityType, ...] = (
    "SECRET", "EMAIL_ADDRESS", "URL", "USER_NAME", "CASE_NUMBER", "ACCOUNT_NUMBER", "DATE_TIME",
    "AMOUNT", "CREDIT_CARD", "PHONE_NUMBER", "ID_NUMBER", "STREET_ADDRESS", "PERSON", "LOCATION",
    "ORGANIZATION", "AGE", "DURATION", "PRIVATE_VALUE",
)  # fmt: skip


@dataclass(frozen=True, order=True)
class Span:
    """The private value at `text[start:end]`, with its entity type."""

    start: int
    end: int
    type: EntityType


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the spans sorted and disjoint.

    Spans that overlap become one, which takes the entity type of the longest of them.
    """
    merged: list[Span] = []
    best_priority = (0, 0)  # among the spans that make up `merged[-1]`
    for span in sorted(spans):
        priority = (span.end - span.start, -_PRECEDENCE.index(span.type))
        if merged and span.start < merged[-1].end:
            last = merged[-1]
            entity_type = span.type if priority > best_priority else last.type
            merged[-1] = Span(last.start, max(last.end, span.end), entity_type)
            best_priority = max(best_priority, priority)
        else:
            merged.append(span)
            best_priority = priority
    return merged
