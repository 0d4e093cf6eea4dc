"""Gives each visitor their own keys and gate, in a temporary folder apart from the deployment."""

import shutil
import tempfile
import threading
import weakref
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import gradio as gr
from cachetools import LRUCache

from locket_app.serving.caller import Caller
from locket_app.store.database import create_database
from locket_app.web.guard import get_caller

if TYPE_CHECKING:
    from locket_app.gate.key_manager import KeyManager
    from locket_app.serving.chat_service import ChatService

MAX_SANDBOXES = 20


def create_sandbox(service: "ChatService") -> "KeyManager":
    """Return an empty key manager, whose keys can open only the demo's adapters.

    Its folder is deleted when nothing refers to it any more, or when the app ends.
    """
    from locket_app.gate.key_manager import KeyManager

    folder = Path(tempfile.mkdtemp(prefix="locket-visitor-"))
    database = folder / "locket.db"
    create_database(database)
    key_manager = KeyManager(database, service.gate_trainer, service.home.get_visitor_key_rules)
    weakref.finalize(key_manager, shutil.rmtree, folder, ignore_errors=True)
    return key_manager


class Sandboxes:
    """The key managers of the most recently active visitors, by their browser's cookie."""

    def __init__(self) -> None:
        self._key_managers: LRUCache[str | None, KeyManager] = LRUCache(MAX_SANDBOXES)
        self._lock = threading.Lock()

    def identify_caller(self, request: gr.Request) -> Caller:
        """Return who sent the request. A visitor's own key manager is attached, if there is one."""
        caller = get_caller(request)
        if caller.is_owner:
            return caller
        return replace(caller, key_manager=self.get(caller.browser))

    def get(self, browser: str | None) -> "KeyManager | None":
        with self._lock:
            return self._key_managers.get(browser)

    def put(self, browser: str, key_manager: "KeyManager") -> None:
        with self._lock:
            self._key_managers[browser] = key_manager

    def remove(self, browser: str | None) -> None:
        with self._lock:
            self._key_managers.pop(browser, None)
