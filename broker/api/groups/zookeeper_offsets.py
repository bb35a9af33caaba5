"""Version 0 of OffsetCommit and OffsetFetch, on a cluster that has a ZooKeeper.

They write and read the znodes in which consumers that coordinate there keep their own offsets.
"""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.offset_commit import OffsetCommitResponse
from ....protocol.messages.offset_fetch import (
    OffsetFetchRequest,
    OffsetFetchResponse,
    OffsetFetchResponsePartition,
    OffsetFetchResponseTopic,
)
from ...cluster.zookeeper.consumers import Consumers
from ...cluster.zookeeper.store import ZooKeeperStore
from ...coordinators.groups.group import Commit
from ..caller import Caller


def consumers_of(caller: Caller) -> Consumers:
    store = caller.broker.cluster.store
    assert isinstance(store, ZooKeeperStore)
    return Consumers(store.session)


async def commit(
    caller: Caller, commits: list[Commit], response: OffsetCommitResponse
) -> OffsetCommitResponse:
    """`commits` are the offsets that have no error in `response`, in its order."""
    results = [each for t in response.topics for each in t.partitions if not each.error_code]
    consumers, failure = consumers_of(caller), ErrorCode.NONE
    for (key, value), result in zip(commits, results, strict=True):
        try:
            if not failure:
                await consumers.commit(key.group_id, key.topic, key.partition, value.offset)
        except KafkaError as error:
            failure = error.code
        result.error_code = failure
    return response


async def fetch(caller: Caller, request: OffsetFetchRequest) -> OffsetFetchResponse:
    response = OffsetFetchResponse()
    asked: dict[str, dict[int, None]] = {}
    for topic in request.topics or ():
        for index in topic.partition_indexes:
            asked.setdefault(topic.name, {})[index] = None
    for name, indexes in asked.items():
        offsets, code = {}, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION  # also for one with no offset
        try:
            caller.check(Operation.DESCRIBE, ResourceType.GROUP, request.group_id)
            count = len(caller.topic(Operation.DESCRIBE, name).partitions)
            known = [index for index in indexes if 0 <= index < count]
            offsets = await consumers_of(caller).offsets(request.group_id, name, known)
        except KafkaError as error:
            code = error.code
        partitions = [
            OffsetFetchResponsePartition(partition_index=index, committed_offset=offset)
            if (offset := offsets.get(index)) is not None
            else OffsetFetchResponsePartition(
                partition_index=index,
                committed_offset=-1,
                error_code=ErrorCode.UNKNOWN_SERVER_ERROR if index in offsets else code,
            )
            for index in indexes
        ]
        response.topics.append(OffsetFetchResponseTopic(name=name, partitions=partitions))
    return response
