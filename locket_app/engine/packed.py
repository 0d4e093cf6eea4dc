"""Frozen linear layers over int8 weights with one scale a row: the form that a CPU serves in.

They are `nn.Linear`s so that PEFT wraps them like any other.
"""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor, nn

# Without VNNI, fbgemm adds pairs of products in 16 bits, so an input can have only 7.
_LEVELS, _ZERO_POINT = 63, 64
_FINE = 2 * _LEVELS  # how much finer the second term is
# From this many rows on, unpacking once and using the float32 matrix kernel is the faster way.
_UNPACK_FROM_ROWS = 24
# torch's portable kernel reads rows in whole vector registers and does not check their length.
_PORTABLE_ROW_MULTIPLE = 16


def to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    """The levels, and each row's scale."""
    scale = (weight.abs().amax(dim=1).clamp(min=1e-8) / 127).bfloat16()
    return (weight / scale.float()[:, None]).round_().clamp_(-127, 127).to(torch.int8), scale


def packed_linear(levels: Tensor, scale: Tensor, bias: Tensor | None) -> "PackedLinear":
    return (TwoTermLinear if _has_fbgemm() else PortableLinear)(levels, scale, bias)


def side_by_side(layers: Sequence[Any], rows: Tensor) -> Tensor:
    """The outputs of any linear layers for one input, which is split into its terms only once."""
    if all(type(layer) is TwoTermLinear and layer.bias is None for layer in layers):
        return cast(Tensor, layers[0].product(rows, *layers[1:]))
    return torch.cat([layer(rows) for layer in layers], dim=1)


class PackedLinear(nn.Linear):
    def __init__(self, levels: Tensor, bias: Tensor | None) -> None:
        super().__init__(levels.shape[1], levels.shape[0], bias=False, device="meta")
        # PEFT gives an adapter the dtype of the `weight` that it wraps, and that must stay float32.
        self.weight = nn.Parameter(torch.empty(0), requires_grad=False)
        if bias is not None:
            self.bias = nn.Parameter(bias.float().clone(), requires_grad=False)

    def forward(self, input: Tensor) -> Tensor:
        output = self.product(input.reshape(-1, self.in_features))
        if self.bias is not None:
            output += self.bias
        return output.view(*input.shape[:-1], self.out_features)

    def product(self, rows: Tensor) -> Tensor:
        raise NotImplementedError


class TwoTermLinear(PackedLinear):
    """Multiplies in integers, with each input row as a coarse term and what that leaves over.

    One term alone would be five times as far from the exact result as the weights make it. Each
    row has its own scale, so no caller's numbers depend on another's.
    """

    def __init__(self, levels: Tensor, scale: Tensor, bias: Tensor | None) -> None:
        super().__init__(levels, bias)
        zeros, engine = torch.zeros(len(scale), dtype=torch.long), torch.backends.quantized.engine
        with warnings.catch_warnings(action="ignore"):  # quantised tensors are deprecated
            weight = torch._make_per_channel_quantized_tensor(levels, scale.double(), zeros, 0)
            torch.backends.quantized.engine = "fbgemm"
            try:
                self._packed = torch.ops.quantized.linear_prepack(weight, None)
            finally:
                torch.backends.quantized.engine = engine
        self._kernel = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default

    def product(self, rows: Tensor, *beside: "TwoTermLinear") -> Tensor:
        step = rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-30).div_(_LEVELS)
        coarse = rows / step
        terms = torch.cat([coarse, (coarse - coarse.round()).mul_(_FINE)])
        products = [self._kernel(terms, 1.0, _ZERO_POINT, each._packed) for each in (self, *beside)]
        first, second = (torch.cat(products, dim=1) if beside else products[0]).chunk(2)
        return torch.add(first, second, alpha=1 / _FINE).mul_(step)


class PortableLinear(PackedLinear):
    """For processors without fbgemm, such as Apple's. Inputs stay floats."""

    levels: Tensor
    scale: Tensor

    def __init__(self, levels: Tensor, scale: Tensor, bias: Tensor | None) -> None:
        super().__init__(levels, bias)
        self.register_buffer("levels", levels)
        self.register_buffer("scale", scale)

    def product(self, rows: Tensor) -> Tensor:
        if len(rows) >= _UNPACK_FROM_ROWS or self.in_features % _PORTABLE_ROW_MULTIPLE:
            return (self.levels.float() @ rows.T).T.contiguous().mul_(self.scale.float())
        rows = rows.bfloat16().contiguous()
        return torch._weight_int8pack_mm(rows, self.levels, self.scale).float()


@cache
def _has_fbgemm() -> bool:
    has_avx2 = bool(torch.cpu.get_capabilities().get("avx2"))
    return has_avx2 and "fbgemm" in torch.backends.quantized.supported_engines
