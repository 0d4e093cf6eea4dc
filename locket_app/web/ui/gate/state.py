"""What the server remembers about each browser's Gate tab between requests."""

import threading
from dataclasses import dataclass, field

from cachetools import LRUCache

from locket_app.core.errors import InputError, UnavailableError
from locket_app.serving.caller import Caller
from locket_app.store.access_log import LogFilter
from locket_app.store.keys.key_file import KeyEntry
from locket_app.web.ui.gate.task import GateTask

MAX_VISITOR_TASKS = 2  # running at once, across all visitors
MAX_STATES = 200  # for the owner, and as many for the visitors
_MAX_PAGES = 30  # of one browser

# The browser's cookie, and whether it is signed in as the owner. The two roles share nothing.
_StateId = tuple[str | None, bool]


@dataclass
class Filters:
    """What one page has filtered by. A reloaded page has empty boxes, and gets empty filters."""

    name: str = ""
    log: LogFilter = field(default_factory=LogFilter)


@dataclass
class GateTabState:
    """One browser's pending key set, its latest task, and the filters of its pages."""

    pending_keys: list[KeyEntry] = field(default_factory=list)
    keys_were_generated: bool = False  # if so, the user has not seen their values yet
    task: GateTask | None = None
    # New live keys, newest first. They are kept until a page confirms that it has shown them.
    unseen_keys: list[KeyEntry] = field(default_factory=list)
    filters: LRUCache[str | None, Filters] = field(default_factory=lambda: LRUCache(_MAX_PAGES))

    @property
    def is_busy(self) -> bool:
        return self.task is not None and self.task.background.is_running

    def require_idle(self) -> None:
        if self.is_busy:
            raise InputError("Your last job is still running. Wait for it, or cancel it.")


class GateTabStates:
    """The most recently used states. One with a running task is never forgotten."""

    def __init__(self) -> None:
        # Two caches, so that visitors cannot push out a new key that the owner has not seen yet.
        self._owners: LRUCache[_StateId, GateTabState] = LRUCache(MAX_STATES)
        self._visitors: LRUCache[_StateId, GateTabState] = LRUCache(MAX_STATES)
        # Held apart from the cache, so that a running task can always be counted and cancelled.
        self._busy: dict[_StateId, GateTabState] = {}
        self._lock = threading.Lock()

    def get(self, caller: Caller) -> GateTabState:
        """Return the caller's state, which is made on first use."""
        state_id = (caller.browser, caller.is_owner)
        recent = self._owners if caller.is_owner else self._visitors
        with self._lock:
            state = self._busy.get(state_id) or recent.get(state_id) or GateTabState()
            recent[state_id] = state
            self._release_idle_states()
        return state

    def get_filters(self, state: GateTabState, page_id: str | None) -> Filters:
        """Return the filters of one of the browser's pages, by Gradio's id for that page."""
        with self._lock:
            return state.filters.setdefault(page_id, Filters())

    def start_task(self, caller: Caller, state: GateTabState, task: GateTask) -> None:
        """Start the caller's task, unless they or too many other visitors are busy."""
        with self._lock:
            state.require_idle()
            self._release_idle_states()
            num_busy_visitors = sum(1 for _, is_owner in self._busy if not is_owner)
            if not caller.is_owner and num_busy_visitors >= MAX_VISITOR_TASKS:
                raise UnavailableError("Other visitors are training now. Try again in a minute.")
            task.background.start()
            state.task = task
            self._busy[caller.browser, caller.is_owner] = state

    def _release_idle_states(self) -> None:
        self._busy = {state_id: state for state_id, state in self._busy.items() if state.is_busy}
