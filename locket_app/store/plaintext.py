"""Finds and seals unencrypted private files, and exports an adapter unencrypted on request.

A home that an earlier release wrote may hold such files.
"""

from pathlib import Path

from locket_app.core.errors import InputError, UnavailableError
from locket_app.core.files import write_atomically, write_json
from locket_app.store.access_log import log_adapter_event
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_adapters import is_demo_adapter
from locket_app.store.home import Home
from locket_app.store.manifest import CONFIG_FILE, read_adapter, read_manifest
from locket_app.store.private_files import (
    WEIGHTS_FILE,
    checkpoint_file,
    job_input_file,
    job_output_folder,
    job_spans_file,
    job_work_folder,
    pending_file,
    scrubbed_file,
    weights_file,
)
from locket_app.store.sealing.sealed_file import PrivateFile


def list_unsealed(home: Home) -> list[str]:
    """Return the names of the user's adapters and jobs that have an unencrypted private file."""
    return sorted({name for name, _ in _find_plaintext_files(home)})


def seal_all(store: AdapterStore) -> list[str]:
    """Seal the private files of every adapter version and job, and return the affected names.

    No content digest changes, so every key keeps working.
    """
    home = store.home
    with store.lock_for_change():
        names = list_unsealed(home)
        if names:
            seal = home.sealing_secret.get_or_create().seal
            for _, file in _find_plaintext_files(home):
                file.write(file.plain_path.read_bytes(), seal)
        for name in names:
            log_adapter_event(home.database, name, "sealed")
    return names


def export_unencrypted(store: AdapterStore, name: str, folder: Path) -> None:
    """Write an adapter into an empty folder as unencrypted PEFT files, and log the export."""
    files = read_adapter(store.require_live(name).folder)
    if files.manifest.retrieval:
        raise InputError(
            f"{name} is a retrieval adapter. Its weights hold none of its data, so as a PEFT "
            "folder it would answer nothing. Serve it with Locket, or use your original file."
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} holds other files. Export into an empty folder.")
    log_adapter_event(store.home.database, name, "exported in the clear, as PEFT")
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    write_json(folder / CONFIG_FILE, files.config)
    write_atomically(folder / WEIGHTS_FILE, files.weights)


def _find_plaintext_files(home: Home) -> list[tuple[str, PrivateFile]]:
    """Return each unencrypted private file, with the name of its adapter or job."""
    files = []
    for folder in home.adapters.glob("*/"):
        files += [(folder.name, file) for file in _list_adapter_files(folder)]
    for folder in home.versions.glob("*/*/"):
        files += [(folder.parent.name, file) for file in _list_adapter_files(folder)]
    for folder in home.list_job_folders():
        files += [(folder.name, file) for file in _list_job_files(folder)]
    return [(name, file) for name, file in files if file.plain_path.exists()]


def _list_job_files(job_folder: Path) -> list[PrivateFile]:
    """Return the private files that a job can have: its input, and all its work."""
    files = [job_input_file(job_folder)]
    files.append(job_spans_file(job_work_folder(job_folder) / "spans.jsonl"))
    files += [checkpoint_file(path) for path in job_work_folder(job_folder).glob("*.checkpoint")]
    for adapter_folder in job_output_folder(job_folder).glob("*/"):
        files += _list_adapter_files(adapter_folder)
    return files


def _list_adapter_files(folder: Path) -> list[PrivateFile]:
    """Return the private files that an adapter can have. The demo's own are public."""
    try:
        manifest = read_manifest(folder)
        if is_demo_adapter(manifest):
            return [pending_file(folder)]
    except UnavailableError:
        # The weights' seal label comes from the manifest. Sealed without it, they would be lost.
        if (folder / WEIGHTS_FILE).exists():
            raise UnavailableError(
                f"{folder} holds unencrypted weights, and no readable manifest. Restore its "
                "locket.json, or delete the folder."
            ) from None
        return [scrubbed_file(folder), pending_file(folder)]
    weights = weights_file(folder, manifest.policy, manifest.digest)
    return [weights, scrubbed_file(folder), pending_file(folder)]
