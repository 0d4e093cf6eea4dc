"""Measures start-up time and memory use, by starting the app in a child process."""

import json
import subprocess
import sys
import time

from locket_app.core.errors import UnavailableError
from locket_app.core.processes import build_child_environment
from locket_app.core.settings import Settings


def time_imports() -> float:
    """Return the seconds that a new process needs to import the three largest libraries."""
    program = "import torch, transformers, gradio; print(flush=True)"
    started_at = time.perf_counter()
    with subprocess.Popen([sys.executable, "-P", "-c", program], stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        child.stdout.readline()
        return time.perf_counter() - started_at


def measure_startup(
    settings: Settings, num_extra_adapters: int, worker_module: str
) -> dict[str, float]:
    """Run `worker_module`, which starts the server and prints its figures as lines of JSON.

    The result has these entries:
        first_answer_s: the time from starting the process to the end of its first answer.
        resident_mb: its resident memory, after every adapter has answered.
        adapter_over_file: the memory that each extra adapter took, over the size of its weights
            file. It is missing if `num_extra_adapters` is 0.
    """
    arguments = [str(settings.home), settings.quantization, str(num_extra_adapters)]
    figures: dict[str, float] = {}
    started_at = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", worker_module, *arguments],
        env=build_child_environment() | {"LOCKET_SERVER": "built-in"},
        stdout=subprocess.PIPE,
    ) as worker:
        for line in worker.stdout or ():
            # The worker prints its first line as soon as its first answer is complete.
            figures.setdefault("first_answer_s", time.perf_counter() - started_at)
            figures.update(json.loads(line))
    if worker.returncode != 0:
        raise UnavailableError(
            "The server failed while its start-up was being measured. The lines above say why."
        )
    return figures
