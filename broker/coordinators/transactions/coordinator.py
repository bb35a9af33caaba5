"""The transaction coordinator of one broker."""

from collections.abc import Callable, Sequence
from typing import TypeVar, TypeVarTuple

import trio

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages.add_partitions_to_txn import (
    ADD_PARTITIONS_TO_TXN,
    AddPartitionsToTxnRequest,
    AddPartitionsToTxnTopic,
    AddPartitionsToTxnTransaction,
)
from ...cluster.cluster import Cluster
from ...cluster.peers import Peers
from ...config import Settings
from ...host import Host
from ...replication.replicas import Replicas
from ..groups.coordinator import GroupCoordinator
from ..machine import NO_PRODUCER_ID, Producer, Turn
from ..runtime import Runtime
from ..shard import Shard
from .admission import Admission, Writer
from .leaders import Leaders
from .markers import Marker, Markers
from .partitions import Failures, Partition, by_topic
from .records import BUMPING_VERSION, COMMITTED, FORMAT, MAX_EPOCH, Transaction
from .state import AskAgain, Transactions

R = TypeVar("R")
Args = TypeVarTuple("Args")

TRANSACTIONS_TOPIC = "__transaction_state"
# Markers take about a millisecond, and a client told CONCURRENT_TRANSACTIONS sleeps 20 to 100.
_PATIENCE_S = 1.0
# Without shortcuts a transaction takes this long to end, so that a client's next request meets it.
_ENDING_S = 0.01


def _marker(shard: Shard[Transactions], transaction: Transaction) -> Marker:
    commit, bumped = transaction.status in COMMITTED, transaction.version >= BUMPING_VERSION
    return Marker(transaction.producer, commit, shard.epoch, bumped)


class TransactionCoordinator(Runtime[Transactions]):
    def __init__(
        self,
        settings: Settings,
        host: Host,
        cluster: Cluster,
        replicas: Replicas,
        peers: Peers,
        groups: GroupCoordinator,
    ) -> None:
        super().__init__(
            TRANSACTIONS_TOPIC,
            FORMAT,
            lambda: Transactions(settings),
            host,
            cluster,
            replicas,
            worker=self._complete,
            waits_for_load=settings.release.shortcuts,
        )
        self._shortcuts = settings.release.shortcuts
        self._leaders = Leaders(cluster, peers)
        self.admission = Admission(settings, self._ask_coordinator)
        self.markers = Markers(
            settings, host, replicas, self._leaders, groups, self.admission.on_marker
        )
        self._completions: dict[str, trio.Event] = {}

    async def ask_patiently(
        self, name: str, command: Callable[[Transactions, Turn, str, *Args], R], *args: *Args
    ) -> R:
        """Run a command on a transactional id, once a transaction that is ending has ended.

        Without shortcuts it does not wait, and so may raise CONCURRENT_TRANSACTIONS.
        """
        if not name:
            raise KafkaError(ErrorCode.INVALID_REQUEST)
        shard = await self.shard_of(name)
        if self._shortcuts:
            await self._completion(shard, name)
        try:
            return await shard.run(command, name, *args)
        except AskAgain as again:
            if again.as_kafka and not self._shortcuts:
                raise
            await self._completion(shard, name)
            return await shard.run(command, name, *args)

    async def enlist(
        self,
        name: str,
        producer: Producer,
        partitions: Sequence[Partition],
        version: int,
        verify_only: bool = False,
    ) -> Failures:
        """Add partitions to a transaction: all of them, or none."""
        if unknown := [each for each in partitions if self._leaders.of(each) is None]:
            untried = dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED)
            return untried | dict.fromkeys(unknown, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)
        try:
            if verify_only:
                return await self.ask_patiently(name, Transactions.verify, producer, partitions)
            if version >= BUMPING_VERSION and name and not self._shortcuts:
                # Kafka's partition leaders retry this themselves.
                await self._completion(await self.shard_of(name), name)
            await self.ask_patiently(name, Transactions.add, producer, partitions, version)
        except KafkaError as error:
            return dict.fromkeys(partitions, error.code)
        return {}

    async def _ask_coordinator(self, writer: Writer, partitions: list[Partition]) -> Failures:
        name, producer, verify = (
            writer.transactional_id,
            writer.producer,
            not writer.adds_implicitly,
        )
        home = self.topic, self.partition_of(name)
        if self._leaders.of(home) == self._cluster.node_id:
            return await self.enlist(name, producer, partitions, BUMPING_VERSION, verify)
        transaction = AddPartitionsToTxnTransaction(
            transactional_id=name,
            producer_id=producer.id,
            producer_epoch=producer.epoch,
            verify_only=verify,
            topics=[
                AddPartitionsToTxnTopic(name=topic, partitions=indexes)
                for topic, indexes in by_topic(partitions)
            ],
        )
        request = AddPartitionsToTxnRequest(transactions=[transaction])
        try:
            response = await self._leaders.request(home, ADD_PARTITIONS_TO_TXN, request)
        except KafkaError as error:
            return dict.fromkeys(partitions, error.code)
        if response.error_code:
            return dict.fromkeys(partitions, response.error_code)
        return {
            (topic.name, each.partition_index): each.partition_error_code
            for topic in response.results_by_transaction[0].topic_results
            for each in topic.results_by_partition
            if each.partition_error_code
        }

    async def _completion(self, shard: Shard[Transactions], name: str) -> None:
        if shard.state.is_ending(name) and not shard.closed:
            with trio.move_on_after(_PATIENCE_S):
                await self._completions.setdefault(name, trio.Event()).wait()

    def start_job(self, shard: Shard[Transactions], name: str) -> None:
        """Where nothing has to be waited for, the transaction is complete before EndTxn's reply."""
        transaction, replica = shard.state.logged[name], shard.replica
        if (
            self._shortcuts
            and replica.high_watermark == replica.log.end_offset
            and transaction.producer_epoch < MAX_EPOCH
            and self.markers.deliver_at_once(_marker(shard, transaction), transaction.partitions)
        ):
            shard.state.complete(shard, name)
        else:
            super().start_job(shard, name)

    async def _complete(self, shard: Shard[Transactions], name: str) -> None:
        """The follow-up to a committed decision."""
        transaction = shard.state.logged[name]
        try:
            if not self._shortcuts:
                await trio.sleep(_ENDING_S)
            exhausted = transaction.producer_epoch == MAX_EPOCH
            unused_id = await self._cluster.next_producer_id() if exhausted else NO_PRODUCER_ID
            await self.markers.deliver(_marker(shard, transaction), transaction.partitions)
            shard.execute(Transactions.complete, name, unused_id)
        finally:
            if name in self._completions:
                self._completions.pop(name).set()
