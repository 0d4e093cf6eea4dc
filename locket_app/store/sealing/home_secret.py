"""Creates, finds, restores and changes a home's sealing secret.

The home itself stores only the sealing secret's id, in `seal.json`.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from locket_app.core.errors import InputError, MissingSecretError, UnavailableError
from locket_app.core.files import require_format_version, write_json
from locket_app.core.temporary_files import delete_abandoned
from locket_app.store.sealing.cipher import BrokenSealError, Seal
from locket_app.store.sealing.sealed_file import SEALED_SUFFIX, read_secret_id, reseal
from locket_app.store.sealing.secret_storage import (
    NEW_SECRET_VARIABLE,
    SECRET_VARIABLE,
    StoredSecret,
    find_secret,
    obtain_new_secret,
    read_environment_secret,
    save_secret,
)

FORMAT_VERSION = 1
RECORD_FILE = "seal.json"
_FOLDERS_WITH_SEALED_FILES = ("adapters", "versions", "jobs")
_SECRET_ID = re.compile("[0-9a-f]{16}")


class _Record(NamedTuple):
    """The content of `seal.json`."""

    secret_id: str | None
    changing_to: str | None = None  # the new sealing secret's id, while a change is under way


@dataclass(frozen=True)
class HomeSecret:
    """The sealing secret of the home at `root`."""

    root: Path

    @property
    def id(self) -> str | None:
        """The sealing secret's id, or None if the home has no sealing secret yet."""
        return self._read_record().secret_id

    @property
    def is_changing(self) -> bool:
        """Whether a change of the sealing secret has started and not finished."""
        return self._read_record().changing_to is not None

    def get_or_create(self) -> StoredSecret:
        """Return the home's sealing secret, and create one first if the home has none."""
        with self._lock():
            if secret_id := self.id:
                return find_secret(secret_id)
            new_secret = obtain_new_secret()
            self._write_record(_Record(new_secret.seal.id))
            return new_secret

    def require_existing(self) -> StoredSecret:
        """Return the home's sealing secret, or raise `InputError` if the home has none."""
        secret_id = self.id
        if secret_id is None:
            raise InputError(
                f"The home {self.root} has no sealing secret yet. `locket lock` creates one."
            )
        return find_secret(secret_id)

    def describe_problem(self) -> str | None:
        """Describe an unfinished change or a missing sealing secret, or return None."""
        if self.is_changing:
            return (
                "A change of the sealing secret was interrupted. "
                "Run `locket secret change` again to finish it."
            )
        needed_ids = dict.fromkeys([self.id, *self._read_ids_from_files()])
        try:
            for secret_id in needed_ids:
                if secret_id:
                    find_secret(secret_id)
        except MissingSecretError as error:
            return str(error)
        return None

    def restore(self, secret: str) -> StoredSecret:
        """Save a backed-up sealing secret on this machine, if it belongs to this home."""
        seal = Seal(secret)
        record = self._read_record()
        if seal.id not in (record.secret_id, record.changing_to, *self._read_ids_from_files()):
            raise InputError(
                "That is not this home's sealing secret. Give what `locket secret show` printed."
            )
        return save_secret(seal)

    def change(self) -> tuple[StoredSecret, list[Path]]:
        """Re-encrypt every sealed file under a new sealing secret.

        Return the new sealing secret, and the files that could not be decrypted. If a change was
        interrupted, this finishes it.
        """
        with self._lock():
            old_id = self.require_existing().seal.id
            new_secret = self._choose_next_secret()
            new_id = new_secret.seal.id
            if new_id == old_id:
                raise InputError(
                    f"{NEW_SECRET_VARIABLE} holds the current sealing secret. Give it a new one."
                )
            self._write_record(_Record(old_id, changing_to=new_id))
            damaged_files = []
            for file in self._list_sealed_files():
                try:
                    reseal(file, new_secret.seal)
                except (BrokenSealError, UnavailableError):
                    damaged_files.append(file)
            # The temporary file of a write that was killed would still open with an old secret.
            for folder_name in _FOLDERS_WITH_SEALED_FILES:
                delete_abandoned(self.root / folder_name, recursive=True)
            self._write_record(_Record(new_id))
            return new_secret, damaged_files

    def _choose_next_secret(self) -> StoredSecret:
        """Return the sealing secret that an interrupted change had chosen, or else a new one."""
        pending_id = self._read_record().changing_to
        uses_environment = read_environment_secret() is not None
        if pending_id:
            next_secret = find_secret(pending_id)
        elif uses_environment and read_environment_secret(NEW_SECRET_VARIABLE) is None:
            raise InputError(
                f"The sealing secret is in {SECRET_VARIABLE}, so give the new one "
                f"in {NEW_SECRET_VARIABLE}."
            )
        else:
            next_secret = obtain_new_secret(NEW_SECRET_VARIABLE)
        if uses_environment:
            return next_secret
        # The old one is saved on this machine. The new one must be too, because a variable may be
        # set for this command only.
        return save_secret(next_secret.seal)

    def _list_sealed_files(self) -> list[Path]:
        files: list[Path] = []
        for folder_name in _FOLDERS_WITH_SEALED_FILES:
            files += (self.root / folder_name).rglob(f"*{SEALED_SUFFIX}")
        return files

    def _read_ids_from_files(self) -> list[str]:
        """Return the id in the header of each sealed file, leaving out damaged headers."""
        secret_ids = [read_secret_id(file) for file in self._list_sealed_files()]
        return [secret_id for secret_id in secret_ids if secret_id]

    def _lock(self) -> FileLock:
        return FileLock(self.root / ".seal.lock")

    def _read_record(self) -> _Record:
        path = self.root / RECORD_FILE
        if not path.exists():
            # If the record has been lost, the sealed files still name their sealing secret.
            file_ids = (read_secret_id(file) for file in self._list_sealed_files())
            return _Record(next(filter(None, file_ids), None))
        try:
            stored = json.loads(path.read_bytes())
            require_format_version(path, stored["format"], FORMAT_VERSION)
            record = _Record(stored["secret_id"], stored.get("changing_to"))
            if any(secret_id and not _SECRET_ID.fullmatch(secret_id) for secret_id in record):
                raise ValueError("not an id")
            return record
        except (ValueError, KeyError, TypeError):
            raise UnavailableError(f"{path} is damaged. Restore it from a good copy.") from None

    def _write_record(self, record: _Record) -> None:
        write_json(self.root / RECORD_FILE, {"format": FORMAT_VERSION, **record._asdict()})


def format_backup_advice(secret: StoredSecret) -> str:
    """Return a message that says where the sealing secret is, and to back it up."""
    command = "" if secret.location == SECRET_VARIABLE else ": `locket secret show`"
    return (
        f"Your adapters are encrypted with a sealing secret that is in {secret.location}. "
        f"Without it they cannot be opened, so back it up{command}."
    )
