"""Takes the brokers back to their start, in a way that clients which stay connected survive.

The internal topics stay, and groups are deleted one by one. So no coordinator moves, which
matters because a consumer that is closing may never look for its coordinator again.
"""

from collections.abc import Collection, Iterator
from functools import partial
from weakref import WeakKeyDictionary

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.leave_group import MemberIdentity
from ..api.caller import Caller
from ..api.services import Services
from ..controller.topics import NewTopic, create_topics
from ..coordinators.groups.assigned.group import AssignedGroup
from ..coordinators.groups.classic.group import ClassicGroup
from ..coordinators.groups.state import Groups
from ..coordinators.machine import Turn
from ..launch import Brokers
from ..metadata.apply import apply
from ..metadata.image import ConfigKind, Image
from ..metadata.records import ConfigsChanged, Decision, Record, TopicDeleted
from . import groups, keeping
from .view import View


class Resetting:
    def __init__(self, brokers: Brokers, view: View) -> None:
        self._brokers = brokers
        self._view = view
        self._emptied: dict[tuple[bytes, int], int] = {}
        # The connections of members whose group a reset has deleted, each with that group's id.
        self._dismissed: WeakKeyDictionary[Caller, str] = WeakKeyDictionary()

    async def reset(self, keep_groups: Collection[str]) -> None:
        """All brokers must be running."""
        view, broker = self._view, self._view.any_broker()
        kept_topics = keeping.topics_read(view, keep_groups)
        self._emptied = await keeping.ends_of(view, kept_topics)
        for each in view.running():
            self.catch_up(each)
        await keeping.skip_to(view, keep_groups, self._emptied)
        if view.image.has_registry:
            from ..coordinators.schemas.calls import Call

            await broker.schemas().ask(Call("reset"))
        first = self._brokers.first_topics()
        await broker.cluster.propose(partial(_start_over, broker, first, kept_topics, keep_groups))
        await view.agreed()
        for group_id in groups.group_ids(view):
            if group_id not in keep_groups:
                await self._delete_group(group_id)
        if self._brokers.seed is not None:
            await self._brokers.seed.restore(self._brokers, kept_topics, keep_groups)

    def catch_up(self, broker: Services) -> None:
        """For a broker that has just started."""
        broker.emptied_at = self._emptied

    def survivors(self) -> list[str]:
        """For a report: the deleted groups whose members have not closed."""
        found = {self._dismissed.get(each) for each in self._connections()}
        return [
            f"a member of {group_id!r} is still connected, and may miss records. Close it, or name"
            " the group in pytest's kafka_keep_groups or in reset(keep_groups=...)"
            for group_id in sorted(filter(None, found))
        ]

    def _connections(self) -> Iterator[Caller]:
        for node in self._brokers.nodes.values():
            yield from (connection.caller for connection in node.server.connections)

    async def _delete_group(self, group_id: str) -> None:
        while group_id in groups.group_ids(self._view):
            shard, group = groups.find(self._view, group_id)
            if not group.is_empty:
                members = (each for each in self._connections() if each.group_id == group_id)
                self._dismissed.update(dict.fromkeys(members, group_id))
            if await shard.run(_dismiss_and_delete, group_id):
                return
            for broker in self._view.connected():
                if broker.groups.loaded_shard_of(group_id) is shard:
                    try:
                        await broker.shares().erase_group(group_id)
                    except KafkaError as error:
                        if error.code is not ErrorCode.NON_EMPTY_GROUP:  # A member is back.
                            raise


def _dismiss_and_delete(state: Groups, turn: Turn, group_id: str) -> bool:
    """False if it is a share group whose progress has to be erased first."""
    group = state.groups.get(group_id)
    if isinstance(group, ClassicGroup) and not group.is_empty:
        group.leave(turn, [MemberIdentity(member_id=each) for each in group.members.by_id])
        group.dissolve()  # Or it would wait for clients that were told to join again.
    elif isinstance(group, AssignedGroup) and not group.is_empty:
        group.remove(turn, list(group.members), "the cluster was reset")
    if state.shared_partitions(turn, group_id):
        return False
    if group_id in state.groups:
        state.delete(turn, group_id)
    return True


def _start_over(
    broker: Services,
    first: list[NewTopic],
    kept_topics: Collection[str],
    kept_groups: Collection[str],
    image: Image,
) -> Decision[None]:
    """One change, so that no client finds a first topic missing and creates it its own way."""
    records: list[Record] = [
        TopicDeleted(topic.id)
        for name, topic in image.topics.items()
        if name not in kept_topics and not image.is_kept_by_brokers(name)
    ]
    records += [
        ConfigsChanged(kind, name, dict.fromkeys(keys))
        for (kind, name), keys in image.configs.items()
        if kind == ConfigKind.BROKER or (kind == ConfigKind.GROUP and name not in kept_groups)
    ]
    records += [
        ConfigsChanged(ConfigKind.TOPIC, topic.name, {**dict.fromkeys(old), **topic.configs})
        for topic in first
        if topic.name in kept_topics and (old := image.topic_configs(topic.name)) != topic.configs
    ]
    wiped = apply(image, records)
    missing = [topic for topic in first if topic.name not in wiped.topics]
    # The dynamic settings are about to go, and must not shape the topics.
    created = create_topics(wiped, broker.settings.replace({}), broker.host.random, missing)
    for result in created.reply:
        if isinstance(result, KafkaError):
            raise result
    return Decision(None, [*records, *created.records])
