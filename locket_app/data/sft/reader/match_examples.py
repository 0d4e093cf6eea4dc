"""Examples in which a question gives a value, and asks who has it or how many do."""

import re
from collections.abc import Sequence

from locket_app.data.sft.paraphraser import Paraphraser
from locket_app.data.sft.reader import answers
from locket_app.data.sft.reader.answers import ReaderExample, end_sentence, state_value
from locket_app.data.sft.reader.made_up import MadeUpValues, read_reader_asset
from locket_app.data.sft.reader.record_examples import MAX_RECORD_COUNT, RecordExamples
from locket_app.data.sft.reader.tables import Field, TableSampler
from locket_app.data.sft.sft_dataset import Turn
from locket_app.store.records import prompt

_MAX_MATCHES = 5_000
_IDENTIFIER = re.compile(r".*(@|\d.*\d.*\d.*\d).*")


class MatchExamples:
    """Each `sample_` method without arguments returns one example of its kind."""

    def __init__(
        self,
        paraphraser: Paraphraser,
        values: MadeUpValues,
        tables: TableSampler,
        records: RecordExamples,
    ) -> None:
        self._paraphraser = paraphraser
        self._rng = paraphraser.rng
        self._values = values
        self._tables = tables
        self._records = records
        self._phrasings = read_reader_asset("phrasings")

    def sample_whose(self) -> ReaderExample:
        field = self._sample_identifier()
        typed = self._rng.choice([field.value, field.value, re.sub(r"[ ().-]", "", field.value)])
        question = self._fill("whose", what=self._tables.name_column(field), value=typed)
        if self._paraphraser.chance(0.25):
            return self._decline(question, answers.NO_MATCH)
        names = self._sample_names(self._rng.choice([1] * 9 + [2]))
        results = self.format_results([field], len(names), names)
        return ReaderExample(results, question, _describe_matches([field], len(names), names))

    def sample_by_value(self) -> ReaderExample:
        """Ask for one column of whoever has a value in another."""
        known = self._sample_identifier()
        asked = self._tables.resample(self._tables.sample_others([known], min_count=1)[0])
        word = self._tables.name_column(asked)
        other = self._tables.name_column(known)
        question = self._fill("by_value", what=word, other=other, value=known.value)
        (name,) = self._sample_names(1)
        if self._paraphraser.chance(0.15):
            return self._decline(question, answers.NO_MATCH)
        has_column = self._paraphraser.chance(0.8)
        fields = [known, *self._tables.sample_others([known, asked])[:3], *[asked] * has_column]
        record = prompt.format_record(name, self._tables.shuffle_lines(fields))
        results = f"{prompt.format_matches([known.line], 1, [name])}\n\n{record}"
        answer = state_value(name, *asked.line) if has_column else answers.state_missing(name, word)
        return ReaderExample(results, question, answer)

    def sample_who_or_how_many(self) -> ReaderExample:
        fields = [self.sample_category() for _ in range(self._rng.choice([1] * 6 + [2]))]
        group = self._rng.choice(["who", "how_many"])
        question = self._ask_with_conditions(group, fields)
        if self._paraphraser.chance(0.17):
            return self._decline(question, answers.NO_MATCH)
        count = self._rng.choice(
            [self._rng.randint(1, 9), round(_MAX_MATCHES ** self._rng.random())]
        )
        names = self._sample_names(count)
        # The search leaves the names out if it sees that only a count is wanted.
        shown = [] if group == "how_many" and count > 1 and self._paraphraser.chance(0.7) else names
        counted = _describe_matches(fields, count, names if count == 1 else [])
        answer = _describe_matches(fields, count, names) if group == "who" else counted
        # Beside each other, a count and a sum show what sets them apart.
        turns = [
            Turn(question, answer),
            Turn(self._ask_with_conditions("how_many", fields), counted),
        ]
        if len(fields) == 1 and self._paraphraser.chance(0.4):
            aggregate = self._ask_with_conditions("aggregate_of_matches", fields)
            turns.append(Turn(aggregate, answers.NO_AGGREGATES))
        return answers.from_turns(self.format_results(fields, count, shown), turns)

    def sample_value_that_is_a_name(self) -> ReaderExample:
        """Ask for Ann's manager, or whose manager Ann is, when the search has found both."""
        kinds = [kind for kind in self._tables.kinds if kind.values == ["{{name}}"]]
        field = self._tables.sample_field(self._rng.choice(kinds))
        own = self._tables.resample(field)
        names = self._sample_names(self._rng.randint(2, 5))
        lines = self._tables.shuffle_lines([own, *self._tables.sample_others([own])[:3]])
        matches = prompt.format_matches([field.line], len(names), names)
        results = f"{matches}\n\n{prompt.format_record(field.value, lines)}"
        if self._paraphraser.chance(0.5):
            question = self._tables.sample_wording(own).about(field.value)
            return ReaderExample(results, question, state_value(field.value, *own.line))
        question = self._ask_with_conditions("who", [field])
        return ReaderExample(results, question, _describe_matches([field], len(names), names))

    def sample_total(self) -> ReaderExample:
        count = round(MAX_RECORD_COUNT ** self._rng.random()) + 1
        group = self._rng.choice(["count", "count", "everyone"])
        question = self._paraphraser.sample_phrasing(group).format(people=self._sample("people"))
        answer = f"There are {count:,} records."
        if group == "everyone":
            answer += " Ask me about a person, or who has a given value."
        results = self._records.sample_no_match(count)
        return ReaderExample(results, self._paraphraser.add_noise(question), answer)

    def sample_aggregate(self) -> ReaderExample:
        """Ask for a sum, a ranking or a comparison, which a search cannot give."""
        sample = self._paraphraser.sample_phrasing
        general = self._paraphraser.phrasings["aggregate"]
        templates = [text for text in general if "{who" not in text]
        question = self._rng.choice(templates + self._phrasings["aggregate"]).format(
            people=self._sample("people"),
            person=self._rng.choice(["person", "customer", "employee", "patient", "client"]),
            what=self._tables.name_column(self._tables.sample_field()),
            number=self._rng.randint(18, 90),
            **{word: sample(word) for word in ("most", "more", "extreme")},
        )
        return self._decline(self._paraphraser.add_noise(question), answers.NO_AGGREGATES)

    def sample_category(self) -> Field:
        """Sample a field whose value many people may share."""
        kinds = [kind for kind in self._tables.kinds if kind.search]
        return self._tables.sample_field(self._rng.choice(kinds))

    def format_results(self, fields: Sequence[Field], count: int, names: Sequence[str]) -> str:
        """Format the matches as the search does, which adds the record if there is only one."""
        results = prompt.format_matches([field.line for field in fields], count, names)
        if count > 1:
            return results
        lines = self._tables.shuffle_lines([*fields, *self._tables.sample_others(fields)[:3]])
        return f"{results}\n\n{prompt.format_record(names[0], lines)}"

    def _sample_identifier(self) -> Field:
        while True:
            field = self._tables.sample_field()
            if _IDENTIFIER.fullmatch(field.value):
                return field

    def _sample_names(self, count: int) -> list[str]:
        return [self._values.sample_name() for _ in range(min(count, prompt.MAX_LISTED_MATCHES))]

    def _ask_with_conditions(self, group: str, fields: Sequence[Field]) -> str:
        conditions = []
        for field in fields:
            template = self._rng.choice([self._sample("conditions"), *field.kind.search])
            word = self._tables.name_column(field)
            conditions.append(template.format(what=word, value=field.value))
        templates = self._phrasings[group]
        if len(fields) > 1:
            templates = [template for template in templates if "{condition}" in template]
        question = self._rng.choice(templates).format(
            people=self._sample("people"),
            condition=" and ".join(conditions),
            what=self._tables.name_column(fields[0]),
            value=fields[0].value,
            other=self._tables.name_column(self._tables.sample_field()),
        )
        return self._paraphraser.add_noise(question)

    def _decline(self, question: str, answer: str) -> ReaderExample:
        history = self._records.sample_history()
        return ReaderExample(self._records.sample_no_match(), question, answer, history)

    def _sample(self, group: str) -> str:
        return str(self._rng.choice(self._phrasings[group]))

    def _fill(self, group: str, **slots: str) -> str:
        return self._paraphraser.add_noise(self._sample(group).format(**slots))


def _describe_matches(fields: Sequence[Field], count: int, names: Sequence[str]) -> str:
    conditions = prompt.format_conditions([field.line for field in fields])
    if count == 1:
        return end_sentence(f"1 record matches: {names[0]} has the {conditions}")
    sentence = f"{count:,} records have the {conditions}"
    if names:
        sentence += f"{':' if count == len(names) else ', including'} {', '.join(names)}"
    return end_sentence(sentence)
