"""Takes one source's data out of the defended adapters that learnt it. Imports no torch.

A source is one adapter's data. The fallback learns several, and weights cannot be edited. So each
version that holds the source is deleted, and weights that never saw it go live. The other sources
that those weights lack become *pending*: their scrubbed datasets are stored with the new version,
and the next training learns them again.

`plan_forgetting` only reads, so the owner can be told the plan first. If `forget` is interrupted,
planning and running it again finishes the work.
"""

import json
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from locket_app.core import shipped
from locket_app.core.errors import MissingSecretError, UnavailableError
from locket_app.core.files import write_atomically, write_json
from locket_app.store.home import Home
from locket_app.store.leftovers import delete_reports, delete_unfinished_versions
from locket_app.store.manifest import (
    CONFIG_FILE,
    UNTRAINED,
    AdapterFiles,
    Manifest,
    build_adapter_files,
    read_adapter,
    write_manifest,
)
from locket_app.store.private_files import pending_file, scrubbed_file, weights_file
from locket_app.store.scrubbed_sets import DamagedSetsError, encode_sets, read_sets
from locket_app.store.sealing.cipher import Seal
from locket_app.store.versions import (
    AdapterVersion,
    delete_version,
    list_versions,
    make_live,
    next_version_number,
)

Source = dict[str, Any]  # an entry of a manifest's `sources`
# Says whether a version may keep its entry for the source, although that is being forgotten.
MayKeep = Callable[[AdapterVersion, Source], bool]


@dataclass(frozen=True)
class Replacement:
    """What takes the place of a version that holds the source."""

    version: AdapterVersion
    # The version whose weights are used. With None, they are the demo's, or they change nothing.
    weights_from: AdapterVersion | None
    pending_sources: list[Source]
    is_rollback: bool  # `weights_from` serves as it is, so no new version is written


@dataclass(frozen=True)
class Forgetting:
    """The plan for one defended adapter."""

    adapter: str
    versions: list[AdapterVersion]  # they hold the source, and are deleted
    damaged_folders: list[Path]  # other versions that may hold it, and are deleted
    replacements: list[Replacement]
    is_live_version_damaged: bool  # it may hold the source, and nothing can be done yet

    @property
    def live_replacement(self) -> Replacement | None:
        return next((entry for entry in self.replacements if entry.version.is_live), None)


def plan_forgetting(
    home: Home, source_name: str, may_keep: MayKeep = lambda version, source: False
) -> list[Forgetting]:
    """Return a plan for each other adapter that holds the source in any of its versions."""
    plans = [
        _plan_for_adapter(home, adapter, source_name, may_keep)
        for adapter in home.list_adapter_names()
        if adapter != source_name
    ]
    return [
        plan
        for plan in plans
        if plan.versions or plan.damaged_folders or plan.is_live_version_damaged
    ]


def require_sealing_secret(home: Home, plans: Sequence[Forgetting]) -> Seal | None:
    """Return the seal for the plans' new versions, or raise if it is needed and missing.

    A home from before sealing has no secret, and its new versions stay as unencrypted as the old.
    """
    replacements = [entry for plan in plans for entry in plan.replacements]
    if home.sealing_secret.id is None or all(entry.is_rollback for entry in replacements):
        return None
    try:
        return home.sealing_secret.require_existing().seal
    except MissingSecretError as error:
        raise MissingSecretError(
            f"Nothing was changed, because the fallback cannot be rewritten. {error}"
        ) from None


def forget(home: Home, plans: Sequence[Forgetting]) -> None:
    """Carry the plans out. The caller must hold both of the adapters' locks."""
    seal = require_sealing_secret(home, plans)
    for plan in plans:
        # The stored versions go last, because they are what shows that there is work left.
        delete_reports(home, plan.adapter)
        delete_unfinished_versions(home, plan.adapter)
        for folder in plan.damaged_folders:
            delete_version(home, folder)

        new_live_folder = None
        for replacement in plan.replacements:
            if replacement.is_rollback and replacement.weights_from:
                folder = replacement.weights_from.folder
            else:
                folder = _write_replacement(home, plan.adapter, replacement, seal)
            if replacement.version.is_live:
                new_live_folder = folder
        if new_live_folder:
            make_live(home, plan.adapter, new_live_folder, "forgot deleted data, as")

        doomed_manifests = [version.manifest for version in plan.versions]
        for version in list_versions(home, plan.adapter):
            if version.manifest in doomed_manifests and not version.is_live:
                delete_version(home, version.folder)


def identify_source(source: Source) -> str:
    """Return a text that is the same for two entries if they stand for the same training.

    Empty fields are left out, because a later release writes those that it has added.
    """

    def drop_empty(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: drop_empty(item) for key, item in value.items() if item not in (None, [])}

    return json.dumps(drop_empty(source), sort_keys=True)


def _identify_all(sources: Iterable[Source]) -> set[str]:
    return set(map(identify_source, sources))


def _plan_for_adapter(home: Home, adapter: str, source_name: str, may_keep: MayKeep) -> Forgetting:
    def list_kept_sources(version: AdapterVersion) -> list[Source]:
        sources = version.manifest.all_sources
        return [s for s in sources if s["name"] != source_name or may_keep(version, s)]

    versions = list_versions(home, adapter)
    doomed = [v for v in versions if list_kept_sources(v) != v.manifest.all_sources]
    survivors = [version for version in versions if version not in doomed]

    surviving_names = {s["name"] for version in survivors for s in version.manifest.all_sources}
    replacements = []
    for version in sorted(doomed, key=lambda version: not version.is_live):
        kept_sources = list_kept_sources(version)
        kept_names = {source["name"] for source in kept_sources}
        # A version that was rolled back can be the only one that has another adapter's data.
        if version.is_live or not kept_names <= surviving_names:
            replacements.append(_choose_replacement(version, kept_sources, versions, survivors))
            surviving_names |= kept_names

    readable_folders = {version.folder for version in versions}
    live_folder = home.adapters / adapter
    suspect_folders = [
        folder
        for folder in (live_folder, *(home.versions / adapter).glob("*/"))
        if folder not in readable_folders and (doomed or _may_hold(folder, source_name))
    ]
    other_folders = [folder for folder in suspect_folders if folder != live_folder]
    return Forgetting(adapter, doomed, other_folders, replacements, live_folder in suspect_folders)


def _choose_replacement(
    version: AdapterVersion,
    kept_sources: list[Source],
    versions: Sequence[AdapterVersion],
    survivors: Sequence[AdapterVersion],
) -> Replacement:
    """Choose the intact weights that have learnt the most of `kept_sources`, and nothing else."""
    kept_ids = _identify_all(kept_sources)
    candidates = [
        candidate
        for candidate in versions
        if candidate.number <= version.number  # the owner has rolled a later one back
        and candidate.manifest.policy != "reveal"
        and _identify_all(candidate.manifest.sources) <= kept_ids
    ]
    candidates.sort(
        key=lambda entry: (len(entry.manifest.sources), entry in survivors, entry.number),
        reverse=True,
    )
    chosen = next(filter(_is_intact, candidates), None)
    if chosen is None:
        return Replacement(version, None, kept_sources, is_rollback=False)
    learnt_ids = _identify_all(chosen.manifest.sources)
    pending = [source for source in kept_sources if identify_source(source) not in learnt_ids]
    is_rollback = chosen in survivors and _identify_all(chosen.manifest.all_sources) == kept_ids
    return Replacement(version, chosen, pending, is_rollback)


def _is_intact(version: AdapterVersion) -> bool:
    try:
        read_adapter(version.folder)
    except UnavailableError as error:
        return isinstance(error, MissingSecretError)  # which says nothing about the files
    return True


def _may_hold(folder: Path, source_name: str) -> bool:
    """Return whether a version without a readable manifest may hold the source."""
    try:
        sets = [*read_sets(scrubbed_file(folder)), *read_sets(pending_file(folder))]
    except UnavailableError:
        return True
    has_temporary_file = any(folder.glob(".*.json.*"))
    return has_temporary_file or any(dataset["name"] == source_name for dataset in sets)


def _write_replacement(
    home: Home, adapter: str, replacement: Replacement, seal: Seal | None
) -> Path:
    """Write a new version that is not live, and return its folder. The manifest comes last."""
    number = next_version_number(home, adapter)
    folder = home.versions / adapter / str(number)
    old_folder = replacement.version.folder

    pending_names = {source["name"] for source in replacement.pending_sources}
    sets_by_name: dict[str, dict[str, Any]] = {}
    for file in (scrubbed_file(old_folder), pending_file(old_folder)):
        with suppress(DamagedSetsError):  # that data is lost already, and must not stop a deletion
            sets_by_name |= {dataset["name"]: dataset for dataset in read_sets(file)}
    if pending_sets := [sets_by_name[name] for name in sets_by_name if name in pending_names]:
        pending_file(folder).write(encode_sets(pending_sets), seal)

    if replacement.weights_from:
        manifest = replacement.weights_from.manifest
        _copy_weights(replacement.weights_from.folder, manifest, folder)
    elif home.base == shipped.DEMO_BASE:
        demo_folder = shipped.ADAPTERS_DIR / shipped.DEMO_FALLBACK
        manifest = replace(read_adapter(demo_folder).manifest, sources=[])
        _copy_weights(demo_folder, manifest, folder)
    else:
        files = _make_untrained_adapter(replacement.version)
        manifest = files.manifest
        weights_file(folder, manifest.policy, manifest.digest).write(files.weights, seal)
        write_json(folder / CONFIG_FILE, files.config)

    created_at = datetime.now(UTC).isoformat(timespec="seconds")
    manifest = replace(
        manifest, version=number, created_at=created_at, pending_sources=replacement.pending_sources
    )
    write_manifest(folder, manifest)
    return folder


def _copy_weights(source: Path, manifest: Manifest, target: Path) -> None:
    """Copy PEFT's files and the datasets that they were trained on, sealed or not, as they are."""
    paths = []
    for file in (scrubbed_file(source), weights_file(source, manifest.policy, manifest.digest)):
        paths += [file.sealed_path, file.plain_path]
    for path in (*paths, source / CONFIG_FILE):
        if path.exists():
            write_atomically(target / path.name, path.read_bytes())


def _make_untrained_adapter(like: AdapterVersion) -> AdapterFiles:
    """Return a LoRA of the same shape whose matrices are zero, so that the base model answers."""
    config: dict[str, Any] = {}
    weights = b""
    # If the version is damaged, so is the result. The home then refuses to answer, as it did.
    with suppress(UnavailableError):
        files = read_adapter(like.folder)
        config = files.config
        # A safetensors file is the length of its header, the header, and the tensors' bytes.
        (header_length,) = struct.unpack_from("<Q", files.weights)
        weights = files.weights[: 8 + header_length].ljust(len(files.weights), b"\0")
    return build_adapter_files(config, weights, "mask", like.manifest.base, {UNTRAINED: True})
