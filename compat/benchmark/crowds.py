"""Fills a broker with topics, offsets, members and waiting fetches, by plain requests."""

import contextlib
import itertools
import resource
import time
from collections.abc import Iterator

import psutil
from harness.brokers import Cluster
from harness.names import unique
from harness.requests import Topic
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import create_topics, find_coordinator, offset_commit
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT
from klamm.protocol.messages.fetch import FETCH
from support import group_requests

from .measures import MB, cpu_seconds

#: Settings under which nothing here is refused, and nothing times out while it is measured.
ROOMY = {
    "max.connections": 20_000,
    "max.incremental.fetch.session.cache.slots": 20_000,
    "group.consumer.session.timeout.ms": 3_600_000,
    "group.consumer.max.session.timeout.ms": 3_600_000,
}
_FETCH_VERSION = 12
_COMMIT_VERSION = 8


def wait_until_idle(cluster: Cluster) -> None:
    """Work that a request leaves behind belongs to its cost. Some comes after 0.25 s."""

    def is_idle() -> bool:
        before = cpu_seconds(cluster)
        time.sleep(0.3)
        return cpu_seconds(cluster) - before < 0.002

    wait_until(is_idle, "the broker to be idle", timeout=300, interval=0)


def add_topics(wire: Wire, names: list[str], partitions: int = 1, **configs: str) -> None:
    texts = [create_topics.CreatableTopicConfig(name=k, value=v) for k, v in configs.items()]
    for start in range(0, len(names), 1000):
        topics = [
            create_topics.CreatableTopic(
                name=name, num_partitions=partitions, replication_factor=1, configs=texts
            )
            for name in names[start : start + 1000]
        ]
        request = create_topics.CreateTopicsRequest(topics=topics, timeout_ms=60_000)
        results = wire.call(create_topics.CREATE_TOPICS, request).topics
        assert not any(each.error_code for each in results), results[0]


def start_coordinator(wire: Wire) -> None:
    request = find_coordinator.FindCoordinatorRequest(key="any")
    wait_until(lambda: not wire.call(find_coordinator.FIND_COORDINATOR, request, 1).error_code)


def commit_offsets(wire: Wire, topic: str, partitions: int, groups: int) -> None:
    """Each of so many new groups commits every partition."""
    start_coordinator(wire)
    offsets = [
        offset_commit.OffsetCommitRequestPartition(partition_index=index, committed_offset=0)
        for index in range(partitions)
    ]
    topics = [offset_commit.OffsetCommitRequestTopic(name=topic, partitions=offsets)]
    for _ in range(groups):
        request = offset_commit.OffsetCommitRequest(group_id=unique("group"), topics=topics)
        [result] = wire.call(offset_commit.OFFSET_COMMIT, request, _COMMIT_VERSION).topics
        assert not any(each.error_code for each in result.partitions)


class Group:
    """Members of one consumer-protocol group, which all use one connection."""

    def __init__(self, wire: Wire, **subscription):
        self._wire = wire
        self._id = unique("group")
        self._subscription = subscription
        self._members: dict[str, tuple[int, set]] = {}

    def join(self, count: int) -> None:
        for _ in range(count):
            self._beat(unique("member"), 0, set(), **self._subscription)

    def settle(self, partitions: int) -> None:
        """Rounds of heartbeats, as far apart as the broker asks, until all have their share."""
        for _ in range(1000):
            before = dict(self._members)
            pause = max(self._beat(id, *state) for id, state in before.items())
            shares = [len(owned) for _, owned in self._members.values()]
            is_even = sum(shares) == partitions and max(shares) - min(shares) <= 1
            if is_even and self._members == before:
                return
            time.sleep(min(pause, 1000) / 1000)
        raise AssertionError("the group did not settle")

    def leave(self) -> None:
        for id in list(self._members):
            self._beat(id, -1, None)

    def _beat(self, id: str, epoch: int, owned: set | None, **fields) -> int:
        request = group_requests.heartbeat(self._id, id, epoch, owned, **fields)
        response = self._wire.call(CONSUMER_GROUP_HEARTBEAT, request)
        assert response.error_code == ErrorCode.NONE, response
        if response.assignment:
            owned = group_requests.pairs_in(response.assignment)
        self._members[id] = response.member_epoch, owned
        return response.heartbeat_interval_ms


def allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class WaitingFetches:
    """Connections that each wait for `min_bytes` at the end of a topic's first partition."""

    def __init__(self, wires: list[Wire], topic: Topic, min_bytes: int, in_sessions: bool):
        self._wires = wires
        end, self._numbers = topic.end(), []
        for wire in wires:
            session = {}
            if in_sessions:
                opening = topic.fetch_request({0: end}, session_epoch=0, max_wait_ms=0)
                session_id = wire.call(FETCH, opening, _FETCH_VERSION).session_id
                assert session_id
                session = {"session_id": session_id, "session_epoch": 1}
            request = topic.fetch_request(
                {0: end}, 2 * MB, min_bytes=min_bytes, max_wait_ms=500_000, **session
            )
            self._numbers.append(wire.send(FETCH, request, _FETCH_VERSION))

    def receive(self) -> None:
        for wire, number in zip(self._wires, self._numbers, strict=True):
            [topic] = wire.receive(FETCH, _FETCH_VERSION, number).responses
            assert topic.partitions[0].records


@contextlib.contextmanager
def waiting_fetches(
    cluster: Cluster, topic: Topic, count: int, min_bytes: int = MB, in_sessions: bool = False
) -> Iterator[WaitingFetches]:
    """After the block their clients close, and the broker must let go of the descriptors."""
    broker = psutil.Process(cluster.node().pid)
    descriptors = broker.num_fds()
    with contextlib.ExitStack() as stack:
        nodes = itertools.repeat(cluster.node(), count)
        wires = [stack.enter_context(Wire(node)) for node in nodes]
        fetches = WaitingFetches(wires, topic, min_bytes, in_sessions)
        wait_until_idle(cluster)
        yield fetches
    wait_until(lambda: broker.num_fds() < descriptors + 10, "the connections to be closed")
