"""A data directory's journal while a broker runs: its room, its writes and what it still holds."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from random import Random
from typing import Protocol

from ..disk import Disk, File
from .frames import FRAME_OVERHEAD, ID_BYTES, Piece, encode_frame, read_frames, write_frame
from .replay import JOURNAL_FILE, ids_in_use, in_use_name, read_journal, write_back

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 1 << 20


class JournaledLog(Protocol):
    """A log that has batches for the next frame."""

    def take(self) -> Piece | None: ...

    def frame_ended(self, stored: bool) -> None: ...


class JournalJob:
    __slots__ = ("_done", "_error", "_work")

    def __init__(self, work: Callable[[], None], done: Callable[[OSError | None], None]) -> None:
        self._work = work
        self._done = done
        self._error: OSError | None = None

    def run(self) -> None:
        try:
            self._work()
        except OSError as error:
            self._error = error

    def finish(self) -> None:
        self._done(self._error)


class Journal:
    """For the event loop only. Until it `is_open`, and after a failure, each log syncs itself."""

    def __init__(self, disk: Disk, directory: str, random: Random) -> None:
        self.is_open = False
        self.head = 0
        """The position of the next frame."""
        self._disk, self._directory, self._random = disk, directory, random
        self._path = os.path.join(directory, JOURNAL_FILE)
        self._ids: list[bytes] = []
        """This run's, or else that of an earlier run which is not yet replayed."""
        self._file: File | None = None
        self._capacity = 0
        self._is_busy = False
        self._is_damaged = False
        self._unreplayed: dict[str, list[Piece]] = {}
        self._pins: dict[str, int] = {}
        """For each log, the oldest frame that holds something that its segments may lack."""
        self._oldest_pin: int | None = None
        self._needed_from = 0
        """As the newest stored frame says. A start would miss any frame from here on."""
        self._sources: dict[JournaledLog, None] = {}
        self._reserved = 0

    # What an earlier run left

    def load(self, names: list[str]) -> bool:
        """Given the names in the directory. Returns whether acknowledged records may be lost."""
        self._ids = ids_in_use(names)
        self._unreplayed, fault = read_journal(self._disk, self._directory, self._ids)
        if fault:
            self._is_damaged = True
            logger.error(
                "Cannot replay all of the journal %r: %s. If the power failed, records that were "
                "acknowledged in the last seconds before it may be lost.",
                *(self._path, fault),
            )
        if JOURNAL_FILE in names and not self._ids:
            self._remove_files()
        return bool(fault)

    def replay(self) -> None:
        """A log whose disk refuses is tried again when it is opened, and is offline until then."""
        for name in list(self._unreplayed):
            with suppress(OSError):
                self.restore(name)
        self._end_replay()

    @property
    def is_left_over(self) -> bool:
        """Whether an earlier run's is still there. The next start would replay all of it again."""
        return bool(self._ids) and self._file is None and not self._is_busy

    def _end_replay(self) -> None:
        if self.is_left_over and not self._unreplayed:
            self._remove_files()

    def _remove_files(self) -> None:
        disk = self._disk
        with suppress(OSError):  # The next start replays it again, which is harmless.
            if self._is_damaged and disk.exists(self._path):
                aside = disk.unused_path(f"{self._path}.{self._ids[0].hex()}", ".damaged")
                disk.rename(self._path, aside)
                logger.warning("Kept the damaged journal as %r.", aside)
            self._is_damaged = False
            for journal_id in self._ids:
                disk.discard(os.path.join(self._directory, in_use_name(journal_id)))
            disk.sync_directory(self._directory)
            self._ids = []
            disk.discard(self._path)

    # What it holds for each log

    def holds(self, name: str) -> bool:
        return name in self._pins or name in self._unreplayed

    def write_back(self, name: str, *, sync: bool) -> None:
        """Writes what it holds of a log into the segments again. Blocks, and raises OSError."""
        pieces = self._unreplayed.get(name, [])
        if name in self._pins:
            assert self._file is not None
            held, fault = read_frames(self._file.read_at(0, self._capacity), self._ids[0])
            if fault:
                raise OSError(f"the journal is damaged: {fault}")
            pieces = held.get(name, [])
        write_back(self._disk, self._directory, pieces, sync=sync)

    def restore(self, name: str) -> None:
        """Makes a log's segments hold all that the journal does. Blocks, and raises OSError."""
        if self.holds(name):
            self.write_back(name, sync=True)
            self.release(name)

    def release(self, name: str, before: int | None = None) -> None:
        """The log needs none of its frames any more, or none from `before` that position."""
        if name in self._pins:
            self._oldest_pin = None
            if before is None:
                del self._pins[name]
            else:
                self._pins[name] = max(self._pins[name], before)
        elif before is None and name in self._unreplayed:
            del self._unreplayed[name]
            self._end_replay()

    def _tail(self) -> int:
        if self._oldest_pin is None and self._pins:
            self._oldest_pin = min(self._pins.values())
        return self.head if self._oldest_pin is None else self._oldest_pin

    @property
    def is_filling(self) -> bool:
        """Whether it is time to sync the logs that it holds, so that their room comes free."""
        return 3 * (self.head - self._tail()) > self._capacity

    # Opening

    def plan_open(self, capacity: int) -> JournalJob | None:
        """The file is written in full first: then a sync has no size or extent to record."""
        if self._ids or self._is_busy:
            return None
        self._ids, self._is_busy = [self._random.randbytes(ID_BYTES)], True
        first = encode_frame(self._ids[0], capacity, 0, 0, [])
        self._capacity, self.head = capacity, len(first)
        return JournalJob(partial(self._create, first), self._opened)

    def _create(self, first_frame: bytearray) -> None:
        disk, capacity = self._disk, self._capacity
        if disk.space(self._directory)[1] < 4 * capacity:
            raise OSError("the disk is nearly full")
        disk.discard(self._path)  # It may be left from a try that failed.
        file = self._file = disk.open(self._path, create=True)
        for start in range(0, capacity, _CHUNK_BYTES):
            file.write_at(start, bytes(min(_CHUNK_BYTES, capacity - start)))
            file.sync()  # In small steps: one long sync would hold up those of the logs.
        file.write_at(0, first_frame)
        file.sync()
        disk.sync_directory(self._directory)
        disk.open(os.path.join(self._directory, in_use_name(self._ids[0])), create=True).close()
        disk.sync_directory(self._directory)

    def _opened(self, error: OSError | None) -> None:
        self._is_busy, self.is_open = False, error is None
        if error is not None:
            logger.info("Each log syncs itself for now, with no journal: %s", error)
            self.close()

    # Writing

    def reserve(self, source: JournaledLog, size: int) -> bool:
        """Asks for room in the next frame."""
        # One more frame, an empty one, must always fit: only a frame can say that room is free.
        reserved = self._reserved + size
        if self.head + reserved + 2 * FRAME_OVERHEAD > self._needed_from + self._capacity:
            return False
        self._reserved = reserved
        self._sources[source] = None
        return True

    def plan_write(self) -> JournalJob | None:
        """One at a time. Without batches, a frame only records how much room has come free."""
        if self._is_busy or not self.is_open:
            return None
        position, needed_from = self.head, self._tail()
        if not self._sources and needed_from - self._needed_from <= FRAME_OVERHEAD:
            return None
        sources, pieces, pin = [], [], self._pins.setdefault
        for source in self._sources:
            if (piece := source.take()) is not None:
                sources.append(source)
                pieces.append(piece)
                pin(piece.log, position)
        self._sources, self._reserved = {}, 0
        if not pieces and needed_from - self._needed_from <= FRAME_OVERHEAD:
            return None
        frame = encode_frame(self._ids[0], self._capacity, position, needed_from, pieces)
        self.head, self._is_busy = position + len(frame), True
        return JournalJob(
            partial(self._store, position, frame), partial(self._stored, needed_from, sources)
        )

    def _store(self, position: int, frame: bytearray) -> None:
        assert self._file is not None
        write_frame(self._file, self._capacity, position, frame)
        self._file.sync()

    def _stored(self, needed_from: int, sources: list[JournaledLog], error: OSError | None) -> None:
        self._is_busy = False
        if error is None:
            self._needed_from = needed_from
        else:
            logger.error("Cannot write %r, so each log now syncs itself: %s", self._path, error)
            self.is_open = False
            sources, self._sources = [*sources, *self._sources], {}
        for source in sources:
            source.frame_ended(error is None)

    # Closing

    def close(self) -> None:
        """Removes the file, unless a log still needs it. Every job must have ended."""
        self.abandon()
        if self._ids and not (self._pins or self._unreplayed):
            self._remove_files()

    def abandon(self) -> None:
        self.is_open = False
        file, self._file = self._file, None
        if file is not None:
            file.close()
