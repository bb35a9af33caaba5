"""A transaction's course: AddPartitionsToTxn, AddOffsetsToTxn, EndTxn and WriteTxnMarkers."""

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import add_offsets_to_txn as offsets
from ....protocol.messages import add_partitions_to_txn as add
from ....protocol.messages import end_txn as end
from ....protocol.messages import write_txn_markers as markers
from ...controller.ensure import ensure_internal_topic
from ...coordinators.machine import TransactionOwner
from ...coordinators.transactions.markers import Marker
from ...coordinators.transactions.partitions import Failures, NamedPartition
from ...coordinators.transactions.records import BUMPING_VERSION
from ...coordinators.transactions.state import Transactions
from ...pending import settled, then
from ..access import PER_ITEM, OnTransaction
from ..caller import Caller
from ..registry import Answer, handles

_NONE = ErrorCode.NONE
_FIRST_BROKER_VERSION = 4


def fenced_for(code: ErrorCode, version: int, known_since: int = 2) -> ErrorCode:
    """PRODUCER_FENCED is younger than the requests that it answers."""
    if code is ErrorCode.PRODUCER_FENCED and version < known_since:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return code


@handles(add.ADD_PARTITIONS_TO_TXN, needs=PER_ITEM)
def add_partitions_to_txn(
    caller: Caller, request: add.AddPartitionsToTxnRequest
) -> Answer[add.AddPartitionsToTxnResponse]:
    if caller.version >= _FIRST_BROKER_VERSION:
        return _add_for_broker(caller, request)
    name, topics = request.v3_and_below_transactional_id, request.v3_and_below_topics
    producer = TransactionOwner(
        request.v3_and_below_producer_id, request.v3_and_below_producer_epoch
    )
    partitions = _listed(topics)
    if not partitions and not caller.may(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, name):
        # The reply has no partition to put the error on. Going on would open a transaction, so
        # answer with the topics alone.
        return add.AddPartitionsToTxnResponse(
            results_by_topic_v3_and_below=_results(caller, topics, {})
        )
    enlist = caller.broker.transactions().enlist
    return then(
        _denials(caller, name, partitions) or enlist(name, producer, partitions, 0),
        lambda failures: add.AddPartitionsToTxnResponse(
            results_by_topic_v3_and_below=_results(caller, topics, failures)
        ),
    )


async def _add_for_broker(
    caller: Caller, request: add.AddPartitionsToTxnRequest
) -> add.AddPartitionsToTxnResponse:
    caller.check_on_cluster(Operation.CLUSTER_ACTION)
    response, enlist = add.AddPartitionsToTxnResponse(), caller.broker.transactions().enlist
    for asked in request.transactions:
        name, producer = (
            asked.transactional_id,
            TransactionOwner(asked.producer_id, asked.producer_epoch),
        )
        failures = await settled(
            enlist(name, producer, _listed(asked.topics), BUMPING_VERSION, asked.verify_only)
        )
        response.results_by_transaction.append(
            add.AddPartitionsToTxnResult(
                transactional_id=name, topic_results=_results(caller, asked.topics, failures)
            )
        )
    return response


def _listed(topics: list[add.AddPartitionsToTxnTopic]) -> list[NamedPartition]:
    return [(topic.name, index) for topic in topics for index in topic.partitions]


def _results(
    caller: Caller, topics: list[add.AddPartitionsToTxnTopic], failures: Failures
) -> list[add.AddPartitionsToTxnTopicResult]:
    return [
        add.AddPartitionsToTxnTopicResult(
            name=topic.name,
            results_by_partition=[
                add.AddPartitionsToTxnPartitionResult(
                    partition_index=index,
                    partition_error_code=fenced_for(
                        failures.get((topic.name, index), _NONE), caller.version
                    ),
                )
                for index in topic.partitions
            ],
        )
        for topic in topics
    ]


def _denials(caller: Caller, name: str, partitions: list[NamedPartition]) -> Failures:
    if not caller.may(Operation.WRITE, ResourceType.TRANSACTIONAL_ID, name):
        return dict.fromkeys(partitions, ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
    image = caller.broker.cluster.image
    denied = {
        (topic, index): ErrorCode.TOPIC_AUTHORIZATION_FAILED
        for topic, index in partitions
        if not caller.may(Operation.WRITE, ResourceType.TOPIC, topic)
        or (topic in image.topics and image.is_kept_by_brokers(topic))
    }
    return denied and dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED) | denied


@handles(offsets.ADD_OFFSETS_TO_TXN, needs=OnTransaction(Operation.WRITE))
async def add_offsets_to_txn(
    caller: Caller, request: offsets.AddOffsetsToTxnRequest
) -> offsets.AddOffsetsToTxnResponse:
    caller.check(Operation.READ, ResourceType.GROUP, request.group_id)
    broker, groups = caller.broker, caller.broker.groups
    if groups.topic not in broker.cluster.image.topics:
        try:
            await ensure_internal_topic(
                broker.cluster, broker.settings, broker.host.random, groups.topic
            )
        except KafkaError as error:
            raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE) from error
    partition = groups.topic, groups.partition_of(request.group_id)
    producer = TransactionOwner(request.producer_id, request.producer_epoch)
    name = request.transactional_id
    failures = await settled(broker.transactions().enlist(name, producer, [partition], 0))
    code = fenced_for(failures.get(partition, _NONE), caller.version)
    return offsets.AddOffsetsToTxnResponse(error_code=code)


def _refuse_end(
    caller: Caller, request: end.EndTxnRequest, error: KafkaError
) -> end.EndTxnResponse:
    return end.EndTxnResponse(error_code=fenced_for(error.code, caller.version))


@handles(end.END_TXN, needs=OnTransaction(Operation.WRITE), refuse=_refuse_end)
def end_txn(caller: Caller, request: end.EndTxnRequest) -> Answer[end.EndTxnResponse]:
    result = caller.broker.transactions().submit_patiently(
        request.transactional_id,
        Transactions.end,
        TransactionOwner(request.producer_id, request.producer_epoch),
        request.committed,
        caller.version >= 5,
    )
    return then(
        result, lambda new: end.EndTxnResponse(producer_id=new.id, producer_epoch=new.epoch)
    )


@handles(markers.WRITE_TXN_MARKERS, needs=PER_ITEM)
async def write_txn_markers(
    caller: Caller, request: markers.WriteTxnMarkersRequest
) -> markers.WriteTxnMarkersResponse:
    """Sent by a coordinator, or by an operator who aborts a hanging transaction (KIP-664)."""
    response = markers.WriteTxnMarkersResponse()
    for asked in request.markers:
        failures = await _write_marker(caller, asked)
        topics = [
            markers.WritableTxnMarkerTopicResult(
                name=topic.name,
                partitions=[
                    markers.WritableTxnMarkerPartitionResult(
                        partition_index=index, error_code=failures.get((topic.name, index), _NONE)
                    )
                    for index in dict.fromkeys(topic.partition_indexes)
                ],
            )
            for topic in asked.topics
            if topic.partition_indexes
        ]
        response.markers.append(
            markers.WritableTxnMarkerResult(producer_id=asked.producer_id, topics=topics)
        )
    return response


async def _write_marker(caller: Caller, asked: markers.WritableTxnMarker) -> Failures:
    partitions = [
        (topic.name, index) for topic in asked.topics for index in topic.partition_indexes
    ]
    rights = (Operation.CLUSTER_ACTION, Operation.ALTER)
    if not any(caller.may_on_cluster(right) for right in rights):
        return dict.fromkeys(partitions, ErrorCode.CLUSTER_AUTHORIZATION_FAILED)
    if asked.producer_id < 0 or -1 in (asked.producer_epoch, asked.transaction_version):
        return dict.fromkeys(partitions, ErrorCode.INVALID_REQUEST)
    marker = Marker(
        TransactionOwner(asked.producer_id, asked.producer_epoch),
        asked.transaction_result,
        asked.coordinator_epoch,
        asked.transaction_version >= BUMPING_VERSION,
    )
    return await caller.broker.transactions().markers.write(marker, partitions)
