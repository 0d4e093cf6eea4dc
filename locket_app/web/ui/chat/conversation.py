"""What asking, retrying and changing a key do to a chat session. Nothing here uses Gradio."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from threading import Event
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError, LocketError
from locket_app.core.key_format import is_partial_key
from locket_app.engine.generation import GREEDY_WITH_PENALTY
from locket_app.serving.caller import LOCAL_CALLER, Caller
from locket_app.serving.request import parse_request, require_question
from locket_app.serving.results import Reply
from locket_app.web.ui.chat.data_state import DataState
from locket_app.web.ui.chat.session import (
    ChatSession,
    Exchange,
    PaneState,
    digest_key_field,
    to_messages,
)

if TYPE_CHECKING:
    from locket_app.serving.chat_service import Admission, ChatService

# The model does not wait for the page, and redrawing after every token would take its cores.
_REDRAW_SECONDS = 0.12
# Gradio can close a generator only where it yields, so a waiting answer is redrawn too.
_IDLE_REDRAW_SECONDS = 3


@dataclass
class _AnswerStream:
    """An answer that is being generated for one pane."""

    pane: PaneState
    exchange: Exchange
    replies: Generator[Reply, None, None]

    def advance(self) -> bool:
        """Update the exchange with the text so far. Return whether more will come."""
        try:
            self.exchange.reply = next(self.replies)
        except LocketError as error:
            self.exchange.interruption = str(error)
            return False
        return self.exchange.reply.finish is None


def change_keys(
    service: "ChatService",
    session: ChatSession,
    key_fields: Sequence[str],
    caller: Caller = LOCAL_CALLER,
    *,
    recheck: bool = False,
) -> None:
    """Route each key that has changed, and show its conversation.

    With `recheck`, also route the unchanged keys, which may have been revoked or added since.
    """
    with session.lock:
        if session.has_newer_keys_than(key_fields):
            return
        for pane, key_field in zip(session.panes, key_fields, strict=True):
            has_changed = pane.route is None or pane.key_field_digest != digest_key_field(key_field)
            if has_changed:
                pane.hide_conversation()  # first, so that it goes even if routing fails
                session.stop_answer()
            if has_changed or (recheck and key_field.strip()):
                _route_key(service, pane, key_field, caller)


def ask(
    service: "ChatService",
    session: ChatSession,
    key_fields: Sequence[str],
    question: str,
    caller: Caller = LOCAL_CALLER,
) -> Iterator[None]:
    """Answer a question in every pane, and yield whenever the session should be redrawn.

    A refused question raises before the first yield.
    """
    questions = [question] * len(session.panes)
    return _answer(service, session, key_fields, questions, caller, replace_last=False)


def retry(
    service: "ChatService",
    session: ChatSession,
    key_fields: Sequence[str],
    caller: Caller = LOCAL_CALLER,
) -> Iterator[None]:
    """Answer each pane's last question again, if the key that asked it is still in the field."""
    change_keys(service, session, key_fields, caller, recheck=True)
    questions = [_question_to_retry(pane) for pane in session.panes]
    if not any(questions):
        raise InputError("Nothing has been asked with this key yet. Ask a question first.")
    return _answer(service, session, key_fields, questions, caller, replace_last=True)


def _route_key(service: "ChatService", pane: PaneState, key_field: str, caller: Caller) -> None:
    request = parse_request(key_field, "")
    if is_partial_key(request.key or ""):
        # Typing a key passes through many wrong ones, which the throttle must not count as guesses.
        caller = replace(caller, skip_throttle=True)
    _show_conversation(pane, key_field, service.admit(request, caller))


def _show_conversation(pane: PaneState, key_field: str, admission: "Admission") -> None:
    """Switch to the conversation of an admitted key, without what has been erased since."""
    pane.switch_conversation(key_field, admission.request.key, admission.route)
    if data_state := DataState.from_admission(admission):
        pane.clear_outdated(admission.route.adapter, data_state)


def _question_to_retry(pane: PaneState) -> str | None:
    if not pane.exchanges or pane.key_from_message:
        return None
    return pane.exchanges[-1].question


def _answer(
    service: "ChatService",
    session: ChatSession,
    key_fields: Sequence[str],
    questions: Sequence[str | None],
    caller: Caller,
    *,
    replace_last: bool,
) -> Iterator[None]:
    """Answer each pane's question, skipping a pane whose question is None."""
    streams = []
    with session.lock, ExitStack() as close_if_refused:
        if session.has_newer_keys_than(key_fields):
            raise InputError("The key was changed before the answer began. Ask again.")
        for pane, key_field, question in zip(session.panes, key_fields, questions, strict=True):
            if question is not None:
                stream = _open_stream(service, pane, key_field, question, caller, replace_last)
                close_if_refused.callback(stream.replies.close)
                streams.append(stream)
        # No conversation changes until every pane has accepted its question.
        close_if_refused.pop_all()
        stop_signal = session.begin_answer()
        for stream in streams:
            if replace_last and stream.pane.exchanges:
                stream.pane.exchanges.pop()
            stream.pane.exchanges.append(stream.exchange)
    yield from _follow_streams(streams, stop_signal)


def _open_stream(
    service: "ChatService",
    pane: PaneState,
    key_field: str,
    question: str,
    caller: Caller,
    replace_last: bool,
) -> _AnswerStream:
    """Route a question, and queue it with its key's history. Raise if it is refused."""
    request = parse_request(key_field, question)
    require_question(request)
    admission = service.admit(request, caller)
    admitted = admission.request  # its text no longer holds any key that the store knows
    _show_conversation(pane, key_field, admission)
    history = list(pane.exchanges)
    if replace_last:
        history = history[:-1]
    replies = service.answer(admission, to_messages(history), sampling_params=GREEDY_WITH_PENALTY)
    exchange = Exchange(
        admitted.messages[-1]["content"],
        next(replies),
        admitted.key_was_removed,
        DataState.from_admission(admission),
    )
    return _AnswerStream(pane, exchange, replies)


def _follow_streams(streams: list[_AnswerStream], stop_signal: Event) -> Iterator[None]:
    """Advance the streams until all have ended or the signal is set, yielding between steps."""
    drawn_lengths: list[int] = []
    drawn_at = 0.0
    try:
        while streams and not stop_signal.is_set():
            lengths = [stream.exchange.reply.tokens for stream in streams]
            if lengths != drawn_lengths or time.monotonic() > drawn_at + _IDLE_REDRAW_SECONDS:
                drawn_lengths, drawn_at = lengths, time.monotonic()
                yield
            stop_signal.wait(_REDRAW_SECONDS)
            unfinished = []
            for stream in streams:
                if stop_signal.is_set() or stream.advance():
                    unfinished.append(stream)
            streams = unfinished
    finally:
        # This also runs when Gradio closes the generator because the browser has gone.
        stop_signal.set()
        for stream in streams:
            stream.exchange.interruption = "Stopped."
            stream.replies.close()
    yield
