"""Input past the broker's limits, and a broker whose memory is capped to send it to."""

import contextlib
import struct
from collections.abc import Iterator

from klamm.protocol.compression import MAX_EXPANDED_BYTES, compress
from klamm.protocol.records import HEADER_SIZE, Codec, read_header, seal
from msgspec.structs import replace

from .brokers import KLAMM, Cluster, Node
from .requests import batch

MIB = 2**20
MEMORY_CAP = 512 * 10**6
CODECS = (Codec.GZIP, Codec.LZ4, Codec.ZSTD, Codec.SNAPPY)


@contextlib.contextmanager
def capped_broker() -> Iterator[Node]:
    """Unlike a container's, the cap also counts pages that are mapped and never touched."""
    cluster = Cluster(KLAMM, settings={"message.max.bytes": 20 * MIB})
    cluster.node().prefix = ["prlimit", f"--data={MEMORY_CAP}"]
    with cluster:
        yield cluster.node()


def _request(key: int, version: int, body: bytes) -> bytes:
    frame = struct.pack(">hhih", key, version, 1, -1) + body
    return struct.pack(">i", len(frame)) + frame


#: Each makes bytes that the broker answers by closing the connection.
OVERSIZED_REQUESTS = {
    "long frame": lambda: struct.pack(">i", 100 * MIB + 1),
    "declared items": lambda: _request(3, 1, struct.pack(">i", 2**31 - 1)),
    "real items": lambda: _request(3, 1, struct.pack(">i", 10 * MIB) + bytes(20 * MIB)),
    "nested items": lambda: _request(
        0,
        3,
        struct.pack(">hhii", -1, 1, 1000, 2000)
        + (struct.pack(">hi", 0, 1000) + struct.pack(">ii", 0, 0) * 1000) * 2000,
    ),
    "tagged fields": lambda: _request(3, 9, b"\xff\xff\xff\x04" + bytes(20 * MIB)),
}


def over_expanding_batch(codec: Codec) -> bytes:
    one, count = batch(bytes(MIB)), MAX_EXPANDED_BYTES // MIB + 1
    header = replace(read_header(one), attributes=codec, count=count, last_offset_delta=count - 1)
    made = bytearray().join([bytes(HEADER_SIZE), *compress(codec, [one[HEADER_SIZE:]] * count)])
    seal(made, header)
    return bytes(made)
