"""Recognises a message that depends on the question before it."""

from collections.abc import Sequence

from locket_app.store.records.column_ranker import MIN_RELEVANCE, ColumnRanker
from locket_app.store.records.intent import Intent
from locket_app.store.records.name_index import Mention
from locket_app.store.records.question import (
    OTHER_PRONOUNS,
    PERSON_WORDS,
    PERSONAL_PRONOUNS,
    Question,
)
from locket_app.store.records.turn import Turn

_WORDS_BESIDE_AN_ORDINAL = PERSON_WORDS | {"guy", "man", "woman", "lady", "number", "option"}
_ORDINALS = ("first 1st 1 former", "second 2nd 2", "third 3rd 3", "fourth 4th 4", "fifth 5th 5")


def is_about_earlier_person(turn: Turn, columns: ColumnRanker, *, is_next: bool) -> bool:
    """Return whether a message asks for another column, as "And the address?" does.

    `is_next` says that it directly follows a look-up. Otherwise it may go on from an aside.
    """
    question = turn.question
    if question.has_any(PERSONAL_PRONOUNS):
        return True
    content = question.content_terms
    if content and all(map(columns.is_in_a_label, content)):
        is_general = question.has_any(["a", "an", "many"])  # "What is a city?"
        return not is_general or turn.intent is Intent.FOLLOW_UP
    if question.has_any(OTHER_PRONOUNS | PERSON_WORDS):
        return turn.intent in (Intent.FOLLOW_UP, None)
    if turn.intent is not Intent.FOLLOW_UP:
        return False
    return is_next or columns.score_best(question.terms) >= MIN_RELEVANCE


def find_other_person(turn: Turn, columns: ColumnRanker) -> Mention | None:
    """Return the name in a message such as "And Bob Ray?", which repeats the last question."""
    if not turn.mentions:
        return None
    mention = max(turn.mentions, key=lambda mention: len(mention.span))
    rest = turn.question.list_content_beside(mention.span)
    asks_more = len(turn.full_names) > 1 or any(map(columns.is_in_a_label, rest))
    return mention if not asks_more and turn.intent is Intent.REPEAT else None


def choose_by_position(
    question: Question, offered: Sequence[int], chosen: Sequence[int]
) -> list[int]:
    """Return the namesakes whom a reply such as "the second" or "no, the other one" means."""
    words = {term.key for term in question.content_terms} - _WORDS_BESIDE_AN_ORDINAL
    if not words and question.has_any(["other"]):
        return [record for record in offered if record not in chosen]
    if words in ({"last"}, {"latter"}):
        return [offered[-1]]
    positions = zip(_ORDINALS, offered, strict=False)
    return [record for ordinal, record in positions if words and words <= set(ordinal.split())]
