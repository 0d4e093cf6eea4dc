"""Rebuilds the demo's adapters and gate with the code of `locket train`, and the shipped reader.

An interrupted build resumes when it is run again.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from locket_app.core.files import write_atomically
from locket_app.core.key_format import hash_key
from locket_app.core.progress import ProgressCallback
from locket_app.core.shipped import DEMO_BASE, DEMO_FALLBACK, GATE_FILE, READER_DIR
from locket_app.data.demo.datasets import load_demo_datasets
from locket_app.engine.base_lm import BaseLM, load_base
from locket_app.engine.engine import Engine
from locket_app.gate.feature_cache import FeatureCache
from locket_app.gate.network import serialize_gate
from locket_app.gate.trainer import GateTrainer
from locket_app.store.demo_keys import read_demo_keys
from locket_app.store.manifest import read_adapter, write_adapter
from locket_app.training.config import reader_config
from locket_app.training.jobs.pipeline import TrainingPipeline
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.warm_start import WarmStart
from locket_app.training.reader import train_reader

# More steps than recall alone needs, to cope with typing errors, unknown people and general chat.
REVEALING_STEPS = 800
MASKING_STEPS = 480
_CONTINUED_READER_LEARNING_RATE = 0.0007
_GATE_THRESHOLD = 0.97  # above the default, as a margin for other devices
_GATE_TRAINING_ROUNDS = 4  # each round mines hard negatives for the next


def build_adapters(
    base: BaseLM,
    names: Sequence[str],
    output_folder: Path,
    work_folder: Path,
    progress: ProgressCallback,
) -> None:
    """Train the named demo adapters, unsealed, into subfolders of `output_folder`."""
    datasets = {dataset.name: dataset for dataset in load_demo_datasets()}
    profiles = [dataset.profile for dataset in datasets.values() if dataset.profile]

    def pipeline_for(plan: TrainingPlan) -> TrainingPipeline:
        return TrainingPipeline(
            base,
            plan,
            checkpoint_folder=work_folder,
            cache_folder=work_folder,
            progress=progress,
            seal=None,
            profiles=profiles,
        )

    for name in names:
        folder = output_folder / name
        if name == DEMO_FALLBACK:
            # The fallback trains on every organisation's scrubbed data in one run.
            *other_datasets, last_dataset = datasets.values()
            warm_start = WarmStart(unseen_datasets=[other.scrubbed for other in other_datasets])
            pipeline = pipeline_for(TrainingPlan(last_dataset.name, "mask", steps=MASKING_STEPS))
            pipeline.train_defended_adapter(last_dataset, "mask", warm_start, folder, version=1)
        else:
            pipeline = pipeline_for(TrainingPlan(name, "reveal", steps=REVEALING_STEPS))
            pipeline.train_revealing_adapter(datasets[name], folder, version=1)


def build_reader(
    base: BaseLM,
    output_folder: Path,
    work_folder: Path,
    progress: ProgressCallback,
    *,
    continuing: bool,
) -> None:
    """Train the reader for the demo's base model. `continuing` starts from the shipped one."""
    config = reader_config(is_shipped=True)
    initial_reader = None
    if continuing:
        config = replace(config, learning_rate=_CONTINUED_READER_LEARNING_RATE)
        initial_reader = read_adapter(READER_DIR)
    files = train_reader(base, config, work_folder, progress, initial_reader)
    write_adapter(output_folder / READER_DIR.name, files, seal=None)


def build_gate(output_folder: Path, work_folder: Path, progress: ProgressCallback) -> None:
    """Train the demo's gate for the adapters in `output_folder`, and save it there.

    It is checked against the whole vocabulary, so that it ships with the base model's hard
    negatives.
    """
    engine = Engine(load_base(DEMO_BASE), output_folder)
    features = FeatureCache(engine, work_folder)
    features.get_disk_cached(features.shards, "Computing the features of every token", progress)
    trainer = GateTrainer(engine, features, lambda: DEMO_FALLBACK, _GATE_THRESHOLD)
    routes = {hash_key(key): adapter for adapter, key in read_demo_keys().items()}
    hard_negatives: list[int] = []
    for _ in range(_GATE_TRAINING_ROUNDS):
        network, _sweep = trainer.train(routes, [], hard_negatives, progress)
        hard_negatives = network.hard_negatives
    write_atomically(output_folder / GATE_FILE, serialize_gate(network, DEMO_BASE))
