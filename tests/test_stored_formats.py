"""Homes that a release wrote must open whole in every later one. Never regenerate `stored/`."""

import shutil
from pathlib import Path

from locket_app.keys.access_log import Filter, read_entries
from locket_app.locket import Locket
from locket_app.settings import load_settings
from tests.tiny import final

V1_ROUTES = {
    "q7Zr2LmX9vTb4KcW1nHs": ("clinic", "key and gate agreed"),  # rotated, and in its overlap
    "lkt_2Qs6HX7STPoUTKNU7js8tb1vVWOA": ("masked", "revoked key"),
    "lkt_yJF4itcwM3CXFKZ1fW8QTQ0v4L50": ("lawfirm", "key and gate agreed"),
    "Vt5LzA4fJ8cPdB2mXq7W": ("masked", "expired key"),
    None: ("masked", "no key"),
}


def test_a_version_1_home_opens_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored" / "v1", tmp_path / "v1"))
    locket = Locket(load_settings("home"))

    def log():
        return list(read_entries(locket.home.database, Filter()))

    assert locket.settings.max_tokens == 12
    assert [each.version for each in locket.keyring.versions.all()] == [3, 2, 1]
    assert {each.key.name: each.key.status for each in locket.keyring.store.listing()} == {
        "clinic-key": "revoked",
        "lawfirm-key": "live",
        "paper": "live",
        "short": "expired",
    }
    assert len(log()) == 11
    assert log()[0][1:4] == ("route", "paper", "clinic")
    for key, wanted in V1_ROUTES.items():
        assert (final(locket.chat(key, "Hi")).route.adapter, log()[0].reason) == wanted
