"""Builds a home from an exported folder and the Space secrets. A Space does this at each start."""

import atexit
import json
import logging
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from locket_app.core import shipped
from locket_app.core.errors import UnavailableError
from locket_app.core.files import require_format_version, write_atomically
from locket_app.core.hub import ModelRef, fetch_model
from locket_app.core.settings import SETTINGS_FORMAT
from locket_app.core.space_runtime import is_on_space_volume
from locket_app.deploy.space_adapters import install_exported_adapter, read_content_ids
from locket_app.deploy.space_export import INDEX_FILE, INDEX_FORMAT, SEALED_ADAPTERS_FOLDER
from locket_app.deploy.space_keys import KEYS_VARIABLE, decode_keys
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.database import create_database
from locket_app.store.demo_adapters import copy_demo_adapter
from locket_app.store.ephemeral import SPACE_COPY_MARKER
from locket_app.store.gate_versions import GateVersions, NewGate
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore, StoredKey
from locket_app.store.manifest import MANIFEST_FILE, read_manifest

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Index:
    """The content of an export's `space.json`."""

    settings: dict[str, Any]
    adapter_digests: dict[str, str]
    search_models: list[ModelRef]
    ending_count: int
    encoded_demo_keys: str | None


def build_home_from_export(folder: Path, preferred_root: str | None) -> Home:
    """Build a home from the export in `folder`, with the keys that were last deployed.

    The home is built in `preferred_root` if that is empty or holds an earlier copy, whose log and
    caches are then kept. Otherwise it is built in a temporary folder, so no real home is touched.
    It is never built on a Space's volume, where SQLite is not safe.
    """
    index = _read_index(folder)
    keys = _load_keys(index)
    home = Home(_choose_root(preferred_root))
    (home.root / SPACE_COPY_MARKER).touch()
    earlier_content = read_content_ids(home)
    _copy_adapters(folder, index, home)
    if not home.database.exists():
        create_database(home.database)
        # The shipped gate is retrained at start-up if it does not know one of the keys.
        if gate := shipped.read_shipped_gate():
            GateVersions(home.database).add(NewGate(gate, len(keys), swept=False), "installed")
    KeyStore(home.database).replace_all(keys)
    given = {name: value for name, value in index.settings.items() if value is not None}
    settings = {"format": SETTINGS_FORMAT, **given}  # TOML has no null
    write_atomically(home.settings_file, tomlkit.dumps(settings).encode())
    # A disk that is kept may have reports that quote someone who has been erased since.
    for name, _ in earlier_content.items() - read_content_ids(home).items():
        AdapterStore(home).delete_reports(name)
    _download_search_models(index)
    return home


def _read_index(folder: Path) -> _Index:
    path = folder / INDEX_FILE
    try:
        stored = json.loads(path.read_bytes())
        require_format_version(path, stored["format"], INDEX_FORMAT)
        return _Index(
            settings=stored["settings"],
            adapter_digests=stored["adapters"],
            search_models=[ModelRef(**model) for model in stored.get("search_models", [])],
            ending_count=int(stored["endings"]),
            encoded_demo_keys=stored["demo_keys"],
        )
    except (ValueError, KeyError, TypeError):
        raise UnavailableError(
            f"{INDEX_FILE} is damaged. Export or deploy the Space again."
        ) from None


def _load_keys(index: _Index) -> list[StoredKey]:
    """Return the keys in the Space secret or, if that is not set, the index's demo keys."""
    encoded = os.environ.get(KEYS_VARIABLE, "").strip() or index.encoded_demo_keys
    if not encoded:
        return []
    return decode_keys(encoded, index.adapter_digests, index.ending_count)


def _choose_root(preferred_root: str | None) -> Path:
    if preferred_root:
        root = Path(preferred_root).expanduser()
        is_empty = not any(root.glob("*"))
        if is_on_space_volume(root):
            logger.warning(
                "%s is on a mounted volume, where the key store could be damaged, so the home is "
                "on the Space's own disk instead. Remove LOCKET_HOME from the Space's settings.",
                root,
            )
        elif is_empty or (root / SPACE_COPY_MARKER).exists():
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            return root
    root = Path(tempfile.mkdtemp(prefix="locket-space-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def _copy_adapters(export_folder: Path, index: _Index, home: Home) -> None:
    """Replace the home's adapters with those in the index. The export has the demo's too."""
    shutil.rmtree(home.adapters, ignore_errors=True)
    # The search's LoRAs are beside the demo's adapters, and have no manifest.
    manifests = export_folder.glob(f"adapters/*/{MANIFEST_FILE}")
    demo_folders = {read_manifest(path.parent).digest: path.parent for path in manifests}
    for name, digest in index.adapter_digests.items():
        if digest in demo_folders:
            copy_demo_adapter(demo_folders[digest], home.adapters / name, version=1)
            continue
        source = export_folder / SEALED_ADAPTERS_FOLDER / name
        install_exported_adapter(source, home.adapters / name)


def _download_search_models(index: _Index) -> None:
    """Spare the first question the wait. After a failure, that question tries again."""
    for model in index.search_models:
        try:
            fetch_model(model)
        except UnavailableError as error:
            logger.warning("%s", error)
