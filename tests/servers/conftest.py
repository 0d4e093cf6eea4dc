import pytest

from locket_app.locket import Locket
from locket_app.servers.client import TOKEN_VARIABLE
from locket_app.settings import load_settings


@pytest.fixture
def in_front_of(monkeypatch):
    def start(home, kind, url, token):
        monkeypatch.setenv(TOKEN_VARIABLE, token)
        return Locket(load_settings(home.root, server=kind, server_url=url))

    return start
