"""What every action of the Gate tab is given: whose keys it acts on, and how to draw them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError
from locket_app.serving.caller import Caller
from locket_app.store.access_log import LogEntry, read_entries
from locket_app.web.sandboxes import Sandboxes
from locket_app.web.ui.action_tab import OWNER_ONLY, Parts
from locket_app.web.ui.fingerprints import fingerprint_adapters
from locket_app.web.ui.form import Form
from locket_app.web.ui.gate import key_views, log_views, training_views
from locket_app.web.ui.gate.state import GateTabStates
from locket_app.web.ui.gate.task import GateTask
from locket_app.web.ui.markup import unseen_marker

if TYPE_CHECKING:
    from locket_app.gate.key_manager import KeyManager
    from locket_app.serving.chat_service import ChatService

_REDRAW_SECONDS = 0.25


class GateContext:
    """One request. The owner acts on the deployment, and a visitor on their own sandbox."""

    def __init__(
        self,
        service: "ChatService",
        caller: Caller,
        page_id: str | None,
        form: Form,
        states: GateTabStates,
        sandboxes: Sandboxes,
    ) -> None:
        self.service = service
        self.caller = caller
        self.form = form
        self.sandboxes = sandboxes
        self.state = states.get(caller)
        self.filters = states.get_filters(self.state, page_id)
        self._states = states
        if caller.is_owner:
            self.rules = service.key_manager.rules()
        else:
            self.rules = service.home.get_visitor_key_rules()

    @property
    def key_manager(self) -> "KeyManager | None":
        """The caller's keys and gate. A visitor has none until they have trained a gate."""
        if self.caller.is_owner:
            return self.service.key_manager
        return self.sandboxes.get(self.caller.browser)

    def require_key_manager(self) -> "KeyManager":
        key_manager = self.key_manager
        if key_manager is None:
            raise InputError("You have no gate of your own yet. Train one at the top of this tab.")
        return key_manager

    @property
    def scope(self) -> str:
        """Whose keys the caller may change, as the banner names it: deployment, own or none."""
        if self.caller.is_owner:
            return "deployment"
        if self.service.settings.visitor_gates and self.rules.adapters:
            return "own"
        return "none"

    def check_rights(self, *, has_cookie: bool) -> None:
        """Refuse unless the caller may change the very keys that their page was showing."""
        page_is_current = self.form.scope == self.scope
        if self.caller.is_owner and not page_is_current:
            raise InputError("You have signed in as the owner since this page loaded. Reload it.")
        if self.scope == "none" or not page_is_current:
            raise InputError(OWNER_ONLY)
        if self.caller.browser is not None:
            return
        if has_cookie:  # it was signed by an earlier run of the app
            raise InputError(
                "Your session has ended, because Locket was restarted. Reload the page."
            )
        raise InputError(
            "Your session has ended. Reload the page. If you see this again, your browser is "
            "blocking this page's cookie: allow it."
        )

    def fingerprint_adapters(self) -> dict[str, str]:
        """Return the fingerprint of each adapter that a key may open, by its name."""
        manifests = self.service.home.read_manifests()
        return {name: fingerprint_adapters([name], manifests) for name in self.rules.adapters}

    def run_task(self, task: GateTask) -> Iterator[Parts]:
        """Start a task, and stream its progress and then its outcome."""
        self._states.start_task(self.caller, self.state, task)
        try:
            while task.background.is_running:
                yield task.render_progress(polls=False)
                task.background.finished.wait(_REDRAW_SECONDS)
        finally:
            task.abandon()  # Gradio closes this generator when the page has gone
        yield self.render_task(task)

    def render_task(self, task: GateTask) -> Parts:
        """Render a task's progress, or its outcome and all that it may have changed."""
        if task.background.is_running:
            return task.render_progress(polls=True)
        parts = self.render_stored() | task.render_outcome()
        if not task.was_seen:
            parts["unseen"] = unseen_marker(task=task.id)
            if unseen_keys := self.state.unseen_keys:
                parts["new_keys"] = key_views.render_new_keys(unseen_keys)
        return parts

    def render_overview(self) -> Parts:
        """Render the tab, with any task whose outcome the user has not seen yet."""
        task = self.state.task
        if task is None or task.was_seen:
            return self.render_stored()
        if task.background.is_running:
            return self.render_stored() | task.render_progress(polls=True)
        return self.render_task(task)

    def render_stored(self) -> Parts:
        return self.render_key_set() | self.render_tables()

    def render_key_set(self) -> Parts:
        fingerprints = self.fingerprint_adapters().values()
        return {
            "key_set": key_views.render_key_set(self.state.pending_keys, self.rules, fingerprints)
        }

    def render_tables(self) -> Parts:
        """Render the keys, the gate's versions and the access log, as they are stored now."""
        listings = []
        unconfirmed_names = []
        versions = []
        log_entries: Iterator[LogEntry] = iter(())
        if key_manager := self.key_manager:
            listings = key_manager.store.list_by_name()
            unconfirmed_names = key_manager.unconfirmed_keys.find_live_names(
                listings, about_to_show=self.state.unseen_keys
            )
            versions = key_manager.versions.list_all()
            log_entries = read_entries(key_manager.database, self.filters.log)
        is_about_person = self.filters.log.source_ids is not None
        return {
            "issue": key_views.render_issue_form(self.rules, self.fingerprint_adapters().values()),
            "keys": key_views.render_key_list(listings, self.filters.name, unconfirmed_names),
            "versions": training_views.render_versions(versions, self.caller.is_owner),
            "log": log_views.render_entries(log_entries, is_about_person=is_about_person),
        }
