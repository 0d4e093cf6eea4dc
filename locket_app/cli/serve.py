"""`locket serve`, which `python app.py` also runs: starts the web page and the API."""

import argparse
import asyncio
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from locket_app.cli.arguments import Subparsers, add_command, add_quantization_flag
from locket_app.cli.common import make_progress_printer, resolve_settings, start_service
from locket_app.cli.data_options import add_model_flags, open_home_for_model
from locket_app.cli.output import print_demo_update_notice, print_status
from locket_app.core.errors import UnavailableError
from locket_app.core.garbage_collection import pause_garbage_collection
from locket_app.core.progress import ProgressCallback
from locket_app.core.settings import PASSWORD_VARIABLE, Settings
from locket_app.core.space_runtime import is_space, is_zero_gpu
from locket_app.engine.generation import GenerationBackend
from locket_app.gate.training_server import start_training_server
from locket_app.store.home import Home

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService
    from locket_app.web.owner import OwnerAuth


def register(commands: Subparsers) -> None:
    parser = add_command(
        commands, "serve", _serve, "Start the web page and the OpenAI-compatible API."
    )
    parser.add_argument("--host", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument(
        "--port",
        type=int,
        metavar="N",
        help="the port to listen on (default: the first free one from 7860)",
    )
    parser.add_argument(
        "--no-browser", action="store_true", help="do not open the page in a browser"
    )
    add_model_flags(parser)
    add_quantization_flag(parser)
    # An exported Space's app.py passes this, to name the folder that the home is built from.
    parser.add_argument("--exported", type=Path, help=argparse.SUPPRESS)


def has_desktop() -> bool:
    """Check whether a graphical browser could open in front of the user."""
    if is_space() or "SSH_CONNECTION" in os.environ:
        return False
    if sys.platform in ("win32", "darwin"):
        return True
    # With no display, Python would start a text browser in this very terminal.
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _serve(options: argparse.Namespace) -> int:
    sys.unraisablehook = _ignore_event_loop_cleanup_errors
    if options.exported:
        from locket_app.deploy.space_startup import build_home_from_export

        requested_home = options.home or os.environ.get("LOCKET_HOME")
        options.home = build_home_from_export(options.exported, requested_home).root
    if options.new_model or options.new_revision:
        open_home_for_model(options)
    settings = resolve_settings(options)
    backend = None
    if is_zero_gpu():
        from locket_app.serving.zero_gpu import ZeroGpuBackend

        backend = ZeroGpuBackend(settings.base, make_progress_printer())

    with pause_garbage_collection():
        from locket_app.web.owner import OwnerAuth
        from locket_app.web.server import launch
        from locket_app.web.startup import Startup

    # The page starts before the model loads, so that it can show the progress.
    startup = Startup(partial(load_service, settings, backend=backend), Home(settings.home))
    owner = OwnerAuth(settings.host)
    open_browser = has_desktop() and not options.no_browser
    page, url = launch(startup, settings, owner, open_browser=open_browser)
    _print_addresses(url, owner)
    print_demo_update_notice(Home(settings.home))
    startup.begin()
    page.block_thread()
    return 0


def load_service(
    settings: Settings, progress: ProgressCallback, backend: GenerationBackend | None = None
) -> "ChatService":
    """Start the chat service. A home without adapters is refused before the wait for the model."""
    home = Home(settings.home)
    if home.settings_file.exists() and not any(home.adapters.glob("*")):
        raise UnavailableError(
            "This home has no adapter yet, so nothing can answer. "
            "Sign in as the owner, and lock a file on the Your data tab."
        )
    service = start_service(settings, progress, backend)
    start_training_server(service.home, service.key_manager)
    return service


def _print_addresses(url: str, owner: "OwnerAuth") -> None:
    print_status(f"Locket is at {url} (Ctrl+C stops it)")
    print_status(f"Its OpenAI-compatible API is at {url.rstrip('/')}/v1")
    sign_in_link = owner.make_sign_in_link(url)
    if sign_in_link:
        print_status(f"To manage its keys, sign in as the owner: {sign_in_link}")
    elif not owner.has_password:
        print_status(
            f"To manage its keys on the page, start it with a password in {PASSWORD_VARIABLE}"
        )


def _ignore_event_loop_cleanup_errors(unraisable: "sys.UnraisableHookArgs") -> None:
    """Report an unraisable exception, unless it comes from garbage-collecting an event loop.

    Gradio drops event loops without closing them, and collecting one can print a traceback.
    """
    if unraisable.object is not asyncio.BaseEventLoop.__del__:
        sys.__unraisablehook__(unraisable)
