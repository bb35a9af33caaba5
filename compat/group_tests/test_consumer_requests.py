"""The consumer protocol (KIP-848), request by request."""

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions
from harness.admin import admin_client, create_topic
from harness.members.groups import Consumer, describe
from harness.names import unique
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.messages.consumer_group_describe import (
    CONSUMER_GROUP_DESCRIBE,
    ConsumerGroupDescribeRequest,
)
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from support import group_requests as build
from support.group_requests import codes_in


@pytest.fixture(scope="module")
def four(broker):
    """A topic of four partitions."""
    return create_topic(broker, 4)


def described(wire, group):
    request = ConsumerGroupDescribeRequest(group_ids=[group])
    return wire.call(CONSUMER_GROUP_DESCRIBE, request).groups[0]


def share_evenly(first, second):
    second.heartbeat()
    first.await_partitions(2)
    first.heartbeat()
    second.await_partitions(2)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"group_id": " "}, E.INVALID_REQUEST),
        ({"member_id": ""}, E.INVALID_REQUEST),
        ({"instance_id": ""}, E.INVALID_REQUEST),
        ({"rack_id": ""}, E.INVALID_REQUEST),
        ({"rebalance_timeout_ms": -1}, E.INVALID_REQUEST),
        ({"topic_partitions": None}, E.INVALID_REQUEST),
        ({"subscribed_topic_names": None}, E.INVALID_REQUEST),
        ({"member_epoch": -2}, E.INVALID_REQUEST),
        ({"member_epoch": -3}, E.INVALID_REQUEST),
        ({"member_epoch": 1}, E.GROUP_ID_NOT_FOUND),
        ({"member_epoch": -1}, E.GROUP_ID_NOT_FOUND),
        ({"server_assignor": "sticky"}, E.UNSUPPORTED_ASSIGNOR),
        ({"subscribed_topic_regex": "("}, E.INVALID_REGULAR_EXPRESSION),
        ({"subscribed_topic_regex": r"(a)\1"}, E.INVALID_REGULAR_EXPRESSION),
    ],
    ids=str,
)
def test_heartbeats_that_are_refused(wire, group, change, code):
    request = Consumer(wire, group, "orders").request()
    for name, value in change.items():
        setattr(request, name, value)
    assert wire.call(CONSUMER_GROUP_HEARTBEAT, request).error_code == code
    assert described(wire, group).error_code == E.GROUP_ID_NOT_FOUND


def test_in_version_0_the_broker_picks_the_id(wire, group, four):
    request = build.heartbeat(group, "", 0, subscribed_topic_names=[four])
    response = wire.call(CONSUMER_GROUP_HEARTBEAT, request, 0)
    assert (response.error_code, len(response.member_id)) == (E.NONE, 22)


def test_a_partition_moves_only_once_its_owner_lets_go(wire, group, four):
    first, second = Consumer(wire, group, four), Consumer(wire, group, four)
    first.await_partitions(4)
    assert first.epoch == 2
    brief = build.heartbeat(group, first.id, first.epoch)
    assert wire.call(CONSUMER_GROUP_HEARTBEAT, brief).assignment is None

    assert build.pairs_in(second.heartbeat().assignment) == set()
    first.await_partitions(2)
    assert first.epoch == 2
    second.heartbeat()
    assert second.owned == set()
    assert described(wire, group).group_state == "Reconciling"

    assert first.heartbeat().member_epoch == 3
    second.await_partitions(2)
    assert first.owned.isdisjoint(second.owned)
    stable = described(wire, group)
    assert (stable.group_state, stable.assignor_name) == ("Stable", "uniform")
    assert (stable.group_epoch, stable.assignment_epoch) == (3, 3)
    (shown,) = (member for member in stable.members if member.member_id == first.id)
    assert (
        build.pairs_in(shown.assignment) == build.pairs_in(shown.target_assignment) == first.owned
    )
    assert (shown.subscribed_topic_names, shown.subscribed_topic_regex) == ([four], "")
    assert (shown.member_type, shown.client_host) == (1, "/127.0.0.1")

    assert second.heartbeat(-1).member_epoch == -1
    first.await_partitions(4)
    first.heartbeat(-1)
    assert described(wire, group).group_state == "Empty"
    assert first.heartbeat(5).error_code == E.UNKNOWN_MEMBER_ID


def test_epochs_on_heartbeats_and_offsets(wire, group, four):
    first, second = Consumer(wire, group, four), Consumer(wire, group, four)
    first.await_partitions(4)
    everything, old = first.owned, first.epoch
    share_evenly(first, second)
    kept, lost = min(first.owned)[1], min(second.owned)[1]

    def commit(index, epoch, version=9, member=first.id):
        request = build.commit(group, four, {index: 1}, member, epoch)
        return codes_in(wire.call(OFFSET_COMMIT, request, version))[0]

    def fetch(**member):
        return wire.call(OFFSET_FETCH, build.fetch(group, four, **member), 9).groups[0].error_code

    assert commit(kept, first.epoch) == commit(kept, old) == E.NONE
    assert commit(lost, old) == commit(kept, first.epoch + 1) == E.STALE_MEMBER_EPOCH
    assert commit(kept, first.epoch, version=8) == E.UNSUPPORTED_VERSION
    assert commit(kept, -1, member="") == E.UNKNOWN_MEMBER_ID
    assert fetch() == fetch(member_id=first.id, member_epoch=first.epoch) == E.NONE
    assert fetch(member_id=first.id, member_epoch=old) == E.STALE_MEMBER_EPOCH
    assert fetch(member_id="stranger", member_epoch=old) == E.UNKNOWN_MEMBER_ID

    assert first.heartbeat(first.epoch + 1).error_code == E.FENCED_MEMBER_EPOCH
    assert first.heartbeat(old).member_epoch == old + 1
    first.owned = everything
    assert first.heartbeat(old).error_code == E.FENCED_MEMBER_EPOCH


def test_a_static_member_keeps_its_partitions_through_a_restart(wire, group, four):
    other, old, new = (Consumer(wire, group, four, instance_id=name) for name in "abb")
    other.await_partitions(4)
    share_evenly(other, old)
    share, epoch = old.owned, old.epoch
    assert new.heartbeat().error_code == E.UNRELEASED_INSTANCE_ID
    assert old.heartbeat(-2).member_epoch == -2
    new.heartbeat()
    assert (new.owned, new.epoch) == (share, epoch)
    assert old.heartbeat(epoch).error_code == E.FENCED_INSTANCE_ID
    assert other.heartbeat().member_epoch == epoch


def test_the_range_assignor_pairs_topics(broker, wire, group, four):
    topics = (four, create_topic(broker, 4))
    first, second = (Consumer(wire, group, *topics, server_assignor="range") for _ in range(2))
    first.await_partitions(8)
    second.heartbeat()
    first.await_partitions(4)
    assert sorted(index for _, index in first.owned) in ([0, 0, 1, 1], [2, 2, 3, 3])
    assert described(wire, group).assignor_name == "range"


def test_a_pattern_matches_whole_names(broker, wire, group):
    stem = unique("pattern")
    for suffix in ("-1", "-2", "-1x"):
        create_topic(broker, name=stem + suffix)
    member = Consumer(wire, group, subscribed_topic_regex=stem + r"-\d")
    member.await_partitions(2)
    if broker.is_klamm:  # Kafka looks again only every ten seconds.
        create_topic(broker, name=stem + "-3")
        member.heartbeat()
        assert len(member.owned) == 3


def test_named_topics_are_assigned_before_those_of_a_new_pattern(broker, wire, group):
    named, matching = create_topic(broker, 1), create_topic(broker, 2)
    member = Consumer(wire, group, named, subscribed_topic_regex=matching)
    member.heartbeat()
    assert len(member.owned) == 1
    member.await_partitions(3)


def test_new_topics_and_partitions_are_assigned(broker, wire, group):
    name = unique("late")
    member = Consumer(wire, group, name)
    member.await_partitions(0)
    create_topic(broker, name=name)
    member.await_partitions(1)
    with admin_client(broker) as admin:
        admin.create_partitions([NewPartitions(name, 3)])[name].result()
    member.await_partitions(3)


def test_a_member_that_does_not_let_go_is_removed(wire, group, four):
    slow, other = Consumer(wire, group, four, rebalance_timeout_ms=100), Consumer(wire, group, four)
    slow.await_partitions(4)
    other.heartbeat()
    slow.await_partitions(2)
    other.await_partitions(4)
    assert slow.heartbeat().error_code == E.UNKNOWN_MEMBER_ID


def test_a_group_config_sets_the_heartbeat_interval(broker, wire, group, four):
    interval = 123
    entry = ConfigEntry(
        "consumer.heartbeat.interval.ms", str(interval), incremental_operation=AlterConfigOpType.SET
    )
    change = ConfigResource("group", group, incremental_configs=[entry])
    with admin_client(broker) as admin:
        admin.incremental_alter_configs([change])[change].result()
    member = Consumer(wire, group, four)
    wait_until(lambda: member.heartbeat().heartbeat_interval_ms == interval, "the interval")


def test_migration_and_back(classic, wire, group, four):
    old = classic(protocols={"range": build.subscription(four)})
    old.join()
    old.sync({old.id: build.assignment((four, index) for index in range(4))})
    assert described(wire, group).error_code == E.GROUP_ID_NOT_FOUND

    new = Consumer(wire, group, four)
    new.heartbeat()
    assert new.owned == set()
    assert describe(wire, group).error_code == E.GROUP_ID_NOT_FOUND
    assert sorted(member.member_type for member in described(wire, group).members) == [0, 1]

    old.await_rebalance()
    joined = old.join()
    assert (joined.leader, joined.members, joined.protocol_name) == ("", [], "range")
    kept = {index for _, index in build.assigned_in(old.sync().assignment)}
    new.await_partitions(2)
    assert kept | {index for _, index in new.owned} == {0, 1, 2, 3}
    assert old.heartbeat() == E.NONE

    new.heartbeat(-1)
    assert describe(wire, group).group_state == "PreparingRebalance"
    assert old.heartbeat() == E.REBALANCE_IN_PROGRESS
    assert old.join().leader == old.id


@pytest.mark.parametrize(
    ("protocol_type", "user_data"), [("connect", None), ("consumer", b"custom assignor")]
)
def test_groups_that_cannot_migrate(classic, wire, group, four, protocol_type, user_data):
    old = classic()
    old.join(protocol_type=protocol_type)
    old.sync({old.id: build.assignment([], user_data)})
    assert Consumer(wire, group, four).heartbeat().error_code == E.GROUP_ID_NOT_FOUND
    assert old.heartbeat() == E.NONE
