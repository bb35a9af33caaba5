"""Finding every unsound stretch of a segment, where recovery stops at the first."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ...protocol.compression import expand
from ...protocol.errors import KafkaError
from ...protocol.records import HEADER_SIZE, PREFIX_SIZE, BatchHeader, read_header
from ...protocol.walk import Walk
from ..disk import File
from ..errors import Damage
from ..log.recovery_point import RecoveryPoint
from ..segment.scan import read_batches

_SEARCH_BYTES = 1 << 20
# A header up to its attributes: offset, length, leader epoch, magic, checksum.
_LIKE_A_HEADER = re.compile(
    rb"(?=[\x00-\x7f].{7}[\x00-\x7f].{7}\x02.{4}\x00[\x00-\x7f])", re.DOTALL
)


class Stretch(msgspec.Struct):
    """Bytes that hold no sound batch, between sound ones that end at and begin with an offset."""

    start: int
    end: int
    reason: str
    from_offset: int
    to_offset: int | None = None


class SegmentSurvey:
    """Reads a whole segment, whose batches must lie from `base_offset` up to `limit`."""

    def __init__(
        self,
        file: File,
        path: str,
        base_offset: int,
        limit: int,
        point: RecoveryPoint | None = None,
    ) -> None:
        """A log's last segment is also held to its recovery `point`."""
        self._file, self._path, self._limit = file, path, limit
        self._point = point
        self.size = file.size()
        self.end_offset = base_offset
        self.last_epoch = -1
        self.stretches: list[Stretch] = []
        self._sound_to = 0
        self._reason = ""
        held: tuple[int, BatchHeader] | None = None
        # No checksum covers an offset, so a batch is believed only once the next has followed it.
        for position, header in self._intact_batches():
            if not self.end_offset <= header.base_offset <= header.last_offset < limit:
                self._reason = self._reason or f"a batch has offset {header.base_offset}"
            elif held is None or held[1].last_offset < header.base_offset:
                if held:
                    self._accept(*held)
                held = position, header
            elif held[1].base_offset > self.end_offset:
                self._reason = self._reason or f"a batch has offset {held[1].base_offset}"
                held = position, header
            else:
                self._reason = self._reason or f"a batch has offset {header.base_offset}"
        if held:
            self._accept(*held)
        self._skip_to(self.size, None)

    def _accept(self, position: int, header: BatchHeader) -> None:
        leaps = self._point and self._point.is_leapt(self.end_offset, header.last_offset + 1)
        if leaps and position == self._sound_to:
            self._reason = f"a batch has offset {header.base_offset}"
            return
        self._skip_to(position, header.base_offset)
        self._sound_to = position + header.size
        self.end_offset, self.last_epoch = header.last_offset + 1, header.leader_epoch

    def _skip_to(self, position: int, offset: int | None) -> None:
        if position > self._sound_to:
            reason = self._reason or "no sound batch begins here"
            self.stretches.append(
                Stretch(self._sound_to, position, reason, self.end_offset, offset)
            )
            self._reason = ""

    def _intact_batches(self) -> Iterator[tuple[int, BatchHeader]]:
        position = 0
        while position < self.size:
            try:
                for start, header, batch in read_batches(self._file, self._path, position):
                    position = start + header.size
                    if problem := _malformed(header, batch):
                        self._reason = self._reason or problem
                    else:
                        yield start, header
            except Damage as damage:
                if self._is_intact(position):
                    continue  # Only its offset is out of order, which the caller judges.
                self._reason = self._reason or damage.reason
                position = self._next_batch(position)

    def _is_intact(self, position: int) -> bool:
        with suppress(Damage, StopIteration):
            next(read_batches(self._file, self._path, position))
            return True
        return False

    def _next_batch(self, damaged: int) -> int:
        # The declared length comes first, since a record's value may itself hold a batch.
        length = int.from_bytes(self._file.read_at(damaged + PREFIX_SIZE - 4, 4))
        declared = damaged + PREFIX_SIZE + length
        if declared == self.size or self._is_intact(declared):
            return declared
        for start in range(damaged + 1, self.size, _SEARCH_BYTES):
            data = self._file.read_at(start, _SEARCH_BYTES + HEADER_SIZE)
            for match in _LIKE_A_HEADER.finditer(data):
                if match.start() + HEADER_SIZE <= len(data):
                    header = read_header(data, match.start())
                    plausible = self.end_offset <= header.base_offset < self._limit
                    if plausible and self._is_intact(start + match.start()):
                        return start + match.start()
        return self.size


def _malformed(header: BatchHeader, batch: memoryview) -> str:
    pieces = expand(header.codec, batch[HEADER_SIZE:])
    try:
        Walk(b"", pieces, header.count, header.base_timestamp).check(False, -(1 << 63), 1 << 62)
    except KafkaError as error:
        return f"a batch's records cannot be read ({error.message})"
    return ""
