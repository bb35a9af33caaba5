"""Whole brokers of the real code on simulated hosts. A seed decides all that happens."""

import functools
import inspect
import math
from contextlib import asynccontextmanager
from random import Random

import trio
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.cluster.moving_in import move_in
from klamm.broker.cluster.stores import open_store
from klamm.broker.cluster.zookeeper.store import ZooKeeperStore
from klamm.broker.config import Settings
from klamm.broker.controller.ensure import ensure_topics
from klamm.broker.controller.topics import NewTopic
from klamm.broker.node import Node
from klamm.broker.security.credentials import Credentials
from klamm.protocol.errors import KafkaError
from klamm.protocol.messages.fetch import FETCH, FetchPartition, FetchRequest, FetchTopic
from klamm.protocol.messages.produce import (
    PRODUCE,
    PartitionProduceData,
    ProduceRequest,
    TopicProduceData,
)
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records
from simulation.machine.disk import SimulatedDisk
from simulation.machine.host import simulated_host
from simulation.machine.network import SimulatedNetwork
from simulation.machine.zookeeper import SimulatedZooKeeper

PORT = 9092
# The last versions that name topics rather than give their ids.
PRODUCE_BY_NAME = FETCH_BY_NAME = 12


class JumpingClock(trio.abc.Clock):
    """Jumps to the next deadline once no task can run. MockClock spends a turn on finding that."""

    now = 0.0

    def start_clock(self):
        pass

    def current_time(self):
        return self.now

    def deadline_to_sleep_time(self, deadline):
        if deadline == math.inf:
            return math.inf
        self.now = max(self.now, deadline)
        return 0


def run_simulation(main, *arguments, seed=0):
    """Runs `main` on virtual time, with the order of tasks decided by the seed."""
    scheduler = trio._core._run
    before = scheduler._ALLOW_DETERMINISTIC_SCHEDULING
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING = True
    scheduler._r.seed(seed)
    try:
        return trio.run(main, *arguments, clock=JumpingClock())
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING = before


def simulated(brokers=1, settings=None, *, seed=0, zookeeper=None):
    """Turns `async def test(cluster, ...)` into a plain test on a running SimulatedCluster."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            async def main():
                with trio.fail_after(24 * 3600 * 30):
                    async with open_cluster(
                        brokers, settings, seed=seed, zookeeper=zookeeper
                    ) as cluster:
                        await test(cluster=cluster, **arguments)

            run_simulation(main, seed=seed)

        del run.__wrapped__
        signature = inspect.signature(test)
        others = [each for each in signature.parameters.values() if each.name != "cluster"]
        run.__signature__ = signature.replace(parameters=others)
        return run

    return decorate


@asynccontextmanager
async def open_cluster(brokers=1, settings=None, *, seed=0, zookeeper=None):
    """One broker keeps its metadata in a file, and several in a simulated ZooKeeper."""
    async with trio.open_nursery() as nursery:
        uses_zookeeper = brokers > 1 if zookeeper is None else zookeeper
        cluster = SimulatedCluster(nursery, settings or {}, seed, uses_zookeeper)
        async with trio.open_nursery() as starting:
            for node_id in range(1, brokers + 1):
                starting.start_soon(cluster.add_broker(node_id).start)
        await cluster.until(
            lambda: all(len(each.image.live_brokers()) == brokers for each in cluster.running)
        )
        yield cluster
        nursery.cancel_scope.cancel()


class SimulatedBroker:
    """A machine. Its disk outlives the broker's runs. `{id}` in a setting stands for its id."""

    def __init__(self, cluster, node_id, settings):
        self.id = node_id
        self.name = f"broker-{node_id}"
        self.settings = {
            "node.id": str(node_id),
            "listeners": f"PLAINTEXT://{self.name}:{PORT}",
            "log.dirs": "/data",
            "log.journal.bytes": "65536",  # Every power cut copies it.
            **({"zookeeper.connect": "simulated:2181"} if cluster.zookeeper else {}),
            **{name: text.replace("{id}", str(node_id)) for name, text in settings.items()},
        }
        self.disk = cluster.new_disk()
        self.node = None
        self.ready = False
        self._cluster = cluster

    @property
    def services(self):
        return self.node.services

    @property
    def image(self):
        return self.services.cluster.image

    def replica(self, topic, index=0):
        return self.services.replicas.get(topic, index)

    async def start(self):
        """Returns once it serves, or has been crashed meanwhile."""
        cluster = self._cluster
        host = simulated_host(cluster.network, self.name, cluster.random.getrandbits(32), self.disk)
        node = self.node = Node(Settings(self.settings), host, open_store=self._open_store)
        scope = self._scope = trio.CancelScope()

        async def run(task_status):
            with scope:
                async with trio.open_nursery() as nursery:
                    await nursery.start(node.run)
                    self.ready = True
                    task_status.started()
            if not self.ready:
                task_status.started()
            self.ready = False
            ended.set()

        ended = self._ended = trio.Event()
        await cluster.nursery.start(run)

    async def _open_store(self, settings, host, directory):
        if self._cluster.zookeeper is None:
            return await open_store(settings, host, directory)
        session = self._cluster.zookeeper.session(self.name, settings)
        store = await ZooKeeperStore.open(session, settings)
        await move_in(store, host, directory)
        return store

    async def stop(self):
        self.node.stop()
        await self._ended.wait()
        self.node = None

    async def crash(self):
        """A kill: connections close at once, and the page cache stays."""
        self.node.host.workers.close()
        self._scope.cancel()
        await self._ended.wait()
        self.node = None
        self.disk.kill()

    async def power_cut(self):
        """What was not synced may be lost or torn."""
        await self.crash()
        self.disk.power_cut()

    async def restart(self):
        await self.stop()
        await self.start()

    def wipe(self):
        assert self.node is None
        self.disk = self._cluster.new_disk()

    async def connect(self, client_id="test", machine="client", properties=None):
        """`properties` are those of a Kafka client, by default the cluster's."""
        properties = properties or self._cluster.properties
        credentials = Credentials.from_properties(properties) if properties else None
        network = self._cluster.network.interface(machine)
        return await BrokerConnection.connect(network, self.name, PORT, client_id, credentials)

    async def request(self, api, request, version=None):
        """One request on a connection of its own."""
        with await self.connect() as client:
            return await client.request(api, request, version)


class SimulatedCluster:
    def __init__(self, nursery, settings, seed, uses_zookeeper):
        self.nursery = nursery
        self.random = Random(seed)
        self.network = SimulatedNetwork(seed)
        self.zookeeper = SimulatedZooKeeper(seed) if uses_zookeeper else None
        self.brokers = {}
        #: The security settings of the tests' clients.
        self.properties = None
        self._settings = settings
        self._seed = seed

    def new_disk(self):
        """With an odd seed it has Windows's rules."""
        return SimulatedDisk(Random(self.random.random()), windows=self._seed % 2 == 1)

    def add_broker(self, node_id, settings=None):
        broker = SimulatedBroker(self, node_id, self._settings | (settings or {}))
        self.brokers[node_id] = broker
        return broker

    @property
    def running(self):
        return [broker for broker in self.brokers.values() if broker.ready]

    @property
    def image(self):
        """The newest that any running broker has."""
        return max((broker.image for broker in self.running), key=lambda image: image.index)

    def now(self):
        return self.running[0].node.host.clock.now()

    async def until(self, condition, timeout=120):
        pause = 0.001
        with trio.fail_after(timeout):
            while not (result := condition()):
                await trio.sleep(pause)
                pause = min(2 * pause, 0.1)
        return result

    async def request(self, api, request, version=None):
        return await self.running[0].request(api, request, version)

    async def create_topic(self, name, partitions=1, replicas=1, configs=None):
        """Returns once every running broker knows it."""
        broker = self.running[0].services
        topic = NewTopic(name, partitions, replicas, configs=configs or {})
        errors = await ensure_topics(broker.cluster, broker.settings, broker.host.random, [topic])
        if errors:
            raise errors[name]
        await self.until(lambda: all(name in each.image.topics for each in self.running))
        return self.image.topics[name]

    async def leader(self, topic, index=0):
        """Waits until a running broker leads the partition."""

        def find():
            broker = self.brokers.get(self.image.topics[topic].partitions[index].leader)
            replica = broker and broker.ready and broker.replica(topic, index)
            return broker if replica and replica.is_leader else None

        return await self.until(find)

    async def produce(self, topic, *values, index=0, acks=-1):
        """Appends the values as one batch, and returns the first one's offset."""
        batch = build_batch([Record(None, value) for value in values], self.now())
        leader = await self.leader(topic, index)
        response = await leader.request(
            PRODUCE, produce_request(topic, batch, index, acks), PRODUCE_BY_NAME
        )
        result = response.responses[0].partition_responses[0]
        if result.error_code:
            raise KafkaError(result.error_code, result.error_message)
        return result.base_offset

    async def consume(self, topic, index=0, offset=0):
        """The records from `offset` up to the high watermark."""
        records = []
        with await (await self.leader(topic, index)).connect() as client:
            while True:
                response = await client.request(
                    FETCH, fetch_request(topic, offset, index), FETCH_BY_NAME
                )
                result = response.responses[0].partitions[0]
                if result.error_code:
                    raise KafkaError(result.error_code)
                if not result.records:
                    return records
                for header, batch in iter_batches(result.records):
                    if not header.is_control:
                        records += [each for each in iter_records(batch) if each.offset >= offset]
                    offset = header.last_offset + 1

    async def values(self, topic, index=0, offset=0):
        return [record.value for record in await self.consume(topic, index, offset)]


def produce_request(topic, batch, index=0, acks=-1, timeout_ms=30_000):
    data = PartitionProduceData(index=index, records=batch)
    return ProduceRequest(
        acks=acks,
        timeout_ms=timeout_ms,
        topic_data=[TopicProduceData(name=topic, partition_data=[data])],
    )


def fetch_request(topic, offset, index=0, partition_max_bytes=1 << 20, **fields):
    wanted = FetchPartition(
        partition=index, fetch_offset=offset, partition_max_bytes=partition_max_bytes
    )
    return FetchRequest(topics=[FetchTopic(topic=topic, partitions=[wanted])], **fields)
