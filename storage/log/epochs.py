"""Where each leader epoch of a log begins (KIP-101)."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import itemgetter

_EPOCH, _START = itemgetter(0), itemgetter(1)


class Epochs:
    """Batches carry their epochs, so an entry is as durable as its data and costs no write.

    An epoch without batches is forgotten at a restart, which no follower can tell.
    """

    __slots__ = ("_entries", "latest")

    def __init__(self, entries: Iterable[tuple[int, int]] = ()) -> None:
        self._entries = list(entries)
        self.latest = self._entries[-1][0] if self._entries else -1

    def assign(self, epoch: int, start_offset: int) -> None:
        """Begins an epoch, replacing any that are later or hold nothing."""
        if epoch == self.latest or epoch < 0:
            return
        self._entries = [entry for entry in self.before(start_offset) if entry[0] <= epoch]
        if not self._entries or self._entries[-1][0] < epoch:
            self._entries.append((epoch, start_offset))
        self.latest = epoch

    def truncate_to(self, offset: int) -> None:
        self._entries = self.before(offset)
        self.latest = self._entries[-1][0] if self._entries else -1

    def before(self, offset: int) -> list[tuple[int, int]]:
        """Each epoch that begins below `offset`, with its start."""
        return self._entries[: bisect_left(self._entries, offset, key=_START)]

    def epoch_at(self, offset: int) -> int:
        found = bisect_right(self._entries, offset, key=_START)
        return self._entries[found - 1][0] if found else -1

    def end_of(self, epoch: int, log_end: int) -> tuple[int, int]:
        """The latest epoch that is not after `epoch`, and where it ends (KIP-279)."""
        if not 0 <= epoch <= self.latest:
            return -1, -1
        if epoch == self.latest:
            return epoch, log_end
        later = bisect_right(self._entries, epoch, key=_EPOCH)
        return self._entries[later - 1][0] if later else epoch, self._entries[later][1]

    def encode(self, below: int) -> bytes:
        """Kafka's leader-epoch-checkpoint file."""
        lines = [f"{epoch} {start}\n" for epoch, start in self.before(below)]
        return f"0\n{len(lines)}\n{''.join(lines)}".encode()

    @classmethod
    def decode(cls, data: bytes) -> "Epochs":
        """Raises ValueError."""
        pairs = map(bytes.split, data.splitlines()[2:])
        return cls((int(epoch), int(start)) for epoch, start in pairs)
