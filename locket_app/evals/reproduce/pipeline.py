"""Trains and audits everything that the paper's tables need. Run again, it resumes."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from locket_app.core.errors import InputError
from locket_app.core.files import write_atomically
from locket_app.core.identity import stable_repr
from locket_app.core.progress import ProgressCallback
from locket_app.data.dataset import Dataset
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.evals.audit.report import Report
from locket_app.evals.reproduce import audit_names
from locket_app.evals.reproduce.experiment import AuditSpec, Experiment
from locket_app.evals.reproduce.scales import Scale
from locket_app.evals.reproduce.splits import CorpusSplit, load_or_create_split
from locket_app.evals.reproduce.tables import render_tables
from locket_app.training.config import paper_config
from locket_app.training.jobs.plan import TrainingPlan

TABLES_FILE = "tables.md"
_MAIN_EXPERIMENT = "main"
_MIN_EXCERPTS = 4

_NamedReport = tuple[str, Report]


def work_folder(home: Path, corpora: Mapping[str, Dataset], scale: Scale) -> Path:
    """Return the folder for these corpora at this scale, so that no other run's work is reused."""
    corpus_digests = [(name, corpus.digest) for name, corpus in corpora.items()]
    digest = hashlib.sha256(stable_repr((corpus_digests, scale)).encode()).hexdigest()
    return home / "reproductions" / digest[:12]


@dataclass(frozen=True)
class _Ablation:
    name: str
    split: CorpusSplit
    config_overrides: dict[str, Any]
    inference_only: bool


@dataclass(frozen=True)
class Reproduction:
    """The paper's experiments on some of its corpora, which are given by name."""

    corpora: Mapping[str, Dataset]
    scale: Scale
    folder: Path  # keeps the splits, the homes and the audits
    progress: ProgressCallback

    def run(self, output_folder: Path) -> str:
        """Run every experiment, and return the tables as Markdown.

        After each audit, its report and the tables and plots so far are written to `output_folder`.
        """
        from locket_app.evals.audit.rendering.document import write_report
        from locket_app.evals.reproduce.plots import render_plots

        splits = {corpus: self._split_corpus(corpus) for corpus in self.corpora}
        reports: dict[str, Report] = {}
        audits = chain(self._run_main_experiment(splits), self._run_ablations(splits, reports))
        for name, report in audits:
            reports[name] = report
            write_report(report, output_folder / name)
            tables = render_tables(reports, self.scale.defence)
            files = {TABLES_FILE: tables.encode(), **render_plots(reports, self.scale)}
            for file_name, content in files.items():
                write_atomically(output_folder / file_name, content)
        return tables

    def _split_corpus(self, corpus: str) -> CorpusSplit:
        self.progress(f"Choosing excerpts of {corpus}", None)
        texts = [document.text for document in self.corpora[corpus].documents]
        split_file = self.folder / f"{corpus}.json"
        split = load_or_create_split(texts, self.scale, Scrubber().find, split_file)
        if min(len(split.members), len(split.held_out)) < _MIN_EXCERPTS:
            raise InputError(
                f"--{corpus} has too few documents with a private value in them to train on some "
                "and hold others out. Give more of the corpus."
            )
        if len(split.members) < self.scale.members:
            self.progress(
                f"Warning: {corpus} gives only {len(split.members):,} excerpts to train on, "
                f"not {self.scale.members:,}",
                None,
            )
        return split

    def _run_main_experiment(self, splits: Mapping[str, CorpusSplit]) -> Iterator[_NamedReport]:
        """Audit every corpus behind one shared fallback, then ECHR behind each other kind."""
        experiment = self._open_experiment(_MAIN_EXPERIMENT)
        for corpus, split in splits.items():
            experiment.train(self._lock_plan(corpus, config_overrides={}), split.members)
        for name, spec in _main_audits(list(splits), self.scale).items():
            yield self._audit(experiment, name, spec, splits[spec.corpus])
        if "echr" not in splits:
            return
        for defence, name in audit_names.echr_audits(self.scale.defence).items():
            if defence == self.scale.defence or defence == "withhold":
                continue
            plan = TrainingPlan(name, defence, preset=self.scale.recipe, delta=self.scale.delta)
            experiment.train(plan, splits["echr"].members)
            spec = AuditSpec("echr", fallback=name, target_types=self.scale.echr_target_types)
            yield self._audit(experiment, name, spec, splits["echr"])

    def _run_ablations(
        self, splits: Mapping[str, CorpusSplit], reports: Mapping[str, Report]
    ) -> Iterator[_NamedReport]:
        """Train and audit each variant of the ECHR adapter, in a home of its own."""
        if "echr" not in splits:
            return
        main_experiment = self._open_experiment(_MAIN_EXPERIMENT)
        for ablation in _plan_ablations(splits["echr"], self.scale):
            if ablation.split == splits["echr"] and not ablation.config_overrides:
                yield ablation.name, reports["echr"]  # it would repeat the main experiment
                continue
            self.progress(f"Running the ablation {ablation.name}", None)
            experiment = self._open_experiment(ablation.name)
            experiment.reuse_fallback_of(main_experiment)
            plan = self._lock_plan("echr", ablation.config_overrides)
            experiment.train(plan, ablation.split.members)
            spec = AuditSpec(
                "echr",
                target_types=self.scale.echr_target_types,
                inference_only=ablation.inference_only,
            )
            yield self._audit(experiment, ablation.name, spec, ablation.split)

    def _open_experiment(self, name: str) -> Experiment:
        return Experiment(self.folder / name, self.scale.base, self.progress)

    def _lock_plan(self, corpus: str, config_overrides: dict[str, Any]) -> TrainingPlan:
        """Return the plan of `locket lock --goal domain`, with the scale's defence."""
        return TrainingPlan(
            corpus,
            "reveal",
            self.scale.defence,
            preset=self.scale.recipe,
            variation=config_overrides,
            goal="domain",
        )

    def _audit(
        self, experiment: Experiment, name: str, spec: AuditSpec, split: CorpusSplit
    ) -> _NamedReport:
        self.progress(f"Auditing {name}", None)
        return name, experiment.audit(spec, split, self.scale, self.folder / "audits" / name)


def _main_audits(corpora: Sequence[str], scale: Scale) -> dict[str, AuditSpec]:
    """Return a full audit of each corpus, which also tries one other corpus's key.

    Each further key gets an audit of inference alone.
    """
    audits = {}
    for corpus in corpora:
        other_corpora = [other for other in corpora if other != corpus]
        full_audit = AuditSpec(
            corpus,
            other_corpus=other_corpora[0] if other_corpora else None,
            target_types=scale.echr_target_types if corpus == "echr" else (),
        )
        audits[corpus] = full_audit
        for other in other_corpora[1:]:
            name = audit_names.cross_key_audit(corpus, other)
            audits[name] = replace(full_audit, other_corpus=other, inference_only=True)
    return audits


def _plan_ablations(split: CorpusSplit, scale: Scale) -> Iterator[_Ablation]:
    for rank in scale.ranks:
        overrides = {} if rank == paper_config().rank else {"rank": rank}
        yield _Ablation(audit_names.rank_ablation(rank), split, overrides, inference_only=True)
    for percent in scale.percentages:
        member_count = max(_MIN_EXCERPTS, len(split.members) * percent // 100)
        yield _Ablation(
            audit_names.size_ablation(percent),
            replace(split, members=split.members[:member_count]),
            {},
            inference_only=False,
        )
