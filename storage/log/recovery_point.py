"""How much of a log is known to have been synced. Recovery and `klamm log check` both ask here."""

from collections.abc import Iterable
from contextlib import suppress

from ..disk import File
from ..errors import Damage
from ..folder import SUMMARY, SUSPECT, Folder
from ..sealed import unseal
from ..segment.scan import read_batches
from ..segment.summary import Summary


def read_summaries(
    folder: Folder, listing: dict[str, list[int]], from_base: int = 0
) -> dict[int, Summary]:
    """By base offset, whether or not their segments still match them, or still exist."""
    return {
        base: summary
        for suffix in (SUSPECT, SUMMARY)
        for base in listing[suffix]
        if base >= from_base
        and (summary := unseal(folder.read_derived(folder.file(base, suffix)), Summary))
    }


class RecoveryPoint:
    def __init__(self, checkpointed: int, truncations: list[int]) -> None:
        self._truncations = truncations
        self.offset = min([checkpointed, *truncations])
        """A fault below this is damage, and not a torn tail."""
        # A truncation can end the log in a segment that was compacted after the last checkpoint.
        self.batch_end = 0 if truncations else checkpointed
        """An offset at which a batch ended, if it lies in the last segment."""

    def advance(self, summaries: Iterable[Summary]) -> None:
        """A summary is written only after a sync, so it is proof where the checkpoint is lost."""
        synced = max([self.offset, *(each.end_offset for each in summaries)])
        self.offset = min([synced, *self._truncations])

    def is_leapt(self, previous_end: int, end: int) -> bool:
        """Whether the last segment goes from one batch's end to the next's without stopping here.

        No checksum covers an offset. One that damage has raised passes for a gap, and the synced
        batches after it for a torn tail. This tells them apart.
        """
        return previous_end < self.batch_end < end

    def is_contested(self, file: File, position: int, end_offset: int) -> bool:
        """Whether a whole batch at `position` claims synced offsets that those before it have.

        No crash leaves that, and either claim could be the true one.
        """
        with suppress(Damage, StopIteration):
            claimed = next(read_batches(file, "", position))[1].base_offset
            # A crash can keep all of the next batch except the first bytes of its offset.
            torn = any(claimed == end_offset % 256**kept for kept in range(8))
            return claimed < end_offset and claimed <= self.offset and not torn
        return False
