"""Finds what a defended adapter's next version starts from, and what it must go on answering."""

from collections.abc import Sequence

from locket_app.adapters.origin import sources_of
from locket_app.adapters.store import AdapterStore, Version
from locket_app.demo.sets import FIRST_FALLBACK_DIGEST, demo_materials
from locket_app.engine.manifest import read_adapter
from locket_app.jobs.teaching import Inheritance
from locket_app.lessons.scrubbed import SCRUBBED_FILE, ScrubbedSet, read_sets


def sets_of(version: Version) -> Sequence[ScrubbedSet]:
    if (file := version.folder / SCRUBBED_FILE).exists():
        return read_sets(file)
    if version.manifest.digest == FIRST_FALLBACK_DIGEST:
        return [material.scrubbed for material in demo_materials()]
    return []


def inheritance_for(store: AdapterStore, adapter: str, source: str) -> Inheritance:
    """It starts from the latest version that never saw `source`, so a retrain truly forgets."""
    if (live := store.live(adapter)) is None:
        return Inheritance()
    others = [each for name, each in sources_of(live.manifest).items() if name != source]
    start = next(
        (
            version
            for version in store.versions(adapter)
            if version.number <= live.number
            and all(each in others for each in sources_of(version.manifest).values())
            and (adapter != source or version.manifest.sources)  # not its own imported past
        ),
        None,
    )
    sets = [each for each in sets_of(live) if each.name != source]
    learnt = {each.name for each in sets_of(start)} if start else set()
    return Inheritance(
        read_adapter(start.folder) if start else None,
        [each for each in sets if each.name in learnt],
        [each for each in sets if each.name not in learnt],
        others,
    )
