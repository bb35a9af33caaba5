"""One log's way into the journal.

A batch in the journal counts only once all before it in its log is durable too. So a batch that
goes round the journal holds back the later ones until the log has synced itself.
"""

import sys
from collections.abc import Callable

from ..disk import Buffer
from ..folder import Folder
from ..journal.frames import PIECE_OVERHEAD, Piece
from ..journal.replay import MARK_SUFFIX
from ..segment.segment import Segment

_NEVER = sys.maxsize
#: For more than this in one frame, writing it twice costs more than a sync of the log's own.
_LARGEST_PIECE = 128 * 1024


class Journaling:
    __slots__ = (
        "_folder",
        "_in_frame",
        "_journal",
        "_mark",
        "_old_marks",
        "_on_change",
        "_overhead",
        "_position",
        "_segment",
        "_staged",
        "copied_from",
        "framed_to",
        "stored",
    )

    def __init__(self, folder: Folder, on_change: Callable[[], None]) -> None:
        self.copied_from = _NEVER
        """Every batch from this offset on is in the journal, or on its way there."""
        self.framed_to = 0
        """The offset after the last batch that the journal has taken."""
        self.stored = _NEVER, 0
        """The journal has synced the batches between these offsets."""
        self._folder = folder
        self._journal = folder.volume.journal
        self._on_change: Callable[[], None] | None = on_change
        self._overhead = PIECE_OVERHEAD + len(folder.name.encode())
        self._segment: Segment | None = None
        self._mark = ""
        self._old_marks: list[tuple[Segment, str]] = []
        self._staged = bytearray()
        self._position = 0
        self._in_frame = self.stored

    def add(self, segment: Segment, data: Buffer) -> None:
        """`data` has just been written to the segment, which does not count it yet."""
        staged, size = self._staged, len(data)
        if segment is not self._segment:
            self._go_round()
            self._mark_segment(segment)
        elif len(staged) + size > _LARGEST_PIECE or not self._journal.reserve(
            self, size if staged else size + self._overhead
        ):
            self._go_round()
        else:
            if not staged:
                self._position = segment.size
                if self.copied_from == _NEVER:
                    self.copied_from = segment.end_offset
            staged += data

    def _go_round(self) -> None:
        """The log's own sync will cover what was staged, too."""
        self._staged.clear()
        self.copied_from = _NEVER

    def _mark_segment(self, segment: Segment) -> None:
        """The log's own sync makes the mark and the segment's name durable. So a replay has no
        file to make, and one that it does not find is one that has gone for a reason."""
        folder = self._folder
        mark = f"{segment.base_offset:020}.{folder.volume.random.randbytes(8).hex()}{MARK_SUFFIX}"
        try:
            folder.volume.disk.open(folder.named(mark), create=True).close()
        except OSError:
            return  # The next batch bypasses the journal too, and tries again.
        folder.changes += 1
        if self._segment is not None:
            self._old_marks.append((self._segment, self._mark))
        self._segment, self._mark = segment, mark

    def take(self) -> Piece | None:
        if not self._staged:
            return None
        assert self._segment is not None
        data, self._staged = self._staged, bytearray()
        self.framed_to = self._segment.end_offset
        self._in_frame = self.copied_from, self.framed_to
        return Piece(self._folder.name, self._mark, self._position, data)

    def frame_ended(self, stored: bool) -> None:
        if stored:
            self.stored = self._in_frame
        if self._on_change is not None:
            self._on_change()

    def synced(self, offset: int, journal_head: int) -> None:
        """The segments are synced up to `offset`, by a sync that began at that head."""
        if self._segment is not None and offset >= self._segment.end_offset:
            # Left staged, it would keep a journal frame in use, and no later sync would release
            # that.
            self._staged.clear()
        before = None if offset >= self.framed_to else journal_head
        self._journal.release(self._folder.name, before)

    def drop_marks(self, synced_offset: int, active: Segment) -> None:
        """Of closed segments that are synced. No replay then writes into what takes their place.

        Raises OSError.
        """
        folder, last = self._folder, self._segment
        # Closed with no write since. Until it is synced, a batch of it may be waiting for a frame.
        if last is not None and last is not active and last.end_offset <= synced_offset:
            self._old_marks.append((last, self._mark))
            self._segment = None
            self._go_round()
        while self._old_marks and self._old_marks[0][0].end_offset <= synced_offset:
            folder.volume.disk.discard(folder.named(self._old_marks[0][1]))
            del self._old_marks[0]

    def detach(self) -> None:
        """The log is being cut or closed: what is on its way no longer counts."""
        self._go_round()
        self._on_change = None
