"""Lists, installs, rolls back and deletes a home's adapters. Imports no torch."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_count
from locket_app.core.key_removal import remove_formatted_keys
from locket_app.store import leftovers, versions
from locket_app.store.access_log import log_adapter_event
from locket_app.store.deletion_notes import describe_forgetting
from locket_app.store.deployments import format_redeploy_reminder
from locket_app.store.ephemeral import require_persistent_home
from locket_app.store.forgetting import Forgetting, forget, plan_forgetting, require_sealing_secret
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import read_adapter, read_manifest, write_manifest
from locket_app.store.records.hidden_columns import may_uncover_columns
from locket_app.store.records.record_store import DamagedStoreError, RecordStore, read_store
from locket_app.store.versions import AdapterVersion

_VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
_LOCK_TIMEOUT_SECONDS = 1
_CANNOT_DELETE_FALLBACK = "{name} is the fallback. Choose another fallback first."


def check_adapter_name(name: str) -> None:
    """Raise `InputError` unless an adapter can have this name."""
    if not _VALID_NAME.fullmatch(name) or _RESERVED_ON_WINDOWS.fullmatch(name):
        raise InputError(
            "An adapter's name takes 1 to 40 letters, digits, hyphens or underscores, begins with "
            "a letter or a digit, and must be usable as a folder's name. Choose one like `shop`."
        )
    if remove_formatted_keys(name) != name:
        raise InputError("That name looks like a key, and names are logged. Choose another.")


class AdapterStore:
    """The adapters of one home, with all their versions."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._key_store = KeyStore(home.database)

    def list_names(self) -> list[str]:
        """Return the sorted names of all adapters, including damaged ones."""
        return self.home.list_adapter_names()

    def list_versions(self, name: str) -> list[AdapterVersion]:
        """Return the adapter's versions whose manifests can be read, newest first."""
        return versions.list_versions(self.home, name)

    def find_live(self, name: str) -> AdapterVersion | None:
        """Return the adapter's live version, or None if it is missing or damaged."""
        return next((version for version in self.list_versions(name) if version.is_live), None)

    def require_live(self, name: str) -> AdapterVersion:
        """Return the adapter's live version, or raise an error that says why there is none."""
        folder = self._require_folder(name)
        return AdapterVersion(folder, read_manifest(folder), is_live=True)

    def list_views_of(self, name: str) -> list[str]:
        """Return the names of the views that read an adapter's store."""
        manifests = self.home.read_manifests()
        return [view for view, manifest in manifests.items() if name in manifest.view_of]

    def check_views_still_hide(self, name: str, live: RecordStore, new: RecordStore) -> None:
        """Refuse a version in which a hidden column may have taken a shown one's place."""
        for view in self.list_views_of(name):
            if may_uncover_columns(live, new, self.require_live(view).manifest.view_of[name]):
                raise InputError(
                    f"The columns have changed, and the view {view} knows some only by their "
                    "position, because they have no header. Give them headers, or delete the view "
                    "and make it again afterwards."
                )

    def require_unused_name(self, name: str) -> None:
        """Raise `InputError` unless the name is valid and unused, ignoring case."""
        check_adapter_name(name)
        if self._key_store.remove_stored_keys([name]) != [name]:
            raise InputError("That name holds a key, and names are logged. Choose another.")
        if any(name.casefold() == existing.casefold() for existing in self.list_names()):
            raise InputError(
                f"There is already an adapter named {name}. Choose another name, or make a new "
                f"version of it with `locket adapters retrain {name} FILE`."
            )

    def next_version_number(self, name: str) -> int:
        """Return the number that the adapter's next version will have."""
        return versions.next_version_number(self.home, name)

    def install(self, name: str, folder: Path, reason: str) -> None:
        """Move `folder` into the home as the adapter's live version, and log the reason.

        The caller must hold both of the store's locks.
        """
        manifest = read_manifest(folder)
        if name == self.home.fallback and manifest.policy == "reveal":
            raise InputError(f"{name} is the fallback, which cannot be a revealing adapter.")
        if name not in self.list_names():
            # Neither the keys nor the views of an earlier adapter of this name may open this one.
            self._key_store.revoke_all_for(name)
            for view in self.list_views_of(name):
                self._remove_from_view(view, name)
        versions.make_live(self.home, name, folder, reason)
        if manifest.policy in ("mask", "hybrid") and self.home.fallback not in self.list_names():
            self._save_fallback(name)

    def roll_back(self, name: str, number: int | None = None) -> AdapterVersion:
        """Make another version live, by default the one before the live one, and return it.

        The version that it replaces is kept.
        """
        with self.lock_for_change():
            self._require_folder(name)
            if (live := self.find_live(name)) and live.manifest.view_of:
                raise InputError(
                    f"{name} is a view, and has no versions of its own. Roll back "
                    f"{' or '.join(live.manifest.view_of)}, or make the view again with --replace."
                )
            target = self._find_rollback_target(name, number)
            read_adapter(target.folder)  # raises if the files do not match their digest
            if target.manifest.retrieval:
                self._check_store_for_rollback(name, target)
            self.install(name, target.folder, "rolled back to")
            return self.require_live(name)

    def set_fallback(self, name: str) -> None:
        """Make an adapter the fallback, if it is defended and was trained on the home's model."""
        with self.lock_for_change():
            manifest = read_adapter(self._require_folder(name)).manifest
            if manifest.policy == "reveal":
                raise InputError(
                    f"{name} is a revealing adapter, and the fallback answers everyone. "
                    "Choose one with the policy mask, dp or hybrid."
                )
            if manifest.base != self.home.base:
                raise InputError(f"{name} was trained on another base model than this home's.")
            self._save_fallback(name)

    def describe_consequences_of_deletion(self, name: str) -> str:
        """Say in whole sentences what deleting an adapter would do to the fallback."""
        plans = self._plan_deletion(name)
        if name == self.home.fallback:
            return _CANNOT_DELETE_FALLBACK.format(name=name)
        sentences = describe_forgetting(self.home, plans, is_done=False)
        if all(plan.adapter != self.home.fallback for plan in plans):
            sentences.append("The fallback does not change.")
        return " ".join(sentences)

    def delete(self, name: str) -> str:
        """Revoke an adapter's keys, then delete its data everywhere. Return a summary for the user.

        The fallback loses the versions that hold the data. A view loses the adapter, and is deleted
        if it reads no other. The adapter itself goes last, so an interrupted call can be repeated.
        """
        home = self.home
        with self.lock_for_change():
            home.activate_staged_adapters()
            plans = self._plan_deletion(name)
            if name == home.fallback:
                raise InputError(_CANNOT_DELETE_FALLBACK.format(name=name))
            require_sealing_secret(home, plans)
            revoked_count = self._key_store.revoke_all_for(name)
            forget(home, plans)
            # Otherwise the views would read a later adapter that takes this name.
            view_notes = [self._remove_from_view(view, name) for view in self.list_views_of(name)]
            self._delete_files(name)

        keys = format_count(revoked_count, "live key")
        sentences = [f"Deleted {name}, and ended its {keys}."]
        sentences += describe_forgetting(home, plans, is_done=True)
        if reminder := format_redeploy_reminder(home.database, keys_only=False):
            sentences.append(reminder)
        return " ".join([*sentences, *view_notes])

    def delete_reports(self, name: str) -> None:
        """Delete what audits and benchmarks have kept of an adapter."""
        leftovers.delete_reports(self.home, name)

    def drop_older_versions(self, source: str) -> None:
        """Delete every earlier form of an adapter's data, once its new version is live.

        The caller must hold both locks, and must have brought the fallback up to date.
        """
        home = self.home
        live_fallback = home.adapters / home.fallback
        self.delete_reports(source)
        forget(home, plan_forgetting(home, source, lambda kept, _: kept.folder == live_fallback))
        older_folders = list((home.versions / source).glob("*/"))
        if older_folders:  # a stopped job may have continued from one of them
            leftovers.delete_unfinished_versions(home, source)
        for folder in older_folders:
            versions.delete_version(home, folder)

    def lock(self) -> FileLock:
        """Return the lock that guards every change to the adapters, across processes.

        A job holds it throughout, because its result depends on the adapters as it found them.
        """
        return FileLock(self.home.root / ".adapters.lock")

    def write_lock(self) -> FileLock:
        """Return the lock that is held while the adapters' files change, and not during training.

        Whoever holds it can check an adapter and write a report, and no deletion comes between.
        A caller that needs `lock` too must take that one first.
        """
        return FileLock(self.home.root / ".adapters-write.lock")

    @contextmanager
    def lock_for_change(self) -> Iterator[None]:
        """Hold both locks for one short change. Refuse while a job runs, or if this is a Space."""
        require_persistent_home(self.home.root)
        try:
            with self.lock().acquire(timeout=_LOCK_TIMEOUT_SECONDS), self.write_lock():
                yield
        except Timeout:
            raise InputError(
                "A job is training an adapter. Wait for it, or cancel it, and try again. "
                "Keys can be revoked meanwhile."
            ) from None

    def _plan_deletion(self, name: str) -> list[Forgetting]:
        """Return the plans for the other adapters, or raise if the home has nothing of `name`."""
        plans = plan_forgetting(self.home, name)
        # The fallback can outlast a folder that was removed by hand, or a job that was killed.
        if not any(plan.versions for plan in plans):
            self._require_folder(name)
        return plans

    def _require_folder(self, name: str) -> Path:
        if name not in self.list_names():
            # The message does not repeat the name, which may be a key that was given by mistake.
            choices = ", ".join(self.list_names()) or "there are none yet"
            raise InputError(f"No adapter has that name. Choose one of these: {choices}.")
        return self.home.adapters / name

    def _find_rollback_target(self, name: str, number: int | None) -> AdapterVersion:
        live = self.find_live(name)
        others = [version for version in self.list_versions(name) if not version.is_live]
        if number is not None:
            candidates = [version for version in others if version.number == number]
        elif live is not None:
            candidates = [version for version in others if version.number < live.number]
        else:  # the live version is damaged
            candidates = others
        if not candidates:
            available = ", ".join(str(version.number) for version in others) or "none"
            raise InputError(
                f"{name} has no such version to go to. Its other versions: {available}."
            )
        return candidates[0]

    def _check_store_for_rollback(self, name: str, target: AdapterVersion) -> None:
        """Refuse a version that would bring back an erased person, or uncover a hidden column."""
        if target.manifest.view_of:
            raise InputError(f"{name} is a damaged view. Delete it, and make it again.")
        store = read_store(target.folder, target.manifest)
        live = self.find_live(name)
        if live is None or live.manifest.retrieval is None:
            return
        with suppress(DamagedStoreError):  # which a rollback is the way to mend
            live_store = read_store(live.folder, live.manifest)
            if any(erasure not in store.erasures for erasure in live_store.erasures):
                raise InputError(
                    f"An erasure was interrupted before it reached version {target.number}. "
                    f"Run `locket adapters erase {name} PERSON` again to finish it."
                )
            self.check_views_still_hide(name, live_store, store)

    def _save_fallback(self, name: str) -> None:
        self.home.update_settings(fallback=name)
        log_adapter_event(self.home.database, name, "chosen as the fallback")

    def _delete_files(self, name: str) -> None:
        home = self.home
        self.delete_reports(name)
        leftovers.delete_unfinished_versions(home, name)
        for parent in (home.versions, home.jobs, home.adapters):
            if (parent / name).exists():
                shutil.rmtree(parent / name)
        log_adapter_event(home.database, name, "deleted")

    def _remove_from_view(self, view: str, source: str) -> str:
        """Return a sentence that says what became of the view."""
        live = self.require_live(view)
        assert live.manifest.retrieval is not None
        view_of = {name: shown for name, shown in live.manifest.view_of.items() if name != source}
        if not view_of:
            self._key_store.revoke_all_for(view)
            self._delete_files(view)
            return f"Its view {view} was deleted too, with its keys."
        retrieval = replace(live.manifest.retrieval, view_of=view_of)
        write_manifest(live.folder, replace(live.manifest, retrieval=retrieval))
        self.delete_reports(view)
        log_adapter_event(self.home.database, view, f"no longer a view of {source}")
        return f"The view {view} no longer reads it."
