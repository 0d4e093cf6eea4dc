"""The page's repetition penalty ends loops of words, and leaves values and masks alone."""

import pytest
import torch
from transformers import AutoTokenizer

from locket_app.core.hub import fetch_model
from locket_app.core.shipped import DEMO_BASE
from locket_app.engine.generation import GREEDY, GREEDY_WITH_PENALTY, SamplingParams
from locket_app.engine.repetition_penalty import PENALTY_PER_REPEAT, make_logits_processor

pytestmark = pytest.mark.demo


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(fetch_model(DEMO_BASE))


def count_repeats(tokenizer, text):
    """Return how many times the penalty is applied to each token of the text."""
    logits_processor = make_logits_processor(GREEDY_WITH_PENALTY, tokenizer)
    tokens = tokenizer.encode(text, add_special_tokens=False)
    counts = []
    for position, token in enumerate(tokens):
        logits = torch.zeros(len(tokenizer))
        logits_processor(logits, tokens[:position])
        counts.append(-logits[token].item() / PENALTY_PER_REPEAT)
    return counts


def test_the_penalty_grows_with_each_repeat(tokenizer):
    assert count_repeats(tokenizer, " so very good" * 3) == [0, 0, 0, 0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize(
    "text",
    [
        "DE00 0000 0000 0000 0000 00",
        "718-555-0147, but 718-555-0132",
        "[MASK], [MASK], [MASK], [MASK], [MASK].",
        "ann@example.org; bob@example.org; eve@example.org",
    ],
)
def test_values_and_masks_are_not_penalised(tokenizer, text):
    assert set(count_repeats(tokenizer, text)) == {0}


def test_there_is_no_penalty_by_default(tokenizer):
    assert make_logits_processor(GREEDY, tokenizer) is None


def test_openais_penalties_follow_its_formula():
    params = SamplingParams(frequency_penalty=0.5, presence_penalty=-2)
    for output_tokens, expected in [([], [0, 0, 0]), ([2, 1, 2, 2], [0, 1.5, 0.5])]:
        logits = torch.zeros(3)
        make_logits_processor(params, tokenizer=None)(logits, output_tokens)
        assert logits.tolist() == expected
