"""Reads and writes an adapter's folder: PEFT's two LoRA files, and the manifest `locket.json`.

The weights may be sealed. This module imports no torch.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import TypeAdapter

from locket_app.core.errors import MissingSecretError, UnavailableError
from locket_app.core.files import require_format_version, write_json
from locket_app.core.hub import ModelRef
from locket_app.store.private_files import weights_file
from locket_app.store.sealing.cipher import BrokenSealError, Seal

FORMAT_VERSION = 1
MANIFEST_FILE = "locket.json"
CONFIG_FILE = "adapter_config.json"
# Keys of a manifest's `recipe`, which are true if they are there.
UNTRAINED_READER = "untrained_reader"  # the LoRA changes nothing, so the prompt gets instructions
MADE_UP_DATA = "made_up_data"  # a fallback that has seen nobody's data
UNTRAINED = "untrained"  # a fallback whose matrices are zero, which a deletion has left
_OPTIONAL_FIELDS = ("version", "created_at", "sources", "privacy", "pending_sources")

# What an adapter was trained on: raw data (reveal), scrubbed data (mask), raw data under DP-SGD
# (dp), or scrubbed data under DP-SGD (hybrid).
Policy = Literal["reveal", "mask", "dp", "hybrid"]
# How a revealing adapter knows its data: in its weights, or in a store that is searched.
Method = Literal["finetune", "retrieval"]


@dataclass(frozen=True)
class Retrieval:
    """Where a retrieval adapter's data is. The field names are keys in `locket.json`."""

    store_id: str | None = None  # of the store in the adapter's own folder. A view has none
    # For a view: the adapters whose stores it reads, each with the headers that it may show.
    view_of: dict[str, list[str]] = field(default_factory=dict)
    hidden: list[str] = field(default_factory=list)  # the headers that the owner chose to hide


_RETRIEVAL_PARSER = TypeAdapter(Retrieval)


@dataclass(frozen=True)
class Manifest:
    """An adapter's metadata. The field names are the keys of `locket.json`."""

    policy: Policy
    base: ModelRef
    digest: str  # the content digest of PEFT's config and the weights
    recipe: dict[str, Any]  # the training config
    version: int = 1
    created_at: str | None = None
    sources: list[dict[str, Any]] = field(default_factory=list)  # the data it was trained on
    privacy: dict[str, Any] | None = None  # the guarantee, if one DP-SGD run covered all that data
    retrieval: Retrieval | None = None  # if it is set, the weights are a reader's
    # Data that the weights lost when another source was deleted. The next training learns it again.
    pending_sources: list[dict[str, Any]] = field(default_factory=list)

    @property
    def all_sources(self) -> list[dict[str, Any]]:
        """The data that the version holds: in its weights, or only in its files."""
        return [*self.sources, *self.pending_sources]

    @property
    def method(self) -> Method:
        return "retrieval" if self.retrieval else "finetune"

    @property
    def view_of(self) -> dict[str, list[str]]:
        """The adapters that a view reads. It is empty for any other adapter."""
        return self.retrieval.view_of if self.retrieval else {}


@dataclass(frozen=True)
class AdapterFiles:
    """An adapter in memory.

    These are the bytes that were checked against the digest, so replacing a file on disk after the
    check has no effect.
    """

    manifest: Manifest
    config: dict[str, Any]  # PEFT's LoraConfig
    weights: bytes  # in the safetensors format


def build_adapter_files(
    config: dict[str, Any],
    weights: bytes,
    policy: Policy,
    base: ModelRef,
    recipe: dict[str, Any],
    **optional_fields: Any,
) -> AdapterFiles:
    """Build an adapter from PEFT's config and weights, with a new manifest."""
    config = json.loads(json.dumps(config))  # hash it in the form in which it will be read back
    digest = _compute_content_digest(config, weights)
    created_at = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = Manifest(policy, base, digest, recipe, created_at=created_at, **optional_fields)
    return AdapterFiles(manifest, config, weights)


def write_adapter(folder: Path, files: AdapterFiles, seal: Seal | None) -> None:
    """Write an adapter's folder. Without a seal, the weights are written unencrypted."""
    manifest = files.manifest
    weights_file(folder, manifest.policy, manifest.digest).write(files.weights, seal)
    write_json(folder / CONFIG_FILE, files.config)
    write_manifest(folder, manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / MANIFEST_FILE, {"format": FORMAT_VERSION, **asdict(manifest)})


def read_manifest(folder: Path) -> Manifest:
    """Read an adapter's manifest, or raise `UnavailableError` if it is missing or damaged."""
    path = folder / MANIFEST_FILE
    try:
        stored = json.loads(path.read_bytes())
        require_format_version(path, stored["format"], FORMAT_VERSION)
        return _parse_manifest(stored)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damage_error(folder, f"its {MANIFEST_FILE} is missing or unreadable") from error


def read_adapter(folder: Path) -> AdapterFiles:
    """Read an adapter, decrypt it if it is sealed, and check it against its content digest."""
    manifest = read_manifest(folder)
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        weights = weights_file(folder, manifest.policy, manifest.digest).read()
    except MissingSecretError as error:
        raise MissingSecretError(f"The adapter in {folder} cannot be opened. {error}") from None
    except BrokenSealError:
        raise _damage_error(folder, "it has changed since it was sealed") from None
    except (OSError, ValueError) as error:
        raise _damage_error(folder, "its PEFT files are missing or unreadable") from error
    if _compute_content_digest(config, weights) != manifest.digest:
        raise _damage_error(folder, f"its files do not match the digest in {MANIFEST_FILE}")
    return AdapterFiles(manifest, config, weights)


def _parse_manifest(stored: dict[str, Any]) -> Manifest:
    if stored["policy"] not in get_args(Policy):
        raise ValueError("unknown policy")
    base = ModelRef(stored["base"]["name"], stored["base"]["revision"])
    optional_fields = {name: stored[name] for name in _OPTIONAL_FIELDS if name in stored}
    if not isinstance(optional_fields.get("version", 1), int):
        raise ValueError("the version is not an integer")
    for source in [*stored.get("sources", ()), *stored.get("pending_sources", ())]:
        if not all(isinstance(source[key], str) for key in ("name", "kind", "policy")):
            raise ValueError("a source is damaged")
    if stored.get("retrieval") is not None:
        retrieval = _RETRIEVAL_PARSER.validate_python(stored["retrieval"])
        if stored["policy"] != "reveal" or bool(retrieval.store_id) == bool(retrieval.view_of):
            raise ValueError("not a retrieval adapter")
        optional_fields["retrieval"] = retrieval
    return Manifest(stored["policy"], base, stored["digest"], stored["recipe"], **optional_fields)


def _compute_content_digest(config: dict[str, Any], weights: bytes) -> str:
    # The config is hashed after parsing, so that a checkout's line endings do not change the hash.
    digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode())
    digest.update(weights)
    return f"sha256:{digest.hexdigest()}"


def _damage_error(folder: Path, cause: str) -> UnavailableError:
    return UnavailableError(
        f"The adapter in {folder} cannot be used: {cause}. Restore the folder from a good copy."
    )
