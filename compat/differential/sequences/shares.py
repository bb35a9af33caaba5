"""Share groups (KIP-932), and the state that their coordinator keeps."""

from klamm.protocol.compression import Codec
from klamm.protocol.records import Record, build_batch

from ..messages import apis
from .offsets import Membership
from .player import move
from .topics import GROUP

CLOSE = -1
# With other values Kafka's answer depends on a background load, or has ranges that run backwards.
_KEPT = ["group_id", "member_id", "partition_index", "min_bytes", "max_bytes", "batch_size"]


class Reader:
    """Two members with sessions on one partition.

    Kafka loads a partition, and releases a closed session's records, in the background. So the
    first fetch waits for a record that is sure to come, and after a close a new group takes over.
    """

    generation = 0
    group = topic_id = None

    def open(self, p) -> bool:
        topic = p.topics[0]
        if self.group and self.topic_id == topic.id:
            return True
        self.generation += 1
        self.group, self.topic_id = None, topic.id
        group = p.name(f"readers-{self.generation}")
        if not self.write(p):
            return False
        start = {"name": "share.auto.offset.reset", "value": "earliest"}
        resource = {"resource_type": GROUP, "resource_name": group, "configs": [start]}
        p.twin.ask(apis.IncrementalAlterConfigs, resources=[resource])
        _start_at(p.twin.ask, group, [(topic, [0])], -1)
        self.group, self.epochs, self.held = group, [0, 0], [[], []]
        self.connections = [p.twin.another(), p.twin.another()]
        fields = self.fields(0, []) | {"max_wait_ms": 20_000, "min_bytes": 1}
        self.note(
            0,
            0,
            self.connections[0].ask(apis.ShareFetch, max_records=500, batch_size=500, **fields),
        )
        return self.group is not None

    def write(self, p) -> bool:
        data = build_batch([Record(b"key", b"job")] * p.pick(3, 1), p.past_ms, codec=Codec.NONE)
        topic = {"name": p.topics[0].name, "partition_data": [{"index": 0, "records": data}]}
        reply = p.twin.ask(apis.Produce, 9, acks=-1, timeout_ms=30_000, topic_data=[topic])
        return not reply.responses[0].partition_responses[0].error_code

    def fields(self, seat: int, acknowledged: list) -> dict:
        partition = {"partition_index": 0, "acknowledgement_batches": acknowledged}
        return {
            "group_id": self.group,
            "member_id": ("A", "B")[seat] * 21 + "A",
            "share_session_epoch": self.epochs[seat],
            "topics": [{"topic_id": self.topic_id, "partitions": [partition]}],
        }

    def acknowledgements(self, p, seat: int, kinds=(1, 2, 2, 3)) -> list[dict]:
        if not self.held[seat]:
            return p.rarely([], [{"first_offset": 0, "last_offset": 0, "acknowledge_types": [1]}])
        held = self.held[seat].pop(0)
        count = p.pick(1, held.last_offset - held.first_offset + 1)
        types = [p.pick(*kinds) for _ in range(count)]
        return [
            {
                "first_offset": held.first_offset,
                "last_offset": held.last_offset,
                "acknowledge_types": types,
            }
        ]

    def send(self, p, api, seat: int, fields: dict) -> None:
        version = p.version(api)
        request = p.prepare(api, version, fields, keep=_KEPT)
        reply = self.connections[seat].call(api, request, version)
        self.note(seat, request["share_session_epoch"], reply)

    def note(self, seat: int, epoch: int, reply) -> None:
        if reply is None or epoch == CLOSE:
            self.group = None
        elif not reply.error_code:
            self.epochs[seat] = epoch + 1
            for partition in (each for topic in reply.responses for each in topic.partitions):
                self.held[seat] += getattr(partition, "acquired_records", [])


def _start_at(send, group: str, spread, offset: int):
    topics = [
        {
            "topic_name": topic.name,
            "partitions": [{"partition_index": n, "start_offset": offset} for n in indexes],
        }
        for topic, indexes in spread
    ]
    send(apis.AlterShareGroupOffsets, group_id=group, topics=topics)


@move(apis.AlterShareGroupOffsets, 2)
def set_offsets(p):
    """A reset raises a group's epoch on Klamm alone, so that group gets no member afterwards."""
    has_member = p.memory(Membership, "sharers").epoch > 0
    _start_at(p.send, p.name("sharers" if has_member else "reset"), p.spread(), p.pick(0, 2))


@move(apis.ShareFetch, 6)
def fetch(p):
    reader, seat = p.memory(Reader), p.pick(0, 0, 1)
    if reader.open(p):
        if p.pick(True, False):
            reader.write(p)
        # Whether Kafka's fetch finds what it has just released depends on which thread is first.
        acknowledged = (
            p.pick([], reader.acknowledgements(p, seat, (1, 3))) if reader.epochs[seat] else []
        )
        limits = {"max_records": p.pick(500, 1, 2), "batch_size": p.pick(500, 1), "min_bytes": 1}
        mode = {"share_acquire_mode": p.pick(0, 0, 1)}
        reader.send(p, apis.ShareFetch, seat, reader.fields(seat, acknowledged) | limits | mode)


@move(apis.ShareAcknowledge, 4)
def acknowledge(p):
    reader, seat = p.memory(Reader), p.pick(0, 0, 1)
    if reader.open(p):
        fields = reader.fields(seat, reader.acknowledgements(p, seat))
        reader.send(p, apis.ShareAcknowledge, seat, fields)


@move(apis.ShareGroupDescribe)
def describe(p):
    groups = [p.name(label) for label in p.some(["sharers", "plain", "consumers"])]
    p.send(
        apis.ShareGroupDescribe, group_ids=groups, include_authorized_operations=p.pick(True, False)
    )


@move(apis.DescribeShareGroupOffsets, 2)
def describe_offsets(p):
    topics = [{"topic_name": topic.name, "partitions": indexes} for topic, indexes in p.spread()]
    group = {
        "group_id": p.name(p.pick("sharers", "reset", "plain")),
        "topics": p.pick(topics, None),
    }
    p.send(apis.DescribeShareGroupOffsets, groups=[group])


@move(apis.DeleteShareGroupOffsets)
def delete_offsets(p):
    topics = [{"topic_name": topic.name} for topic in p.some(p.topics)]
    p.send(apis.DeleteShareGroupOffsets, group_id=p.name(p.pick("sharers", "reset")), topics=topics)


def _ask_state(p, api, **fields) -> None:
    topic = p.topic()
    topics = [{"topic_id": topic.id, "partitions": [{"partition": p.partition(topic)} | fields]}]
    p.send(api, group_id=p.name("stored"), topics=topics)


@move(apis.InitializeShareGroupState)
def initialise_state(p):
    _ask_state(
        p, apis.InitializeShareGroupState, state_epoch=p.pick(1, 2), start_offset=p.pick(0, -1)
    )


@move(apis.ReadShareGroupState)
def read_state(p):
    _ask_state(p, apis.ReadShareGroupState, leader_epoch=p.pick(0, 1))
    _ask_state(p, apis.ReadShareGroupStateSummary, leader_epoch=0)


@move(apis.WriteShareGroupState)
def write_state(p):
    batch = {
        "first_offset": 2,
        "last_offset": 4,
        "delivery_state": p.pick(0, 2),
        "delivery_count": 1,
    }
    epochs = {"state_epoch": p.pick(1, 2), "leader_epoch": p.pick(0, 1)}
    _ask_state(
        p, apis.WriteShareGroupState, start_offset=p.pick(0, 3), state_batches=[batch], **epochs
    )


@move(apis.DeleteShareGroupState)
def delete_state(p):
    _ask_state(p, apis.DeleteShareGroupState)


def _await_state(p) -> None:
    """Kafka makes the state of a group's partitions after it has answered the heartbeat."""
    group = p.name("sharers")
    [member] = p.kafka.ask(apis.ShareGroupDescribe, group_ids=[group]).groups[0].members
    asked = [{"name": name} for name in member.subscribed_topic_names]
    topics = p.kafka.ask(apis.Metadata, topics=asked, allow_auto_topic_creation=False).topics
    wanted = {(each.name, part.partition_index) for each in topics for part in each.partitions}

    def is_made():
        everything = [{"group_id": group, "topics": None}]
        [found] = p.kafka.ask(apis.DescribeShareGroupOffsets, groups=everything).groups
        made = ((t.topic_name, each.partition_index) for t in found.topics for each in t.partitions)
        return wanted.issubset(made)

    p.kafka.until(is_made, "a share group's state")


# These come last, since without --like-kafka the first heartbeat's partitions end a sequence.


@move(apis.ShareGroupHeartbeat, 4)
def heartbeat(p, leaves: bool = False):
    """Of the group's one member: Kafka's assignor goes by the hashes of ids."""
    member = p.memory(Membership, "sharers")
    topics = [topic.name for topic in p.some(p.topics)]
    joined = member.epoch > 0
    reply = p.send(
        apis.ShareGroupHeartbeat,
        keep=["group_id", "member_id"],
        group_id=p.name("sharers"),
        member_id="member",
        member_epoch=-1 if leaves else max(member.epoch, 0),
        subscribed_topic_names=p.pick(None, None, topics) if joined else topics,
    )
    if reply and not reply.error_code:
        member.epoch = reply.member_epoch
        if member.epoch > 0:
            _await_state(p)


@move(apis.ShareGroupHeartbeat)
def leave(p):
    heartbeat(p, leaves=True)
