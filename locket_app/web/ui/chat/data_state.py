"""Decides whether an adapter's earlier answers may hold something that the owner has taken back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from locket_app.core import shipped
from locket_app.store.manifest import Manifest

if TYPE_CHECKING:
    from locket_app.serving.chat_service import Admission

ERASED = "This chat was cleared, because the owner erased a person from its data."
VIEW_CHANGED = "This chat was cleared, because the owner changed what this key may see."
DELETED = "This chat was cleared, because the owner deleted its data."


@dataclass(frozen=True)
class DataState:
    """What had been taken out of an adapter's data at one moment. A refresh does not change it."""

    erasures: frozenset[str]  # their receipts, or for a fine-tuned adapter the removals' digests
    view_of: Mapping[str, Sequence[str]]
    sources: frozenset[str]  # the names of the adapters whose data the weights have learnt

    @classmethod
    def from_manifest(cls, manifest: Manifest, receipts: frozenset[str]) -> "DataState":
        removals = {
            json.dumps(person, sort_keys=True)
            for source in manifest.sources
            for person in source.get("removed", ())
        }
        sources = frozenset(source["name"] for source in manifest.sources)
        return cls(receipts | removals, manifest.view_of, sources)

    @classmethod
    def from_admission(cls, admission: "Admission") -> "DataState | None":
        """Return the state that the request is answered from.

        The fallback's substitute has none: it is not in the home, and has learnt no user's data.
        """
        if admission.adapter.folder in (None, shipped.ADAPTERS_DIR / shipped.DEMO_FALLBACK):
            return None
        receipts = admission.corpus.erasures if admission.corpus else frozenset()
        return cls.from_manifest(admission.adapter.manifest, receipts)

    def explain_change(self, current: "DataState | None") -> str | None:
        """Return why answers from this state must go, if they must. None is a deleted adapter."""
        if current is None or self.sources - current.sources:
            return DELETED
        if current.view_of != self.view_of:
            return VIEW_CHANGED
        return ERASED if current.erasures - self.erasures else None
