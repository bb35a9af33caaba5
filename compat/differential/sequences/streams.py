"""Streams groups (KIP-1071).

Kafka's assignor breaks ties by the hashes of ids, so no move leaves it a choice. The group "solo"
has one member, whose topology and topics vary. The group "duo" has two, and topics that stay as
they are. Its second member joins only while the first has all tasks.
"""

from klamm.protocol.messages.streams_group_heartbeat import (
    Endpoint,
    KeyValue,
    StatusCode,
    TaskIds,
    TaskOffset,
    Topology,
)
from msgspec.structs import asdict
from support.streams_requests import Thread, subtopology, tasks_in

from ..messages import apis
from .offsets import Membership, commit
from .player import move

BEAT, DESCRIBE = apis.StreamsGroupHeartbeat, apis.StreamsGroupDescribe
SEATS = (("duo", 0), ("duo", 1), ("duo", 0), ("duo", 1), ("solo", 0), ("solo", 0))
DUO_TASKS = 3
_ROLES = ("active_tasks", "standby_tasks", "warmup_tasks")
# Wrong values in these would add a member, make Kafka throw or not fit their field.
_KEPT = (
    *("group_id", "member_id", "instance_id", "process_id", "topology", "client_tags", "port"),
    *("task_offsets", "task_end_offsets", "endpoint_information_epoch", "shutdown_application"),
    *_ROLES,
)


class Threads(dict):
    """By seat, the thread that last joined there."""


def _described(p, label: str):
    return p.kafka.ask(DESCRIBE, group_ids=[p.name(label)]).groups[0]


def _duo_topology(p) -> Topology:
    source, log = p.name("duo-source"), p.name("duo-log")
    if not p.memory(Threads, "duo"):
        sized = {"num_partitions": DUO_TASKS, "replication_factor": 1}
        p.twin.ask(apis.CreateTopics, topics=[{"name": name} | sized for name in (source, log)])
    return Topology(
        epoch=p.pick(1, 1, 1, 1, 0), subtopologies=[subtopology("0", source, logs=[log])]
    )


def _solo_topology(p) -> Topology:
    a, b = (topic.name for topic in p.topics)
    one, two, log = map(p.name, ("one", "two", "log"))
    parts = p.pick(
        [subtopology("0", a, logs=[log])],
        [subtopology("0", a)],
        [subtopology("0", a, b, joined=p.pick(False, True))],
        [subtopology("0", a, logs=[b])],
        [
            subtopology("0", a, writes=[one]),
            subtopology("1", reads=[(one, p.pick(0, 3))], logs=[log]),
        ],
        [subtopology("0", b, writes=[one]), subtopology("1", a, reads=[one], joined=True)],
        [subtopology("0", a, writes=[one, two]), subtopology("1", reads=[one, two], joined=True)],
    )
    return Topology(subtopologies=parts)


def _send(p, label: str, seat: int, thread: Thread, epoch: int | None = None, **fields):
    reply = p.send(BEAT, keep=_KEPT, **asdict(thread.request(epoch, **fields)))
    if reply is None or reply.error_code:
        return
    p.memory(Threads, label)[seat] = thread
    # Now and then the response is lost on its way.
    if epoch is not None or p.rarely(True, False):
        thread.follow(reply)
    member = p.memory(Membership, (label, seat))
    member.id, member.epoch = thread.id, thread.epoch
    member.instance = thread.profile["instance_id"]
    for status in reply.status:
        is_denied = "Unauthorized" in status.status_detail
        if status.status_code == StatusCode.MISSING_INTERNAL_TOPICS and not is_denied:
            _await_internal_topics(p, label)


def _await_internal_topics(p, label: str) -> None:
    """Kafka creates them after it has answered."""
    for part in _described(p, label).topology.subtopologies:
        for topic in (*part.repartition_source_topics, *part.state_changelog_topics):
            for aside in p.twin.scene.asides:
                aside.await_topic(topic.name)
    p.kafka.await_metadata()
    p.look_at_topics()


def _join(p, label: str, seat: int) -> None:
    threads = p.memory(Threads, label)
    members = {each.member_id: each for each in _described(p, label).members}
    old = threads.get(seat)
    is_seated = old is not None and old.id in members
    other = threads.get(1 - seat)
    if other and other.id in members and not is_seated:
        held = tasks_in(members[other.id].assignment.active_tasks)
        if len(held) < DUO_TASKS:
            return _send(p, label, 1 - seat, other)
    instance = old.profile["instance_id"] if is_seated else p.pick(None, None, f"instance-{seat}")
    member_id = f"member-{seat}-{p.pick('a', 'b') if instance else 'dynamic'}"
    # Kafka takes a static member's tasks away if it refuses a successor with another id.
    if is_seated and members[old.id].member_epoch > 0:
        member_id = old.id
    topology = _duo_topology(p) if label == "duo" else _solo_topology(p)
    if old is not None and label == "solo" and p.pick(True, True, True, False):
        topology = old.profile["topology"]
    endpoints = [Endpoint(host=f"host-{seat}", port=port) for port in (80, 81) if label == "duo"]
    thread = Thread(
        None,
        p.name(label),
        member_id,
        topology=topology,
        instance_id=instance,
        rebalance_timeout_ms=p.pick(600_000, 600_000, 500_000),
        process_id=f"process-{p.pick(seat, seat, seat, 0)}",
        rack_id=p.pick(None, None, "rack"),
        client_tags=p.pick([], [], [KeyValue(key="zone", value="a")]),
        user_endpoint=p.pick(None, *endpoints),
    )
    threads.setdefault(seat, thread)
    return _send(p, label, seat, thread, 0)


def _seated(p):
    """A seat and its thread, or None once it has tried to join instead."""
    label, seat = p.pick(*SEATS)
    thread = p.memory(Threads, label).get(seat)
    if thread is None or thread.epoch <= 0:
        return _join(p, label, seat)
    return label, seat, thread


@move(BEAT, 2)
def join(p):
    _join(p, *p.pick(*SEATS))


@move(BEAT, 16)
def heartbeat(p):
    if seated := _seated(p):
        unlisted = dict.fromkeys(_ROLES)
        odd = [TaskIds(subtopology_id=p.pick("0", "9"), partitions=[p.pick(0, 1, 9)])]
        fields = p.rarely(
            p.pick({}, {}, unlisted), *({role: p.pick(odd, odd, [], None)} for role in _ROLES)
        )
        if seated[0] == "duo" and p.pick(False, False, True):
            offsets = [TaskOffset(subtopology_id="0", partition=p.pick(0, 1), offset=p.pick(5, 7))]
            fields |= {p.pick("task_offsets", "task_end_offsets"): offsets}
        _send(p, *seated, shutdown_application=p.rarely(False, False, False, True), **fields)


@move(BEAT, 2)
def set_standbys(p):
    change = {"name": "streams.num.standby.replicas", "value": p.pick("1", "1", "0", "2", "3")}
    resource = {"resource_type": 32, "resource_name": p.name(p.pick("duo", "duo", "solo"))}
    p.twin.ask(apis.IncrementalAlterConfigs, resources=[resource | {"configs": [change]}])


@move(BEAT, 3)
def commit_as_member(p):
    label, seat = p.pick(*SEATS)
    if label == "solo":
        return commit(p, label)
    # A commit would make a classic group, and Kafka miscounts the endpoints of its successor.
    if _described(p, label).error_code:
        return None
    member = p.memory(Membership, (label, seat))
    partitions = [{"partition_index": n, "committed_offset": 1} for n in p.some(range(DUO_TASKS))]
    return p.send(
        apis.OffsetCommit,
        p.pick(9, 9, 9, 8),
        keep=["group_id"],
        group_id=p.name(label),
        member_id=member.id,
        generation_id_or_member_epoch=member.epoch - p.pick(0, 1, 1, 2),
        topics=[{"name": p.name("duo-source"), "partitions": partitions}],
    )


@move(DESCRIBE, 4)
def describe(p):
    p.send(
        DESCRIBE,
        group_ids=[p.name(label) for label in p.some(["duo", "solo", "plain"])],
        include_authorized_operations=p.pick(True, False),
        include_topology_description=p.pick(True, False),
    )


@move(BEAT, 2)
def administer(p):
    group, topic = p.name(p.pick("solo", "duo")), p.topic().name
    member = p.memory(Membership, ("solo", 0))
    doomed = [{"name": topic, "partitions": [{"partition_index": 0}]}]
    reader = {"group_id": group, "member_id": member.id or None, "member_epoch": member.epoch}
    api, fields = p.pick(
        (apis.ListGroups, {"states_filter": p.pick([], ["not_ready", "Reconciling"])}),
        (apis.DescribeGroups, {"groups": [group]}),
        (apis.DeleteGroups, {"groups_names": [group]}),
        (apis.OffsetDelete, {"group_id": group, "topics": doomed}),
        (apis.OffsetFetch, {"groups": [reader | {"topics": None}]}),
        (apis.LeaveGroup, {"group_id": group, "members": [{"member_id": member.id}]}),
    )
    p.twin.ask(api, **fields)


@move(BEAT, 2)
def change_topics(p):
    name = p.pick(*(topic.name for topic in p.topics * 2), *map(p.name, ("one", "log")))
    count = p.pick(3, 1, 2)
    api, fields = p.pick(
        (apis.CreatePartitions, {"topics": [{"name": name, "count": count, "assignments": None}]}),
        (
            apis.CreateTopics,
            {"topics": [{"name": name, "num_partitions": count, "replication_factor": 1}]},
        ),
        (apis.DeleteTopics, {"topics": [{"name": name}]}),
    )
    p.twin.ask(api, timeout_ms=60_000, **fields)
    p.look_at_topics()


@move(BEAT, 2)
def leave(p):
    if seated := _seated(p):
        is_static = seated[2].profile["instance_id"]
        _send(p, *seated, p.pick(-2, -2, -1) if is_static else p.rarely(-1, -2))
