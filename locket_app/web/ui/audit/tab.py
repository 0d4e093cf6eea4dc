"""Lays out the Audit tab, and connects it to its actions."""

from collections.abc import Iterator

import gradio as gr

from locket_app.core.errors import LocketError
from locket_app.core.redaction import redact_keys
from locket_app.serving.caller import Caller
from locket_app.store.home import Home
from locket_app.web.guard import get_caller
from locket_app.web.owner import OwnerAuth
from locket_app.web.startup import Startup
from locket_app.web.ui.action_tab import Action, ActionTab, Parts
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.audit import challenge, views
from locket_app.web.ui.audit.actions import ACTIONS, AuditActions
from locket_app.web.ui.audit.runs import AuditRunner
from locket_app.web.ui.components import NO_CONCURRENCY_LIMIT, QUIET
from locket_app.web.ui.form import Form
from locket_app.web.ui.markup import hint, notice

_ROLE_CHANGED = "You have signed in since this tab was drawn. It now shows the owner's controls."


class AuditTab(ActionTab[AuditActions]):
    """Shows reports, starts audits, and lets the caller try their own prompts."""

    def __init__(self, startup: Startup, owner: OwnerAuth, home: Home, *, is_demo: bool) -> None:
        super().__init__("audit", ACTIONS, startup, owner)
        self._home = home
        self._is_demo = is_demo
        self._runner = AuditRunner()
        self._lay_out()
        self._dispatch_forms_of(["summary", "start", "progress"])
        self.show_on(self._on_role_change)
        # This is a chat, not an action: it waits in Locket's own queue.
        self._parts["challenge"].submit(
            self.try_to_leak, outputs=self._parts["attempt"], **QUIET, **NO_CONCURRENCY_LIMIT
        )

    def render_for(self, request: gr.Request) -> Parts:
        return self._render(get_caller(request))

    def authorise(self, request: gr.Request, form: Form) -> AuditActions:
        # Anyone may use this tab. Each action checks the caller for the rights that it needs.
        return AuditActions(self._startup.wait(), get_caller(request), form, self._runner)

    def try_to_leak(self, request: gr.Request, event: gr.EventData) -> Iterator[str]:
        form = Form.from_payload(event._data)
        caller = get_caller(request)
        try:
            yield from challenge.run_attempt(
                self._startup.wait(), form, caller, is_demo=self._is_demo
            )
        except LocketError as error:
            yield _render_error(error)

    def _run(self, action: Action[AuditActions], handler: AuditActions) -> Iterator[Parts]:
        if handler.has_signed_in_since:
            yield self._render(handler.caller) | {action.notice_part: notice(_ROLE_CHANGED)}
            return
        try:
            yield from action.run(handler)
        except LocketError as error:
            yield {action.notice_part: _render_error(error)}

    def _render(self, caller: Caller) -> Parts:
        # An attempt may show the owner's values, so it is cleared like every other part.
        parts = dict.fromkeys(self._parts, "") | {
            "scope": self._render_banner(is_owner=caller.is_owner),
            "challenge": challenge.render_form(is_owner=caller.is_owner, is_demo=self._is_demo),
            "start": hint("An audit can be run once the model has loaded."),
        }
        try:
            # A stored report needs no model, so it is shown while the model loads.
            parts |= views.render_report(self._runner.list_reports(self._home, caller), self._home)
            if service := self._startup.service:
                parts |= AuditActions(service, caller, Form(), self._runner).render_controls()
        except LocketError as error:
            parts["notice"] = _render_error(error)
        return parts

    def _lay_out(self) -> None:
        self._add_part("scope")
        with gr.Row(elem_id="audit-top"):
            self._add_card("Verdict", report_notice="", summary="")
            with gr.Column(elem_id="audit-side"):
                self._add_card("Try to make it leak", challenge="", attempt="")
                self._add_card("Run an audit", start="", progress="", notice="")
        self._add_part("report")


def _render_error(error: LocketError) -> str:
    return notice(reword_for_page(redact_keys(str(error))))
