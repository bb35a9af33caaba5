"""When a fetch waits, and what its session may hold."""

from random import Random

import pytest
import trio
from klamm.broker.api.fetch import sessions as fetch_sessions
from klamm.broker.metadata.records import Decision, TopicDeleted
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.fetch import FETCH
from msgspec.structs import replace
from support.simulated import FETCH_BY_NAME, fetch_request, simulated

MIB = 1 << 20


async def seconds_taken(cluster, request):
    start = trio.current_time()
    await cluster.request(FETCH, request, FETCH_BY_NAME)
    return round(trio.current_time() - start)


@pytest.mark.parametrize(
    ("offset", "partition_max_bytes", "min_bytes", "seconds"),
    [
        (1, 2500, 2500, 0),  # Whole batches never fill the room to the byte.
        (1, 2500, 2501, 30),
        (3, 2500, 2500, 30),  # It has caught up.
        (0, 2 * MIB, 2 * MIB, 0),  # The rest is in the next segment.
    ],
)
@simulated()
async def test_a_reader_that_is_behind_does_not_wait_for_min_bytes(
    cluster, offset, partition_max_bytes, min_bytes, seconds
):
    await cluster.create_topic("t", configs={"segment.bytes": str(MIB)})
    for size in MIB - 500, 1000, 1000, 1000:
        await cluster.produce("t", bytes(size))
    request = fetch_request(
        "t", offset, 0, partition_max_bytes, min_bytes=min_bytes, max_wait_ms=30_000
    )
    assert await seconds_taken(cluster, request) == seconds


@simulated()
async def test_a_wait_has_an_end(cluster):
    await cluster.create_topic("t")
    request = fetch_request("t", 0, min_bytes=1, max_wait_ms=2**31 - 1)
    assert await seconds_taken(cluster, request) == 600


@simulated()
async def test_sessions_share_a_bounded_memory(cluster, monkeypatch):
    monkeypatch.setattr(fetch_sessions, "_MOST_BYTES", 25_000)

    def ask(letter, session_id=0, epoch=0):
        request = fetch_request(letter * 10_000, 0, session_id=session_id, session_epoch=epoch)
        return cluster.request(FETCH, request, FETCH_BY_NAME)

    first, second, third = [(await ask(letter)).session_id for letter in "abc"]
    assert first and second and not third
    assert (await ask("a", first, 1)).session_id == first
    assert (await ask("d", first, 2)).error_code is ErrorCode.FETCH_SESSION_ID_NOT_FOUND
    assert (await ask("c")).session_id
    assert not (await ask("d")).session_id
    await trio.sleep(121)
    assert (await ask("d")).session_id


@pytest.mark.parametrize("seed", range(6))
@simulated()
async def test_each_fetch_is_answered_by_the_write_that_brings_its_min_bytes(cluster, seed):
    async def wait_for(min_bytes, indexes, isolation_level):
        request = fetch_request("t", 0, min_bytes=min_bytes, max_wait_ms=500_000)
        request.isolation_level = isolation_level
        [wanted] = request.topics[0].partitions
        request.topics[0].partitions = [replace(wanted, partition=each) for each in indexes]
        waiting.append((min_bytes, indexes))
        await cluster.request(FETCH, request, FETCH_BY_NAME)
        waiting.remove((min_bytes, indexes))

    random, waiting, fetches = Random(seed), [], []
    await cluster.create_topic("t", 3)
    logs = [cluster.brokers[1].replica("t", index).log for index in range(3)]
    async with trio.open_nursery() as nursery:
        for _ in range(12):
            fetches.append((random.randint(2, 3000), random.sample(range(3), random.randint(1, 3))))
            nursery.start_soon(wait_for, *fetches[-1], random.randrange(2))
        await trio.sleep(1)
        while waiting:
            await cluster.produce("t", bytes(random.randrange(400)), index=random.randrange(3))
            await trio.sleep(1)
            short = [each for each in fetches if sum(logs[i].size for i in each[1]) < each[0]]
            assert sorted(waiting) == sorted(short)
    assert not cluster.brokers[1].services.fetch_sessions.arrivals._counters


@pytest.mark.parametrize("event", ["a new segment", "a deletion"])
@simulated()
async def test_a_wait_for_many_bytes_also_ends_on(cluster, event):
    async def happen():
        await trio.sleep(5)
        if event == "a new segment":
            await cluster.produce("t", bytes(1000))
        else:
            deleted = TopicDeleted(cluster.image.topics["t"].id)
            await cluster.brokers[1].services.cluster.propose(lambda _: Decision(None, [deleted]))

    await cluster.create_topic("t", configs={"segment.bytes": str(MIB)})
    await cluster.produce("t", bytes(MIB - 500))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(happen)
        request = fetch_request("t", 0, 0, 2 * MIB, min_bytes=2 * MIB, max_wait_ms=30_000)
        assert await seconds_taken(cluster, request) == 5
