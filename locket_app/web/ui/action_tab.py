"""The base class of the Audit, Gate and Your data tabs.

Such a tab is a set of named parts. Each part is a `gr.HTML` that holds plain HTML forms. When a
button is pressed, `assets/parts.js` sends its `data-action` and the form's fields to
`ActionTab.dispatch`. That checks the caller's rights, looks the action up in the tab's table, and
streams back the new HTML of the parts that the action changes.

A notice part holds a message about the latest action. Each new action empties all of them.

An action that is hard to undo first opens a dialog, which names the consequences and holds any
choice. The dialog's own button sends the action again, with the field `confirmed`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import gradio as gr

from locket_app.core.errors import InputError, LocketError
from locket_app.core.redaction import redact_keys
from locket_app.core.settings import PASSWORD_VARIABLE
from locket_app.core.shipped import ASSETS_DIR
from locket_app.web.guard import get_caller
from locket_app.web.owner import OwnerAuth
from locket_app.web.startup import Startup
from locket_app.web.ui.components import QUIET, Updates, html_block
from locket_app.web.ui.form import OUTDATED_PAGE, Form
from locket_app.web.ui.markup import notice, render

# HTML by the name of the part that shows it.
Parts = dict[str, str]
# The class whose methods carry out a tab's actions. Each request gets a new instance.
Handler = TypeVar("Handler")

OWNER_ONLY = "Only the owner may do that. Sign in at the top of this tab."
_SIGN_IN_ENDED = (
    "Only the owner may do that, and your sign-in has ended. Reload the page, and sign in again."
)


@dataclass(frozen=True)
class Action(Generic[Handler]):
    """One row of a tab's table of actions."""

    run: Callable[[Handler], Iterator[Parts]]  # yields the changed parts, once or several times
    notice_part: str  # where an error is shown: beside the control that was used
    clears_notice: bool = True  # False for polling, which must not erase an unread message
    ask: Callable[[Handler], str] | None = None  # renders the dialog, for the tab's part "dialog"

    def open_dialog(self, handler: Handler) -> Iterator[Parts]:
        if self.ask:
            yield {"dialog": self.ask(handler)}


class ActionTab(ABC, Generic[Handler]):
    """Holds a tab's parts, and dispatches its forms. A subclass adds the parts and the rights."""

    def __init__(
        self, name: str, actions: Mapping[str, Action[Handler]], startup: Startup, owner: OwnerAuth
    ) -> None:
        """An unknown action's error is shown in the notice part of the table's first action."""
        self._name = name
        self._actions = actions
        self._default_notice_part = next(iter(actions.values())).notice_part
        self._startup = startup
        self._owner = owner
        self._parts: dict[str, gr.HTML] = {}
        self._script = (ASSETS_DIR / "parts.js").read_text(encoding="utf-8")

    @abstractmethod
    def render_for(self, request: gr.Request) -> Parts:
        """Render the whole tab, with only what the caller may see."""

    @abstractmethod
    def authorise(self, request: gr.Request, form: Form) -> Handler:
        """Check the caller's rights, and return the handler that acts with those rights.

        Raise a `LocketError` to refuse. What the page shows or hides is no protection, because any
        client can send any action.
        """

    def show_on(self, listen: Callable[..., Any]) -> None:
        """Redraw the tab on an event. `listen` adds a Gradio listener, such as `tab.select`."""
        listen(self.show, outputs=self._outputs, api_name=f"show_{self._name}", **QUIET)

    def show(self, request: gr.Request) -> Updates:
        try:
            parts = self.render_for(request)
        except LocketError as error:
            parts = {"scope": notice(str(error))}
        return self._to_updates(parts)

    def dispatch(self, request: gr.Request, event: gr.EventData) -> Iterator[Updates]:
        """Run the action of a submitted form, and stream the parts that it changes."""
        form = Form.from_payload(event._data)
        action = self._actions.get(form.action)
        notice_part = action.notice_part if action else self._default_notice_part
        stale_parts = set()
        if action is None or action.clears_notice:
            stale_parts = {listed.notice_part for listed in self._actions.values()}
        try:
            self._refuse_ended_sign_in(request, form)
            handler = self.authorise(request, form)
            if action is None:
                raise InputError(OUTDATED_PAGE)
            if action.ask and not form.text("confirmed"):
                action = replace(action, run=action.open_dialog)
            has_shown_notice = False
            for parts in self._run(action, handler):
                self._refuse_ended_sign_in(request, form)
                yield self._to_updates(dict.fromkeys(stale_parts, "") | parts)
                # From now on, a long action replaces only its own notice, such as a progress bar.
                # Any other is from an action that began later.
                has_shown_notice |= notice_part in parts
                stale_parts = {notice_part} if has_shown_notice else set()
        except LocketError as error:
            # The message may quote a field into which the user pasted a key.
            error_notice = {notice_part: notice(redact_keys(str(error)))}
            yield self._to_updates(dict.fromkeys(stale_parts, "") | error_notice)

    def _refuse_ended_sign_in(self, request: gr.Request, form: Form) -> None:
        """Refuse the action of an owner whose sign-in has ended, before it or while it runs."""
        was_owner = form.scope == "deployment" or get_caller(request).is_owner
        if was_owner and not (request.request and self._owner.is_signed_in(request.request)):
            raise InputError(_SIGN_IN_ENDED)

    def _run(self, action: Action[Handler], handler: Handler) -> Iterator[Parts]:
        """Run an action. A subclass can wrap this, to explain further kinds of error."""
        return action.run(handler)

    def _add_part(self, name: str, html: str = "") -> None:
        self._parts[name] = gr.HTML(
            html,
            apply_default_css=False,
            js_on_load=self._script,
            elem_id=f"{self._name}-{name.replace('_', '-')}",
            elem_classes="part",
        )

    def _add_card(self, title: str, **parts: str) -> None:
        """Add a card with a heading, and below it the given parts with their first HTML."""
        with gr.Column(elem_classes="card"):
            html_block(render("page.jinja", "card_heading", title=title))
            for name, html in parts.items():
                self._add_part(name, html)

    def _dispatch_forms_of(self, part_names: Iterable[str]) -> None:
        """Send the forms of these parts to `dispatch`. Call it once all parts have been added."""
        gr.on(
            [self._parts[name].submit for name in part_names],
            self.dispatch,
            outputs=self._outputs,
            api_name=f"{self._name}_action",
            # All buttons share this listener, and a key must be revocable during a long action.
            trigger_mode="multiple",
            **QUIET,
        )

    def _render_banner(self, **arguments: object) -> str:
        """Render the top of the tab, which says whose data is shown and has the owner's sign-in."""
        sign_in = {"has_password": self._owner.has_password, "variable": PASSWORD_VARIABLE}
        return render(f"{self._name}/tab.jinja", "banner", sign_in=sign_in, **arguments)

    def _require_startup_finished(self) -> None:
        if not self._startup.finished.is_set():
            raise LocketError("This tab opens once the model has loaded.")

    @property
    def _on_role_change(self) -> Callable[..., Any]:
        """Adds a listener for the event that `parts.js` triggers after signing in."""
        return self._parts["scope"].select

    @property
    def _outputs(self) -> list[gr.HTML]:
        return list(self._parts.values())

    def _to_updates(self, parts: Parts) -> Updates:
        return {self._parts[name]: html for name, html in parts.items()}
