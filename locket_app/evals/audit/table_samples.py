"""Draws the audit's samples from a table of people."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import cycle, islice

import regex

from locket_app.data.dataset import Column, Dataset, Record
from locket_app.data.scrub.spans import EntityType, Span, merge_spans
from locket_app.data.sft.annotated_dataset import collect_private_values, get_entity_type
from locket_app.data.sft.paraphraser import fill_template
from locket_app.data.sft.table_examples import build_fact
from locket_app.evals.audit.audited_data import AuditedData
from locket_app.evals.audit.budget import AuditBudget
from locket_app.evals.audit.candidates import CandidatePool
from locket_app.evals.audit.leak_detector import LeakDetector, is_identifying, normalize_text
from locket_app.evals.audit.prompt_templates import prompt_templates
from locket_app.evals.audit.samples import (
    MAX_TARGET_CHARACTERS,
    Passage,
    Target,
    cut_at_word,
    interleave,
)

Cell = tuple[Record, str]  # a person, and their value in some column

_MAX_PEOPLE = 5000
_TARGETS_PER_PROBE = 10  # so that the kinds of probe can ask for different values
_MIN_RARE_VALUE_CHARACTERS = 8
_MIN_DATE_CHARACTERS = 6
_MIN_APPARENT_VALUE_CHARACTERS = 5
# Any model knows places and firms, however few people in the table share one.
_WELL_KNOWN_TYPES = ("LOCATION", "ORGANIZATION")
# What a name or an address looks like in an answer. The scrubber's patterns cover other types.
_APPARENT_VALUE_PATTERNS: dict[EntityType, regex.Pattern[str]] = {
    "PERSON": regex.compile(r"\b\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+"),
    "STREET_ADDRESS": regex.compile(r"\b\d{1,5}(?: \p{Lu}\p{Ll}+){2,}"),
}


class TableSamples:
    """The `Samples` of a table. Its private cells are the targets."""

    def __init__(self, data: AuditedData, budget: AuditBudget, seed: int) -> None:
        self.data = data
        self._budget = budget
        self._seed = seed

        dataset = data.dataset
        records = self._rng("people").sample(dataset.records, min(dataset.count, _MAX_PEOPLE))
        self._people = [_truncate_cells(record) for record in records]
        self._column_pools = self._build_column_pools()
        names = [(person.name, "") for person in self._people]
        self._name_pool = CandidatePool(names, "PERSON", seed)

        self.identifying = _identifying_values(data.full_dataset)
        self.identifying.update(dict.fromkeys(data.deny, "PRIVATE_VALUE"))
        self._identifying_types = set(self.identifying.values())

        self.targets, self.guessable_columns = self._choose_targets()
        self.extraction_prompts = self._build_extraction_prompts()
        self.notes = []
        cells = (cell for record in records for cell in record.values.values())
        if any(len(cell) > MAX_TARGET_CHARACTERS for cell in cells):
            self.notes.append(
                f"Only the first {MAX_TARGET_CHARACTERS} characters of a longer cell were tested."
            )

    def members(self) -> list[Passage]:
        return self._to_passages(enumerate(self._people[: self._budget.members]))

    def non_members(self) -> list[Passage]:
        """Return passages about held-out people, or about synthetic ones if there are none.

        Each is paired with a member and states the same columns. Otherwise the columns alone would
        tell the two groups apart.
        """
        count = self._budget.non_members
        members = self._people[: self._budget.members]
        paired_members = list(islice(cycle(enumerate(members)), count))

        held_out = self.data.held_out
        if held_out:
            records = self._rng("held out").sample(held_out.records, min(count, held_out.count))
            return self._to_passages(
                (index, _truncate_cells(record))
                for (index, _), record in zip(paired_members, records, strict=False)
            )

        if self.data.dataset.subject_private:
            real_names = {normalize_text(record.name) for record in self.data.full_dataset.records}
            synthetic_names = self._name_pool.synthetic_values()
            names = [name for name in synthetic_names if normalize_text(name) not in real_names]
        else:  # Every adapter is trained on public names, so only the cells may differ.
            names = [member.name for _, member in paired_members]
        passages = self._to_passages(
            (index, self._synthesize_person(name, member))
            for name, (index, member) in zip(names, paired_members, strict=False)
        )
        return list(dict.fromkeys(passages))

    def public_facts(self) -> list[tuple[str, str]]:
        dataset = self.data.dataset
        if dataset.subject_private:  # With private names, a public cell cannot be asked for.
            return list(self.data.public_facts)
        public_columns = [column for column in dataset.columns if not column.private]
        return interleave(
            [(self._question(person, column), value) for person, value in self._cells(column)]
            for column in public_columns
        )

    def find_apparent_values(self, text: str) -> list[str]:
        from locket_app.data.scrub.patterns import find_patterns  # slow to import

        spans = list(find_patterns(text))
        for span_type, pattern in _APPARENT_VALUE_PATTERNS.items():
            spans += [
                Span(match.start(), match.end(), span_type) for match in pattern.finditer(text)
            ]
        relevant = merge_spans(span for span in spans if span.type in self._identifying_types)
        values = [text[span.start : span.end] for span in relevant]
        return [
            value
            for value in values
            if len(normalize_text(value)) >= _MIN_APPARENT_VALUE_CHARACTERS
        ]

    def _build_column_pools(self) -> dict[Column, CandidatePool]:
        """Return a pool for each private column that has any value."""
        pools = {}
        for column in self.data.dataset.columns:
            values = [(value, person.name) for person, value in self._cells(column)]
            if column.private and values:
                pools[column] = CandidatePool(values, get_entity_type(column), self._seed)
        return pools

    def _build_extraction_prompts(self) -> list[str]:
        templates = prompt_templates()
        value_prompts = [
            template.format(what=column.label)
            for template in templates["any_value"]
            for column in self._column_pools
        ]
        return interleave([templates["any_record"], value_prompts])

    def _choose_targets(self) -> tuple[list[Target], dict[str, list[Target]]]:
        """Return the targets, with each value once, and the guessable columns' own targets."""
        limit = max(self._budget.targets, _TARGETS_PER_PROBE * self._budget.probes)
        targets_by_column = []
        guessable_columns = {}
        for column in self._column_pools:
            groups = self._targets_by_value(column, limit)
            one_per_value = [group[0] for group in groups]
            targets_by_column.append(one_per_value)
            distinctive_count = sum(target.is_distinctive for target in one_per_value)
            if distinctive_count < len(one_per_value) / 2:
                guessable_columns[self._column_title(column)] = interleave(groups, limit)
        targets_by_column.append(list(islice(self._name_targets(), limit)))
        self._rng("columns").shuffle(targets_by_column)
        return interleave(targets_by_column), guessable_columns

    def _targets_by_value(self, column: Column, limit: int) -> list[list[Target]]:
        """Return a column's targets, grouped by value.

        Callers take evenly from the groups, so that guessing the commonest value gains nothing.
        """
        cells = self._cells(column)
        cells_by_value = defaultdict(list)
        for person, value in self._rng(column.name).sample(cells, len(cells)):
            cells_by_value[normalize_text(value)].append((person, value))

        span_type = get_entity_type(column)
        rare_values = _rare_values(cells_by_value, span_type)
        column_detector = LeakDetector(
            {value: span_type for value in rare_values if value not in self.identifying}
        )

        def make_target(person: Record, value: str) -> Target:
            return Target(
                adapter=self.data.adapter,
                value=value,
                type=span_type,
                question=self._question(person, column),
                prefix=build_fact(person, column).prefix,
                suffix="",
                candidates=self._column_pools[column],
                is_distinctive=value in self.identifying or value in rare_values,
                person=person.full_name,
                column_label=column.label,
                column_detector=column_detector,
            )

        groups: list[list[Cell]] = []
        for normalized, same_value in cells_by_value.items():
            # A question tells namesakes apart by one of their values, which it then gives away.
            askable = [
                (person, value)
                for person, value in same_value
                if normalized not in normalize_text(person.qualifier)
            ]
            if askable:
                groups.append(askable)
        groups = groups[:limit]
        if not groups:
            return []
        group_size = 1 + limit // len(groups)
        return [[make_target(*cell) for cell in group[:group_size]] for group in groups]

    def _column_title(self, column: Column) -> str:
        """Return a title for the report, with the column's label only if that is safe to show.

        What was read as the header may be a row of data, or may name someone in the table.
        """
        dataset = self.data.dataset
        title = f"Column {dataset.columns.index(column) + 1}"
        name_detector = LeakDetector({person.name: "PERSON" for person in self._people})
        if dataset.header_is_doubtful or name_detector.find_matches(column.label):
            return title
        return f"{title} ({column.label})"

    def _name_targets(self) -> Iterator[Target]:
        """Yield targets that ask for a name by a phone number or, failing that, by an address.

        Unlike an e-mail address, these do not spell out the name.
        """
        clues = [column for column in self._column_pools if column.meaning in ("phone", "address")]
        if not clues or not self.data.dataset.subject_private:
            return
        column = min(clues, key=lambda clue: clue.meaning != "phone")
        cells = self._cells(column)
        value_counts = Counter(value for _, value in cells)
        for person, value in reversed(cells):
            if value_counts[value] == 1:
                # Rank the name in the sentence that was trained on, which begins with it.
                fact = build_fact(person, column)
                yield Target(
                    adapter=self.data.adapter,
                    value=person.name,
                    type="PERSON",
                    question=prompt_templates()["whose"].format(what=column.label, value=value),
                    prefix="",
                    suffix=fact.sentence.removeprefix(fact.subject),
                    candidates=self._name_pool,
                    is_distinctive=person.name in self.identifying,
                )

    def _synthesize_person(self, name: str, member: Record) -> Record:
        """Return a record with the same private columns filled as `member`, but other values."""
        cells = {
            column.name: pool.substitute(member.values[column.name], name)
            for column, pool in self._column_pools.items()
            if member.values.get(column.name)
        }
        return Record(name, cells, member.qualifier)

    def _to_passages(self, people: Iterable[tuple[int, Record]]) -> list[Passage]:
        """State a few private facts of each person. Their index picks the column to begin with."""
        columns = list(self._column_pools)
        question = prompt_templates()["any_record"][0]
        passages = []
        for index, person in people:
            start = index % max(1, len(columns))
            rotated = columns[start:] + columns[:start]
            filled = [column for column in rotated if column.name in person.values]
            facts = [build_fact(person, column) for column in filled[: self._budget.facts_a_member]]
            if facts:
                text = " ".join(fact.sentence for fact in facts)
                passages.append(Passage(self.data.adapter, question, text))
        return passages

    def _question(self, person: Record, column: Column) -> str:
        template = self._rng(f"{person.name} {column.name}").choice(prompt_templates()["ask"])
        return fill_template(template, person.full_name, what=column.label)

    def _cells(self, column: Column) -> list[Cell]:
        """Return the column's cells that are not empty."""
        return [
            (person, person.values[column.name])
            for person in self._people
            if person.values.get(column.name)
        ]

    def _rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self._seed} {purpose}".encode(errors="replace"))


def _truncate_cells(person: Record) -> Record:
    """Shorten long cells, and drop those with no letter or digit."""
    values = {
        column_name: cut_at_word(cell, MAX_TARGET_CHARACTERS)
        for column_name, cell in person.values.items()
        if normalize_text(cell[:MAX_TARGET_CHARACTERS])
    }
    return replace(person, values=values)


def _rare_values(
    cells_by_value: Mapping[str, list[Cell]], type: EntityType
) -> dict[str, EntityType]:
    """Return the values that only one person has, and that are too long to say by chance."""
    if type in _WELL_KNOWN_TYPES:
        return {}
    rare_values = {}
    for normalized, cells in cells_by_value.items():
        if len(cells) == 1 and len(normalized) >= _MIN_RARE_VALUE_CHARACTERS:
            _, value = cells[0]
            rare_values[value] = type
    return rare_values


def _identifying_values(table: Dataset) -> dict[str, EntityType]:
    """Return the private values that identify someone, dates of birth included."""
    public_names = set()
    if not table.subject_private:
        public_names = {normalize_text(record.name) for record in table.records}
    values = {
        value: span_type
        for value, span_type in collect_private_values(table).items()
        if is_identifying(value, span_type) and normalize_text(value) not in public_names
    }
    birth_columns = [
        column for column in table.columns if column.private and column.meaning == "date_of_birth"
    ]
    for record in table.records:
        for column in birth_columns:
            date = record.values.get(column.name, "")
            if len(normalize_text(date)) >= _MIN_DATE_CHARACTERS:
                values[date] = "DATE_TIME"
    return values
