"""Members of a share group that accept, release, reject, stall and vanish."""

from itertools import count

import trio
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import Record, build_batch
from support import share_requests as build
from support.share_requests import ACCEPT, REJECT, RELEASE, Sharer

from .ledger import Ledger
from .transactions import home_of
from .workloads import OFFSETS_TOPIC, SMALL_SEGMENTS, Compacted
from .world import Workload

STATE_TOPIC = "__share_group_state"
GROUP = "sharers"
LOCK_SECONDS = 2
# What Kafka's client survives in the answer for a partition.
_PASSING = (
    ErrorCode.NONE,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.KAFKA_STORAGE_ERROR,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_SERVER_ERROR,
)


class Member:
    """Sends each request to a broker that claims to be in charge."""

    def __init__(self, caller, group, topic):
        self.caller, self.topic = caller, topic
        self.build = Sharer(group, caller.name, caller.world.newest_image().topics[topic].id)
        self.epoch = 0
        self.node = None

    async def ask_coordinator(self, ask):
        home = home_of(self.caller.world, OFFSETS_TOPIC, self.build.group)
        node, _, _ = await self.caller.find_leader(*home)
        return await self.caller.call(node, *ask)

    async def heartbeat(self):
        response = await self.ask_coordinator(self.build.heartbeat(self.epoch, [self.topic]))
        self.epoch = response.member_epoch if response else 0

    async def find_leader(self):
        node, _, _ = await self.caller.find_leader(self.topic, 0)
        if node != self.node:
            self.node, self.build.session_epoch = node, build.OPEN

    async def send(self, ask):
        """The partition's answer, or None if the session is lost."""
        self.response = await self.caller.call(self.node, *ask)
        if self.response is None or self.response.error_code:
            self.node = None
            return None
        return build.answer_in(self.response)


class Shares(Workload):
    """Checks that each record is delivered until it is acknowledged or reaches its limit, and
    that no fetch gets one whose acknowledgement was confirmed before that fetch was sent."""

    topic = "shared"

    async def set_up(self):
        world = self.world
        self._limit = self.random.choice((3, 10))
        self._ledger = Ledger(self.topic)
        self._deliveries = {}  # By offset, the highest count seen.
        self._lost_fetches = 0  # Each may have been a delivery that nobody saw.
        self._settled, self._confirmed = set(), set()
        await world.create_topic(OFFSETS_TOPIC, configs=Compacted.configs)
        await world.create_topic(STATE_TOPIC, configs=Compacted.configs)
        await world.create_topic(self.topic, configs=SMALL_SEGMENTS)
        settings = build.FROM_THE_START | {
            "share.delivery.count.limit": self._limit,
            "share.record.lock.duration.ms": LOCK_SECONDS * 1000,
            "share.session.timeout.ms": 6000,
        }
        await world.cluster.request(*build.configure(GROUP, settings))
        await world.until(
            lambda: all(each.image.group_configs(GROUP) for each in world.cluster.running),
            "the group's settings",
        )

    def actors(self):
        return [self.produce, self.first, self.second]

    async def produce(self, caller):
        numbers = count()
        while await self.world.pause():
            node, topic_id, _ = await caller.find_leader(self.topic, 0)
            values = [b"%d" % next(numbers) for _ in range(self.random.randint(1, 4))]
            batch = build_batch([Record(None, value) for value in values], self.world.now())
            for answer in await caller.produce(node, topic_id, 0, [batch]):
                if not answer.error_code:
                    for offset, value in enumerate(values, answer.base_offset):
                        self._ledger.observe(offset, value)

    async def first(self, caller):
        await self._consume(caller)

    async def second(self, caller):
        await self._consume(caller)

    async def _consume(self, caller):
        member, acks = Member(caller, GROUP, self.topic), []
        while await self.world.pause():
            if not member.epoch or self.random.random() < 0.3:
                await member.heartbeat()
            acks = await self._fetch(member, acks, (ACCEPT, ACCEPT, ACCEPT, RELEASE, REJECT))
            whim = self.random.random()
            if whim < 0.1:
                caller.hang_up()
            elif whim < 0.2:
                await trio.sleep(LOCK_SECONDS * self.random.uniform(0.9, 1.1))
            elif whim < 0.6 and acks:
                self._note_sent(acks)
                answer = await member.send(member.build.acknowledge(*acks))
                self._note_outcome(acks, answer and answer.error_code)
                acks = []

    async def _fetch(self, member, acks, verdicts):
        """Returns the acknowledgements for what it got."""
        await member.find_leader()
        if member.build.session_epoch == build.OPEN:
            acks = []
        confirmed_before = set(self._confirmed)
        self._note_sent(acks)
        options = {
            "max_records": self.random.choice((1, 3, 500)),
            "share_acquire_mode": self.random.randrange(2),
            "max_wait_ms": 200,
        }
        answer = await member.send(member.build.fetch(*acks, **options))
        self._lost_fetches += member.response is None
        if answer is None:
            return []
        assert answer.error_code in _PASSING, answer
        self._note_outcome(acks, answer.acknowledge_error_code)
        counts, values = build.counts_in(answer), build.values_in(answer)
        assert counts.keys() == values.keys(), "an acquired record is not in the answer"
        again = counts.keys() & confirmed_before
        assert not again, f"{again} came again after a confirmed acknowledgement"
        for offset, deliveries in counts.items():
            assert deliveries <= self._limit
            self._ledger.observe(offset, values[offset])
            self._deliveries[offset] = max(self._deliveries.get(offset, 0), deliveries)
        return [
            (offset, offset, RELEASE if self._is_poison(offset) else self.random.choice(verdicts))
            for offset in counts
        ]

    def _is_poison(self, offset):
        return offset % 13 == 5

    def _note_sent(self, acks):
        self._settled.update(offset for offset, _, verdict in acks if verdict != RELEASE)

    def _note_outcome(self, acks, code):
        if code == ErrorCode.NONE:
            self._confirmed.update(offset for offset, _, verdict in acks if verdict != RELEASE)

    async def check(self, caller):
        records = await caller.read_all(self.topic, 0)
        self._ledger.check(records, len(records))
        member, acks = Member(caller, GROUP, self.topic), []
        with trio.move_on_after(60) as limit:
            while acks or not await self._is_drained(member, len(records)):
                acks = await self._fetch(member, acks, (ACCEPT,))
        assert not limit.cancelled_caught, "the group does not get to the end"
        for record in records:
            deliveries = self._deliveries.get(record.offset, 0) + self._lost_fetches
            is_over = record.offset in self._settled or deliveries >= self._limit
            assert is_over, f"offset {record.offset} was dropped after {deliveries} deliveries"
        await self.world.until(self.world.is_settled, "the share state to be copied")

    async def _is_drained(self, member, end):
        await member.heartbeat()
        response = await member.ask_coordinator(build.describe_offsets(GROUP))
        if response is None or response.groups[0].error_code:
            return False
        return build.progress_in(response) == {(self.topic, 0): (end, 0)}
