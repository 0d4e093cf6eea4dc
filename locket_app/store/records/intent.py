"""Classifies what a message wants from a table, with a LoRA on the embedding model."""

from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

import numpy as np

from locket_app.store.records.column_ranker import Embed
from locket_app.store.records.question import Question

TEMPERATURE = 0.07  # it turns similarities into logits
_MIN_PROBABILITY = 0.5
_CACHED_MESSAGES = 1024  # each request reads its chat's earlier messages again
ANY_NAME = "Ann Lee"


class Intent(Enum):
    """The LoRA learns to embed a message near the text of its intent."""

    LOOK_UP = "a named person"  # "What is Ann Lee's phone number?"
    FOLLOW_UP = "another detail"  # "And the address?"
    REPEAT = "the same for someone else"  # "Try Bob Ray instead."
    WHO = "who matches"  # "Which customers live in Oslo?"
    COUNT = "how many match"
    OTHER = "general knowledge"  # also small talk, sums and rankings


NAMING_INTENTS = (Intent.LOOK_UP, Intent.REPEAT)
SEARCH_INTENTS = (Intent.WHO, Intent.COUNT)
INTENT_TEXTS = [intent.value for intent in Intent]


class IntentClassifier:
    """Without a model, it finds every message unclear."""

    def __init__(self, embed: Embed | None) -> None:
        self._embed = embed and lru_cache(_CACHED_MESSAGES)(lambda text: embed([text])[0])
        self._embeddings = embed(INTENT_TEXTS) if embed else np.empty(0)

    def classify(self, question: Question, names: Sequence[range]) -> Intent | None:
        """Return the likely intent, or None if none is. `names` are the known full names."""
        if not self._embed:
            return None
        similarities = self._embeddings @ self._embed(describe_message(question, names))
        odds = np.exp(similarities / TEMPERATURE)
        is_likely = odds.max() > _MIN_PROBABILITY * odds.sum()
        return list(Intent)[odds.argmax()] if is_likely else None


def describe_message(question: Question, names: Sequence[range] = ()) -> str:
    """Return the text that is classified. One plain name stands for any, such as "Mark Price"."""
    words = [question.text[term.start : term.end + term.ends_phrase] for term in question.terms]
    for span in sorted(names, key=lambda span: span.start, reverse=True):
        last = question.terms[span[-1]]
        ending = "'s" * last.is_possessive + words[span[-1]].removeprefix(last.text)
        words[span.start : span.stop] = [ANY_NAME + ending]
    return " ".join(words)
