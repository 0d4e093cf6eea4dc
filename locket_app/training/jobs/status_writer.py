"""Keeps a running job's status file up to date, and notices when the job is cancelled or paused."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from locket_app.core.errors import CancelledError, PausedError
from locket_app.core.progress import StepMetrics, TrainingMetrics
from locket_app.training.jobs.job import Job, JobStatus

_SECONDS_BETWEEN_WRITES = 0.5
_MAX_CURVE_POINTS = 400
_STEP_TIME_DECAY = 0.9  # of the exponential moving average


class StatusWriter:
    """Turns progress reports into a `JobStatus`, which it writes to disk and gives a listener."""

    def __init__(self, job: Job, listener: Callable[[JobStatus], None]) -> None:
        self._job = job
        self._listener = listener
        self.status = replace(
            job.read_status_file(), state="running", error=None, seconds_left=None
        )
        self.steps_of_later_runs = 0  # added to the current run's, for the time left
        self._last_write_time = 0.0
        self._timed_run: str | None = None
        self._last_step_time = 0.0
        self._seconds_per_step = 0.0

    def progress(
        self, stage: str, fraction: float | None, metrics: StepMetrics | None = None
    ) -> None:
        """Record progress. This is the job's `ProgressCallback`."""
        if isinstance(metrics, TrainingMetrics):
            self._update_time_left(metrics)
            self._update_loss_curve(metrics)
            self.status.recall = metrics.recall
            self.status.active_run = metrics.run_name
        else:
            self.status.active_run = None
        if self._job.is_cancelled:
            raise CancelledError("The job was cancelled. No adapter or key has changed.")
        if self._job.is_paused:
            name = self._job.name
            raise PausedError(
                f"The job {name} was paused. Resume it with `locket jobs resume {name}`."
            )
        stage_changed = stage != self.status.stage
        self.status.stage = stage
        self.status.share = fraction
        if stage_changed or time.monotonic() > self._last_write_time + _SECONDS_BETWEEN_WRITES:
            with suppress(PermissionError):  # Windows will not replace a file that is being read
                self._write()

    def mark_done(self) -> None:
        self.status.state = "done"
        self.status.stage = "Done"
        self.status.share = 1
        self.status.seconds_left = None
        self.status.active_run = None
        self._write()

    def mark_paused(self) -> None:
        self.status.state = "stopped"
        self.status.stage = "Paused"
        self.status.seconds_left = None
        self.status.active_run = None
        self._write()

    def mark_failed(self, error: str) -> None:
        self.status.state = "failed"
        self.status.error = error
        with suppress(OSError):  # the disk may be why the job failed
            self._write()

    def _write(self) -> None:
        self._job.write_status_file(self.status)
        self._last_write_time = time.monotonic()
        self._listener(self.status)

    def _update_time_left(self, metrics: TrainingMetrics) -> None:
        now = time.monotonic()
        if metrics.run_name != self._timed_run:
            # A run's first step is not timed, because it includes the set-up.
            self._timed_run = metrics.run_name
            self._seconds_per_step = 0.0
        else:
            seconds = now - self._last_step_time
            average = self._seconds_per_step or seconds
            self._seconds_per_step = _STEP_TIME_DECAY * average + (1 - _STEP_TIME_DECAY) * seconds
            steps_left = metrics.total_steps - metrics.step + self.steps_of_later_runs
            self.status.seconds_left = steps_left * self._seconds_per_step
        self._last_step_time = now

    def _update_loss_curve(self, metrics: TrainingMetrics) -> None:
        # A resumed run repeats its last few steps, so their earlier points are dropped.
        earlier_points = self.status.curves.get(metrics.run_name, [])
        curve = [(step, loss) for step, loss in earlier_points if step < metrics.step]
        if metrics.loss is not None:
            curve.append((metrics.step, round(metrics.loss, 4)))
        if len(curve) > _MAX_CURVE_POINTS:
            curve = curve[::2]
        self.status.curves[metrics.run_name] = curve
