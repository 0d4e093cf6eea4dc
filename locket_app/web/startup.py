"""Loads the chat service in the background, so that the page can show progress or an error."""

import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from locket_app.core.errors import UnavailableError
from locket_app.core.progress import ProgressCallback
from locket_app.store.home import Home
from locket_app.web.background_task import BackgroundTask

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService


class Startup:
    """The latest attempt to load the chat service. A failed attempt can be repeated."""

    def __init__(
        self, load: Callable[[ProgressCallback], "ChatService"], home: Home | None = None
    ) -> None:
        """With `home`, the owner can manage it on the page even if loading fails."""
        self._load = load
        self._home = home
        self._lock = threading.Lock()
        # The server listens before `begin` is called, so a request may already wait for this task.
        self._task = self._new_task()

    @property
    def finished(self) -> threading.Event:
        """Set when the latest attempt has succeeded or failed."""
        return self._task.finished

    @property
    def service(self) -> "ChatService | None":
        return self._task.result

    @property
    def stage(self) -> str:
        return self._task.stage

    @property
    def fraction(self) -> float | None:
        return self._task.fraction

    @property
    def error(self) -> str | None:
        return self._task.error

    def begin(self) -> None:
        """Start loading, or try again after a failure. Otherwise do nothing."""
        with self._lock:
            if self.finished.is_set() and self.service is None:
                self._task = self._new_task()
            if not self._task.is_started:
                self._task.start()

    def wait(self) -> "ChatService":
        """Return the service once it has loaded. Raise `UnavailableError` if loading fails."""
        self.finished.wait()
        if self.service is None:
            raise UnavailableError(
                "Locket has not started. The message at the top of the page says why."
            )
        return self.service

    def wait_for_home(self) -> Home:
        """Return the home once the attempt has ended, whether or not the service has loaded."""
        self.finished.wait()
        if self._home and self._home.database.exists():
            return self._home
        return self.wait().home

    def _new_task(self) -> BackgroundTask["ChatService"]:
        return BackgroundTask(self._load, name="start-up", on_finish=self._print_outcome)

    def _print_outcome(self) -> None:
        outcome = f"error: {self.error}" if self.error else "Ready"
        print(outcome, file=sys.stderr, flush=True)
