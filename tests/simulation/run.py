"""One run: the seed picks the cluster, its workloads and its faults."""

import logging
from contextlib import contextmanager
from random import Random

import trio
from klamm.broker.config.keys.replication import RACK_AWARE_SELECTOR
from support.simulated import run_simulation

from . import faults
from .accidents import Accidents
from .schemas import Schemas
from .shares import Shares
from .streams import Streams
from .transactions import Transactions
from .workloads import Compacted, Nearby, Offsets, Records, Recreated
from .world import open_world

# Each run takes two, which keeps a seed cheap however many there are.
WORKLOADS = [Records, Nearby, Recreated, Compacted, Offsets, Transactions, Shares, Streams, Schemas]
# These run alone, as the other workloads expect more than any broker can promise after one.
SHARE_OF_ACCIDENTS = 0.25

SETTINGS = {
    "offsets.topic.num.partitions": "1",
    "zookeeper.session.timeout.ms": "2000",
    "replica.lag.time.max.ms": "2000",
    "replica.fetch.wait.max.ms": "1500",
    "replica.socket.timeout.ms": "2000",
    "replica.high.watermark.checkpoint.interval.ms": "2000",
    "log.cleaner.backoff.ms": "1500",
    "leader.imbalance.check.interval.seconds": "3",
    "broker.rack": "rack-{id}",
}
FAULTS_IN_A_RUN = (3, 6)
RECOVERY_SECONDS = 60


def simulate(seed, workloads=None, fault_kinds=None):
    """Raises if an invariant breaks or a broker meets a bug. Returns the run's history."""
    random = Random(seed)
    if not workloads:
        has_accident = random.random() < SHARE_OF_ACCIDENTS
        workloads = [Accidents] if has_accident else random.sample(WORKLOADS, 2)
    settings = SETTINGS | {
        "log.flush.before.ack": str(random.random() < 0.8 or Accidents in workloads).lower(),
        # The smaller ones fill up and wrap round.
        "log.journal.bytes": ("0", "1500", "8000", "8000", "65536")[seed % 5],
        "min.insync.replicas": random.choice(("1", "2", "2")),
        "replica.fetch.max.bytes": random.choice(("100", "1000000")),
        "replica.selector.class": random.choice(("", RACK_AWARE_SELECTOR)),
        "leader.replication.throttled.rate": random.choice(("500", "1000000")),
        "follower.replication.throttled.rate": random.choice(("500", "1000000")),
    }
    brokers = random.choice((1, 3, 3, 3, 3, 4, 4))
    fault_kinds = fault_kinds or (faults.ALL if brokers > 1 else faults.OF_A_LONE_BROKER)

    async def main():
        async with open_world(brokers, settings, seed) as world:
            await _run(world, [kind(world) for kind in workloads], fault_kinds)
            return list(world.history)

    with no_logged_bugs():
        return run_simulation(main, seed=seed)


async def _run(world, workloads, fault_kinds):
    for workload in workloads:
        await workload.set_up()
    with trio.move_on_after(3600) as limit:
        async with trio.open_nursery() as clients:
            for workload in workloads:
                for actor in workload.actors():
                    name = f"{type(workload).__name__}.{actor.__name__}"
                    clients.start_soon(actor, world.caller(name))
            await _storm(world, fault_kinds)
            world.heal()
            world.calm_down()
            limit.deadline = trio.current_time() + RECOVERY_SECONDS
        await _check(world, workloads)
    assert not limit.cancelled_caught, f"clients are stuck: {world.newest_image().topics}"


async def _storm(world, fault_kinds):
    async with trio.open_nursery() as nursery:
        for _ in range(world.random.randint(*FAULTS_IN_A_RUN)):
            await world.stir()
            await trio.sleep(world.random.choice((0.01, 0.05, 0.3, 1.0, 2.0)))
            await world.stir()
            fault = world.random.choice(fault_kinds)
            world.note("fault", fault.__name__)
            nursery.start_soon(_strike, fault, world)


async def _strike(fault, world):
    began = trio.current_time()
    await fault(world)
    world.fault_times.append((began, trio.current_time()))


async def _check(world, workloads):
    """Nothing is written from here on: high watermarks and ISRs have to recover unaided."""

    def is_at_rest():
        states = [state for _, _, state in world.newest_image().partitions()]
        return all(state.leader == state.replicas[0] for state in states) and world.is_settled()

    await world.until(is_at_rest, "preferred leaders and replicas in sync", RECOVERY_SECONDS / 2)
    for workload in workloads:
        await workload.check(world.caller("checker"))
    for topic, index, _ in world.newest_image().partitions():
        held = {}
        for node, records in world.copies(topic.name, index).items():
            for record in records:
                same = held.setdefault(record.offset, record) == record
                assert same, f"broker {node} differs at offset {record.offset} of {topic.name}"


@contextmanager
def no_logged_bugs():
    """A broker outlives a bug in a handler, and logs it with its traceback."""
    bugs = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = lambda record: record.exc_info and bugs.append(record.exc_info[1])
    logging.getLogger("klamm").addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger("klamm").removeHandler(handler)
        if bugs:
            raise bugs[0]
