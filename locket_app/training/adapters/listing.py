"""Lists a home's adapters as a table, for the terminal and the page."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from locket_app.core.formatting import format_list
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import MADE_UP_DATA, UNTRAINED, Manifest
from locket_app.store.private_files import WEIGHTS_FILE
from locket_app.training.adapters.provenance import DataProvenance, parse_sources

TABLE_HEADER = ("name", "policy", "version", "other versions", "live keys", "data")
_MANIFEST_JSON_FIELDS = (
    "policy",
    "version",
    "digest",
    "created_at",
    "privacy",
    "sources",
    "method",
    "pending_sources",
)


@dataclass(frozen=True)
class AdapterSummary:
    """What the table shows about one adapter."""

    name: str
    manifest: Manifest | None  # None if it cannot be read
    is_fallback: bool
    other_versions: list[int]
    live_keys: int
    is_sealed: bool

    def as_json(self) -> dict[str, Any]:
        retrieval = self.manifest.retrieval if self.manifest else None
        manifest_fields = {
            field: getattr(self.manifest, field, None) for field in _MANIFEST_JSON_FIELDS
        }
        return {
            "name": self.name,
            "fallback": self.is_fallback,
            "other_versions": self.other_versions,
            "live_keys": self.live_keys,
            "sealed": self.is_sealed,
            **manifest_fields,
            "view_of": list(self.manifest.view_of) if self.manifest else [],
            "hidden": retrieval.hidden if retrieval else [],
        }

    def cells(self) -> tuple[object, ...]:
        """Return the adapter's row, in the order of the table's header."""
        manifest = self.manifest
        policy: str = manifest.policy if manifest else "damaged"
        if self.is_fallback:
            policy += " (fallback)"
        if manifest and manifest.retrieval:
            policy += " (retrieval)"
        version = manifest.version if manifest else None
        other_versions = ", ".join(map(str, self.other_versions))
        trained_on = _describe_training_data(manifest) if manifest else None
        return self.name, policy, version, other_versions, self.live_keys, trained_on


def list_adapters(store: AdapterStore) -> list[AdapterSummary]:
    """Describe every adapter of the home, including damaged ones."""
    home = store.home
    keys = KeyStore(home.database).list_all()
    live_key_counts = Counter(key.adapter for key in keys if key.status == "live")
    manifests = home.read_manifests()
    return [
        AdapterSummary(
            name=name,
            manifest=manifests.get(name),
            is_fallback=name == home.fallback,
            other_versions=sorted(
                version.number for version in store.list_versions(name) if not version.is_live
            ),
            live_keys=live_key_counts[name],
            is_sealed=not (home.adapters / name / WEIGHTS_FILE).exists(),
        )
        for name in store.list_names()
    ]


def _describe_training_data(manifest: Manifest) -> str:
    description = _describe_learnt_data(manifest)
    if pending_names := [source["name"] for source in manifest.pending_sources]:
        description += f"; not learnt yet: {format_list(pending_names)}"
    return description


def _describe_learnt_data(manifest: Manifest) -> str:
    if manifest.recipe.get(UNTRAINED):
        return "none"
    if manifest.retrieval and manifest.view_of:
        hidden = manifest.retrieval.hidden
        without = f", without {format_list(hidden)}" if hidden else ""
        return f"a view of {format_list(manifest.view_of)}{without}"
    if manifest.recipe.get(MADE_UP_DATA):
        return "made up"
    sources = parse_sources(manifest).values()
    if sources:
        return "; ".join(_describe_source(source) for source in sources)
    return "imported" if manifest.recipe.get("imported") else "the demo"


def _describe_source(source: DataProvenance) -> str:
    description = f"{source.name}: {source.count:,} {source.kind}"
    if source.privacy:
        description += f", epsilon {source.privacy['epsilon']:.2f}"
    return description
