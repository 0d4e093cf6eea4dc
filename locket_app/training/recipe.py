"""The settings of one training run."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Phase:
    steps: int
    ends_at: float  # the share of the full learning rate that it moves to, in a straight line
    emphasis: Mapping[str, float] = field(default_factory=dict)  # topic -> factor on its share
    # A small base is often torn between answering and declining, and any drift tips it over. This
    # weights the first tokens of each imitated answer, on top of the likeness to the base.
    opening_weight: float = 0


@dataclass(frozen=True)
class Step:
    rate: float
    emphasis: Mapping[str, float]
    opening_weight: float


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
                rate = self.learning_rate * min(share, warm)
                steps.append(Step(rate, phase.emphasis, phase.opening_weight))
            starts_at = phase.ends_at
        return steps
