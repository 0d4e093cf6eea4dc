"""One deployment's folder, and how an empty one becomes the demo. Imports no torch."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from filelock import FileLock

from locket_app import shipped
from locket_app.demo.keys import WRONG_DEMO_KEY, demo_keys
from locket_app.engine.manifest import Manifest, read_manifest
from locket_app.errors import InputError, UnavailableError
from locket_app.files import write_atomically
from locket_app.keys.database import create_database
from locket_app.keys.enrolment import Rules
from locket_app.keys.gate_versions import NewGate
from locket_app.keys.keyfile import read_key_file
from locket_app.keys.secrets import key_digest
from locket_app.keys.store import Key, KeyStore
from locket_app.settings import FORMAT, SETTINGS_FILE, Settings

MAX_VISITOR_KEYS = 50


@dataclass(frozen=True)
class Home:
    root: Path

    @property
    def settings(self) -> Path:
        return self.root / SETTINGS_FILE

    @property
    def adapters(self) -> Path:
        return self.root / "adapters"

    @property
    def database(self) -> Path:
        return self.root / "locket.db"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def manifests(self) -> dict[str, Manifest]:
        """Of the adapters that can be read."""
        found = {}
        for folder in sorted(self.adapters.glob("[!.]*")):
            with suppress(UnavailableError):
                found[folder.name] = read_manifest(folder)
        return found

    def owners_rules(self, settings: Settings) -> Rules:
        adapters = [
            name
            for name, manifest in self.manifests().items()
            if name != settings.fallback and manifest.base == settings.base
        ]
        published = map(key_digest, [*demo_keys().values(), WRONG_DEMO_KEY])
        return Rules(dict.fromkeys(adapters), published=frozenset(published))

    def visitors_rules(self) -> Rules:
        """A visitor's key opens no more than the public demo keys were made for."""
        public = {(key.adapter, key.only_content) for key in KeyStore(self.database).public()}
        adapters = {
            name: manifest.digest
            for name, manifest in self.manifests().items()
            if (name, manifest.digest) in public
        }
        return Rules(adapters, MAX_VISITOR_KEYS)


def open_home(root: Path) -> Home:
    home = Home(root)
    try:
        if not home.settings.exists():
            root.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(root / ".lock"):
                if not home.settings.exists():
                    _install_demo(home)
    except OSError as error:
        raise UnavailableError(
            f"The home {root} cannot be set up: {error.strerror}. "
            "Choose a folder that you can write to, with --home or LOCKET_HOME."
        ) from error
    return home


def _install_demo(home: Home) -> None:
    """The settings are written last, so a half-made home is never taken for a whole one."""
    keys = read_key_file(shipped.DEMO_KEYS)
    manifests = {
        name: read_manifest(shipped.ADAPTERS / name)
        for name in {shipped.DEMO_FALLBACK, *(key.adapter for key in keys)}
    }
    unfinished = home.root / ".unfinished"
    if not unfinished.exists() and (home.adapters.exists() or home.database.exists()):
        raise InputError(
            f"{home.root} holds adapters or keys, but no {SETTINGS_FILE}. "
            "Restore that file, or choose an empty folder with --home."
        )
    unfinished.touch()
    for name in manifests:
        # Without their modes: a read-only installation must not make a read-only home.
        for file in (shipped.ADAPTERS / name).iterdir():
            write_atomically(home.adapters / name / file.name, file.read_bytes())
    for leftover in home.root.glob(f"{home.database.name}*"):  # its journal too
        leftover.unlink()
    create_database(home.database)
    KeyStore(home.database).add(
        [
            Key(key.name, key.adapter, key_digest(key.secret), manifests[key.adapter].digest)
            for key in keys
        ],
        NewGate(shipped.shipped_gate(), len(keys), swept=False),
        "installed",
    )
    base = shipped.DEMO_BASE
    settings = {
        "format": FORMAT,
        "model": base.name,
        "revision": base.revision,
        "fallback": shipped.DEMO_FALLBACK,
    }
    write_atomically(home.settings, tomlkit.dumps(settings).encode())
    unfinished.unlink()
