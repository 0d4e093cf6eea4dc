"""Plans a DP-SGD run, and computes its privacy cost with Opacus's PRV accountant.

A privacy unit is what the guarantee protects as a whole: a person, a document or a conversation.
Opacus loads torch, so it is imported only by the functions that need it.
"""

import math
import warnings
from dataclasses import dataclass

from locket_app.core.errors import InputError
from locket_app.data.dataset import Kind
from locket_app.training.config import PAPER_EPOCHS, Preset, paper_config

DEFAULT_EPSILON = 8.0
DEFAULT_DELTA = 1e-5
MAX_GRAD_NORM = 1.0  # each unit's gradient is clipped to this
PRIVACY_UNITS: dict[Kind, str] = {
    "records": "person",
    "documents": "document",
    "conversations": "conversation",
}

_MIN_EPSILON = 0.1
_MAX_EPSILON = 20.0
_MIN_DELTA = 1e-10
_MAX_DELTA = 0.01
_MAX_BATCH_SIZE = 32
_MIN_STEPS_PER_EPOCH = 4
_EPOCHS = 5
_NOISE_DRIFT = 0.05  # the learning rate times the square root of the number of steps
_LORA_B_NOISE_DRIFT = 0.004
_MAX_LORA_B_BATCH_SIZE = 512
# A rule of thumb. The noise falls roughly as the number of units times epsilon grows.
_MIN_UNITS_TIMES_EPSILON = 8000
_MIN_LORA_B_UNITS_TIMES_EPSILON = 2400


@dataclass(frozen=True)
class PoissonSchedule:
    """The length of a DP-SGD run, and its batches: each unit joins each batch independently.

    The fields are hashed into a checkpoint's identity, so their names and order must stay.
    """

    units: int  # the number of privacy units
    expected_batch: int  # the mean number of units in a batch
    steps: int

    @property
    def sample_rate(self) -> float:
        return self.expected_batch / self.units


def poisson_schedule_for(
    unit_count: int, preset: Preset = "default", steps: int | None = None
) -> PoissonSchedule:
    """Choose the batch size and, unless it is given, the number of steps."""
    batch_size = max(1, min(_MAX_BATCH_SIZE, unit_count // _MIN_STEPS_PER_EPOCH))
    epochs = PAPER_EPOCHS if preset == "paper" else _EPOCHS
    default_steps = math.floor(epochs * unit_count / batch_size)
    return PoissonSchedule(unit_count, batch_size, steps or default_steps)


def lora_b_schedule_for(unit_count: int, steps: int | None = None) -> PoissonSchedule:
    """Plan a run that trains only lora_B: one epoch, unless `steps` is given, in large batches.

    At the same epsilon, a few large batches get less noise in all than many small ones.
    """
    steps_per_epoch = math.ceil(unit_count / _MAX_LORA_B_BATCH_SIZE)
    batch_size = math.ceil(unit_count / steps_per_epoch)
    return PoissonSchedule(unit_count, batch_size, steps or steps_per_epoch)


def dp_learning_rate(
    schedule: PoissonSchedule, preset: Preset = "default", *, continuing: bool = False
) -> float:
    """Return the initial learning rate of a DP-SGD run.

    Under Adam, the noise moves a weight in a random walk, by about the learning rate times the
    square root of the number of steps. Holding that product constant lets a short run move far
    enough to learn, and makes a long run no noisier. An adapter that continues from a warm start
    has skills to lose, so it keeps the paper preset's low rate.
    """
    low_rate = paper_config().learning_rate
    if continuing or preset == "paper":
        return low_rate
    return max(low_rate, _NOISE_DRIFT / math.sqrt(schedule.steps))


def lora_b_learning_rate(schedule: PoissonSchedule) -> float:
    """Return the initial learning rate of a run that trains only a trained adapter's lora_B."""
    return _LORA_B_NOISE_DRIFT / math.sqrt(schedule.steps)


def check_privacy_budget(epsilon: float, delta: float, unit_count: int) -> None:
    """Raise `InputError` if epsilon or delta is outside the supported range."""
    if not _MIN_EPSILON <= epsilon <= _MAX_EPSILON:
        raise InputError(
            f"Epsilon must be from {_MIN_EPSILON} to {_MAX_EPSILON:g}. The paper uses 8; "
            "a smaller one protects more."
        )
    max_delta = min(1 / unit_count, _MAX_DELTA)
    if not _MIN_DELTA <= delta <= max_delta:
        raise InputError(
            f"Delta must be from {_MIN_DELTA:g} to {max_delta:.2g} for this data. "
            "With a larger one, the guarantee would allow a whole record to leak."
        )


def small_dataset_warning(
    unit_count: int, kind: Kind, epsilon: float, *, lora_b_only: bool = False
) -> str | None:
    """Return a warning if there are too few units to learn from under this epsilon."""
    minimum = _MIN_LORA_B_UNITS_TIMES_EPSILON if lora_b_only else _MIN_UNITS_TIMES_EPSILON
    units_needed = math.ceil(minimum / min(epsilon, DEFAULT_EPSILON))
    if unit_count >= units_needed:
        return None
    return (
        f"The data is too small for differential privacy to learn much: at epsilon {epsilon:g} "
        f"the noise drowns {unit_count:,} {kind}, and about {units_needed:,} are needed. The "
        "guarantee will hold, but the adapter will know little. A fallback is safer still with "
        "--defence withhold."
    )


def find_noise_multiplier(epsilon: float, delta: float, schedule: PoissonSchedule) -> float:
    """Return the smallest noise multiplier that keeps the run within the privacy budget."""
    from opacus.accountants.utils import get_noise_multiplier

    # Opacus warns about a looser bound, which only sets the size of the PRV accountant's grid.
    with warnings.catch_warnings(action="ignore"):
        noise_multiplier = get_noise_multiplier(
            target_epsilon=epsilon,
            target_delta=delta,
            sample_rate=schedule.sample_rate,
            steps=schedule.steps,
            accountant="prv",
        )
    return float(noise_multiplier)


def epsilon_spent(noise_multiplier: float, delta: float, schedule: PoissonSchedule) -> float:
    """Return the epsilon that the whole run spends at this delta."""
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = [(noise_multiplier, schedule.sample_rate, schedule.steps)]
    with warnings.catch_warnings(action="ignore"):
        return float(accountant.get_epsilon(delta))
