"""Says in plain words why a consumer may be getting nothing."""

import time
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain, islice

from msgspec import Struct

from ...protocol.acl import Operation, ResourceType
from ..client.groups import GroupDetail
from ..http.access import Visitor
from .console import Console
from .survey import Sample

_MOST = 6
_OPEN_FOR_MS = 2000
_START_EARLIER = (
    "To read them, set auto.offset.reset=earliest and use a new group, or stop the consumer and "
    "reset its group's offsets."
)


class Finding(Struct):
    title: str
    advice: str
    topic: str = ""
    group: str = ""


def findings(
    console: Console, visitor: Visitor, sample: Sample, topic: str = "", group: str = ""
) -> list[Finding]:
    """The first few: of the whole cluster, or about one topic or one group."""
    groups = [each for each in sample.groups.values() if group in ("", each.name)]
    groups = [each for each in groups if each.members and visitor.sees_group(each.name)]
    look = _Look(console, visitor, sample, topic, groups, only_these=bool(group))
    found = chain(look.missing_topics(), look.open_transactions(), look.late_starts())
    return list(islice(chain(found, *map(look.of_group, groups)), _MOST))


@lru_cache(maxsize=4 * _MOST)
def _hint(name: str, others: tuple[str, ...]) -> str:
    alike = get_close_matches(name, others, 1, 0.75)
    return f"Did you mean “{alike[0]}”? " if alike else ""


class _Look:
    def __init__(
        self,
        console: Console,
        visitor: Visitor,
        sample: Sample,
        topic: str,
        groups: list[GroupDetail],
        only_these: bool,
    ) -> None:
        self._console = console
        self._visitor = visitor
        self._sample = sample
        self._topic = topic
        self._only_these = only_these
        self._clients = {member.client_id for group in groups for member in group.members}
        self._read = {each.topic for group in groups for each in group.offsets}
        self._sees_clients = visitor.may_on_cluster(Operation.DESCRIBE)

    def _concerns(self, topic: str) -> bool:
        return self._topic in ("", topic) and self._visitor.sees_topic(topic)

    def _concerns_client(self, client_id: str) -> bool:
        return self._sees_clients and (not self._only_these or client_id in self._clients)

    def _alike(self, name: str) -> str:
        names = self._sample.image.topics
        return _hint(name, tuple(n for n in names if n != name and self._visitor.sees_topic(n)))

    def missing_topics(self) -> Iterator[Finding]:
        image, seen = self._sample.image, set()
        connected = {caller.client_id for caller in self._console.connections()}
        for error in reversed(list(self._console.traffic.sent_errors)):
            name, client = error.topic, error.client_id
            if not name or name in image.topics or name in seen or client not in connected:
                continue
            unknown = error.error == "UNKNOWN_TOPIC_OR_PARTITION"
            if unknown and self._concerns(name) and self._concerns_client(client):
                seen.add(name)
                yield Finding(
                    f"The client “{client}” asks for the topic “{name}”, which does not exist.",
                    f"{self._alike(name)}Correct the name in the client, or create the topic.",
                )

    def open_transactions(self) -> Iterator[Finding]:
        for each in self._sample.transactions:
            age = time.time() * 1000 - each.transaction_start_time_ms
            name = each.transactional_id
            named = self._visitor.may(Operation.DESCRIBE, ResourceType.TRANSACTIONAL_ID, name)
            for topic in (it.topic for it in each.topics if age > _OPEN_FOR_MS):
                if self._concerns(topic) and (not self._only_these or topic in self._read):
                    yield Finding(
                        f"An open transaction holds back “{topic}”.",
                        f"{f'The producer “{name}”' if named else 'A producer'} began it "
                        f"{age / 1000:,.0f} s ago. Consumers with isolation.level=read_committed "
                        "get nothing past its first record until it is committed or aborted. "
                        f"It times out after {each.transaction_timeout_ms / 1000:,.0f} s.",
                        topic,
                    )

    def late_starts(self) -> Iterator[Finding]:
        waiting = {
            (caller.client_id, topic)
            for caller, reading in self._console.traffic.readers.items()
            if reading.fetches and self._concerns_client(caller.client_id)
            for topic in reading.asked_end
        }
        for client, topic in sorted(waiting - self._served()):
            if self._concerns(topic) and (held := self._sample.held(topic)):
                yield Finding(
                    f"The client “{client}” started at the end of “{topic}”.",
                    f"It asked for the latest offset and has been sent no record, so it gets only "
                    f"new ones and skips the {held:,} already there. {_START_EARLIER}",
                    topic,
                )

    def _served(self) -> set[tuple[str, str]]:
        readers = self._console.traffic.readers.items()
        return {
            (caller.client_id, topic) for caller, reading in readers for topic in reading.served
        }

    def of_group(self, group: GroupDetail) -> Iterator[Finding]:
        if group.state != "Stable":
            return
        sample, name = self._sample, group.name
        owned = [each for each in group.offsets if each.client_id is not None]
        topics = sorted({each.topic for each in owned if self._concerns(each.topic)})
        idle = sum(not any(member.partitions.values()) for member in group.members)
        if idle and topics and len(group.members) > len(owned):
            yield Finding(
                f"The group “{name}” has more members than partitions.",
                f"Each partition goes to one member, so {idle} of its {len(group.members)} members "
                "will get nothing. Add partitions, or give "
                "each consumer a group.id of its own if all should see every record.",
                group=name,
            )
        for topic in topics:
            fresh = [e.partition for e in owned if e.topic == topic and e.committed_offset is None]
            if not any(end for (each, _), end in sample.ends.items() if each == topic):
                yield Finding(
                    f"The group “{name}” reads “{topic}”, which nobody has written to.",
                    f"{self._alike(topic)}A misspelt name can create an empty topic.",
                    topic,
                    name,
                )
            elif (held := sample.held(topic, fresh)) and not self._is_watched(group, topic):
                yield Finding(
                    f"The group “{name}” has committed no offset in “{topic}”.",
                    "By default its consumers then start at the end, and skip the records already "
                    f"there ({held:,}). {_START_EARLIER}",
                    topic,
                    name,
                )

    def _is_watched(self, group: GroupDetail, topic: str) -> bool:
        """Whether the traffic says more than the group's offsets can."""
        clients = {member.client_id for member in group.members}
        return any(
            topic in reading.served or (topic in reading.asked_end and self._sees_clients)
            for caller, reading in self._console.traffic.readers.items()
            if caller.client_id in clients
        )
