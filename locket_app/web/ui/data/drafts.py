"""Holds an upload while the owner checks its preview: in memory only, and for a limited time."""

import secrets
import threading
from dataclasses import dataclass, field, replace

from locket_app.core.identity import fingerprint
from locket_app.data.dataset import Dataset, Kind
from locket_app.data.readers.files import SourceFile
from locket_app.training.jobs.plan import TrainingPlan

_LIFETIME_SECONDS = 30 * 60


@dataclass
class Draft:
    """A training job that has not been started yet."""

    plan: TrainingPlan
    files: list[SourceFile] = field(default_factory=list)  # empty while a retrain waits for them
    # Ties a form to the files that it showed, since another tab can replace them.
    upload_id: str = field(default_factory=lambda: secrets.token_hex(4))
    has_method: bool = True  # False until the files have been read, and a method preselected
    defaults_kind: Kind | None = None  # the kind of data that the plan last took its defaults from
    # The files as the plan reads them. It is kept, because a large table takes seconds to read.
    dataset: Dataset | None = field(default=None, repr=False)
    column_roles: dict[str, str] = field(default_factory=dict)  # as the form's role fields had them
    people_to_remove: tuple[str, ...] = field(default=(), repr=False)
    num_previous_deny_terms: int = 0  # of the version that is being retrained
    retrained_fingerprint: str = ""  # of that version, which must still be live when the job starts
    # The settings whose warnings have been shown. Starting again with the same ones goes ahead.
    warned_settings: str = field(default="", repr=False)

    @property
    def fingerprint(self) -> str:
        """A hash of what a form shows beyond its fields: how the files are read, and warnings."""
        is_read = self.dataset is not None
        reading = (self.plan.method, self.plan.choices, is_read)
        return fingerprint(self.upload_id, reading, self.warned_settings)

    def with_plan(self, plan: TrainingPlan) -> "Draft":
        """Return a copy with another plan. It keeps the dataset if that plan reads it alike."""
        reads_alike = (plan.choices, plan.method) == (self.plan.choices, self.plan.method)
        return replace(self, plan=plan, dataset=self.dataset if reads_alike else None)


class Drafts:
    """One draft for each browser, which is deleted half an hour after its last change.

    Each has a timer, because a TTL cache would keep the private data for as long as it is idle.
    """

    def __init__(self) -> None:
        self._drafts: dict[str | None, Draft] = {}
        self._timers: dict[str | None, threading.Timer] = {}
        self._lock = threading.RLock()

    def get(self, browser: str | None) -> Draft | None:
        with self._lock:
            return self._drafts.get(browser)

    def put(self, browser: str | None, draft: Draft) -> None:
        timer = threading.Timer(_LIFETIME_SECONDS, self.remove, [browser])
        timer.daemon = True
        with self._lock:
            self.remove(browser)
            self._drafts[browser] = draft
            self._timers[browser] = timer
        timer.start()

    def update(self, browser: str | None, draft: Draft) -> bool:
        """Store a changed draft. Return False if it was started, dropped or replaced."""
        with self._lock:
            is_current = self.take(browser, draft.upload_id)
            if is_current:
                self.put(browser, draft)
            return is_current

    def take(self, browser: str | None, upload_id: str) -> bool:
        """Remove the browser's draft if it is of this upload, and return whether it was."""
        with self._lock:
            draft = self._drafts.get(browser)
            if draft is None or draft.upload_id != upload_id:
                return False
            self.remove(browser)
            return True

    def remove(self, browser: str | None) -> None:
        with self._lock:
            if browser in self._drafts:
                del self._drafts[browser]
                self._timers.pop(browser).cancel()
