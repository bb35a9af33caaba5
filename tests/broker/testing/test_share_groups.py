"""The helpers and faults of a LocalCluster, on a share group."""

import pytest

ORDERS = ("orders", 0)


@pytest.mark.kafka_cluster(topics=["orders"])
def test_waits_lag_and_the_passing_of_time(kafka_cluster, clients):
    slow = clients.share_member("orders")
    slow.hold = [b"held"]
    assert kafka_cluster.wait_for_group("billing", 1).type == "share"
    kafka_cluster.produce("orders", "held")
    slow.wait(lambda: slow.values)
    other = clients.share_member("orders")
    assert list(kafka_cluster.wait_for_group("billing", 2).members.values()) == [[ORDERS]] * 2
    assert kafka_cluster.group("billing").lag == {ORDERS: 1}

    kafka_cluster.advance_time(30, "groups")
    assert kafka_cluster.wait_for_no_lag("billing").offsets == {ORDERS: 1}
    assert other.values == [b"held"]


@pytest.mark.kafka_cluster(topics=["orders", "others"], record_errors=True)
def test_an_error_for_one_topic_leaves_the_session_and_other_topics_alone(kafka_cluster, clients):
    member, bystander = clients.share_member("orders"), clients.share_member("others", "bystanders")
    for group in ("billing", "bystanders"):
        kafka_cluster.wait_for_group(group)
    with kafka_cluster.faults.error("ShareFetch", "KAFKA_STORAGE_ERROR", topic="orders") as fault:
        kafka_cluster.wait_for_hits(fault, 2)
        for topic in ("orders", "others"):
            kafka_cluster.produce(topic, "a")
        kafka_cluster.wait_for_no_lag("bystanders")
        assert (member.values, bystander.values) == ([], [b"a"])
    kafka_cluster.wait_for_no_lag("billing")
    assert member.values == [b"a"]
    assert {each.error for each in kafka_cluster.errors()} == {"KAFKA_STORAGE_ERROR"}


@pytest.mark.kafka_cluster(brokers=3, topics=["orders"])
def test_each_record_comes_once_across_moves_a_rebalance_and_a_kill(kafka_cluster, clients):
    member, faults = clients.share_member("orders"), kafka_cluster.faults
    disturbances = [
        lambda: None,
        lambda: faults.rebalance("billing"),
        lambda: faults.move_leader("orders"),
        lambda: faults.move_coordinator("billing"),
        lambda: faults.restart_broker(kafka_cluster.leader("orders"), kill=True),
    ]
    for number, disturb in enumerate(disturbances):
        disturb()
        kafka_cluster.wait_for_group("billing", 1)
        kafka_cluster.produce("orders", str(number))
        kafka_cluster.wait_for_no_lag("billing")
    assert member.values == [b"0", b"1", b"2", b"3", b"4"]
