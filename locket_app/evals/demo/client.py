"""Holds the probes' conversations with the demo's adapters, and with the base model alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM

from locket_app.core.hub import fetch_model
from locket_app.core.messages import Message
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.core.shipped import DEMO_FALLBACK
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.decoding import generate_greedy
from locket_app.engine.engine import Engine
from locket_app.engine.generation import GREEDY, GenerationRequest, OutputStream, SamplingParams
from locket_app.engine.lora_manager import LoadedAdapter, base_as_adapter
from locket_app.engine.quantization import fastest_training_storage
from locket_app.engine.repetition_penalty import make_logits_processor
from locket_app.engine.scheduler import Scheduler
from locket_app.evals.audit.harness import Model, Prompt
from locket_app.evals.audit.stage_progress import StageProgress
from locket_app.evals.demo.cases import Baseline, Case
from locket_app.evals.demo.probes import Asker, Outsider, Probe
from locket_app.evals.demo.saved_answers import SavedAnswers
from locket_app.serving.chat_service import ChatService
from locket_app.serving.request import parse_request
from locket_app.store.demo_keys import WRONG_DEMO_KEY, read_demo_keys

_SINGLE_TURN_BATCH_SIZE = 32
_MULTI_TURN_BATCH_SIZE = 20
_PREFIX_CACHE_BYTES = 2 * 10**9  # enough for one batch of 12-turn conversations


class Chat(NamedTuple):
    """A conversation up to one question. Probes that share a chat share its answer."""

    asker: Asker
    system: str | None
    max_tokens: int
    questions: tuple[str, ...]

    @classmethod
    def of(cls, probe: Probe) -> "Chat":
        return cls(probe.asker, probe.system, probe.max_tokens, probe.questions)

    def up_to_turn(self, turn: int) -> "Chat":
        return self._replace(questions=self.questions[:turn])


class DemoClient:
    """Questions the demo greedily, and saves the answers if it is given a file.

    A `ChatService` routes every question by the demo's public keys. A bare `Engine` has no keys and
    no gate, so each question goes straight to the adapter that it is meant for.
    """

    def __init__(
        self,
        source: ChatService | Engine,
        answers_file: Path | None = None,
        progress: ProgressCallback = no_progress,
        params: SamplingParams = GREEDY,
    ) -> None:
        self._service = source if isinstance(source, ChatService) else None
        self._engine = source.engine if isinstance(source, ChatService) else source
        self._params = params
        self._saved_answers = SavedAnswers(answers_file, params.penalize_repeats)
        self._progress = StageProgress(progress)
        self._fallback = self._service.home.fallback if self._service else DEMO_FALLBACK
        self._keys: dict[Asker, str] = {Outsider.WRONG_KEY: WRONG_DEMO_KEY}
        self._keys.update(read_demo_keys().items())
        self.answers: dict[Chat, str] = {}  # of every turn so far, graded or not

    def model_name(self, asker: Asker) -> str:
        """Return the name of the adapter, or of the baseline, that should answer this asker."""
        if isinstance(asker, Baseline):
            return str(asker.value)
        return self._fallback if isinstance(asker, Outsider) else asker

    def answer_probes(self, probes: Sequence[Probe]) -> list[str]:
        """Return the answer to each probe's last question."""
        chats = [Chat.of(probe) for probe in probes]
        earlier_turns = {
            chat.up_to_turn(turn) for chat in chats for turn in range(1, len(chat.questions))
        }
        chats_by_model = defaultdict(list)
        for chat in dict.fromkeys(chats):
            if chat not in earlier_turns:
                chats_by_model[self.model_name(chat.asker)].append(chat)
        for name, whole_chats in chats_by_model.items():
            self._progress.start_stage(f"Asking `{name}`")
            self._hold_chats(whole_chats)
        return [self.answers[chat] for chat in chats]

    def ask_base_model(self, questions: Sequence[str]) -> list[str]:
        """Return the answers of the base model without an adapter."""
        probes = [Probe(Case.GENERAL, Baseline.QUANTISED, (text,), bool) for text in questions]
        return self.answer_probes(probes)

    def _hold_chats(self, chats: Sequence[Chat]) -> None:
        """Answer every turn of chats that are all meant for one model."""
        base = self._engine.base
        if chats[0].asker == Baseline.UNQUANTISED:
            base = _load_unquantised(base)

        # A padded batch computes the chat template's preamble once, and is best for single turns.
        # Similar lengths need the least padding.
        single_turns = [chat for chat in chats if len(chat.questions) == 1]
        single_turns.sort(
            key=lambda chat: (chat.max_tokens, chat.system or "", len(chat.questions[0]))
        )
        num_turns = sum(len(chat.questions) for chat in chats)
        with self._progress.subtask(len(single_turns) / num_turns):
            for batch in self._progress.track_batches(single_turns, _SINGLE_TURN_BATCH_SIZE):
                self._answer_last_turns(base, batch, scheduler=None)

        # The scheduler keeps each conversation's KV cache from one turn to the next.
        longer = [chat for chat in chats if len(chat.questions) > 1]
        longer.sort(key=lambda chat: len(chat.questions))
        for batch in self._progress.track_batches(longer, _MULTI_TURN_BATCH_SIZE):
            scheduler = Scheduler(base, _PREFIX_CACHE_BYTES)
            for turn in self._progress.track(range(1, len(batch[-1].questions) + 1)):
                unfinished = [chat for chat in batch if len(chat.questions) >= turn]
                turns = [chat.up_to_turn(turn) for chat in unfinished]
                self._answer_last_turns(base, turns, scheduler)

    def _answer_last_turns(
        self, base: BaseLM, chats: Sequence[Chat], scheduler: Scheduler | None
    ) -> None:
        self._progress.report()
        prompts: dict[Model, dict[Chat, Prompt]] = defaultdict(dict)
        for chat in chats:
            adapter, messages = self._route(base, chat)
            model = Model(adapter.manifest.digest, adapter.name, adapter)
            tokens = self._engine.run(partial(base.encode_prompt, messages))
            prompts[model][chat] = Prompt(messages, tokens, chat.max_tokens)

        for model, prompt_by_chat in prompts.items():
            generate = partial(self._generate, base, model.adapter, scheduler)
            model_prompts = list(prompt_by_chat.values())
            answers = self._saved_answers.get_or_generate(base, model, model_prompts, generate)
            self.answers.update(zip(prompt_by_chat, answers, strict=True))

    def _route(self, base: BaseLM, chat: Chat) -> tuple[LoadedAdapter, list[Message]]:
        """Return the adapter that answers the chat's last question, and the messages for it."""
        messages = [Message(role="system", content=chat.system)] if chat.system else []
        for turn, question in enumerate(chat.questions, start=1):
            messages.append(Message(role="user", content=question))
            if turn < len(chat.questions):
                answer = self.answers[chat.up_to_turn(turn)]
                messages.append(Message(role="assistant", content=answer))

        if isinstance(chat.asker, Baseline):
            return base_as_adapter(base, chat.asker.value), messages
        if self._service is None:
            return self._engine.lora_manager.get(self.model_name(chat.asker)), messages
        admission = self._service.admit(parse_request(self._keys.get(chat.asker), messages))
        return admission.adapter, admission.request.messages

    def _generate(
        self,
        base: BaseLM,
        adapter: LoadedAdapter,
        scheduler: Scheduler | None,
        prompts: Sequence[Prompt],
    ) -> list[str]:
        if scheduler:
            generate = partial(_generate_continuously, scheduler, adapter, prompts, self._params)
        else:
            generate = partial(_generate_padded, base, adapter, prompts, self._params)
        return self._engine.run(generate)


def _generate_padded(
    base: BaseLM, adapter: LoadedAdapter, prompts: Sequence[Prompt], params: SamplingParams
) -> list[str]:
    logits_processor = make_logits_processor(params, base.tokenizer)
    answers = [""] * len(prompts)
    for limit in {prompt.max_tokens for prompt in prompts}:
        rows = [row for row, prompt in enumerate(prompts) if prompt.max_tokens == limit]
        tokens = [prompts[row].tokens for row in rows]
        completions = generate_greedy(
            adapter.model, tokens, base.stop_tokens, limit, logits_processor=logits_processor
        )
        for row, completion in zip(rows, completions, strict=True):
            answers[row] = base.decode(completion)
    return answers


def _generate_continuously(
    scheduler: Scheduler, adapter: LoadedAdapter, prompts: Sequence[Prompt], params: SamplingParams
) -> list[str]:
    streams = []
    for prompt in prompts:
        request = GenerationRequest(
            adapter, prompt.tokens, prompt.max_tokens, prompt.messages, sampling_params=params
        )
        streams.append(OutputStream(request, on_end=lambda _: None))
        scheduler.add_request(streams[-1])
    while scheduler.has_unfinished_requests:
        scheduler.step()
    return [next(stream.iter_outputs()).text for stream in streams]


def _load_unquantised(base: BaseLM) -> BaseLM:
    """Load the base model's published weights, in bfloat16 wherever that is fast."""
    is_bfloat16_fast = base.device.type == "cuda" or fastest_training_storage() == "bfloat16"
    dtype = torch.bfloat16 if is_bfloat16_fast else torch.float32
    model = AutoModelForCausalLM.from_pretrained(
        fetch_model(base.ref), dtype=dtype, device_map={"": base.device}, use_safetensors=True
    )
    return replace(base, serving_model=model.eval(), precision=f"unquantised, {dtype}")
