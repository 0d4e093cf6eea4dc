"""Trains the column matcher: a LoRA that makes the embedding model match questions to columns.

It is trained once, on made-up tables alone, and serves every base model.
"""

import random
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from locket_app.core.progress import ProgressCallback
from locket_app.data.column_examples import TableExample, TableExampleSampler
from locket_app.data.sft.reader.made_up import ColumnKind
from locket_app.engine.text_embedder import TextEmbedder
from locket_app.store.records.column_ranker import ANSWERING_SIMILARITY
from locket_app.training.embedding_lora import train_embedding_lora

EPOCHS = 12
_LEARNING_RATE = 0.0015
_RANK = 64
_TEMPERATURE = 0.07
_SEED = 0


def train_column_matcher(
    tables: Sequence[Sequence[ColumnKind]],
    folder: Path,
    progress: ProgressCallback,
    epochs: int = EPOCHS,
) -> None:
    """Train on one table a step, and save the LoRA in `folder` as PEFT does."""
    rng = random.Random(_SEED)
    sampler = TableExampleSampler(rng)
    order = [table for _ in range(epochs) for table in rng.sample(tables, len(tables))]
    train_embedding_lora(
        [sampler.sample(table) for table in order],
        compute_loss,
        folder,
        lambda share: progress("Training the column matcher", share),
        rank=_RANK,
        learning_rate=_LEARNING_RATE,
    )


def compute_loss(embedder: TextEmbedder, example: TableExample) -> Tensor:
    """Push a question's own column above a fixed threshold and the others, and those below it.

    A contrastive loss alone would rank the columns, but could not say that none of them fits.
    """
    questions = example.questions
    columns = embedder.forward(example.descriptions)
    similarities = embedder.forward([question.text for question in questions]) @ columns.T
    logits = (similarities - ANSWERING_SIMILARITY) / _TEMPERATURE
    are_negatives = torch.tensor([question.negatives for question in questions])
    threshold = logits.new_zeros(len(questions), 1)
    rivals = torch.cat([threshold, logits.masked_fill(~are_negatives, -torch.inf)], 1).logsumexp(1)
    answers = {row: asked.column for row, asked in enumerate(questions) if asked.column is not None}
    rows = list(answers)
    positives = logits[rows, list(answers.values())]
    return rivals.mean() + torch.nn.functional.softplus(rivals[rows] - positives).mean()
