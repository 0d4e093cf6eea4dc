"""What the search's two cross-encoders share. Each reads a question and a passage together."""

import threading
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoTokenizer, BatchEncoding

from locket_app.core.hub import ModelRef, fetch_model
from locket_app.core.text_files import replace_surrogates
from locket_app.engine.cpu.packed_linear import convert_linears_to_int8
from locket_app.engine.pretrained import load_pretrained
from locket_app.engine.quantization import fastest_training_storage

_MAX_TOKENS = 192


class CrossEncoder:
    """Runs on the CPU on every machine, since it reads only a few passages. It is thread-safe."""

    def __init__(self, model_class: Any, ref: ModelRef) -> None:
        folder = fetch_model(ref)
        has_bfloat16 = fastest_training_storage() == "bfloat16"
        dtype = torch.bfloat16 if has_bfloat16 else torch.float32
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = load_pretrained(model_class, folder, dtype=dtype).eval()
        if not has_bfloat16:
            convert_linears_to_int8(self._model.base_model)
        # In bfloat16, oneDNN compiles and keeps a kernel for each shape of input that it sees.
        self._length_multiple = 16 if has_bfloat16 else 1
        self._lock = threading.Lock()

    @torch.inference_mode()
    def read(self, question: str, passages: Sequence[str]) -> tuple[BatchEncoding, Any]:
        """Return the tokens of the question with each passage, and the model's output."""
        with self._lock:
            inputs = self._tokenizer(
                [replace_surrogates(question)] * len(passages),
                [replace_surrogates(passage) for passage in passages],
                padding=True,
                pad_to_multiple_of=self._length_multiple,
                truncation=True,
                max_length=_MAX_TOKENS,
                return_tensors="pt",
            )
            return inputs, self._model(**inputs)
