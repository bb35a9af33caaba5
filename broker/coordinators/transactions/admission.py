"""A leader's check before a transaction's first write to a partition (KIP-890).

Records that the coordinator does not know of would never get a marker, and would hold back
every read_committed consumer of the partition for good.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec import Struct

from ....protocol.errors import ErrorCode
from ...config import Settings
from ...pending import Eventually, is_at_hand, then
from ...replication.replica import Replica
from ..leaders import UNREACHABLE
from ..machine import TransactionOwner
from .partitions import Failures, NamedPartition

if TYPE_CHECKING:
    from .markers import Marker


class WritingProducer(Struct, frozen=True):
    """A producer that wants to write, and what the version of its request says of it."""

    transactional_id: str
    producer: TransactionOwner
    #: It leaves adding partitions to their leaders.
    adds_implicitly: bool
    #: It understands TRANSACTION_ABORTABLE.
    knows_abortable: bool
    #: The error that makes it send the same request to the same broker again.
    retry_code: ErrorCode


class _Guard:
    """Stands for as long as no marker of one producer is appended on this broker."""


class FirstWriteCheck:
    def __init__(
        self,
        settings: Settings,
        ask_coordinator: Callable[[WritingProducer, list[NamedPartition]], Eventually[Failures]],
    ) -> None:
        self._settings = settings
        self._ask_coordinator = ask_coordinator
        self._guards: WeakValueDictionary[int, _Guard] = WeakValueDictionary()

    def on_marker(self, marker: "Marker") -> None:
        # After an epoch bump there is no need: the log itself refuses the older epoch.
        if not marker.bumped:
            self._guards.pop(marker.producer.id, None)

    def admit(
        self, writer: WritingProducer, replicas: Sequence[Replica]
    ) -> Eventually[dict[Replica, ErrorCode]]:
        """Gives those that the writer may not append to. For the others, the permission lasts
        until the caller next suspends."""
        if not (writer.adds_implicitly or self._settings.transaction_partition_verification_enable):
            return {}
        producer_id = writer.producer.id
        epochs = {replica: replica.leader_epoch for replica in replicas}
        answer = self._ask_coordinator(writer, [(r.topic, r.index) for r in epochs])
        guard = None
        if not is_at_hand(answer):
            guard = self._guards.setdefault(producer_id, _Guard())

        def refusals(failures: Failures) -> dict[Replica, ErrorCode]:
            # The answer may be about a transaction that has ended since.
            outdated = guard is not None and self._guards.get(producer_id) is not guard
            refused = {}
            for replica, epoch in epochs.items():
                if code := failures.get((replica.topic, replica.index)):
                    refused[replica] = _for_writer(code, writer)
                elif outdated or replica.leader_epoch != epoch:
                    refused[replica] = writer.retry_code
            return refused

        return then(answer, refusals)


def _for_writer(code: ErrorCode, writer: WritingProducer) -> ErrorCode:
    if code in UNREACHABLE or code is ErrorCode.OPERATION_NOT_ATTEMPTED:
        return writer.retry_code
    if code is ErrorCode.CONCURRENT_TRANSACTIONS and not writer.adds_implicitly:
        return writer.retry_code
    if code is ErrorCode.PRODUCER_FENCED:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    if code is ErrorCode.TRANSACTION_ABORTABLE and not writer.knows_abortable:
        return ErrorCode.INVALID_TXN_STATE
    if code is ErrorCode.CLUSTER_AUTHORIZATION_FAILED:  # That is about this broker's rights.
        return ErrorCode.INVALID_TXN_STATE
    return code
