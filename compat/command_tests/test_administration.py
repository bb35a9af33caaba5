"""The commands for users, ACLs, quotas, settings and transactions, on Klamm and on Apache Kafka.

Kafka's brokers learn of a change a moment after they acknowledge it, hence the waits.
"""

import pytest
from confluent_kafka import KafkaException, Producer
from harness.admin import create_topic
from harness.brokers import KLAMM
from harness.commands import Commands
from harness.members.shares import ShareMember, configure_group
from harness.names import LOOPBACK, unique
from harness.requests import Topic, now
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.messages import produce
from klamm.protocol.records import Record, build_batch
from support.leftovers import closing_producer


def test_a_user_logs_in_and_may_do_what_its_acls_allow(managed):
    klamm, user, topic = Commands(managed.bootstrap), unique("ann"), create_topic(managed)
    ann = Commands(f"{LOOPBACK}:{managed.node().ports['SCRAM']}")
    login = (
        "-X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=SCRAM-SHA-512 "
        f"-X sasl.username={user} -X sasl.password=pä55"
    )
    klamm.run(f"users set {user} --iterations 5000", input="pä55\n")
    listed = {"name": user, "iterations": {"SCRAM-SHA-256": 5000, "SCRAM-SHA-512": 5000}}
    wait_until(lambda: listed in klamm.reported("users list"))
    wait_until(lambda: "TOPIC_AUTHORIZATION_FAILED" in ann.refusal(f"produce {topic} {login}", "a"))

    rule = f"--allow {user} --producer --topic {topic[:-1]} --prefixed"
    added = klamm.reported(f"acls add {rule}")
    assert {each["operation"] for each in added} == {"write", "describe", "create"}
    wait_until(lambda: len(klamm.reported(f"acls list --topic {topic}")) == 3)
    ann.run(f"produce {topic} {login}", "allowed")
    assert "AUTHORIZATION_FAILED" in ann.refusal(f"consume {topic} {login}")
    assert "CLUSTER_AUTHORIZATION_FAILED" in ann.refusal(f"acls list {login}")

    assert klamm.reported(f"acls remove {rule}") == added
    wait_until(lambda: klamm.reported(f"acls list --user {user}") == [])
    klamm.run(f"users delete {user}")
    wait_until(lambda: "Authentication failed" in ann.refusal(f"topics list {login}"))


def test_quotas_are_set_and_unset(broker):
    klamm, user = Commands(broker.bootstrap), unique("ann")
    who, entity = f"--user {user} --default-client-id", {"user": user, "client-id": None}

    def limits():
        return [it["limits"] for it in klamm.reported("quotas list") if it["entity"] == entity]

    klamm.run(f"quotas set {who} producer_byte_rate=1048576 request_percentage=12.5")
    wait_until(lambda: limits() == [{"producer_byte_rate": 1048576, "request_percentage": 12.5}])
    assert "INVALID_REQUEST" in klamm.refusal(f"quotas set {who} producer_rate=1")
    klamm.run(f"quotas unset {who} producer_byte_rate request_percentage")
    wait_until(lambda: limits() == [])


@pytest.mark.parametrize(
    ("owner", "key", "value", "source"),
    [
        ("--topic {topic}", "retention.ms", "123456", "topic"),
        ("--group {group}", "consumer.session.timeout.ms", "50000", "group"),
        ("--broker 2", "log.cleaner.backoff.ms", "15001", "broker"),
        ("--all-brokers", "log.cleaner.backoff.ms", "15002", "all brokers"),
    ],
)
def test_a_setting_is_set_and_unset(cluster, group, owner, key, value, source):
    klamm = Commands(cluster.bootstrap)
    owner = owner.format(topic=create_topic(cluster), group=group)

    def own():
        found = klamm.reported(f"configs describe {owner}")
        return [(each["value"], each["source"]) for each in found if each["name"] == key]

    klamm.run(f"configs set {owner} {key}={value}")
    wait_until(lambda: own() == [(value, source)])
    assert "INVALID_" in klamm.refusal(f"configs set {owner} {key}=soon")
    klamm.run(f"configs unset {owner} {key}")
    wait_until(lambda: own() == [])


def test_a_topic_is_truncated_on_each_leader_unless_it_is_compacted(cluster):
    klamm, topic = Commands(cluster.bootstrap), create_topic(cluster, partitions=3)
    for index in range(3):
        klamm.run(f"produce {topic} -p {index}", "old\nold\nnew\n")
    cuts = klamm.reported(f"topics truncate {topic} --before -1")
    assert [each["new_start_offset"] for each in cuts] == [2, 2, 2]
    assert klamm.run(f"consume {topic}").stdout == "new\n" * 3

    compacted = create_topic(cluster, configs={"cleanup.policy": "compact"})
    klamm.run(f"produce {compacted} -k key", "kept\n")
    assert "cleanup.policy" in klamm.refusal(f"topics truncate {compacted}")


def test_an_open_transaction_is_found_and_aborted(broker, topic):
    klamm, name = Commands(broker.bootstrap), unique("writer")
    producer = Producer({"bootstrap.servers": broker.bootstrap, "transactional.id": name})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, "open")
    producer.flush(60)
    klamm.run(f"produce {topic}", "later\n")

    assert name in [it["transactional_id"] for it in klamm.reported("transactions list --open")]
    detail = klamm.reported(f"transactions describe {name}")
    assert (detail["state"], detail["partitions"]) == ("Ongoing", {topic: [0]})
    assert "does not hang" in klamm.refusal(f"transactions abort -t {topic} -p 0 --offset 0")

    klamm.run(f"transactions abort {name}")
    wait_until(lambda: klamm.run(f"consume {topic}").stdout == "later\n")
    with closing_producer(producer), pytest.raises(KafkaException):
        producer.commit_transaction(60)


def test_a_hanging_transaction_is_found_and_aborted(managed):
    klamm, topic = Commands(managed.bootstrap), create_topic(managed)
    klamm.run(f"produce {topic}", "earlier\n")
    stray = {"producer_id": 987654, "producer_epoch": 0, "base_sequence": 0}
    batch = build_batch([Record(None, b"hanging")], now(), transactional=True, **stray)
    data = [produce.PartitionProduceData(index=0, records=batch)]
    request = produce.ProduceRequest(
        transactional_id="forgotten",
        acks=-1,
        timeout_ms=30_000,
        topic_data=[produce.TopicProduceData(name=topic, partition_data=data)],
    )
    with Wire(managed.node()) as wire:
        [result] = wire.call(produce.PRODUCE, request, 9).responses[0].partition_responses
    assert not result.error_code
    klamm.run(f"produce {topic}", "later\n")
    assert klamm.run(f"consume {topic}").stdout == "earlier\n"

    producers = klamm.reported(f"transactions producers {topic}")
    assert [(it["producer_id"], it["open_from"]) for it in producers if it["open_from"]] == [
        (987654, 1)
    ]
    klamm.run(f"transactions abort --topic {topic} --partition 0 --offset 1")
    wait_until(lambda: klamm.run(f"consume {topic}").stdout == "earlier\nlater\n")


def test_a_share_group_is_reset_once_it_is_empty(broker, wire, group):
    klamm, topic = Commands(broker.bootstrap), Topic.create(wire)
    klamm.run(f"produce {topic.name}", "a\nb\nc\n")
    configure_group(wire, group, {"share.auto.offset.reset": "earliest"})
    member = ShareMember(wire, group, topic).join()
    reset = f"groups reset {group} --topic {topic.name} --to 2"
    assert "Stop its consumers" in klamm.refusal(reset)

    member.leave()
    klamm.run(reset)
    [progress] = klamm.reported(f"groups describe {group}")["offsets"]
    assert (progress["committed_offset"], progress["lag"]) == (2, 1)


@pytest.mark.only(KLAMM)
def test_old_scripts_find_the_brokers_through_zookeeper(cluster):
    address, topic = cluster.node().own_settings()["zookeeper.connect"], unique("topic")
    Commands(address, "-z").run("script cub kafka-ready 3 20")
    Commands("20", address).run("script cub zk-ready")
    old = Commands(address, "--zookeeper")
    old.run(f"script kafka-topics --create --topic {topic} --partitions 1 --replication-factor 3")
    assert topic in old.run("script kafka-topics --list").stdout.split()
    acls = Commands(f"zookeeper.connect={address}", "--authorizer-properties")
    assert "SECURITY_DISABLED" in acls.refusal("script kafka-acls --list")
