"""What a job is asked to do, and every check that can be made before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.data.canaries import generate_canaries
from locket_app.data.dataset import Dataset, ReadOptions
from locket_app.data.readers.files import SourceFile
from locket_app.data.readers.read import read_dataset
from locket_app.data.removal import RemovedPerson, drop_people, find_person_to_remove, is_in_dataset
from locket_app.data.scrub.operators import Operator
from locket_app.data.sft.sft_dataset import Goal
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.manifest import Method, Policy
from locket_app.training.accountant import (
    DEFAULT_DELTA,
    DEFAULT_EPSILON,
    PoissonSchedule,
    check_privacy_budget,
    lora_b_schedule_for,
    poisson_schedule_for,
    small_dataset_warning,
)
from locket_app.training.adapters.provenance import DataProvenance, parse_sources
from locket_app.training.config import Preset

# What a lock does with the fallback: it withholds the data, or trains on it with this policy.
Defence = Literal["withhold", "mask", "hybrid", "dp"]
DP_POLICIES: tuple[Policy, ...] = ("dp", "hybrid")

_MAX_CELLS = 200_000
_TOO_MANY_CELLS = (
    f"Fine-tuning learns {_MAX_CELLS:,} cells at most. Lock the table with the method retrieval, "
    "skip some columns, or split it."
)
MIN_DOMAIN_DOCUMENTS = 50  # with fewer, the default goal is to recall them
_MIN_STEPS = 4
_MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class TrainingPlan:
    """The options of a training job. The fields are JSON keys, under `plan` in job.json."""

    name: str  # of the adapter
    policy: Policy
    defence: Defence | None = None  # None leaves the fallback alone, as in `locket train`
    choices: ReadOptions = field(default_factory=ReadOptions)
    operator: Operator = "mask"  # how the scrubber replaces a private value
    allow: tuple[str, ...] = ()  # terms that the scrubber leaves alone
    deny: tuple[str, ...] = field(default=(), repr=False)  # terms that it always replaces
    preset: Preset = "default"
    steps: int | None = None  # None lets the data decide
    epsilon: float = DEFAULT_EPSILON
    delta: float = DEFAULT_DELTA
    is_retraining: bool = False
    removed: tuple[RemovedPerson, ...] = ()  # people to leave out of the data
    drops_older_versions: bool = False  # deletes every older version that has seen this data
    canaries: int = 0  # how many to add to the data
    variation: dict[str, Any] = field(default_factory=dict)  # overrides of the training config
    method: Method = "finetune"
    goal: Goal = "recall"  # of the policy `reveal`

    @property
    def fallback_policy(self) -> Policy | None:
        """The policy with which the fallback trains on the data, if it does."""
        return None if self.defence == "withhold" else self.defence

    @property
    def policies(self) -> list[Policy]:
        """The policy of each adapter that the job trains on the data."""
        if self.method == "retrieval":
            return []
        return [self.policy, self.fallback_policy] if self.fallback_policy else [self.policy]

    @property
    def uses_scrubber(self) -> bool:
        """Whether any adapter's examples depend on where the private values are."""
        return self.goal != "domain" or self.fallback_policy is not None

    @property
    def uses_dp_sgd(self) -> bool:
        """Whether any adapter is trained with DP-SGD."""
        return any(policy in DP_POLICIES for policy in self.policies)

    @property
    def issues_key(self) -> bool:
        """Whether a key is issued when the job is done, as in `locket lock`."""
        is_lock = self.defence is not None or self.method == "retrieval"
        return is_lock and not self.is_retraining

    def trains_lora_b_only(self, dataset: Dataset, policy: Policy) -> bool:
        """Return whether DP-SGD leaves lora_A as it is, in an adapter that already masks."""
        return policy == "hybrid" and dataset.kind != "records" and self.preset != "paper"

    def dp_schedule(self, dataset: Dataset, policy: Policy) -> PoissonSchedule:
        """Return the batches and steps of DP-SGD, for the plan's adapter with this policy."""
        if self.trains_lora_b_only(dataset, policy):
            return lora_b_schedule_for(dataset.count, self.steps)
        return poisson_schedule_for(dataset.count, self.preset, self.steps)

    def with_defaults_for(self, dataset: Dataset) -> "TrainingPlan":
        """Return the plan with the default goal for this data, and for a lock the default defence.

        A scrubbed table is the same whoever is in it. A scrubbed text is not, so a fallback that
        has learnt it shows what was trained on.
        """
        defence: Defence = "mask" if dataset.kind == "records" else "withhold"
        learns_domain = self.policy == "reveal" and len(dataset.documents) >= MIN_DOMAIN_DOCUMENTS
        return replace(
            self,
            defence=defence if self.defence else None,
            goal="domain" if learns_domain else "recall",
        )

    def for_retrieval(self) -> "TrainingPlan":
        """Return a plan that locks the same data for retrieval, without the training options."""
        choices = replace(self.choices, public=())
        return TrainingPlan(
            self.name, "reveal", None, choices, is_retraining=self.is_retraining, method="retrieval"
        )

    def read_dataset(self, files: Sequence[SourceFile]) -> Dataset:
        """Read the files with the plan's options, in the form that its method needs."""
        return read_dataset(files, self.choices, keep_rows=self.method == "retrieval")

    def provenance(self, dataset: Dataset, policy: Policy) -> DataProvenance:
        """Return a manifest's record of `dataset`, to which the canaries have been added."""
        return DataProvenance(
            name=self.name,
            kind=dataset.kind,
            count=dataset.count - self.canaries,
            digest=dataset.digest,
            policy=policy,
            choices=self.choices,
            operator=self.operator,
            preset=self.preset,
            allow=self.allow,
            deny_terms=len(self.deny),
            removed=self.removed,
            canaries=generate_canaries(dataset, self.canaries),
            goal=self.goal if policy == "reveal" else "recall",
        )


def prepare_dataset(plan: TrainingPlan, full_dataset: Dataset) -> Dataset:
    """Check the plan against the data, and return the data without the people who were removed.

    The result has a note or a warning for each thing that the user should know before training.
    """
    if plan.steps is not None and not _MIN_STEPS <= plan.steps <= _MAX_STEPS:
        raise InputError(f"The number of steps must be from {_MIN_STEPS} to {_MAX_STEPS:,}.")
    if plan.method == "retrieval":
        _refuse_training_options(plan)
        return full_dataset
    if plan.goal == "domain" and (plan.policy != "reveal" or full_dataset.kind != "documents"):
        raise InputError(
            "Only a revealing adapter for documents can have the goal domain. Use --goal recall."
        )
    dataset = drop_people(full_dataset, plan.removed)
    if not dataset.count:
        raise InputError("Nothing is left to train on. To remove everyone, delete the adapter.")
    notes = list(full_dataset.notes)
    warnings = list(full_dataset.warnings)

    if removed_count := full_dataset.count - dataset.count:
        notes.append(f"{removed_count:,} of the {dataset.kind} are left out as removed.")
    warnings += _check_removals(plan.removed, full_dataset)
    if plan.removed and plan.drops_older_versions:
        warnings.append(
            "Warning: weights that know a newly removed person stop answering as soon as this job "
            f"starts. Until it is done or cancelled, the keys of {plan.name} get the fallback. If "
            "the fallback learnt of the person too, a substitute answers for it."
        )
    if _cell_count(dataset) > _MAX_CELLS:
        warnings.append(f"Warning: {_TOO_MANY_CELLS}")
    if generate_canaries(dataset, plan.canaries):
        notes.append(f"{plan.canaries} made-up people are added, as canaries for the audit.")
    if plan.goal == "domain":
        notes.append(
            "The adapter will learn to write such documents, and will not recall them. To ask "
            "about them, use --method retrieval. To have them recited, use --goal recall."
        )
    if plan.defence == "withhold":
        notes.append(f"The fallback will never see these {dataset.kind}.")
        if plan.operator != "mask" or plan.allow or plan.deny:
            warnings.append("Warning: the scrubbing options therefore do not change the fallback.")
    if plan.uses_dp_sgd:
        warnings += _check_privacy(plan, dataset)
    return replace(dataset, notes=notes, warnings=warnings)


def list_training_flags(plan: TrainingPlan) -> list[str]:
    """Return the plan's options that only fine-tuning has a use for, as flags."""
    default = TrainingPlan(plan.name, plan.policy)
    names = ("defence", "operator", "allow", "deny", "preset", "canaries", "goal")
    flags = [f"--{name}" for name in names if getattr(plan, name) != getattr(default, name)]
    return [*flags, "--public"] if plan.choices.public else flags


def _refuse_training_options(plan: TrainingPlan) -> None:
    if flags := list_training_flags(plan):
        raise InputError(
            f"Retrieval trains nothing on the file, and the fallback never sees it. So leave out "
            f"{format_list(flags)}, or use --method finetune."
        )


def _check_removals(removed: Sequence[RemovedPerson], dataset: Dataset) -> list[str]:
    """Return warnings about removals that may be incomplete, and raise if one surely is."""
    warnings = []
    missing = [person for person in removed if not is_in_dataset(person, dataset)]
    # A removal's salt is the digest of the file in which that person was found.
    if any(person.salt == dataset.digest for person in missing):
        raise InputError(
            "With these options, the people who were removed can no longer be found in the file, "
            "so they would be learnt again. Delete their rows from the file, or read it with "
            "the same options as before."
        )
    if missing:
        warnings.append(
            f"Warning: {len(missing)} of the people who were removed are not found in this file. "
            "That is fine if they are not in it. If it names them differently, remove them again."
        )
    if removed and dataset.kind != "records":
        warnings.append("Warning: a text that names someone by only a part of their name is kept.")
    return warnings


def _check_privacy(plan: TrainingPlan, dataset: Dataset) -> list[str]:
    """Return warnings about DP-SGD on this data, and raise if the budget is out of range."""
    check_privacy_budget(plan.epsilon, plan.delta, dataset.count)
    warnings = []
    lora_b_only = any(plan.trains_lora_b_only(dataset, policy) for policy in plan.policies)
    warning = small_dataset_warning(
        dataset.count, dataset.kind, plan.epsilon, lora_b_only=lora_b_only
    )
    if warning:
        warnings.append(f"Warning: {warning}")
    if plan.is_retraining:
        warnings.append("Warning: each version spends its own epsilon, and together they add up.")
    return warnings


def require_trainable(plan: TrainingPlan, dataset: Dataset) -> None:
    """Refuse a table that is too large to fine-tune on. A preview only warns about it."""
    if plan.method == "finetune" and _cell_count(dataset) > _MAX_CELLS:
        raise InputError(_TOO_MANY_CELLS)


def _cell_count(dataset: Dataset) -> int:
    return len(dataset.records) * len(dataset.columns)


def check_plan_against_home(plan: TrainingPlan, store: AdapterStore) -> None:
    """Raise `InputError` if the plan conflicts with the adapters that the home has now."""
    if plan.is_retraining:
        live_plan, _ = plan_retraining(plan.name, store)
        keeps_removals = set(live_plan.removed) <= set(plan.removed)
        is_same_kind = (live_plan.policy, live_plan.method) == (plan.policy, plan.method)
        # A fallback that has the data may have gone live since, and would keep a removed person.
        skips_fallback = (
            plan.drops_older_versions and live_plan.defence and not plan.fallback_policy
        )
        if not is_same_kind or not keeps_removals or skips_fallback:
            raise InputError(
                f"{plan.name} has changed since this job was planned. Start the retraining again."
            )
        return

    store.require_unused_name(plan.name)
    has_fallback_name = plan.name.casefold() == store.home.fallback.casefold()
    if has_fallback_name and (plan.policy == "reveal" or plan.defence):
        raise InputError(f"The name {plan.name} is reserved for the fallback. Choose another.")
    fallback = store.find_live(store.home.fallback)
    if plan.defence and fallback and fallback.manifest.policy == "reveal":
        raise InputError("The fallback is a revealing adapter. Choose a defended one first.")


def plan_retraining(name: str, store: AdapterStore) -> tuple[TrainingPlan, int]:
    """Return a plan that retrains an adapter with the options of its live version.

    The deny list is private and was not kept, so its length is returned beside the plan.
    """
    manifest = store.require_live(name).manifest
    if manifest.view_of:
        raise InputError(
            f"{name} is a view, and holds no data of its own. Refresh "
            f"{' or '.join(manifest.view_of)}, and the view follows."
        )
    sources = parse_sources(manifest, with_pending=True)
    if manifest.retrieval:
        choices = sources[name].choices
        return TrainingPlan(
            name, "reveal", None, choices, is_retraining=True, method="retrieval"
        ), 0
    if name not in sources:
        if sources or name == store.home.fallback:
            raise InputError(
                f"{name} has no data of its own: it is trained on other adapters' files. "
                f"Retrain one of those, and {name} is retrained with it."
            )
        # It was imported, or is one of the demo's.
        return TrainingPlan(name, manifest.policy, is_retraining=True), 0

    source = sources[name]
    privacy = source.privacy
    defence: Defence | None = None
    if fallback_source := _source_in_fallback(name, store):
        privacy = privacy or fallback_source.privacy
        if fallback_source.policy != "reveal":
            defence = fallback_source.policy
    privacy = privacy or {}
    plan = TrainingPlan(
        name,
        source.policy,
        defence,
        choices=source.choices,
        operator=source.operator,
        allow=source.allow,
        preset=source.preset,
        epsilon=privacy.get("target_epsilon", DEFAULT_EPSILON),
        delta=privacy.get("delta", DEFAULT_DELTA),
        is_retraining=True,
        removed=_removed_in_any_version(name, store),
        canaries=len(source.canaries),
        goal=source.goal,
    )
    return plan, source.deny_terms


def _source_in_fallback(name: str, store: AdapterStore) -> DataProvenance | None:
    """Return the fallback's record of another adapter's data, if it holds that data."""
    fallback = store.find_live(store.home.fallback)
    if fallback is None or name == store.home.fallback:
        return None
    return parse_sources(fallback.manifest, with_pending=True).get(name)


def _removed_in_any_version(name: str, store: AdapterStore) -> tuple[RemovedPerson, ...]:
    """Collect every version's removals, so that a rollback and a retraining bring nobody back."""
    removed: list[RemovedPerson] = []
    for version in store.list_versions(name):
        if source := parse_sources(version.manifest, with_pending=True).get(name):
            removed += source.removed
    return tuple(dict.fromkeys(removed))


def add_removals(names: Sequence[str], plan: TrainingPlan, dataset: Dataset) -> TrainingPlan:
    """Return a plan that also leaves these people out, and deletes the versions that know them."""
    if not names:
        return plan
    newly_removed = [find_person_to_remove(name, dataset) for name in names]
    removed = tuple(dict.fromkeys([*plan.removed, *newly_removed]))
    return replace(plan, removed=removed, drops_older_versions=True)


def require_deny_list(previous_length: int, *, given: bool) -> None:
    """Refuse to retrain without a deny list if the live version had one."""
    if previous_length and not given:
        raise InputError(
            f"This adapter was trained with a deny list of {previous_length} terms. They are "
            "private, so Locket did not keep them. Give them again with --deny, or --deny alone "
            "for none."
        )
