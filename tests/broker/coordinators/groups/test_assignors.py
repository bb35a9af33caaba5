from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.coordinators.groups.assigned.assignors import (
    ASSIGNORS,
    Subscriber,
    assign_ranges,
    assign_uniformly,
)

TOPICS = [b"a", b"b", b"c", b"d"]


@st.composite
def groups(draw):
    """Members with any subscriptions, and any earlier assignment."""
    subscriptions = draw(st.lists(st.sets(st.sampled_from(TOPICS)), min_size=1, max_size=7))
    sizes = {topic: draw(st.integers(1, 12)) for topic in sorted(set().union(*subscriptions))}
    stale = [(topic, index) for topic in TOPICS for index in range(13)]
    random = draw(st.randoms(use_true_random=True))
    bound = random.randint(1, len(subscriptions) + 1)
    owners = {partition: random.randrange(bound) for partition in stale}
    members = [
        Subscriber(
            f"m{n}", None, tuple(sorted(topics)), frozenset(p for p in stale if owners[p] == n)
        )
        for n, topics in enumerate(subscriptions)
    ]
    return members, sizes


def again(members, shares):
    return [Subscriber(m.id, None, m.topics, shares.get(m.id, frozenset())) for m in members]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(groups())
def test_each_partition_goes_to_one_subscriber_and_stays_there(group):
    members, sizes = group
    for assign in ASSIGNORS.values():
        shares = assign(members, sizes)
        given_out = sorted(partition for share in shares.values() for partition in share)
        assert given_out == [(topic, n) for topic, size in sizes.items() for n in range(size)]
        assert all(topic in member.topics for member in members for topic, _ in shares[member.id])
        assert assign(again(members, shares), sizes) == shares


@settings(derandomize=True, max_examples=200, deadline=None)
@given(groups())
def test_uniform_leaves_no_move_that_would_even_the_load(group):
    members, sizes = group
    shares = assign_uniformly(members, sizes)
    for share in shares.values():
        for topic, _ in share:
            assert all(len(shares[m.id]) >= len(share) - 1 for m in members if topic in m.topics)


def test_uniform_moves_only_what_a_newcomer_takes_or_a_leaver_had():
    sizes = {b"a": 600, b"b": 400}
    members, shares = [], {}
    for number in range(100):
        members.append(Subscriber(f"m{number * 37 % 100}", None, (b"a", b"b"), frozenset()))
        before, shares = shares, assign_uniformly(again(members, shares), sizes)
        assert all(shares[member] <= had for member, had in before.items())
        assert len(shares[members[-1].id]) == 1000 // len(members)
    after = assign_uniformly(again(members[1:], shares), sizes)
    assert all(share >= shares[member] for member, share in after.items())


def test_ranges_follow_instance_ids():
    named = [("z", "first"), ("a", None), ("y", "second")]
    members = [Subscriber(id, instance, (b"a", b"b"), frozenset()) for id, instance in named]
    shares = assign_ranges(members, {b"a": 4, b"b": 4})
    for member, indexes in {"z": (0, 1), "y": (2,), "a": (3,)}.items():
        assert shares[member] == {(topic, index) for topic in (b"a", b"b") for index in indexes}
