"""Gaps in a producer's sequences that come of a refusal, and that its retries will close.

The batches in flight behind a refused one are told to retry, not that they skip ahead. That would
make librdkafka start a new epoch and write again whatever it is unsure of, on every partition
(confluentinc/librdkafka#4953). Only the error differs: no gap is ever written, and a true one is
reported a few tries later.
"""

from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.records import HEADER_SIZE, MAGIC, BatchHeader, read_header
from ...replication.replica import Replica

#: Refusals after which the producer sends the same batch again.
PASSING = (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.NOT_ENOUGH_REPLICAS)

# How many batches an idempotent producer may have on their way to one partition.
_IN_FLIGHT = 5
_MOST_TRIES = 4 * _IN_FLIGHT
# After this long, a refused batch has probably been written through another leader.
_RETRY_EXPECTED_MS = 30_000

# By topic id: a refusal says nothing of a later topic with the same name.
_Key = tuple[bytes, int]


class SequenceGaps:
    """What one connection has been refused, by topic and partition."""

    __slots__ = ("_epochs", "_tries", "refused")

    def __init__(self) -> None:
        #: The earliest batch that has yet to come again, and when it was refused.
        self.refused: dict[_Key, tuple[BatchHeader, int]] = {}
        self._tries: dict[_Key, int] = {}
        self._epochs: dict[_Key, int] = {}

    def note_refusal(self, topic_id: bytes, index: int, batch: memoryview, now: int) -> None:
        key = topic_id, index
        self._allow_tries(key)
        if len(batch) >= HEADER_SIZE and (header := read_header(batch)).magic == MAGIC:
            earlier = self._awaited(key, now)
            if earlier is None or not _follows(header, earlier):
                self.refused[key] = header, now

    def keep_order(self, replica: Replica, header: BatchHeader, now: int) -> None:
        """A producer that the log does not know may start anywhere, but not past its retry.

        That retry may have gone to another leader and never come. So this only delays, and leaves
        no trace in the log's producer state.
        """
        key = replica.topic_id, replica.index
        earlier = self._awaited(key, now)
        if earlier is None or not _follows(header, earlier):
            self.refused.pop(key, None)
        elif not replica.log.producers.knows(header.producer_id):
            # Make sure that `excuse` asks for a retry of this batch.
            self._tries[key] = max(self._tries[key], 1)
            raise KafkaError(ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER)

    def excuse(self, replica: Replica) -> bool:
        """Whether to ask for a retry instead of reporting the gap that has just been found."""
        key, epoch = (replica.topic_id, replica.index), replica.leader_epoch
        # The refusal may have come from the partition's last leader.
        if len(replica.state.replicas) > 1 and epoch and self._epochs.get(key) != epoch:
            self._epochs[key] = epoch
            self._allow_tries(key)
        if not self._tries.get(key):
            return False
        self._tries[key] -= 1
        return True

    def _awaited(self, key: _Key, now: int) -> BatchHeader | None:
        header, refused_at = self.refused.get(key, (None, now))
        return header if now - refused_at < _RETRY_EXPECTED_MS else None

    def _allow_tries(self, key: _Key) -> None:
        self._tries[key] = min(self._tries.get(key, 0) + _IN_FLIGHT, _MOST_TRIES)


def _follows(header: BatchHeader, earlier: BatchHeader) -> bool:
    return (
        header.producer_id == earlier.producer_id
        and header.producer_epoch == earlier.producer_epoch
        and header.base_sequence > earlier.base_sequence
    )
