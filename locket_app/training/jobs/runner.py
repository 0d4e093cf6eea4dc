"""Runs a job in this process: reads and scrubs its data, trains its adapters and installs them.

A job can be killed at any point, and each stage resumes.
"""

import json
import shutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from filelock import Timeout

from locket_app.core.errors import (
    CancelledError,
    InputError,
    LocketError,
    MissingSecretError,
    PausedError,
    UnavailableError,
)
from locket_app.core.files import write_json
from locket_app.data.canaries import generate_canaries, plant_canaries
from locket_app.data.dataset import Dataset
from locket_app.data.readers.files import SourceFile
from locket_app.data.scrub.scrubber import unload_detectors
from locket_app.data.sft.annotated_dataset import (
    AnnotatedDataset,
    annotate_without_spans,
    build_scrubber,
)
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.deployments import format_redeploy_reminder
from locket_app.store.manifest import Policy, read_adapter
from locket_app.store.private_files import job_output_folder
from locket_app.store.sealing.cipher import Seal
from locket_app.store.sealing.home_secret import format_backup_advice
from locket_app.training.jobs.annotation import find_spans
from locket_app.training.jobs.base_model import load_trainable_base
from locket_app.training.jobs.estimate import expected_steps
from locket_app.training.jobs.first_fallback import make_first_fallback, needs_first_fallback
from locket_app.training.jobs.job import Job, JobStatus
from locket_app.training.jobs.outcome import stale_adapter_warnings, summarize_training
from locket_app.training.jobs.plan import TrainingPlan, check_plan_against_home, prepare_dataset
from locket_app.training.jobs.retrieval import RetrievalJob
from locket_app.training.jobs.status_writer import StatusWriter
from locket_app.training.jobs.warm_start import (
    deleted_sources,
    find_made_up_fallback,
    find_warm_start,
    is_up_to_date,
)
from locket_app.training.recall_report import RecallReport

if TYPE_CHECKING:
    from locket_app.engine.base_lm import BaseLM
    from locket_app.training.jobs.pipeline import TrainingPipeline


def run_job(
    job: Job,
    listener: Callable[[JobStatus], None] = lambda status: None,
    dataset: Dataset | None = None,
) -> JobStatus:
    """Run the job to its end and return its last status, or raise a `LocketError`.

    `listener` is called whenever the status is written. A job that fails keeps its checkpoints,
    but not its copy of the raw data. `dataset` spares a retrieval job reading its files again.
    """
    try:
        job_lock = job.lock().acquire(timeout=2)
    except Timeout:
        raise InputError(
            f"The job {job.name} is running already. `locket jobs list` shows how far it is."
        ) from None
    with job_lock:
        if not job.exists:
            raise CancelledError("The job was cancelled before it began.")
        # A background job's pause was cleared when it was started, so this one is newer.
        if job.read_status_file().state != "starting":
            job.clear_pause()
        status_writer = StatusWriter(job, listener)
        try:
            if not job.is_done:
                _JobRunner(job, status_writer, dataset).run()
        except PausedError:
            status_writer.mark_paused()
            if job.is_cancelled:  # while the last checkpoint was being saved
                job.remove()
            raise
        except CancelledError:
            job.remove()
            raise
        except Exception as error:
            user_error = _to_user_error(error)
            # A job that only lacks the sealing secret can go on once that is supplied.
            if not isinstance(error, MissingSecretError):
                job.delete_input()
            status_writer.mark_failed(str(user_error))
            raise user_error from None
        job.delete_input()
        shutil.rmtree(job.work_folder, ignore_errors=True)
        return job.read_status_file()


def _to_user_error(error: Exception) -> LocketError:
    """Return an error whose message is safe to show and to store."""
    if isinstance(error, LocketError):
        return error
    if isinstance(error, OSError):
        return UnavailableError(f"Training stopped: {error.strerror}. Check the home's disk.")
    # A library's message can quote the data, so only the error's type and location are given.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {Path(frame.filename).name}, line {frame.lineno}"
    return UnavailableError(
        f"Training failed ({cause}). Start the job again, and it resumes. "
        "If it fails again, this base model may not be trainable here: try another."
    )


class _Installation(TypedDict):
    """What is left to do once training is over. It is saved as trained.json, with these keys."""

    # The new adapters in the order in which they go live, each with the digest of the live
    # version that it replaces.
    replaces: dict[str, str | None]
    drops: list[str]  # the sources whose older versions are to be deleted


class _JobRunner:
    def __init__(self, job: Job, status_writer: StatusWriter, dataset: Dataset | None) -> None:
        self._job = job
        self._dataset = dataset
        self._home = job.home
        self._store = AdapterStore(job.home)
        self._spec = job.read_spec()
        self._status_writer = status_writer
        self._status = status_writer.status
        self._progress = status_writer.progress
        self._output_folder = job_output_folder(job.folder)
        self._installation_file = job.work_folder / "trained.json"

    def run(self) -> None:
        with self._adapter_store_lock():
            if not self._job.exists:
                raise CancelledError("The job's adapter was deleted while the job waited.")
            installation = self._find_interrupted_installation()
            if installation is None:
                installation = self._train_and_plan_installation()
            with self._store.write_lock():
                self._install(installation)
            if self._spec.plan.drops_older_versions:
                self._status.warnings += stale_adapter_warnings(self._spec, self._home)
            if reminder := format_redeploy_reminder(self._home.database, keys_only=False):
                self._status.notes.append(reminder)
            self._status_writer.mark_done()

    @contextmanager
    def _adapter_store_lock(self) -> Iterator[None]:
        """Hold the lock on the home's adapters. The job can be cancelled while it waits for it."""
        lock = self._store.lock()
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.5)
            except Timeout:
                self._progress("Waiting for another job to finish", None)
        try:
            yield
        finally:
            lock.release()

    # Installing

    def _find_interrupted_installation(self) -> _Installation | None:
        """Return the installation that a killed run left unfinished, if it is still valid.

        It is not if another job has meanwhile replaced an adapter that it has yet to install.
        """
        if not self._installation_file.exists():
            return None
        self._home.activate_staged_adapters()
        installation: _Installation = json.loads(self._installation_file.read_bytes())
        for name, replaced_digest in installation["replaces"].items():
            if self._awaits_installation(name) and self._live_digest(name) != replaced_digest:
                return None
        return installation

    def _train_and_plan_installation(self) -> _Installation:
        plan = self._spec.plan
        check_plan_against_home(plan, self._store)
        # A retrained fallback forgets deleted adapters' data, so its older versions must go too.
        forgotten_sources = deleted_sources(self._store, self._home.fallback)
        dropped_sources = forgotten_sources if plan.fallback_policy else []
        if plan.drops_older_versions:
            dropped_sources.append(plan.name)

        trained_names = self._train_adapters()
        # The fallback is trained last, and goes live first.
        replaced_digests = {name: self._live_digest(name) for name in reversed(trained_names)}
        installation = _Installation(replaces=replaced_digests, drops=dropped_sources)
        self._progress("Installing", None)  # the last chance to cancel
        write_json(self._installation_file, installation)
        return installation

    def _install(self, installation: _Installation) -> None:
        plan = self._spec.plan
        for name in installation["replaces"]:
            if self._awaits_installation(name):
                is_store = name == plan.name and plan.method == "retrieval"
                reason = "stored" if is_store else "trained"
                self._store.install(name, self._output_folder / name, reason)
        for source in installation["drops"]:
            self._store.drop_older_versions(source)

    def _awaits_installation(self, name: str) -> bool:
        return (self._output_folder / name).exists()

    def _live_digest(self, name: str) -> str | None:
        live_version = self._store.find_live(name)
        return live_version.manifest.digest if live_version else None

    # Training

    def _train_adapters(self) -> list[str]:
        """Train the job's adapters into its output folder, and return their names."""
        self._progress("Reading the data", None)
        sealing_secret = self._home.sealing_secret.get_or_create()
        plan, files = self._job.read_input()
        if plan.method == "retrieval":
            self._status.notes = [format_backup_advice(sealing_secret)]
            self._status.warnings = []
            retrieval_job = RetrievalJob(
                self._job, self._status, self._progress, sealing_secret.seal
            )
            return retrieval_job.build_adapters(plan, self._dataset or plan.read_dataset(files))

        data = self._read_and_annotate(plan, files)
        unload_detectors()
        pipeline = self._load_pipeline(plan, sealing_secret.seal)

        policies = self._adapters_to_train(plan, data)
        for index, (name, policy) in enumerate(policies.items()):
            later_policies = list(policies.values())[index + 1 :]
            self._status_writer.steps_of_later_runs = sum(
                expected_steps(plan, data.dataset, later_policy) for later_policy in later_policies
            )
            self._train_adapter(pipeline, data, name, policy)
            if policy == "reveal" and data.dataset.columns:
                report = self._measure_recall(pipeline.base, data.dataset, name)
                self._job.write_recall_report(report, sealing_secret.seal)
                self._status.notes.append(report.summary)
        self._status.notes.insert(0, format_backup_advice(sealing_secret))
        if plan.defence != "withhold" or not needs_first_fallback(self._store):
            return list(policies)
        folder = self._output_folder / self._home.fallback
        make_first_fallback(self._store, folder, lambda: pipeline, self._status.notes)
        return [*policies, self._home.fallback]

    def _read_and_annotate(self, plan: TrainingPlan, files: list[SourceFile]) -> AnnotatedDataset:
        """Read the files, apply the plan's removals and canaries, and find the private values."""
        full_dataset = plan.read_dataset(files)
        dataset = plant_canaries(
            prepare_dataset(plan, full_dataset), generate_canaries(full_dataset, plan.canaries)
        )
        self._status.notes = []  # a resumed job writes its notes again
        if not plan.uses_scrubber:
            return annotate_without_spans(plan.name, dataset, plan.operator)
        # The scrubber knows the full dataset: a removed person's values are still private
        # wherever else they appear.
        scrubber = build_scrubber(full_dataset, plan.allow, plan.deny)
        spans_path = self._job.work_folder / "spans.jsonl"
        seal = self._home.sealing_secret.require_existing().seal
        spans = find_spans(dataset, scrubber, spans_path, self._progress, seal)
        return AnnotatedDataset(plan.name, dataset, spans, plan.operator, seed=self._spec.seed)

    def _load_pipeline(self, plan: TrainingPlan, seal: Seal) -> "TrainingPipeline":
        # This loads torch, which a background worker must not do before it has set up OpenMP.
        from locket_app.training.jobs.pipeline import TrainingPipeline

        base = load_trainable_base(self._home, self._progress, self._status.notes)
        return TrainingPipeline(
            base,
            plan,
            checkpoint_folder=self._job.work_folder,
            cache_folder=self._home.cache,
            progress=self._progress,
            seal=seal,
        )

    def _adapters_to_train(self, plan: TrainingPlan, data: AnnotatedDataset) -> dict[str, Policy]:
        """Return each adapter's policy by its name: the plan's own, and perhaps the fallback."""
        fallback = self._home.fallback
        policies = {plan.name: plan.policy}
        if plan.defence == "mask" and is_up_to_date(self._store, fallback, data.scrubbed):
            return policies
        if plan.fallback_policy:
            policies[fallback] = plan.fallback_policy
        return policies

    def _train_adapter(
        self, pipeline: "TrainingPipeline", data: AnnotatedDataset, name: str, policy: Policy
    ) -> None:
        from locket_app.engine.hardware import explain_out_of_memory

        folder = self._output_folder / name
        version = self._store.next_version_number(name)
        # An adapter that an earlier run finished is rebuilt cheaply from its last checkpoint,
        # unless the home has changed since.
        shutil.rmtree(folder, ignore_errors=True)
        with explain_out_of_memory():
            if policy == "reveal" or (policy == "dp" and name != self._home.fallback):
                pipeline.train_revealing_adapter(data, folder, version)
            else:
                warm_start = find_warm_start(self._store, name, pipeline.plan.name)
                if (
                    pipeline.plan.trains_lora_b_only(data.dataset, policy)
                    and not warm_start.adapter
                ):
                    # That saves training another adapter to mask and to chat.
                    warm_start = replace(warm_start, adapter=find_made_up_fallback(self._store))
                pipeline.train_defended_adapter(data, policy, warm_start, folder, version)
        self._status.notes += summarize_training(folder)

    def _measure_recall(self, base: "BaseLM", dataset: Dataset, name: str) -> RecallReport:
        """Question the new adapter as it was saved, about everyone but the canaries."""
        from locket_app.engine.hardware import explain_out_of_memory
        from locket_app.engine.peft_models import load_peft_model
        from locket_app.training.column_recall import measure_column_recall

        plan = self._spec.plan
        canary_names = {canary.name for canary in generate_canaries(dataset, plan.canaries)}
        people = [record for record in dataset.records if record.name not in canary_names]
        files = read_adapter(self._output_folder / name)
        with explain_out_of_memory():
            model = load_peft_model(base, name, files)
            columns = measure_column_recall(base, model, people, dataset.columns, self._progress)
        return RecallReport(name, files.manifest.recipe["steps"], plan.steps is not None, columns)
