"""When a fetch waits, and what its session may hold."""

import pytest
import trio
from klamm.broker.api.fetch import sessions as fetch_sessions
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.fetch import FETCH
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
