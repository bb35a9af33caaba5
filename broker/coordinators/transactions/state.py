"""The transactional ids of one partition of `__transaction_state`.

    Empty or Complete --add--> Ongoing --end, timeout or a new producer--> Prepare
    Prepare --every partition has its marker--> Complete

Prepare is the decision. Markers are follow-up work, which a new leader repeats.
"""

from collections.abc import Container, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from ....protocol.errors import ErrorCode, KafkaError
from ...config import Settings
from ..machine import NO_PRODUCER_ID, Machine, TransactionOwner, Turn
from .partitions import Failures, NamedPartition, by_topic
from .records import (
    BUMPING_VERSION,
    COMMITTED,
    ENDING,
    FORMAT,
    MAX_EPOCH,
    NO_EPOCH,
    EnlistedPartitions,
    Status,
    Transaction,
    TransactionKey,
)

# A Complete record only saves a new leader from repeating markers. It waits this long, since
# the next transaction's first record makes it needless.
_COMPLETION_DELAY_MS = 100
_EXPIRED_PER_BATCH = 100
_ONGOING = Status.Ongoing


class AskAgain(KafkaError):
    """The request has begun to end a transaction, and has its answer once that is complete."""

    def __init__(self, *, as_kafka: bool) -> None:
        super().__init__(ErrorCode.CONCURRENT_TRANSACTIONS)
        #: Kafka too answers with this error here.
        self.as_kafka = as_kafka


class Transactions(Machine):
    format = FORMAT

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        #: As the log has them, the longest unchanged first.
        self.logged: dict[str, Transaction] = {}
        self._ongoing: dict[str, Transaction] = {}
        self._completed: dict[str, Transaction] = {}
        # When each ongoing one began, on the clock `awake`. Not stored: a load has only
        # `started_at`.
        self._began: dict[str, int] = {}

    def apply(self, key: TransactionKey, value: Transaction | None, producer_id: int) -> None:
        name = key.transactional_id
        self.logged.pop(name, None)
        self._ongoing.pop(name, None)
        self._completed.pop(name, None)
        if value is not None:
            self.logged[name] = value
            if value.status == _ONGOING:
                self._ongoing[name] = value
        if name not in self._ongoing:
            self._began.pop(name, None)

    def resume(self, turn: Turn) -> None:
        for name, transaction in self.logged.items():
            if transaction.status in ENDING:
                turn.follow_up(name)
            elif (
                transaction.status == Status.Empty
                and not self._settings.behaviour.remembers_epoch_bumps
            ):
                # Kafka does not store it, and so fences a producer that retries its bump now.
                self.logged[name] = replace(transaction, previous_epoch=NO_EPOCH)
        self._watch_timeouts(turn)
        self._watch_expiry(turn)

    def get(self, name: str) -> Transaction | None:
        return self._completed.get(name) or self.logged.get(name)

    def is_ending(self, name: str) -> bool:
        transaction = self.get(name)
        return transaction is not None and transaction.status in ENDING

    def describe(self, turn: Turn, name: str) -> Transaction:
        transaction = self.get(name)
        if transaction is None:
            raise KafkaError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND)
        return transaction

    def list_all(self, turn: Turn) -> dict[str, Transaction]:
        return self.logged | self._completed

    # Producers

    def init(
        self, turn: Turn, name: str, timeout_ms: int, held: TransactionOwner | None, unused_id: int
    ) -> TransactionOwner:
        """Fence every earlier producer. One that names what it `held` is recovering (KIP-360)."""
        old = self.get(name)
        new = Transaction(unused_id, 0, timeout_ms, updated_at=turn.now)
        if old is None:
            self._make_room(turn)
        else:
            retry = held is not None and old.succeeds(held)
            if held is not None and held.id != old.producer_id and not retry:
                raise KafkaError(ErrorCode.PRODUCER_FENCED)
            _check_settled(old)
            if old.status == _ONGOING:  # As in Kafka, even a producer with an old epoch ends it.
                self._prepare(turn, name, old, commit=False, bump=True)
                raise AskAgain(as_kafka=True)
            if held not in (None, old.producer) and not retry:
                raise KafkaError(ErrorCode.PRODUCER_FENCED)
            held_epoch = NO_EPOCH if held is None else held.epoch
            new = replace(new, previous_epoch=held_epoch, previous_producer_id=old.producer_id)
            if retry:
                new = replace(
                    old,
                    timeout_ms=timeout_ms,
                    status=Status.Empty,
                    started_at=-1,
                    updated_at=turn.now,
                )
            elif old.producer_epoch + 1 < MAX_EPOCH:
                new = replace(
                    new, producer_id=old.producer_id, producer_epoch=old.producer_epoch + 1
                )
            if self._settings.behaviour.keeps_last_transaction_start:
                new = replace(new, started_at=old.started_at)
        _write(turn, name, new)
        self._watch_expiry(turn)
        return new.producer

    def add(
        self,
        turn: Turn,
        name: str,
        producer: TransactionOwner,
        partitions: Sequence[NamedPartition],
        version: int,
    ) -> Failures:
        """It takes all or refuses all, so unlike `verify` it returns no failure."""
        old = self._owned(name, producer)
        _check_settled(old)
        present = old.partitions
        together = dict.fromkeys([*present, *partitions])
        ongoing = old.status == _ONGOING
        if ongoing and len(together) == len(present):
            return {}
        new = replace(
            old,
            status=_ONGOING,
            topics=[EnlistedPartitions(*each) for each in by_topic(together)],
            updated_at=turn.now,
            started_at=old.started_at if ongoing else turn.now,
            version=version,
        )
        _write(turn, name, new)
        if not ongoing:
            self._began[name] = turn.now - self.timers.skew
        self._watch_timeouts(turn)
        return {}

    def verify(
        self,
        turn: Turn,
        name: str,
        producer: TransactionOwner,
        partitions: Sequence[NamedPartition],
    ) -> Failures:
        transaction = self._owned(name, producer)
        _check_settled(transaction)
        added = set(transaction.partitions)
        return {each: ErrorCode.TRANSACTION_ABORTABLE for each in partitions if each not in added}

    def end(
        self, turn: Turn, name: str, producer: TransactionOwner, commit: bool, bump: bool
    ) -> TransactionOwner:
        """Returns who the producer is from now on, which changes only with `bump` (KIP-890)."""
        old = self.get(name)
        if bump and old and old.status not in (_ONGOING, Status.Empty) and old.succeeds(producer):
            return _repeat(old, commit)
        old = self._owned(name, producer)
        if old.status != _ONGOING:
            if not self._settings.behaviour.hides_concurrent_transactions:
                _check_settled(old)
            if not bump:
                return _repeat(old, commit)
            _check_settled(old)
            if commit:
                raise KafkaError(ErrorCode.INVALID_TXN_STATE)
            # The producer cannot tell whether a write is still on its way to open a transaction.
            old = replace(old, started_at=turn.now)
        new = self._prepare(turn, name, old, commit, bump)
        if new.producer_epoch == MAX_EPOCH:
            raise AskAgain(as_kafka=False)  # Completion brings a new producer id.
        return new.producer

    def _owned(self, name: str, producer: TransactionOwner) -> Transaction:
        transaction = self.get(name)
        if transaction is None or transaction.producer_id != producer.id:
            raise KafkaError(ErrorCode.INVALID_PRODUCER_ID_MAPPING)
        if transaction.producer_epoch != producer.epoch:
            raise KafkaError(ErrorCode.PRODUCER_FENCED)
        return transaction

    # Ending

    def _prepare(
        self, turn: Turn, name: str, old: Transaction, commit: bool, bump: bool
    ) -> Transaction:
        # Before 4.0 an abort raises the epoch too, but leaves no trace of that.
        is_traced = bump and not self._settings.behaviour.fences_aborted_producers
        new = replace(
            old,
            status=Status.PrepareCommit if commit else Status.PrepareAbort,
            updated_at=turn.now,
            version=BUMPING_VERSION if is_traced else 0,
            producer_epoch=old.producer_epoch + bump,
            previous_epoch=old.producer_epoch if is_traced else NO_EPOCH,
        )
        _write(turn, name, new)
        turn.follow_up(name)
        return new

    def complete(self, turn: Turn, name: str, unused_id: int = NO_PRODUCER_ID) -> None:
        """Every marker is committed. A producer whose epochs have run out needs `unused_id`."""
        old = self.logged[name]
        status = Status.CompleteCommit if old.status in COMMITTED else Status.CompleteAbort
        new = replace(old, status=status, topics=[], updated_at=turn.now)
        if old.producer_epoch == MAX_EPOCH:
            new = replace(
                new, producer_id=unused_id, producer_epoch=0, previous_producer_id=old.producer_id
            )
            _write(turn, name, new)
            return
        self._completed[name] = new
        if not self.timers.is_set(self._log_completions):
            self.timers.set(turn.now + _COMPLETION_DELAY_MS, self._log_completions)

    def _log_completions(self, turn: Turn) -> None:
        turn.write([(TransactionKey(name), each) for name, each in self._completed.items()])

    # Time

    def _watch_timeouts(self, turn: Turn) -> None:
        if self._ongoing and not self.timers.is_set(self._abort_overdue):
            interval = self._settings.transaction_abort_timed_out_transaction_cleanup_interval_ms
            self.timers.set(turn.now + interval, self._abort_overdue)

    def _abort_overdue(self, turn: Turn) -> None:
        skew = self.timers.skew
        for name, transaction in list(self._ongoing.items()):
            began = self._began.setdefault(name, min(transaction.started_at, turn.now) - skew)
            if began + transaction.timeout_ms < turn.now - skew:
                self._prepare(turn, name, transaction, commit=False, bump=True)
        self._watch_timeouts(turn)

    def abort_in_topics(self, turn: Turn, topics: Container[str]) -> None:
        """End the open transactions that touch these topics, as their timeouts would."""
        for name, transaction in list(self._ongoing.items()):
            if any(topic in topics for topic, _ in transaction.partitions):
                self._prepare(turn, name, transaction, commit=False, bump=True)

    def _watch_expiry(self, turn: Turn) -> None:
        if self.logged and not self.timers.is_set(self._forget_unused):
            interval = self._settings.transaction_remove_expired_transaction_cleanup_interval_ms
            self.timers.set(turn.now + interval, self._forget_unused)

    def _forget_unused(self, turn: Turn) -> None:
        since = turn.now - self._settings.transactional_id_expiration_ms
        names = list(islice(self._unused(since), _EXPIRED_PER_BATCH))
        turn.write([(TransactionKey(name), None) for name in names])
        if len(names) == _EXPIRED_PER_BATCH:
            self.timers.set(turn.now + 1, self._forget_unused)
        self._watch_expiry(turn)

    def _make_room(self, turn: Turn) -> None:
        if len(self.logged) >= self._settings.max_transactional_ids_per_partition:
            oldest = next(self._unused(turn.now), None)
            if oldest is None:
                raise KafkaError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
            turn.write([(TransactionKey(oldest), None)])

    def _unused(self, since: int) -> Iterator[str]:
        for name, transaction in self.logged.items():
            if transaction.updated_at > since:
                return
            if transaction.status != _ONGOING and transaction.status not in ENDING:
                yield name


def _write(turn: Turn, name: str, transaction: Transaction) -> None:
    turn.write([(TransactionKey(name), transaction)])


def _check_settled(transaction: Transaction) -> None:
    if transaction.status in ENDING:
        raise KafkaError(ErrorCode.CONCURRENT_TRANSACTIONS)


def _repeat(transaction: Transaction, commit: bool) -> TransactionOwner:
    """The answer to an EndTxn whose transaction has been decided already."""
    if transaction.status == Status.Empty or commit != (transaction.status in COMMITTED):
        raise KafkaError(ErrorCode.INVALID_TXN_STATE)
    _check_settled(transaction)
    return transaction.producer
