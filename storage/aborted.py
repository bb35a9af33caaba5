"""The aborted transactions that end in a segment, and Kafka's .txnindex file of them."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

_ENTRY = struct.Struct(">hqqqq")


class Aborted(NamedTuple):
    producer_id: int
    first_offset: int
    last_offset: int
    """The marker's."""
    last_stable_offset: int
    """No transaction that ends later begins below this."""


def encode_aborted(transactions: Iterable[Aborted]) -> bytes:
    return b"".join(_ENTRY.pack(0, *transaction) for transaction in transactions)


def decode_aborted(data: bytes) -> list[Aborted]:
    """Ignores an entry at the end that is cut short."""
    whole = data[: len(data) - len(data) % _ENTRY.size]
    return [Aborted(*fields[1:]) for fields in _ENTRY.iter_unpack(whole)]
