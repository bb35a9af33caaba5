"""One record. `records.py` builds and reads the batches that hold them."""

from collections.abc import Sequence

import msgspec


class Record(msgspec.Struct, gc=False):
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]] = ()
    timestamp: int = -1
    offset: int = 0
    #: Whether the broker set the timestamp. It is only read: no record is written with it.
    has_append_time: bool = False
