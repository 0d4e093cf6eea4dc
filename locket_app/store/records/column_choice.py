"""Chooses the columns of a record that the reader is shown.

A small reader takes almost any cell that it is shown for the answer. So it is shown only the
columns that do answer, and none if the table lacks what was asked for.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from locket_app.store.records.column_ranker import ANSWERING_SIMILARITY, ColumnRanker
from locket_app.store.records.question import Term

# Below the threshold of the matcher's training, since the reader can still decline.
_MIN_SIMILARITY = 0.38
_MAX_SCORE_GAP = 0.08  # to the best column
_MAX_COLUMNS_FOR_ONE_PHRASE = 3
_MAX_LIST_ITEMS = 6
_LEXICAL_WEIGHT = 0.2
_WORDS_AFTER_A_NOUN = ("before", "after", "since", "while", "because", "without", "today", "handy")
_CONJUNCTIONS = ("and", "or", "plus", "including")


def asks_for_whole_record(ranker: ColumnRanker, topic: Sequence[Term]) -> bool:
    """Return whether a question asks for no column in particular, unlike "What does she do?"."""
    if ranker.score_words(topic).any():
        return False
    if all(term.is_stop_word for term in topic):
        ends_in_verb = bool(topic) and topic[-1].key in ("do", "have")
        return not (ends_in_verb or any(term.key in ("where", "when") for term in topic))
    best_similarity: float = ranker.score_similarity(topic).max(initial=_MIN_SIMILARITY)
    return ranker.score_whole_record(topic) > best_similarity


def choose_columns(ranker: ColumnRanker, topic: Sequence[Term]) -> set[int]:
    """Return the columns that a question names, and those that answer it or an item in it."""
    phrases = [topic, *_split_list(topic)[:_MAX_LIST_ITEMS]]
    matched = [column for phrase in phrases for column in _match(ranker, phrase)]
    return {*_list_named(ranker, topic), *matched} - ranker.list_ruled_out(topic)


def find_sure_column(
    ranker: ColumnRanker, topic: Sequence[Term], shown: Collection[int]
) -> int | None:
    """Return the only shown column, if it surely answers the question."""
    if len(shown) != 1:
        return None
    (column,) = shown
    return column if ranker.score_similarity(topic)[column] >= ANSWERING_SIMILARITY else None


def _list_named(ranker: ColumnRanker, topic: Sequence[Term]) -> list[int]:
    """Return the columns whose labels are spelt out. "Department budget" names no department."""
    are_spelt = ranker.score_words(topic) == 1
    are_named = are_spelt.copy()
    for first, second in pairwise(topic):
        if not _may_be_compound(first, second):
            continue
        in_first, in_second = (ranker.score_words([term]) > 0 for term in (first, second))
        is_list = (are_spelt & in_first).any() and (are_spelt & in_second).any()  # "phone email"
        if first.is_possessive or not is_list:
            are_named &= in_first == in_second
    return [int(column) for column in np.flatnonzero(are_named)]


def _may_be_compound(first: Term, second: Term) -> bool:
    """Return False for a value, as in "city Rome", or a participle, as in "city stored for"."""
    is_adjacent = second.start == first.end + 1 or first.is_possessive
    is_noun = not (second.is_capitalised or second.is_code or second.key.endswith(("ed", "ing")))
    is_noun &= second.key not in _WORDS_AFTER_A_NOUN
    return is_adjacent and is_noun and not (first.is_stop_word or second.is_stop_word)


def _match(ranker: ColumnRanker, phrase: Sequence[Term]) -> list[int]:
    similarities = ranker.score_similarity(phrase)
    shares = ranker.score_words(phrase)
    fits = similarities >= _MIN_SIMILARITY
    # Words that are all from one header, such as "Q17", match it at any similarity.
    words = [term for term in phrase if not term.is_stop_word]
    if words:
        fits |= np.all([ranker.score_words([term]) > 0 for term in words], axis=0)
    fits[list(ranker.list_ruled_out(phrase))] = False
    scores = similarities + _LEXICAL_WEIGHT * shares
    fits &= scores >= scores.max(where=fits, initial=-1) - _MAX_SCORE_GAP
    best_first = [column for column in np.argsort(-scores).tolist() if fits[column]]
    return best_first[:_MAX_COLUMNS_FOR_ONE_PHRASE]


def _split_list(topic: Sequence[Term]) -> list[list[Term]]:
    """Return the items of "cell, birthday and pay", or nothing if the terms list none."""
    if not any(term.key in _CONJUNCTIONS for term in topic[1:]):
        return []
    items: list[list[Term]] = [[]]
    for term in topic:
        items[-1].append(term)
        if term.ends_phrase or term.key in _CONJUNCTIONS:
            items.append([])
    return [item for item in items if not all(term.is_stop_word for term in item)]
