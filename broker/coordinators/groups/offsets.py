"""Committed offsets, and those that wait for the end of their transaction."""

from collections.abc import Iterator, Mapping

from ....protocol.types import NO_UUID
from ..machine import NO_PRODUCER_ID
from ..sweep import drain
from .records import OffsetCommitKey, OffsetCommitValue


class Offsets:
    """Of two commits to a partition the later in the log wins, whichever takes effect first."""

    def __init__(self) -> None:
        self.committed: dict[str, dict[OffsetCommitKey, OffsetCommitValue]] = {}
        # By group, partition and producer, in log order. None: a later commit has won already.
        self.pending: dict[str, dict[OffsetCommitKey, dict[int, OffsetCommitValue | None]]] = {}
        self._open: dict[int, dict[OffsetCommitKey, None]] = {}
        # By topic: all its keys, except those that `detach` has handed out.
        self._by_topic: dict[str, dict[OffsetCommitKey, None]] = {}
        #: The topics among those that have had an offset with no topic id.
        self.lacking_id: set[str] = set()

    def of(self, group_id: str) -> Mapping[OffsetCommitKey, OffsetCommitValue]:
        return self.committed.get(group_id, {})

    def is_pending(self, key: OffsetCommitKey) -> bool:
        return key in self.pending.get(key.group_id, ())

    def keys(self, group_id: str) -> list[OffsetCommitKey]:
        """Every partition with an offset, pending or not."""
        return list(dict.fromkeys([*self.of(group_id), *self.pending.get(group_id, ())]))

    def has_any(self, group_id: str) -> bool:
        return group_id in self.committed or group_id in self.pending

    def has_topic(self, topic: str) -> bool:
        return topic in self._by_topic

    def detach(self, topic: str) -> Iterator[OffsetCommitKey]:
        """The keys of a deleted topic, pending or not. Their offsets stay, for now."""
        self.lacking_id.discard(topic)
        return drain(self._by_topic.pop(topic, {}))

    def is_detached(self, key: OffsetCommitKey) -> bool:
        """For a key that has an offset."""
        return key not in self._by_topic.get(key.topic, ())

    def values(self, key: OffsetCommitKey) -> list[OffsetCommitValue]:
        """A partition's offset, and those that may yet replace it."""
        waiting = self.pending.get(key.group_id, {}).get(key, {})
        return [value for value in (self.of(key.group_id).get(key), *waiting.values()) if value]

    def apply(
        self, key: OffsetCommitKey, value: OffsetCommitValue | None, producer_id: int
    ) -> None:
        if value is None:
            self._delete(key)
        elif producer_id == NO_PRODUCER_ID:
            offsets = self.committed.get(key.group_id)
            if offsets is None:
                offsets = self.committed[key.group_id] = {}
            count = len(offsets)
            offsets[key] = value
            if len(offsets) > count or value.topic_id == NO_UUID:
                self._index(key, value)
            if self.pending and self.is_pending(key):
                waiting = self.pending[key.group_id]
                waiting[key] = dict.fromkeys(waiting[key])
        else:
            producers = self.pending.setdefault(key.group_id, {}).setdefault(key, {})
            producers.pop(producer_id, None)
            producers[producer_id] = value
            self._open.setdefault(producer_id, {})[key] = None
            self._index(key, value)

    def end_transaction(self, producer_id: int, commit: bool) -> None:
        for key in self._open.pop(producer_id, ()):
            producers = self.pending[key.group_id][key]
            value = producers[producer_id]
            if commit and value is not None:
                self.committed.setdefault(key.group_id, {})[key] = value
                for earlier in producers:
                    if earlier == producer_id:
                        break
                    producers[earlier] = None
            del producers[producer_id]
            if not producers:
                self._drop_pending(key)
                if key not in self.of(key.group_id):
                    self._unindex(key)

    def _index(self, key: OffsetCommitKey, value: OffsetCommitValue) -> None:
        self._by_topic.setdefault(key.topic, {})[key] = None
        if value.topic_id == NO_UUID:
            self.lacking_id.add(key.topic)

    def _unindex(self, key: OffsetCommitKey) -> None:
        if keys := self._by_topic.get(key.topic):
            keys.pop(key, None)
            if not keys:
                self.detach(key.topic)

    def _delete(self, key: OffsetCommitKey) -> None:
        self._unindex(key)
        offsets = self.committed.get(key.group_id, {})
        if offsets.pop(key, None) and not offsets:
            del self.committed[key.group_id]
        if self.is_pending(key):
            for producer_id in self.pending[key.group_id][key]:
                del self._open[producer_id][key]
            self._drop_pending(key)

    def _drop_pending(self, key: OffsetCommitKey) -> None:
        waiting = self.pending[key.group_id]
        del waiting[key]
        if not waiting:
            del self.pending[key.group_id]
