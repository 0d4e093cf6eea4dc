"""Recognises a message that depends on the question before it."""

from collections.abc import Sequence

from locket_app.store.records.column_ranker import (
    MIN_CLEAR_RELEVANCE,
    MIN_RELEVANCE,
    ColumnRanker,
)
from locket_app.store.records.conditions import is_search
from locket_app.store.records.name_index import Mention
from locket_app.store.records.question import (
    ELLIPSIS_WORDS,
    OTHER_PRONOUNS,
    PERSON_WORDS,
    PERSONAL_PRONOUNS,
    Question,
)
from locket_app.store.records.words import word_set

_ELLIPSIS_OPENERS = ("and", "also", "now", "next", "then", "plus")
_WORDS_OF_GENERAL_QUESTIONS = ("a", "an", "many", "why")
_WORDS_FOR_MORE = ("too", "also", "well")
_WORDS_FOR_A_REPEAT = {*_ELLIPSIS_OPENERS, *_WORDS_FOR_MORE} | word_set(
    "about same mean meant no again ditto likewise repeat instead"
)
_WORDS_BESIDE_A_REPEAT = ELLIPSIS_WORDS | word_set("repeat instead that it this thing but time")
_WORDS_FOR_SOMEONE = PERSON_WORDS | {"guy", "man", "woman", "lady"}
_WORDS_BESIDE_AN_ORDINAL = _WORDS_FOR_SOMEONE | {"number", "option"}
_MAX_ELLIPSIS_WORDS = 4
_ORDINALS = ("first 1st 1 former", "second 2nd 2", "third 3rd 3", "fourth 4th 4", "fifth 5th 5")


def is_about_earlier_person(question: Question, columns: ColumnRanker, *, is_next: bool) -> bool:
    """Return whether a question asks for another column, as "And the address?" does.

    `is_next` says that it directly follows a look-up.
    """
    if has_pronoun_for_earlier_person(question):
        return True
    content = question.content_terms
    others = [term for term in content if not columns.is_in_a_label(term)]
    names_something = any(
        term.is_possessive or (term.is_capitalised and not term.is_everyday_word) for term in others
    )
    is_short = 0 < len(content) <= _MAX_ELLIPSIS_WORDS
    asks_for_more = question.has_any(_WORDS_FOR_MORE)
    is_general = question.has_any(_WORDS_OF_GENERAL_QUESTIONS) and not asks_for_more
    if names_something or not is_short or is_general:
        return False
    if not others or (is_next and (asks_for_more or is_continuation(question))):
        return True
    if is_next and len(content) == len(question.terms):  # only a column, as in "membership?"
        return columns.score_best(content) >= MIN_RELEVANCE
    is_about_one = not (is_search(question) or question.has_any(["i"]))
    return is_about_one and columns.score_best(question.terms) >= MIN_CLEAR_RELEVANCE


def is_continuation(question: Question) -> bool:
    """Return whether a message goes on from the last, with "And" or "What about"."""
    opens_so = any(term.key in _ELLIPSIS_OPENERS for term in question.terms[:1])
    return opens_so or question.has_pair(["what", "how"], lambda term: term.key == "about")


def has_pronoun_for_earlier_person(question: Question) -> bool:
    """Return False if "they" has its noun in the question: "Why do cats purr when they sleep?"."""
    if question.has_any(PERSONAL_PRONOUNS):
        return True
    if question.has_pair(["this", "that", "same"], lambda term: term.key in _WORDS_FOR_SOMEONE):
        return True
    for term in question.terms:
        if term.key in OTHER_PRONOUNS:
            return not question.has_any(["many"])
        if term.is_plural_noun:
            break
    return False


def find_other_person(question: Question, mentions: Sequence[Mention]) -> Mention | None:
    """Return the name in a message such as "And Bob Ray?", which repeats the last question."""
    if len(mentions) != 1:
        return None
    (mention,) = mentions
    others = [term.key for term in question.without([mention.span])]
    is_repeat = question.has_any(_WORDS_FOR_A_REPEAT) if others else question.text.endswith("?")
    asks_for_a_job = others[-1:] == ["do"]
    asks_nothing = set(others) <= _WORDS_BESIDE_A_REPEAT and not asks_for_a_job
    return mention if is_repeat and asks_nothing else None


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
