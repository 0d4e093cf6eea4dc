"""`locket keys`: issues, lists and ends keys.

Only the commands that add a key need the model, because they retrain the gate. They check their
input first, and print a new key just before they store it, so that no key goes live unseen.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from locket_app.cli.arguments import Subparsers, add_command, add_command_group, add_json_flag
from locket_app.cli.common import (
    make_gate_progress_printer,
    resolve_home,
    resolve_settings,
    start_service,
)
from locket_app.cli.output import print_redeploy_reminder, print_status, print_table
from locket_app.core.errors import InputError, LocketError
from locket_app.core.key_format import generate_key
from locket_app.gate.key_changes import KeyChanges
from locket_app.gate.training_server import connect_to_training_server
from locket_app.store.home import Home
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.enrolment import check_entries, generate_entries
from locket_app.store.keys.key_file import (
    TEMPLATE_ENTRIES,
    KeyEntry,
    clean_name,
    format_key_csv,
    read_key_file,
)
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.keys.unconfirmed_keys import UnconfirmedKeys
from locket_app.store.times import (
    format_timestamp,
    parse_duration,
    parse_expiry,
    parse_expiry_change,
)

_PrintKeys = Callable[[list[KeyEntry]], None]


def register(commands: Subparsers) -> None:
    group = add_command_group(
        commands,
        "keys",
        "Issue, import, list, expire, rotate and revoke keys.",
        "Each key has a name, and unlocks one adapter. Locket stores only a digest of its value.",
    )
    _register_adding_commands(group)

    parser = add_command(
        group, "list", _list, "List the keys by name. Their values are not stored, so not shown."
    )
    add_json_flag(parser)

    parser = add_command(group, "expire", _expire, "Expire a key now, or change when it expires.")
    _add_name_argument(parser)
    parser.add_argument(
        "--at",
        default="now",
        metavar="WHEN",
        help="when it expires, such as 12h (from now), 2031-01-31 or never (default: now)",
    )

    parser = add_command(
        group, "rotate", _rotate, "Replace a key's value with a new one, and print that once."
    )
    _add_name_argument(parser)
    parser.add_argument(
        "--overlap",
        default="0",
        metavar="TIME",
        help="how long the old value keeps working, such as 24h (default: it stops at once)",
    )
    add_json_flag(parser)

    parser = add_command(
        group, "revoke", _revoke, "Revoke a key permanently, from the next request on."
    )
    _add_name_argument(parser)


def _register_adding_commands(group: Subparsers) -> None:
    parser = add_command(group, "add", _add, "Issue a new key, and print it once.")
    _add_name_argument(parser, "a name for the key, such as that of the person who will hold it")
    parser.add_argument(
        "--adapter",
        required=True,
        help="the adapter that the key unlocks",
        if_repeated="A key unlocks one adapter. To join retrieval adapters, make a view with "
        "`locket adapters view NAME --from A --from B`, and add a key for that.",
    )
    _add_expires_flag(parser)
    add_json_flag(parser)

    parser = add_command(
        group, "generate", _generate, "Issue several new keys, and print them once as CSV."
    )
    parser.add_argument("count", type=int, metavar="COUNT", help="how many keys to issue")
    parser.add_argument(
        "--adapter",
        nargs="+",
        help="the adapters to share the keys evenly among; each key unlocks one "
        "(default: all but the fallback)",
    )
    _add_expires_flag(parser)
    add_json_flag(parser)

    parser = add_command(group, "import", _import, "Import existing keys from a file.")
    parser.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="a TOML, CSV, XLSX, JSON or text file; `locket keys template` prints an example",
    )
    parser.add_argument(
        "--adapter", default="", help="the adapter for any key whose entry does not name one"
    )
    _add_expires_flag(parser)

    add_command(
        group, "template", _print_template, "Print a CSV file to fill in for `locket keys import`."
    )


def _add_name_argument(parser: argparse.ArgumentParser, help_text: str = "the key's name") -> None:
    parser.add_argument("name", type=clean_name, metavar="NAME", help=help_text)


def _add_expires_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--expires",
        metavar="WHEN",
        help="the expiry, such as 30d (from now) or 2031-01-31 (default: never)",
    )


@contextmanager
def new_key_printer(*, as_json: bool, **json_fields: object) -> Iterator[_PrintKeys]:
    """Yield a `show` for one new key. Afterwards, say that this is the only chance to copy it."""
    printed: list[KeyEntry] = []

    def print_key(entries: list[KeyEntry]) -> None:
        (entry,) = entries
        text = json.dumps(_entry_to_json(entry) | json_fields) if as_json else entry.secret
        print(text, flush=True)
        printed.append(entry)

    with _warn_if_not_stored(print_key) as show:
        yield show
    (entry,) = printed
    print_status(
        f'This key is named "{entry.name}", and unlocks the adapter "{entry.adapter}". '
        "Save it now: Locket stores only its digest, and cannot show it again."
    )


def _print_key_set(entries: list[KeyEntry], *, as_json: bool) -> None:
    if as_json:
        print(json.dumps([_entry_to_json(entry) for entry in entries]), flush=True)
    else:
        print(format_key_csv(entries).rstrip(), flush=True)


@contextmanager
def _warn_if_not_stored(print_keys: _PrintKeys) -> Iterator[_PrintKeys]:
    """Wrap `print_keys`, so that an error or Ctrl+C says what has become of the new keys."""
    printed: list[KeyEntry] = []

    def print_and_remember(entries: list[KeyEntry]) -> None:
        print_keys(entries)
        printed.extend(entries)

    try:
        yield print_and_remember
    except LocketError:
        if printed:
            print_status("What was printed above was not stored, and opens nothing.")
        raise
    except KeyboardInterrupt:
        # Whoever stops a rotation must know that the old key, which may have leaked, still works.
        if printed:
            print_status("Stopped. `locket keys list` shows whether the printed key was stored.")
        else:
            print_status("Stopped. No key was added or rotated.")
        raise


def _add(options: argparse.Namespace) -> int:
    if not options.name:
        raise InputError("The name is empty. Name the key after whoever will hold it.")
    entry = KeyEntry(options.name, options.adapter, generate_key())
    with new_key_printer(as_json=options.json) as show:
        _add_keys(options, [entry], KeyAction.ISSUED, show)
    return 0


def _generate(options: argparse.Namespace) -> int:
    rules = resolve_home(options).get_owner_key_rules()
    adapter_names = options.adapter or list(rules.adapters)
    entries = generate_entries(options.count, adapter_names, rules)
    with _warn_if_not_stored(partial(_print_key_set, as_json=options.json)) as show:
        _add_keys(options, entries, KeyAction.ISSUED, show)
    print_status(
        "Save these keys now: Locket stores only their digests, and cannot show them again."
    )
    return 0


def _import(options: argparse.Namespace) -> int:
    entries = read_key_file(options.file)
    if not options.adapter and not any(entry.adapter for entry in entries):
        raise InputError(
            "The file names no adapter. Say which one its keys unlock, with --adapter."
        )
    entries = [replace(entry, adapter=entry.adapter or options.adapter) for entry in entries]
    imported = _add_keys(options, entries, KeyAction.IMPORTED)
    print_table(("name", "adapter"), [(entry.name, entry.adapter) for entry in imported])
    print_status("Imported. The file still holds the keys: delete it, or keep it safe.")
    return 0


def _add_keys(
    options: argparse.Namespace,
    entries: Sequence[KeyEntry],
    action: KeyAction,
    show: _PrintKeys | None = None,
) -> list[KeyEntry]:
    """Store the keys and retrain the gate. Return them, each with its final name and adapter."""
    # Bad input is refused before the wait for the model.
    parse_expiry(options.expires)
    home = resolve_home(options)
    check_entries(entries, KeyStore(home.database), home.get_owner_key_rules())

    key_changes = _open_key_changes(options, home)
    expires_at = parse_expiry(options.expires)  # again, so that "1h" counts from after that wait
    added = key_changes.add(entries, action, expires_at, make_gate_progress_printer(), show=show)
    print_redeploy_reminder(home)
    return added


def _open_key_changes(options: argparse.Namespace, home: Home) -> KeyChanges:
    """Have a running server train the gate, because it has the model loaded already."""
    remote = connect_to_training_server(home)
    return remote or start_service(resolve_settings(options)).key_manager


def _print_template(options: argparse.Namespace) -> int:
    print(format_key_csv(TEMPLATE_ENTRIES), end="")
    return 0


def _list(options: argparse.Namespace) -> int:
    database = resolve_home(options).database
    items = KeyStore(database).list_by_name()
    if names := UnconfirmedKeys(database).find_live_names(items):
        print_status(
            f"These keys are live, but the page may never have shown them: {', '.join(names)}. "
            "Rotate each one to get a new key, or revoke it."
        )
    if options.json:
        keys = [
            {
                "name": item.key.name,
                "adapter": item.key.adapter,
                "status": item.key.status,
                "created_at": item.key.created_at,
                "expires_at": item.key.expires_at,
                "overlap_until": item.overlap_until,
            }
            for item in items
        ]
        print(json.dumps(keys))
        return 0
    rows = []
    for item in items:
        key = item.key
        times = (key.created_at, key.expires_at, item.overlap_until)
        time_cells = [format_timestamp(time) if time else "" for time in times]
        rows.append((key.name, key.adapter, key.status, *time_cells))
    print_table(("name", "adapter", "status", "created", "expires", "old value works until"), rows)
    return 0


def _expire(options: argparse.Namespace) -> int:
    expires_at = parse_expiry_change(options.at)
    home = resolve_home(options)
    KeyStore(home.database).set_expiry(options.name, expires_at)
    if expires_at:
        print_status(
            f"The expiry of the key {options.name} is set to {format_timestamp(expires_at)}."
        )
    else:
        print_status(f"The key {options.name} never expires.")
    print_redeploy_reminder(home)
    return 0


def _rotate(options: argparse.Namespace) -> int:
    overlap = parse_duration(options.overlap)
    home = resolve_home(options)
    KeyStore(home.database).require_live(options.name)
    with new_key_printer(as_json=options.json) as show:
        key_changes = _open_key_changes(options, home)
        key_changes.rotate(options.name, overlap, make_gate_progress_printer(), show=show)
    print_redeploy_reminder(home)
    return 0


def _revoke(options: argparse.Namespace) -> int:
    home = resolve_home(options)
    KeyStore(home.database).revoke(options.name)
    print_status(f"Revoked the key {options.name}.")
    print_redeploy_reminder(home)
    return 0


def _entry_to_json(entry: KeyEntry) -> dict[str, str]:
    return {"name": entry.name, "adapter": entry.adapter, "secret": entry.secret}
