"""What arrives on a connection: frames, the messages in them, and the batches in those."""

import struct
from contextlib import suppress
from io import BytesIO
from types import SimpleNamespace
from zlib import crc32

from klamm.broker.config import Settings
from klamm.broker.server.buffers import Buffers
from klamm.broker.server.inbox import Inbox
from klamm.protocol.compression import compress
from klamm.protocol.decoding import read_request_header
from klamm.protocol.errors import KafkaError, MalformedMessage
from klamm.protocol.message_sets import (
    Message,
    read_messages,
    to_messages,
    unwrap,
    validate_messages,
)
from klamm.protocol.records import (
    HEADER_SIZE,
    Codec,
    Record,
    build_batch,
    iter_records,
    read_header,
    seal,
)
from klamm.protocol.validation import validate
from support.messages import APIS, random_message

from .damage import damaged

_LARGEST = 3_000_000
_NOW = 1_800_000_000_000
_RULES = Settings({}).topic({})


def frames(random):
    """However a stream is split, the inbox cuts the frames that a plain reading finds."""
    sizes = random.choices((0, 1, 50, 20_000, 300_000, 2_200_000), (9, 9, 9, 5, 1, 0.2), k=6)
    data = b"".join(struct.pack(">i", size) + bytes([size % 251]) * size for size in sizes)
    data = damaged(data[:200], random) + data[200:] if random.random() < 0.5 else data
    expected, position = [], 0
    while position + 4 <= len(data) and len(expected) < 100:
        (size,) = struct.unpack_from(">i", data, position)
        if not 0 <= size <= _LARGEST or position + 4 + size > len(data):
            break
        expected.append(data[position + 4 : position + 4 + size])
        position += 4 + size

    stream, found = BytesIO(data), []
    transport = SimpleNamespace(
        recv_into=lambda view: stream.readinto(view[: random.choice((1, 3, 5000, len(data)))])
    )
    budget = SimpleNamespace(read_size=random.choice((16_384, 262_144)))
    inbox = Inbox(transport, Buffers(Settings({})), budget, _LARGEST)
    with suppress(MalformedMessage):
        while len(found) < 100 and inbox.receive():
            while len(found) < 100 and (frame := inbox.next_frame()) is not None:
                found.append(bytes(frame))
            random.choice((inbox.rest, inbox.rest, inbox.shrink))()
    assert found == expected


def messages(random):
    api = random.choice(APIS)
    version = random.choice(api.versions)
    request = api.encode_request(version, 1, "fuzz", random_message(api.request, version, random))
    frame = memoryview(damaged(request[4:], random))
    with suppress(MalformedMessage):
        api.request_decoder(version)(frame, read_request_header(frame)[4])
    response = api.response_encoder(version)(1, random_message(api.response, version, random))
    with suppress(MalformedMessage):
        api.decode_response(version, damaged(b"".join(response)[4:], random))


def batches(random):
    """The checksum is made right, and every batch that is let in can be read."""
    records = [
        Record(b"key", random.randbytes(random.choice((0, 5, 200))), [("h", b"v")])
        for _ in range(random.randint(1, 4))
    ]
    batch = bytearray(damaged(build_batch(records, _NOW, codec=random.choice(list(Codec))), random))
    if len(batch) >= HEADER_SIZE:
        struct.pack_into(">i", batch, 8, len(batch) - 12)
        seal(batch, read_header(batch))
    try:
        stored, header = validate(memoryview(batch), _RULES, _NOW, 9)
    except KafkaError:
        return
    assert len(list(iter_records(stored))) == header.count


def message_sets(random):
    """Record formats 0 and 1, damaged at any depth. What is let in comes out again the same."""

    def at_times_damaged(data):
        return damaged(data, random) if random.random() < 0.25 else data

    def encoded(message):
        body = at_times_damaged(message.encode()[16:])
        return struct.pack(">qiI", 0, 4 + len(body), crc32(body)) + body

    magic, codec = random.randrange(2), random.randrange(4)
    contents = [
        (random.choice((None, b"key")), random.randbytes(random.choice((0, 5, 200))))
        for _ in range(random.randint(1, 4))
    ]
    whole = b"".join(Message(0, magic, 0, _NOW, *each).encode() for each in contents)
    data = b"".join(encoded(Message(0, magic, 0, _NOW, *each)) for each in contents)
    if codec:
        value = b"".join(compress(codec, [at_times_damaged(data)]))
        whole = Message(0, magic, codec, _NOW, None, b"".join(compress(codec, [whole]))).encode()
        data = encoded(Message(0, magic, codec, _NOW, None, at_times_damaged(value)))
    data = at_times_damaged(data)
    try:
        stored, header = validate_messages(memoryview(bytearray(data)), _RULES, _NOW, 2)
    except KafkaError:
        assert data != whole
        return
    kept = [(record.key, record.value) for record in iter_records(stored)]
    assert len(kept) == header.count and (data != whole or kept == contents)
    found = list(read_messages(to_messages(stored, random.randrange(2), 0, 0)))
    assert [(m.key, m.value) for m in (unwrap(*found) if header.codec else found)] == kept
