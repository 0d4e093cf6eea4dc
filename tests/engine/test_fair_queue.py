from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from locket_app.core.errors import BusyError
from locket_app.engine import fair_queue
from locket_app.engine.fair_queue import FairQueue
from locket_app.engine.generation import GenerationRequest
from locket_app.engine.priority import Priority


def request_from(client, messages=(), priority=Priority.KEY_HOLDER, max_tokens=1):
    messages = list(messages)
    return GenerationRequest(None, [], max_tokens, messages, client, priority=priority)


def clients_of(streams):
    return [stream.request.client for stream in streams]


def test_a_new_client_goes_before_one_who_has_running_requests():
    started = []
    queue = FairQueue(started.append, max_running=2, max_waiting=3)
    for client in "aaaab":
        queue.submit(request_from(client))
    started[0].end("stop")
    assert clients_of(started) == ["a", "a", "b"]


def test_one_client_may_fill_the_queue_and_gives_way_down_to_an_equal_share():
    queue = FairQueue(lambda stream: None, max_running=2, max_waiting=4)
    streams = [queue.submit(request_from("a")) for _ in range(6)]
    with pytest.raises(BusyError, match="queue is full"):
        queue.submit(request_from("a"))
    for _ in range(3):
        queue.submit(request_from("b"))
    with pytest.raises(BusyError, match="queue is full"):
        queue.submit(request_from("b"))
    for pushed_out in streams[3:]:
        with pytest.raises(BusyError):
            next(pushed_out.iter_outputs())


def test_a_key_holder_starts_at_once_however_many_others_wait():
    started = []
    queue = FairQueue(started.append, max_running=8, max_waiting=24)
    for priority in (Priority.KEYLESS, Priority.DEMO_KEY):
        for number in range(100):
            with suppress(BusyError):
                queue.submit(request_from(f"{priority} {number}", priority=priority))
        assert started[-1].request.priority is priority
    queue.submit(request_from("holder"))
    assert clients_of(started)[-1] == "holder"
    for _ in range(24):
        queue.submit(request_from("holder"))


def test_long_keyless_requests_take_turns_and_short_ones_run_together():
    started = []
    queue = FairQueue(started.append, max_running=8, max_waiting=24)
    for max_tokens in (2000, 2000, 250, 250, 250):
        queue.submit(request_from("a", priority=Priority.KEYLESS, max_tokens=max_tokens))
    assert len(started) == 1
    started[0].end("stop")
    assert len(started) == 2
    started[1].end("stop")
    assert len(started) == 5


def test_a_request_that_cannot_start_fails_and_frees_its_slot():
    queue = FairQueue(lambda _: 1 / 0, max_running=1, max_waiting=0)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            next(queue.submit(request_from("a")).iter_outputs())


@given(st.lists(st.tuples(st.sampled_from(["submit", "end", "cancel"]), st.integers(0, 9))))
def test_the_queue_stays_bounded_and_nobody_waits_while_a_slot_is_free(actions):
    running = []
    outstanding = []  # submitted, and neither ended nor cancelled
    queue = FairQueue(running.append, max_running=2, max_waiting=4)
    for action, number in actions:
        if action == "submit":
            try:
                outstanding.append(queue.submit(request_from(str(number % 2))))
            except BusyError:
                assert len(outstanding) == 6
            outstanding = [stream for stream in outstanding if not stream._has_ended]
        elif action == "cancel" and outstanding:
            queue.cancel(outstanding.pop(number % len(outstanding)))
        elif action == "end" and running:
            ended = running.pop(number % len(running))
            ended.end("stop")
            outstanding = [stream for stream in outstanding if stream is not ended]
        assert len(outstanding) <= 6
        assert len(running) <= 2
        if len(running) < 2:
            assert set(outstanding) <= set(running)


def test_the_second_pane_of_a_question_goes_first():
    started = []
    messages = [{"role": "user", "content": "Hi"}]
    queue = FairQueue(started.append, max_running=2, max_waiting=9)
    for client in "abcb":
        queue.submit(request_from(client, messages))
    started[0].end("stop")
    assert clients_of(started) == ["a", "b", "b"]


def test_a_long_queue_that_cannot_start_is_emptied_without_recursion():
    started = []

    def start_only_the_first(stream):
        if started:
            raise ConnectionError
        started.append(stream)

    queue = FairQueue(start_only_the_first, max_running=1, max_waiting=1000)
    for _ in range(1000):
        queue.submit(request_from(None))
    started[0].end("stop")
    assert queue.is_empty


def test_long_requests_of_one_priority_take_turns_when_memory_is_short():
    started = []
    queue = FairQueue(started.append, max_running=8, max_waiting=8, max_running_tokens=5000)
    for client in "abc":
        queue.submit(request_from(client, priority=Priority.DEMO_KEY, max_tokens=2000))
    queue.submit(request_from("holder", max_tokens=4000))
    assert clients_of(started) == ["a", "b", "holder"]


def test_a_long_keyless_prompt_runs_until_there_is_a_flood():
    queue = FairQueue(lambda stream: None, max_running=8, max_waiting=24)
    short = request_from("a", priority=Priority.KEYLESS)
    long = queue.submit(replace(short, prompt=[0] * 8000))
    holders = queue.submit(replace(request_from("holder"), prompt=[0] * 8000))
    others = [queue.submit(short) for _ in range(3)]
    assert not long.is_cancelled
    queue.submit(short)
    with pytest.raises(BusyError):
        next(long.iter_outputs())
    assert not any(stream.is_cancelled for stream in (holders, *others))
    assert queue.num_running == 5


def test_a_flood_of_long_keyless_prompts_starts_none_until_it_pauses(monkeypatch):
    now = 0
    monkeypatch.setattr(fair_queue, "time", SimpleNamespace(monotonic=lambda: now))
    started = []
    queue = FairQueue(started.append, max_running=8, max_waiting=24)
    long = replace(request_from("a", priority=Priority.KEYLESS), prompt=[0] * 8000)
    for _ in range(100):
        now += 0.5
        queue.submit(long)
    assert len(started) == 1
    assert started[0].is_cancelled
    now += 2
    assert not queue.submit(long).is_cancelled
    assert len(started) == 2


def test_fewer_keyless_requests_run_together_during_a_flood():
    started = []
    queue = FairQueue(started.append, max_running=8, max_waiting=24)
    for _ in range(20):
        queue.submit(request_from("a", priority=Priority.KEYLESS, max_tokens=250))
    assert queue.num_running == 6
    for stream in started[:6]:
        stream.end("stop")
    assert queue.num_running == 4
