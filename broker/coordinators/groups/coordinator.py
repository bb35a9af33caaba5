"""The group coordinator of one broker."""

from ...cluster.cluster import Cluster
from ...config import Settings
from ...host import Host
from ...metadata.image import Image
from ...replication.replicas import Replicas
from ..runtime import Runtime
from .state import FORMAT, Groups

OFFSETS_TOPIC = "__consumer_offsets"


class GroupCoordinator(Runtime[Groups]):
    """Commands are the methods of `Groups`: `await ask(group_id, Groups.delete, group_id)`."""

    def __init__(
        self, settings: Settings, host: Host, cluster: Cluster, replicas: Replicas
    ) -> None:
        super().__init__(
            OFFSETS_TOPIC,
            FORMAT,
            lambda: Groups(settings, cluster, host.random, self._census),
            host,
            cluster,
            replicas,
            waits_for_load=settings.release.shortcuts,
            commit_timeout_ms=lambda: settings.offsets_commit_timeout_ms,
        )
        cluster.subscribe(self._on_image)

    def _census(self) -> int:
        return sum(len(shard.state.groups) for shard in self.loaded_shards())

    def _on_image(self, old: Image, new: Image) -> None:
        if new.deleted_topics is not old.deleted_topics:
            self.tell_all(Groups.topics_were_deleted)
