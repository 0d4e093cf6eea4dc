"""A training job's folder, through which any process can follow, stop or resume the job.

job.json     the `JobSpec`, written last when the job is created
input.zip    the user's files, their names and the deny list: sealed, and kept until the job ends
status.json  the `JobStatus`, written by the process that runs the job
recall.json  the `RecallReport` of a revealing adapter for a table: sealed
cancel       an empty file that asks that process to stop, and to remove the job
pause        an empty file that asks it to stop, and to keep the job
key.json     the digest of a key that the page has issued, and not yet shown
work/        checkpoints, and the new adapters until they are installed
"""

import hashlib
import io
import json
import secrets
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, TypeVar

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter

from locket_app.core.errors import InputError, LocketError, UnavailableError
from locket_app.core.files import require_format_version, write_json
from locket_app.core.processes import DETACHED_POPEN_OPTIONS, build_child_environment
from locket_app.data.readers.files import SourceFile, digest_files
from locket_app.store.adapter_store import AdapterStore, check_adapter_name
from locket_app.store.ephemeral import require_persistent_home
from locket_app.store.home import Home
from locket_app.store.private_files import job_input_file, job_recall_file, job_work_folder
from locket_app.store.sealing.cipher import BrokenSealError, Seal
from locket_app.training.jobs.plan import TrainingPlan, check_plan_against_home
from locket_app.training.jobs.unconfirmed_key import UnconfirmedKey
from locket_app.training.recall_report import RecallReport

T = TypeVar("T")
JobState = Literal["starting", "running", "stopped", "failed", "done"]
CancelOutcome = Literal["cancelled", "requested", "too late"]
LossCurve = list[tuple[int, float]]  # pairs of step and loss

FORMAT_VERSION = 1
_SPEC_FILE = "job.json"
_STATUS_FILE = "status.json"
_WORKER_MODULE = "locket_app.training.jobs.worker"
_STARTUP_TIMEOUT_SECONDS = 30  # a worker that has not taken the lock by then counts as stopped


@dataclass(frozen=True)
class JobSpec:
    """What a job was asked to do. The fields are the keys of job.json."""

    plan: TrainingPlan  # without its deny list, which is private
    digest: str  # of the input files
    deny_digest: str
    seed: int = field(repr=False)  # of the surrogates, so that a resumed job makes the same ones


@dataclass
class JobStatus:
    """How far a job has got. The fields are the keys of status.json, except for `active_run`."""

    state: JobState = "stopped"
    stage: str = "Starting"  # for display only
    share: float | None = None  # the fraction of the stage that is done
    seconds_left: float | None = None
    recall: float | None = None
    curves: dict[str, LossCurve] = field(default_factory=dict)  # by the name of the training run
    notes: list[str] = field(default_factory=list)
    error: str | None = None
    updated_at: float = 0  # Unix time
    warnings: list[str] = field(default_factory=list)
    # The run that is taking steps, if any. Only listeners in the job's own process see it.
    active_run: Annotated[str | None, Field(exclude=True)] = None

    @property
    def active_curve(self) -> LossCurve:
        """The loss curve of the run that is taking steps. It is empty in every other stage."""
        return self.curves.get(self.active_run, []) if self.active_run else []


class Job:
    """A handle on the job for the adapter `name`, which need not exist yet."""

    def __init__(self, home: Home, name: str) -> None:
        self.home = home
        self.name = name
        self.folder = home.jobs / name
        self.work_folder = job_work_folder(self.folder)
        self.unconfirmed_key = UnconfirmedKey(self.folder, home.database)
        self._input_file = job_input_file(self.folder)
        self._cancel_file = self.folder / "cancel"
        self._pause_file = self.folder / "pause"

    @property
    def exists(self) -> bool:
        return (self.folder / _SPEC_FILE).exists()

    @property
    def is_cancelled(self) -> bool:
        return self._cancel_file.exists()

    @property
    def is_paused(self) -> bool:
        """Whether the job has been asked to pause, and has not been resumed since."""
        return self._pause_file.exists()

    @property
    def is_done(self) -> bool:
        return self.exists and self.read_status_file().state == "done"

    @property
    def has_input(self) -> bool:
        return self._input_file.exists()

    def lock(self) -> FileLock:
        """Return the lock that the job's runner holds. The system frees it if the runner dies."""
        return FileLock(self.home.jobs / f".{self.name}.lock")

    def read_spec(self) -> JobSpec:
        """Read what the job was asked to do."""
        return self._read_json(_SPEC_FILE, JobSpec)

    def read_fingerprint(self) -> str | None:
        """Return a hash that no other job has, since each has its own seed. It may be damaged."""
        try:
            return hashlib.sha256((self.folder / _SPEC_FILE).read_bytes()).hexdigest()
        except OSError:
            return None

    def read_input(self) -> tuple[TrainingPlan, list[SourceFile]]:
        """Unseal the job's input, and return the plan with its deny list, and the user's files."""
        if self.has_input:
            try:
                files, deny_list = _unzip_input(self._input_file.read())
            except BrokenSealError:
                self.delete_input()  # so that the files can be submitted again
            else:
                return replace(self.read_spec().plan, deny=deny_list), files
        raise InputError(
            f"The job {self.name} no longer holds its data. Start it again with the same file "
            "and options, and it resumes from its checkpoint."
        )

    def status(self) -> JobStatus:
        """Return the job's status, with its state corrected by whether a runner is alive."""
        # The lock is checked first, because a runner writes its last status before releasing it.
        has_runner = self._is_locked()
        status = self.read_status_file()
        if has_runner and status.state != "done":
            return replace(status, state="running", error=None)
        if status.state == "running":
            return replace(status, state="stopped")  # its runner was killed
        is_overdue = time.time() >= status.updated_at + _STARTUP_TIMEOUT_SECONDS
        if status.state == "starting" and is_overdue:
            return replace(status, state="stopped")
        return status

    def read_status_file(self) -> JobStatus:
        """Return the status as it was last written, or a blank one if it cannot be read."""
        try:
            return self._read_json(_STATUS_FILE, JobStatus)
        except UnavailableError:
            return JobStatus()

    def write_status_file(self, status: JobStatus) -> None:
        self._write_json(_STATUS_FILE, replace(status, updated_at=time.time()))

    def read_recall_report(self) -> RecallReport | None:
        """Return the recall of each column, or None if there is no report that can be opened.

        A lost report must not keep the owner from the key. The status's notes have its totals.
        """
        try:
            return TypeAdapter(RecallReport).validate_json(job_recall_file(self.folder).read())
        except (OSError, ValueError, BrokenSealError, LocketError):
            return None

    def write_recall_report(self, report: RecallReport, seal: Seal) -> None:
        job_recall_file(self.folder).write(TypeAdapter(RecallReport).dump_json(report), seal)

    def submit(self, plan: TrainingPlan, files: Sequence[SourceFile]) -> None:
        """Create the job. An unfinished job with the same plan and files is kept, to be resumed."""
        require_persistent_home(self.home.root)
        spec = _create_spec(plan, files)
        is_same_job = self.exists and replace(self.read_spec(), seed=spec.seed) == spec
        state = self.status().state if self.exists else None
        if state == "done" and is_same_job and plan.issues_key:
            return  # only its key is left to be claimed

        # An erasure deletes a stopped job's input, and such a job must not block the next.
        is_given_up = state == "failed" or (state == "stopped" and not self.has_input)
        starts_afresh = state in (None, "done") or (is_given_up and not is_same_job)
        seal = self.home.sealing_secret.get_or_create().seal
        if starts_afresh:
            check_plan_against_home(plan, AdapterStore(self.home))
            self.remove()
            self.folder.mkdir(parents=True, mode=0o700)
        elif not is_same_job:
            raise InputError(
                f"A job for {self.name} has begun with other data or options. Resume it with "
                f"`locket jobs resume {self.name}`, or cancel it first."
            )
        if not self.has_input:
            self._input_file.write(_zip_input(files, plan.deny), seal)
        if starts_afresh:
            self._write_json(_SPEC_FILE, spec)

    def start_in_background(self) -> None:
        """Run a stopped or failed job in a process of its own, which outlives the server."""
        status = self.status()
        if status.state not in ("stopped", "failed"):
            return
        self.read_input()  # raises here, where the caller sees it, if the input cannot be read
        self.clear_pause()
        self.write_status_file(replace(status, state="starting", stage="Starting", error=None))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", _WORKER_MODULE, str(self.home.root), self.name],
            env=build_child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            **DETACHED_POPEN_OPTIONS,
        )
        threading.Thread(target=process.wait, name="locket-reaper", daemon=True).start()

    def cancel(self) -> CancelOutcome:
        """Ask the runner to stop at its next step. If there is none, remove the job at once."""
        self._cancel_file.touch()
        with suppress(Timeout), self.lock().acquire(timeout=0.2):
            was_done = self.is_done
            self.remove()
            return "too late" if was_done else "cancelled"
        return "requested"

    def pause(self) -> None:
        """Ask the runner to stop at its next step, and to keep the job's data and checkpoints."""
        if self.status().state not in ("starting", "running"):
            raise InputError(f"The job {self.name} is not running, so there is nothing to pause.")
        self._pause_file.touch()

    def clear_pause(self) -> None:
        self._pause_file.unlink(missing_ok=True)

    def delete_input(self) -> None:
        """Delete the job's copy of the user's files."""
        self._input_file.delete()

    def remove(self) -> None:
        self.unconfirmed_key.revoke()
        self.delete_input()
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def _is_locked(self) -> bool:
        try:
            with self.lock().acquire(timeout=0.1):
                return False
        except Timeout:
            return True

    def _read_json(self, file_name: str, data_class: type[T]) -> T:
        path = self.folder / file_name
        try:
            fields = json.loads(path.read_bytes())
            require_format_version(path, fields.pop("format"), FORMAT_VERSION)
            return TypeAdapter(data_class).validate_python(fields)
        except (OSError, ValueError, KeyError, AttributeError, TypeError):
            raise UnavailableError(
                f"The job {self.name} is damaged. End it with `locket jobs cancel {self.name}`."
            ) from None

    def _write_json(self, file_name: str, value: Any) -> None:
        fields = TypeAdapter(type(value)).dump_python(value, mode="json")
        write_json(self.folder / file_name, {"format": FORMAT_VERSION, **fields})


def find_job(home: Home, name: str) -> Job:
    """Return the existing job with this name, or raise `InputError`."""
    check_adapter_name(name)
    job = Job(home, name)
    if not job.folder.is_dir():
        raise InputError("There is no job of that name. It may have ended.")
    return job


def list_jobs(home: Home) -> list[Job]:
    return [Job(home, folder.name) for folder in home.list_job_folders()]


def _create_spec(plan: TrainingPlan, files: Sequence[SourceFile]) -> JobSpec:
    files_digest = digest_files(files)
    # The files' digest salts that of the deny list.
    deny_digest = hashlib.sha256(json.dumps([files_digest, plan.deny]).encode()).hexdigest()
    return JobSpec(replace(plan, deny=()), files_digest, deny_digest, seed=secrets.randbits(128))


def _zip_input(files: Sequence[SourceFile], deny_list: Sequence[str]) -> bytes:
    """Return an archive of the files, by number, with an index of their names and the deny list."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        file_names = [file.name for file in files]
        archive.writestr("index", json.dumps([file_names, deny_list]))
        for number, file in enumerate(files):
            archive.writestr(str(number), file.content)
    return buffer.getvalue()


def _unzip_input(content: bytes) -> tuple[list[SourceFile], tuple[str, ...]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        file_names, deny_list = json.loads(archive.read("index"))
        files = [
            SourceFile(name, archive.read(str(number))) for number, name in enumerate(file_names)
        ]
    return files, tuple(deny_list)
