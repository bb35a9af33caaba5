"""Looking at transactions: DescribeTransactions, ListTransactions and DescribeProducers."""

from collections.abc import Collection

import trio

from ....protocol.acl import Operation, ResourceType
from ....protocol.errors import KafkaError
from ....protocol.messages import describe_producers as producers
from ....protocol.messages import describe_transactions as describing
from ....protocol.messages import list_transactions as listing
from ...controller.topics import check_topic_name
from ...coordinators.groups.consumer.patterns import TopicPattern
from ...coordinators.transactions.records import Status
from ...coordinators.transactions.state import Transactions
from ...pending import settled
from ..access import PER_ITEM
from ..caller import Caller
from ..registry import handles


@handles(describing.DESCRIBE_TRANSACTIONS, needs=PER_ITEM)
async def describe_transactions(
    caller: Caller, request: describing.DescribeTransactionsRequest
) -> describing.DescribeTransactionsResponse:
    states = [await _describe(caller, name) for name in request.transactional_ids]
    return describing.DescribeTransactionsResponse(transaction_states=states)


async def _describe(caller: Caller, name: str) -> describing.TransactionState:
    try:
        caller.check(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, name)
        transaction = await settled(
            caller.broker.transactions().submit_patiently(name, Transactions.describe)
        )
    except KafkaError as error:
        return describing.TransactionState(transactional_id=name, error_code=error.code)
    return describing.TransactionState(
        transactional_id=name,
        transaction_state=Status(transaction.status).name,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_start_time_ms=transaction.started_at,
        producer_id=transaction.producer_id,
        producer_epoch=transaction.producer_epoch,
        topics=[
            describing.TopicData(topic=each.topic, partitions=each.partition_ids)
            for each in transaction.topics or ()
            if caller.may(Operation.DESCRIBE, ResourceType.TOPIC, each.topic)
        ],
    )


@handles(listing.LIST_TRANSACTIONS, needs=PER_ITEM)
async def list_transactions(
    caller: Caller, request: listing.ListTransactionsRequest
) -> listing.ListTransactionsResponse:
    coordinator = caller.broker.transactions()
    found = {}
    for shard in await coordinator.ask_all(Transactions.list_all):
        found.update(shard)
    pattern = request.transactional_id_pattern
    states, producer_ids = dict.fromkeys(request.state_filters), set(request.producer_id_filters)
    started_before = coordinator.now() - request.duration_filter
    response = listing.ListTransactionsResponse(
        unknown_state_filters=[state for state in states if state not in Status.__members__]
    )
    for name in await _matching(pattern, found) if pattern else found:
        transaction = found[name]
        state = Status(transaction.status).name
        if (
            (not states or state in states)
            and (not producer_ids or transaction.producer_id in producer_ids)
            and (request.duration_filter < 0 or transaction.started_at < started_before)
            and caller.may(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, name)
        ):
            response.transaction_states.append(
                listing.TransactionState(
                    transactional_id=name,
                    producer_id=transaction.producer_id,
                    transaction_state=state,
                )
            )
    return response


async def _matching(text: str, names: Collection[str]) -> list[str]:
    pattern, untested = TopicPattern(text), list(names)
    matches = pattern.take_matches(untested)
    while untested:
        await trio.lowlevel.checkpoint()
        matches += pattern.take_matches(untested)
    return sorted(matches)


@handles(producers.DESCRIBE_PRODUCERS, needs=PER_ITEM)
def describe_producers(
    caller: Caller, request: producers.DescribeProducersRequest
) -> producers.DescribeProducersResponse:
    topics = [
        producers.TopicResponse(
            name=topic.name,
            partitions=[_producers(caller, topic.name, index) for index in topic.partition_indexes],
        )
        for topic in request.topics
    ]
    return producers.DescribeProducersResponse(topics=topics)


def _producers(caller: Caller, topic: str, index: int) -> producers.PartitionResponse:
    try:
        check_topic_name(topic)
        caller.check(Operation.READ, ResourceType.TOPIC, topic)
        active = caller.broker.replicas.leader(topic, index).log.producers.active()
    except KafkaError as error:
        return producers.PartitionResponse(
            partition_index=index, error_code=error.code, error_message=error.message
        )
    states = [
        producers.ProducerState(
            producer_id=each.id,
            producer_epoch=each.epoch,
            last_sequence=each.last_sequence,
            last_timestamp=each.last_timestamp,
            coordinator_epoch=each.coordinator_epoch,
            current_txn_start_offset=each.transaction_start,
        )
        for each in active
    ]
    return producers.PartitionResponse(partition_index=index, active_producers=states)
