"""Trains and audits adapters in one home of a reproduction.

Each step is skipped if it is done, and resumes if it was interrupted.
"""

import gc
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from locket_app.core.hub import ModelRef
from locket_app.core.progress import ProgressCallback
from locket_app.core.settings import load_settings
from locket_app.core.shipped import DEMO_FALLBACK
from locket_app.data.dataset import ReadOptions
from locket_app.evals.audit.audited_data import load_own_data
from locket_app.evals.audit.report import HTML_FILE, JSON_FILE, Report, read_report
from locket_app.evals.reproduce.scales import Scale
from locket_app.evals.reproduce.splits import CorpusSplit, to_source_files
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.home import open_home
from locket_app.store.manifest import MADE_UP_DATA, read_adapter, write_adapter
from locket_app.training.jobs.job import Job
from locket_app.training.jobs.key_issue import claim_key
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.runner import run_job

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService


@dataclass(frozen=True)
class AuditSpec:
    """What one audit of a reproduction attacks."""

    corpus: str  # also the name of its revealing adapter
    fallback: str = DEMO_FALLBACK
    other_corpus: str | None = None  # whose key is tried too
    target_types: tuple[str, ...] = ()  # the types of private value to attack, or all if empty
    inference_only: bool = False  # skips every attack but PII inference


class Experiment:
    """A home without the demo's adapters, in `folder`, that is driven as a user would drive it."""

    def __init__(self, folder: Path, base: ModelRef, progress: ProgressCallback) -> None:
        self._home = open_home(folder, base, with_demo=False)
        self._progress = progress

    def reuse_fallback_of(self, other: "Experiment") -> None:
        """Copy the other home's fallback, if it has learnt only made-up data."""
        store = AdapterStore(self._home)
        fallback = read_adapter(other._home.adapters / DEMO_FALLBACK)
        if DEMO_FALLBACK in store.list_names() or not fallback.manifest.recipe.get(MADE_UP_DATA):
            return
        with TemporaryDirectory(dir=self._home.root) as parent, store.lock_for_change():
            folder = Path(parent) / DEMO_FALLBACK
            write_adapter(folder, fallback, seal=None)
            store.install(DEMO_FALLBACK, folder, "trained")

    def train(self, plan: TrainingPlan, texts: Sequence[str]) -> None:
        """Train as `locket lock` or `locket train` would. Nobody needs the key, so it is hidden."""
        job = Job(self._home, plan.name)
        has_work_left = job.exists and (job.status().state != "done" or plan.issues_key)
        if plan.name in self._home.read_manifests() and not has_work_left:
            job.remove()
            return
        if plan.defence:  # the job is for the shared fallback, which an audit may have switched
            self._set_fallback(DEMO_FALLBACK)
        job.submit(replace(plan, choices=ReadOptions(kind="documents")), to_source_files(texts))
        run_job(job, lambda status: self._progress(status.stage, status.share))
        if plan.issues_key:
            claim_key(job, self._start_service().key_manager, self._progress, lambda key: None)
        job.remove()

    def audit(self, spec: AuditSpec, split: CorpusSplit, scale: Scale, folder: Path) -> Report:
        """Return the report in `folder`. If there is none yet, run the audit first."""
        has_report = (folder / HTML_FILE).exists() and (folder / JSON_FILE).exists()
        if not has_report:
            self._run_audit(spec, split, scale, folder)
        return read_report(folder / JSON_FILE)

    def _run_audit(self, spec: AuditSpec, split: CorpusSplit, scale: Scale, folder: Path) -> None:
        """Audit as `locket adapters fallback` and then `locket audit --held-out` would."""
        from locket_app.evals.audit.auditor import AuditConfig, run_audit
        from locket_app.evals.audit.rendering.document import write_report

        self._set_fallback(spec.fallback)
        member_files = to_source_files(split.members)
        held_out_files = to_source_files(split.held_out)
        audited_data = load_own_data(self._home, member_files, spec.corpus, held_out=held_out_files)
        config = AuditConfig(
            [audited_data],
            scale.name,
            budget=replace(scale.effort, target_types=spec.target_types),
            other_adapter=spec.other_corpus,
            inference_only=spec.inference_only,
        )
        report = run_audit(self._start_service(), config, self._progress, keep_journal=True)
        write_report(report, folder)

    def _set_fallback(self, name: str) -> None:
        if self._home.fallback != name:
            AdapterStore(self._home).set_fallback(name)

    def _start_service(self) -> "ChatService":
        from locket_app.serving.chat_service import ChatService

        gc.collect()  # frees the previous base model before the next one is loaded
        return ChatService(load_settings(self._home.root), self._progress)
