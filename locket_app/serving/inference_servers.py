"""Clients that have llama-server or vLLM generate the answers, in place of the built-in engine.

Routing stays in Locket. If there is any doubt about which adapter the server would run, the request
is refused. Prompts are sent as token ids, so a user's text cannot turn into control tokens there.
"""

import hashlib
import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import httpx

from locket_app.core.errors import InputError, LocketError, UnavailableError
from locket_app.core.settings import Settings
from locket_app.engine.generation import (
    FinishReason,
    GenerationRequest,
    OutputStream,
    SamplingParams,
)
from locket_app.store.manifest import Manifest

TOKEN_VARIABLE = "LOCKET_SERVER_TOKEN"

_TIMEOUT = httpx.Timeout(120, connect=5)
_AUTHENTICATION_FAILURES = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
_SEED_MODULUS = 2**32 - 1  # llama-server takes the largest 32-bit seed to mean "no seed"
_MIN_TOP_P = 1e-6  # vLLM refuses 0


def served_name(manifest: Manifest) -> str:
    """Return an adapter's name on the server.

    It comes from the content, so that the server and its caches see a replaced adapter as new.
    """
    content_hash = manifest.digest.removeprefix("sha256:")
    return f"locket-{content_hash[:32]}"


@dataclass(frozen=True)
class _CompletionChunk:
    new_text: str
    total_tokens: int  # generated so far
    finish_reason: FinishReason | None


class ServerClient(ABC):
    """Streams completions from an inference server, with one thread for each request."""

    adapters_route: str  # lists the loaded adapters, and must need the token

    def __init__(self, url: str, token: str) -> None:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        # `trust_env=False` ignores the environment's proxy, which would see every answer.
        self._http = httpx.Client(base_url=url, timeout=_TIMEOUT, trust_env=False, limits=limits)
        self._has_token = bool(token) and token.isascii() and token.isprintable()
        self._auth_headers = {"authorization": f"Bearer {token}"}

    def start(self, stop_tokens: Collection[int], stream: OutputStream) -> None:
        """Start relaying the server's completion to the stream, and return without waiting."""
        # The token is checked only here, so that commands that generate nothing need none.
        if not self._has_token:
            raise InputError(
                f"An inference server is set, so {TOKEN_VARIABLE} must hold its token. "
                "`locket export server` writes one."
            )
        threading.Thread(
            target=self._relay, args=(stream, stop_tokens), name="locket-server", daemon=True
        ).start()

    def is_ready(self) -> bool:
        """Return whether the server is up, and asks for the token that Locket has."""
        try:
            self._require_authentication()
            return self._has_token and self._fetch_adapter_listing() is not None
        except (LocketError, httpx.HTTPError, ValueError):
            return False

    @abstractmethod
    def _stream_completion(
        self, request: GenerationRequest, stop_tokens: Collection[int]
    ) -> Generator[_CompletionChunk, None, None]:
        """Check that the server has the request's adapter, and yield its completion."""

    def _relay(self, stream: OutputStream, stop_tokens: Collection[int]) -> None:
        try:
            self._generate(stream, stop_tokens)
        except LocketError as error:
            stream.end(error)
        except Exception as error:
            # Report only the type: the message could hold the server's address or its reply.
            stream.end(_server_error(type(error).__name__))

    def _generate(self, stream: OutputStream, stop_tokens: Collection[int]) -> None:
        self._require_authentication()
        if stream.is_cancelled:
            stream.end(None)
            return
        text = ""
        with closing(self._stream_completion(stream.request, stop_tokens)) as chunks:
            for chunk in chunks:
                text += chunk.new_text
                has_stop_string = stream.write(text, chunk.total_tokens)
                if has_stop_string or chunk.finish_reason or stream.is_cancelled:
                    stream.end("stop" if has_stop_string else chunk.finish_reason)
                    return
        raise _server_error("it ended the answer early")

    def _require_authentication(self) -> None:
        """Raise unless the server rejects a request that has no token."""
        response = self._http.get(self.adapters_route)
        if response.status_code not in _AUTHENTICATION_FAILURES:
            _require_success(response)
            raise UnavailableError(
                "The inference server does not ask for a token, so anyone who reaches it could run "
                "any adapter. Start it with the line that `locket export server` printed."
            )

    def _fetch_adapter_listing(self) -> Any:
        response = self._http.get(self.adapters_route, headers=self._auth_headers)
        _require_success(response)
        return response.json()

    def _stream_events(self, route: str, body: dict[str, Any]) -> Iterator[Any]:
        """Post the body, and yield the JSON of each server-sent event."""
        with self._http.stream("POST", route, json=body, headers=self._auth_headers) as response:
            _require_success(response)
            partial_line = b""
            # `iter_lines` would also split at Unicode line separators, which an answer can contain.
            for received in response.iter_bytes():
                *lines, partial_line = (partial_line + received).split(b"\n")
                for line in lines:
                    data = line.removeprefix(b"data:")
                    if line.startswith(b"data:") and data.strip() != b"[DONE]":
                        yield json.loads(data.decode(errors="replace"))


class LlamaServerClient(ServerClient):
    """A client for llama.cpp's llama-server."""

    adapters_route = "lora-adapters"

    def _stream_completion(
        self, request: GenerationRequest, stop_tokens: Collection[int]
    ) -> Generator[_CompletionChunk, None, None]:
        adapter_files = self._fetch_adapter_files()
        wanted_file = f"{served_name(request.adapter.manifest)}.gguf"
        if list(adapter_files.values()).count(wanted_file) != 1:
            raise _missing_adapter_error()
        # The server applies every adapter whose scale is not set to 0.
        lora_scales = [
            {"id": adapter_id, "scale": 1.0 if file == wanted_file else 0.0}
            for adapter_id, file in adapter_files.items()
        ]
        samplers = ["top_k"] if request.sampling_params.is_greedy else ["temperature", "top_p"]
        body = {
            "prompt": request.prompt,
            "n_predict": request.max_tokens,
            "samplers": ["penalties", *samplers],
            "top_k": 1,
            "repeat_penalty": 1,
            "repeat_last_n": request.max_tokens,  # the penalties' window
            **_sampling_fields(request.sampling_params),
            "stream": True,
            "lora": lora_scales,
            "cache_prompt": False,  # it has been known to reuse a KV cache across adapters
        }
        for index, event in enumerate(self._stream_events("completion", body)):
            # If the server had restarted since the listing, the ids could mean other adapters.
            if index == 0 and self._fetch_adapter_files() != adapter_files:
                raise _server_error("its adapters changed")
            finish_reason: FinishReason | None = None
            if event["stop"]:
                finish_reason = "length" if event.get("stop_type") == "limit" else "stop"
            yield _CompletionChunk(event["content"], event["tokens_predicted"], finish_reason)

    def _fetch_adapter_files(self) -> dict[int, str]:
        """Return the file name of each loaded adapter, by its id."""
        file_names = {}
        for adapter in self._fetch_adapter_listing():
            path = adapter["path"].replace("\\", "/")  # the server may run on Windows
            file_names[adapter["id"]] = path.rpartition("/")[2]
        return file_names


class VllmClient(ServerClient):
    """A client for vLLM's OpenAI-compatible server."""

    adapters_route = "v1/models"

    def __init__(self, url: str, token: str) -> None:
        super().__init__(url, token)
        self._random_salt = os.urandom(32)  # so that nothing that is sent derives from a key alone

    def _stream_completion(
        self, request: GenerationRequest, stop_tokens: Collection[int]
    ) -> Generator[_CompletionChunk, None, None]:
        model_name = served_name(request.adapter.manifest)
        models = self._fetch_adapter_listing()["data"]
        # Only adapters have a parent, which is the base model.
        if not any(model.get("parent") and model["id"] == model_name for model in models):
            raise _missing_adapter_error()
        body = {
            "model": model_name,
            "prompt": request.prompt,
            "max_tokens": request.max_tokens,
            **_sampling_fields(request.sampling_params),
            "repetition_penalty": 1,
            "stop_token_ids": sorted(stop_tokens),
            "stream": True,
            "stream_options": {"include_usage": True, "continuous_usage_stats": True},
            "cache_salt": self._conversation_salt(request, model_name),
        }
        for num_events, event in enumerate(self._stream_events("v1/completions", body), start=1):
            if event["model"] != model_name:
                raise _server_error("another model answered")
            (choice,) = event["choices"]
            finish_reason = choice.get("finish_reason")
            if finish_reason not in (None, "stop", "length"):
                raise _server_error("it aborted the answer")
            usage = event.get("usage") or {}
            total_tokens = usage.get("completion_tokens", num_events)
            yield _CompletionChunk(choice["text"], total_tokens, finish_reason)

    def _conversation_salt(self, request: GenerationRequest, model_name: str) -> str:
        """Return a salt that confines vLLM's prefix cache to one conversation.

        A retrieval adapter's prompt is never reused, since an erasure cannot reach that cache.
        """
        if request.adapter.manifest.retrieval:
            return os.urandom(32).hex()
        user_messages = (message for message in request.messages if message["role"] == "user")
        first_question = next(user_messages, None)
        identity = [model_name, request.cache_salt.hex(), request.client, first_question]
        return hashlib.sha256(self._random_salt + json.dumps(identity).encode()).hexdigest()


def make_server_client(settings: Settings) -> ServerClient | None:
    """Return a client for the configured server, or None if the built-in engine generates."""
    if settings.server == "built-in":
        return None
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if settings.server == "vllm":
        return VllmClient(settings.server_url, token)
    return LlamaServerClient(settings.server_url, token)


def _sampling_fields(params: SamplingParams) -> dict[str, float]:
    """Return the sampling fields of a request body, in a form that both servers accept."""
    fields = {
        "frequency_penalty": params.frequency_penalty,
        "presence_penalty": params.presence_penalty,
    }
    if params.is_greedy:
        return fields | {"temperature": 0}
    fields |= {"temperature": params.temperature, "top_p": max(params.top_p, _MIN_TOP_P)}
    if params.seed is not None:
        fields["seed"] = params.seed % _SEED_MODULUS
    return fields


def _require_success(response: httpx.Response) -> None:
    if response.status_code in _AUTHENTICATION_FAILURES:
        raise UnavailableError(f"The inference server refused its token. Check {TOKEN_VARIABLE}.")
    if response.status_code != httpx.codes.OK:
        raise _server_error(f"status {response.status_code}")


def _missing_adapter_error() -> UnavailableError:
    return UnavailableError(
        "The inference server lacks this version of the adapter, so Locket will not answer. "
        "Run `locket export server` again, and restart the server."
    )


def _server_error(cause: str) -> UnavailableError:
    return UnavailableError(
        f"The inference server failed ({cause}), so Locket will not answer. "
        "Check that it runs at `server_url`, and try again."
    )
