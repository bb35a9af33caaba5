"""The real session, as far as it goes without a ZooKeeper."""

import errno
import threading
from contextlib import closing

import pytest
import trio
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
