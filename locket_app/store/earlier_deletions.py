"""Finishes the deletions of earlier releases, which left data in the fallback and in reports."""

import logging
from pathlib import Path

from locket_app.core.errors import LocketError, UnavailableError
from locket_app.store.access_log import LogFilter, read_entries
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.deletion_notes import describe_forgetting
from locket_app.store.forgetting import Source, forget, identify_source, plan_forgetting
from locket_app.store.home import Home
from locket_app.store.leftovers import delete_reports
from locket_app.store.manifest import Manifest, read_manifest
from locket_app.store.private_files import job_output_folder
from locket_app.store.versions import list_versions

logger = logging.getLogger(__name__)

# The fields of a source that decide what its scrubbed dataset holds.
_DATA_FIELDS = ("digest", "choices", "operator", "allow", "deny_terms")


def finish_earlier_deletions(home: Home) -> None:
    """Take the data of deleted adapters out of the others, and log a warning that says so.

    Usually there is none, and only manifests are read. If the work cannot be done now, the home
    still opens, and the next command tries again.
    """
    try:
        if _find_deleted_sources(home) or _find_deleted_with_reports(home):
            # Both are looked for again, because a job may have been installing its adapters.
            with AdapterStore(home).lock_for_change():
                for name in _find_deleted_with_reports(home):
                    delete_reports(home, name)
                for name, source_ids in _find_deleted_sources(home).items():
                    _forget_sources(home, name, source_ids)
    except (LocketError, OSError) as error:
        logger.warning("The home may still hold a deleted adapter's data. %s", error)


def _find_deleted_with_reports(home: Home) -> list[str]:
    """Return the deleted adapters whose audit was under way, and wrote its report afterwards."""
    audited = {folder.name for folder in home.audits.glob("[!_]*/")}  # `_demo` is no adapter's
    missing = audited - set(home.list_adapter_names())
    return [name for name in missing if _is_logged_as_deleted(home, name)]


def _forget_sources(home: Home, name: str, source_ids: set[str]) -> None:
    plans = plan_forgetting(home, name, lambda _, source: identify_source(source) not in source_ids)
    forget(home, plans)
    sentences = describe_forgetting(home, plans, is_done=True)
    logger.warning("The data of %s had outlived its deletion. %s", name, " ".join(sentences))


def _find_deleted_sources(home: Home) -> dict[str, set[str]]:
    """Return the identities of the stored sources whose adapter has been deleted, by its name."""
    manifests_by_name = {
        name: [version.manifest for version in list_versions(home, name)]
        for name in home.list_adapter_names()
    }
    orphans: dict[str, set[str]] = {}
    for adapter, manifests in manifests_by_name.items():
        for source in (source for manifest in manifests for source in manifest.all_sources):
            name = source["name"]
            if name != adapter and _has_lost_its_adapter(home, source, manifests_by_name.get(name)):
                orphans.setdefault(name, set()).add(identify_source(source))
    # A folder that is only missing may yet be restored, so the log must confirm the deletion.
    return {name: ids for name, ids in orphans.items() if _is_logged_as_deleted(home, name)}


def _has_lost_its_adapter(home: Home, source: Source, manifests: list[Manifest] | None) -> bool:
    """`manifests` are those of the adapter that has the source's name now, if there is one."""
    name = source["name"]
    # A job installs the fallback first, and may have been killed before its own adapter.
    if _was_made_from(_read_if_intact(job_output_folder(home.jobs / name) / name), source):
        return False
    if manifests is None:
        return True
    # The name has been used again if no version was made from this file. That is certain only
    # while every version is there.
    numbers = sorted(manifest.version for manifest in manifests)
    folder_count = 1 + len(list((home.versions / name).glob("*/")))
    has_every_version = numbers == list(range(1, folder_count + 1))
    return has_every_version and not any(_was_made_from(entry, source) for entry in manifests)


def _was_made_from(manifest: Manifest | None, source: Source) -> bool:
    """Return whether an adapter was fine-tuned on the source's file, read and scrubbed alike."""

    def identify(entry: Source) -> str:
        return identify_source({field: entry.get(field) for field in _DATA_FIELDS})

    if manifest is None or manifest.retrieval:
        return False
    return identify(source) in map(identify, manifest.sources)


def _read_if_intact(folder: Path) -> Manifest | None:
    try:
        return read_manifest(folder)
    except UnavailableError:
        return None


def _is_logged_as_deleted(home: Home, name: str) -> bool:
    entries = read_entries(home.database, LogFilter("adapter", adapter=name, reason="deleted"))
    return any((entry.adapter, entry.reason) == (name, "deleted") for entry in entries)
