"""Moves and elections, asked for over the wire."""

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_partition_reassignments as moving
from klamm.protocol.messages import describe_cluster as brokers
from klamm.protocol.messages import describe_topic_partitions as describing
from klamm.protocol.messages import elect_leaders as electing
from klamm.protocol.messages import list_partition_reassignments as listing
from support.simulated import simulated


@simulated(brokers=3)
async def test_a_move_to_a_stopped_broker_is_listed_until_it_is_cancelled(cluster):
    await cluster.brokers[3].stop()
    await cluster.create_topic("orders", replicas=2)
    client = await cluster.brokers[1].connect()

    async def move(replicas):
        partition = moving.ReassignablePartition(partition_index=0, replicas=replicas)
        topic = moving.ReassignableTopic(name="orders", partitions=[partition])
        request = moving.AlterPartitionReassignmentsRequest(topics=[topic])
        response = await client.request(moving.ALTER_PARTITION_REASSIGNMENTS, request)
        assert not response.responses[0].partitions[0].error_code
        listed = await client.request(
            listing.LIST_PARTITION_REASSIGNMENTS, listing.ListPartitionReassignmentsRequest()
        )
        return [(t.name, p.adding_replicas) for t in listed.topics for p in t.partitions]

    assert await move([1, 2, 3]) == [("orders", [3])]
    assert await move(None) == []
    live = await client.request(brokers.DESCRIBE_CLUSTER, brokers.DescribeClusterRequest())
    assert [each.broker_id for each in live.brokers] == [1, 2]


@simulated(brokers=2, settings={"auto.leader.rebalance.enable": "false"})
async def test_an_election_everywhere_names_the_partitions_that_it_changed(cluster):
    await cluster.create_topic("orders", replicas=2)
    preferred = cluster.image.topic("orders").partitions[0].leader
    await cluster.brokers[preferred].restart()
    broker = cluster.brokers[preferred]
    await broker.services.cluster.wait_for(lambda i: len(i.topic("orders").partitions[0].isr) == 2)
    client, request = await broker.connect(), electing.ElectLeadersRequest(topic_partitions=None)
    for expected in ([(0, ErrorCode.NONE)], []):
        [topic] = (await client.request(electing.ELECT_LEADERS, request)).replica_election_results
        assert [(each.partition_id, each.error_code) for each in topic.partition_result] == expected
    described = await client.request(
        describing.DESCRIBE_TOPIC_PARTITIONS, describing.DescribeTopicPartitionsRequest()
    )
    assert described.topics[0].partitions[0].leader_id == preferred
