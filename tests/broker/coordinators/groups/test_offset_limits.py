"""A small request about offsets cannot make the broker build a huge batch or reply."""

from klamm.broker.config.changes import Action
from klamm.broker.controller.configs import alter_configs
from klamm.broker.metadata.image import ConfigKind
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


@simulated()
async def test_the_limit_is_the_offsets_topics_own_however_it_is_spelt(cluster):
    await prepare(cluster)
    services = cluster.brokers[1].services
    topic, edits = services.groups.topic, [("max.message.bytes", Action.SET, "500\x1f")]
    await services.cluster.propose(
        lambda image: alter_configs(
            image, services.settings, ConfigKind.TOPIC, topic, edits, replace_all=False
        )
    )
    for note, code in ("", ErrorCode.NONE), ("n" * 500, ErrorCode.UNKNOWN_SERVER_ERROR):
        response = await cluster.request(OFFSET_COMMIT, commit("g", "t", {0: 1}, note=note), 8)
        assert codes_in(response) == [code]
