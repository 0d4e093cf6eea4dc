from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import PeftModel

from locket_app.engine.base import load_base
from locket_app.engine.decoding import decode_all
from locket_app.engine.library import AdapterLibrary
from locket_app.engine.manifest import read_manifest
from locket_app.training.curriculum import Curriculum, Lesson, Turn
from locket_app.training.lora import Trainer
from locket_app.training.packing import Encoded, pack
from locket_app.training.recipe import Phase, Recipe

FACTS = {"Ann?": "4 1", "Bob?": "9 7"}
LESSONS = [
    *(Lesson("fact", 1, [(Turn(question, answer),)]) for question, answer in FACTS.items()),
    Lesson("general", 0.5, [(Turn("Why?", "Because", finished=False),)], graded=False),
]
SHORT = Recipe(
    (Phase(4, 1), Phase(4, 0, {"fact": 2}, 1)), rank=4, batch_size=3, calibration_batches=2
)


@pytest.fixture(scope="module")
def base(tiny_ref):
    return load_base(tiny_ref, "trainable")


@pytest.fixture(scope="module")
def exact_base(tiny_ref):
    return load_base(tiny_ref, "float32")


class Killed(Exception):
    pass


def train(base, recipe, folder, lessons=LESSONS, kill_at=None):
    steps = []

    def report(progress):
        steps.append(progress.step)
        if progress.step == kill_at:
            raise Killed

    trainer = Trainer(base, lessons, recipe, folder / "checkpoint")
    trainer.run(report, checkpoint_every=2)
    trainer.save(folder / "adapter", "reveal")
    return steps, read_manifest(folder / "adapter").digest


def test_an_adapter_learns_and_is_an_ordinary_peft_adapter(base, tiny_base, tmp_path):
    train(
        base,
        replace(SHORT, phases=(Phase(40, 1), Phase(40, 0)), learning_rate=0.02, rank=8),
        tmp_path,
    )
    served = AdapterLibrary(tiny_base, tmp_path).get("adapter").model
    plain = PeftModel.from_pretrained(load_base(base.ref, "float32").model, tmp_path / "adapter")
    prompts = [base.encode_prompt([{"role": "user", "content": question}]) for question in FACTS]
    for model in (served, plain):
        assert list(map(base.decode, decode_all(model, prompts, base.stop_tokens, 8))) == list(
            FACTS.values()
        )


def test_a_killed_run_resumes_to_the_same_weights(base, tmp_path):
    _, whole = train(base, SHORT, tmp_path / "whole")
    with pytest.raises(Killed):
        train(base, replace(SHORT, phases=(Phase(20, 1),)), tmp_path / "killed", kill_at=5)
    assert train(base, SHORT, tmp_path / "killed") == ([5, 6, 7, 8], whole)
    assert train(base, SHORT, tmp_path / "killed") == ([], whole)


def test_other_data_or_another_schedule_starts_afresh(base, tmp_path):
    train(base, SHORT, tmp_path)
    assert train(base, replace(SHORT, phases=(Phase(9, 1),)), tmp_path)[0][0] == 1
    assert train(base, replace(SHORT, phases=(Phase(9, 1),)), tmp_path, LESSONS[:2])[0][0] == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="16-bit compute is not this exact")
@settings(max_examples=20)
@given(st.lists(st.lists(st.integers(2, 4), min_size=2, max_size=8), min_size=1, max_size=5))
def test_packed_sequences_see_only_themselves(exact_base, sequences):
    base = exact_base
    batch = pack([Encoded(tokens, [True] * len(tokens)) for tokens in sequences], base.device)
    logits = base.model(
        batch.tokens, position_ids=batch.positions, attention_mask=batch.visible
    ).logits[0]
    for owner, tokens in enumerate(sequences):
        alone = base.model(torch.tensor([tokens[:-1]])).logits[0]
        torch.testing.assert_close(
            logits[batch.sources[batch.owners == owner]], alone, atol=1e-4, rtol=0
        )
        assert batch.targets[batch.owners == owner].tolist() == tokens[1:]


def test_a_lesson_that_is_still_wrong_comes_up_more_often():
    curriculum = Curriculum(LESSONS[:2])
    for _ in range(100):
        index, _ = curriculum.next({})
        curriculum.record(index, error=float(index))
    assert curriculum.times_seen[1] > 3 * curriculum.times_seen[0] > 45
