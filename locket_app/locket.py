"""The one way from a request to an answer: key store, gate, access log, engine."""

import logging
import math
import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from locket_app.engine.base import load_base
from locket_app.engine.engine import Engine
from locket_app.engine.library import Adapter
from locket_app.engine.source import Progress, no_progress
from locket_app.errors import LocketError, UnavailableError
from locket_app.gate.gate import GateReading, open_gate
from locket_app.home import open_home
from locket_app.keys.access_log import log_route
from locket_app.keys.store import KeyStore, LiveKey
from locket_app.messages import Message
from locket_app.request import Request, parse_request, require_question, require_token_limit
from locket_app.results import Reply, Route
from locket_app.settings import Settings

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Admission:
    """A request that has been routed and logged, with the one adapter that may answer it."""

    request: Request
    route: Route
    adapter: Adapter
    arrived: float = field(repr=False)


class Locket:
    """Safe to call from many threads."""

    def __init__(self, settings: Settings, progress: Progress = no_progress) -> None:
        self.settings = settings
        self._home = open_home(settings.home)
        self._keys = KeyStore(self._home.database)
        keys = {key.digest: key.adapter for key in self._keys.live_keys()}
        base = load_base(settings.base, settings.quantization, progress)
        self.engine = Engine(base, self._home.adapters)
        self._fallback()
        self._gate = self.engine.run(
            partial(
                open_gate,
                self._home.gate,
                base,
                keys,
                settings.fallback,
                settings.threshold,
                progress,
            )
        )
        self._public_names = self._demo_adapters()

    def route(self, key: str | None, messages: str | Sequence[Message]) -> Route:
        return self.admit(parse_request(key, messages)).route

    def chat(
        self, key: str | None, messages: str | Sequence[Message], max_tokens: int | None = None
    ) -> Generator[Reply, None, None]:
        """Yields the growing answer. The model works only while this is being read."""
        request = parse_request(key, messages)
        require_question(request)
        if max_tokens is not None:
            require_token_limit(max_tokens)
        return self.answer(self.admit(request), max_tokens=max_tokens)

    def admit(self, request: Request) -> Admission:
        arrived = time.perf_counter()
        fallback = self._fallback()
        key = self._keys.look_up(request.key) if request.key else None
        reading = self._read_gate(key, request.messages[-1]["content"])
        opened, reason = (
            self._open(key, reading) if key else (None, "wrong key" if request.key else "no key")
        )
        adapter = opened or fallback
        probability = reading.probabilities.get(adapter.name, 0.0)
        log_route(self._home.database, key.name if key else None, adapter.name, probability, reason)
        visible = {adapter.name, fallback.name, *self._public_names}
        route = Route(
            adapter=adapter.name,
            policy=adapter.manifest.policy,
            unlocked=opened is not None,
            probability=probability,
            probabilities={
                name: each for name, each in reading.probabilities.items() if name in visible
            },
            threshold=self.settings.threshold,
            gate_ms=reading.milliseconds,
            gate_cached=reading.feature_was_cached,
        )
        return Admission(request, route, adapter, arrived)

    def answer(
        self, admission: Admission, history: Sequence[Message] = (), max_tokens: int | None = None
    ) -> Generator[Reply, None, None]:
        """`history` goes before the request's messages. It must come from the same key."""
        base, limit = self.engine.base, max_tokens or self.settings.max_tokens
        try:
            room = min(
                self.settings.context_tokens, base.model.config.max_position_embeddings - limit
            )
            prompt = self.engine.prompt([*history, *admission.request.messages], room)
            reply = Reply(admission.route, dropped_messages=prompt.dropped_messages)
            yield reply
            tokens: list[int] = []
            for token in self.engine.generate(admission.adapter, prompt, limit):
                if token is not None:
                    tokens.append(token)
                    reply = _timed(reply, len(tokens), time.perf_counter() - admission.arrived)
                    # A character can span tokens: hold it back until it is whole.
                    reply = replace(
                        reply, text=base.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
                    )
                yield reply
            yield replace(reply, finish="stop" if tokens[-1] in base.stop_tokens else "length")
        except LocketError:
            raise
        except Exception as error:
            _log.exception("The model failed while answering")
            raise UnavailableError(
                f"The model failed while answering ({type(error).__name__}). Try again; "
                "if it keeps failing, the server's error output says more."
            ) from error

    def _fallback(self) -> Adapter:
        adapter = self.engine.library.get(self.settings.fallback)
        if adapter.manifest.policy == "reveal":
            raise UnavailableError(
                f"The fallback, {adapter.name}, is a revealing adapter, so Locket will not answer. "
                "Set `fallback` in the home's settings.toml to a defended one."
            )
        return adapter

    def _read_gate(self, key: LiveKey | None, text: str) -> GateReading:
        started = time.perf_counter()
        try:
            reading = self.engine.run(lambda: self._gate.read(key.digest if key else None, text))
            if all(map(math.isfinite, reading.probabilities.values())):
                return reading
        except Exception as error:
            _log.warning("The gate failed (%s), so the fallback answers", type(error).__name__)
        return GateReading({}, (time.perf_counter() - started) * 1000, feature_was_cached=False)

    def _open(self, key: LiveKey, reading: GateReading) -> tuple[Adapter | None, str]:
        """The key's adapter if nothing is in doubt, and the reason for the access log."""
        if not reading.probabilities:
            return None, "gate failed"
        if not reading.picks(key.adapter, self.settings.threshold):
            return None, "gate disagreed"
        try:
            adapter = self.engine.library.get(key.adapter)
        except LocketError as error:
            _log.warning("%s", error)
            return None, "adapter unavailable"
        if key.only_content not in (None, adapter.manifest.digest):
            return None, "public key, private adapter"
        return adapter, "key and gate agreed"

    def _demo_adapters(self) -> set[str]:
        """The public keys name these anyway. Other adapters' names are private."""
        return {key.adapter for key in self._keys.live_keys() if key.only_content}


def _timed(reply: Reply, tokens: int, seconds: float) -> Reply:
    if reply.first_token_ms is None:
        return replace(reply, tokens=tokens, first_token_ms=seconds * 1000)
    decoding_seconds = seconds - reply.first_token_ms / 1000
    return replace(reply, tokens=tokens, tokens_per_second=(tokens - 1) / decoding_seconds)
