"""Each broker's files in the hands of the other's tools."""

import hashlib
import re
import sys

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from harness import java
from harness.admin import create_topic, delete_topic
from harness.brokers import KAFKA, KLAMM, Cluster
from harness.processes import run
from harness.reading import consume_all, stored_batches
from harness.requests import EARLIEST, Topic, now
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.messages import delete_records
from klamm.protocol.records import Codec, Record, build_batch

SMALL_SEGMENTS = {"internal.segment.bytes": 4000, "index.interval.bytes": 300}
COMPACTED = SMALL_SEGMENTS | {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0}
PARTITIONS = [("plain", 0), ("plain", 1), ("plain", 2), ("compacted", 0), ("transactional", 0)]


def fill(cluster):
    """Several segments in every codec, a compacted topic, and transactions of both outcomes."""
    with Wire(cluster.node()) as wire:
        plain = Topic.create(wire, 3, SMALL_SEGMENTS, "plain")
        compacted = Topic.create(wire, 1, COMPACTED, "compacted")
        Topic.create(wire, 1, SMALL_SEGMENTS, "transactional")
        for number in range(100):
            records = [
                Record(b"often", b"%d" % number, [("header", b"value")]),
                Record(b"key-%d" % (number % 37), b"x" * 100 if number % 7 else None),
            ]
            # Timestamps do not always rise.
            batch = build_batch(records, now() - number % 3 * 50, codec=Codec(number % len(Codec)))
            plain.append(batch, partition=number % 2)
            compacted.append(batch)
        wait_until(lambda: stored_batches(compacted)[0][0].base_offset > 0, "compaction")
    settings = {"bootstrap.servers": cluster.bootstrap, "transactional.id": "writer"}
    with Producer(settings) as producer:
        producer.init_transactions(60)
        for number in range(4):
            producer.begin_transaction()
            producer.produce("transactional", b"%d" % number * 1500)
            producer.flush(60)
            (producer.abort_transaction if number % 2 else producer.commit_transaction)(60)
    wait_until(lambda: end_offset(cluster, "transactional") == 8, "the last marker")


def end_offset(cluster, topic, partition=0):
    with Wire(cluster.node()) as wire:
        return Topic.find(wire, topic).end(partition)


def klamm_log(*arguments, **options):
    return run(sys.executable, "-m", "klamm", "log", *arguments, **options)


def test_kafkas_dump_log_reads_the_files(start_cluster):
    cluster = start_cluster()
    fill(cluster)
    plain = [each for index in range(3) for each in consume_all(cluster, "plain", index)]
    cluster.stop()
    data = cluster.node().data_dir
    suffixes = {".log", ".index", ".timeindex", ".txnindex", ".snapshot"}
    files = [
        path
        for topic, index in PARTITIONS
        for path in sorted(data.glob(f"{topic}-{index}/*"))
        if path.suffix in suffixes
    ]
    assert {path.suffix for path in files} == suffixes

    dumped = run(*java.tool("dump-log"), "--deep-iteration", "--files", ",".join(map(str, files)))

    # Also on Kafka's own files, the tool remarks on the first offset of each segment but the
    # first, and on the gaps that compaction leaves.
    remarks = re.compile(
        r"Non-consecutive offsets in \S+/compacted-0/\S+\n(  -?\d+ is followed by \d+\n)+"
        r"|Non-consecutive offsets in \S+/0*(\d+)\.log\n  -1 is followed by \2\n"
    )
    assert remarks.sub("", dumped.stderr).strip() == ""
    assert not re.search(r"isvalid: false|invalid bytes|Exception", dumped.stdout)
    sections = dumped.stdout.split("Dumping ")
    assert sum(each.count("\n| offset:") for each in sections if "/plain-" in each) == len(plain)
    assert "endTxnMarker: ABORT" in dumped.stdout
    assert "deleteHorizonMs: OptionalLong[" in dumped.stdout
    own_dump = klamm_log("dump", "--records", *(data / f"plain-{index}" for index in range(2)))
    assert own_dump.stdout.count('"key": ') == len(plain)
    if cluster.is_klamm:
        assert "none damaged" in klamm_log("check", data).stdout


def fingerprint(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def delete_before(cluster, topic, offset):
    partitions = [delete_records.DeleteRecordsPartition(partition_index=0, offset=offset)]
    topics = [delete_records.DeleteRecordsTopic(name=topic, partitions=partitions)]
    request = delete_records.DeleteRecordsRequest(topics=topics, timeout_ms=60_000)
    with Wire(cluster.node()) as wire:
        wire.call(delete_records.DELETE_RECORDS, request)


def billing(cluster):
    return Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "billing"})


@pytest.mark.only(KAFKA)
def test_topics_imported_from_kafka_read_back_the_same(start_cluster):
    # Frequent snapshots put some topics in a snapshot, and the others in the log after it.
    kafka = start_cluster(settings={"metadata.log.max.record.bytes.between.snapshots": 2000})
    fill(kafka)
    delete_topic(kafka, create_topic(kafka, name="gone"))
    create_topic(kafka, configs={"max.message.bytes": 200}, name="narrow")
    delete_before(kafka, "plain", 51)
    with billing(kafka) as consumer:
        consumer.commit(offsets=[TopicPartition("plain", 1, 7, "note")], asynchronous=False)
    # The cleaner may still be at work, so what Kafka holds is read once it has been switched off.
    kafka.stop()
    kafka.settings |= {"log.cleaner.backoff.ms": 10**9, "log.cleaner.enable": False}
    kafka.start()
    for topic, index in PARTITIONS:
        end_offset(kafka, topic, index)
    expected = {each: (consume_all(kafka, *each), end_offset(kafka, *each)) for each in PARTITIONS}
    kafka.stop()
    source = kafka.node().data_dir
    assert list(source.glob("__cluster_metadata-0/*.checkpoint"))
    before = fingerprint(source)

    klamm = Cluster(KLAMM, settings={"log.cleaner.enable": False})
    try:
        config = klamm.node().write_settings()
        target = klamm.node().data_dir
        imported = klamm_log("import", source, "--data-dir", target, "--config", config)
        assert "Imported 4 topic(s) and 1 committed offset(s)." in imported.stdout
        assert fingerprint(source) == before
        klamm.start()
        found = {each: (consume_all(klamm, *each), end_offset(klamm, *each)) for each in PARTITIONS}
        assert found == expected
        with billing(klamm) as consumer:
            [committed] = consumer.committed([TopicPartition("plain", 1)], 60)
        assert (committed.offset, committed.metadata) == (7, "note")
        with Wire(klamm.node()) as wire:
            assert Topic.find(wire, "plain").list_offset(EARLIEST).offset == 51
            too_large = build_batch([Record(None, bytes(300))], now())
            assert (
                Topic.find(wire, "narrow").produce(too_large).error_code.name == "MESSAGE_TOO_LARGE"
            )
        with Producer({"bootstrap.servers": klamm.bootstrap, "enable.idempotence": True}) as new:
            new.produce("transactional", b"after the import")
            new.flush(60)
        assert consume_all(klamm, "transactional")[-1][::2][:2] == (8, b"after the import")
    finally:
        klamm.close()
