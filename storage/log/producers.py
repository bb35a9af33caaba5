"""What a partition remembers of idempotent and transactional producers (KIP-98, 360 and 890)."""

import logging
import struct
import sys
from operator import attrgetter

import msgspec

from ...protocol.checksum import crc32c
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.records import CONTROL, TRANSACTIONAL, BatchHeader, build_marker, read_marker
from ..disk import Buffer
from ..segment.aborted import Aborted

logger = logging.getLogger(__name__)

_IN_USE = sys.maxsize
_REMEMBERED_BATCHES = 5
_MAX_SEQUENCE = 0x7FFFFFFF
_MAX_EPOCH = 0x7FFF
_SNAPSHOT_HEAD = struct.Struct(">hI")
_SNAPSHOT_COUNT = struct.Struct(">i")
_SNAPSHOT_ENTRY = struct.Struct(">qhiqiqiq")


class Producer(msgspec.Struct, gc=False):
    id: int
    epoch: int
    last_sequence: int = -1
    last_timestamp: int = -1
    coordinator_epoch: int = -1
    transaction_start: int = -1
    """The first offset of its open transaction, or -1."""
    batches: list[tuple[int, int, int, int]] = []
    """The base sequence, base offset, last offset delta and time of its latest batches."""
    idle_since: int = _IN_USE
    """When `expire` first found it after its latest batch. Records' timestamps are the client's,
    and say nothing of this."""

    @property
    def last_offset(self) -> int:
        """The last offset of its latest batch of data in this epoch, or -1."""
        return self.batches[-1][1] + self.batches[-1][2] if self.batches else -1

    def marker(self, timestamp: int, *, commit: bool) -> bytearray:
        """For a tool that ends its transaction. It fences no producer and no coordinator."""
        return build_marker(self.id, self.epoch, commit, max(self.coordinator_epoch, 0), timestamp)


class _Attempt(msgspec.Struct, gc=False):
    """A producer's tries to open a transaction, until one of its batches or markers is stored."""

    epoch: int
    lowest_sequence: int
    starts_at_zero: bool
    idle_since: int = _IN_USE


class Producers:
    def __init__(self, limit: int) -> None:
        self.unreplicated: list[tuple[int, int]] = []
        """The first offset and marker of ended transactions, until the marker is committed."""
        self._limit = limit
        self._by_id: dict[int, Producer] = {}
        self._attempts: dict[int, _Attempt] = {}
        self._open: dict[int, int] = {}
        """Each open transaction's first offset, in rising order, by producer id."""

    def active(self) -> list[Producer]:
        return list(self._by_id.values())

    def in_transactions(self) -> list[Producer]:
        return [self._by_id[producer_id] for producer_id in self._open]

    def knows(self, producer_id: int) -> bool:
        return producer_id in self._by_id

    def has_open_transaction(self, producer_id: int, epoch: int) -> bool:
        return producer_id in self._open and self._by_id[producer_id].epoch == epoch

    def first_unstable_offset(self, high_watermark: int) -> int | None:
        first = next(iter(self._open.values())) if self._open else None
        if self.unreplicated:
            self.unreplicated = [each for each in self.unreplicated if each[1] >= high_watermark]
            for start, _ in self.unreplicated:
                if first is None or start < first:
                    first = start
        return first

    def expire(self, now: int, after_ms: int) -> None:
        """Ages are counted by these calls alone, so `now` may be on any clock that never jumps."""

        def is_old(each: Producer | _Attempt) -> bool:
            each.idle_since = min(each.idle_since, now)
            return now - each.idle_since >= after_ms

        for producer in filter(is_old, self._idle()):
            del self._by_id[producer.id]
        self._attempts = {id: each for id, each in self._attempts.items() if not is_old(each)}

    def time_of(self, producer_id: int, base_offset: int) -> int:
        """The timestamp of the batch that `check` has found to be a duplicate's original."""
        return next(each[3] for each in self._by_id[producer_id].batches if each[1] == base_offset)

    def _idle(self) -> list[Producer]:
        return [producer for producer in self._by_id.values() if producer.transaction_start < 0]

    # A leader's checks

    def check(self, header: BatchHeader, batch: Buffer) -> int | None:
        """Raises if the batch may not be appended. For a duplicate, returns the first's offset."""
        producer = self._by_id.get(header.producer_id)
        if producer is None:
            if header.attributes & CONTROL:
                _check_coordinator(batch, -1)
            self._check_attempt(header, True)
            return None  # Its state may have expired, so any sequence will do (KIP-360).
        epoch, sequence = header.producer_epoch, header.base_sequence
        if epoch < producer.epoch:
            raise _stale_epoch(producer, epoch)
        if header.attributes & CONTROL:
            _check_coordinator(batch, producer.coordinator_epoch)
            return None
        same_epoch = epoch == producer.epoch
        expected = (producer.last_sequence + 1) & _MAX_SEQUENCE if same_epoch else 0
        # What a coordinator writes in a producer's name has no sequence.
        if sequence != expected and sequence >= 0:
            for earlier, base_offset, delta, _ in producer.batches if same_epoch else ():
                if earlier == sequence and delta == header.last_offset_delta:
                    return base_offset
            raise _out_of_order(header, expected)
        self._check_attempt(header, not producer.batches)
        if producer.transaction_start >= 0 and not header.attributes & TRANSACTIONAL:
            raise KafkaError(
                ErrorCode.INVALID_TXN_STATE, f"Producer {producer.id} has a transaction open."
            )
        return None

    def check_bumped_marker(self, producer_id: int, epoch: int) -> None:
        """Where each transaction bumps the epoch, a marker with the epoch of the open one is a
        late copy of the last one's (KIP-890)."""
        if self.has_open_transaction(producer_id, epoch) and epoch != _MAX_EPOCH:
            raise _stale_epoch(self._by_id[producer_id], epoch)

    def note_attempt(self, header: BatchHeader, bumps_epochs: bool) -> None:
        """A batch is to open a transaction, once the coordinator agrees. Later ones wait for it.

        Where each transaction bumps the epoch, an unknown producer starts at 0 (KIP-890).
        """
        producer_id, epoch, sequence = (
            header.producer_id,
            header.producer_epoch,
            header.base_sequence,
        )
        producer = self._by_id.get(producer_id)
        if producer is not None and epoch < producer.epoch:
            raise _stale_epoch(producer, epoch)
        attempt = self._attempts.setdefault(producer_id, _Attempt(epoch, sequence, bumps_epochs))
        if epoch > attempt.epoch or (epoch == attempt.epoch and sequence < attempt.lowest_sequence):
            attempt.epoch, attempt.lowest_sequence = epoch, sequence
        if len(self._attempts) > self._limit:
            del self._attempts[next(iter(self._attempts))]

    def _check_attempt(self, header: BatchHeader, is_first: bool) -> None:
        if attempt := self._attempts.get(header.producer_id):
            highest = 0 if is_first and attempt.starts_at_zero else attempt.lowest_sequence
            # A marker, and what a coordinator writes, have no sequence.
            if header.base_sequence >= 0 and header.base_sequence > min(
                highest, attempt.lowest_sequence
            ):
                raise _out_of_order(header, highest)

    def await_retry(self, header: BatchHeader) -> None:
        """A batch was refused for now. Its successors, already in flight, must not overtake it."""
        is_idempotent = header.producer_id >= 0 and header.base_sequence >= 0
        if is_idempotent and header.producer_id not in self._by_id:
            self._admit(header).last_sequence = header.base_sequence - 1

    # What the log holds

    def add(self, header: BatchHeader, batch: Buffer) -> Aborted | None:
        """Takes in a stored batch, and returns the transaction that it aborts."""
        producer = self._by_id.get(header.producer_id) or self._admit(header)
        if header.producer_epoch != producer.epoch:
            producer.epoch, producer.last_sequence = header.producer_epoch, -1
            producer.batches = []
        producer.idle_since, producer.last_timestamp = _IN_USE, header.max_timestamp
        if self._attempts and header.attributes & TRANSACTIONAL:
            self._attempts.pop(producer.id, None)
        if header.attributes & CONTROL:
            marker = _read_marker(batch)
            return marker and self._end_transaction(producer, header.base_offset, *marker)
        sequence, delta = header.base_sequence, header.last_offset_delta
        if sequence >= 0:
            producer.last_sequence = (sequence + delta) & _MAX_SEQUENCE
            batches = producer.batches
            batches.append((sequence, header.base_offset, delta, header.max_timestamp))
            if len(batches) > _REMEMBERED_BATCHES:
                del batches[0]
        # A batch that the cleaner emptied may have outlived its marker.
        if header.attributes & TRANSACTIONAL and producer.transaction_start < 0 and header.count:
            producer.transaction_start = self._open[producer.id] = header.base_offset
        return None

    def _admit(self, header: BatchHeader) -> Producer:
        if len(self._by_id) >= self._limit:
            oldest = sorted(self._idle(), key=_last_use)[: self._limit // 10 + 1]
            for each in oldest:
                del self._by_id[each.id]
            if oldest:
                logger.warning(
                    "A partition is at max.producers.per.partition, and forgets its %d longest "
                    "unused producer(s). A retry from one of those would be stored again.",
                    len(oldest),
                )
        producer = Producer(header.producer_id, header.producer_epoch)
        self._by_id[producer.id] = producer
        return producer

    def _end_transaction(
        self, producer: Producer, offset: int, commit: bool, coordinator_epoch: int
    ) -> Aborted | None:
        producer.coordinator_epoch, producer.transaction_start = coordinator_epoch, -1
        start = self._open.pop(producer.id, None)
        if start is None:
            return None
        self.unreplicated.append((start, offset))
        stable = next(iter(self._open.values()), offset + 1)
        return None if commit else Aborted(producer.id, start, offset, stable)

    # Kafka's .snapshot file

    def encode(self) -> bytes:
        """Empty if there are no producers. Kafka writes a producer's last batch; this writes all
        that it remembers, the last one last, so that any retry is still known after a restart."""
        entries = [
            _SNAPSHOT_ENTRY.pack(
                producer.id,
                producer.epoch,
                (sequence + delta) & _MAX_SEQUENCE if offset >= 0 else producer.last_sequence,
                offset + delta,
                delta,
                producer.last_timestamp if offset == producer.last_offset - delta else time,
                producer.coordinator_epoch,
                producer.transaction_start,
            )
            for producer in self._by_id.values()
            for sequence, offset, delta, time in producer.batches or [(-1, -1, 0, -1)]
        ]
        body = _SNAPSHOT_COUNT.pack(len(entries)) + b"".join(entries)
        return _SNAPSHOT_HEAD.pack(1, crc32c(body)) + body if entries else b""

    @classmethod
    def decode(cls, data: bytes, limit: int) -> "Producers":
        """Raises ValueError."""
        producers = cls(limit)
        if not data:
            return producers
        body = data[_SNAPSHOT_HEAD.size :]
        if data[: _SNAPSHOT_HEAD.size] != _SNAPSHOT_HEAD.pack(1, crc32c(body)):
            raise ValueError("the snapshot fails its checksum")
        for entry in _SNAPSHOT_ENTRY.iter_unpack(body[_SNAPSHOT_COUNT.size :]):
            id, epoch, sequence, offset, delta, time, coordinator_epoch, start = entry
            batches = producers._by_id[id].batches if id in producers._by_id else []
            if offset >= 0:
                batches.append(((sequence - delta) & _MAX_SEQUENCE, offset - delta, delta, time))
            producers._by_id[id] = Producer(
                id, epoch, sequence, time, coordinator_epoch, start, batches
            )
        for producer in sorted(producers.active(), key=attrgetter("transaction_start")):
            if producer.transaction_start >= 0:
                producers._open[producer.id] = producer.transaction_start
        return producers


def _last_use(producer: Producer) -> tuple[int, int]:
    """Of those that `expire` cannot tell apart, the log's order tells."""
    return producer.idle_since, producer.last_offset if producer.batches else sys.maxsize


def _read_marker(batch: Buffer) -> tuple[bool, int] | None:
    """None for a control batch that the cleaner emptied, or of another kind."""
    try:
        return read_marker(batch)
    except KafkaError:
        return None


def _check_coordinator(batch: Buffer, latest_epoch: int) -> None:
    if (marker := _read_marker(batch)) and marker[1] < latest_epoch:
        raise KafkaError(
            ErrorCode.TRANSACTION_COORDINATOR_FENCED,
            f"Coordinator epoch {marker[1]} is older than {latest_epoch}.",
        )


def _stale_epoch(producer: Producer, epoch: int) -> KafkaError:
    return KafkaError(
        ErrorCode.INVALID_PRODUCER_EPOCH,
        f"Producer {producer.id} has reached epoch {producer.epoch}, so {epoch} is too old.",
    )


def _out_of_order(header: BatchHeader, expected: int) -> KafkaError:
    return KafkaError(
        ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER,
        f"Producer {header.producer_id} sent sequence {header.base_sequence}, not {expected}.",
    )
