"""Kafka 1.1's Scala clients, whose groups live in ZooKeeper. Kafka 2.8 is their reference."""

import contextlib
import json
import re
import sys
from urllib.request import ProxyHandler, build_opener

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from harness import java
from harness.admin import create_topic, partitions_of
from harness.brokers import KLAMM, Cluster
from harness.names import LOOPBACK, free_port
from harness.processes import Process, run
from harness.requests import Topic, batch
from harness.waiting import wait_until
from harness.wire import Wire
from harness.zookeeper import ZooKeeper
from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import offset_commit, offset_fetch
from klamm.protocol.records import iter_batches

# Its own ZooKeeper client cannot resolve addresses on Java 17.
ARTIFACTS = ("org.apache.kafka:kafka_2.12:1.1.1", "org.apache.zookeeper:zookeeper:3.6.4")
CODECS = ("none", "gzip", "snappy", "lz4")


@pytest.fixture(scope="module")
def old(kind):
    """One broker on ZooKeeper."""
    cluster = Cluster(kind, release=None if kind == KLAMM else "2.8")
    cluster.zookeeper = cluster.zookeeper or ZooKeeper(cluster.directory / "zookeeper")
    cluster.node().env["KLAMM_HTTP_PORT"] = str(free_port())
    with cluster:
        yield cluster


@pytest.fixture
def wire(old):
    with Wire(old.node()) as connection:
        yield connection


@pytest.fixture
def znodes(old):
    client = KazooClient(old.zookeeper.address)
    client.start(60)
    yield client
    client.stop()
    client.close()


def scala(main_class: str) -> list[str]:
    return java.java(f"kafka.{main_class}", java.with_logger(*ARTIFACTS), log_level="error")


def consumer(old, topic: str, group: str, *options: str) -> Process:
    settings = (
        "auto.commit.interval.ms=100",
        "rebalance.backoff.ms=200",
        "rebalance.max.retries=100",
    )
    return Process(
        *scala("tools.ConsoleConsumer"),
        *("--zookeeper", old.zookeeper.address, "--topic", topic, "--group", group),
        *(f"--consumer-property={each}" for each in settings),
        *options,
    )


def klamm_groups(old, *arguments: str):
    return run(
        sys.executable, "-m", "klamm", "groups", *arguments, "-b", old.bootstrap, check=False
    )


def console_page(old, group: str) -> str:
    url = f"http://{LOOPBACK}:{old.node().env['KLAMM_HTTP_PORT']}/group?id={group}"
    with contextlib.suppress(OSError), build_opener(ProxyHandler({})).open(url, timeout=60) as page:
        return page.read().decode()
    return ""


def read_by(*consumers: Process) -> list[str]:
    return sorted(v for each in consumers for v in re.findall(r"(?m)^(v-.*)\n", each.output()))


def test_two_consumers_share_partitions_and_resume(old, wire, znodes, group):
    topic = Topic.create(wire, partitions=4)

    def write(turn: int) -> list[str]:
        sent = [f"v-{turn}-{index}" for index in range(4)]
        for index, value in enumerate(sent):
            topic.append(batch(value.encode()), 7, partition=index)
        return sent

    def held(kind: str) -> list[bytes]:
        paths = [f"/consumers/{group}/{kind}/{topic.name}/{index}" for index in range(4)]
        with contextlib.suppress(NoNodeError):
            return [znodes.get(path)[0] for path in paths]
        return []

    for index in range(4):  # Or they would start at the end, whenever that is.
        znodes.create(f"/consumers/{group}/offsets/{topic.name}/{index}", b"0", makepath=True)
    with consumer(old, topic.name, group) as first, consumer(old, topic.name, group) as second:
        first.wait_until(lambda: len(set(held("owners"))) == 2, "both to own partitions")
        sent = write(1)
        first.wait_until(lambda: read_by(first, second) == sent, "the records")
        assert len(read_by(first)) == len(read_by(second)) == 2
        wait_until(lambda: held("offsets") == [b"1"] * 4, "the offsets")
        if old.is_klamm:
            described = json.loads(klamm_groups(old, "describe", group, "--json").stdout)
            assert [len(each["partitions"][topic.name]) for each in described["members"]] == [2, 2]
        first.stop(), second.stop()

    sent = write(2)
    tool = (*scala("admin.ConsumerGroupCommand"), "--zookeeper", old.zookeeper.address)
    shown = run(*tool, "--describe", "--group", group).stdout
    rows = re.findall(rf"{topic.name} +(\d) +1 +2 +1 ", shown)  # offset, end and lag
    assert sorted(rows) == list("0123"), shown
    if old.is_klamm:
        assert re.search(rf"{group} +zookeeper +Empty", klamm_groups(old, "list").stdout)
        assert "zookeeper group, Empty, lag 4" in klamm_groups(old, "describe", group).stdout
        wait_until(lambda: "zookeeper" in (page := console_page(old, group)) and topic.name in page)
        for change in (("delete", group), ("reset", group, "--to=end", f"--topic={topic.name}")):
            assert "keeps its offsets in ZooKeeper" in klamm_groups(old, *change).stderr
    with consumer(old, topic.name, group, "--max-messages=4") as third:
        assert third.wait() == 0
        assert read_by(third) == sent


@pytest.mark.only("klamm")
def test_a_consumer_reads_on_after_its_partitions_leader_dies(cluster, group):
    topic, sent = create_topic(cluster, 3), []
    with (
        consumer(cluster, topic, group, "--from-beginning") as reader,
        Producer({"bootstrap.servers": cluster.bootstrap, "log_level": 0}) as producer,
    ):
        for turn in range(2):
            if turn:
                cluster.node(partitions_of(cluster, topic)[0].leader).kill()
            for index in range(3):
                sent.append(f"v-{turn}-{index}")
                producer.produce(topic, sent[-1], partition=index)
            assert producer.flush(60) == 0
            reader.wait_until(lambda: sorted(set(read_by(reader))) == sent, "the records")


def test_old_and_new_clients_read_each_other_in_every_codec(old, wire, group, tmp_path):
    topic = Topic.create(wire)
    values = {who: [f"v-{who}-{n}{'x' * 200}" for n in range(20)] for who in ("new", "old")}
    with contextlib.ExitStack() as stack:
        writers = []
        for codec in CODECS:
            producer = Producer({"bootstrap.servers": old.bootstrap, "compression.type": codec})
            for value in values["new"]:
                producer.produce(topic.name, value + codec, headers={"dropped": "yes"})
            assert producer.flush(60) == 0
            (tmp_path / codec).write_text("".join(f"{v}{codec}\n" for v in values["old"]))
            command = (
                *("sh", "-c", 'exec "$@" < "$0"', tmp_path / codec),
                *(*scala("tools.ConsoleProducer"), "--old-producer", "--topic", topic.name),
                *("--broker-list", old.bootstrap, "--request-required-acks=1"),
                *(() if codec == "none" else ("--compression-codec", codec)),
            )
            writers.append(stack.enter_context(Process(*command)))
        assert [each.wait() for each in writers] == [0] * len(CODECS)
    sent = sorted(value + codec for each in values.values() for value in each for codec in CODECS)
    assert topic.end() == len(sent)
    stored = iter_batches(topic.fetch(0, 11).records)
    assert {header.codec for header, _ in stored} == {0, 1, 2, 3}

    with consumer(
        old, topic.name, group, "--from-beginning", f"--max-messages={len(sent)}"
    ) as reader:
        assert reader.wait() == 0
        assert read_by(reader) == sent
    with contextlib.closing(Consumer({"bootstrap.servers": old.bootstrap, "group.id": "-"})) as new:
        new.assign([TopicPartition(topic.name, 0, 0)])
        assert sorted(each.value().decode() for each in new.consume(len(sent), 60)) == sent


def test_version_0_keeps_offsets_in_zookeeper(old, wire, znodes, group):
    name = Topic.create(wire, partitions=2).name

    def commit(group: str, offsets: dict[int, int], note: str = "") -> list[ErrorCode]:
        partitions = [
            offset_commit.OffsetCommitRequestPartition(
                partition_index=index, committed_offset=offset, committed_metadata=note
            )
            for index, offset in offsets.items()
        ]
        topics = [offset_commit.OffsetCommitRequestTopic(name=name, partitions=partitions)]
        request = offset_commit.OffsetCommitRequest(group_id=group, topics=topics)
        [topic] = wire.call(offset_commit.OFFSET_COMMIT, request, 0).topics
        return [p.error_code for p in sorted(topic.partitions, key=lambda p: p.partition_index)]

    def fetch() -> dict[int, tuple[int, ErrorCode]]:
        topics = [offset_fetch.OffsetFetchRequestTopic(name=name, partition_indexes=[0, 1, 2])]
        request = offset_fetch.OffsetFetchRequest(group_id=group, topics=topics)
        [topic] = wire.call(offset_fetch.OFFSET_FETCH, request, 0).topics
        return {p.partition_index: (p.committed_offset, p.error_code) for p in topic.partitions}

    unknown = ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert fetch() == dict.fromkeys(range(3), (-1, unknown))
    for offset in (5, 7):
        assert commit(group, {0: offset, 2: 1}) == [ErrorCode.NONE, unknown]
    assert commit(group, {0: 9}, "x" * 5000) == [ErrorCode.OFFSET_METADATA_TOO_LARGE]
    assert znodes.get(f"/consumers/{group}/offsets/{name}/0")[0] == b"7"
    znodes.create(f"/consumers/{group}/offsets/{name}/1", b"3")
    assert fetch() == {0: (7, ErrorCode.NONE), 1: (3, ErrorCode.NONE), 2: (-1, unknown)}
    if old.is_klamm:  # Kafka throws, or writes in another group's place.
        for odd in ("", "..", f"{group}/offsets", "\0"):
            assert commit(odd, {0: 1}) == [ErrorCode.INVALID_GROUP_ID]
