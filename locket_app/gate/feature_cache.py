"""Caches the gate's features: recently used ones in memory, and the vocabulary's on disk.

The feature of a real key is never written to disk.
"""

import hashlib
import random
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import safetensors
import torch
from cachetools import LRUCache
from torch import Tensor

from locket_app.core.errors import UnavailableError
from locket_app.core.hub import get_cache_identity
from locket_app.core.identity import stable_repr
from locket_app.core.progress import ProgressCallback
from locket_app.engine.engine import Engine
from locket_app.engine.tensor_cache import load_cached_tensors, save_cached_tensors
from locket_app.gate.features import FeatureExtractor, GateInput

# The version is part of the folder's name, so a release with another format never reads the files.
FORMAT_VERSION = 1
SHARD_SIZE = 512  # tokens in one file

_BATCH_SIZE = 128  # inputs in one forward pass, which is the longest that a chat has to wait
_MAX_FEATURES_IN_MEMORY = 8192


class FeatureCache:
    """Returns features from memory or from disk, and computes those that are missing."""

    def __init__(self, engine: Engine, folder: Path) -> None:
        base = engine.base
        self._engine = engine
        self.extractor = engine.run(partial(FeatureExtractor, base))
        self._in_memory: LRUCache[GateInput, Tensor] = LRUCache(_MAX_FEATURES_IN_MEMORY)
        self._lock = threading.Lock()  # for reads too, which reorder an LRU cache
        self.shards = _shard_vocabulary(self.extractor.vocab_size)

        ref, model_files = get_cache_identity(base.ref)
        identity = stable_repr((ref, base.stored_precision, base.device.type, model_files))
        self._folder = folder / f"features-{FORMAT_VERSION}-{_short_hash(identity)}"

    def get(self, gate_input: GateInput) -> tuple[Tensor, bool]:
        """Return one request's feature, [1, hidden_size], and whether it was in memory.

        Call this on the engine's worker thread.
        """
        with self._lock:
            feature = self._in_memory.get(gate_input)
        if feature is not None:
            return feature[None], True
        feature = self.extractor.extract([gate_input])[0]
        self._remember(gate_input, feature)
        return feature[None], False

    def get_many(
        self, inputs: Sequence[GateInput], stage: str, progress: ProgressCallback
    ) -> Tensor:
        """Return the features, [num_inputs, hidden_size]. They are cached in memory only."""
        if not inputs:
            return torch.empty(0, self.extractor.hidden_size)
        features = {}
        missing = []
        with self._lock:
            for gate_input in dict.fromkeys(inputs):
                if gate_input in self._in_memory:
                    features[gate_input] = self._in_memory[gate_input]
                else:
                    missing.append(gate_input)

        for batch, batch_features in self._extract_in_batches(missing):
            features.update(zip(missing[batch], batch_features, strict=True))
            progress(stage, batch.stop / len(missing))
        for gate_input, feature in features.items():
            self._remember(gate_input, feature)
        return torch.stack([features[gate_input] for gate_input in inputs])

    def get_disk_cached(
        self, groups: Sequence[Sequence[GateInput]], stage: str, progress: ProgressCallback
    ) -> Tensor:
        """Return all the groups' features, [num_inputs, hidden_size], in float16.

        Each group is cached as one file, so that a stopped run resumes. Pass no real key.
        """
        num_inputs = sum(map(len, groups))
        features = torch.empty(num_inputs, self.extractor.hidden_size, dtype=torch.float16)
        num_done = 0
        for group in groups:
            if not group:
                continue
            group_features = features[num_done : num_done + len(group)]  # a view, filled below
            stored = self._read_file(group)
            if stored is None:
                for batch, batch_features in self._extract_in_batches(group):
                    group_features[batch] = batch_features
                    progress(stage, (num_done + batch.stop) / num_inputs)
                self._write_file(group, group_features.clone())
            else:
                group_features.copy_(stored)
            num_done += len(group)
        return features

    def has_vocabulary(self) -> bool:
        """Return whether every shard has a file. A damaged one is computed again when read."""
        return all(self._file_path(shard).exists() for shard in self.shards)

    def get_vocabulary(self, progress: ProgressCallback) -> Tensor:
        """Return every token's feature, [vocab_size, hidden_size], in the order of token ids."""
        stage = "Computing every token's feature (once for each base model)"
        shuffled_features = self.get_disk_cached(self.shards, stage, progress)
        shuffled_tokens = torch.tensor([token for shard in self.shards for token in shard])
        return shuffled_features[shuffled_tokens.argsort()]

    def _extract_in_batches(self, inputs: Sequence[GateInput]) -> Iterator[tuple[slice, Tensor]]:
        """Yield each batch's slice of `inputs`, and its features."""
        for start in range(0, len(inputs), _BATCH_SIZE):
            batch = slice(start, min(start + _BATCH_SIZE, len(inputs)))
            extract = partial(self.extractor.extract, inputs[batch])
            yield batch, self._engine.run_in_background(extract)

    def _remember(self, gate_input: GateInput, feature: Tensor) -> None:
        with self._lock:
            self._in_memory[gate_input] = feature.clone()  # a view would keep its batch alive

    def _file_path(self, group: Sequence[GateInput]) -> Path:
        return self._folder / f"{_short_hash(stable_repr(list(group)))}.safetensors"

    def _write_file(self, group: Sequence[GateInput], features: Tensor) -> None:
        try:
            save_cached_tensors(self._file_path(group), {"features": features})
        except (OSError, safetensors.SafetensorError) as error:
            raise UnavailableError(
                f"The gate's features cannot be saved in {self._folder}. Check that the disk has "
                "space, or delete that folder."
            ) from error

    def _read_file(self, group: Sequence[GateInput]) -> Tensor | None:
        """Return the group's stored features, or None if its file is missing or damaged."""
        tensors = load_cached_tensors(self._file_path(group))
        return tensors["features"] if tensors else None


def _shard_vocabulary(vocab_size: int) -> list[list[int]]:
    """Split the token ids into shards, after a fixed shuffle.

    So the first shards are a fair sample for training the gate, and a sweep reuses their files.
    """
    tokens = list(range(vocab_size))
    random.Random(0).shuffle(tokens)
    return [tokens[start : start + SHARD_SIZE] for start in range(0, vocab_size, SHARD_SIZE)]


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
