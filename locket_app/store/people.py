"""Erases a person from a retrieval adapter, and finds the keys that were shown their record."""

import gc
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_count, format_list
from locket_app.store.access_log import LogFilter, log_adapter_event, read_entries
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.deployments import format_redeploy_reminder
from locket_app.store.manifest import write_manifest
from locket_app.store.private_files import job_input_file, job_work_folder
from locket_app.store.records.erasure import choose_erasure, find_source_ids
from locket_app.store.records.recognition import Digester, Eraser
from locket_app.store.records.record_store import (
    DamagedStoreError,
    Erasure,
    RecordStore,
    get_store_file,
    read_store,
    write_store,
)
from locket_app.store.times import format_timestamp, now
from locket_app.store.versions import AdapterVersion

_NOBODY_FITS = (
    "Nobody in {name} fits that. Give the full name as the file has it, an e-mail address or an ID."
)

_Version = tuple[AdapterVersion, RecordStore]


@dataclass(frozen=True)
class Receipt:
    """What an erasure did. It names nobody. The fields are keys in `--json` output."""

    receipt: str  # the access log has it too
    time: str
    adapter: str
    records: int  # these three counts are of the newest version that held the person
    documents: int
    cells: int  # in other people's records
    versions: list[int]
    views: list[str]
    seen_by: list[str]  # the names of the keys that had been shown what is now erased
    warnings: list[str]

    def describe(self) -> str:
        erased = format_count(self.records, "record")
        if self.documents:
            erased = format_count(self.documents, "document")
        if self.cells:
            erased += f" and {format_count(self.cells, 'cell')} of other records"
        sentences = [
            f"Receipt {self.receipt}, {format_timestamp(self.time)}.",
            f"Erased {erased} from {self.adapter}.",
            f"The erasure covers {format_count(len(self.versions), 'stored version')}"
            + (f", and the views {format_list(self.views)}." if self.views else "."),
            "Later refreshes leave the person out.",
            f"Keys that had been shown it: {', '.join(self.seen_by) or 'none'}.",
        ]
        return " ".join(sentences)


def erase_person(adapters: AdapterStore, name: str, person: str) -> Receipt:
    """Erase one person from every version of a store. If it is interrupted, run it again."""
    home = adapters.home
    with adapters.lock_for_change(), _pause_garbage_collection():
        home.activate_staged_adapters()
        _require_own_store(adapters, name)
        versions = list(_read_versions(adapters, name))
        stores = [store for _, store in versions]
        digester = Digester(stores[0].salt)
        erasure = choose_erasure(digester, stores, person)
        if erasure is None:
            raise InputError(_NOBODY_FITS.format(name=name))
        if all(erasure in store.erasures for store in stores) and _is_logged(adapters, erasure):
            raise InputError(
                f"Nobody in {name} fits that any longer. Someone of that name or identifier has "
                f"been erased already, with the receipt {erasure.receipt}."
            )

        warnings = _delete_other_copies(adapters, name, versions)
        changes = _rewrite(adapters, versions, digester, erasure)
        log_adapter_event(home.database, name, _format_log_reason(erasure))

    before, after = changes[0] if changes else (stores[0], stores[0])
    erased_ids = frozenset().union(*(old.ids - new.ids for old, new in changes))
    entries = read_entries(home.database, LogFilter(source_ids=erased_ids))
    return Receipt(
        receipt=erasure.receipt,
        time=now(),
        adapter=name,
        records=len(before.records) - len(after.records),
        documents=len(before.documents) - len(after.documents),
        cells=_count_cleared_cells(before, after),
        versions=sorted(version.number for version, _ in versions),
        views=adapters.list_views_of(name),
        seen_by=sorted({entry.key_name for entry in entries if entry.key_name}),
        warnings=[*warnings, *_iter_warnings(adapters, name, before)],
    )


def find_person_in_stores(adapters: AdapterStore, person: str) -> frozenset[str]:
    """Return the ids that the access log has for a person, in any version of any store."""
    ids = {
        source_id
        for name in adapters.list_names()
        for _, store in _read_versions(adapters, name)
        for source_id in find_source_ids(store, person)
    }
    if not ids:
        raise InputError(
            _NOBODY_FITS.format(name="this home's retrieval adapters")
            + " Someone who has been erased cannot be found again."
        )
    return frozenset(ids)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Searching the stores' many rows for cycles would take a fifth of an erasure's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _require_own_store(adapters: AdapterStore, name: str) -> None:
    manifest = adapters.require_live(name).manifest
    if manifest.view_of:
        raise InputError(
            f"{name} is a view, and holds no data of its own. Erase the person from "
            f"{' or '.join(manifest.view_of)}, which reaches every view."
        )
    if manifest.retrieval is None:
        raise InputError(
            f"{name} holds its data in its weights, so it must be trained again without the "
            f"person: `locket adapters retrain {name} FILE --remove PERSON`."
        )


def _read_versions(adapters: AdapterStore, name: str) -> Iterator[_Version]:
    """Yield the live store, and then the others that are not damaged, the newest first."""
    for version in sorted(adapters.list_versions(name), key=lambda version: not version.is_live):
        if version.manifest.retrieval and not version.manifest.view_of:
            try:
                yield version, read_store(version.folder, version.manifest)
            except DamagedStoreError:
                if version.is_live:
                    raise


def _delete_other_copies(
    adapters: AdapterStore, name: str, versions: Sequence[_Version]
) -> list[str]:
    """Delete what may hold the person and cannot be edited, and return warnings about it."""
    home = adapters.home
    warnings = []
    for folder in set((home.versions / name).glob("*/")) - {v.folder for v, _ in versions}:
        shutil.rmtree(folder)
        warnings.append(f"Warning: version {folder.name} was damaged, so it has been deleted.")
    for version, _ in versions:
        _delete_unfinished_writes(get_store_file(version.folder, version.manifest).sealed_path)
    for adapter in (name, *adapters.list_views_of(name)):
        adapters.delete_reports(adapter)

    job_input = job_input_file(home.jobs / name)
    if job_input.exists():
        warnings.append(
            f"Warning: an unfinished job for {name} held a copy of a file, which has been "
            f"deleted. Start it again with `locket adapters retrain {name} FILE`."
        )
    job_input.delete()
    _delete_unfinished_writes(job_input.sealed_path)
    if job_work_folder(home.jobs / name).exists():
        shutil.rmtree(job_work_folder(home.jobs / name))
    return warnings


def _delete_unfinished_writes(path: Path) -> None:
    """Delete the temporary files that `write_atomically` leaves if its process is killed."""
    for temporary_file in path.parent.glob(f".{path.name}.*"):
        temporary_file.unlink(missing_ok=True)


def _rewrite(
    adapters: AdapterStore, versions: Sequence[_Version], digester: Digester, erasure: Erasure
) -> list[tuple[RecordStore, RecordStore]]:
    """Give every version every erasure. Return the stores that lost something, before and after.

    The live version is first, so that the person stops being served at once. It then also holds
    the erasure from which an interrupted run is finished.
    """
    seal = adapters.home.sealing_secret.require_existing().seal
    known = [*(earlier for _, store in versions for earlier in store.erasures), erasure]
    erasures = list({entry.receipt: entry for entry in known}.values())
    erasers: dict[tuple[str, ...], Eraser] = {}  # by their receipts
    changes = []
    for version, store in versions:
        missing = [entry for entry in erasures if entry not in store.erasures]
        receipts = tuple(entry.receipt for entry in missing)
        cleared = erasers.setdefault(receipts, Eraser(digester, missing)).apply(store)
        write_store(version.folder, version.manifest, cleared, seal)
        sources = [source | {"count": cleared.count} for source in version.manifest.sources]
        write_manifest(version.folder, replace(version.manifest, sources=sources))
        if cleared.count < store.count:
            changes.append((store, cleared))
    return changes


def _format_log_reason(erasure: Erasure) -> str:
    return f"erased one person, receipt {erasure.receipt}"


def _is_logged(adapters: AdapterStore, erasure: Erasure) -> bool:
    log_filter = LogFilter("adapter", reason=_format_log_reason(erasure))
    return any(read_entries(adapters.home.database, log_filter))


def _count_cleared_cells(before: RecordStore, after: RecordStore) -> int:
    def count_cells(store: RecordStore) -> int:
        rows = (row for record in store.records if record.id in kept for row in record.rows)
        return sum(len(row.cells) - row.cells.count("") for row in rows)

    kept = after.ids
    return count_cells(before) - count_cells(after)


def _iter_warnings(adapters: AdapterStore, name: str, store: RecordStore) -> Iterator[str]:
    if not store.is_table:
        yield "Warning: a document that names the person in other words, or only in part, is kept."
    manifests = adapters.home.read_manifests()
    versions = adapters.list_versions(name)
    file_digests = {source["digest"] for version in versions for source in version.manifest.sources}
    for other, manifest in manifests.items():
        if other != name and any(source["digest"] in file_digests for source in manifest.sources):
            yield f"Warning: {other} was made from the same file, and has not changed."
        if name in manifest.view_of and (others := [s for s in manifest.view_of if s != name]):
            yield (
                f"Warning: the view {other} also reads {format_list(others)}. "
                "If the person is there too, erase them there."
            )
    if reminder := format_redeploy_reminder(adapters.home.database, keys_only=False):
        yield reminder
