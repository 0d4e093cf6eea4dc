"""The gating pass of Algorithm 1."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from locket_app.engine.base import Base
from locket_app.engine.source import Progress
from locket_app.errors import UnavailableError
from locket_app.gate.features import Features, GateInput
from locket_app.gate.fit import fit_gate, gate_passes
from locket_app.gate.network import GateNetwork, load_gate, save_gate

_CACHED_FEATURES = 4096


@dataclass(frozen=True)
class GateReading:
    probabilities: dict[str, float]
    milliseconds: float
    feature_was_cached: bool

    def picks(self, adapter: str, threshold: float) -> bool:
        # Written so that a NaN fails.
        probability = self.probabilities.get(adapter, 0.0)
        return probability >= threshold and all(
            probability >= each for each in self.probabilities.values()
        )


class Gate:
    """Not for two threads at once: run it on the engine's."""

    def __init__(self, network: GateNetwork, features: Features) -> None:
        self._network, self._features = network, features
        self._cache: dict[GateInput, Tensor] = {}

    def read(self, key_digest: bytes | None, text: str) -> GateReading:
        """Position 1 holds the live key's embedding or, without one, the text's first token."""
        started = time.perf_counter()
        first = self._features.first_token(text) if key_digest is None else key_digest
        cached = first in self._cache
        feature = self._cache.pop(first) if cached else self._features.of([first])
        self._cache[first] = feature  # last in the dictionary is most recently used
        if len(self._cache) > _CACHED_FEATURES:
            del self._cache[next(iter(self._cache))]
        probabilities = self._network.probabilities(feature)[0].tolist()
        by_adapter = dict(zip(self._network.adapters, probabilities, strict=True))
        return GateReading(by_adapter, (time.perf_counter() - started) * 1000, cached)


def open_gate(
    path: Path,
    base: Base,
    keys: Mapping[bytes, str],
    fallback: str,
    threshold: float,
    progress: Progress,
) -> Gate:
    """The stored gate, if it works on the base as this device runs it; otherwise a refitted one."""
    progress("Checking the gate", None)
    features = Features(base)
    network = load_gate(path, base.ref, features.width)
    if network is None or not gate_passes(network, features, keys, fallback, threshold):
        progress("The gate failed its check on this device, so it is being refitted", None)
        network = fit_gate(features, keys, fallback)
        if not gate_passes(network, features, keys, fallback, threshold):
            raise UnavailableError(
                f"Even refitted, the gate does not route every key with probability {threshold} "
                "or more. Lower `threshold` in the home's settings.toml."
            )
        save_gate(network, base.ref, path)
    return Gate(network, features)
