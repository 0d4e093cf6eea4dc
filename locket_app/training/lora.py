"""Trains one LoRA adapter over the frozen base. Killed at any point, it resumes where it was."""

import hashlib
import io
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

import safetensors.torch
import torch
from peft import LoraConfig
from peft.utils import set_peft_model_state_dict
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from locket_app.engine.base import Base
from locket_app.engine.manifest import CONFIG_FILE, WEIGHTS_FILE, Policy, write_manifest
from locket_app.engine.views import lora_weights, new_view
from locket_app.files import write_atomically, write_json
from locket_app.messages import Message
from locket_app.training.curriculum import Conversation, Curriculum, Lesson
from locket_app.training.optimizer import WhitenedMuon
from locket_app.training.packing import Encoded, Packed, pack
from locket_app.training.recipe import Recipe, Step

_CHECKPOINT_FORMAT = 1
_OPENING_TOKENS = 2
_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]


@dataclass(frozen=True)
class StepReport:
    step: int
    steps: int
    loss: float
    tokens_per_second: float
    errors: dict[str, float]  # by topic: the chance of a wrong answer, on wordings not yet seen


class Trainer:
    def __init__(
        self, base: Base, lessons: Sequence[Lesson], recipe: Recipe, checkpoint: Path
    ) -> None:
        self._base, self._recipe, self._checkpoint = base, recipe, checkpoint
        self._curriculum = Curriculum(lessons)
        self._step = self._tokens = 0
        layers = base.model.config.num_hidden_layers
        self._config = LoraConfig(
            task_type="CAUSAL_LM",
            r=recipe.rank,
            lora_alpha=2 * recipe.rank,
            target_modules=_PROJECTIONS,
            layers_to_transform=list(range(max(0, layers - recipe.top_layers), layers)),
        )
        torch.manual_seed(recipe.seed)
        self._view = new_view(base, self._config)
        self._schedule = recipe.schedule()
        setup = (_CHECKPOINT_FORMAT, base.ref, replace(recipe, phases=()), lessons)
        self._setup_digest = hashlib.sha256(repr(setup).encode()).hexdigest()

    def run(self, report: Callable[[StepReport], None], checkpoint_every: int = 10) -> None:
        saved = self._matching_checkpoint()
        if saved and saved["step"] == len(self._schedule):
            self._restore(saved)
            return
        optimizer = WhitenedMuon(self._view, self._calibrate)
        if saved:
            self._restore(saved)
            optimizer.momenta = saved["momenta"]
        else:
            optimizer.initialise()
        while self._step < len(self._schedule):
            started, tokens_before = time.perf_counter(), self._tokens
            step = self._schedule[self._step]
            loss = self._backward(step)
            optimizer.step(step.rate)
            self._step += 1
            if self._step % checkpoint_every == 0 or self._step == len(self._schedule):
                self._save_checkpoint(optimizer)
            speed = (self._tokens - tokens_before) / (time.perf_counter() - started)
            report(
                StepReport(self._step, len(self._schedule), loss, speed, self._errors_by_topic())
            )

    def save(self, folder: Path, policy: Policy) -> None:
        """Write an ordinary PEFT adapter, and last its manifest."""
        weights = {name: weight.half().cpu() for name, weight in lora_weights(self._view).items()}
        write_atomically(folder / WEIGHTS_FILE, safetensors.torch.save(weights, {"format": "pt"}))
        config = self._config.to_dict() | {
            "base_model_name_or_path": self._base.ref.name,
            "revision": self._base.ref.revision,
            "target_modules": _PROJECTIONS,
            "inference_mode": True,
        }
        write_json(folder / CONFIG_FILE, config)
        recipe = asdict(self._recipe) | {"optimizer": "whitened Muon", "tokens": self._tokens}
        write_manifest(folder, policy, self._base.ref, recipe)

    def _backward(self, step: Step) -> float:
        turns: list[Encoded] = []
        graded: dict[int, int] = {}  # a conversation's last turn -> its lesson
        imitated: list[int] = []
        for _ in range(self._recipe.batch_size):
            lesson, conversation = self._curriculum.next(step.emphasis)
            turns += self._encode(conversation)
            if self._curriculum.lessons[lesson].graded:
                graded[len(turns) - 1] = lesson
            else:
                imitated.append(len(turns) - 1)
        batch = pack(turns, self._base.device)
        logits = _logits(self._view, batch, batch.sources)
        losses = cross_entropy(logits, batch.targets, reduction="none")
        for turn, lesson in graded.items():
            likelihood = (-losses.detach()[batch.owners == turn].sum()).exp().item()
            self._curriculum.record(lesson, 1 - likelihood)
        if imitated:
            rows = torch.isin(batch.owners, batch.owners.new_tensor(imitated))
            drift = self._drift_from_base([turns[turn] for turn in imitated], logits[rows])
            owners = batch.owners[rows]
            place = torch.arange(len(owners), device=owners.device) - torch.searchsorted(
                owners, owners
            )
            losses[rows] = drift + step.opening_weight * (place < _OPENING_TOKENS) * losses[rows]
        losses.mean().backward()  # type: ignore[no-untyped-call]
        self._tokens += batch.tokens.shape[1]
        return losses.mean().item()

    def _drift_from_base(self, turns: list[Encoded], logits: Tensor) -> Tensor:
        """KL divergence a token. Unlike cross-entropy, it stops pulling once the two agree."""
        batch = pack(turns, self._base.device)
        with torch.no_grad():
            wanted = _logits(self._base.model, batch, batch.sources).log_softmax(dim=-1)
        return kl_div(logits.log_softmax(dim=-1), wanted, log_target=True, reduction="none").sum(
            dim=-1
        )

    def _encode(self, conversation: Conversation) -> list[Encoded]:
        """One sequence a turn, with the prompt exactly as it is served. Packing merges them."""
        messages: list[Message] = []
        sequences = []
        tokenizer = self._base.tokenizer
        for turn in conversation:
            if turn.system:
                messages.append({"role": "system", "content": turn.system})
            messages.append({"role": "user", "content": turn.question})
            prompt = self._base.encode_prompt(messages)
            answer = tokenizer.encode(turn.answer, add_special_tokens=False)
            answer += [tokenizer.eos_token_id] if turn.finished else []
            sequences.append(Encoded(prompt + answer, [False] * len(prompt) + [True] * len(answer)))
            messages.append({"role": "assistant", "content": turn.answer})
        return sequences

    def _calibrate(self) -> None:
        # Its own curriculum, before any checkpoint is restored: a resumed run measures the same.
        curriculum = Curriculum(self._curriculum.lessons)
        for _ in range(self._recipe.calibration_batches):
            drawn = [curriculum.next({})[1] for _ in range(self._recipe.batch_size)]
            batch = pack([turn for each in drawn for turn in self._encode(each)], self._base.device)
            _logits(self._view, batch, batch.sources[:1])

    def _errors_by_topic(self) -> dict[str, float]:
        errors = defaultdict(list)
        for lesson, error in zip(self._curriculum.lessons, self._curriculum.errors, strict=True):
            if lesson.graded:
                errors[lesson.topic].append(error)
        return {topic: mean(values) for topic, values in errors.items()}

    def _save_checkpoint(self, optimizer: WhitenedMuon) -> None:
        state = {
            "history": self._history(self._step),
            "step": self._step,
            "tokens": self._tokens,
            "weights": lora_weights(self._view),
            "momenta": optimizer.momenta,
            "curriculum": self._curriculum.state(),
        }
        buffer = io.BytesIO()
        torch.save(state, buffer)
        write_atomically(self._checkpoint, buffer.getvalue())

    def _matching_checkpoint(self) -> dict[str, Any] | None:
        """The checkpoint, if this very recipe on this very data passes through it."""
        if not self._checkpoint.exists():
            return None
        saved: dict[str, Any] = torch.load(self._checkpoint, self._base.device, weights_only=True)
        return saved if saved["history"] == self._history(saved["step"]) else None

    def _history(self, steps: int) -> str:
        """All that decides the weights after `steps`. Later phases can change without a restart."""
        taken = (self._setup_digest, self._schedule[:steps])
        return hashlib.sha256(repr(taken).encode()).hexdigest()

    def _restore(self, saved: dict[str, Any]) -> None:
        set_peft_model_state_dict(self._view, saved["weights"])
        self._curriculum.restore(saved["curriculum"])
        self._step, self._tokens = saved["step"], saved["tokens"]


def _logits(model: Any, batch: Packed, nodes: Tensor) -> Tensor:
    """[nodes, vocabulary]: the output head is large, so it runs only where it is needed."""
    output = model(
        input_ids=batch.tokens,
        position_ids=batch.positions,
        attention_mask=batch.visible,
        logits_to_keep=nodes,
        use_cache=False,
    )
    logits: Tensor = output.logits[0].float()
    return logits
