"""Listing and describing the groups that coordinate through ZooKeeper, for Klamm's own tools."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.list_groups import ListedGroup, ListGroupsResponse
from ...cluster.zookeeper_groups import (
    ZOOKEEPER,
    ZOOKEEPER_GROUP,
    Member,
    Partition,
    ZooKeeperGroupRequest,
    ZooKeeperGroupResponse,
)
from ..access import OnGroup
from ..caller import Caller
from ..registry import handles
from .zookeeper_offsets import consumers_of


async def list_zookeeper_groups(caller: Caller) -> ListGroupsResponse:
    sees_all = caller.may_on_cluster(Operation.DESCRIBE)
    return ListGroupsResponse(
        groups=[
            ListedGroup(
                group_id=name,
                protocol_type=ZOOKEEPER,
                group_state="Active" if has_members else "Empty",
            )
            for name, has_members in (await consumers_of(caller).groups()).items()
            if sees_all or caller.may(Operation.DESCRIBE, ResourceType.GROUP, name)
        ]
    )


@handles(ZOOKEEPER_GROUP, needs=OnGroup(Operation.DESCRIBE))
async def describe(caller: Caller, request: ZooKeeperGroupRequest) -> ZooKeeperGroupResponse:
    if not caller.broker.settings.zookeeper_connect:
        raise KafkaError(ErrorCode.GROUP_ID_NOT_FOUND)

    def sees(topic: str) -> bool:
        return caller.may(Operation.DESCRIBE, ResourceType.TOPIC, topic)

    consumers, group = consumers_of(caller), request.group_id
    members = await consumers.members(group)
    owners = await consumers.owners(group)
    offsets = await consumers.all_offsets(group)
    existing = caller.broker.cluster.image.topics
    partitions = []
    for topic, index in sorted({*owners, *offsets}):
        if topic not in existing or not sees(topic):
            continue
        if (offset := offsets.get((topic, index), -1)) is None:
            message = f"In ZooKeeper, the offset of {group!r} for {topic}-{index} is not a number."
            raise KafkaError(ErrorCode.UNKNOWN_SERVER_ERROR, message)
        if index < len(existing[topic].partitions):  # An earlier topic may have had more.
            owner = owners.get((topic, index))
            partitions.append(Partition(topic=topic, index=index, owner=owner, offset=offset))
    return ZooKeeperGroupResponse(
        members=[
            Member(member_id=name, topics=list(filter(sees, topics)))
            for name, topics in members.items()
        ],
        partitions=partitions,
    )
