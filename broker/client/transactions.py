"""Showing transactions, and aborting those that hold consumers back."""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from msgspec import Struct

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import describe_producers as producers
from ...protocol.messages import describe_transactions as describe
from ...protocol.messages import write_txn_markers as markers
from ...protocol.messages.init_producer_id import INIT_PRODUCER_ID, InitProducerIdRequest
from ...protocol.messages.list_transactions import LIST_TRANSACTIONS, ListTransactionsRequest
from ..metadata.image import TRANSACTIONS_TOPIC
from .client import OF_TRANSACTION, ClusterClient, CommandError, check
from .offsets import leaders_of

OPEN = "Ongoing"


class TransactionSummary(Struct):
    transactional_id: str
    state: str
    producer_id: int
    coordinator: int


class TransactionDetail(TransactionSummary):
    producer_epoch: int
    timeout_ms: int
    started: datetime | None
    partitions: dict[str, list[int]]


class ProducerSummary(Struct):
    partition: int
    producer_id: int
    producer_epoch: int
    last_sequence: int
    coordinator_epoch: int
    #: The first offset of its open transaction, if it has one.
    open_from: int | None


async def list_transactions(client: ClusterClient) -> list[TransactionSummary]:
    async def attempt() -> list[TransactionSummary]:
        found = []
        for node in await client.broker_ids():
            listed = await client.request(node, LIST_TRANSACTIONS, ListTransactionsRequest())
            check(listed)
            found += [
                TransactionSummary(it.transactional_id, it.transaction_state, it.producer_id, node)
                for it in listed.transaction_states
            ]
        return sorted(found, key=lambda each: each.transactional_id)

    return await client.retry(attempt)


async def describe_transaction(client: ClusterClient, name: str) -> TransactionDetail:
    async def attempt() -> TransactionDetail:
        node = await client.coordinator(name, OF_TRANSACTION)
        request = describe.DescribeTransactionsRequest(transactional_ids=[name])
        response = await client.request(node, describe.DESCRIBE_TRANSACTIONS, request)
        (found,) = response.transaction_states
        if found.error_code is ErrorCode.TRANSACTIONAL_ID_NOT_FOUND:
            raise CommandError(
                f"There is no transactional id {name!r}. `klamm transactions list` names all."
            )
        check(found)
        started = found.transaction_start_time_ms
        return TransactionDetail(
            name,
            found.transaction_state,
            found.producer_id,
            node,
            found.producer_epoch,
            found.transaction_timeout_ms,
            None if started < 0 else datetime.fromtimestamp(started // 1000, UTC),
            {each.topic: sorted(each.partitions) for each in found.topics},
        )

    return await client.retry(attempt)


async def abort_transaction(client: ClusterClient, name: str) -> None:
    """As a new producer with this id would. The old producer can write no more."""
    found = await describe_transaction(client, name)
    if found.state != OPEN:
        raise CommandError(f"{name!r} has no open transaction: its state is {found.state}.")
    request = InitProducerIdRequest(transactional_id=name, transaction_timeout_ms=found.timeout_ms)

    async def attempt() -> None:
        node = await client.coordinator(name, OF_TRANSACTION)
        check(await client.request(node, INIT_PRODUCER_ID, request))

    await client.retry(attempt)


async def list_producers(
    client: ClusterClient, topic: str, indexes: Sequence[int] = ()
) -> list[ProducerSummary]:
    """Those that the partitions remember. With no indexes, of all partitions."""
    wanted = await client.partitions(topic, indexes)

    async def attempt() -> list[ProducerSummary]:
        found = []
        for leader, led in (await leaders_of(client, topic, wanted)).items():
            asked = producers.TopicRequest(name=topic, partition_indexes=led)
            request = producers.DescribeProducersRequest(topics=[asked])
            response = await client.request(leader, producers.DESCRIBE_PRODUCERS, request)
            for result in response.topics[0].partitions:
                check(result)
                found += [
                    ProducerSummary(
                        result.partition_index,
                        it.producer_id,
                        it.producer_epoch,
                        it.last_sequence,
                        it.coordinator_epoch,
                        None if it.current_txn_start_offset < 0 else it.current_txn_start_offset,
                    )
                    for it in result.active_producers
                ]
        return sorted(found, key=lambda each: (each.partition, each.producer_id))

    return await client.retry(attempt)


async def _coordinated(
    client: ClusterClient, producer_ids: Collection[int]
) -> dict[tuple[int, str, int], str]:
    """The transactional ids of those producers, by producer id, topic and partition."""
    if await client.lacks_leader(TRANSACTIONS_TOPIC):
        raise KafkaError(
            ErrorCode.COORDINATOR_NOT_AVAILABLE,
            "A transaction coordinator is down, so nobody can tell whether a transaction hangs.",
        )
    found: dict[tuple[int, str, int], str] = {}
    for each in await list_transactions(client):
        if each.producer_id in producer_ids:
            detail = await describe_transaction(client, each.transactional_id)
            for topic, indexes in detail.partitions.items():
                found |= {(each.producer_id, topic, i): each.transactional_id for i in indexes}
    return found


async def find_hanging(
    client: ClusterClient, partitions: Iterable[tuple[str, int]]
) -> list[tuple[str, ProducerSummary]]:
    """The transactions that are open in those partitions and that no coordinator will end."""
    opened = [
        (topic, each)
        for topic, index in sorted(partitions)
        for each in await list_producers(client, topic, [index])
        if each.open_from is not None
    ]
    known = await _coordinated(client, {each.producer_id for _, each in opened}) if opened else {}
    return [
        (topic, each)
        for topic, each in opened
        if (each.producer_id, topic, each.partition) not in known
        and each in await list_producers(client, topic, [each.partition])  # Or it has just ended.
    ]


async def abort_hanging(client: ClusterClient, topic: str, index: int, offset: int) -> None:
    """Abort, in one partition, the transaction from `offset` that no coordinator will end."""
    known = await list_producers(client, topic, [index])
    producer = next((each for each in known if each.open_from == offset), None)
    if producer is None:
        raise CommandError(
            f"No open transaction starts at offset {offset} of {topic}-{index}. "
            "`klamm transactions producers` shows those that are open."
        )
    coordinated = await _coordinated(client, [producer.producer_id])
    # Its producer could still commit the rest, and would believe that all was committed.
    if (name := coordinated.get((producer.producer_id, topic, index))) is not None:
        raise CommandError(
            f"That transaction does not hang: it is {name!r}. "
            "Abort it by that id, so that it ends in all of its partitions."
        )
    marker = markers.WritableTxnMarker(
        producer_id=producer.producer_id,
        producer_epoch=producer.producer_epoch,
        transaction_result=False,
        topics=[markers.WritableTxnMarkerTopic(name=topic, partition_indexes=[index])],
        coordinator_epoch=max(producer.coordinator_epoch, 0),
    )
    (leader,) = await leaders_of(client, topic, [index])
    request = markers.WriteTxnMarkersRequest(markers=[marker])
    response = await client.request(leader, markers.WRITE_TXN_MARKERS, request)
    check(response.markers[0].topics[0].partitions[0])
