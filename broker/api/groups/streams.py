"""The calls of streams groups (KIP-1071)."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import streams_group_describe as described
from ....protocol.messages import streams_group_heartbeat as wire
from ....protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)
from ...controller.topics import check_topic_name
from ...coordinators.groups.group import named
from ...coordinators.groups.streams.describe import describe_streams
from ...coordinators.groups.streams.heartbeat import check_heartbeat, heartbeat
from ...coordinators.groups.streams.topology import invalid_topology, topics_in
from ...metadata.features import STREAMS_VERSION
from ...metadata.image import INTERNAL_TOPICS
from ..access import PER_ITEM, OnGroup
from ..admin.topics import create
from ..caller import Caller
from ..registry import handles
from ..repeats import Repeats

# Far less than a session. The next heartbeat tries again.
_CREATION_TIMEOUT_MS = 3000


@handles(wire.STREAMS_GROUP_HEARTBEAT, needs=OnGroup(Operation.READ))
async def streams_group_heartbeat(
    caller: Caller, request: wire.StreamsGroupHeartbeatRequest
) -> wire.StreamsGroupHeartbeatResponse:
    names = sorted(topics_in(request.topology.subtopologies if request.topology else ()))
    for name in names:
        _check_usable(name)
    for name in names:
        caller.check(Operation.DESCRIBE, ResourceType.TOPIC, name)
    check_heartbeat(request)
    caller.group_id = request.group_id
    response, missing = await caller.broker.groups.ask(request.group_id, heartbeat, request, caller)
    if missing and (failure := await _create(caller, missing)):
        for status in response.status or ():
            if status.status_code == wire.StatusCode.MISSING_INTERNAL_TOPICS:
                status.status_detail += f" {failure}"
    return response


def _check_usable(name: str) -> None:
    if name in INTERNAL_TOPICS:
        raise invalid_topology(f"A topology cannot use the broker's own topic {name}.")
    try:
        check_topic_name(name)
    except KafkaError as error:
        raise invalid_topology(f"The topology names a bad topic. {error.message}") from None


async def _create(caller: Caller, missing: list[wire.TopicInfo]) -> str | None:
    """With the caller's own rights. Returns why the first that failed did."""
    if not caller.may_on_cluster(Operation.CREATE):
        for topic in missing:  # As on Kafka, one denial stops them all.
            if not caller.may(Operation.CREATE, ResourceType.TOPIC, topic.name):
                return f"The application may not create the topic {topic.name}."
    topics = [
        CreatableTopic(
            name=each.name,
            num_partitions=each.partitions,
            replication_factor=each.replication_factor or -1,
            configs=[
                CreatableTopicConfig(name=it.key, value=it.value) for it in each.topic_configs
            ],
        )
        for each in missing
    ]
    request = CreateTopicsRequest(topics=topics, timeout_ms=_CREATION_TIMEOUT_MS)
    for each in (await create(caller, request)).topics:
        if each.error_code not in (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS):
            reason = each.error_message or each.error_code.name
            return f"{each.name} could not be created: {reason:.1000}"
    return None


@handles(described.STREAMS_GROUP_DESCRIBE, needs=PER_ITEM)
async def streams_group_describe(
    caller: Caller, request: described.StreamsGroupDescribeRequest
) -> described.StreamsGroupDescribeResponse:
    groups = []
    for group_id in filter(Repeats().is_answered, request.group_ids):
        try:
            group = await _describe(caller, request, group_id)
        except KafkaError as error:
            group = described.DescribedGroup(
                group_id=group_id, error_code=error.code, error_message=error.message
            )
        groups.append(group)
    return described.StreamsGroupDescribeResponse(groups=groups)


async def _describe(
    caller: Caller, request: described.StreamsGroupDescribeRequest, group_id: str
) -> described.DescribedGroup:
    caller.check_feature(STREAMS_VERSION)
    caller.check(Operation.DESCRIBE, ResourceType.GROUP, group_id)
    group = await caller.broker.groups.ask(named(group_id), describe_streams, group_id)
    for name in topics_in((group.topology and group.topology.subtopologies) or ()):
        caller.check(Operation.DESCRIBE, ResourceType.TOPIC, name)
    if request.include_authorized_operations:
        group.authorized_operations = caller.authorized_operations(ResourceType.GROUP, group_id)
    if request.include_topology_description:
        group.topology_description_status = described.NOT_STORED
    return group
