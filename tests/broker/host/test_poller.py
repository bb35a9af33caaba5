"""A crowd of connections is served a slice at a time, and nobody else waits for it."""

import select
import socket
from functools import partial

import pytest
import trio
import trio.testing
from klamm.broker.host.poller import EpollPoller, Poller


async def test_errands_beside_and_after_a_crowd_go_first(nursery):
    poller, done = Poller(), []
    nursery.start_soon(poller.run)
    for name in "before", *range(1000), "behind":
        poller.soon(partial(done.append, name))
    while not done:
        await trio.lowlevel.checkpoint()
    poller.soon(partial(done.append, "later"))
    while len(done) < 1003:
        count = len(done)
        await trio.lowlevel.checkpoint()
        assert len(done) - count < 100
    assert {"before", "behind", "later"} < set(done[:200])
    assert set(range(1000)) < set(done)


@pytest.fixture
def many_descriptors():
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.skipif(not hasattr(select, "epoll"), reason="only Linux has it")
@pytest.mark.usefixtures("many_descriptors")
async def test_a_request_does_not_wait_for_a_crowd_that_closes(nursery):
    async def serve(end):
        def on_input():
            if not end.recv(1):
                poller.end_watch(end)
            served.setdefault(end)

        with end:
            await poller.watch(end, on_input)
            poller.forget(end)

    poller, served = EpollPoller(), {}
    nursery.start_soon(poller.run)
    pairs = [socket.socketpair() for _ in range(200)]
    async with trio.open_nursery() as connections:
        for end, _ in pairs:
            connections.start_soon(serve, end)
        await trio.testing.wait_all_tasks_blocked()
        *leavers, (asked, asker) = pairs
        for _, client in leavers:
            client.close()
        with asker:
            asker.send(b"?")
            while not served:
                await trio.lowlevel.checkpoint()
    assert (next(iter(served)), len(served)) == (asked, 200)
