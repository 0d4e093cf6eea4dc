"""Estimates how long a job will take, before any model is loaded. Imports no torch."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, replace

from locket_app.core.formatting import format_count
from locket_app.core.hub import ModelRef, find_local_model
from locket_app.core.shipped import DEMO_BASE
from locket_app.data.dataset import Dataset
from locket_app.data.sft.annotated_dataset import list_unit_texts
from locket_app.data.sft.sft_dataset import DatasetSize
from locket_app.data.sft.text_examples import PASSAGE_CHARACTERS
from locket_app.store.home import Home
from locket_app.store.manifest import Policy
from locket_app.training.config import reader_config, training_config_for
from locket_app.training.jobs.plan import DP_POLICIES, TrainingPlan

# Measured on two cores with AVX2. More cores help less and less, and a GPU far more.
_MEASURED_CORES = 2
_SECONDS_PER_TOKEN_PER_GIGABYTE = 0.018  # of 16-bit weights
_SCRUBBED_CHARACTERS_PER_SECOND = 4000
_SECONDS_PER_STORED_CHARACTER = 1.5e-6
_KEY_SECONDS_PER_GIGABYTE = 35  # for loading the model and training the gate

_TOKENS_PER_FACT = 70
_TOKENS_PER_QUESTION = 30
_TOKENS_PER_READING = 160
_TOKENS_PER_PRIVACY_UNIT = 200
_CHARACTERS_PER_TOKEN = 4
_MEAN_PASSAGE_CHARACTERS = 0.8 * PASSAGE_CHARACTERS
# Loading, the general answers and the gate take about as long as training on this many tokens.
_SETUP_TOKENS = 20_000
_DEMO_MODEL_GIGABYTES = 0.72

_LONG_TRAINING_SECONDS = 600
_MAX_SECONDS_SHOWN = 45
_MAX_MINUTES_SHOWN = 99
_MAX_HOURS_SHOWN = 47


def expected_steps(plan: TrainingPlan, dataset: Dataset, policy: Policy) -> int:
    """Return the likely number of steps for the plan's adapter with this policy."""
    if policy in DP_POLICIES:
        return plan.dp_schedule(dataset, policy).steps
    size = _estimate_size(plan, dataset, policy)
    return training_config_for(size, plan.preset, plan.steps).expected_steps


@dataclass(frozen=True)
class MethodTimes:
    """The estimated seconds that locking one dataset takes with each method."""

    finetune: int
    retrieval: int

    @property
    def suggests_retrieval(self) -> bool:
        return self.finetune > max(_LONG_TRAINING_SECONDS, self.retrieval)


def compare_methods(
    plan: TrainingPlan, dataset: Dataset, home: Home, base: ModelRef | None = None
) -> MethodTimes:
    """Estimate both methods' times, whichever the plan has. With `base`, no home need exist."""
    if plan.method == "retrieval":
        plan = replace(plan, method="finetune", defence="mask", steps=None)
        plan = plan.with_defaults_for(dataset)
    return MethodTimes(
        finetune=estimate_job_seconds(plan, dataset, home, base),
        retrieval=estimate_job_seconds(plan.for_retrieval(), dataset, home, base),
    )


def estimate_job_seconds(
    plan: TrainingPlan, dataset: Dataset, home: Home, base: ModelRef | None = None
) -> int:
    """Estimate how long the plan's job takes on this machine's CPU."""
    base = base or home.base
    fallback_seconds = _estimate_first_fallback_seconds(plan, home, base)
    if plan.method == "retrieval":
        return fallback_seconds + _estimate_retrieval_seconds(plan, dataset, home, base)
    return fallback_seconds + estimate_seconds(plan, dataset, base)


def _estimate_retrieval_seconds(
    plan: TrainingPlan, dataset: Dataset, home: Home, base: ModelRef
) -> int:
    """Include training a reader if the base model has none yet."""
    seconds = _SECONDS_PER_STORED_CHARACTER * sum(_unit_lengths(dataset))
    seconds += _KEY_SECONDS_PER_GIGABYTE * _model_gigabytes(base) * plan.issues_key
    tokens = 0
    if home.find_reader(base) is None:
        config = reader_config(plan.steps)
        tokens += _SETUP_TOKENS + config.expected_steps * config.batch_size * _TOKENS_PER_READING
    return round(seconds + _training_seconds(tokens, base))


def _estimate_first_fallback_seconds(plan: TrainingPlan, home: Home, base: ModelRef) -> int:
    """Estimate the training of a fallback on made-up data, if the job will need one."""
    withholds_data = plan.method == "retrieval" or plan.defence == "withhold"
    has_fallback = home.settings_file.exists() and (home.adapters / home.fallback).exists()
    if not withholds_data or has_fallback or base == DEMO_BASE:
        return 0
    config = training_config_for(DatasetSize(0, 0, reveals=False), steps=plan.steps)
    tokens = _SETUP_TOKENS + config.expected_steps * config.batch_size * _TOKENS_PER_FACT
    return round(_training_seconds(tokens, base))


def _training_seconds(tokens: int, base: ModelRef) -> float:
    return tokens * _SECONDS_PER_TOKEN_PER_GIGABYTE * _model_gigabytes(base) / _speedup()


def _speedup() -> float:
    return math.sqrt(_core_count() / _MEASURED_CORES)


def estimate_seconds(plan: TrainingPlan, dataset: Dataset, base: ModelRef) -> int:
    """Estimate how long a fine-tuning job takes on this machine's CPU."""
    characters = sum(_unit_lengths(dataset))
    passages = _estimate_size(plan, dataset, "reveal").num_texts
    if passages:
        tokens_per_example = _TOKENS_PER_QUESTION + characters // (_CHARACTERS_PER_TOKEN * passages)
    else:
        tokens_per_example = _TOKENS_PER_FACT

    tokens = _SETUP_TOKENS
    for policy in plan.policies:
        if policy in DP_POLICIES:
            batch_size = plan.dp_schedule(dataset, policy).expected_batch
            tokens_per_step = batch_size * _TOKENS_PER_PRIVACY_UNIT
        else:
            config = training_config_for(_estimate_size(plan, dataset, policy), plan.preset)
            tokens_per_step = config.batch_size * tokens_per_example
        tokens += expected_steps(plan, dataset, policy) * tokens_per_step

    scrubbing_seconds = plan.uses_scrubber * characters / _SCRUBBED_CHARACTERS_PER_SECOND
    return round(_training_seconds(tokens, base) + scrubbing_seconds / _speedup())


def format_duration(seconds: float) -> str:
    """Describe a duration roughly, such as "about 12 minutes"."""
    if seconds < _MAX_SECONDS_SHOWN:
        return "less than a minute"
    minutes = round(seconds / 60)
    if minutes <= _MAX_MINUTES_SHOWN:
        return f"about {format_count(minutes, 'minute')}"
    hours = round(seconds / 3600)
    if hours <= _MAX_HOURS_SHOWN:
        return f"about {format_count(hours, 'hour')}"
    return f"about {round(seconds / 86400)} days"


def _estimate_size(plan: TrainingPlan, dataset: Dataset, policy: Policy) -> DatasetSize:
    """Estimate the size of the SFT dataset without building it."""
    reveals = policy == "reveal"
    if not dataset.records:
        lengths = _unit_lengths(dataset)
        passages = sum(math.ceil(length / _MEAN_PASSAGE_CHARACTERS) for length in lengths)
        goal = plan.goal if reveals else "recall"
        return DatasetSize(num_facts=0, num_texts=passages, reveals=reveals, goal=goal)
    if reveals:
        column_count = len(dataset.columns)
    elif dataset.subject_private:
        column_count = 0  # a defended adapter learns no fact about a person whose name is private
    else:
        column_count = sum(not column.private for column in dataset.columns)
    return DatasetSize(num_facts=dataset.count * column_count, num_texts=0, reveals=reveals)


def _unit_lengths(dataset: Dataset) -> list[int]:
    """Return how many characters the scrubber has to search in each unit."""
    return [sum(map(len, parts)) for parts in list_unit_texts(dataset)]


def _model_gigabytes(base: ModelRef) -> float:
    """Return the size of the model's weights, or the demo model's if it is not downloaded yet."""
    folder = find_local_model(base)
    files = folder.glob("*.safetensors") if folder else ()
    total_bytes = sum(file.stat().st_size for file in files)
    return total_bytes / 1e9 if total_bytes else _DEMO_MODEL_GIGABYTES


def _core_count() -> int:
    with suppress(AttributeError):  # macOS and Windows have no `sched_getaffinity`
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or _MEASURED_CORES
