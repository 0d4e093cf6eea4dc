"""The form that makes or changes a view: an adapter over others' stores, with columns hidden."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.store.deployments import format_redeploy_reminder
from locket_app.store.records.hidden_columns import is_header_shown
from locket_app.store.records.record_store import RecordStore, read_store
from locket_app.store.views import create_view
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.data.context import DataContext
from locket_app.web.ui.fingerprints import fingerprint_adapters
from locket_app.web.ui.form import OUTDATED_PAGE, Form
from locket_app.web.ui.markup import progress_bar, render


@dataclass(frozen=True)
class _ViewForm:
    name: str
    is_new: bool
    sources: Sequence[str]
    hidden: Collection[str] = ()

    @classmethod
    def parse(cls, form: Form) -> "_ViewForm":
        is_new = form.choice("mode", ("make", "change")) == "make"
        return cls(form.text("name"), is_new, form.checked("source"), form.checked("hide"))

    @property
    def shown_adapters(self) -> list[str]:
        return [*self.sources] if self.is_new else [self.name, *self.sources]


def open_new_view(context: DataContext) -> Iterator[Parts]:
    yield _render_form(context, _ViewForm("", True, [context.require_seen_row()]))


def open_existing_view(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row()
    view_of = context.adapters.require_live(name).manifest.view_of
    if not view_of:
        raise InputError(OUTDATED_PAGE)
    yield _render_form(context, _ViewForm(name, False, list(view_of)), reveals_nothing_new=True)


def list_columns(context: DataContext) -> Iterator[Parts]:
    """Show the columns of the adapters that are ticked now."""
    view = _ViewForm.parse(context.form)
    # The new form gets a new `seen`, so it must not carry over ticks that were made on other data.
    previous = replace(view, sources=context.form.text("shown_sources").split())
    _require_seen(context, previous, view, "The view or its data has changed. Check the columns.")
    yield _render_form(context, view)


def save_view(context: DataContext) -> Iterator[Parts]:
    view = _ViewForm.parse(context.form)
    refusal = (
        "Nothing was saved, because the view or its data changed after this form was shown. "
        "Check the columns, and save again."
    )
    _require_seen(context, view, view, refusal)
    if view.is_new and view.name.casefold() in map(str.casefold, context.adapters.list_names()):
        raise InputError("An adapter has that name already. Choose another name for the view.")
    yield {"library_notice": progress_bar("Saving the view")}
    hidden = create_view(
        context.adapters, view.name, view.sources, list(view.hidden), replacing=not view.is_new
    )
    context.forget_withdrawn_data()
    sentences = [
        f"{view.name} reads {format_list(view.sources)}, "
        f"and hides {format_list(hidden) or 'nothing'}.",
        "Issue a key for it on the Gate tab." if view.is_new else "Its keys follow at once.",
        format_redeploy_reminder(context.home.database, keys_only=False),
    ]
    yield context.confirm_library_change(" ".join(filter(None, sentences))) | {"editor": ""}


def _require_seen(context: DataContext, shown: _ViewForm, view: _ViewForm, refusal: str) -> None:
    """A refresh may have added a column, which the owner has had no chance to hide."""
    context.require_seen(
        lambda: context.fingerprint_adapters(*shown.shown_adapters),
        refusal,
        redraw=lambda: _render_form(context, view, reveals_nothing_new=True),
    )


def _render_form(
    context: DataContext, view: _ViewForm, *, reveals_nothing_new: bool = False
) -> Parts:
    """With `reveals_nothing_new`, every column that the stored view hides is ticked too."""
    manifests = context.home.read_manifests()
    choices = {
        name: manifest
        for name, manifest in manifests.items()
        if manifest.retrieval and not manifest.view_of
    }
    stores = {
        name: read_store(context.home.adapters / name, choices[name])
        for name in view.sources
        if name in choices
    }
    hidden = set(view.hidden)
    if reveals_nothing_new and not view.is_new and view.name in manifests:
        for source, shown_headers in manifests[view.name].view_of.items():
            if source in stores:
                hidden.update(_list_hidden(stores[source], shown_headers))
    headers = [column.name for store in stores.values() for column in store.columns]
    shown = _ViewForm(view.name, view.is_new, list(stores), hidden)
    html = render(
        "data/view.jinja",
        "view_form",
        view=shown,
        choices=list(choices),
        headers=list(dict.fromkeys(headers)),
        document_sources=[name for name, store in stores.items() if not store.is_table],
        seen=fingerprint_adapters(shown.shown_adapters, manifests),
    )
    return {"editor": html}


def _list_hidden(store: RecordStore, shown_headers: Sequence[str]) -> list[str]:
    """This includes the columns that a refresh has added since the view was made."""
    headers = (column.name for column in store.columns)
    return [header for header in headers if not is_header_shown(header, store, shown_headers)]
