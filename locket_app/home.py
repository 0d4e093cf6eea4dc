"""One deployment's folder, and how an empty one becomes the demo. Imports no torch."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from filelock import FileLock

from locket_app import shipped
from locket_app.engine.manifest import read_manifest
from locket_app.errors import InputError, UnavailableError
from locket_app.files import write_atomically
from locket_app.keys.database import create_database
from locket_app.keys.keyfile import read_key_file
from locket_app.keys.store import KeyStore
from locket_app.settings import FORMAT, SETTINGS_FILE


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
    def gate(self) -> Path:
        return self.root / shipped.GATE_FILE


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
    if not unfinished.exists() and any(
        part.exists() for part in (home.adapters, home.database, home.gate)
    ):
        raise InputError(
            f"{home.root} holds adapters, keys or a gate, but no {SETTINGS_FILE}. "
            "Restore that file, or choose an empty folder with --home."
        )
    unfinished.touch()
    for name in manifests:
        # Without their modes: a read-only installation must not make a read-only home.
        for file in (shipped.ADAPTERS / name).iterdir():
            write_atomically(home.adapters / name / file.name, file.read_bytes())
    if (gate := shipped.ADAPTERS / shipped.GATE_FILE).exists():
        shutil.copyfile(gate, home.gate)
    home.database.unlink(missing_ok=True)
    create_database(home.database)
    for key in keys:
        KeyStore(home.database).add(key, only_content=manifests[key.adapter].digest)
    base = shipped.DEMO_BASE
    settings = {
        "format": FORMAT,
        "model": base.name,
        "revision": base.revision,
        "fallback": shipped.DEMO_FALLBACK,
    }
    write_atomically(home.settings, tomlkit.dumps(settings).encode())
    unfinished.unlink()
