"""The groups' state machine with a list for its log, and a clock that the test turns."""

from random import Random

import msgspec
from klamm.broker.config import Settings
from klamm.broker.coordinators.groups.classic.group import ClassicGroup
from klamm.broker.coordinators.groups.state import FORMAT, Groups
from klamm.broker.coordinators.machine import NO_PRODUCER_ID
from klamm.broker.metadata.apply import apply
from klamm.broker.metadata.image import Image
from klamm.broker.metadata.records import PartitionsAdded, TopicCreated, TopicDeleted
from klamm.protocol.records import iter_batches, iter_records, read_marker


class Caller(msgspec.Struct):
    version: int = 9
    client_id: str = "client"
    client_host: str = "127.0.0.1"


def durable_state(state: Groups):
    """All that a new coordinator must know, in a form that can be compared."""
    groups = {}
    for group in state.groups.values():
        if isinstance(group, ClassicGroup):
            if group.stored:
                groups[group.id] = group.stored
        elif group.type == "streams":
            members = {id: (each.profile, each.held) for id, each in group.members.items()}
            epochs = (group.epoch, group.target_epoch, group.metadata_hash)
            groups[group.id] = (epochs, members, group.targets, group.topology)
        elif group.epoch > 1:
            targets = {member: target for member, target in group.targets.items() if target}
            epochs = (group.epoch, group.target_epoch, group.metadata_hash)
            indexes = (group.by_instance, group.owners, group.patterns)
            groups[group.id] = (epochs, group.members, targets, indexes)
    return groups, state.offsets.committed, state.offsets.pending


def compacted(records, below: int):
    """Of the first records, only the last of each key is kept."""
    last = {record.key: number for number, record in enumerate(records[:below])}
    return [records[number] for number in sorted(last.values())] + records[below:]


def replayed(settings, metadata, log):
    """`log` holds pairs: a record or a marker's verdict, and a producer id."""
    state = Groups(settings, metadata, Random(len(log)), lambda: len(state.groups))
    for item, producer_id in log:
        if isinstance(item, bool):
            state.end_transaction(producer_id, item)
        else:
            state.apply(*FORMAT.decode(item), producer_id)
    return state


def check_replay(state, log):
    """The log rebuilds the live state, however far it has been compacted."""
    logs = [log]
    if all(producer_id == NO_PRODUCER_ID for _, producer_id in log):
        records = [record for record, _ in log]
        for below in range(len(records), 0, -1 - len(records) // 8):
            logs.append([(record, NO_PRODUCER_ID) for record in compacted(records, below)])
    for each in logs:
        rebuilt = replayed(state.context.settings, state.context.metadata, each)
        assert durable_state(rebuilt) == durable_state(state)


def groups_on(broker):
    shards = broker.services.groups.loaded_shards()
    return [group for shard in shards for group in shard.state.groups.values()]


def check_shards(cluster):
    """`check_replay` for every coordinator of a simulated cluster."""
    for broker in cluster.running:
        for shard in broker.services.groups.loaded_shards():
            source, log = shard.replica.log, []
            offset = source.start_offset
            while region := source.read(offset, 1 << 20, source.end_offset, True):
                for header, batch in iter_batches(region.read()):
                    items = read_marker(batch)[:1] if header.is_control else iter_records(batch)
                    log += [(item, header.producer_id) for item in items]
                offset = region.next_offset
            check_replay(shard.state, log)


class Coordinator:
    """It is the `Turn` of the commands that it runs."""

    epoch = 0

    def __init__(self, **settings):
        self.settings = Settings.parse({k.replace("_", "."): str(v) for k, v in settings.items()})
        self.now = 1_000_000
        self.image = Image()
        self.random = Random(0)
        self.log = []
        self.refusal = None  # Raised by each write while it is set.
        self.set_topic("orders", 4)
        self.fail_over()

    def set_topic(self, name, partitions):
        """Creates or grows a topic, or with no partitions deletes it. Returns its id."""
        old = self.image.topics.get(name)
        topic_id = old.id if old else self.random.randbytes(16)
        added = [(1,)] * (partitions - len(old.partitions if old else ()))
        changes = [] if old else [TopicCreated(name, topic_id)]
        changes.append(PartitionsAdded(topic_id, added) if partitions else TopicDeleted(topic_id))
        self.image = apply(self.image, changes)
        return topic_id

    def run(self, command, *arguments):
        return command(self.state, self, *arguments)

    def write(self, entries, producer=None):
        if entries and self.refusal:
            raise self.refusal
        producer_id = producer.id if producer else NO_PRODUCER_ID
        self.log += [(FORMAT.encode(key, value), producer_id) for key, value in entries]
        for key, value in entries:
            self.state.apply(key, value, producer_id)

    def end_transaction(self, producer_id, commit):
        self.log.append((commit, producer_id))
        self.state.end_transaction(producer_id, commit)

    def wait(self, milliseconds):
        end = self.now + milliseconds
        while self.state.timers.next_deadline <= end:
            self.now = max(self.now, self.state.timers.next_deadline)
            self.state.timers.expire(self)
        self.now = end

    def fail_over(self):
        self.state = replayed(self.settings, self, self.log)
        self.state.resume(self)

    def check_replay(self):
        check_replay(self.state, self.log)

    def group(self, group_id="g"):
        return self.state.groups[group_id]
