"""Each client's serializer writes each format, with a reference, and all read each other's records.

A driver takes the registry's URL and the folder of schemas, and reads a JSON list of jobs. It
prints a list with a record in Base64 for each job that has a value, and a value for each that has
a record. The records pass through topics on which the broker checks their schema ids.
"""

import base64
import functools
import json
from pathlib import Path

import pytest
from confluent_kafka import Producer
from harness import java, maven
from harness.cache import cached
from harness.install import install
from harness.processes import run
from klamm import LocalCluster
from matrix.installing import go_program, node_program

HERE = Path(__file__).parent
DRIVERS = HERE / "drivers"
#: The extension of its files, and the name by which a customer refers to an address.
FORMATS = {
    "AVRO": (".avsc", "shop.Address"),
    "PROTOBUF": (".proto", "address.proto"),
    "JSON": (".json", "urn:shop:address"),
}
FLINK = "1.20.0"
# With any registry, this client leaves out the message indexes that all others expect.
ONLY_ITS_OWN = ("kafkajs", "PROTOBUF")

pytestmark = pytest.mark.xdist_group("registry")


def with_python():
    requirement = "confluent-kafka[avro,json,protobuf]==2.16.2"
    directory = cached("pip", requirement, lambda into: install(into, requirement))
    return [directory / "venv" / "bin" / "python", DRIVERS / "with_confluent.py"]


def with_go(name):
    """Both are built alike, so that they share their downloads and what is compiled."""
    modules = (
        "github.com/confluentinc/confluent-kafka-go/v2@v2.15.0",
        "github.com/twmb/franz-go/pkg/sr@v1.9.0",
    )
    return go_program(DRIVERS / "go" / "exchange", DRIVERS / "go" / name, modules, cgo=True)


def with_java():
    flink = (
        maven.jar(f"org.apache.flink:{name}:{FLINK}")
        for name in ("flink-sql-avro-confluent-registry", "flink-core", "flink-core-api")
    )
    classpath = ":".join([java.with_logger("com.google.code.gson:gson:2.11.0"), *map(str, flink)])
    return java.program(DRIVERS / "FlinkAvro.java", classpath=classpath)


CLIENTS = {
    "python": with_python,
    "go": lambda: with_go("confluent"),
    "franz-go": lambda: with_go("franz"),
    "kafkajs": lambda: node_program(
        DRIVERS / "kafkajs.js", "@kafkajs/confluent-schema-registry@4.1.0"
    ),
    "java": with_java,
}


def formats_of(client):
    return ["AVRO"] if client == "java" else list(FORMATS)


def value_of(writer):
    return {"name": f"Zoe of {writer}", "home": {"street": "Mill Lane", "number": 7}}


def job(writer, kind, **fields):
    extension, reference = FORMATS[kind]
    topic = f"{writer}-{kind}"
    return {"type": kind, "topic": topic, "extension": extension, "reference": reference, **fields}


@pytest.fixture(scope="module")
def local():
    with LocalCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def drive(local):
    def drive(client, jobs):
        command = [*CLIENTS[client](), local.schema_registry_url, HERE / "schemas"]
        return json.loads(run(*command, input=json.dumps(jobs)).stdout)

    return drive


@pytest.fixture(scope="module")
def written(local, drive):
    """Gives a writer's records by format, as the broker has stored them."""
    producer = Producer(local.client_settings())

    @functools.cache
    def written(writer):
        jobs = [job(writer, kind, value=value_of(writer)) for kind in formats_of(writer)]
        for each, record in zip(jobs, drive(writer, jobs), strict=True):
            local.create_topic(each["topic"], configs={"confluent.value.schema.validation": True})
            producer.produce(each["topic"], base64.b64decode(record))
        assert producer.flush(60) == 0
        return {each["type"]: local.records(each["topic"])[0] for each in jobs}

    yield written
    producer.close()


@pytest.mark.timeout(900)  # The first may have to build its driver.
@pytest.mark.parametrize("writer", CLIENTS)
def test_the_broker_takes_and_decodes_what_a_serializer_writes(written, writer):
    for kind, record in written(writer).items():
        if (writer, kind) != ONLY_ITS_OWN:
            assert record.json() == value_of(writer)


@pytest.mark.parametrize("reader", CLIENTS)
def test_a_deserializer_reads_what_all_have_written(written, drive, reader):
    pairs = [
        (writer, kind)
        for writer in CLIENTS
        for kind in formats_of(writer)
        if kind in formats_of(reader) and (reader == writer or (writer, kind) != ONLY_ITS_OWN)
    ]
    jobs = [
        job(writer, kind, record=base64.b64encode(written(writer)[kind].value).decode())
        for writer, kind in pairs
    ]
    assert drive(reader, jobs) == [value_of(writer) for writer, _ in pairs]
