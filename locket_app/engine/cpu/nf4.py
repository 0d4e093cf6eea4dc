"""Quantises a weight to the NF4 values that bitsandbytes gives it with double quantisation."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from locket_app.engine.bitsandbytes_import import import_bitsandbytes
from locket_app.engine.cpu.structs import BLOCK_SIZE, NF4_LEVELS

_NESTED_BLOCK_SIZE = 256  # absmax values that share one scale, in double quantisation
_BLOCKS_PER_CHUNK = 1024  # few enough to stay in the CPU's cache


def round_to_nf4(weight: Tensor) -> Tensor:
    """Return the quantised values, in float32."""
    codes, absmax = quantize_to_nf4(weight)
    rounded = NF4_LEVELS.take(codes, mode="clip")
    rounded *= absmax[:, None]
    return torch.from_numpy(rounded).view(-1)[: weight.numel()].view(weight.shape)


def quantize_to_nf4(weight: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices into `NF4_LEVELS`, [num_blocks, 64], and each block's scale."""
    import_bitsandbytes()
    from bitsandbytes.functional import dequantize_blockwise, quantize_blockwise

    flat = weight.detach().float().reshape(-1)
    padding = -len(flat) % BLOCK_SIZE
    padded = pad(flat, (0, padding)) if padding else flat
    blocks = padded.view(-1, BLOCK_SIZE)

    absmax = torch.maximum(blocks.amax(dim=1), -blocks.amin(dim=1))
    offset = absmax.mean()
    absmax_codes, absmax_state = quantize_blockwise(absmax - offset, blocksize=_NESTED_BLOCK_SIZE)
    quantized_absmax = dequantize_blockwise(absmax_codes, absmax_state) + offset

    inverse_absmax = 1 / absmax.clamp(min=1e-38)
    return _find_nearest_levels(blocks.numpy(), inverse_absmax.numpy()), quantized_absmax.numpy()


def _find_nearest_levels(blocks: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Multiply each block by its scale, and return the index of the level nearest to each value.

    A level's index is the number of midpoints below the value. Counting them is far quicker than
    bitsandbytes' own search, which would take most of a first start.
    """
    midpoints = (NF4_LEVELS[:-1] + NF4_LEVELS[1:]) / 2
    codes = np.zeros(blocks.shape, dtype=np.uint8)
    for start in range(0, len(blocks), _BLOCKS_PER_CHUNK):
        chunk = slice(start, start + _BLOCKS_PER_CHUNK)
        scaled = blocks[chunk] * scales[chunk, None]
        for midpoint in midpoints:
            codes[chunk] += (scaled > midpoint).view(np.uint8)
    return codes
