import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from locket_app.core.errors import BusyError
from locket_app.engine.priority import ActiveRequests, Priority, TimeShare
from locket_app.serving.admission_control import AdmissionControl, Client
from locket_app.serving.caller import LOCAL_CALLER, Caller
from locket_app.store.demo_keys import WRONG_DEMO_KEY
from tests import tiny


def test_a_live_key_is_its_own_client_and_an_ended_one_is_like_none(service):
    tiny.make_key_public(service.home, "clinic")
    proxy = Caller(address="10.0.0.1")
    keyless = Client("10.0.0.1", Priority.KEYLESS)
    assert service.identify_client(None, LOCAL_CALLER) == Client()
    assert service.identify_client(WRONG_DEMO_KEY, proxy) == keyless
    assert service.identify_client(tiny.CLINIC_KEY, proxy).priority is Priority.DEMO_KEY
    assert service.identify_client(tiny.LAWFIRM_KEY, proxy) == Client("key lawfirm-key")
    assert service.identify_client(None, proxy) == keyless
    service.key_manager.store.revoke("lawfirm-key")
    assert service.identify_client(tiny.LAWFIRM_KEY, proxy) == keyless


def test_both_panes_of_a_browser_have_the_rank_of_its_key(service):
    browser = Caller(address="10.0.0.1", browser="first")
    with_key = service.identify_client(tiny.LAWFIRM_KEY, browser)
    assert service.identify_client(None, browser) == with_key
    other_browser = Caller(address="10.0.0.1", browser="second")
    assert service.identify_client(None, other_browser).priority is Priority.KEYLESS


def test_a_flood_waits_in_a_bounded_line_that_a_key_holder_skips():
    active = ActiveRequests()
    control = AdmissionControl(active, TimeShare(active, 1, 1), max_waiting=2)
    flooder = Client("flooder", Priority.KEYLESS)
    served = []

    def ask(client):
        with control.take_turn(client):
            served.append(client.name)

    def wait_until_waiting(count):
        while control._waiting[Priority.KEYLESS].total() < count:
            threading.Event().wait(0.001)

    with ThreadPoolExecutor() as pool, control.take_turn(flooder):
        pool.submit(ask, flooder)
        wait_until_waiting(2)
        with pytest.raises(BusyError):
            ask(flooder)
        pool.submit(ask, Client("visitor", Priority.KEYLESS))
        wait_until_waiting(3)
        ask(Client("key desk"))
        assert served == ["key desk"]
    assert sorted(served) == ["flooder", "key desk", "visitor"]
