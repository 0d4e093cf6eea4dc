"""Imports, rolls back and deletes adapters, and chooses the fallback."""

from collections.abc import Iterator
from typing import get_args

from locket_app.core.identity import fingerprint
from locket_app.core.progress import no_progress
from locket_app.store.demo_update import describe_update, list_outdated, update_demo
from locket_app.store.manifest import Policy
from locket_app.training.adapters.importing import find_adapter, import_adapter
from locket_app.training.adapters.listing import list_adapters
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.advice import reword_for_page
from locket_app.web.ui.data import library_views
from locket_app.web.ui.data.context import DataContext
from locket_app.web.ui.markup import confirmation, progress_bar


def import_lora(context: DataContext) -> Iterator[Parts]:
    name = context.form.text("name")
    policy = context.form.choice("policy", get_args(Policy))
    context.adapters.require_unused_name(name)
    yield {"library_notice": progress_bar("Fetching and checking the adapter")}
    base = context.startup.wait().engine.base
    adapter = find_adapter(context.form.text("source"), context.home.base)
    import_adapter(context.adapters, base, adapter, name, policy)
    yield context.confirm_library_change(f"Imported {name}, with the policy {policy}.")


def ask_to_set_fallback(context: DataContext) -> str:
    name = context.require_seen_row()
    return library_views.render_fallback_dialog(name, context.form.text("seen"))


def set_fallback(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row()
    context.adapters.set_fallback(name)
    if service := context.startup.service:  # otherwise the next start retrains it
        yield {"library_notice": progress_bar("Retraining the gate")}
        service.key_manager.ensure_gate(no_progress)
    yield context.confirm_library_change(f"{name} now answers every request that has no live key.")


def ask_to_roll_back(context: DataContext) -> str:
    name = context.require_seen_row()
    version = context.form.whole_number_or_zero("to")
    return library_views.render_roll_back_dialog(name, context.form.text("seen"), version)


def roll_back_adapter(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row()
    version = context.adapters.roll_back(name, context.form.whole_number("to"))
    yield context.confirm_library_change(f"Version {version.number} of {name} is live.")


def ask_to_delete(context: DataContext) -> str:
    name = context.require_seen_row("Nothing was deleted")
    consequences = _describe_deletion(context, name)
    seen = fingerprint(context.form.text("seen"), consequences)
    return library_views.render_delete_dialog(name, seen, consequences)


def delete_adapter(context: DataContext) -> Iterator[Parts]:
    """Delete an adapter, if both it and the consequences are what its dialog showed."""
    name = context.form.text("name")

    def fingerprint_dialog() -> str | None:
        row = context.fingerprint_row(name)
        return row and fingerprint(row, _describe_deletion(context, name))

    context.require_seen(
        fingerprint_dialog,
        "Nothing was deleted, because the library changed after you were asked. "
        "Check the list, and try again.",
    )
    summary = context.adapters.delete(name)
    context.forget_withdrawn_data()
    yield context.confirm_library_change(summary) | {"editor": "", "questions": ""}


def install_newer_demo(context: DataContext) -> Iterator[Parts]:
    context.require_seen(
        lambda: context.fingerprint_adapters(*list_outdated(context.home)),
        "Nothing was updated, because the demo's adapters changed after the offer was shown.",
    )
    summary = " ".join(describe_update(update_demo(context.adapters), context.home))
    html = confirmation(reword_for_page(summary))
    yield context.render_jobs_and_library() | {"demo_update": html}


def close_editor(context: DataContext) -> Iterator[Parts]:
    yield {"editor": ""}


def _describe_deletion(context: DataContext, name: str) -> list[str]:
    return [
        *library_views.describe_deletion(name, list_adapters(context.adapters)),
        reword_for_page(context.adapters.describe_consequences_of_deletion(name)),
    ]
