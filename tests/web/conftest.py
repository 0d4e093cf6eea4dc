"""Fixtures that start the real server, and a browser to visit it with."""

import os
import shutil

import pytest
from fastapi.dependencies import models as fastapi_models
from gradio.routes import App
from playwright.sync_api import expect, sync_playwright

from locket_app.core.settings import PASSWORD_VARIABLE
from locket_app.evals.bench.workload import find_free_port
from locket_app.store.home import Home
from locket_app.web.owner import OwnerAuth
from locket_app.web.server import launch
from locket_app.web.startup import Startup
from tests import tiny
from tests.web.http_helpers import PASSWORD

expect.set_options(timeout=60_000)


@pytest.fixture(scope="package")
def browser():
    """The system's Chromium or Chrome. Failing that, Playwright's own."""
    system_browser = _find_system_browser()
    with sync_playwright() as playwright:
        if system_browser or shutil.which(playwright.chromium.executable_path):
            chromium = playwright.chromium.launch(
                executable_path=system_browser, args=["--disable-quic"]
            )
        else:
            chromium = _launch_chrome_or_skip(playwright)
        yield chromium
        chromium.close()


def _find_system_browser():
    # The headless shell is the quickest, because it does not build the browser's own interface.
    for name in ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    return None


def _launch_chrome_or_skip(playwright):
    try:
        return playwright.chromium.launch(channel="chrome")
    except Exception:
        if "CI" in os.environ:
            raise
        pytest.skip("no Chromium found: run `playwright install chromium`")


@pytest.fixture
def page(browser):
    """A browser tab with no cookies."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    yield context.new_page()
    context.close()


@pytest.fixture
def serve(monkeypatch):
    """A function that starts the real server on a free loopback port, and returns its URL."""
    apps = []
    create_app = App.create_app

    def create_only_the_served_app(blocks, **options):
        """Gradio creates two more while the page is built, which take most of a start."""
        return create_app(blocks, **options) if "app_kwargs" in options else None

    monkeypatch.setattr(App, "create_app", create_only_the_served_app)

    def start(settings, load, owner=None):
        settings = settings.model_copy(update={"port": find_free_port()})
        startup = Startup(load, Home(settings.home))
        app, url = launch(startup, settings, owner or OwnerAuth(settings.host))
        app._queue.sleep_when_free = 0.01  # an idle queue would wake every millisecond
        apps.append(app)
        startup.begin()
        return url

    yield start
    for app in apps:
        app.close(verbose=False)
    # FastAPI's caches of endpoints would keep each service alive, and it would go on polling.
    for value in vars(fastapi_models).values():
        if hasattr(value, "cache_clear"):
            value.cache_clear()


@pytest.fixture
def owner(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    return OwnerAuth("127.0.0.1")


@pytest.fixture
def url(serve, service, owner):
    """The URL of a running server over the tiny home."""
    return serve(service.settings, lambda progress: service, owner)


@pytest.fixture
def public_clinic(home):
    """Make the clinic's adapter a demo one. The law firm's stays private."""
    tiny.make_key_public(home, "clinic")
