"""`locket serve`, which is also `python app.py`."""

import argparse
import os
import sys
from functools import partial
from typing import Any

from locket_app.cli.common import add_command, add_quantization, settings_from, start_locket


def register(commands: Any) -> None:
    parser = add_command(commands, "serve", "Start the page.")
    parser.add_argument("--host", metavar="H", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument(
        "--port", type=int, metavar="N", help="default: the first free one from 7860"
    )
    parser.add_argument(
        "--no-browser", action="store_true", help="do not open the page on a desktop"
    )
    add_quantization(parser)
    parser.set_defaults(run=_serve)


def has_desktop() -> bool:
    if "SPACE_ID" in os.environ or "SSH_CONNECTION" in os.environ:
        return False
    # With no display, Python would start a text browser in this very terminal.
    return sys.platform in ("win32", "darwin") or any(
        map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))
    )


def _serve(options: argparse.Namespace) -> int:
    settings = settings_from(options)
    from locket_app.ui.server import launch
    from locket_app.ui.startup import Startup

    startup = Startup(partial(start_locket, settings))
    page, url = launch(startup, settings, open_browser=has_desktop() and not options.no_browser)
    print(f"Locket is at {url} (Ctrl+C stops it)", file=sys.stderr, flush=True)
    startup.begin()
    page.block_thread()
    return 0
