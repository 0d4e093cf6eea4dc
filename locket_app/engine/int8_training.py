"""A frozen linear layer that multiplies in 8-bit integers, forwards and backwards.

It is for training on x86 CPUs without bfloat16, where it is the fastest form. Both sides of each
product are first rotated, as in QuaRot, so that no outlier sets the scale for a whole row.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

# Without VNNI, the kernel adds pairs of products in 16 bits, and 8-bit weights would overflow.
_WEIGHT_LEVELS = 63
_INPUT_LEVELS, _ZERO_POINT = 127, 128
_LARGEST_ROTATION = 64


class Int8Linear(nn.Linear):
    def __init__(self, weight: Tensor, bias: nn.Parameter | None) -> None:
        super().__init__(weight.shape[1], weight.shape[0], bias=False, device="meta")
        # PEFT gives an adapter the dtype of the `weight` that it wraps, and that must stay float32.
        self.weight = nn.Parameter(torch.empty(0), requires_grad=False)
        self._forwards, self._backwards = _Product(weight), _Product(weight.T)
        if bias is not None:
            self.bias = bias

    def forward(self, input: Tensor) -> Tensor:
        output: Tensor = _Frozen.apply(input, self._forwards, self._backwards)  # type: ignore[no-untyped-call]
        return output if self.bias is None else output + self.bias


class _Product:
    """rows -> rows @ matrix.T"""

    def __init__(self, matrix: Tensor) -> None:
        rotated = _rotated(matrix)
        self._scale = rotated.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_LEVELS
        levels = (rotated / self._scale[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self._zeros = torch.zeros(len(matrix), dtype=torch.long)

    def __call__(self, input: Tensor) -> Tensor:
        rows = _rotated(input.reshape(-1, input.shape[-1]))
        scale = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / _INPUT_LEVELS
        levels = rows.div_(scale).add_(_ZERO_POINT + 0.5).to(torch.uint8)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(levels, 1.0, _ZERO_POINT, self._packed, self._scale, self._zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        )
        return output.mul_(scale).view(*input.shape[:-1], -1)


class _Frozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, forwards: _Product, backwards: _Product) -> Tensor:
        context.backwards = backwards
        return forwards(input)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.backwards(gradients[0]), None, None


def _rotated(rows: Tensor) -> Tensor:
    size = math.gcd(rows.shape[1], _LARGEST_ROTATION)
    return (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
