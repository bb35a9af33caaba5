"""Writing and reading, with idempotence and fetch sessions."""

import collections

from klamm.protocol.compression import Codec
from klamm.protocol.records import CONTROL, Record, build_batch, read_header, seal

from ..messages import apis
from .player import move

#: Kafka advertises the Produce versions below this one, and from 4.0 refuses them.
MAGIC_2 = 3


class Producer:
    def __init__(self):
        self.id, self.epoch = -1, -1
        self.sequences = collections.Counter()

    def become(self, producer_id: int, epoch: int) -> None:
        if (producer_id, epoch) != (self.id, self.epoch):
            self.id, self.epoch = producer_id, epoch
            self.sequences.clear()


class Session:
    id, epoch = 0, 0
    versions = (7, 99)


def batch(p, **options) -> bytearray:
    records = [
        Record(
            p.pick(b"key", b"key", b"", None),
            p.pick(b"value", None, b"long" * 30),
            p.pick((), [("header", b"x"), ("none", None)]),
            p.past_ms + p.pick(0, 10, 20, 30),
        )
        for _ in range(p.pick(2, 1, 3))
    ]
    return build_batch(records, -1, codec=p.pick(Codec.NONE, Codec.NONE, *Codec), **options)


def _damaged(p, data: bytearray) -> bytes:
    """Never null, to which Kafka sends no answer."""
    header = read_header(data)
    changes = (
        ("base_offset", 5),
        ("leader_epoch", 3),
        ("count", header.count + 1),
        ("count", 0),
        ("last_offset_delta", header.count),
        ("max_timestamp", -1),
        ("base_timestamp", p.past_ms + 10**9),
        ("attributes", header.attributes | CONTROL),
        ("attributes", header.attributes ^ 0x08),
        ("attributes", header.attributes ^ 0x10),
        ("base_sequence", -1),
        ("magic", 3),
    )
    setattr(header, *p.pick(*changes))
    edited = bytearray(data)
    seal(edited, header)
    flipped = data[:-1] + bytes([data[-1] ^ 1])
    return p.pick(*[edited] * 8, flipped, data + data, data[:-1], data[:30], data + b"\0", b"")


def write(p, version: int, batches: dict, transactional_id: str | None = None):
    """Sends batches by topic's number and partition. Returns the first partition's answer."""
    topics = collections.defaultdict(list)
    for (number, index), data in batches.items():
        topics[number].append({"index": index, "records": p.rarely(data, data, _damaged(p, data))})
    acks = p.pick(-1, -1, 1, 1, 0) if transactional_id is None else -1
    reply = p.send(
        apis.Produce,
        version,
        # With no reply, a partition that is named twice would show only later.
        keep=[] if acks else ["topic_data"],
        transactional_id=transactional_id,
        acks=acks,
        timeout_ms=30_000,
        topic_data=[
            {"name": p.topics[n].name, "topic_id": p.topics[n].id, "partition_data": partitions}
            for n, partitions in topics.items()
        ],
    )
    answers = [each for t in reply.responses for each in t.partition_responses] if reply else []
    return answers[0] if answers else None


def write_in_sequence(p, producer: Producer, version: int, transactional_id=None, place=None):
    topic = p.topic()
    place = place or (p.topics.index(topic), p.partition(topic))
    expected = producer.sequences[place]
    sequence = p.rarely(expected, 0, max(expected - 2, 0), expected + 1, 2**31 - 1)
    data = batch(
        p,
        producer_id=producer.id,
        producer_epoch=p.rarely(producer.epoch, *[producer.epoch] * 2, 0, producer.epoch + 1),
        base_sequence=sequence,
        transactional=transactional_id is not None,
    )
    for _ in range(p.pick(1, 1, 2)):
        answer = write(p, version, {place: data}, transactional_id)
        if answer and not answer.error_code:
            producer.sequences[place] = (sequence + read_header(data).count) % 2**31


@move(apis.Produce, 5)
def produce(p):
    places = [(p.topics.index(topic), index) for topic, indexes in p.spread() for index in indexes]
    write(p, p.version(apis.Produce, MAGIC_2), {place: batch(p) for place in places})


@move(apis.InitProducerId, 4)
def produce_once(p):
    producer = p.memory(Producer)
    if producer.id < 0:
        # Not by the guest, whose right to this would rest on other sequences' ACLs.
        reply = p.twin.ask(
            apis.InitProducerId, p.version(apis.InitProducerId), transactional_id=None
        )
        producer.become(reply.producer_id, reply.producer_epoch)
    write_in_sequence(p, producer, p.version(apis.Produce, MAGIC_2))


def _wanted(p) -> list[dict]:
    def partition(index):
        return {
            "partition": index,
            "fetch_offset": p.pick(0, 0, 1, 2, 4, 8),
            "current_leader_epoch": p.pick(-1, 0),
            "partition_max_bytes": p.pick(1 << 20, 1 << 20, 1, 150),
        }

    return [
        {"topic": topic.name, "topic_id": topic.id, "partitions": list(map(partition, indexes))}
        for topic, indexes in p.spread()
    ]


@move(apis.Fetch, 4)
def fetch(p):
    p.send(apis.Fetch, topics=_wanted(p), isolation_level=p.pick(0, 1), min_bytes=p.pick(1, 0))


@move(apis.Fetch, 4)
def fetch_in_session(p):
    session = p.memory(Session)
    # A session names topics in one way: by name, or by id.
    if not session.id:
        session.versions = p.pick((13, 99), (7, 12))
    version = p.version(apis.Fetch, *p.rarely(session.versions, (7, 99)))
    dropped = [{"topic": t.name, "topic_id": t.id, "partitions": some} for t, some in p.spread()]
    reply = p.send(
        apis.Fetch,
        version,
        session_id=session.id,
        session_epoch=session.epoch,
        topics=p.pick(_wanted(p), []) if session.id else _wanted(p),
        forgotten_topics_data=p.pick([], [], dropped) if session.id else [],
        isolation_level=p.pick(0, 1),
    )
    if reply and not reply.error_code:
        session.epoch = session.epoch + 1 if reply.session_id == session.id else 1
        session.id = reply.session_id
    if not reply or not session.id or reply.error_code:
        session.epoch = 0


@move(apis.ListOffsets, 3)
def list_offsets(p):
    def partition(index):
        time = p.pick(-1, -2, -3, -4, -5, -6, 0, *(p.past_ms + n for n in (0, 5, 20, 31)))
        return {"partition_index": index, "timestamp": time}

    p.send(
        apis.ListOffsets,
        replica_id=-1,
        isolation_level=p.pick(0, 1),
        topics=[
            {"name": t.name, "partitions": list(map(partition, some))} for t, some in p.spread()
        ],
        timeout_ms=30_000,
    )


@move(apis.OffsetForLeaderEpoch)
def end_of_epoch(p):
    topics = [
        {"topic": t.name, "partitions": [{"partition": n, "leader_epoch": 0} for n in indexes]}
        for t, indexes in p.spread()
    ]
    p.send(apis.OffsetForLeaderEpoch, replica_id=-1, topics=topics)


@move(apis.DescribeProducers)
def describe_producers(p):
    topics = [{"name": topic.name, "partition_indexes": some} for topic, some in p.spread()]
    p.send(apis.DescribeProducers, topics=topics)


@move(apis.DeleteRecords)
def delete_records(p):
    def cut(index):
        return {"partition_index": index, "offset": p.pick(1, 2, 3, -1)}

    topics = [{"name": t.name, "partitions": list(map(cut, some))} for t, some in p.spread()]
    p.send(apis.DeleteRecords, topics=topics, timeout_ms=30_000)
