"""A record as text or as a line of JSON, in pieces so small that no client waits for one."""

import base64
import codecs
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping

import trio
from msgspec.structs import replace

from ....protocol.headers import Header
from ....protocol.records import Buffer, Record
from ...client.json_lines import as_data, encode_record, to_json
from ...client.reader import size_of

# A multiple of 3, so that the base64 of the pieces is that of the whole.
PIECE_BYTES = 3 * 32 * 1024


def pieces_of(data: Buffer) -> Iterator[memoryview]:
    view = memoryview(data)
    return (view[at : at + PIECE_BYTES] for at in range(0, len(view), PIECE_BYTES))


async def in_chunks(pieces: Iterator[Buffer]) -> AsyncIterator[bytes]:
    """For a reply. Pieces are made in a thread, since one may need a look at all of a value."""

    def gather() -> bytes:
        chunk = bytearray()
        for piece in pieces:
            chunk += piece
            if len(chunk) >= 4 * PIECE_BYTES:
                break
        return bytes(chunk)

    while chunk := await trio.to_thread.run_sync(gather):
        yield chunk


def is_utf8(data: Buffer) -> bool:
    try:
        for _ in _texts(data):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _texts(data: Buffer) -> Iterable[str]:
    return codecs.iterdecode(map(bytes, pieces_of(data)), "utf-8")


def line_of(
    topic: str, partition: int, record: Record, outcome: str, decoded: Mapping[str, bytes]
) -> Iterator[Buffer]:
    """What `encode_record` gives, and a line end. `decoded` has the JSON of the key or the value.

    The line is made with a mark in the place of each long part, which is then filled in.
    """
    mark = secrets.token_hex(16)
    fillings: list[Iterable[Buffer]] = []

    def marked(data: bytes | None) -> bytes | None:
        if data is None:
            return None
        fillings.append(_as_json(data))
        return mark.encode()

    if size_of(record) > PIECE_BYTES:
        key, value = marked(record.key), marked(record.value)
        fillings.append(_headers_as_json(record.headers))
        record = replace(record, key=key, value=value, headers=[(mark, None)])
    fillings += map(pieces_of, decoded.values())
    more = {f"decoded_{part}": mark for part in decoded}
    if outcome:
        more["transaction"] = outcome
    line = encode_record(topic, partition, record, **more) + b"\n"
    line = line.replace(to_json([(mark, None)]), to_json(mark))  # One mark for all the headers.
    for text, filling in zip(line.split(to_json(mark)), [*fillings, ()], strict=True):
        yield text
        yield from filling


def _headers_as_json(headers: Iterable[Header]) -> Iterator[bytes]:
    yield b"["
    for index, (name, value) in enumerate(headers):
        yield b",[" if index else b"["
        yield from _as_json(name.encode())
        yield b","
        yield from _as_json(value)
        yield b"]"
    yield b"]"


def _as_json(data: Buffer | None) -> Iterator[bytes]:
    if data is None or len(data) <= PIECE_BYTES:
        yield to_json(as_data(None if data is None else bytes(data)))
    elif is_utf8(data):
        yield b'"'
        yield from (to_json(text)[1:-1] for text in _texts(data))
        yield b'"'
    else:
        yield b'{"base64":"'
        yield from map(base64.b64encode, pieces_of(data))
        yield b'"}'
