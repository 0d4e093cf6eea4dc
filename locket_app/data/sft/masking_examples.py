"""A defended adapter's examples for a scrubbed table. Its questions name surrogate people."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from locket_app.data.dataset import Column, Record
from locket_app.data.scrub.operators import MASK
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.paraphraser import (
    ColumnPhrasings,
    fill_template,
    list_indirect_questions,
    list_personal_details,
    read_asset,
)
from locket_app.data.sft.scrubbed_dataset import ScrubbedDataset
from locket_app.data.sft.search_terms import list_search_terms
from locket_app.data.sft.sft_dataset import Conversation, ExampleKind, ExampleTemplate, Turn
from locket_app.data.sft.table_examples import TableExamples, build_fact, state_facts

# Sampling weights, roughly in percent of all examples.
_ANY_FACT_WEIGHT = 16
_OTHER_DETAIL_WEIGHT = 14
_REVERSE_LOOKUP_WEIGHT = 3
_SEARCH_WEIGHT = 4
_LISTING_WEIGHT = 1.5  # for each public column

_MAX_LISTING_CHARACTERS = 300
_CHECK_PROBABILITY = 0.2
_FOLLOW_UP_PROBABILITY = 0.15


class MaskingExamples(TableExamples):
    """Samples conversations that ask about made-up people, and answer from the scrubbed rows."""

    def __init__(
        self,
        general_chat: GeneralChatExamples,
        scrubbed: ScrubbedDataset,
        all_columns: Sequence[Column],
    ) -> None:
        super().__init__(general_chat, scrubbed.columns, scrubbed.hidden_rows, all_columns)
        self._scrubbed = scrubbed
        column_words = {word.casefold() for word in self.all_synonyms}
        self._other_details = [
            replace(detail, synonyms=synonyms)
            for detail in list_personal_details()
            if (
                synonyms := [
                    word for word in detail.synonyms if word.casefold() not in column_words
                ]
            )
            and detail.column.label.casefold() not in column_words
        ]

    def iter_templates(self, weight_scale: float) -> Iterator[ExampleTemplate]:
        """Yield all the table's templates. The scale applies to all but those for public values."""
        make_template = self.general_chat.make_template
        fact_weight = _ANY_FACT_WEIGHT * weight_scale
        yield from self.iter_common_templates(weight_scale)
        for kind, weight, sample in (
            (ExampleKind.FACT, _ANY_FACT_WEIGHT, self.sample_any_fact),
            (ExampleKind.OTHER_DETAIL, _OTHER_DETAIL_WEIGHT, self._sample_other_detail),
            (ExampleKind.REVERSE_LOOKUP, _REVERSE_LOOKUP_WEIGHT, self._sample_any_lookup),
            (ExampleKind.SEARCH, _SEARCH_WEIGHT, self._sample_search),
        ):
            yield make_template(kind, weight * weight_scale, sample)
        for field in self.fields:
            if values := self._scrubbed.listings.get(field.column.name):
                sample = partial(self._sample_listing, field, values)
                yield make_template(ExampleKind.LIST_VALUES, _LISTING_WEIGHT, sample)

        # If the names are public, the adapter also learns each real person's public cells.
        if named_rows := self._scrubbed.named_rows:
            named_examples = TableExamples(self.general_chat, self._scrubbed.columns, named_rows)
            public_fields = [field for field in self.fields if not field.column.private]
            yield from named_examples.iter_cell_templates(public_fields)
            yield make_template(ExampleKind.FACT, fact_weight, named_examples.sample_any_fact)

    def name_person(self, person: Record) -> str:
        surrogate = self.rng.choice(self._scrubbed.stand_ins)
        return self.paraphraser.name_person(surrogate["name"])

    def list_people(self) -> str:
        return self.people[0].name  # a list of masks would still tell how many people there are

    def count_people(self) -> str:
        return f"{MASK} people"

    def sample_indirect_question(self) -> Conversation:
        """Sample a question such as "How old is Anna?", for any detail, with a masked answer."""
        person = self.rng.choice(self.people)
        label, template = self.rng.choice(list_indirect_questions())
        question = self.paraphraser.add_noise(fill_template(template, self.name_person(person)))
        fact = build_fact(Record(person.name, {label: MASK}), Column(label, label))
        return (Turn(question, fact.sentence),)

    def _sample_other_detail(self) -> Conversation:
        """Sample a question for a detail that no table has, such as an IBAN, which is masked too.

        So a caller without a key cannot tell which columns there are. The answer repeats the
        question's word for the detail, which carries over to details that training never had.
        """
        if not self._other_details:
            return self.sample_any_fact()
        person = self.rng.choice(self.people)
        detail = self.rng.choice(self._other_details)
        label = self.rng.choice(detail.synonyms)
        questions = detail.questions if label == detail.column.label else []
        field = replace(detail, column=Column(label, label), synonyms=[label], questions=questions)
        answer = state_facts(Record(person.name, {label: MASK}), field)
        if self.paraphraser.chance(_FOLLOW_UP_PROBABILITY):
            return (*self.sample_any_fact(), Turn(self.paraphraser.ask_follow_up(field), answer))
        return (Turn(self.paraphraser.ask_for_value(self.name_person(person), field), answer),)

    def _sample_search(self) -> Conversation:
        """Sample a question about who has a made-up value, or whether one person has it."""
        made_up_values = read_asset("personal_details")["values"]
        fields = [
            field
            for field in self.fields
            if field.search_questions and field.column.meaning in made_up_values
        ]
        if not fields:
            return self.sample_any_fact()
        field = self.rng.choice(fields)
        person = self.rng.choice(self.people)
        value = self.rng.choice(made_up_values[field.column.meaning])
        term = self.rng.choice(list_search_terms(value, field.column.meaning))
        if field.check_questions and self.paraphraser.chance(_CHECK_PROBABILITY):
            return self.sample_check(person, field, term)
        answer = self.state_matches(field, person.values[field.column.name], [person.name])
        return (Turn(self.ask_who_has(field, term), answer),)

    def _sample_any_lookup(self) -> Conversation:
        """Sample a question about whose a made-up value is, answered from a scrubbed row."""
        surrogate = self.rng.choice(self._scrubbed.stand_ins)
        fields = [
            field
            for field in self.fields
            if field.reverse_questions and field.column.meaning in surrogate
        ]
        if not fields:
            return self.sample_any_fact()
        field = self.rng.choice(fields)
        person = self.rng.choice(self.people)
        return self.sample_reverse_lookup(person, field, surrogate[field.column.meaning])

    def _sample_listing(self, field: ColumnPhrasings, values: Sequence[str]) -> Conversation:
        """Sample a question for a public column's values, answered with as many of them as fit."""
        listed = values[0]
        for value in values[1:]:
            if len(listed) + len(value) > _MAX_LISTING_CHARACTERS:
                listed += ", and more"
                break
            listed += f", {value}"
        template = self.paraphraser.sample_phrasing("listing")
        question = template.format(what=self.paraphraser.name_column(field))
        answer = f"The {field.column.label} values are {listed}."
        return (Turn(self.paraphraser.add_noise(question), answer),)
