"""Keeps a conversation's KV cache after an answer, so that the next turn skips most of prefill."""

import hashlib
import json
from collections.abc import Sequence

from cachetools import LRUCache

from locket_app.core.messages import Message
from locket_app.engine.generation import GenerationRequest
from locket_app.engine.kv_cache import KVCache
from locket_app.engine.priority import Priority

_KEYLESS_SHARE = 0.2  # of the size limit, so that a flood neither fills it nor evicts the others


class PrefixCache:
    """An LRU cache of KV caches, limited by their total size.

    Unlike vLLM's, it shares no prefix between conversations. An entry belongs to one adapter's
    content, one cache salt, one client and one conversation, and it is used only once.
    """

    def __init__(self, max_bytes: int) -> None:
        self._entries: LRUCache[bytes, KVCache] = LRUCache(
            max_bytes, getsizeof=lambda kv_cache: kv_cache.nbytes
        )
        self._keyless_bytes: dict[bytes, int] = {}  # by the entries' ids, the oldest first

    def take(self, request: GenerationRequest) -> KVCache:
        """Remove and return the conversation's KV cache, cut to the prefix shared with the prompt.

        Return an empty cache on a miss.
        """
        kv_cache = self._entries.pop(_conversation_id(request, request.messages[:-1]), None)
        if kv_cache is None:
            return KVCache()
        # The prompt's last token is always computed, because its logits are needed.
        num_reusable = common_prefix_length(kv_cache.tokens, request.prompt[:-1])
        del kv_cache.tokens[num_reusable:]
        return kv_cache

    def put(self, request: GenerationRequest, answer: str, kv_cache: KVCache) -> None:
        """Store a finished request's KV cache, unless it alone exceeds the size limit."""
        if request.adapter.withdrawn.is_set():
            return
        if request.messages and kv_cache.nbytes <= self._entries.maxsize:
            conversation = [*request.messages, Message(role="assistant", content=answer)]
            entry_id = _conversation_id(request, conversation)
            if request.priority is Priority.KEYLESS:
                if kv_cache.nbytes > _KEYLESS_SHARE * self._entries.maxsize:
                    return
                self.make_keyless_room(kv_cache.nbytes)
                self._keyless_bytes[entry_id] = kv_cache.nbytes
            self._entries[entry_id] = kv_cache

    def make_keyless_room(self, num_bytes: int) -> None:
        """Drop the oldest keyless entries until this much more fits, or until none is left."""
        room = _KEYLESS_SHARE * self._entries.maxsize - num_bytes
        sizes = {key: size for key, size in self._keyless_bytes.items() if key in self._entries}
        while sizes and sum(sizes.values()) > room:
            oldest = next(iter(sizes))
            del sizes[oldest], self._entries[oldest]
        self._keyless_bytes = sizes

    def clear(self) -> bool:
        """Drop every entry, and return whether there was one."""
        had_entries = bool(self._entries)
        self._entries.clear()
        return had_entries


def common_prefix_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = 0
    for first_token, second_token in zip(first, second, strict=False):
        if first_token != second_token:
            break
        length += 1
    return length


def _conversation_id(request: GenerationRequest, messages: Sequence[Message]) -> bytes:
    parts = [request.adapter.manifest.digest, request.cache_salt.hex(), request.client, messages]
    return hashlib.sha256(json.dumps(parts).encode()).digest()
