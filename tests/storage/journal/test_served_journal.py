"""A real broker is killed under a real producer, while its journal is in use."""

import os
from itertools import count

from confluent_kafka import Producer
from klamm.storage.disk.real import RealDisk
from klamm.storage.journal.replay import by_segment, ids_in_use, read_journal
from support.clients import read_committed
from support.process import ServeProcess

PARTITIONS = 4
# A checkpoint would sync the segments. The journal is small, so that it is made soon.
SETTINGS = [
    f"--override=num.partitions={PARTITIONS}",
    "--override=log.journal.bytes=4000000",
    "--override=replica.high.watermark.checkpoint.interval.ms=600000",
]


def journal_of(data_dir):
    return read_journal(RealDisk(), str(data_dir), ids_in_use(os.listdir(data_dir)))


def produce_until_killed(broker, data_dir, numbers):
    """The values that were acknowledged, by partition and offset."""
    acknowledged = {}

    def note(error, message):
        if error is None:
            acknowledged[message.partition(), message.offset()] = message.value()

    settings = {"enable.idempotence": True, "linger.ms": 0, "log_level": 0, "on_delivery": note}
    producer = Producer(settings | {"bootstrap.servers": broker.bootstrap_servers})

    def send(rounds):
        for _ in range(rounds):
            assert producer.flush(60) == 0
            for index in range(PARTITIONS):
                producer.produce("events", b"%d" % next(numbers), partition=index)

    while len(journal_of(data_dir).pieces) < PARTITIONS:
        send(20)
    send(20)
    broker.kill()
    producer.purge()
    producer.flush(60)
    return acknowledged


def lose_what_only_the_journal_has_synced(data_dir):
    """As a power cut may. Returns how many segments that shortened."""
    disk, path = RealDisk(), str(data_dir)
    pieces, fault = journal_of(data_dir)
    assert not fault
    segments = [each for log in pieces.values() for each in by_segment(disk, path, log)]
    for segment, runs in segments:
        os.truncate(segment, runs[-1].position)
    return len(segments)


def test_all_that_was_acknowledged_comes_back_from_the_journal(tmp_path):
    acknowledged, numbers = {}, count()
    for _ in range(2):
        with ServeProcess("--data-dir", tmp_path, *SETTINGS) as broker:
            more = produce_until_killed(broker, tmp_path, numbers)
        assert not more.keys() & acknowledged.keys()
        acknowledged |= more
        assert lose_what_only_the_journal_has_synced(tmp_path) == PARTITIONS
    with ServeProcess("--data-dir", tmp_path, *SETTINGS) as broker:
        values = read_committed(broker, "events", PARTITIONS)
        assert {(index, at): values[index][at] for index, at in acknowledged} == acknowledged
        assert "may be lost" not in broker.log()
