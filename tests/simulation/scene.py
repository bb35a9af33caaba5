"""Scripted schedules on one partition, and the test that a rule is what makes one end well."""

import pytest
import trio
from klamm.broker.host.failures import first_cause
from klamm.broker.metadata.isr import change_partition
from klamm.broker.replication import maintenance
from klamm.broker.replication.vetting import Vetting
from klamm.protocol.records import Record, build_batch
from msgspec.structs import replace
from support.simulated import run_simulation

from .caller import records_in
from .run import no_logged_bugs
from .world import open_world

A, B, C = 1, 2, 3
TOPIC = "topic"


class BrokenPromise(AssertionError):
    """The harm that a scenario is about, as opposed to a schedule that went astray."""


def promise(kept, what):
    if not kept:
        raise BrokenPromise(what)


def play(scenario, settings=None, **arguments):
    async def main():
        with trio.fail_after(3600):
            async with open_world(3, settings) as world:
                await scenario(Scene(world), **arguments)

    try:
        with no_logged_bugs():
            run_simulation(main)
    except BaseExceptionGroup as group:
        raise first_cause(group) from None


def never_compare_logs(monkeypatch):
    """Replicas that compare their logs make up for the loss of many another rule."""
    monkeypatch.setattr(Vetting, "lets_lead", lambda *arguments: True)
    monkeypatch.setattr(Vetting, "screen", lambda *arguments: False)


def clean_without_asking_the_other_replicas(monkeypatch):
    never_compare_logs(monkeypatch)

    async def no_limits(replicas, cluster, peers):
        return dict.fromkeys(replicas, 2**62)

    monkeypatch.setattr(maintenance, "cleaned_by_others", no_limits)


def scenario(settings=None):
    """Turns `async def test(scene)` into a plain test on three brokers."""

    def decorate(script):
        def test():
            play(script, settings)

        return test

    return decorate


def hole(remove_rule, settings=None):
    """Like `scenario`, and runs it again to see it fail after `remove_rule(monkeypatch)`."""

    def decorate(script):
        def test(monkeypatch):
            play(script, settings)
            remove_rule(monkeypatch)
            with pytest.raises(BrokenPromise):
                play(script, settings)

        return test

    return decorate


class Scene:
    def __init__(self, world):
        self.world = world
        self.client = world.caller("client")
        self.zookeeper = world.zookeeper

    @property
    def state(self):
        return self.world.state(TOPIC)

    @property
    def topic_id(self):
        return self.world.newest_image().topics[TOPIC].id

    def replica(self, node):
        return self.world.replica(node, TOPIC)

    def services(self, node):
        return self.world.cluster.brokers[node].services

    async def create(self, *replicas, partitions=1, configs=None):
        await self.world.create_topic(TOPIC, partitions, replicas, configs)
        await self.settle()

    async def until(self, condition):
        await self.world.until(condition, "the next step of the schedule", 120)

    async def settle(self):
        await self.until(self.world.is_settled)
        await trio.sleep(0.2)  # Every fetch is parked by now.

    async def heal(self):
        self.world.heal()
        await self.settle()

    async def start(self, node):
        self.world.start(node)
        await self.until(lambda: self.world.image(node))

    async def lead(self, node):
        """Hands the first partition to a member of its ISR."""

        def decide(image):
            topic = image.topics[TOPIC]
            return change_partition(image, topic, 0, replace(topic.partitions[0], leader=node))

        await self.world.propose(decide, node)

    async def led_by(self, node):
        await self.until(lambda: any(claim[0] == node for claim in self.world.claims(TOPIC, 0)))

    def drop_unsynced_writes(self, node):
        """Its power cuts keep nothing by luck."""
        self.world.disk(node).random.random = lambda: 0.99

    def batch(self, value, key=None, **producer):
        return build_batch([Record(key, value)], self.world.now(), **producer)

    async def send(self, node, batch, acks=-1):
        """The answer, or None."""
        answers = await self.client.produce(node, self.topic_id, 0, [batch], acks)
        return answers[0] if answers else None

    async def try_write(self, node, value, acks=-1, **options):
        """The offset, if the write is acknowledged."""
        answer = await self.send(node, self.batch(value, **options), acks)
        return None if answer is None or answer.error_code else answer.base_offset

    async def write(self, node, value, acks=-1, **options):
        offset = await self.try_write(node, value, acks, **options)
        assert offset is not None, f"{value} was not acknowledged"
        return offset

    async def read(self, node, offset=0):
        """What one poll gives."""
        answer = await self.client.fetch(node, self.topic_id, 0, offset)
        return [record.value for record in records_in(answer.records, offset)]

    async def values(self):
        return [record.value for record in await self.client.read_all(TOPIC, 0)]

    def copies(self):
        copies = self.world.copies(TOPIC, 0)
        return {node: [record.value for record in records] for node, records in copies.items()}
