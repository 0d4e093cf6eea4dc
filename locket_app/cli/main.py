"""The entry point of the `locket` command: builds the parser, runs a command, reports errors."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from locket_app.cli import (
    adapters,
    ask,
    audit,
    bench,
    data,
    demo,
    deploy,
    doctor,
    export,
    gate,
    jobs,
    keys,
    log,
    reproduce,
    secret,
    serve,
    train,
)
from locket_app.cli.parser import Parser
from locket_app.core.errors import LocketError
from locket_app.core.redaction import redact_keys
from locket_app.core.settings import DEVICE_VARIABLE, read_device_choice
from locket_app.core.version import VERSION

# In the order in which `locket --help` lists them.
_COMMAND_MODULES = (
    serve,
    ask,
    doctor,
    train,
    data,
    adapters,
    jobs,
    audit,
    keys,
    gate,
    log,
    secret,
    export,
    deploy,
    bench,
    reproduce,
    demo,
)
_DESCRIPTION = (
    "Locket serves a language model whose LoRA adapters are locked behind keys. A request with a "
    "live key is answered by that key's adapter, which knows the private data. Any other request "
    "is answered by the fallback, an adapter that is trained not to reveal it."
)
_EPILOG = "Run `locket COMMAND --help` for a command's options."
_INTERRUPTED_STATUS = 130  # what shells report after Ctrl+C


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="locket", description=_DESCRIPTION, epilog=_EPILOG)
    parser.add_argument("--version", action="version", version=f"locket {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _COMMAND_MODULES:
        module.register(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = build_parser().parse_args(arguments)
    _prepare_process()
    if options.device:
        os.environ[DEVICE_VARIABLE] = options.device  # which child processes inherit too
    try:
        read_device_choice()  # a wrong value is refused before any work
        return int(options.run(options))
    except LocketError as error:
        print(f"error: {redact_keys(str(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED_STATUS
    except BrokenPipeError:
        # The reader has closed the pipe, as `head` does. Python's last flush would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        cause = redact_keys(str(error))
        print(f"error: {cause}. Check the path and its permissions.", file=sys.stderr)
        return 1


def _prepare_process() -> None:
    # Libraries read these variables on import. Huge pages speed up torch's matmuls on Linux.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Windows would write to a pipe or a file in a code page, which loses most scripts' letters.
    use_utf8 = sys.platform == "win32" and "PYTHONIOENCODING" not in os.environ
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if use_utf8 else None, errors="replace")
