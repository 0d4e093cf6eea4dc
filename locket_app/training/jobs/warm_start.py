"""Finds the weights that a defended adapter's next version starts from, and the data it replays.

A source is one adapter's data, and has that adapter's name. A defended adapter can have several.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from locket_app.data.demo.datasets import load_demo_datasets
from locket_app.data.sft.scrubbed_dataset import (
    ScrubbedDataset,
    read_pending_datasets,
    read_scrubbed_datasets,
)
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_adapters import is_demo_adapter
from locket_app.store.manifest import MADE_UP_DATA, UNTRAINED, AdapterFiles, read_adapter
from locket_app.store.private_files import scrubbed_file
from locket_app.store.versions import AdapterVersion
from locket_app.training.adapters.provenance import DataProvenance, parse_sources


@dataclass(frozen=True)
class WarmStart:
    """What a defended adapter's next version takes over from the earlier ones."""

    adapter: AdapterFiles | None = None  # the initial weights, or None to start from scratch
    replay_datasets: Sequence[ScrubbedDataset] = ()  # `adapter` was trained on these
    unseen_datasets: Sequence[ScrubbedDataset] = ()  # `adapter` has yet to learn these
    sources: Sequence[DataProvenance] = ()  # the other sources, which the new version keeps


def find_warm_start(store: AdapterStore, adapter_name: str, source_name: str) -> WarmStart:
    """Return the warm start for training an adapter on new or changed data, `source_name`.

    It starts from the latest version that never saw that source, so that retraining truly forgets
    the old data. The data of adapters that have been deleted is forgotten in the same way.
    """
    live_version = store.find_live(adapter_name)
    if live_version is None:
        return WarmStart()
    kept_names = set(store.list_names()) - {source_name}
    live_sources = parse_sources(live_version.manifest, with_pending=True).values()
    kept_sources = [source for source in live_sources if source.name in kept_names]

    def can_start_from(version: AdapterVersion) -> bool:
        if version.number > live_version.number:
            return False  # it was rolled back
        if version.manifest.recipe.get(UNTRAINED):
            return False  # with both of its matrices zero, a LoRA gets no gradient
        # A version with no sources was imported. If the adapter's own data is being replaced,
        # such a version may have seen that data.
        if adapter_name == source_name and not version.manifest.sources:
            return False
        return all(source in kept_sources for source in parse_sources(version.manifest).values())

    initial_version = next(filter(can_start_from, store.list_versions(adapter_name)), None)
    pending_datasets = read_pending_datasets(live_version.folder)
    pending_names = {dataset.name for dataset in pending_datasets}
    # The demo's fallback may have a dataset of its own under a pending source's name.
    live_datasets = {d.name: d for d in (*_scrubbed_datasets(live_version), *pending_datasets)}
    kept_datasets = [dataset for dataset in live_datasets.values() if dataset.name in kept_names]
    initial_datasets = _scrubbed_datasets(initial_version) if initial_version else []
    seen_names = {dataset.name for dataset in initial_datasets} - pending_names
    return WarmStart(
        read_adapter(initial_version.folder) if initial_version else None,
        [dataset for dataset in kept_datasets if dataset.name in seen_names],
        [dataset for dataset in kept_datasets if dataset.name not in seen_names],
        kept_sources,
    )


def find_made_up_fallback(store: AdapterStore) -> AdapterFiles | None:
    """Return the home's fallback, if it has learnt only made-up data."""
    live_version = store.find_live(store.home.fallback)
    if live_version is None or not live_version.manifest.recipe.get(MADE_UP_DATA):
        return None
    return read_adapter(live_version.folder)


def deleted_sources(store: AdapterStore, adapter_name: str) -> list[str]:
    """Return the names of the adapter's sources whose own folders were removed by hand."""
    live_version = store.find_live(adapter_name)
    if live_version is None:
        return []
    sources = parse_sources(live_version.manifest, with_pending=True)
    return sorted(set(sources) - set(store.list_names()))


def is_up_to_date(store: AdapterStore, adapter_name: str, scrubbed: ScrubbedDataset) -> bool:
    """Return whether training on `scrubbed` with the policy `mask` would change nothing."""
    live_version = store.find_live(adapter_name)
    if live_version is None or deleted_sources(store, adapter_name):
        return False
    if live_version.manifest.pending_sources:
        return False
    source = parse_sources(live_version.manifest).get(scrubbed.name)
    live_datasets = _scrubbed_datasets(live_version)
    if source is None or source.policy != "mask":
        return False
    return any(
        dataset.name == scrubbed.name and scrubbed.has_same_content(dataset)
        for dataset in live_datasets
    )


def _scrubbed_datasets(version: AdapterVersion) -> Sequence[ScrubbedDataset]:
    """Return the scrubbed datasets that a version was trained on."""
    if scrubbed_file(version.folder).exists():
        return read_scrubbed_datasets(version.folder)
    if is_demo_adapter(version.manifest):  # the first demo's fallback has no such file
        return [dataset.scrubbed for dataset in load_demo_datasets()]
    return []
