"""Shows the progress of share groups. Nothing here starts share delivery where it is unused."""

from typing import TYPE_CHECKING

from ..coordinators.groups.share.group import ShareGroup
from ..replication.replica import Replica
from . import records
from .view import View

if TYPE_CHECKING:
    from ..coordinators.shares.records import Snapshot
    from ..coordinators.shares.service import ShareService

_STATE_TOPIC = "__share_group_state"


def services(view: View) -> list["ShareService"]:
    return [each.shares() for each in view.running() if _STATE_TOPIC in each.cluster.image.topics]


def is_loading(view: View) -> bool:
    topic = view.image.topics.get(_STATE_TOPIC)
    led = sum(partition.leader >= 0 for partition in topic.partitions) if topic else 0
    return sum(len(each.coordinator.loaded_shards()) for each in services(view)) < led


def progress(view: View, group: ShareGroup) -> dict[tuple[str, int], "Snapshot"]:
    """The stored state of each partition that has a start offset."""
    topics = view.image.topics_by_id
    return {
        (topics[key.topic_id].name, key.partition): snapshot
        for service in services(view)
        for shard in service.coordinator.loaded_shards()
        for key, snapshot in shard.state.snapshots.items()
        if key.group_id == group.id and key.topic_id in topics and snapshot.start_offset >= 0
    }


def lag(leader: Replica, snapshot: "Snapshot") -> int:
    """How many records are neither acknowledged nor given up."""
    from ..coordinators.shares.records import to_spans

    return records.count(leader, snapshot.start_offset) - sum(
        records.count(leader, first) - records.count(leader, stop)
        for first, stop, status in to_spans(snapshot.state_batches)
        if status.is_done
    )
