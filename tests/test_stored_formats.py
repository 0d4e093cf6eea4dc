"""Homes that a release wrote must open whole in every later one. Never regenerate `stored/`."""

import shutil
from pathlib import Path

from locket_app.home import Home
from locket_app.locket import Locket
from locket_app.settings import load_settings
from tests.tiny import final, sql


def test_a_version_1_home_opens_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "stored" / "v1", tmp_path / "v1"))
    home = Home(Path("home"))
    gate = home.gate.read_bytes()
    locket = Locket(load_settings(home.root))
    replies = [final(locket.chat(key, "Hi")) for key in ("q7Zr2LmX9vTb4KcW1nHs", None)]
    assert [(reply.route.adapter, reply.route.policy) for reply in replies] == [
        ("clinic", "reveal"),
        ("masked", "mask"),
    ]
    assert locket.settings.max_tokens == 12
    assert home.gate.read_bytes() == gate
    assert sql(home, "SELECT event, key_name FROM access_log WHERE id IN (3, 4)") == [
        ("key added", "paper"),
        ("route", "paper"),
    ]
