"""Ties a form to what it showed. A name cannot: it may since mean other data.

A form carries one of these hashes in its field `seen`, and `DataContext.require_seen` checks it.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from locket_app.store.adapter_store import AdapterStore
from locket_app.store.manifest import Manifest
from locket_app.training.adapters.listing import AdapterSummary
from locket_app.training.jobs.job import Job

_LENGTH = 16


def identify(*values: object) -> str:
    """Return a short hash of values whose `repr` is the same whenever they are equal."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:_LENGTH]


def identify_adapters(names: Iterable[str], manifests: Mapping[str, Manifest]) -> str:
    """Return a hash that changes with the adapters' live versions, but not with an erasure."""
    return identify([(name, _describe_version(manifests.get(name))) for name in sorted(set(names))])


def identify_rows(entries: Sequence[AdapterSummary], store: AdapterStore) -> dict[str, str]:
    """Return a hash for each row of the library, of all that its buttons would change or end."""
    manifests = {entry.name: entry.manifest for entry in entries if entry.manifest}
    fallback = store.home.fallback
    identities = {}
    for entry in entries:
        views = [name for name, view in manifests.items() if entry.name in view.view_of]
        versions = [
            _describe_version(version.manifest) for version in store.list_versions(entry.name)
        ]
        live_versions = identify_adapters([entry.name, *views], manifests)
        identities[entry.name] = identify(live_versions, versions, entry.live_keys, fallback)
    return identities


def identify_job(job: Job) -> str:
    """Return a hash that changes when the job is replaced, finishes or issues its key."""
    return identify(job.read_fingerprint(), job.is_done, job.unconfirmed_key.read_digest())


def _describe_version(manifest: Manifest | None) -> object:
    """`manifest` is None if the adapter is damaged or missing."""
    return manifest and (manifest.digest, manifest.created_at, manifest.retrieval)
