"""The order in which the poller serves input, errands, crowds and threads."""

import select
import socket
import threading
from contextlib import closing
from functools import partial

import pytest
import trio
import trio.testing
from klamm.broker.host import poller as pollers
from klamm.broker.host.poller import EpollPoller, Poller

needs_epoll = pytest.mark.skipif(not hasattr(select, "epoll"), reason="only Linux has it")


@pytest.fixture(params=[Poller, pytest.param(EpollPoller, marks=needs_epoll)])
async def poller(request):
    with closing(request.param()) as poller:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(poller.run)
            yield poller
            nursery.cancel_scope.cancel()


with_epoll = pytest.mark.parametrize(
    "poller", [pytest.param(EpollPoller, marks=needs_epoll)], indirect=True
)


async def test_errands_beside_and_after_a_crowd_go_first(poller):
    done = []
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


@with_epoll
@pytest.mark.usefixtures("many_descriptors")
async def test_a_request_does_not_wait_for_a_crowd_that_closes(poller):
    async def serve(end):
        def on_input():
            if not end.recv(1):
                poller.end_watch(end)
            served.setdefault(end)

        with end:
            await poller.watch(end, on_input)
            poller.forget(end)

    served = {}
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


async def test_a_thread_has_its_callback_run_on_the_loop_and_that_may_ask_for_a_lull(poller):
    threads, lull = [], trio.Event()

    def callback():
        threads.append(threading.get_ident())
        poller.at_lull(lull.set)

    await trio.to_thread.run_sync(poller.from_thread, callback)
    await lull.wait()
    assert threads == [threading.get_ident()]


async def requests_before_the_lull(poller, sent, asking):
    """Each request arrives while the one before it is served. The first `asking` ask for a lull."""
    end, client = socket.socketpair()
    served, at_lull = [], []

    def errand():
        at_lull.append(len(served))
        poller.end_watch(end)

    def on_input():
        served.append(end.recv(1))
        if len(served) <= asking:
            poller.at_lull(errand)
        if len(served) < sent:
            client.send(b"?")

    with end, client:
        client.send(b"?")
        await poller.watch(end, on_input)
        poller.forget(end)
    return at_lull[0]


@with_epoll
@pytest.mark.parametrize(("sent", "asking", "served"), [(1, 1, 1), (9, 9, 9), (9, 3, 4)])
async def test_a_lull_comes_with_the_first_pass_that_does_not_ask_for_it(
    poller, monkeypatch, sent, asking, served
):
    monkeypatch.setattr(pollers, "_LULL_WAIT_SECONDS", 600)
    assert await requests_before_the_lull(poller, sent, asking) == served


@with_epoll
async def test_input_that_never_stops_does_not_put_a_lull_off_for_ever(poller):
    endless = 10**6
    assert await requests_before_the_lull(poller, endless, endless) < endless
