"""The faults of a run. Each strikes while requests are under way, lasts a while, and is undone."""

import errno

import trio
from klamm.broker.controller.partitions import elect_preferred, reassign
from klamm.protocol.errors import KafkaError

from . import restores

# From shorter than a round trip to longer than a session and the lag that a follower is allowed.
DURATIONS = (0.002, 0.05, 0.5, 1.5, 3.5)


async def _last(world):
    await trio.sleep(world.random.choice(DURATIONS) * world.random.uniform(0.7, 1.3))


def _victim(world):
    """Leaders are picked more often, since more can go wrong with them."""
    leaders = [each.leader for _, _, each in world.newest_image().partitions() if each.leader >= 0]
    return world.random.choice(leaders + world.nodes)


def _replicated(world):
    return [each for each in world.newest_image().partitions() if len(each[2].replicas) > 1]


async def _restart_later(world, node):
    await _last(world)
    await world.stir()
    world.start(node)


async def crash(world):
    node = _victim(world)
    await (world.crash(node) if world.may_kill() else world.stop(node))
    await _restart_later(world, node)


async def restart(world):
    node = _victim(world)
    await world.stop(node)
    await _restart_later(world, node)


async def power_cut(world):
    node = _victim(world)
    if world.syncs_before_ack or world.may_lose_a_copy():
        await world.cut_power(node)
        await _restart_later(world, node)


async def power_cut_everywhere(world):
    if world.syncs_before_ack and world.zookeeper:
        world.zookeeper.stop()
        await world.cut_power(*world.nodes)
        await _last(world)
        world.zookeeper.start()
        async with trio.open_nursery() as nursery:
            for node in world.nodes:
                nursery.start_soon(_restart_later, world, node)


async def wipe(world):
    node = _victim(world)
    if world.may_lose_a_copy():
        await world.wipe(node)
        await _restart_later(world, node)


async def put_back_an_older_copy(world):
    """One from before the broker's last run. `accidents.py` has those that nothing gives away."""
    node = _victim(world)
    if not world.may_lose_a_copy():
        return
    if world.random.random() < 0.5:
        await world.stop(node)
    copy = restores.copy_disk(world, node)
    await world.stop(node)
    await restores.take_down(world, node)
    await _last(world)
    await restores.bring_up(world, node)
    await _last(world)
    await restores.take_down(world, node)
    restores.put_back(world, node, copy)
    await _restart_later(world, node)


async def remove_a_partition(world):
    """After a clean stop, so that the checkpoint knows of it."""
    node = _victim(world)
    topic, index, _ = world.random.choice(_replicated(world))
    if world.image(node) and world.may_lose_a_copy():
        await world.stop(node)
        if restores.has_stopped_cleanly(world, node):
            restores.remove_partition(world, node, f"{topic.name}-{index}")
        await _restart_later(world, node)


async def isolate(world):
    name = world.name(_victim(world))
    world.network.isolate(name)
    if world.random.random() < 0.5:
        world.zookeeper.cut_off(name)
    await _last(world)
    await world.stir()
    world.network.reconnect(name)
    world.zookeeper.reconnect(name)


async def split(world):
    """Clients still reach the broker that is cut off from its peers."""
    node = _victim(world)
    others = [other for other in world.nodes if other != node]
    for other in world.random.sample(others, world.random.randint(1, len(others))):
        world.cut(node, other)
    if world.random.random() < 0.5:
        world.zookeeper.cut_off(world.name(node))
    await _last(world)
    await world.stir()
    world.network.heal()
    world.zookeeper.reconnect(world.name(node))


async def expire_session(world):
    world.zookeeper.expire(world.name(_victim(world)))


async def lose_zookeeper(world):
    name = world.name(_victim(world))
    if world.random.random() < 0.7:
        world.zookeeper.cut_off(name)
    else:
        world.zookeeper.stop()
    await _last(world)
    world.zookeeper.reconnect(name)
    world.zookeeper.start()


async def silence_zookeeper(world):
    """Packets vanish and no connection closes, so the broker is slow to notice."""
    name = world.name(_victim(world))
    world.zookeeper.silence(name)
    await _last(world)
    await world.stir()
    world.zookeeper.reconnect(name)


async def step_clock(world):
    """Less than an hour, beyond which the broker rightly refuses the clients' timestamps."""
    if running := world.cluster.brokers[_victim(world)].node:
        seconds = world.random.choice((-500, -60, 60, 500))
        running.host.clock.step(seconds)
        await _last(world)
        running.host.clock.step(-seconds)


async def lose_metadata_replies(world):
    world.zookeeper.loss_chance = 0.4
    await trio.sleep(2)
    world.zookeeper.loss_chance = 0.0


async def delay(world):
    slow = world.random.choice([world.network, world.zookeeper, world.workers(_victim(world))])
    usual = slow.latency
    if usual[1] < 0.1:
        slow.latency = (0.001, 0.3)
        await _last(world)
        slow.latency = usual


async def fail_disk(world):
    node = _victim(world)
    operation = world.random.choice(("sync", "write", "full"))
    if operation == "full":
        disk = world.disk(node)
        room = world.random.randrange(200)
        if world.image(node):  # One that is starting would rightly refuse to.
            disk.free_bytes = room
        await _last(world)
        disk.free_bytes = None
    elif operation == "write" or world.syncs_before_ack or world.may_lose_a_copy():
        path = world.random.choice((".log", ".log", "klamm-journal"))
        world.disk(node).fail_once(operation, errno.EIO, path=path)


async def move_replicas(world):
    topic, index, _ = world.random.choice(_replicated(world))
    replicas = world.random.sample(world.nodes, 3)
    try:
        await world.propose(lambda image: reassign(image, topic.name, index, replicas))
        await world.stir()
        await world.propose(lambda image: elect_preferred(image, topic.name, index))
    except KafkaError as error:
        world.note("refused", error.code)


# It keeps its metadata in a file.
OF_A_LONE_BROKER = (crash, restart, power_cut, power_cut, fail_disk, fail_disk, step_clock)
ALL = (
    crash,
    crash,
    restart,
    power_cut,
    power_cut_everywhere,
    wipe,
    put_back_an_older_copy,
    remove_a_partition,
    isolate,
    split,
    split,
    expire_session,
    lose_zookeeper,
    silence_zookeeper,
    step_clock,
    lose_metadata_replies,
    delay,
    fail_disk,
    move_replicas,
    move_replicas,
)
