"""The transaction coordinator of one broker."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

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
from ...metadata.image import TRANSACTIONS_TOPIC
from ...pending import Eventually, catching, settled
from ...replication.replicas import Replicas
from ..groups.coordinator import GroupCoordinator
from ..leaders import Leaders
from ..machine import NO_PRODUCER_ID, TransactionOwner, Turn
from ..runtime import Runtime
from ..shard import Shard
from .admission import FirstWriteCheck, WritingProducer
from .markers import Marker, Markers
from .partitions import Failures, NamedPartition, by_topic
from .records import BUMPING_VERSION, COMMITTED, MAX_EPOCH, Transaction
from .state import AskAgain, Transactions

R = TypeVar("R")
Args = TypeVarTuple("Args")

# Markers take about a millisecond, and a client told CONCURRENT_TRANSACTIONS sleeps 20 to 100.
_PATIENCE_S = 1.0
# With like.kafka a transaction takes this long to end, so that a client's next request meets it.
_ENDING_S = 0.01


def _marker(shard: Shard[Transactions], transaction: Transaction) -> Marker:
    commit, bumped = transaction.status in COMMITTED, transaction.version >= BUMPING_VERSION
    return Marker(transaction.producer, commit, shard.epoch, bumped)


def _fail_all(partitions: Sequence[NamedPartition], error: KafkaError) -> Failures:
    return dict.fromkeys(partitions, error.code)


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
            lambda: Transactions(settings),
            host,
            cluster,
            replicas,
            worker=self._complete,
            waits_for_load=settings.behaviour.waits_for_coordinator,
        )
        self._hides_ending = settings.behaviour.hides_concurrent_transactions
        self._leaders = Leaders(cluster, peers)
        self.admission = FirstWriteCheck(settings, self._ask_coordinator)
        self.markers = Markers(
            settings, host, replicas, self._leaders, groups, self.admission.on_marker
        )
        # Weak, since a term can end before the job that would set one has begun.
        self._completions: WeakValueDictionary[str, trio.Event] = WeakValueDictionary()

    def submit_patiently(
        self,
        name: str,
        command: Callable[[Transactions, Turn, str, *Args], R],
        *args: *Args,
        always: bool = False,
    ) -> Eventually[R]:
        """Run a command on a transactional id, once a transaction that is ending has ended.

        With like.kafka it waits only if `always`, and so may give CONCURRENT_TRANSACTIONS.
        """
        if not name:
            raise KafkaError(ErrorCode.INVALID_REQUEST)
        shard, waits = self.loaded_shard_of(name), always or self._hides_ending
        if shard is None or (waits and shard.state.is_ending(name)):
            return self._submit_when_ready(waits, name, command, args)
        return self._submit_to(shard, name, command, args)

    async def _submit_when_ready(
        self, waits: bool, name: str, command: Callable[..., R], args: tuple[Any, ...]
    ) -> R:
        shard = await self.shard_of(name)
        if waits:
            await self._completion(shard, name)
        return await settled(self._submit_to(shard, name, command, args))

    def _submit_to(
        self,
        shard: Shard[Transactions],
        name: str,
        command: Callable[..., R],
        args: tuple[Any, ...],
    ) -> Eventually[R]:
        try:
            reply = shard.execute(command, name, *args)
        except KafkaError as error:
            if isinstance(error, AskAgain) and (self._hides_ending or not error.as_kafka):
                return self._ask_again(shard, name, command, args)
            return shard.refuse_once_committed(error)
        return shard.once_committed(reply)

    async def _ask_again(
        self,
        shard: Shard[Transactions],
        name: str,
        command: Callable[..., R],
        args: tuple[Any, ...],
    ) -> R:
        await shard.committed()
        await self._completion(shard, name)
        return await shard.run(command, name, *args)

    def enlist(
        self,
        name: str,
        producer: TransactionOwner,
        partitions: Sequence[NamedPartition],
        version: int,
        verify_only: bool = False,
    ) -> Eventually[Failures]:
        """Add partitions to a transaction: all of them, or none."""
        if unknown := [each for each in partitions if self._leaders.of(each) is None]:
            untried = dict.fromkeys(partitions, ErrorCode.OPERATION_NOT_ATTEMPTED)
            return untried | dict.fromkeys(unknown, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

        def submit() -> Eventually[Failures]:
            if verify_only:
                return self.submit_patiently(name, Transactions.verify, producer, partitions)
            implicit = version >= BUMPING_VERSION  # Kafka's partition leaders retry these.
            return self.submit_patiently(
                name, Transactions.add, producer, partitions, version, always=implicit
            )

        return catching(partial(_fail_all, partitions), submit)

    def _ask_coordinator(
        self, writer: WritingProducer, partitions: list[NamedPartition]
    ) -> Eventually[Failures]:
        name, verify = writer.transactional_id, not writer.adds_implicitly
        home = self.topic, self.partition_of(name)
        if self._leaders.of(home) == self._cluster.node_id:
            return self.enlist(name, writer.producer, partitions, BUMPING_VERSION, verify)
        question = home, name, writer.producer, partitions, verify
        return catching(partial(_fail_all, partitions), self._ask_other_broker, *question)

    async def _ask_other_broker(
        self,
        home: NamedPartition,
        name: str,
        producer: TransactionOwner,
        partitions: list[NamedPartition],
        verify: bool,
    ) -> Failures:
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
        response = await self._leaders.request(home, ADD_PARTITIONS_TO_TXN, request)
        if response.error_code:
            raise KafkaError(response.error_code)
        return {
            (topic.name, each.partition_index): each.partition_error_code
            for topic in response.results_by_transaction[0].topic_results
            for each in topic.results_by_partition
            if each.partition_error_code
        }

    async def _completion(self, shard: Shard[Transactions], name: str) -> None:
        if shard.state.is_ending(name):
            completion = self._completions.setdefault(name, trio.Event())
            with trio.move_on_after(_PATIENCE_S):
                await shard.until_closed(completion.wait)

    def start_job(self, shard: Shard[Transactions], name: str) -> None:
        """Where nothing has to be waited for, the transaction is complete before EndTxn's reply."""
        transaction, replica = shard.state.logged[name], shard.replica
        if (
            self._hides_ending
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
            if not self._hides_ending:
                await trio.sleep(_ENDING_S)
            exhausted = transaction.producer_epoch == MAX_EPOCH
            unused_id = await self._cluster.next_producer_id() if exhausted else NO_PRODUCER_ID
            await self.markers.deliver(_marker(shard, transaction), transaction.partitions)
            shard.execute(Transactions.complete, name, unused_id)
        finally:
            if (completion := self._completions.pop(name, None)) is not None:
                completion.set()
