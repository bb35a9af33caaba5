"""The aborted transactions that end in a segment, and Kafka's .txnindex file of them."""

import struct
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_ENTRY = struct.Struct(">hqqqq")


class Aborted(NamedTuple):
    producer_id: int
    first_offset: int
    last_offset: int
    """The marker's."""
    last_stable_offset: int
    """No transaction that ends later begins below this."""


class AbortedList:
    """In the order of their markers. As objects they would take four times the memory."""

    __slots__ = ("_firsts", "_lasts", "_producers", "_stables")

    def __init__(self, transactions: Iterable[Aborted] = ()) -> None:
        self._producers, self._firsts = array("q"), array("q")
        self._lasts, self._stables = array("q"), array("q")
        for transaction in transactions:
            self.append(transaction)

    def __iter__(self) -> Iterator[Aborted]:
        return map(Aborted, self._producers, self._firsts, self._lasts, self._stables)

    def append(self, transaction: Aborted) -> None:
        self._producers.append(transaction.producer_id)
        self._firsts.append(transaction.first_offset)
        self._lasts.append(transaction.last_offset)
        self._stables.append(transaction.last_stable_offset)

    def copy(self) -> "AbortedList":
        copy = AbortedList()
        copy._producers, copy._firsts = self._producers[:], self._firsts[:]
        copy._lasts, copy._stables = self._lasts[:], self._stables[:]
        return copy

    def ended_at(self, offset: int) -> Aborted | None:
        row = bisect_left(self._lasts, offset)
        if row == len(self._lasts) or self._lasts[row] != offset:
            return None
        return Aborted(self._producers[row], self._firsts[row], offset, self._stables[row])

    def collect(self, start: int, end: int, found: list[tuple[int, int]]) -> bool:
        """Adds the producer id and first offset of those that overlap a range of offsets.

        Returns whether a later segment may have more.
        """
        for row in range(bisect_left(self._lasts, start), len(self._lasts)):
            if (first := self._firsts[row]) < end:
                found.append((self._producers[row], first))
            if self._stables[row] >= end:
                return False
        return True


def encode_aborted(transactions: Iterable[Aborted]) -> bytes:
    data = bytearray()  # A join would hold an object for each at once.
    for transaction in transactions:
        data += _ENTRY.pack(0, *transaction)
    return bytes(data)


def decode_aborted(data: bytes) -> AbortedList:
    """Ignores an entry at the end that is cut short."""
    whole = data[: len(data) - len(data) % _ENTRY.size]
    return AbortedList(Aborted(*fields[1:]) for fields in _ENTRY.iter_unpack(whole))
