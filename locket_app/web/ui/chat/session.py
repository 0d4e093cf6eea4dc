"""The page's chat history. It stays in the server's memory, and the browser never sends it.

A conversation belongs to one visitor's cookie, one browser tab, one pane, the key that was offered
and the adapter that answered. A request that differs in any of these cannot reach it.
"""

import threading
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from cachetools import Cache, LRUCache

from locket_app.core.key_format import hash_key
from locket_app.core.messages import Message
from locket_app.serving.results import Reply, Route
from locket_app.web.ui.chat.answer_html import AnswerHtml
from locket_app.web.ui.chat.data_state import DataState

K = TypeVar("K")
V = TypeVar("V")

MAX_EXCHANGES = 40  # in one conversation
MAX_CONVERSATIONS = 9  # in one pane: the one that is shown, and eight earlier ones
MAX_SESSIONS = 500

_ConversationId = tuple[bytes, str]  # the key's digest, and the adapter's name
_SessionId = tuple[str | None, str | None]  # the browser's cookie, and Gradio's id of the tab


def _peek_items(cache: LRUCache[K, V]) -> list[tuple[K, V]]:
    """Return the cache's items. Its own `items` would count each as recently used."""
    return [(key, Cache.__getitem__(cache, key)) for key in cache]


def digest_key_field(key_field: str) -> bytes:
    return hash_key(key_field.strip())


@dataclass
class Exchange:
    """A question, and its answer so far."""

    question: str
    reply: Reply
    key_was_removed: bool = False  # from the question's text
    data_state: DataState | None = None  # that it was answered from; None for a substitute
    interruption: str | None = None  # why the answer is unfinished
    final_answer: AnswerHtml | None = None  # kept once the answer is done

    @property
    def is_done(self) -> bool:
        return bool(self.reply.finish or self.interruption)


def to_messages(exchanges: Iterable[Exchange]) -> list[Message]:
    """Return the finished exchanges as chat messages. A stopped or failed one is left out."""
    messages: list[Message] = []
    for exchange in exchanges:
        if exchange.reply.finish:
            messages.append({"role": "user", "content": exchange.question})
            messages.append({"role": "assistant", "content": exchange.reply.text})
    return messages


class PaneState:
    """One key field's latest routing, and a conversation for each key that it recently held."""

    def __init__(self) -> None:
        self.key_field_digest: bytes | None = None
        self.route: Route | None = None
        self.key_offered = False
        self.key_from_message = False  # it came in a [KEYED_TOKEN=...] prefix, not in the field
        self.exchanges: deque[Exchange] = deque()  # the conversation that is shown
        self._conversations: LRUCache[_ConversationId, deque[Exchange]] = LRUCache(
            MAX_CONVERSATIONS
        )
        self._latest_id: _ConversationId | None = None
        self.why_cleared: str | None = None  # set if the owner's change has cleared what was shown
        # By the key's digest alone, because a deleted adapter's key leads to the fallback.
        self._reasons: LRUCache[bytes, str] = LRUCache(MAX_CONVERSATIONS)

    def switch_conversation(self, key_field: str, key: str | None, route: Route) -> None:
        """Show the conversation of this key with the adapter that it was routed to."""
        self.key_field_digest = digest_key_field(key_field)
        self.route = route
        self.key_offered = key is not None
        self.key_from_message = key is not None and not key_field.strip()
        # Typing a key passes through many wrong ones. Their empty conversations must not evict any.
        if self._latest_id and not self._conversations.get(self._latest_id):
            self._conversations.pop(self._latest_id, None)
        self._latest_id = (hash_key(key or ""), route.adapter)
        self.exchanges = self._conversations.setdefault(
            self._latest_id, deque(maxlen=MAX_EXCHANGES)
        )
        self.why_cleared = self._reasons.get(self._latest_id[0])

    def hide_conversation(self) -> None:
        """Show nothing until a key has been routed again."""
        self.route = None
        self.exchanges = deque()
        self.why_cleared = None

    def clear_history(self) -> None:
        """Delete the conversations of all keys."""
        self.exchanges.clear()
        self._conversations.clear()
        self._reasons.clear()
        self.why_cleared = None

    def list_adapters(self) -> set[str]:
        """Return the home's adapters that have answered in this pane's conversations."""
        return {
            adapter
            for (_, adapter), exchanges in _peek_items(self._conversations)
            if any(exchange.data_state for exchange in exchanges)
        }

    def clear_outdated(self, adapter: str, current: DataState | None) -> bool:
        """Clear the conversations that began before the adapter lost some of its data.

        `current` is None if it has been deleted. Return whether an unfinished answer was cleared.
        """
        was_answering = False
        for (key_digest, answered_by), exchanges in _peek_items(self._conversations):
            # The fallback can learn a source in the middle of a conversation.
            states = [exchange.data_state for exchange in exchanges if answered_by == adapter]
            reasons = (state.explain_change(current) for state in states if state)
            reason = next(filter(None, reasons), None)
            if reason is None:
                continue
            was_answering |= not exchanges[-1].is_done
            exchanges.clear()
            self._reasons[key_digest] = reason
            if exchanges is self.exchanges:
                self.why_cleared = reason
                if current is None:
                    self.route = None  # or the badge would still say Unlocked
        return was_answering


class ChatSession:
    """The state of one message box and its panes, in one browser tab."""

    def __init__(self, num_panes: int) -> None:
        self.panes = [PaneState() for _ in range(num_panes)]
        self.lock = threading.RLock()
        self._stop_signal: threading.Event | None = None  # set once the latest answer has ended
        self._newest_request_number = 0
        self._newest_key_digests: list[bytes] | None = None

    @property
    def was_asked(self) -> bool:
        """Whether any question has been accepted yet."""
        return self._stop_signal is not None

    @property
    def is_answering(self) -> bool:
        return self._stop_signal is not None and not self._stop_signal.is_set()

    def record_keys(self, request_number: int, key_fields: Sequence[str]) -> None:
        """Remember what the key fields held, unless a newer request has already arrived."""
        with self.lock:
            if request_number >= self._newest_request_number:
                self._newest_request_number = request_number
                self._newest_key_digests = _digest_all(key_fields)

    def has_newer_keys_than(self, key_fields: Sequence[str]) -> bool:
        """Return whether the browser's newest request had other keys than these."""
        if self._newest_key_digests is None:
            return False
        return self._newest_key_digests != _digest_all(key_fields)

    def begin_answer(self) -> threading.Event:
        """Stop any answer that is under way, and return the stop signal for a new one."""
        self.stop_answer()
        self._stop_signal = threading.Event()
        return self._stop_signal

    def stop_answer(self) -> None:
        if self._stop_signal:
            self._stop_signal.set()

    def list_adapters(self) -> set[str]:
        with self.lock:
            return {adapter for pane in self.panes for adapter in pane.list_adapters()}

    def clear_outdated(self, adapter: str, current: DataState | None) -> None:
        """Clear each pane's outdated conversations with an adapter, and stop an answer in one."""
        with self.lock:
            for pane in self.panes:
                if pane.clear_outdated(adapter, current):
                    self.stop_answer()


def _digest_all(key_fields: Sequence[str]) -> list[bytes]:
    return [digest_key_field(key_field) for key_field in key_fields]


class _SessionCache(LRUCache[_SessionId, ChatSession]):
    def popitem(self) -> tuple[_SessionId, ChatSession]:
        """Evict the least recently used session, and stop its answer: no button can reach it."""
        session_id, session = super().popitem()
        session.stop_answer()
        return session_id, session


class ChatSessions:
    """The most recently used sessions of one chat tab, across all browsers."""

    def __init__(self, num_panes: int) -> None:
        self._num_panes = num_panes
        self._sessions = _SessionCache(MAX_SESSIONS)
        self._lock = threading.Lock()

    def get(self, browser: str | None, tab_id: str | None) -> ChatSession:
        """Return the session of a browser tab, which is made on first use."""
        with self._lock:
            session = self._sessions.get((browser, tab_id))
            if session is None:
                session = ChatSession(self._num_panes)
                self._sessions[browser, tab_id] = session
        if browser is None:
            # The client chooses `tab_id`, so without a cookie nothing may be remembered.
            with session.lock:
                for pane in session.panes:
                    pane.hide_conversation()
                    pane.clear_history()
        return session

    def find(self, browser: str | None, tab_id: str | None) -> ChatSession | None:
        """Return the session of a browser tab if it has one, and change nothing in it."""
        with self._lock:
            return self._sessions.get((browser, tab_id))

    def list_all(self) -> list[ChatSession]:
        with self._lock:
            return [session for _, session in _peek_items(self._sessions)]

    def close(self, browser: str | None, tab_id: str | None) -> None:
        """Forget a session, and stop its answer."""
        with self._lock:
            session = self._sessions.pop((browser, tab_id), None)
            if session:
                session.stop_answer()
