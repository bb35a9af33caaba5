from types import SimpleNamespace

import pytest
from klamm.broker.coordinators.machine import Timers
from klamm.broker.coordinators.placement import partition_for


def note(turn, name):
    turn.fired.append(name)


def fired_by(timers, now):
    turn = SimpleNamespace(now=now, fired=[])
    timers.expire(turn)
    return turn.fired


def test_a_timer_fires_once_at_its_latest_deadline():
    timers = Timers()
    for deadline, name in [
        (10, "later"),
        (30, "sooner"),
        (15, "gone"),
        (25, "later"),
        (20, "sooner"),
    ]:
        timers.set(deadline, note, name)
    timers.cancel(note, "gone")
    assert fired_by(timers, 19) == []
    assert timers.next_deadline == 20
    assert fired_by(timers, 100) == ["sooner", "later"]
    assert timers.next_deadline is None


def test_cancelled_timers_do_not_pile_up():
    timers = Timers()
    timers.set(10**9, note, "kept")
    for number in range(1000):
        timers.set(10**12, note, number)
        timers.cancel(note, number)
    assert len(timers._heap) <= 2
    assert fired_by(timers, 10**13) == ["kept"]


def test_a_timer_that_fails_is_tried_again():
    def fail_at_first(turn):
        turn.fired.append(1 // (turn.now - 10))

    timers = Timers()
    timers.set(10, fail_at_first)
    with pytest.raises(ZeroDivisionError):
        fired_by(timers, 10)
    assert len(fired_by(timers, 1000)) == 1


@pytest.mark.parametrize(
    ("key", "java_hash"),
    [("", 0), ("hello", 99162322), ("hello world!", -217287203), ("\U0001f600", 1772899)],
)
def test_keys_are_placed_by_javas_hash(key, java_hash):
    assert partition_for(key, 1_000_003) == abs(java_hash) % 1_000_003


def test_the_lowest_hash_counts_as_zero():
    assert partition_for("polygenelubricants", 50) == 0
