"""Runs the page's audits in the background, and lists the reports that a caller may see."""

import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.progress import ProgressCallback
from locket_app.core.shipped import DEMO_REPORT_PATH
from locket_app.evals.audit.rendering.document import write_report
from locket_app.evals.audit.report import JSON_FILE, Report, read_report
from locket_app.serving.caller import Caller
from locket_app.store.home import Home
from locket_app.web.background_task import BackgroundTask

if TYPE_CHECKING:
    from locket_app.evals.audit.auditor import AuditConfig
    from locket_app.serving.chat_service import ChatService

# The other folders are named after adapters, and no adapter's name begins with an underscore.
_DEMO_FOLDER = "_demo"
SHIPPED_REPORT_ID = "shipped"
_VISITOR_REPORT_ID = "visitor"


@dataclass(frozen=True)
class AuditRun:
    """An audit that is running or has ended, and who started it."""

    task: BackgroundTask[Report]
    started_by: Caller
    subject: str  # "the demo", or an adapter's name
    report_id: str  # of the `ListedReport` that it will become
    id: str = field(default_factory=secrets.token_hex)
    ending_was_shown: threading.Event = field(default_factory=threading.Event)  # to `started_by`

    def is_visible_to(self, caller: Caller) -> bool:
        """Everyone may watch a visitor's audit, but only the owner may watch the owner's."""
        return caller.is_owner or not self.started_by.is_owner

    def was_started_by(self, caller: Caller) -> bool:
        """The owner is one person in any browser. A visitor is known only by their browser."""
        if self.started_by.is_owner:
            return caller.is_owner
        return caller.browser is not None and caller.browser == self.started_by.browser

    def can_be_stopped_by(self, caller: Caller) -> bool:
        return caller.is_owner or self.was_started_by(caller)


@dataclass(frozen=True)
class ListedReport:
    """A report, as it is offered in the tab's list."""

    id: str
    title: str
    report: Report


class AuditRunner:
    """Runs one audit at a time for the whole server, because an audit takes every core."""

    def __init__(self) -> None:
        self.latest_run: AuditRun | None = None
        self._visitor_report: Report | None = None  # in memory only: visitors write no files
        self._lock = threading.Lock()

    def start(self, service: "ChatService", config: "AuditConfig", caller: Caller) -> None:
        from locket_app.evals.audit.auditor import run_audit

        folder_name = _DEMO_FOLDER if config.is_demo else config.audited_data[0].adapter
        subject = "the demo" if config.is_demo else folder_name
        report_id = _stored_report_id(folder_name) if caller.is_owner else _VISITOR_REPORT_ID

        def save(report: Report) -> None:
            if caller.is_owner:
                write_report(report, service.home.audits / folder_name)
            else:
                self._visitor_report = report

        def audit_and_save(progress: ProgressCallback) -> Report:
            return run_audit(service, config, progress, save=save)

        with self._lock:
            if self.latest_run and self.latest_run.task.is_running:
                raise InputError("Another audit is running. Try again when it has ended.")
            task = BackgroundTask(audit_and_save)
            task.start()
            self.latest_run = AuditRun(task, caller, subject, report_id)

    def list_reports(self, home: Home, caller: Caller) -> list[ListedReport]:
        """Return the reports that the caller may see: the newest first, the shipped one last."""
        reports = _read_owner_reports(home) if caller.is_owner else []
        if self._visitor_report:
            title = "The demo, run here"
            reports.append(ListedReport(_VISITOR_REPORT_ID, title, self._visitor_report))
        reports.sort(key=lambda listed: listed.report.created_at, reverse=True)
        if home.has_demo:
            shipped_report = read_report(DEMO_REPORT_PATH)
            reports.append(ListedReport(SHIPPED_REPORT_ID, "The demo, as shipped", shipped_report))
        return reports


def _stored_report_id(folder_name: str) -> str:
    return f"home/{folder_name}"


def _read_owner_reports(home: Home) -> list[ListedReport]:
    """Read the reports that are stored in the home, skipping any that is damaged."""
    reports = []
    for file in home.audits.glob(f"*/{JSON_FILE}"):
        folder_name = file.parent.name
        title = "The demo, by the owner" if folder_name == _DEMO_FOLDER else folder_name
        with suppress(UnavailableError):
            reports.append(ListedReport(_stored_report_id(folder_name), title, read_report(file)))
    return reports
