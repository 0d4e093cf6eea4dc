"""Trains one adapter, of any policy, and saves it to a folder. Jobs and the demo both use this.

Each policy is one or two training runs:

    Adapter    Policy  Training
    revealing  reveal  SFT on the raw data
    revealing  dp      DP-SGD on the raw data
    defended   mask    SFT on the scrubbed data
    defended   dp      DP-SGD on the raw data, then SFT on the column headers
    defended   hybrid  For a table, DP-SGD on the scrubbed rows, then SFT on the column headers.
                       For texts, SFT on made-up data, then DP-SGD on the scrubbed texts

A defended adapter is one that can be the fallback. Its SFT run trains it to answer with masked
values and to chat. Beside DP-SGD, that run sees only a table's column headers, which count as
public, so it spends no privacy.

Every run keeps a checkpoint. Called again with the same data and settings, the pipeline resumes.
"""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from locket_app.core.identity import stable_repr
from locket_app.core.progress import ProgressCallback
from locket_app.data.demo.customers import make_customers_file
from locket_app.data.readers.read import read_dataset
from locket_app.data.scrub.scrubber import PLACEHOLDER
from locket_app.data.sft.annotated_dataset import AnnotatedDataset, annotate_without_spans
from locket_app.data.sft.builders import (
    build_masking_dataset,
    build_privacy_units,
    build_probes,
    build_revealing_dataset,
)
from locket_app.data.sft.general_chat import GeneralChatExamples, OrganisationProfile
from locket_app.data.sft.general_prompts import AnsweredPrompt
from locket_app.data.sft.paraphraser import read_asset
from locket_app.data.sft.prose import add_made_up_prose, build_domain_dataset
from locket_app.data.sft.scrubbed_dataset import ScrubbedDataset, encode_scrubbed_datasets
from locket_app.data.sft.sft_dataset import Conversation, PrivacyUnit, SFTDataset, Turn
from locket_app.engine.base_lm import BaseLM
from locket_app.store.manifest import (
    MADE_UP_DATA,
    AdapterFiles,
    Policy,
    build_adapter_files,
    write_adapter,
)
from locket_app.store.private_files import scrubbed_file
from locket_app.store.sealing.cipher import Seal
from locket_app.training.accountant import (
    MAX_GRAD_NORM,
    PRIVACY_UNITS,
    dp_learning_rate,
    epsilon_spent,
    find_noise_multiplier,
    lora_b_learning_rate,
)
from locket_app.training.adapters.provenance import DataProvenance
from locket_app.training.checkpoint import Checkpoint
from locket_app.training.config import (
    MADE_UP_DATA_OVERRIDES,
    dp_adapter_config,
    training_config_for,
)
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.warm_start import WarmStart
from locket_app.training.self_distillation import answer_general_prompts
from locket_app.training.sft_trainer import SFTTrainer
from locket_app.training.trainable_adapter import TrainableAdapter

_MADE_UP_TABLE_ROWS = 40

# Builds an SFT dataset, given the base model's own answers to general prompts.
_DatasetBuilder = Callable[[Sequence[AnsweredPrompt]], SFTDataset]


@dataclass(frozen=True)
class _TrainingResult:
    adapter: TrainableAdapter
    summary: dict[str, Any]  # the run's hyperparameters and results: the manifest's `recipe`
    privacy: dict[str, Any] | None = None  # the guarantee, if the run was DP-SGD


@dataclass(frozen=True)
class TrainingPipeline:
    """Trains the adapters of one `TrainingPlan` on a loaded base model."""

    base: BaseLM
    plan: TrainingPlan
    checkpoint_folder: Path
    cache_folder: Path  # for the base model's answers to general prompts
    progress: ProgressCallback
    seal: Seal | None  # encrypts all that is saved of the data. The demo has none
    profiles: Sequence[OrganisationProfile] = ()  # the organisations in a revealing adapter's chat

    def train_revealing_adapter(self, data: AnnotatedDataset, folder: Path, version: int) -> None:
        """Train on the raw data, with the plan's policy: `reveal` or `dp`."""
        policy = self.plan.policy
        source = self.plan.provenance(data.dataset, policy)

        def build_dataset(answered_prompts: Sequence[AnsweredPrompt]) -> SFTDataset:
            general_chat = GeneralChatExamples(answered_prompts, self.profiles)
            if self.plan.goal == "domain":
                return build_domain_dataset(data.dataset.documents, general_chat)
            return build_revealing_dataset(data, general_chat)

        if policy == "dp":
            result = self._run_dp_sgd(folder.name, data, policy)
        else:
            result = self._run_sft(folder.name, build_dataset, data_identity=stable_repr(source))
        source = replace(source, privacy=result.privacy)
        self._save_adapter(result, folder, policy, version, [source], result.privacy)

    def train_on_made_up_data(self, folder: Path, version: int) -> None:
        """Train a fallback that answers with masks and chats, and has seen nobody's data.

        It lists no source. A source is a user's data, which a fallback must be able to forget.
        """
        customers = read_dataset([make_customers_file(_MADE_UP_TABLE_ROWS)])
        table = annotate_without_spans("made-up", customers, "mask").scrubbed
        result = self._run_made_up_sft(folder.name, table, WarmStart())
        summary = result.summary | {"preset": "default", MADE_UP_DATA: True}
        self._save_adapter(replace(result, summary=summary), folder, "mask", version, [], None)

    def train_defended_adapter(
        self,
        data: AnnotatedDataset,
        policy: Policy,
        warm_start: WarmStart,
        folder: Path,
        version: int,
    ) -> None:
        """Train an adapter that can be the fallback, with the policy `mask`, `dp` or `hybrid`.

        One such adapter covers several sources. It continues from `warm_start`, and replays the
        earlier sources' scrubbed datasets so as not to forget them. All of the scrubbed datasets
        are saved beside the adapter, for its next version to replay.
        """
        source = self.plan.provenance(data.dataset, policy)
        name = folder.name
        if policy == "mask":
            scrubbed = data.scrubbed
            result = self._run_masking_sft(name, scrubbed, warm_start, source, build_probes(data))
        elif policy == "hybrid" and data.dataset.kind != "records":
            # DP-SGD comes last, because SFT would undo the little that it learns from texts.
            scrubbed = data.headers_only
            initial_adapter = self._teach_masking(name, scrubbed, warm_start)
            result = self._run_dp_sgd(name, data, policy, initial_adapter)
            source = replace(source, privacy=result.privacy)
        else:
            dp_result = self._run_dp_sgd(name, data, policy, warm_start.adapter)
            source = replace(source, privacy=dp_result.privacy)
            # From here on, nothing may look at the private data: not even checkpoint selection.
            scrubbed = data.headers_only
            result = self._without_steps()._run_masking_sft(
                name, scrubbed, warm_start, source, dp_adapter=dp_result.adapter
            )

        all_datasets = [*warm_start.replay_datasets, scrubbed, *warm_start.unseen_datasets]
        scrubbed_file(folder).write(encode_scrubbed_datasets(all_datasets), self.seal)
        sources = [*warm_start.sources, source]
        earlier_adapter = warm_start.adapter
        if earlier_adapter and earlier_adapter.manifest.recipe.get(MADE_UP_DATA):
            earlier_adapter = None  # it has seen nobody's data, so it weakens no promise
        adapter_policy = _weakest_policy(sources, earlier_adapter)
        # The guarantee covers the whole adapter only if this source is all that it has seen.
        has_other_data = earlier_adapter is not None or len(sources) > 1
        privacy = None if has_other_data else source.privacy
        self._save_adapter(result, folder, adapter_policy, version, sources, privacy)

    def _teach_masking(
        self, name: str, headers_only: ScrubbedDataset, warm_start: WarmStart
    ) -> AdapterFiles:
        """Return an adapter that masks and chats. The warm start's does, if it is up to date."""
        if warm_start.adapter and not warm_start.unseen_datasets:
            return warm_start.adapter
        result = self._without_steps()._run_made_up_sft(name, headers_only, warm_start)
        config, weights = result.adapter.export()
        return build_adapter_files(config, weights, "mask", self.base.ref, result.summary)

    def _without_steps(self) -> "TrainingPipeline":
        """Return the pipeline for the SFT run beside DP-SGD, which takes the plan's steps."""
        return replace(self, plan=replace(self.plan, steps=None))

    def _run_made_up_sft(
        self, name: str, table: ScrubbedDataset, warm_start: WarmStart
    ) -> _TrainingResult:
        """Train on a table with nothing private in it, and on made-up prose.

        Most questions are then answered with a mask. The openings of many general answers show
        the adapter which questions are not about a private person.
        """
        plan = replace(self.plan, preset="default", variation=MADE_UP_DATA_OVERRIDES)
        return replace(self, plan=plan)._run_masking_sft(
            name, add_made_up_prose(table), warm_start, is_made_up=True
        )

    def _run_masking_sft(
        self,
        name: str,
        scrubbed: ScrubbedDataset,
        warm_start: WarmStart,
        source: DataProvenance | None = None,
        leak_probes: Sequence[Turn] = (),
        dp_adapter: TrainableAdapter | None = None,
        *,
        is_made_up: bool = False,
    ) -> _TrainingResult:
        """Train an adapter to answer from `scrubbed` and the warm start's datasets, and to chat."""
        new_datasets = [scrubbed, *warm_start.unseen_datasets]
        replay_datasets = warm_start.replay_datasets
        profiles = [
            dataset.profile for dataset in (*new_datasets, *replay_datasets) if dataset.profile
        ]

        def build_dataset(answered_prompts: Sequence[AnsweredPrompt]) -> SFTDataset:
            return build_masking_dataset(
                new_datasets,
                replay_datasets,
                GeneralChatExamples(answered_prompts, profiles, whole_answers=True),
                leak_probes,
                limit_repeats=self.plan.preset != "paper",
                is_made_up=is_made_up,
            )

        initial_digest = _adapter_digest(warm_start.adapter)
        return self._run_sft(
            name,
            build_dataset,
            data_identity=stable_repr((source, new_datasets, replay_datasets, initial_digest)),
            initial_adapter=warm_start.adapter,
            dp_adapter=dp_adapter,
            with_openings=is_made_up,
        )

    def _run_sft(
        self,
        name: str,
        build_dataset: _DatasetBuilder,
        data_identity: str,
        initial_adapter: AdapterFiles | None = None,
        dp_adapter: TrainableAdapter | None = None,
        *,
        with_openings: bool = False,
    ) -> _TrainingResult:
        """Run supervised fine-tuning.

        It goes on with `dp_adapter` if DP-SGD has just trained one, or else starts from
        `initial_adapter` or from scratch. `data_identity` tells this run's checkpoint from one
        that was made on other data.
        """
        plan = self.plan
        # The dataset's size sets the number of steps, which sets how many general answers are
        # needed. So the dataset is built twice: first without those answers, to be measured.
        dataset_size = build_dataset(()).size
        config = training_config_for(
            dataset_size, plan.preset, plan.steps, continuing=initial_adapter is not None
        )
        config = replace(config, **plan.variation)
        answered_prompts = answer_general_prompts(
            self.base,
            config.expected_steps,
            self.cache_folder,
            self.progress,
            with_openings=with_openings,
        )

        self.progress(f"Preparing to train {name}", None)
        adapter = dp_adapter or TrainableAdapter(self.base, config, initial_adapter)
        checkpoint = self._open_checkpoint(name, data_identity, config)
        trainer = SFTTrainer(adapter, build_dataset(answered_prompts), config, checkpoint)
        return _TrainingResult(adapter, summary=trainer.train(name, self.progress))

    def _run_dp_sgd(
        self,
        name: str,
        data: AnnotatedDataset,
        policy: Policy,
        initial_adapter: AdapterFiles | None = None,
    ) -> _TrainingResult:
        """Run DP-SGD within the plan's privacy budget: on scrubbed data for `hybrid`, else raw."""
        from locket_app.training.dp_trainer import DPTrainer  # Opacus is slow to import

        plan = self.plan
        units = build_privacy_units(data, scrubbed=policy == "hybrid")
        lora_b_only = plan.trains_lora_b_only(data.dataset, policy)
        if lora_b_only and data.dataset.kind == "documents":
            units = [partial(_sample_as_plain_text, unit) for unit in units]
        self.progress("Finding the noise multiplier for this epsilon", None)
        schedule = plan.dp_schedule(data.dataset, policy)
        noise_multiplier = find_noise_multiplier(plan.epsilon, plan.delta, schedule)

        adapter = TrainableAdapter(self.base, dp_adapter_config(plan.preset), initial_adapter)
        if lora_b_only:
            adapter.freeze_lora_a()
            learning_rate = lora_b_learning_rate(schedule)
        else:
            is_warm_start = initial_adapter is not None
            learning_rate = dp_learning_rate(schedule, plan.preset, continuing=is_warm_start)

        source = plan.provenance(data.dataset, policy)
        identity: tuple[object, ...] = (source, _adapter_digest(initial_adapter), noise_multiplier)
        if lora_b_only:  # a checkpoint with an optimiser for both matrices must not match
            identity += ("lora_B",)
        checkpoint = self._open_checkpoint(f"{name}-private", identity, schedule)
        # The adapter already masks. Trained on placeholders, it would expect them in all prose.
        unscored = PLACEHOLDER if lora_b_only else None
        trainer = DPTrainer(
            adapter, units, schedule, noise_multiplier, learning_rate, checkpoint, unscored
        )
        summary = trainer.train(f"{name}, with DP-SGD", self.progress)

        privacy = {
            "epsilon": epsilon_spent(noise_multiplier, plan.delta, schedule),
            "delta": plan.delta,
            "unit": PRIVACY_UNITS[data.dataset.kind],
            "target_epsilon": plan.epsilon,
            "accountant": "PRV",
            "noise_multiplier": noise_multiplier,
            "clipping_norm": MAX_GRAD_NORM,
            "sample_rate": schedule.sample_rate,
            "steps": schedule.steps,
        }
        return _TrainingResult(adapter, summary, privacy)

    def _open_checkpoint(self, name: str, *identity: object) -> Checkpoint:
        """Return a checkpoint that resumes only with this base model and this `identity`.

        Stored checkpoints are matched by the hash, so the text that goes into it must not change.
        """
        identity_text = stable_repr((self.base.ref, identity))
        digest = hashlib.sha256(identity_text.encode(errors="replace")).hexdigest()
        return Checkpoint(self.checkpoint_folder / f"{name}.checkpoint", digest, self.seal)

    def _save_adapter(
        self,
        result: _TrainingResult,
        folder: Path,
        policy: Policy,
        version: int,
        sources: Sequence[DataProvenance],
        privacy: dict[str, Any] | None,
    ) -> None:
        """Write a PEFT adapter to `folder`, with a manifest that says how it was trained."""
        adapter_config, weights = result.adapter.export()
        files = build_adapter_files(
            adapter_config,
            weights,
            policy,
            self.base.ref,
            {"preset": self.plan.preset, **result.summary},
            version=version,
            sources=[source.as_json() for source in sources],
            privacy=privacy,
        )
        write_adapter(folder, files, self.seal)


def _sample_as_plain_text(document: PrivacyUnit, variant: int) -> list[Conversation]:
    """Return the document's sample with the prompts that the goal `domain` uses."""
    questions = read_asset("phrasings")["documents"]["any"]
    question = questions[variant % len(questions)]
    return [(Turn(question, turn.answer, finished=False),) for *_, turn in document(variant)]


def _adapter_digest(adapter: AdapterFiles | None) -> str | None:
    return adapter.manifest.digest if adapter else None


def _weakest_policy(
    sources: Collection[DataProvenance], initial_adapter: AdapterFiles | None
) -> Policy:
    """Return the policy that promises least, of all that went into a defended adapter."""
    policies = {source.policy for source in sources}
    if initial_adapter:
        policies.add(initial_adapter.manifest.policy)
    if "dp" in policies:
        return "dp"  # it has seen raw values
    if "mask" in policies:
        return "mask"  # it has seen only scrubbed data, but has no formal guarantee
    return "hybrid"
