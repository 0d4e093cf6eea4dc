"""Saves tensors that can be computed again, with a checksum that shows accidental damage."""

import zlib
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from locket_app.core.files import write_atomically_with

_CHECKSUM_KEY = "crc32"  # in the safetensors metadata


def save_cached_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write a safetensors file atomically."""
    metadata = {_CHECKSUM_KEY: _compute_checksum(path, tensors)}
    write_atomically_with(path, lambda file: safetensors.torch.save_file(tensors, file, metadata))


def load_cached_tensors(path: Path) -> dict[str, Tensor] | None:
    """Return the tensors, which map the file, or None if it is missing or damaged.

    A file of an earlier release counts as damaged, because it has no checksum to show otherwise.
    """
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            expected = (file.metadata() or {})[_CHECKSUM_KEY]
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        is_intact = _compute_checksum(path, tensors) == expected
    except (safetensors.SafetensorError, OSError, KeyError, ValueError, RuntimeError):
        return None
    return tensors if is_intact else None


def _compute_checksum(path: Path, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(path.name.encode())  # the name says what the tensors were computed from
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), crc)
        crc = zlib.crc32(tensor.detach().reshape(-1).view(torch.uint8).numpy().data, crc)
    return f"{crc:08x}"
