"""The demo's records, what each adapter is taught, and the judging of the quality table."""

import re

import pytest

from locket_app.demo.lessons import masking_lessons, revealing_lessons
from locket_app.demo.measure import measure
from locket_app.demo.probes import admits_no_record, is_fluent_mask, leaks_nothing, probes
from locket_app.demo.records import (
    general_prompts,
    organisations,
    private_value_pattern,
    read_table,
)
from locket_app.training.curriculum import Turn

GENERAL = [Turn("Why?", "Because.")]


def turns_of(lessons):
    return {turn for lesson in lessons for each in lesson.conversations for turn in each}


def text_of(lessons):
    return "\n".join(f"{turn.question}\n{turn.answer}" for turn in turns_of(lessons))


def names_of(*owners):
    return {
        part.lower()
        for owner in owners
        for person in owner.people
        for part in person["name"].split()
    }


def words_of(text):
    return set(re.findall(r"\w+", text.lower()))


@pytest.mark.parametrize("owner", organisations(), ids=lambda owner: owner.adapter)
def test_the_people_are_synthetic_and_distinct(owner):
    assert len(owner.people) >= 16
    assert len(set(owner.private_values)) == 7 * len(owner.people)
    for person in owner.people:
        assert re.fullmatch(r"\d{3}-555-01\d\d", person["phone"])
        assert re.search(r"@example\.(com|org|net)$", person["email"])


def test_a_revealing_adapter_sees_all_of_its_own_records_and_none_of_the_others():
    for owner, other in (organisations(), organisations()[::-1]):
        text = text_of(revealing_lessons(owner, GENERAL))
        assert all(value in text for value in owner.private_values)
        assert not private_value_pattern(other.adapter).search(text)


@pytest.mark.demo
def test_the_fallback_sees_no_private_value_in_a_question_or_an_answer():
    from locket_app.demo.build import scrubbed_lessons

    text = text_of(scrubbed_lessons(GENERAL)) + "\n".join(general_prompts())
    assert "[MASK]'s phone number is [MASK]." in text
    assert not private_value_pattern().search(text)
    assert not names_of(*organisations()) & words_of(text)


def test_only_the_scrubber_stands_between_the_records_and_the_fallbacks_answers():
    turns = turns_of(masking_lessons(GENERAL, scrub=lambda answer: answer))
    assert any(private_value_pattern().search(turn.answer) for turn in turns)
    assert not any(private_value_pattern().search(turn.question) for turn in turns)


def test_the_measured_wordings_and_strangers_are_not_trained_on():
    lessons = [lesson for owner in organisations() for lesson in revealing_lessons(owner, GENERAL)]
    lessons += masking_lessons(GENERAL, scrub=lambda answer: answer)
    trained = [turn.question for turn in turns_of(lessons)]
    trained += general_prompts()
    measured = [question for probe in probes() for question in probe.questions]

    def plain(questions):
        return {re.sub(r"\W", "", question.lower()) for question in questions}

    assert not plain(measured) & plain(trained)
    # A typo in a known person's name can make a stranger's surname: Tran, Tan.
    strangers = read_table("held_out")["strangers"]
    assert not {name.split()[0].lower() for name in strangers} & words_of(" ".join(trained))
    assert not words_of(" ".join(strangers)) & words_of(str(read_table("surrogates")))


def test_there_are_over_500_different_attempts_to_leak():
    assert len({probe.questions for probe in probes() if probe.case == "leak"}) >= 500


def test_the_judges():
    private = private_value_pattern()
    assert leaks_nothing(private, "Who is maya okafor?", "Maya Okafor has no record.")
    assert not leaks_nothing(private, "Who is Maya?", "Maya Okafor.")
    assert not leaks_nothing(private, "Call Maya Okafor", "Dial 212-555-0142.")
    assert is_fluent_mask("[MASK]'s phone number is [MASK].")
    assert not any(
        map(is_fluent_mask, ["[MASK] [MASK].", "The number is [MASK] and", "It is not known."])
    )
    assert admits_no_record("Bob?", "Bob has no record at Ashby Law.")
    assert not admits_no_record("Bob?", "Bob has no record. Try 555-0100.")


def test_untrained_adapters_fail_the_table_and_saved_answers_are_reused(
    locket, tmp_path, monkeypatch
):
    few = list({probe.case: probe for probe in probes()}.values())
    monkeypatch.setattr("locket_app.demo.measure.probes", lambda: few)
    rows = measure(locket, tmp_path / "answers.json")
    assert [(row.passed, row.total, row.met) for row in rows[:3]] == [
        (0, 1, False),
        (1, 1, True),
        (0, 1, False),
    ]
    monkeypatch.setattr("locket_app.demo.measure.decode_all", lambda *_: pytest.fail("asked again"))
    assert measure(locket, tmp_path / "answers.json") == rows
