"""The reranker and the answer extractor, on a tiny random BERT."""

from pathlib import Path

import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification, BertTokenizer

from locket_app.core import shipped
from locket_app.core.hub import ModelRef
from locket_app.engine.answer_extractor import AnswerExtractor
from locket_app.engine.reranker import Reranker

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "ferry", "fog", "late"]


@pytest.fixture
def reranker(tmp_path: Path) -> Reranker:
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(VOCABULARY),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_labels=1,
        initializer_range=0.5,
    )
    BertForSequenceClassification(config).save_pretrained(tmp_path)
    BertTokenizer({word: i for i, word in enumerate(VOCABULARY)}).save_pretrained(tmp_path)
    return Reranker(ModelRef(str(tmp_path)))


def test_a_score_does_not_depend_on_the_other_passages(reranker: Reranker) -> None:
    passages = ["fog", "late ferry " * 30]

    together = reranker.score("ferry", passages)

    alone = [reranker.score("ferry", [passage])[0] for passage in passages]
    assert together == pytest.approx(alone, abs=0.05)
    assert together[0] != pytest.approx(together[1], abs=0.05)


def test_long_or_malformed_text_is_scored(reranker: Reranker) -> None:
    assert len(reranker.score("ferry \ud800 " * 1000, ["fog " * 1000])) == 1


@pytest.mark.parametrize("question", ["when", "ferry \ud800 " * 1000], ids=["short", "malformed"])
@pytest.mark.parametrize("passage", ["b", "c d \ud800 e " * 200], ids=["short", "malformed"])
def test_a_span_is_a_short_part_of_the_passage(extraction_model, question, passage):
    extractor = AnswerExtractor(extraction_model)

    span, _ = extractor.extract(question, "x y z: ", passage)

    assert 0 < len(span.split()) <= 30
    assert span in passage


def test_a_prefix_that_leaves_no_room_gives_no_span(extraction_model):
    extractor = AnswerExtractor(extraction_model)

    assert extractor.extract("when", "x " * 500, "fog") == ("", float("-inf"))


@pytest.mark.demo
def test_the_real_model_picks_the_answer_and_doubts_a_missing_one():
    extractor = AnswerExtractor(shipped.EXTRACTION_MODEL)
    passage = "The ferry left Tromsø at noon, and was three hours late because of fog."

    span, logit = extractor.extract("Which town did the ferry leave?", "Ann Lee: ", passage)
    _, missing_logit = extractor.extract("What did a ticket cost?", "Ann Lee: ", passage)

    assert span == "Tromsø"
    assert logit > 0 > missing_logit
