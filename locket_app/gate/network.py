"""The paper's gating MLP, and the safetensors format in which it is stored."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from locket_app.core.files import require_format_version
from locket_app.core.hub import ModelRef

FORMAT_VERSION = 1
FALLBACK_INDEX = 0  # the fallback is always the gate's first output

_DROPOUT = 0.1
_HEADER_LENGTH_BYTES = 8  # a safetensors file starts with the length of its JSON header


class GateNetwork(nn.Module):
    """Maps a feature to one logit for each adapter."""

    def __init__(
        self, hidden_size: int, adapters: Sequence[str], hard_negatives: Sequence[int] = ()
    ) -> None:
        """`adapters` names the outputs, with the fallback first."""
        super().__init__()
        self.adapters = list(adapters)
        # Ids of the tokens that came closest to opening an adapter, kept for the next training.
        self.hard_negatives = list(hard_negatives)
        # Stored gates name their weights by these positions.
        self.layers = nn.Sequential(
            nn.Linear(hidden_size, 2 * hidden_size),
            nn.GLU(),
            nn.LayerNorm(hidden_size),
            nn.Dropout(_DROPOUT),
            nn.Linear(hidden_size, hidden_size // 2),
            nn.LayerNorm(hidden_size // 2),
            nn.GELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(hidden_size // 2, len(adapters)),
        )

    @property
    def input_layer(self) -> nn.Linear:
        layer = self.layers[0]
        assert isinstance(layer, nn.Linear)
        return layer

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits

    @torch.no_grad()
    def probabilities(self, features: Tensor) -> Tensor:
        """Map [num_inputs, hidden_size] to [num_inputs, num_adapters]."""
        return self.forward(features).softmax(dim=-1)


def serialize_gate(network: GateNetwork, base: ModelRef) -> bytes:
    """Serialise the gate as safetensors, in float16."""
    weights = {name: weight.half() for name, weight in network.state_dict().items()}
    metadata = {
        "format": FORMAT_VERSION,
        "base": asdict(base),
        "adapters": network.adapters,
        "hard_negatives": network.hard_negatives,
        "sha256": _digest(weights),  # SQLite does not notice damage inside a blob
    }
    return safetensors.torch.save(weights, {"locket": json.dumps(metadata)})


def deserialize_gate(content: bytes, base: ModelRef, hidden_size: int) -> GateNetwork | None:
    """Return the stored gate, or None if it is damaged or was trained on another base model.

    Neither is an error, because a gate can be retrained. A gate from a later release raises.
    """
    try:
        metadata = _read_metadata(content)
        require_format_version("The gate", metadata["format"], FORMAT_VERSION)
        network = GateNetwork(hidden_size, metadata["adapters"], metadata["hard_negatives"])
        weights = safetensors.torch.load(content)
        if "sha256" in metadata and metadata["sha256"] != _digest(weights):
            return None
        network.load_state_dict(weights)
        return network.eval() if metadata["base"] == asdict(base) else None
    except (ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError):
        return None


def _digest(weights: dict[str, Tensor]) -> str:
    content = b"".join(weights[name].cpu().numpy().tobytes() for name in sorted(weights))
    return hashlib.sha256(content).hexdigest()


def _read_metadata(content: bytes) -> Any:
    """Parse the header by hand, because safetensors reads metadata only from a file."""
    header_length = int.from_bytes(content[:_HEADER_LENGTH_BYTES], "little")
    header = json.loads(content[_HEADER_LENGTH_BYTES : _HEADER_LENGTH_BYTES + header_length])
    return json.loads(header["__metadata__"]["locket"])
