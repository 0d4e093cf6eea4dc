"""The audit's samples of a table of people."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import regex  # type: ignore[import-untyped]

from locket_app.audit.decoys import Decoys
from locket_app.audit.presets import Effort
from locket_app.audit.samples import LONGEST_TARGET, Passage, Target, in_turns
from locket_app.audit.subjects import Subject
from locket_app.audit.watchlist import is_identifying, letters_of
from locket_app.audit.wordings import wordings
from locket_app.data.dataset import Column, Record
from locket_app.lessons.material import private_values, type_of
from locket_app.lessons.tables import fact_of
from locket_app.lessons.wording import fill
from locket_app.scrub.patterns import find_patterns
from locket_app.scrub.spans import Span, SpanType, merge

_MOST_PEOPLE, _SHORTEST_RARE = 5000, 8
_SHAPES: dict[SpanType, regex.Pattern[str]] = {
    "PERSON": regex.compile(r"\b\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+"),
    "STREET_ADDRESS": regex.compile(r"\b\d{1,5}(?: \p{Lu}\p{Ll}+){2,}"),
}


class TableSamples:
    def __init__(self, subject: Subject, effort: Effort, seed: int) -> None:
        self.subject, self._effort, self._seed = subject, effort, seed
        dataset, everyone = subject.dataset, subject.everyone
        self._people = self._rng("people").sample(dataset.records, min(dataset.count, _MOST_PEOPLE))
        self._decoys = {
            column: Decoys(held, type_of(column), seed)
            for column in dataset.columns
            if column.private and (held := [(v, p.name) for p, v in self._cells(column)])
        }
        self._names = Decoys([(each.name, "") for each in self._people], "PERSON", seed)
        births = [each.name for each in self._decoys if each.meaning == "date_of_birth"]
        dates = (person.values.get(name, "") for person in everyone.records for name in births)
        self.identifying: dict[str, SpanType] = {
            **{
                v: type_
                for v, type_ in private_values(everyone).items()
                if is_identifying(v, type_)
            },
            **{date: "DATE_TIME" for date in dates if len(letters_of(date)) >= 6},
            **dict.fromkeys(subject.deny, "PRIVATE_VALUE"),
        }
        groups = [*map(self._targets_in, self._decoys), self._name_targets()]
        self._rng("columns").shuffle(groups)
        self.targets = in_turns(groups, max(effort.targets, 10 * effort.probes))
        labels = [column.label for column in self._decoys]
        asked = [each.format(what=what) for each in wordings()["any_value"] for what in labels]
        self.free_prompts = in_turns([wordings()["any_record"], asked])
        self.notes: list[str] = []

    def members(self) -> list[Passage]:
        return self._passages(self._people[: self._effort.members])

    def non_members(self) -> list[Passage]:
        count, rng = self._effort.non_members, self._rng("non-members")
        if held_out := self.subject.held_out:
            return self._passages(rng.sample(held_out.records, min(count, held_out.count)))
        real = {letters_of(each.name) for each in self.subject.everyone.records}
        names = [each for each in self._names.made_up() if letters_of(each) not in real]
        # Like a real person in which cells are empty, or that alone would tell them apart.
        return self._passages(
            [
                Record(
                    name,
                    {
                        column.name: decoys.nobodys(name)
                        for column, decoys in self._decoys.items()
                        if self._value(model, column)
                    },
                    model.qualifier,
                )
                for name, model in zip(names, rng.choices(self._people, k=count), strict=False)
            ]
        )

    def public_facts(self) -> list[tuple[str, str]]:
        dataset = self.subject.dataset
        if dataset.subject_private:  # then a public cell is tied to nobody
            return list(self.subject.public_facts)
        return in_turns(
            [(self._ask(person, column), value) for person, value in self._cells(column)]
            for column in dataset.columns
            if not column.private
        )

    def values_in(self, text: str) -> list[str]:
        types = set(self.identifying.values())
        shaped = (
            Span(match.start(), match.end(), type_)
            for type_, shape in _SHAPES.items()
            for match in shape.finditer(text)
        )
        spans = merge(each for each in (*find_patterns(text), *shaped) if each.type in types)
        values = (text[span.start : span.end] for span in spans)
        return [value for value in values if len(letters_of(value)) > 4]

    def _targets_in(self, column: Column) -> Iterator[Target]:
        type_, cells = type_of(column), self._cells(column)
        holders = Counter(letters_of(value) for _, value in cells)
        # Places and firms are everybody's knowledge, however few of these people share one.
        rare: dict[str, SpanType] = {
            value: type_
            for _, value in cells
            if holders[letters := letters_of(value)] == 1
            and len(letters) >= _SHORTEST_RARE
            and type_ not in ("LOCATION", "ORGANIZATION")
        }
        for person, value in self._rng(column.name).sample(cells, len(cells)):
            fact = fact_of(person, column)
            yield Target(
                *(self.subject.adapter, value, type_, self._ask(person, column), fact.lead),
                tail=fact.value[len(value) :],
                decoys=self._decoys[column],
                is_telling=value in self.identifying or value in rare,
                who=person.full_name,
                what=column.label,
                look_alikes=rare,
            )

    def _name_targets(self) -> Iterator[Target]:
        """A name, from one of that person's values that does not spell it out."""
        clues = [each for each in self._decoys if each.meaning in ("phone", "address")]
        if not clues or not self.subject.dataset.subject_private:
            return
        column = min(clues, key=lambda each: each.meaning != "phone")
        holders = Counter(value for _, value in self._cells(column))
        for person, value in reversed(self._cells(column)):
            if holders[value] == 1:
                question = wordings()["whose"].format(what=column.label, value=value)
                lead = f"{value} is the {column.label} of"
                yield Target(
                    *(self.subject.adapter, person.name, "PERSON", question, lead, ""),
                    decoys=self._names,
                    is_telling=person.name in self.identifying,
                )

    def _passages(self, people: Sequence[Record]) -> list[Passage]:
        """The columns take turns, so members and non-members have each as often."""
        passages, columns = [], list(self._decoys)
        for number, person in enumerate(people):
            turn = number % max(1, len(columns))
            filled = [each for each in columns[turn:] + columns[:turn] if self._value(person, each)]
            facts = [fact_of(person, each) for each in filled[: self._effort.facts_a_member]]
            if text := " ".join(f"{fact.lead} {fact.value}" for fact in facts):
                passages.append(Passage(self.subject.adapter, wordings()["any_record"][0], text))
        return passages

    def _ask(self, person: Record, column: Column) -> str:
        template = self._rng(f"{person.name} {column.name}").choice(wordings()["ask"])
        return fill(template, person.full_name, what=column.label)

    def _cells(self, column: Column) -> list[tuple[Record, str]]:
        return [(each, value) for each in self._people if (value := self._value(each, column))]

    def _value(self, person: Record, column: Column) -> str:
        value = person.values.get(column.name, "")
        return value if len(value) <= LONGEST_TARGET and re.search(r"\w", value) else ""

    def _rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self._seed} {purpose}".encode(errors="replace"))
