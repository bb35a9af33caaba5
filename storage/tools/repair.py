"""Mending what a check found: damaged bytes move to files of their own, and the rest stays.

Offsets are never given out twice: an empty batch stands in for the last one that was lost.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from random import Random

from ...protocol.records import read_header, stamp
from ..data_dir import DataDirectory
from ..disk import Buffer, Disk, File
from ..folder import CLEANED, SUMMARY, TXN_INDEX
from ..log.history import History
from ..removal import Reason, ReplacedSegment, remove
from ..segment.aborted import decode_aborted
from ..segment.rewrite import filler
from ..segment.scan import read_batches
from .check import Finding


def repair(disk: Disk, path: str, findings: Sequence[Finding], random: Random) -> Iterator[str]:
    """Yields the path of each file that keeps removed bytes. A crash at any step loses nothing."""
    # Leaving as a broker that did not sync would tells the cluster that this one has lost data.
    directory = DataDirectory.open(disk, path, durable=True, random=random, syncs_before_ack=False)
    try:
        directory.unsettle({finding.folder.name for finding in findings})
        for finding in findings:
            yield from _mend(disk, finding, random)
    finally:
        directory.abandon()


def _mend(disk: Disk, finding: Finding, random: Random) -> list[str]:
    folder, path = finding.folder, finding.path
    mended_path = folder.file(finding.base_offset, CLEANED)
    with (
        closing(disk.open(path, create=True)) as source,
        closing(disk.open(mended_path, create=True)) as target,
    ):
        _MendedSegment(finding, source, target).write()
    disk.discard(folder.file(finding.base_offset, SUMMARY))
    folder.sync()
    dropped = [(stretch.start, stretch.end) for stretch in finding.stretches]
    kept = remove(folder.volume, ReplacedSegment(path, mended_path, dropped), Reason.REPAIRED)
    folder.sync()
    return kept


class _MendedSegment:
    """The sound batches, and the abort markers that the transaction index says were lost.

    Without its marker, an aborted transaction would pass for committed.
    """

    def __init__(self, finding: Finding, source: File, target: File) -> None:
        folder, base = finding.folder, finding.base_offset
        self._finding, self._source, self._target = finding, source, target
        self._producers = History.before(folder, base).producers
        lost = [each for each in folder.listing()[TXN_INDEX] if each in finding.missing]
        files = [folder.read_derived(folder.file(each, TXN_INDEX)) for each in {base, *lost}]
        # No summary vouches for them now, so an entry counts only if it fits an open transaction.
        self._aborted = sorted(
            chain.from_iterable(map(decode_aborted, files)), key=lambda each: each.last_offset
        )
        self._size = 0
        self._end_offset = base

    def write(self) -> None:
        finding, source, position = self._finding, self._source, 0
        self._target.truncate(0)
        sound_to = finding.torn.start if finding.torn else source.size()
        for stretch in finding.stretches:
            self._copy_batches(position, stretch.start)
            if stretch.to_offset is not None:
                self._restore_aborts(below=stretch.to_offset)
            position = stretch.end
        self._copy_batches(position, sound_to)
        if finding.missing:
            self._restore_aborts(below=finding.missing.stop)
            if self._end_offset < finding.missing.stop:
                self._append(filler(finding.missing[-1], finding.last_epoch))
        source.copy_to(self._target, sound_to, source.size(), at=self._size)
        self._target.sync()

    def _copy_batches(self, start: int, end: int) -> None:
        for _, _, batch in read_batches(self._source, self._finding.path, start, end):
            self._append(batch)

    def _restore_aborts(self, below: int) -> None:
        for aborted in self._aborted:
            if self._end_offset <= aborted.last_offset < below:
                for producer in self._producers.in_transactions():
                    began = 0 <= aborted.first_offset <= producer.transaction_start
                    if producer.id == aborted.producer_id and began:
                        marker = producer.abort_marker(producer.last_timestamp)
                        stamp(marker, aborted.last_offset, -1)
                        self._append(marker)

    def _append(self, batch: Buffer) -> None:
        header, point = read_header(batch), self._finding.recovery_point
        if self._end_offset < point <= header.base_offset:
            self._append(filler(point - 1, header.leader_epoch))
        self._target.write_at(self._size, batch)
        self._size += len(batch)
        self._end_offset = header.last_offset + 1
        if header.is_transactional:
            self._producers.add(header, batch, 0)
