"""The intent classifier's data and training, on a tiny random embedding model."""

import random

from locket_app.core import shipped
from locket_app.data.column_examples import load_column_tables
from locket_app.data.intent_examples import IntentExampleSampler
from locket_app.data.sft.reader.made_up import ColumnKind
from locket_app.engine.text_embedder import TextEmbedder
from locket_app.store.records.intent import Intent, describe_message
from locket_app.store.records.question import parse_question
from locket_app.training.intent_classifier import compute_loss, train_intent_classifier

TABLE = [ColumnKind("city", "staff", ["City"], ["town"], ["Oslo"])]


def test_every_intent_is_sampled_with_its_slots_filled():
    sampler = IntentExampleSampler(random.Random(0))
    messages = [sampler.sample(table) for table in load_column_tables() * 5]
    assert {intent for _, intent in messages} == set(Intent)
    assert not [text for text, _ in messages if "{" in text]


def test_known_names_are_replaced_and_their_endings_kept():
    question = parse_question("Is Mark J. Price's boss Will Power?")
    assert describe_message(question, [range(1, 4), range(5, 7)]) == "Is Ann Lee's boss Ann Lee?"


def test_training_lowers_the_loss_and_the_saved_lora_loads(retrieval_models, tmp_path, monkeypatch):
    ref, _ = retrieval_models
    monkeypatch.setattr(shipped, "EMBEDDING_MODEL", ref)
    train_intent_classifier([TABLE], tmp_path, lambda *_: None, steps=30)
    sampler = IntentExampleSampler(random.Random(1))
    messages = [sampler.sample(TABLE) for _ in range(200)]
    trained, untrained = TextEmbedder(ref, tmp_path), TextEmbedder(ref)
    assert compute_loss(trained, messages) < compute_loss(untrained, messages)
