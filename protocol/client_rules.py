"""What the protocol leaves to clients, and all of them do alike."""

import struct
from collections.abc import Iterable

from .records import BatchHeader

_WORD = 0xFFFFFFFF


def partition_of_key(key: bytes, partitions: int) -> int:
    """As Java's client, kafka-python and aiokafka place it: by MurmurHash2."""
    factor, whole = 0x5BD1E995, len(key) & ~3
    state = 0x9747B28C ^ len(key)
    for (word,) in struct.iter_unpack("<I", key[:whole]):
        word = word * factor & _WORD
        state = (state * factor ^ (word ^ word >> 24) * factor) & _WORD
    if tail := key[whole:]:
        state = (state ^ int.from_bytes(tail, "little")) * factor & _WORD
    state = (state ^ state >> 13) * factor & _WORD
    return ((state ^ state >> 15) & 0x7FFFFFFF) % partitions


class BatchFilter:
    """Tells the batches that a consumer is given from markers and aborted ones."""

    def __init__(self, aborted: Iterable[tuple[int, int]]) -> None:
        """`aborted` holds the producer id and first offset of each aborted transaction."""
        self._ahead = sorted(aborted, key=lambda abort: abort[1], reverse=True)
        self._aborting: set[int] = set()

    def passes(self, header: BatchHeader) -> bool:
        """To be asked of every batch, in order."""
        while self._ahead and self._ahead[-1][1] <= header.last_offset:
            self._aborting.add(self._ahead.pop()[0])
        if header.is_control:
            self._aborting.discard(header.producer_id)
            return False
        aborted = header.is_transactional and header.producer_id in self._aborting
        return header.count > 0 and not aborted
