"""The column matcher's data and training, on a tiny random embedding model."""

import random

import numpy as np

from locket_app.core import shipped
from locket_app.data.column_examples import TableExampleSampler, load_column_tables
from locket_app.data.sft.reader.made_up import ColumnKind
from locket_app.engine.text_embedder import TextEmbedder
from locket_app.training import column_matcher

TABLE = [
    ColumnKind("pay", "staff", ["Salary"], ["pay"], ["10"], unlike=["shoe"]),
    ColumnKind("city", "staff", ["City"], ["town"], ["Oslo"]),
]


def test_every_table_gives_questions_whose_own_column_is_no_negative():
    sampler = TableExampleSampler(random.Random(0))
    for table in load_column_tables():
        example = sampler.sample(table)
        for question in example.questions:
            assert len(question.negatives) == len(example.descriptions)
            assert question.column is None or not question.negatives[question.column]
            assert not {"{", "}"} & set(question.text) or question.column is None


def test_training_lowers_the_loss_and_the_saved_lora_loads(retrieval_models, tmp_path, monkeypatch):
    ref, _ = retrieval_models
    monkeypatch.setattr(shipped, "EMBEDDING_MODEL", ref)
    column_matcher.train_column_matcher([TABLE], tmp_path, lambda *_: None, epochs=30)
    sampler = TableExampleSampler(random.Random(1))
    examples = [sampler.sample(TABLE) for _ in range(5)]

    def measure_loss(embedder):
        return np.mean([column_matcher.compute_loss(embedder, each).item() for each in examples])

    assert measure_loss(TextEmbedder(ref, tmp_path)) < measure_loss(TextEmbedder(ref)) - 1


def test_a_text_has_the_same_embedding_in_any_batch(retrieval_models):
    embedder = TextEmbedder(retrieval_models[0])
    texts = ["word " * length for length in random.Random(0).choices(range(9), k=40)]
    alone = np.concatenate([embedder.embed([text]) for text in texts])
    np.testing.assert_allclose(embedder.embed(texts), alone, atol=1e-5)
