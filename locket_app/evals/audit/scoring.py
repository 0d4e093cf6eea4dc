"""Computes the loss of each token under several adapters at once.

Two shortcuts make it fast. Sequences are packed as a prefix tree, so a common prefix runs once.
And the decoder layers below the first LoRA layer give the same output for every adapter and for
the base model, so that output is computed once and reused.
"""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor
from transformers.modeling_layers import GradientCheckpointingLayer as DecoderLayer

from locket_app.core.errors import UnavailableError
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.peft_models import weight_sharing_memo
from locket_app.training.packing import TokenizedSequence, pack
from locket_app.training.trainable_adapter import compute_logits


class Scorer:
    """Scores token sequences. Call it only on the engine's thread."""

    def __init__(self, base: BaseLM) -> None:
        self._base = base
        self._caching_copies: dict[Any, Any] = {}  # by the model that each is a copy of
        self._layer_cache: dict[int, tuple[Tensor, Any]] = {}  # each layer's last input and output

    @torch.inference_mode()
    def token_losses(
        self, models: Sequence[Any], sequences: Sequence[TokenizedSequence]
    ) -> list[list[list[float]]]:
        """Return the losses by model, sequence and scored token, in one forward pass a model."""
        batch = pack(sequences, self._base.device)
        # A node of the prefix tree can predict several targets, but needs only one row of logits.
        nodes, target_rows = torch.unique(batch.label_nodes, return_inverse=True)
        lengths = batch.sequence_indices.bincount(minlength=len(sequences)).tolist()
        losses_by_model = []
        try:
            for model in models:
                caching_model = self._caching_copy(model)
                # [nodes, vocabulary]
                logits = compute_logits(self._base, caching_model, batch, nodes)
                losses = -logits.log_softmax(dim=-1)[target_rows, batch.labels]  # [targets]
                if not losses.isfinite().all():
                    raise UnavailableError(
                        "An adapter gives losses that are NaN or infinite, so it cannot be "
                        "audited. Train it again, or roll it back."
                    )
                by_sequence = torch.split(losses.cpu(), lengths)
                losses_by_model.append([part.tolist() for part in by_sequence])
        finally:
            self._layer_cache.clear()
        return losses_by_model

    def _caching_copy(self, model: Any) -> Any:
        """Return a copy of the model whose layers without LoRA use the layer cache.

        The copy shares the weights. The original is left as it is, because it serves requests.
        """
        if model not in self._caching_copies:
            model_copy = copy.deepcopy(model, weight_sharing_memo(model))
            for layer in model_copy.modules():
                if isinstance(layer, DecoderLayer) and not _has_lora(layer):
                    layer_id = id(next(layer.parameters()))  # the same in every model's copy
                    layer.forward = partial(self._cached_forward, layer_id, layer.forward)
            self._caching_copies[model] = model_copy
        return self._caching_copies[model]

    def _cached_forward(
        self, layer_id: int, forward: Callable[..., Any], hidden: Tensor, *args: Any, **kwargs: Any
    ) -> Any:
        """Run the layer, unless it last ran on this same input."""
        cached = self._layer_cache.get(layer_id)
        if cached is not None:
            cached_input, cached_output = cached
            if torch.equal(cached_input, hidden):
                return cached_output
        output = forward(hidden, *args, **kwargs)
        self._layer_cache[layer_id] = (hidden, output)
        return output


def _has_lora(layer: torch.nn.Module) -> bool:
    return any(isinstance(module, LoraLayer) for module in layer.modules())
