"""Lays out the Your data tab, and connects it to its actions."""

from collections.abc import Callable, Iterator

import gradio as gr

from locket_app.core.errors import UnavailableError
from locket_app.web.guard import get_caller
from locket_app.web.owner import OwnerAuth
from locket_app.web.startup import Startup
from locket_app.web.ui.action_tab import Action, ActionTab, Parts
from locket_app.web.ui.data.actions import ACTIONS
from locket_app.web.ui.data.context import DataContext, OutdatedFormError
from locket_app.web.ui.data.draft_actions import render_overview
from locket_app.web.ui.data.drafts import Drafts
from locket_app.web.ui.form import Form
from locket_app.web.ui.markup import notice


class DataTab(ActionTab[DataContext]):
    """The owner locks files and manages adapters here. A visitor sees only a description."""

    def __init__(
        self, startup: Startup, owner: OwnerAuth, clear_outdated_chats: Callable[[], None]
    ) -> None:
        super().__init__("data", ACTIONS, startup, owner)
        self._drafts = Drafts()
        self._clear_outdated_chats = clear_outdated_chats
        self._add_part("scope")
        self._add_part("demo_update")
        with gr.Column(elem_id="data-work", elem_classes="work"):
            self._add_card("1. Choose and check your data", draft="", duration="", draft_notice="")
            self._add_card("2. Watch the job", jobs="", jobs_notice="")
            self._add_part("new_keys")
            self._add_part("unseen")
            self._add_part("dialog")
            self._add_part("questions")
            self._add_card("Adapter library", library="", editor="", library_notice="", importer="")
        self._dispatch_forms_of(self._parts)
        self.show_on(self._on_role_change)

    def render_for(self, request: gr.Request) -> Parts:
        caller = get_caller(request)
        if caller.is_owner:
            self._require_startup_finished()
            parts = render_overview(self.authorise(request, Form()))
        else:
            # The owner may just have signed out, so nothing of theirs may stay.
            self._drafts.remove(caller.browser)
            parts = dict.fromkeys(self._parts, "")
        return parts | {"scope": self._render_banner(is_owner=caller.is_owner)}

    def authorise(self, request: gr.Request, form: Form) -> DataContext:
        # The constructor refuses anyone but the owner.
        return DataContext(
            self._startup,
            get_caller(request),
            form,
            self._drafts,
            self._clear_outdated_chats,
        )

    def _run(self, action: Action[DataContext], handler: DataContext) -> Iterator[Parts]:
        try:
            yield from action.run(handler)
        except OutdatedFormError as error:
            yield error.redraw() | {action.notice_part: notice(str(error))}
        except OSError as error:
            raise UnavailableError(
                f"The home cannot be changed: {error.strerror}. "
                "Check its free space and its permissions."
            ) from error
