"""Follows, pauses, cancels and resumes jobs, and shows a finished job's key."""

from collections.abc import Iterator
from contextlib import suppress

from locket_app.core.errors import LocketError
from locket_app.core.progress import no_progress
from locket_app.data.scrub.scrubber import unload_detectors
from locket_app.store.adapter_store import check_adapter_name
from locket_app.store.records.record_store import read_store
from locket_app.training.jobs.job import Job
from locket_app.training.jobs.key_issue import confirm_key_shown, issue_key
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.data import job_views
from locket_app.web.ui.data.context import DataContext
from locket_app.web.ui.data.questions import suggest_questions
from locket_app.web.ui.fingerprints import fingerprint_job
from locket_app.web.ui.gate.key_views import render_new_keys
from locket_app.web.ui.markup import notice, progress_bar, unseen_marker


def start_worker(context: DataContext, job: Job) -> None:
    """Start the job's process, after freeing the GPU memory that the server does not need."""
    unload_detectors()
    if service := context.startup.service:
        service.engine.base.profile.release_memory()
    job.start_in_background()


def poll_jobs(context: DataContext) -> Iterator[Parts]:
    cards = job_views.read_job_cards(context.home)
    if any(card.phase == "running" for card in cards):
        # Leave the library alone until all jobs have ended: its form may be half filled in.
        yield {"jobs": job_views.render_jobs(cards)}
    else:
        yield context.render_jobs_and_library()


def ask_to_cancel(context: DataContext) -> str:
    job = _require_seen_job(context, "Nothing was cancelled")
    return job_views.render_cancel_dialog(job.name, context.form.text("seen"))


def cancel_job(context: DataContext) -> Iterator[Parts]:
    job = _require_seen_job(context, "Nothing was cancelled")
    message = None
    if job.cancel() == "too late":
        message = f"{job_views.CANCELLED_TOO_LATE} The Gate tab issues keys for {job.name}."
    yield context.render_jobs_and_library() | {"jobs_notice": notice(message)}


def dismiss_job(context: DataContext) -> Iterator[Parts]:
    _require_seen_job(context, "Nothing was dismissed").cancel()
    yield context.render_jobs_and_library()


def pause_job(context: DataContext) -> Iterator[Parts]:
    _require_seen_job(context, "Nothing was paused").pause()
    yield from poll_jobs(context)


def resume_job(context: DataContext) -> Iterator[Parts]:
    start_worker(context, _require_seen_job(context, "Nothing was resumed"))
    yield context.render_jobs_and_library()


def show_job_key(context: DataContext) -> Iterator[Parts]:
    """Issue the key of a finished job, and show it. The browser then sends "seen"."""
    job = _require_seen_job(context, "No key was issued")
    if context.startup.service is None:  # the job has just made the home's first fallback
        yield {"jobs_notice": progress_bar("Loading the model")}
        context.startup.begin()
    key_manager = context.startup.wait().key_manager
    yield {"jobs_notice": progress_bar("Training the gate on the new key")}
    # Everything else is rendered first, so that no error can keep the key from the owner.
    parts = context.render_jobs_and_library() | {
        "questions": job_views.render_questions(job.name, _list_questions(context, job.name))
    }
    with job.lock():
        # A second click waits here, and must not replace the key that the first has shown.
        _require_seen_job(context, "No key was issued")
        entry = issue_key(job, key_manager, no_progress)
        marker = unseen_marker(job=job.name, seen=fingerprint_job(job))
    yield parts | {"new_keys": render_new_keys([entry]), "unseen": marker}


def confirm_job_key(context: DataContext) -> Iterator[Parts]:
    job = _find_job(context)
    with job.lock():
        if context.form.text("seen") == fingerprint_job(job):
            confirm_key_shown(job)
    yield context.render_jobs_and_library() | {"unseen": ""}


def _find_job(context: DataContext) -> Job:
    name = context.form.text("job")
    check_adapter_name(name)
    return Job(context.home, name)


def _require_seen_job(context: DataContext, outcome: str) -> Job:
    job = _find_job(context)
    context.require_seen(
        lambda: fingerprint_job(job) if job.folder.is_dir() else None,
        f"{outcome}, because that job has finished or changed since it was shown. "
        "The jobs are now shown as they are.",
    )
    return job


def _list_questions(context: DataContext, name: str) -> list[str]:
    with suppress(LocketError):  # the key is shown only once, so nothing may keep it from the owner
        live = context.adapters.require_live(name)
        if live.manifest.retrieval:
            return suggest_questions(read_store(live.folder, live.manifest))
    return []
