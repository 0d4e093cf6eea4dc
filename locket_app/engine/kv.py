"""A conversation's keys and values, and those that are kept for its next turn."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from locket_app.engine.answer import Order
from locket_app.messages import Message

_GROWTH = 64  # tokens


class KeyValues:
    def __init__(self) -> None:
        self.tokens: list[int] = []  # those that it holds. To forget some, shorten this
        self._store: Tensor | None = None  # [layers, 1, key heads + value heads, room, width]

    @property
    def size(self) -> int:
        return 0 if self._store is None else self._store.nbytes

    def with_room(self, tokens: int, shape: tuple[int, int, int], like: Tensor) -> Tensor:
        """`shape`: the layers, the heads and their width."""
        old, held = self._store, len(self.tokens)
        if old is not None and old.shape[3] >= tokens:
            return old
        room = -(-max(tokens, held + held // 4) // _GROWTH) * _GROWTH
        self._store = like.new_empty(shape[0], 1, shape[1], room, shape[2])
        if old is not None:
            self._store[:, :, :, :held] = old[:, :, :, :held]
        return self._store


class KeptConversations:
    """An entry is for one adapter's content, one scope and one conversation, and one use."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._kept: dict[bytes, KeyValues] = {}  # the last is the latest

    def take(self, order: Order) -> KeyValues:
        """As much of the prompt as this conversation's last turn has read already."""
        cache = self._kept.pop(_name(order, order.messages[:-1]), None) or KeyValues()
        pairs = enumerate(zip(cache.tokens, order.prompt[:-1], strict=False))
        shared = next((at for at, (a, b) in pairs if a != b), len(order.prompt) - 1)
        del cache.tokens[shared:]
        return cache

    def keep(self, order: Order, answer: str, cache: KeyValues) -> None:
        if order.messages and cache.size <= self._most_bytes:
            said = Message(role="assistant", content=answer)
            self._kept[_name(order, [*order.messages, said])] = cache
        while sum(each.size for each in self._kept.values()) > self._most_bytes:
            del self._kept[next(iter(self._kept))]


def _name(order: Order, messages: Sequence[Message]) -> bytes:
    parts: list[Any] = [order.adapter.manifest.digest, order.scope.hex(), order.client, messages]
    return hashlib.sha256(json.dumps(parts).encode()).digest()
