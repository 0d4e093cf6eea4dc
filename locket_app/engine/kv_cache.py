"""The KV cache of one sequence, which grows as needed."""

import math
import mmap
from typing import NamedTuple

import torch
from torch import Tensor

from locket_app.engine.cpu.structs import KV_BLOCK_TOKENS


class KVCacheShape(NamedTuple):
    """The dimensions of a KV cache that the model fixes."""

    num_layers: int
    num_kv_heads: int
    head_dim: int


class KVCache:
    """The attention keys and values of a sequence's first tokens.

    A model runner keeps them either in one buffer, with `reserve`, or with `reserve_blocks`.
    """

    def __init__(self) -> None:
        # The tokens whose keys and values are valid. To truncate the cache, shorten this list.
        self.tokens: list[int] = []
        self._buffers: list[Tensor] = []

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self._buffers)

    def reserve(self, num_new: int, shape: KVCacheShape, like: Tensor) -> Tensor:
        """Return one buffer for all layers, with room for `num_new` more tokens.

        It has the dtype and device of `like`, and the key heads come before the value heads:
        [num_layers, 1, 2 * num_kv_heads, capacity, head_dim].
        """
        num_cached = len(self.tokens)
        if self._buffers and self._buffers[0].shape[3] >= num_cached + num_new:
            return self._buffers[0]

        # Grow by a quarter at least, so that copies are rare.
        needed = num_cached + max(num_new, num_cached // 4)
        capacity = math.ceil(needed / KV_BLOCK_TOKENS) * KV_BLOCK_TOKENS
        buffer = like.new_empty(
            shape.num_layers, 1, 2 * shape.num_kv_heads, capacity, shape.head_dim
        )
        if self._buffers:
            buffer[:, :, :, :num_cached] = self._buffers[0][:, :, :, :num_cached]
        self._buffers = [buffer]
        return buffer

    def reserve_blocks(self, num_new: int, shape: KVCacheShape) -> list[Tensor]:
        """Return the blocks for `cpu.paged_attention`, with room for `num_new` more tokens."""
        block_bytes = 2 * KV_BLOCK_TOKENS * math.prod(shape) * torch.bfloat16.itemsize
        while len(self._buffers) * KV_BLOCK_TOKENS < len(self.tokens) + num_new:
            # Freeing an mmap returns its memory at once, while malloc could keep it.
            zeroed_pages = mmap.mmap(-1, block_bytes, access=mmap.ACCESS_COPY)
            self._buffers.append(torch.frombuffer(zeroed_pages, dtype=torch.bfloat16))
        return self._buffers
