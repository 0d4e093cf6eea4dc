"""Adds, rotates and ends keys. Each action is refused if what its form showed has changed."""

import base64
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from locket_app.core.errors import InputError
from locket_app.core.key_format import generate_key, hash_key
from locket_app.core.progress import ProgressCallback
from locket_app.store.deployments import format_redeploy_reminder
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.enrolment import generate_entries
from locket_app.store.keys.key_file import KeyEntry, clean_name, parse_key_file
from locket_app.store.keys.key_store import KeyListing
from locket_app.store.times import parse_duration, parse_expiry, parse_expiry_change
from locket_app.web.background_task import BackgroundTask
from locket_app.web.sandboxes import create_sandbox
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.fingerprints import fingerprint_key_set
from locket_app.web.ui.form import DAMAGED_UPLOAD
from locket_app.web.ui.gate import key_views
from locket_app.web.ui.gate.context import GateContext
from locket_app.web.ui.gate.task import GateTask
from locket_app.web.ui.gate.training_actions import announce_new_gate
from locket_app.web.ui.markup import confirmation

if TYPE_CHECKING:
    from locket_app.gate.key_manager import KeyManager

_NO_KEY_ADDED = "No key was added."


def upload_key_set(context: GateContext) -> Iterator[Parts]:
    try:
        content = base64.b64decode(context.form.text("content"))
    except ValueError:
        raise InputError(DAMAGED_UPLOAD) from None
    entries = parse_key_file(content, context.form.text("file_name"), context.rules.max_keys)
    _set_pending_keys(context, entries)
    yield context.render_key_set()


def generate_key_set(context: GateContext) -> Iterator[Parts]:
    count = context.form.whole_number_or_zero("count")
    entries = generate_entries(count, list(context.rules.adapters), context.rules)
    _set_pending_keys(context, entries, were_generated=True)
    yield context.render_key_set()


def discard_key_set(context: GateContext) -> Iterator[Parts]:
    context.state.require_idle()  # the gate may be learning this set, and would not be stopped
    _require_seen_key_set(context)
    _set_pending_keys(context, [])
    yield context.render_key_set()


def train_on_key_set(context: GateContext) -> Iterator[Parts]:
    """Add the pending keys, each with the adapter that the form chose for it."""
    pending_keys = _require_seen_key_set(context)
    action = KeyAction.ISSUED if context.state.keys_were_generated else KeyAction.IMPORTED
    entries = [
        replace(entry, adapter=context.form.text(f"adapter_{index}"))
        for index, entry in enumerate(pending_keys)
    ]
    _require_seen_adapters(context, entries)

    def add_key_set(progress: ProgressCallback) -> Parts:
        parts = _add_keys(context, entries, action, None, progress)
        if context.state.pending_keys is pending_keys:  # another tab may have chosen a new set
            _set_pending_keys(context, [])
        return parts

    task = GateTask(BackgroundTask(add_key_set), "key_set_notice", _NO_KEY_ADDED)
    yield from context.run_task(task)


def issue_key(context: GateContext) -> Iterator[Parts]:
    name = clean_name(context.form.text("name"))
    entries = [KeyEntry(name, context.form.text("adapter"), generate_key())]
    expires_at = parse_expiry(context.form.text("expires"))
    _require_seen_adapters(context, entries)

    def issue(progress: ProgressCallback) -> Parts:
        return _add_keys(context, entries, KeyAction.ISSUED, expires_at, progress)

    yield from context.run_task(GateTask(BackgroundTask(issue), "keys_notice", _NO_KEY_ADDED))


def ask_to_rotate(context: GateContext) -> str:
    return key_views.render_rotate_dialog(_require_seen_key(context))


def rotate_key(context: GateContext) -> Iterator[Parts]:
    key_manager = context.require_key_manager()
    key = _require_seen_key(context).key
    overlap = parse_duration(context.form.choice("overlap", ["0", *key_views.DURATIONS]))

    def rotate(progress: ProgressCallback) -> Parts:
        started_at = time.monotonic()
        record = key_manager.unconfirmed_keys.record
        entry = key_manager.rotate(key.name, overlap, progress, seen=key.fingerprint, show=record)
        _keep_until_seen(context, key_manager, [entry])
        message = key_views.describe_rotation(_get_listing(key_manager, key.name))
        return announce_new_gate(key_manager, started_at) | _confirm(key_manager, message)

    # The old key may have leaked, so closing the page must not leave it live.
    failure = f"{key.name} was not rotated."
    task = GateTask(BackgroundTask(rotate), "keys_notice", failure, outlives_page=True)
    yield from context.run_task(task)


def ask_to_expire(context: GateContext) -> str:
    return key_views.render_expire_dialog(_require_seen_key(context))


def expire_key(context: GateContext) -> Iterator[Parts]:
    key_manager = context.require_key_manager()
    name = context.form.text("name")
    when = context.form.choice("when", ["now", "never", *key_views.DURATIONS])
    expires_at = parse_expiry_change(when)
    key_manager.store.set_expiry(name, expires_at, seen=context.form.text("seen"))
    message = key_views.describe_expiry(name, expires_at)
    yield context.render_tables() | _confirm(key_manager, message)


def ask_to_revoke(context: GateContext) -> str:
    return key_views.render_revoke_dialog(_require_seen_key(context))


def revoke_key(context: GateContext) -> Iterator[Parts]:
    key_manager = context.require_key_manager()
    name = context.form.text("name")
    key_manager.store.revoke(name, seen=context.form.text("seen"))
    message = f"{name} is revoked. It opens nothing from the next request on."
    yield context.render_tables() | _confirm(key_manager, message)


def _set_pending_keys(
    context: GateContext, entries: list[KeyEntry], *, were_generated: bool = False
) -> None:
    context.state.pending_keys = entries
    context.state.keys_were_generated = were_generated


def _require_seen_key_set(context: GateContext) -> list[KeyEntry]:
    pending_keys = context.state.pending_keys
    if not pending_keys:
        raise InputError(
            "That key set has been used or discarded since it was shown to you, so nothing was "
            "done. Check the list of keys."
        )
    if context.form.text("key_set") != fingerprint_key_set(pending_keys):
        raise InputError(
            "Another tab has chosen a different key set, so nothing was done. "
            "That set is shown above now."
        )
    return pending_keys


def _require_seen_adapters(context: GateContext, entries: Sequence[KeyEntry]) -> None:
    """Refuse a key for an adapter whose name has come to mean other data."""
    seen = context.form.text("seen_adapters").split()
    chosen = {context.rules.find_adapter(entry.adapter) for entry in entries}
    for name, fingerprint in context.fingerprint_adapters().items():
        if name in chosen and fingerprint not in seen:
            raise InputError(
                f"The adapter {name} has been replaced since it was shown to you, so no key was "
                "added. Check that it is the one you mean, and try again."
            )


def _require_seen_key(context: GateContext) -> KeyListing:
    key_manager = context.require_key_manager()
    key = key_manager.store.require_live(context.form.text("name"), context.form.text("seen"))
    return replace(_get_listing(key_manager, key.name), key=key)


def _get_listing(key_manager: "KeyManager", name: str) -> KeyListing:
    return next(listing for listing in key_manager.store.list_by_name() if listing.key.name == name)


def _add_keys(
    context: GateContext,
    entries: list[KeyEntry],
    action: KeyAction,
    expires_at: str | None,
    progress: ProgressCallback,
) -> Parts:
    """Train the gate on new keys, and store them. A visitor's first keys create a sandbox."""
    started_at = time.monotonic()
    key_manager = context.key_manager or create_sandbox(context.service)
    must_be_shown = action is KeyAction.ISSUED  # the user already has the keys that they uploaded
    record = key_manager.unconfirmed_keys.record if must_be_shown else None
    added = key_manager.add(entries, action, expires_at, progress, show=record)
    if not context.caller.is_owner:
        context.sandboxes.put(str(context.caller.browser), key_manager)
    if must_be_shown:
        _keep_until_seen(context, key_manager, added)
    return announce_new_gate(key_manager, started_at) | _confirm(key_manager, "")


def _keep_until_seen(
    context: GateContext, key_manager: "KeyManager", new_keys: list[KeyEntry]
) -> None:
    """Add to the keys that the page has yet to show, and drop those that have ended meanwhile."""
    live_digests = {key.digest for key in key_manager.store.list_all() if key.status == "live"}
    earlier_keys = [
        entry for entry in context.state.unseen_keys if hash_key(entry.secret) in live_digests
    ]
    context.state.unseen_keys = [*new_keys, *earlier_keys]


def _confirm(key_manager: "KeyManager", message: str) -> Parts:
    """Confirm a change of keys, with a reminder if the home is deployed to any Space."""
    text = f"{message} {format_redeploy_reminder(key_manager.database)}".strip()
    return {"keys_notice": confirmation(text)} if text else {}
