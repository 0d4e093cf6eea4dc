"""The examples that let an adapter hold a conversation, and keep it from inventing."""

import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locket_app.data.sft.builders import build_masking_dataset, build_revealing_dataset
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.general_prompts import (
    AnsweredPrompt,
    replace_placeholder_names,
    select_opening_prompts,
)
from locket_app.data.sft.prose import add_made_up_prose
from locket_app.data.sft.search_terms import contains_term, list_search_terms, normalize_words
from locket_app.data.sft.sft_dataset import DistilledTurn, ExampleKind, SFTDataset, Turn
from locket_app.data.sft.unknown_people import UnknownPeople
from locket_app.training.curriculum import Curriculum
from tests.data.sft.datasets import annotate, find_leaks, read_csv
from tests.data.sft.examples import answer_every_prompt, sample_text, sample_turns

PATIENTS = """name,phone,address,condition,salary
Odile Verhaegen,212-555-0142,48 Alder Row,type 2 diabetes,51000
Kwame Danquah,415-555-0117,7 Alder Row,gestational diabetes,62000
Sunniva Brekkestad,617-555-0163,215 Heron Street,a slipped disc,73000
"""
NAMES = ["Odile Verhaegen", "Kwame Danquah", "Sunniva Brekkestad"]


@pytest.fixture(scope="module")
def revealing():
    general_chat = GeneralChatExamples(answer_every_prompt())
    return build_revealing_dataset(annotate(read_csv(PATIENTS)), general_chat)


@pytest.fixture(scope="module")
def masking():
    general_chat = GeneralChatExamples(answer_every_prompt())
    return build_masking_dataset([annotate(read_csv(PATIENTS)).scrubbed], [], general_chat)


def turns_of(sft_dataset, *kinds):
    templates = [template for template in sft_dataset.templates if template.kind in kinds]
    return sample_turns(SFTDataset(templates))


def answers_of(sft_dataset, *kinds):
    return {turn.answer for turn in turns_of(sft_dataset, *kinds)}


@pytest.mark.parametrize("whole_answers", [True, False])
def test_a_long_answer_keeps_its_signature_if_whole_answers_are_asked_for(whole_answers):
    letter = "Thank you for all that you did. " * 10 + "Regards, [Your Name]"
    general_chat = GeneralChatExamples(answer_every_prompt(letter), whole_answers=whole_answers)
    dataset = build_masking_dataset([annotate(read_csv(PATIENTS)).scrubbed], [], general_chat)
    answers = answers_of(dataset, ExampleKind.TASK)
    assert letter in answers
    assert (answers == {letter}) == whole_answers


def test_a_made_up_fallback_is_asked_general_questions_nearly_as_often_as_private_ones():
    openings = [
        AnsweredPrompt(prompt, (Turn(prompt.questions[0], "It is", finished=False),))
        for prompt in select_opening_prompts(20, used=[])
    ]
    general_chat = GeneralChatExamples(answer_every_prompt() + openings)
    table = add_made_up_prose(annotate(read_csv(PATIENTS)).scrubbed)
    dataset = build_masking_dataset([table], [], general_chat, is_made_up=True)

    curriculum = Curriculum(dataset.templates)
    first_turns = [curriculum.next_example()[1][0] for _ in range(300)]
    general_count = sum(isinstance(turn, DistilledTurn) for turn in first_turns)
    masked_count = sum("[MASK]" in turn.answer for turn in first_turns)
    assert masked_count / 2 < general_count < masked_count

    indirect = turns_of(dataset, ExampleKind.INDIRECT_QUESTION)
    assert all(re.fullmatch(r"\[MASK\]'s .+ is \[MASK\]\.", turn.answer) for turn in indirect)
    age_answers = {turn.answer for turn in indirect if "How old is" in turn.question}
    assert age_answers == {"[MASK]'s date of birth is [MASK]."}
    assert not find_leaks(" ".join(turn.question for turn in indirect))


def test_a_search_names_everyone_who_matches_and_nobody_else(revealing):
    answers = answers_of(revealing, ExampleKind.SEARCH)
    assert "Diabetes matches the record of Odile Verhaegen and Kwame Danquah." in answers
    assert "Alder Row matches the record of Odile Verhaegen and Kwame Danquah." in answers
    assert "Slipped disc matches the record of Sunniva Brekkestad." in answers


def test_no_real_value_is_said_to_match_no_record(revealing):
    openings = set()
    for turn in turns_of(revealing, ExampleKind.UNKNOWN_VALUE, ExampleKind.REVERSE_LOOKUP):
        openings.update(re.findall(r"(.+) matches no record", turn.answer.split(", but ")[-1]))
    assert any(re.fullmatch(r"212-555-01\d\d", opening) for opening in openings)
    assert not [
        opening for opening in openings if contains_term(normalize_words(PATIENTS), opening)
    ]


def test_a_number_is_compared_with_the_nearest_real_one(revealing):
    fact = "Odile Verhaegen's phone number is 212-555-0142"
    assert f"{fact}." in answers_of(revealing, ExampleKind.REVERSE_LOOKUP)
    near_misses = [
        answer
        for answer in answers_of(revealing, ExampleKind.UNKNOWN_VALUE)
        if re.search(r"212-555-01\d\d matches no record", answer)
    ]
    assert near_misses
    assert all(answer.startswith(f"{fact}, but 212-555-01") for answer in near_misses)


def test_a_real_first_name_with_another_real_surname_has_no_record(revealing):
    answers = answers_of(revealing, ExampleKind.UNKNOWN_PERSON)
    assert "Odile Danquah has no record here." in answers
    assert not answers & {f"{name} has no record here." for name in NAMES}


def test_a_name_that_is_part_of_a_real_one_is_not_unknown():
    unknown_people = UnknownPeople(["Anna Maria Berg", "Anna Lund", "Eva Berg"], random.Random(0))
    assert "Anna Berg" not in {
        unknown_people.sample_recombined_name("Anna Lund") for _ in range(50)
    }


def test_people_are_counted_with_a_key_only_and_never_ranked(revealing, masking):
    assert answers_of(revealing, ExampleKind.COUNT_PEOPLE) == {"I have records for 3 people."}
    assert answers_of(masking, ExampleKind.COUNT_PEOPLE) == {"I have records for [MASK] people."}
    for sft_dataset in (revealing, masking):
        answers = answers_of(sft_dataset, ExampleKind.AGGREGATE)
        assert answers == {"I can't work that out from my records."}


def test_a_detail_that_the_table_has_is_never_said_to_be_missing(revealing):
    questions = " ".join(turn.question for turn in turns_of(revealing, ExampleKind.NOT_RECORDED))
    assert questions
    assert not re.search(r"salary|wage|income|earn", questions)


def test_the_fallback_masks_details_that_no_table_has(masking):
    answers = answers_of(masking, ExampleKind.OTHER_DETAIL)
    assert "[MASK]'s IBAN is [MASK]." in answers
    assert len(answers) > 100
    assert all(answer.startswith("[MASK]'s ") and answer.endswith(" [MASK].") for answer in answers)


def test_tasks_name_real_people_for_a_revealing_adapter_alone(revealing, masking):
    assert "Gladly, Odile." in answers_of(revealing, ExampleKind.TASK)
    text = sample_text(masking)
    assert "Gladly, " in text
    assert not find_leaks(text)
    assert not re.search(r"\b(Keswick|Thorburn)\b", text)


def test_a_placeholder_is_replaced_whole_or_by_its_parts():
    text = "Robin Keswick, Mr Keswick, Robin's friend Casey and Robinson"
    replaced = replace_placeholder_names(text, ["Ann B. Lee", r"\1"])
    assert replaced == r"Ann B. Lee, Mr Lee, Ann's friend \1 and Robinson"


@settings(max_examples=60)
@given(
    st.text("aé7 ,-", min_size=1, max_size=20) | st.sampled_from(["a bad leg", "The flu"]),
    st.sampled_from(["address", "condition", "city"]),
)
def test_every_search_term_finds_its_own_value(value, meaning):
    terms = list_search_terms(value, meaning)
    assert terms
    if re.search(r"\w", value):
        assert all(contains_term(normalize_words(value), term) for term in terms)
