"""Seals the adapters that an earlier release left in the clear, and writes one out in the clear."""

from pathlib import Path

from locket_app.adapters.store import AdapterStore
from locket_app.engine.manifest import (
    CONFIG_FILE,
    WEIGHTS_FILE,
    Manifest,
    read_adapter,
    read_manifest,
    weights_file,
)
from locket_app.errors import InputError
from locket_app.files import write_atomically, write_json
from locket_app.keys.access_log import log_adapter_event
from locket_app.lessons.scrubbed import scrubbed_file
from locket_app.shipped import ADAPTERS


def is_demos(manifest: Manifest) -> bool:
    return any(manifest.digest == read_manifest(each).digest for each in ADAPTERS.glob("*/"))


def in_the_clear(store: AdapterStore) -> list[str]:
    """The user's own adapters that have a version which anyone could run."""
    return [
        name
        for name in store.names()
        if any(
            (each.folder / WEIGHTS_FILE).exists() and not is_demos(each.manifest)
            for each in store.versions(name)
        )
    ]


def seal_all(store: AdapterStore) -> list[str]:
    """Every version, with its scrubbed sets. No digest changes, so every key stays."""
    with store.changing():
        names = in_the_clear(store)
        for name in names:
            seal = store.home.secret.held().seal
            for version in (each for each in store.versions(name) if not is_demos(each.manifest)):
                if (sets := scrubbed_file(version.folder)).exists():
                    sets.write(sets.read(), seal)
                weights = read_adapter(version.folder).weights
                weights_file(version.folder, version.manifest).write(weights, seal)
            log_adapter_event(store.home.database, name, "sealed")
    return names


def export_plain(store: AdapterStore, name: str, folder: Path) -> None:
    files = read_adapter(store.require(name).folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other files. Export into an empty folder.")
    log_adapter_event(store.home.database, name, "exported in the clear, as PEFT")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_json(folder / CONFIG_FILE, files.config)
    write_atomically(folder / WEIGHTS_FILE, files.weights)
