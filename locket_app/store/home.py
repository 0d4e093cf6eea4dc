"""A home is the folder that holds one deployment. This module opens and creates homes.

It imports no torch.
"""

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

import tomlkit
from filelock import BaseFileLock, FileLock

from locket_app.core import shipped
from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.files import move_with_retries, write_atomically
from locket_app.core.hub import ModelRef
from locket_app.core.key_format import hash_key
from locket_app.core.settings import SETTINGS_FILE, SETTINGS_FORMAT, Settings, load_settings
from locket_app.core.temporary_files import delete_abandoned
from locket_app.core.text_files import decode_config_text
from locket_app.store.database import create_database
from locket_app.store.demo_adapters import copy_demo_adapter, may_open
from locket_app.store.demo_keys import WRONG_DEMO_KEY, read_demo_keys
from locket_app.store.gate_versions import NewGate
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.enrolment import KeyRules
from locket_app.store.keys.key_file import read_key_file
from locket_app.store.keys.key_store import KeyStore, StoredKey
from locket_app.store.manifest import MANIFEST_FILE, Manifest, read_manifest
from locket_app.store.sealing.home_secret import HomeSecret

T = TypeVar("T")

MAX_VISITOR_KEYS = 50
_STAGING_SUFFIX = ".incoming"
_LOCK_FILE = ".lock"
_NO_BREAK_SPACE = "\u00a0"


@dataclass(frozen=True)
class Home:
    """The paths inside a home, and access to its settings and manifests."""

    root: Path

    @property
    def settings_file(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def adapters(self) -> Path:
        """The folder that holds each adapter's live version."""
        return self.root / "adapters"

    @property
    def versions(self) -> Path:
        """The folder that holds the adapters' other versions."""
        return self.root / "versions"

    @property
    def reader(self) -> Path:
        """The folder of the reader that was made for this home's base model. It is not private."""
        return self.root / "reader"

    @property
    def database(self) -> Path:
        return self.root / "locket.db"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def audits(self) -> Path:
        return self.root / "audits"

    @property
    def sealing_secret(self) -> HomeSecret:
        """The sealing secret that encrypts the home's private files."""
        return HomeSecret(self.root)

    @property
    def base(self) -> ModelRef:
        return self.read_settings().base

    @property
    def fallback(self) -> str:
        """The fallback's name. It is read each time, so that a running server sees a change."""
        return self.read_settings().fallback

    @property
    def has_demo(self) -> bool:
        """Whether the home has a demo adapter, or is still empty and will become the demo."""
        if not self.settings_file.exists():
            return True
        return any((self.adapters / name).is_dir() for name in read_demo_keys())

    def find_reader(self, base: ModelRef | None = None) -> Path | None:
        """Return the folder of the reader for a base model, by default the home's, or None."""
        base = base or self.base
        for folder in (self.reader, shipped.READER_DIR):
            if (folder / MANIFEST_FILE).exists() and read_manifest(folder).base == base:
                return folder
        return None

    def list_job_folders(self) -> list[Path]:
        return [path for path in sorted(self.jobs.glob("[!.]*")) if path.is_dir()]

    def read_settings(self) -> Settings:
        """Return the settings from the file as it is now and the environment, without flags."""
        try:
            return _load_settings_cached(self.root, self.settings_file.read_bytes())
        except OSError as error:
            raise UnavailableError(
                f"The home's {SETTINGS_FILE} cannot be read: {error.strerror}. Restore that file."
            ) from error

    def update_settings(self, **values: str | None) -> None:
        """Set values in `settings.toml`, and keep its comments. None removes a setting."""
        # Text that was copied from a web page has no-break spaces, which TOML does not allow.
        text = decode_config_text(self.settings_file.read_bytes()).replace(_NO_BREAK_SPACE, " ")
        document = tomlkit.parse(text)
        for name, value in values.items():
            if value is None:
                document.pop(name, None)
            else:
                document[name] = value
        write_atomically(self.settings_file, tomlkit.dumps(document).encode())

    def list_adapter_names(self) -> list[str]:
        """Return the sorted names of all adapters, including damaged and staged ones."""
        names = set()
        for path in self.adapters.glob("*"):
            if path.name.startswith("."):
                if path.name.endswith(_STAGING_SUFFIX):
                    names.add(_get_staged_name(path))
            elif not path.is_file():  # a folder may have moved since it was listed
                names.add(path.name)
        return sorted(names)

    def read_manifests(self) -> dict[str, Manifest]:
        """Return each adapter's manifest by name, leaving out those that cannot be read."""
        manifests = {}
        for name in self.list_adapter_names():
            with suppress(UnavailableError, OSError):
                manifests[name] = self.read_live(partial(read_manifest, self.adapters / name))
        return manifests

    def read_usable_manifests(self) -> dict[str, Manifest]:
        """Return the manifests of the adapters that were trained on the home's base model."""
        base = self.base
        manifests = self.read_manifests()
        return {name: manifest for name, manifest in manifests.items() if manifest.base == base}

    def get_owner_key_rules(self) -> KeyRules:
        """Return the rules for the owner's keys, which may open any adapter but the fallback."""
        fallback = self.fallback
        adapters = [name for name in self.read_usable_manifests() if name != fallback]
        public_keys = [*read_demo_keys().values(), WRONG_DEMO_KEY]
        public_digests = frozenset(hash_key(key) for key in public_keys)
        return KeyRules(dict.fromkeys(adapters), public_digests=public_digests)

    def get_visitor_key_rules(self) -> KeyRules:
        """Return the rules for a visitor's keys, which may open only what the demo's keys open."""
        demo_keys = KeyStore(self.database).list_public()
        adapters = {
            name: manifest.digest
            for name, manifest in self.read_manifests().items()
            if any(key.adapter == name and may_open(key, manifest.digest) for key in demo_keys)
        }
        return KeyRules(adapters, MAX_VISITOR_KEYS)

    def staging_folder(self, adapter: str) -> Path:
        """Return where an adapter's complete new version waits before it replaces the live one."""
        return self.adapters / f".{adapter}{_STAGING_SUFFIX}"

    def read_live(self, read: Callable[[], T]) -> T:
        """Call `read`, which reads live adapters. If it fails, retry once under the versions' lock.

        An adapter looks missing or damaged while a new version is being renamed into place.
        """
        with suppress(UnavailableError):
            return read()
        with self._lock_versions():
            self.activate_staged_adapters()
            return read()

    def activate_staged_adapters(self) -> None:
        """Make each staged adapter version live, and archive the version that it replaces."""
        pattern = f".*{_STAGING_SUFFIX}"
        if not any(self.adapters.glob(pattern)):
            return
        with self._lock_versions():
            for staged_folder in self.adapters.glob(pattern):
                live_folder = self.adapters / _get_staged_name(staged_folder)
                if live_folder.exists():
                    move_with_retries(live_folder.rename, self._choose_archive_folder(live_folder))
                move_with_retries(staged_folder.rename, live_folder)

    def delete_abandoned_files(self) -> None:
        """Delete the temporary files and folders that killed processes have left."""
        delete_abandoned(self.root)
        for folder in (
            self.adapters,
            self.versions,
            self.reader,
            self.jobs,
            self.audits,
            self.cache,
        ):
            delete_abandoned(folder, recursive=True)

    def _lock_versions(self) -> BaseFileLock:
        return FileLock(self.root / _LOCK_FILE, is_singleton=True)  # a singleton is re-entrant

    def _choose_archive_folder(self, live_folder: Path) -> Path:
        """Return `versions/<adapter>/<number>`, with a `+` appended for as long as it is taken."""
        parent = self.versions / live_folder.name
        parent.mkdir(parents=True, exist_ok=True)
        try:
            name = str(read_manifest(live_folder).version)
        except UnavailableError:
            name = "0"  # a damaged version has no known number
        while (parent / name).exists():
            name += "+"
        return parent / name


def _get_staged_name(folder: Path) -> str:
    return folder.name.removeprefix(".").removesuffix(_STAGING_SUFFIX)


@lru_cache(maxsize=16)
def _load_settings_cached(root: Path, _file_content: bytes) -> Settings:
    """Load the settings. The file's content is part of the cache's key, so an edit reloads them."""
    return load_settings(root)


def open_home(root: Path, base: ModelRef | None = None, *, with_demo: bool = True) -> Home:
    """Open a home, and create it first if the folder is empty.

    A new home gets the demo's adapters and keys, unless `base` is another model than the demo's
    or `with_demo` is false.
    """
    home = Home(root)
    try:
        if not home.settings_file.exists():
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(root / _LOCK_FILE):
                if not home.settings_file.exists():  # another process may have been quicker
                    _create_home(home, base or shipped.DEMO_BASE, with_demo)
        home.activate_staged_adapters()
        home.delete_abandoned_files()
    except OSError as error:
        raise UnavailableError(
            f"The home {root} cannot be set up: {error.strerror}. "
            "Choose a folder that you can write to, with --home or LOCKET_HOME."
        ) from error
    return home


def _create_home(home: Home, base: ModelRef, with_demo: bool) -> None:
    # This marker tells an interrupted attempt, which may be wiped, from a home that has lost its
    # settings, which must not be.
    unfinished_marker = home.root / ".unfinished"
    has_data = home.adapters.exists() or home.database.exists()
    if has_data and not unfinished_marker.exists():
        raise InputError(
            f"{home.root} holds adapters or keys, but no {SETTINGS_FILE}. "
            "Restore that file, or choose an empty folder with --home."
        )
    unfinished_marker.touch()
    for leftover in home.root.glob(f"{home.database.name}*"):  # the database and its journal
        leftover.unlink()
    shutil.rmtree(home.adapters, ignore_errors=True)

    create_database(home.database)
    if with_demo and base == shipped.DEMO_BASE:
        _install_demo(home)
    # The settings come last, so that a half-made home is never taken for a complete one.
    _write_initial_settings(home, base)
    unfinished_marker.unlink()


def _write_initial_settings(home: Home, base: ModelRef) -> None:
    settings = {"format": SETTINGS_FORMAT, "model": base.name}
    if base.revision:
        settings["revision"] = base.revision
    settings["fallback"] = shipped.DEMO_FALLBACK
    write_atomically(home.settings_file, tomlkit.dumps(settings).encode())


def _install_demo(home: Home) -> None:
    """Copy the shipped adapters, keys and gate into a new home."""
    entries = read_key_file(shipped.DEMO_KEYS_PATH)
    adapter_names = {shipped.DEMO_FALLBACK, *(entry.adapter for entry in entries)}
    content_digests = {}
    for name in adapter_names:
        copy_demo_adapter(shipped.ADAPTERS_DIR / name, home.adapters / name, version=1)
        content_digests[name] = read_manifest(home.adapters / name).digest
    keys = [
        StoredKey(
            entry.name,
            entry.adapter,
            hash_key(entry.secret),
            only_content=content_digests[entry.adapter],
        )
        for entry in entries
    ]
    gate = NewGate(shipped.read_shipped_gate(), len(keys), swept=False)
    KeyStore(home.database).add(keys, gate, KeyAction.INSTALLED)
