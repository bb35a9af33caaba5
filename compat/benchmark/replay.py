"""A load generator that sends ready-made frames, so that it costs far less than the broker.

All successful replies of one load have the same size. One is decoded in full; of the others only
the length and the error codes are read.
"""

import contextlib
import itertools
import random
import re
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator, Sequence

import msgspec
from harness.brokers import Cluster
from harness.requests import Topic, now
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Codec, Record, build_batch

_LARGE = 64 * 1024
_PATIENCE = 60
_LETTERS = bytes(range(ord("a"), ord("a") + 16)) * 16

#: Records in a batch, and the bytes of each.
BATCHES = {"100B": (1, 100), "16KB": (145, 100), "1MB": (900, 1000), "10MB": (9000, 1000)}
_SIZE_NAMES = {
    count * size: re.sub(r"\d+", r"\g<0> ", name) for name, (count, size) in BATCHES.items()
}

Frame = Sequence[bytes]


def payload(size: int, seed: int = 0) -> bytes:
    """Letters that gzip and zstd compress to about half."""
    return random.Random(seed).randbytes(size).translate(_LETTERS)


class Load(msgspec.Struct, frozen=True):
    """Each request carries one batch for each of `width` partitions, taking them in turn."""

    records: int = 1
    record_size: int = 100
    codec: str = "none"
    partitions: int = 1
    width: int = 1
    connections: int = 1
    in_flight: int = 5

    def batch(self) -> bytes:
        records = [Record(None, payload(self.record_size, n)) for n in range(self.records)]
        return bytes(build_batch(records, now(), codec=Codec[self.codec.upper()]))

    def describe(self) -> str:
        """As in "16 KB batches, lz4, 100 partitions (10 a request), 20 connections"."""
        size = self.records * self.record_size
        parts = [
            f"{_SIZE_NAMES.get(size, f'{size / 1000:,.0f} KB')} batches",
            self.codec != "none" and self.codec,
            self.partitions > 1 and f"{self.partitions:,} partitions ({self.width} a request)",
            self.connections > 1 and f"{self.connections} connections",
            self.in_flight != Load().in_flight and f"{self.in_flight} in flight",
        ]
        return ", ".join(filter(None, parts))

    def groups_of_partitions(self) -> list[range]:
        if self.partitions % self.width:
            raise ValueError("the width must divide the number of partitions")
        return [range(first, first + self.width) for first in range(0, self.partitions, self.width)]


class Replay:
    def __init__(self, cluster: Cluster, load: Load, api, frames: list[Frame], items: Callable):
        """`items(response)` gives the parts of a response that each hold an error code."""
        self._node = cluster.node()
        self._load = load
        self._frames = frames
        with Wire(self._node) as wire:
            wire.socket.sendall(b"".join(frames[0]))
            reply = wire.receive_frame()
        (version,) = struct.unpack_from(">h", frames[0][0], 6)
        self.first_reply = struct.pack(">i", len(reply)) + reply
        self.first_response = api.decode_response(version, reply)[1]
        codes = [item.error_code for item in items(self.first_response)]
        assert codes == [ErrorCode.NONE] * load.width, codes
        self._reply_size = 4 + len(reply)
        self._layout, self._head_size = _reply_layout(api, version, reply, items)
        self._success = (len(reply), *codes)

    @contextlib.contextmanager
    def connected(self, listener: str = "PLAINTEXT", node=None) -> Iterator[list[socket.socket]]:
        """`node` is another server that gives the same replies."""
        with contextlib.ExitStack() as stack:
            wires = [
                Wire(node or self._node, listener=listener) for _ in range(self._load.connections)
            ]
            sockets = [stack.enter_context(wire).socket for wire in wires]
            for each in sockets:
                # Python's own timeout would poll before every call.
                each.settimeout(None)
                for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                    each.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", _PATIENCE, 0))
            yield sockets

    def run(self, sockets: list[socket.socket], seconds: float, limit: int = 2**62) -> int:
        """Sends for `seconds` or up to `limit` requests, and counts them once all are answered."""
        frames = itertools.cycle(self._frames)
        frame_size = sum(map(len, self._frames[0]))
        readers = {each.fileno(): (each, self._replies(each)) for each in sockets}
        deadline = time.perf_counter() + seconds
        sent = answered = 0

        def send(connection: socket.socket, count: int) -> int:
            count = min(count, limit - sent)
            if count:
                parts = [part for frame in itertools.islice(frames, count) for part in frame]
                assert connection.sendmsg(parts) == count * frame_size, "the broker stopped reading"
            return count

        with select.epoll() as poller:
            for each in sockets:
                poller.register(each, select.EPOLLIN)
                sent += send(each, self._load.in_flight)
            only = [(sockets[0].fileno(), 0)] if len(sockets) == 1 else None
            while answered < sent:
                ready = only or poller.poll(_PATIENCE)
                assert ready, "the broker stopped answering"
                for descriptor, _ in ready:
                    connection, replies = readers[descriptor]
                    count = next(replies)
                    answered += count
                    if count and time.perf_counter() < deadline:
                        sent += send(connection, count)
        return answered

    def _replies(self, connection: socket.socket) -> Iterator[int]:
        """Each step reads once, and yields how many replies that completed."""
        size, head, success = self._reply_size, self._head_size, self._success
        unpack = self._layout.iter_unpack
        # The kernel drops the records of a large reply, since copying them would cost more than
        # the broker's sendfile. An encrypted stream must be read.
        drops = size - head > _LARGE and type(connection) is socket.socket
        drop = socket.MSG_TRUNC | (socket.MSG_WAITALL if self._load.connections == 1 else 0)
        ring = memoryview(bytearray(size if drops else size * self._load.in_flight))
        checked = filled = 0
        while True:
            if not drops:
                count = connection.recv_into(ring[filled:])
            elif filled < head:
                count = connection.recv_into(ring[filled:head])
            else:
                count = connection.recv_into(ring[filled:], 0, drop)
            assert count, "the broker closed the connection"
            filled += count
            whole = (filled - checked) // size
            for fields in unpack(ring[checked : checked + whole * size]):
                assert fields == success, f"length and error codes are {fields}, not {success}"
            checked += whole * size
            if checked == filled or checked == len(ring):
                checked = filled = 0
            yield whole


def _reply_layout(api, version: int, reply, items: Callable) -> tuple[struct.Struct, int]:
    """A format that reads a reply's length and error codes, and where the last of them ends."""
    correlation_id, response = api.decode_response(version, reply)
    layout, end = ">i", 4
    for item in items(response):
        item.error_code = ErrorCode.UNKNOWN_SERVER_ERROR
        changed = b"".join(api.response_encoder(version)(correlation_id, response))
        item.error_code = ErrorCode.NONE
        assert len(changed) == 4 + len(reply)
        position = next(n for n in range(end, len(changed)) if changed[n] != reply[n - 4])
        layout, end = f"{layout}{position - end}xh", position + 2
    return struct.Struct(f"{layout}{4 + len(reply) - end}x"), end


def encode(api, request, version: int | None = None) -> bytes:
    return api.encode_request(
        api.versions[-1] if version is None else version, 1, "replay", request
    )


def _find(cluster: Cluster, topic: str | Topic) -> Topic:
    if isinstance(topic, Topic):
        return topic
    with Wire(cluster.node()) as wire:
        return Topic.find(wire, topic)


def producing(
    cluster: Cluster, topic: str | Topic, load: Load, batch: bytes, version=None
) -> Replay:
    """Produce with acks=all. Making it stores one request."""
    topic = _find(cluster, topic)

    def frame(partitions: range) -> Frame:
        whole = encode(PRODUCE, topic.produce_request(dict.fromkeys(partitions, batch)), version)
        if len(batch) < _LARGE:
            return [whole]
        # All frames share one copy of a large batch.
        return [part for between in whole.split(batch) for part in (between, batch)][:-1]

    frames = [frame(partitions) for partitions in load.groups_of_partitions()]
    return Replay(cluster, load, PRODUCE, frames, lambda r: r.responses[0].partition_responses)


def fetching(
    cluster: Cluster, topic: str | Topic, load: Load, batch: bytes, batches: int, version=None
) -> Replay:
    """Fetch of exactly one batch from each partition named, round the first `batches` of each."""
    topic = _find(cluster, topic)

    def frame(offset: int, partitions: range) -> Frame:
        offsets = dict.fromkeys(partitions, offset)
        request = topic.fetch_request(offsets, len(batch), max_wait_ms=500, min_bytes=1)
        return [encode(FETCH, request, version)]

    offsets = range(0, batches * load.records, load.records)
    frames = [frame(*each) for each in itertools.product(offsets, load.groups_of_partitions())]
    replay = Replay(cluster, load, FETCH, frames, lambda r: r.responses[0].partitions)
    for partition in replay.first_response.responses[0].partitions:
        assert len(partition.records) == len(batch)
    return replay
