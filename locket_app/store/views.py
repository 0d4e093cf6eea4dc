"""A view is a retrieval adapter over other adapters' stores, with some of their columns hidden.

It lists the headers that it may show. So a column that a later export adds or renames is hidden
until the owner allows it, and a renamed salary column does not come out of hiding.
"""

import shutil
from collections.abc import Collection, Iterator, Sequence

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_list
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.manifest import (
    Retrieval,
    build_adapter_files,
    read_adapter,
    write_adapter,
)
from locket_app.store.records.hidden_columns import fold_header, list_headers, list_hidden_headers
from locket_app.store.records.record_store import RecordStore, read_store
from locket_app.store.versions import AdapterVersion

_MAX_LISTED_HEADERS = 200


def create_view(
    adapters: AdapterStore,
    name: str,
    sources: Sequence[str],
    hidden: Sequence[str],
    *,
    replacing: bool = False,
) -> list[str]:
    """Install a view, and return the headers that it hides. A replaced view keeps its keys."""
    home = adapters.home
    with adapters.lock_for_change():
        _check_name(adapters, name, replacing)
        versions = {source: _require_store(adapters, source) for source in sources}
        if not versions:
            raise InputError("A view needs a retrieval adapter to read. Choose one or more.")
        stores = {
            source: read_store(version.folder, version.manifest)
            for source, version in versions.items()
        }
        hidden_headers = _resolve_headers(hidden, stores.values())
        view_of = {
            source: [header for header in list_headers(store) if header not in hidden_headers]
            for source, store in stores.items()
        }
        reader = read_adapter(versions[sources[0]].folder)
        files = build_adapter_files(
            reader.config,
            reader.weights,
            "reveal",
            reader.manifest.base,
            reader.manifest.recipe,
            version=adapters.next_version_number(name),
            retrieval=Retrieval(view_of=view_of, hidden=hidden_headers),
        )
        folder = home.cache / f"view-{name}"
        shutil.rmtree(folder, ignore_errors=True)
        write_adapter(folder, files, home.sealing_secret.require_existing().seal)
        adapters.install(name, folder, f"made a view of {format_list(view_of)}, as")
        # An earlier definition may show more, or read an adapter whose name is later used again.
        adapters.drop_older_versions(name)
    return hidden_headers


def iter_view_warnings(adapters: AdapterStore, source: str, store: RecordStore) -> Iterator[str]:
    """Warn of each view of `source` that hides a header only because the header is new."""
    for name in adapters.list_views_of(source):
        retrieval = adapters.require_live(name).manifest.retrieval
        assert retrieval is not None
        hidden = list_hidden_headers(store, retrieval.view_of[source])
        chosen = set(map(fold_header, retrieval.hidden))
        if any(header in hidden for header in store.subject):
            yield (
                f"Warning: the view {name} shows nothing now, because the names come from a column "
                "that it may not show. Make the view again."
            )
        elif new := [header for header in hidden if fold_header(header) not in chosen]:
            yield (
                f"Warning: the view {name} hides {format_list(new)}, which the table did not have "
                "when the view was made. To show it, make the view again."
            )


def _check_name(adapters: AdapterStore, name: str, replacing: bool) -> None:
    existing = adapters.find_live(name) if name in adapters.list_names() else None
    if not (existing and existing.manifest.view_of):
        adapters.require_unused_name(name)
    elif not replacing:
        raise InputError(
            f"There is already a view named {name}. Choose another name, or add --replace to "
            "change what its keys may see."
        )


def _require_store(adapters: AdapterStore, name: str) -> AdapterVersion:
    version = adapters.require_live(name)
    if version.manifest.view_of:
        raise InputError(f"{name} is itself a view. Name the adapters that it reads instead.")
    if version.manifest.retrieval is None:
        raise InputError(
            f"{name} holds its data in its weights, where no column can be hidden. "
            "Lock the file with --method retrieval, and make a view of that."
        )
    return version


def _resolve_headers(requested: Sequence[str], stores: Collection[RecordStore]) -> list[str]:
    """Return every header that the owner's words name, directly or by its label.

    An error does not repeat a word, which may be a key that was given by mistake.
    """
    columns = [column for store in stores for column in store.columns]
    subjects = {fold_header(header): header for store in stores for header in store.subject}
    headers = []
    for number, word in enumerate(requested, start=1):
        key = fold_header(word)
        if key in subjects:
            raise InputError(
                f"{subjects[key]!r} says who a record is about, so it cannot be hidden. To name "
                "the records by another column, refresh the adapter with --subject."
            )
        named = [
            column.name
            for column in columns
            if key in (fold_header(column.name), fold_header(column.label))
        ]
        if not named:
            known = format_list(dict.fromkeys(c.name for c in columns), _MAX_LISTED_HEADERS)
            if not known:
                raise InputError("Documents have no columns to hide. Make the view without any.")
            which = f"Name {number} of those" if len(requested) > 1 else "The name"
            raise InputError(f"{which} to hide is not a column. Choose from {known}.")
        headers += named
    return list(dict.fromkeys(headers))
