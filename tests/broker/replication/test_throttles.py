"""Replication throttles (KIP-73), timed on the virtual clock."""

import pytest
import trio
from klamm.broker.controller.partitions import reassign
from klamm.protocol.messages.incremental_alter_configs import (
    INCREMENTAL_ALTER_CONFIGS,
    AlterableConfig,
    AlterConfigsResource,
    IncrementalAlterConfigsRequest,
)
from simulation.scene import TOPIC, A, B, C, play

RATE = 10_000
SETTINGS = {"replica.fetch.max.bytes": "6000"}
_TOPIC, _BROKER = 2, 4

either_side = pytest.mark.parametrize("side", ["leader", "follower"])


async def alter(scene, kind, name, key, value):
    """None deletes."""
    change = AlterableConfig(name=key, config_operation=int(value is None), value=value)
    resource = AlterConfigsResource(resource_type=kind, resource_name=name, configs=[change])
    request = IncrementalAlterConfigsRequest(resources=[resource])
    response = await scene.client.call(A, INCREMENTAL_ALTER_CONFIGS, request)
    assert not response.responses[0].error_code


async def fill(scene, side, listed, rate=RATE):
    """A and B hold twenty seconds' worth."""
    await scene.create(A, B)
    for _ in range(40):
        await scene.write(A, bytes(RATE // 2))
    await alter(scene, _BROKER, "", f"{side}.replication.throttled.rate", str(rate))
    await alter(scene, _TOPIC, TOPIC, f"{side}.replication.throttled.replicas", listed)
    await scene.settle()


async def add_replica(scene):
    await scene.world.propose(lambda image: reassign(image, TOPIC, 0, [A, B, C]))


async def seconds_until_in_sync(scene):
    start = trio.current_time()
    await scene.until(lambda: C in scene.state.isr)
    return trio.current_time() - start


@pytest.mark.parametrize(
    ("side", "listed", "throttled"),
    [
        ("leader", "0:1", True),
        ("leader", "*", True),
        ("leader", "0:3,1:1", False),
        ("follower", "1:1,00:03", True),
        ("follower", "0:1,0:2", False),
    ],
)
def test_a_listed_replica_copies_at_the_rate(side, listed, throttled):
    async def script(scene):
        await fill(scene, side, listed)
        await add_replica(scene)
        assert await seconds_until_in_sync(scene) == pytest.approx(19 if throttled else 1, abs=1.5)

    play(script, SETTINGS)


@either_side
@pytest.mark.parametrize("lifted", ["rate", "replicas"])
def test_writes_never_wait_for_a_throttle_and_lifting_it_takes_effect(side, lifted):
    async def script(scene):
        await fill(scene, side, "*", rate=0)
        await add_replica(scene)
        for _ in range(20):
            with trio.fail_after(0.1):
                await scene.write(A, bytes(RATE))
            await trio.sleep(0.5)
        assert scene.state.isr == (A, B) and scene.replica(C).log.end_offset <= 1
        resource = (_BROKER, "") if lifted == "rate" else (_TOPIC, TOPIC)
        await alter(scene, *resource, f"{side}.replication.throttled.{lifted}", None)
        assert await seconds_until_in_sync(scene) < 2

    play(script, SETTINGS)


def test_the_high_watermark_does_not_wait_for_a_follower_that_is_about_to_pause():
    async def script(scene):
        await fill(scene, "follower", "*")
        scene.world.cut(A, B)
        await scene.write(A, b"missed", acks=1)
        await scene.until(lambda: scene.replica(A).state.isr == (A,))
        leader, epoch = scene.replica(A), scene.services(B).cluster.broker_epoch
        leader.follower_fetched(B, epoch, 40, 0)
        await scene.write(A, b"second")
        await scene.write(A, b"third")
        leader.follower_fetched(B, epoch, 41, 0)
        assert leader.followers.awaits(B)
        leader.sent_to(B, 100, next_offset=42)
        with trio.fail_after(0.1):
            await scene.write(A, b"fourth")

    play(script, SETTINGS)
