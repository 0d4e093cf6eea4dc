"""Serves the page and the API, with everything in Gradio that records or reports switched off."""

import os
import sys

import gradio as gr
from starlette.middleware import Middleware

from locket_app.core.errors import UnavailableError
from locket_app.core.settings import Settings
from locket_app.core.shipped import ASSETS_DIR
from locket_app.evals.audit.rendering.document import STYLE_FILE
from locket_app.store.home import Home
from locket_app.web.api.cors import ApiCorsMiddleware
from locket_app.web.api.routes import ApiMiddleware
from locket_app.web.guard import Guard
from locket_app.web.owner import OwnerAuth
from locket_app.web.request_limits import RequestLimits
from locket_app.web.startup import Startup
from locket_app.web.ui.page import build_page

# Gradio's font files for the weights between these two lack the Latin letters.
_FONT_WEIGHTS = (400, 700)
# Gradio keeps a copy of the page for each session, by default for 10,000 of them. Locket stores
# nothing in those copies, so evicting one loses nothing.
_MAX_GRADIO_SESSIONS = 200
# For each place in the queue, one request may hold a thread there, and two of each lower priority
# while they wait for their turn. With the spare ones, neither Stop nor a refusal ever waits.
_THREADS_PER_PLACE = 5
_SPARE_THREADS = 40
_GRADIO_DEFAULT_PORT = 7860


def launch(
    startup: Startup, settings: Settings, owner: OwnerAuth, *, open_browser: bool = False
) -> tuple[gr.Blocks, str]:
    """Start the server in a background thread, and return the running page and its URL."""
    # By default, Gradio summarises its last 10,000 events with pandas after every event.
    os.environ["GRADIO_ANALYTICS_CACHE_FREQUENCY"] = str(sys.maxsize)
    page = build_page(startup, owner, Home(settings.home))
    # Gradio creates the uvicorn server, so it is configured through the environment.
    # By default, uvicorn would trust X-Forwarded-For from loopback.
    os.environ["FORWARDED_ALLOW_IPS"] = ",".join(map(str, settings.trusted_proxies))
    limits = RequestLimits()
    # The API comes first, so that its requests never reach the guard.
    middleware = [
        Middleware(ApiMiddleware, startup, settings, limits, owner),
        Middleware(Guard, owner, startup, limits, page),
    ]
    try:
        _, url, _ = page.launch(
            server_name=settings.host,
            server_port=settings.port,
            inbrowser=open_browser,
            prevent_thread_lock=True,
            quiet=True,
            state_session_capacity=_MAX_GRADIO_SESSIONS,
            max_threads=_THREADS_PER_PLACE * settings.max_requests + _SPARE_THREADS,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            footer_links=[],
            blocked_paths=[str(settings.home.resolve())],
            app_kwargs={"middleware": middleware},
            theme=_build_theme(),
            css_paths=[ASSETS_DIR / "style.css", STYLE_FILE],
            favicon_path=ASSETS_DIR / "logo.svg",
        )
    except OSError as error:
        port = settings.port or _GRADIO_DEFAULT_PORT
        raise UnavailableError(
            f"Locket cannot listen on {settings.host}, port {port}. "
            "Another program may be using it, or the address is not this machine's. "
            "Choose another --port or --host."
        ) from error
    if settings.allowed_origins:  # Gradio puts its own middleware outside any that it is given
        assert page.app.middleware_stack is not None
        page.app.middleware_stack = ApiCorsMiddleware(
            page.app.middleware_stack, settings.allowed_origins
        )
    return page, url


def _build_theme() -> gr.themes.Base:
    sans_font = gr.themes.LocalFont("IBM Plex Sans", _FONT_WEIGHTS)
    mono_font = gr.themes.LocalFont("IBM Plex Mono", _FONT_WEIGHTS)
    return gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="slate",
        font=[sans_font, "system-ui", "sans-serif"],
        font_mono=[mono_font, "ui-monospace", "monospace"],
    )
