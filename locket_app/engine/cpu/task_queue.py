"""Shares the work of a forward pass between threads that all run the same code.

The pass is a series of stages, and a stage's tasks are independent of one another. Tasks are
numbered through all stages. A thread claims the next number, and waits until all earlier stages are
finished. Unlike at a barrier, nobody waits for a thread that the system has not started yet.
"""

import sys
from collections.abc import Iterator

from numba import int32, int64, types

from locket_app.engine.cpu.intrinsics import (
    Pointer,
    advance,
    atomic_increment,
    atomic_load,
    jit,
    pointer,
)

QUEUE_SIZE = 3  # Each thread has its own array of these fields:
_COUNTERS = 0  # the address of the shared counts of claimed and of finished tasks
_STAGE_START = 1  # the number of the first task of the stage that the thread has reached
_CLAIMED = 2  # the number of the task that it has claimed

_SPINS_BEFORE_YIELD = 20_000
_yield_core = types.ExternalFunction(
    "SwitchToThread" if sys.platform == "win32" else "sched_yield", int32()
)


@jit
def join_queue(queue: Pointer, counters: int) -> None:
    queue[_COUNTERS] = counters
    queue[_STAGE_START] = 0
    queue[_CLAIMED] = atomic_increment(pointer(counters, int64))


@jit
def claim_tasks(queue: Pointer, num_tasks: int) -> Iterator[int]:
    """Run a stage of this many tasks, and yield the index of each that this thread runs."""
    claimed_tasks = pointer(queue[_COUNTERS], int64)
    finished_tasks = advance(claimed_tasks, 1)
    start = queue[_STAGE_START]
    while queue[_CLAIMED] < start + num_tasks:
        spins = 0
        while atomic_load(finished_tasks) < start:
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:  # the thread that is late may be waiting for a core
                _yield_core()
        yield queue[_CLAIMED] - start
        atomic_increment(finished_tasks)
        queue[_CLAIMED] = atomic_increment(claimed_tasks)
    queue[_STAGE_START] = start + num_tasks
