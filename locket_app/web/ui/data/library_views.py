"""Renders the adapter library."""

from collections.abc import Mapping, Sequence
from typing import get_args

from locket_app.store.manifest import Manifest, Policy
from locket_app.training.adapters.listing import AdapterSummary
from locket_app.web.ui.markup import render

_TEMPLATE = "data/library.jinja"
_MAX_ROLLBACK_BUTTONS = 3


def render_library(entries: Sequence[AdapterSummary], identities: Mapping[str, str]) -> str:
    manifests = {entry.name: entry.manifest for entry in entries if entry.manifest}
    adapters = [_describe_adapter(entry, manifests) for entry in entries]
    return render(_TEMPLATE, "library", adapters=adapters, identities=identities)


def render_import_form() -> str:
    return render(_TEMPLATE, "import_form", policies=get_args(Policy))


def render_demo_update(outdated_names: Sequence[str], identity: str) -> str:
    """Render the offer of a newer demo, which is empty if no adapter is outdated."""
    return render(_TEMPLATE, "demo_update", names=outdated_names, seen=identity)


def _describe_adapter(
    entry: AdapterSummary, manifests: Mapping[str, Manifest]
) -> dict[str, object]:
    manifest = entry.manifest  # None if it is damaged
    sources = manifest.all_sources if manifest else []
    has_own_data = any(source["name"] == entry.name for source in sources)
    is_defended = manifest is not None and manifest.policy != "reveal"
    is_view = manifest is not None and bool(manifest.view_of)
    views = {name: view for name, view in manifests.items() if entry.name in view.view_of}
    return {
        "name": entry.name,
        "cells": entry.cells(),
        "other_versions": entry.other_versions[-_MAX_ROLLBACK_BUTTONS:],
        "is_view": is_view,
        "has_store": manifest is not None and manifest.method == "retrieval" and not is_view,
        # A fallback that only trains on other adapters' data is retrained along with them.
        "can_retrain": has_own_data or not entry.is_fallback,
        "can_become_fallback": is_defended and not entry.is_fallback,
        "can_delete": not entry.is_fallback,
        "delete_question": _ask_before_deleting(entry.name, is_view, views),
    }


def _ask_before_deleting(name: str, is_view: bool, views: Mapping[str, Manifest]) -> str:
    if is_view:
        return f"Delete the view {name}, and end its keys? The data that it reads stays."
    sentences = [f"Delete every version of {name}, and end its keys?"]
    for view, manifest in views.items():
        if len(manifest.view_of) == 1:
            sentences.append(f"Its view {view} is deleted with it, and that view's keys end too.")
        else:
            sentences.append(f"The view {view} stays, without this data.")
    return " ".join(sentences)
