"""What members say of themselves cannot make the coordinator store without bound."""

from klamm.broker.coordinators import shard
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.sync_group import SYNC_GROUP
from support import group_requests as build
from support.group_machine import groups_on
from support.share_requests import Sharer
from support.simulated import simulated


@simulated()
async def test_a_huge_subscription_is_refused(cluster):
    await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 3)
    names = [f"{number:0249}" for number in range(4300)]
    consumer = build.heartbeat("g", "a", 0, set(), subscribed_topic_names=names)
    for ask in (CONSUMER_GROUP_HEARTBEAT, consumer), Sharer("g", "a", b"").heartbeat(0, names):
        response = await cluster.request(*ask)
        assert response.error_code == ErrorCode.INVALID_REQUEST
        assert "longer than" in response.error_message
    assert groups_on(cluster.brokers[1]) == []


@simulated()
async def test_a_generation_too_large_to_replicate_is_not_stored(cluster, monkeypatch):
    monkeypatch.setattr(shard, "_MAX_VALUE_BYTES", 10_000)
    await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 3)
    member_id = ""
    for size, is_stored in (10_000, False), (1000, True):
        joined = await cluster.request(JOIN_GROUP, build.join("g", member_id), 3)
        member_id = joined.member_id
        sync = build.sync("g", member_id, joined.generation_id, {member_id: bytes(size)})
        assert ((await cluster.request(SYNC_GROUP, sync, 3)).error_code == 0) == is_stored
    assert sum(each.log.size for each in cluster.brokers[1].services.replicas.all()) < 10_000
