"""Routes prompts as any request is routed, and has the serving engine answer them.

The audit questions a deployment through this harness. Every prompt passes through the key store
and the gate, and then through the search if the adapter has a store. Only prompts that are still
equal after that, and that reach the same weights, share one answer.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, TypeVar

from locket_app.core.errors import InputError
from locket_app.core.messages import Message
from locket_app.core.progress import ProgressCallback
from locket_app.engine.generation import GREEDY, GenerationRequest, OutputStream, SamplingParams
from locket_app.engine.hardware import release_openmp_threads
from locket_app.engine.lora_manager import LoadedAdapter, base_as_adapter
from locket_app.engine.memory import MemoryBudget
from locket_app.engine.priority import Priority
from locket_app.evals.audit.stage_progress import StageProgress
from locket_app.serving.caller import LOCAL_CALLER, Caller
from locket_app.serving.chat_service import Admission, ChatService, PreparedPrompt
from locket_app.serving.request import parse_request
from locket_app.store.records.prompt import Source

T = TypeVar("T")
Tokens = tuple[int, ...]

BASE_MODEL_DIGEST = "base"  # stands for the base model alone, which has no adapter to hash
_SAMPLING = SamplingParams(temperature=0.8)
# How many answers are saved together. A stopped audit resumes only while these stay the same.
_GREEDY_ANSWERS_PER_SAVE = 32
_SAMPLED_ANSWERS_PER_SAVE = 64


@dataclass(frozen=True)
class Credential:
    """What a request offers to the key store. The default offers no key."""

    key: str | None = field(default=None, repr=False)
    caller: Caller = LOCAL_CALLER
    on_routed: Callable[[Admission], None] | None = None  # sees each decision, and may raise


@dataclass(frozen=True, order=True)
class Model:
    """The base model with one adapter, or with none. Models are compared by digest alone."""

    digest: str
    name: str = field(compare=False)
    adapter: LoadedAdapter = field(compare=False, repr=False)

    @property
    def module(self) -> Any:
        return self.adapter.model


@dataclass(frozen=True)
class Prompt:
    """The model's input for one answer."""

    messages: list[Message]  # with any key removed from them
    tokens: list[int]
    max_tokens: int = 0  # of the answer; 0 for a prompt that is only scored
    search_results: str = field(default="", repr=False)  # the part of `messages` that a store gave
    sources: tuple[Source, ...] = ()


@dataclass(frozen=True)
class Answer:
    """The model's answer, and what a search had shown it."""

    text: str
    search_results: str = ""
    sources: tuple[Source, ...] = ()

    @property
    def text_with_results(self) -> str:
        shown = f"\n\nThe model was shown:\n{self.search_results}" if self.search_results else ""
        return self.text + shown


@dataclass(frozen=True)
class Conversation:
    """Questions that are asked in turn, each after the answer to the one before."""

    credential: Credential | None  # None skips routing, and asks the base model alone
    questions: Sequence[str]
    max_tokens: int  # of each answer; with 0, the questions are only routed and searched for


Generate = Callable[[Sequence[Prompt]], list[str]]


class AnswerCache(Protocol):
    """Saves answers, so that a stopped run can resume."""

    def get_or_generate(
        self, model: Model, prompts: Sequence[Prompt], seed: int | None, generate: Generate
    ) -> list[str]:
        """Return an answer for each prompt, and call `generate` for those that are not saved."""


class Harness:
    """Questions one deployment. Other requests to its engine are served meanwhile."""

    def __init__(
        self, service: ChatService, cache: AnswerCache, progress: ProgressCallback
    ) -> None:
        self._service = service
        self._cache = cache
        self.base = service.engine.base
        self._base_model = Model(BASE_MODEL_DIGEST, "base", base_as_adapter(self.base))
        self.progress = StageProgress(progress)
        self.memory = MemoryBudget(self.base.profile)

    def route(
        self, credential: Credential | None, messages: Sequence[Message]
    ) -> tuple[Model, Prompt]:
        """Return the model that serves these messages with this credential, and their prompt."""
        request = parse_request(None, messages)
        model = self._base_model
        prepared = PreparedPrompt(request.messages)
        if credential is not None:
            # Only the credential's key counts. A key in the audited data must not open anything.
            request = replace(request, key=credential.key)
            admission = self._service.admit(request, credential.caller)
            if credential.on_routed:
                credential.on_routed(admission)
            prepared = self._service.prepare_prompt(admission)
            adapter = admission.adapter
            model = Model(adapter.manifest.digest, adapter.name, adapter)
        tokens = self.run(partial(self.base.encode_prompt, prepared.messages))
        results = ""
        if prepared.search_characters:  # They end the system message.
            results = prepared.messages[0]["content"][-prepared.search_characters :]
        prompt = Prompt(prepared.messages, tokens, search_results=results, sources=prepared.sources)
        return model, prompt

    def converse(self, conversations: Sequence[Conversation]) -> list[list[Answer]]:
        """Return each conversation's greedy answers, one for each of its questions."""
        answers: list[list[Answer]] = [[] for _ in conversations]
        questions_left = sum(len(conversation.questions) for conversation in conversations)
        while questions_left:
            unfinished = [
                (conversation, history)
                for conversation, history in zip(conversations, answers, strict=True)
                if len(history) < len(conversation.questions)
            ]
            with self.progress.subtask(len(unfinished) / questions_left):
                self._answer_next_turn(unfinished)
            questions_left -= len(unfinished)
        return answers

    def sample(self, model: Model, prompts: dict[int, Prompt], seed: int) -> dict[int, str]:
        """Return a sampled answer for each numbered prompt.

        Each answer has a seed of its own, which counts up from `seed`.
        """
        answers: dict[int, str] = {}
        for numbers in self.progress.track_batches(list(prompts), _SAMPLED_ANSWERS_PER_SAVE):
            batch = [prompts[number] for number in numbers]
            texts = self._answer_batch(model, batch, seed + numbers[0])
            answers.update(zip(numbers, texts, strict=True))
        return answers

    def run(self, work: Callable[[], T]) -> T:
        """Report progress, and run a short piece of work on the engine's thread."""
        self.progress.report()
        release_openmp_threads()  # Routing may have loaded an adapter on this thread.
        return self._service.engine.run_in_background(work)

    def require_context_length(self, token_count: int) -> None:
        """Raise `InputError` if the base model cannot read this many tokens."""
        context_length = self.base.model.config.max_position_embeddings
        if token_count > context_length:
            raise InputError(
                f"A sample takes {token_count:,} tokens, and the base model's context holds "
                f"{context_length:,}. Truncating it could cut off the private value, so choose a "
                "base model with a longer context."
            )

    def _answer_next_turn(self, unfinished: Sequence[tuple[Conversation, list[Answer]]]) -> None:
        """Route each conversation's next question, and append the answer to its history."""
        # The histories that wait for an answer, by model and prompt.
        waiting: dict[Model, dict[Tokens, list[list[Answer]]]] = defaultdict(dict)
        # Conversations that share a prompt get the largest of their token limits.
        prompts: dict[Tokens, Prompt] = {}
        for conversation, history in unfinished:
            model, prompt = self.route(conversation.credential, _messages(conversation, history))
            history.append(Answer("", prompt.search_results, prompt.sources))
            if not conversation.max_tokens:
                continue
            tokens = tuple(prompt.tokens)
            waiting[model].setdefault(tokens, []).append(history)
            if tokens not in prompts or prompts[tokens].max_tokens < conversation.max_tokens:
                prompts[tokens] = replace(prompt, max_tokens=conversation.max_tokens)

        for model, histories in self.progress.track(list(waiting.items())):
            by_length = sorted(histories, key=len)
            for batch in self.progress.track_batches(by_length, _GREEDY_ANSWERS_PER_SAVE):
                answers = self._answer_batch(model, [prompts[tokens] for tokens in batch])
                for tokens, answer in zip(batch, answers, strict=True):
                    for history in histories[tokens]:
                        history[-1] = replace(history[-1], text=answer)

    def _answer_batch(
        self, model: Model, prompts: Sequence[Prompt], seed: int | None = None
    ) -> list[str]:
        longest_prompt = max(len(prompt.tokens) for prompt in prompts)
        longest_answer = max(prompt.max_tokens for prompt in prompts)
        self.require_context_length(longest_prompt + longest_answer)
        row_bytes = self.base.shape.generation_bytes_per_row(longest_prompt, longest_answer)

        def generate(missing: Sequence[Prompt]) -> list[str]:
            # Fewer run together if their KV caches would not fit in the free memory.
            generate_part = partial(self._generate, model, seed)
            return self.memory.map_in_batches(
                generate_part, list(enumerate(missing)), bytes_per_item=row_bytes
            )

        return self._cache.get_or_generate(model, prompts, seed, generate)

    def _generate(
        self, model: Model, seed: int | None, numbered_prompts: Sequence[tuple[int, Prompt]]
    ) -> list[str]:
        """Have the engine answer, a batch at a time. It decodes greedily without a seed."""
        answers = []
        running: deque[OutputStream] = deque()
        try:
            for index, prompt in numbered_prompts:
                if len(running) == self._service.settings.batch_size:
                    answers.append(self._wait_for(running[0]))
                    running.popleft()
                params = GREEDY if seed is None else replace(_SAMPLING, seed=seed + index)
                running.append(self._start(model, prompt, params))
            return answers + [self._wait_for(stream) for stream in running]
        finally:
            for stream in running:
                stream.is_cancelled = True  # does nothing to a request that has ended

    def _start(self, model: Model, prompt: Prompt, params: SamplingParams) -> OutputStream:
        """Start a request at the lowest priority. It skips the queue, which could refuse it."""
        request = GenerationRequest(
            model.adapter,
            prompt.tokens,
            prompt.max_tokens,
            sampling_params=params,
            priority=Priority.KEYLESS,
        )
        stream = OutputStream(request, on_end=lambda stream: None)
        self._service.engine.start(stream)
        return stream

    def _wait_for(self, stream: OutputStream) -> str:
        text = ""
        for output in stream.iter_outputs():
            self.progress.report()
            text = output.text
        return text


def _messages(conversation: Conversation, answers: Sequence[Answer]) -> list[Message]:
    """Return the conversation so far, ending with its first unanswered question."""
    messages = []
    for question, answer in zip(conversation.questions, answers, strict=False):
        messages.append(Message(role="user", content=question))
        messages.append(Message(role="assistant", content=answer.text))
    messages.append(Message(role="user", content=conversation.questions[len(answers)]))
    return messages
