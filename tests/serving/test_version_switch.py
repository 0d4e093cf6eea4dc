"""Requests that meet an adapter while its versions change places."""

import shutil

import pytest

from locket_app.store.adapter_store import AdapterStore
from locket_app.store.manifest import read_manifest
from locket_app.store.withdrawn import is_withdrawn
from tests import tiny


def begin_switch(home, name):
    """Leave the home as it is between a switch's two renames."""
    shutil.copytree(home.adapters / name, home.staging_folder(name))
    (home.versions / name).mkdir(parents=True)
    (home.adapters / name).rename(home.versions / name / "1")


@pytest.mark.parametrize(("key", "name"), [(tiny.CLINIC_KEY, "clinic"), (None, "masked")])
def test_a_request_that_is_overtaken_by_a_switch_gets_its_adapter(
    service, home, monkeypatch, key, name
):
    get_adapter = service.engine.lora_manager.get

    def get_during_switch(wanted):
        if wanted == name and not home.versions.exists():
            begin_switch(home, name)
        return get_adapter(wanted)

    monkeypatch.setattr(service.engine.lora_manager, "get", get_during_switch)
    route = service.route(key, "Hi")
    assert home.versions.exists()
    assert (route.adapter, route.notice) == (name, None)


def test_an_adapter_stays_listed_during_a_switch(home):
    manifests = home.read_manifests()
    begin_switch(home, "clinic")
    assert AdapterStore(home).list_names() == list(manifests)
    assert home.read_manifests() == manifests


def test_a_version_that_is_being_rolled_back_to_is_not_withdrawn(home):
    manifest = read_manifest(home.adapters / "clinic")
    (home.adapters / "clinic").rename(home.staging_folder("clinic"))
    assert not is_withdrawn(home, "clinic", manifest)
    shutil.rmtree(home.staging_folder("clinic"))
    assert is_withdrawn(home, "clinic", manifest)
