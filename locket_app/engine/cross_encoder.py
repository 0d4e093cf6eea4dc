"""What the search's two cross-encoders share. Each reads a question and a passage together."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from transformers import AutoTokenizer, BatchEncoding

from locket_app.core.hub import ModelRef, fetch_model
from locket_app.core.text_files import replace_surrogates
from locket_app.engine.int8_training import RotatedInt8Linear
from locket_app.engine.pretrained import load_pretrained
from locket_app.engine.quantization import fastest_training_storage

_MAX_TOKENS = 192
# oneDNN compiles and keeps a kernel for each shape of input that it sees.
_LENGTH_MULTIPLE = 16


class CrossEncoder:
    """Runs on the CPU on every machine, since it reads only a few passages. It is thread-safe."""

    def __init__(self, model_class: Any, ref: ModelRef, *, allow_int8: bool = False) -> None:
        """With `allow_int8`, a CPU that has no bfloat16 instructions runs the model in int8."""
        folder = fetch_model(ref)
        storage = fastest_training_storage()
        dtype = torch.bfloat16 if storage == "bfloat16" else torch.float32
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = load_pretrained(model_class, folder, dtype=dtype)
        self._model.eval()
        if allow_int8 and storage == "rotated int8":
            _convert_to_int8(self._model.base_model)
        self._lock = threading.Lock()

    @torch.inference_mode()
    def read(self, question: str, passages: Sequence[str]) -> tuple[BatchEncoding, Any]:
        """Return the tokens of the question with each passage, and the model's output."""
        with self._lock:
            inputs = self._tokenizer(
                [replace_surrogates(question)] * len(passages),
                [replace_surrogates(passage) for passage in passages],
                padding=True,
                pad_to_multiple_of=_LENGTH_MULTIPLE,
                truncation=True,
                max_length=_MAX_TOKENS,
                return_tensors="pt",
            )
            return inputs, self._model(**inputs)


@torch.no_grad()
def _convert_to_int8(model: nn.Module) -> None:
    """Replace the linear layers. torch's dynamic quantization would change the logits far more."""
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear):
            model.set_submodule(name, RotatedInt8Linear(layer.weight, layer.bias))
