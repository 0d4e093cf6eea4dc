"""Gives freed memory back to the system, which glibc would keep after a burst of requests."""

import psutil

from locket_app.core.polling import call_every_second
from locket_app.engine.hardware import return_freed_memory

_MAX_GROWTH_BYTES = 20_000_000


class HeapTrimmer:
    """Trims only when the process has grown, so that a steady load pays for no page faults."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._lowest_bytes = self._process.memory_info().rss  # since the last trim
        call_every_second(self._trim_if_grown)

    def _trim_if_grown(self) -> None:
        resident_bytes = self._process.memory_info().rss
        self._lowest_bytes = min(self._lowest_bytes, resident_bytes)
        if resident_bytes > self._lowest_bytes + _MAX_GROWTH_BYTES:
            return_freed_memory()
            self._lowest_bytes = self._process.memory_info().rss
