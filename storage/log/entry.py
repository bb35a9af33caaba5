"""What the checkpoint says about one log."""

import msgspec


class CheckpointEntry(msgspec.Struct, array_like=True, gc=False):
    topic_id: bytes
    start_offset: int = 0
    recovery_point: int = 0
    """A lower bound of what is synced."""
    high_watermark: int = 0
    cleaned_offset: int = 0
    settled: bool = False
    """The log ended at the recovery point, with no transaction undecided, as described below."""
    size: int = 0
    active_base_offset: int = 0
    active_size: int = 0
    oldest_time: int = 0
    """When the first segment was last modified, for retention."""
    epochs: list[tuple[int, int]] = []
    revisit: tuple[int, int] | None = None
    purged_offset: int = 0
