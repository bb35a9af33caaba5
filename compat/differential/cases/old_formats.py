"""The request versions of clients before Kafka 0.11, and their record formats 0 and 1."""

from harness.requests import EARLIEST, LATEST, Topic, now
from klamm.protocol.errors import ErrorCode
from klamm.protocol.message_sets import Message, wrap
from klamm.protocol.records import LOG_APPEND_TIME, Codec, Record, build_batch

from ..messages import apis
from ..sequences.rights import GUEST
from ..steps import new_topic, versions
from ..twin import Over
from . import case

CODECS = (Codec.NONE, Codec.GZIP, Codec.SNAPPY, Codec.LZ4)
CONTENTS = ((b"key", b"value"), (None, b""), (b"", None), (b"long", b"long" * 50))


def old_topic(twin, *arguments, **options) -> Topic:
    if not versions(twin, apis.Fetch, until=3):
        raise Over
    return new_topic(twin, *arguments, **options)


def message_set(magic: int, codec: int = 0, time: int = 1000, contents=CONTENTS) -> bytes:
    messages = [Message(n, magic, 0, time + n, *each) for n, each in enumerate(contents)]
    if codec:
        messages = [wrap(iter(messages), codec, messages[-1].timestamp)]
    return b"".join(each.encode() for each in messages)


def read_in_every_version(twin, topic: Topic, offsets) -> None:
    for version in versions(twin, apis.Fetch, until=4):
        for offset in offsets:
            topic.fetch(offset, version)


@case(old_versions=True)
def old_messages_are_stored_as_batches(twin):
    for label, configs in (
        ("plain", {}),
        ("stamped", {"message.timestamp.type": "LogAppendTime"}),
        ("gzip", {"compression.type": "gzip"}),
    ):
        topic = old_topic(twin, configs=configs, label=label)
        for version, magic in ((0, 0), (1, 0), (2, 0), (2, 1)):
            for codec in CODECS:
                offset = topic.append(message_set(magic, codec), version)
                read_in_every_version(twin, topic, [offset])
        topic.produce(Message(0, 1, LOG_APPEND_TIME, 1000, b"key", b"").encode(), 2)
        read_in_every_version(twin, topic, [offset + len(CONTENTS)])


@case(old_versions=True)
def batches_are_read_as_old_messages(twin):
    topic = old_topic(twin)
    records = [Record(*each, [("header", b"x")], 1000 - n) for n, each in enumerate(CONTENTS)]
    for codec in (*CODECS, Codec.ZSTD):
        offset = topic.append(build_batch(records, 0, codec=codec))
        read_in_every_version(twin, topic, [0, *range(offset, offset + len(records) + 2)])
    assert topic.fetch(offset, 3).error_code == ErrorCode.UNSUPPORTED_COMPRESSION_TYPE
    for version in versions(twin, apis.Fetch, until=3):
        topic.fetch(0, version, partition_max_bytes=10)
        topic.fetch(0, version, partition=1)
        Topic(twin.logged_in(GUEST), topic.name).fetch(0, version)


@case(old_versions=True)
def old_messages_that_are_refused(twin):
    topic = old_topic(twin, configs={"cleanup.policy": "compact", "max.message.bytes": 500})
    keyed = [(b"key", b"value")]
    for version, magic in ((0, 0), (2, 1)):
        good, wrapped = (message_set(magic, codec, contents=keyed) for codec in CODECS[:2])
        flawed = (
            good[:-1] + b"?",
            message_set(magic),
            message_set(magic, Codec.GZIP),
            message_set(magic, contents=[(b"key", bytes(600))]),
            message_set(magic, contents=keyed * 60),
            good + message_set(1 - magic, contents=keyed),
            wrapped + wrapped,
            good + wrapped,
            wrap(iter([Message(0, magic, Codec.GZIP, 0, b"key", b"")]), Codec.GZIP, 0).encode(),
        )
        for data in flawed:
            assert topic.produce(data, version).error_code
        assert topic.produce(good, version, acks=2).error_code
        assert topic.produce(good, version, partition=1).error_code
        assert Topic(twin.logged_in(GUEST), topic.name).produce(good, version).error_code
        topic.append(good + good[:20], version)
        topic.append(build_batch([Record(b"key", b"value")], 1000), version)
    read_in_every_version(twin, topic, [0])


@case(old_versions=True)
def offsets_by_segment(twin):
    topic = old_topic(twin, configs={"segment.ms": 1000})

    def ask():
        for time in (LATEST, EARLIEST, -3, 0, now() + 3_600_000):
            for count in (0, 1, 2, 10):
                asked = {"partition_index": 0, "timestamp": time, "max_num_offsets": count}
                topics = [
                    {"name": topic.name, "partitions": [asked, asked, {"partition_index": 1}]}
                ]
                twin.ask(apis.ListOffsets, 0, replica_id=-1, topics=topics)

    ask()
    for age in (30_000, 20_000, 10_000):  # Each starts a segment.
        topic.append(build_batch([Record(None, b"x")] * 2, twin.scene.began_ms - age))
    ask()
    cut = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": 1}]}]
    twin.ask(apis.DeleteRecords, topics=cut, timeout_ms=30_000)
    ask()
    assert topic.list_offset(EARLIEST, 0).old_style_offsets == [1]
