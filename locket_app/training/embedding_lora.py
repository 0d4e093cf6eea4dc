"""Trains a LoRA for the embedding model that searches tables."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from transformers import get_linear_schedule_with_warmup

from locket_app.core import shipped
from locket_app.engine.text_embedder import TextEmbedder

_WARMUP_FRACTION = 0.05
_SEED = 0

_Batch = TypeVar("_Batch")


def train_embedding_lora(
    batches: Sequence[_Batch],
    compute_loss: Callable[[TextEmbedder, _Batch], Tensor],
    folder: Path,
    report_share_done: Callable[[float], None],
    *,
    rank: int,
    learning_rate: float,
) -> None:
    """Train on one batch a step, and save the LoRA in `folder` as PEFT does."""
    torch.manual_seed(_SEED)
    embedder = TextEmbedder(shipped.EMBEDDING_MODEL)
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=r"encoder.*(query|value|dense)")
    model = get_peft_model(embedder.model, config)
    optimizer = torch.optim.AdamW(
        [parameter for parameter in model.parameters() if parameter.requires_grad], learning_rate
    )
    steps = len(batches)
    schedule = get_linear_schedule_with_warmup(optimizer, _WARMUP_FRACTION * steps, steps)
    for step, batch in enumerate(batches, 1):
        torch.autograd.backward(compute_loss(embedder, batch))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        report_share_done(step / steps)
    model.peft_config["default"].base_model_name_or_path = shipped.EMBEDDING_MODEL.name
    model.half().save_pretrained(str(folder))
    (folder / "README.md").unlink()  # PEFT's empty model card
