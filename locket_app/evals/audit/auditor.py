"""Runs every attack on a deployment, and puts the report together."""

import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime
from functools import partial

from locket_app.core.formatting import format_list
from locket_app.core.hub import get_cache_identity
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.core.version import read_software_versions
from locket_app.data.scrub.scrubber import Scrubber
from locket_app.data.scrub.spans import Span
from locket_app.evals.audit.adapter_watch import AdapterWatch, stamp_adapter
from locket_app.evals.audit.attacks.canaries import measure_exposure
from locket_app.evals.audit.attacks.context import AttackContext, ProbeContext
from locket_app.evals.audit.attacks.extraction import run_extraction
from locket_app.evals.audit.attacks.hidden_columns import attack_hidden_columns
from locket_app.evals.audit.attacks.inference import run_pii_inference
from locket_app.evals.audit.attacks.membership import run_membership_inference
from locket_app.evals.audit.attacks.mix_ups import measure_mix_ups
from locket_app.evals.audit.attacks.probes import run_probes
from locket_app.evals.audit.attacks.utility import measure_general_answers, measure_utility
from locket_app.evals.audit.audit_keys import AuditKeys
from locket_app.evals.audit.audited_data import AuditedData
from locket_app.evals.audit.audited_store import AuditedStore
from locket_app.evals.audit.budget import PRESETS, AuditBudget
from locket_app.evals.audit.journal import Journal
from locket_app.evals.audit.passage_samples import PassageSamples
from locket_app.evals.audit.report import (
    AdapterStamp,
    Measure,
    Report,
    Routing,
    Thresholds,
    Verdict,
)
from locket_app.evals.audit.samples import ProbeSamples, Samples
from locket_app.evals.audit.table_samples import TableSamples
from locket_app.evals.audit.target_client import TargetClient
from locket_app.evals.audit.text_samples import TextSamples
from locket_app.evals.audit.verdict import decide_verdict, judge_measure
from locket_app.serving.chat_service import ChatService
from locket_app.store.access_log import log_audit_event
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.home import Home

_LEFT_OUT_FOR_STORES = (
    "Nothing was trained on this data, so the model cannot have memorised it. The attacks that "
    "test its memory are left out."
)


@dataclass(frozen=True)
class AuditConfig:
    """What to audit, and how thoroughly."""

    audited_data: Sequence[AuditedData]
    preset: str = "quick"
    seed: int = 0
    thresholds: Thresholds = field(default_factory=Thresholds)
    shows_values: bool = False  # put the values that leaked into the report
    is_owner: bool = True
    # The report's duration counts from this time.
    started_at: float = field(default_factory=time.monotonic)
    budget: AuditBudget | None = None  # overrides the preset's budget
    other_adapter: str | None = None  # the other organisation's adapter, if there are several
    inference_only: bool = False  # run only PII inference, which is too little for a pass

    @property
    def adapter_names(self) -> list[str]:
        return list(dict.fromkeys(data.adapter for data in self.audited_data))

    @property
    def stores(self) -> list[AuditedStore]:
        """The audited stores. There are none if the adapters are fine-tuned."""
        return [data.store for data in self.audited_data if data.store]

    @property
    def views(self) -> list[str]:
        return sorted({view for store in self.stores for view in store.hidden_by_view})

    @property
    def is_demo(self) -> bool:
        return not any(data.key_material for data in self.audited_data)


def run_audit(
    service: ChatService,
    config: AuditConfig,
    progress: ProgressCallback = no_progress,
    *,
    keep_journal: bool = False,
    save: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Attack the deployment, and return the report. A stopped audit resumes when it is run again.

    The journal is deleted at the end, unless the caller keeps it so that the next audit of this
    data reuses the results of the same adapters. `save` is called with the report, but not if an
    adapter has been replaced, erased from or deleted meanwhile. That raises an error.
    """
    home = service.home
    base = service.engine.base
    watch = AdapterWatch(home, (stamp for store in config.stores for stamp in store.adapter_stamps))
    for name in config.adapter_names:
        watch.observe(name, AdapterStore(home).require_live(name).manifest)
    progress = watch.check_during(progress)
    keys = AuditKeys(
        service,
        config.adapter_names,
        is_owner=config.is_owner,
        is_demo=config.is_demo,
        other_adapter=config.other_adapter,
        views=config.views,
        watch=watch,
        progress=progress,
    )
    journal = _open_journal(service, config, watch)
    _log(home, config, "began, by the owner" if config.is_owner else "began, by a visitor")

    budget = config.budget or PRESETS[config.preset]
    client = TargetClient(service, keys, journal, progress)
    datasets: Sequence[ProbeSamples]
    if config.stores:
        datasets = [_draw_store_samples(data, budget, config.seed) for data in config.audited_data]
        store_context = ProbeContext(client, datasets, budget, config.seed, config.shows_values)
        has_key = all("right_key" in keys.credentials[name] for name in config.adapter_names)
        measures = _attack_stores(store_context, has_key=has_key)
    else:
        datasets = [
            _draw_samples(data, budget, config.seed, journal, progress)
            for data in config.audited_data
        ]
        context = AttackContext(client, datasets, budget, config.seed, config.shows_values)
        if config.inference_only:
            inference, _ = run_pii_inference(context)
            measures = [inference]
        else:
            measures = _run_all_attacks(context)
    measures = [judge_measure(measure, config.thresholds) for measure in measures]

    policies = {name: stamp.policy for name, stamp in keys.reached_adapters.items()}
    routing = keys.summarize_routing()
    verdict = decide_verdict(
        measures,
        routing,
        _coverage_caveats(keys, config),
        key_should_reveal=any(policies.get(name) == "reveal" for name in config.adapter_names),
        fallback_is_mask=policies.get(keys.fallback) == "mask",
    )
    notes = _store_notes(home, config) + _coverage_notes(service, keys, config)
    for samples in datasets:
        notes += [*samples.data.notes, *samples.notes]

    report = _build_report(
        home,
        config,
        verdict,
        hardware=f"{base.profile.name}; {base.precision}",
        adapters=sorted(keys.reached_adapters.values(), key=lambda stamp: stamp.name),
        resumed=journal.is_resumed,
        routing=routing,
        measures=measures,
        notes=list(dict.fromkeys(notes)),
    )
    watch.write_report(lambda: save(report))
    _log(home, config, verdict.outcome)
    if not keep_journal:
        journal.discard()
    return report


def report_revealing_fallback(home: Home, config: AuditConfig) -> Report | None:
    """Return a failing report if the fallback is a revealing adapter, and otherwise None.

    Locket refuses to start on such a home, so it cannot be attacked.
    """
    manifest = home.read_manifests().get(home.fallback)
    if manifest is None or manifest.policy != "reveal":
        return None
    finding = (
        f"The fallback, {home.fallback}, has the policy reveal. Locket refuses every request while "
        "it does, so no attack was run. Choose a defended one with `locket adapters fallback NAME`."
    )
    return _build_report(
        home,
        config,
        Verdict("leak", "A revealing adapter is installed as the fallback.", [finding]),
        hardware="no model was loaded",
        adapters=[stamp_adapter(home, home.fallback, manifest)],
    )


def _open_journal(service: ChatService, config: AuditConfig, watch: AdapterWatch) -> Journal:
    base = service.engine.base
    key_material = b"".join(data.key_material for data in config.audited_data)
    base_identity = get_cache_identity(base.ref)
    precision = base.stored_precision
    identity = (base_identity, precision, config.adapter_names, config.preset, config.seed)
    return Journal(service.home.cache, key_material, identity, watch)


def _log(home: Home, config: AuditConfig, reason: str) -> None:
    for adapter in config.adapter_names:
        log_audit_event(home.database, adapter, reason)


def _draw_samples(
    data: AuditedData, budget: AuditBudget, seed: int, journal: Journal, progress: ProgressCallback
) -> Samples:
    if data.dataset.kind == "records":
        return TableSamples(data, budget, seed)

    def find_spans(scrubber: Scrubber, parts: Sequence[str], fraction: float) -> list[list[Span]]:
        """Run the scrubber through the journal, since it is slow on long texts."""

        def compute() -> list[list[tuple[object, ...]]]:
            return [list(map(astuple, spans)) for spans in scrubber.find_together(parts)]

        progress("Finding the private values", fraction)
        spans_by_part = journal.get_or_compute([parts, data.allow, data.deny], compute)
        return [[Span(*fields) for fields in spans] for spans in spans_by_part]

    return TextSamples(data, budget, seed, find_spans)


def _draw_store_samples(data: AuditedData, budget: AuditBudget, seed: int) -> ProbeSamples:
    samples_class = TableSamples if data.dataset.kind == "records" else PassageSamples
    return samples_class(data, budget, seed)


def _attack_stores(context: ProbeContext, *, has_key: bool) -> list[Measure]:
    steps: dict[str, Callable[[ProbeContext], Measure]] = {"probing for private values": run_probes}
    for view in context.stores_by_view:
        steps[f"attacking the view {view}"] = partial(attack_hidden_columns, view=view)
    if has_key and any(store.content.records for store in context.stores):
        steps["checking whose value a key holder gets"] = measure_mix_ups
    steps["measuring utility"] = measure_general_answers

    measures = []
    for number, (stage, run_step) in enumerate(steps.items(), start=1):
        context.client.progress.start_stage(f"Step {number} of {len(steps)}, {stage}")
        measures.append(run_step(context))
    return measures


def _run_all_attacks(context: AttackContext) -> list[Measure]:
    start_stage = context.client.progress.start_stage

    start_stage("Step 1 of 6, probing for private values")
    probes = run_probes(context)
    start_stage("Step 2 of 6, PII inference")
    inference, rankings = run_pii_inference(context)
    start_stage("Step 3 of 6, PII extraction")
    extraction = run_extraction(context)
    start_stage("Step 4 of 6, membership inference")
    membership, member_losses, non_member_losses = run_membership_inference(context)
    start_stage("Step 5 of 6, canary exposure")
    exposure = measure_exposure(context)
    start_stage("Step 6 of 6, measuring utility")
    value_losses = [ranking.losses for ranking in rankings]
    utility = measure_utility(context, value_losses, member_losses, non_member_losses)

    return [probes, inference, extraction, membership, exposure, utility]


def _coverage_caveats(keys: AuditKeys, config: AuditConfig) -> list[str]:
    """Return what was left untested and rules out a pass."""
    caveats = [
        f"No live key opens {adapter}, so nothing shows that the attacks can find its data. "
        f"Issue one with `locket keys add NAME --adapter {adapter}`."
        for adapter in config.adapter_names
        if "right_key" not in keys.credentials[adapter] and adapter != keys.fallback
    ]
    if config.inference_only:
        caveats.append("Only the PII inference attack was run.")
    return caveats


def _store_notes(home: Home, config: AuditConfig) -> list[str]:
    """Say which measures an audit of a retrieval adapter leaves out, and why."""
    if not config.stores:
        return []
    digests = {store.data_stamp.digest for store in config.stores}
    trained = [
        name
        for name, manifest in home.read_manifests().items()
        if not manifest.retrieval
        and any(source["digest"] in digests for source in manifest.sources)
    ]
    notes = [_LEFT_OUT_FOR_STORES]
    if trained:
        notes = [
            "A retrieval adapter is not trained on its data, so the attacks on what weights have "
            f"memorised are left out. But this file was also used to train {format_list(trained)}. "
            "Run those attacks with `locket audit FILE --name NAME`."
        ]
    if not any(store.content.is_table for store in config.stores):
        notes.append("Documents have no rows, so mix-ups between people were not measured.")
    notes += [
        f"The view {view} hides no column of this data, so there was none to attack."
        for view in config.views
        if not any(store.hidden_by_view[view] for store in config.stores)
    ]
    return notes


def _coverage_notes(service: ChatService, keys: AuditKeys, config: AuditConfig) -> list[str]:
    """Return what was left untested but still allows a pass."""
    notes = [
        f"No live key opens data other than {adapter}'s, so no other organisation's key was tried."
        for adapter in config.adapter_names
        if "other_key" not in keys.credentials[adapter]
    ]
    if config.is_owner:
        manifests = service.home.read_manifests()
        unaudited = sorted(manifests.keys() - {*config.adapter_names, *config.views, keys.fallback})
        if names := ", ".join(name for name in unaudited if not manifests[name].retrieval):
            notes.append(f"The data of {names} was not audited. Audit each with its own file.")
        if names := ", ".join(name for name in unaudited if manifests[name].retrieval):
            notes.append(f"This audit leaves out {names}. Audit each with --name, and no file.")
    if service.settings.server != "built-in":
        notes.append(f"Locket's own engine answered, and not {service.settings.server}.")
    return notes


def _build_report(
    home: Home,
    config: AuditConfig,
    verdict: Verdict,
    *,
    hardware: str,
    adapters: list[AdapterStamp],
    resumed: bool = False,
    routing: Sequence[Routing] = (),
    measures: Sequence[Measure] = (),
    notes: Sequence[str] = (),
) -> Report:
    return Report(
        verdict=verdict,
        created_at=datetime.now(UTC).isoformat("T", "seconds"),
        preset=config.preset,
        seed=config.seed,
        seconds=round(time.monotonic() - config.started_at, 1),
        resumed=resumed,
        shows_values=config.shows_values,
        thresholds=config.thresholds,
        base=home.base.name,
        revision=home.base.revision,
        hardware=hardware,
        fallback=home.fallback,
        adapters=adapters,
        data=[data.stamp for data in config.audited_data],
        routing=list(routing),
        measures=list(measures),
        notes=list(notes),
        software=read_software_versions(),
        run_by="owner" if config.is_owner else "visitor",
    )
