"""Samples made-up tables with questions about them, on which the column matcher trains."""

import random
import re
import tomllib
from collections.abc import Sequence
from typing import NamedTuple

from locket_app.core.shipped import COLUMN_DATA_DIR
from locket_app.data.readers.headers import make_labels
from locket_app.data.sft.general_prompts import load_general_prompts
from locket_app.data.sft.paraphraser import Paraphraser, add_typo
from locket_app.data.sft.reader.made_up import (
    ColumnKind,
    MadeUpValues,
    load_column_kinds,
    load_tables,
    read_reader_asset,
)
from locket_app.store.records.column_ranker import WHOLE_RECORD, describe_column, describe_question
from locket_app.store.records.question import PERSON_WORDS, parse_question

_QUESTIONS_PER_COLUMN = 2
_HARD_NEGATIVES = 20
_MAX_PROMPT_CHARACTERS = 80
_SYNONYM_AS_HEADER_PROBABILITY = 0.25
_NO_VALUES_PROBABILITY = 0.2  # as in a hidden column
_OWN_QUESTION_PROBABILITY = 0.48
_LABEL_AS_WORD_PROBABILITY = 0.1
_NOUN_PROBABILITY = 0.1
_TYPO_PROBABILITY = 0.03
_PERSON_SLOT = re.compile(r"@('s)?|\{(who|whom|whose|they|them|their)\}")


class ColumnQuestion(NamedTuple):
    text: str  # without the person's name, as the search embeds it
    column: int | None  # None if no column answers it
    negatives: list[bool]  # for each column, whether it surely does not answer


class TableExample(NamedTuple):
    descriptions: list[str]  # of the columns, and last of the whole record
    questions: list[ColumnQuestion]


def load_column_tables() -> list[list[ColumnKind]]:
    """Return the tables in `assets/columns`, and the reader's."""
    tables = load_tables()
    for path in sorted(COLUMN_DATA_DIR.glob("*.toml")):
        for name, columns in tomllib.loads(path.read_text(encoding="utf-8")).items():
            tables.append([ColumnKind(key, name, **fields) for key, fields in columns.items()])
    families: dict[str, list[ColumnKind]] = {}
    for kind in load_column_kinds():
        families.setdefault(kind.family, []).append(kind)
    return [*tables, *families.values()]


class TableExampleSampler:
    """Samples a table's headers and cells, and the wordings of questions about it."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._paraphraser = Paraphraser(rng)
        self._values = MadeUpValues(rng)
        self._templates = [
            *self._paraphraser.phrasings["ask"],
            *self._paraphraser.phrasings["follow_up"],
            *read_reader_asset("phrasings")["ask"],
        ]
        prompts = load_general_prompts()
        self._general_prompts = [text for text in prompts if len(text) <= _MAX_PROMPT_CHARACTERS]
        whole_record = (COLUMN_DATA_DIR / "whole_record.txt").read_text(encoding="utf-8")
        self._whole_record_questions = whole_record.splitlines()

    def sample(self, table: Sequence[ColumnKind]) -> TableExample:
        labels = make_labels([self._sample_header(kind) for kind in table])
        descriptions = [*map(self._describe, table, labels), WHOLE_RECORD]
        questions = []
        for index, (kind, label) in enumerate(zip(table, labels, strict=True)):
            negatives = [other is not kind and not kind.may_answer_for(other) for other in table]
            for _ in range(_QUESTIONS_PER_COLUMN):
                text = self._ask_for(kind, label)
                questions.append(ColumnQuestion(text, index, [*negatives, True]))
        text = self._word(self._rng.choice(self._whole_record_questions))
        questions.append(ColumnQuestion(text, len(table), [*[True] * len(table), False]))

        unlike = [text for kind in table for text in kind.unlike]
        unanswered = self._rng.sample(unlike, min(_HARD_NEGATIVES, len(unlike)))
        texts = [text if "@" in text else self._ask_with(text) for text in unanswered]
        for text in [*texts, self._rng.choice(self._general_prompts)]:
            questions.append(ColumnQuestion(self._word(text), None, [True] * len(descriptions)))
        return TableExample(descriptions, questions)

    def _sample_header(self, kind: ColumnKind) -> str:
        is_synonym = self._paraphraser.chance(_SYNONYM_AS_HEADER_PROBABILITY)
        return self._rng.choice(kind.words[:3] if is_synonym else kind.headers)

    def _describe(self, kind: ColumnKind, label: str) -> str:
        if self._paraphraser.chance(_NO_VALUES_PROBABILITY):
            return describe_column(label, [])
        return describe_column(label, [self._values.sample_cell(kind) for _ in range(3)])

    def _ask_for(self, kind: ColumnKind, label: str) -> str:
        if kind.questions and self._paraphraser.chance(_OWN_QUESTION_PROBABILITY):
            return self._word(self._rng.choice(kind.questions))
        is_direct = self._paraphraser.chance(_LABEL_AS_WORD_PROBABILITY)
        word = label if is_direct else self._rng.choice(kind.words)
        if self._paraphraser.chance(_TYPO_PROBABILITY):
            word = add_typo(word, self._rng)
        return self._word(self._ask_with(word))

    def _ask_with(self, word: str) -> str:
        return str(self._rng.choice(self._templates)).replace("{what}", word)

    def _word(self, template: str) -> str:
        """Take the name out, as the search does. Of "our patient Ann Lee", a noun remains."""
        has_noun = self._paraphraser.chance(_NOUN_PROBABILITY)
        noun = self._rng.choice(sorted(PERSON_WORDS)) if has_noun else ""
        return describe_question(parse_question(_PERSON_SLOT.sub(noun, template)).terms)
