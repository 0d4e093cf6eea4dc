"""What the server remembers about each browser's Gate tab, and for how long."""

import threading

import pytest

from locket_app.core.errors import InputError, UnavailableError
from locket_app.serving.caller import Caller
from locket_app.web.background_task import BackgroundTask
from locket_app.web.ui.gate.state import MAX_STATES, MAX_VISITOR_TASKS, GateTabStates
from locket_app.web.ui.gate.task import GateTask


@pytest.fixture
def finish_tasks():
    event = threading.Event()
    yield event
    event.set()


def start_task(states, caller, finish_tasks):
    background = BackgroundTask(lambda progress: finish_tasks.wait())
    states.start_task(caller, states.get(caller), GateTask(background, "notice", "It failed."))
    return background


def test_visitors_evict_neither_a_running_task_nor_the_owners_state(finish_tasks):
    states = GateTabStates()
    busy = Caller(browser="busy")
    idle = Caller(browser="idle")
    task = start_task(states, busy, finish_tasks)
    owner = Caller(browser="idle", is_owner=True)
    idle_state = states.get(idle)
    owner_state = states.get(owner)
    for number in range(MAX_STATES):
        states.get(Caller(browser=str(number)))
    assert states.get(busy).task.background is task
    assert states.get(owner) is owner_state
    assert states.get(idle) is not idle_state


def test_only_a_few_visitors_train_at_once_and_the_owner_always_can(finish_tasks):
    states = GateTabStates()
    visitors = [Caller(browser=str(number)) for number in range(MAX_VISITOR_TASKS)]
    tasks = [start_task(states, visitor, finish_tasks) for visitor in visitors]
    latecomer = Caller(browser="late")
    with pytest.raises(InputError, match="still running"):
        start_task(states, visitors[0], finish_tasks)
    with pytest.raises(UnavailableError, match="Other visitors"):
        start_task(states, latecomer, finish_tasks)
    assert start_task(states, Caller(browser="owner", is_owner=True), finish_tasks).is_running

    finish_tasks.set()
    assert tasks[0].finished.wait(60)
    assert start_task(states, latecomer, finish_tasks).finished.wait(60)
