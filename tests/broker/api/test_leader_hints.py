"""A broker that does not lead a partition says who does (KIP-951)."""

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.fetch import FETCH, ReplicaState
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import fetch_request, produce_request, simulated


@simulated(3)
async def test_produce_and_fetch_name_the_new_leader_and_its_address(cluster):
    await cluster.create_topic("t", 1, 3)
    old = await cluster.leader("t")
    await old.restart()
    leader = await cluster.leader("t")
    produce = produce_request("t", build_batch([Record(None, b"value")], cluster.now()))
    fetch = fetch_request("t", 0, replica_state=ReplicaState(replica_id=leader.id))
    produce.topic_data[0].topic_id = fetch.topics[0].topic_id = cluster.image.topics["t"].id

    produced, fetched = await old.request(PRODUCE, produce), await old.request(FETCH, fetch)

    for response, result in (
        (produced, produced.responses[0].partition_responses[0]),
        (fetched, fetched.responses[0].partitions[0]),
    ):
        assert result.error_code is ErrorCode.NOT_LEADER_OR_FOLLOWER
        hint = result.current_leader
        assert (hint.leader_id, hint.leader_epoch) == (leader.id, 1)
        [endpoint] = response.node_endpoints
        assert (endpoint.node_id, endpoint.host, endpoint.port) == (leader.id, leader.name, 9092)
