"""A store keeps every row, and its ids and erasures outlast a change in how rows are named."""

from dataclasses import replace

import pytest

from locket_app.data.dataset import ReadOptions
from locket_app.data.indexing import build_store
from locket_app.data.readers.read import read_dataset
from locket_app.store.records.erasure import choose_erasure
from locket_app.store.records.hidden_columns import hide_columns
from locket_app.store.records.recognition import Digester, Eraser
from tests.data.readers.samples import as_files
from tests.data.readers.test_exports import EXPORTS

ORDERS = (EXPORTS / "shopify_orders.csv").read_text()
HEADER = "Name,Customer ID,Email,City"


def build(*lines, earlier=None, **options):
    files = as_files("people.csv", "\n".join(lines))
    return build_store(read_dataset(files, ReadOptions(**options), keep_rows=True), earlier)


def erase(store, person):
    digester = Digester(store.salt)
    return Eraser(digester, [choose_erasure(digester, [store], person)]).apply(store)


def list_names(store):
    return [record.name for record in store.records]


def test_a_store_has_all_of_a_persons_rows():
    assert [len(record.rows) for record in build(ORDERS).store.records] == [2, 3, 1, 1, 1]


def test_namesakes_with_placeholders_are_not_taken_for_a_list_of_orders():
    store = build("Name,Birthday,Firm", "Ann Lee,/  /,A", "Ann Lee,/  /,B", "Bo Li,/  /,C").store
    assert list_names(store) == ["Ann Lee", "Ann Lee", "Bo Li"]


@pytest.mark.parametrize(("order", "person"), [("#1001", "Irena"), ("#1021", "Marisol")])
def test_ids_and_erasures_hold_when_orders_become_people(order, person):
    """Earlier releases named these records by the order's number."""
    earlier = erase(build(ORDERS, subject=("Name",), skip=("Id",)).store, order)
    refreshed = build(ORDERS, earlier=earlier, skip=("Id",)).store
    assert refreshed.count == 4
    assert person not in repr(refreshed.records)
    assert refreshed.ids <= earlier.ids
    assert build(ORDERS, earlier=refreshed, skip=("Id",)).store.records == refreshed.records


@pytest.mark.parametrize("nameless", [",C-1,,Oslo", ",,a@x.org,Oslo"])
def test_an_erasure_and_an_id_hold_with_or_without_the_name(nameless):
    named, other = "Ann Lee,C-1,a@x.org,Oslo", "Bo Li,C-2,b@x.org,Rome"
    for before, after in [(named, nameless), (nameless, named)]:
        store = build(HEADER, before, other).store
        erased = erase(store, store.records[0].id)
        assert list_names(build(HEADER, after, other, earlier=erased).store) == ["Bo Li"]
        assert build(HEADER, after, other, earlier=store).store.ids == store.ids


def test_a_rows_number_does_not_erase_the_next_person_to_have_it():
    erased = erase(build("id,Name,Phone", "1,,212-555-0142", "2,Bo Li,212-555-0143").store, "1")
    refreshed = build("id,Name,Phone", "1,Bo Li,212-555-0143", earlier=erased).store
    assert list_names(refreshed) == ["Bo Li"]


def test_a_person_is_erased_by_one_of_a_cells_several_numbers():
    store = build((EXPORTS / "google_contacts.csv").read_text()).store
    assert "Irena Valdt" not in list_names(erase(store, "+1 415 555 0132"))


def test_a_refresh_warns_if_an_erased_name_is_no_longer_compared():
    lines = ["Team,Name,City", "Reds,Ann Lee,Oslo", "Blues,Bo Li,Rome"]
    erased = erase(build(*lines, subject=("Team",)).store, "Reds")
    (warning,) = build(*lines, earlier=erased).warnings
    assert "another column" in warning
    assert not build(*lines, earlier=replace(erased, erasures=[])).warnings


def test_a_view_does_not_show_a_hidden_identifier_as_a_name():
    store = build(HEADER, "Ann Lee,C-1,a@x.org,Oslo", ",C-2,b@x.org,Rome").store
    visible = hide_columns(store, ["Name", "Customer ID", "City"]).store
    assert list_names(visible) == ["Ann Lee", store.records[1].id]
    assert list_names(hide_columns(store, ["Name", "Email"]).store) == ["Ann Lee", "b@x.org"]


def test_an_account_in_someones_name_is_not_their_identifier():
    lines = ["Name,Account name,City", "Ann Lee,Ann Lee,Oslo", "Tom Lee,Ann Lee,Rome"]
    store = build(*lines).store
    assert list_names(erase(store, "Ann Lee")) == ["Tom Lee"]
    assert list_names(hide_columns(store, ["Name"]).store) == ["Ann Lee", "Tom Lee"]
