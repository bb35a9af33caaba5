"""Checking a stopped broker's segments by the rules of recovery, and changing nothing."""

import logging
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from random import Random

import msgspec

from ...protocol.records import CRC_FROM
from ...protocol.types import NO_UUID
from ..checkpoint import read_checkpoint, take_stock
from ..data_dir import lock_directory
from ..disk import Disk, File
from ..errors import DataDirectoryError
from ..folder import LOG, START, TRUNCATED, Folder, read_topic_id
from ..identity import read_identity
from ..log.entry import CheckpointEntry
from ..log.recovery_point import RecoveryPoint, read_summaries
from ..segment.segment import MAX_RELATIVE_OFFSET
from ..segment.summary import Summary
from ..volume import Volume
from .journaled import JournaledSegments
from .listing import partition_directories
from .survey import SegmentSurvey, Stretch

logger = logging.getLogger(__name__)

_BASE_OFFSET_BYTES = 8


class SegmentFinding(msgspec.Struct):
    """What is wrong with one segment."""

    folder: Folder
    base_offset: int
    stretches: list[Stretch]
    missing: range = range(0)
    """Offsets after its last sound batch that were synced."""
    last_epoch: int = -1
    torn: Stretch | None = None
    """What a crash left unsynced. The broker cuts that off by itself."""
    recovery_point: int = 0
    """In the last segment, an offset at which recovery expects a batch to end."""

    @property
    def path(self) -> str:
        return self.folder.file(self.base_offset, LOG)

    @property
    def is_damage(self) -> bool:
        return bool(self.stretches or self.missing)

    @property
    def gaps(self) -> list[range]:
        """The offsets that are lost, rising."""
        between = (range(each.from_offset, each.to_offset or 0) for each in self.stretches)
        return [gap for gap in (*between, self.missing) if gap]

    def sound(self, size: int) -> list[tuple[int, int]]:
        """The start and end of each run of sound batches, in a file of this size."""
        starts = [0, *(each.end for each in self.stretches)]
        ends = [*(each.start for each in self.stretches), self.torn.start if self.torn else size]
        return list(zip(starts, ends, strict=True))

    def lines(self) -> Iterator[str]:
        for stretch in self.stretches:
            end = stretch.to_offset
            lost = range(stretch.from_offset, stretch.from_offset if end is None else end)
            yield (
                f"{self.path}: {stretch.end - stretch.start} bytes are damaged at position "
                f"{stretch.start}: {stretch.reason}" + (f"; {_offsets(lost)} lost" if lost else "")
            )
        if self.missing:
            yield f"{self.path}: {_offsets(self.missing)} missing"
        if self.torn:
            yield (
                f"{self.path}: a write that was not synced ends at position {self.torn.start}. "
                "That is no damage: the next start cuts it off and keeps a copy"
            )


def _offsets(offsets: range) -> str:
    first, last = offsets[0], offsets[-1]
    return f"offset {first} is" if first == last else f"offsets {first} to {last} are"


def check_directory(disk: Disk, path: str) -> dict[str, list[SegmentFinding]]:
    """The findings of each partition. Raises DataDirectoryError, also while a broker runs."""
    path = os.path.abspath(path)
    if read_identity(disk, path) is None:
        raise DataDirectoryError(f"{path!r} is not a data directory of Klamm.")
    volume = Volume(
        disk, path, durable=True, random=Random(), syncs_before_ack=True, max_producers=sys.maxsize
    )
    unlock = lock_directory(disk, path, durable=False)
    try:
        entries, _ = take_stock(volume, disk.list_directory(path), read_checkpoint(volume) or {})
        segments, findings = JournaledSegments(disk, path), {}
        if segments.fault:
            logger.warning(
                "The journal cannot all be read: %s. If the power failed, records that were "
                "acknowledged in the last seconds before it may be lost.",
                segments.fault,
            )
        for topic, index, _ in partition_directories(disk, path):
            folder = Folder(volume, topic, index, NO_UUID)
            findings[folder.name] = list(_check_log(folder, entries.get(folder.name), segments))
        return findings
    finally:
        unlock()


def _check_log(
    folder: Folder, entry: CheckpointEntry | None, segments: JournaledSegments
) -> Iterator[SegmentFinding]:
    if not entry or read_topic_id(folder.volume.disk, folder.path) not in (None, entry.topic_id):
        entry = CheckpointEntry(
            NO_UUID
        )  # If there is one, it is about an earlier topic of this name.
    listing = folder.listing()
    start = max([entry.start_offset, *listing[START]])
    bases = listing[LOG]
    # Segments that lie wholly below the start wait only to be removed.
    bases = bases[max(0, bisect_right(bases, start) - 1) :]
    summaries = read_summaries(folder, listing)
    point = RecoveryPoint(entry.recovery_point, listing[TRUNCATED])
    point.advance(summaries.values())
    synced = point.offset
    first = bases[0] if bases else synced
    if start < first <= synced:
        yield SegmentFinding(folder, start, [], range(start, first))
    while bases:
        base, *bases = bases
        path = folder.file(base, LOG)
        with closing(segments.open(path)) as file:
            survey = _survey(file, path, base, bases, summaries.get(base), point)
            damaged = [
                stretch
                for stretch in survey.stretches
                if stretch.from_offset < synced
                or point.is_contested(file, stretch.start, stretch.from_offset)
            ]
        # The cleaner has merged into this one those that begin below its end.
        bases = [later for later in bases if later >= survey.end_offset]
        torn = survey.stretches[len(damaged) :]
        end = min([synced, *bases[:1]])
        missing = range(survey.end_offset, end) if end > start else range(0)
        if damaged or missing or torn:
            first_torn = next(iter(torn), None)
            batch_end = 0 if bases else point.batch_end
            yield SegmentFinding(
                folder, base, damaged, missing, survey.last_epoch, first_torn, batch_end
            )


def _describes(summary: Summary, file: File) -> bool:
    """Unlike recovery, believes it even if the last batch's offset is damaged."""
    prefix = file.read_at(summary.last_position, CRC_FROM)
    matches = prefix[_BASE_OFFSET_BYTES:] == summary.last_prefix[_BASE_OFFSET_BYTES:]
    return matches and summary.size == file.size()


def _survey(
    file: File,
    path: str,
    base: int,
    later: list[int],
    summary: Summary | None,
    point: RecoveryPoint,
) -> SegmentSurvey:
    if summary and _describes(summary, file):
        limit = summary.end_offset
    else:
        limit = later[-1] if later else base + MAX_RELATIVE_OFFSET + 1
    survey = SegmentSurvey(file, path, base, limit, None if later else point)
    if later and survey.end_offset > later[0] and survey.end_offset not in later:
        survey = SegmentSurvey(file, path, base, later[0])
    return survey
