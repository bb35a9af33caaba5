"""The records of `__transaction_state`, in Kafka's format."""

from enum import IntEnum
from typing import Annotated

from msgspec import Struct

from ....protocol.types import Int8, Int16, Int32, Int64, Since, Tag
from ..machine import NO_PRODUCER_ID, TransactionOwner
from ..record_format import RecordFormat, RecordType
from .partitions import NamedPartition

NO_EPOCH = -1
#: No producer is given this epoch, so that there is always one left to fence it with.
MAX_EPOCH = 0x7FFF
#: From this transaction version on, the end of each transaction raises the producer's epoch.
BUMPING_VERSION = 2


class Status(IntEnum):
    """Under Kafka's numbers, and the names that clients see. The last two are never stored."""

    Empty = 0
    Ongoing = 1
    PrepareCommit = 2
    PrepareAbort = 3
    CompleteCommit = 4
    CompleteAbort = 5
    Dead = 6
    PrepareEpochFence = 7


ENDING = frozenset({Status.PrepareCommit, Status.PrepareAbort})
COMMITTED = frozenset({Status.PrepareCommit, Status.CompleteCommit})


class TransactionKey(Struct, frozen=True):
    transactional_id: str


class EnlistedPartitions(Struct, frozen=True):
    topic: str
    partition_ids: list[Int32]


class Transaction(Struct, frozen=True):
    """All that is known of one transactional id: its producer, and its latest transaction."""

    producer_id: Int64
    producer_epoch: Int16
    timeout_ms: Int32
    status: Int8 = Status.Empty
    topics: list[EnlistedPartitions] | None = None
    updated_at: Int64 = -1
    started_at: Int64 = -1
    previous_producer_id: Annotated[Int64, Since(1), Tag(0)] = NO_PRODUCER_ID
    version: Annotated[Int16, Since(1), Tag(2)] = 0
    # Kafka keeps this in memory alone, so a retry that spans a failover fences the producer.
    # Its tools skip the tag.
    previous_epoch: Annotated[Int16, Since(1), Tag(100)] = NO_EPOCH

    @property
    def producer(self) -> TransactionOwner:
        return TransactionOwner(self.producer_id, self.producer_epoch)

    @property
    def partitions(self) -> list[NamedPartition]:
        return [(each.topic, index) for each in self.topics or () for index in each.partition_ids]

    def succeeds(self, producer: TransactionOwner) -> bool:
        """Whether the present epoch was made for that producer, which has yet to learn of it."""
        earlier_id = self.producer_id if self.producer_epoch else self.previous_producer_id
        return producer.id == earlier_id and producer.epoch == self.previous_epoch != NO_EPOCH


FORMAT = RecordFormat([RecordType(0, TransactionKey, Transaction, version=1, flexible_from=1)])
