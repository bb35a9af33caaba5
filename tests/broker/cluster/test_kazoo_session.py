"""The real session, as far as it goes without a ZooKeeper."""

import errno
import socket
import struct
import threading
from contextlib import closing, contextmanager, suppress

import pytest
import trio
from kazoo.handlers import utils
from kazoo.protocol.connection import ConnectionHandler
from klamm.broker.cluster.store import ClusterError
from klamm.broker.cluster.zookeeper.kazoo_session import KazooSession
from klamm.broker.config import Settings


@pytest.mark.parametrize(
    "address", ["127.0.0.1:x", "127.0.0.1..:1", "127.0.0.1:1/a/../b", "127.0.0.1:1/a\x01b"]
)
def test_a_bad_address_is_named(address):
    with pytest.raises(ClusterError, match=r"zookeeper\.connect=.* is not valid"):
        KazooSession(Settings.parse({"zookeeper.connect": address}))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_it_tries_again_after_an_error_that_ends_kazoos_thread(monkeypatch):
    failed, tried_again = threading.Event(), threading.Event()

    def resolve(connection):
        if not failed.is_set():
            failed.set()
            raise OSError(errno.EMFILE, "Too many open files")
        tried_again.set()
        return []

    async def main():
        settings = {"zookeeper.connect": "127.0.0.1:1", "zookeeper.session.timeout.ms": "1000"}
        with closing(KazooSession(Settings.parse(settings))):
            assert await trio.to_thread.run_sync(tried_again.wait, 30)

    monkeypatch.setattr(ConnectionHandler, "_expand_client_hosts", resolve)
    trio.run(main)


@contextmanager
def server_that_grants(timeout_ms):
    """Answers one client's handshake as ZooKeeper would, and hangs up when it is left."""
    left = threading.Event()

    def serve():
        with suppress(OSError), listener.accept()[0] as client:
            client.recv(1000)
            reply = struct.pack(">iiqi16s?", 0, timeout_ms, 1, 16, b"", False)
            client.sendall(len(reply).to_bytes(4) + reply)
            left.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            left.set()


async def test_the_timeout_is_the_one_that_the_server_granted():
    with server_that_grants(40_000) as port:
        settings = {
            "zookeeper.connect": f"127.0.0.1:{port}",
            "zookeeper.session.timeout.ms": "90000",
        }
        with closing(KazooSession(Settings.parse(settings))) as session, trio.fail_after(30):
            while session.timeout == 90:
                await trio.sleep(0.01)
    assert session.timeout == 40


async def test_addresses_that_drop_packets_leave_time_for_the_last(monkeypatch):
    allowed = []

    def drop_packets(module, address, timeout, **options):
        allowed.append(timeout)
        raise TimeoutError

    monkeypatch.setattr(utils, "create_tcp_connection", drop_packets)
    settings = Settings.parse({"zookeeper.connect": "127.0.0.1:1,127.0.0.1:2,127.0.0.1:3"})
    with closing(KazooSession(settings)) as session, trio.fail_after(30):
        while len(allowed) < 3:
            await trio.sleep(0.01)
    assert sum(allowed[:3]) < min(session.timeout, settings.zookeeper_connection_timeout_ms / 1000)
