"""Where replicas go, when topics are made and when a cluster is rebalanced."""

from collections import Counter
from random import Random

import pytest
from klamm.broker.controller.balance import TooFewBrokers, plan_moves
from klamm.broker.controller.placement import place
from klamm.broker.controller.topics import NewTopic
from support.images import Metadata


def gap(nodes, counted):
    counts = Counter(counted)
    return max(counts[node] for node in nodes) - min(counts[node] for node in nodes)


@pytest.mark.parametrize(("brokers", "factor"), [(1, 1), (3, 1), (3, 2), (5, 3), (6, 6)])
def test_leaders_and_replicas_are_spread_evenly(brokers, factor):
    m = Metadata(brokers)
    placed = place(m.image, 120, factor, m.random)
    assert all(len(set(replicas)) == factor for replicas in placed)
    assert gap(m.image.brokers, (replicas[0] for replicas in placed)) == 0
    assert gap(m.image.brokers, (node for replicas in placed for node in replicas)) == 0


def test_a_partition_spans_all_racks_even_if_they_differ_in_size():
    racks = dict(enumerate("aaaabbc", 1))
    m = Metadata(7, racks=racks)
    assert all(
        {racks[node] for node in each} == set("abc") for each in place(m.image, 50, 3, m.random)
    )


def test_fenced_brokers_get_replicas_only_when_needed_and_never_lead():
    m = Metadata(3)
    m.fence(1)
    assert all(1 not in replicas for replicas in place(m.image, 9, 2, m.random))
    assert all(replicas[2] == 1 for replicas in place(m.image, 9, 3, m.random))


def test_names_collide_by_case_only_where_a_disk_folds_it():
    m = Metadata(1)
    m.create(NewTopic("a.b"), NewTopic("c"), NewTopic("C"))
    assert list(m.image.topics) == ["a.b", "c", "C"]
    m.register(2, folds_case=True)
    assert all("collides" in error.message for error in m.create(NewTopic("A_b"), NewTopic("a_b")))


def test_the_cluster_has_a_limit_on_partitions():
    m = Metadata(1, max_partitions=10)
    _, refused, _ = m.create(NewTopic("a", 6), NewTopic("b", 5), NewTopic("c", 4))
    assert "max.partitions" in refused.message
    assert list(m.image.topics) == ["a", "c"]


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_evens_out_replicas_and_leaves_nothing_more_to_do(seed):
    random, m = Random(seed), Metadata(4)
    m.create(*(NewTopic(f"t{n}", random.randint(1, 12), random.randint(1, 3)) for n in range(8)))
    before = {(topic.name, index): each.replicas for topic, index, each in m.image.partitions()}
    racks = dict.fromkeys(random.sample(range(1, 8), random.randint(3, 7)))
    after = before | plan_moves(before, racks)
    assert all(len(set(after[key]) & set(racks)) == len(before[key]) for key in before)
    assert gap(racks, (node for replicas in after.values() for node in replicas)) <= 1
    assert gap(racks, (replicas[0] for replicas in after.values())) <= 3
    assert plan_moves(after, racks) == {}


def test_a_new_broker_gets_its_share_by_the_fewest_moves_and_within_its_rack():
    racks = dict(enumerate("abca", 1))
    before = {("t", index): (1, 2, 3) for index in range(12)}
    after = before | plan_moves(before, racks)
    assert Counter(node for each in after.values() for node in each) == {1: 6, 2: 12, 3: 12, 4: 6}


def test_a_drain_needs_enough_brokers():
    with pytest.raises(TooFewBrokers, match="t-0 has 3 replicas"):
        plan_moves({("t", 0): (1, 2, 3)}, {1: None, 2: None})
