"""Metadata images built by hand, and changed by the same decisions as in a broker."""

from random import Random

from klamm.broker.config import Settings
from klamm.broker.controller.topics import NewTopic, create_topics
from klamm.broker.metadata import records
from klamm.broker.metadata.apply import apply
from klamm.broker.metadata.image import Endpoint, Image
from klamm.broker.metadata.isr import change_isr


class Metadata:
    def __init__(self, brokers=3, *, min_isr=1, racks=None, **settings):
        self.image = Image()
        self.settings = Settings.parse({k.replace("_", "."): str(v) for k, v in settings.items()})
        self.random = Random(0)
        self._min_isr = min_isr
        self._racks = racks or {}
        self._directories = {}
        for node in range(1, brokers + 1):
            self.register(node)

    def add(self, *added):
        self.image = apply(self.image, added)

    def decide(self, decide, *arguments, **options):
        decision = decide(self.image, *arguments, **options)
        self.add(*decision.records)
        return decision.reply

    def register(self, node, *, lost=False, wiped=False, **fields):
        if wiped or node not in self._directories:
            self._directories[node] = self.random.randbytes(16)
        endpoints = {"PLAINTEXT": Endpoint(f"broker-{node}", 9092)}
        directory, rack = self._directories[node], self._racks.get(node)
        self.add(
            records.BrokerRegistered(
                node, endpoints, directory, rack, self._min_isr, lost, **fields
            )
        )

    def fence(self, *nodes):
        self.add(records.BrokersFenced(nodes))

    def create(self, *topics: NewTopic):
        return self.decide(create_topics, self.settings, self.random, topics)

    def with_topic(self, *replicas, **configs):
        """Adds the topic "t", of one partition."""
        self.create(NewTopic("t", assignments=[(0, replicas)], configs=configs))
        return self

    @property
    def partition(self):
        return self.image.topics["t"].partitions[0]

    def set_isr(self, *members, epochs=None):
        """As the leader of t-0 would."""
        now = self.partition
        epochs = {node: self.image.brokers[node].epoch for node in members} | (epochs or {})
        key = self.image.topics["t"].id, 0
        return self.decide(
            change_isr, *key, now.leader, now.leader_epoch, now.partition_epoch, epochs
        )
