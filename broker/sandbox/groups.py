"""Shows groups of any kind as a test wants to see them, and makes them rebalance."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

from msgspec import Struct

from ...protocol.errors import ErrorCode, KafkaError, MalformedMessage
from ...protocol.messages.consumer_protocol import read_assignment
from ..coordinators.groups.assigned.group import AssignedGroup
from ..coordinators.groups.classic.group import ClassicGroup
from ..coordinators.groups.group import CONSUMER_PROTOCOL, Group
from ..coordinators.groups.partitions import NO_PARTITIONS
from ..coordinators.groups.share.group import ShareGroup
from ..coordinators.groups.state import Groups
from ..coordinators.groups.streams.group import StreamsGroup
from ..coordinators.groups.streams.tasks import ACTIVE
from ..coordinators.machine import Turn
from ..coordinators.shard import Shard
from ..metadata.image import Image
from ..monitoring.lag import NO_COORDINATOR, OFFSETS_TOPIC, Commits, Lag, progress_in, topics_read
from . import records, shares
from .view import RuntimeOf, View

TopicPartition = tuple[str, int]

GROUPS: RuntimeOf = attrgetter("groups")
STABLE, EMPTY = "Stable", "Empty"
_CAUSE = "a test asked for it"


class GroupInfo(Struct, frozen=True):
    """A partition is `(topic, index)`."""

    id: str
    #: "classic", "consumer" for KIP-848, "share" or "streams".
    type: str
    state: str
    #: The partitions of each member, by member id.
    members: dict[str, list[TopicPartition]]
    #: The committed offsets; of a share group, the start offsets.
    offsets: dict[TopicPartition, int]
    #: The records not yet committed or acknowledged, in each partition of the topics that it reads.
    lag: dict[TopicPartition, int]
    #: The partitions that `lag` leaves out, since they have no leader.
    unknown: list[TopicPartition] = []
    #: What else a reader of `lag` should know, in sentences.
    caveats: list[str] = []

    def __str__(self) -> str:
        behind = ", ".join(f"{topic}-{index} by {n}" for (topic, index), n in self.lag.items() if n)
        none = "has no known lag" if self.unknown else "has no lag"
        lag = f"lags in {behind}" if behind else none
        state = f"{self.id!r} ({self.type}) is {self.state}, has {len(self.members)} member(s)"
        return " ".join([f"{state}, {lag}{'.' if self.caveats else ''}", *self.caveats])


def group_ids(view: View) -> list[str]:
    return sorted({group_id for shard in view.shards(GROUPS) for group_id in shard.state.groups})


def find(view: View, group_id: str) -> tuple[Shard[Groups], Group]:
    for shard in view.shards(GROUPS):
        if group := shard.state.groups.get(group_id):
            return shard, group
    if view.lacks_leader(OFFSETS_TOPIC):
        text = f"The group {group_id!r} was not found. {NO_COORDINATOR}"
    elif view.elsewhere():
        text = f"The broker of this process coordinates no group {group_id!r}. Another may."
    else:
        text = f"There is no group {group_id!r}."
    raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND, text)


def describe(view: View, group_id: str, topics: Collection[str] = ()) -> GroupInfo:
    """With `topics`, the lag is theirs."""
    shard, group = find(view, group_id)
    members = dict(assignments(group, view.image))
    committed = shard.state.offsets.of(group_id)
    offsets = {(key.topic, key.partition): value.offset for key, value in committed.items()}
    shared = shares.progress(view, group) if isinstance(group, ShareGroup) else {}
    offsets |= {partition: snapshot.start_offset for partition, snapshot in shared.items()}
    read = topics_read(offsets, chain(*members.values()))
    names = topics or [name for name in read if name in view.image.topics]
    sizes = {name: len(view.topic(name).partitions) for name in names}
    leaders = {}
    for topic, size in sizes.items():
        for index in range(size):
            with suppress(KafkaError):
                leaders[topic, index] = view.leader(topic, index)
    starts = {key: leader.log.start_offset for key, leader in leaders.items()}
    ends = {key: leader.high_watermark for key, leader in leaders.items()}
    progress = progress_in(sizes, Commits(offsets), {}, starts, ends)
    lag, unknown = {}, []
    for each in progress:
        key = each.topic, each.partition
        if each.lag is None:
            unknown.append(key)
        # A test waits for no lag, so markers and finished records, which have offsets, come off.
        elif key in shared:
            lag[key] = each.lag = shares.lag(leaders[key], shared[key])
        else:
            lag[key] = each.lag = records.count(leaders[key], each.committed_offset or 0)
    caveats = Lag.of(progress).caveats()
    if held := sum(each.high_watermark - each.last_stable_offset for each in leaders.values()):
        caveats.append(
            f"The lag leaves out {held:,} offset(s) that an open transaction holds back."
        )
    return GroupInfo(group_id, group.type, group.state, members, offsets, lag, unknown, caveats)


def phase(group: Group) -> str:
    """Its state. Kafka calls a share group stable even while its members catch up."""
    return "Reconciling" if isinstance(group, ShareGroup) and not group.is_settled else group.state


def unstarted(view: View, group: Group) -> list[TopicPartition]:
    """Where a share group has yet to fetch, and so would miss a record that is produced now."""
    if not isinstance(group, ShareGroup):
        return []
    assigned = {each for _, partitions in assignments(group, view.image) for each in partitions}
    return sorted(assigned - shares.progress(view, group).keys())


def assignments(group: Group, image: Image) -> Iterator[tuple[str, list[TopicPartition]]]:
    if isinstance(group, StreamsGroup):
        for member_id, thread in group.members.items():
            read = group.partitions_of(group.target(thread), ACTIVE)
            yield member_id, sorted((name, index) for name in read for index in read[name])
    elif isinstance(group, AssignedGroup):
        for member_id, member in group.members.items():
            topics = ((image.topics_by_id.get(id), index) for id, index in group.target(member))
            yield member_id, sorted((topic.name, index) for topic, index in topics if topic)
    elif isinstance(group, ClassicGroup):
        for member_id, member in group.members.by_id.items():
            is_consumer = group.protocol_type == CONSUMER_PROTOCOL
            yield member_id, _partitions_in(member.assignment) if is_consumer else []


def _partitions_in(assignment: bytes) -> list[TopicPartition]:
    try:
        topics = read_assignment(assignment).assigned_partitions
    except MalformedMessage:  # It has none yet.
        return []
    return sorted((each.topic, index) for each in topics for index in each.partitions)


def revoke_all(state: Groups, turn: Turn, group_id: str) -> None:
    """Make every member give up its partitions. A classic group then goes on by itself."""
    group = state.get(group_id)
    if group.is_empty:
        raise KafkaError(ErrorCode.INVALID_REQUEST, f"The group {group_id!r} has no members.")
    if isinstance(group, ClassicGroup):
        group.rebalance(turn, _CAUSE)
    elif isinstance(group, AssignedGroup):
        # A new epoch alone would move no partition, and no member would notice.
        group.update_target(turn)
        nothing = [group.target_entry(member_id, NO_PARTITIONS) for member_id in group.members]
        entries = [*nothing, group.target_epoch_entry(group.epoch + 1, turn.now)]
        group.advance_epoch(turn, _CAUSE, entries)


def assign_again(state: Groups, turn: Turn, group_id: str) -> None:
    group: Any = state.get(group_id)
    if isinstance(group, AssignedGroup) and not group.is_empty:
        group.advance_epoch(turn, _CAUSE)
