"""Seeds on Apache Kafka, from there to Klamm, and on a cluster of separate brokers."""

import json
import sys
import tomllib

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from harness.brokers import KAFKA, KLAMM, Cluster
from harness.processes import run
from harness.waiting import wait_until
from klamm import LocalCluster

AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}
FILES = {
    "seed.toml": """
        settings = { message.max.bytes = 2000000 }
        topics.prices = { partitions = 3, config.cleanup.policy = "compact" }
        topics.orders = { partitions = 2, records = "orders.jsonl", subject = "orders-value" }
        schemas.orders-value = { file = "order.proto", references = { "money.proto" = "money" } }
        schemas.money = { file = "money.proto", id = 70, compatibility = "FULL" }
        groups.billing.offsets.orders = { 0 = 1, 1 = 2 }
        users.alice = { password = "secret", mechanisms = ["SCRAM-SHA-512"], iterations = 8192 }
        acls = [
            { allow = "alice", topics = "ord", prefixed = true, consumer = true, groups = "b" },
            { deny = "*", cluster = true, operations = "alter", hosts = "127.0.0.2" },
        ]
        quotas = [{ user = "<default>", client_id = "a", limits.consumer_byte_rate = 5000000 }]
        [groups.workers]
        type = "share"
        config.share.auto.offset.reset = "earliest"
        offsets.orders = "end"
    """,
    "money.proto": 'syntax = "proto3"; message Money { int32 cents = 1; }',
    "order.proto": 'syntax = "proto3"; import "money.proto"; message Order { Money total = 1; }',
    "orders.jsonl": "".join(f'{{"value": {{"total": {{"cents": {n}}}}}}}\n' for n in range(1, 7)),
}


@pytest.fixture
def seed(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "seed.toml"


def klamm(servers, *arguments):
    return run(sys.executable, "-m", "klamm", *arguments, "-b", servers).stdout


def exported(servers, registry, folder):
    folder.mkdir()
    klamm(servers, "seed", "export", folder / "copy.toml", "-r", "*=20", "--registry", registry)
    return {path.name: path.read_text() for path in folder.rglob("*.*")}


@pytest.mark.only(KAFKA)
def test_a_seed_from_kafka_exports_the_same_from_klamm(start_cluster, seed, tmp_path):
    kafka = start_cluster(settings=AUTHORIZER).bootstrap
    with LocalCluster() as beside:  # Kafka has no registry of its own.
        apply = "seed", "apply", seed, "--registry", beside.schema_registry_url
        planned = klamm(kafka, *apply, "--dry-run").splitlines()
        assert klamm(kafka, *apply).splitlines() == planned[:-1]
        wait_until(lambda: "nothing to change" in klamm(kafka, *apply, "--dry-run"))

        settings = {"bootstrap.servers": kafka}
        with Producer(settings | {"transactional.id": "t", "compression.type": "lz4"}) as producer:
            producer.init_transactions()
            for turn, end in enumerate([producer.commit_transaction, producer.abort_transaction]):
                producer.begin_transaction()
                for n in range(30):
                    headers = [("n", bytes([200 + n])), ("none", None)]
                    producer.produce(
                        "prices", (n % 7 and bytes([turn, n])) or None, f"k{n}", headers=headers
                    )
                producer.flush()
                end()
        with Consumer(settings | {"group.id": "menu"}) as consumer:
            consumer.commit(offsets=[TopicPartition("prices", 0, 8)], asynchronous=False)
        first = exported(kafka, beside.schema_registry_url, tmp_path / "first")

    document = tomllib.loads(first["copy.toml"])
    assert set(document) == {"settings", "topics", "schemas", "groups", "users", "acls", "quotas"}
    assert set(document["groups"]) == {"billing", "menu", "workers"}
    assert [first[f"topic-{name}.jsonl"].count("\n") for name in ("orders", "prices")] == [6, 20]
    copy = tmp_path / "first/copy.toml"
    with LocalCluster(settings=AUTHORIZER) as applied:
        servers, registry = applied.bootstrap_servers, applied.schema_registry_url
        klamm(servers, "seed", "apply", copy, "--registry", registry)
        assert exported(servers, registry, tmp_path / "applied") == first
    with LocalCluster(settings=AUTHORIZER, seed=copy) as started:
        servers, registry = started.bootstrap_servers, started.schema_registry_url
        assert exported(servers, registry, tmp_path / "started") == first
        assert sorted(it.json()["total"]["cents"] for it in started.records("orders")) == [
            *range(1, 7)
        ]


@pytest.mark.only(KLAMM)
def test_every_broker_of_a_cluster_may_have_the_seed(kind, seed):
    cluster = Cluster(kind, nodes=3, settings=AUTHORIZER | {"default.replication.factor": 3})
    for node in cluster.nodes:
        node.command = lambda usual=node.command: [*usual(), "--seed", seed]
    with cluster:
        wait_until(lambda: json.loads(klamm(cluster.bootstrap, "acls", "list", "--json")))
        assert klamm(cluster.bootstrap, "consume", "orders", "--json").count("\n") == 6
        assert "lag 3" in klamm(cluster.bootstrap, "groups", "describe", "billing")
        assert not [
            line for node in cluster.nodes for line in node.log().splitlines() if "ERROR" in line
        ]
