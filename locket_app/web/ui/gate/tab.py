"""Lays out the Gate tab, and connects it to its actions."""

from collections.abc import Iterator

import gradio as gr

from locket_app.core.errors import InputError
from locket_app.store.demo_update import list_outdated
from locket_app.web.client import read_cookie
from locket_app.web.owner import OwnerAuth
from locket_app.web.sandboxes import Sandboxes
from locket_app.web.startup import Startup
from locket_app.web.ui.action_tab import Action, ActionTab, Parts
from locket_app.web.ui.components import QUIET, Updates
from locket_app.web.ui.form import Form
from locket_app.web.ui.gate import log_views, training_views
from locket_app.web.ui.gate.actions import ACTIONS
from locket_app.web.ui.gate.context import GateContext
from locket_app.web.ui.gate.state import GateTabStates
from locket_app.web.ui.gate.training_actions import render_without_task


class GateTab(ActionTab[GateContext]):
    """The owner manages the deployment's keys here, and a visitor those of their own sandbox."""

    def __init__(self, startup: Startup, owner: OwnerAuth, sandboxes: Sandboxes) -> None:
        super().__init__("gate", ACTIONS, startup, owner)
        self._sandboxes = sandboxes
        self._states = GateTabStates()
        self._lay_out()
        self._dispatch_forms_of(self._parts)
        self._on_role_change(self.show_for_new_role, outputs=self._outputs, **QUIET)

    def render_for(self, request: gr.Request) -> Parts:
        self._require_startup_finished()
        context = self._context_for(request, Form())
        # The owner's sign-in link opens this tab, so it points to the offer on the Your data tab.
        has_newer_demo = bool(list_outdated(self._startup.wait().home))
        banner = self._render_banner(scope=context.scope, has_newer_demo=has_newer_demo)
        return context.render_overview() | {"scope": banner}

    def authorise(self, request: gr.Request, form: Form) -> GateContext:
        context = self._context_for(request, form)
        has_cookie = bool(request.request and read_cookie(request.request, "visitor"))
        context.check_rights(has_cookie=has_cookie)
        return context

    def show_for_new_role(self, request: gr.Request) -> Updates:
        """Redraw the tab after signing in, so that nothing of the visitor's gate stays on it."""
        cleared = {action.notice_part: "" for action in ACTIONS.values()}
        return self._to_updates(cleared | render_without_task()) | self.show(request)

    def _run(self, action: Action[GateContext], handler: GateContext) -> Iterator[Parts]:
        try:
            yield from action.run(handler)
        except InputError:
            # The page may have been out of date. Then it must show what a second try would act on.
            yield handler.render_stored()
            raise

    def _context_for(self, request: gr.Request, form: Form) -> GateContext:
        caller = self._sandboxes.identify_caller(request)
        return GateContext(
            self._startup.wait(), caller, request.session_hash, form, self._states, self._sandboxes
        )

    def _lay_out(self) -> None:
        self._add_part("scope")
        with gr.Column(elem_id="gate-work", elem_classes="work"):
            with gr.Row(elem_classes="pair"):
                self._add_card("1. Choose keys", key_set="", key_set_notice="")
                self._add_card(
                    "2. Watch the gate learn them",
                    training=training_views.render_idle(),
                    training_notice="",
                )
            self._add_part("new_keys")
            self._add_part("unseen")
            self._add_part("dialog")
            self._add_card("3. Rotate, expire or revoke", issue="", keys_notice="", keys="")
            with gr.Row(elem_classes="pair"):
                self._add_card(
                    "Test the gate",
                    tests=training_views.render_test_forms(),
                    test_notice="",
                    test_result="",
                )
                self._add_card(
                    "Gate versions", versions="", versions_progress="", versions_notice=""
                )
            self._add_card(
                "Access log", log_filter=log_views.render_filter_form(), log_notice="", log=""
            )
