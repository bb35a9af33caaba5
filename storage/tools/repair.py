"""Mending what a check found: damaged bytes move to files of their own, and the rest stays.

Offsets are never given out twice: an empty batch stands in for the last one that was lost.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from random import Random

from ..data_dir import DataDirectory
from ..disk import Disk, File
from ..folder import CLEANED, SUMMARY
from ..rewrite import filler
from .check import Finding

_COPY_BYTES = 1 << 20


def repair(disk: Disk, path: str, findings: Sequence[Finding], random: Random) -> Iterator[str]:
    """Yields the path of each file that keeps removed bytes. A crash at any step loses nothing."""
    # Leaving as a broker that did not sync would tells the cluster that this one has lost data.
    directory = DataDirectory.open(disk, path, durable=True, random=random, syncs_before_ack=False)
    try:
        for finding in findings:
            yield from _mend(disk, finding, random)
        for folder in {finding.folder.name: finding.folder for finding in findings}.values():
            directory.forget(folder.name.rpartition("-")[0], folder.index)
    finally:
        directory.abandon()


def _mend(disk: Disk, finding: Finding, random: Random) -> list[str]:
    folder, path = finding.folder, finding.path
    mended_path = folder.file(finding.base_offset, CLEANED)
    kept = []
    with ExitStack() as files:
        source = files.enter_context(closing(disk.open(path, create=True)))
        mended = files.enter_context(closing(disk.open(mended_path, create=True)))
        mended.truncate(0)
        position = 0
        for stretch in finding.stretches:
            _append(mended, source, position, stretch.start)
            kept.append(f"{path}.{stretch.start}.{random.randbytes(4).hex()}.removed")
            with closing(disk.open(kept[-1], create=True)) as copy:
                _append(copy, source, stretch.start, stretch.end)
                copy.sync()
            position = stretch.end
        _append(mended, source, position, source.size())
        if finding.missing:
            mended.write_at(mended.size(), filler(finding.missing[-1], finding.last_epoch))
        mended.sync()
    disk.discard(folder.file(finding.base_offset, SUMMARY))
    folder.sync()
    disk.rename(mended_path, path)
    folder.sync()
    return kept


def _append(target: File, source: File, start: int, end: int) -> None:
    for position in range(start, end, _COPY_BYTES):
        target.write_at(target.size(), source.read_at(position, min(_COPY_BYTES, end - position)))
