"""The answers that a reader is trained to give, and the example that holds one."""

from collections.abc import Sequence
from typing import NamedTuple

from locket_app.data.sft.sft_dataset import Turn
from locket_app.store.records.prompt import EMPTY_CELL

NO_MATCH = "I could not find a record that matches."
NOT_IN_DOCUMENTS = "I could not find that in the documents."
NO_AGGREGATES = "I can look up and count records, but I cannot add up, rank or compare them."
NO_SUBJECT = "Who do you mean? Please give me a name."


class ReaderExample(NamedTuple):
    """A question with its search results, and the right answer."""

    results: str
    question: str
    answer: str
    history: Sequence[Turn] = ()  # earlier turns, which the reader sees only if nothing was found
    value: str | None = None  # the cell that the answer must copy, if it is one cell
    siblings: Sequence[Turn] = ()  # more questions about the same results


def from_turns(results: str, turns: Sequence[Turn]) -> ReaderExample:
    """Return an example with several questions about the same results."""
    return ReaderExample(results, turns[0].question, turns[0].answer, siblings=turns[1:])


def state_value(name: str, label: str, value: str) -> str:
    """Say what a cell holds. It names the column, so that a wrong column is never a false claim."""
    if value == EMPTY_CELL:
        return f"{name}'s {label} is not in the records."
    return end_sentence(f"{name}'s {label} is {value}")


def state_missing(name: str, word: str) -> str:
    """Say that no column fits.

    The choice comes before `word`. A model that first repeats the question's word for a column
    goes on to decline, even if the record has that column under a synonym.
    """
    return f"{name}'s record has no {word}."


def state_unknown_person(name: str) -> str:
    return end_sentence(f"I have no record of {name}")


def end_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?")) else f"{text}."
