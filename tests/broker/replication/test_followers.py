"""The leader's view of its followers, with time as a number."""

import pytest
from klamm.broker.metadata.image import Broker, Image, Partition
from klamm.broker.replication.followers import Followers
from klamm.protocol.errors import KafkaError
from msgspec.structs import replace

LAG = 10
IMAGE = Image(brokers={node: Broker(node, 100 + node, {}) for node in (1, 2, 3)})


def leading(isr, log_end=0):
    state = Partition((1, 2, 3), isr, 1)
    followers = Followers(state)
    followers.update(state, log_end, 0)
    return state, followers


def fetch(followers, node, offset, *, committed=0, log_end=0, image=IMAGE):
    follower = followers.fetching(node, 100 + node)
    follower.end_offset = offset
    return not follower.in_sync and followers.admit(follower, committed, log_end, image)


def awaited(followers):
    return [follower.node_id for follower in followers.awaited]


def test_a_follower_that_never_fetches_is_dropped_after_the_lag():
    _, followers = leading((1, 2, 3))
    fetch(followers, 2, 0)
    assert not followers.review(0, LAG, LAG)
    assert followers.review(0, LAG + 1, LAG)
    assert list(followers.proposal.members) == [1, 2]
    assert awaited(followers) == [2, 3]


def test_a_follower_that_stays_one_step_behind_is_in_sync():
    _, followers = leading((1, 2))
    for step in range(1, 5 * LAG):
        fetch(followers, 2, step - 1)
        assert not followers.review(step, step, LAG)


def test_a_write_after_a_long_silence_drops_nobody():
    _, followers = leading((1, 2))
    fetch(followers, 2, 0)
    assert not followers.review(1, 100 * LAG, LAG)
    assert not followers.review(1, 100 * LAG + 1, LAG)


def test_a_proposed_member_is_awaited_until_the_outcome_is_known():
    _, followers = leading((1, 2))
    assert fetch(followers, 3, 5, committed=5, log_end=5)
    assert followers.proposal.members == {1: -1, 2: -1, 3: 103}
    followers.review(5, 1, LAG)
    assert awaited(followers) == [2, 3]
    followers.settle(followers.proposal)
    assert awaited(followers) == [2]


def test_one_proposal_is_in_flight_until_the_partition_changes():
    state, followers = leading((1,))
    assert fetch(followers, 2, 0)
    assert not fetch(followers, 3, 0)
    followers.update(replace(state, isr=(1, 2), partition_epoch=1), 0, 0)
    assert fetch(followers, 3, 0)
    assert followers.proposal.partition_epoch == 1


def test_a_follower_that_keeps_up_with_steady_load_gets_to_join():
    _, followers = leading((1,))
    assert not fetch(followers, 2, 0, committed=10, log_end=10)
    assert awaited(followers) == []
    assert not fetch(followers, 2, 10, committed=20, log_end=20)
    assert awaited(followers) == [2]
    assert fetch(followers, 2, 20, committed=20, log_end=30)


def test_a_follower_that_stops_keeping_up_is_no_longer_awaited():
    _, followers = leading((1,))
    fetch(followers, 2, 0, committed=10, log_end=10)
    fetch(followers, 2, 10, committed=20, log_end=20)
    fetch(followers, 2, 10, committed=20, log_end=30)
    assert awaited(followers) == []


@pytest.mark.parametrize("change", [{"fenced": True}, {"epoch": 200}])
def test_a_fenced_or_restarted_follower_cannot_join(change):
    _, followers = leading((1,))
    image = Image(brokers={**IMAGE.brokers, 2: replace(IMAGE.brokers[2], **change)})
    assert not fetch(followers, 2, 0, image=image)
    assert awaited(followers) == []


@pytest.mark.parametrize(("node", "broker_epoch"), [(2, 101), (4, 104), (1, 101)])
def test_a_fetch_from_an_earlier_run_or_from_no_follower_is_refused(node, broker_epoch):
    _, followers = leading((1, 2))
    fetch(followers, 2, 0)
    with pytest.raises(KafkaError):
        followers.fetching(node, broker_epoch)
