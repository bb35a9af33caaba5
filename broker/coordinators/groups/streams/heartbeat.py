"""Answering a StreamsGroupHeartbeat."""

from msgspec.structs import replace

from .....protocol.codec import encode
from .....protocol.errors import ErrorCode, KafkaError
from .....protocol.messages import streams_group_heartbeat as wire
from .....protocol.messages.streams_group_heartbeat import Status, StatusCode
from ...machine import Turn
from ..assigned.group import JOIN_EPOCH
from ..classic.group import ClassicGroup
from ..consumer.heartbeat import PAUSE_EPOCH, is_blank
from ..consumer.reconciled import check_epoch
from ..group import Requester, host_of
from ..partitions import Partitions
from ..state import Groups
from .group import StreamsGroup, Thread
from .records import Profile
from .tasks import ACTIVE, STANDBY, copies_in, task_ids, task_of
from .topology import check_topology

# Kafka's defaults. Members report their tasks' offsets by these.
_TASK_OFFSET_INTERVAL_MS = 60_000
_ACCEPTABLE_RECOVERY_LAG = 10_000
# About what fits into a record of Kafka's.
_MAX_STATED_BYTES = 1 << 20


def check_heartbeat(request: wire.StreamsGroupHeartbeatRequest) -> None:
    """Refuse a request that is wrong whatever the state of its group."""
    epoch, joining = request.member_epoch, request.member_epoch == JOIN_EPOCH
    lists = [request.active_tasks, request.standby_tasks, request.warmup_tasks]
    parts = request.topology.subtopologies if request.topology else []
    tags = request.client_tags or []
    faults = {
        "The member id is empty.": is_blank(request.member_id),
        "The group id is empty.": is_blank(request.group_id),
        "The instance id is empty.": is_blank(request.instance_id),
        "The rack id is empty.": is_blank(request.rack_id),
        "A member joins with a rebalance timeout.": joining and request.rebalance_timeout_ms == -1,
        "A member joins with three empty lists of tasks.": joining and lists != [[], [], []],
        "A member gives its topology when it joins, and only then.": (
            joining != (request.topology is not None)
        ),
        "A member gives all three lists of tasks, or none.": 0 < lists.count(None) < len(lists),
        "Only a static member can pause.": epoch == PAUSE_EPOCH and request.instance_id is None,
        "The member epoch is below -2.": epoch < PAUSE_EPOCH,
        "A member gives each client tag once.": len({tag.key for tag in tags}) < len(tags),
        f"A topology and client tags may take {_MAX_STATED_BYTES} bytes.": _is_too_large(request),
        "A streams group cannot read topics by pattern. Use group.protocol=classic.": any(
            each.source_topic_regex for each in parts
        ),
    }
    for message, found in faults.items():
        if found:
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    if request.topology:
        check_topology(request.topology)


def _is_too_large(request: wire.StreamsGroupHeartbeatRequest) -> bool:
    stated = filter(None, (request.topology, *(request.client_tags or ())))
    try:
        return sum(len(encode(each, 0, flexible=True)) for each in stated) > _MAX_STATED_BYTES
    except ValueError:  # Bad UTF-8 grows when it is read, and can outgrow a string.
        return True


def heartbeat(
    groups: Groups, turn: Turn, request: wire.StreamsGroupHeartbeatRequest, caller: Requester
) -> tuple[wire.StreamsGroupHeartbeatResponse, list[wire.TopicInfo]]:
    """Also returns the internal topics that have to be created."""
    member_id, epoch = request.member_id, request.member_epoch
    old = groups.groups.get(request.group_id)
    if epoch == JOIN_EPOCH and (old is None or (isinstance(old, ClassicGroup) and old.is_empty)):
        groups.create(turn, StreamsGroup, request.group_id)
    group = groups.get_as(StreamsGroup, request.group_id)
    if epoch < JOIN_EPOCH:
        return _leave(group, turn, request), []
    reported = None if request.active_tasks is None else copies_in(request)
    size = len(group.members)
    if epoch == JOIN_EPOCH:
        group.check_released(member_id, request.instance_id)
        topology = _agreed_topology(group, request.topology)
        member = group.admit(turn, member_id, request.instance_id)
    else:
        topology = _agreed_topology(group, None)
        member = group.find(member_id, request.instance_id)
        check_epoch(member.held, epoch, reported)
        _check_tasks(group, reported)

    before, endpoint = member.held.assigned.keys(), member.profile.user_endpoint
    member = group.update(turn, member, _updated(member.profile, request, caller), topology)
    if request.task_offsets is not None:
        member.offsets = _of_known_tasks(group, request.task_offsets)
    if request.task_end_offsets is not None:
        member.end_offsets = _of_known_tasks(group, request.task_end_offsets)
    group.step(turn, member, reported)
    _note_request_to_stop(group, request)

    response = wire.StreamsGroupHeartbeatResponse(
        member_id=member_id,
        member_epoch=member.held.epoch,
        heartbeat_interval_ms=_interval_ms(group, turn, member),
        task_offset_interval_ms=_TASK_OFFSET_INTERVAL_MS,
        acceptable_recovery_lag=_ACCEPTABLE_RECOVERY_LAG,
        status=_statuses(group, turn, member, topology),
    )
    if epoch == JOIN_EPOCH and request.instance_id is not None and size == len(group.members) == 1:
        # A lone static member has restarted. The group never empties, so without this every
        # later restart would be told to stop too. As on Kafka, this one still is.
        group.stopped_by = None
    assigned = member.held.assigned.keys()
    has_changed = assigned != before
    # After any failure a client lists its tasks. It may have missed the response that changed them.
    is_mistaken = reported is not None and reported != assigned
    if epoch == JOIN_EPOCH or has_changed or is_mistaken:
        response.active_tasks = task_ids(assigned, ACTIVE)
        response.standby_tasks = task_ids(assigned, STANDBY)
        response.warmup_tasks = []
    if member.profile.user_endpoint != endpoint or (has_changed and endpoint):
        member.knows_endpoints = False
        group.endpoints_epoch += group is old  # In a new group there is nobody else to tell.
    response.endpoint_information_epoch = group.endpoints_epoch
    if request.endpoint_information_epoch != group.endpoints_epoch or not member.knows_endpoints:
        response.partitions_by_user_endpoint = _endpoints(group)
        member.knows_endpoints = True
    return response, group.plan.missing


def _leave(
    group: StreamsGroup, turn: Turn, request: wire.StreamsGroupHeartbeatRequest
) -> wire.StreamsGroupHeartbeatResponse:
    _note_request_to_stop(group, request)  # It counts even if the member's session has run out.
    member = group.find(request.member_id, request.instance_id)
    group.withdraw(turn, member, request.member_epoch)
    return wire.StreamsGroupHeartbeatResponse(
        member_id=member.id, member_epoch=request.member_epoch
    )


def _note_request_to_stop(group: StreamsGroup, request: wire.StreamsGroupHeartbeatRequest) -> None:
    if request.shutdown_application and group.members:
        group.stopped_by = group.stopped_by or request.member_id


def _agreed_topology(group: StreamsGroup, offered: wire.Topology | None) -> wire.Topology:
    """The first member's topology is the group's for as long as the group exists."""
    if offered is None:
        return group.topology or wire.Topology()
    parts = sorted(offered.subtopologies, key=lambda each: each.subtopology_id)
    offered = replace(offered, subtopologies=parts)
    agreed = group.topology or offered
    if offered.epoch >= agreed.epoch and offered != agreed:
        raise KafkaError(
            ErrorCode.INVALID_REQUEST,
            "The group has another topology, and that cannot be changed."
            " Use a new application.id, or stop the application and delete its group.",
        )
    return agreed


def _check_tasks(group: StreamsGroup, reported: Partitions | None) -> None:
    plan, tasks = group.latest_plan(), map(task_of, reported or ())
    if not plan.obstacle and not all(0 <= n < plan.task_counts.get(id, 0) for id, n in tasks):
        raise KafkaError(ErrorCode.INVALID_REQUEST, "The topology has no such task.")


def _of_known_tasks(group: StreamsGroup, offsets: list[wire.TaskOffset]) -> list[wire.TaskOffset]:
    """One for each task at most, which bounds what a member can make the broker remember."""
    counts = group.plan.task_counts
    known = (each for each in offsets if 0 <= each.partition < counts.get(each.subtopology_id, 0))
    return list({(each.subtopology_id, each.partition): each for each in known}.values())


def _updated(
    profile: Profile, request: wire.StreamsGroupHeartbeatRequest, caller: Requester
) -> Profile:
    """A heartbeat leaves out what has not changed."""
    tags, timeout = request.client_tags, request.rebalance_timeout_ms
    stated = {
        "instance_id": request.instance_id,
        "rack_id": request.rack_id,
        "rebalance_timeout_ms": None if timeout == -1 else timeout,
        "topology_epoch": request.topology.epoch if request.topology else None,
        "process_id": request.process_id,
        "client_tags": None if tags is None else sorted(tags, key=lambda tag: tag.key),
    }
    changes = {name: value for name, value in stated.items() if value is not None}
    # A join leaves nothing out, so a member that comes back without an endpoint has none.
    if request.user_endpoint or request.member_epoch == JOIN_EPOCH:
        profile = replace(profile, user_endpoint=request.user_endpoint)
    return replace(profile, client_id=caller.client_id, client_host=host_of(caller), **changes)


def _interval_ms(group: StreamsGroup, turn: Turn, member: Thread) -> int:
    longest, obstacle = group.settings.streams_heartbeat_interval_ms, group.plan.obstacle
    if obstacle and obstacle.status_code == StatusCode.MISSING_SOURCE_TOPICS:
        return longest  # A client measures its patience for those in heartbeat intervals.
    return group.member_interval_ms(turn.now, member, longest)


def _statuses(
    group: StreamsGroup, turn: Turn, member: Thread, topology: wire.Topology
) -> list[Status]:
    statuses = [replace(each) for each in (group.delay(turn.now), group.plan.obstacle) if each]
    if member.profile.topology_epoch < topology.epoch:
        detail = f"The group's topology has the epoch {topology.epoch}, and the member's is older."
        statuses.append(Status(status_code=StatusCode.STALE_TOPOLOGY, status_detail=detail))
    if group.stopped_by is not None:
        detail = f"The member {group.stopped_by:.200} asked for the whole application to stop."
        statuses.append(Status(status_code=StatusCode.SHUTDOWN_APPLICATION, status_detail=detail))
    return statuses


def _endpoints(group: StreamsGroup) -> list[wire.EndpointToPartitions]:
    """Where an application's queries find the state of each partition."""

    def served(member: Thread, role: bytes) -> list[wire.TopicPartition]:
        topics = group.partitions_of(member.held.assigned, role)
        return [wire.TopicPartition(topic=name, partitions=own) for name, own in topics.items()]

    return [
        wire.EndpointToPartitions(
            user_endpoint=member.profile.user_endpoint,
            active_partitions=served(member, ACTIVE),
            standby_partitions=served(member, STANDBY),
        )
        for member in group.members.values()
        if member.profile.user_endpoint
    ]
