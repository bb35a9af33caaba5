"""What a whole topic holds, and where a group stands in it."""

from collections.abc import Mapping

from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.offset_commit import (
    OFFSET_COMMIT,
    OffsetCommitRequest,
    OffsetCommitRequestPartition,
    OffsetCommitRequestTopic,
)
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH, OffsetFetchRequest

from .admin import partitions_of
from .brokers import Cluster
from .reading import consume_all
from .waiting import wait_until
from .wire import Wire


def committed_values(cluster: Cluster, topic: str) -> list[str]:
    """Partition after partition, as text. There are none if the topic does not exist."""
    return [
        value.decode()
        for partition in partitions_of(cluster, topic)
        for _, _, value, _, _ in consume_all(cluster, topic, partition.id)
    ]


def group_offsets(cluster: Cluster, group: str) -> dict[tuple[str, int], int]:
    """By topic and partition."""

    def ask(wire):
        found = wire.call(OFFSET_FETCH, OffsetFetchRequest(group_id=group, topics=None), 7)
        assert not found.error_code
        return found

    return {
        (topic.name, each.partition_index): each.committed_offset
        for topic in _at_coordinator(cluster, group, ask).topics
        for each in topic.partitions
    }


def commit_offsets(cluster: Cluster, group: str, offsets: Mapping[tuple[str, int], int]) -> None:
    topics = {name: OffsetCommitRequestTopic(name=name) for name, _ in offsets}
    for (name, index), offset in offsets.items():
        topics[name].partitions.append(
            OffsetCommitRequestPartition(partition_index=index, committed_offset=offset)
        )

    def commit(wire):
        request = OffsetCommitRequest(group_id=group, topics=list(topics.values()))
        results = wire.call(OFFSET_COMMIT, request, 9).topics
        return not any(each.error_code for topic in results for each in topic.partitions)

    _at_coordinator(cluster, group, commit)


def _at_coordinator(cluster: Cluster, group: str, ask):
    """Not through librdkafka, whose admin client can crash while Kafka makes its offsets topic."""

    def attempt():
        with Wire(cluster.node()) as wire:
            found = wire.call(FIND_COORDINATOR, FindCoordinatorRequest(key=group), 3)
        assert not found.error_code
        with Wire(cluster.node(found.node_id)) as wire:
            return ask(wire)

    return wait_until(attempt, f"the coordinator of {group}")
