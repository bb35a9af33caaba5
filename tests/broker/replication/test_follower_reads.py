"""Consumers that read from followers (KIP-392)."""

import trio
from klamm.broker.config.keys.replication import RACK_AWARE_SELECTOR
from klamm.protocol.errors import ErrorCode
from simulation.scene import A, B, C, scenario

RACKS = {"broker.rack": "rack-{id}"}
SELECTING = RACKS | {"replica.selector.class": RACK_AWARE_SELECTOR}


async def fetch(scene, node, offset=0, **options):
    return await scene.client.fetch(node, scene.topic_id, 0, offset, **options)


async def sent_to(scene, rack, offset=0, node=A):
    return (await fetch(scene, node, offset, rack_id=rack)).preferred_read_replica


@scenario()
async def test_a_follower_shows_only_what_is_committed(scene):
    await scene.create(A, B, C)
    await scene.write(A, b"committed")
    await scene.settle()
    scene.world.cut(A, C)
    await scene.write(A, b"not yet", acks=1)
    await scene.until(lambda: scene.replica(B).log.end_offset == 2)
    assert await scene.read(B) == [b"committed"]
    assert (await fetch(scene, B, 2)).error_code == ErrorCode.NONE
    assert (await fetch(scene, B, 3)).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


@scenario(SELECTING)
async def test_a_parked_fetch_on_a_follower_is_answered_as_soon_as_the_write_is(scene):
    await scene.create(A, B)
    times = []

    async def write():
        await trio.sleep(0.1)
        await scene.write(A, b"value")
        times.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write)
        assert (await fetch(scene, B, max_wait_ms=1500)).records
        times.append(trio.current_time())
    assert times[1] - times[0] < 0.02  # of virtual time


@scenario(SELECTING)
async def test_the_leader_names_a_follower_in_the_rack_that_is_in_sync_and_has_the_offset(scene):
    await scene.create(A, B, C)
    await scene.write(A, b"first")
    racks = ("", "elsewhere", "rack-1", "rack-2", "rack-3")
    assert [await sent_to(scene, rack) for rack in racks] == [-1, -1, -1, B, C]
    assert await sent_to(scene, "rack-3", node=B) == -1
    scene.world.cut(A, C)
    await scene.write(A, b"second", acks=1)
    assert await sent_to(scene, "rack-3", 2) == -1
    await scene.until(lambda: C not in scene.replica(A).state.isr)
    assert await sent_to(scene, "rack-3") == -1


@scenario(RACKS)
async def test_without_a_selector_the_leader_serves_every_rack(scene):
    await scene.create(A, B)
    assert await sent_to(scene, "rack-2") == -1


@scenario()
async def test_a_broker_that_is_cut_off_sends_its_readers_away(scene):
    await scene.create(A, B, C)
    for node in (A, B):
        scene.zookeeper.cut_off(scene.world.name(node))
    await scene.until(lambda: not any(scene.services(node).cluster.may_lead for node in (A, B)))
    for node in (A, B):
        assert (await fetch(scene, node)).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
