"""Erases a person from a retrieval adapter, after showing the owner exactly who is meant."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from locket_app.core.errors import InputError
from locket_app.core.formatting import format_count, format_list
from locket_app.store.people import erase_person
from locket_app.store.records.erasure import find_records, find_source_ids
from locket_app.store.records.identity import split_name
from locket_app.store.records.record_store import (
    DamagedStoreError,
    RecordStore,
    StoredRecord,
    read_store,
)
from locket_app.store.versions import AdapterVersion
from locket_app.web.ui.action_tab import Parts
from locket_app.web.ui.data.context import DataContext
from locket_app.web.ui.form import OUTDATED_PAGE
from locket_app.web.ui.markup import notice, progress_bar, render

_TEMPLATE = "data/erasure.jinja"
_MAX_MATCHES_SHOWN = 20
_MAX_CELLS_SHOWN = 6
_MAX_CELL_LENGTH = 60


@dataclass(frozen=True)
class _Match:
    """One person whom the owner may mean."""

    target: str  # for `erase_person`: a record's id, so that no namesake is hit, or else the name
    name: str
    location: str
    details: str
    consequence: str


def open_erasure(context: DataContext) -> Iterator[Parts]:
    name = context.require_seen_row()
    _list_store_versions(context, name)
    yield _render_form(name, "", [])


def find_person(context: DataContext) -> Iterator[Parts]:
    name = context.form.text("name")
    person = context.form.text("person")
    if not person:
        raise InputError("Give the person's full name, their e-mail address or their ID.")
    yield {"library_notice": progress_bar("Looking for the person")}
    yield _find_and_render(context, name, person)


def ask_to_erase(context: DataContext) -> str:
    name = _require_seen_search(context)
    form = context.form
    return render(
        _TEMPLATE,
        "erase_dialog",
        who=form.text("who"),
        consequence=form.text("consequence"),
        views=format_list(context.adapters.list_views_of(name)),
        fields={"name": name, "seen": form.text("seen"), "target": form.text("target")},
    )


def erase(context: DataContext) -> Iterator[Parts]:
    name = _require_seen_search(context)
    yield {"library_notice": progress_bar("Erasing")}
    receipt = erase_person(context.adapters, name, context.form.text("target"))
    context.forget_withdrawn_data()
    html = render(
        _TEMPLATE,
        "receipt",
        receipt_id=receipt.receipt,
        description=receipt.describe(),
        warnings=receipt.warnings,
        json_text=json.dumps(asdict(receipt), indent=2),
    )
    # The suggested questions may name the person.
    yield context.render_jobs_and_library() | {"editor": html, "questions": ""}


def _require_seen_search(context: DataContext) -> str:
    """Return the adapter that was searched, if its data is still the same."""
    name = context.form.text("name")
    context.require_seen(
        lambda: context.fingerprint_adapters(name),
        "Nobody was erased, because the data changed after this search. "
        "Find the person again, and check who it is.",
        redraw=lambda: _render_form(name, "", []),
    )
    return name


def _list_store_versions(context: DataContext, name: str) -> list[AdapterVersion]:
    """Return the live version, and then the others, in which a person may be left."""
    manifest = context.adapters.require_live(name).manifest
    if manifest.retrieval is None or manifest.view_of:
        raise InputError(OUTDATED_PAGE)
    return sorted(context.adapters.list_versions(name), key=lambda version: not version.is_live)


def _find_and_render(context: DataContext, name: str, person: str) -> Parts:
    seen = context.fingerprint_adapters(name)  # before the search, which a refresh may overtake
    for version in _list_store_versions(context, name):
        try:
            store = read_store(version.folder, version.manifest)
        except DamagedStoreError:
            if version.is_live:
                raise
            continue  # the erasure deletes such a version
        if matches := _list_matches(store, person):
            older_version = None if version.is_live else version.number
            return _render_form(name, person, matches, older_version, seen)
    message = (
        f"Nobody in {name} fits that. Give the full name as the file has it, an e-mail address or "
        "an ID. Someone who has been erased cannot be found again."
    )
    return _render_form(name, person, []) | {"library_notice": notice(message)}


def _list_matches(store: RecordStore, person: str) -> list[_Match]:
    if store.is_table:
        return [_describe_record(store, record) for record in find_records(store, person)]
    if len(split_name(person)) < 2 and "@" not in person:
        raise InputError(
            "One word would erase every document that has it. "
            "Give a full name or an e-mail address."
        )
    ids = find_source_ids(store, person)
    if not ids:
        return []
    titles = [entry.title or entry.location for entry in store.documents if entry.id in ids]
    count = format_count(len(ids), "document")
    consequence = f"Every document that names them is deleted whole, {count} in all."
    return [_Match(person, person, f"named in {count}", format_list(titles), consequence)]


def _describe_record(store: RecordStore, record: StoredRecord) -> _Match:
    first_row, *other_rows = record.rows
    location = first_row.location
    if other_rows:
        location += f", and {format_count(len(other_rows), 'more row')}"
    cells = [
        f"{column.name}: {cell[:_MAX_CELL_LENGTH]}"
        for column, cell in zip(store.columns, first_row.cells, strict=True)
        if cell
    ]
    consequence = "Their record is deleted, and so is every cell of another record that names them."
    return _Match(
        record.id, record.name, location, "; ".join(cells[:_MAX_CELLS_SHOWN]), consequence
    )


def _render_form(
    name: str,
    person: str,
    matches: list[_Match],
    older_version: int | None = None,
    seen: str = "",
) -> Parts:
    html = render(
        _TEMPLATE,
        "erasure_form",
        name=name,
        person=person,
        matches=matches[:_MAX_MATCHES_SHOWN],
        num_matches=len(matches),
        older_version=older_version,
        seen=seen,
    )
    return {"editor": html}
