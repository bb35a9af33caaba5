"""Reading from followers (KIP-392)."""

import contextlib
import json

from confluent_kafka import Consumer, TopicPartition
from harness.admin import create_topic
from harness.brokers import Cluster
from harness.requests import LATEST, Topic, batch, each_version, values
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import list_offsets, offset_for_leader_epoch
from klamm.protocol.messages.fetch import FETCH

SELECTOR = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}
DEBUGGING = -2


def latest_for_debugging(topic):
    wanted = list_offsets.ListOffsetsPartition(timestamp=LATEST)
    topics = [list_offsets.ListOffsetsTopic(name=topic.name, partitions=[wanted])]
    request = list_offsets.ListOffsetsRequest(replica_id=DEBUGGING, topics=topics)
    return topic.wire.call(list_offsets.LIST_OFFSETS, request).topics[0].partitions[0]


def end_of_epoch_for_debugging(topic):
    api = offset_for_leader_epoch
    wanted = api.OffsetForLeaderPartition(leader_epoch=0)
    topics = [api.OffsetForLeaderTopic(topic=topic.name, partitions=[wanted])]
    request = api.OffsetForLeaderEpochRequest(replica_id=DEBUGGING, topics=topics)
    return topic.wire.call(api.OFFSET_FOR_LEADER_EPOCH, request).topics[0].partitions[0]


def test_what_a_follower_answers(cluster):
    name = create_topic(cluster, placement=[1, 2, 3], configs={"min.insync.replicas": 3})
    with Wire(cluster.node(1)) as first, Wire(cluster.node(2)) as second:
        leader = Topic.find(first, name)
        follower = Topic(second, name, leader.id)
        leader.append(batch(b"committed"))
        wait_until(lambda: follower.fetch(0).high_watermark == 1, "the high watermark")
        cluster.node(3).stop()
        leader.append(batch(b"not yet"), acks=1)
        wait_until(lambda: latest_for_debugging(follower).offset == 2, "the copy")

        for version in each_version(FETCH, until=10):
            assert follower.fetch(0, version).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
        for version in each_version(FETCH, since=11):
            assert values(follower.fetch(0, version)) == [b"committed"]
            for offset in (1, 2):
                result = follower.fetch(offset, version)
                assert (result.error_code, values(result), result.high_watermark) == (0, [], 1)
            assert follower.fetch(3, version).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
        assert follower.fetch(0, leader_epoch=99).error_code == ErrorCode.UNKNOWN_LEADER_EPOCH
        for result in (follower.list_offset(LATEST), end_of_epoch_for_debugging(follower)):
            assert result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER


def test_a_consumer_reads_from_the_replica_in_its_rack(kind):
    cluster = Cluster(kind, 2, SELECTOR)
    for node in cluster.nodes:
        node.settings["broker.rack"] = f"rack-{node.id}"
    with cluster, Wire(cluster.node(1)) as wire:
        topic = Topic.find(wire, create_topic(cluster, placement=[1, 2]))
        topic.append(batch(b"before"))
        for version in each_version(FETCH, since=11):
            referral = topic.fetch(0, version, rack_id="rack-2", min_bytes=1, max_wait_ms=600_000)
            assert (referral.preferred_read_replica, referral.high_watermark) == (2, 1)
            assert values(referral) == []
            for rack in ("", "rack-1", "elsewhere"):
                result = topic.fetch(0, version, rack_id=rack)
                assert (result.preferred_read_replica, values(result)) == (-1, [b"before"])

        sources, read = [], []

        def note_source(text):
            if known := json.loads(text)["topics"].get(topic.name):
                sources.append(known["partitions"]["0"]["broker"])

        def poll():
            read.extend(each.value() for each in consumer.consume(10, 0.1) if not each.error())
            return read

        settings = {
            "bootstrap.servers": cluster.bootstrap,
            "group.id": "unused",
            "enable.auto.commit": False,
            "client.rack": "rack-2",
            "statistics.interval.ms": 100,
            "stats_cb": note_source,
        }
        with contextlib.closing(Consumer(settings)) as consumer:
            consumer.assign([TopicPartition(topic.name, 0, 0)])
            wait_until(lambda: poll() and sources[-1:] == [2], "a read from the follower")
            topic.append(batch(b"after"))
            wait_until(lambda: poll() == [b"before", b"after"], "the next record")
