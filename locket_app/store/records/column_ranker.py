"""Scores a table's columns by how likely a question is to ask for each."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import OSA

from locket_app.store.records.question import PEOPLE_WORDS, PERSON_WORDS, STOP_WORDS, Term
from locket_app.store.records.record_store import RecordStore, StoredColumn
from locket_app.store.records.words import split_words, word_set

Embed = Callable[[Sequence[str]], np.ndarray]  # [texts, size], each of unit length

# The score of a column that a question may well ask for, and of one that it very likely does.
MIN_RELEVANCE = 0.33
MIN_CLEAR_RELEVANCE = 0.5
# The column matcher learns to put a column above this if it answers, and else below it.
ANSWERING_SIMILARITY = 0.5
# Embedded like a column, for questions such as "Summarise Ann Lee's file".
WHOLE_RECORD = "the whole record"

# The words of any request, which say nothing about the column.
_FILLER_WORDS = (STOP_WORDS - PERSON_WORDS - PEOPLE_WORDS) - word_set(
    "who whom whose where when why how much many do did been will from to by with under over up in "
    "at not like next send help still check other details profile system table called named"
)
_MIN_MISSPELT_LENGTH = 5
_MIN_INITIALS = 3
_MIN_SHARED_STEM = 5
_LEXICAL_WEIGHT = 0.6
_SAMPLED_RECORDS = 200
_EXAMPLE_VALUES = 3
_EXAMPLE_CHARACTERS = 24
_CACHED_QUESTIONS = 64
_CACHED_WORDS = 1024
_HEADER_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)")


class ColumnRanker:
    """Scores columns by the words that they share with a question, and by sentence embeddings."""

    def __init__(self, store: RecordStore, embed: Embed) -> None:
        columns = store.columns
        self._spellings = [_list_spellings(column) for column in columns]
        counts = Counter(word for spellings in self._spellings for word in set().union(*spellings))
        self._word_weights = {word: 1 / count**0.5 for word, count in counts.items()}
        self.words = frozenset(counts)

        descriptions = [_describe(store, index) for index in range(len(columns))]
        self._embeddings = embed([*descriptions, WHOLE_RECORD])
        self._embed_one = lru_cache(_CACHED_QUESTIONS)(lambda text: embed([text])[0])
        self._match_word = lru_cache(_CACHED_WORDS)(
            lambda word: {known for known in self.words if is_same_word(word, known)}
        )

    def score(self, terms: Sequence[Term]) -> np.ndarray:
        """Return a score for each column. It is about 0 if unrelated, and 1 or more if named."""
        scores: np.ndarray = self.score_similarity(terms) + _LEXICAL_WEIGHT * self.score_words(
            terms
        )
        return scores

    def score_similarity(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the cosine similarity of the terms' embedding to each column's."""
        similarities: np.ndarray = self._embeddings[:-1] @ self._embed_one(describe_question(terms))
        return similarities

    def score_whole_record(self, terms: Sequence[Term]) -> float:
        return float(self._embeddings[-1] @ self._embed_one(describe_question(terms)))

    def score_best(self, terms: Sequence[Term]) -> float:
        return float(self.score(terms).max())

    def score_words(self, terms: Sequence[Term]) -> np.ndarray:
        """Return the share of each label that the terms spell out. Rare words count for more."""
        found = self._find_words(terms)
        weigh = self._word_weights.__getitem__

        def get_share(words: set[str]) -> float:
            return sum(map(weigh, found & words)) / sum(map(weigh, words))

        return np.array([max(map(get_share, words), default=0) for words in self._spellings])

    def list_ruled_out(self, terms: Sequence[Term]) -> set[int]:
        """Return the columns that match only a part of another label, which the terms spell out.

        A question for the "art spring score" is not for the "music spring score".
        """
        found = self._find_words(terms)
        labels = [spellings[0] if spellings else set() for spellings in self._spellings]
        named = [label for label in labels if len(label) > 1 and label <= found]
        return {
            index
            for index, label in enumerate(labels)
            if not label <= found and any(set() < label & found < other for other in named)
        }

    def is_in_a_label(self, term: Term) -> bool:
        spellings = (term.words, [term.key], _split_header(term.text))
        return any(all(map(self._match_word, words)) for words in spellings)

    def _find_words(self, terms: Sequence[Term]) -> set[str]:
        """Return the labels' words that are among the terms."""
        asked = {word for term in terms for word in (*term.words, term.key)}
        asked |= {word for term in terms for word in _split_header(term.text)}
        return set().union(*map(self._match_word, asked))


def is_same_word(first: str, second: str) -> bool:
    """Return whether two words differ at most by an ending, a typo or leading zeros."""
    shorter, longer = sorted((first, second), key=len)
    if shorter.isdigit():
        return longer.lstrip("0") == shorter.lstrip("0")
    if longer in (shorter, f"{shorter}s") or (shorter.endswith("e") and longer == f"{shorter}d"):
        return True
    if len(shorter) < _MIN_MISSPELT_LENGTH or not longer.isalpha():
        return False
    stem = shorter[: max(_MIN_SHARED_STEM, len(shorter) - 2)]
    return longer.startswith(stem) or OSA.distance(shorter, longer, score_cutoff=1) <= 1


def describe_question(terms: Sequence[Term]) -> str:
    """Return the text of a question that is embedded: its terms, without filler words."""
    return " ".join(term.text for term in terms if term.key not in _FILLER_WORDS)


def describe_column(label: str, values: Sequence[str]) -> str:
    """Return the text of a column that is embedded. Values explain a terse header."""
    # Each digit would take a token or so, and only the shape of a number says something.
    shapes = dict.fromkeys(re.sub(r"\d+", "0", value) for value in values)
    return f"{label}: {', '.join(shapes)[:_EXAMPLE_CHARACTERS]}" if shapes else label


def _describe(store: RecordStore, index: int) -> str:
    cells = (record.rows[0].cells[index] for record in store.records[:_SAMPLED_RECORDS])
    examples = [cell for cell, _ in Counter(filter(None, cells)).most_common(_EXAMPLE_VALUES)]
    return describe_column(store.columns[index].label, examples)


def _list_spellings(column: StoredColumn) -> list[set[str]]:
    """Return the words of a column's label and of its header, and initials such as "dob"."""
    label = split_words(column.label)
    spellings = [label, split_words(column.name)]
    if len(label) >= _MIN_INITIALS:
        spellings.append(["".join(word[0] for word in label)])
    return [set(words) - STOP_WORDS or set(words) for words in spellings if words]


def _split_header(text: str) -> list[str]:
    """Split a header that a question quotes, such as `PostalCode` or `Q17`."""
    return split_words(_HEADER_JOINT.sub(" ", text))
