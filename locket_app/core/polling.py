"""One thread that runs checks once a second, such as for what other processes have deleted."""

import logging
import threading
import time
import weakref
from collections.abc import Callable

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1

_checks: list["weakref.WeakMethod[Callable[[], None]]"] = []
_lock = threading.Lock()


def call_every_second(method: Callable[[], None]) -> None:
    """Call a bound method for as long as its object lives. This does not keep the object alive."""
    with _lock:
        if not _checks:
            threading.Thread(target=_poll, name="locket-watcher", daemon=True).start()
        _checks.append(weakref.WeakMethod(method))


def _poll() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        with _lock:
            _checks[:] = [check for check in _checks if check()]
            if not _checks:
                return
            checks = list(_checks)
        for check in checks:
            _call(check)


def _call(check: "weakref.WeakMethod[Callable[[], None]]") -> None:
    try:
        if method := check():
            method()
    except Exception as error:  # the other checks, and the next second's, must still run
        logger.warning("A periodic check failed (%s)", type(error).__name__)
