"""Describing, setting and deleting the start offsets of share groups."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import alter_share_group_offsets as alter
from ....protocol.messages import delete_share_group_offsets as delete
from ....protocol.messages import describe_share_group_offsets as describe
from ....protocol.messages.read_share_group_state_summary import PartitionData
from ....protocol.types import NO_UUID
from ...coordinators.groups.group import named
from ...coordinators.groups.partitions import IdPartition, by_topic
from ...coordinators.groups.share import commands
from ...coordinators.groups.state import Groups
from ...coordinators.machine import Turn
from ...coordinators.shares.coordinator import SUMMARIZE
from ...coordinators.shares.records import NO_OFFSET
from ...metadata.features import SHARE_VERSION
from ..access import PER_ITEM, OnGroup
from ..caller import Caller
from ..registry import handles

_DescribedTopic = describe.DescribeShareGroupOffsetsResponseTopic
_DescribedPartition = describe.DescribeShareGroupOffsetsResponsePartition


@handles(describe.DESCRIBE_SHARE_GROUP_OFFSETS, needs=PER_ITEM)
async def describe_share_group_offsets(
    caller: Caller, request: describe.DescribeShareGroupOffsetsRequest
) -> describe.DescribeShareGroupOffsetsResponse:
    groups = []
    for asked in request.groups:
        group = describe.DescribeShareGroupOffsetsResponseGroup(group_id=asked.group_id)
        try:
            caller.check_feature(SHARE_VERSION)
            caller.check(Operation.DESCRIBE, ResourceType.GROUP, asked.group_id)
            if asked.topics is None:
                wanted = await _stateful_topics(caller, asked.group_id)
            else:
                named(asked.group_id)
                wanted = [(topic.topic_name, topic.partitions) for topic in asked.topics]
            group.topics = await _describe(caller, asked.group_id, wanted)
        except KafkaError as error:
            group.error_code, group.error_message = error.code, error.message
        groups.append(group)
    return describe.DescribeShareGroupOffsetsResponse(groups=groups)


async def _stateful_topics(caller: Caller, group_id: str) -> list[tuple[str, list[int]]]:
    partitions = await caller.broker.groups.ask(group_id, Groups.shared_partitions, group_id)
    return [
        (topic.name, indexes)
        for topic_id, indexes in by_topic(partitions).items()
        if (topic := caller.broker.cluster.image.topics_by_id.get(topic_id))
        and caller.may(Operation.DESCRIBE, ResourceType.TOPIC, topic.name)
    ]


async def _describe(
    caller: Caller, group_id: str, wanted: list[tuple[str, list[int]]]
) -> list[_DescribedTopic]:
    topics = []
    known: list[tuple[str, IdPartition, _DescribedPartition]] = []
    for name, indexes in wanted:
        allowed = caller.may(Operation.DESCRIBE, ResourceType.TOPIC, name)
        topic = caller.broker.cluster.image.topics.get(name) if allowed else None
        code = ErrorCode.NONE if allowed else ErrorCode.TOPIC_AUTHORIZATION_FAILED
        partitions = [
            _DescribedPartition(partition_index=index, start_offset=NO_OFFSET, error_code=code)
            for index in (dict.fromkeys(indexes) if topic else indexes)
        ]
        topic_id = topic.id if topic else NO_UUID
        topics.append(_DescribedTopic(topic_name=name, topic_id=topic_id, partitions=partitions))
        if topic:
            if min(indexes, default=-1) < 0:
                raise KafkaError(
                    ErrorCode.INVALID_REQUEST, "A topic has no partitions, or a negative one."
                )
            known += [(name, (topic_id, each.partition_index), each) for each in partitions]

    shares = caller.broker.shares()
    items = {key: PartitionData(partition=key[1]) for _, key, _ in known}
    summaries = await shares.store.ask(SUMMARIZE, group_id, items)
    started = []
    for name, key, described in known:
        code = summaries[key].error_code
        if code == ErrorCode.COORDINATOR_NOT_AVAILABLE:  # "No offset" would be a wrong answer.
            raise KafkaError(code, summaries[key].error_message)
        if not code and summaries[key].start_offset != NO_OFFSET:
            started.append(((name, key[1]), summaries[key], described))
    ends = await shares.latest_offsets(dict.fromkeys(place for place, _, _ in started))
    for place, summary, described in started:
        end = ends[place]
        described.start_offset, described.leader_epoch = summary.start_offset, summary.leader_epoch
        if isinstance(end, ErrorCode):
            described.error_code = end
        else:
            described.lag = end - summary.start_offset - summary.delivery_complete_count
    return topics


def _has_group(groups: Groups, turn: Turn, group_id: str) -> bool:
    return group_id in groups.groups


@handles(alter.ALTER_SHARE_GROUP_OFFSETS, needs=OnGroup(Operation.READ))
async def alter_share_group_offsets(
    caller: Caller, request: alter.AlterShareGroupOffsetsRequest
) -> alter.AlterShareGroupOffsetsResponse:
    group_id = named(request.group_id)
    response = alter.AlterShareGroupOffsetsResponse()
    offsets: dict[IdPartition, int] = {}
    accepted = []
    for asked in request.topics:
        answer = alter.AlterShareGroupOffsetsResponseTopic(topic_name=asked.topic_name)
        known = caller.broker.cluster.image.topics.get(asked.topic_name)
        if known and caller.may(Operation.READ, ResourceType.TOPIC, known.name):
            answer.topic_id = known.id
        elif not asked.partitions:  # There is no partition to put the error on.
            continue
        response.responses.append(answer)
        for item in asked.partitions:
            index = item.partition_index
            result = alter.AlterShareGroupOffsetsResponsePartition(partition_index=index)
            answer.partitions.append(result)
            try:
                caller.check(Operation.READ, ResourceType.TOPIC, asked.topic_name)
                topic = caller.broker.cluster.image.topic(asked.topic_name)
                if not 0 <= index < len(topic.partitions):
                    raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
            except KafkaError as error:
                result.error_code, result.error_message = error.code, error.message
            else:
                offsets[topic.id, index] = item.start_offset
                accepted.append(((topic.id, index), result))
    if all(answer.topic_id == NO_UUID for answer in response.responses):
        exists = await caller.broker.groups.ask(group_id, _has_group, group_id)
        if not exists:  # As in Kafka, naming no known topic does not create the group.
            return response
    epoch = await caller.broker.groups.ask(group_id, commands.begin_reset, group_id, offsets)
    outcomes = await caller.broker.shares().initialize(group_id, offsets, epoch)
    for key, result in accepted:
        outcome = outcomes[key]
        result.error_code, result.error_message = outcome.error_code, outcome.error_message
    return response


@handles(delete.DELETE_SHARE_GROUP_OFFSETS, needs=OnGroup(Operation.DELETE))
async def delete_share_group_offsets(
    caller: Caller, request: delete.DeleteShareGroupOffsetsRequest
) -> delete.DeleteShareGroupOffsetsResponse:
    group_id = named(request.group_id)
    stateful = await caller.broker.groups.ask(group_id, commands.begin_erasure, group_id)
    indexes = by_topic(stateful)
    results = []
    for name in dict.fromkeys(topic.topic_name for topic in request.topics):
        result = delete.DeleteShareGroupOffsetsResponseTopic(topic_name=name)
        try:
            caller.check(Operation.READ, ResourceType.TOPIC, name)
            topic_id = caller.broker.cluster.image.topic(name).id
            if topic_id not in indexes:
                raise KafkaError(
                    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
                    "There is no offset information to delete.",
                )
            result.topic_id = topic_id
            partitions = [(topic_id, index) for index in indexes[topic_id]]
            await caller.broker.shares().erase(group_id, partitions)
        except KafkaError as error:
            result.error_code, result.error_message = error.code, error.message
        results.append(result)
    return delete.DeleteShareGroupOffsetsResponse(responses=results)
