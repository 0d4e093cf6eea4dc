"""The child process in which `locket bench` measures start-up time and memory use.

    python -m locket_app.cli.bench_worker HOME QUANTIZATION NUM_EXTRA_ADAPTERS

It starts the real server, and prints a line of JSON at three points: after the first answer, after
every adapter has answered, and after the extra adapters are loaded. `evals.bench.startup` reads
those lines. This module is in `cli` because the `evals` layer may not import `web`.
"""

import json
import shutil
import sys
from functools import partial
from typing import TYPE_CHECKING

import psutil

from locket_app.cli.common import start_service
from locket_app.core.errors import LocketError
from locket_app.core.garbage_collection import pause_garbage_collection
from locket_app.core.settings import Settings, load_settings
from locket_app.evals.bench.workload import BenchClient, find_free_port, make_record_questions
from locket_app.store.manifest import read_adapter

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService

_ANSWER_TOKENS = 48
_QUESTIONS_PER_ADAPTER = 2


def _run(home_path: str, quantization: str, num_extra_adapters: int) -> None:
    settings = load_settings(
        home_path, quantization=quantization, host="127.0.0.1", port=find_free_port()
    )
    client = BenchClient(_start_server(settings))
    questions = make_record_questions()[:_QUESTIONS_PER_ADAPTER]

    client.ask(client.main_adapter, questions[0], _ANSWER_TOKENS)
    _report()  # the parent times the arrival of this line

    for adapter in client.adapters:
        for question in questions:
            client.ask(adapter, question, _ANSWER_TOKENS)
    baseline_bytes = _measure_resident_bytes()
    _report(resident_mb=baseline_bytes / 1e6)

    if num_extra_adapters:
        copies = _load_adapter_copies(client, num_extra_adapters)
        file_bytes = len(read_adapter(client.main_adapter_folder).weights)
        bytes_per_adapter = (_measure_resident_bytes() - baseline_bytes) / len(copies)
        _report(adapter_over_file=bytes_per_adapter / file_bytes)


def _start_server(settings: Settings) -> "ChatService":
    """Start the page and the API as `locket serve` does, and wait until the model is loaded."""
    with pause_garbage_collection():
        from locket_app.web.owner import OwnerAuth
        from locket_app.web.server import launch
        from locket_app.web.startup import Startup

    startup = Startup(partial(start_service, settings))
    launch(startup, settings, OwnerAuth(settings.host))
    startup.begin()
    return startup.wait()


def _load_adapter_copies(client: BenchClient, num_copies: int) -> list[object]:
    """Return the loaded copies. The caller holds them, since the engine would unload them."""
    original = client.main_adapter_folder
    copies: list[object] = []
    for index in range(num_copies):
        copy = shutil.copytree(original, original.with_name(f"bench-copy-{index}"))
        copies.append(client.service.engine.lora_manager.get(copy.name))
        shutil.rmtree(copy)
    return copies


def _measure_resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def _report(**figures: float) -> None:
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    try:
        _run(sys.argv[1], sys.argv[2], int(sys.argv[3]))
    except LocketError as error:
        sys.exit(f"error: {error}")
