"""Three brokers on ZooKeeper whose every connection is SASL_SSL, with ACLs on."""

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from harness.admin import create_topic
from harness.brokers import KLAMM
from harness.names import LOOPBACK
from harness.wire import Wire
from kazoo.client import KazooClient
from klamm.protocol.acl import ResourceType
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest
from support import security
from support.security import PASSWORDS, acl


@pytest.mark.only(KLAMM)
def test_brokers_replicate_and_fail_over(start_cluster, files):
    # The harness sets the cluster up through its plaintext listener, which no broker uses.
    settings = (
        security.sasl_settings("SASL_SSL", "SCRAM-SHA-512")
        | security.showing("broker")
        | security.trusting()
        | security.ACLS_ON
        | {"super.users": "User:admin;User:ANONYMOUS", "inter.broker.listener.name": "SASL_SSL"}
    )
    cluster = start_cluster(3, settings, listeners={"SASL_SSL": "SASL_SSL"})
    with Wire(cluster.node()) as wire:
        acls = [acl("alice", "ALL", "*", kind) for kind in (ResourceType.TOPIC, ResourceType.GROUP)]
        wire.call(CREATE_ACLS, CreateAclsRequest(creations=acls))
    topic = create_topic(cluster, 1, {"min.insync.replicas": "2"}, replicas=3)
    alice = {
        "bootstrap.servers": ",".join(f"{LOOPBACK}:{n.ports['SASL_SSL']}" for n in cluster.nodes),
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(files / "ca.pem"),
        "sasl.mechanism": "PLAIN",
        "sasl.username": "alice",
        "sasl.password": PASSWORDS["alice"],
    }
    values = [bytes([number]) * 50_000 for number in range(100)]

    with Producer(alice | {"enable.idempotence": True}) as producer:
        leader = producer.list_topics(topic, timeout=60).topics[topic].partitions[0].leader
        for number, value in enumerate(values):
            producer.produce(topic, value)
            if number == 50:
                assert producer.flush(60) == 0
                cluster.node(leader).kill()
        assert producer.flush(60) == 0
    with Consumer(alice | {"group.id": "g", "enable.auto.commit": False}) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        assert [each.value() for each in consumer.consume(len(values), 60)] == values

    zookeeper = KazooClient(cluster.zookeeper.address)
    zookeeper.start(60)
    try:
        stored = everything_under(zookeeper, "/klamm") + everything_under(zookeeper, "/brokers")
    finally:
        zookeeper.stop()
        zookeeper.close()
    assert b"User:alice" in stored
    for text in (stored.decode("latin-1"), *(node.log() for node in cluster.nodes)):
        assert "s3cret" not in text
        assert "PRIVATE KEY" not in text


def everything_under(zookeeper, path):
    below = (everything_under(zookeeper, f"{path}/{name}") for name in zookeeper.get_children(path))
    return (zookeeper.get(path)[0] or b"") + b"".join(below)
