"""The share coordinator's state machine, without a broker."""

import pytest
from klamm.broker.coordinators.machine import NO_PRODUCER_ID
from klamm.broker.coordinators.shares.records import Snapshot, SnapshotKey
from klamm.broker.coordinators.shares.state import ShareStates
from support.group_machine import Coordinator
from support.work import Work


class ShareCoordinator(Coordinator):
    def write(self, entries, producer=None):
        for key, value in entries:
            self.state.apply(key, value, NO_PRODUCER_ID)

    def step(self):
        self.now += 1
        self.state.timers.expire(self)

    def fail_over(self):
        self.state = ShareStates(self)


@pytest.mark.parametrize("learns_by", ["loading", "an image"])
def test_the_state_of_a_deleted_topic_goes_a_slice_at_a_time(learns_by):
    coordinator = ShareCoordinator()
    ids = [coordinator.set_topic(name, 1) for name in ("kept", "deleted")]
    kept, deleted = ([SnapshotKey(f"group-{n}", id, 0) for n in range(2000)] for id in ids)
    coordinator.write([(key, Snapshot()) for key in kept + deleted])
    coordinator.set_topic("deleted", 0)
    with Work() as work:
        if learns_by == "loading":
            coordinator.run(ShareStates.resume)
        else:
            coordinator.run(ShareStates.forget_deleted, ids)
        coordinator.step()
    assert work.lines < 2000
    while coordinator.state.timers.next_deadline is not None:
        coordinator.step()
    assert list(coordinator.state.snapshots) == kept
