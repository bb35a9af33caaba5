"""Streams groups (KIP-1071). Assignors may differ, so no case leaves them a choice."""

import functools

from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.messages.streams_group_heartbeat import Endpoint, TaskIds, TaskOffset, Topology
from support import group_requests as build
from support.streams_requests import Thread, statuses_in, subtopology

from ..messages import apis
from ..steps import NEWEST, new_topic, versions
from . import case

BEAT, DESCRIBE = apis.StreamsGroupHeartbeat, apis.StreamsGroupDescribe


def thread(twin, *parts, id="one", group="group", version=None, **profile):
    send = functools.partial(twin.call, BEAT, version=version)
    return Thread(send, twin.name(group), twin.name(id), *parts, **profile)


def joined(twin, *parts, **options):
    member = thread(twin, *parts, **options)
    assert not member.heartbeat().error_code
    return member


def describe(twin, group, version=None, **fields):
    return twin.ask(DESCRIBE, version, group_ids=[group], **fields).groups[0]


def await_topics(twin, *names):
    for aside in twin.scene.asides:
        for name in names:
            aside.await_topic(name)
    twin.scene.asides[0].await_metadata()


@case(releases=NEWEST)
def a_member_joins_is_described_and_leaves_in_every_version(twin):
    part = subtopology("0", new_topic(twin, 2).name)
    for version in versions(twin, BEAT):
        one = joined(twin, part, group=f"v{version}", version=version, rack_id="rack")
        assert one.active == {("0", 0), ("0", 1)}
        offsets = [TaskOffset(subtopology_id="0", partition=1, offset=5)]
        assert one.heartbeat(task_offsets=offsets, task_end_offsets=offsets).active_tasks is None
        asked = {"include_authorized_operations": True, "include_topology_description": True}
        assert describe(twin, one.group, version, **asked).group_state == "Stable"
        twin.ask(apis.ListGroups, types_filter=["streams"])
        twin.ask(apis.DeleteGroups, groups_names=[one.group])
        assert one.heartbeat(-1).member_epoch == -1
        assert describe(twin, one.group, version).group_state == "Empty"
        twin.ask(apis.DeleteGroups, groups_names=[one.group])
        assert describe(twin, one.group, version).error_code == E.GROUP_ID_NOT_FOUND
    assert describe(twin, "").error_code == E.INVALID_GROUP_ID


@case(releases=NEWEST)
def internal_topics_are_created_with_the_counts_that_joins_need(twin):
    wide, narrow = new_topic(twin, 3), new_topic(twin, 2, label="narrow")
    free, fitted, fixed, log = map(twin.name, ("free", "fitted", "fixed", "log"))
    one = thread(
        twin,
        subtopology("0", wide.name, writes=[free, fitted, fixed]),
        subtopology("1", narrow.name, reads=[fitted], joined=True),
        subtopology("2", reads=[free, (fixed, 4)], logs=[log]),
    )
    assert statuses_in(one.heartbeat()) == ["MISSING_INTERNAL_TOPICS"]
    await_topics(twin, free, fitted, fixed, log)
    assert statuses_in(one.heartbeat()) == [] and len(one.active) == 3 + 2 + 4
    describe(twin, one.group)
    resource = {"resource_type": 2, "resource_name": log, "configuration_keys": ["cleanup.policy"]}
    twin.ask(apis.DescribeConfigs, resources=[resource])


@case(releases=NEWEST)
def topics_that_are_missing_or_unfit_hold_the_group_up(twin):
    two, three = new_topic(twin, 2).name, new_topic(twin, 3, label="three").name
    for label, part in {
        "joined": subtopology("0", two, three, joined=True),
        "logged": subtopology("0", two, logs=[three]),
    }.items():
        one = thread(twin, part, group=label)
        assert statuses_in(one.heartbeat()) == ["INCORRECTLY_PARTITIONED_TOPICS"]
    one = thread(twin, subtopology("0", twin.name("late")))
    assert statuses_in(one.heartbeat()) == ["MISSING_SOURCE_TOPICS"]
    assert describe(twin, one.group).group_state == "NotReady"
    new_topic(twin, label="late")
    assert statuses_in(one.heartbeat()) == [] and one.active


@case(releases=NEWEST)
def internal_topics_are_created_with_the_members_rights(twin):
    def allow(operation, kind, prefix=""):
        acl = {
            "resource_type": kind,
            "resource_name": twin.name(prefix),
            "resource_pattern_type": PatternType.PREFIXED,
            "principal": "User:alice",
            "host": "*",
            "operation": operation,
            "permission_type": Permission.ALLOW,
        }
        twin.ask(apis.CreateAcls, creations=[acl])

    alice, logs = twin.logged_in("alice"), [twin.name("first"), twin.name("second")]
    one = thread(alice, subtopology("0", new_topic(twin).name, logs=logs))
    assert one.heartbeat().error_code == E.GROUP_AUTHORIZATION_FAILED
    allow(Operation.READ, ResourceType.GROUP)
    joined(twin, subtopology("0", twin.name("topic")), group="other")
    assert describe(alice, twin.name("other")).error_code == E.TOPIC_AUTHORIZATION_FAILED
    assert one.heartbeat().error_code == E.TOPIC_AUTHORIZATION_FAILED
    allow(Operation.DESCRIBE, ResourceType.TOPIC)
    allow(Operation.CREATE, ResourceType.TOPIC, "first")
    assert logs[1] in one.heartbeat().status[0].status_detail
    asked = {"topics": [{"name": logs[0]}], "allow_auto_topic_creation": False}
    assert twin.ask(apis.Metadata, **asked).topics[0].error_code
    allow(Operation.CREATE, ResourceType.TOPIC, "second")
    one.heartbeat()
    await_topics(twin, *logs)
    assert one.heartbeat().active_tasks


@case(releases=NEWEST)
def heartbeats_that_are_wrong(twin):
    name = new_topic(twin).name
    part = subtopology("0", name)
    counted, by_pattern = subtopology("0", name, logs=["log"]), subtopology("0", name)
    counted.state_changelog_topics[0].partitions = 1
    by_pattern.source_topic_regex = ["a.*"]
    for bad in (
        counted,
        by_pattern,
        subtopology("0", "__consumer_offsets"),
        subtopology("0", "bad name"),
        subtopology("0", name, reads=[twin.name("never-written")]),
    ):
        assert thread(twin, bad).heartbeat().error_code
    for fields in (
        {"member_id": ""},
        {"group_id": ""},
        {"rack_id": ""},
        {"instance_id": ""},
        {"topology": None},
        {"rebalance_timeout_ms": -1},
        {"active_tasks": None},
    ):
        assert thread(twin, part).heartbeat(**fields).error_code == E.INVALID_REQUEST
    assert thread(twin, part).heartbeat(1).error_code == E.GROUP_ID_NOT_FOUND
    one = joined(twin, part)
    for epoch in (-3, -2, one.epoch + 1):
        assert one.heartbeat(epoch).error_code
    for fields in (
        {"member_id": "stranger"},
        {"standby_tasks": None},
        {"topology": one.profile["topology"]},
        {"active_tasks": [TaskIds(subtopology_id="0", partitions=[1])]},
        {"active_tasks": [TaskIds(subtopology_id="9", partitions=[0])]},
    ):
        assert one.heartbeat(**fields).error_code
    assert thread(twin, subtopology("1", name), id="two").heartbeat().error_code
    joined(twin, group="newer", topology=Topology(epoch=1, subtopologies=[part]))
    stale = thread(twin, part, id="two", group="newer")
    assert statuses_in(stale.heartbeat()) == ["STALE_TOPOLOGY"]


@case(releases=NEWEST)
def a_standby_takes_over_and_endpoints_follow(twin):
    part = subtopology("0", new_topic(twin).name, logs=[new_topic(twin, label="log").name])
    for count in ("3", "1"):
        configs = [{"name": "streams.num.standby.replicas", "value": count}]
        resource = {"resource_type": 32, "resource_name": twin.name("group"), "configs": configs}
        twin.ask(apis.IncrementalAlterConfigs, resources=[resource])
    one = joined(twin, part, user_endpoint=Endpoint(host="one", port=8080))
    one.heartbeat()
    two = joined(twin, part, id="two", user_endpoint=Endpoint(host="two", port=8081))
    assert two.standby == one.active == {("0", 0)}
    assert len(one.heartbeat().partitions_by_user_endpoint) == 2
    describe(twin, one.group)
    one.heartbeat(-1)
    for _ in range(3):
        two.heartbeat()
    assert two.active and not two.standby


@case(releases=NEWEST)
def a_request_to_stop_lasts_until_the_group_is_empty(twin):
    part = subtopology("0", new_topic(twin).name)
    one, two = joined(twin, part), joined(twin, part, id="two")
    two.heartbeat(-1, shutdown_application=True)
    assert statuses_in(one.heartbeat()) == ["SHUTDOWN_APPLICATION"]
    one.heartbeat(-1)
    assert statuses_in(one.heartbeat(0)) == []


@case(releases=NEWEST)
def a_request_to_stop_ends_when_a_lone_static_member_restarts(twin):
    part = subtopology("0", new_topic(twin).name)
    profile = {"instance_id": "instance", "process_id": "process"}
    member = joined(twin, part, **profile)
    for successor in ("two", "two"):  # Under a new id, and then under the same one.
        member.heartbeat(shutdown_application=True)
        member.heartbeat(-2)
        member = thread(twin, part, id=successor, **profile)
        assert statuses_in(member.heartbeat()) == ["SHUTDOWN_APPLICATION"]
        assert statuses_in(member.heartbeat()) == []


@case(releases=NEWEST)
def a_static_member_pauses_and_only_then_is_replaced(twin):
    part = subtopology("0", new_topic(twin).name)
    profile = {"instance_id": "instance", "process_id": "process"}
    old, new = joined(twin, part, **profile), thread(twin, part, id="two", **profile)
    assert new.heartbeat().error_code == E.UNRELEASED_INSTANCE_ID
    epoch = old.epoch
    assert old.heartbeat(-2).member_epoch == -2
    assert new.heartbeat().active_tasks
    assert old.heartbeat(epoch).error_code == E.FENCED_INSTANCE_ID


@case(releases=NEWEST)
def offsets_follow_the_members_epoch_and_outlive_a_change_of_protocol(twin):
    topic = new_topic(twin)
    part, group = subtopology("0", topic.name), twin.name("group")

    def commit(member_id="", epoch=-1, version=9):
        request = build.commit(group, topic.name, {0: 7}, member_id, epoch)
        return build.codes_in(twin.call(apis.OffsetCommit, request, version))[0]

    assert not commit()
    one = joined(twin, part)
    before = one.epoch
    two = joined(twin, part, id="two")
    assert one.heartbeat().member_epoch > before
    assert not commit(one.id, before)
    assert commit(two.id, before) == commit(one.id, one.epoch + 1) == E.STALE_MEMBER_EPOCH
    assert commit(one.id, one.epoch, 8) and commit()
    doomed = [{"name": topic.name, "partitions": [{"partition_index": 0}]}]
    twin.ask(apis.OffsetDelete, group_id=group, topics=doomed)
    twin.ask(apis.ConsumerGroupDescribe, group_ids=[group])
    assert twin.call(apis.JoinGroup, build.join(group), 3).error_code
    for member in (one, two):
        member.heartbeat(-1)
    consumer = build.heartbeat(group, "consumer", 0, subscribed_topic_names=[topic.name])
    twin.call(apis.ConsumerGroupHeartbeat, consumer)
    assert not twin.call(apis.JoinGroup, build.join(group), 3).error_code
    assert one.heartbeat(0).error_code == E.GROUP_ID_NOT_FOUND
    assert build.offsets_in(twin.call(apis.OffsetFetch, build.fetch(group, topic.name), 9)) == {
        0: 7
    }
