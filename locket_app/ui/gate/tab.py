"""Lays out the Gate tab, and passes its events to `actions` with the caller's real rights."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from locket_app.caller import Caller
from locket_app.errors import LocketError
from locket_app.keys.secrets import remove_keys
from locket_app.shipped import ASSETS
from locket_app.ui.console import QUIET, Updates
from locket_app.ui.controls import block
from locket_app.ui.gate import log_views, training_views
from locket_app.ui.gate.actions import Actions, Parts
from locket_app.ui.gate.bench import Benches
from locket_app.ui.gate.widgets import button, hint, text_field
from locket_app.ui.markup import notice
from locket_app.ui.owner import PASSWORD_VARIABLE, Owner
from locket_app.ui.sandboxes import Sandboxes
from locket_app.ui.startup import Startup

# Where each action's error is shown: beside the control that was used.
_NOTICES = {
    "key_set_notice": ("upload", "generate", "discard", "train"),
    "keys_notice": ("issue", "rotate", "expire", "revoke", "find_keys"),
    "versions_notice": ("refit", "restore", "start_over"),
    "proof_result": ("sweep", "stress"),
    "log_notice": ("filter_log", "export_log"),
}
_PROOFS = (
    f'<form class="controls">{button("Sweep the vocabulary", "sweep")}</form>'
    + hint("Puts every token where the key goes. The first run takes minutes, and resumes.")
    + f'<form class="controls">{text_field("A live key", "key", "default: a demo key", "password")}'
    + f"{button('Run the stress table', 'stress')}</form>"
    + hint("Offers that key in 23 ways, right, nearly right and misplaced, in 3,923 prompts.")
)


class GateTab:
    def __init__(self, startup: Startup, sandboxes: Sandboxes, owner: Owner) -> None:
        self._startup, self._sandboxes, self._owner = startup, sandboxes, owner
        self._benches = Benches()
        self._script = (ASSETS / "gate.js").read_text(encoding="utf-8")
        self._parts: dict[str, gr.HTML] = {}
        self._lay_out()
        self.outputs = parts = list(self._parts.values())
        # Each form's buttons share one listener, and a key can be revoked during a long job.
        gr.on(
            [part.submit for part in parts],
            self.gate_action,
            None,
            parts,
            trigger_mode="multiple",
            concurrency_limit=8,
            **QUIET,
        )
        gr.on([part.stop for part in parts], self.cancel_job, **QUIET)
        self._parts["scope"].select(self.show_gate_anew, None, parts, **QUIET)

    def _lay_out(self) -> None:
        self._add("scope")
        with gr.Column(elem_id="gate-work"):
            with gr.Row(elem_classes="pair"):
                self._card("1. Choose keys", key_set="", key_set_notice="")
                self._card("2. Watch the gate learn them", training=training_views.idle())
            self._add("secrets")
            self._card("3. Rotate, expire or revoke", issue="", keys_notice="", keys="")
            with gr.Row(elem_classes="pair"):
                self._card("Prove it", proofs=_PROOFS, proof_result="")
                self._card("Gate versions", versions="", versions_notice="")
            self._card("Access log", log_filter=log_views.filter_form(), log_notice="", log="")

    def _card(self, title: str, **parts: str) -> None:
        with gr.Column(elem_classes="card"):
            block(f"<h2>{title}</h2>")
            for name, markup in parts.items():
                self._add(name, markup)

    def _add(self, name: str, markup: str = "") -> None:
        self._parts[name] = gr.HTML(
            markup,
            apply_default_css=False,
            js_on_load=self._script,
            elem_id=f"gate-{name.replace('_', '-')}",
            elem_classes="gate-part",
        )

    def show_gate(self, request: gr.Request) -> Updates:
        caller = self._sandboxes.caller(request)
        try:
            actions = self._actions(caller, wait=False)
            scope = _scope(caller, actions.allowed, self._owner.has_password)
            return self._updates(actions.overview() | {"scope": scope})
        except LocketError as error:
            return self._updates({"scope": notice(str(error))})

    def show_gate_anew(self, request: gr.Request) -> Updates:
        """After signing in or out, nothing of the other role stays on the page."""
        cleared = dict.fromkeys([*_NOTICES, "secrets"], "") | {"training": training_views.idle()}
        return self._updates(cleared) | self.show_gate(request)

    def gate_action(self, request: gr.Request, event: gr.EventData) -> Iterator[Updates]:
        sent = event._data if isinstance(event._data, dict) else {}
        action, fields = sent.get("action"), sent.get("fields")
        slot = next((slot for slot, each in _NOTICES.items() if action in each), "key_set_notice")
        try:
            actions = self._actions(self._sandboxes.caller(request), wait=True)
            steps = actions.run(
                action, sent.get("scope"), fields if isinstance(fields, dict) else {}
            )
            for parts in steps:
                yield self._updates({slot: ""} | parts)
        except LocketError as error:
            yield self._updates({slot: notice(remove_keys(str(error)))})

    def cancel_job(self, request: gr.Request) -> None:
        if job := self._benches.of(self._sandboxes.caller(request)).job:
            job.cancelled.set()

    def _actions(self, caller: Caller, wait: bool) -> Actions:
        if not wait and not self._startup.finished.is_set():
            raise LocketError("This tab opens once the model has loaded.")
        return Actions(self._startup.wait(), caller, self._benches, self._sandboxes)

    def _updates(self, parts: Parts) -> dict[Any, Any]:
        return {self._parts[name]: markup for name, markup in parts.items()}


def _scope(caller: Caller, allowed: bool, has_password: bool) -> str:
    if caller.is_owner:
        scope = "deployment"
        text = (
            "<b>You are the owner.</b> What you change here changes the deployment, for everyone."
        )
        control = '<button type="button" data-sign-out>Sign out</button>'
    else:
        scope = "own" if allowed else "none"
        text = (
            "<b>Give the model new keys in seconds.</b> You are a visitor: your keys and your gate "
            "open the demo's adapters, in this browser alone."
            if allowed
            else "<b>Only the owner can change keys here.</b>"
        )
        how = (
            f'<form class="controls" data-sign-in>'
            f"{text_field('Password', 'password', kind='password')}"
            '<button>Sign in</button></form><p class="notice" role="alert" hidden></p>'
            if has_password
            else hint(
                "On your own machine, open the owner's link that Locket printed in the terminal. "
                f"On a server, start it with a password in {PASSWORD_VARIABLE}."
            )
        )
        control = f"<details><summary>Owner sign-in</summary>{how}</details>"
    return f'<div class="scope" data-scope="{scope}"><p>{text}</p>{control}</div>'
