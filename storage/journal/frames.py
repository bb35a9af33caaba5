"""The journal's file: a ring of frames, each of which one write and one sync stored.

A position counts all the bytes that the ring has ever taken, so it tells a new frame from an old
one in the same place.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ...protocol.checksum import crc32c
from ..disk import Buffer, File

ID_BYTES = 8
_FIELDS = struct.Struct(">8sqqqII")
_HEADER_BYTES = _FIELDS.size + 4


class Piece(msgspec.Struct, array_like=True, gc=False):
    """Whole batches, and their place in a segment."""

    log: str
    """The name of the log's directory."""
    mark: str
    """The name of an empty file there, which begins like the segment's. It vouches that the
    segment is still the one that this was written to."""
    position: int
    data: bytearray


#: What a frame and a piece take beside their contents and the log's name, at most.
FRAME_OVERHEAD, PIECE_OVERHEAD = _HEADER_BYTES + 5, 80


class Header(NamedTuple):
    journal_id: bytes
    capacity: int
    position: int
    needed_from: int
    """The frames before this position hold nothing that a synced segment lacks."""
    body_size: int
    body_crc: int

    @property
    def end(self) -> int:
        return self.position + _HEADER_BYTES + self.body_size


_encode_body = msgspec.msgpack.Encoder().encode_into
_decode_body = msgspec.msgpack.Decoder(list[Piece]).decode


def encode_frame(
    journal_id: bytes, capacity: int, position: int, needed_from: int, pieces: list[Piece]
) -> bytearray:
    frame = bytearray(_HEADER_BYTES)
    _encode_body(pieces, frame, _HEADER_BYTES)
    body_size, body_crc = len(frame) - _HEADER_BYTES, crc32c(memoryview(frame)[_HEADER_BYTES:])
    fields = _FIELDS.pack(journal_id, capacity, position, needed_from, body_size, body_crc)
    frame[:_HEADER_BYTES] = fields + crc32c(fields).to_bytes(4)
    return frame


def write_frame(file: File, capacity: int, position: int, frame: Buffer) -> None:
    start = position % capacity
    room = capacity - start
    if len(frame) <= room:
        file.write_at(start, frame)
    else:
        file.write_at(start, frame[:room])
        file.write_at(0, frame[room:])


class Contents(NamedTuple):
    pieces: dict[str, list[Piece]]
    """By log, oldest first."""
    fault: str = ""
    """Why some may be missing."""


def read_frames(ring: bytes, journal_id: bytes) -> Contents:
    """What is still needed. Only the newest frame can be torn: any other flaw is damage."""
    headers = {header.position: header for header in _headers(ring, journal_id)}
    whole = {
        position: body
        for position, header in headers.items()
        if crc32c(body := _slice(ring, header.end - header.body_size, header.body_size))
        == header.body_crc
    }
    if not whole:
        return Contents({}, "none of its frames can be read")
    newest = headers[max(whole)]
    pieces: dict[str, list[Piece]] = {}
    fault, expected = "", newest.needed_from
    for position in sorted(each for each in whole if each >= newest.needed_from):
        if position != expected:
            fault = fault or f"the frame at position {expected % len(ring)} cannot be read"
        expected = headers[position].end
        for piece in _decode_body(whole[position]):
            pieces.setdefault(piece.log, []).append(piece)
    if max(headers) > newest.end:
        fault = fault or f"the frame at position {newest.end % len(ring)} cannot be read"
    if newest.capacity != len(ring):
        fault = f"it has {len(ring)} bytes, and had {newest.capacity}"
    return Contents(pieces, fault)


def _headers(ring: bytes, journal_id: bytes) -> Iterator[Header]:
    """Found by the random id that begins each, so that damage hides no later one."""
    data = ring + ring[:_HEADER_BYTES]
    start = data.find(journal_id)
    while 0 <= start < len(ring):
        fields = data[start : start + _FIELDS.size]
        crc = data[start + _FIELDS.size : start + _HEADER_BYTES]
        if len(crc) == 4 and crc32c(fields) == int.from_bytes(crc):
            yield Header._make(_FIELDS.unpack(fields))
        start = data.find(journal_id, start + 1)


def _slice(ring: bytes, position: int, size: int) -> bytes:
    start = position % len(ring)
    return ring[start : start + size] + ring[: max(0, start + size - len(ring))]
