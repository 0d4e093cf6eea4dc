"""What every action of the Your data tab is given. Only the owner can have one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from locket_app.core.errors import InputError
from locket_app.serving.caller import Caller
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_update import list_outdated
from locket_app.store.home import Home
from locket_app.training.adapters.listing import list_adapters
from locket_app.web.startup import Startup
from locket_app.web.ui.action_tab import OWNER_ONLY, Parts
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.data import job_views, library_views
from locket_app.web.ui.data.drafts import Drafts
from locket_app.web.ui.fingerprints import fingerprint_adapters, fingerprint_rows
from locket_app.web.ui.form import Form
from locket_app.web.ui.markup import confirmation


class OutdatedFormError(InputError):
    """What a form showed has changed since. `redraw` renders it as it is now."""

    def __init__(self, message: str, redraw: Callable[[], Parts]) -> None:
        super().__init__(message)
        self.redraw = redraw


class _CheckedStore(AdapterStore):
    """Repeats a check once it has the lock, since whoever held that may have made a change."""

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.pending_checks: list[Callable[[], None]] = []

    @contextmanager
    def lock_for_change(self) -> Iterator[None]:
        with super().lock_for_change():
            while self.pending_checks:
                self.pending_checks.pop()()
            yield


class DataContext:
    """One request of the owner. It cannot be constructed for anyone else.

    Most actions need no chat service, which cannot start until the home has a fallback.
    """

    def __init__(
        self,
        startup: Startup,
        caller: Caller,
        form: Form,
        drafts: Drafts,
        clear_outdated_chats: Callable[[], None],
    ) -> None:
        if not caller.is_owner:
            raise InputError(OWNER_ONLY)
        self.startup = startup
        self.home = startup.wait_for_home()
        self.adapters = _CheckedStore(self.home)
        self.browser = caller.browser
        self.form = form
        self.drafts = drafts
        self._clear_outdated_chats = clear_outdated_chats

    def fingerprint_adapters(self, *names: str) -> str:
        """Return the value for the `seen` field of a form that shows these adapters."""
        return fingerprint_adapters(names, self.home.read_manifests())

    def fingerprint_row(self, name: str) -> str | None:
        """Return the fingerprint of an adapter's row in the library, or None if it has none."""
        return fingerprint_rows(list_adapters(self.adapters), self.adapters).get(name)

    def require_seen(
        self,
        read_fingerprint: Callable[[], str | None],
        refusal: str,
        redraw: Callable[[], Parts] = dict,
    ) -> None:
        """Refuse unless the fingerprint is the form's `seen`, now and when an adapter is changed.

        A refusal redraws the jobs and the library, and any further parts that `redraw` returns.
        """

        def check() -> None:
            if self.form.text("seen") != read_fingerprint():
                raise OutdatedFormError(refusal, lambda: self.render_jobs_and_library() | redraw())

        check()
        self.adapters.pending_checks.append(check)

    def require_seen_row(self, outcome: str = "Nothing was changed") -> str:
        """Return the adapter whose button in the library was pressed, if it is as it was shown."""
        name = self.form.text("name")
        self.require_seen(
            lambda: self.fingerprint_row(name),
            f"{outcome}, because the library changed after this list was shown. "
            "Check the list, and try again.",
        )
        return name

    def forget_withdrawn_data(self) -> None:
        """Drop from this process what has just been erased, hidden or deleted."""
        self._clear_outdated_chats()
        if service := self.startup.service:
            service.memory_watcher.drop_withdrawn()

    def confirm_library_change(self, message: str) -> Parts:
        html = confirmation(reword_for_page(message))
        return self.render_jobs_and_library() | {"library_notice": html}

    def render_jobs_and_library(self) -> Parts:
        entries = list_adapters(self.adapters)
        outdated_names = list_outdated(self.home)
        return {
            "jobs": job_views.render_jobs(job_views.read_job_cards(self.home)),
            "library": library_views.render_library(
                entries, fingerprint_rows(entries, self.adapters)
            ),
            "importer": library_views.render_import_form(),
            "demo_update": library_views.render_demo_update(
                outdated_names, self.fingerprint_adapters(*outdated_names)
            ),
        }
