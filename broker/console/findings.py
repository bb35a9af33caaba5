"""Says in plain words why a consumer may be getting nothing.

A finding is about one connection or one group's members, and holds only while its cause does.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import chain, islice

from msgspec import Struct

from ...protocol.acl import Operation, ResourceType
from ..api.caller import Caller
from ..client.groups import GroupDetail
from ..http.access import Visitor
from ..monitoring.consumers import ConsumerActivity, looks_of
from .console import Console
from .survey import Sample

_MOST = 6
_OPEN_FOR_MS = 2000
#: A client that still wants a topic asks again within five minutes, by default.
_ASKS_AGAIN_SECONDS = 330
_FETCHES_AGAIN_SECONDS = 30
#: How the names end of the topics that Kafka Streams creates, writes and reads by itself.
_OF_STREAMS = ("-repartition", "-subscription-registration-topic", "-subscription-response-topic")
_RESET_THE_GROUP = (
    "To read them, stop the group's consumers and use “Reset offsets” on its page. Or set "
    "auto.offset.reset=earliest and use a new group."
)


class Finding(Struct, frozen=True):
    title: str
    advice: str
    topic: str = ""
    group: str = ""
    is_of_transaction: bool = False


def findings(
    console: Console, visitor: Visitor, sample: Sample, topic: str = "", group: str = ""
) -> list[Finding]:
    """The first few: of the whole cluster, or about one topic or one group."""
    groups = [each for each in sample.groups.values() if group in ("", each.name)]
    groups = [each for each in groups if each.members and visitor.sees_group(each.name)]
    look = _Look(console, visitor, sample, topic)
    read = {each.topic for it in groups for each in it.offsets} if group else None
    found = chain(look.open_transactions(read), *map(look.of_group, groups))
    if not group and visitor.may_on_cluster(Operation.DESCRIBE):
        found = chain(found, look.missing_topics(groups), look.late_starts())
    return list(islice(_distinct(found), _MOST))


def _distinct(found: Iterator[Finding]) -> Iterator[Finding]:
    """A client has several connections."""
    titles = set()
    for each in found:
        if each.title not in titles:
            titles.add(each.title)
            yield each


@lru_cache(maxsize=4 * _MOST)
def _hint(name: str, others: tuple[str, ...]) -> str:
    alike = get_close_matches(name, others, 1, 0.75)
    return f"Did you mean “{alike[0]}”? " if alike else ""


def _named(caller: Caller) -> str:
    return f"A client “{caller.client_id[:250]}” at {caller.client_host}"


def _chosen(group: GroupDetail, topics: Iterable[str]) -> list[str]:
    """Those whose names a person has typed, and so may have misspelt."""
    own = f"{group.name}-"
    return sorted({t for t in topics if not (t.startswith(own) and t.endswith(_OF_STREAMS))})


class _Look:
    def __init__(self, console: Console, visitor: Visitor, sample: Sample, topic: str) -> None:
        self._visitor = visitor
        self._sample = sample
        self._topic = topic
        self._sees_all_traffic = not console.scope()
        self._connections = console.traffic.consumers.connections

    def _concerns(self, topic: str) -> bool:
        return self._topic in ("", topic) and self._visitor.sees_topic(topic)

    def _is_missing(self, topic: str) -> bool:
        return topic not in self._sample.image.topics and self._concerns(topic)

    def _alike(self, name: str) -> str:
        names = self._sample.image.topics
        return _hint(name, tuple(n for n in names if n != name and self._visitor.sees_topic(n)))

    def open_transactions(self, topics: set[str] | None) -> Iterator[Finding]:
        for each in self._sample.transactions:
            age = time.time() * 1000 - each.transaction_start_time_ms
            name = each.transactional_id
            named = self._visitor.may(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, name)
            for topic in (it.topic for it in each.topics if age > _OPEN_FOR_MS):
                if self._concerns(topic) and (topics is None or topic in topics):
                    yield Finding(
                        f"An open transaction holds back “{topic}”.",
                        f"{f'The producer “{name}”' if named else 'A producer'} began it "
                        f"{age / 1000:,.0f} s ago. Consumers with isolation.level=read_committed "
                        "get nothing past its first record until it is committed or aborted. "
                        f"It times out after {each.transaction_timeout_ms / 1000:,.0f} s.",
                        topic,
                        is_of_transaction=True,
                    )

    def missing_topics(self, groups: list[GroupDetail]) -> Iterator[Finding]:
        """Those that no group's finding names. librdkafka joins no group for a missing topic."""
        named = {name for group in groups for each in group.members for name in each.subscribed}
        for caller, activity in self._connections.items():
            for name, asked_at in activity.missing.items():
                age = time.monotonic() - asked_at
                if age < _ASKS_AGAIN_SECONDS and name not in named and self._is_missing(name):
                    yield Finding(
                        f"{_named(caller)} asked for the topic “{name}”, which does not exist.",
                        f"{self._alike(name)}Correct the name in the client, or create the topic. "
                        f"It last asked {age:,.0f} s ago, and is still connected.",
                    )

    @cached_property
    def _served_at(self) -> dict[tuple[object, str, int], float]:
        """When those who started at the end last got records, by consumer, topic and broker.

        A consumer is its member if that is known, and else the looks of its connections.
        """
        found: dict[tuple[object, str, int], float] = {}
        for caller, activity in self._connections.items():
            for topic, at in activity.served.items():
                for start in activity.starts.get(topic, {}).values():
                    if start.at_end:
                        key = start.member or looks_of(caller), topic, caller.broker.cluster.node_id
                        found[key] = max(at, found.get(key, at))
        return found

    def _skipped(self, caller: Caller) -> Iterator[tuple[str, int, ConsumerActivity | None, int]]:
        """Topic, partition, member and count, where a connection waits behind unread records."""
        activity = self._connections[caller]
        others = self._sample.image.brokers.keys() - {caller.broker.cluster.node_id}
        if time.monotonic() - activity.fetched_at > _FETCHES_AGAIN_SECONDS:
            return
        for topic, starts in activity.starts.items():
            if topic not in activity.served and self._concerns(topic):
                for index, start in starts.items():
                    first = self._sample.starts.get((topic, index), start.offset)
                    if start.at_end and start.offset > first:
                        # It has a connection to each broker, and a record on any ends the wait.
                        consumer = start.member or looks_of(caller)
                        served = (self._served_at.get((consumer, topic, n), 0) for n in others)
                        if max(served, default=0) < start.at:
                            yield topic, index, start.member, start.offset - first

    def late_starts(self) -> Iterator[Finding]:
        """Of connections that are not known to belong to a member."""
        for caller in self._connections:
            for topic, _, member, _ in self._skipped(caller):
                if member is None:
                    yield Finding(
                        f"{_named(caller)} started at the end of “{topic}”.",
                        "It gets only new records, and has had none yet. To read the older ones, "
                        "start it at the beginning, or with auto.offset.reset=earliest and a new "
                        "group.",
                        topic,
                    )

    def of_group(self, group: GroupDetail) -> Iterator[Finding]:
        name = group.name
        for topic in _chosen(group, (topic for each in group.members for topic in each.subscribed)):
            if self._is_missing(topic):
                yield Finding(
                    f"The group “{name}” asks for the topic “{topic}”, which does not exist.",
                    f"{self._alike(topic)}Correct the name in the client, or create the topic.",
                    group=name,
                )
        owned = [each for each in group.offsets if each.client_id is not None]
        topics = sorted({each.topic for each in owned if self._concerns(each.topic)})
        if group.state != "Stable" or not topics:
            return
        idle = sum(not any(member.partitions.values()) for member in group.members)
        if idle and len(group.members) > len(owned) and group.type != "share":
            otherwise = (
                "run fewer threads"
                if group.type == "streams"
                else "give each consumer a group.id of its own if all should see every record"
            )
            yield Finding(
                f"The group “{name}” has more members than partitions.",
                f"Each partition goes to one member, so {idle} of its {len(group.members)} members "
                f"will get nothing. Add partitions, or {otherwise}.",
                group=name,
            )
        for topic in topics:
            for title, advice in self._of_topic(group, topic):
                yield Finding(f"The group “{name}” {title}", advice, topic, name)
        yield from self._late_members(group)

    def _of_topic(self, group: GroupDetail, topic: str) -> Iterator[tuple[str, str]]:
        partitions = [each for each in group.offsets if each.topic == topic]
        fresh = [each.partition for each in partitions if each.committed_offset is None]
        if unknown := sum(each.end_offset is None for each in partitions):
            yield (
                f"reads “{topic}”, where {unknown} of {len(partitions)} partitions have no leader.",
                "It gets nothing from them until a broker that holds them is back.",
            )
        elif not _chosen(group, [topic]):
            return
        elif not any(each.end_offset for each in partitions):
            yield (
                f"reads “{topic}”, which nobody has written to.",
                f"{self._alike(topic)}A misspelt name can create an empty topic.",
            )
        elif not self._sees_all_traffic and (held := self._sample.held(topic, fresh)):
            yield (
                f"has committed no offset in {len(fresh)} partition(s) of “{topic}”.",
                "This broker cannot see where it started. By default that is the end, which "
                f"skips the records already there ({held:,}). {_RESET_THE_GROUP}",
            )

    @cached_property
    def _skipped_by_group(self) -> dict[str, list[tuple[str, int, str, int]]]:
        """Topic, partition, member id and count."""
        found = defaultdict(list)
        for caller in self._connections:
            for topic, index, member, count in self._skipped(caller):
                if member:
                    found[member.group_id].append((topic, index, member.member_id, count))
        return found

    def _late_members(self, group: GroupDetail) -> Iterator[Finding]:
        held = {each.member_id: each.partitions for each in group.members}
        skipped: Counter[str] = Counter()
        for topic, index, member_id, count in self._skipped_by_group.get(group.name, ()):
            if index in held.get(member_id, {}).get(topic, ()):
                skipped[topic] += count
        for topic, count in sorted(skipped.items()):
            yield Finding(
                f"The group “{group.name}” started at the end of “{topic}”.",
                f"It had no committed offset, or one whose record is gone, so it skipped the "
                f"{count:,} record(s) already there. {_RESET_THE_GROUP}",
                topic,
                group.name,
            )
