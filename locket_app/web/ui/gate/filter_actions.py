"""Filters the list of keys and the access log, and exports the log."""

import io
from collections.abc import Iterator
from itertools import islice

from locket_app.core.errors import InputError
from locket_app.store.access_log import LogFilter, read_entries, write_csv
from locket_app.store.adapter_store import AdapterStore
from locket_app.store.people import find_person_in_stores
from locket_app.store.times import parse_time
from locket_app.web.ui.action_tab import OWNER_ONLY, Parts
from locket_app.web.ui.gate import log_views
from locket_app.web.ui.gate.context import GateContext

MAX_EXPORTED_ENTRIES = 100_000
_MAX_FILTER_LENGTH = 100


def find_keys(context: GateContext) -> Iterator[Parts]:
    context.filters.name = _filter_text(context, "name_filter")
    yield context.render_tables()


def filter_log(context: GateContext) -> Iterator[Parts]:
    _update_log_filter(context)
    yield context.render_tables()


def export_log(context: GateContext) -> Iterator[Parts]:
    key_manager = context.require_key_manager()
    _update_log_filter(context)
    entries = read_entries(key_manager.database, context.filters.log)
    csv_file = io.StringIO()
    write_csv(islice(entries, MAX_EXPORTED_ENTRIES), csv_file)
    if next(entries, None):
        raise InputError(
            f"More than {MAX_EXPORTED_ENTRIES:,} entries match. "
            "Narrow the filter, or use `locket log --csv`."
        )
    yield context.render_tables() | {"log_notice": log_views.render_export(csv_file.getvalue())}


def _filter_text(context: GateContext, name: str) -> str:
    return context.form.text(name)[:_MAX_FILTER_LENGTH]


def _update_log_filter(context: GateContext) -> None:
    since = _filter_text(context, "since")
    source_ids = _find_filtered_person(context)
    context.filters.log = LogFilter(
        event="source" if source_ids else _filter_text(context, "event"),
        key_name=_filter_text(context, "key_name"),
        adapter=_filter_text(context, "adapter"),
        reason=_filter_text(context, "reason"),
        since=parse_time(since, past=True) if since else None,
        source_ids=source_ids,
    )


def _find_filtered_person(context: GateContext) -> frozenset[str] | None:
    """Return the log's ids for the person in the filter. Their name is not kept."""
    person = context.form.text("person")
    if not person:
        return None
    if not context.caller.is_owner:
        raise InputError(OWNER_ONLY)
    return find_person_in_stores(AdapterStore(context.service.home), person)
