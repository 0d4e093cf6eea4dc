"""Drops from memory what has been deleted or erased: weights, KV caches and open stores."""

from functools import partial
from typing import TYPE_CHECKING

from locket_app.core.polling import call_every_second
from locket_app.engine.engine import Engine
from locket_app.store.home import Home
from locket_app.store.withdrawn import is_withdrawn

if TYPE_CHECKING:
    from locket_app.serving.retrieval import Retriever


class MemoryWatcher:
    """Checks every second, because another process can delete too, and no request need follow."""

    def __init__(self, home: Home, engine: Engine) -> None:
        self._home = home
        self._engine = engine
        self.retriever: Retriever | None = None  # set when the first store is to be opened
        call_every_second(self.drop_withdrawn)

    def drop_withdrawn(self) -> None:
        lora_manager = self._engine.lora_manager
        if lora_manager.unload_withdrawn(partial(is_withdrawn, self._home)):
            self._engine.clear_prefix_cache()
        lora_manager.free_unused_weights()
        if self.retriever:
            self.retriever.close_changed()
