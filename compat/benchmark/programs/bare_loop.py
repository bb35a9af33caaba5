"""python bare_loop.py REPLY_FILE WORK: the least that any server must do for a request.

It parses nothing but a frame's length, and always gives the same reply. WORK is `send` (by
sendfile, round 64 MB of copies), `write` (append the frames to a file) or `sync` (and sync them).
"""

import itertools
import os
import socket
import sys
import tempfile
from pathlib import Path

SENT_BYTES = 64_000_000


def arrivals(connection):
    """The whole frames of each read, and their number."""
    buffer, end = memoryview(bytearray(16 << 20)), 0
    while count := connection.recv_into(buffer[end : max(256 << 10, size_at(buffer, 0, end))]):
        end += count
        whole = frames = 0
        while whole + (size := size_at(buffer, whole, end)) <= end:
            whole, frames = whole + size, frames + 1
        if frames:
            yield buffer[:whole], frames
            end -= whole
            buffer[:end] = buffer[whole : whole + end]


def size_at(buffer, start, end):
    return 4 + int.from_bytes(buffer[start : start + 4]) if start + 4 <= end else 4


def send(connection, reply, file):
    places = itertools.cycle(range(0, os.fstat(file).st_size, len(reply)))
    for _, frames in arrivals(connection):
        for place in itertools.islice(places, frames):
            sent = 0
            while sent < len(reply):
                sent += os.sendfile(connection.fileno(), file, place + sent, len(reply) - sent)


def write(connection, reply, sync):
    with tempfile.TemporaryFile(buffering=0) as file:
        for data, frames in arrivals(connection):
            file.write(data)
            if sync:
                os.fdatasync(file.fileno())
            connection.sendall(reply * frames)


def main(reply_path, work):
    reply = Path(reply_path).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server, tempfile.TemporaryFile() as copies:
        if work == "send":
            for _ in range(SENT_BYTES // len(reply)):
                os.write(copies.fileno(), reply)
        print(f"ready on {server.getsockname()[1]}.", flush=True)
        while True:
            with server.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if work == "send":
                    send(connection, reply, copies.fileno())
                else:
                    write(connection, reply, work == "sync")


main(*sys.argv[1:])
