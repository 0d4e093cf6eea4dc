"""Frozen linear layers whose weights are packed for the CPU kernel, in NF4 or in int8.

The weights are stored as [num_panels, num_blocks, bytes], in the order in which the kernel reads
them. A panel is 16 output features, and a block is 64 input features. The bytes are 16 float32
scales, and then the levels: for each pair of input features, the pairs of all 16 output features.
"""

import numpy as np
import torch
from torch import Tensor, nn

from locket_app.engine.cpu.kernel import run_kernel
from locket_app.engine.cpu.nf4 import quantize_to_nf4, round_to_nf4
from locket_app.engine.cpu.structs import (
    BLOCK_SIZE,
    LINEAR,
    MAX_NF4_LEVEL,
    PANEL_WIDTH,
    SCALE_BYTES,
)

_MAX_INT8_LEVEL = 127
_ROWS_PER_CHUNK = 64 * PANEL_WIDTH  # so that a large layer is never copied whole as float32


class PackedLinear(nn.Linear):
    """A linear layer that runs in the CPU kernel. As an `nn.Linear`, PEFT can wrap it."""

    def __init__(self, layer: nn.Linear, packed: Tensor, bias: Tensor | None) -> None:
        """`layer` gives the shape, and `packed` comes from `pack_nf4` or `pack_int8`."""
        super().__init__(layer.in_features, layer.out_features, bias=False, device="meta")
        # PEFT gives an adapter the dtype of the `weight` that it wraps, and that must stay float32.
        self.weight = nn.Parameter(torch.empty(0), requires_grad=False)
        if bias is not None:
            self.bias = nn.Parameter(bias.detach().float().clone(), requires_grad=False)
        self.packed = packed.contiguous()

        # The kernel checks no bounds.
        self._bits = (packed.shape[-1] - SCALE_BYTES) * 8 // (PANEL_WIDTH * BLOCK_SIZE)
        grid = (-(-self.out_features // PANEL_WIDTH), -(-self.in_features // BLOCK_SIZE))
        has_bias_size = bias is None or bias.shape == (self.out_features,)
        if packed.shape[:-1] != grid or self._bits not in (4, 8) or not has_bias_size:
            raise RuntimeError("The packed weights do not have the shape of their layer.")

    def describe(self) -> tuple[int, ...]:
        """Return the fields of this layer's `LINEAR`."""
        bias = 0 if self.bias is None else self.bias.data_ptr()
        return self.packed.data_ptr(), self._bits, bias, self.in_features, self.out_features

    def forward(self, input: Tensor) -> Tensor:
        outputs = torch.empty(*input.shape[:-1], self.out_features)
        num_tokens = outputs.shape[:-1].numel()
        rows = input.detach().reshape(num_tokens, self.in_features).float().contiguous()
        run_kernel(
            max_in_features=self.in_features,
            max_out_features=0,
            linears=np.array([self.describe()], LINEAR),
            num_tokens=num_tokens,
            num_outputs=num_tokens,
            inputs=rows.numpy(),
            outputs=outputs.numpy(),
        )
        return outputs


class TiedEmbedding(nn.Module):
    """Reads a token's embedding out of the int8 LM head, which is tied to the embedding table."""

    def __init__(self, lm_head: PackedLinear, embed_scale: float) -> None:
        super().__init__()
        blocks = lm_head.packed.numpy()
        self._scales = blocks[..., :SCALE_BYTES].view(np.float32)
        self._pairs = blocks[..., SCALE_BYTES:].view(np.uint16)
        self._hidden_size = lm_head.in_features
        self._embed_scale = np.float32(embed_scale)

    def forward(self, input_ids: Tensor) -> Tensor:
        panels, lanes = np.divmod(input_ids.reshape(-1).numpy(), PANEL_WIDTH)
        pairs = self._pairs.reshape(*self._pairs.shape[:2], -1, PANEL_WIDTH)[panels, :, :, lanes]
        scales = self._scales[panels, :, lanes] * self._embed_scale
        rows = np.ascontiguousarray(pairs).view(np.int8) * scales[..., None]
        embeddings = torch.from_numpy(rows).flatten(1)[:, : self._hidden_size].contiguous()
        return embeddings.view(*input_ids.shape, self._hidden_size)


def pop_packed_linear(
    state_dict: dict[str, Tensor], name: str, in_features: int, out_features: int
) -> PackedLinear:
    """Take a layer out of a state dict. It is a copy, so that a mapped file can be released."""
    layer = nn.Linear(in_features, out_features, bias=False, device="meta")
    packed = state_dict.pop(f"{name}.packed").clone()
    return PackedLinear(layer, packed, state_dict.pop(f"{name}.bias", None))


@torch.no_grad()
def convert_linears_to_int8(model: nn.Module) -> None:
    """Replace the linear layers of a float32 model on the CPU. It then has no backward pass."""
    for name in [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]:
        layer = model.get_submodule(name)
        assert isinstance(layer, nn.Linear)
        model.set_submodule(name, PackedLinear(layer, pack_int8(layer.weight), layer.bias))


def pack_nf4(weight: Tensor) -> Tensor:
    """Pack the values that bitsandbytes' double-quantised NF4 holds for `weight`."""
    out_features, in_features = weight.shape
    if in_features % BLOCK_SIZE:  # NF4's blocks then run from one row into the next
        return pack_int8(round_to_nf4(weight))
    codes, absmax = quantize_to_nf4(weight)
    levels = _tile(codes.reshape(out_features, -1, BLOCK_SIZE))
    # Undo the order in which `split_nibbles` and `join_bytes` unpack 64 bytes into four pairs:
    # [panel, block, 64 bytes, nibble, half, group of 16 bytes, byte]
    levels = levels.reshape(*levels.shape[:2], -1, 2, 2, 4, 8).swapaxes(4, 5)
    nibbles = levels[:, :, :, 0] | levels[:, :, :, 1] << 4
    return _join(absmax.reshape(out_features, -1) / np.float32(MAX_NF4_LEVEL), nibbles)


def pack_int8(weight: Tensor) -> Tensor:
    chunks = torch.split(weight.detach(), _ROWS_PER_CHUNK)
    return torch.cat([_pack_int8_rows(rows) for rows in chunks])


def _pack_int8_rows(rows: Tensor) -> Tensor:
    padded = nn.functional.pad(rows.float(), (0, -rows.shape[1] % BLOCK_SIZE))
    blocks = padded.reshape(len(rows), -1, BLOCK_SIZE)
    scales = blocks.abs().amax(dim=2).clamp(min=1e-30) / _MAX_INT8_LEVEL
    levels = (blocks / scales[..., None]).round_().to(torch.int8)
    return _join(scales.numpy(), _tile(levels.numpy().view(np.uint8)))


def _tile(levels: np.ndarray) -> np.ndarray:
    """[out_features, num_blocks, 64] -> [num_panels, num_blocks, 32 pairs, 16 features, 2]"""
    pairs = _split_into_panels(levels.view(np.uint16))
    return np.ascontiguousarray(pairs.transpose(0, 2, 3, 1))[..., None].view(np.uint8)


def _split_into_panels(rows: np.ndarray) -> np.ndarray:
    padding = np.zeros((-len(rows) % PANEL_WIDTH, *rows.shape[1:]), rows.dtype)
    return np.concatenate([rows, padding]).reshape(-1, PANEL_WIDTH, *rows.shape[1:])


def _join(scales: np.ndarray, levels: np.ndarray) -> Tensor:
    """Put each block's scales, from [out_features, num_blocks], before its levels."""
    scale_bytes = np.ascontiguousarray(_split_into_panels(scales).swapaxes(1, 2)).view(np.uint8)
    level_bytes = levels.reshape(*levels.shape[:2], -1)
    return torch.cat([torch.from_numpy(scale_bytes), torch.from_numpy(level_bytes)], dim=2)
