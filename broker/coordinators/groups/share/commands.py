"""The group coordinator's commands on share groups."""

from collections.abc import Collection, Iterable, Mapping

from .....protocol.errors import ErrorCode, KafkaError
from .....protocol.messages import share_group_heartbeat as wire
from ...machine import Turn
from ..assigned.group import JOIN_EPOCH, LEAVE_EPOCH, check_subscription
from ..group import Requester, host_of
from ..partitions import IdPartition
from ..state import Groups
from .group import ShareGroup
from .records import Profile


def check_heartbeat(request: wire.ShareGroupHeartbeatRequest) -> None:
    """Refuse a request that is wrong whatever the state of its group."""
    faults = {
        "MemberId can't be empty.": not request.member_id.strip(),
        "GroupId can't be empty.": not request.group_id.strip(),
        "RackId can't be empty.": request.rack_id is not None and not request.rack_id.strip(),
        "SubscribedTopicNames must be set in first request.": (
            request.member_epoch == JOIN_EPOCH and not request.subscribed_topic_names
        ),
        "MemberEpoch is invalid.": request.member_epoch < LEAVE_EPOCH,
    }
    for message, found in faults.items():
        if found:
            raise KafkaError(ErrorCode.INVALID_REQUEST, message)
    check_subscription(request.subscribed_topic_names)


def _get_or_create(groups: Groups, turn: Turn, group_id: str) -> ShareGroup:
    if group_id in groups.groups:
        return groups.get_as(ShareGroup, group_id)
    return groups.create(turn, ShareGroup, group_id)


def heartbeat(
    groups: Groups, turn: Turn, request: wire.ShareGroupHeartbeatRequest, caller: Requester
) -> tuple[wire.ShareGroupHeartbeatResponse, list[IdPartition]]:
    """Also returns those of the member's partitions that may have no stored state yet."""
    member_id, epoch, names = (
        request.member_id,
        request.member_epoch,
        request.subscribed_topic_names,
    )
    response = wire.ShareGroupHeartbeatResponse(member_id=member_id, member_epoch=epoch)
    if epoch == JOIN_EPOCH:
        group = _get_or_create(groups, turn, request.group_id)
        old = group.members[member_id].profile if member_id in group.members else Profile()
    else:
        group = groups.get_as(ShareGroup, request.group_id)
        member = group.member(member_id)
        if epoch == LEAVE_EPOCH:
            group.remove(turn, [member_id], f"{member_id} left")
            return response, []
        # With the previous epoch, the member has missed a response.
        if epoch not in (member.current.member_epoch, member.current.previous_member_epoch):
            raise KafkaError(
                ErrorCode.FENCED_MEMBER_EPOCH,
                f"The member's epoch is {epoch}, and the coordinator knows it as"
                f" {member.current.member_epoch}. It must join again.",
            )
        old = member.profile
    profile = Profile(
        rack_id=request.rack_id or old.rack_id,
        client_id=caller.client_id,
        client_host=host_of(caller),
        subscribed_topic_names=old.subscribed_topic_names if names is None else sorted(set(names)),
    )
    member = group.update(turn, member_id, profile)
    before = member.current.assigned_partitions
    group.step(turn, member)
    wanted = group.wanted(member)
    if epoch == JOIN_EPOCH:  # A deletion that timed out may have landed since.
        group.ready -= wanted
    unready = sorted(wanted - group.ready)
    if not group.stateful.issuperset(unready):
        group.set_stateful(turn, group.stateful.union(unready, *group.targets.values()))
    if unready:
        group.changed_at = turn.now  # Shortens the heartbeat interval.
    response.member_epoch = member.current.member_epoch
    response.heartbeat_interval_ms = group.heartbeat_interval_ms(
        turn.now, group.settings.share_heartbeat_interval_ms
    )
    if names is not None or member.current.assigned_partitions != before:
        response.assignment = wire.Assignment(
            topic_partitions=[
                wire.TopicPartitions(topic_id=topic.topic_id, partitions=topic.partitions)
                for topic in member.current.assigned_partitions
            ]
        )
    return response, unready


# Stored state


def mark_ready(groups: Groups, turn: Turn, group_id: str, ready: Iterable[IdPartition]) -> None:
    group = groups.get_as(ShareGroup, group_id)
    group.ready.update(group.stateful.intersection(ready))


def begin_reset(
    groups: Groups, turn: Turn, group_id: str, partitions: Collection[IdPartition]
) -> int:
    """Returns a state epoch above any that the group has used."""
    group = _check_empty(_get_or_create(groups, turn, group_id))
    group.advance_epoch(
        turn, "its offsets were set", [group.target_epoch_entry(group.epoch + 1, turn.now)]
    )
    group.note_settled(turn.now)
    group.set_stateful(turn, group.stateful.union(partitions))
    return group.epoch


def begin_erasure(groups: Groups, turn: Turn, group_id: str) -> list[IdPartition]:
    """The partitions that an empty group may have state for."""
    return sorted(_check_empty(groups.get_as(ShareGroup, group_id)).stateful)


def mark_erased(
    groups: Groups, turn: Turn, group_id: str, erased: Mapping[IdPartition, bool]
) -> None:
    """`erased` tells, for each partition that was tried, whether its state is surely gone."""
    group = groups.get_as(ShareGroup, group_id)
    group.ready.difference_update(erased)
    group.set_stateful(turn, [each for each in group.stateful if not erased.get(each)])


def _check_empty(group: ShareGroup) -> ShareGroup:
    if not group.is_empty:
        raise KafkaError(ErrorCode.NON_EMPTY_GROUP, "The group is not empty.")
    return group
