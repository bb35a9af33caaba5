"""MirrorMaker 2, with the settings in docs/migrating.md, moves data into Klamm and out again."""

import re
from pathlib import Path

import javaproperties
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from harness.admin import admin_client, create_topic, delete_topic, partitions_of
from harness.brokers import KAFKA, KLAMM, Cluster
from harness.contents import commit_offsets, group_offsets
from harness.names import unique
from harness.reading import consume_all

MANUAL = Path(__file__).parents[2] / "docs" / "migrating.md"
PARTITIONS = 2


def documented_settings():
    (block,) = re.findall(r"```properties\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return javaproperties.loads(block)


def write(cluster, topic, label):
    """Markers and aborted records take up offsets, so the offsets of a copy are different."""
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "transactional.id": topic})
    producer.init_transactions(60)
    for end in (producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        for number in range(40):
            value = f"{label}-{number}" if number % 10 else None
            headers = [("written-on", label)]
            producer.produce(topic, value, str(number), number % PARTITIONS, headers=headers)
        producer.flush(60)
        end(60)


def records(cluster, topic):
    """Each partition's, without their offsets."""
    return [
        [record[1:] for record in consume_all(cluster, topic, partition.id)]
        for partition in partitions_of(cluster, topic)
    ]


def positions(cluster, topic, count):
    """The offsets of a group that has read this many records of each partition."""
    return {
        (topic, index): consume_all(cluster, topic, index)[count - 1][0] + 1
        for index in range(PARTITIONS)
    }


def topic_names(cluster):
    with admin_client(cluster) as admin:
        return set(admin.list_topics(timeout=60).topics)


def own_configs(cluster, topic):
    resource = ConfigResource("topic", topic)
    with admin_client(cluster) as admin:
        entries = admin.describe_configs([resource])[resource].result()
    return {name: entry.value for name, entry in entries.items() if entry.source == 1}


def set_config(cluster, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    with admin_client(cluster) as admin:
        admin.incremental_alter_configs([resource])[resource].result()


def move(start_connect, source, target, topic, count):
    """Mirrors a topic with `count` records in each partition, and two groups that read it."""
    finished, halfway = unique(f"{topic}-finished"), unique(f"{topic}-halfway")
    source_records = records(source, topic)
    assert [len(each) for each in source_records] == [count] * PARTITIONS
    commit_offsets(source, finished, positions(source, topic, count))
    commit_offsets(source, halfway, positions(source, topic, count // 2))
    settings = documented_settings() | {
        "source.bootstrap.servers": source.bootstrap,
        "target.bootstrap.servers": target.bootstrap,
        "topics": topic,
        "groups": f"{finished},{halfway}",
    }
    topics_before = topic_names(source)
    with start_connect("mirror.MirrorMaker", settings) as mirror:

        def wait_for(condition, what):
            mirror.wait_until(condition, what, timeout=180, interval=0.3)

        wait_for(lambda: records(target, topic) == source_records, "the records")
        assert own_configs(target, topic) == own_configs(source, topic)

        retention = str(count * 86_400_000)
        set_config(source, topic, "retention.ms", retention)
        wait_for(lambda: own_configs(target, topic)["retention.ms"] == retention, "the new config")

        ends = positions(target, topic, count)
        assert ends != group_offsets(source, finished)
        wait_for(lambda: group_offsets(target, finished) == ends, "the finished group")

        # An old offset is translated to an earlier one, or not at all: in a burst MirrorMaker
        # notes only some pairs of offsets, and only the very first is sure to be among them.
        wait_for(lambda: group_offsets(target, halfway), "the halfway group")
        limits = positions(target, topic, count // 2)
        for partition, offset in group_offsets(target, halfway).items():
            assert offset <= limits[partition]
    assert topic_names(source) <= topics_before


@pytest.mark.only(KAFKA)
@pytest.mark.timeout(900)
def test_a_topic_and_its_groups_move_to_klamm_and_back(broker, start_connect):
    configs = {"retention.ms": 86_400_000, "compression.type": "zstd", "max.message.bytes": 500_000}
    topic = create_topic(broker, PARTITIONS, configs)
    with Cluster(KLAMM) as klamm:
        write(broker, topic, "kafka")
        move(start_connect, broker, klamm, topic, 20)

        delete_topic(broker, topic)
        write(klamm, topic, "klamm")
        move(start_connect, klamm, broker, topic, 40)
    assert own_configs(broker, topic).keys() == configs.keys()
