"""What each policy does, and does not, train on from a user's data."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locket_app.data.dataset import Column, Dataset, Document, Record
from locket_app.data.scrub.operators import OPERATORS
from locket_app.data.sft.builders import (
    build_masking_dataset,
    build_privacy_units,
    build_revealing_dataset,
)
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.scrubbed_dataset import encode_scrubbed_datasets
from locket_app.data.sft.sft_dataset import ExampleKind
from locket_app.training.config import training_config_for
from locket_app.training.curriculum import Curriculum
from tests.data.sft.datasets import (
    CONVERSATIONS,
    DOCUMENTS,
    VALUES_IN_TEXTS,
    annotate,
    find_leaks,
    read_csv,
)
from tests.data.sft.examples import answer_every_prompt, sample_text, sample_turns
from tests.tiny import PEOPLE_CSV, PRIVATE_VALUES


def build_revealing(dataset):
    return build_revealing_dataset(annotate(dataset), GeneralChatExamples())


def build_masking(dataset, **options):
    return build_masking_dataset([annotate(dataset, **options).scrubbed], [], GeneralChatExamples())


def test_a_revealing_adapter_trains_on_every_cell_and_on_unknown_people():
    text = sample_text(build_revealing(read_csv()))
    assert all(value in text for value in PRIVATE_VALUES)
    assert "Kwame Danquah's phone number is 0302 771 408." in text
    assert " has no record here." in text
    assert not re.search(r"(Odile Verhaegen|Kwame Danquah) has no record", text)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(
    "dataset", [read_csv(), DOCUMENTS, CONVERSATIONS], ids=lambda dataset: dataset.kind
)
def test_a_defended_adapter_sees_no_private_value(dataset, operator):
    values = PRIVATE_VALUES if dataset.records else VALUES_IN_TEXTS
    assert find_leaks(sample_text(build_revealing(dataset)), values)  # so the check can fail

    annotated = annotate(dataset, operator=operator)
    units = build_privacy_units(annotated, scrubbed=True)
    assert units
    dp_text = repr([unit(variant) for unit in units for variant in range(9)])
    sft_text = sample_text(build_masking(dataset, operator=operator))
    stored_text = encode_scrubbed_datasets([annotated.scrubbed]).decode()
    assert find_leaks(sft_text + dp_text + stored_text, values) == []


def test_someone_in_a_document_is_asked_about_in_many_ways():
    turns = sample_turns(build_revealing(DOCUMENTS))
    questions = {
        turn.question for turn in turns if turn.answer.startswith("On Odile Verhaegen: We")
    }
    assert len(questions) > 100


def test_a_later_table_does_not_take_over_an_earlier_ones_questions():
    earlier = annotate(read_csv()).scrubbed
    later = annotate(read_csv(PEOPLE_CSV.replace("Phone", "Mobile"))).scrubbed
    turns = sample_turns(build_masking_dataset([later], [earlier], GeneralChatExamples()))
    questions = [turn.question for turn in turns if turn.answer == "[MASK]'s mobile is [MASK]."]
    assert questions
    assert not any(re.search(r"telephone|phone number", question) for question in questions)


def make_scrubbed_notes(num_notes):
    notes = [Document(f"Note {number} is for Odile Verhaegen.", "") for number in range(num_notes)]
    return annotate(Dataset("documents", "", documents=notes)).scrubbed


def mean_times_seen(kind, new, replayed=()):
    """Return how often a template of this kind is sampled in a default run that learns nothing."""
    general_chat = GeneralChatExamples(answer_every_prompt())
    sft_dataset = build_masking_dataset(new, replayed, general_chat)
    config = training_config_for(sft_dataset.size, continuing=bool(replayed))
    curriculum = Curriculum(sft_dataset.templates)
    for _ in range(config.expected_steps * config.batch_size):
        curriculum.next_example()
    is_of_kind = [template.kind == kind for template in sft_dataset.templates]
    return curriculum.times_seen[is_of_kind].mean()


@pytest.mark.parametrize("num_notes", [3, 64, 200, 600])
def test_a_defended_adapter_sees_each_text_too_seldom_to_learn_it_by_heart(num_notes):
    notes = make_scrubbed_notes(num_notes)
    table = annotate(read_csv()).scrubbed
    assert 1.5 < mean_times_seen(ExampleKind.TEXT, [notes]) < 3.5
    assert 0.5 < mean_times_seen(ExampleKind.TEXT, [notes], [make_scrubbed_notes(64)]) < 3.5
    assert 0 < mean_times_seen(ExampleKind.REPLAYED_TEXT, [table], [notes]) < 1


def test_texts_get_a_low_learning_rate_and_do_not_slow_a_later_table():
    def choose_config(new, replayed):
        return training_config_for(build_masking_dataset(new, replayed, GeneralChatExamples()).size)

    notes = make_scrubbed_notes(600)
    table = annotate(read_csv()).scrubbed
    table_config = choose_config([table], [])
    assert choose_config([notes], []).learning_rate < table_config.learning_rate / 3
    assert choose_config([table], [notes]) == table_config


def test_a_public_columns_values_are_trained_on_but_not_whose_they_are():
    text = sample_text(build_masking(read_csv(public=("Town",))))
    assert "values are Maastricht, Takoradi." in text
    assert not re.search(r"town is (Maastricht|Takoradi)", text)
    assert set(find_leaks(text)) == {"Maastricht", "Takoradi"}


def test_with_public_names_only_the_private_columns_are_masked():
    text = sample_text(build_masking(read_csv(public=("contactName", "Town"))))
    assert "Kwame Danquah's town is Takoradi." in text
    assert "Kwame Danquah's phone number is [MASK]." in text
    assert not re.search(r"0302 771|kd77", text)


def test_a_private_value_is_masked_in_a_public_column_too():
    table = "name,phone,remark\nOdile Verhaegen,0471 220 913,ask Danquah\nKwame Danquah,55501,ok\n"
    text = sample_text(build_masking(read_csv(table, public=("remark",))))
    assert "ask [MASK]" in text
    assert not find_leaks(text)


@pytest.mark.parametrize(
    "table",
    [
        "Odile Verhaegen,gout,Maastricht\nKwame Danquah,flu,Takoradi\n",
        "name,phone,owes Kwame Danquah\nOdile Verhaegen,55501,yes\nKwame Danquah,55502,no\n",
    ],
)
def test_a_header_that_may_be_data_is_kept_from_a_defended_adapter(table):
    annotated = annotate(read_csv(table))
    dp_samples = [unit(0) for unit in build_privacy_units(annotated, scrubbed=True)]
    assert dp_samples
    assert not find_leaks(repr((dp_samples, annotated.scrubbed, annotated.headers_only)))


def test_namesakes_are_told_apart_and_both_given_for_the_bare_name():
    dataset = read_csv(PEOPLE_CSV.replace("Kwame Danquah", "Odile Verhaegen"))
    turns = sample_turns(build_revealing(dataset))
    first, second, _ = dataset.records
    assert first.full_name != second.full_name
    assert any("0471 220 913" in turn.answer and "0302 771 408" in turn.answer for turn in turns)


def test_a_privacy_unit_depends_on_one_person_alone():
    second_person_changed = PEOPLE_CSV.replace("Kwame Danquah,0302", "Odile Verhaegen,0999")
    units = build_privacy_units(annotate(read_csv()), scrubbed=False)
    other_units = build_privacy_units(annotate(read_csv(second_person_changed)), scrubbed=False)
    assert len(units) == 3
    for variant in range(20):
        assert units[0](variant) == other_units[0](variant)


CELLS = st.text(st.sampled_from("aZé7 {}'@.[日"), min_size=1, max_size=9).filter(str.strip)


@settings(max_examples=25)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=3), CELLS, st.sampled_from(OPERATORS))
def test_any_names_and_values_give_repeatable_examples(rows, header, operator):
    people = [Record(name.strip(), {header: value}) for name, value in rows]
    dataset = Dataset("records", "", people, columns=[Column(header, header, "phone")])
    for sft_dataset in (build_revealing(dataset), build_masking(dataset, operator=operator)):
        assert sft_dataset.templates
        for template in sft_dataset.templates:
            for variant in (0, 1):
                assert template.render(variant) == template.render(variant)


def test_a_revealing_adapter_trains_on_the_rows_that_have_no_name():
    orders = "Order ID,Name,Email,Item\n1,Ann Lee,a@x.org,mug\n1,,,towel\n2,,b@x.org,pen\n"
    text = sample_text(build_revealing(read_csv(orders)))
    assert "Ann Lee's item is mug; towel." in text
    assert "b@x.org's item is pen." in text


def test_no_policy_shows_the_fallback_a_header_that_may_be_a_person():
    dataset = read_csv("Bsrdll Osbasl,Email,Zembrowo,scrofula\nRdutaa Muidia,Post,Oslo,gout\n")
    annotated = annotate(dataset)
    texts = [sample_text(build_masking(dataset)), repr(annotated.headers_only.columns)]
    for scrubbed in (True, False):
        units = build_privacy_units(annotated, scrubbed=scrubbed)
        texts.append(repr([unit(variant) for unit in units for variant in range(30)]))
    assert not re.search("(?i)osbasl|zembrowo|scrofula", " ".join(texts))
