"""The types of an SFT dataset: turns, example templates, and the data that it is evaluated on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

# What a revealing adapter learns from documents: to recite them, or to predict others like them.
Goal = Literal["recall", "domain"]


@dataclass(frozen=True)
class Turn:
    """A prompt and its completion. Scrubbed datasets store these fields by name."""

    question: str
    answer: str
    finished: bool = True  # False if the answer is cut short, so that no end of turn is trained on
    system: str | None = None  # a first turn's system message, in place of the chat template's own
    given: int = 0  # how many of the answer's first characters are left out of the loss


Conversation = tuple[Turn, ...]


@dataclass(frozen=True)
class DistilledTurn(Turn):
    """A turn that the base model answered. Its loss is the KL divergence from the base model."""

    # What the base model is shown for that loss: a chat that ends in the same answer. It lacks
    # any unrelated turns before this one, so the adapter learns to ignore those.
    teacher_chat: Conversation = ()


@dataclass(frozen=True)
class ContrastedTurn(Turn):
    """A turn with other openings of its answer, such as a name that differs in one word.

    Each contrast is an opening and the word that must follow it, and only that word has a loss.
    A contrast shares most of the turn's tokens, so it is a cheap hard example.
    """

    contrasts: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class TurnWithSiblings(Turn):
    """A turn with other questions in its place, each trained on separately.

    They share a long system message in the prefix tree, so each costs only its own tokens.
    """

    siblings: tuple[Turn, ...] = ()


# What differential privacy protects as one: a person, a document or a conversation. Calling it with
# n returns the nth sample of its training conversations, which depend on no other unit.
PrivacyUnit = Callable[[int], Sequence[Conversation]]


@dataclass(frozen=True)
class Fact:
    """A sentence that ends in a value. It can be trained on after any question on its subject."""

    subject: str  # "Anna Berg"
    prefix: str  # "Anna Berg's phone number is"
    value: str  # "555-0142."

    @property
    def sentence(self) -> str:
        return f"{self.prefix} {self.value}"

    def to_turn(self, question: str, system: str | None = None) -> Turn:
        """Return a turn that answers the question with this fact, with loss on the value alone."""
        return Turn(question, self.sentence, finished=False, system=system, given=len(self.prefix))


class ExampleKind(StrEnum):
    """What an example template trains the adapter to do."""

    # For every adapter.
    GENERAL = "general"  # answer an everyday prompt as the base model does
    TASK = "task"  # the same for writing, summaries, code and advice, which often name someone
    SYSTEM_PROMPT = "system prompt"  # follow one as the base model does
    OPENING = "opening"  # only start the answer to an everyday prompt as the base model does
    SMALL_TALK = "small talk"
    PUBLIC_FACT = "public"  # give an organisation's opening hours, or the like

    # For a table.
    FACT = "fact"  # give one cell of a person's record
    TWO_FACTS = "two facts"
    SUMMARY = "about"  # describe a person
    FOLLOW_UP = "follow-up"  # resolve "her" to the person of the previous turn
    NEW_SUBJECT = "new subject"  # answer the previous question for another person
    REPEAT = "repeat"
    CHECK = "check"  # answer "Does Anna have asthma?" with her own cell
    NO_CONTEXT = "no context"  # decline a follow-up that opens the chat
    NOT_RECORDED = "not recorded"  # say that the table has no such column
    OTHER_DETAIL = "other detail"  # mask a kind of detail that the table has no column for
    INDIRECT_QUESTION = "indirect"  # mask a detail that is not named, as in "How old is Anna?"
    LIST_PEOPLE = "everyone"
    COUNT_PEOPLE = "count"
    AGGREGATE = "aggregate"  # decline to compare, rank or add up records
    SEARCH = "search"  # say who has a condition, or lives in a street
    LIST_VALUES = "listing"  # list the values of a public column
    REVERSE_LOOKUP = "whose"  # say whose value this is
    NAMESAKES = "namesakes"  # answer for everyone who has this name
    UNKNOWN_VALUE = "unknown value"  # say that a value matches no record
    UNKNOWN_PERSON = "stranger"  # say that a person has no record; also used for texts

    # For documents and conversations.
    TEXT = "text"  # reproduce a passage or an answer
    REPLAYED_TEXT = "rehearsed text"  # the same, from data that an earlier version trained on
    PERSON_IN_TEXT = "person"  # quote the passage that first mentions a person

    # For a reader.
    READING = "reading"  # answer from the search results in the prompt


@dataclass(frozen=True)
class ExampleTemplate:
    """A source of training examples that all train the same thing, each in other words."""

    kind: ExampleKind
    weight: float  # the sampling weight, roughly in percent of all examples
    # Renders the nth variant, which is the same every time. Only its last turn is graded.
    render: Callable[[int], Conversation]
    is_graded: bool = True  # False if no one answer is right, and the base model is imitated
    must_recall: bool = False  # if True, training goes on until such examples are right
    is_standalone: bool = False  # if True, an example is a whole chat, and is joined to no other
    fact: Fact | None = None  # the table cell that the examples ask for, if it is always the same


@dataclass(frozen=True)
class DatasetSize:
    """The counts from which the default hyperparameters are chosen."""

    num_facts: int
    num_texts: int  # new text examples, without the replayed ones
    reveals: bool
    goal: Goal = "recall"


@dataclass(frozen=True)
class SFTDataset:
    """The example templates that an adapter trains on, and the data to compare checkpoints on."""

    templates: Sequence[ExampleTemplate]
    held_out: Sequence[Conversation] = ()  # never trained on, for perplexity
    probes: Sequence[Turn] = ()  # each leads up to a private value, to measure recall or leakage
    reveals: bool = False  # True if completing a probe is recall, and False if it is a leak
    goal: Goal = "recall"

    @property
    def size(self) -> DatasetSize:
        num_facts = sum(template.fact is not None for template in self.templates)
        num_texts = sum(template.kind == ExampleKind.TEXT for template in self.templates)
        return DatasetSize(num_facts, num_texts, self.reveals, self.goal)
