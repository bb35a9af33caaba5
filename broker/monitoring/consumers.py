"""What each open connection has done as a consumer: what it misses, and where it began to read.

Most clients keep their default client id, so nothing here is filed under one. All of it belongs
to a connection, and ends with it.
"""

from __future__ import annotations

from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ...protocol.errors import ErrorCode
from ..api.caller import Caller
from ..metadata.image import Image
from .lag import Key

if TYPE_CHECKING:  # A broker loads each message when it first needs it.
    from ...protocol.messages.fetch import FetchRequest
    from ...protocol.messages.list_offsets import ListOffsetsRequest, ListOffsetsResponse
    from ...protocol.messages.metadata import MetadataRequest, MetadataResponse
    from ...protocol.messages.offset_fetch import OffsetFetchRequest, OffsetFetchResponse

_LATEST = -1
_MOST_MISSING, _LONGEST_NAME = 100, 250
#: How long after looking up its offsets a member may take to fetch.
_LOOKUP_SECONDS = 30


class FirstFetch(Struct):
    """A connection's first fetch from a partition."""

    offset: int
    #: Whether it had asked for the end, and fetched from there.
    at_end: bool
    #: The connection on which the same consumer speaks to its group, if that is certain.
    member: ConsumerActivity | None
    #: By `monotonic`.
    at: float


class ConsumerActivity(Struct, eq=False):
    #: As it last spoke to a coordinator.
    group_id: str = ""
    member_id: str = ""
    #: When it was told that these topics do not exist, by `monotonic`.
    missing: dict[str, float] = {}
    #: The ends that it was told, of partitions that it has not fetched from.
    told_ends: dict[Key, int] = {}
    #: By topic and partition.
    starts: dict[str, dict[int, FirstFetch]] = {}
    #: Where its offset was out of range, so that it must start again.
    out_of_range: set[Key] = set()
    fetched_at: float = 0.0
    #: When it was last sent records of each topic.
    served: dict[str, float] = {}
    #: Of a member: the connection that it last began to fetch each partition on.
    fetchers: dict[Key, Caller] = {}


class _Lookup(Struct):
    """A member has asked for its committed offset, so it is about to fetch."""

    offset: int
    at: float


class Consumers:
    def __init__(self) -> None:
        self.connections: dict[Caller, ConsumerActivity] = {}
        self._lookups: dict[Key, dict[Caller, _Lookup]] = {}

    def of(self, caller: Caller) -> ConsumerActivity:
        if (activity := self.connections.get(caller)) is None:
            activity = self.connections[caller] = ConsumerActivity()
            caller.on_close[partial(self._forget, caller)] = None
        return activity

    def _forget(self, caller: Caller) -> None:
        if self.connections.pop(caller).group_id:
            for lookups in self._lookups.values():
                lookups.pop(caller, None)

    def forget_topics(self, old: Image, new: Image) -> None:
        """What was true of a deleted topic is not true of the next one of that name."""
        for name in new.topics.changed_since(old.topics):
            if name in new.topics:
                continue
            for activity in self.connections.values():
                activity.starts.pop(name, None)
                activity.served.pop(name, None)
                activity.missing.pop(name, None)
            for index in range(len(old.topics[name].partitions)):
                self._lookups.pop((name, index), None)

    def note_member(self, caller: Caller, request: Any, response: Any) -> None:
        """Of a SyncGroup, or a heartbeat of any protocol."""
        if not request.group_id:  # `_forget` would take it for a connection with no lookups.
            return
        activity = self.of(caller)
        activity.group_id = request.group_id
        activity.member_id = getattr(response, "member_id", None) or request.member_id

    def note_metadata(
        self, caller: Caller, request: MetadataRequest, response: MetadataResponse
    ) -> None:
        """A client that asks for other topics now has been corrected."""
        if request.topics:
            unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
            names = [each.name or "" for each in response.topics if each.error_code is unknown]
            if names or caller in self.connections:
                kept = (name[:_LONGEST_NAME] for name in names[:_MOST_MISSING])
                self.of(caller).missing = dict.fromkeys(kept, monotonic())

    def note_offsets(
        self, caller: Caller, request: OffsetFetchRequest, response: OffsetFetchResponse
    ) -> None:
        activity = self.connections.get(caller)
        if activity is None or not activity.group_id:
            return  # A tool may ask too, and will not fetch.
        image, now = caller.broker.cluster.image, monotonic()
        answers: dict[str, Any] = {request.group_id: response}
        answers |= {each.group_id: each for each in response.groups}
        for topic in getattr(answers.get(activity.group_id), "topics", ()):
            known = image.topics.get(topic.name)
            for each in topic.partitions:
                key = topic.name, each.partition_index
                exists = known and 0 <= each.partition_index < len(known.partitions)
                if exists and not each.error_code and not self.start_of(activity, key):
                    # A member that looked it up earlier has lost it in a rebalance since.
                    self._lookups[key] = {
                        other: lookup
                        for other, lookup in self._lookups.get(key, {}).items()
                        if self.connections[other].group_id != activity.group_id
                    } | {caller: _Lookup(each.committed_offset, now)}

    def start_of(self, member: ConsumerActivity, key: Key) -> FirstFetch | None:
        """Where a member began to read a partition, if that connection is still open."""
        fetcher = self.connections.get(member.fetchers[key]) if key in member.fetchers else None
        return fetcher.starts.get(key[0], {}).get(key[1]) if fetcher else None

    def note_ends(
        self, caller: Caller, request: ListOffsetsRequest, response: ListOffsetsResponse
    ) -> None:
        asked = {
            (topic.name, each.partition_index)
            for topic in request.topics
            for each in topic.partitions
            if each.timestamp == _LATEST
        }
        for topic in response.topics if asked else ():
            for each in topic.partitions:
                if not each.error_code and (key := (topic.name, each.partition_index)) in asked:
                    self.of(caller).told_ends[key] = each.offset

    def note_fetch(self, caller: Caller, request: FetchRequest) -> None:
        activity, image = self.of(caller), caller.broker.cluster.image
        activity.fetched_at = monotonic()
        for topic in request.topics:
            known = image.topics_by_id.get(topic.topic_id) or image.topics.get(topic.topic)
            if known is None:
                continue
            starts = activity.starts.setdefault(known.name, {})
            for each in topic.partitions:
                if each.partition not in starts and 0 <= each.partition < len(known.partitions):
                    key = known.name, each.partition
                    starts[each.partition] = self._start(caller, key, each.fetch_offset)
                elif (
                    activity.out_of_range and (known.name, each.partition) in activity.out_of_range
                ):
                    activity.out_of_range.remove(key := (known.name, each.partition))
                    start = starts[each.partition]
                    start.offset = each.fetch_offset
                    start.at_end = activity.told_ends.pop(key, None) == start.offset

    def note_out_of_range(self, caller: Caller, topic: str, index: int) -> None:
        activity = self.of(caller)
        if index in activity.starts.get(topic, ()):
            activity.out_of_range.add((topic, index))

    def _start(self, caller: Caller, key: Key, offset: int) -> FirstFetch:
        """A consumer fetches on another connection than it speaks to its group on. The two are
        paired if they look alike, and only one member was about to fetch from here."""
        lookups, since = self._lookups.get(key, {}), monotonic() - _LOOKUP_SECONDS
        alike = {
            other: lookup.offset
            for other, lookup in lookups.items()
            if lookup.at > since and looks_of(other) == looks_of(caller)
        }
        resuming = [other for other, committed in alike.items() if committed == offset]
        members = resuming or [other for other, committed in alike.items() if committed < 0]
        for other in resuming[:1] or members:
            del lookups[other]
        if not lookups:
            self._lookups.pop(key, None)
        at_end = self.of(caller).told_ends.pop(key, None) == offset and not resuming
        member = self.connections[members[0]] if len(members) == 1 else None
        if member:
            member.fetchers[key] = caller
        return FirstFetch(offset, at_end, member, monotonic())


def looks_of(caller: Caller) -> tuple[str, str, str]:
    """All that the connections of one client are known to have in common."""
    return caller.client_host, caller.principal, caller.client_id
