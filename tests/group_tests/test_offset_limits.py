"""A small request about offsets cannot make the broker build a huge batch or reply."""

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.offset_fetch import OFFSET_FETCH
from support.group_requests import codes_in, commit, fetch, partitions_in
from support.simulated import simulated


async def prepare(cluster):
    await cluster.create_topic("t", 2)
    await cluster.request(FIND_COORDINATOR, FindCoordinatorRequest(key="g"), 3)


@simulated()
async def test_a_commit_that_would_be_huge_is_refused_whole(cluster):
    await prepare(cluster)
    request = commit("g" * 30_000, "t", {0: 1})
    request.topics[0].partitions *= 40
    response = await cluster.request(OFFSET_COMMIT, request, 8)
    assert set(codes_in(response)) == {ErrorCode.UNKNOWN_SERVER_ERROR}
    replicas = cluster.brokers[1].services.replicas.all()
    assert {each.log.size for each in replicas if each.topic != "t"} == {0}


@simulated()
async def test_only_a_few_repeats_are_answered(cluster):
    await prepare(cluster)
    await cluster.request(OFFSET_COMMIT, commit("g", "t", {0: 5, 1: 6}), 8)
    named, whole = fetch("g", "t", [0, 1] * 100), fetch("g")
    whole.groups *= 100
    for version in 7, 8:
        response = await cluster.request(OFFSET_FETCH, named, version)
        assert [each.committed_offset for each in partitions_in(response)] == [5, 6] * 9
    assert len((await cluster.request(OFFSET_FETCH, whole, 8)).groups) == 17
