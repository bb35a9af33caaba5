"""klamm's client commands, on Klamm and on Apache Kafka."""

import json
import sys

import pytest
from confluent_kafka import Consumer, Producer
from harness.admin import create_topic
from harness.names import unique
from harness.processes import Process, run
from harness.requests import now
from harness.waiting import wait_until
from kafka.partitioner.default import murmur2


def command(cluster, *arguments):
    return [sys.executable, "-m", "klamm", *arguments, "-b", cluster.bootstrap]


def klamm(cluster, *arguments, **options):
    return run(*command(cluster, *arguments), **options)


def reported(cluster, *arguments):
    return json.loads(klamm(cluster, *arguments, "--json").stdout)


def consumed(cluster, topic, *arguments):
    lines = klamm(cluster, "consume", topic, "--json", *arguments).stdout.splitlines()
    return [json.loads(line) for line in lines]


def refusal(cluster, *arguments, **options):
    result = klamm(cluster, *arguments, check=False, **options)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    return line


def test_a_topic_is_created_altered_and_deleted(broker):
    name = unique("topic")
    klamm(broker, "topics", "create", name, "-p", "2", "-c", "retention.ms=-1", "-c", "flush.ms=5")
    assert {"name": name, "partitions": 2, "replicas": 1} in reported(broker, "topics", "list")
    assert "already exists" in refusal(broker, "topics", "create", name)

    klamm(
        broker, "topics", "alter", name, "-p", "3", "-c", "segment.ms=99999", "--unset", "flush.ms"
    )

    def is_altered():
        detail = reported(broker, "topics", "describe", name)
        configs = {"retention.ms": "-1", "segment.ms": "99999"}
        return (len(detail["partitions"]), detail["configs"]) == (3, configs)

    wait_until(is_altered, "the changes to show")
    assert f"Did you mean {name!r}?" in refusal(broker, "topics", "delete", name, name + "x")
    klamm(broker, "topics", "delete", name)
    wait_until(lambda: name not in klamm(broker, "topics", "list").stdout, "the topic to go")


def test_records_cross_three_brokers_whole_and_keys_land_as_in_java(cluster):
    topic = create_topic(cluster, partitions=3)
    started = now()
    records = [
        {
            "timestamp": started + number,
            "key": f"key-{number}",
            "value": [None, "", "text\nwith é", {"base64": "/wA="}][number % 4],
            "headers": [["same", "1"], ["same", None]],
        }
        for number in range(40)
    ]
    lines = "".join(json.dumps(record) + "\n" for record in records)
    klamm(cluster, "produce", topic, "--json", "-z", "zstd", input=lines)

    found = sorted(consumed(cluster, topic), key=lambda record: record["timestamp"])
    assert [{name: each[name] for name in records[0]} for each in found] == records
    for each in found:
        assert each["partition"] == (murmur2(each["key"].encode()) & 0x7FFFFFFF) % 3
    assert len(reported(cluster, "cluster", "describe")["brokers"]) == 3


def test_following_prints_what_comes_later(broker, topic):
    klamm(broker, "produce", topic, input="early\n")
    with Process(*command(broker, "consume", topic, "--follow", "--count", "2")) as follower:
        follower.wait_for_output("early")
        klamm(broker, "produce", topic, input="late\n")
        assert follower.wait() == 0
        assert follower.output() == "early\nlate\n"


def test_aborted_and_open_transactions_are_left_out_and_named(broker, topic):
    settings = {"bootstrap.servers": broker.bootstrap, "transactional.id": unique("writer")}
    producer = Producer(settings)
    producer.init_transactions(60)
    for value, end in (("aborted", "abort"), ("committed", "commit"), ("open", None)):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush(60)
        if end:
            getattr(producer, f"{end}_transaction")(60)

    result = klamm(broker, "consume", topic)
    assert result.stdout == "committed\n"
    assert f"An open transaction holds back {topic}-0 from offset 4" in result.stderr
    assert klamm(broker, "consume", topic, "--uncommitted").stdout == "aborted\ncommitted\nopen\n"
    producer.abort_transaction(60)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_shows_its_lag_and_is_reset_only_when_empty(broker, topic, group, protocol):
    klamm(broker, "produce", topic, input="a\nb\nc\n")
    settings = {"group.id": group, "group.protocol": protocol, "client.id": "reader"}
    settings |= {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
    with Consumer(settings | {"bootstrap.servers": broker.bootstrap}) as consumer:
        consumer.subscribe([topic])
        consumer.commit(consumer.poll(60), asynchronous=False)

        detail = reported(broker, "groups", "describe", group)
        assert detail["type"] == protocol
        assert [each["partitions"] for each in detail["members"]] == [{topic: [0]}]
        [progress] = detail["offsets"]
        assert (progress["committed_offset"], progress["lag"]) == (1, 2)
        assert progress["client_id"] == "reader"
        assert "Stop its consumers" in refusal(broker, "groups", "reset", group, "--to", "end")

    [move] = reported(broker, "groups", "reset", group, "--to", "-1")
    assert (move["old_offset"], move["new_offset"]) == (1, 2)
    assert reported(broker, "groups", "describe", group)["offsets"][0]["lag"] == 1
    klamm(broker, "groups", "delete", group)
    assert "There is no group" in refusal(broker, "groups", "describe", group)
