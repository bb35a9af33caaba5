"""Nothing aborted or unfinished is seen, and offsets move with the records."""

import re

from ..scene import eventually, expect, numbered, refusal, values
from .registry import scenario


def committed(scene, topic: str, wanted: list[dict], partition: int = 0) -> None:
    """Markers are written after the commit has been answered."""
    eventually(
        lambda: values(scene.contents(topic, partition, read_committed=True)),
        values(wanted),
        "the committed records",
    )


def begin_with(producer, records: list[dict], partitions: int = 1) -> None:
    producer.begin()
    for partition in range(partitions):
        producer.send(partition=partition, records=records)


@scenario("commit and abort", "transactions")
def commit_and_abort(scene):
    topic = scene.topic(partitions=2)
    producer = scene.client.producer(topic, transactional_id=scene.name())
    first, aborted, last = (numbered(name, 5) for name in ("first", "aborted", "last"))
    begin_with(producer, first, partitions=2)
    expect(scene.contents(topic, read_committed=True), [], "the records of an open transaction")
    producer.commit()
    begin_with(producer, aborted, partitions=2)
    producer.abort()
    begin_with(producer, last, partitions=2)
    producer.commit()
    for partition in range(2):
        committed(scene, topic, first + last, partition)
        found = values(scene.contents(topic, partition))
        expect(found, values(first + aborted + last), "the uncommitted records")


@scenario("read committed", "transactions")
def read_committed(scene):
    topic = scene.topic()
    one, other = (scene.witness.producer(topic, transactional_id=scene.name()) for _ in range(2))
    begin_with(one, numbered("first", 3))
    begin_with(other, numbered("aborted", 3))
    one.commit()
    other.abort()
    begin_with(other, numbered("second", 3))
    other.commit()
    begin_with(one, numbered("open", 3))
    begin_with(other, numbered("behind", 3))
    other.commit()
    reader = scene.client.reader(topic, offset=0, read_committed=True)
    wanted = values(numbered("first", 3) + numbered("second", 3))
    expect(values(reader.through("second-2")), wanted, "the records before the open transaction")
    one.abort()
    wanted += values(numbered("behind", 3))
    expect(values(reader.through("behind-2")), wanted, "the records")


@scenario("consumed offsets", "transactions")
def copy(scene):
    source, sink, group, name = scene.topic(), scene.topic(), scene.name(), scene.name()
    kept, dropped = numbered("kept", 5), numbered("dropped", 5)
    reader = scene.client.reader(source, group, transactional_id=name)
    producer = scene.client.producer(sink, transactional_id=name, consumer=reader.consumer.handle)
    for batch, end in ((kept, producer.commit), (dropped, producer.abort)):
        scene.write(source, batch)
        reader.through(batch[-1]["value"])
        with reader.paused():
            begin_with(producer, batch)
            producer.send_offsets(offsets=reader.positions())
            end()
        scene.await_offsets(group, source, [5])
    expect(values(scene.contents(sink)), values(kept + dropped), "the uncommitted records")
    committed(scene, sink, kept)


@scenario("fencing", "transactions")
def fencing(scene):
    topic, name = scene.topic(), scene.name()
    zombie = scene.client.producer(topic, transactional_id=name)
    begin_with(zombie, numbered("zombie", 3))
    successor, sent = scene.client.producer(topic, transactional_id=name), numbered("successor", 3)
    begin_with(successor, sent)
    error = refusal(zombie.commit, "the commit of a fenced producer")
    assert re.search("fence|epoch", error, re.IGNORECASE), error
    successor.commit()
    committed(scene, topic, sent)
