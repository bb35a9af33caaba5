"""A topic's records, as one visitor may read them at one moment."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from ....protocol.records import Record
from ...client.in_process import InProcessClient
from ...client.offsets import EARLIEST, LATEST, Position, list_offsets, resolve
from ...metadata.image import NO_LEADER, Topic
from .filters import Filter
from .log import Log
from .scan import Cut, Hit, Page, Scan
from .side_process import SideProcess

if TYPE_CHECKING:
    from .schemas import Decoded, RecordSchemas

#: After this a search answers with what it has, and is asked to go on.
_STEP_SECONDS = 0.4


class Snapshot:
    starts: Cut
    ends: Cut

    def __init__(
        self,
        client: InProcessClient,
        topic: Topic,
        side_process: SideProcess,
        schemas: "RecordSchemas | None" = None,
        partition: int | None = None,
        committed: bool = False,
    ) -> None:
        count = len(topic.partitions)
        if partition is not None and partition >= count:
            raise ValueError(f"{topic.name} has no partition {partition}. The last is {count - 1}.")
        chosen = range(count) if partition is None else [partition]
        self.client = client
        self.topic = topic
        self.schemas = schemas
        self.leaderless = [i for i in chosen if topic.partitions[i].leader == NO_LEADER]
        self._led = [i for i in chosen if topic.partitions[i].leader != NO_LEADER]
        self._side_process = side_process
        self._committed = committed
        self._logs: dict[int, Log] = {}

    async def look(self) -> Self:
        """Finds where the partitions start and end now."""
        client, name, led = self.client, self.topic.name, self._led
        self.starts = await list_offsets(client, name, led, EARLIEST)
        stable = await list_offsets(client, name, led, LATEST, committed=True)
        ends = stable if self._committed else await list_offsets(client, name, led, LATEST)
        self.ends = {index: max(end, self.starts[index]) for index, end in ends.items()}
        for i in led:
            leader = self.topic.partitions[i].leader
            self._logs[i] = Log(client, name, i, leader, self.starts[i], stable[i])
        return self

    def within(self, cut: Cut, otherwise: Cut) -> Cut:
        """The nearest cut in the logs. `otherwise` serves for the partitions that it lacks."""
        return {
            index: max(start, min(cut.get(index, otherwise[index]), self.ends[index]))
            for index, start in self.starts.items()
        }

    def deleted_after(self, cut: Cut) -> int:
        """How many offsets after it are gone."""
        return sum(max(start - cut.get(i, start), 0) for i, start in self.starts.items())

    async def cut_at(self, position: Position) -> Cut:
        name, committed = self.topic.name, self._committed
        return await resolve(self.client, name, self._led, position, committed=committed)

    async def cut_before(self, partition: int, offset: int) -> Cut:
        """The cut after which that record is the first."""
        time = await self._log(partition).latest_time(offset + 1)
        cut = {partition: offset}
        for index, log in self._logs.items():
            if index != partition:
                since = time + (index < partition)
                # A record without a timestamp counts as of time 0, but no lookup finds it.
                found = await log.first_at(since) if since else (log.start, 0)
                cut[index] = found[0] if found else self.ends[index]
        return cut

    async def cut_before_the_last(self) -> Cut:
        """The cut after which each partition has just its last record."""
        cut = dict(self.ends)
        for index, log in self._logs.items():
            if hit := await self._last_among(log, range(log.start, self.ends[index])):
                cut[index] = hit.record.offset
        return cut

    async def page(
        self,
        wanted: Filter,
        after: Cut,
        before: Cut,
        *,
        forward: bool,
        most: int,
        with_aborted: bool = True,
    ) -> Page:
        """The first or the last matches between two cuts."""
        after, before = self.within(after, self.starts), self.within(before, self.ends)
        ranges = {log: range(min(after[i], before[i]), before[i]) for i, log in self._logs.items()}
        scan = self._scan(wanted, forward, most, with_aborted)
        return await scan.run(ranges, _STEP_SECONDS, self.client.reading_pause)

    async def record(self, partition: int, offset: int) -> Hit | None:
        log = self._log(partition)
        if not log.start <= offset < self.ends[partition]:
            return None
        return await self._last_among(log, range(offset, offset + 1))

    async def decode(self, hits: Iterable[Hit]) -> "dict[tuple[int, int], Decoded]":
        """By partition and offset, those that name a schema."""
        if self.schemas is None:
            return {}
        records: dict[int, list[Record]] = {}
        for hit in hits:
            records.setdefault(hit.partition, []).append(hit.record)
        return {
            (index, offset): decoded
            for index, some in records.items()
            for offset, decoded in (await self.schemas.decode(some)).items()
        }

    async def _last_among(self, log: Log, offsets: range) -> Hit | None:
        scan = self._scan(Filter({}), forward=False, most=1)
        page = await scan.run({log: offsets}, math.inf, lambda: False)
        return page.hits[0] if page.hits else None

    def _scan(self, wanted: Filter, forward: bool, most: int, with_aborted: bool = True) -> Scan:
        return Scan(
            wanted,
            self.schemas,
            self._side_process,
            forward=forward,
            with_aborted=with_aborted and not self._committed,
            most=most,
        )

    def _log(self, partition: int) -> Log:
        if partition not in self._logs:
            raise ValueError(f"Partition {partition} has no leader, or there is no such partition.")
        return self._logs[partition]
