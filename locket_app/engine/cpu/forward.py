"""The kernel's forward pass, which every thread runs. `task_queue` divides the work."""

from typing import Any

from numba import float32, int64

from locket_app.engine.cpu.functional import gated_activation, rms_norm
from locket_app.engine.cpu.intrinsics import (
    Pointer,
    advance,
    get_struct,
    jit,
    pointer,
    stack_array,
)
from locket_app.engine.cpu.matmul import run_linears
from locket_app.engine.cpu.paged_attention import attend, store_keys_and_values
from locket_app.engine.cpu.structs import BATCH, LAYER, PROJECTIONS
from locket_app.engine.cpu.task_queue import QUEUE_SIZE, claim_tasks, join_queue

_Q_PROJ, _O_PROJ, _GATE_PROJ, _DOWN_PROJ = map(
    PROJECTIONS.index, ("q_proj", "o_proj", "gate_proj", "down_proj")
)
_LINEARS_PER_LAYER = len(PROJECTIONS)


@jit
def forward(batch_address: int) -> None:
    batch = get_struct(batch_address, BATCH, 0)
    queue = stack_array(int64, QUEUE_SIZE)
    join_queue(queue, batch_address)
    for index in range(batch.num_layers):
        _run_layer(queue, batch, get_struct(batch.layers, LAYER, index), index)
    if batch.norm:
        _normalize(queue, batch, batch.norm, batch.num_outputs)
    last = batch.num_layers * _LINEARS_PER_LAYER
    run_linears(queue, batch, last, last + 1, batch.num_outputs, batch.outputs)


@jit
def _run_layer(queue: Pointer, batch: Any, layer: Any, index: int) -> None:
    first = index * _LINEARS_PER_LAYER
    num_tokens = batch.num_tokens
    _normalize(queue, batch, layer.input_layernorm, num_tokens)
    run_linears(queue, batch, first + _Q_PROJ, first + _O_PROJ, num_tokens, batch.projected)
    for token in claim_tasks(queue, num_tokens):
        store_keys_and_values(batch, layer, index, token)

    if index == batch.num_layers - 1:  # nothing reads what the other tokens would compute now
        num_tokens = batch.num_outputs
    group_size = batch.num_heads // batch.num_kv_heads
    for task in claim_tasks(queue, batch.num_kv_heads * num_tokens):
        kv_head, token = divmod(task, num_tokens)
        for head in range(kv_head * group_size, (kv_head + 1) * group_size):
            attend(batch, layer, index, token, head)
    run_linears(queue, batch, first + _O_PROJ, first + _GATE_PROJ, num_tokens, batch.projected)
    _add_to_residual(queue, batch, layer.post_attention_layernorm, num_tokens)

    _normalize(queue, batch, layer.pre_feedforward_layernorm, num_tokens)
    run_linears(queue, batch, first + _GATE_PROJ, first + _DOWN_PROJ, num_tokens, batch.projected)
    size = batch.intermediate_size
    for token in claim_tasks(queue, num_tokens):
        gate_up = _get_row(batch.projected, token, 2 * size)
        gated_activation(gate_up, size, batch.uses_gelu, _get_row(batch.inputs, token, size))
    run_linears(
        queue, batch, first + _DOWN_PROJ, first + _DOWN_PROJ + 1, num_tokens, batch.projected
    )
    _add_to_residual(queue, batch, layer.post_feedforward_layernorm, num_tokens)


@jit
def _normalize(queue: Pointer, batch: Any, norm: int, num_tokens: int) -> None:
    """Write the normalised hidden states into `batch.inputs`."""
    size = batch.hidden_size
    for token in claim_tasks(queue, num_tokens):
        states = _get_row(batch.hidden_states, token, size)
        inputs = _get_row(batch.inputs, token, size)
        rms_norm(states, pointer(norm, float32), size, batch.rms_norm_eps, inputs)


@jit
def _add_to_residual(queue: Pointer, batch: Any, norm: int, num_tokens: int) -> None:
    """Add `batch.projected` to the hidden states. Gemma 2 normalises it first."""
    size = batch.hidden_size
    for token in claim_tasks(queue, num_tokens):
        update = _get_row(batch.projected, token, size)
        if norm:
            rms_norm(update, pointer(norm, float32), size, batch.rms_norm_eps, update)
        states = _get_row(batch.hidden_states, token, size)
        for feature in range(size):
            states[feature] += update[feature]


@jit
def _get_row(address: int, row: int, row_size: int) -> Pointer:
    return advance(pointer(address, float32), row * row_size)
