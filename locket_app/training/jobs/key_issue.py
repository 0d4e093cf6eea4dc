"""Issues the new adapter's key, which is the last step of `locket lock`.

The process that shows the key makes it, and never the job's own, so no key is written to disk.
The job stays until the key has been shown. Resuming or cancelling it before then revokes the key.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError
from locket_app.core.key_format import generate_key
from locket_app.core.progress import ProgressCallback
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.key_file import KeyEntry
from locket_app.training.jobs.job import Job

if TYPE_CHECKING:
    from locket_app.gate.key_manager import KeyManager


def claim_key(
    job: Job,
    key_manager: "KeyManager",
    progress: ProgressCallback,
    show: Callable[[KeyEntry], None],
) -> None:
    """Issue a finished job's key, pass it to `show`, and end the job."""
    with job.lock():
        try:
            show(issue_key(job, key_manager, progress))
        except BaseException:  # such as Ctrl+C, or a closed pipe
            job.unconfirmed_key.revoke()
            raise
        confirm_key_shown(job)


def issue_key(job: Job, key_manager: "KeyManager", progress: ProgressCallback) -> KeyEntry:
    """Issue a finished job's key, in place of any that was never shown.

    The caller must hold the job's lock, and call `confirm_key_shown` once the owner has the key.
    """
    if not job.is_done:
        raise InputError(
            f"The key for {job.name} has been shown already. If it is lost, rotate it."
        )
    job.unconfirmed_key.revoke()
    live_key_names = {key.name for key in key_manager.store.list_all() if key.status == "live"}
    key_name = "" if job.name in live_key_names else job.name  # an empty name is filled in
    new_entry = KeyEntry(key_name, job.name, generate_key())
    job.unconfirmed_key.record(new_entry.secret)
    (entry,) = key_manager.add([new_entry], KeyAction.ISSUED, progress=progress)
    return entry


def confirm_key_shown(job: Job) -> None:
    """Remove the job, so that its key cannot be claimed twice. The caller must hold its lock."""
    job.unconfirmed_key.confirm()
    job.remove()
