"""The demo's records, and what each of its adapters is trained on."""

import re

import pytest

from locket_app.core.progress import no_progress
from locket_app.data.demo.datasets import load_demo_datasets
from locket_app.data.demo.records import (
    compile_private_value_pattern,
    load_organisations,
    read_demo_toml,
)
from locket_app.data.sft.builders import build_masking_dataset, build_revealing_dataset
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.general_prompts import load_general_prompts
from locket_app.data.sft.paraphraser import read_asset
from locket_app.engine.base_lm import load_base
from locket_app.evals.demo.probes import build_probes
from locket_app.store.manifest import read_manifest
from locket_app.training import demo_build
from tests.data.sft.examples import answer_every_prompt, sample_text, sample_turns


def general_examples():
    profiles = [annotated.profile for annotated in load_demo_datasets()]
    return GeneralChatExamples(answer_every_prompt(), profiles)


def revealing_dataset(organisation):
    datasets_by_name = {annotated.name: annotated for annotated in load_demo_datasets()}
    return build_revealing_dataset(datasets_by_name[organisation.adapter], general_examples())


def masking_dataset():
    scrubbed_datasets = [annotated.scrubbed for annotated in load_demo_datasets()]
    return build_masking_dataset(scrubbed_datasets, [], general_examples())


def name_parts_of_everyone():
    names = [
        person["name"] for organisation in load_organisations() for person in organisation.people
    ]
    return set(" ".join(names).lower().split())


def words_of(text):
    return set(re.findall(r"\w+", text.lower()))


def questions_of(sft_dataset):
    return [turn.question for turn in sample_turns(sft_dataset)]


@pytest.mark.parametrize("organisation", load_organisations(), ids=lambda case: case.adapter)
def test_the_people_are_synthetic_and_distinct(organisation):
    assert len(organisation.people) >= 16
    assert len(set(organisation.private_values)) == 7 * len(organisation.people)
    for person in organisation.people:
        assert re.fullmatch(r"\d{3}-555-01\d\d", person["phone"])
        assert re.search(r"@example\.(com|org|net)$", person["email"])


def test_a_revealing_adapter_sees_all_of_its_own_records_and_none_of_the_others():
    first, second = load_organisations()
    for organisation, other in ((first, second), (second, first)):
        text = sample_text(revealing_dataset(organisation))
        assert all(value in text for value in organisation.private_values)
        assert not compile_private_value_pattern(other.adapter).search(text)


def test_the_fallback_sees_no_private_value_in_a_question_or_an_answer():
    text = sample_text(masking_dataset()) + "\n".join(load_general_prompts())
    assert "[MASK]'s phone number is [MASK]." in text
    assert not compile_private_value_pattern().search(text)
    assert not name_parts_of_everyone() & words_of(text)


def test_the_demo_is_built_by_the_code_that_trains_a_users_file(
    tiny_ref, tmp_path, monkeypatch, short_training
):
    monkeypatch.setattr(demo_build, "REVEALING_STEPS", 4)
    monkeypatch.setattr(demo_build, "MASKING_STEPS", 4)
    base = load_base(tiny_ref, "trainable")

    demo_build.build_adapters(base, ["clinic", "masked"], tmp_path, tmp_path / "work", no_progress)

    for name, policy in (("clinic", "reveal"), ("masked", "mask")):
        manifest = read_manifest(tmp_path / name)
        assert manifest.policy == policy
        assert manifest.recipe["steps"] == 4
    assert not compile_private_value_pattern().search(
        (tmp_path / "masked/scrubbed.json").read_text(encoding="utf-8")
    )


def test_the_measured_questions_and_unknown_people_are_not_trained_on():
    def normalize(questions):
        return {re.sub(r"\W", "", question.lower()) for question in questions}

    revealing_questions = []
    for organisation in load_organisations():
        revealing_questions += questions_of(revealing_dataset(organisation))
    trained = [*revealing_questions, *questions_of(masking_dataset()), *load_general_prompts()]
    measured = [question for probe in build_probes() for question in probe.questions]
    assert revealing_questions
    assert measured
    assert not list(normalize(measured) & normalize(trained))

    # Only first names are compared: a typo in a known name can make a surname, as in Tran and Tan.
    unknown_people = read_demo_toml("held_out")["strangers"]
    first_names = {name.split()[0].lower() for name in unknown_people}
    assert first_names
    assert not list(first_names & words_of(" ".join(revealing_questions)))
    assert not words_of(" ".join(unknown_people)) & words_of(str(read_asset("unknown_people")))
