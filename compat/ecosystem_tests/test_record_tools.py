"""Kafka's own tools that write, read, count and delete records."""

import json

import pytest
from harness.admin import create_topic, delete_topic
from harness.contents import committed_values, group_offsets
from harness.java import tool
from harness.processes import run
from harness.requests import batch


@pytest.fixture
def lines_of(broker):
    def call(name, *arguments, **options):
        command = (*tool(name), "--bootstrap-server", broker.bootstrap, *arguments)
        return run(*command, **options).stdout.splitlines()

    return call


def repeated(option, *values):
    return [word for value in values for word in (option, value)]


def test_console_producer_and_consumer(broker, lines_of, topic, group):
    lines = ["trace:1\tfirst\tone", "trace:2,hop:a\tsecond\tnull", "trace:3\tnull\tthree"]
    parsing = repeated(
        "--reader-property", "parse.key=true", "parse.headers=true", "null.marker=null"
    )
    lines_of("console-producer", "--topic", topic, *parsing, input="\n".join(lines))

    printing = repeated("--formatter-property", "print.key=true", "print.headers=true")
    reading = ("--topic", topic, "--group", group, "--from-beginning", "--max-messages", 2)
    assert lines_of("console-consumer", *reading, *printing) == lines[:2]
    assert group_offsets(broker, group) == {(topic, 0): 2}


def test_delete_records_and_get_offsets(broker, lines_of, log, tmp_path):
    for number in range(5):
        log.append(batch(b"%d" % number))
    plan = tmp_path / "offsets.json"
    plan.write_text(json.dumps({"partitions": [{"topic": log.name, "partition": 0, "offset": 3}]}))

    deleted = lines_of("delete-records", "--offset-json-file", plan)
    assert deleted[-1].split() == ["partition:", f"{log.name}-0", "low_watermark:", "3"]
    assert committed_values(broker, log.name) == ["3", "4"]
    assert lines_of("get-offsets", "--topic", log.name) == [f"{log.name}:0:5"]
    assert lines_of("get-offsets", "--topic", log.name, "--time", "earliest") == [f"{log.name}:0:3"]


def test_verifiable_producer_and_consumer(broker, lines_of, group):
    topic = create_topic(broker, partitions=3)

    def events(name, *arguments):
        lines = lines_of(name, "--topic", topic, "--max-messages", 200, *arguments)
        return [json.loads(line) for line in lines]

    def records(events, name):
        named = (each for each in events if each["name"] == name)
        return sorted((int(each["value"]), each["partition"], each["offset"]) for each in named)

    sent = records(events("verifiable-producer", "--repeating-keys", 20), "producer_send_success")
    assert [value for value, _, _ in sent] == list(range(200))
    ends = {(topic, partition): offset + 1 for _, partition, offset in sent}

    for protocol in ("classic", "consumer"):
        name = f"{group}-{protocol}"
        options = ("--group-id", name, "--group-protocol", protocol, "--verbose")
        assert records(events("verifiable-consumer", *options), "record_data") == sent
        assert group_offsets(broker, name) == ends


def test_client_compatibility_test(broker, lines_of, topic):
    features = (
        "offsets-for-times",
        "cluster-id",
        "create-topics",
        "describe-acls",
        "describe-configs",
        "idempotent-producer",
    )
    options = [f"--{feature}-supported=true" for feature in features]
    options += ["--expect-record-too-large-exception=false", "--num-cluster-nodes=1"]
    shown = lines_of("ClientCompatibilityTest", "--topic", topic, *options)
    delete_topic(broker, "newtopic")  # which it has made
    assert shown[-1] == "SUCCESS."
