"""Renders the key set that is about to be added, newly made keys, and the list of stored keys."""

from collections.abc import Iterable, Sequence

from locket_app.store.keys.enrolment import KeyRules
from locket_app.store.keys.key_file import (
    MAX_FILE_BYTES,
    TEMPLATE_ENTRIES,
    KeyEntry,
    format_key_csv,
)
from locket_app.store.keys.key_store import KeyListing
from locket_app.store.times import format_timestamp, now
from locket_app.web.ui.fingerprints import fingerprint_key_set
from locket_app.web.ui.markup import render

_TEMPLATE_FILE = "gate/keys.jinja"
_MAX_KEYS_SHOWN = 100

# What the dialogs offer for an overlap and for an expiry.
DURATIONS = {"1m": "1 minute", "1h": "1 hour", "24h": "24 hours", "7d": "7 days", "90d": "90 days"}


def render_key_set(
    pending_keys: Sequence[KeyEntry], rules: KeyRules, adapter_fingerprints: Iterable[str]
) -> str:
    """Render the form that maps pending keys to adapters, or the upload box if there are none."""
    if not pending_keys:
        return render(
            _TEMPLATE_FILE,
            "key_set_chooser",
            max_keys=rules.max_keys,
            max_file_bytes=MAX_FILE_BYTES,
            template_csv=format_key_csv(TEMPLATE_ENTRIES),
        )
    rows = [
        {"line": entry.position, "name": entry.name, "adapter": rules.find_adapter(entry.adapter)}
        for entry in pending_keys
    ]
    return render(
        _TEMPLATE_FILE,
        "key_set_preview",
        rows=rows,
        adapters=list(rules.adapters),
        fingerprint=fingerprint_key_set(pending_keys),
        seen_adapters=" ".join(adapter_fingerprints),
    )


def render_new_keys(entries: Sequence[KeyEntry]) -> str:
    """Render the values of keys that were just made. This is the only time that they are shown."""
    rows = [
        {"name": entry.name, "adapter": entry.adapter, "key": entry.secret}
        for entry in entries[:_MAX_KEYS_SHOWN]
    ]
    return render(
        _TEMPLATE_FILE,
        "new_keys",
        rows=rows,
        is_truncated=len(entries) > len(rows),
        csv=format_key_csv(entries),
        shown_at=format_timestamp(now()),
    )


def render_issue_form(rules: KeyRules, adapter_fingerprints: Iterable[str]) -> str:
    return render(
        _TEMPLATE_FILE,
        "issue_form",
        adapters=list(rules.adapters),
        seen_adapters=" ".join(adapter_fingerprints),
    )


def render_key_list(
    listings: Sequence[KeyListing], name_filter: str, unconfirmed_names: Sequence[str] = ()
) -> str:
    """Render the stored keys whose names contain `name_filter`, in any letter case."""
    wanted = name_filter.casefold()
    matches = [listing for listing in listings if wanted in listing.key.name.casefold()]
    rows = [_describe_key(listing) for listing in matches[:_MAX_KEYS_SHOWN]]
    return render(
        _TEMPLATE_FILE,
        "key_list",
        rows=rows,
        num_keys=len(listings),
        name_filter=name_filter,
        unconfirmed_names=unconfirmed_names,
    )


def render_rotate_dialog(listing: KeyListing) -> str:
    return render(_TEMPLATE_FILE, "rotate_dialog", key=_describe_key(listing), durations=DURATIONS)


def render_expire_dialog(listing: KeyListing) -> str:
    return render(_TEMPLATE_FILE, "expire_dialog", key=_describe_key(listing), durations=DURATIONS)


def render_revoke_dialog(listing: KeyListing) -> str:
    return render(_TEMPLATE_FILE, "revoke_dialog", key=_describe_key(listing))


def describe_rotation(listing: KeyListing) -> str:
    """Say what a rotation has done to the old key."""
    if listing.overlap_until:
        old_key = f"The old one works until {format_timestamp(listing.overlap_until)}."
    else:
        old_key = "The old one has stopped working."
    return f"{listing.key.name} has a new key. {old_key}"


def describe_expiry(name: str, expires_at: str | None) -> str:
    if expires_at is None:
        return f"{name} never expires."
    if expires_at <= now():
        return f"{name} has expired. It opens nothing from the next request on."
    return f"{name} expires at {format_timestamp(expires_at)}."


def _describe_key(listing: KeyListing) -> dict[str, object]:
    key = listing.key
    ends = []
    ends_at = key.revoked_at or key.expires_at
    if ends_at:
        ends.append(format_timestamp(ends_at))
    if listing.overlap_until:
        ends.append(f"old key: {format_timestamp(listing.overlap_until)}")
    return {
        "name": key.name,
        "adapter": key.adapter,
        "status": key.status,
        "ends": ends,
        "expires_at": format_timestamp(key.expires_at) if key.expires_at else None,
        "has_overlap": listing.overlap_until is not None,
        "seen": key.fingerprint,
    }
