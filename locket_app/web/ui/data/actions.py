"""The table of what each control of the Your data tab does. Only the owner may use any of them."""

from locket_app.web.ui.action_tab import Action
from locket_app.web.ui.data import (
    draft_actions,
    erasure_actions,
    job_actions,
    library_actions,
    view_actions,
)
from locket_app.web.ui.data.context import DataContext

# By the `data-action` of the buttons in `templates/data`. `parts.js` sends "upload", "estimate",
# "poll", "seen" and "list_columns".
ACTIONS: dict[str, Action[DataContext]] = {
    "upload": Action(draft_actions.upload_files, "draft_notice"),
    "sample": Action(draft_actions.load_sample, "draft_notice"),
    "preview": Action(draft_actions.update_preview, "draft_notice"),
    "estimate": Action(draft_actions.update_duration, "draft_notice", clears_notice=False),
    "discard": Action(draft_actions.discard_draft, "draft_notice"),
    "start": Action(draft_actions.start_job, "draft_notice"),
    "retrain": Action(draft_actions.prepare_retraining, "library_notice"),
    "poll": Action(job_actions.poll_jobs, "jobs_notice", clears_notice=False),
    "cancel": Action(job_actions.cancel_job, "jobs_notice", ask=job_actions.ask_to_cancel),
    "dismiss": Action(job_actions.dismiss_job, "jobs_notice"),
    "pause": Action(job_actions.pause_job, "jobs_notice"),
    "resume": Action(job_actions.resume_job, "jobs_notice"),
    "claim": Action(job_actions.show_job_key, "jobs_notice"),
    "seen": Action(job_actions.confirm_job_key, "jobs_notice", clears_notice=False),
    "import": Action(library_actions.import_lora, "library_notice"),
    "fallback": Action(
        library_actions.set_fallback, "library_notice", ask=library_actions.ask_to_set_fallback
    ),
    "roll_back": Action(
        library_actions.roll_back_adapter, "library_notice", ask=library_actions.ask_to_roll_back
    ),
    "delete": Action(
        library_actions.delete_adapter, "library_notice", ask=library_actions.ask_to_delete
    ),
    "update_demo": Action(library_actions.install_newer_demo, "library_notice"),
    "close_editor": Action(library_actions.close_editor, "library_notice"),
    "new_view": Action(view_actions.open_new_view, "library_notice"),
    "edit_view": Action(view_actions.open_existing_view, "library_notice"),
    "list_columns": Action(view_actions.list_columns, "library_notice"),
    "save_view": Action(view_actions.save_view, "library_notice"),
    "new_erasure": Action(erasure_actions.open_erasure, "library_notice"),
    "find_person": Action(erasure_actions.find_person, "library_notice"),
    "erase": Action(erasure_actions.erase, "library_notice", ask=erasure_actions.ask_to_erase),
}
