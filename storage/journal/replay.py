"""What an earlier run left in the journal, and writing it back into the segments."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import attrgetter

from ..disk import Disk
from .frames import Contents, Piece, read_frames

JOURNAL_FILE = "klamm-journal"
MARK_SUFFIX = ".journal"
"""Of the marks in a log's directory: `BASE-OFFSET.TOKEN.journal`."""

_IN_USE = re.compile(rf"{JOURNAL_FILE}\.([0-9a-f]{{16}})\.in-use")


def in_use_name(journal_id: bytes) -> str:
    """An empty file beside the journal. Without it, a lost journal could not be missed."""
    return f"{JOURNAL_FILE}.{journal_id.hex()}.in-use"


def ids_in_use(names: Iterable[str]) -> list[bytes]:
    return [bytes.fromhex(match[1]) for name in names if (match := _IN_USE.fullmatch(name))]


def read_journal(disk: Disk, directory: str, ids: list[bytes]) -> Contents:
    """There are several `ids` only if someone has mixed the files of two runs."""
    if not ids:
        return Contents({})
    try:
        ring = disk.read_file(os.path.join(directory, JOURNAL_FILE))
    except FileNotFoundError:
        return Contents({}, "it is missing")
    pieces: dict[str, list[Piece]] = {}
    fault = ""
    for journal_id in ids:
        contents = read_frames(ring, journal_id)
        pieces, fault = pieces | contents.pieces, fault or contents.fault
    return Contents(pieces, fault)


def by_segment(
    disk: Disk, directory: str, pieces: Iterable[Piece]
) -> Iterator[tuple[str, list[Piece]]]:
    """The path of each segment that is still the one they were written to, and its pieces."""
    for (log, mark), group in groupby(pieces, attrgetter("log", "mark")):
        path = os.path.join(directory, log, f"{mark.partition('.')[0]}.log")
        if disk.exists(os.path.join(directory, log, mark)) and disk.exists(path):
            yield path, _joined(group, disk.size(path))


def _joined(pieces: Iterable[Piece], size: int) -> list[Piece]:
    """Leaves out what lies past a gap. The batch in the gap went round the journal and was never
    synced, so nothing after it was acknowledged."""
    runs: list[Piece] = []
    for piece in pieces:
        if runs and runs[-1].position + len(runs[-1].data) == piece.position:
            runs[-1].data += piece.data
        elif piece.position <= size:
            runs.append(Piece(piece.log, piece.mark, piece.position, piece.data[:]))
        else:
            break
        size = max(size, piece.position + len(piece.data))
    return runs


def write_back(disk: Disk, directory: str, pieces: Iterable[Piece], *, sync: bool) -> None:
    """Also where a segment seems to hold them: after a failed sync, only the cache may."""
    for path, runs in by_segment(disk, directory, pieces):
        with closing(disk.open(path)) as file:
            for run in runs:
                file.write_at(run.position, run.data)
            if sync:
                file.sync_inherited()
