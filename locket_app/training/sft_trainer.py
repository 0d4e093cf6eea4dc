"""Supervised fine-tuning (SFT) of one LoRA adapter.

One training step goes like this:

1. The curriculum picks a batch of conversations, favouring those that the adapter gets wrong.
2. They are joined into longer chats, tokenised with a loss mask on the answers, and packed as
   prefix trees.
3. An example with a right answer gets the cross-entropy loss. General chat has none, so it gets
   the KL divergence from the base model, which keeps the adapter able to chat.
4. The optimiser takes a step, on a warmup-stable-decay schedule (see `TrainingConfig`).

The adapter is evaluated a few times during the decay, and its best weights are kept. A run that
is killed at any point resumes from its checkpoint, and ends with exactly the same weights.
On an accelerator they can differ by rounding, because micro-batches follow the free memory.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from locket_app.core.progress import ProgressCallback, TrainingMetrics, report_training_step
from locket_app.data.sft.sft_dataset import SFTDataset
from locket_app.engine.hardware import return_freed_memory
from locket_app.training.batching import Example, sample_batch
from locket_app.training.checkpoint import Checkpoint
from locket_app.training.checkpoint_selection import CheckpointScore, score_checkpoint
from locket_app.training.config import StepSettings, TrainingConfig
from locket_app.training.curriculum import Curriculum
from locket_app.training.optimizers import AdamW, Optimizer, WhitenedMuon
from locket_app.training.packing import PackedBatch, TokenizedSequence, pack
from locket_app.training.tokenization import (
    pack_micro_batches,
    split_into_micro_batches,
)
from locket_app.training.trainable_adapter import TrainableAdapter, compute_logits

# Recall cannot end the stable phase before this step, because a few facts are learnt sooner than
# how to follow a conversation.
_MIN_STABLE_STEPS = 45
_CALIBRATION_BATCHES = 8
_FIRST_TOKENS = 2  # how many tokens at the start of a general answer get the extra loss
_MAX_GRADED_TOKENS = 24  # a longer answer is graded as an average stretch of this length
_OVERRUN_MARGIN = 1.1  # an overdue stable phase is expected to last this many times its steps


class _TemplateError(NamedTuple):
    template_index: int
    error: float  # the probability that the adapter would have answered wrongly


class _StepResult(NamedTuple):
    loss: float  # the mean over the loss tokens
    tokens: int  # in the forward passes
    loss_tokens: int
    errors: list[_TemplateError]


class SFTTrainer:
    """Trains `adapter` on `dataset`, in place."""

    def __init__(
        self,
        adapter: TrainableAdapter,
        dataset: SFTDataset,
        config: TrainingConfig,
        checkpoint: Checkpoint,
    ) -> None:
        self._adapter = adapter
        self._base = adapter.base
        self._dataset = dataset
        self._config = config
        self._checkpoint = checkpoint

        # The state of the run, which checkpoints hold.
        self._curriculum = Curriculum(dataset.templates)
        self._step = 0
        self._tokens_seen = 0
        self._stable_steps: int | None = None  # the stable phase's length, once it has ended
        self._scores: list[CheckpointScore] = []
        self._best_weights: dict[str, Tensor] = {}

    def train(self, run_name: str, progress: ProgressCallback) -> dict[str, Any]:
        """Train or resume, load the best weights, and return a summary for the manifest."""
        state = self._checkpoint.load()
        if state and state["finished"]:
            self._load_state(state)
        else:
            # Muon's calibration must see the initial weights, so it comes before the checkpoint.
            optimizer = self._adapter.memory.run(self._create_optimizer)
            if state:
                self._load_state(state)
                optimizer.load_state_dict(state["optimizer"])
            self._training_loop(optimizer, run_name, progress)

        self._adapter.load_weights(self._best_weights)
        return {
            **asdict(self._config),
            **self._adapter.lora_hyperparameters,
            "steps": self._step,
            "tokens": self._tokens_seen,
            "kept": asdict(self._best_score()),
        }

    def _training_loop(
        self, optimizer: Optimizer, run_name: str, progress: ProgressCallback
    ) -> None:
        while not self._is_finished():
            result = self._training_step(optimizer)
            if self._stable_steps is None and self._should_start_decay():
                self._stable_steps = self._step
            if self._should_evaluate():
                self._evaluate()
            if self._is_finished() or self._checkpoint.is_due:
                self._save_checkpoint(optimizer)

            metrics = TrainingMetrics(
                run_name,
                self._step,
                total_steps=self._estimate_total_steps(),
                loss=result.loss,
                tokens=result.tokens,
                loss_tokens=result.loss_tokens,
                recall=self._curriculum.recall,
            )
            try:
                report_training_step(progress, metrics)
            except BaseException:  # the callback raises to stop the run
                self._save_checkpoint(optimizer)
                raise

    # One training step

    def _training_step(self, optimizer: Optimizer) -> _StepResult:
        """Sample a batch, accumulate its gradient over micro-batches, and update the weights."""
        settings = self._config.step_settings(
            self._step, self._stable_steps, reveals=self._dataset.reveals
        )
        examples = sample_batch(
            self._base, self._curriculum, self._config, self._step, settings.general_chat_boost
        )
        result = self._adapter.memory.run(partial(self._accumulate_gradient, examples, settings))
        for template_index, error in result.errors:
            self._curriculum.record_error(template_index, error)
        optimizer.step(settings.learning_rate)
        self._step += 1
        self._tokens_seen += result.tokens
        return result

    def _accumulate_gradient(
        self, examples: Sequence[Example], settings: StepSettings
    ) -> _StepResult:
        """Compute the gradient of a batch. It can be repeated after running out of memory."""
        self._adapter.zero_grad()
        torch.manual_seed(self._config.seed + self._step)  # a resumed run gets the same dropout
        sequences = [example.sequence for example in examples]
        loss_tokens = sum(sequence.loss_token_count for sequence in sequences)

        total_loss = 0.0
        tokens = 0
        errors: list[_TemplateError] = []
        max_tokens = self._adapter.max_tokens_per_pass()
        for indices in split_into_micro_batches(self._base, sequences, max_tokens):
            micro_batch = [examples[index] for index in indices]
            batch = pack([example.sequence for example in micro_batch], self._base.device)
            token_losses, batch_errors = self._compute_token_losses(micro_batch, batch, settings)
            loss = token_losses.sum() / loss_tokens
            loss.backward()  # type: ignore[no-untyped-call]
            total_loss += loss.item()
            tokens += batch.token_count
            errors += batch_errors
        return _StepResult(total_loss, tokens, loss_tokens, errors)

    def _compute_token_losses(
        self, examples: Sequence[Example], batch: PackedBatch, settings: StepSettings
    ) -> tuple[Tensor, list[_TemplateError]]:
        """Return the loss of each label in `batch`, and how well the adapter answered.

        `batch` is `examples` packed.
        """
        logits = self._adapter.logits(batch)  # [labels, vocabulary]
        losses = cross_entropy(logits, batch.labels, reduction="none")  # [labels]
        errors = self._grade_answers(examples, batch, losses.detach())

        teacher_sequences = {
            index: example.teacher_sequence
            for index, example in enumerate(examples)
            if example.teacher_sequence
        }
        if teacher_sequences:
            is_general = torch.isin(
                batch.sequence_indices, batch.sequence_indices.new_tensor(list(teacher_sequences))
            )
            kl_losses = self._kl_from_base_model(
                list(teacher_sequences.values()), logits[is_general]
            )
            # An answer's first tokens decide between answering and declining, so they also keep
            # a weighted cross-entropy loss.
            is_first_token = (
                _positions_in_answer(batch.sequence_indices[is_general]) < _FIRST_TOKENS
            )
            cross_entropy_weights = settings.first_tokens_weight * is_first_token
            losses[is_general] = kl_losses + cross_entropy_weights * losses[is_general]
        return losses, errors

    def _grade_answers(
        self, examples: Sequence[Example], batch: PackedBatch, token_losses: Tensor
    ) -> list[_TemplateError]:
        """Return how likely the adapter was to get each answer wrong."""
        answer_losses = token_losses.new_zeros(len(examples))
        answer_losses.index_add_(0, batch.sequence_indices, token_losses)
        errors = []
        for example, answer_loss in zip(examples, answer_losses.tolist(), strict=True):
            if example.template_index is None or example.teacher_sequence:
                continue
            graded_fraction = min(1, _MAX_GRADED_TOKENS / example.sequence.loss_token_count)
            probability_correct = math.exp(-graded_fraction * answer_loss)
            errors.append(_TemplateError(example.template_index, 1 - probability_correct))
        return errors

    def _kl_from_base_model(
        self, sequences: Sequence[TokenizedSequence], adapter_logits: Tensor
    ) -> Tensor:
        """Return KL(base model || adapter) at each label of the sequences.

        Unlike cross-entropy, this loss has no gradient once the two models agree.
        """
        batch = pack(sequences, self._base.device)
        with torch.no_grad():
            base_logits = compute_logits(self._base, self._base.model, batch, batch.label_nodes)
            base_log_probs = base_logits.log_softmax(dim=-1)
            del base_logits  # [labels, vocabulary] is large
        adapter_log_probs = adapter_logits.log_softmax(dim=-1)
        terms = kl_div(adapter_log_probs, base_log_probs, log_target=True, reduction="none")
        return terms.sum(dim=-1)

    # The optimiser

    def _create_optimizer(self) -> Optimizer:
        if self._config.optimizer == "AdamW":
            return AdamW(self._adapter.parameters)
        return WhitenedMuon(self._adapter.peft_model, self._run_calibration_batches)

    def _run_calibration_batches(self) -> None:
        """Run a few forward passes, in which whitened Muon measures each layer's activations."""
        # A new curriculum gives the same batches every time, so a resumed run measures the same.
        curriculum = Curriculum(self._dataset.templates)
        for step in range(_CALIBRATION_BATCHES):
            return_freed_memory()  # generation and these passes leave holes that steps cannot use
            examples = sample_batch(self._base, curriculum, self._config, step)
            sequences = [example.sequence for example in examples]
            max_tokens = self._adapter.max_tokens_per_pass()
            for batch in pack_micro_batches(self._base, sequences, max_tokens):
                # The logits are not used, so the output head runs on a single node.
                compute_logits(self._base, self._adapter.peft_model, batch, batch.label_nodes[:1])

    # The schedule

    def _should_start_decay(self) -> bool:
        if self._step >= self._config.hold_steps:
            return True
        target_recall = self._config.enough_recall
        recall = self._curriculum.recall
        if not target_recall or recall is None:
            return False
        return self._step >= _MIN_STABLE_STEPS and recall >= target_recall

    def _is_finished(self) -> bool:
        if self._stable_steps is None:
            return False
        return self._step >= self._config.total_steps(self._stable_steps)

    def _estimate_total_steps(self) -> int:
        """Return the length of the run, which is a guess until the stable phase has ended."""
        config = self._config
        if self._stable_steps is not None:
            return config.total_steps(self._stable_steps)
        planned_steps = config.expected_hold or config.hold_steps
        likely_steps = max(planned_steps, math.ceil(_OVERRUN_MARGIN * self._step))
        return config.total_steps(min(likely_steps, config.hold_steps))

    # Keeping the best weights

    def _should_evaluate(self) -> bool:
        if self._stable_steps is None:
            return False
        decay_steps = self._config.decay_steps(self._stable_steps)
        fractions = self._config.evaluation_points
        evaluation_steps = [math.ceil(fraction * decay_steps) for fraction in fractions]
        return self._step - self._stable_steps in evaluation_steps

    def _evaluate(self) -> None:
        """Score the current weights, and keep a copy if they are the best so far."""
        score = score_checkpoint(self._adapter, self._dataset, self._step)
        self._scores.append(score)
        if self._best_score() is score:
            self._best_weights = self._adapter.copy_weights()

    def _best_score(self) -> CheckpointScore:
        """Return the score with the lowest cost. The latest wins a tie."""
        latest_first = reversed(self._scores)
        return min(latest_first, key=lambda score: score.cost(reveals=self._dataset.reveals))

    # Checkpoints. Their keys are a stored format.

    def _save_checkpoint(self, optimizer: Optimizer) -> None:
        self._checkpoint.save(
            {
                "finished": self._is_finished(),
                "counts": (self._step, self._tokens_seen, self._stable_steps),
                "weights": self._adapter.copy_weights(),
                "optimizer": optimizer.state_dict(),
                "curriculum": self._curriculum.state_dict(),
                "scores": [asdict(score) for score in self._scores],
                "best_weights": self._best_weights,
            }
        )

    def _load_state(self, state: dict[str, Any]) -> None:
        """Restore everything in a checkpoint but the optimiser's state."""
        self._adapter.load_weights(state["weights"])
        self._curriculum.load_state_dict(state["curriculum"])
        self._step, self._tokens_seen, self._stable_steps = state["counts"]
        self._scores = [CheckpointScore(**fields) for fields in state["scores"]]
        self._best_weights = state["best_weights"]


def _positions_in_answer(sequence_indices: Tensor) -> Tensor:
    """Return each label's position among its sequence's labels: [4, 4, 7] gives [0, 1, 0]."""
    label_indices = torch.arange(len(sequence_indices)).to(sequence_indices)
    first_label_indices = torch.searchsorted(sequence_indices, sequence_indices)
    return label_indices - first_label_indices
