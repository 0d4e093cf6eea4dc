"""Issues the new adapter's key, which is the last step of `locket lock`.

The process that shows the key makes it, and never the job's own, so no key is written to disk.
A terminal shows the key just before it is stored, as `locket keys add` does. The page can only
show it afterwards. So the job stays, with the key's digest, until the page has confirmed that.
Resuming or cancelling the job before then revokes the key.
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
    show: Callable[[KeyEntry], None] | None = None,
) -> KeyEntry:
    """Issue a finished job's key, and end the job. `show` gets the key before it is stored."""
    with job.lock():
        entry = issue_key(job, key_manager, progress, show)
        confirm_key_shown(job)
    return entry


def issue_key(
    job: Job,
    key_manager: "KeyManager",
    progress: ProgressCallback,
    show: Callable[[KeyEntry], None] | None = None,
) -> KeyEntry:
    """Issue a finished job's key, in place of any that was never shown.

    The caller must hold the job's lock, and call `confirm_key_shown` once the owner has the key.
    """

    def show_or_record(entries: list[KeyEntry]) -> None:
        if show:
            show(entries[0])
        else:
            job.unconfirmed_key.record(entries[0].secret)

    if not job.is_done:
        raise InputError(
            f"The key for {job.name} has been shown already. If it is lost, rotate it."
        )
    job.unconfirmed_key.revoke()
    live_key_names = {key.name for key in key_manager.store.list_all() if key.status == "live"}
    key_name = "" if job.name in live_key_names else job.name  # an empty name is filled in
    new_entry = KeyEntry(key_name, job.name, generate_key())
    (entry,) = key_manager.add(
        [new_entry], KeyAction.ISSUED, progress=progress, show=show_or_record
    )
    return entry


def confirm_key_shown(job: Job) -> None:
    """Remove the job, so that its key cannot be claimed twice. The caller must hold its lock."""
    job.unconfirmed_key.confirm()
    job.remove()
