"""A simulated cluster as workloads, faults and scenarios see it."""

import logging
from contextlib import asynccontextmanager

import trio
from klamm.broker.controller.topics import NewTopic, create_topics
from klamm.broker.metadata.records import Decision, TopicDeleted
from klamm.protocol.errors import ErrorCode, KafkaError
from msgspec.structs import replace
from support.simulated import PORT, open_cluster

from simulation.machine.host import SimulatedClock

from .caller import Caller, records_in

logger = logging.getLogger("simulation")


class Workload:
    """Clients, and the checks of what they saw. Add a subclass to `run.WORKLOADS`.

    Take all randomness from `self.random`, and iterate over no set of strings or objects.
    """

    def __init__(self, world):
        self.world = world
        self.random = world.random

    async def set_up(self):
        """Runs before any fault."""

    def actors(self):
        """Async functions of a Caller. Each loops `while await self.world.pause()`, and may finish
        its last step once the cluster has healed."""
        return []

    async def check(self, caller):
        """Runs once the actors have ended and every replica is in sync."""


@asynccontextmanager
async def open_world(brokers, settings, seed=0):
    async with open_cluster(brokers, settings, seed=seed) as cluster:
        world = World(cluster)
        handler = logging.Handler(logging.WARNING)
        handler.emit = lambda record: world.warnings.append(record.getMessage())
        logging.getLogger("klamm").addHandler(handler)
        try:
            yield world
        finally:
            logging.getLogger("klamm").removeHandler(handler)


class World:
    def __init__(self, cluster):
        self.cluster = cluster
        self.random = cluster.random
        self.network = cluster.network
        self.zookeeper = cluster.zookeeper
        self.nodes = list(cluster.brokers)
        self.now = SimulatedClock().now
        settings = cluster.running[0].services.settings
        self.syncs_before_ack = settings.log_flush_before_ack
        self.history = []
        #: What the brokers have logged as a warning or worse.
        self.warnings = []
        #: When each fault of the storm began and ended.
        self.fault_times = []
        self._image = cluster.image
        self.stormy = True
        self._stirred = trio.Event()
        self._starting = set()
        self._copy_lost = False
        self._spare_copies = min(settings.min_insync_replicas, len(self.nodes)) - 1

    def note(self, *event):
        self.history.append((trio.current_time(), *event))
        logger.info("%s", event)

    def caller(self, name):
        return Caller(self, name)

    # Looking

    def name(self, node):
        return self.cluster.brokers[node].name

    def address(self, node):
        return self.name(node), PORT

    def disk(self, node):
        return self.cluster.brokers[node].disk

    def workers(self, node):
        """Of its present run; while it is down, the network stands in as the thing to slow."""
        running = self.cluster.brokers[node].node
        return running.host.workers if running else self.network

    def image(self, node):
        broker = self.cluster.brokers[node]
        return broker.image if broker.ready else None

    def newest_image(self):
        if self.cluster.running and self.cluster.image.index > self._image.index:
            self._image = self.cluster.image
        return self._image

    def forget_image(self):
        """Before older metadata is put back: the next image counts as newer, whatever its index."""
        self._image = replace(self._image, index=0)

    def was_calm(self, start, end):
        return not any(began < end and ended > start for began, ended in self.fault_times)

    def state(self, topic, index=0):
        return self.newest_image().topics[topic].partitions[index]

    def replica(self, node, topic, index=0):
        return self.cluster.brokers[node].replica(topic, index)

    def claims(self, topic, index):
        """Each broker that acts as the partition's leader, with the topic's id and its epoch."""
        for broker in self.cluster.running:
            replica = broker.replica(topic, index)
            if replica and replica.is_leader:
                yield broker.id, replica.topic_id, replica.leader_epoch

    def copies(self, topic, index):
        """What each replica's log holds."""
        copies = {}
        for node in self.state(topic, index).replicas:
            log = self.replica(node, topic, index).log
            offset, copies[node] = log.start_offset, []
            while region := log.read(offset, 1 << 20, log.end_offset, True):
                copies[node] += records_in(region.read(), offset)
                offset = region.next_offset
        return copies

    def is_whole(self):
        """Every broker is up, knows the newest image and is in sync with all its partitions."""
        image = self.newest_image()
        return all(
            self._is_current(node, image) and image.is_live(node) for node in self.nodes
        ) and all(
            len(state.isr) == len(state.replicas) and not state.is_moving
            for _, _, state in image.partitions()
        )

    def _is_current(self, node, image):
        # One that has yet to hear from ZooKeeper again may rightly stop leading at any moment.
        broker = self.cluster.brokers[node]
        return (
            broker.ready
            and broker.image.index == image.index
            and broker.services.cluster.in_contact
        )

    def is_settled(self):
        """It is whole, and every replica holds and has committed the same offsets."""
        if not self.is_whole():
            return False
        for topic, index, state in self.newest_image().partitions():
            replicas = [self.replica(node, topic.name, index) for node in state.replicas]
            offsets = {each.log.end_offset for each in replicas}
            offsets |= {each.high_watermark for each in replicas}
            if len(offsets) > 1 or any(each.offline for each in replicas):
                return False
        return True

    # Waiting

    async def until(self, condition, what, timeout=60):
        try:
            return await self.cluster.until(condition, timeout)
        except trio.TooSlowError:
            states = {f"{t.name}-{i}": state for t, i, state in self.newest_image().partitions()}
            raise AssertionError(f"waited in vain for {what}: {states}") from None

    async def pause(self):
        """An actor's wait for its next step. False once the faults are over."""
        if self.stormy:
            with trio.move_on_after(self.random.expovariate(1 / 1.5)):
                await self._stirred.wait()
                await trio.sleep(self.random.uniform(0, 0.01))
        return self.stormy

    async def back_off(self):
        await trio.sleep(self.random.uniform(0.02, 0.5))

    async def stir(self):
        """Wakes the actors, so that what comes next finds their requests under way."""
        self._stirred.set()
        self._stirred = trio.Event()
        await trio.sleep(self.random.uniform(0, 0.015))

    # Metadata

    async def propose(self, decide, node=None):
        """Through any running broker, until the outcome is known."""
        while True:
            running = [each for each in self.cluster.running if node in (None, each.id)]
            try:
                if running:
                    cluster = self.random.choice(running).services.cluster
                    return await cluster.propose(decide, 1000)
            except KafkaError as error:
                if error.code != ErrorCode.REQUEST_TIMED_OUT:
                    raise
            await self.back_off()

    async def create_topic(self, name, partitions=1, replicas=3, configs=None):
        """`replicas` is a count, or the brokers of every partition with their leader first."""
        if isinstance(replicas, int):
            replicas = self.random.sample(self.nodes, min(replicas, len(self.nodes)))
        assignments = [(index, replicas) for index in range(partitions)]
        topic = NewTopic(name, assignments=assignments, configs=configs or {})
        while name not in self.newest_image().topics:
            if running := self.cluster.running:
                settings = running[0].services.settings
                await self.propose(
                    lambda image, on=settings: create_topics(image, on, self.random, [topic])
                )
            if name not in self.newest_image().topics:
                await self.back_off()

    async def delete_topic(self, name):
        topic_id = self.newest_image().topics[name].id
        await self.propose(
            lambda image: Decision(
                None, [TopicDeleted(topic_id)] * (topic_id in image.topics_by_id)
            )
        )

    # Faults. One that finds its broker down already leaves it so.

    def cut(self, one, other):
        self.network.cut(self.name(one), self.name(other))

    def start(self, node):
        broker = self.cluster.brokers[node]

        async def start():
            self._starting.remove(node)
            # A broker that cannot use its directory refuses to start.
            broker.disk.free_bytes = None
            await broker.start()

        if broker.node is None and node not in self._starting:
            self.note("start", node)
            self._starting.add(node)
            self.network.reconnect(broker.name)
            self.cluster.nursery.start_soon(start)

    async def stop(self, node):
        if self.cluster.brokers[node].ready:
            member = self.cluster.brokers[node].services.cluster
            self.note("stop", node)
            await self.cluster.brokers[node].stop()
            self._image = max(self._image, member.image, key=lambda image: image.index)

    async def crash(self, node):
        self.newest_image()
        if self.cluster.brokers[node].node:
            self.note("crash", node)
            await self.cluster.brokers[node].crash()

    async def cut_power(self, *nodes):
        """Unlike after a crash, nobody sees the connections close."""

        async def cut(node):
            await self.crash(node)
            self.disk(node).power_cut()

        self.note("power cut", *nodes)
        async with trio.open_nursery() as nursery:
            for node in nodes:
                self.network.isolate(self.name(node))
                nursery.start_soon(cut, node)

    async def wipe(self, node):
        await self.crash(node)
        self.note("wipe", node)
        self.cluster.brokers[node].wipe()

    def may_lose_a_copy(self):
        """As often in a run as min.insync.replicas promises to make up for."""
        if not self._spare_copies:
            return False
        self._spare_copies -= 1
        self._copy_lost = True
        return True

    def lose_no_copies(self):
        self._spare_copies = 0

    def may_kill(self):
        """Without syncs a killed broker cannot tell that it lost nothing, so its copy is not
        trusted to make up for a lost one (KIP-966). Such a run has kills or a loss, not both."""
        if not self.syncs_before_ack:
            self._spare_copies = 0
        return self.syncs_before_ack or not self._copy_lost

    def heal(self):
        self.network.heal()
        if self.zookeeper:
            self.zookeeper.heal()
        for node in self.nodes:
            self.disk(node).free_bytes = None
            self.start(node)

    def calm_down(self):
        self.stormy = False
        self._stirred.set()
