"""Notices when an adapter changes under a running audit. Imports no torch.

An erasure or a deletion removes the audits' files, and a running audit must not bring one back.
"""

import hashlib
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from filelock import Timeout

from locket_app.core.errors import UnavailableError
from locket_app.core.progress import ProgressCallback, StepMetrics
from locket_app.evals.audit.report import AdapterStamp
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.home import Home
from locket_app.store.manifest import Manifest, read_manifest
from locket_app.store.records.corpus import read_fingerprint
from locket_app.store.withdrawn import awaits_removal

ADAPTER_CHANGED = (
    "An adapter was replaced during the audit, or was erased from or deleted. Run the audit again."
)
_CHECK_SECONDS = 1.0


def stamp_adapter(home: Home, name: str, manifest: Manifest) -> AdapterStamp:
    """Return what identifies this version of an adapter in a report.

    All retrieval adapters have the reader's weights, so their digest covers their stores too.
    """
    digest = manifest.digest
    if manifest.retrieval:
        content = repr((digest, read_fingerprint(home.adapters / name)))
        digest = f"sha256:{hashlib.sha256(content.encode()).hexdigest()}"
    return AdapterStamp(name, manifest.policy, manifest.version, digest)


def read_stamp(home: Home, name: str) -> AdapterStamp | None:
    """Return the adapter's stamp as it is on disk, or None if it is gone, damaged or withdrawn."""
    try:
        manifest = read_manifest(home.adapters / name)
        return None if awaits_removal(home, name, manifest) else stamp_adapter(home, name, manifest)
    except UnavailableError:
        return None


class AdapterWatch:
    """Remembers each adapter as the audit first saw it."""

    def __init__(self, home: Home, stamps: Iterable[AdapterStamp] = ()) -> None:
        self._home = home
        self._stamps = {stamp.name: stamp for stamp in stamps}

    def observe(self, name: str, manifest: Manifest) -> AdapterStamp:
        """Return the adapter's stamp, or raise if it had another one earlier."""
        stamp = stamp_adapter(self._home, name, manifest)
        if self._stamps.setdefault(name, stamp) != stamp:
            raise UnavailableError(ADAPTER_CHANGED)
        return stamp

    def check_during(self, progress: ProgressCallback) -> ProgressCallback:
        """Wrap `progress`, so that it looks for a change once a second, and raises if it finds one.

        Otherwise deleted data would stay in use until the audit next saves a batch of results.
        """
        checked_at = time.monotonic()

        def check_and_report(
            stage: str, fraction: float | None, *metrics: StepMetrics | None
        ) -> None:
            nonlocal checked_at
            if time.monotonic() - checked_at >= _CHECK_SECONDS:
                self._require_unchanged()
                checked_at = time.monotonic()
            progress(stage, fraction, *metrics)

        return check_and_report

    def write_progress(self, write: Callable[[], None]) -> None:
        """Write, unless the adapters are being changed. Progress is not worth a wait."""
        with suppress(Timeout), AdapterStore(self._home).write_lock().acquire(timeout=0):
            self._require_unchanged()
            write()

    def write_report(self, write: Callable[[], None]) -> None:
        """Write once any change that is under way has ended, or raise if there was a change."""
        with AdapterStore(self._home).write_lock():
            self._require_unchanged()
            write()

    def _require_unchanged(self) -> None:
        if any(read_stamp(self._home, name) != stamp for name, stamp in self._stamps.items()):
            raise UnavailableError(ADAPTER_CHANGED)
