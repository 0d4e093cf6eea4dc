"""Describes the decoder layers of the supported architectures in one form."""

from dataclasses import dataclass
from typing import Any

from torch import nn

# The architectures whose layers `DecoderLayer` describes. Others run through transformers.
SUPPORTED_MODEL_TYPES = ("llama", "qwen3", "gemma2")


@dataclass(frozen=True)
class DecoderLayer:
    """The parts of one decoder layer, in the order in which they run.

    The four layer norms have Gemma 2's names. Llama and Qwen3 have only the two that come before
    a block, and their `post_attention_layernorm` is `pre_feedforward_layernorm` here.
    """

    index: int
    input_layernorm: nn.Module
    q_proj: nn.Linear
    k_proj: nn.Linear
    v_proj: nn.Linear
    q_norm: nn.Module | None  # Qwen3 only
    k_norm: nn.Module | None  # Qwen3 only
    scaling: float
    sliding_window: int | None
    attn_logit_softcapping: float | None  # Gemma 2 only
    o_proj: nn.Linear
    post_attention_layernorm: nn.Module | None  # Gemma 2 only
    pre_feedforward_layernorm: nn.Module
    gate_proj: nn.Linear
    up_proj: nn.Linear
    act_fn: nn.Module
    down_proj: nn.Linear
    post_feedforward_layernorm: nn.Module | None  # Gemma 2 only


def build_decoder_layers(model: Any) -> list[DecoderLayer]:
    return [_build_layer(index, layer) for index, layer in enumerate(model.model.layers)]


def _build_layer(index: int, layer: Any) -> DecoderLayer:
    attention = layer.self_attn
    mlp = layer.mlp
    is_gemma = hasattr(layer, "pre_feedforward_layernorm")
    mlp_input_norm = layer.pre_feedforward_layernorm if is_gemma else layer.post_attention_layernorm
    return DecoderLayer(
        index=index,
        input_layernorm=layer.input_layernorm,
        q_proj=attention.q_proj,
        k_proj=attention.k_proj,
        v_proj=attention.v_proj,
        q_norm=getattr(attention, "q_norm", None),
        k_norm=getattr(attention, "k_norm", None),
        scaling=attention.scaling,
        sliding_window=getattr(attention, "sliding_window", None),
        attn_logit_softcapping=getattr(attention, "attn_logit_softcapping", None),
        o_proj=attention.o_proj,
        post_attention_layernorm=layer.post_attention_layernorm if is_gemma else None,
        pre_feedforward_layernorm=mlp_input_norm,
        gate_proj=mlp.gate_proj,
        up_proj=mlp.up_proj,
        act_fn=mlp.act_fn,
        down_proj=mlp.down_proj,
        post_feedforward_layernorm=layer.post_feedforward_layernorm if is_gemma else None,
    )
