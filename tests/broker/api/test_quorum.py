"""DescribeQuorum on a cluster, as its brokers and its ZooKeeper come and go."""

import trio
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.describe_quorum import (
    DESCRIBE_QUORUM,
    AskedPartition,
    AskedTopic,
    DescribeQuorumRequest,
)
from support.simulated import simulated


async def quorum_of(broker):
    topic = AskedTopic(topic_name="__cluster_metadata", partitions=[AskedPartition()])
    response = await broker.request(DESCRIBE_QUORUM, DescribeQuorumRequest(topics=[topic]))
    assert response.error_code == ErrorCode.NONE
    return response.topics[0].partitions[0]


@simulated(3)
async def test_all_brokers_name_one_live_leader_before_and_after_its_death(cluster):
    for _ in range(2):
        await trio.sleep(60)
        described = [await quorum_of(broker) for broker in cluster.running]
        [leader] = {each.leader_id for each in described}
        for each in described:
            assert (each.error_code, each.high_watermark) == (ErrorCode.NONE, cluster.image.index)
            assert [voter.replica_id for voter in each.current_voters] == [leader]
            named = [leader, *(observer.replica_id for observer in each.observers)]
            assert sorted(named) == [broker.id for broker in cluster.running]
        await cluster.brokers[leader].crash()


@simulated(zookeeper=True)
async def test_a_broker_soon_says_that_zookeeper_does_not_answer(cluster):
    broker = cluster.brokers[1]
    cluster.zookeeper.silence(broker.name)
    with trio.fail_after(6):
        assert (await quorum_of(broker)).error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
    cluster.zookeeper.heal()
    await cluster.until(lambda: broker.services.cluster.in_contact)
    assert (await quorum_of(broker)).leader_id == 1
