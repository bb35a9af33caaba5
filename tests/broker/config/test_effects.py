"""The keys that people paste, each shown to do its work in a running broker."""

import pytest
import trio
from klamm.broker.controller.ensure import ensure_internal_topic
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.messages.delete_topics import DELETE_TOPICS, DeleteTopicsRequest
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.metadata import METADATA, MetadataRequest, MetadataRequestTopic
from support.group_requests import join
from support.simulated import simulated

NO_SYNC = {"log.flush.before.ack": "false"}


async def ask_for(cluster, name):
    request = MetadataRequest(topics=[MetadataRequestTopic(name=name)])
    return (await cluster.request(METADATA, request)).topics[0]


async def refusal(call):
    with pytest.raises(KafkaError) as caught:
        await call
    return caught.value.code


@simulated(3, {"num.partitions": "4", "default.replication.factor": "2"})
async def test_the_shape_of_a_new_topic(cluster):
    await ask_for(cluster, "t")
    topic = await cluster.until(lambda: cluster.image.topics.get("t"))
    assert [len(each.replicas) for each in topic.partitions] == [2] * 4


@simulated(1, {"auto.create.topics.enable": "false", "delete.topic.enable": "false"})
async def test_creation_and_deletion_can_be_turned_off(cluster):
    assert (await ask_for(cluster, "t")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    await cluster.create_topic("kept")
    response = await cluster.request(DELETE_TOPICS, DeleteTopicsRequest(topic_names=["kept"]), 5)
    assert response.responses[0].error_code == ErrorCode.TOPIC_DELETION_DISABLED
    assert list(cluster.image.topics) == ["kept"]


@simulated(
    3,
    {
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.replication.factor": "2",
        "transaction.state.log.min.isr": "1",
        "share.coordinator.state.topic.replication.factor": "2",
        "share.coordinator.state.topic.min.isr": "1",
    },
)
async def test_the_shape_of_internal_topics(cluster):
    broker = cluster.brokers[1].services
    shapes = []
    for name in ("__consumer_offsets", "__transaction_state", "__share_group_state"):
        arguments = broker.cluster, broker.settings, broker.host.random, name
        topic = await ensure_internal_topic(*arguments)
        shapes.append((len(topic.partitions[0].replicas), broker.cluster.image.min_isr(name, 1)))
    assert shapes == [(1, 1), (2, 1), (2, 1)]


@simulated(2, {"min.insync.replicas": "2"})
async def test_the_least_replicas_in_sync(cluster):
    await cluster.create_topic("t", replicas=2)
    await cluster.produce("t", b"a")
    await cluster.brokers[2].stop()
    await cluster.until(lambda: cluster.image.topics["t"].partitions[0].isr == (1,))
    assert await refusal(cluster.produce("t", b"b")) == ErrorCode.NOT_ENOUGH_REPLICAS


@simulated(1, {"message.max.bytes": "500", "socket.request.max.bytes": "2000"})
async def test_the_largest_batch_and_request(cluster):
    await cluster.create_topic("t")
    await cluster.produce("t", bytes(400))
    assert await refusal(cluster.produce("t", bytes(500))) == ErrorCode.MESSAGE_TOO_LARGE
    with pytest.raises(ConnectionError):
        await cluster.produce("t", bytes(2000))


@simulated(1, {"log.retention.hours": "1", "log.retention.check.interval.ms": "1000"})
async def test_retention_by_age(cluster):
    await cluster.create_topic("t")
    await cluster.produce("t", b"a")
    log = cluster.brokers[1].replica("t").log
    await trio.sleep(3590)
    assert log.start_offset == 0
    await cluster.until(lambda: log.start_offset == 1, timeout=15)


@simulated(1, {"log.retention.bytes": "1", "log.segment.bytes": str(2**20)})
async def test_retention_by_size_removes_whole_segments(cluster):
    await cluster.create_topic("t")
    for _ in range(3):
        await cluster.produce("t", bytes(400_000))
    log = cluster.brokers[1].replica("t").log
    await cluster.until(lambda: log.start_offset == 2, timeout=600)


@simulated(1, {"log.index.size.max.bytes": "16", "log.index.interval.bytes": "0"})
async def test_a_full_index_ends_its_segment(cluster):
    await cluster.create_topic("t")
    for _ in range(7):
        await cluster.produce("t", b"a")
    segments = cluster.brokers[1].replica("t").log.segments
    assert [segment.base_offset for segment in segments] == [0, 3, 6]


@simulated(1, NO_SYNC | {"log.flush.interval.messages": "3", "log.flush.interval.ms": "5000"})
async def test_syncs_by_count_and_by_age(cluster):
    await cluster.create_topic("t")
    await cluster.produce("t", b"a", b"b", b"c")
    log = cluster.brokers[1].replica("t").log
    await cluster.until(lambda: log.synced_offset == 3, timeout=2)
    await cluster.produce("t", b"d")
    await trio.sleep(2)
    assert log.synced_offset == 3
    await cluster.until(lambda: log.synced_offset == 4, timeout=10)


@simulated(1, {"group.initial.rebalance.delay.ms": "7000"})
async def test_the_first_rebalance_waits(cluster):
    await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 0)
    await trio.sleep(5)
    before = trio.current_time()
    assert (await cluster.request(JOIN_GROUP, join("g"), 3)).error_code == ErrorCode.NONE
    assert 7 <= trio.current_time() - before < 8
