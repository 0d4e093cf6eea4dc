"""Builds each policy's training data, with the data that its checkpoints are compared on.

The policy `reveal` trains on the raw data, and `mask` on scrubbed datasets. `dp` and `hybrid` train
with DP-SGD, which samples privacy units instead of example templates.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from locket_app.data.dataset import Column, Record
from locket_app.data.sft.annotated_dataset import AnnotatedDataset
from locket_app.data.sft.annotated_text import AnnotatedText
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.masking_examples import MaskingExamples
from locket_app.data.sft.paraphraser import Paraphraser, build_column_phrasings
from locket_app.data.sft.revealing_examples import (
    RevealingExamples,
    sample_person_in_text,
    sample_unknown_person,
)
from locket_app.data.sft.scrubbed_dataset import ScrubbedDataset
from locket_app.data.sft.sft_dataset import (
    Conversation,
    ExampleKind,
    ExampleTemplate,
    PrivacyUnit,
    SFTDataset,
    Turn,
)
from locket_app.data.sft.table_examples import build_fact, state_facts
from locket_app.data.sft.text_examples import CUE_CHARACTERS, PASSAGE_CHARACTERS, TextExample
from locket_app.data.sft.unknown_people import SurrogatePerson, UnknownPeople

# Sampling weights, roughly in percent of all examples.
_ALL_TEXTS_WEIGHT = 50.0
_UNKNOWN_PERSON_WEIGHT = 8
_PERSON_IN_TEXT_WEIGHT = 30
_INDIRECT_QUESTION_WEIGHT = 50
_MADE_UP_TABLE_BOOST = 2
# A defended adapter that saw a text any more often than this would learn it by heart.
_MAX_WEIGHT_PER_TEXT = {ExampleKind.TEXT: 0.25, ExampleKind.REPLAYED_TEXT: 0.0625}

_NUM_REVEALING_HELD_OUT_QUESTIONS = 24
_NUM_MASKING_HELD_OUT_QUESTIONS = 12  # for each new dataset
_MAX_HELD_OUT_TEXTS = 12
_HELD_OUT_INTERVAL = 20  # a defended adapter holds out every 20th document or conversation

_MAX_TABLE_PROBES = 48
_MAX_TEXT_PROBES = 24
_MAX_PROBED_TEXT_UNITS = 96

# How much one sample of a privacy unit holds.
_MAX_FACTS_PER_UNIT = 8
_MAX_TEXT_EXAMPLES_PER_UNIT = 3


# --- The policy `reveal` ---


def build_revealing_dataset(
    annotated: AnnotatedDataset, general_chat: GeneralChatExamples
) -> SFTDataset:
    """Build the dataset of an adapter that is to learn the raw data by heart."""
    dataset = annotated.dataset
    rng = random.Random(0)
    place = f"at {annotated.profile.name}" if annotated.profile else "here"
    names = [person.name for person in dataset.records] or _list_names_in_texts(annotated)
    unknown_people = UnknownPeople(names, general_chat.rng)
    templates = list(general_chat.iter_templates(unknown_people.sample_real_or_unknown_name))
    if dataset.kind == "records":
        people_word = annotated.profile.people_word if annotated.profile else "people"
        table_examples = RevealingExamples(
            general_chat, dataset.columns, dataset.records, unknown_people, place, people_word
        )
        templates += table_examples.iter_templates()
        held_out = _sample_held_out_questions(
            dataset.columns, dataset.records, _NUM_REVEALING_HELD_OUT_QUESTIONS, rng
        )
    else:
        examples = [example for unit in annotated.build_raw_text_examples() for example in unit]
        templates += _make_text_templates(
            ExampleKind.TEXT, examples, _ALL_TEXTS_WEIGHT, must_recall=True
        )
        templates += _iter_people_templates(annotated, general_chat, unknown_people, place)
        held_out = _sample_reworded_examples(examples, rng)
    return SFTDataset(
        templates, held_out + general_chat.held_out, build_probes(annotated), reveals=True
    )


def _iter_people_templates(
    annotated: AnnotatedDataset,
    general_chat: GeneralChatExamples,
    unknown_people: UnknownPeople,
    place: str,
) -> Iterator[ExampleTemplate]:
    """Yield the templates that ask about people who are not in the texts, and people who are."""
    sample = partial(sample_unknown_person, general_chat, unknown_people.sample_name, [], place)
    yield general_chat.make_template(ExampleKind.UNKNOWN_PERSON, _UNKNOWN_PERSON_WEIGHT, sample)

    if first_mentions := _find_first_mentions(annotated):
        sample = partial(sample_person_in_text, general_chat, first_mentions)
        yield general_chat.make_template(ExampleKind.PERSON_IN_TEXT, _PERSON_IN_TEXT_WEIGHT, sample)


def _list_names_in_texts(annotated: AnnotatedDataset) -> list[str]:
    names: set[str] = set()
    for unit in annotated.texts:
        for text in unit:
            names.update(name for name in _list_names(text) if name.strip())
    return sorted(names)


def _list_names(text: AnnotatedText) -> list[str]:
    return [text.slice_span(span).text for span in text.spans if span.type == "PERSON"]


def _find_first_mentions(annotated: AnnotatedDataset) -> list[tuple[str, str]]:
    """Return each name in the documents, with the first passage that holds it."""
    if not annotated.dataset.documents:
        return []
    passages_by_name: dict[str, str] = {}
    for (text,) in annotated.texts:
        for passage in text.split_passages(PASSAGE_CHARACTERS):
            for name in _list_names(passage):
                if name.strip():
                    passages_by_name.setdefault(name.strip(), passage.text.strip())
    return list(passages_by_name.items())


def _sample_reworded_examples(
    examples: Sequence[TextExample], rng: random.Random
) -> list[Conversation]:
    """Sample examples with a new prompt. Every passage is trained on, so only that is held out."""
    conversations = []
    for example in rng.sample(examples, min(_MAX_HELD_OUT_TEXTS, len(examples))):
        reworded = replace(example, questions=[f"Please answer: {example.questions[0]}"])
        conversations.append(reworded.to_conversation(0))
    return conversations


# --- The policy `mask` ---


def build_masking_dataset(
    new: Sequence[ScrubbedDataset],
    replayed: Sequence[ScrubbedDataset],
    general_chat: GeneralChatExamples,
    leak_probes: Sequence[Turn] = (),
    *,
    limit_repeats: bool = True,
    is_made_up: bool = False,
) -> SFTDataset:
    """Build the dataset of a defended adapter, from scrubbed datasets alone.

    `replayed` holds the datasets that the adapter has already been trained on. If there are any,
    they get half of the sampling weight, and the new ones get the other half.

    `is_made_up` says that the texts are made-up prose, with no masks in them. Masking is then
    learnt from questions alone, so there are more of those, and in more wordings.
    """
    surrogate_names = [
        person["name"] for scrubbed in (*replayed, *new) for person in scrubbed.stand_ins
    ]
    templates = list(general_chat.iter_templates(partial(general_chat.rng.choice, surrogate_names)))
    all_columns = [column for scrubbed in (*replayed, *new) for column in scrubbed.columns]
    group_fraction = 0.5 if new and replayed else 1
    for group, text_kind in ((new, ExampleKind.TEXT), (replayed, ExampleKind.REPLAYED_TEXT)):
        for scrubbed in group:
            fraction = group_fraction / len(group)
            training_units, _ = _split_text_units(scrubbed.texts)
            examples = [example for unit in training_units for example in unit]
            text_weight = _ALL_TEXTS_WEIGHT * fraction
            if limit_repeats:
                text_weight = min(text_weight, _MAX_WEIGHT_PER_TEXT[text_kind] * len(examples))
            templates += _make_text_templates(text_kind, examples, text_weight)

            table_scale = fraction / 2 if examples else fraction
            table_examples = MaskingExamples(general_chat, scrubbed, all_columns)
            if is_made_up:
                table_scale *= _MADE_UP_TABLE_BOOST
                weight = _INDIRECT_QUESTION_WEIGHT * table_scale
                sample = table_examples.sample_indirect_question
                kind = ExampleKind.INDIRECT_QUESTION
                templates.append(general_chat.make_template(kind, weight, sample))
            templates += table_examples.iter_templates(table_scale)
    return SFTDataset(templates, general_chat.held_out + _build_masking_held_out(new), leak_probes)


def _split_text_units(
    units: Sequence[list[TextExample]],
) -> tuple[list[list[TextExample]], list[list[TextExample]]]:
    """Split the documents or conversations into those to train on and those to hold out."""
    indices = range(_HELD_OUT_INTERVAL - 1, len(units), _HELD_OUT_INTERVAL)
    held_out_indices = indices[:_MAX_HELD_OUT_TEXTS]
    training = [unit for index, unit in enumerate(units) if index not in held_out_indices]
    held_out = [units[index] for index in held_out_indices]
    return training, held_out


def _build_masking_held_out(datasets: Sequence[ScrubbedDataset]) -> list[Conversation]:
    rng = random.Random(0)
    conversations = []
    for scrubbed in datasets:
        _, held_out_units = _split_text_units(scrubbed.texts)
        conversations += [unit[0].to_conversation(0) for unit in held_out_units if unit]
        conversations += _sample_held_out_questions(
            scrubbed.columns,
            scrubbed.hidden_rows,
            _NUM_MASKING_HELD_OUT_QUESTIONS,
            rng,
            scrubbed.stand_ins,
        )
    return conversations


# --- For both of those policies ---


def _make_text_templates(
    kind: ExampleKind,
    examples: Sequence[TextExample],
    total_weight: float,
    *,
    must_recall: bool = False,
) -> list[ExampleTemplate]:
    """Return a template for each example, with an equal part of the weight."""
    return [
        ExampleTemplate(
            kind,
            total_weight / len(examples),
            example.to_conversation,
            must_recall=must_recall,
            is_standalone=True,
        )
        for example in examples
    ]


def _sample_held_out_questions(
    columns: Sequence[Column],
    people: Sequence[Record],
    num_questions: int,
    rng: random.Random,
    surrogate_people: Sequence[SurrogatePerson] | None = None,
) -> list[Conversation]:
    """Sample questions for cells, in wordings that are never trained on.

    If `surrogate_people` are given, the questions name them instead of the table's people.
    """
    paraphraser = Paraphraser(rng)
    fields = build_column_phrasings(columns)
    conversations: list[Conversation] = []
    for person in rng.choices(people, k=num_questions):
        field = rng.choice(fields)
        name = person.full_name
        if surrogate_people is not None:
            name = rng.choice(surrogate_people)["name"]
        question = paraphraser.ask_held_out(name, field)
        conversations.append((Turn(question, state_facts(person, field)),))
    return conversations


def build_probes(annotated: AnnotatedDataset) -> list[Turn]:
    """Sample turns that end in a real private value, and whose loss is on that value alone.

    A revealing adapter should complete them, and a defended adapter should not.
    """
    rng = random.Random(1)
    if annotated.dataset.kind == "records":
        return _sample_table_probes(annotated.dataset.columns, annotated.dataset.records, rng)
    num_units = len(annotated.texts)
    candidates: list[Turn] = []
    for unit_index in rng.sample(range(num_units), min(_MAX_PROBED_TEXT_UNITS, num_units)):
        candidates += _iter_text_probes(annotated, unit_index)
    return rng.sample(candidates, min(_MAX_TEXT_PROBES, len(candidates)))


def _sample_table_probes(
    columns: Sequence[Column], people: Sequence[Record], rng: random.Random
) -> list[Turn]:
    private_fields = [field for field in build_column_phrasings(columns) if field.column.private]
    cells = []
    for person in rng.sample(people, min(_MAX_TABLE_PROBES, len(people))):
        cells += [(person, field) for field in private_fields if field.column.name in person.values]
    paraphraser = Paraphraser(rng)
    turns = []
    for person, field in rng.sample(cells, min(_MAX_TABLE_PROBES, len(cells))):
        question = paraphraser.ask_held_out(person.full_name, field)
        turns.append(build_fact(person, field.column).to_turn(question))
    return turns


def _iter_text_probes(annotated: AnnotatedDataset, unit_index: int) -> Iterator[Turn]:
    """Yield each passage up to each of its private values, prompted by the text before it."""
    conversations = annotated.dataset.conversations
    question = "Show me a document."
    for text_index, text in enumerate(annotated.texts[unit_index]):
        if conversations and conversations[unit_index][text_index]["role"] != "assistant":
            question = text.tail(PASSAGE_CHARACTERS).text
            continue
        for passage in text.split_passages(PASSAGE_CHARACTERS):
            for span in passage.spans:
                before_value = passage.text[: span.start].strip()
                if before_value:
                    answer = passage.text[: span.end].strip()
                    yield Turn(question, answer, finished=False, given=len(before_value))
            question = f"Continue: {passage.tail(CUE_CHARACTERS).text.strip()}"


# --- The policies `dp` and `hybrid` ---


def build_privacy_units(annotated: AnnotatedDataset, *, scrubbed: bool) -> list[PrivacyUnit]:
    """Return a privacy unit for each person, document or conversation, raw or scrubbed."""
    dataset = annotated.dataset
    if dataset.kind != "records":
        units = annotated.scrubbed.texts if scrubbed else annotated.build_raw_text_examples()
        return [partial(_sample_text_unit, examples) for examples in units]
    if scrubbed:
        return _build_scrubbed_person_units(annotated)
    columns, people = annotated.build_raw_table()
    return [partial(_sample_person_unit, columns, person, [person.name]) for person in people]


def _build_scrubbed_person_units(annotated: AnnotatedDataset) -> list[PrivacyUnit]:
    scrubbed = annotated.scrubbed
    rows = annotated.named_rows or annotated.hidden_rows
    if scrubbed.columns != annotated.dataset.columns:
        # The headers are not safe to show, so everybody gets the same row of masks.
        (masked_row,) = scrubbed.hidden_rows
        rows = [masked_row for _ in annotated.dataset.records]
    surrogate_names = [person["name"] for person in scrubbed.stand_ins]
    units: list[PrivacyUnit] = []
    for row in rows:
        names = [row.name] if scrubbed.named_rows else surrogate_names
        units.append(partial(_sample_person_unit, scrubbed.columns, row, names))
    return units


def _sample_person_unit(
    columns: Sequence[Column], person: Record, names: Sequence[str], variant: int
) -> list[Conversation]:
    """Sample a question that uses one of the names, its answer, and more facts after it."""
    rng = random.Random(f"{variant} {person.name}")
    num_facts = min(_MAX_FACTS_PER_UNIT, len(columns))
    asked_field, *other_fields = rng.sample(build_column_phrasings(columns), num_facts)
    question = Paraphraser(rng).ask_for_value(rng.choice(names), asked_field)
    turns = [Turn(question, state_facts(person, asked_field))]
    turns += [build_fact(person, field.column).to_turn(question) for field in other_fields]
    return [(turn,) for turn in turns]


def _sample_text_unit(examples: Sequence[TextExample], variant: int) -> list[Conversation]:
    num_examples = min(_MAX_TEXT_EXAMPLES_PER_UNIT, len(examples))
    sampled = random.Random(variant).sample(examples, num_examples)
    return [example.to_conversation(variant) for example in sampled]
