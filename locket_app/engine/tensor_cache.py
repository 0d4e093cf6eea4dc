"""Saves tensors that can be computed again, with a checksum that shows any damage to the file."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from locket_app.core.checksum import compute_checksum
from locket_app.core.files import write_atomically_with

_CHECKSUM_KEY = "checksum"  # in the safetensors metadata


def save_cached_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    """Write a safetensors file atomically."""
    metadata = {_CHECKSUM_KEY: compute_checksum(_iter_checked_bytes(path, tensors))}
    write_atomically_with(path, lambda file: safetensors.torch.save_file(tensors, file, metadata))


def load_cached_tensors(path: Path) -> dict[str, Tensor] | None:
    """Return the tensors, which map the file, or None if it is missing or damaged.

    A file without a checksum, which an earlier release wrote, may be damaged too.
    """
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            expected = (file.metadata() or {})[_CHECKSUM_KEY]
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        is_intact = compute_checksum(_iter_checked_bytes(path, tensors)) == expected
    except (safetensors.SafetensorError, OSError, KeyError, ValueError, RuntimeError):
        return None
    return tensors if is_intact else None


def _iter_checked_bytes(path: Path, tensors: Mapping[str, Tensor]) -> Iterator[bytes | memoryview]:
    yield path.name.encode()  # the name says what the tensors were computed from
    for name, tensor in sorted(tensors.items()):
        yield f"{name} {tensor.dtype} {list(tensor.shape)}".encode()
        yield tensor.detach().reshape(-1).view(torch.uint8).numpy().data
