from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.coordinators.groups.assigned.assignors import Subscriber
from klamm.broker.coordinators.groups.share.group import assign_shares

TOPICS = [b"a", b"b", b"c"]


def subscribers(subscriptions):
    return [
        Subscriber(f"m{number}", None, tuple(sorted(topics)), frozenset())
        for number, topics in enumerate(subscriptions)
    ]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sets(st.sampled_from(TOPICS)), min_size=1, max_size=9), st.data())
def test_no_partition_and_no_subscriber_is_left_out(subscriptions, data):
    sizes = {topic: data.draw(st.integers(1, 4)) for topic in sorted(set().union(*subscriptions))}
    members = subscribers(subscriptions)
    shares = assign_shares(members, sizes)
    everything = {(topic, index) for topic, size in sizes.items() for index in range(size)}
    assert set().union(*shares.values()) == everything
    for member in members:
        assert bool(shares[member.id]) == bool(member.topics)
        assert {topic for topic, _ in shares[member.id]} <= set(member.topics)


@pytest.mark.parametrize("count, size, each", [(2, 5, 1), (3, 3, 1), (3, 2, 2), (7, 2, 4)])
def test_alike_members_get_even_shares(count, size, each):
    shares = assign_shares(subscribers([[b"a"]] * count), {b"a": size}).values()
    assert set(Counter(partition for share in shares for partition in share).values()) == {each}
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
