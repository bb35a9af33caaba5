"""What a sequence remembers, and how it sends. A move is a function of a `Player`."""

import collections
import random
from collections.abc import Callable

import msgspec
from klamm.protocol.api import Api

from ..messages import apis, plain, shape_of
from ..twin import Twin
from .flaws import spoil


class Move(msgspec.Struct):
    name: str
    play: Callable[["Player"], None]
    weight: int
    needs: Api


#: By theme, each in an order in which they make sense.
MOVES: dict[str, list[Move]] = collections.defaultdict(list)


def move(needs: Api, weight: int = 1):
    """Lists a move under its module's name. It is skipped where a broker lacks `needs`."""

    def declare(play):
        MOVES[play.__module__.rpartition(".")[2]].append(Move(play.__name__, play, weight, needs))
        return play

    return declare


class Topic(msgspec.Struct):
    name: str
    id: bytes
    partitions: int = 1


class Player:
    """Its memory only helps to make requests that are valid. It never says what is right."""

    def __init__(self, twin: Twin, mischief: float):
        self.twin = twin
        self.name = twin.name
        self.kafka = twin.scene.asides[0]
        self.rng = random.Random(0)  # Each step brings its own, so that steps can be left out.
        self.mischief = mischief
        self.guest: Twin | None = None  # One who needs ACLs, and sends some of the requests.
        self.sent: dict = {}
        self.topics = [Topic(twin.name(label), label.encode() * 16) for label in "ab"]
        #: An hour ago, so that times which a request gives are compared exactly.
        self.past_ms = twin.scene.began_ms - 3_600_000
        self._memories = {}

    def memory(self, kind: type, key: object = None):
        if (kind, key) not in self._memories:
            self._memories[kind, key] = kind()
        return self._memories[kind, key]

    def pick(self, *choices):
        """The first is the plainest, and the only one in a run without mischief."""
        return self.rng.choice(choices) if self.mischief else choices[0]

    def rarely(self, usual, *others):
        return self.rng.choice(others) if self.rng.random() < self.mischief else usual

    def some(self, choices) -> list:
        choices = list(choices)
        count = self.pick(*range(1, min(len(choices), 3) + 1))
        return self.rng.sample(choices, count) if self.mischief else choices[:1]

    def topic(self) -> Topic:
        return self.pick(self.topics[0], *self.topics)

    def partition(self, topic: Topic) -> int:
        return self.pick(0, *range(topic.partitions))

    def spread(self) -> list[tuple[Topic, list[int]]]:
        """Some partitions of some topics."""
        return [(topic, self.some(range(topic.partitions))) for topic in self.some(self.topics)]

    def version(self, api: Api, since: int = 0, until: int = 99) -> int:
        if self.twin.scene.level is not None:
            return self.twin.version(api)
        served = self.twin.pair.versions(api)
        versions = [each for each in served if since <= each <= until] or served
        return self.rng.choice(
            [each for each in versions if self.twin.pair.judges(api, each)] or versions
        )

    def prepare(self, api: Api, version: int, fields: dict, keep=()) -> dict:
        """The request, at times with a flaw."""
        shape = shape_of(api.request, version)
        self.sent = plain(shape, fields)
        if self.rng.random() < self.mischief:
            spoil(shape, self.sent, self.rng, self.twin.scene.scope, keep)
        return self.sent

    def send(self, api: Api, version: int | None = None, /, *, keep=(), **fields):
        """Returns Kafka's reply, or None if it hung up."""
        version = self.version(api) if version is None else version
        caller = self.pick(self.twin, self.guest or self.twin)
        return caller.call(api, self.prepare(api, version, fields, keep), version)

    def look_at_topics(self) -> None:
        """Learns ids and sizes. A deleted topic keeps its last ones."""
        asked = [{"name": topic.name} for topic in self.topics]
        reply = self.twin.ask(apis.Metadata, topics=asked, allow_auto_topic_creation=False)
        found = {each.name: each for each in reply.topics if not each.error_code}
        for topic in self.topics:
            if each := found.get(topic.name):
                topic.id, topic.partitions = each.topic_id, len(each.partitions)

    def begin(self) -> None:
        first = {"name": self.topics[0].name, "num_partitions": 2, "replication_factor": 1}
        self.twin.ask(apis.CreateTopics, topics=[first])
        self.look_at_topics()
