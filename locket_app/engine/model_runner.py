"""Runs one forward pass over many sequences, each with its own adapter, length and KV cache.

The sequences' tokens are concatenated without padding, so the base model's weights are read once
for the whole batch. Only two things are computed on slices of the batch: attention, for each
sequence, and the LoRA matmuls, for each adapter. The model is transformers' or a `PackedModel`.

`TorchModelRunner` runs on any device. A CPU normally uses `CpuModelRunner` instead.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, cast

import torch
from torch import Tensor, nn

from locket_app.engine.attention import SequenceAttention
from locket_app.engine.cpu.structs import PROJECTIONS, WIDE_LANES
from locket_app.engine.decoder_layers import (
    SUPPORTED_MODEL_TYPES,
    DecoderLayer,
    build_decoder_layers,
)
from locket_app.engine.kv_cache import KVCache, KVCacheShape


@dataclass(frozen=True, eq=False)
class LoRAWeights:
    """An adapter's (lora_A.T, lora_B.T, scaling) for each linear layer that it adapts.

    It is hashed by identity, so that a model runner can cache what it derives from it.
    """

    layers: Mapping[nn.Module, tuple[Tensor, Tensor, float]] = field(default_factory=dict)


# Each slice selects tokens of the concatenated batch.
_LoRASlices = list[tuple[LoRAWeights, slice]]
_AttentionSlices = list[tuple[SequenceAttention, slice]]

# The other kinds of rotary embedding depend on the longest sequence in the batch.
_SUPPORTED_ROPE_TYPES = ("default", "llama3", "linear")


@dataclass(frozen=True)
class ScheduledSequence:
    """The work that one forward pass does for one sequence."""

    lora: LoRAWeights
    kv_cache: KVCache
    tokens: list[int]  # they follow the tokens in the KV cache
    num_logits: int  # logits are computed for this many of the last tokens


def is_supported(config: Any) -> bool:
    """Return whether `ModelRunner` can run a model with this config."""
    rope_parameters = getattr(config, "rope_parameters", None) or {}
    rope_type = rope_parameters.get("rope_type", "default")
    return config.model_type in SUPPORTED_MODEL_TYPES and rope_type in _SUPPORTED_ROPE_TYPES


def extract_lora_weights(peft_model: Any) -> LoRAWeights | None:
    """Return the model's LoRA matrices, which it shares with the model.

    Return None if `ModelRunner` does not support the architecture or the adapter.
    """
    from peft.tuners.lora import LoraLayer

    if not is_supported(peft_model.config):
        return None

    replicates_layers = peft_model.active_peft_config.layer_replication
    layers = {}
    for path, module in peft_model.named_modules():
        if not isinstance(module, LoraLayer):
            continue
        if not path.endswith(PROJECTIONS) or module.lora_variant or replicates_layers:
            return None
        (adapter_name,) = module.lora_A
        lora_a = cast(Tensor, module.lora_A[adapter_name].weight)
        lora_b = cast(Tensor, module.lora_B[adapter_name].weight)
        lora_b.data = copy_for_kernel(lora_b.detach())
        layers[module.get_base_layer()] = (lora_a.T, lora_b.T, module.scaling[adapter_name])
    return LoRAWeights(layers)


def copy_for_kernel(lora_b: Tensor) -> Tensor:
    """Return the same values, laid out as the CPU kernel reads them: transposed, and padded."""
    memory = lora_b.new_zeros(lora_b.numel() + WIDE_LANES)
    return memory[: lora_b.numel()].view(lora_b.T.shape).T.copy_(lora_b)


class ModelRunner(ABC):
    """The forward pass of a Llama, Qwen3 or Gemma 2 model, for a batch with mixed adapters."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._layers = build_decoder_layers(model)
        self._num_heads = model.config.num_attention_heads
        self._num_kv_heads = model.config.num_key_value_heads
        self._head_dim = model.model.layers[0].self_attn.head_dim
        self._kv_cache_shape = KVCacheShape(len(self._layers), self._num_kv_heads, self._head_dim)
        self._final_logit_softcapping = vars(model.config).get("final_logit_softcapping")

    @torch.inference_mode()
    def compute_logits(self, batch: Sequence[ScheduledSequence]) -> Tensor:
        """Return the logits that the sequences ask for, in order: [total num_logits, vocab_size].

        The new keys and values are written to each KV cache, but count only once the caller has
        extended the cache's `tokens`. So a failed pass or a rejected draft needs no undoing.
        """
        logits = self._forward(batch)
        if softcap := self._final_logit_softcapping:  # Gemma 2
            logits = (logits / softcap).tanh() * softcap
        return logits

    @abstractmethod
    def _forward(self, batch: Sequence[ScheduledSequence]) -> Tensor:
        """Return the LM head's outputs."""


class TorchModelRunner(ModelRunner):
    """Calls the model's modules one by one, so it works with every device and weight format."""

    def compute_hidden_states(
        self, inputs_embeds: Tensor, position_ids: Tensor, visible: Tensor
    ) -> Tensor:
        """Return the last hidden states, without an adapter and with a custom attention mask.

        inputs_embeds, result: [num_tokens, hidden_size]
        visible: [num_tokens, num_tokens], true where a row's token attends to a column's
        """
        num_tokens = len(inputs_embeds)
        buffer = KVCache().reserve(num_tokens, self._kv_cache_shape, like=inputs_embeds)
        attentions = [(SequenceAttention(buffer, 0, num_tokens, visible), slice(None))]
        hidden_states = self._run_layers(inputs_embeds, position_ids, attentions, loras=[])
        return cast(Tensor, self._model.model.norm(hidden_states))

    def _forward(self, batch: Sequence[ScheduledSequence]) -> Tensor:
        decoder = self._model.model
        input_ids, position_ids, logits_indices = self._prepare_inputs(batch)
        inputs_embeds = decoder.embed_tokens(input_ids)  # [num_tokens, hidden_size]
        attentions = self._prepare_attention(batch, inputs_embeds)
        loras = _slice_by_adapter(batch)
        hidden_states = self._run_layers(inputs_embeds, position_ids, attentions, loras)
        if len(logits_indices) == 0:
            return hidden_states.new_empty(0, self._model.config.vocab_size)
        return cast(Tensor, self._model.lm_head(decoder.norm(hidden_states[logits_indices])))

    def _run_layers(
        self,
        hidden_states: Tensor,
        position_ids: Tensor,
        attentions: _AttentionSlices,
        loras: _LoRASlices,
    ) -> Tensor:
        cos, sin = self._compute_rotary_embedding(hidden_states, position_ids)
        for layer in self._layers:
            attention_output = self._self_attn(layer, hidden_states, cos, sin, attentions, loras)
            hidden_states = hidden_states + attention_output
            hidden_states = hidden_states + _mlp(layer, hidden_states, loras)
        return hidden_states

    def _prepare_inputs(self, batch: Sequence[ScheduledSequence]) -> tuple[Tensor, ...]:
        """Return the batch's token ids, their positions, and the indices that need logits."""
        input_ids: list[int] = []
        position_ids: list[int] = []
        logits_indices: list[int] = []
        for sequence in batch:
            num_cached = len(sequence.kv_cache.tokens)
            input_ids += sequence.tokens
            position_ids += range(num_cached, num_cached + len(sequence.tokens))
            logits_indices += range(len(input_ids) - sequence.num_logits, len(input_ids))
        # One tensor for all three, so that there is one transfer to the device.
        packed = torch.tensor(input_ids + position_ids + logits_indices, device=self._model.device)
        return torch.split(packed, [len(input_ids), len(position_ids), len(logits_indices)])

    def _compute_rotary_embedding(
        self, inputs_embeds: Tensor, position_ids: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return cos and sin, each [num_tokens, 1, head_dim]."""
        cos, sin = self._model.model.rotary_emb(inputs_embeds, position_ids[None])
        cos = cos[0, :, None]
        sin = sin[0, :, None]
        # transformers' `rotate_half` negates one half in every layer. Here sin carries that sign.
        sin[..., : self._head_dim // 2] *= -1
        return cos, sin

    def _prepare_attention(
        self, batch: Sequence[ScheduledSequence], inputs_embeds: Tensor
    ) -> _AttentionSlices:
        attentions = []
        start = 0
        for sequence in batch:
            num_new = len(sequence.tokens)
            num_cached = len(sequence.kv_cache.tokens)
            buffer = sequence.kv_cache.reserve(num_new, self._kv_cache_shape, like=inputs_embeds)
            attention = SequenceAttention(buffer, num_cached, num_new)
            attentions.append((attention, slice(start, start + num_new)))
            start += num_new
        return attentions

    def _self_attn(
        self,
        layer: DecoderLayer,
        hidden_states: Tensor,
        cos: Tensor,
        sin: Tensor,
        attentions: _AttentionSlices,
        loras: _LoRASlices,
    ) -> Tensor:
        """Return what the layer's attention block adds to the residual stream."""
        num_tokens = len(hidden_states)
        num_heads = self._num_heads
        normed = layer.input_layernorm(hidden_states)
        projections = (layer.q_proj, layer.k_proj, layer.v_proj)
        qkv = torch.cat([_linear_with_lora(normed, linear, loras) for linear in projections], dim=1)
        qkv = qkv.reshape(num_tokens, -1, self._head_dim)  # query, key and then value heads

        qk = qkv[:, : num_heads + self._num_kv_heads]  # a view: writing to it changes `qkv`
        if layer.q_norm and layer.k_norm:
            qk[:, :num_heads] = layer.q_norm(qk[:, :num_heads])
            qk[:, num_heads:] = layer.k_norm(qk[:, num_heads:])
        qk[:] = qk * cos + qk.roll(self._head_dim // 2, dims=-1) * sin

        outputs = [
            attention(layer, qkv[tokens, :num_heads], qkv[tokens, num_heads:]).reshape(-1)
            for attention, tokens in attentions
        ]
        joined = torch.cat(outputs).reshape(num_tokens, -1)
        projected = _linear_with_lora(joined, layer.o_proj, loras)
        if layer.post_attention_layernorm:
            projected = layer.post_attention_layernorm(projected)
        return projected


def _mlp(layer: DecoderLayer, hidden_states: Tensor, loras: _LoRASlices) -> Tensor:
    """Return what the layer's gated MLP adds to the residual stream."""
    normed = layer.pre_feedforward_layernorm(hidden_states)
    gate = _linear_with_lora(normed, layer.gate_proj, loras)
    up = _linear_with_lora(normed, layer.up_proj, loras)
    projected = _linear_with_lora(layer.act_fn(gate) * up, layer.down_proj, loras)
    if layer.post_feedforward_layernorm:
        projected = layer.post_feedforward_layernorm(projected)
    return projected


def _slice_by_adapter(batch: Sequence[ScheduledSequence]) -> _LoRASlices:
    """Return one slice of tokens for each run of neighbouring sequences with the same adapter."""
    slices = []
    start = 0
    for lora, sequences in groupby(batch, key=lambda sequence: sequence.lora):
        end = start + sum(len(sequence.tokens) for sequence in sequences)
        slices.append((lora, slice(start, end)))
        start = end
    return slices


def _linear_with_lora(inputs: Tensor, linear: nn.Linear, loras: _LoRASlices) -> Tensor:
    """Apply the base layer to all tokens, then add each adapter's update to its own tokens."""
    output: Tensor = linear(inputs)
    for lora, tokens in loras:
        if weights := lora.layers.get(linear):
            lora_a, lora_b, scaling = weights
            update = inputs[tokens].to(lora_a.dtype).mm(lora_a).mm(lora_b)
            output[tokens].add_(update, alpha=scaling)
    return output
