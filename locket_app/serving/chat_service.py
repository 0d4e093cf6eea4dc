"""The one path from a request to an answer. Every front end goes through `ChatService`.

`admit` decides which adapter answers:

1. Look the key up in the key store, and throttle a caller who keeps sending wrong keys.
2. Wait for the caller's turn, and remove every known key from the messages.
3. Run the gate. It runs for every request, with a key or without.
4. Choose the key's adapter only if the key is live and the gate picks that same adapter.
   In every other case, choose the fallback.
5. Write the decision to the access log.

`answer` then streams that adapter's reply. For a retrieval adapter, it first searches the adapter's
store and logs what it found. If the fallback or the log is unavailable, the request is refused.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from locket_app.core.errors import (
    BusyError,
    GpuMemoryError,
    LocketError,
    MissingSecretError,
    TooLongError,
    UnavailableError,
)
from locket_app.core.hub import fetch_model
from locket_app.core.key_format import hash_key
from locket_app.core.messages import Message
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.core.settings import Settings
from locket_app.engine.base_lm import load_base_on
from locket_app.engine.device import DeviceProfile, start_on_best_device
from locket_app.engine.engine import Engine
from locket_app.engine.fair_queue import FairQueue
from locket_app.engine.generation import (
    GREEDY,
    GenerationBackend,
    GenerationRequest,
    OutputStream,
    RequestOutput,
    SamplingParams,
)
from locket_app.engine.hardware import release_openmp_threads
from locket_app.engine.lora_manager import LoadedAdapter
from locket_app.engine.priority import Priority
from locket_app.engine.substitute_fallback import substitute_fallback
from locket_app.gate.feature_cache import FeatureCache
from locket_app.gate.inference import GateOutput, run_gate
from locket_app.gate.key_manager import KeyManager
from locket_app.gate.trainer import GateTrainer
from locket_app.serving.admission_control import AdmissionControl, Client
from locket_app.serving.caller import LOCAL_CALLER, Caller
from locket_app.serving.context_length import choose_context_limits
from locket_app.serving.decision_log import DecisionLog
from locket_app.serving.heap_trimmer import HeapTrimmer
from locket_app.serving.inference_servers import make_server_client
from locket_app.serving.memory_watcher import MemoryWatcher
from locket_app.serving.metrics import Metrics
from locket_app.serving.request import Request, parse_request, require_question, require_token_limit
from locket_app.serving.results import Reply, Route
from locket_app.serving.routing_reason import RoutingReason
from locket_app.store.access_log import log_sources
from locket_app.store.database import transaction
from locket_app.store.demo_adapters import may_open
from locket_app.store.earlier_deletions import finish_earlier_deletions
from locket_app.store.home import open_home
from locket_app.store.keys.key_store import KeyStore, StoredKey
from locket_app.store.keys.throttle import RateLimitError, Throttle
from locket_app.store.manifest import UNTRAINED_READER, read_manifest
from locket_app.store.records.prompt import Source, build_reader_messages
from locket_app.store.withdrawn import awaits_removal

if TYPE_CHECKING:
    from locket_app.serving.retrieval import Retriever
    from locket_app.store.records.corpus import Corpus

logger = logging.getLogger(__name__)

# The only reasons that a caller is told. They arise only with a live key, so they leak nothing.
_NOTICES_FOR_KEY_HOLDER = {
    RoutingReason.ADAPTER_UNAVAILABLE: (
        "The key is right, but its adapter is missing or damaged. The owner must restore it."
    ),
    RoutingReason.SEALING_SECRET_MISSING: (
        "The key is right, but Locket lacks the sealing secret of its adapter. "
        "The owner must check LOCKET_SECRET."
    ),
    RoutingReason.REMOVAL_UNDER_WAY: (
        "The key is right, but its adapter is being trained again without a person. "
        "It answers again when the owner's job is done."
    ),
}


@dataclass(frozen=True)
class Admission:
    """A request that has been routed and logged, with the one adapter that may answer it."""

    request: Request  # with all keys removed from its messages
    route: Route
    adapter: LoadedAdapter
    arrival_time: float = field(repr=False)  # from `time.perf_counter`
    client: Client = field(default_factory=Client)
    corpus: "Corpus | None" = field(default=None, repr=False)  # what a retrieval adapter searches
    # Logs the ids of an answer's sources under the key's name. It is None if nothing is logged.
    log_sources: Callable[[Iterable[str]], None] | None = field(default=None, repr=False)
    # Corrects the log's entry, given the cause of a refusal. It is None if nothing is logged.
    log_refusal: Callable[[str], None] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class PreparedPrompt:
    """The conversation that the model is given, with what a search put into it."""

    messages: list[Message] = field(repr=False)
    sources: tuple[Source, ...] = ()
    search_ms: float | None = None  # None if the adapter has no store
    search_characters: int = 0  # how much the search added to the messages


class ChatService:
    """Routes and answers requests for one home. It is safe to call from many threads."""

    def __init__(
        self,
        settings: Settings,
        progress: ProgressCallback = no_progress,
        backend: GenerationBackend | None = None,
    ) -> None:
        """Load the base model, the fallback and the gate, and retrain the gate if necessary.

        If any of that fails on an accelerator, it runs on the CPU, and `device_notice` says why.
        A `backend` generates in the engine's place. The gate always runs in this process.
        """
        self.settings = settings
        self.home = open_home(settings.home)
        finish_earlier_deletions(self.home)
        # The demo's adapters have public keys, so their names are public too. They are read before
        # the model loads, so that a damaged database is reported without that wait.
        public_keys = KeyStore(self.home.database).list_public()
        self._public_adapter_names = {key.adapter for key in public_keys}

        fetch_model(settings.base, progress)  # first, so that its failure is not blamed on the GPU
        loaded, self.device_notice = start_on_best_device(partial(self._load, progress, backend))
        if self.device_notice:
            progress(self.device_notice, None)
        self.engine, self._feature_cache, self.gate_trainer, self.key_manager = loaded
        self._retriever_lock = threading.Lock()
        self.memory_watcher = MemoryWatcher(self.home, self.engine)
        self._heap_trimmer = HeapTrimmer()
        self._server = None if backend else make_server_client(settings)
        self._context_limits = choose_context_limits(self.engine.base, settings)
        self.queue = FairQueue(
            self._choose_backend(backend),
            settings.batch_size,
            settings.queue_size,
            self._context_limits.running_tokens,
        )
        self.metrics = Metrics(self.queue)
        self.admission_control = AdmissionControl(
            self.engine.active_requests, self.engine.time_share, settings.max_requests
        )
        self._decision_log = DecisionLog(self.key_manager, settings.log_retention_days)

        _, fallback_notice = self._load_fallback()
        if fallback_notice and not self._awaits_removal(self.home.fallback):
            logger.warning("%s `locket secret status` says more.", fallback_notice)
        release_openmp_threads()

        self._browser_throttle = Throttle("keys", free_tries=10, interval=3)
        self._address_throttle = Throttle("keys", free_tries=20, interval=1)

    @property
    def retriever(self) -> "Retriever":
        """It is made on first use, because the search's models need seconds of imports."""
        with self._retriever_lock:
            if self.memory_watcher.retriever is None:
                from locket_app.serving.retrieval import Retriever

                self.memory_watcher.retriever = Retriever(self.engine)
            return self.memory_watcher.retriever

    def route(self, key: str | None, messages: str | Sequence[Message]) -> Route:
        """Decide and log which adapter would answer, and generate nothing."""
        return self.admit(parse_request(key, messages)).route

    def chat(
        self,
        key: str | None,
        messages: str | Sequence[Message],
        max_tokens: int | None = None,
        sampling_params: SamplingParams = GREEDY,
        caller: Caller = LOCAL_CALLER,
    ) -> Generator[Reply, None, None]:
        """Validate and admit a request at once, and return the generator from `answer`."""
        request = parse_request(key, messages)
        require_question(request)
        if max_tokens is not None:
            require_token_limit(max_tokens)
        return self.answer(self.admit(request, caller), (), max_tokens, sampling_params)

    def can_answer(self) -> bool:
        """Check what every answer needs: the fallback, the access log and any inference server."""
        try:
            self._load_fallback()
            with transaction(self.home.database, write=True):
                pass
        except (LocketError, OSError):
            return False
        return self._server is None or self._server.is_ready()

    def identify_client(self, key_value: str | None, caller: Caller) -> Client:
        """Return whose share a request would count against, before anything else is read of it."""
        key = self.key_manager.store.look_up(key_value) if key_value else None
        return self.admission_control.identify(caller, _keep_if_live(key))

    def admit(self, request: Request, caller: Caller = LOCAL_CALLER) -> Admission:
        """Choose the request's adapter, and write the decision to the access log."""
        arrival_time = time.perf_counter()
        key, key_manager = self._look_up_key(request.key, caller)
        live_key = _keep_if_live(key)
        uses_visitor_gate = key_manager is not self.key_manager
        client = self.admission_control.identify(caller, None if uses_visitor_gate else live_key)
        try:
            with self.admission_control.take_turn(client) as pause:
                if request.key and not caller.skip_throttle:
                    home_key = None if uses_visitor_gate else key
                    self._throttle_wrong_keys(caller, home_key, is_accepted=live_key is not None)
                request = self.remove_stored_keys(request, caller, pause)
                return self._decide(request, caller, client, arrival_time)
        except LocketError as error:
            self.metrics.record_failure(error)
            if isinstance(error, BusyError):
                self._decision_log.add_unrouted(None, RoutingReason.BUSY)
            raise

    def _decide(
        self, request: Request, caller: Caller, client: Client, arrival_time: float
    ) -> Admission:
        fallback, fallback_notice = self._load_fallback()
        # The key is looked up again, since it may have ended while the request waited.
        key, key_manager = self._look_up_key(request.key, caller)
        live_key = _keep_if_live(key)
        gate_output = self._run_gate(key_manager, live_key, request.messages[-1]["content"])

        if live_key:
            unlocked_adapter, corpus, reason = self._try_unlock(live_key, gate_output)
        else:
            unlocked_adapter = corpus = None
            reason = _reason_without_live_key(request, key)
        adapter = unlocked_adapter or fallback
        probability = gate_output.probabilities.get(adapter.name, 0.0)
        source_logger = refusal_logger = None
        if not caller.skip_access_log:
            may_fold = client.priority is not Priority.KEY_HOLDER
            refusal_logger = self._decision_log.add(
                key_manager, key, adapter.name, probability, reason, may_fold=may_fold
            )
            key_name = live_key.name if live_key else None
            source_logger = partial(log_sources, self.home.database, key_name, adapter.name)

        visible_names = {adapter.name, fallback.name, *self._public_adapter_names}
        route = Route(
            adapter=adapter.name,
            policy=adapter.manifest.policy,
            unlocked=unlocked_adapter is not None,
            probability=probability,
            probabilities=_visible_probabilities(gate_output, caller, visible_names),
            threshold=self.settings.threshold,
            gate_ms=gate_output.milliseconds,
            gate_cached=gate_output.feature_was_cached,
            visitors_gate=key_manager is not self.key_manager,
            notice=None if unlocked_adapter else _notice_for_caller(reason, fallback_notice),
            key_removed=request.key_was_removed,
            method=adapter.manifest.method,
        )
        return Admission(
            request, route, adapter, arrival_time, client, corpus, source_logger, refusal_logger
        )

    def prepare_prompt(
        self, admission: Admission, history: Sequence[Message] = ()
    ) -> PreparedPrompt:
        """Return the conversation for the model. For a retrieval adapter, search and log first."""
        messages = [*history, *admission.request.messages]
        if admission.corpus is None:
            return PreparedPrompt(messages)
        start_time = time.perf_counter()
        questions = [message["content"] for message in messages if message["role"] == "user"]
        findings = admission.corpus.search(questions)
        search_ms = (time.perf_counter() - start_time) * 1000
        if findings.sources and admission.log_sources:
            admission.log_sources(source.id for source in findings.sources)
        instructed = bool(admission.adapter.manifest.recipe.get(UNTRAINED_READER))
        messages = build_reader_messages(
            messages, findings.text, findings.question, instructed=instructed
        )
        return PreparedPrompt(messages, findings.sources, search_ms, len(findings.text))

    def answer(
        self,
        admission: Admission,
        history: Sequence[Message] = (),
        max_tokens: int | None = None,
        sampling_params: SamplingParams = GREEDY,
    ) -> Generator[Reply, None, None]:
        """Yield the whole reply so far, each time that it grows. Closing the generator cancels it.

        `history` goes before the request's messages. It must have been made with the same key.
        """
        require_question(admission.request)
        is_finished = False
        try:
            with closing(
                self._generate(admission, history, max_tokens, sampling_params)
            ) as replies:
                for reply in replies:
                    if reply.finish:
                        is_finished = True
                        self.metrics.record_answer(reply, admission.arrival_time)
                    yield reply
        except BaseException as error:
            if not is_finished:
                self.metrics.record_failure(error)
            raise

    def _generate(
        self,
        admission: Admission,
        history: Sequence[Message],
        max_tokens: int | None,
        sampling_params: SamplingParams,
    ) -> Generator[Reply, None, None]:
        try:
            with self.engine.active_requests.count(admission.client.priority):
                empty_reply, stream = self._submit(admission, history, max_tokens, sampling_params)
                try:
                    yield empty_reply
                    for output in stream.iter_outputs():
                        admission.adapter.require_not_withdrawn()
                        yield _fill_reply(empty_reply, output, admission.arrival_time)
                finally:
                    self.queue.cancel(stream)  # does nothing to a request that has ended
        except (BusyError, TooLongError) as refusal:
            if admission.log_refusal:
                admission.log_refusal("busy" if isinstance(refusal, BusyError) else "too long")
            raise
        except LocketError:
            raise
        except Exception as error:
            logger.exception("The model failed while answering")
            raise UnavailableError(
                f"The model failed while answering ({type(error).__name__}). Try again; "
                "if it keeps failing, the server's error output says more."
            ) from error

    def _submit(
        self,
        admission: Admission,
        history: Sequence[Message],
        max_tokens: int | None,
        sampling_params: SamplingParams,
    ) -> tuple[Reply, OutputStream]:
        """Build the prompt and queue it. Return the reply without any text, and its stream."""
        client = admission.client
        self.queue.require_capacity(client.name, client.priority)  # before any work is done
        release_openmp_threads()  # this thread may have loaded an adapter or a gate
        max_tokens = max_tokens or self.settings.max_tokens
        with self.admission_control.take_turn(client):
            prepared = self.prepare_prompt(admission, history)
            max_prompt_tokens = self._max_prompt_tokens(max_tokens, prepared)
            prompt = self.engine.build_prompt(prepared.messages, max_prompt_tokens)
        empty_reply = Reply(
            admission.route,
            len(prompt.tokens),
            prompt.dropped_messages,
            sources=prepared.sources,
            search_ms=prepared.search_ms,
        )
        generation_request = GenerationRequest(
            adapter=admission.adapter,
            prompt=prompt.tokens,
            max_tokens=max_tokens,
            # No later turn has the same sources, so their KV cache is not worth keeping.
            messages=[] if prepared.sources else prepared.messages,
            client=client.name,
            cache_salt=hash_key(admission.request.key or ""),
            sampling_params=sampling_params,
            priority=client.priority,
        )
        return empty_reply, self.queue.submit(generation_request)

    def _load(
        self, progress: ProgressCallback, backend: GenerationBackend | None, profile: DeviceProfile
    ) -> tuple[Engine, FeatureCache, GateTrainer, KeyManager]:
        """Load the base model on this device, and make sure that the gate routes correctly there.

        Nothing is kept on `self`, so that a failed attempt leaves nothing on the device.
        """
        settings = self.settings
        home = self.home
        base = load_base_on(settings.base, settings.quantization, progress, home.cache, profile)
        if backend:
            base = replace(base, precision=f"{base.precision} for the gate; {backend.description}")
        engine = Engine(base, home.adapters, settings.conversation_cache_mb * 10**6)
        feature_cache = FeatureCache(engine, home.cache)
        gate_trainer = GateTrainer(engine, feature_cache, lambda: home.fallback, settings.threshold)
        key_manager = KeyManager(home.database, gate_trainer, home.get_owner_key_rules)
        key_manager.ensure_gate(progress)
        return engine, feature_cache, gate_trainer, key_manager

    def remove_stored_keys(
        self, request: Request, caller: Caller, pause: Callable[[], None] | None = None
    ) -> Request:
        """Remove the home's keys from the messages, and the visitor's own too."""
        for manager in (self.key_manager, caller.key_manager):
            if manager:
                request = request.remove_keys_with(
                    partial(manager.store.remove_stored_keys, pause=pause)
                )
        return request

    def _choose_backend(self, backend: GenerationBackend | None) -> Callable[[OutputStream], None]:
        """Return the `start` of the given backend, of an external server, or of the engine."""
        if backend:
            return backend.start
        if self._server:
            return partial(self._server.start, self.engine.base.stop_tokens)
        return self.engine.start

    def _max_prompt_tokens(self, max_output_tokens: int, prepared: PreparedPrompt) -> int:
        """Return the limit for a prompt. Search results come on top of the caller's own text."""
        context_tokens = self._context_limits.prompt_tokens + prepared.search_characters
        max_model_length: int = self.engine.base.config.max_position_embeddings
        return min(context_tokens, max_model_length - max_output_tokens)

    def _load_fallback(self) -> tuple[LoadedAdapter, str | None]:
        """Return the fallback adapter, and a notice if a substitute is used."""
        self.home.activate_staged_adapters()
        return self.home.read_live(self._read_fallback)

    def _read_fallback(self) -> tuple[LoadedAdapter, str | None]:
        name = self.home.fallback
        if not (self.home.adapters / name).exists():
            raise UnavailableError(
                f"The fallback, {name}, is missing, so Locket will not answer. "
                "Restore it, or make one with `locket lock` or `locket train --policy mask`."
            )
        notice = None
        if self._awaits_removal(name):
            substitute, description = self._substitute_fallback
            notice = f"The fallback is being trained again. In its place is {description}."
            return replace(substitute, name=name), notice
        try:
            adapter = self.engine.lora_manager.get(name)
        except MissingSecretError:
            substitute, description = self._substitute_fallback
            adapter = replace(substitute, name=name)
            notice = f"Locket lacks the fallback's sealing secret. In its place is {description}."
        if adapter.manifest.policy == "reveal":
            raise UnavailableError(
                f"The fallback, {adapter.name}, is a revealing adapter, so Locket will not answer. "
                "Choose a defended one with `locket adapters fallback NAME`."
            )
        return adapter, notice

    def _awaits_removal(self, name: str) -> bool:
        return awaits_removal(self.home, name, read_manifest(self.home.adapters / name))

    @cached_property
    def _substitute_fallback(self) -> tuple[LoadedAdapter, str]:
        return substitute_fallback(self.engine.base)

    def _look_up_key(
        self, key_value: str | None, caller: Caller
    ) -> tuple[StoredKey | None, KeyManager]:
        """Return the stored key, whatever its status, and the key manager whose gate decides.

        A visitor who has keys of their own gets their own gate, except for a live key of the home.
        """
        if caller.key_digest and caller.is_owner:
            return self.key_manager.store.look_up_digest(caller.key_digest), self.key_manager
        default_manager = caller.key_manager or self.key_manager
        if not key_value:
            return None, default_manager

        home_key = self.key_manager.store.look_up(key_value)
        is_live = home_key is not None and home_key.status == "live"
        is_demo_key = home_key is not None and bool(home_key.only_content)
        # A visitor cannot revive a demo key that the owner has ended. Every other value must work
        # alike among the visitor's keys, or they could tell a dead key from a wrong one.
        is_ended_demo_key = is_demo_key and not is_live
        if caller.key_manager and not is_ended_demo_key:
            visitor_key = caller.key_manager.store.look_up(key_value)
            if visitor_key:
                return visitor_key, caller.key_manager
        if is_live:
            return home_key, self.key_manager
        return home_key, default_manager

    def _throttle_wrong_keys(
        self, caller: Caller, home_key: StoredKey | None, is_accepted: bool
    ) -> None:
        """Count a rejected key, and raise `RateLimitError` if the caller has sent too many."""
        try:
            self._browser_throttle.check(caller.browser)
            if not is_accepted:
                self._browser_throttle.record_failure(caller.browser)
                # Many people can share an address, so its limit never refuses a live key.
                self._address_throttle.record_failure(caller.address)
        except RateLimitError as refusal:
            if home_key or refusal.is_first_refusal:  # an entry for every guess would flood the log
                key_name = home_key.name if home_key else None
                self._decision_log.add_unrouted(key_name, RoutingReason.THROTTLED)
            raise

    def _run_gate(
        self, key_manager: KeyManager, live_key: StoredKey | None, text: str
    ) -> GateOutput:
        """Run the live gate. If it is missing or fails in any way, return no probabilities."""
        start_time = time.perf_counter()
        digest = live_key.digest if live_key else None
        try:
            network = key_manager.live_gate()
            if network is not None:
                gate_pass = partial(run_gate, network, self._feature_cache, digest, text)
                output = self.engine.run(gate_pass)
                if all(map(math.isfinite, output.probabilities.values())):
                    return output
        except Exception as error:
            logger.warning("The gate failed (%s), so the fallback answers", type(error).__name__)
        milliseconds = (time.perf_counter() - start_time) * 1000
        return GateOutput(probabilities={}, milliseconds=milliseconds, feature_was_cached=False)

    def _try_unlock(
        self, live_key: StoredKey, gate_output: GateOutput
    ) -> tuple[LoadedAdapter | None, "Corpus | None", RoutingReason]:
        """Return the key's adapter and what it may search if every check passes, and the reason."""
        if not gate_output.probabilities:
            return None, None, RoutingReason.GATE_FAILED
        if not gate_output.picks(live_key.adapter, self.settings.threshold):
            return None, None, RoutingReason.GATE_DISAGREED
        try:
            return self.home.read_live(partial(self._open_adapter, live_key))
        except GpuMemoryError:
            raise  # nothing is wrong with the adapter, so the request is refused for now
        except LocketError as error:
            logger.warning("%s", error)
            if isinstance(error, MissingSecretError):
                return None, None, RoutingReason.SEALING_SECRET_MISSING
            return None, None, RoutingReason.ADAPTER_UNAVAILABLE

    def _open_adapter(
        self, live_key: StoredKey
    ) -> tuple[LoadedAdapter | None, "Corpus | None", RoutingReason]:
        if self._awaits_removal(live_key.adapter):
            return None, None, RoutingReason.REMOVAL_UNDER_WAY
        adapter = self.engine.lora_manager.get(live_key.adapter)
        # A public key opens only the demo's weights, and not a replacement under the same name.
        if not may_open(live_key, adapter.manifest.digest):
            return None, None, RoutingReason.PUBLIC_KEY_FOR_PRIVATE_ADAPTER
        folder = self.home.adapters / adapter.name
        corpus = self.retriever.open(folder) if adapter.manifest.retrieval else None
        return adapter, corpus, RoutingReason.KEY_AND_GATE_AGREED


def _keep_if_live(key: StoredKey | None) -> StoredKey | None:
    return key if key and key.status == "live" else None


def _reason_without_live_key(request: Request, key: StoredKey | None) -> RoutingReason:
    """Return the reason for the access log. To the caller, these cases all look the same."""
    if key is None:
        return RoutingReason.WRONG_KEY if request.key else RoutingReason.NO_KEY
    if key.replaced_at:
        return RoutingReason.REPLACED_KEY
    return RoutingReason.REVOKED_KEY if key.status == "revoked" else RoutingReason.EXPIRED_KEY


def _visible_probabilities(
    gate_output: GateOutput, caller: Caller, visible_names: set[str]
) -> dict[str, float]:
    """Leave out the adapters whose names the caller may not see. The owner sees all."""
    return {
        name: probability
        for name, probability in gate_output.probabilities.items()
        if caller.is_owner or name in visible_names
    }


def _notice_for_caller(reason: RoutingReason, fallback_notice: str | None) -> str | None:
    """Return what the caller is told, if anything, when the fallback answers."""
    if reason not in _NOTICES_FOR_KEY_HOLDER:
        return fallback_notice
    what_answers = fallback_notice or "The fallback answers."
    return f"{_NOTICES_FOR_KEY_HOLDER[reason]} {what_answers}"


def _fill_reply(empty_reply: Reply, output: RequestOutput, arrival_time: float) -> Reply:
    """Add the output so far to a reply, with the time to the first token and the decode speed."""
    first_token_ms = None
    tokens_per_second = None
    if output.first_token_time is not None and output.last_token_time is not None:
        first_token_ms = (output.first_token_time - arrival_time) * 1000
        decode_seconds = output.last_token_time - output.first_token_time
        if decode_seconds:
            tokens_per_second = (output.num_tokens - 1) / decode_seconds
    return replace(
        empty_reply,
        text=output.text,
        tokens=output.num_tokens,
        finish=output.finish_reason,
        first_token_ms=first_token_ms,
        tokens_per_second=tokens_per_second,
    )
