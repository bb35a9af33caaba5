"""The group coordinator of one broker."""

from typing import TYPE_CHECKING

from ...cluster.cluster import Cluster
from ...config import Settings
from ...host import Host
from ...metadata.image import Image
from ...replication.replicas import Replicas
from ..runtime import Runtime

if TYPE_CHECKING:
    from .state import Groups

OFFSETS_TOPIC = "__consumer_offsets"


class GroupCoordinator(Runtime["Groups"]):
    """Commands are the methods of `Groups`: `await ask(group_id, Groups.delete, group_id)`."""

    def __init__(
        self, settings: Settings, host: Host, cluster: Cluster, replicas: Replicas
    ) -> None:
        def new_state() -> "Groups":
            from .state import Groups  # Twenty modules, which a broker with no groups never needs.

            return Groups(settings, cluster, host.random, self._census)

        super().__init__(
            OFFSETS_TOPIC,
            new_state,
            host,
            cluster,
            replicas,
            waits_for_load=settings.behaviour.waits_for_coordinator,
            commit_timeout_ms=lambda: settings.offsets_commit_timeout_ms,
        )
        self._settings = settings
        #: The settings of the offsets topic, whether or not it exists yet.
        self.topic_settings = settings.topic(cluster.image.topic_configs(OFFSETS_TOPIC))
        cluster.subscribe(self._on_image)

    def _census(self) -> int:
        return sum(len(shard.state.groups) for shard in self.loaded_shards())

    def _on_image(self, old: Image, new: Image) -> None:
        self.topic_settings = self._settings.topic(new.topic_configs(OFFSETS_TOPIC))
        if deleted := list(new.topics_deleted_since(old)):
            self.tell_all(lambda groups, turn: groups.topics_were_deleted(turn, deleted))
