"""The paper's gating MLP, and its file."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from locket_app.engine.source import ModelRef
from locket_app.files import require_format, write_atomically

FORMAT = 1
_DROPOUT = 0.1


class GateNetwork(nn.Module):
    def __init__(self, width: int, adapters: Sequence[str]) -> None:
        """`adapters` names the outputs, the fallback first."""
        super().__init__()
        self.adapters = list(adapters)
        self.layers = nn.Sequential(
            nn.Linear(width, 2 * width),
            nn.GLU(),
            nn.LayerNorm(width),
            nn.Dropout(_DROPOUT),
            nn.Linear(width, width // 2),
            nn.LayerNorm(width // 2),
            nn.GELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(width // 2, len(adapters)),
        )

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers(features)
        return logits

    @torch.no_grad()
    def probabilities(self, features: Tensor) -> Tensor:
        """features: [inputs, width] -> [inputs, adapters]"""
        return self.forward(features).softmax(dim=-1)


def save_gate(network: GateNetwork, base: ModelRef, path: Path) -> None:
    header = {"format": FORMAT, "base": asdict(base), "adapters": network.adapters}
    weights = {name: weight.half() for name, weight in network.state_dict().items()}
    write_atomically(path, safetensors.torch.save(weights, {"locket": json.dumps(header)}))


def load_gate(path: Path, base: ModelRef, width: int) -> GateNetwork | None:
    """None if the file is missing, damaged or for another base: a gate can always be refitted."""
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            header = json.loads(file.metadata()["locket"])
            require_format(path, header["format"], FORMAT)
            network = GateNetwork(width, header["adapters"])
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        return network.eval() if header["base"] == asdict(base) else None
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, safetensors.SafetensorError):
        return None
