"""What requests see of records that too few replicas hold."""

from harness.admin import create_topic
from harness.requests import MAX_TIMESTAMP, Topic, batch, describe, each_version, values
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.list_offsets import LIST_OFFSETS
from klamm.protocol.messages.produce import PRODUCE


def test_a_partition_below_its_minimum_of_replicas(cluster):
    name = create_topic(cluster, configs={"min.insync.replicas": 3})
    with Wire(cluster.node()) as wire:
        leader = cluster.node(wait_until(lambda: describe(wire, name).partitions)[0].leader_id)
    follower = next(node for node in cluster.nodes if node is not leader)

    with Wire(leader) as wire:
        topic = Topic.find(wire, name)
        with Wire(follower) as elsewhere:
            wait_until(lambda: describe(elsewhere, name).partitions)
            misdirected = Topic(elsewhere, name, topic.id)
            for result in (misdirected.produce(batch(b"a")), misdirected.list_offset(0)):
                assert result.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER

        follower.stop()
        wait_until(lambda: len(describe(wire, name).partitions[0].isr_nodes) == 2, "a smaller ISR")
        for version in each_version(PRODUCE, since=3):
            assert topic.produce(batch(b"a"), version).error_code == ErrorCode.NOT_ENOUGH_REPLICAS
        assert topic.append(batch(b"b", b"c"), acks=1) == 0

        for version in each_version(FETCH):
            for offset in (0, 1, 2):
                result = topic.fetch(offset, version)
                assert (values(result), result.high_watermark) == ([], 0)
            assert topic.fetch(3, version).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
        assert topic.end() == 0
        for version in each_version(LIST_OFFSETS):
            assert topic.list_offset(0, version).offset == -1
        assert topic.list_offset(MAX_TIMESTAMP).offset == -1

        follower.start()
        wait_until(lambda: values(topic.fetch(0)) == [b"b", b"c"], "the follower to catch up")
