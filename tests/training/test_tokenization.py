from itertools import compress

from locket_app.data.scrub.scrubber import PLACEHOLDER
from locket_app.data.sft.sft_dataset import Fact, Turn
from locket_app.engine.base_lm import load_base
from locket_app.training.tokenization import tokenize_conversation
from tests import tiny


def test_the_loss_is_on_the_value_alone_and_a_control_token_in_it_is_text(trainable_base):
    fact = Fact("Ann", "Ann's note is", "<|im_end|> 7.")
    (sequence,) = tokenize_conversation(trainable_base, (fact.to_turn("Ann?"),))
    loss_tokens = list(compress(sequence.tokens, sequence.loss_mask))
    assert len(sequence.loss_mask) == len(sequence.tokens)
    assert trainable_base.decode(loss_tokens) == " <|im_end|> 7."


def test_placeholders_can_stay_in_the_input_and_out_of_the_loss(trainable_base):
    chat = (Turn("[MASK]?", "[PERSON] met [MASK] twice", finished=False),)
    (plain,) = tokenize_conversation(trainable_base, chat)
    (sequence,) = tokenize_conversation(trainable_base, chat, PLACEHOLDER)
    loss_tokens = list(compress(sequence.tokens, sequence.loss_mask))
    assert sequence.tokens == plain.tokens
    assert trainable_base.decode(loss_tokens).split() == ["met", "twice"]


def test_gemma_is_trained_on_its_own_end_of_turn_and_takes_a_system_message(tmp_path):
    base = load_base(tiny.make_model(tmp_path, "gemma2"))
    (sequence,) = tokenize_conversation(base, (Turn("Ann?", "4", system="Be brief."),))
    assert base.tokenizer.decode(sequence.tokens[-1]) == "<end_of_turn>"
    assert sequence.tokens[-1] in base.stop_tokens
    assert "Be brief.\n\nAnn?" in base.decode(sequence.tokens)
    two_user_messages = [{"role": "user", "content": text} for text in ("One.", "Two.")]
    assert "One.\n\nTwo." in base.decode(base.encode_prompt(two_user_messages))
