"""What an adapter is taught, and the order: lessons that it still gets wrong come up more often."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# A lesson that is always right keeps this much of its share; one that is always wrong, 1 more.
_REVIEW = 0.35
_ERROR_MEMORY = 0.5


@dataclass(frozen=True)
class Turn:
    question: str
    answer: str
    finished: bool = True  # False for an answer that was cut short, whose end must not be learnt
    system: str | None = None  # a first turn's system message, in place of the template's own


Conversation = tuple[Turn, ...]


@dataclass(frozen=True)
class Lesson:
    topic: str
    share: float
    conversations: Sequence[Conversation]  # many wordings; the last turn is the one that is tested
    graded: bool = True  # False: no one answer is right, so the last turn imitates the base


class Curriculum:
    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self.lessons = lessons
        self.errors = [1.0 if lesson.graded else 0.0 for lesson in lessons]
        self.times_seen = [0] * len(lessons)
        # Each lesson runs up credit at its own rate and the richest goes next. Unlike random
        # draws, this leaves no fact unseen for long.
        self.credit = [random.Random(index).random() for index in range(len(lessons))]

    def next(self, emphasis: Mapping[str, float]) -> tuple[int, Conversation]:
        rates = [
            lesson.share
            * emphasis.get(lesson.topic, 1)
            * (_REVIEW + (error if lesson.graded else _REVIEW))
            for lesson, error in zip(self.lessons, self.errors, strict=True)
        ]
        waits = [(1 - credit) / rate for credit, rate in zip(self.credit, rates, strict=True)]
        index = waits.index(wait := min(waits))
        self.credit = [
            credit + wait * rate for credit, rate in zip(self.credit, rates, strict=True)
        ]
        self.credit[index] = 0.0
        conversations = self.lessons[index].conversations
        self.times_seen[index] += 1
        return index, conversations[(self.times_seen[index] - 1) % len(conversations)]

    def record(self, index: int, error: float) -> None:
        self.errors[index] = _ERROR_MEMORY * self.errors[index] + (1 - _ERROR_MEMORY) * error

    def state(self) -> dict[str, Any]:
        return {"errors": self.errors, "times_seen": self.times_seen, "credit": self.credit}

    def restore(self, state: dict[str, Any]) -> None:
        self.errors, self.times_seen = state["errors"], state["times_seen"]
        self.credit = state["credit"]
