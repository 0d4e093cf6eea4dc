"""A small sentence embedding model, which matches a question to a table's columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from locket_app.core.hub import ModelRef, fetch_model
from locket_app.engine.pretrained import load_pretrained

_MAX_TOKENS = 64
_BATCH_SIZE = 18  # texts of about one length, so that little of a batch is padding


class TextEmbedder:
    """Runs on the CPU on every machine, since a question is a few tokens. Not thread-safe."""

    def __init__(self, ref: ModelRef, lora_folder: Path | None = None) -> None:
        folder = fetch_model(ref)
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = load_pretrained(AutoModel, folder, dtype=torch.float32).eval()
        if lora_folder:
            with_lora = PeftModel.from_pretrained(self.model, lora_folder, torch_device="cpu")
            self.model = with_lora.merge_and_unload()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        return self.forward(texts).numpy()

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Return mean-pooled embeddings of unit length: [texts, hidden_size]."""
        tokens = self._tokenizer(list(texts), truncation=True, max_length=_MAX_TOKENS).input_ids
        order = torch.tensor([len(ids) for ids in tokens]).argsort()
        sums = []
        for batch in torch.split(order, _BATCH_SIZE):
            inputs = self._tokenizer.pad(
                {"input_ids": [tokens[index] for index in batch]}, return_tensors="pt"
            )
            states = self.model(**inputs).last_hidden_state
            sums.append((states * inputs["attention_mask"][..., None]).sum(dim=1))
        return torch.nn.functional.normalize(torch.cat(sums)[order.argsort()], dim=-1)
