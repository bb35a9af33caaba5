"""Three members share six partitions through a join, a death and a restart of the broker."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.members.scene import ASSIGNORS, CONSUMER, COOPERATIVE, EAGER, STATIC, Scene

MODES = (EAGER, COOPERATIVE, STATIC, CONSUMER)


def before_the_restart(scene):
    first, second = scene.join("first"), scene.join("second")
    scene.wait_until_even()
    scene.check_that_records_flow()

    if scene.mode == STATIC:
        share, revocations = second.owned(), first.revocations()
        second.kill()
        second = scene.join("second")
        scene.wait_until_even()
        scene.check_that_records_flow()
        assert (second.owned(), first.revocations()) == (share, revocations)

    revocations = first.revocations()
    third = scene.join("third", session_timeout_ms=4000)
    scene.wait_until_even()
    assert first.revocations() - revocations == (1 if scene.mode in (COOPERATIVE, CONSUMER) else 3)
    scene.check_that_records_flow()

    if scene.mode == CONSUMER:  # Its session timeout is the broker's, and long.
        third.leave()
    third.kill()
    scene.wait_until_even()
    scene.check_that_records_flow()


def after_the_restart(scene):
    # A new member can only have its offsets from the restarted broker.
    scene.join("fourth")
    scene.wait_until_even()
    scene.check_that_records_flow()


@pytest.mark.parametrize("client", ASSIGNORS)
def test_eager_cooperative_static_and_consumer_groups(broker, client):
    # The groups mostly wait, so they run side by side and share one restart.
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        scenes = [Scene(broker, client, mode, stack) for mode in MODES]
        list(pool.map(before_the_restart, scenes))
        broker.restart()
        list(pool.map(after_the_restart, scenes))
