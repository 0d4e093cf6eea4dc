import pytest

from locket_app.engine.priority import ActiveRequests, Priority, TimeShare


@pytest.mark.parametrize(("other", "share"), [(Priority.KEY_HOLDER, 0.2), (Priority.KEYLESS, 1)])
def test_a_flood_gets_its_share_beside_a_higher_priority_and_all_time_otherwise(other, share):
    active = ActiveRequests()
    tick = 0
    time_share = TimeShare(active, share=0.2, burst_seconds=0.2, clock=lambda: tick / 100)
    ticks_worked = 0
    with active.count(other):
        for tick in range(10_000):  # noqa: B007, as the clock reads it
            assert not time_share.must_wait(Priority.KEY_HOLDER)
            if not time_share.must_wait(Priority.KEYLESS):
                time_share.charge(Priority.KEYLESS, 0.01)
                ticks_worked += 1
    assert ticks_worked / 10_000 == pytest.approx(share, abs=0.01)
