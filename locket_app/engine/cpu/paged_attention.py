"""Attention in the kernel. Each token sees the KV cache of its own sequence, and no other.

The cache is a list of blocks of 64 tokens, so it grows without being copied. A block holds
bfloat16, as [num_layers, num_kv_heads, 2, 64 * head_dim]. A head's values come first, by token.
Its keys follow, transposed, so that both products are a `vector_times_matrix`.
"""

from typing import Any

from numba import float32, int64, uint16

from locket_app.engine.cpu.functional import (
    apply_rotary_embedding,
    exp,
    rms_norm,
    sigmoid,
    to_bfloat16,
)
from locket_app.engine.cpu.intrinsics import (
    Pointer,
    advance,
    get_struct,
    jit,
    pointer,
    stack_array,
)
from locket_app.engine.cpu.matmul import vector_times_matrix
from locket_app.engine.cpu.structs import KV_BLOCK_TOKENS, MAX_HEAD_DIM, TOKEN, WIDE_LANES


@jit
def store_keys_and_values(batch: Any, layer: Any, layer_index: int, token: int) -> None:
    """Rotate the token's queries and keys in `batch.projected`, and extend the KV cache."""
    head_dim = batch.head_dim
    cos = advance(pointer(batch.cos, float32), token * head_dim)
    sin = advance(pointer(batch.sin, float32), token * head_dim)
    for index in range(batch.num_heads + batch.num_kv_heads):
        head = _get_projected_head(batch, token, index)
        norm = layer.q_norm if index < batch.num_heads else layer.k_norm
        if norm:
            rms_norm(head, pointer(norm, float32), head_dim, batch.rms_norm_eps, head)
        apply_rotary_embedding(head, cos, sin, head_dim)

    entry = get_struct(batch.tokens, TOKEN, token)
    block, slot = divmod(entry.position, KV_BLOCK_TOKENS)
    for kv_head in range(batch.num_kv_heads):
        key = _get_projected_head(batch, token, batch.num_heads + kv_head)
        value = advance(key, batch.num_kv_heads * head_dim)
        keys, values = _get_cached_head(batch, entry, block, layer_index, kv_head)
        for index in range(head_dim):
            keys[index * KV_BLOCK_TOKENS + slot] = to_bfloat16(key[index])
        for index in range(head_dim):
            values[slot * head_dim + index] = to_bfloat16(value[index])


@jit
def attend(batch: Any, layer: Any, layer_index: int, token: int, head: int) -> None:
    """Write one head's output for one token into `batch.inputs`, with an online softmax."""
    head_dim = batch.head_dim
    kv_head = head // (batch.num_heads // batch.num_kv_heads)
    query = _get_projected_head(batch, token, head)
    entry = get_struct(batch.tokens, TOKEN, token)
    end = entry.position + 1
    start = max(0, end - layer.sliding_window) if layer.sliding_window else 0

    block_scores = stack_array(float32, KV_BLOCK_TOKENS)
    totals = stack_array(float32, MAX_HEAD_DIM)
    for index in range(MAX_HEAD_DIM):
        totals[index] = 0
    max_score = float32(-1e30)
    total_weight = float32(0)
    while start < end:
        block, slot = divmod(start, KV_BLOCK_TOKENS)
        count = min(KV_BLOCK_TOKENS - slot, end - start)
        keys, values = _get_cached_head(batch, entry, block, layer_index, kv_head)
        for index in range(KV_BLOCK_TOKENS):
            block_scores[index] = 0
        vector_times_matrix(query, head_dim, keys, KV_BLOCK_TOKENS, block_scores)
        scores = advance(block_scores, slot)
        new_max_score = max(max_score, _scale_scores(layer, scores, count))

        correction = exp(max_score - new_max_score)
        max_score = new_max_score
        total_weight *= correction
        for index in range(head_dim):
            totals[index] *= correction
        for index in range(count):
            scores[index] = exp(scores[index] - max_score)
            total_weight += scores[index]
        # The lanes past `head_dim` read the next token's values, or the keys, and are ignored.
        for lane in range(0, head_dim, WIDE_LANES):
            first_value = advance(values, slot * head_dim + lane)
            vector_times_matrix(scores, count, first_value, head_dim, advance(totals, lane))
        start += count

    outputs = advance(pointer(batch.inputs, float32), (token * batch.num_heads + head) * head_dim)
    for index in range(head_dim):
        outputs[index] = totals[index] / total_weight


@jit
def _scale_scores(layer: Any, scores: Pointer, count: int) -> float:
    """Scale and soft-cap the scores in place, and return the largest."""
    scaling = layer.scaling
    for index in range(count):
        scores[index] *= scaling
    cap = layer.attn_logit_softcapping
    if cap:
        for index in range(count):
            tanh = float32(2) * sigmoid(float32(2) * scores[index] / cap) - float32(1)
            scores[index] = cap * tanh
    largest: float = scores[0]
    for index in range(count):
        largest = scores[index] if scores[index] > largest else largest
    return largest


@jit
def _get_projected_head(batch: Any, token: int, index: int) -> Pointer:
    """Return one of the token's heads: the queries come first, then the keys, then the values."""
    heads_per_token = batch.num_heads + 2 * batch.num_kv_heads
    start = (token * heads_per_token + index) * batch.head_dim
    return advance(pointer(batch.projected, float32), start)


@jit
def _get_cached_head(
    batch: Any, entry: Any, block: int, layer_index: int, kv_head: int
) -> tuple[Pointer, Pointer]:
    """Return a head's keys and values in one block of a token's KV cache."""
    size = KV_BLOCK_TOKENS * batch.head_dim
    memory = pointer(pointer(entry.block_table, int64)[block], uint16)
    values = advance(memory, (layer_index * batch.num_kv_heads + kv_head) * 2 * size)
    return advance(values, size), values
