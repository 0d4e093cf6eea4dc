"""Builds the page: its header, the start-up banner and the tabs."""

from collections.abc import Iterator
from typing import Any, cast

import gradio as gr
from gradio.blocks import BlocksConfig

from locket_app.core.shipped import ASSETS_DIR
from locket_app.store.home import Home
from locket_app.web.owner import OwnerAuth
from locket_app.web.sandboxes import Sandboxes
from locket_app.web.startup import Startup
from locket_app.web.ui.audit.tab import AuditTab
from locket_app.web.ui.chat.controller import ChatController
from locket_app.web.ui.chat.history_watcher import HistoryWatcher
from locket_app.web.ui.chat.tabs import build_chat_tab, build_compare_tab
from locket_app.web.ui.components import QUIET, html_block
from locket_app.web.ui.data.tab import DataTab
from locket_app.web.ui.form import OUTDATED_PAGE
from locket_app.web.ui.gate.tab import GateTab
from locket_app.web.ui.markup import notice, progress_bar, render
from locket_app.web.ui.records_tab import build_records_tab

# `?tab=gate` opens the page on that tab. Selecting a tab sets it, so that a reload stays there.
# This follows clicks, because Gradio also sends `select` for the first tab while the page loads.
_KEEP_TAB_IN_URL_JS = """() => document.addEventListener("click", ({ target }) => {
  const panelId = target.closest("[role=tab]")?.getAttribute("aria-controls");
  if (!panelId) return;
  const url = new URL(location);
  url.searchParams.set("tab", panelId.replace(/-tab$/, ""));
  history.replaceState(history.state, "", url);
})"""
_STARTUP_REDRAW_SECONDS = 0.5
_MAX_QUEUED_EVENTS = 128
_MAX_CONCURRENT_EVENTS = 8  # for each listener that sets no limit of its own


class _PageConfig(BlocksConfig):
    def __copy__(self) -> BlocksConfig:
        """Return a new session's copy, which describes no component.

        Gradio does that for deep links, which are blocked. It would keep each value, keys included,
        and hold the event loop for a tenth of a second whenever anybody names a new session.
        """
        session_config: Any = super().__copy__()  # type: ignore[no-untyped-call]
        session_config.config_for_block = lambda *_: {}
        return cast(BlocksConfig, session_config)


class _Page(gr.Blocks):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.default_config = _PageConfig(self)

    def queue(self, *_: Any, **__: Any) -> Any:
        # Gradio's constructor calls this. Calling it again would build another FastAPI app.
        return super().queue(
            max_size=_MAX_QUEUED_EVENTS,
            default_concurrency_limit=_MAX_CONCURRENT_EVENTS,
            api_open=False,
        )

    def validate_inputs(self, block_fn: Any, inputs: list[Any]) -> None:
        # Gradio's own check prints every value that it received, the key among them.
        if len(inputs) < len(block_fn.inputs):
            raise gr.Error(OUTDATED_PAGE, print_exception=False)


class _StartupBanner:
    """Shows the progress of loading the model, then any error or notice about the device."""

    def __init__(self, startup: Startup) -> None:
        self._startup = startup
        self._banner = html_block(css_class="notice-slot")
        self._try_again = gr.Button("Try again", visible=False, elem_id="try-again")

    def add_listeners(self, page: gr.Blocks) -> list[Any]:
        """Follow each attempt to load. Return the Gradio events that end when an attempt does."""
        outputs = [self._banner, self._try_again]
        return [
            page.load(self.watch_startup, outputs=outputs, **QUIET),
            self._try_again.click(self.start_again, outputs=outputs, **QUIET),
        ]

    def watch_startup(self) -> Iterator[tuple[str, Any]]:
        startup = self._startup
        while not startup.finished.is_set():
            yield progress_bar(startup.stage, startup.fraction), gr.update(visible=False)
            startup.finished.wait(_STARTUP_REDRAW_SECONDS)
        message = startup.service.device_notice if startup.service else startup.error
        yield notice(message), gr.update(visible=startup.error is not None)

    def start_again(self) -> Iterator[tuple[str, Any]]:
        self._startup.begin()
        yield from self.watch_startup()


def build_page(startup: Startup, owner: OwnerAuth, home: Home) -> gr.Blocks:
    """Lay out the page and add its event listeners. The model need not have loaded yet."""
    sandboxes = Sandboxes()
    is_demo = home.has_demo
    page = _Page(title="Locket", analytics_enabled=False, fill_width=True)
    page.space_id = None  # on a Space, Gradio would add a header that loads a font from Google
    with page:
        html_block(render("page.jinja", "masthead"))
        startup_banner = _StartupBanner(startup)
        with gr.Tabs() as tabs:
            with _add_tab("Side by side", "compare") as tab:
                compare = ChatController(startup, sandboxes, tab, build_compare_tab(is_demo))
            with _add_tab("Chat", "chat") as tab:
                chat = ChatController(startup, sandboxes, tab, build_chat_tab(is_demo))
            history_watcher = HistoryWatcher(home, [compare.sessions, chat.sessions])
            with _add_tab("Audit", "audit") as tab:
                audit = AuditTab(startup, owner, home, is_demo=is_demo)
                audit.show_on(tab.select)
            with _add_tab("Gate", "gate") as tab:
                gate = GateTab(startup, owner, sandboxes)
                gate.show_on(tab.select)
            with _add_tab("Your data", "data") as tab:
                data = DataTab(startup, owner, history_watcher.clear_outdated)
                data.show_on(tab.select)
            if is_demo:
                with _add_tab("Records", "records"):
                    build_records_tab()
            with _add_tab("How it works", "how-it-works"):
                html_block(render("page.jinja", "how_it_works"))

        for startup_finished in startup_banner.add_listeners(page):
            compare.check_keys_after(startup_finished, ask_first_example=is_demo)
            chat.check_keys_after(startup_finished)
            gate.show_on(startup_finished.then)
            data.show_on(startup_finished.then)
            audit.show_on(startup_finished.then)
        _link_tabs_to_url(page, tabs)
        session_script = (ASSETS_DIR / "owner_session.js").read_text(encoding="utf-8")
        page.load(None, js=session_script, api_visibility="private")
        page.unload(compare.close)
        page.unload(chat.close)
    history_watcher.start()
    return page


def _add_tab(label: str, tab_id: str) -> gr.Tab:
    return gr.Tab(label, id=tab_id, elem_id=f"{tab_id}-tab", render_children=True)


def _link_tabs_to_url(page: gr.Blocks, tabs: gr.Tabs) -> None:
    tab_ids = [tab.id for tab in tabs.children if isinstance(tab, gr.Tab)]

    def select_linked_tab(request: gr.Request) -> Any:
        tab_id = request.query_params.get("tab")
        return gr.Tabs(selected=tab_id) if tab_id in tab_ids else gr.skip()

    page.load(select_linked_tab, outputs=tabs, **QUIET)
    page.load(None, js=_KEEP_TAB_IN_URL_JS, api_visibility="private")
