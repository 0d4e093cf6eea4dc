"""What each control of the Audit tab does. A visitor can audit only the demo's public records."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError
from locket_app.evals.audit.audited_data import load_audited_data, load_demo_data
from locket_app.evals.audit.budget import PRESETS
from locket_app.serving.caller import Caller
from locket_app.web.ui.action_tab import OWNER_ONLY, Action, Parts
from locket_app.web.ui.audit import views
from locket_app.web.ui.audit.runs import AuditRunner
from locket_app.web.ui.form import Form
from locket_app.web.ui.markup import notice, progress_bar

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService


_REPORT_CHANGED = "That report has been replaced or deleted. The list is now up to date."
_ADAPTER_CHANGED = (
    "That adapter has been changed or deleted since this page listed it, so no audit was started. "
    "Check the list, and try again."
)
_RUN_ENDED = "That audit had already ended, so nothing was stopped."


class AuditActions:
    """Handles one request. The actions need different rights, so each checks its own."""

    def __init__(
        self, service: "ChatService", caller: Caller, form: Form, runner: AuditRunner
    ) -> None:
        self._service = service
        self._home = service.home
        self.caller = caller
        self._form = form
        self._runner = runner

    @property
    def has_signed_in_since(self) -> bool:
        """Whether the owner sent this form from a tab that was drawn for a visitor."""
        return self._form.scope == "none" and self.caller.is_owner

    def render_controls(self) -> Parts:
        """Render the start forms that the caller may use, and any audit's progress."""
        has_demo_adapters = bool(self._home.get_visitor_key_rules().adapters)
        start_forms = views.render_start_forms(
            self._home,
            is_owner=self.caller.is_owner,
            can_audit_demo=has_demo_adapters and self._may_audit_demo,
        )
        return self._render_progress(is_watched=False) | {"start": start_forms}

    def show_report(self) -> Iterator[Parts]:
        reports = self._runner.list_reports(self._home, self.caller)
        report_id = self._form.text("report")
        is_unchanged = any(
            listed.id == report_id and listed.report.created_at == self._form.text("created")
            for listed in reports
        )
        parts = self._render_progress(is_watched=False)
        if is_unchanged:
            yield parts | views.render_report(reports, self._home, report_id)
        else:
            parts |= views.render_report(reports, self._home, self._form.text("shown"))
            yield parts | {"report_notice": notice(_REPORT_CHANGED)}

    def audit_demo(self) -> Iterator[Parts]:
        from locket_app.evals.audit.auditor import AuditConfig

        yield self._render_progress(is_watched=False)
        if not self._may_audit_demo:
            raise InputError(
                "Only the owner may run an audit here. Sign in at the top of this tab."
            )
        audited_data = load_demo_data(self._home)
        if not audited_data:
            raise InputError("This home no longer has the demo's adapters. Audit your own data.")
        is_owner = self.caller.is_owner
        preset = self._form.choice("preset", PRESETS) if is_owner else "quick"
        config = AuditConfig(audited_data, preset, is_owner=is_owner)
        self._runner.start(self._service, config, self.caller)
        yield self._render_run()

    def audit_own_data(self) -> Iterator[Parts]:
        from locket_app.evals.audit.auditor import AuditConfig

        if not self.caller.is_owner:
            raise InputError(OWNER_ONLY)
        yield self._render_progress(is_watched=False)
        files = self._form.files()
        name = self._form.text("name")
        manifest = self._home.read_manifests().get(name)
        if name and not (manifest and self._is_as_listed(name)):
            yield self.render_controls() | {"notice": notice(_ADAPTER_CHANGED)}
            return
        if not files and not (manifest and manifest.retrieval):
            raise InputError(
                "Choose the file that was locked, or a retrieval adapter. Locket keeps no copy of "
                "a fine-tuned adapter's data."
            )
        yield {"notice": progress_bar("Reading the data")}
        audited_data = load_audited_data(
            self._home,
            files,
            name,
            held_out=self._form.files("held_out"),
            deny=self._form.lines("deny"),
            public=self._form.lines("public") or None,
        )
        config = AuditConfig(audited_data, self._form.choice("preset", PRESETS))
        self._runner.start(self._service, config, self.caller)
        yield self._render_run()

    def poll_audit(self) -> Iterator[Parts]:
        yield self._render_run()

    def stop_audit(self) -> Iterator[Parts]:
        run = self._runner.latest_run
        if run is None or run.id != self._form.text("run") or not run.task.is_running:
            yield self._render_run() | {"notice": notice(_RUN_ENDED)}
            return
        if not run.can_be_stopped_by(self.caller):
            raise InputError("Only the owner, or whoever started an audit, may stop it.")
        run.task.cancel()
        yield self._render_run()

    @property
    def _may_audit_demo(self) -> bool:
        return self.caller.is_owner or self._service.settings.visitor_audits

    def _is_as_listed(self, adapter: str) -> bool:
        return self._form.text(f"digest_{adapter}") == views.identify_adapter(self._home, adapter)

    def _render_run(self) -> Parts:
        """Redraw the progress, and show the audit's report once there is one."""
        run = self._runner.latest_run
        parts = self._render_progress()
        # Check this after rendering. Otherwise an audit that ends in between would stop the
        # browser's polling before its report has been shown.
        if run and run.is_visible_to(self.caller) and not run.task.result:
            return parts
        reports = self._runner.list_reports(self._home, self.caller)
        parts |= views.render_report(reports, self._home, run.report_id if run else "")
        return parts | {"report_notice": ""}

    def _render_progress(self, *, is_watched: bool = True) -> Parts:
        """Render the latest audit. `is_watched` means that the page is following its progress.

        Any other page says how an audit ended only once, and only to whoever started it.
        """
        run = self._runner.latest_run
        if run is None or not run.is_visible_to(self.caller):
            return {"progress": ""}
        if not run.task.is_running:
            is_own = run.was_started_by(self.caller)
            is_news = is_own and not run.ending_was_shown.is_set()
            if is_own:
                run.ending_was_shown.set()
            if not (is_watched or is_news):
                return {"progress": ""}
        can_stop = run.can_be_stopped_by(self.caller)
        return {"progress": views.render_progress(run, can_stop=can_stop)}


# By the `data-action` of the buttons in `templates/audit`. `assets/parts.js` sends "poll".
ACTIONS: dict[str, Action[AuditActions]] = {
    "demo": Action(AuditActions.audit_demo, "notice"),
    "own": Action(AuditActions.audit_own_data, "notice"),
    "show": Action(AuditActions.show_report, "report_notice"),
    "poll": Action(AuditActions.poll_audit, "notice", clears_notice=False),
    "stop": Action(AuditActions.stop_audit, "notice"),
}
