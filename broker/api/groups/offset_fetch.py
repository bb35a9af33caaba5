"""OffsetFetch. Versions before 8 ask about one group, and are answered as a batch of one."""

from msgspec.structs import asdict

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.offset_fetch import (
    OFFSET_FETCH,
    OffsetFetchRequest,
    OffsetFetchRequestGroup,
    OffsetFetchRequestTopics,
    OffsetFetchResponse,
    OffsetFetchResponseGroup,
    OffsetFetchResponsePartition,
    OffsetFetchResponsePartitions,
    OffsetFetchResponseTopic,
    OffsetFetchResponseTopics,
)
from ...coordinators.groups.records import OffsetCommitKey, OffsetCommitValue
from ...coordinators.groups.state import Fetched, Groups
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import Hangup, handles
from ..repeats import Repeats


@handles(OFFSET_FETCH, needs=PER_ITEM)
async def offset_fetch(caller: Caller, request: OffsetFetchRequest) -> OffsetFetchResponse:
    if caller.version == 0 and caller.broker.settings.zookeeper_connect:
        from . import zookeeper_offsets

        return await zookeeper_offsets.fetch(caller, request)
    if caller.version >= 8:
        if not request.groups and caller.broker.settings.behaviour.ignores_empty_offset_fetch:
            raise Hangup("Kafka before 4.0 never answers an OffsetFetch without groups")
        groups = _with_few_repeats(request.groups)
        return OffsetFetchResponse(
            groups=[await _answer(caller, each, request.require_stable) for each in groups]
        )
    topics = [
        OffsetFetchRequestTopics(name=topic.name, partition_indexes=topic.partition_indexes)
        for topic in request.topics or ()
    ]
    asked = OffsetFetchRequestGroup(
        group_id=request.group_id, topics=None if request.topics is None else topics
    )
    group = await _answer(caller, _with_few_repeats([asked])[0], request.require_stable)
    # Before version 2 the reply has no field for the group's error.
    if group.error_code and caller.version < 2:
        group.topics = [_refused(topic, group.error_code) for topic in topics]
    return OffsetFetchResponse(
        error_code=group.error_code,
        topics=[
            OffsetFetchResponseTopic(
                name=topic.name,
                partitions=[OffsetFetchResponsePartition(**asdict(p)) for p in topic.partitions],
            )
            for topic in group.topics
        ],
    )


def means_zookeeper(caller: Caller) -> bool:
    """Version 0 is about offsets in ZooKeeper. A Kafka that has none refuses it."""
    return caller.version == 0 and not caller.broker.settings.behaviour.serves_zookeeper_offsets


def _with_few_repeats(groups: list[OffsetFetchRequestGroup]) -> list[OffsetFetchRequestGroup]:
    is_answered = Repeats().is_answered
    for group in groups:
        for topic in group.topics or ():
            place = group.group_id, topic.name, topic.topic_id
            topic.partition_indexes = [
                n for n in topic.partition_indexes if is_answered((place, n))
            ]
    return [group for group in groups if group.topics is not None or is_answered(group.group_id)]


async def _answer(
    caller: Caller, asked: OffsetFetchRequestGroup, stable: bool
) -> OffsetFetchResponseGroup:
    group_id = asked.group_id
    try:
        caller.check(Operation.DESCRIBE, ResourceType.GROUP, group_id)
        if means_zookeeper(caller):
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        refusals = [_resolve(caller, topic) for topic in asked.topics or ()]
        pairs = list(zip(asked.topics or (), refusals, strict=True))
        keys = [
            OffsetCommitKey(group_id, topic.name, index)
            for topic, refusal in pairs
            if not refusal
            for index in topic.partition_indexes
        ]
        fetched = await caller.broker.groups.ask(
            group_id,
            Groups.fetch,
            group_id,
            None if asked.topics is None else keys,
            stable,
            asked.member_id,
            asked.member_epoch,
        )
    except KafkaError as error:
        return OffsetFetchResponseGroup(group_id=group_id, error_code=error.code)
    if asked.topics is None:
        return OffsetFetchResponseGroup(group_id=group_id, topics=_everything(caller, fetched))
    return OffsetFetchResponseGroup(
        group_id=group_id,
        topics=[
            _refused(topic, refusal) if refusal else _found(group_id, topic, fetched)
            for topic, refusal in pairs
        ],
    )


def _resolve(caller: Caller, topic: OffsetFetchRequestTopics) -> ErrorCode:
    """Fill in the name of a topic that was asked for by id, and say whether it may be seen."""
    if caller.version >= 10:
        known = caller.broker.cluster.image.topics_by_id.get(topic.topic_id)
        if known is None:
            return ErrorCode.UNKNOWN_TOPIC_ID
        topic.name = known.name
    if not caller.may(Operation.DESCRIBE, ResourceType.TOPIC, topic.name):
        return ErrorCode.TOPIC_AUTHORIZATION_FAILED
    return ErrorCode.NONE


def _found(
    group_id: str, topic: OffsetFetchRequestTopics, fetched: Fetched
) -> OffsetFetchResponseTopics:
    partitions = [
        _partition(index, fetched[OffsetCommitKey(group_id, topic.name, index)])
        for index in topic.partition_indexes
    ]
    return OffsetFetchResponseTopics(
        name=topic.name, topic_id=topic.topic_id, partitions=partitions
    )


def _refused(topic: OffsetFetchRequestTopics, code: ErrorCode) -> OffsetFetchResponseTopics:
    partitions = [_partition(index, code) for index in topic.partition_indexes]
    return OffsetFetchResponseTopics(
        name=topic.name, topic_id=topic.topic_id, partitions=partitions
    )


def _everything(caller: Caller, fetched: Fetched) -> list[OffsetFetchResponseTopics]:
    by_name: dict[str, list[OffsetFetchResponsePartitions]] = {}
    for key, found in fetched.items():
        by_name.setdefault(key.topic, []).append(_partition(key.partition, found))
    topics = caller.broker.cluster.image.topics
    return [
        OffsetFetchResponseTopics(name=name, topic_id=topics[name].id, partitions=partitions)
        for name, partitions in by_name.items()
        if name in topics and caller.may(Operation.DESCRIBE, ResourceType.TOPIC, name)
    ]


def _partition(
    index: int, found: OffsetCommitValue | ErrorCode | None
) -> OffsetFetchResponsePartitions:
    if isinstance(found, OffsetCommitValue):
        return OffsetFetchResponsePartitions(
            partition_index=index,
            committed_offset=found.offset,
            committed_leader_epoch=found.leader_epoch,
            metadata=found.metadata,
        )
    return OffsetFetchResponsePartitions(
        partition_index=index, committed_offset=-1, error_code=found or ErrorCode.NONE
    )
