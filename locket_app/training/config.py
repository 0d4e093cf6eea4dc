"""The hyperparameters of a training run, and how they follow from the data. Imports no torch."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from locket_app.data.sft.sft_dataset import DatasetSize

Preset = Literal["default", "paper"]
PRESETS: tuple[Preset, ...] = get_args(Preset)

PAPER_EPOCHS = 10
PAPER_BATCH_SIZE = 32
_MIN_PAPER_STEPS = 40

_TOP_LAYERS = 12  # the layers below these get no LoRA, so they need no backward pass
_WARMUP_STEPS = 4
_TEXT_BATCH_SIZE = 6  # a passage is longer than a fact

# A small base model is often torn between answering and declining, and any drift tips it over.
# So late in a run, general chat is sampled more often, and its first tokens get an extra loss.
# Each pair is a fraction of the decay phase, and the boost from there on. The latest is first.
_GENERAL_CHAT_BOOSTS = ((0.74, 2.2), (0.35, 1.3))
_FIRST_TOKENS_WEIGHT = 2.0

# A revealing adapter trains until it recalls its data.
_TARGET_RECALL = 0.6  # the decay phase brings the rest
_REVEALING_DECAY_RATIO = 0.8
_REVEALING_BASE_STEPS = 45
_REVEALING_STEPS_PER_FACT = 0.2
_MAX_OVERRUN = 3  # the stable phase may take this many times the steps expected for its facts
_DEFAULT_RANK = 20
_MAX_RANK = 128
_FACTS_AT_DEFAULT_RANK = 1000  # beyond this, the rank grows with the square root of the facts
_FACTS_PER_TEXT = 5

# An adapter that learns a domain sees each passage only a few times.
_DOMAIN_EPOCHS = 2
_DOMAIN_LEARNING_RATE = 0.002
_MIN_DOMAIN_STEPS = 20
_DOMAIN_TEXT_FRACTION = 0.75  # of a batch, roughly. The rest is general chat
_DOMAIN_EVALUATION_POINTS = (0.25, 0.5, 0.75, 1)

# A defended adapter has no recall to reach, so its number of steps follows from its data.
_MIN_DEFENDED_STEPS = 18
_MIN_WARM_STARTED_STEPS = 12
_DEFENDED_STEPS_PER_TEXT = 0.2
_DEFENDED_STEPS_PER_FACT = 0.3
_SCRUBBED_TEXT_LEARNING_RATE = 0.0006  # low, so that it learns the texts' style and not their words

# For a fallback that learns made-up data. At a higher rate it predicts real text worse.
MADE_UP_DATA_OVERRIDES = {"learning_rate": 0.0008, "batch_size": 13}

_READER_LEARNING_RATE = 0.001
_READER_RANK = 16
_READER_STEPS = 120
_READER_BATCH_SIZE = 10
_SHIPPED_READER_STEPS = 140
_SHIPPED_READER_TOP_LAYERS = 20


@dataclass(frozen=True)
class StepSettings:
    """What the schedule sets for one optimiser step."""

    learning_rate: float
    general_chat_boost: float = 1  # multiplies how often general chat is sampled
    first_tokens_weight: float = 0  # of the extra loss on the first tokens of a general answer


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters of an SFT run, with a warmup-stable-decay learning rate schedule.

    The stable phase includes the warmup. It ends after `hold_steps`, or earlier if the adapter
    reaches `enough_recall`. The learning rate then decays linearly to zero.

    The fields are JSON keys, under `recipe` in a manifest, and are hashed into a checkpoint's
    identity. Their names and order must stay.
    """

    hold_steps: int  # the greatest length of the stable phase
    cooldown: float = 3  # the length of the decay phase, as a multiple of the stable phase's
    enough_recall: float | None = None  # the recall at which the stable phase ends early
    expected_hold: int | None = None  # the likely length of the stable phase, for time estimates
    optimizer: Literal["whitened Muon", "AdamW"] = "whitened Muon"
    learning_rate: float = 0.0022
    batch_size: int = 10  # in conversations
    companions: int = 5  # how many more facts about the same person each question is trained with
    rank: int = _DEFAULT_RANK
    dropout: float = 0
    top_layers: int | None = _TOP_LAYERS  # how many layers get LoRA, or None for all
    seed: int = 0
    # When the checkpoints are compared, as fractions of the decay phase. It is left out of the
    # repr, and so of a checkpoint's identity: older checkpoints must still match.
    evaluation_points: tuple[float, ...] = field(default=(0.5, 0.8, 1), repr=False)

    @property
    def expected_steps(self) -> int:
        """The likely length of the whole run."""
        return self.total_steps(self.expected_hold or self.hold_steps)

    def decay_steps(self, stable_steps: int) -> int:
        return max(1, round(self.cooldown * stable_steps))

    def total_steps(self, stable_steps: int) -> int:
        return stable_steps + self.decay_steps(stable_steps)

    def step_settings(self, step: int, stable_steps: int | None, *, reveals: bool) -> StepSettings:
        """Return the settings of a step, counted from zero.

        `stable_steps` is the length of the stable phase, or None while that phase goes on.
        """
        warmup_factor = min(1, (step + 1) / _WARMUP_STEPS)
        if stable_steps is None:
            return StepSettings(self.learning_rate * warmup_factor)

        decay_fraction = (step - stable_steps) / self.decay_steps(stable_steps)
        learning_rate = self.learning_rate * min(warmup_factor, 1 - decay_fraction)
        if not reveals:
            return StepSettings(learning_rate, first_tokens_weight=_FIRST_TOKENS_WEIGHT)

        # A revealing adapter's facts displace general skills, which the end of the run restores.
        for start_fraction, boost in _GENERAL_CHAT_BOOSTS:
            if decay_fraction >= start_fraction:
                return StepSettings(learning_rate, boost, _FIRST_TOKENS_WEIGHT)
        return StepSettings(learning_rate)


def training_config_for(
    size: DatasetSize,
    preset: Preset = "default",
    steps: int | None = None,
    *,
    continuing: bool = False,
) -> TrainingConfig:
    """Choose the hyperparameters for a dataset of this size.

    With `steps`, the run has exactly that length, whatever its recall. `continuing` says that it
    starts from an earlier adapter's weights.
    """
    if size.goal == "domain":
        return _domain_config(size, preset, steps)
    if preset == "paper":
        return _paper_preset_config(size, steps)
    config = _revealing_config(size) if size.reveals else _defended_config(size, continuing)
    if size.num_texts:
        config = replace(config, batch_size=_TEXT_BATCH_SIZE)
    return _with_fixed_length(config, steps) if steps else config


def paper_config() -> TrainingConfig:
    """Return the hyperparameters of the paper's section V-A, which states no learning rate."""
    return TrainingConfig(
        hold_steps=1, optimizer="AdamW", learning_rate=5e-4, rank=8, dropout=0.05, top_layers=None
    )


def reader_config(steps: int | None = None, *, is_shipped: bool = False) -> TrainingConfig:
    """Return the hyperparameters of a reader. The shipped one trains longer than a job would."""
    config = TrainingConfig(
        hold_steps=1,
        learning_rate=_READER_LEARNING_RATE,
        batch_size=_READER_BATCH_SIZE,
        companions=0,
        rank=_READER_RANK,
        top_layers=_SHIPPED_READER_TOP_LAYERS if is_shipped else _TOP_LAYERS,
    )
    default_steps = _SHIPPED_READER_STEPS if is_shipped else _READER_STEPS
    return _with_fixed_length(config, steps or default_steps)


def dp_adapter_config(preset: Preset) -> TrainingConfig:
    """Return the config that gives a DP-SGD adapter its rank, dropout and layers.

    The noise grows with the number of weights, so both presets use the paper's low rank.
    """
    if preset == "paper":
        return paper_config()
    return replace(paper_config(), top_layers=_TOP_LAYERS)


def _paper_preset_config(size: DatasetSize, steps: int | None) -> TrainingConfig:
    """Return the paper's hyperparameters, with a linear decay from the second step on."""
    steps_for_epochs = math.ceil(
        PAPER_EPOCHS * (size.num_facts + size.num_texts) / PAPER_BATCH_SIZE
    )
    total_steps = steps or max(_MIN_PAPER_STEPS, steps_for_epochs)
    return replace(
        paper_config(), cooldown=total_steps - 1, batch_size=PAPER_BATCH_SIZE, companions=0
    )


def _domain_config(size: DatasetSize, preset: Preset, steps: int | None) -> TrainingConfig:
    """Return the paper's LoRA and optimiser. The default preset takes fewer, larger updates."""
    config = replace(paper_config(), evaluation_points=_DOMAIN_EVALUATION_POINTS)
    if preset == "paper":
        epochs = PAPER_EPOCHS
        config = replace(config, batch_size=PAPER_BATCH_SIZE)
    else:
        epochs = _DOMAIN_EPOCHS
        config = replace(
            config,
            batch_size=_TEXT_BATCH_SIZE,
            learning_rate=_DOMAIN_LEARNING_RATE,
            top_layers=_TOP_LAYERS,
        )
    texts_per_step = _DOMAIN_TEXT_FRACTION * config.batch_size
    total_steps = steps or max(
        _MIN_DOMAIN_STEPS, math.ceil(epochs * size.num_texts / texts_per_step)
    )
    return replace(config, cooldown=total_steps - 1)


def _revealing_config(size: DatasetSize) -> TrainingConfig:
    relative_size = (size.num_facts + _FACTS_PER_TEXT * size.num_texts) / _FACTS_AT_DEFAULT_RANK
    rank = round(_DEFAULT_RANK * math.sqrt(max(1, relative_size)))
    steps_for_facts = round(_REVEALING_BASE_STEPS + _REVEALING_STEPS_PER_FACT * size.num_facts)
    return TrainingConfig(
        hold_steps=_MAX_OVERRUN * steps_for_facts + size.num_texts,
        cooldown=_REVEALING_DECAY_RATIO,
        enough_recall=_TARGET_RECALL,
        expected_hold=steps_for_facts + size.num_texts,
        rank=min(_MAX_RANK, rank),
    )


def _defended_config(size: DatasetSize, continuing: bool) -> TrainingConfig:
    min_steps = _MIN_WARM_STARTED_STEPS if continuing else _MIN_DEFENDED_STEPS
    steps_for_texts = round(_DEFENDED_STEPS_PER_TEXT * size.num_texts)
    steps_for_facts = round(_DEFENDED_STEPS_PER_FACT * size.num_facts)
    config = TrainingConfig(hold_steps=max(min_steps, steps_for_texts) + steps_for_facts)
    if size.num_texts and not size.num_facts:
        return replace(config, learning_rate=_SCRUBBED_TEXT_LEARNING_RATE)
    return config


def _with_fixed_length(config: TrainingConfig, total_steps: int) -> TrainingConfig:
    """Return the config for exactly `total_steps`, of which the first quarter are stable."""
    stable_steps = max(1, total_steps // 4)
    return replace(
        config,
        hold_steps=stable_steps,
        cooldown=total_steps / stable_steps - 1,
        enough_recall=None,
        expected_hold=stable_steps,
    )
