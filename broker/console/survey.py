"""Looks at the whole cluster now and then, and keeps a few minutes of history for the charts."""

import logging
import math
import time
from array import array
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import trio
from msgspec import Struct

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import describe_transactions, list_offsets, list_transactions
from ..client import groups
from ..client.client import ClusterClient
from ..client.groups import GroupDetail
from ..client.offsets import EARLIEST, LATEST
from ..client.transactions import OPEN
from ..metadata.image import INTERNAL_TOPICS, NO_LEADER, Image
from ..monitoring.lag import OFFSETS_TOPIC, Commits, Key, Lag
from ..sandbox.view import View

_log = logging.getLogger(__name__)

Transaction = describe_transactions.TransactionState

_POINTS = 60
_STEP_SECONDS = 5.0
#: A survey is repeated only after this many times its cost: for the charts, and for a page.
_REST_UNASKED, _REST_ASKED = 100, 10
_FRESH_SECONDS = 0.5
_PARTITIONS_A_REQUEST = 500
_PATIENCE_SECONDS = 10


class Sample(Struct):
    image: Image
    #: Of the partitions whose leader answered.
    starts: dict[Key, int] = {}
    ends: dict[Key, int] = {}
    groups: dict[str, GroupDetail] = {}
    transactions: list[Transaction] = []
    #: Whether some broker or coordinator did not answer.
    incomplete: bool = False
    #: Whether that may have left groups out.
    lacks_groups: bool = False

    def held(self, topic: str, indexes: Iterable[int] | None = None) -> int:
        """How many offsets the topic spans."""
        spans = self._spans(topic, indexes)
        return sum(span for span in spans if span is not None)

    def knows_all_of(self, topic: str) -> bool:
        """Whether `held` counts every partition."""
        return None not in self._spans(topic, None)

    def _spans(self, topic: str, indexes: Iterable[int] | None) -> list[int | None]:
        """None for a partition whose leader did not answer."""
        if indexes is None:
            known = self.image.topics.get(topic)
            indexes = range(len(known.partitions) if known else 0)
        keys = [(topic, index) for index in indexes]
        return [
            self.ends[k] - self.starts[k] if k in self.ends and k in self.starts else None
            for k in keys
        ]

    def troubled(self) -> tuple[int, int]:
        """How many partitions are under-replicated, and how many have no leader."""
        partitions = [each for topic in self.image.topics.values() for each in topic.partitions]
        return (
            sum(len(each.isr) < len(each.replicas) - len(each.adding) for each in partitions),
            sum(each.leader == NO_LEADER for each in partitions),
        )


class ClusterSurvey:
    def __init__(self, view: View, client: ClusterClient) -> None:
        #: When each point was taken, in seconds since the Unix epoch.
        self.times: deque[float] = deque(maxlen=_POINTS)
        #: Records a second by topic. Each ends at the latest point, and was 0 before its first.
        self.rates: dict[str, array[float]] = {}
        #: By group, from when it was first seen. A lag that was not wholly known is NaN.
        self.lags: dict[str, array[float]] = {}
        #: NaN at each point where groups were missing, and else 0. A sum of lags includes it.
        self.gaps: deque[float] = deque(maxlen=_POINTS)
        self._view = view
        self._client = client
        self._turn = trio.Lock()
        self._sample = Sample(Image())
        #: The internal topics that some group reads. The others are not worth asking about.
        self._internal_read: set[str] = set()
        self._is_outdated = False
        self._taken = -math.inf
        self._cost = 0.0

    async def run(self) -> None:
        before, then = None, 0.0
        while True:
            try:
                sample = await self.current()
                if before is not None and self._taken > then:
                    self.add_point(before, sample, self._taken - then)
                before, then = sample, self._taken
            except KafkaError:
                pass  # Every broker is stopped.
            except Exception:
                _log.exception("A bug kept the console from looking at the cluster")
            await trio.sleep(max(_STEP_SECONDS, _REST_UNASKED * self._cost))

    def outdate(self) -> None:
        """Also of a sample that is being taken now."""
        self._is_outdated = True

    async def current(self) -> Sample:
        async with self._turn:
            image, age = self._view.image, trio.current_time() - self._taken
            is_old = self._is_outdated or age > _FRESH_SECONDS + _REST_ASKED * self._cost
            if is_old or image is not self._sample.image:
                self._is_outdated = False
                began = time.thread_time()
                self._sample = await self._take(image)
                self._taken = trio.current_time()
                # The thread serves clients meanwhile, so this errs on the high side.
                self._cost = min(time.thread_time() - began, 0.5)
            return self._sample

    async def _take(self, image: Image) -> Sample:
        sample = Sample(image, lacks_groups=True)  # Until all have been described
        led: dict[int, list[Key]] = defaultdict(list)
        for topic, index, partition in image.partitions():
            if not topic.internal or topic.name in self._internal_read:
                led[partition.leader].append((topic.name, index))
        # Offsets that groups have committed come first, so that no lag is below zero.
        found: list[tuple[groups.GroupSummary, list[groups.MemberSummary], Commits]] = []

        async def of_groups() -> None:
            lacking = self._view.lacks_leader(OFFSETS_TOPIC)
            listed = await groups.list_groups(self._client)
            if self._view.any_broker().settings.zookeeper_connect:
                try:
                    listed += await groups.list_zookeeper_groups(self._client, listed)
                except KafkaError:
                    lacking = True
            for group in listed:
                try:
                    members = await groups.members_of(self._client, group)
                    found.append((group, members, await groups.commits_of(self._client, group)))
                except KafkaError as error:
                    lacking |= error.code is not ErrorCode.GROUP_ID_NOT_FOUND  # Or just deleted
            sample.lacks_groups = lacking

        async def of_broker(node_id: int) -> None:
            sample.starts |= await self._offsets(node_id, led[node_id], EARLIEST)
            sample.ends |= await self._offsets(node_id, led[node_id], LATEST)
            sample.transactions += await self._open_transactions(node_id)

        for step in [partial(of_groups), *(partial(of_broker, b.id) for b in image.live_brokers())]:
            with trio.move_on_after(_PATIENCE_SECONDS), suppress(KafkaError, OSError):
                await step()
                continue
            sample.incomplete = True
        sample.incomplete |= sample.lacks_groups
        sizes = {name: len(topic.partitions) for name, topic in image.topics.items()}
        for each in found:
            sample.groups[each[0].name] = groups.detail_of(*each, sizes, sample.starts, sample.ends)
        read = {each.topic for group in sample.groups.values() for each in group.offsets}
        self._internal_read = read.intersection(INTERNAL_TOPICS)
        return sample

    async def held_back(self, sample: Sample) -> list[Key]:
        """The partitions in which a transaction is open, whether or not a coordinator knows it."""
        led: dict[int, list[Key]] = defaultdict(list)
        for topic, index, partition in sample.image.partitions():
            if partition.leader != NO_LEADER:
                led[partition.leader].append((topic.name, index))
        found = []
        for node_id, keys in led.items():
            ends = await self._offsets(node_id, keys, LATEST)
            stable = await self._offsets(node_id, keys, LATEST, committed=True)
            found += [key for key, offset in stable.items() if offset < ends.get(key, 0)]
        return found

    async def _offsets(
        self, node_id: int, keys: list[Key], which: int, *, committed: bool = False
    ) -> dict[Key, int]:
        found: dict[Key, int] = {}
        for at in range(0, len(keys), _PARTITIONS_A_REQUEST):
            some = keys[at : at + _PARTITIONS_A_REQUEST]
            found |= await self._list_offsets(node_id, some, which, committed)
        return found

    async def _list_offsets(
        self, node_id: int, keys: list[Key], which: int, committed: bool
    ) -> dict[Key, int]:
        topics: dict[str, list[list_offsets.ListOffsetsPartition]] = defaultdict(list)
        for name, index in keys:
            wanted = list_offsets.ListOffsetsPartition(partition_index=index, timestamp=which)
            topics[name].append(wanted)
        request = list_offsets.ListOffsetsRequest(
            replica_id=-1,
            isolation_level=int(committed),
            topics=[list_offsets.ListOffsetsTopic(name=n, partitions=p) for n, p in topics.items()],
        )
        response = await self._client.request(node_id, list_offsets.LIST_OFFSETS, request)
        return {
            (topic.name, each.partition_index): each.offset
            for topic in response.topics
            for each in topic.partitions
            if not each.error_code
        }

    async def _open_transactions(self, node_id: int) -> list[Transaction]:
        listing = list_transactions.ListTransactionsRequest(state_filters=[OPEN])
        listed = await self._client.request(node_id, list_transactions.LIST_TRANSACTIONS, listing)
        request = describe_transactions.DescribeTransactionsRequest(
            transactional_ids=[each.transactional_id for each in listed.transaction_states]
        )
        api = describe_transactions.DESCRIBE_TRANSACTIONS
        described = (await self._client.request(node_id, api, request)).transaction_states
        return [each for each in described if each.transaction_state == OPEN]  # Or it just ended.

    def add_point(self, before: Sample, sample: Sample, seconds: float) -> None:
        written: dict[str, float] = defaultdict(float)
        for key, end in sample.ends.items():
            was = before.ends.get(key, end if key[0] in before.image.topics else 0)
            written[key[0]] += max(end - was, 0) / seconds
        self.times.append(time.time())
        self.gaps.append(math.nan if sample.lacks_groups else 0)
        # Nothing is kept for a topic that has been idle throughout.
        active = {n: written[n] for n in sample.image.topics if written[n] or n in self.rates}
        self.rates = {n: each for n, each in _extended(self.rates, active).items() if any(each)}
        lags = dict.fromkeys(self.lags if sample.lacks_groups else (), math.nan)
        for name, group in sample.groups.items():
            lag = Lag.of(group.offsets)
            lags[name] = math.nan if lag.unknown else lag.known
        self.lags = _extended(self.lags, lags)


def _extended(
    series: "dict[str, array[float]]", latest: dict[str, float]
) -> "dict[str, array[float]]":
    """Drops those that have no latest value."""
    return {
        name: series.get(name, array("d"))[1 - _POINTS :] + array("d", [value])
        for name, value in latest.items()
    }
