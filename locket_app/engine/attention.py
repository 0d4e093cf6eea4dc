"""Attention for one sequence of a batch. It sees that sequence's KV cache and no other."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from locket_app.engine.decoder_layers import DecoderLayer


class SequenceAttention:
    """Serves one forward pass. Its masks and its views of the KV cache are shared by all layers."""

    def __init__(
        self, kv_buffer: Tensor, num_cached: int, num_new: int, visible: Tensor | None = None
    ) -> None:
        """`kv_buffer` comes from `KVCache.reserve`, and has room for the new tokens.

        `visible` is a boolean mask that replaces the causal one and any sliding window.
        """
        self._visible = visible
        self._num_cached = num_cached
        self._num_new = num_new
        num_tokens = num_cached + num_new

        # [num_layers, num_new, 2 * num_kv_heads, head_dim]
        self._new_slots = kv_buffer[:, 0, :, num_cached:num_tokens].transpose(1, 2)

        keys, values = kv_buffer[:, :, :, :num_tokens].chunk(2, dim=2)
        self._keys = keys.unbind()  # for each layer: [1, num_kv_heads, num_tokens, head_dim]
        self._values = values.unbind()
        _, _, num_kv_heads, _, head_dim = keys.shape
        self._grouped_query_shape = (1, num_kv_heads, -1, head_dim)
        self._mask_by_window: dict[int | None, Tensor | None] = {}

    def __call__(self, layer: DecoderLayer, queries: Tensor, keys_and_values: Tensor) -> Tensor:
        """Store the new tokens' keys and values, and attend to the whole sequence.

        queries: [num_new, num_heads, head_dim]
        keys_and_values: [num_new, 2 * num_kv_heads, head_dim]
        The result has the element order of `queries`, but its shape varies.
        """
        self._new_slots[layer.index] = keys_and_values
        keys = self._keys[layer.index]
        values = self._values[layer.index]
        mask = self._get_mask(layer.sliding_window)
        softcap = layer.attn_logit_softcapping

        if self._num_new == 1 and not softcap:
            # With one token, the query heads that share a KV head can go in as that head's queries.
            grouped = queries.reshape(self._grouped_query_shape)
            return scaled_dot_product_attention(grouped, keys, values, mask, scale=layer.scaling)

        by_head = queries.transpose(0, 1)  # [num_heads, num_new, head_dim]
        if not softcap:
            output = scaled_dot_product_attention(
                by_head[None], keys, values, mask, scale=layer.scaling, enable_gqa=True
            )
            return output.transpose(1, 2)

        # The fused kernel cannot soft-cap the scores, as Gemma 2 needs, so this is eager attention.
        num_kv_heads = keys.shape[1]
        grouped = by_head.reshape(num_kv_heads, -1, *by_head.shape[1:])
        scores = grouped @ keys[0, :, None].mT  # [num_kv_heads, group_size, num_new, num_tokens]
        scores = (scores * (layer.scaling / softcap)).tanh() * softcap
        if mask is not None:
            scores = scores + mask
        weights = scores.float().softmax(dim=-1).to(values.dtype)
        return (weights @ values[0, :, None]).flatten(0, 1).transpose(0, 1)

    def _get_mask(self, sliding_window: int | None) -> Tensor | None:
        if sliding_window not in self._mask_by_window:
            self._mask_by_window[sliding_window] = self._build_mask(sliding_window)
        return self._mask_by_window[sliding_window]

    def _build_mask(self, sliding_window: int | None) -> Tensor | None:
        """Return the additive mask, [num_new, num_tokens], or None if nothing is hidden."""
        num_tokens = self._num_cached + self._num_new
        fits_in_window = not sliding_window or num_tokens <= sliding_window
        keys = self._keys[0]
        visible = self._visible
        if visible is None:
            if self._num_new == 1 and fits_in_window:
                return None
            visible = keys.new_ones(self._num_new, num_tokens, dtype=torch.bool)
            visible.tril_(self._num_cached)
            if sliding_window:
                visible.triu_(self._num_cached - sliding_window + 1)
        return keys.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
