"""Renders the jobs, with their progress and loss curves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from locket_app.core.errors import LocketError
from locket_app.store.home import Home
from locket_app.training.jobs.estimate import format_duration
from locket_app.training.jobs.job import Job, JobStatus, list_jobs
from locket_app.training.recall_report import TABLE_HEADER
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.charts import LineChart, make_line_chart
from locket_app.web.ui.fingerprints import fingerprint_job
from locket_app.web.ui.markup import render

# Decides which message and which buttons a job's card has.
Phase = Literal["running", "key_ready", "done", "paused", "resumable", "needs_upload", "unreadable"]

CANCELLED_TOO_LATE = "The job had finished before it could be cancelled, so its adapter is live."


@dataclass(frozen=True)
class JobCard:
    """What the page shows of a job, as read at one moment."""

    name: str
    phase: Phase
    error: str | None = None
    stage: str = ""
    fraction: float | None = None
    progress_details: Sequence[str] = ()
    charts: Sequence[LineChart] = ()
    notes: Sequence[str] = ()
    recall_rows: Sequence[Sequence[object]] = ()
    warnings: Sequence[str] = ()
    is_retrieval: bool = False
    is_stopping: bool = False  # it has been asked to pause or to end
    unconfirmed_key: str | None = None  # the name of a live key that nobody may have seen
    fingerprint: str = ""


def read_job_cards(home: Home) -> list[JobCard]:
    """Return what the page shows of each of the home's jobs."""
    cards = []
    for job in list_jobs(home):
        card = _read_job_card(job)
        # A cancelled job may be removed while it is read. It would look stopped, which ends the
        # browser's polling, and so its card would stay.
        if job.folder.exists():
            cards.append(card)
    return cards


def render_jobs(cards: Sequence[JobCard]) -> str:
    return render("data/jobs.jinja", "job_list", jobs=cards, recall_header=TABLE_HEADER)


def render_cancel_dialog(name: str, seen: str) -> str:
    return render("data/jobs.jinja", "cancel_dialog", name=name, seen=seen)


def render_questions(name: str, questions: Sequence[str]) -> str:
    """Render questions to try with a new adapter. Without any, it is empty."""
    return render("data/jobs.jinja", "question_list", name=name, questions=questions)


def _read_job_card(job: Job) -> JobCard:
    """Read a job's status from disk. A damaged job gets a card too, so that it can be cancelled."""
    fingerprint = ""
    try:
        # It is read first, so that a card is never older than the fingerprint that it carries.
        fingerprint = fingerprint_job(job)
        status = job.status()
        phase = _find_phase(job, status)
        is_retrieval = job.exists and job.read_spec().plan.method == "retrieval"
        unconfirmed_key = job.unconfirmed_key.find_live_name()
    except LocketError as error:
        return JobCard(job.name, "unreadable", str(error), fingerprint=fingerprint)
    progress_details = []
    if status.recall is not None:
        progress_details.append(f"recall {status.recall:.0%}")
    if status.seconds_left:
        progress_details.append(f"{format_duration(status.seconds_left)} left")
    charts = [
        make_line_chart(f"Loss: {run_name}", curve, ".3f")
        for run_name, curve in status.curves.items()
    ]
    recall = job.read_recall_report() if status.state == "done" else None
    warnings = [*(recall.warnings if recall else ()), *status.warnings]
    if status.state == "done" and job.is_cancelled:
        warnings.insert(0, CANCELLED_TOO_LATE)
    return JobCard(
        job.name,
        phase,
        error=status.error,
        stage=_describe_stage(job, status),
        fraction=status.share,
        progress_details=progress_details,
        charts=charts,
        notes=[reword_for_page(note) for note in status.notes],
        recall_rows=recall.table_rows if recall else (),
        warnings=warnings,
        is_retrieval=is_retrieval,
        is_stopping=job.is_cancelled or job.is_paused,
        unconfirmed_key=unconfirmed_key,
        fingerprint=fingerprint,
    )


def _describe_stage(job: Job, status: JobStatus) -> str:
    if job.is_cancelled:
        return "Cancelling"
    return "Pausing" if job.is_paused else status.stage


def _find_phase(job: Job, status: JobStatus) -> Phase:
    if status.state in ("starting", "running"):
        return "running"
    if status.state == "done":
        return "key_ready" if job.read_spec().plan.issues_key else "done"
    if not job.has_input:
        return "needs_upload"
    return "paused" if job.is_paused else "resumable"
