"""A segment's sparse offset and time indexes, as arrays, and Kafka's files of them."""

import sys
from array import array

import msgspec


class Index(msgspec.Struct):
    """Offsets are relative to the segment's base, and are the last of their batches.

    Each offset entry begins a slot, which runs to the next entry; slot -1 comes before the first.
    A time entry, made with an offset entry if the time has risen, is the latest time so far.
    """

    offsets: "array[int]" = msgspec.field(default_factory=lambda: array("i"))
    positions: "array[int]" = msgspec.field(default_factory=lambda: array("i"))
    times: "array[int]" = msgspec.field(default_factory=lambda: array("q"))
    time_offsets: "array[int]" = msgspec.field(default_factory=lambda: array("i"))

    @property
    def size(self) -> int:
        return 8 * len(self.offsets) + 12 * len(self.times)

    def add(self, offset: int, position: int, latest_time: int, its_offset: int) -> None:
        self.offsets.append(offset)
        self.positions.append(position)
        if latest_time > (self.times[-1] if self.times else -1):
            self.times.append(latest_time)
            self.time_offsets.append(its_offset)

    def copy(self) -> "Index":
        return Index(self.offsets[:], self.positions[:], self.times[:], self.time_offsets[:])

    def encode(self) -> tuple[bytes, bytes]:
        """The contents of the .index and .timeindex files."""
        halves = array("i", _swapped(self.times).tobytes())
        return (
            _interleave(_swapped(self.offsets), _swapped(self.positions)).tobytes(),
            _interleave(halves[0::2], halves[1::2], _swapped(self.time_offsets)).tobytes(),
        )

    @classmethod
    def decode(cls, offset_file: bytes, time_file: bytes) -> "Index | None":
        """None unless both hold whole entries. Damage of another length can keep a checksum."""
        if len(offset_file) % 8 or len(time_file) % 12:
            return None
        pairs, triples = _swapped(array("i", offset_file)), array("i", time_file)
        times = array("q", _interleave(triples[0::3], triples[1::3]).tobytes())
        return cls(pairs[0::2], pairs[1::2], _swapped(times), _swapped(triples[2::3]))


def _swapped(numbers: "array[int]") -> "array[int]":
    """A copy, converted between this machine's byte order and big-endian."""
    numbers = numbers[:]
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers


def _interleave(*columns: "array[int]") -> "array[int]":
    rows = array("i", [0]) * (len(columns) * len(columns[0]))
    for number, column in enumerate(columns):
        rows[number :: len(columns)] = column
    return rows
