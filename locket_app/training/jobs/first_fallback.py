"""Makes a fallback that has seen nobody's data, for a job that keeps its data from the fallback."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from locket_app.core import shipped
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_adapters import copy_demo_adapter
from locket_app.store.manifest import UNTRAINED

if TYPE_CHECKING:
    from locket_app.training.jobs.pipeline import TrainingPipeline


def needs_first_fallback(store: AdapterStore) -> bool:
    """Return whether the home has no fallback, or only the empty one that a deletion leaves."""
    if store.home.fallback not in store.list_names():
        return True
    live = store.find_live(store.home.fallback)
    return bool(live and live.manifest.recipe.get(UNTRAINED) and not live.manifest.pending_sources)


def make_first_fallback(
    store: AdapterStore,
    folder: Path,
    load_pipeline: Callable[[], "TrainingPipeline"],
    notes: list[str],
) -> None:
    """Write the demo's fallback to `folder`. For another base model, train one instead."""
    from locket_app.engine.hardware import explain_out_of_memory

    shutil.rmtree(folder, ignore_errors=True)
    version = store.next_version_number(store.home.fallback)
    if store.home.base == shipped.DEMO_BASE:
        copy_demo_adapter(shipped.ADAPTERS_DIR / shipped.DEMO_FALLBACK, folder, version)
        return
    with explain_out_of_memory():
        load_pipeline().train_on_made_up_data(folder, version)
    notes.append("The home had no trained fallback, so one was trained on made-up data.")
