"""Gets the text of PDF and Word files from a child process, which `extraction_worker` runs.

What a PDF costs cannot be counted before it is parsed, and PDFium is native code that is not
thread-safe. A process can be stopped at a limit, and can crash without taking the server with it.
"""

import json
import subprocess
import sys
from contextlib import suppress

from locket_app.core.errors import InputError, LocketError
from locket_app.core.processes import DETACHED_POPEN_OPTIONS, build_child_environment
from locket_app.data.dataset import Document
from locket_app.data.readers.files import UnreadableFileError
from locket_app.data.readers.formats import DecodedFile
from locket_app.data.readers.limits import (
    MAX_EXTRACTION_MEGABYTES,
    check_character_count,
    max_extraction_seconds,
)

_WORKER_MODULE = "locket_app.data.readers.extraction_worker"


class Extractor:
    """Starts the child process for the first file, and uses it for the others until `close`."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._character_count = 0

    def extract(self, file: DecodedFile) -> tuple[Document, list[str]]:
        """Return a PDF or Word file as one document, and notes on what was left out."""
        content = file.source.content
        seconds = max_extraction_seconds(len(content))
        request = {
            "format": file.format,
            "size": len(content),
            "max_seconds": seconds,
            "max_megabytes": MAX_EXTRACTION_MEGABYTES,
        }
        line = self._exchange(json.dumps(request).encode() + b"\n" + content)
        if not line.endswith(b"\n"):
            raise InputError(
                f"The file is too complex or is damaged: it could not be read in {seconds:.0f} "
                f"seconds with {MAX_EXTRACTION_MEGABYTES:,} MB of memory. "
                "Split it, save it as text, or leave it out."
            )
        reply = json.loads(line)
        if "error" in reply:
            raise (UnreadableFileError if reply["is_unreadable"] else InputError)(reply["error"])

        pages = tuple(reply["pages"])
        self._character_count += sum(map(len, pages))
        check_character_count(self._character_count)
        text = "\n\n".join(filter(None, pages))
        return Document(text, file.source.name, pages if len(pages) > 1 else ()), reply["notes"]

    def close(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()

    def _exchange(self, request: bytes) -> bytes:
        """Return the reply, which is cut short if the process has stopped."""
        process = self._process or self._start()
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(OSError):
            process.stdin.write(request)
            process.stdin.flush()
        return process.stdout.readline()

    def _start(self) -> "subprocess.Popen[bytes]":
        environment = build_child_environment()
        # The process parses files from strangers, and needs none of Locket's secrets.
        environment = {
            name: value for name, value in environment.items() if not name.startswith("LOCKET_")
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", _WORKER_MODULE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a parser's message can quote the file
            env=environment,
            **DETACHED_POPEN_OPTIONS,
        )
        assert self._process.stdout is not None
        if not self._process.stdout.readline():
            raise LocketError(
                "The reader for PDF and Word files did not start. "
                "Install its packages with `pip install -r requirements.txt`."
            )
        return self._process
