"""Writes a home's own adapters into an export, and installs them from it on the Space.

Anyone can read a public Space's files. So the weights, the stores and a view's headers are sealed,
and each manifest keeps only what the Space needs.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from locket_app.core.errors import LocketError, UnavailableError
from locket_app.core.files import write_atomically
from locket_app.store.home import Home
from locket_app.store.manifest import (
    MADE_UP_DATA,
    UNTRAINED_READER,
    AdapterFiles,
    Manifest,
    Retrieval,
    read_adapter,
    read_manifest,
    write_adapter,
    write_manifest,
)
from locket_app.store.records.record_store import (
    RecordStore,
    get_store_file,
    read_store,
    write_store,
)
from locket_app.store.sealing.cipher import Seal
from locket_app.store.sealing.sealed_file import PrivateFile

_PUBLIC_RECIPE_KEYS = (UNTRAINED_READER, MADE_UP_DATA)


@dataclass(frozen=True, repr=False)
class HomeAdapter:
    """All that a Space gets of one adapter, in memory."""

    files: AdapterFiles
    store: RecordStore | None


def read_home_adapter(folder: Path) -> HomeAdapter:
    files = read_adapter(folder)
    if files.manifest.retrieval is None or files.manifest.view_of:
        return HomeAdapter(files, None)
    # Only a refresh needs the erasures, and they would let a guess at an erased name be tested.
    return HomeAdapter(files, replace(read_store(folder, files.manifest), erasures=[]))


def write_exported_adapter(folder: Path, adapter: HomeAdapter, seal: Seal | None) -> None:
    """Write an adapter into an export. Pass no seal only for one of the demo's adapters."""
    manifest = adapter.files.manifest
    write_adapter(folder, replace(adapter.files, manifest=_make_public(manifest)), seal)
    if manifest.retrieval is None:
        return
    assert seal is not None
    if adapter.store is None:
        _view_file(folder).write(json.dumps(asdict(manifest.retrieval)).encode(), seal)
    else:
        write_store(folder, manifest, adapter.store, seal)


def install_exported_adapter(source: Path, target: Path) -> None:
    """Copy an adapter from an export into the Space's home, and give a view its headers back."""
    view_file = _view_file(source)
    for file in source.glob("*"):
        if file != view_file.sealed_path:
            write_atomically(target / file.name, file.read_bytes())
    if view_file.exists():
        # A view whose headers cannot be opened shows no column. The rest of the Space still starts.
        with suppress(LocketError, OSError, ValueError):
            retrieval = TypeAdapter(Retrieval).validate_json(view_file.read_sealed())
            write_manifest(target, replace(read_manifest(target), retrieval=retrieval))


def read_content_ids(home: Home) -> dict[str, str]:
    """Return, by name, a digest that changes with anything that an adapter can answer from.

    It needs no sealing secret. An adapter whose store is missing is left out.
    """
    content_ids = {}
    for name, manifest in home.read_manifests().items():
        with suppress(UnavailableError, OSError):
            content_ids[name] = _compute_content_id(home, name, manifest)
    return content_ids


def _compute_content_id(home: Home, name: str, manifest: Manifest) -> str:
    """A retrieval adapter's own digest is only its reader's, so its stores are hashed too."""
    if manifest.retrieval is None:
        return manifest.digest
    digest = hashlib.sha256(json.dumps([manifest.digest, manifest.view_of]).encode())
    for source in manifest.view_of or [name]:
        source_manifest = read_manifest(home.adapters / source)
        if source_manifest.retrieval is None or source_manifest.view_of:
            raise UnavailableError(f"{source} has no records.")
        digest.update(get_store_file(home.adapters / source, source_manifest).read_fingerprint())
    return f"sha256:{digest.hexdigest()}"


def _make_public(manifest: Manifest) -> Manifest:
    # Its sources would let anyone test a guess at the training file, or at who was removed from it.
    recipe = {key: manifest.recipe[key] for key in _PUBLIC_RECIPE_KEYS if key in manifest.recipe}
    public = replace(manifest, sources=[], pending_sources=[], recipe=recipe)
    if not manifest.view_of:
        return public
    return replace(public, retrieval=Retrieval(view_of={name: [] for name in manifest.view_of}))


def _view_file(folder: Path) -> PrivateFile:
    """The label has the view's name, so that one view cannot be given another's headers."""
    return PrivateFile(folder / "view.json", f"view {folder.name}")
