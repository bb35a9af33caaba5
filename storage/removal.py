"""The only way for log data to leave its place, and the reasons for which it may.

The reason decides what becomes of the records. They are destroyed only if someone asked for that,
or if no producer was told that they are stored. Otherwise they are set aside under another name,
and the broker's log says where.
"""

import logging
import os
from collections.abc import Sequence
from contextlib import closing, suppress
from enum import Enum
from typing import NamedTuple, assert_never

from .disk import File
from .volume import Volume

logger = logging.getLogger(__name__)

_LONGEST_NAME = 200
"""How much of a directory's name fits beside a token and a suffix."""


class Reason(Enum):
    # The records are destroyed.
    TRIMMED = "retention or DeleteRecords has moved the log's start past it"
    COMPACTED = "the cleaner has rewritten it"
    DELETED = "the metadata records that its topic was deleted, or that it has moved"
    UNACKNOWLEDGED = "no producer was told that it is stored"
    # The records are set aside.
    TORN = "it had not been synced"
    OVERLAPPED = "the segment before it covers its offsets"
    REPAIRED = "a repair found it damaged"
    DAMAGED = "it is damaged"
    UNCLAIMED = "the metadata does not account for it"
    # The records are set aside if there is room, and within a bound: see diverged.py.
    DIVERGED = "the leader does not have it"


ASIDE_SUFFIXES = {
    Reason.TORN: ".torn",
    Reason.OVERLAPPED: ".overlapped",
    Reason.REPAIRED: ".removed",
    Reason.DAMAGED: ".damaged",
    Reason.UNCLAIMED: ".aside",
}
"""How the name of what is set aside for good ends."""


class SegmentTail(NamedTuple):
    """What an open segment holds from a position on."""

    path: str
    file: File
    position: int


class WholeSegment(NamedTuple):
    path: str


class ReplacedSegment(NamedTuple):
    """A segment whose place another file takes."""

    path: str
    replacement: str
    dropped: Sequence[tuple[int, int]] = ()
    """The start and end of each stretch to set aside."""


class WholeLog(NamedTuple):
    """A partition's directory. Destroying it only renames it to `deleted`, which is quick."""

    path: str
    deleted: str


class DeletedLog(NamedTuple):
    """The files in a directory that `WholeLog` has renamed, and then that directory too."""

    path: str
    files_only: bool


Target = SegmentTail | WholeSegment | ReplacedSegment | WholeLog | DeletedLog


def remove(volume: Volume, target: Target, reason: Reason, detail: str = "") -> list[str]:
    """Returns the paths of what was set aside. Blocks, and raises OSError.

    A copy is durable before its original goes. The removal itself is for the caller to sync.
    """
    disk, suffix = volume.disk, ASIDE_SUFFIXES.get(reason)
    kept = []

    if reason is Reason.DIVERGED and isinstance(target, SegmentTail | WholeSegment | WholeLog):
        try:
            aside = volume.diverged.next_path(_origin(volume, target))
            if not isinstance(target, SegmentTail):
                disk.rename(target.path, aside)
                kept.append(aside)
                volume.sync_directory(os.path.dirname(target.path))
                volume.sync_directory(volume.diverged.path)
            elif target.file.size() > target.position:
                _copy(volume, target.path, target.position, target.file.size(), aside)
                kept.append(aside)
        except FileNotFoundError:
            pass  # It was removed by hand.
        except OSError as error:
            # A follower that could not cut could never catch up.
            logger.error("Cannot keep what is cut from %r: %s.", target.path, error.strerror)
        if kept:
            _note_diverged(volume, target.path, kept[0])
            if isinstance(target, WholeLog):
                return kept

    def keep(start: int, end: int, *, report: bool = True) -> None:
        if suffix and end > start:
            kept.append(f"{target.path}.{start}.{_token(volume)}{suffix}")
            _copy(volume, target.path, start, end, kept[-1])
            logger.log(
                logging.WARNING if report else logging.DEBUG,
                "Cut %d bytes from position %d of %r, as %s%s, and kept them in %r. "
                "`klamm log dump` prints their records.",
                *(end - start, start, target.path, reason.value, detail and f" ({detail})"),
                kept[-1],
            )

    match target:
        case SegmentTail(_, file, position):
            if suffix:
                keep(position, file.size())
            file.truncate(position)
        case WholeSegment(path):
            if suffix:
                keep(0, disk.size(path))
            disk.discard(path)
        case ReplacedSegment(path, replacement, dropped):
            for start, end in dropped:
                keep(start, end, report=False)  # The repair does that.
            disk.rename(replacement, path)
        case WholeLog(path, _) if suffix:
            name = f"{os.path.basename(path)[-_LONGEST_NAME:]}.{_token(volume)}{suffix}"
            kept.append(os.path.join(volume.path, name))
            disk.rename(path, kept[0])
            logger.warning(
                "Set %r aside as %r, as %s%s. `klamm log adopt` makes it part of a topic again.",
                *(path, kept[0], reason.value, detail and f" ({detail})"),
            )
        case WholeLog(path, deleted):
            disk.rename(path, deleted)
        case DeletedLog(path, True):
            for name in disk.list_directory(path):
                with suppress(OSError):
                    disk.remove(os.path.join(path, name))
        case DeletedLog():
            disk.remove_tree(target.path)
        case _:
            assert_never(target)
    return kept


def _token(volume: Volume) -> str:
    return volume.random.randbytes(4).hex()


def _origin(volume: Volume, target: Target) -> str:
    return os.path.relpath(target.path, volume.path).replace(os.sep, ".")


def _note_diverged(volume: Volume, path: str, aside: str) -> None:
    logger.warning(
        "Kept what was cut from %r in %r, as %s. `klamm log dump --records` prints it.",
        *(path, aside, Reason.DIVERGED.value),
    )
    with suppress(OSError):  # The next cut tries again.
        volume.diverged.add(aside)


def _copy(volume: Volume, path: str, start: int, end: int, aside: str) -> None:
    """A copy, since after a failed sync the original's pages may never reach the disk."""
    disk = volume.disk
    try:
        with closing(disk.open(path)) as source, closing(disk.open(aside, create=True)) as copy:
            source.copy_to(copy, start, end, at=0)
            if volume.durable:
                copy.sync()
    except OSError:
        disk.discard(aside)
        raise
    volume.sync_directory(os.path.dirname(aside))
