"""The child process of `extraction`. It reads files from stdin, and writes their text to stdout.

It writes an empty line once it is ready. A request is a line of JSON and then the file's bytes,
and a reply is a line of JSON. The process ends without a reply if a file passes a limit.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil

from locket_app.core.errors import InputError
from locket_app.data.readers.files import UnreadableFileError
from locket_app.data.readers.pdf import read_pdf
from locket_app.data.readers.word import read_word

_READERS = {"pdf": read_pdf, "word": read_word}
_CHECK_INTERVAL_SECONDS = 0.02


def main() -> None:
    print(flush=True)
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        content = sys.stdin.buffer.read(request["size"])
        with _exit_at_limits(request["max_seconds"], request["max_megabytes"]):
            reply = json.dumps(_read(request["format"], content))
        print(reply, flush=True)


def _read(file_format: str, content: bytes) -> dict[str, Any]:
    try:
        pages, notes = _READERS[file_format](content)
    except InputError as error:
        return {"error": str(error), "is_unreadable": isinstance(error, UnreadableFileError)}
    return {"pages": pages, "notes": notes}


@contextmanager
def _exit_at_limits(cpu_seconds: float, megabytes: int) -> Iterator[None]:
    """Watch from a thread, because Windows has no `setrlimit`, and macOS ignores it for memory."""
    deadline = time.process_time() + cpu_seconds
    process = psutil.Process()
    is_done = threading.Event()

    def watch() -> None:
        while not is_done.wait(_CHECK_INTERVAL_SECONDS):
            if time.process_time() > deadline or process.memory_info().rss > megabytes * 10**6:
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_done.set()


if __name__ == "__main__":
    main()
