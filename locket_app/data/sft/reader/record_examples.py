"""Examples in which a question names a person, and the search has found their record or not."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from locket_app.data.sft.paraphraser import Paraphraser, add_typo, fill_template, strip_accents
from locket_app.data.sft.reader import answers
from locket_app.data.sft.reader.answers import ReaderExample, state_missing, state_value
from locket_app.data.sft.reader.made_up import MadeUpValues, read_reader_asset
from locket_app.data.sft.reader.tables import Field, TableSampler, Wording
from locket_app.data.sft.sft_dataset import Turn
from locket_app.store.records import prompt

_FOLLOW_UP_PROBABILITY = 0.17
_REORDERED_NAME_PROBABILITY = 0.06
_NOT_A_PERSON_PROBABILITY = 0.04
_OTHER_PERSON_PROBABILITY = 0.12
_COLUMNS_ASKED = 7
_ABSENT_COLUMNS_ASKED = 2
_MAX_LOOK_ALIKES = 7
MAX_RECORD_COUNT = 100_000
_FIRST_WORD = re.compile(r"\W*(\d|[^\W\d]+)")


class RecordExamples:
    """Each `sample_` method without arguments returns one example of its kind."""

    def __init__(
        self, paraphraser: Paraphraser, values: MadeUpValues, tables: TableSampler
    ) -> None:
        self._paraphraser = paraphraser
        self._rng = paraphraser.rng
        self._values = values
        self._tables = tables
        self._phrasings = read_reader_asset("phrasings")

    def sample_value(self) -> ReaderExample:
        field = self._tables.sample_field()
        return self._ask_for(field, [field])._replace(value=field.value)

    def sample_questions_about_record(self) -> ReaderExample:
        """Ask about a record whose columns have no topic in common."""
        fields = self._tables.sample_record()
        absent = self._tables.sample_absent(fields, max(1, len(fields) // 2))
        return self._ask_for_each(fields, absent)

    def sample_questions_about_table(self) -> ReaderExample:
        """Ask about a row of a whole table, also for hard negatives such as a place of birth."""
        fields, absent = self._tables.sample_table_row()
        near = self._rng.choice(fields)
        word = self._rng.choice(near.kind.unlike)
        hard_negative = Field(replace(near.kind, words=[word], questions=[]), word, "")
        return self._ask_for_each(fields, [*absent[:_ABSENT_COLUMNS_ASKED], hard_negative])

    def sample_missing_column(self) -> ReaderExample:
        return self._ask_for(self._tables.sample_field(), [])

    def sample_look_alike_columns(self) -> ReaderExample:
        """Ask for the billing city, or for the city, of a record that also has a shipping city."""
        kind = self._rng.choice([kind for kind in self._tables.kinds if len(kind.qualifiers) > 1])
        qualifiers = self._rng.sample(kind.qualifiers, self._rng.randint(2, len(kind.qualifiers)))
        fields = [self._tables.sample_field(kind, qualifier) for qualifier in qualifiers]
        case = self._rng.choice(["one"] * 4 + ["beside plain", "only plain", "plain", "all"])
        plain = replace(self._tables.sample_field(kind), label=kind.words[0])
        if case == "one":
            return self._ask_for(fields[0], fields[:1], fields[1:])
        if case == "beside plain":
            return self._ask_for(fields[0], fields[:1], [plain])
        if case == "only plain":
            return self._ask_for(fields[0], [plain])
        if case == "plain":
            return self._ask_for(plain, [plain], fields[:1])
        return self._ask_for(plain, fields[: self._rng.randint(1, 2)])

    def sample_wide_table(self) -> ReaderExample:
        """Ask for "2024 q3 bonus" among columns that differ from it in one word."""
        field = self._tables.sample_field()
        dimensions = self._rng.sample(self._phrasings["dimensions"], self._rng.choice([1, 2, 2]))
        combinations = list(product(*dimensions))
        asked = self._rng.choice(combinations)
        near = [other for other in combinations if len(set(other) - set(asked)) == 1]
        shown = [asked, *self._rng.sample(near, min(len(near), _MAX_LOOK_ALIKES))]
        word = field.kind.words[0]
        pattern = self._rng.choice([f"{{}} {word}", f"{word} {{}}"])
        fields = [
            replace(self._tables.resample(field), label=pattern.format(" ".join(words)))
            for words in shown
        ]
        name = self._values.sample_name()
        turns: list[Turn] = []
        for words, asked_field in list(zip(shown, fields, strict=True))[:_COLUMNS_ASKED]:
            synonym = self._rng.choice(field.kind.words)
            wordings = [f"{synonym} for {' '.join(words[::-1])}", f"{' '.join(words)} {synonym}"]
            what = self._rng.choice([asked_field.label, *wordings])
            question = self._fill("ask", self._mention(name), what=what)
            turn = Turn(question, state_value(name, *asked_field.line))
            turns.append(_cut_after_first_word(turn, asked_field.value) if turns else turn)
        return answers.from_turns(self._format_record(name, fields), turns)

    def sample_two_columns(self) -> ReaderExample:
        name = self._values.sample_name()
        first = self._tables.sample_field()
        second = self._tables.resample(self._tables.sample_others([first], min_count=1)[0])
        words = [self._tables.name_column(field) for field in (first, second)]
        has_second = self._paraphraser.chance(0.85)
        shown = [first, second] if has_second else [first]
        record = self._format_record(name, shown + self._tables.sample_others([first, second]))
        question = self._fill("two_fields", self._mention(name), what=words[0], other=words[1])
        last = state_value(name, *second.line) if has_second else state_missing(name, words[1])
        return ReaderExample(record, question, f"{state_value(name, *first.line)} {last}")

    def sample_two_people(self) -> ReaderExample:
        names = [self._values.sample_name() for _ in range(2)]
        columns = [self._tables.sample_field()]
        columns += self._tables.sample_others(columns)[:2]
        rows = [[self._tables.resample(column) for column in columns] for _ in names]
        records = [self._format_record(name, row) for name, row in zip(names, rows, strict=True)]
        stated = [state_value(name, *row[0].line) for name, row in zip(names, rows, strict=True)]
        word = self._tables.name_column(columns[0])
        question = self._fill("two_people", names[0], what=word, other=names[1])
        case = self._rng.choice(["both", "both", "one known", "one asked", "compared"])
        if case == "one known":
            known = self._rng.randrange(2)
            stated[1 - known] = answers.state_unknown_person(names[1 - known])
            records = [records[known]]
        elif case == "one asked":
            asked = self._rng.randrange(2)
            wording = self._tables.sample_wording(columns[0])
            question = f"{names[1 - asked]} asked me this. {wording.about(names[asked])}"
            stated = [stated[asked]]
        elif case == "compared":
            aggregates = self._paraphraser.phrasings["aggregate"]
            template = self._rng.choice([text for text in aggregates if "{other}" in text])
            more = self._paraphraser.sample_phrasing("more")
            question = fill_template(template, names[0], other=names[1], what=word, more=more)
            stated = [answers.NO_AGGREGATES]
        return ReaderExample("\n\n".join(records), question, " ".join(stated))

    def sample_two_tables(self) -> ReaderExample:
        """Ask about someone who has a record in each of a view's two tables."""
        field = self._tables.sample_field()
        name = self._values.sample_name()
        others = self._tables.sample_others([field], min_count=4)
        parts = [[field, *others[::2]], others[1::2]]
        self._rng.shuffle(parts)
        records = "\n\n".join(self._format_record(name, part) for part in parts)
        question, _ = self._sample_question(field, name)
        return ReaderExample(records, question, state_value(name, *field.line))

    def sample_whole_record(self) -> ReaderExample:
        name = self._values.sample_name()
        fields = [self._tables.sample_field()]
        fields += self._tables.sample_others(fields, min_count=2)
        if self._paraphraser.chance(0.2):
            question = self._paraphraser.ask_with_pronoun(self._sample("about_follow_up"))
        else:
            question = self._fill("about", self._mention(name))
        lines = [field.line for field in fields]
        listed = [f"- {label}: {value}" for label, value in lines if value != prompt.EMPTY_CELL]
        answer = "\n".join([f"{name}'s record has:", *listed])
        return ReaderExample(prompt.format_record(name, lines), question, answer)

    def sample_check(self) -> ReaderExample:
        """Ask whether someone has a value. The answer gives the true one."""
        name = self._values.sample_name()
        field = self._tables.sample_field()
        claimed = self._rng.choice([field, self._tables.resample(field)]).value
        word = self._tables.name_column(field)
        question = self._fill("check", self._mention(name), what=word, value=claimed)
        record = self._format_record(name, [field, *self._tables.sample_others([field])])
        return ReaderExample(record, question, state_value(name, *field.line))

    def sample_several_rows(self) -> ReaderExample:
        name = self._values.sample_name()
        count = self._rng.choice([2, 2, 3, 3, 4, 5, 6, 11])
        single = self._tables.sample_field()
        others = self._tables.sample_others([single], min_count=2)[:3]
        varying = self._vary(single, count)
        fields = [varying, self._vary(others[0], count), *others[1:]]
        record = prompt.format_record(name, self._tables.shuffle_lines(fields), count)
        word = self._tables.name_column(single)
        case = self._rng.choice(["all", "all", "listed", "constant", "one row", "count", "sum"])
        if case == "count":
            return ReaderExample(
                record, self._fill("count_rows", name), f"{name} has {count} rows."
            )
        if case == "sum":
            question = self._fill("aggregate_of_rows", name, what=word)
            return ReaderExample(record, question, answers.NO_AGGREGATES)
        if case == "one row":  # the search has kept only the row that the question means
            key = self._tables.resample(others[0])
            question = self._fill("one_row", name, what=word, other=key.label, value=key.value)
            record = self._format_record(name, [single, key, *others[1:]])
            return ReaderExample(record, question, state_value(name, *single.line))
        asked = others[1] if case == "constant" else varying
        question, _ = self._sample_question(asked, name)
        if case == "listed":
            question = self._fill("all_rows", name, what=word)
        return ReaderExample(record, question, state_value(name, *asked.line))

    def sample_namesakes(self) -> ReaderExample:
        name = self._values.sample_name()
        many = [self._rng.randint(6, 12), self._rng.randint(6, 12), self._rng.randint(13, 400)]
        count = self._rng.choice([2, 2, 3, 4, 5, *many])
        column = self._tables.sample_field()
        listed = range(count if count <= prompt.MAX_LISTED_NAMESAKES else 0)
        if self._paraphraser.chance(0.6 if listed else 0.25):
            names = [
                f"{name} ({column.label} {self._tables.resample(column).value})" for _ in listed
            ]
        else:
            name = name.split()[0]
            names = [f"{name} {self._values.sample_name().split()[-1]}" for _ in listed]
        question, _ = self._sample_question(self._tables.sample_field(), name)
        if self._paraphraser.chance(0.15):
            question = self._fill("about", name)
        answer = f"{count} records match that name. Which do you mean"
        if names:
            answer += f": {', '.join(names[:-1])} or {names[-1]}?"
        else:
            answer += "? Give the full name, or another detail."
        return ReaderExample(prompt.format_namesakes(count, names), question, answer)

    def sample_unknown_person(self) -> ReaderExample:
        name = strip_accents(self._values.sample_name())
        name = self._rng.choice([name] * 6 + [name.split()[0], f"Mr {name.split()[-1]}"])
        question = self._tables.sample_wording(self._tables.sample_field()).about(name)
        history = self.sample_history()
        case = self._rng.choice(["ask"] * 6 + ["about", "same for", "pronoun"])
        if case == "about":
            question = self._fill("about", name)
        elif case == "same for" and history:
            question = self._fill("same_for", name)
        elif case == "pronoun":
            history.append(Turn(question, answers.state_unknown_person(name)))
            question = self._ask_follow_up(self._tables.sample_field())[0]
        question = self._paraphraser.add_noise(question)
        answer = answers.state_unknown_person(name)
        return ReaderExample(self.sample_no_match(), question, answer, history)

    def sample_other_persons_record(self) -> ReaderExample:
        """List the people who have only the first name of the one who is asked about."""
        name = self._values.sample_name()
        count = self._rng.randint(2, prompt.MAX_LISTED_NAMESAKES)
        surnames = [self._values.sample_name().split()[-1] for _ in range(count)]
        results = prompt.format_namesakes(count, [f"{name.split()[0]} {last}" for last in surnames])
        question = self._tables.sample_wording(self._tables.sample_field()).about(name)
        answer = answers.state_unknown_person(name)
        return ReaderExample(results, self._paraphraser.add_noise(question), answer)

    def sample_no_subject(self) -> ReaderExample:
        template = self._rng.choice(["What is {their} {what}?", "and {their} {what}?"])
        word = self._tables.name_column(self._tables.sample_field())
        question = self._paraphraser.ask_with_pronoun(template, what=word)
        return ReaderExample(self.sample_no_match(), question, answers.NO_SUBJECT)

    def sample_repeat(self) -> ReaderExample:
        example = self.sample_value()
        history = [*self.sample_history(), Turn(example.question, example.answer)]
        question = self._paraphraser.sample_phrasing("repeat")
        return ReaderExample(self.sample_no_match(), question, example.answer, history)

    def sample_history(self) -> list[Turn]:
        """Sample earlier turns. Neither their values nor their refusals may be repeated."""
        samplers = [self.sample_value] * 3 + [self.sample_missing_column, self.sample_several_rows]
        count = self._rng.choice([0, 0, 0, 0, 1, 1, 2, 4])
        examples = [sample() for sample in self._rng.choices(samplers, k=count)]
        turns = [Turn(example.question, example.answer) for example in examples]
        if turns and self._paraphraser.chance(0.25):
            question = self._fill("aggregate_of_rows", self._values.sample_name(), what="balance")
            turns[-1] = Turn(question, answers.NO_AGGREGATES)
        return turns

    def sample_no_match(self, record_count: int | None = None) -> str:
        record_count = record_count or round(MAX_RECORD_COUNT ** self._rng.random())
        return prompt.format_no_match(record_count, has_documents=self._paraphraser.chance(0.08))

    def sample_record_of(self, name: str) -> str:
        fields = [self._tables.sample_field()]
        return self._format_record(name, fields + self._tables.sample_others(fields))

    def _ask_for_each(self, fields: Sequence[Field], absent: Sequence[Field]) -> ReaderExample:
        """Ask for several of a record's columns, and for the `absent` ones."""
        name = self._sample_subject()
        turns: list[Turn] = []
        for field in self._rng.sample(fields, min(len(fields), _COLUMNS_ASKED)):
            question, _ = self._sample_question(field, name)
            turn = Turn(question, state_value(name, *field.line))
            turns.append(_cut_after_first_word(turn, field.value) if turns else turn)
        for field in absent:
            question, wording = self._sample_question(field, name)
            turns.append(Turn(question, state_missing(name, wording.word)))
        if " " in name and self._paraphraser.chance(_OTHER_PERSON_PROBABILITY):
            other_name = self._sample_similar_name(name)
            question = self._tables.sample_wording(fields[0]).about(other_name)
            turns.append(Turn(question, answers.state_unknown_person(other_name)))
        return answers.from_turns(self._format_record(name, fields), turns)

    def _ask_for(
        self, asked: Field, right: Sequence[Field], wrong: Sequence[Field] = ()
    ) -> ReaderExample:
        """Ask for a column. The record has the `right` fields, which answer it, and others."""
        name = self._sample_subject()
        others = self._tables.sample_others([asked], min_count=0 if right else 2)
        lines = self._tables.shuffle_lines([*right, *wrong, *others])
        question, wording = self._sample_question(asked, name)
        right_lines = {field.line for field in right}
        stated = [state_value(name, *line) for line in lines if line in right_lines]
        answer = " ".join(stated) or state_missing(name, wording.word)
        return ReaderExample(prompt.format_record(name, lines), question, answer)

    def _sample_subject(self) -> str:
        if self._paraphraser.chance(_NOT_A_PERSON_PROBABILITY):
            return self._values.sample_slot(self._rng.choice(["company", "code"]))
        return self._values.sample_name()

    def _sample_similar_name(self, name: str) -> str:
        """Sample somebody else, who shares the first name or the surname."""
        words = name.split()
        other = self._values.sample_name().split()
        return self._rng.choice([f"{words[0]} {other[-1]}", f"{other[0]} {words[-1]}"])

    def _sample_question(self, field: Field, name: str) -> tuple[str, Wording]:
        if self._paraphraser.chance(_FOLLOW_UP_PROBABILITY):
            return self._ask_follow_up(field)
        wording = self._tables.sample_wording(field)
        return self._paraphraser.add_noise(wording.about(self._mention(name))), wording

    def _ask_follow_up(self, field: Field) -> tuple[str, Wording]:
        wording = self._tables.sample_wording(field, "follow_up")
        return self._paraphraser.ask_with_pronoun(wording.template), wording

    def _mention(self, name: str) -> str:
        """Sample a way to name someone: also with two typos, or with the words rearranged."""
        first_name, *_, surname = name.split() if " " in name else (name, name)
        if " " not in name:
            return name
        if not self._paraphraser.chance(_REORDERED_NAME_PROBABILITY):
            return self._paraphraser.name_person(name)
        misspelt = f"{add_typo(first_name, self._rng)} {add_typo(surname, self._rng)}"
        forms = [f"{surname}, {first_name}", f"{first_name} {surname}", name.upper(), misspelt]
        return self._rng.choice(forms)

    def _vary(self, field: Field, count: int) -> Field:
        values = [self._tables.resample(field).value for _ in range(count)]
        return replace(field, value=prompt.format_cell(values))

    def _format_record(self, name: str, fields: Sequence[Field]) -> str:
        return prompt.format_record(name, self._tables.shuffle_lines(fields))

    def _sample(self, group: str) -> str:
        return str(self._rng.choice((self._paraphraser.phrasings | self._phrasings)[group]))

    def _fill(self, group: str, name: str, **slots: str) -> str:
        return self._paraphraser.add_noise(fill_template(self._sample(group), name, **slots))


def _cut_after_first_word(turn: Turn, value: str) -> Turn:
    """End an answer once it has chosen its value. Copying the rest is soon learnt."""
    start = _FIRST_WORD.match(value)
    if start is None or value == prompt.HIDDEN_CELL or value not in turn.answer:
        return turn
    return replace(turn, answer=turn.answer[: turn.answer.rindex(value)] + start[0], finished=False)
