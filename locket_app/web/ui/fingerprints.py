"""Ties a form to what it showed. A name cannot, because it may since have come to mean other data.

A form carries a fingerprint in a field, usually `seen`, and its action is refused if that differs
from the present one. Keys and gates have their own, which their stores check.
"""

from collections.abc import Iterable, Mapping, Sequence

from locket_app.core.identity import fingerprint
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.manifest import Manifest
from locket_app.training.adapters.listing import AdapterSummary
from locket_app.training.jobs.job import Job


def fingerprint_key_set(entries: Sequence[KeyEntry]) -> str:
    return fingerprint([(entry.name, entry.adapter, entry.secret) for entry in entries])


def fingerprint_adapters(names: Iterable[str], manifests: Mapping[str, Manifest]) -> str:
    """Return a hash that changes with the adapters' live versions, but not with an erasure."""
    versions = [(name, _describe_version(manifests.get(name))) for name in sorted(set(names))]
    return fingerprint(versions)


def fingerprint_rows(entries: Sequence[AdapterSummary], store: AdapterStore) -> dict[str, str]:
    """Return a hash for each row of the library, of all that its buttons would change or end."""
    manifests = {entry.name: entry.manifest for entry in entries if entry.manifest}
    fallback = store.home.fallback
    fingerprints = {}
    for entry in entries:
        views = [name for name, view in manifests.items() if entry.name in view.view_of]
        versions = [
            _describe_version(version.manifest) for version in store.list_versions(entry.name)
        ]
        live_versions = fingerprint_adapters([entry.name, *views], manifests)
        fingerprints[entry.name] = fingerprint(live_versions, versions, entry.live_keys, fallback)
    return fingerprints


def fingerprint_job(job: Job) -> str:
    """Return a hash that changes when the job is replaced, finishes or issues its key."""
    return fingerprint(job.read_fingerprint(), job.is_done, job.unconfirmed_key.read_digest())


def _describe_version(manifest: Manifest | None) -> object:
    """`manifest` is None if the adapter is damaged or missing."""
    return manifest and (manifest.digest, manifest.created_at, manifest.retrieval)
