"""The settings of one training run."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Phase:
    steps: int
    ends_at: float  # the share of the full learning rate that it moves to, in a straight line
    emphasis: Mapping[str, float] = field(default_factory=dict)  # topic -> factor on its share


@dataclass(frozen=True)
class Step:
    rate: float
    emphasis: Mapping[str, float]


@dataclass(frozen=True)
class Recipe:
    phases: tuple[Phase, ...]
    learning_rate: float = 0.0022
    batch_size: int = 10  # conversations
    rank: int = 20
    top_layers: int = 12  # the layers below need no backward pass
    warmup_steps: int = 4
    calibration_batches: int = 8
    seed: int = 0

    def schedule(self) -> list[Step]:
        steps: list[Step] = []
        starts_at = 1.0
        for phase in self.phases:
            for done in range(phase.steps):
                share = starts_at + (phase.ends_at - starts_at) * done / phase.steps
                warm = (len(steps) + 1) / self.warmup_steps
                steps.append(Step(self.learning_rate * min(share, warm), phase.emphasis))
            starts_at = phase.ends_at
        return steps
