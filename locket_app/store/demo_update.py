"""Offers this release's demo to a home that holds an earlier one, and installs it.

Only the adapters change. The gate routes by key and adapter name, and the keys stay as they are,
so a revoked key stays revoked. Imports no torch.
"""

from dataclasses import dataclass

from locket_app.core import shipped
from locket_app.core.temporary_files import temporary_folder
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.demo_adapters import (
    copy_demo_adapter,
    is_earlier_demo,
    read_shipped_digests,
)
from locket_app.store.deployments import format_redeploy_reminder
from locket_app.store.ephemeral import SPACE_COPY_MARKER
from locket_app.store.home import Home
from locket_app.store.manifest import Manifest


@dataclass(frozen=True)
class DemoUpdate:
    """The result of an update. `locket demo update --json` prints these fields."""

    updated: dict[str, int]  # each updated adapter's new version number
    kept: dict[str, str]  # for each demo adapter that was left alone, a sentence that says why


def list_outdated(home: Home) -> list[str]:
    """Return the names of the demo adapters that the owner can update in this home."""
    if (home.root / SPACE_COPY_MARKER).exists():
        return []  # a Space's copy is updated through the home that it was deployed from
    return [
        name
        for name, manifest in home.read_manifests().items()
        if is_earlier_demo(name, manifest.digest)
        and not manifest.recipe.get("imported")
        and not manifest.pending_sources
    ]


def format_update_notice(home: Home) -> str:
    """Return the terminal's offer of the newer demo, or "" if there is nothing to update."""
    names = list_outdated(home)
    if not names:
        return ""
    return (
        f"This release has newer versions of the demo's adapters: {', '.join(names)}. "
        f"To install them, run `locket demo update` with this home ({home.root})."
    )


def update_demo(store: AdapterStore) -> DemoUpdate:
    """Install each outdated demo adapter as a new version, and keep the version that it replaces.

    Each adapter is switched in one step. An interrupted update is finished by running it again.
    """
    home = store.home
    with (
        store.lock_for_change(),
        temporary_folder(home.root, prefix=".update.") as staging,
    ):
        home.activate_staged_adapters()
        updated = {name: store.next_version_number(name) for name in list_outdated(home)}
        # All are copied first, so that a damaged installation or a full disk changes nothing.
        for name, version in updated.items():
            copy_demo_adapter(shipped.ADAPTERS_DIR / name, staging / name, version)
        for name in updated:
            store.install(name, staging / name, "updated from the demo to")

        manifests = home.read_manifests()
        kept = {
            name: _explain_keeping(store, name, manifests.get(name), shipped_digest)
            for name, shipped_digest in read_shipped_digests().items()
            if name not in updated
        }
    return DemoUpdate(updated, kept)


def describe_update(update: DemoUpdate, home: Home) -> list[str]:
    """Return what an update did, and what the owner still has to do, as sentences."""
    sentences = [f"Updated {name} to version {number}." for name, number in update.updated.items()]
    sentences += update.kept.values()
    if not update.updated:
        return [*sentences, "Nothing was changed."]
    sentences.append("The new versions answer from the next request on. The earlier ones are kept.")
    if home.read_settings().server != "built-in":
        sentences.append(
            "The inference server lacks them: run `locket export server` again, and restart it."
        )
    if reminder := format_redeploy_reminder(home.database, keys_only=False):
        sentences.append(reminder)
    return sentences


def _explain_keeping(
    store: AdapterStore, name: str, manifest: Manifest | None, shipped_digest: str
) -> str:
    if name not in store.list_names():
        return f"{name} is not in this home, and was not added."
    if manifest is None:
        return f"{name} was kept, because its manifest cannot be read. Restore its locket.json."
    if manifest.digest == shipped_digest:
        return f"{name} is up to date."
    if manifest.recipe.get("imported"):
        return f"{name} was kept, because you imported it."
    if manifest.sources:
        return f"{name} was kept, because it has learnt your data."
    if manifest.pending_sources:
        return f"{name} was kept, because it holds data of yours that it has yet to learn."
    return f"{name} was kept, because no release of the demo had its content."
