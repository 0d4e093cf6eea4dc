"""Lists an adapter's stored versions, and switches between them. Imports no torch.

An adapter's live version is in `adapters/<name>`, and its other versions are in
`versions/<name>/<number>`. A version goes live by renaming folders. It passes through a staging
folder, so that the next process can finish the switch if this one is killed.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from locket_app.core.errors import UnavailableError
from locket_app.core.files import move_with_retries
from locket_app.store.access_log import log_adapter_event
from locket_app.store.home import Home
from locket_app.store.manifest import MANIFEST_FILE, Manifest, read_manifest


@dataclass(frozen=True)
class AdapterVersion:
    """One stored version of an adapter."""

    folder: Path
    manifest: Manifest
    is_live: bool

    @property
    def number(self) -> int:
        return self.manifest.version


def list_versions(home: Home, name: str) -> list[AdapterVersion]:
    """Return the adapter's versions whose manifests can be read, newest first."""
    live_folder = home.adapters / name
    other_folders = (home.versions / name).glob("*")
    versions = []
    for folder in (live_folder, *other_folders):
        with suppress(UnavailableError):
            manifest = read_manifest(folder)
            versions.append(AdapterVersion(folder, manifest, is_live=folder == live_folder))
    return sorted(versions, key=lambda version: version.number, reverse=True)


def next_version_number(home: Home, name: str) -> int:
    return 1 + max((version.number for version in list_versions(home, name)), default=0)


def make_live(home: Home, name: str, folder: Path, reason: str) -> None:
    """Move `folder` into place as the adapter's live version, and keep the one that it replaces."""
    number = read_manifest(folder).version
    home.adapters.mkdir(exist_ok=True)
    move_with_retries(folder.rename, home.staging_folder(name))
    home.activate_staged_adapters()
    log_adapter_event(home.database, name, f"{reason} version {number}")


def delete_version(home: Home, folder: Path) -> None:
    """Delete a version that is not live. Its manifest goes last, since it says what is there."""
    for file in sorted(folder.iterdir(), key=lambda file: file.name == MANIFEST_FILE):
        if file.is_file():
            file.unlink()
    shutil.rmtree(folder)
    log_adapter_event(home.database, folder.parent.name, f"deleted version {folder.name}")
