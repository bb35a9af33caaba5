"""Lets time pass for stored records and for chosen timeouts. No clock that others read moves."""

import math
from collections.abc import Collection
from operator import methodcaller
from typing import Literal

from ...storage.log.log import Log
from ..api.services import Services
from . import shares
from .groups import GROUPS
from .interception.faults import check_name
from .view import RuntimeOf, View, wait

Timeouts = Literal["groups", "transactions"]

TRANSACTIONS: RuntimeOf = methodcaller("transactions")
_RUNTIMES = {"groups": GROUPS, "transactions": TRANSACTIONS}


def milliseconds_past(seconds: float) -> int:
    """Kafka's limits must be exceeded, and passing exactly one should not depend on luck."""
    return math.ceil(seconds * 1000) + 1 if seconds > 0 else math.floor(seconds)


class Ageing:
    """Remembers what has passed, since a broker that restarts does not."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._skipped = dict.fromkeys(_RUNTIMES, 0)
        # By topic id and index: where the log ended each time, and the milliseconds that passed.
        self._steps: dict[tuple[bytes, int], list[tuple[int, int]]] = {}

    async def advance(self, milliseconds: int, timeouts: Collection[str]) -> None:
        if milliseconds < 0:
            raise ValueError("Time cannot go back.")
        for name in timeouts:
            check_name("kind of timeout", name, _RUNTIMES)
        await self._await_followers()
        ends = self._close_segments()
        # The cleaner starts a tombstone's term when it first meets it.
        await self._maintain()
        self._steps = {
            key: [*self._steps.get(key, ()), (end, milliseconds)] for key, end in ends.items()
        }
        for name in set(timeouts):
            self._skipped[name] += milliseconds
            for broker in self._view.running():
                _RUNTIMES[name](broker).skip(milliseconds)
        for service in shares.services(self._view):  # Their locks keep the groups' time.
            service.deliveries.alarm.ring()
        await wait("transactions that timed out to end", self._ending_transaction)
        await wait("offsets to expire", self._sweeping_groups)
        await self._maintain()

    def catch_up(self, broker: Services) -> None:
        """For a broker that has just started."""
        for name, milliseconds in self._skipped.items():
            _RUNTIMES[name](broker).skip(milliseconds)
        self._age(broker)

    async def _await_followers(self) -> None:
        """A follower hears of a commit a moment late, and tidies only what is committed."""
        replicas = [each for broker in self._view.connected() for each in broker.replicas.all()]
        committed = {(r.topic_id, r.index): r.high_watermark for r in replicas if r.is_leader}

        def lacking() -> str | None:
            for each in replicas:
                goal = committed.get((each.topic_id, each.index), 0)
                if each.usable and each.high_watermark < goal:
                    return f"a replica of {each} is behind"
            return None

        await wait("followers to catch up", lacking)

    def _close_segments(self) -> dict[tuple[bytes, int], int]:
        """Retention takes whole segments, so later records must not share one with these."""
        ends: dict[tuple[bytes, int], int] = {}
        for broker in self._view.running():
            for replica in broker.replicas.all():
                if replica.usable and not broker.cluster.image.is_kept_by_brokers(replica.topic):
                    key = replica.topic_id, replica.index
                    ends[key] = max(ends.get(key, 0), replica.log.end_offset)
                    if replica.log.size:
                        replica.log.roll(broker.host.clock.now())
        return ends

    async def _maintain(self) -> None:
        for broker in self._view.running():
            self._age(broker)
            await broker.replicas.maintain()

    def _age(self, broker: Services) -> None:
        for replica in broker.replicas.all():
            steps = self._steps.get((replica.topic_id, replica.index))
            if steps and replica.usable and replica.log.size:
                _age_log(replica.log, steps)

    def _sweeping_groups(self) -> str | None:
        is_sweeping = any(shard.state.is_sweeping for shard in self._view.shards(GROUPS))
        return "a coordinator is still looking through them" if is_sweeping else None

    def _ending_transaction(self) -> str | None:
        for shard in self._view.shards(TRANSACTIONS):
            for name in filter(shard.state.is_ending, shard.state.logged):
                return f"{name!r} lacks markers"
        return None


def _age_log(log: Log, steps: list[tuple[int, int]]) -> None:
    log.skipped_ms = sum(milliseconds for _, milliseconds in steps)
    for segment in log.segments[:-1]:
        segment.skipped_ms = sum(ms for end, ms in steps if segment.end_offset <= end)
