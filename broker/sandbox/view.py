"""Finds things among the brokers of this process, and waits for them."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import trio

from ...protocol.errors import ErrorCode, KafkaError
from ..api.services import Services
from ..coordinators.runtime import Runtime
from ..coordinators.shard import Shard
from ..launch import Brokers
from ..metadata.image import NO_LEADER, Image, Topic
from ..replication.replica import Replica

#: For what the brokers do by themselves within moments, such as an election.
PATIENCE_SECONDS = 30.0
_FIRST_PAUSE_SECONDS, _LAST_PAUSE_SECONDS = 0.0005, 0.02

#: Of a broker: its groups, or its transactions.
RuntimeOf = Callable[[Services], Runtime[Any]]


class View:
    """Looks through the brokers that are in contact with the metadata."""

    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers

    def running(self) -> list[Services]:
        return [node.services for _, node in sorted(self._brokers.nodes.items())]

    def connected(self) -> list[Services]:
        return [broker for broker in self.running() if broker.cluster.in_contact]

    def elsewhere(self) -> list[int]:
        """The live brokers of other processes, as far as is known."""
        live = self.image.live_brokers() if self.connected() else ()
        return [each.id for each in live if each.id not in self._brokers.ids]

    def check_alone(self, what: str) -> None:
        if others := self.elsewhere():
            raise ValueError(
                f"{what} needs all brokers in one process, as with --brokers. "
                f"These run in others: {', '.join(map(str, others))}."
            )

    def any_broker(self) -> Services:
        """The one that knows the latest metadata."""
        if brokers := self.connected():
            return max(brokers, key=lambda broker: broker.cluster.image.index)
        raise KafkaError(ErrorCode.BROKER_NOT_AVAILABLE, "Every broker is stopped or cut off.")

    @property
    def image(self) -> Image:
        return self.any_broker().cluster.image

    def topic(self, name: str, index: int = 0) -> Topic:
        """The topic, which has that partition."""
        topic = self.image.topics.get(name)
        if topic is None or not 0 <= index < len(topic.partitions):
            what = f"topic {name!r}" if topic is None else f"partition {index} of {name!r}"
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, f"There is no {what}.")
        return topic

    def leader(self, name: str, index: int) -> Replica:
        leader = self.topic(name, index).partitions[index].leader
        for broker in self.connected():
            replica = broker.replicas.get(name, index)
            if broker.cluster.node_id == leader and replica and replica.is_leader:
                return replica
        if leader in self.elsewhere():
            where = f"{name}-{index} is led by broker {leader}, which runs in another process."
            raise KafkaError(ErrorCode.INVALID_REQUEST, where)
        raise KafkaError(ErrorCode.LEADER_NOT_AVAILABLE, f"{name}-{index} has no leader.")

    def leaders(self, name: str) -> list[Replica]:
        return [self.leader(name, index) for index in range(len(self.topic(name).partitions))]

    def lacks_leader(self, name: str) -> bool:
        """In any of the topic's partitions. False for one that does not exist."""
        topic = self.image.topics.get(name)
        return topic is not None and any(each.leader == NO_LEADER for each in topic.partitions)

    def shards(self, runtime_of: RuntimeOf) -> Iterator[Shard[Any]]:
        for broker in self.connected():
            yield from runtime_of(broker).loaded_shards()

    async def agreed(self) -> None:
        """Wait until every broker has acted on the latest metadata."""

        def lacking() -> str | None:
            indexes = {broker.cluster.image.index for broker in self.connected()}
            return "the brokers disagree" if len(indexes) > 1 else None

        await wait("the metadata to spread", lacking)


async def wait(
    goal: str,
    lacking: Callable[[], str | None],
    timeout: float = PATIENCE_SECONDS,
    since: float | None = None,
) -> None:
    """Wait until nothing is `lacking`. What it says last, or raises, goes in the TimeoutError.

    The timeout runs from now, or `since` that time.
    """
    deadline = (trio.current_time() if since is None else since) + timeout
    pause = _FIRST_PAUSE_SECONDS
    while True:
        began = time.thread_time()
        try:
            reason = lacking()
        except KafkaError as error:
            reason = (error.message or error.code.name).rstrip(".")
        if reason is None:
            return
        if trio.current_time() >= deadline:
            raise TimeoutError(f"Waited {timeout:g} s for {goal}: {reason}.")
        # A costly look must leave the brokers most of their thread.
        await trio.sleep(max(pause, 4 * (time.thread_time() - began)))
        pause = min(2 * pause, _LAST_PAUSE_SECONDS)
