"""Reads and writes files that are encrypted on disk, and decrypted only in memory."""

from dataclasses import dataclass
from pathlib import Path

from locket_app.core.files import DamagedFormatError, require_format_version, write_atomically
from locket_app.store.sealing.cipher import (
    FORMAT_VERSION,
    MIN_SEALED_BYTES,
    BrokenSealError,
    Header,
    Seal,
    hash_label,
    parse_header,
)
from locket_app.store.sealing.secret_storage import find_secret

SEALED_SUFFIX = ".sealed"


@dataclass(frozen=True)
class PrivateFile:
    """A file that is stored either sealed or unencrypted.

    Only the demo's public files, and files that an earlier release wrote, are unencrypted.
    """

    plain_path: Path  # the path of the unencrypted form
    # Says what the content is. It is authenticated with the content, so that one sealed file cannot
    # be passed off as another.
    label: str

    @property
    def sealed_path(self) -> Path:
        """The path of the sealed form."""
        return self.plain_path.with_name(self.plain_path.name + SEALED_SUFFIX)

    def exists(self) -> bool:
        return self.sealed_path.exists() or self.plain_path.exists()

    def read(self) -> bytes:
        """Return the content, decrypted if the file is sealed.

        Raise `MissingSecretError` if its sealing secret cannot be found, and `BrokenSealError` if
        the file has been changed or has another label.
        """
        if not self.sealed_path.exists():
            return self.plain_path.read_bytes()
        return self.read_sealed()

    def read_sealed(self) -> bytes:
        """Return the content of a file that no release has ever stored unencrypted."""
        header, content = _read_and_decrypt(self.sealed_path)
        if header.label_digest != hash_label(self.label):
            raise BrokenSealError
        return content

    def read_fingerprint(self) -> bytes:
        """Return the start of the sealed file. It holds a salt, so every write changes it."""
        with self.sealed_path.open("rb") as file:
            return file.read(MIN_SEALED_BYTES)

    def write(self, content: bytes, seal: Seal | None) -> None:
        """Write one form of the file and delete the other. Pass no seal only for public content."""
        if seal is None:
            write_atomically(self.plain_path, content)
            self.sealed_path.unlink(missing_ok=True)
        else:
            write_atomically(self.sealed_path, seal.encrypt(content, hash_label(self.label)))
            self.plain_path.unlink(missing_ok=True)

    def delete(self) -> None:
        self.plain_path.unlink(missing_ok=True)
        self.sealed_path.unlink(missing_ok=True)


def read_secret_id(path: Path) -> str | None:
    """Return the id of a file's sealing secret, or None if the file's header is damaged."""
    with path.open("rb") as file:
        start = file.read(MIN_SEALED_BYTES)
    try:
        return parse_header(start).secret_id
    except BrokenSealError:
        return None


def reseal(path: Path, seal: Seal) -> None:
    """Re-encrypt a sealed file with another seal, unless it already uses that one."""
    header, content = _read_and_decrypt(path)
    if header.secret_id != seal.id:
        write_atomically(path, seal.encrypt(content, header.label_digest))


def _read_and_decrypt(path: Path) -> tuple[Header, bytes]:
    sealed = path.read_bytes()
    header = parse_header(sealed)
    try:
        require_format_version(path, header.format, FORMAT_VERSION)
    except DamagedFormatError:
        raise BrokenSealError from None
    return header, find_secret(header.secret_id).seal.decrypt(sealed)
