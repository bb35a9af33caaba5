"""Limits on the bytes that replicas copy while they catch up (KIP-73).

As in Kafka, all replication of a listed replica counts towards the rate, but only a follower that
is behind is made to wait.
"""

import re
from collections.abc import Callable
from weakref import WeakKeyDictionary

from ..config import Settings, TopicSettings

# An idle throttle saves up this much of its rate.
_BURST_SECONDS = 1
# Traffic that cannot be held back is remembered for as long as in Kafka's quota windows.
_MEMORY_SECONDS = 11
# A new rate takes effect within this long.
_LONGEST_PAUSE_SECONDS = 0.5
_LEADING_ZEROS = re.compile(r"\b0+(?=[0-9])")


class ReplicationThrottle:
    """One broker's budget for one direction."""

    def __init__(
        self,
        node_id: int,
        rate: Callable[[], int],
        listed: Callable[[TopicSettings], tuple[str, ...]],
    ) -> None:
        self._node_id = node_id
        self._rate = rate
        self._listed = listed
        self._lists: WeakKeyDictionary[TopicSettings, frozenset[str]] = WeakKeyDictionary()
        self._debt = 0.0
        self._settled_at = 0.0

    @classmethod
    def for_leaders(cls, settings: Settings) -> "ReplicationThrottle":
        return cls(
            settings.node_id,
            lambda: settings.leader_replication_throttled_rate,
            lambda config: config.leader_replication_throttled_replicas,
        )

    @classmethod
    def for_followers(cls, settings: Settings) -> "ReplicationThrottle":
        return cls(
            settings.node_id,
            lambda: settings.follower_replication_throttled_rate,
            lambda config: config.follower_replication_throttled_replicas,
        )

    def covers(self, config: TopicSettings, index: int) -> bool:
        listed = self._lists.get(config)
        if listed is None:
            listed = frozenset(_LEADING_ZEROS.sub("", each) for each in self._listed(config))
            self._lists[config] = listed
        return "*" in listed or f"{index}:{self._node_id}" in listed

    def spend(self, size: int, now: float, *, in_sync: bool) -> None:
        rate = self._settle(now)
        debt = self._debt + size
        self._debt = max(self._debt, min(debt, rate * _MEMORY_SECONDS)) if in_sync else debt

    def pause(self, now: float) -> float:
        """The seconds until a follower that is behind should ask again; 0 if it may copy now."""
        rate = self._settle(now)
        if not rate:
            return _LONGEST_PAUSE_SECONDS
        return min(self._debt / rate, _LONGEST_PAUSE_SECONDS) if self._debt >= 1 else 0.0

    def _settle(self, now: float) -> int:
        rate = self._rate()
        self._debt = max(self._debt - rate * (now - self._settled_at), -rate * _BURST_SECONDS)
        self._settled_at = now
        return rate
