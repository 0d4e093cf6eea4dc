"""Trains a LoRA adapter with DP-SGD, through Opacus.

What is sampled and clipped is a whole privacy unit, such as a person with all of their examples.

Only the noisy gradient steers the run. There is no curriculum, calibration, early stopping or
checkpoint selection, because each would spend privacy that the accountant does not know about.
"""

import re
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from opacus.optimizers import DPOptimizer
from opacus.utils.uniform_sampler import UniformWithReplacementSampler
from torch.nn.functional import cross_entropy

from locket_app.core.progress import ProgressCallback, TrainingMetrics, report_training_step
from locket_app.data.sft.sft_dataset import Conversation, PrivacyUnit
from locket_app.training.accountant import MAX_GRAD_NORM, PoissonSchedule
from locket_app.training.checkpoint import Checkpoint
from locket_app.training.tokenization import pack_micro_batches, tokenize_conversation
from locket_app.training.trainable_adapter import TrainableAdapter

_SEED_BITS = 63
_UNITS_PER_REPORT = 64  # a large batch takes minutes, and a report is where a run can be stopped
# Where a CPU generator's `get_state()` holds the Mersenne Twister's 624 words, of 8 bytes each.
_MERSENNE_TWISTER_BYTES = slice(24, 24 + 8 * 624)


def seed_unpredictably(generator: torch.Generator) -> None:
    """Seed a generator from the operating system's random source."""
    generator.manual_seed(secrets.randbits(_SEED_BITS))
    if generator.device.type == "cpu":
        # A CPU generator keeps only 32 bits of its seed, so its whole state is overwritten.
        state = generator.get_state()
        random_bytes = secrets.token_bytes(len(state[_MERSENNE_TWISTER_BYTES]))
        state[_MERSENNE_TWISTER_BYTES] = torch.tensor(list(random_bytes), dtype=torch.uint8)
        generator.set_state(state)


class _UnitResult(NamedTuple):
    loss: float  # the mean over the unit's loss tokens
    tokens: int
    loss_tokens: int


class DPTrainer:
    """Trains an adapter with AdamW on clipped and noised gradients, and a linear decay.

    Text that matches `unscored` is left out of the loss.
    """

    def __init__(
        self,
        adapter: TrainableAdapter,
        units: Sequence[PrivacyUnit],
        schedule: PoissonSchedule,
        noise_multiplier: float,
        learning_rate: float,
        checkpoint: Checkpoint,
        unscored: re.Pattern[str] | None = None,
    ) -> None:
        self._adapter = adapter
        self._units = units
        self._schedule = schedule
        self._learning_rate = learning_rate
        self._checkpoint = checkpoint
        self._unscored = unscored
        self._sampling_generator = torch.Generator()
        self._noise_generator = adapter.base.profile.make_generator()
        self.optimizer = DPOptimizer(
            torch.optim.AdamW(adapter.parameters, learning_rate),
            noise_multiplier=noise_multiplier,
            max_grad_norm=MAX_GRAD_NORM,
            expected_batch_size=schedule.expected_batch,
            generator=self._noise_generator,
            secure_mode=True,  # against attacks on the floating-point form of the noise
        )

    def train(self, run_name: str, progress: ProgressCallback) -> dict[str, Any]:
        """Train or resume, and return a summary for the manifest that reveals no data."""
        total_steps = self._schedule.steps
        step = self._resume()
        while step < total_steps:
            self.optimizer.param_groups[0]["lr"] = self._learning_rate * (1 - step / total_steps)
            results = self._training_step(step, run_name, progress)
            step += 1
            if step == total_steps or self._checkpoint.is_due:
                self._save_checkpoint(step)

            losses = [result.loss for result in results]
            metrics = TrainingMetrics(
                run_name,
                step,
                total_steps,
                loss=sum(losses) / len(losses) if losses else None,
                tokens=sum(result.tokens for result in results),
                loss_tokens=sum(result.loss_tokens for result in results),
            )
            report_training_step(progress, metrics)
        return {
            "optimizer": "DP-AdamW",
            "learning_rate": self._learning_rate,
            "steps": total_steps,
            **self._adapter.lora_hyperparameters,
        }

    def _training_step(
        self, step: int, run_name: str, progress: ProgressCallback
    ) -> list[_UnitResult]:
        """Take one optimiser step on a Poisson-sampled batch, which may be empty."""
        # A known seed would void the guarantee, so each step gets new ones that are never stored.
        seed_unpredictably(self._sampling_generator)
        seed_unpredictably(self._noise_generator)
        (unit_indices,) = UniformWithReplacementSampler(
            num_samples=len(self._units),
            sample_rate=self._schedule.sample_rate,
            generator=self._sampling_generator,
            steps=1,
        )
        results: list[_UnitResult] = []
        for unit_index in unit_indices:
            if results and len(results) % _UNITS_PER_REPORT == 0:
                steps_done = step + len(results) / len(unit_indices)
                progress(f"Training {run_name}", steps_done / self._schedule.steps)
            # With one seed for the batch, a unit's presence would shift the others' dropout.
            torch.manual_seed(secrets.randbits(_SEED_BITS))
            conversations = self._units[unit_index](step)
            results.append(self._adapter.memory.run(partial(self._forward_backward, conversations)))
            self._pass_gradient_to_opacus(finish_step=False)
        # The gradient is zero here, so this adds only the noise. An empty batch gets it too.
        self._pass_gradient_to_opacus(finish_step=True)
        return results

    def _forward_backward(self, conversations: Sequence[Conversation]) -> _UnitResult:
        """Compute the gradient of one unit's mean loss. It can be repeated after a failure."""
        self._adapter.zero_grad()
        base = self._adapter.base
        sequences = []
        for conversation in conversations:
            sequences += tokenize_conversation(base, conversation, self._unscored)
        loss_tokens = sum(sequence.loss_token_count for sequence in sequences)

        total_loss = 0.0
        tokens = 0
        for batch in pack_micro_batches(base, sequences, self._adapter.max_tokens_per_pass()):
            logits = self._adapter.logits(batch)
            loss = cross_entropy(logits, batch.labels, reduction="sum") / loss_tokens
            loss.backward()  # type: ignore[no-untyped-call]
            total_loss += loss.item()
            tokens += batch.token_count
        return _UnitResult(total_loss, tokens, loss_tokens)

    def _pass_gradient_to_opacus(self, *, finish_step: bool) -> None:
        """Have Opacus clip and accumulate the gradient. To finish, it adds noise and steps.

        The gradient comes from a single unit, so it is what Opacus calls a per-sample gradient.
        """
        for parameter in self._adapter.parameters:
            gradient = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            # An overflow would survive the clipping, and show that this unit was sampled.
            finite_gradient = gradient.nan_to_num(nan=0, posinf=0, neginf=0)
            parameter.grad_sample = finite_gradient.unsqueeze(0)
        self.optimizer.signal_skip_step(do_skip=not finish_step)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=True)

    def _save_checkpoint(self, step: int) -> None:
        self._checkpoint.save(
            {
                "weights": self._adapter.copy_weights(),
                "step": step,
                "optimizer": self.optimizer.state_dict(),
            }
        )

    def _resume(self) -> int:
        """Load the checkpoint if there is one, and return the number of steps already taken."""
        state = self._checkpoint.load()
        if state is None:
            return 0
        self._adapter.load_weights(state["weights"])
        self.optimizer.load_state_dict(state["optimizer"])
        return int(state["step"])
