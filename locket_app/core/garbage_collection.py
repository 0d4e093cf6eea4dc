"""Spares large imports the garbage collector, which would scan their objects again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        # This moves the new objects to the oldest generation without a scan.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
