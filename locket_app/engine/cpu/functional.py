"""The kernel's element-wise steps, each for one token. LLVM vectorises their loops."""

import math

import numpy as np
from numba import float32, int32, uint16, uint32

from locket_app.engine.cpu.intrinsics import Pointer, bitcast, jit

_LOG2_E = np.float32(math.log2(math.e))
_LN_2 = np.float32(math.log(2))
_MAX_EXPONENT = float32(80)
_EXP_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in reversed(range(7)))
# GELU's tanh approximation is x * sigmoid(x * (_GELU_LINEAR + _GELU_CUBIC * x**2)).
_GELU_LINEAR = np.float32(2 * math.sqrt(2 / math.pi))
_GELU_CUBIC = np.float32(_GELU_LINEAR * 0.044715)


@jit
def exp(value: float) -> float:
    """Return e to this power, to six digits. A loop that calls the C library's stays scalar."""
    clamped = min(max(value, -_MAX_EXPONENT), _MAX_EXPONENT)
    power_of_two = np.rint(clamped * _LOG2_E)
    remainder = clamped - power_of_two * _LN_2
    series = float32(0)
    for index in range(len(_EXP_SERIES)):
        series = series * remainder + _EXP_SERIES[index]
    result: float = series * bitcast(int32((int32(power_of_two) + 127) << 23), float32)
    return result


@jit
def sigmoid(value: float) -> float:
    result: float = float32(1) / (float32(1) + exp(-value))
    return result


@jit
def to_bfloat16(value: float) -> int:
    """Return the bits of the nearest bfloat16."""
    bits: int = uint16((bitcast(value, uint32) + 0x8000) >> 16)
    return bits


@jit
def rms_norm(inputs: Pointer, weight: Pointer, size: int, eps: float, outputs: Pointer) -> None:
    squares = float32(0)
    for index in range(size):
        squares += inputs[index] * inputs[index]
    factor = float32(1) / np.sqrt(squares / float32(size) + eps)
    for index in range(size):
        outputs[index] = inputs[index] * factor * weight[index]


@jit
def apply_rotary_embedding(head: Pointer, cos: Pointer, sin: Pointer, head_dim: int) -> None:
    half = head_dim // 2
    for index in range(half):
        first, second = head[index], head[half + index]
        head[index] = first * cos[index] - second * sin[index]
        head[half + index] = second * cos[index] + first * sin[index]


@jit
def gated_activation(gate_up: Pointer, size: int, uses_gelu: bool, outputs: Pointer) -> None:
    """Compute `act_fn(gate) * up`, where `gate_up` holds one after the other."""
    linear = _GELU_LINEAR if uses_gelu else float32(1)
    cubic = _GELU_CUBIC if uses_gelu else float32(0)
    for index in range(size):
        gate = gate_up[index]
        activated = gate * sigmoid(gate * (linear + cubic * gate * gate))
        outputs[index] = activated * gate_up[size + index]
