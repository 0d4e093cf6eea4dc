"""One forward pass over many conversations, each with its own adapter, length and cache.

Their tokens are laid end to end, so the base's weights are read once for all, and nothing is
padded. Only the LoRA products and attention are done a conversation at a time, each on its own
rows. The layers are transformers' own modules; this is only the loop over them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention

from locket_app.engine.kv import KeyValues
from locket_app.engine.packed import side_by_side

# By the base's layer that it adapts: A, B and their scale.
Lora = dict[nn.Module, tuple[Tensor, Tensor, float]]

_FAMILIES = ("llama", "qwen3", "gemma2")
_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


@dataclass(frozen=True)
class Piece:
    lora: Lora
    cache: KeyValues
    tokens: list[int]  # that follow the cache's
    outputs: int  # for how many of the last tokens the logits are wanted


def lora_of(view: Any) -> Lora | None:
    """The view's own tensors. None for a model or an adapter that this loop would get wrong."""
    config, settings = view.config, view.active_peft_config
    rope = (getattr(config, "rope_parameters", None) or {}).get("rope_type", "default")
    # The other kinds of rotary embedding change with the longest sequence in the batch.
    if config.model_type not in _FAMILIES or rope not in ("default", "llama3", "linear"):
        return None
    lora: Lora = {}
    for path, layer in view.named_modules():
        if isinstance(layer, LoraLayer):
            if not path.endswith(_PROJECTIONS) or layer.lora_variant or settings.layer_replication:
                return None
            (name,) = layer.lora_A
            first, second = layer.lora_A[name].weight, layer.lora_B[name].weight
            lora[layer.get_base_layer()] = (first, second.T, layer.scaling[name])  # type: ignore[assignment]
    return lora


class _Attention:
    """One conversation's part of a pass, with its views of the cache made once for all layers."""

    def __init__(self, piece: Piece, shape: tuple[int, int, int], like: Tensor) -> None:
        self._start, self._new = len(piece.cache.tokens), len(piece.tokens)
        end = self._start + self._new
        store = piece.cache.with_room(end, shape, like)
        self._slots = store[:, 0, :, self._start : end].transpose(1, 2).unbind()
        self._keys, self._values = (each.unbind() for each in store[:, :, :, :end].chunk(2, dim=2))
        self._masks: dict[int | None, Tensor | None] = {}

    def __call__(self, at: int, module: Any, queries: Tensor, keys_and_values: Tensor) -> Tensor:
        """[tokens, heads, width] each, and so the result."""
        self._slots[at].copy_(keys_and_values)
        keys, values = self._keys[at], self._values[at]
        mask = self._mask(getattr(module, "sliding_window", None), keys)
        if cap := getattr(module, "attn_logit_softcapping", None):  # the fused kernel has no cap
            grouped = queries.transpose(0, 1).unflatten(0, (keys.shape[1], -1))
            scores = (grouped @ keys[0, :, None].mT * (module.scaling / cap)).tanh() * cap
            weights = (scores if mask is None else scores + mask).float().softmax(dim=-1)
            mixed: Tensor = weights.to(values.dtype) @ values[0, :, None]
            return mixed.flatten(0, 1).transpose(0, 1)
        if self._new == 1:  # the heads that share keys go as one head's several queries
            grouped = queries.view(1, keys.shape[1], -1, keys.shape[3])
            return scaled_dot_product_attention(
                grouped, keys, values, mask, scale=module.scaling
            ).reshape(queries.shape)
        return scaled_dot_product_attention(
            queries.transpose(0, 1)[None], keys, values, mask, scale=module.scaling, enable_gqa=True
        )[0].transpose(0, 1)

    def _mask(self, window: int | None, keys: Tensor) -> Tensor | None:
        if window not in self._masks:
            end, mask = keys.shape[2], None
            if self._new > 1 or (window and end > window):
                seen = keys.new_ones(self._new, end, dtype=torch.bool).tril_(self._start)
                seen = seen.triu_(self._start - window + 1) if window else seen
                mask = keys.new_zeros(seen.shape).masked_fill_(~seen, -torch.inf)
            self._masks[window] = mask
        return self._masks[window]


@torch.inference_mode()
def ragged_logits(model: Any, pieces: Sequence[Piece]) -> Tensor:
    """[the pieces' outputs, vocabulary]. The caller extends each cache's `tokens`."""
    decoder, config = model.model, model.config
    lengths = [len(piece.tokens) for piece in pieces]
    ends = list(accumulate(lengths))
    tokens = [token for piece in pieces for token in piece.tokens]
    positions = [len(p.cache.tokens) + at for p in pieces for at in range(len(p.tokens))]
    wanted = [
        end - at for p, end in zip(pieces, ends, strict=True) for at in range(p.outputs, 0, -1)
    ]
    sent = torch.tensor(tokens + positions + wanted, device=model.device)  # in one transfer
    tokens_, positions_, wanted_ = torch.split(sent, [len(tokens), len(tokens), len(wanted)])

    hidden = decoder.embed_tokens(tokens_)  # [tokens, hidden]
    cos, sin = (each[0, :, None] for each in decoder.rotary_emb(hidden, positions_[None]))
    width, heads, kv_heads = cos.shape[-1], config.num_attention_heads, config.num_key_value_heads
    sin = torch.cat([-sin[..., : width // 2], sin[..., width // 2 :]], dim=-1)
    shape = (len(decoder.layers), 2 * kv_heads, width)
    attentions = [_Attention(piece, shape, hidden) for piece in pieces]
    adapted = _rows_by_adapter(pieces)
    for at, layer in enumerate(decoder.layers):
        own, mlp = layer.self_attn, layer.mlp
        projections = (own.q_proj, own.k_proj, own.v_proj)
        qkv = _project(layer.input_layernorm(hidden), projections, adapted).view(
            len(tokens), -1, width
        )
        turning = qkv[:, : heads + kv_heads]
        if config.model_type == "qwen3":
            turning[:, :heads] = own.q_norm(turning[:, :heads])
            turning[:, heads:] = own.k_norm(turning[:, heads:])
        torch.addcmul(turning * cos, turning.roll(width // 2, -1), sin, out=turning)
        parts = (torch.split(each, lengths) for each in (qkv[:, :heads], qkv[:, heads:]))
        mixed = [attend(at, own, q, kv) for attend, q, kv in zip(attentions, *parts, strict=True)]
        attended = _project(torch.cat(mixed).view(len(tokens), -1), (own.o_proj,), adapted)
        if config.model_type == "gemma2":
            hidden = hidden + layer.post_attention_layernorm(attended)
            normed = layer.pre_feedforward_layernorm(hidden)
        else:
            normed = layer.post_attention_layernorm(hidden := hidden + attended)
        gate, up = _project(normed, (mlp.gate_proj, mlp.up_proj), adapted).chunk(2, dim=1)
        fed = _project(mlp.act_fn(gate).mul_(up), (mlp.down_proj,), adapted)
        hidden = hidden + (
            layer.post_feedforward_layernorm(fed) if config.model_type == "gemma2" else fed
        )
    if not wanted:
        return hidden.new_empty(0, config.vocab_size)  # type: ignore[no-any-return]
    logits: Tensor = model.lm_head(decoder.norm(hidden[wanted_]))
    cap = getattr(config, "final_logit_softcapping", None)
    return (logits / cap).tanh() * cap if cap else logits


def _rows_by_adapter(pieces: Sequence[Piece]) -> list[tuple[Lora, slice]]:
    found, start = [], 0
    for _, group in groupby(pieces, key=lambda piece: id(piece.lora)):
        alike = list(group)
        end = start + sum(len(piece.tokens) for piece in alike)
        found.append((alike[0].lora, slice(start, end)))
        start = end
    return found


def _project(
    rows: Tensor, layers: Sequence[nn.Linear], adapted: Sequence[tuple[Lora, slice]]
) -> Tensor:
    output = side_by_side(layers, rows)
    for lora, own in adapted:
        column = 0
        for layer in layers:
            if matrices := lora.get(layer):
                first, second, scale = matrices
                low = linear(rows[own].to(first.dtype), first)
                target = output[own, column : column + layer.out_features]
                target.add_(low @ second, alpha=scale)
            column += layer.out_features
    return output
