"""The .summary file, which lets a segment be opened without reading it.

Only .log files are synced. The rest derive from them, and are believed only if they match the
checksums in a summary, which in turn is believed only if it matches the segment. So they can be
written at leisure, in any order, and whatever a crash leaves of them is harmless.
"""

import msgspec


class SavedHistory(msgspec.Struct, array_like=True):
    """Vouches for the producer snapshot and the leader epochs as of the summary's end."""

    snapshot_crc: int
    """0 where there are no producers, and so no file."""
    epochs_crc: int
    unreplicated: list[tuple[int, int]]


class Summary(msgspec.Struct, array_like=True, kw_only=True):
    """Describes the first `size` bytes of a segment, all of them synced."""

    size: int
    end_offset: int
    last_position: int
    last_prefix: bytes
    """The last batch's offset, length, leader epoch and checksum: they identify the contents."""
    has_gaps: bool
    first_timestamp: int
    max_timestamp: int
    offset_of_max_timestamp: int
    written_at: int
    history: SavedHistory | None
    index_crc: int = 0
    time_index_crc: int = 0
    aborted_crc: int = 0
