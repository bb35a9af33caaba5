"""The share coordinator of one broker, and the five calls that it answers."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, Generic, TypeVar

from msgspec import Struct

from ....protocol.api import Api
from ....protocol.errors import KafkaError
from ....protocol.messages import delete_share_group_state as deletion
from ....protocol.messages import initialize_share_group_state as initialization
from ....protocol.messages import read_share_group_state as reading
from ....protocol.messages import read_share_group_state_summary as summary
from ....protocol.messages import write_share_group_state as writing
from ....protocol.types import uuid_text
from ...cluster.cluster import Cluster
from ...config import Settings
from ...host import Host
from ...metadata.image import Image
from ...replication.replicas import Replicas
from ..groups.partitions import IdPartition, by_topic
from ..machine import Turn
from ..runtime import Runtime
from ..shard import Shard
from .records import SnapshotKey
from .state import ShareStates

STATE_TOPIC = "__share_group_state"

Data = TypeVar("Data")
Result = TypeVar("Result")


class StateCall(Struct, Generic[Data, Result], frozen=True):
    """The calls have one shape: data by topic and partition, answered by a result for each."""

    api: Api[Any, Any]
    topic_data: Callable[..., Any]
    topic_result: Callable[..., Any]
    result: Callable[..., Result]
    command: Callable[[ShareStates, Turn, SnapshotKey, Data], Result]

    def request(self, group_id: str, items: Mapping[IdPartition, Data]) -> Any:
        return self.api.request(group_id=group_id, topics=_nested(self.topic_data, items))

    def response(self, results: Mapping[IdPartition, Result]) -> Any:
        return self.api.response(results=_nested(self.topic_result, results))

    def refusal(self, partition: IdPartition, error: KafkaError) -> Result:
        return self.result(
            partition=partition[1], error_code=error.code, error_message=error.message
        )


def _nested(topic_type: Callable[..., Any], items: Mapping[IdPartition, Any]) -> list[Any]:
    return [
        topic_type(topic_id=topic_id, partitions=[items[topic_id, index] for index in indexes])
        for topic_id, indexes in by_topic(items).items()
    ]


def unnested(topics: list[Any]) -> dict[IdPartition, Any]:
    """The data of a call's request, or the results of its response."""
    return {(topic.topic_id, each.partition): each for topic in topics for each in topic.partitions}


INITIALIZE = StateCall(
    initialization.INITIALIZE_SHARE_GROUP_STATE,
    initialization.InitializeStateData,
    initialization.InitializeStateResult,
    initialization.PartitionResult,
    ShareStates.initialize,
)
READ = StateCall(
    reading.READ_SHARE_GROUP_STATE,
    reading.ReadStateData,
    reading.ReadStateResult,
    reading.PartitionResult,
    ShareStates.read,
)
WRITE = StateCall(
    writing.WRITE_SHARE_GROUP_STATE,
    writing.WriteStateData,
    writing.WriteStateResult,
    writing.PartitionResult,
    ShareStates.write,
)
SUMMARIZE = StateCall(
    summary.READ_SHARE_GROUP_STATE_SUMMARY,
    summary.ReadStateSummaryData,
    summary.ReadStateSummaryResult,
    summary.PartitionResult,
    ShareStates.summarize,
)
DELETE = StateCall(
    deletion.DELETE_SHARE_GROUP_STATE,
    deletion.DeleteStateData,
    deletion.DeleteStateResult,
    deletion.PartitionResult,
    ShareStates.delete,
)


@lru_cache(maxsize=1024)
def key_of(group_id: str, partition: IdPartition) -> str:
    """As FindCoordinator spells it."""
    return f"{group_id}:{uuid_text(partition[0])}:{partition[1]}"


class ShareCoordinator(Runtime[ShareStates]):
    def __init__(
        self, settings: Settings, host: Host, cluster: Cluster, replicas: Replicas
    ) -> None:
        super().__init__(
            STATE_TOPIC,
            lambda: ShareStates(cluster),
            host,
            cluster,
            replicas,
            commit_timeout_ms=lambda: settings.share_coordinator_write_timeout_ms,
        )
        cluster.subscribe(self._on_image)

    def index_of(self, group_id: str, partition: IdPartition) -> int:
        """Which partition of the state topic holds its state."""
        return self.partition_of(key_of(group_id, partition))

    async def answer(
        self, call: StateCall[Data, Result], group_id: str, items: Mapping[IdPartition, Data]
    ) -> dict[IdPartition, Result]:
        """Run the command for every partition, and only then wait for the commits."""
        results: dict[IdPartition, Result] = {}
        touched: dict[Shard[ShareStates], list[IdPartition]] = {}
        by_index: dict[int, list[IdPartition]] = {}
        for partition in items:
            by_index.setdefault(self.index_of(group_id, partition), []).append(partition)
        for index, partitions in by_index.items():
            try:
                shard = await self.shard(index)
            except KafkaError as error:
                results.update({each: call.refusal(each, error) for each in partitions})
                continue
            touched[shard] = partitions
            for partition in partitions:
                key = SnapshotKey(group_id, *partition)
                try:
                    results[partition] = shard.execute(call.command, key, items[partition])
                except KafkaError as error:
                    results[partition] = call.refusal(partition, error)
        for shard, partitions in touched.items():
            try:
                await shard.committed()
            except KafkaError as error:
                results.update({each: call.refusal(each, error) for each in partitions})
        return results

    def _on_image(self, old: Image, new: Image) -> None:
        if topic_ids := new.deleted_topics.changed_since(old.deleted_topics):
            self.tell_all(ShareStates.forget_deleted, topic_ids)
