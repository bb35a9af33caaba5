"""Questions about where a log starts and ends: ListOffsets, OffsetForLeaderEpoch, DeleteRecords."""

from collections import Counter
from operator import attrgetter

import trio

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.delete_records import (
    DELETE_RECORDS,
    DeleteRecordsPartitionResult,
    DeleteRecordsRequest,
    DeleteRecordsResponse,
    DeleteRecordsTopicResult,
)
from ....protocol.messages.list_offsets import (
    LIST_OFFSETS,
    ListOffsetsPartition,
    ListOffsetsPartitionResponse,
    ListOffsetsRequest,
    ListOffsetsResponse,
    ListOffsetsTopicResponse,
)
from ....protocol.messages.offset_for_leader_epoch import (
    OFFSET_FOR_LEADER_EPOCH,
    EpochEndOffset,
    OffsetForLeaderEpochRequest,
    OffsetForLeaderEpochResponse,
    OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
)
from ....storage.log.timestamps import PutOff, ThreadedWalks
from ....storage.steps import LogBusy
from ...host import Pool
from ...replication.replica import Replica
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import Answer, handles
from .read import READ_COMMITTED, check_isolation

_CONSUMER, _DEBUGGER = -1, -2
_LATEST, _EARLIEST, _MAX_TIMESTAMP, _EARLIEST_LOCAL, _LAST_TIERED, _NEXT_UPLOAD = range(-1, -7, -1)
_FIRST_VERSION_OF = {
    _LATEST: 0,
    _EARLIEST: 0,
    _MAX_TIMESTAMP: 7,
    _EARLIEST_LOCAL: 8,
    _LAST_TIERED: 9,
    _NEXT_UPLOAD: 11,
}
#: Offset, timestamp and leader epoch of a look-up that matches nothing.
_NO_MATCH = (-1, -1, -1)


@handles(LIST_OFFSETS, needs=PER_ITEM)
def list_offsets(caller: Caller, request: ListOffsetsRequest) -> Answer[ListOffsetsResponse]:
    busy: list[Replica] = []
    walks = ThreadedWalks()
    response = _list_offsets(caller, request, busy, walks)
    return _list_offsets_later(caller, request, busy, walks) if busy or walks.waiting else response


async def _list_offsets_later(
    caller: Caller, request: ListOffsetsRequest, busy: list[Replica], walks: ThreadedWalks
) -> ListOffsetsResponse:
    while True:
        for replica in busy:
            while replica.log.is_busy:
                await replica.changed()
        if walks.waiting:
            await caller.broker.host.workers.run(Pool.CPU, walks.run)
        response = _list_offsets(caller, request, busy := [], walks)
        if not busy and not walks.waiting:
            return response


def _list_offsets(
    caller: Caller, request: ListOffsetsRequest, busy: list[Replica], walks: ThreadedWalks
) -> ListOffsetsResponse:
    """Adds to `busy` the replicas whose logs have first to read something in the background."""
    asked = Counter(
        (topic.name, item.partition_index) for topic in request.topics for item in topic.partitions
    )
    answered: dict[str, dict[int, ListOffsetsPartitionResponse]] = {}
    denied = []
    entries = [ListOffsetsTopicResponse(name=topic.name) for topic in request.topics]
    for topic, entry in zip(request.topics, entries, strict=True):
        of_topic: dict[int, ListOffsetsPartitionResponse] = {}
        if not caller.may(Operation.DESCRIBE, ResourceType.TOPIC, topic.name):
            denied.append(entry)
        elif topic.partitions:
            of_topic = answered.setdefault(topic.name, {})
        for item in topic.partitions:
            result = ListOffsetsPartitionResponse(partition_index=item.partition_index)
            try:
                caller.check(Operation.DESCRIBE, ResourceType.TOPIC, topic.name)
                if caller.version == 0:
                    result.old_style_offsets = _segment_starts(caller, request, topic.name, item)
                elif asked[topic.name, item.partition_index] > 1:
                    raise KafkaError(ErrorCode.INVALID_REQUEST)
                else:
                    match = _look_up(caller, request, topic.name, item, walks)
                    result.offset, result.timestamp, result.leader_epoch = match
            except PutOff:
                pass  # It waits in `walks`.
            except LogBusy:
                busy += filter(None, [caller.broker.replicas.get(topic.name, item.partition_index)])
            except KafkaError as error:
                result.error_code = error.code
            of_topic[item.partition_index] = result
            entry.partitions.append(result)
    if caller.version == 0 or caller.broker.settings.behaviour.repeats_listed_offsets:
        return ListOffsetsResponse(topics=entries)
    return ListOffsetsResponse(
        topics=[
            ListOffsetsTopicResponse(name=name, partitions=list(results.values()))
            for name, results in answered.items()
        ]
        + denied
    )


def _time_asked(caller: Caller, item: ListOffsetsPartition) -> int:
    time = item.timestamp
    if time < 0 and caller.version < _FIRST_VERSION_OF.get(time, caller.version + 1):
        if not caller.broker.settings.behaviour.takes_any_negative_time:
            raise KafkaError(ErrorCode.UNSUPPORTED_VERSION)
        return 0
    return time


def _segment_starts(
    caller: Caller, request: ListOffsetsRequest, topic: str, item: ListOffsetsPartition
) -> list[int]:
    """Version 0 gets the starts of the segments last written by that time, the latest first.

    The end of the log counts as one more, of the present time.
    """
    time, is_consumer = _time_asked(caller, item), request.replica_id == _CONSUMER
    replica = caller.broker.replicas.leader(
        topic, item.partition_index, -1, request.replica_id == _DEBUGGER
    )
    if item.max_num_offsets < 0:
        raise KafkaError(ErrorCode.INVALID_REQUEST)
    if is_consumer and time != _EARLIEST and not replica.knows_latest_offset:
        raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE)
    log = replica.log
    starts = [(max(each.base_offset, log.start_offset), each.written_at) for each in log.segments]
    if log.segments[-1].size:
        starts.append((log.end_offset, caller.broker.host.clock.now()))
    if time == _EARLIEST:
        del starts[1:]
    elif time != _LATEST:
        while starts and starts[-1][1] > time:
            starts.pop()
    offsets = [offset for offset, _ in reversed(starts)][: item.max_num_offsets]
    committed = replica.high_watermark
    if is_consumer and offsets and offsets[0] > committed:
        return [committed, *(offset for offset in offsets if offset <= committed)]
    return offsets


def _look_up(
    caller: Caller,
    request: ListOffsetsRequest,
    topic: str,
    item: ListOffsetsPartition,
    walks: ThreadedWalks,
) -> tuple[int, int, int]:
    check_isolation(request.isolation_level)
    time = _time_asked(caller, item)
    replica = caller.broker.replicas.leader(
        topic, item.partition_index, item.current_leader_epoch, request.replica_id == _DEBUGGER
    )
    _check_epoch(item.current_leader_epoch)
    log = replica.log
    if time in (_EARLIEST, _EARLIEST_LOCAL):
        return log.start_offset, -1, log.epochs.epoch_at(log.start_offset)
    if time in (_LAST_TIERED, _NEXT_UPLOAD):
        return _NO_MATCH  # Nothing is ever tiered.

    if request.replica_id != _CONSUMER:
        below = log.end_offset
    elif request.isolation_level == READ_COMMITTED:
        below = replica.last_stable_offset
    else:
        below = replica.high_watermark
    match = None
    if time == _MAX_TIMESTAMP:
        match = log.offset_of_max_time(below, walks)
    elif time != _LATEST:
        match = log.offset_for_time(time, below, walks)
    if match is not None:
        return match
    if request.replica_id == _CONSUMER and not replica.knows_latest_offset:
        # The last leader may have shown a later offset than we can yet (KIP-207).
        raise KafkaError(
            ErrorCode.OFFSET_NOT_AVAILABLE
            if caller.version >= 5
            else ErrorCode.LEADER_NOT_AVAILABLE
        )
    return (below, -1, replica.leader_epoch) if time == _LATEST else _NO_MATCH


def _check_epoch(leader_epoch: int) -> None:
    """In a Fetch any negative epoch stands for none. Here only -1 does."""
    if leader_epoch < -1:
        raise KafkaError(ErrorCode.FENCED_LEADER_EPOCH)


@handles(OFFSET_FOR_LEADER_EPOCH, needs=PER_ITEM)
def offset_for_leader_epoch(
    caller: Caller, request: OffsetForLeaderEpochRequest
) -> OffsetForLeaderEpochResponse:
    return OffsetForLeaderEpochResponse(
        topics=[
            OffsetForLeaderTopicResult(
                topic=topic.topic,
                partitions=[_end_of_epoch(caller, topic.topic, item) for item in topic.partitions],
            )
            for topic in request.topics
        ]
    )


def _end_of_epoch(caller: Caller, topic: str, item: OffsetForLeaderPartition) -> EpochEndOffset:
    result = EpochEndOffset(partition=item.partition)
    try:
        if not caller.may_on_cluster(Operation.CLUSTER_ACTION):
            caller.check(Operation.DESCRIBE, ResourceType.TOPIC, topic)
        replica = caller.broker.replicas.leader(topic, item.partition, item.current_leader_epoch)
        _check_epoch(item.current_leader_epoch)
        result.leader_epoch, result.end_offset = replica.log.end_of_epoch(item.leader_epoch)
    except KafkaError as error:
        result.error_code = error.code
    return result


@handles(DELETE_RECORDS, needs=PER_ITEM)
async def delete_records(caller: Caller, request: DeleteRecordsRequest) -> DeleteRecordsResponse:
    deadline = trio.current_time() + request.timeout_ms / 1000

    async def delete(topic: str, offset: int, result: DeleteRecordsPartitionResult) -> None:
        try:
            caller.check(Operation.DELETE, ResourceType.TOPIC, topic)
            replica = caller.broker.replicas.leader(topic, result.partition_index)
            if caller.broker.cluster.image.topics[topic].internal:
                raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION)
            if "delete" not in replica.config.cleanup_policy and replica.config.cleanup_policy:
                raise KafkaError(ErrorCode.POLICY_VIOLATION)
            if offset == _LATEST:
                offset = replica.high_watermark
            result.low_watermark = await replica.delete_before(offset, deadline)
        except KafkaError as error:
            result.error_code = error.code

    response = DeleteRecordsResponse()
    async with trio.open_nursery() as nursery:
        for topic in filter(attrgetter("partitions"), request.topics):
            results = []
            for item in topic.partitions:
                results.append(
                    DeleteRecordsPartitionResult(
                        partition_index=item.partition_index, low_watermark=-1
                    )
                )
                nursery.start_soon(delete, topic.name, item.offset, results[-1])
            response.topics.append(DeleteRecordsTopicResult(name=topic.name, partitions=results))
    return response
