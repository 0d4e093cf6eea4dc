"""Says which weights must no longer answer. It is quick, and imports no torch."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from locket_app.core.errors import UnavailableError
from locket_app.store.home import Home
from locket_app.store.manifest import Manifest, read_manifest
from locket_app.store.versions import list_versions


def is_withdrawn(home: Home, name: str, manifest: Manifest) -> bool:
    """Return whether these weights have been deleted, or know a person who is being removed."""
    return not _is_stored(home, name, manifest.digest) or awaits_removal(home, name, manifest)


def awaits_removal(home: Home, name: str, manifest: Manifest) -> bool:
    """Return whether a job is yet to train these weights again, without a person whom they know.

    That lasts from the moment when the job is created until it is done or cancelled.
    """
    sources = [source["name"] for source in manifest.sources if _may_hold_a_person(source)]
    return any(_has_unfinished_removal(home, source) for source in {name, *sources})


def _is_stored(home: Home, name: str, digest: str) -> bool:
    # A version moves from live to archived, and on a rollback to staged and live again.
    # Looking in that order finds it even if it moves meanwhile.
    return (
        _has_digest(home.adapters / name, digest)
        or any(version.manifest.digest == digest for version in list_versions(home, name))
        or _has_digest(home.staging_folder(name), digest)
        or _has_digest(home.adapters / name, digest)
    )


def _has_digest(folder: Path, digest: str) -> bool:
    with suppress(UnavailableError):
        return read_manifest(folder).digest == digest
    return False


def _may_hold_a_person(source: dict[str, Any]) -> bool:
    """A table that is scrubbed in every column is the same whoever is in it."""
    is_scrubbed_table = source["kind"] == "records" and source["policy"] in ("mask", "hybrid")
    return not is_scrubbed_table or bool(source.get("choices", {}).get("public"))


def _has_unfinished_removal(home: Home, name: str) -> bool:
    try:
        requested = json.loads((home.jobs / name / "job.json").read_bytes())["plan"]["removed"]
        read = partial(read_manifest, home.adapters / name)
        sources = home.read_live(read).sources if requested else []
    except (OSError, ValueError, KeyError, TypeError, UnavailableError):
        return False  # there is no job, or none that could run
    removed = [person for source in sources for person in source.get("removed", ())]
    return any(person not in removed for person in requested)
