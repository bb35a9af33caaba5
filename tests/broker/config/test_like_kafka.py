"""Like a release of Kafka, a broker takes no shortcut that would hide a client's fault."""

import pytest
import trio
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from support import group_requests as groups
from support.share_requests import Sharer
from support.simulated import simulated
from support.transaction_requests import Session

LIKE = {"like.kafka": "4.x"}
GROUP, TRANSACTION = 0, 1


async def find(cluster, key_type):
    request = FindCoordinatorRequest(key="any", key_type=key_type)
    code = (await cluster.request(FIND_COORDINATOR, request, 3)).error_code
    await trio.sleep(1)
    return code


@simulated(settings=LIKE)
async def test_the_first_search_for_a_coordinator_fails(cluster):
    assert await find(cluster, GROUP) == ErrorCode.COORDINATOR_NOT_AVAILABLE
    assert await find(cluster, GROUP) == ErrorCode.NONE


@simulated(settings=LIKE | {"offsets.topic.replication.factor": "3"})
async def test_a_replication_factor_that_was_given_is_insisted_on(cluster):
    for _ in range(3):
        assert await find(cluster, GROUP) == ErrorCode.COORDINATOR_NOT_AVAILABLE


@simulated(settings={"offsets.topic.replication.factor": "3"})
async def test_otherwise_one_broker_is_enough_at_once(cluster):
    assert await find(cluster, GROUP) == ErrorCode.NONE


@simulated(settings=LIKE)
async def test_a_request_meets_the_end_of_the_last_transaction(cluster):
    await cluster.create_topic("t")
    await find(cluster, TRANSACTION)
    session = Session("writer", 1, None)

    async def ask(ask):
        return session.take(await cluster.request(*ask))

    assert await ask(session.init()) == await ask(session.add("t")) == ErrorCode.NONE
    assert await ask(session.end(True)) == ErrorCode.NONE
    assert await ask(session.add("t")) == ErrorCode.CONCURRENT_TRANSACTIONS
    await trio.sleep(0.1)
    assert await ask(session.add("t")) == ErrorCode.NONE


@pytest.mark.parametrize("by_pattern", [False, True])
@simulated(settings=LIKE)
async def test_heartbeats_keep_their_interval_and_assignments_theirs(cluster, by_pattern):
    await cluster.create_topic("t")
    await find(cluster, GROUP)

    async def beat(member, epoch, **fields):
        request = groups.heartbeat("g", member, epoch, **fields)
        return await cluster.request(CONSUMER_GROUP_HEARTBEAT, request)

    first = await beat("a", 0, subscribed_topic_names=["absent"])
    wish = {"subscribed_topic_regex": "t.*"} if by_pattern else {"subscribed_topic_names": ["t"]}
    second = await beat("b", 0, **wish)
    assert first.heartbeat_interval_ms == second.heartbeat_interval_ms == 5000
    assert not groups.pairs_in(second.assignment)
    await trio.sleep(1)
    assert groups.pairs_in((await beat("b", second.member_epoch)).assignment)


@simulated(settings=LIKE)
async def test_a_new_share_group_gets_its_partitions_with_a_later_heartbeat(cluster):
    await cluster.create_topic("t")
    await find(cluster, GROUP)
    member = Sharer("g", "member", None)
    first = await cluster.request(*member.heartbeat(0, ["t"]))
    assert first.assignment.topic_partitions == []
    await trio.sleep(1)
    assert (
        await cluster.request(*member.heartbeat(first.member_epoch))
    ).assignment.topic_partitions
