"""The event handlers of a chat tab. Each changes the chat session, then redraws the tab from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import gradio as gr

from locket_app.core.errors import LocketError
from locket_app.core.space_runtime import is_zero_gpu
from locket_app.serving.request import parse_request
from locket_app.store.demo_keys import read_demo_keys
from locket_app.web.guard import get_caller
from locket_app.web.sandboxes import Sandboxes
from locket_app.web.startup import Startup
from locket_app.web.ui.chat import conversation, views
from locket_app.web.ui.chat.controls import ChatControls, Pane
from locket_app.web.ui.chat.session import ChatSession, ChatSessions, PaneState
from locket_app.web.ui.components import NO_CONCURRENCY_LIMIT, QUIET, Updates
from locket_app.web.ui.markup import notice

# Requests can overtake each other, and a late one must not bring back the keys that it left with.
# So the browser replaces the first input of each request by a rising number.
_NUMBER_THE_REQUEST_JS = (
    "(_, ...values) => [window.locketRequests = (window.locketRequests ?? 0) + 1, ...values]"
)
_CLEARED_CHECK_SECONDS = 2


class ChatController:
    """Connects the components of one chat tab to the chat service.

    A handler that needs the keys receives the request's number first, and last the content of each
    pane's key field. Gradio names each endpoint after its handler.
    """

    def __init__(
        self, startup: Startup, sandboxes: Sandboxes, tab: gr.Tab, controls: ChatControls
    ) -> None:
        self._startup = startup
        self._sandboxes = sandboxes
        self._tab = tab
        self._panes = controls.panes
        self._composer = controls.composer
        self.sessions = ChatSessions(len(self._panes))
        self._request_number = gr.Number(precision=0, visible=False)
        self._demo_adapters = set(read_demo_keys())
        self._cleared_timer = gr.Timer(_CLEARED_CHECK_SECONDS, active=False)
        self._add_listeners()

    def check_keys_after(self, event: Any, *, ask_first_example: bool = False) -> None:
        """Route the keys once a Gradio event has ended, and then optionally ask an example."""
        keys_checked = event.then(self.check_keys, **self._listener_options())
        # On ZeroGPU each answer uses the visitor's quota, so the example waits in the message box.
        if ask_first_example and not is_zero_gpu():
            options = self._listener_options(question=self._composer.examples[0])
            keys_checked.then(self.send_opening_question, **options, **NO_CONCURRENCY_LIMIT)

    def send(
        self, request: gr.Request, number: int | None, question: str | None, *keys: str | None
    ) -> Iterator[Updates]:
        """Answer the question in the message box, and empty the box unless it is refused."""
        question = question or ""
        for step, updates in enumerate(self.send_example(request, number, question, *keys)):
            if step == 0 and updates[self._composer.notice]:
                updates |= self._return_refused_question(request, question)
            elif step == 0:
                updates[self._composer.message] = ""
            yield updates

    def send_example(
        self, request: gr.Request, number: int | None, question: str, *keys: str | None
    ) -> Iterator[Updates]:
        """Answer a question, and leave the message box as it is."""
        session = self._session_of(request)
        caller = self._sandboxes.identify_caller(request)
        key_fields = _record_keys(session, number, keys)
        yield from self._stream_answer(
            session,
            lambda: conversation.ask(self._startup.wait(), session, key_fields, question, caller),
        )

    def send_opening_question(
        self, request: gr.Request, number: int | None, question: str, *keys: str | None
    ) -> Iterator[Updates]:
        """Answer the question that the page opens with, unless the visitor has asked one first."""
        if self._startup.service and not self._session_of(request).was_asked:
            yield from self.send_example(request, number, question, *keys)
        else:
            yield {self._composer.notice: gr.skip()}

    def retry(
        self, request: gr.Request, number: int | None, *keys: str | None
    ) -> Iterator[Updates]:
        session = self._session_of(request)
        caller = self._sandboxes.identify_caller(request)
        key_fields = _record_keys(session, number, keys)
        yield from self._stream_answer(
            session, lambda: conversation.retry(self._startup.wait(), session, key_fields, caller)
        )

    def stop(self, request: gr.Request) -> None:
        self._session_of(request).stop_answer()

    def clear(self, request: gr.Request) -> Updates:
        session = self._session_of(request)
        with session.lock:
            session.stop_answer()
            for pane in session.panes:
                pane.clear_history()
        return self._redraw(session)

    def check_keys(
        self, request: gr.Request, event: gr.EventData, number: int | None, *keys: str | None
    ) -> Updates:
        """Route the keys that have changed, and show their badges and conversations."""
        session = self._session_of(request)
        caller = self._sandboxes.identify_caller(request)
        key_fields = _record_keys(session, number, keys)
        # While another tab was open, a key may have been revoked or added there.
        tab_was_opened = event.target is self._tab
        service = self._startup.service
        if service is None:
            return self._redraw(session)
        try:
            conversation.change_keys(service, session, key_fields, caller, recheck=tab_was_opened)
        except LocketError as error:
            return self._redraw(session, str(error))
        return self._redraw(session)

    def show_cleared(self, request: gr.Request) -> Updates:
        """Redraw the panes that an erasure or a deletion has cleared, and leave the others."""
        session = self.sessions.find(get_caller(request).browser, request.session_hash)
        if session is None:
            return {self._cleared_timer: gr.update(active=False)}
        with session.lock:
            updates: Updates = {self._cleared_timer: self._update_timer(session)}
            for pane, state in zip(self._panes, session.panes, strict=True):
                if state.why_cleared and not state.exchanges:
                    updates |= self._redraw_pane(pane, state)
        return updates

    def close(self, request: gr.Request) -> None:
        """Forget the session of a browser tab that was closed or reloaded."""
        self.sessions.close(get_caller(request).browser, request.session_hash)

    def _add_listeners(self) -> None:
        composer = self._composer
        gr.on(
            [composer.message.submit, composer.send.click],
            self.send,
            **self._listener_options(question=composer.message),
            **NO_CONCURRENCY_LIMIT,
        )
        for example in composer.examples:
            options = self._listener_options(question=example)  # a button's value is its label
            example.click(self.send_example, **options, **NO_CONCURRENCY_LIMIT)
        composer.retry.click(self.retry, **self._listener_options(), **NO_CONCURRENCY_LIMIT)
        composer.stop.click(self.stop, **QUIET)
        # Stop is about to be disabled, which would leave the keyboard's focus nowhere.
        message_box = f"#{self._tab.elem_id} .message-field :is(input, textarea)"
        focus_js = f"() => document.querySelector({message_box!r}).focus()"
        composer.stop.click(None, js=focus_js, api_visibility="private")
        composer.clear.click(self.clear, outputs=self._outputs, **QUIET)
        cleared_outputs = [*self._pane_outputs, self._cleared_timer]
        self._cleared_timer.tick(self.show_cleared, outputs=cleared_outputs, **QUIET)
        # They share one listener, so that a check starts only when the one before has been drawn.
        key_changes = [pane.key.change for pane in self._panes]
        gr.on(
            [self._tab.select, *key_changes],
            self.check_keys,
            trigger_mode="always_last",
            **self._listener_options(),
        )

    def _listener_options(self, question: gr.Textbox | gr.Button | None = None) -> dict[str, Any]:
        """Return the options of a listener that sends its number, any question, and the keys."""
        inputs: list[gr.Component] = [self._request_number]
        if question is not None:
            inputs.append(question)
        inputs.extend(pane.key for pane in self._panes)
        return {"inputs": inputs, "outputs": self._outputs, "js": _NUMBER_THE_REQUEST_JS, **QUIET}

    @property
    def _pane_outputs(self) -> list[gr.Component]:
        outputs: list[gr.Component] = []
        for pane in self._panes:
            outputs += [pane.badge, pane.transcript, pane.inspector]
        return outputs

    @property
    def _outputs(self) -> list[gr.Component]:
        composer = self._composer
        controls = [composer.message, composer.notice, composer.send, composer.stop]
        return [*self._pane_outputs, *controls, self._cleared_timer]

    def _return_refused_question(self, request: gr.Request, question: str) -> Updates:
        """Put the question back in its box without its keys.

        The box stays as it is if the question has no key, or cannot be searched for one.
        """
        with suppress(LocketError):
            if service := self._startup.service:
                caller = self._sandboxes.identify_caller(request)
                control = service.admission_control
                with control.take_turn(service.identify_client(None, caller)) as pause:
                    cleaned = service.remove_stored_keys(
                        parse_request(None, question), caller, pause
                    )
                if cleaned.key_was_removed:
                    return {self._composer.message: cleaned.messages[-1]["content"]}
        return {}

    def _session_of(self, request: gr.Request) -> ChatSession:
        return self.sessions.get(get_caller(request).browser, request.session_hash)

    def _stream_answer(
        self, session: ChatSession, start_answer: Callable[[], Iterator[None]]
    ) -> Iterator[Updates]:
        """Redraw after each step of an answer. An error, even in starting it, becomes a notice."""
        try:
            for _ in start_answer():
                yield self._redraw(session)
        except LocketError as error:
            yield self._redraw(session, str(error))

    def _redraw(self, session: ChatSession, error: str | None = None) -> Updates:
        with session.lock:
            updates: Updates = {
                self._composer.notice: notice(error),
                self._composer.send: gr.update(interactive=not session.is_answering),
                self._composer.stop: gr.update(interactive=session.is_answering),
                self._cleared_timer: self._update_timer(session),
            }
            for pane, state in zip(self._panes, session.panes, strict=True):
                updates |= self._redraw_pane(pane, state)
        return updates

    def _redraw_pane(self, pane: Pane, state: PaneState) -> Updates:
        service = self._startup.service
        base = service.engine.base if service else None
        latest_reply = state.exchanges[-1].reply if state.exchanges else None
        return {
            pane.badge: views.render_badge(state),
            pane.transcript: views.render_transcript(state.exchanges, base, state.why_cleared),
            pane.inspector: views.render_inspector(latest_reply, base),
        }

    def _update_timer(self, session: ChatSession) -> Any:
        """Let the browser poll only while it shows private answers, which the demo's are not."""
        routes = [pane.exchanges[0].reply.route for pane in session.panes if pane.exchanges]
        opened = {route.adapter for route in routes if route.unlocked}
        return gr.update(active=bool(opened - self._demo_adapters))


def _record_keys(session: ChatSession, number: int | None, keys: Sequence[str | None]) -> list[str]:
    """Tell the session what a request's key fields held, and return them as strings."""
    key_fields = [key or "" for key in keys]
    session.record_keys(number or 0, key_fields)
    return key_fields
