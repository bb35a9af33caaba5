"""A transaction's course: AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and WriteTxnMarkers."""

from ...protocol.acl import CLUSTER_NAME, Operation, ResourceType
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import add_offsets_to_txn as offsets
from ...protocol.messages import add_partitions_to_txn as add
from ...protocol.messages import end_txn as end
from ...protocol.messages import write_txn_markers as markers
from ..controller.internal_topics import ensure_internal_topic
from ..coordinators.machine import Producer
from ..coordinators.transactions.markers import Marker
from ..coordinators.transactions.partitions import Failures, Partition
from ..coordinators.transactions.records import BUMPING_VERSION
from ..coordinators.transactions.state import Transactions
from .access import PER_ITEM, OnTransaction
from .call import Call
from .registry import handles

_NONE = ErrorCode.NONE
_FIRST_BROKER_VERSION = 4


def fenced_for(code: ErrorCode, version: int, known_since: int = 2) -> ErrorCode:
    """PRODUCER_FENCED is younger than the requests that it answers."""
    if code is ErrorCode.PRODUCER_FENCED and version < known_since:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return code


@handles(add.ADD_PARTITIONS_TO_TXN, needs=PER_ITEM)
async def add_partitions_to_txn(
    call: Call, request: add.AddPartitionsToTxnRequest
) -> add.AddPartitionsToTxnResponse:
    if call.version < _FIRST_BROKER_VERSION:
        transaction = add.AddPartitionsToTxnTransaction(
            transactional_id=request.v3_and_below_transactional_id,
            producer_id=request.v3_and_below_producer_id,
            producer_epoch=request.v3_and_below_producer_epoch,
            topics=request.v3_and_below_topics,
        )
        topics = await _enlist(call, transaction)
        return add.AddPartitionsToTxnResponse(results_by_topic_v3_and_below=topics)
    call.check(Operation.CLUSTER_ACTION, ResourceType.CLUSTER, CLUSTER_NAME)
    results = [
        add.AddPartitionsToTxnResult(
            transactional_id=each.transactional_id, topic_results=await _enlist(call, each)
        )
        for each in request.transactions
    ]
    return add.AddPartitionsToTxnResponse(results_by_transaction=results)


async def _enlist(
    call: Call, asked: add.AddPartitionsToTxnTransaction
) -> list[add.AddPartitionsToTxnTopicResult]:
    name, producer = asked.transactional_id, Producer(asked.producer_id, asked.producer_epoch)
    partitions = [(topic.name, index) for topic in asked.topics for index in topic.partitions]
    enlist = call.broker.transactions.enlist
    if call.version < _FIRST_BROKER_VERSION:
        failures = _denials(call, name, partitions) or await enlist(name, producer, partitions, 0)
    else:
        failures = await enlist(name, producer, partitions, BUMPING_VERSION, asked.verify_only)
    return [
        add.AddPartitionsToTxnTopicResult(
            name=topic.name,
            results_by_partition=[
                add.AddPartitionsToTxnPartitionResult(
                    partition_index=index,
                    partition_error_code=fenced_for(
                        failures.get((topic.name, index), _NONE), call.version
                    ),
                )
                for index in topic.partitions
            ],
        )
        for topic in asked.topics
    ]


def _denials(call: Call, name: str, partitions: list[Partition]) -> Failures:
    if not call.may(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, name):
        return dict.fromkeys(partitions, ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    known = call.broker.cluster.image.topics
    denied = {
        (topic, index): ErrorCode.TOPIC_AUTHORIZATION_FAILED
        for topic, index in partitions
        if not call.may(Operation.WRITE, ResourceType.TOPIC, topic)
        or (topic in known and known[topic].internal)
    }
    return denied and dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED) | denied


@handles(offsets.ADD_OFFSETS_TO_TXN, needs=OnTransaction(Operation.WRITE))
async def add_offsets_to_txn(
    call: Call, request: offsets.AddOffsetsToTxnRequest
) -> offsets.AddOffsetsToTxnResponse:
    call.check(Operation.READ, ResourceType.GROUP, request.group_id)
    broker, groups = call.broker, call.broker.groups
    if groups.topic not in broker.cluster.image.topics:
        try:
            await ensure_internal_topic(
                broker.cluster, broker.settings, broker.host.random, groups.topic
            )
        except KafkaError as error:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE) from error
    partition = groups.topic, groups.partition_of(request.group_id)
    producer = Producer(request.producer_id, request.producer_epoch)
    failures = await broker.transactions.enlist(request.transactional_id, producer, [partition], 0)
    code = fenced_for(failures.get(partition, _NONE), call.version)
    return offsets.AddOffsetsToTxnResponse(error_code=code)


@handles(end.END_TXN, needs=OnTransaction(Operation.WRITE))
async def end_txn(call: Call, request: end.EndTxnRequest) -> end.EndTxnResponse:
    try:
        producer = await call.broker.transactions.ask_patiently(
            request.transactional_id,
            Transactions.end,
            Producer(request.producer_id, request.producer_epoch),
            request.committed,
            call.version >= 5,
        )
    except KafkaError as error:
        return end.EndTxnResponse(error_code=fenced_for(error.code, call.version))
    return end.EndTxnResponse(producer_id=producer.id, producer_epoch=producer.epoch)


@handles(markers.WRITE_TXN_MARKERS, needs=PER_ITEM)
async def write_txn_markers(
    call: Call, request: markers.WriteTxnMarkersRequest
) -> markers.WriteTxnMarkersResponse:
    """Sent by a coordinator, or by an operator who aborts a hanging transaction (KIP-664)."""
    response = markers.WriteTxnMarkersResponse()
    for asked in request.markers:
        failures = await _write_marker(call, asked)
        topics = [
            markers.WritableTxnMarkerTopicResult(
                name=topic.name,
                partitions=[
                    markers.WritableTxnMarkerPartitionResult(
                        partition_index=index, error_code=failures.get((topic.name, index), _NONE)
                    )
                    for index in topic.partition_indexes
                ],
            )
            for topic in asked.topics
        ]
        response.markers.append(
            markers.WritableTxnMarkerResult(producer_id=asked.producer_id, topics=topics)
        )
    return response


async def _write_marker(call: Call, asked: markers.WritableTxnMarker) -> Failures:
    partitions = [
        (topic.name, index) for topic in asked.topics for index in topic.partition_indexes
    ]
    rights = (Operation.CLUSTER_ACTION, Operation.ALTER)
    if not any(call.may(right, ResourceType.CLUSTER, CLUSTER_NAME) for right in rights):
        return dict.fromkeys(partitions, ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    if asked.producer_id < 0 or asked.producer_epoch < 0:
        return dict.fromkeys(partitions, ErrorCode.INVALID_REQUEST)
    marker = Marker(
        Producer(asked.producer_id, asked.producer_epoch),
        asked.transaction_result,
        asked.coordinator_epoch,
        asked.transaction_version >= BUMPING_VERSION,
    )
    return await call.broker.transactions.markers.write(marker, partitions)
