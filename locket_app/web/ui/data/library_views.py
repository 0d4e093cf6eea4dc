"""Renders the adapter library."""

from collections.abc import Mapping, Sequence
from typing import get_args

from locket_app.core.formatting import format_count
from locket_app.store.manifest import Policy
from locket_app.training.adapters.listing import AdapterSummary
from locket_app.web.ui.markup import render

_TEMPLATE = "data/library.jinja"
_MAX_ROLLBACK_BUTTONS = 3


def render_library(entries: Sequence[AdapterSummary], fingerprints: Mapping[str, str]) -> str:
    adapters = [_describe_adapter(entry) for entry in entries]
    return render(_TEMPLATE, "library", adapters=adapters, fingerprints=fingerprints)


def render_import_form() -> str:
    return render(_TEMPLATE, "import_form", policies=get_args(Policy))


def render_demo_update(outdated_names: Sequence[str], fingerprint: str) -> str:
    """Render the offer of a newer demo, which is empty if no adapter is outdated."""
    return render(_TEMPLATE, "demo_update", names=outdated_names, seen=fingerprint)


def render_roll_back_dialog(name: str, seen: str, version: int) -> str:
    return render(_TEMPLATE, "roll_back_dialog", name=name, seen=seen, version=version)


def render_fallback_dialog(name: str, seen: str) -> str:
    return render(_TEMPLATE, "fallback_dialog", name=name, seen=seen)


def render_delete_dialog(name: str, seen: str, paragraphs: Sequence[str]) -> str:
    return render(_TEMPLATE, "delete_dialog", name=name, seen=seen, paragraphs=paragraphs)


def describe_deletion(name: str, entries: Sequence[AdapterSummary]) -> list[str]:
    """Say what deleting an adapter does to it, and then to each view that reads it."""
    paragraphs: list[str] = []
    for entry in entries:
        view_of = entry.manifest.view_of if entry.manifest else {}
        keys = _describe_ended_keys(entry)
        if entry.name == name and view_of:
            paragraphs.insert(0, f"The view is deleted, and the data that it reads stays. {keys}")
        elif entry.name == name:
            own_files = "Every version is deleted, with its audit reports and any job for it."
            paragraphs.insert(0, f"{own_files} {keys}")
        elif list(view_of) == [name]:
            paragraphs.append(f"Its view {entry.name} is deleted with it. {keys}")
        elif name in view_of:
            paragraphs.append(f"The view {entry.name} stays, without this data.")
    return paragraphs


def _describe_adapter(entry: AdapterSummary) -> dict[str, object]:
    manifest = entry.manifest  # None if it is damaged
    sources = manifest.all_sources if manifest else []
    has_own_data = any(source["name"] == entry.name for source in sources)
    is_defended = manifest is not None and manifest.policy != "reveal"
    is_view = manifest is not None and bool(manifest.view_of)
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
    }


def _describe_ended_keys(entry: AdapterSummary) -> str:
    if not entry.live_keys:
        return "It has no live key."
    return f"That ends its {format_count(entry.live_keys, 'live key')}."
