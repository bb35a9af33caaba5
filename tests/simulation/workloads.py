"""The workloads of plain producers, consumers and offset commits."""

from itertools import count

import trio
from klamm.broker.coordinators.runtime import partition_for
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import (
    delete_records,
    find_coordinator,
    init_producer_id,
    offset_commit,
    offset_fetch,
)
from klamm.protocol.records import Record, build_batch

from .ledger import Ledger
from .world import Workload

OFFSETS_TOPIC = "__consumer_offsets"
# Segments roll every few batches.
SMALL_SEGMENTS = {"internal.segment.bytes": "600"}


class Records(Workload):
    """An idempotent and a plain producer, a consumer, and now and then DeleteRecords."""

    topic = "records"
    configs = SMALL_SEGMENTS

    async def set_up(self):
        self._ledgers = {}
        self._last_idempotent_offset = {}
        await self.world.create_topic(self.topic, configs=self.configs)

    def ledger(self, topic_id):
        return self._ledgers.setdefault(topic_id, Ledger(self.topic))

    def actors(self):
        return [self.produce_once, self.produce_plainly, self.consume]

    async def produce_once(self, caller):
        producer_id = await self._producer_id(caller)
        sequence = 0
        while await self.world.pause():
            unsent = []
            for _ in range(self.random.randint(1, 3)):
                size = self.random.randint(1, 3)
                values = [b"once-%d" % number for number in range(sequence, sequence + size)]
                batch = build_batch(
                    [Record(None, value) for value in values],
                    self.world.now(),
                    producer_id=producer_id,
                    producer_epoch=0,
                    base_sequence=sequence,
                )
                unsent.append((values, batch))
                sequence += size
            while unsent := await self._send_in_order(caller, unsent):
                await self.world.back_off()

    async def _producer_id(self, caller):
        request = init_producer_id.InitProducerIdRequest(transactional_id=None)
        while True:
            node = self.random.choice(self.world.nodes)
            response = await caller.call(node, init_producer_id.INIT_PRODUCER_ID, request, 4)
            if response and not response.error_code:
                return response.producer_id
            await self.world.back_off()

    async def _send_in_order(self, caller, unsent):
        """Returns what has to be sent again."""
        node, topic_id, _ = await caller.find_leader(self.topic, 0)
        ledger = self.ledger(topic_id)
        # A partition lets an unknown producer start anywhere, so the first batch goes alone.
        window = unsent if topic_id in self._last_idempotent_offset else unsent[:1]
        answers = await caller.produce(node, topic_id, 0, [batch for _, batch in window])
        for position, answer in enumerate(answers):
            if answer.error_code:
                self._check_refusal(topic_id, node, answer)
                return unsent[position:]
            values = unsent[position][0]
            ledger.once.setdefault(caller.name, []).extend(values)
            self._last_idempotent_offset[topic_id] = answer.base_offset
            for offset, value in enumerate(values, answer.base_offset):
                ledger.observe(offset, value)
        return unsent[len(answers) :]

    def _check_refusal(self, topic_id, node, answer):
        if answer.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER:
            # Only a deposed leader may lack the producer's last batch.
            topic = self.world.newest_image().topics_by_id.get(topic_id)
            assert not topic or topic.partitions[0].leader != node, "the producer was forgotten"

    async def produce_plainly(self, caller):
        for number in count():
            if not await self.world.pause():
                return
            node, topic_id, _ = await caller.find_leader(self.topic, 0)
            ledger, value = self.ledger(topic_id), b"plain-%d" % number
            if self.random.random() < 0.15:
                await self._delete_some(caller, node, topic_id)
                continue
            acks = self.random.choice((1, -1))
            batch = build_batch([Record(None, value)], self.world.now())
            for answer in await caller.produce(node, topic_id, 0, [batch], acks):
                if answer.error_code == ErrorCode.NOT_ENOUGH_REPLICAS:
                    ledger.refused.add(value)
                elif not answer.error_code and acks == -1:
                    ledger.observe(answer.base_offset, value)

    async def _delete_some(self, caller, node, topic_id):
        # A replica that copies afresh learns of a producer only from the batches that are left.
        offset = self.random.randint(0, self._last_idempotent_offset.get(topic_id, 0))
        ledger = self.ledger(topic_id)
        ledger.deletable_below = max(ledger.deletable_below, offset)
        partitions = [delete_records.DeleteRecordsPartition(offset=offset)]
        request = delete_records.DeleteRecordsRequest(
            topics=[delete_records.DeleteRecordsTopic(name=self.topic, partitions=partitions)],
            timeout_ms=1000,
        )
        whole = self.world.is_whole()
        response = await caller.call(node, delete_records.DELETE_RECORDS, request)
        # As in Kafka, a replica that is away meanwhile may bring the records back.
        done = response and not response.topics[0].partitions[0].error_code
        if done and whole and self.world.is_whole():
            ledger.deleted_below = max(ledger.deleted_below, offset)

    async def consume(self, caller):
        positions, latest = {}, {}
        while await self.world.pause():
            node, topic_id, epoch = await caller.find_leader(self.topic, 0)
            ledger, position = self.ledger(topic_id), positions.get(topic_id, 0)
            max_bytes = self.random.choice((1, 200, 10_000))
            answer = await caller.fetch(
                node, topic_id, 0, position, epoch, max_bytes, max_wait_ms=300
            )
            if answer and answer.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                assert position < ledger.deletable_below, f"offset {position} is gone"
                positions[topic_id] = ledger.deletable_below
            elif answer:
                positions[topic_id] = ledger.observe_poll(position, answer.records)
            await self._check_latest(caller, latest)

    async def _check_latest(self, caller, latest):
        node, topic_id, epoch = await caller.find_leader(self.topic, 0)
        offset = await caller.latest_offset(node, self.topic, 0, epoch)
        if offset is not None:
            assert offset >= latest.get(topic_id, 0), "the latest offset went back"
            latest[topic_id] = offset

    async def check(self, caller):
        node, topic_id, _ = await caller.find_leader(self.topic, 0)
        end_offset = await caller.latest_offset(node, self.topic, 0)
        self.ledger(topic_id).check(await caller.read_all(self.topic, 0), end_offset)


class Nearby(Records):
    """The same with throttled replicas, and a consumer that reads from followers (KIP-392)."""

    topic = "nearby"
    configs = SMALL_SEGMENTS | {
        "leader.replication.throttled.replicas": "*",
        "follower.replication.throttled.replicas": "*",
    }

    def actors(self):
        return [*super().actors(), self.consume_anywhere]

    async def consume_anywhere(self, caller):
        """Whatever a broker shows must stay, even if it is out of sync or was deposed."""
        topic_id = self.world.newest_image().topics[self.topic].id
        ledger, position = self.ledger(topic_id), 0
        while await self.world.pause():
            node, rack = (self.random.choice(self.world.nodes) for _ in range(2))
            options = {"max_wait_ms": 300, "rack_id": f"rack-{rack}"}
            answer = await caller.fetch(node, topic_id, 0, position, **options)
            if answer and answer.preferred_read_replica >= 0:
                assert answer.preferred_read_replica == rack != node and not answer.records
                answer = await caller.fetch(rack, topic_id, 0, position, **options)
            if answer and answer.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
                position = max(position, ledger.deletable_below)
            elif answer:
                position = ledger.observe_poll(position, answer.records)

    async def check(self, caller):
        await super().check(caller)
        expected = await caller.read_all(self.topic, 0)
        deletable = self.ledger(self.world.newest_image().topics[self.topic].id).deletable_below
        leader = self.world.replica(self.world.state(self.topic).leader, self.topic)
        for node in self.world.state(self.topic).replicas:
            served = await caller.read_all(self.topic, 0, node)
            # A follower may not have heard of the latest start yet. Or it alone has heard of one,
            # from a leader that was replaced before it could answer DeleteRecords.
            own_start = self.world.replica(node, self.topic).log.start_offset
            assert own_start <= deletable, f"broker {node} starts at {own_start}"
            start = max(own_start, leader.log.start_offset)
            ours, theirs = ([r for r in each if r.offset >= start] for each in (served, expected))
            assert ours == theirs, f"broker {node} serves {served}"


class Recreated(Records):
    """The same on a topic that is deleted and made again, which must forget the old records."""

    topic = "recreated"

    def actors(self):
        return [*super().actors(), self.recreate]

    async def recreate(self, caller):
        while await self.world.pause():
            if self.random.random() < 0.2:
                await self.world.delete_topic(self.topic)
                await self.world.create_topic(self.topic, configs=SMALL_SEGMENTS)

    # These two name the topic, so they might reach its successor.

    async def _delete_some(self, caller, node, topic_id):
        pass

    async def _check_latest(self, caller, latest):
        pass

    async def check(self, caller):
        await super().check(caller)
        _, topic_id, _ = await caller.find_leader(self.topic, 0)
        held = set(self.ledger(topic_id).values.values())
        for other, ledger in self._ledgers.items():
            # A plain value is never sent again, so it belongs to one of the topics.
            old = {value for value in ledger.values.values() if value.startswith(b"plain")}
            assert other == topic_id or not old & held, f"{old & held} outlived their topic"


class Compacted(Workload):
    """Keys that are set and deleted, while every replica compacts on its own."""

    topic = "compacted"
    configs = SMALL_SEGMENTS | {
        "cleanup.policy": "compact",
        "internal.segment.bytes": "200",
        "min.cleanable.dirty.ratio": "0.01",
        "delete.retention.ms": "100",
    }

    async def set_up(self):
        self._possible = {}
        await self.world.create_topic(self.topic, configs=self.configs)

    def actors(self):
        return [self.write]

    async def write(self, caller):
        unknown = {}  # These may still land, after any later write.
        for number in count():
            if not await self.world.pause():
                return
            for key in self.random.sample((b"a", b"b", b"c"), 2):
                value = self.random.choice((None, b"%d" % number))
                node, topic_id, _ = await caller.find_leader(self.topic, 0)
                batch = build_batch([Record(key, value)], self.world.now())
                answers = await caller.produce(node, topic_id, 0, [batch])
                if not answers:
                    unknown.setdefault(key, set()).add(value)
                if answers and not answers[0].error_code:
                    self._possible[key] = {value} | unknown.get(key, set())
                else:
                    self._possible.setdefault(key, {None}).add(value)

    async def check(self, caller):
        table = table_of(await caller.read_all(self.topic, 0))
        for key, possible in self._possible.items():
            assert table.get(key) in possible, f"{key} is {table.get(key)}, not one of {possible}"
        for node, records in self.world.copies(self.topic, 0).items():
            assert table_of(records) == table, f"broker {node} holds {table_of(records)}"


def table_of(records):
    table = {record.key: record.value for record in records}
    return {key: value for key, value in table.items() if value is not None}


class Offsets(Workload):
    """Commits of rising offsets, which must never be read back lower."""

    group = "group"
    topic = "committed"

    async def set_up(self):
        await self.world.create_topic(self.topic, replicas=1)
        caller = self.world.caller("finder")
        request = find_coordinator.FindCoordinatorRequest(key=self.group)
        while OFFSETS_TOPIC not in self.world.newest_image().topics:
            await caller.call(self.world.nodes[0], find_coordinator.FIND_COORDINATOR, request, 3)
            await trio.sleep(0.01)
        partitions = self.world.newest_image().topics[OFFSETS_TOPIC].partitions
        self._index = partition_for(self.group, len(partitions))
        self._sent = self._floor = -1
        self._unknown = set()

    def actors(self):
        return [self.commit_and_read]

    async def commit_and_read(self, caller):
        while await self.world.pause():
            self._sent += 1
            await self._commit(caller, self._sent)
            if self.random.random() < 0.5:
                await self._read(caller)

    async def _commit(self, caller, offset):
        node, _, _ = await caller.find_leader(OFFSETS_TOPIC, self._index)
        partitions = [offset_commit.OffsetCommitRequestPartition(committed_offset=offset)]
        topics = [offset_commit.OffsetCommitRequestTopic(name=self.topic, partitions=partitions)]
        request = offset_commit.OffsetCommitRequest(group_id=self.group, topics=topics)
        response = await caller.call(node, offset_commit.OFFSET_COMMIT, request, 8)
        if response is None:
            self._unknown.add(offset)  # It may still be on its way, and land after a later one.
        elif not response.topics[0].partitions[0].error_code:
            self._floor = offset
            caller.learn_from(node, OFFSETS_TOPIC, self._index)

    async def _read(self, caller):
        node, _, _ = await caller.find_leader(OFFSETS_TOPIC, self._index)
        topics = [offset_fetch.OffsetFetchRequestTopic(name=self.topic, partition_indexes=[0])]
        request = offset_fetch.OffsetFetchRequest(group_id=self.group, topics=topics)
        response = await caller.call(node, offset_fetch.OFFSET_FETCH, request, 7)
        if not response or response.error_code or response.topics[0].partitions[0].error_code:
            return False
        offset = response.topics[0].partitions[0].committed_offset
        assert self._floor <= offset <= self._sent or offset in self._unknown, (
            f"the committed offset went from {self._floor} to {offset}"
        )
        self._floor = max(self._floor, offset)
        caller.learn_from(node, OFFSETS_TOPIC, self._index)
        return True

    async def check(self, caller):
        while not await self._read(caller):
            await self.world.back_off()
