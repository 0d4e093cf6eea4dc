"""Trains the intent classifier: a LoRA that makes the embedding model tell what a message wants.

It is trained once, on made-up messages alone, and serves every base model.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from locket_app.core.progress import ProgressCallback
from locket_app.data.intent_examples import IntentExampleSampler
from locket_app.data.sft.reader.made_up import ColumnKind
from locket_app.engine.text_embedder import TextEmbedder
from locket_app.store.records.intent import INTENT_TEXTS, TEMPERATURE, Intent
from locket_app.training.embedding_lora import train_embedding_lora

STEPS = 320
_BATCH_SIZE = 36
_LEARNING_RATE = 0.003
_RANK = 16
_LABEL_SMOOTHING = 0.05
_SEED = 0


def train_intent_classifier(
    tables: Sequence[Sequence[ColumnKind]],
    folder: Path,
    progress: ProgressCallback,
    steps: int = STEPS,
) -> None:
    rng = random.Random(_SEED)
    sampler = IntentExampleSampler(rng)
    batches = [
        [sampler.sample(table) for table in rng.choices(tables, k=_BATCH_SIZE)]
        for _ in range(steps)
    ]
    train_embedding_lora(
        batches,
        compute_loss,
        folder,
        lambda share: progress("Training the intent classifier", share),
        rank=_RANK,
        learning_rate=_LEARNING_RATE,
    )


def compute_loss(embedder: TextEmbedder, messages: Sequence[tuple[str, Intent]]) -> Tensor:
    """Pull each message towards the text of its intent, so that no classifier head is needed."""
    intents = embedder.forward(INTENT_TEXTS)
    logits = embedder.forward([text for text, _ in messages]) @ intents.T / TEMPERATURE
    labels = torch.tensor([list(Intent).index(intent) for _, intent in messages])
    return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=_LABEL_SMOOTHING)
