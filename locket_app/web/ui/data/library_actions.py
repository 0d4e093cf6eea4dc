"""Imports, rolls back and deletes adapters, and chooses the fallback."""

from collections.abc import Iterator
from typing import get_args

from locket_app.core.progress import no_progress
from locket_app.store.demo_update import describe_update, list_outdated, update_demo
from locket_app.store.manifest import Policy
from locket_app.training.adapters.importing import find_adapter, import_adapter
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.advice import reword_for_page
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


def set_fallback(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row()
    context.adapters.set_fallback(name)
    if service := context.startup.service:  # otherwise the next start retrains it
        yield {"library_notice": progress_bar("Retraining the gate")}
        service.key_manager.ensure_gate(no_progress)
    yield context.confirm_library_change(f"{name} now answers every request that has no live key.")


def roll_back_adapter(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row()
    version = context.adapters.roll_back(name, context.form.whole_number("to"))
    yield context.confirm_library_change(f"Version {version.number} of {name} is live.")


def delete_adapter(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row("Nothing was deleted")
    summary = context.adapters.delete(name)
    context.forget_withdrawn_data()
    yield context.confirm_library_change(summary) | {"editor": "", "questions": ""}


def install_newer_demo(context: DataContext) -> Iterator[Parts]:
    context.require_seen(
        lambda: context.identify(*list_outdated(context.home)),
        "Nothing was updated, because the demo's adapters changed after the offer was shown.",
    )
    summary = " ".join(describe_update(update_demo(context.adapters), context.home))
    html = confirmation(reword_for_page(summary))
    yield context.render_jobs_and_library() | {"demo_update": html}


def close_editor(context: DataContext) -> Iterator[Parts]:
    yield {"editor": ""}
