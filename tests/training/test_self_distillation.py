import json

from locket_app.core.progress import no_progress
from locket_app.data.sft.general_prompts import (
    GENERAL_WEIGHTS,
    GeneralPrompt,
    select_opening_prompts,
)
from locket_app.data.sft.sft_dataset import ExampleKind
from locket_app.engine.decoding import generate_greedy
from locket_app.training import self_distillation
from locket_app.training.self_distillation import answer_general_prompts, answer_prompts


def use_prompts(monkeypatch, *prompts):
    monkeypatch.setattr(self_distillation, "select_general_prompts", lambda count: prompts)


def test_a_second_turn_is_answered_after_the_system_prompt_and_the_first_answer(
    float32_base, tmp_path, monkeypatch
):
    use_prompts(monkeypatch, GeneralPrompt(ExampleKind.TASK, ("One?", "Two?"), "Be brief.", 3))
    (answered,) = answer_general_prompts(float32_base, 1, tmp_path, no_progress)
    first, second = answered.chat
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "One?"},
        {"role": "assistant", "content": first.answer},
        {"role": "user", "content": "Two?"},
    ]
    prompt = float32_base.encode_prompt(messages)
    (tokens,) = generate_greedy(float32_base.model, [prompt], float32_base.stop_tokens, 3)
    assert second.answer == float32_base.decode(tokens)


def test_refusals_and_loops_are_not_imitated(float32_base, tmp_path, monkeypatch):
    answers = {"a": "Paris.", "b": "I'm sorry, but I cannot.", "c": "round and round we go " * 3}
    use_prompts(
        monkeypatch, *(GeneralPrompt(ExampleKind.GENERAL, (text,), None, 1) for text in answers)
    )
    answer_general_prompts(float32_base, 1, tmp_path, no_progress)
    (cache_file,) = tmp_path.iterdir()
    cache_file.write_text(json.dumps({text: [answer, True] for text, answer in answers.items()}))

    kept = answer_general_prompts(float32_base, 1, tmp_path, no_progress)

    assert [answered.chat[0].answer for answered in kept] == ["Paris."]


def test_a_cached_opening_is_not_taken_for_the_whole_answer(float32_base, tmp_path):
    (opening,) = select_opening_prompts(1, used=[])
    whole = GeneralPrompt(ExampleKind.GENERAL, opening.questions)
    assert opening not in select_opening_prompts(3, used=[whole])

    (short,) = answer_prompts(float32_base, [opening], tmp_path, no_progress)
    (long,) = answer_prompts(float32_base, [whole], tmp_path, no_progress)

    assert len(long.chat[0].answer) > len(short.chat[0].answer)


def test_damaged_answers_are_generated_again(float32_base, tmp_path, monkeypatch):
    use_prompts(monkeypatch, GeneralPrompt(ExampleKind.GENERAL, ("One?",), None, 3))
    expected = answer_general_prompts(float32_base, 1, tmp_path, no_progress)
    (cache_file,) = tmp_path.iterdir()
    changed = json.loads(cache_file.read_bytes()) | {"One?": ["Changed.", True]}
    for content in (json.dumps(changed), '{"One?": 7}', "[1]", "\0" * 50):
        cache_file.write_text(content)
        assert answer_general_prompts(float32_base, 1, tmp_path, no_progress) == expected

    monkeypatch.delattr(self_distillation, "generate_greedy")  # only the cache can work
    assert answer_general_prompts(float32_base, 1, tmp_path, no_progress) == expected


def test_the_shortest_run_has_every_kind_of_prompt():
    prompts = self_distillation.select_general_prompts(self_distillation._MIN_PROMPTS)
    assert {prompt.kind for prompt in prompts} == set(GENERAL_WEIGHTS)
