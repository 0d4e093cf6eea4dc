"""Renders the Audit tab's report, its start forms and its progress."""

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from locket_app.evals.audit.adapter_watch import read_stamp
from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.audit.rendering.document import (
    render_details,
    render_document,
    render_verdict,
)
from locket_app.evals.audit.rendering.numbers import format_utc_time
from locket_app.evals.audit.report import HTML_FILE, JSON_FILE, Report, report_to_json
from locket_app.store.demo_adapters import is_earlier_demo
from locket_app.store.home import Home
from locket_app.web.client import MAX_UPLOAD_BYTES
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.audit.runs import SHIPPED_REPORT_ID, AuditRun, ListedReport
from locket_app.web.ui.markup import confirmation, hint, notice, render


def render_report(reports: Sequence[ListedReport], home: Home, report_id: str = "") -> Parts:
    """Render the summary and the details of the report with this id, or else of the first."""
    if not reports:
        return {"summary": hint("No audit has been run from this page yet."), "report": ""}
    selected = next((listed for listed in reports if listed.id == report_id), reports[0])
    report = selected.report
    replaced_adapters = _find_replaced_adapters(report, home)
    # The shipped report is newer than an earlier release's adapters, so it is not out of date.
    earlier_adapters = [
        name
        for name, manifest in home.read_manifests().items()
        if selected.id == SHIPPED_REPORT_ID and is_earlier_demo(name, manifest.digest)
    ]
    # The audit's template has escaped these pieces already, which `Markup` tells ours.
    summary = render(
        "audit/report.jinja",
        "summary",
        verdict_html=Markup(render_verdict(report)),
        earlier_adapters=earlier_adapters,
        replaced_adapters=[name for name in replaced_adapters if name not in earlier_adapters],
        reports=reports,
        selected=selected,
        format_time=format_utc_time,
        downloads=[
            # This document goes into an attribute, so it must be escaped like any other text.
            ("Save as HTML", HTML_FILE, str(render_document(report))),
            ("Save as JSON", JSON_FILE, report_to_json(report)),
        ],
    )
    details_html = Markup(render_details(_reword_advice(report)))
    details = render("audit/report.jinja", "details", details_html=details_html)
    return {"summary": summary, "report": details}


def render_start_forms(home: Home, *, is_owner: bool, can_audit_demo: bool) -> str:
    manifests = home.read_manifests() if is_owner else {}
    return render(
        "audit/run.jinja",
        "start_forms",
        is_owner=is_owner,
        can_audit_demo=can_audit_demo,
        presets=list(PRESETS),
        adapters={name: identify_adapter(home, name) for name in manifests},
        has_stores=any(manifest.retrieval for manifest in manifests.values()),
        max_bytes=MAX_UPLOAD_BYTES,
    )


def identify_adapter(home: Home, name: str) -> str:
    """Return a text that changes if the adapter or its store does. It is empty for none."""
    stamp = read_stamp(home, name)
    return stamp.digest if stamp else ""


def render_progress(run: AuditRun, *, can_stop: bool) -> str:
    """Render a running audit's progress bar, or how the audit ended."""
    task = run.task
    audit = f"The audit of {run.subject}"
    if task.is_running:
        return render(
            "audit/run.jinja",
            "running",
            run_id=run.id,
            subject=run.subject,
            stage="Stopping" if task.is_cancelled else task.stage,
            fraction=task.fraction,
            can_stop=can_stop and not task.is_cancelled,
        )
    if task.result and task.is_cancelled:
        return confirmation(f"{audit} ended before it could be stopped, and made its report.")
    if task.result:
        return confirmation(f"{audit} ended after {task.seconds / 60:.1f} min.")
    if task.is_cancelled:
        return hint(f"{audit} was stopped. Start it again in the same way, and it carries on.")
    return notice(reword_for_page(f"{audit} made no report. {task.error}"))


def _reword_advice(report: Report) -> Report:
    """Return the report with advice that names the page's controls. It is never saved so."""

    def reword(texts: list[str]) -> list[str]:
        return [reword_for_page(text) for text in texts]

    return replace(
        report,
        verdict=replace(report.verdict, findings=reword(report.verdict.findings)),
        measures=[replace(measure, notes=reword(measure.notes)) for measure in report.measures],
        notes=reword(report.notes),
    )


def _find_replaced_adapters(report: Report, home: Home) -> list[str]:
    """Return the audited adapters that the home no longer serves as they were."""
    replaced = {
        adapter.name
        for adapter in report.adapters
        if not (live := read_stamp(home, adapter.name)) or live.digest != adapter.digest
    }
    if home.fallback != report.fallback:
        replaced.add(report.fallback)
    return sorted(replaced)
