"""Chooses what answers when the fallback's secret is missing, or a person is being removed.

The substitute is never an older version of the owner's fallback, because that could have been
trained on someone who has since been removed.
"""

from locket_app.core.shipped import ADAPTERS_DIR, DEMO_BASE, DEMO_FALLBACK
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.lora_manager import LoadedAdapter, LoRAManager
from locket_app.store.manifest import Manifest


def substitute_fallback(base: BaseLM) -> tuple[LoadedAdapter, str]:
    """Return an adapter that was trained on no private data, and a description for the caller."""
    if base.ref == DEMO_BASE:
        return LoRAManager(base, ADAPTERS_DIR).get(DEMO_FALLBACK), "the demo's public fallback"
    manifest = Manifest("mask", base.ref, "bare base", {})  # no files, so the digest is a label
    no_adapter = LoadedAdapter("base", manifest, lambda: base.model, lora=None)
    return no_adapter, "the base model alone, which knows no private value and may make one up"
