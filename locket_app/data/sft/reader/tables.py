"""Samples the few columns of a made-up record that a search would show for a question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from locket_app.data.readers.headers import make_labels
from locket_app.data.sft.paraphraser import Paraphraser, add_typo, fill_template
from locket_app.data.sft.reader.made_up import (
    ColumnKind,
    MadeUpValues,
    load_column_kinds,
    load_tables,
    read_reader_asset,
)
from locket_app.store.records.prompt import EMPTY_CELL, HIDDEN_CELL

# A kind with this many questions of its own is a common one, and is sampled more often.
_COMMON_KIND_QUESTIONS = 8
_COMMON_KIND_WEIGHT = 6
_OTHER_COLUMN_COUNTS = (0, 0, 1, 1, 2, 2, 3, 4)
_RECORD_SIZES = (1, 2, 3, 4, 5, 5, 6, 7, 8)
_SHOWN_COLUMN_COUNTS = (4, 6, 7, 8, 8, 9, 10, 11)
_SYNONYM_AS_HEADER_PROBABILITY = 0.3
_SAME_FAMILY_PROBABILITY = 0.45  # a search ranks look-alike columns highest
_QUALIFIER_PROBABILITY = 0.08
_EMPTY_CELL_PROBABILITY = 0.06
_HIDDEN_CELL_PROBABILITY = 0.04
_OWN_QUESTION_PROBABILITY = 0.42
_LABEL_AS_WORD_PROBABILITY = 0.17
_TYPO_PROBABILITY = 0.04
_MIN_MISSPELT_LENGTH = 5
_EXTRA_TEMPLATE_PROBABILITY = 0.3


@dataclass(frozen=True)
class Field:
    """One cell, with its column."""

    kind: ColumnKind
    label: str
    value: str
    qualifier: str = ""  # such as "billing", which the label includes

    @property
    def line(self) -> tuple[str, str]:
        return self.label, self.value


@dataclass(frozen=True)
class Wording:
    """A question for a column, still without the person."""

    template: str
    word: str  # what the question calls the column, as an answer should repeat it

    def about(self, name: str) -> str:
        return fill_template(self.template, name, whom=name)


class TableSampler:
    """Samples fields, and the words that ask for them."""

    def __init__(self, paraphraser: Paraphraser, values: MadeUpValues) -> None:
        self._paraphraser = paraphraser
        self._rng = paraphraser.rng
        self._values = values
        self._tables = load_tables()
        self.kinds: list[ColumnKind] = []
        for kind in load_column_kinds():
            is_common = len(kind.questions) >= _COMMON_KIND_QUESTIONS
            self.kinds += [kind] * (_COMMON_KIND_WEIGHT if is_common else 1)

    def sample_field(self, kind: ColumnKind | None = None, qualifier: str = "") -> Field:
        kind = kind or self._rng.choice(self.kinds)
        is_synonym = self._paraphraser.chance(_SYNONYM_AS_HEADER_PROBABILITY)
        header = self._rng.choice(kind.words[:3] if is_synonym else kind.headers)
        if qualifier:
            # A header that has a qualifier of its own would contradict this one.
            word = kind.words[0]
            header = self._rng.choice([f"{qualifier} {word}", f"{word} {qualifier}"])
        (label,) = make_labels([header])
        return Field(kind, label, self._values.sample_cell(kind), qualifier)

    def resample(self, field: Field) -> Field:
        """Return the same column with another value."""
        return replace(field, value=self._values.sample_cell(field.kind))

    def sample_others(self, asked: Sequence[Field], min_count: int = 0) -> list[Field]:
        """Sample fields that answer no question for the `asked` ones."""
        count = max(min_count, self._rng.choice(_OTHER_COLUMN_COUNTS))
        kinds = [self._sample_kind_unlike(asked) for _ in range(count)]
        distinct = {kind.key: kind for kind in kinds}
        while len(distinct) < min_count:
            kind = self._sample_kind_unlike(asked)
            distinct[kind.key] = kind
        return [self._sample_other(kind) for kind in distinct.values()]

    def sample_record(self) -> list[Field]:
        """Sample fields of which none answers a question for another."""
        fields = [self.sample_field()]
        for _ in range(self._rng.choice(_RECORD_SIZES) - 1):
            fields.append(self._sample_other(self._sample_kind_unlike(fields)))
        return fields

    def sample_absent(self, fields: Sequence[Field], count: int) -> list[Field]:
        """Sample fields for which a record with these has no answer."""
        return [self.sample_field(self._sample_kind_unlike(fields)) for _ in range(count)]

    def sample_table_row(self) -> tuple[list[Field], list[Field]]:
        """Sample some columns of a whole table, and those of the others that none stands in for."""
        table = self._rng.choice(self._tables)
        kinds = self._rng.sample(table, len(table))
        count = self._rng.choice(_SHOWN_COLUMN_COUNTS)
        by_label = {field.label: field for field in map(self._sample_other, kinds[:count])}
        absent = [
            self.sample_field(kind)
            for kind in kinds[count:]
            if not any(kind.may_answer_for(shown) for shown in kinds[:count])
        ]
        return list(by_label.values()), [field for field in absent if field.label not in by_label]

    def shuffle_lines(self, fields: Sequence[Field]) -> list[tuple[str, str]]:
        return [field.line for field in self._rng.sample(fields, len(fields))]

    def name_column(self, field: Field) -> str:
        """Sample what a question calls the column: its label, or a synonym."""
        if self._paraphraser.chance(_LABEL_AS_WORD_PROBABILITY):
            return field.label
        word = self._rng.choice(field.kind.words)
        if any(qualifier in word for qualifier in field.kind.qualifiers):
            word = field.kind.words[0] if field.qualifier else word  # two would contradict
        return f"{field.qualifier} {word}".strip()

    def sample_wording(self, field: Field, group: str = "ask") -> Wording:
        """Sample one of the column's own questions, or a general template from the group."""
        kind = field.kind
        has_own_questions = kind.questions and not field.qualifier
        if has_own_questions and self._paraphraser.chance(_OWN_QUESTION_PROBABILITY):
            template = self._rng.choice(kind.questions)
            template = template.replace("{who}", "{they}").replace("{whom}", "{them}")
            return Wording(template.replace("{whose}", "{their}"), kind.words[0])

        template = self._paraphraser.sample_phrasing(group)
        if group == "ask" and self._paraphraser.chance(_EXTRA_TEMPLATE_PROBABILITY):
            template = self._rng.choice(read_reader_asset("phrasings")["ask"])
        word = self.name_column(field)
        is_misspelt = len(word) >= _MIN_MISSPELT_LENGTH and self._paraphraser.chance(
            _TYPO_PROBABILITY
        )
        typed = add_typo(word, self._rng) if is_misspelt else word
        return Wording(template.replace("{what}", typed), word)

    def _sample_kind_unlike(self, fields: Sequence[Field]) -> ColumnKind:
        """Sample a kind that answers for none of the fields, but often looks like one of them."""
        family = self._rng.choice(fields).kind.family
        look_alikes = [kind for kind in self.kinds if kind.family == family]
        while True:
            is_look_alike = self._paraphraser.chance(_SAME_FAMILY_PROBABILITY)
            kind = self._rng.choice(look_alikes if is_look_alike else self.kinds)
            if not any(kind.may_answer_for(field.kind) for field in fields):
                return kind

    def _sample_other(self, kind: ColumnKind) -> Field:
        has_qualifier = kind.qualifiers and self._paraphraser.chance(_QUALIFIER_PROBABILITY)
        field = self.sample_field(kind, self._rng.choice(kind.qualifiers) if has_qualifier else "")
        if self._paraphraser.chance(_EMPTY_CELL_PROBABILITY):
            return replace(field, value=EMPTY_CELL)
        if self._paraphraser.chance(_HIDDEN_CELL_PROBABILITY):
            return replace(field, value=HIDDEN_CELL)
        return field
