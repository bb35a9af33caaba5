"""A blocking connection that sends exactly the requests it is given, to either broker."""

import socket
import struct

from klamm.broker.config.releases import KLAMM, RELEASES

from .brokers import Node
from .names import LOOPBACK


class Wire:
    def __init__(self, node: Node, client_id: str | None = "compat", listener: str = "PLAINTEXT"):
        self.socket = socket.create_connection((LOOPBACK, node.ports[listener]), timeout=60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client_id = client_id
        self.release = RELEASES.get(node.cluster.release, KLAMM)
        self._sent = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def call(self, api, request, version: int | None = None):
        """Sends a request, by default in the newest version, and returns its response."""
        version = self.release.narrow(api.key, api.versions)[-1] if version is None else version
        return self.receive(api, version, self.send(api, request, version))

    def send(self, api, request, version: int) -> int:
        """Sends a request without waiting, and returns its correlation id."""
        self._sent += 1
        self.socket.sendall(api.encode_request(version, self._sent, self.client_id, request))
        return self._sent

    def receive(self, api, version: int, correlation_id: int):
        answered, response = api.decode_response(version, self.receive_frame())
        assert answered == correlation_id
        return response

    def send_frame(self, frame: bytes) -> None:
        self.socket.sendall(struct.pack(">i", len(frame)) + frame)

    def receive_frame(self) -> memoryview:
        """The next frame, without its length."""
        (size,) = struct.unpack(">i", self._read(4))
        return self._read(size)

    def closes_without_reply(self) -> bool:
        """Waits for the broker's next move, and tells whether it was to hang up."""
        try:
            return self.socket.recv(1, socket.MSG_PEEK) == b""
        except ConnectionResetError:
            return True

    def _read(self, size: int) -> memoryview:
        data = rest = memoryview(bytearray(size))
        while rest:
            count = self.socket.recv_into(rest)
            if count == 0:
                raise ConnectionError("the broker closed the connection")
            rest = rest[count:]
        return data
