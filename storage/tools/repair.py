"""Mending what a check found: damaged bytes move to files of their own, and the rest stays.

Offsets are never given out twice: an empty batch stands in for the last one that was lost.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from random import Random

from ...protocol.records import read_header
from ..data_dir import DataDirectory
from ..disk import Buffer, Disk, File
from ..errors import DataDirectoryError
from ..folder import CLEANED, SUMMARY, SUSPECT, read_topic_id, repair_mark
from ..removal import Reason, ReplacedSegment, remove
from ..segment.rewrite import filler
from ..segment.scan import read_batches
from .check import SegmentFinding
from .journaled import JournaledSegments
from .transactions import LostMarkers, Outcome, UnknownOutcomes


def repair(
    disk: Disk,
    path: str,
    findings: Sequence[SegmentFinding],
    random: Random,
    outcomes: Mapping[str, Outcome] = {},
    report: Callable[[str], None] = print,
) -> Iterator[str]:
    """Yields the path of each file that keeps removed bytes. A crash at any step loses nothing.

    Reports each transaction that the damage touches. Raises UnknownOutcomes before it changes
    anything, if neither the files nor `outcomes` say how one ended.
    """
    segments = JournaledSegments(disk, path)
    logs = {
        name: LostMarkers(list(each), outcomes, segments)
        for name, each in groupby(findings, key=lambda finding: finding.folder.name)
    }
    if unknown := {name: text for log in logs.values() for name, text in log.unknown.items()}:
        raise UnknownOutcomes(unknown)
    # Leave the marks of a broker that ran without syncing. Its next start then tells the cluster
    # that it may have lost data.
    directory = DataDirectory.open(disk, path, durable=True, random=random, syncs_before_ack=False)
    try:
        if directory.journal.is_left_over:
            raise DataDirectoryError(f"Cannot replay the journal of {path!r}: is the disk full?")
        directory.unsettle(logs)
        for log in logs.values():
            for text in log.settled.values():
                report(text)
        for finding in findings:
            yield from _mend(disk, finding, logs[finding.folder.name].markers)
    finally:
        directory.abandon()


def _mend(disk: Disk, finding: SegmentFinding, markers: Mapping[int, Buffer]) -> list[str]:
    folder, path, base = finding.folder, finding.path, finding.base_offset
    mended_path = folder.file(base, CLEANED)
    if topic_id := read_topic_id(disk, folder.path):
        disk.write_file(os.path.join(folder.volume.path, repair_mark(topic_id, folder.index)), b"")
        folder.volume.sync_directory(folder.volume.path)
    with (
        closing(disk.open(path, create=True)) as source,
        closing(disk.open(mended_path, create=True)) as target,
    ):
        _MendedSegment(finding, source, target, markers).write()
    if disk.exists(folder.file(base, SUMMARY)):
        disk.rename(folder.file(base, SUMMARY), folder.file(base, SUSPECT))
    folder.sync()
    dropped = [(stretch.start, stretch.end) for stretch in finding.stretches]
    kept = remove(folder.volume, ReplacedSegment(path, mended_path, dropped), Reason.REPAIRED)
    folder.sync()
    return kept


class _MendedSegment:
    """The sound batches, and those of the log's lost `markers` that belong among them."""

    def __init__(
        self, finding: SegmentFinding, source: File, target: File, markers: Mapping[int, Buffer]
    ) -> None:
        self._finding, self._source, self._target = finding, source, target
        self._markers = sorted(
            each for each in markers.items() if any(each[0] in gap for gap in finding.gaps)
        )
        self._size = 0
        self._end_offset = finding.base_offset

    def write(self) -> None:
        finding, source = self._finding, self._source
        self._target.truncate(0)
        sound = finding.sound(source.size())
        for start, end in sound:
            for _, header, batch in read_batches(source, finding.path, start, end):
                self._restore_markers(below=header.base_offset)
                self._append(batch)
        self._restore_markers(below=finding.missing.stop)
        if finding.missing and self._end_offset < finding.missing.stop:
            self._append(filler(finding.missing[-1], finding.last_epoch))
        source.copy_to(self._target, sound[-1][1], source.size(), at=self._size)
        self._target.sync()

    def _restore_markers(self, below: int) -> None:
        while self._markers and self._markers[0][0] < below:
            self._append(self._markers.pop(0)[1])

    def _append(self, batch: Buffer) -> None:
        header, point = read_header(batch), self._finding.recovery_point
        if self._end_offset < point <= header.base_offset:
            self._append(filler(point - 1, header.leader_epoch))
        self._target.write_at(self._size, batch)
        self._size += len(batch)
        self._end_offset = header.last_offset + 1
