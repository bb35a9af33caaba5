"""Describing and changing groups of every type: classic, consumer, share and streams."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct

from ...protocol.errors import ErrorCode, KafkaError, MalformedMessage
from ...protocol.messages import alter_share_group_offsets as alter_shares
from ...protocol.messages import describe_share_group_offsets as share_offsets
from ...protocol.messages.consumer_group_describe import (
    CONSUMER_GROUP_DESCRIBE,
    ConsumerGroupDescribeRequest,
)
from ...protocol.messages.consumer_protocol import read_assignment, read_subscription
from ...protocol.messages.delete_groups import DELETE_GROUPS, DeleteGroupsRequest
from ...protocol.messages.describe_groups import DESCRIBE_GROUPS, DescribeGroupsRequest
from ...protocol.messages.list_groups import LIST_GROUPS, ListGroupsRequest
from ...protocol.messages.offset_commit import (
    OFFSET_COMMIT,
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from ...protocol.messages.offset_fetch import OFFSET_FETCH, OffsetFetchRequest
from ...protocol.messages.share_group_describe import (
    SHARE_GROUP_DESCRIBE,
    ShareGroupDescribeRequest,
)
from ...protocol.messages.streams_group_describe import (
    STREAMS_GROUP_DESCRIBE,
    StreamsGroupDescribeRequest,
)
from ...protocol.messages.streams_group_heartbeat import inputs_of, partitions_read
from ..cluster.zookeeper_groups import ZOOKEEPER
from ..monitoring.lag import (
    NO_COORDINATOR,
    OFFSETS_TOPIC,
    Commits,
    Key,
    PartitionProgress,
    progress_in,
    topics_read,
)
from . import zookeeper_groups
from .client import ClusterClient, CommandError, check
from .offsets import EARLIEST, LATEST, Position, list_offsets, resolve

#: As a position's time in `reset_offsets`: where the group is now.
COMMITTED = -100

_NO_MEMBER = ("", -1)


class GroupSummary(Struct):
    name: str
    type: str
    state: str


class MemberSummary(Struct):
    member_id: str
    client_id: str
    host: str
    partitions: dict[str, list[int]]
    #: The topics that it asks for by name, whether or not they exist.
    subscribed: list[str] = []


class GroupDetail(GroupSummary):
    members: list[MemberSummary]
    offsets: list[PartitionProgress]


class Move(Struct):
    topic: str
    partition: int
    old_offset: int | None
    new_offset: int


async def list_groups(client: ClusterClient) -> list[GroupSummary]:
    async def attempt() -> list[GroupSummary]:
        groups = {}
        for node in await client.broker_ids():
            listed = await client.request(node, LIST_GROUPS, ListGroupsRequest())
            check(listed)
            for each in listed.groups:
                kind = each.group_type.lower() or "classic"
                groups[each.group_id] = GroupSummary(each.group_id, kind, each.group_state)
        return [groups[name] for name in sorted(groups)]

    return await client.retry(attempt)


async def list_zookeeper_groups(
    client: ClusterClient, others: Sequence[GroupSummary] = ()
) -> list[GroupSummary]:
    """Those that coordinate through ZooKeeper, and whose names none of the `others` has."""
    taken = {group.name for group in others}
    states = await zookeeper_groups.states(client)
    return [GroupSummary(name, ZOOKEEPER, states[name]) for name in sorted(states.keys() - taken)]


async def find_group(client: ClusterClient, name: str) -> GroupSummary | None:
    return next((group for group in await list_groups(client) if group.name == name), None)


async def describe_group(client: ClusterClient, name: str) -> GroupDetail:
    group = await find_group(client, name)
    if group is None and not await client.lacks_leader(OFFSETS_TOPIC):
        in_zookeeper = await client.retry(lambda: list_zookeeper_groups(client))
        group = next((each for each in in_zookeeper if each.name == name), None)
    if group is None:
        if await client.lacks_leader(OFFSETS_TOPIC):
            raise CommandError(f"The group {name!r} was not found. {NO_COORDINATOR}")
        raise CommandError(f"There is no group {name!r}. `klamm groups list` names all.")
    members = await members_of(client, group)
    commits = await commits_of(client, group)
    sizes: dict[str, int] = {}
    starts: dict[Key, int] = {}
    ends: dict[Key, int] = {}
    for topic in (await client.metadata(topics_read(commits.offsets, _owners(members)))).topics:
        sizes[topic_name := topic.name or ""] = len(topic.partitions)
        if led := [each.partition_index for each in topic.partitions if each.leader_id >= 0]:
            for offsets_by_key, time in ((starts, EARLIEST), (ends, LATEST)):
                found = await list_offsets(client, topic_name, led, time)
                offsets_by_key |= {(topic_name, index): at for index, at in found.items()}
    return detail_of(group, members, commits, sizes, starts, ends)


def _owners(members: list[MemberSummary]) -> dict[Key, str]:
    return {
        (topic, index): member.client_id
        for member in members
        for topic, indexes in member.partitions.items()
        for index in indexes
    }


def detail_of(
    group: GroupSummary,
    members: list[MemberSummary],
    commits: Commits,
    sizes: Mapping[str, int],
    starts: Mapping[Key, int],
    ends: Mapping[Key, int],
) -> GroupDetail:
    """`sizes` says how many partitions each topic has."""
    owners = _owners(members)
    read = {topic: sizes.get(topic, 0) for topic in topics_read(commits.offsets, owners)}
    offsets = progress_in(read, commits, owners, starts, ends)
    return GroupDetail(group.name, group.type, group.state, members, offsets)


async def members_of(client: ClusterClient, group: GroupSummary) -> list[MemberSummary]:
    find = _members_in_zookeeper if group.type == ZOOKEEPER else _members
    return await client.retry(lambda: find(client, group))


async def _members_in_zookeeper(client: ClusterClient, group: GroupSummary) -> list[MemberSummary]:
    """ZooKeeper has neither their client ids nor their addresses."""
    described = await zookeeper_groups.describe(client, group.name)
    members = {
        each.member_id: MemberSummary(each.member_id, each.member_id, "", {}, each.topics)
        for each in described.members
    }
    for each in described.partitions:
        if each.owner in members:
            members[each.owner].partitions.setdefault(each.topic, []).append(each.index)
    return list(members.values())


async def assignor_of(client: ClusterClient, group: GroupSummary) -> str | None:
    if group.type == ZOOKEEPER:
        return None
    described = await client.retry(lambda: _description(client, group))
    return (described.protocol_data if group.type == "classic" else described.assignor_name) or None


async def _description(client: ClusterClient, group: GroupSummary) -> Any:
    node, names = await client.coordinator(group.name), [group.name]
    response: Any
    if group.type == "consumer":
        request = ConsumerGroupDescribeRequest(group_ids=names)
        response = await client.request(node, CONSUMER_GROUP_DESCRIBE, request)
    elif group.type == "share":
        shared = ShareGroupDescribeRequest(group_ids=names)
        response = await client.request(node, SHARE_GROUP_DESCRIBE, shared)
    elif group.type == "streams":
        streams = StreamsGroupDescribeRequest(group_ids=names)
        response = await client.request(node, STREAMS_GROUP_DESCRIBE, streams)
    else:
        response = await client.request(node, DESCRIBE_GROUPS, DescribeGroupsRequest(groups=names))
    (described,) = response.groups
    check(described)
    return described


async def _members(client: ClusterClient, group: GroupSummary) -> list[MemberSummary]:
    described = await _description(client, group)
    parts, sizes = await _topology_of(client, described) if group.type == "streams" else ({}, {})
    members = []
    for each in described.members:
        owned, subscribed = {}, []
        if group.type in ("consumer", "share"):
            owned = {it.topic_name: it.partitions for it in each.assignment.topic_partitions}
            subscribed = each.subscribed_topic_names
        elif group.type == "streams":
            owned = partitions_read(each.assignment.active_tasks, parts, sizes)
            subscribed = list(sizes)
        elif described.protocol_type == "consumer":
            with suppress(MalformedMessage):  # Clients may store any bytes, or none.
                subscribed = read_subscription(each.member_metadata).topics
            with suppress(MalformedMessage):
                assigned = read_assignment(each.member_assignment).assigned_partitions
                owned = {it.topic: it.partitions for it in assigned}
        host = each.client_host.lstrip("/")
        members.append(
            MemberSummary(each.member_id, each.client_id, host, owned, sorted(subscribed))
        )
    return sorted(members, key=lambda member: member.member_id)


async def _topology_of(
    client: ClusterClient, described: Any
) -> tuple[dict[str, Any], dict[str, int]]:
    """A streams group's subtopologies by id, and the sizes of the topics that they read."""
    parts = (described.topology and described.topology.subtopologies) or []
    found = await client.metadata(sorted({name for each in parts for name in inputs_of(each)}))
    sizes = {topic.name or "": len(topic.partitions) for topic in found.topics}
    return {each.subtopology_id: each for each in parts}, sizes


async def committed_offsets(client: ClusterClient, group: GroupSummary) -> dict[Key, int]:
    """For a share group, the offsets below which everything is done."""
    return (await commits_of(client, group)).offsets


async def commits_of(client: ClusterClient, group: GroupSummary) -> Commits:
    share_lags: dict[Key, int] = {}

    async def of_consumers() -> dict[Key, int]:
        request = OffsetFetchRequest(group_id=group.name, topics=None)
        found = await client.request(await client.coordinator(group.name), OFFSET_FETCH, request, 7)
        check(found)
        return {
            (topic.name, each.partition_index): each.committed_offset
            for topic in found.topics
            for each in topic.partitions
        }

    async def of_sharers() -> dict[Key, int]:
        wanted = share_offsets.DescribeShareGroupOffsetsRequestGroup(
            group_id=group.name, topics=None
        )
        response = await client.request(
            await client.coordinator(group.name),
            share_offsets.DESCRIBE_SHARE_GROUP_OFFSETS,
            share_offsets.DescribeShareGroupOffsetsRequest(groups=[wanted]),
        )
        check(response.groups[0])
        found = {
            (topic.topic_name, each.partition_index): each
            for topic in response.groups[0].topics
            for each in topic.partitions
        }
        share_lags.update((key, each.lag) for key, each in found.items() if each.lag >= 0)
        return {key: each.start_offset for key, each in found.items()}

    async def in_zookeeper() -> dict[Key, int]:
        described = await zookeeper_groups.describe(client, group.name)
        return {(each.topic, each.index): each.offset for each in described.partitions}

    ask = {"share": of_sharers, ZOOKEEPER: in_zookeeper}.get(group.type, of_consumers)
    offsets = await client.retry(ask)
    return Commits({key: offset for key, offset in offsets.items() if offset >= 0}, share_lags)


async def reset_offsets(
    client: ClusterClient,
    group: str,
    position: Position,
    topics: Sequence[str],
    indexes: Sequence[int] = (),
    dry_run: bool = False,
) -> list[Move]:
    """With no topics, of all that it has offsets in. With no indexes, of all their partitions."""
    found = await find_group(client, group)
    if found is None:
        await zookeeper_groups.refuse_change(client, group)
    old = await committed_offsets(client, found) if found else {}
    if not topics and not old:
        raise CommandError(f"There is no group {group!r} with offsets. To make one, give --topic.")
    planned = {}
    for topic in topics or sorted({name for name, _ in old}):
        wanted = await client.partitions(topic, indexes)
        if position.time != COMMITTED:
            planned[topic] = await resolve(client, topic, wanted, position)
            continue
        planned[topic] = {}
        for index in wanted:
            if (topic, index) not in old:
                raise CommandError(f"{group!r} has no offset in {topic}-{index} to move from.")
            shifted = Position(offset=old[topic, index], shift=position.shift)
            planned[topic] |= await resolve(client, topic, [index], shifted)
    moves = []
    for topic, offsets in planned.items():
        if not dry_run:
            await _store_for(found)(client, group, topic, offsets)
        moves += [Move(topic, i, old.get((topic, i)), new) for i, new in offsets.items()]
    return moves


async def move_offsets(
    client: ClusterClient, group: str, topic: str, offsets: Mapping[int, int]
) -> None:
    """Carries out what a dry run of `reset_offsets` has planned."""
    await _store_for(await find_group(client, group))(client, group, topic, offsets)


def _store_for(group: GroupSummary | None) -> Callable[..., Awaitable[None]]:
    return move_share_offsets if group and group.type == "share" else commit_offsets


async def commit_offsets(
    client: ClusterClient,
    group: str,
    topic: str,
    offsets: Mapping[int, int],
    member: tuple[str, int] = _NO_MEMBER,
) -> None:
    """`member` is the id and the generation of one who is in the group."""
    partitions = [
        OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)
        for index, offset in offsets.items()
    ]
    request = OffsetCommitRequest(
        group_id=group,
        member_id=member[0],
        generation_id_or_member_epoch=member[1],
        topics=[OffsetCommitRequestTopic(name=topic, partitions=partitions)],
    )

    async def attempt() -> None:
        response = await client.request(await client.coordinator(group), OFFSET_COMMIT, request, 9)
        for result in response.topics[0].partitions:
            if result.error_code is ErrorCode.UNKNOWN_MEMBER_ID and member == _NO_MEMBER:
                raise _in_use(group)
            check(result)

    await client.retry(attempt)


async def move_share_offsets(
    client: ClusterClient, group: str, topic: str, offsets: Mapping[int, int]
) -> None:
    partitions = [
        alter_shares.AlterShareGroupOffsetsRequestPartition(partition_index=i, start_offset=offset)
        for i, offset in offsets.items()
    ]
    moved = alter_shares.AlterShareGroupOffsetsRequestTopic(topic_name=topic, partitions=partitions)
    request = alter_shares.AlterShareGroupOffsetsRequest(group_id=group, topics=[moved])

    async def attempt() -> None:
        node = await client.coordinator(group)
        response = await client.request(node, alter_shares.ALTER_SHARE_GROUP_OFFSETS, request)
        if response.error_code is ErrorCode.NON_EMPTY_GROUP:
            raise _in_use(group)
        check(response)
        for result in response.responses[0].partitions:
            check(result)

    await client.retry(attempt)


async def delete_group(client: ClusterClient, group: str) -> None:
    async def attempt() -> None:
        request = DeleteGroupsRequest(groups_names=[group])
        response = await client.request(await client.coordinator(group), DELETE_GROUPS, request)
        check(response.results[0])

    try:
        await client.retry(attempt)
    except KafkaError as error:
        if error.code is ErrorCode.NON_EMPTY_GROUP:
            raise _in_use(group) from None
        if error.code is ErrorCode.GROUP_ID_NOT_FOUND:
            await zookeeper_groups.refuse_change(client, group)
            raise CommandError(f"There is no group {group!r}.") from None
        raise


def _in_use(group: str) -> CommandError:
    return CommandError(f"The group {group!r} has members. Stop its consumers first.")
