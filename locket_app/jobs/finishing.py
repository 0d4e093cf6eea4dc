"""The last step of locking a file: its key. No job's process makes one, so none is ever stored."""

from typing import TYPE_CHECKING

from locket_app.errors import InputError
from locket_app.gate.watch import Watch
from locket_app.jobs.job import Job
from locket_app.keys.keyfile import KeyEntry
from locket_app.keys.secrets import new_secret

if TYPE_CHECKING:
    from locket_app.keyring import Keyring


def claim_key(job: Job, keyring: "Keyring", watch: Watch) -> KeyEntry:
    """Once for each job, which then ends."""
    with job.lock():
        if not job.exists or job.written_status().state != "done":
            raise InputError(
                f"The key for {job.name} has been shown already. If it is lost, rotate it."
            )
        taken = {key.name for key in keyring.store.all() if key.status == "live"}
        wanted = KeyEntry("" if job.name in taken else job.name, job.name, new_secret())
        (entry,) = keyring.add([wanted], "issued", watch=watch)
        job.remove()
    return entry
