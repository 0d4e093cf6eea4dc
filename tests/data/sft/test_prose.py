from hypothesis import given
from hypothesis import strategies as st

from locket_app.data.dataset import Document
from locket_app.data.sft.general_chat import GeneralChatExamples
from locket_app.data.sft.prose import build_domain_dataset
from locket_app.data.sft.sft_dataset import ExampleKind
from locket_app.training.config import training_config_for


@given(st.integers(1, 300))
def test_each_passage_is_either_trained_on_or_held_out(count):
    texts = [f"Crate {number} came back." for number in range(count)]
    dataset = build_domain_dataset([Document(text) for text in texts], GeneralChatExamples())

    templates = [template for template in dataset.templates if template.kind == ExampleKind.TEXT]
    trained = [turn for template in templates for turn in template.render(0)]
    held_out = [turn for (turn,) in dataset.held_out]
    assert sorted(turn.answer for turn in trained + held_out) == sorted(texts)
    assert bool(held_out) == (count >= 10)
    assert len({turn.question for turn in trained}) == 1  # no question leads to one passage
    assert not dataset.probes  # so perplexity alone chooses the checkpoint
    assert training_config_for(dataset.size, steps=count + 3).expected_steps == count + 3
