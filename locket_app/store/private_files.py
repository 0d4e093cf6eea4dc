"""The path and the seal label of every private file in a home.

A label is authenticated with the file's content. Changing one here makes every file that was
sealed with it unreadable.
"""

from pathlib import Path

from locket_app.store.sealing.sealed_file import PrivateFile

WEIGHTS_FILE = "adapter_model.safetensors"


def weights_file(adapter_folder: Path, policy: str, digest: str) -> PrivateFile:
    """Return an adapter's weights. The label binds them to the manifest's policy and digest."""
    return PrivateFile(adapter_folder / WEIGHTS_FILE, f"weights {policy} {digest}")


def records_file(adapter_folder: Path, store_id: str) -> PrivateFile:
    """Return a retrieval adapter's records or documents. The label binds them to its manifest."""
    return PrivateFile(adapter_folder / "records.json", f"records {store_id}")


def scrubbed_file(adapter_folder: Path) -> PrivateFile:
    """Return the scrubbed datasets that a defended adapter was trained on."""
    return PrivateFile(adapter_folder / "scrubbed.json", "scrubbed sets")


def pending_file(adapter_folder: Path) -> PrivateFile:
    """Return the scrubbed datasets that a defended adapter has yet to learn."""
    return PrivateFile(adapter_folder / "pending.json", "pending sets")


def job_input_file(job_folder: Path) -> PrivateFile:
    """Return the archive of the user's files, which a job keeps until it ends."""
    return PrivateFile(job_folder / "input.zip", "job input")


def job_recall_file(job_folder: Path) -> PrivateFile:
    """Return a job's report on the recall of each column, which names the table's headers."""
    return PrivateFile(job_folder / "recall.json", "job recall")


def job_spans_file(path: Path) -> PrivateFile:
    """Return the offsets and types of the private values, which a job stores at `path`."""
    return PrivateFile(path, "job spans")


def checkpoint_file(path: Path) -> PrivateFile:
    """Return the training checkpoint that is stored at `path`."""
    return PrivateFile(path, "checkpoint")


def job_work_folder(job_folder: Path) -> Path:
    """Return the folder that holds a job's checkpoints."""
    return job_folder / "work"


def job_output_folder(job_folder: Path) -> Path:
    """Return the folder where a job's finished adapters wait to be installed."""
    return job_work_folder(job_folder) / "adapters"
