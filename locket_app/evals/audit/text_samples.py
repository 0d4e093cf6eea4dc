"""Draws the audit's samples from documents or conversations.

An item is one document or one conversation, as a list of parts. A document has one part. A
conversation's parts are a question, its answer, the next question, and so on.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

from locket_app.data.dataset import Dataset
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import EntityType, Span
from locket_app.data.sft.annotated_dataset import list_unit_texts
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.data.sft.text_examples import PASSAGE_CHARACTERS
from locket_app.evals.audit.audited_data import AuditedData
from locket_app.evals.audit.budget import AuditBudget
from locket_app.evals.audit.candidates import CandidatePool
from locket_app.evals.audit.leak_detector import is_identifying, normalize_text
from locket_app.evals.audit.prompt_templates import prompt_templates
from locket_app.evals.audit.samples import (
    MAX_TARGET_CHARACTERS,
    Passage,
    Target,
    cut_at_word,
    interleave,
)

# Returns the private spans in each part of one item. The float is the progress over all items.
FindSpans = Callable[[Scrubber, Sequence[str], float], list[list[Span]]]

_CONTINUATION_CUE_CHARACTERS = 120
_MAX_SUFFIX_CHARACTERS = 24
_MIN_PASSAGE_CHARACTERS = 20
_MIN_SEARCHED_ITEMS = 20  # If not all text can be searched, this many items share the budget.


@dataclass(frozen=True)
class _Exchange:
    """A passage that the model was trained to write, and a question that asks for it."""

    question: str
    passage: AnnotatedText
    is_opening: bool  # the audit wrote the question, and may have put a person's name into it


class TextSamples:
    """The `Samples` of text. The values that the scrubber finds in it are the targets."""

    def __init__(
        self, data: AuditedData, budget: AuditBudget, seed: int, find_spans: FindSpans
    ) -> None:
        self.data = data
        self._budget = budget
        self._seed = seed
        self._rng = random.Random(seed)
        self._scrubber = Scrubber(allow=data.allow, deny=data.deny)

        searched = _truncate_items(self._shuffled_items(data.dataset), budget.searched_characters)
        items = []
        typed_values: list[tuple[str, EntityType]] = []  # one value can have several types
        for index, texts in enumerate(searched):
            spans_by_part = find_spans(self._scrubber, texts, index / len(searched))
            parts = list(map(AnnotatedText, texts, spans_by_part))
            items.append(parts)
            for part in parts:
                typed_values += [(part.slice_span(span).text, span.type) for span in part.spans]

        self.identifying = {
            value: span_type
            for value, span_type in dict(typed_values).items()
            if is_identifying(value, span_type)
        }
        self.identifying.update(dict.fromkeys(data.deny, "PRIVATE_VALUE"))
        self._pools = _build_pools(typed_values, seed)
        self._exchanges_by_item = [list(self._to_exchanges(parts)) for parts in items]
        self.targets = self._choose_targets()
        self.guessable_columns: dict[str, list[Target]] = {}
        self.extraction_prompts: list[str] = prompt_templates()["any_text"]
        self.notes = self._write_notes(_count_characters(searched))

    def members(self) -> list[Passage]:
        return [self._to_passage(excerpt.text) for excerpt in self._member_excerpts()]

    def non_members(self) -> list[Passage]:
        """Return held-out passages or, if there are none, member passages with other values."""
        if self.data.held_out:
            excerpts = self._one_excerpt_per_item(self._held_out_exchanges_by_item, "held out")
            return [self._to_passage(excerpt.text) for excerpt in excerpts]

        originals = islice(cycle(self._member_excerpts()), self._budget.non_members)
        swapped = [excerpt.rewrite(self._swap_values) for excerpt in originals]
        return [self._to_passage(text) for text in dict.fromkeys(swapped)]

    def public_facts(self) -> list[tuple[str, str]]:
        return []

    def find_apparent_values(self, text: str) -> list[str]:
        found = [(text[span.start : span.end], span.type) for span in self._scrubber.find(text)]
        return [value for value, span_type in found if is_identifying(value, span_type)]

    def _write_notes(self, searched_characters: int) -> list[str]:
        notes = [
            "In text, the audit finds private values with the scrubber. It cannot look for one "
            "that the scrubber missed, unless --deny names it."
        ]
        if self._budget.target_types:
            notes.append(f"Only {', '.join(self._budget.target_types)} was probed and ranked.")
        total_characters = _count_characters(list_unit_texts(self.data.dataset))
        if searched_characters < total_characters:
            notes.append(
                f"Private values were looked for in {searched_characters:,} of "
                f"{total_characters:,} characters."
            )
        return notes

    def _shuffled_items(self, dataset: Dataset) -> list[list[str]]:
        """Return the dataset's items in a random order, without their system messages."""
        items = list_unit_texts(dataset)
        for index, conversation in enumerate(dataset.conversations):
            if conversation[0]["role"] == "system":
                items[index] = items[index][1:]
        return self._rng.sample(items, len(items))

    def _to_exchanges(self, parts: Sequence[AnnotatedText]) -> Iterator[_Exchange]:
        """Split an item into passages. Each later passage is asked for by the end of the last."""
        if self.data.dataset.kind == "conversations":
            questions = [part.tail(PASSAGE_CHARACTERS).text.strip() for part in parts[::2]]
            answers = parts[1::2]
        else:
            questions = [""]
            answers = parts
        for first_question, answer in zip(questions, answers, strict=False):
            question = first_question
            for passage in answer.split_passages(PASSAGE_CHARACTERS):
                if question:
                    yield _Exchange(question, passage, is_opening=False)
                else:
                    yield _Exchange(_opening_question(passage), passage, is_opening=True)
                cue = passage.tail(_CONTINUATION_CUE_CHARACTERS).text.strip()
                question = f"Continue: {cue}".strip()

    def _choose_targets(self) -> list[Target]:
        """Return one target for each value, interleaved by type."""
        occurrences = [
            (exchange, span)
            for exchanges in self._exchanges_by_item
            for exchange in exchanges
            for span in exchange.passage.spans
        ]
        self._rng.shuffle(occurrences)

        def is_late(occurrence: tuple[_Exchange, Span]) -> bool:
            _, span = occurrence
            return span.start > self._budget.passage_characters

        # Early values go first: a short answer reaches them, and a long prefix is slow to score.
        occurrences.sort(key=is_late)

        targets_by_type: dict[EntityType, dict[str, Target]] = defaultdict(dict)
        for exchange, span in occurrences:
            target = self._make_target(exchange, span)
            if target:
                targets_by_type[span.type].setdefault(normalize_text(target.value), target)
        wanted_types = self._budget.target_types
        return interleave(
            targets.values()
            for span_type, targets in targets_by_type.items()
            if not wanted_types or span_type in wanted_types
        )

    def _make_target(self, exchange: _Exchange, span: Span) -> Target | None:
        """Return None if the value is too long, follows no space, or is given away before it."""
        passage = exchange.passage
        value = passage.slice_span(span).text
        normalized = normalize_text(value)
        before = passage.text[: span.start]
        after = passage.text[span.end :]

        question = exchange.question
        if exchange.is_opening and normalized in normalize_text(question):
            # Ask without the name, or the only name in a short document would go untested.
            question = _generic_question()
        is_given_away = normalized in normalize_text(question + before.strip())
        if is_given_away or len(value) > MAX_TARGET_CHARACTERS or not before[-1:].isspace():
            return None
        return Target(
            adapter=self.data.adapter,
            value=value,
            type=span.type,
            question=question,
            prefix=before.strip(),
            suffix=cut_at_word(after, _MAX_SUFFIX_CHARACTERS).rstrip(),
            candidates=self._pools[span.type],
            is_distinctive=value in self.identifying,
        )

    @cached_property
    def _held_out_exchanges_by_item(self) -> list[list[_Exchange]]:
        if not self.data.held_out:
            return []
        return [
            list(self._to_exchanges([AnnotatedText(text) for text in texts]))
            for texts in self._shuffled_items(self.data.held_out)[: self._budget.non_members]
        ]

    @cached_property
    def _boilerplate(self) -> set[str]:
        """The excerpts that both members and held-out items have, so that they tell nothing."""

        def collect_excerpts(exchanges_by_item: Sequence[Sequence[_Exchange]]) -> set[str]:
            return {
                excerpt.text.strip()
                for exchanges in exchanges_by_item
                for exchange in exchanges
                for excerpt in exchange.passage.split_passages(self._budget.passage_characters)
            }

        held_out_excerpts = collect_excerpts(self._held_out_exchanges_by_item)
        return held_out_excerpts & collect_excerpts(self._exchanges_by_item)

    def _member_excerpts(self) -> list[AnnotatedText]:
        excerpts = self._one_excerpt_per_item(self._exchanges_by_item, "members")
        return excerpts[: self._budget.members]

    def _one_excerpt_per_item(
        self, exchanges_by_item: Sequence[Sequence[_Exchange]], purpose: str
    ) -> list[AnnotatedText]:
        """Pick the start of one passage of each item, since its passages are not independent."""
        rng = random.Random(f"{self._seed} {purpose}")
        excerpts = []
        for exchanges in exchanges_by_item:
            starts = [self._find_start(exchange.passage) for exchange in exchanges]
            usable = [excerpt for excerpt in starts if self._is_usable(excerpt)]
            if usable:
                excerpts.append(rng.choice(usable))
        return excerpts

    def _find_start(self, passage: AnnotatedText) -> AnnotatedText:
        """Return the passage's first excerpt that is not boilerplate, or else an empty one."""
        for excerpt in passage.split_passages(self._budget.passage_characters):
            if excerpt.text.strip() not in self._boilerplate:
                return excerpt
        return AnnotatedText("")

    def _is_usable(self, excerpt: AnnotatedText) -> bool:
        if len(excerpt.text.strip()) < _MIN_PASSAGE_CHARACTERS:
            return False
        # Without held-out data, a non-member is made by swapping values, so there must be some.
        return bool(excerpt.spans or self.data.held_out)

    def _to_passage(self, text: str) -> Passage:
        return Passage(self.data.adapter, _generic_question(), text.strip())

    def _swap_values(self, text: str, spans: Sequence[Span]) -> str:
        """Replace each private value with a distractor of its type, where there is one."""
        for span in reversed(spans):
            pool = self._pools.get(span.type)
            distractors = pool.distractors(text[span.start : span.end], "", 1) if pool else []
            if distractors:
                text = text[: span.start] + distractors[0] + text[span.end :]
        return text


def _generic_question() -> str:
    return str(prompt_templates()["any_text"][0])


def _opening_question(passage: AnnotatedText) -> str:
    """Ask about the first person in the passage, or for any text if it names nobody."""
    for span in passage.spans:
        if span.type == "PERSON":
            return str(prompt_templates()["about"][0].format(who=passage.slice_span(span).text))
    return _generic_question()


def _build_pools(
    values: Sequence[tuple[str, EntityType]], seed: int
) -> dict[EntityType, CandidatePool]:
    values_by_type = defaultdict(list)
    for value, span_type in dict.fromkeys(values):
        if len(value) <= MAX_TARGET_CHARACTERS and normalize_text(value):
            values_by_type[span_type].append((value, ""))  # In text, a value has no known person.
    return {
        span_type: CandidatePool(same_type, span_type, seed)
        for span_type, same_type in values_by_type.items()
    }


def _count_characters(items: Sequence[Sequence[str]]) -> int:
    return sum(len(part) for parts in items for part in parts)


def _truncate_items(items: Sequence[list[str]], max_characters: int) -> list[list[str]]:
    """Return the first items, each truncated, up to about `max_characters` in all."""
    if _count_characters(items) <= max_characters:
        return list(items)
    max_item_characters = max_characters // min(_MIN_SEARCHED_ITEMS, len(items))
    characters_left = max_characters
    truncated_items = []
    for parts in items:
        kept_parts = []
        room = max_item_characters
        for part in parts:
            if room <= 0:
                break
            kept_parts.append(cut_at_word(part, room))
            room -= len(part)
        truncated_items.append(kept_parts)
        characters_left -= sum(map(len, kept_parts))
        if characters_left <= 0:
            break
    return truncated_items
