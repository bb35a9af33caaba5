"""An operation runs about as many lines of Python in a large cluster as in a small one."""

import pytest
import trio
from klamm.broker.config.keys.security import STANDARD_AUTHORIZER
from klamm.broker.controller.topics import NewTopic, create_topics
from klamm.broker.coordinators.groups.state import Groups
from klamm.broker.metadata.records import AclsChanged, Decision, TopicDeleted
from klamm.broker.metadata.security import Acl
from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType
from klamm.protocol.messages.fetch import FETCH
from support import group_requests
from support.group_machine import Caller, Coordinator
from support.simulated import FETCH_BY_NAME, fetch_request, simulated
from support.work import Work

GUARDED = {"authorizer.class.name": STANDARD_AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}


def acl(name):
    kinds = ResourceType.TOPIC, name, PatternType.PREFIXED
    return Acl(*kinds, "User:a", "*", Operation.READ, Permission.ALLOW)


@simulated(settings=GUARDED | {"replica.high.watermark.checkpoint.interval.ms": "600000"})
async def test_a_change_of_metadata_and_all_that_follows_from_it(cluster):
    broker = cluster.brokers[1].services

    async def add(names):
        topics = [NewTopic(name, 1, 1, configs={"retention.ms": "1000"}) for name in names]
        await broker.cluster.propose(
            lambda image: create_topics(image, broker.settings, broker.host.random, topics)
        )
        added = AclsChanged(added=tuple(map(acl, names)))
        await broker.cluster.propose(lambda image: Decision(None, [added]))

    async def lines_for_one(name):
        await trio.sleep(1)
        with Work() as work:
            await add([name])
            deleted = TopicDeleted(cluster.image.topics[name].id)
            await broker.cluster.propose(lambda image: Decision(None, [deleted]))
            await broker.replicas.checkpoints.write()
            await trio.sleep(1)
        return work.lines

    await lines_for_one("first")
    small = await lines_for_one("second_topic")
    await add([f"topic-{number}" for number in range(1000)])
    assert await lines_for_one("third_topic") < small + 500


def beat(coordinator, member, epoch=0, **fields):
    request = group_requests.heartbeat("g", member, epoch, **fields)
    return coordinator.run(Groups.consumer_heartbeat, request, Caller(1), lambda topic: True)


@pytest.mark.parametrize("by_pattern", [False, True])
def test_members_join_and_leave(by_pattern):
    def lines(count):
        coordinator = Coordinator()
        coordinator.set_topic("wide", count)
        for number in range(2 * count):
            coordinator.set_topic(f"topic-{number}", 1)
        wish = {"subscribed_topic_names": ["wide"], "server_assignor": "range"}
        if by_pattern:
            wish = {"subscribed_topic_regex": "topic.*"}
        with Work() as work:
            for epoch in 0, -1:
                for number in range(count):
                    beat(coordinator, f"member-{number}", epoch, **wish)
                    coordinator.wait(2)
        return work.lines

    assert lines(300) < 15 * lines(30)


def test_a_heartbeat_after_a_topic_that_a_pattern_does_not_match():
    def lines(count):
        coordinator = Coordinator()
        for number in range(count):
            coordinator.set_topic(f"topic-{number}", 1)
        epoch = beat(coordinator, "a", subscribed_topic_regex="topic.*").member_epoch
        coordinator.set_topic("other", 1)
        with Work() as work:
            assert beat(coordinator, "a", epoch).member_epoch == epoch
        return work.lines

    assert lines(800) < lines(200) + 50


@pytest.mark.parametrize("in_sessions", [False, True])
@simulated()
async def test_a_small_write_beside_fetches_that_wait_for_more(cluster, in_sessions):
    async def wait_for_much(offset):
        client, session = await cluster.brokers[1].connect(), {}
        if in_sessions:
            opening = fetch_request("t", offset, session_epoch=0)
            opened = await client.request(FETCH, opening, FETCH_BY_NAME)
            session = {"session_id": opened.session_id, "session_epoch": 1}
        request = fetch_request("t", offset, min_bytes=100_000, max_wait_ms=60_000, **session)
        await client.send(FETCH, request, FETCH_BY_NAME)
        return client

    await cluster.create_topic("t")
    await cluster.produce("t", b"first")
    lines, clients = [], []
    for offset, count in enumerate((1, 50), 1):
        clients += [await wait_for_much(offset) for _ in range(count)]
        await trio.sleep(1)
        with Work() as work:
            await cluster.produce("t", b"small")
        lines.append(work.lines)
    assert lines[1] < 1.5 * lines[0]
