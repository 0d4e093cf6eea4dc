"""Runs a whole forward pass in one call of the CPU kernel, which does not hold the GIL."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from locket_app.engine.cpu.kernel import run_kernel
from locket_app.engine.cpu.packed_linear import PackedLinear
from locket_app.engine.cpu.structs import (
    LAYER,
    LINEAR,
    LORA,
    MAX_HEAD_DIM,
    PROJECTIONS,
    TOKEN,
    WIDE_LANES,
)
from locket_app.engine.decoder_layers import DecoderLayer
from locket_app.engine.model_runner import LoRAWeights, ModelRunner, ScheduledSequence, is_supported

_GELU = "gelu_pytorch_tanh"


def is_kernel_architecture(config: Any) -> bool:
    """Return whether `CpuModelRunner` can run a model with this config, once it is packed."""
    return (
        is_supported(config)
        and get_activation(config) in ("silu", _GELU)
        and config.head_dim <= MAX_HEAD_DIM
    )


def fits_cpu_kernel(model: Any) -> bool:
    return is_kernel_architecture(model.config) and isinstance(model.lm_head, PackedLinear)


class _LoRATable(NamedTuple):
    entries: np.ndarray  # a `LORA` for each linear layer
    max_rank: int


class CpuModelRunner(ModelRunner):
    """Describes the model and each batch to the kernel, as the structs in `cpu.structs`."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._norm_weights: list[Tensor] = []  # the structs point into these
        linears = [getattr(layer, name) for layer in self._layers for name in PROJECTIONS]
        linears.append(model.lm_head)
        self._linear_indices = {linear: index for index, linear in enumerate(linears)}
        self._lora_tables = WeakKeyDictionary[LoRAWeights, _LoRATable]()

        config = model.config
        self._max_in_features = max(linear.in_features for linear in linears)
        qkv_size = (self._num_heads + 2 * self._num_kv_heads) * self._head_dim
        self._max_out_features = max(qkv_size, 2 * config.intermediate_size, config.hidden_size)
        self._model_fields = {
            "linears": np.array([linear.describe() for linear in linears], LINEAR),
            "layers": np.array([self._describe_layer(layer) for layer in self._layers], LAYER),
            "num_layers": len(self._layers),
            "norm": self._keep_norm_weight(model.model.norm),
            "hidden_size": config.hidden_size,
            "intermediate_size": config.intermediate_size,
            "num_heads": self._num_heads,
            "num_kv_heads": self._num_kv_heads,
            "head_dim": self._head_dim,
            "uses_gelu": get_activation(config) == _GELU,
            "rms_norm_eps": config.rms_norm_eps,
        }

    def _forward(self, batch: Sequence[ScheduledSequence]) -> Tensor:
        loras = [self._get_lora_table(sequence.lora) for sequence in batch]
        block_tables = []  # the structs point into these
        entries = []  # a `TOKEN` for each token
        needs_logits = []
        for sequence, lora in zip(batch, loras, strict=True):
            num_new = len(sequence.tokens)
            blocks = sequence.kv_cache.reserve_blocks(num_new, self._kv_cache_shape)
            block_tables.append(np.array([block.data_ptr() for block in blocks], np.int64))
            addresses = (block_tables[-1].ctypes.data, lora.entries.ctypes.data)
            num_cached = len(sequence.kv_cache.tokens)
            entries += [(num_cached + index, *addresses) for index in range(num_new)]
            needs_logits += [index >= num_new - sequence.num_logits for index in range(num_new)]

        # The kernel gives logits for the first tokens, and takes the tokens in any order.
        order = np.argsort(np.logical_not(needs_logits), kind="stable")
        tokens = np.array(entries, TOKEN)[order]
        decoder = self._model.model
        input_ids = torch.tensor([token for sequence in batch for token in sequence.tokens])
        hidden_states = torch.from_numpy(decoder.embed_tokens(input_ids).numpy()[order])
        cos, sin = decoder.rotary_emb(hidden_states, torch.tensor(tokens["position"])[None])
        logits = torch.empty(sum(needs_logits), self._model.lm_head.out_features)
        run_kernel(
            self._max_in_features,
            self._max_out_features,
            **self._model_fields,
            tokens=tokens,
            num_tokens=len(tokens),
            num_outputs=len(logits),
            max_rank=max(lora.max_rank for lora in loras),
            cos=cos.contiguous().numpy(),
            sin=sin.contiguous().numpy(),
            hidden_states=hidden_states.numpy(),
            inputs=np.empty((len(tokens), self._max_in_features), np.float32),
            outputs=logits.numpy(),
        )
        return logits

    def _describe_layer(self, layer: DecoderLayer) -> tuple[float, ...]:
        norms = (
            layer.input_layernorm,
            layer.q_norm,
            layer.k_norm,
            layer.post_attention_layernorm,
            layer.pre_feedforward_layernorm,
            layer.post_feedforward_layernorm,
        )
        return (
            *(0 if norm is None else self._keep_norm_weight(norm) for norm in norms),
            layer.sliding_window or 0,
            layer.scaling,
            layer.attn_logit_softcapping or 0,
        )

    def _keep_norm_weight(self, norm: Any) -> int:
        """Return the address of what an RMSNorm multiplies by."""
        offset = 1 if self._model.config.model_type == "gemma2" else 0
        self._norm_weights.append(norm.weight.detach().float() + offset)
        return self._norm_weights[-1].data_ptr()

    def _get_lora_table(self, lora: LoRAWeights) -> _LoRATable:
        if lora not in self._lora_tables:
            entries = np.zeros(len(self._linear_indices), LORA)
            for linear, (lora_a, lora_b, scaling) in lora.layers.items():
                _require_kernel_layout(linear, lora_a, lora_b)
                entry = (lora_a.data_ptr(), lora_b.data_ptr(), lora_b.shape[0], scaling)
                entries[self._linear_indices[linear]] = entry
            self._lora_tables[lora] = _LoRATable(entries, int(entries["rank"].max()))
        return self._lora_tables[lora]


def _require_kernel_layout(linear: Any, lora_a: Tensor, lora_b: Tensor) -> None:
    """Raise unless the matrices are as `extract_lora_weights` leaves them."""
    rank, out_features = lora_b.shape
    if not (
        lora_a.shape == (linear.in_features, rank)
        and out_features == linear.out_features
        and lora_a.dtype == lora_b.dtype == torch.float32
        and (lora_a.stride(), lora_b.stride(1)) == ((1, linear.in_features), 1)
        and lora_b.untyped_storage().nbytes() == lora_b.nbytes + 4 * WIDE_LANES
    ):
        raise RuntimeError("An adapter's matrices do not fit their layer.")


def get_activation(config: Any) -> str:
    return str(getattr(config, "hidden_activation", None) or config.hidden_act)
