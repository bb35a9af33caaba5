"""Transactional producers in both protocols, and read_committed consumers of what they write."""

import trio
from klamm.broker.coordinators.placement import partition_for
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.messages.txn_offset_commit import TXN_OFFSET_COMMIT
from klamm.protocol.records import Record
from support import group_requests
from support.transaction_requests import READ_COMMITTED, Session, committed_in

from .workloads import OFFSETS_TOPIC, SMALL_SEGMENTS, Compacted, table_of
from .world import Workload

STATE_TOPIC = "__transaction_state"
_NOT_YET = (
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.NOT_ENOUGH_REPLICAS,
    ErrorCode.NOT_ENOUGH_REPLICAS_AFTER_APPEND,
    ErrorCode.REQUEST_TIMED_OUT,
    ErrorCode.KAFKA_STORAGE_ERROR,
)


async def create_internal_topics(world, replicas=3):
    """With segments so small that the cleaner is always at them."""
    for name in (STATE_TOPIC, OFFSETS_TOPIC):
        await world.create_topic(name, replicas=replicas, configs=Compacted.configs)


class Transactor(Session):
    """Sends each request to a broker that claims to be in charge, until its answer is final."""

    def __init__(self, caller, name, protocol):
        super().__init__(name, protocol, caller.world.now)
        self.caller = caller
        #: Whether a request went unanswered, and so may yet arrive.
        self.in_doubt = False

    async def ask_once(self, ask):
        """The error code, or None if no answer comes."""
        node, _, _ = await self.caller.find_leader(*self._partition_for(ask))
        self.response = await self.caller.call(node, *ask)
        self.in_doubt |= self.response is None
        return self.response and self.take(self.response)

    async def ask(self, ask):
        while (code := await self.ask_once(ask)) is None or code in _NOT_YET:
            await self.caller.world.back_off()
        return code

    async def do(self, *asks):
        for ask in asks:
            code = await self.ask(ask)
            assert not code, f"{ask.api.name} failed with {code.name}"

    def writing(self, topic, *values, index=0):
        adding = [self.add(topic, index)] if self.protocol == 1 else []
        return [*adding, self.produce(topic, *values, index=index)]

    def committing(self, group, topic, offset, *member):
        adding = [self.add_offsets(group)] if self.protocol == 1 else []
        return [*adding, self.commit_offset(group, topic, offset, *member)]

    def _partition_for(self, ask):
        if ask.api is PRODUCE:
            [topic] = ask.request.topic_data
            return topic.name, topic.partition_data[0].index
        if ask.api is TXN_OFFSET_COMMIT:
            return home_of(self.caller.world, OFFSETS_TOPIC, ask.request.group_id)
        return home_of(self.caller.world, STATE_TOPIC, self.name)


def home_of(world, topic, key):
    return topic, partition_for(key, len(world.newest_image().topics[topic].partitions))


async def poll_committed(caller, topic, index, offset, max_bytes=1 << 20, source=None):
    """Records, the next offset, and whether that is the end with no transaction left open."""
    node, topic_id, epoch = await caller.find_leader(topic, index)
    if source is not None:
        node, epoch = source, -1
    answer = await caller.fetch(
        node, topic_id, index, offset, epoch, max_bytes, isolation_level=READ_COMMITTED
    )
    if answer is None or answer.error_code:
        return [], offset, False
    records, offset = committed_in(answer, offset)
    return records, offset, offset == answer.high_watermark


async def read_committed(caller, topic, index=0):
    """All of a partition, once its transactions have ended."""
    records, offset = [], 0
    with trio.move_on_after(60):
        while True:
            more, position, ended = await poll_committed(caller, topic, index, offset)
            records += more
            if ended:
                return records
            if position == offset:
                await trio.sleep(1)
            offset = position
    raise AssertionError(f"a transaction hangs at offset {offset} of {topic}-{index}")


async def stable_offset(caller, group, topic):
    """The group's offset, or the error in its place."""
    request = group_requests.fetch(group, topic, stable=True)
    while True:
        node, _, _ = await caller.find_leader(*home_of(caller.world, OFFSETS_TOPIC, group))
        response = await caller.call(node, OFFSET_FETCH, request, 7)
        if response and not response.error_code:
            [answer] = group_requests.partitions_in(response)
            return answer.error_code or answer.committed_offset
        await caller.world.back_off()


class Transactions(Workload):
    """Each transaction writes its own name to both partitions, and commits its number as an
    offset. Some abort, some are left to time out, and some are fenced by a new producer."""

    topic = "transactional"
    partitions = (0, 1)

    async def set_up(self):
        # By name: True once a commit is acknowledged, None while it is in doubt, else False.
        self._verdicts = {}
        self._seen = {index: [] for index in self.partitions}
        await create_internal_topics(self.world)
        configs = self.random.choice((SMALL_SEGMENTS, Compacted.configs))
        await self.world.create_topic(self.topic, len(self.partitions), configs=configs)

    def actors(self):
        return [self.original, self.second, self.consume]

    async def original(self, caller):
        await self._produce(caller, 1)

    async def second(self, caller):
        await self._produce(caller, 2)

    async def _produce(self, caller, protocol):
        producer, sent, number = None, [], 0
        while await self.world.pause():
            if producer is None:
                producer = Transactor(caller, f"{self.topic}-{protocol}", protocol)
                await producer.do(producer.init(self.random.choice((1000, 5000))))
            for _ in range(self.random.randint(1, 2)):
                number += 1
                outcome = await self._transact(producer, number, sent)
                if outcome == "abandoned":
                    producer = None
                    break
                # In the original protocol only a new epoch shields against a late request.
                if outcome == "failed" or (protocol == 1 and producer.in_doubt):
                    producer.in_doubt = False
                    # A late copy of the first Init may have fenced it.
                    if await producer.ask(producer.init(5000)):
                        producer = None
                        break

    async def _transact(self, producer, number, sent):
        name = b"%s %d" % (producer.name.encode(), number)
        self._verdicts[name] = False
        records = [Record(name, name), Record(producer.name.encode(), name)]
        steps = [producer.writing(self.topic, *records, index=index) for index in self.partitions]
        steps.append(producer.committing(producer.name, self.topic, number))
        self.random.shuffle(steps)
        earlier = [ask for ask in sent[-8:] if producer.protocol == 2]
        for ask in (ask for step in steps for ask in step):
            sent.append(ask)
            if await producer.ask(ask):
                return "failed"
            if earlier and self.random.random() < 0.2:
                ghost = Transactor(producer.caller, producer.name, producer.protocol)
                await ghost.ask_once(self.random.choice(earlier))
        fate = self.random.choice(("commit", "commit", "commit", "abort", "abandoned"))
        if fate == "abandoned":
            sent.clear()  # Its requests would still be valid.
            return fate
        sent.append(producer.end(fate == "commit"))
        if fate == "commit":
            self._verdicts[name] = None
        if await producer.ask(sent[-1]):
            return "failed"
        self._verdicts[name] = fate == "commit"
        return fate

    async def consume(self, caller):
        positions = dict.fromkeys(self.partitions, 0)
        while await self.world.pause():
            for index in self.partitions:
                max_bytes = self.random.choice((1, 300, 10_000))
                source = self.random.choice((None, self.random.choice(self.world.nodes)))
                records, positions[index], _ = await poll_committed(
                    caller, self.topic, index, positions[index], max_bytes, source
                )
                for record in records:
                    assert self._verdicts[record.value] is not False, f"{record.value} was read"
                self._seen[index] += _named(records)

    async def check(self, caller):
        logs = [await read_committed(caller, self.topic, index) for index in self.partitions]
        committed = {record.value for record in _named(logs[0])}
        for name, verdict in self._verdicts.items():
            assert verdict in (None, name in committed), f"{name} was told {verdict}"
        latest = {name.split()[0]: name for name in self._verdicts if name in committed}
        for index, records in zip(self.partitions, logs, strict=True):
            named, seen = _named(records), self._seen[index]
            assert sorted(each.value for each in named) == sorted(committed), "a torn transaction"
            assert named[: len(seen)] == seen, "a consumer skipped or invented a record"
            shared = table_of(each for each in records if each.key != each.value)
            assert shared == latest, f"the latest values are {shared}, not {latest}"
        for group in (f"{self.topic}-{protocol}" for protocol in (1, 2)):
            expected = int(latest.get(group.encode(), b"-1").split()[-1])
            with trio.move_on_after(60):
                while (offset := await stable_offset(caller, group, self.topic)) != expected:
                    assert offset is ErrorCode.UNSTABLE_OFFSET_COMMIT, f"{group} is at {offset}"
                    await trio.sleep(1)
            assert offset == expected, f"an offset of {group} is pending for good"


def _named(records):
    """Those with a key of their own, which compaction must keep."""
    return [record for record in records if record.key == record.value]
