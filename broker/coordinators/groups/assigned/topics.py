"""The topics that a group's members subscribe to, followed from one image to the next."""

import weakref
from collections.abc import Iterable, Mapping
from operator import itemgetter

from ....metadata.image import Topic
from ....metadata.table import PAGE_SIZE, Table
from ..tally import Tally


class SubscribedTopics:
    """A look costs what has changed since the last, and never more than the subscriptions do."""

    def __init__(self) -> None:
        #: The id and number of partitions of each that existed at the last look.
        self.found: dict[str, tuple[bytes, int]] = {}
        self._sizes: dict[bytes, int] | None = None
        self._users: Tally[str] = Tally()
        self._recounted: set[str] = set()
        self._seen: weakref.ref[Table[str, Topic]] | None = None
        # Only a large subscription is worth the memory of an old table to compare with.
        self._kept: Table[str, Topic] | None = None

    def __contains__(self, name: str) -> bool:
        return name in self._users

    @property
    def sizes(self) -> Mapping[bytes, int]:
        """The number of partitions of each topic in `found`, in the order of their ids."""
        if self._sizes is None:
            self._sizes = dict(sorted(self.found.values(), key=itemgetter(0)))
        return self._sizes

    def replace(self, old: Iterable[str], new: Iterable[str]) -> None:
        """One member, or one pattern, now names `new` and no longer `old`."""
        for names, step in ((new, 1), (old, -1)):
            for name in names:
                if self._users.add(name, step):
                    self._recounted.add(name)
                    if name not in self._users and name not in self.found:
                        self._recounted.remove(name)

    def look(self, topics: Table[str, Topic]) -> bool:
        """Bring `found` up to date. Returns whether that of a subscribed topic changed."""
        suspects, self._recounted = self._recounted, set()
        if self._kept is not None:
            suspects.update(topics.changed_since(self._kept))
        elif self._seen is None or self._seen() is not topics:
            suspects.update(self._users)
        self._seen = weakref.ref(topics)
        self._kept = topics if len(self._users) > PAGE_SIZE else None
        changed = False
        for name in suspects:
            if name in self._users and (topic := topics.get(name)):
                before, self.found[name] = self.found.get(name), (topic.id, len(topic.partitions))
                changed |= before != self.found[name]
            elif self.found.pop(name, None):
                changed |= name in self._users
                self._sizes = None
        if changed:
            self._sizes = None
        return changed
