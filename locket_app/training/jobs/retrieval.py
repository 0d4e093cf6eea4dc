"""The work of a job that locks a file for retrieval: a store, and a copy of the base's reader.

Nothing is trained on the file. A home on another base model than the demo's needs a reader and a
fallback first. Both are made once, from made-up data.
"""

import shutil
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from locket_app.core import shipped
from locket_app.core.errors import UnavailableError
from locket_app.core.hub import fetch_model
from locket_app.core.progress import ProgressCallback
from locket_app.data.dataset import Dataset
from locket_app.data.indexing import build_store
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.manifest import (
    UNTRAINED_READER,
    AdapterFiles,
    Retrieval,
    build_adapter_files,
    read_adapter,
    write_adapter,
)
from locket_app.store.private_files import job_output_folder
from locket_app.store.records.record_store import RecordStore, generate_id, read_store, write_store
from locket_app.store.sealing.cipher import Seal
from locket_app.store.views import iter_view_warnings
from locket_app.training.config import reader_config
from locket_app.training.jobs.base_model import load_trainable_base
from locket_app.training.jobs.first_fallback import make_first_fallback
from locket_app.training.jobs.job import Job, JobStatus
from locket_app.training.jobs.plan import TrainingPlan

if TYPE_CHECKING:
    from locket_app.engine.base_lm import BaseLM
    from locket_app.training.jobs.pipeline import TrainingPipeline


class RetrievalJob:
    """Writes the job's new adapters into its output folder."""

    def __init__(self, job: Job, status: JobStatus, progress: ProgressCallback, seal: Seal) -> None:
        self._job = job
        self._home = job.home
        self._adapters = AdapterStore(job.home)
        self._status = status
        self._progress = progress
        self._seal = seal
        self._output_folder = job_output_folder(job.folder)

    def build_adapters(self, plan: TrainingPlan, dataset: Dataset) -> list[str]:
        """Return the names of the new adapters: the plan's own, and perhaps a first fallback."""
        shutil.rmtree(self._output_folder, ignore_errors=True)
        store = self._build_store(plan.name, dataset)
        self._fetch_search_models(store)

        reader = self._get_reader(plan.steps)
        self._progress("Sealing the data", None)
        source = replace(plan.provenance(dataset, "reveal"), count=store.count)
        files = build_adapter_files(
            reader.config,
            reader.weights,
            "reveal",
            self._home.base,
            reader.manifest.recipe,
            version=self._adapters.next_version_number(plan.name),
            sources=[source.as_json()],
            retrieval=Retrieval(store_id=generate_id()),
        )
        write_store(self._output_folder / plan.name, files.manifest, store, self._seal)
        write_adapter(self._output_folder / plan.name, files, self._seal)

        if self._home.fallback in self._adapters.list_names():
            return [plan.name]
        folder = self._output_folder / self._home.fallback
        load_pipeline = partial(self._load_pipeline, plan)
        make_first_fallback(self._adapters, folder, load_pipeline, self._status.notes)
        return [plan.name, self._home.fallback]

    def _build_store(self, name: str, dataset: Dataset) -> RecordStore:
        live = self._adapters.find_live(name)
        earlier = read_store(live.folder, live.manifest) if live else None
        store, notes, warnings = build_store(dataset, earlier)
        self._status.notes += notes
        self._status.warnings += warnings
        if earlier:
            self._adapters.check_views_still_hide(name, earlier, store)
            self._status.warnings += iter_view_warnings(self._adapters, name, store)
        return store

    def _fetch_search_models(self, store: RecordStore) -> None:
        """Download them now, so that the first question needs no network."""
        for model in shipped.get_search_models(store.is_table):
            try:
                fetch_model(model, self._progress)
            except UnavailableError as error:
                if model != shipped.EXTRACTION_MODEL:
                    raise
                self._status.warnings.append(
                    f"{error} The documents can be searched without that model, but fewer answers "
                    "are right."
                )

    def _get_reader(self, steps: int | None) -> AdapterFiles:
        if folder := self._home.find_reader():
            return read_adapter(folder)
        from locket_app.engine.hardware import explain_out_of_memory
        from locket_app.training.reader import make_reader

        with explain_out_of_memory():
            files = make_reader(
                self._base, reader_config(steps), self._job.work_folder, self._progress
            )
        write_adapter(self._home.reader, files, seal=None)
        test = files.manifest.recipe["bare_model_test"]
        is_untrained = files.manifest.recipe.get(UNTRAINED_READER)
        outcome = "it is used as it is" if is_untrained else "a reader was trained for it, once"
        self._status.notes.append(
            f"The base model got {test['passed']} of {test['total']} questions about a made-up "
            f"table right, so {outcome}."
        )
        return files

    def _load_pipeline(self, plan: TrainingPlan) -> "TrainingPipeline":
        from locket_app.training.jobs.pipeline import TrainingPipeline

        return TrainingPipeline(
            self._base, plan, self._job.work_folder, self._home.cache, self._progress, self._seal
        )

    @cached_property
    def _base(self) -> "BaseLM":
        return load_trainable_base(self._home, self._progress, self._status.notes)
