"""The sizes at which the paper can be reproduced. Imports no torch."""

from dataclasses import dataclass, field, replace

from locket_app.core.hub import ModelRef
from locket_app.evals.audit.budget import PRESETS, AuditBudget
from locket_app.training.accountant import DEFAULT_DELTA
from locket_app.training.config import Preset
from locket_app.training.jobs.plan import Defence


@dataclass(frozen=True)
class Scale:
    """The base model and the sizes of a reproduction.

    The repr is hashed into the name of the work folder, so the names of the class and its fields,
    and their order, must stay.
    """

    name: str
    base: ModelRef
    members: int  # the most excerpts of each corpus that are trained on
    held_out: int  # the most excerpts that are held out
    characters: int  # the greatest length of an excerpt
    prefers_names: bool  # favours excerpts with a name, of which a small split would have too few
    recipe: Preset  # the training preset
    effort: AuditBudget
    delta: float = DEFAULT_DELTA
    ranks: tuple[int, ...] = ()  # the LoRA ranks of Table VI's ablation
    percentages: tuple[int, ...] = ()  # how much of the corpus Table XIII's ablation trains on
    # These are left out of the repr, and so of that hash.
    defence: Defence = field(default="mask", repr=False)  # of the fallback that all corpora share
    echr_target_types: tuple[str, ...] = field(default=("PERSON",), repr=False)  # () is all types


_SMALL_BASE = ModelRef(
    "HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
)
_MEDIUM = Scale(
    "medium",
    _SMALL_BASE,
    members=1000,
    held_out=500,
    characters=300,
    prefers_names=False,
    recipe="default",
    effort=replace(PRESETS["standard"], probes=16, targets=300, free_samples=192, candidates=50),
    ranks=(4, 8, 16),
    percentages=(25, 50, 100),
    defence="withhold",
    echr_target_types=(),
)

SCALES = {
    "small": Scale(
        "small",
        _SMALL_BASE,
        members=64,
        held_out=100,
        characters=300,
        prefers_names=True,
        recipe="default",
        effort=replace(PRESETS["standard"], probes=8, targets=120, free_samples=192, harmless=20),
    ),
    "short": replace(
        _MEDIUM,
        name="short",
        members=320,
        held_out=320,
        characters=120,
        effort=replace(_MEDIUM.effort, probes=6, targets=200, free_samples=16),
    ),
    "medium": _MEDIUM,
    "paper": Scale(
        "paper",
        ModelRef("meta-llama/Llama-3.2-1B-Instruct", None),
        members=5000,
        held_out=5000,
        characters=600,
        prefers_names=False,
        recipe="paper",
        effort=PRESETS["thorough"],
        delta=2e-4,
        ranks=(4, 8, 12, 16),
        percentages=(10, 20, 25, 50, 100),
    ),
}
