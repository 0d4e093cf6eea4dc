"""Linear layers in the kernel: quantised weights times int16 inputs, plus each token's LoRA.

A block of weights is unpacked to int16 once, and is multiplied by many tokens while it is in the
L1 cache. Every block of 64 inputs has its own scale, so no token's result depends on another's.
"""

from typing import Any

import numpy as np
from numba import float32, int8, int16, int32, uint8

from locket_app.engine.cpu.intrinsics import (
    CACHE_LINE_BYTES,
    Pointer,
    Vector,
    add_pair_products,
    add_product,
    advance,
    bitcast,
    broadcast,
    get_struct,
    jit,
    jit_inline,
    join_bytes,
    load,
    look_up,
    multiply,
    pointer,
    prefetch,
    split_nibbles,
    stack_array,
    store,
    to_float32,
    to_int16,
)
from locket_app.engine.cpu.structs import (
    BLOCK_SIZE,
    LINEAR,
    LORA,
    MAX_INPUT_LEVEL,
    MAX_MERGED_LINEARS,
    MAX_NF4_LEVEL,
    NF4_LEVELS,
    PANEL_WIDTH,
    SCALE_BYTES,
    TOKEN,
    WIDE_LANES,
)
from locket_app.engine.cpu.task_queue import claim_tasks

# One task computes this many output features for this many tokens.
_TASK_WIDTH = WIDE_LANES
_TASK_TOKENS = 64
_TASK_OUTPUTS = _TASK_WIDTH * _TASK_TOKENS

_PAIRS_PER_BLOCK = BLOCK_SIZE // 2
_PAIR_LANES = 2 * PANEL_WIDTH
_BLOCK_WEIGHTS = BLOCK_SIZE * PANEL_WIDTH
_NF4_LINES_PER_BLOCK = _BLOCK_WEIGHTS // 2 // CACHE_LINE_BYTES
_PREFETCH_BYTES = 2048  # how far ahead of its use a weight is requested

_LEVEL_BYTES = np.rint(NF4_LEVELS * MAX_NF4_LEVEL).astype("<i2").view(np.uint8)
_LOW_BYTES, _HIGH_BYTES = _LEVEL_BYTES[0::2].copy(), _LEVEL_BYTES[1::2].copy()


@jit
def run_linears(
    queue: Pointer, batch: Any, first: int, end: int, num_tokens: int, outputs_address: int
) -> None:
    """Apply the linear layers `first:end` to `batch.inputs`, and concatenate their outputs."""
    count = end - first
    in_features = get_struct(batch.linears, LINEAR, first).in_features
    for token in claim_tasks(queue, num_tokens):
        inputs = advance(pointer(batch.inputs, float32), token * in_features)
        _quantize_inputs(batch, inputs, in_features, token, num_tokens)
        for index in range(count if batch.max_rank else 0):
            lora = _get_lora(batch, token, first + index)
            _apply_lora_a(lora, inputs, in_features, _get_lora_state(batch, token, index))

    tasks_across = 0
    row_size = 0
    for index in range(count):
        out_features = get_struct(batch.linears, LINEAR, first + index).out_features
        tasks_across += divide_up(out_features, _TASK_WIDTH)
        row_size += out_features

    totals = stack_array(float32, _TASK_OUTPUTS)
    for task in claim_tasks(queue, tasks_across * divide_up(num_tokens, _TASK_TOKENS)):
        first_token = task // tasks_across * _TASK_TOKENS
        task_tokens = min(_TASK_TOKENS, num_tokens - first_token)
        # Find the layer that the task belongs to, and its first output feature there.
        index = 0
        feature = task % tasks_across * _TASK_WIDTH
        outputs = pointer(outputs_address, float32)
        linear = get_struct(batch.linears, LINEAR, first)
        while feature >= linear.out_features:
            feature -= divide_up(linear.out_features, _TASK_WIDTH) * _TASK_WIDTH
            outputs = advance(outputs, linear.out_features)
            index += 1
            linear = get_struct(batch.linears, LINEAR, first + index)

        _multiply_weights(batch, linear, feature, first_token, task_tokens, num_tokens, totals)
        for row in range(task_tokens):
            token = first_token + row
            row_totals = advance(totals, row * _TASK_WIDTH)
            if batch.max_rank:
                lora = _get_lora(batch, token, first + index)
                lora_b = advance(pointer(lora.lora_b, float32), feature)
                state = _get_lora_state(batch, token, index)
                vector_times_matrix(state, lora.rank, lora_b, linear.out_features, row_totals)
            _write_outputs(linear, feature, row_totals, advance(outputs, token * row_size))


@jit
def divide_up(size: int, part_size: int) -> int:
    return (size + part_size - 1) // part_size


@jit
def vector_times_matrix(
    vector: Pointer, size: int, matrix: Pointer, row_stride: int, totals: Pointer
) -> None:
    """Add `vector[:size] @ matrix[:size, :WIDE_LANES]` to `totals`."""
    total = load(totals, WIDE_LANES)
    for row in range(size):
        values = to_float32(load(advance(matrix, row * row_stride), WIDE_LANES))
        total = add_product(total, broadcast(vector[row], WIDE_LANES), values)
    store(totals, total)


@jit
def _get_lora(batch: Any, token: int, linear_index: int) -> Any:
    loras = get_struct(batch.tokens, TOKEN, token).loras
    return get_struct(loras, LORA, linear_index)


@jit
def _get_lora_state(batch: Any, token: int, index: int) -> Pointer:
    start = (token * MAX_MERGED_LINEARS + index) * batch.max_rank
    return advance(pointer(batch.lora_states, float32), start)


@jit
def _apply_lora_a(lora: Any, inputs: Pointer, in_features: int, state: Pointer) -> None:
    for row in range(lora.rank):
        weights = advance(pointer(lora.lora_a, float32), row * in_features)
        total = float32(0)
        for feature in range(in_features):
            total += weights[feature] * inputs[feature]
        state[row] = total * lora.scaling


@jit
def _quantize_inputs(
    batch: Any, inputs: Pointer, in_features: int, token: int, num_tokens: int
) -> None:
    """Round one token's inputs to int16. A last, partial block meets weights that are zero."""
    for block in range(divide_up(in_features, BLOCK_SIZE)):
        values = advance(inputs, block * BLOCK_SIZE)
        size = min(BLOCK_SIZE, in_features - block * BLOCK_SIZE)
        absmax_bits = int32(0)  # positive floats sort as their bits do, and that loop vectorises
        for index in range(size):
            bits = bitcast(abs(values[index]), int32)
            absmax_bits = bits if bits > absmax_bits else absmax_bits
        scale = bitcast(absmax_bits, float32) / float32(MAX_INPUT_LEVEL) + float32(1e-30)

        slot = block * num_tokens + token
        pointer(batch.input_scales, float32)[slot] = scale
        levels = advance(pointer(batch.input_levels, int16), slot * BLOCK_SIZE)
        for index in range(size):
            levels[index] = int32(np.rint(values[index] / scale))


@jit
def _multiply_weights(
    batch: Any,
    linear: Any,
    feature: int,
    first_token: int,
    task_tokens: int,
    num_tokens: int,
    totals: Pointer,
) -> None:
    """Fill `totals`, [task_tokens, _TASK_WIDTH], with the base layer's outputs from `feature`."""
    for index in range(task_tokens * _TASK_WIDTH):
        totals[index] = 0
    num_blocks = divide_up(linear.in_features, BLOCK_SIZE)
    block_bytes = SCALE_BYTES + _BLOCK_WEIGHTS * linear.bits // 8
    address = linear.weights + feature // PANEL_WIDTH * num_blocks * block_bytes
    weights = stack_array(int16, _BLOCK_WEIGHTS)
    bits = linear.bits
    input_levels = pointer(batch.input_levels, int32)
    input_scales = pointer(batch.input_scales, float32)

    for panel in range(divide_up(min(_TASK_WIDTH, linear.out_features - feature), PANEL_WIDTH)):
        for block in range(num_blocks):
            weight_scales = load(pointer(address, float32), PANEL_WIDTH)
            prefetch(address + _PREFETCH_BYTES)
            slot = block * num_tokens + first_token
            pairs = advance(input_levels, slot * _PAIRS_PER_BLOCK)
            scales = advance(input_scales, slot)
            target = advance(totals, panel * PANEL_WIDTH)

            levels = address + SCALE_BYTES
            address += block_bytes
            if bits == 4 and task_tokens <= 2:
                for row in range(task_tokens):
                    _add_scaled(
                        _multiply_nf4(levels, pairs, row), weight_scales, scales, target, row
                    )
                continue

            if bits == 4:
                _unpack_nf4(levels, weights)
            else:
                _unpack_int8(levels, weights)
            row = 0
            while row + 4 <= task_tokens:
                _multiply_four_tokens(weights, weight_scales, pairs, scales, target, row)
                row += 4
            while row < task_tokens:
                _multiply_one_token(weights, weight_scales, pairs, scales, target, row)
                row += 1


@jit_inline
def _load_nf4_line(address: int, line: int) -> tuple[Vector, ...]:
    """Return the int16 levels of one cache line, which holds four pairs of input features."""
    low_table = load(pointer(_LOW_BYTES.ctypes.data, uint8), 16)
    high_table = load(pointer(_HIGH_BYTES.ctypes.data, uint8), 16)
    start = address + line * CACHE_LINE_BYTES
    prefetch(start + _PREFETCH_BYTES)
    low, high = split_nibbles(load(pointer(start, uint8), CACHE_LINE_BYTES))
    first, second = join_bytes(look_up(low_table, low), look_up(high_table, low))
    third, fourth = join_bytes(look_up(low_table, high), look_up(high_table, high))
    return first, second, third, fourth


@jit_inline
def _multiply_nf4(address: int, pairs: Pointer, row: int) -> Vector:
    """Multiply a block by a single token, for which the unpacked levels need not be stored."""
    total = broadcast(int32(0), PANEL_WIDTH)
    for line in range(_NF4_LINES_PER_BLOCK):
        levels = _load_nf4_line(address, line)
        for index in range(4):
            inputs = _broadcast_pair(pairs, row, 4 * line + index)
            total = add_pair_products(total, levels[index], inputs)
    return total


@jit_inline
def _unpack_nf4(address: int, weights: Pointer) -> None:
    for line in range(_NF4_LINES_PER_BLOCK):
        levels = _load_nf4_line(address, line)
        for index in range(4):
            store(advance(weights, (4 * line + index) * _PAIR_LANES), levels[index])


@jit_inline
def _unpack_int8(address: int, weights: Pointer) -> None:
    for start in range(0, _BLOCK_WEIGHTS, CACHE_LINE_BYTES):
        prefetch(address + start + _PREFETCH_BYTES)
        levels = load(pointer(address + start, int8), CACHE_LINE_BYTES)
        store(advance(weights, start), to_int16(levels))


@jit_inline
def _multiply_one_token(
    weights: Pointer,
    weight_scales: Vector,
    pairs: Pointer,
    input_scales: Pointer,
    totals: Pointer,
    row: int,
) -> None:
    total = broadcast(int32(0), PANEL_WIDTH)
    for pair in range(_PAIRS_PER_BLOCK):
        levels = load(advance(weights, pair * _PAIR_LANES), _PAIR_LANES)
        total = add_pair_products(total, levels, _broadcast_pair(pairs, row, pair))
    _add_scaled(total, weight_scales, input_scales, totals, row)


@jit_inline
def _multiply_four_tokens(
    weights: Pointer,
    weight_scales: Vector,
    pairs: Pointer,
    input_scales: Pointer,
    totals: Pointer,
    row: int,
) -> None:
    """Do the work of `_multiply_one_token` four times, and load each weight only once."""
    first = second = third = fourth = broadcast(int32(0), PANEL_WIDTH)
    for pair in range(_PAIRS_PER_BLOCK):
        levels = load(advance(weights, pair * _PAIR_LANES), _PAIR_LANES)
        first = add_pair_products(first, levels, _broadcast_pair(pairs, row, pair))
        second = add_pair_products(second, levels, _broadcast_pair(pairs, row + 1, pair))
        third = add_pair_products(third, levels, _broadcast_pair(pairs, row + 2, pair))
        fourth = add_pair_products(fourth, levels, _broadcast_pair(pairs, row + 3, pair))
    _add_scaled(first, weight_scales, input_scales, totals, row)
    _add_scaled(second, weight_scales, input_scales, totals, row + 1)
    _add_scaled(third, weight_scales, input_scales, totals, row + 2)
    _add_scaled(fourth, weight_scales, input_scales, totals, row + 3)


@jit_inline
def _broadcast_pair(pairs: Pointer, row: int, pair: int) -> Vector:
    return broadcast(pairs[row * _PAIRS_PER_BLOCK + pair], PANEL_WIDTH)


@jit_inline
def _add_scaled(
    products: Vector, weight_scales: Vector, input_scales: Pointer, totals: Pointer, row: int
) -> None:
    scales = multiply(weight_scales, broadcast(input_scales[row], PANEL_WIDTH))
    target = advance(totals, row * _TASK_WIDTH)
    store(target, add_product(load(target, PANEL_WIDTH), to_float32(products), scales))


@jit
def _write_outputs(linear: Any, feature: int, totals: Pointer, outputs: Pointer) -> None:
    width = min(_TASK_WIDTH, linear.out_features - feature)
    if linear.bias:
        for index in range(width):
            totals[index] += pointer(linear.bias, float32)[feature + index]
    for index in range(width):
        outputs[feature + index] = totals[index]
