"""A leader stops acknowledging before it can be replaced, and no sooner than it must."""

import pytest
import trio
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.simulated import PRODUCE_BY_NAME, produce_request, simulated

SESSION = 6
SETTINGS = {"zookeeper.session.timeout.ms": str(SESSION * 1000)}


async def leader_of_new_topic(cluster):
    await cluster.create_topic("t", 1, 3)
    await trio.sleep(SESSION)
    return await cluster.leader("t")


async def write(cluster, broker):
    request = produce_request("t", build_batch([Record(None, b"x")], cluster.now()), acks=1)
    response = await broker.request(PRODUCE, request, PRODUCE_BY_NAME)
    return response.responses[0].partition_responses[0].error_code


async def stops_before_it_is_replaced(cluster, leader):
    with trio.fail_after(3 * SESSION):
        while cluster.image.is_live(leader.id):
            await trio.sleep(0.01)
    assert not leader.services.cluster.may_lead
    assert await write(cluster, leader) == ErrorCode.NOT_LEADER_OR_FOLLOWER


@pytest.mark.parametrize("phase", [0, 0.3, 0.6, 0.9])
@simulated(3, SETTINGS)
async def test_a_leader_whose_link_goes_silent_stops_before_it_is_replaced(cluster, phase):
    leader = await leader_of_new_topic(cluster)
    await trio.sleep(phase)
    cluster.zookeeper.silence(leader.name)
    await trio.sleep(SESSION * 2 / 3)
    assert await write(cluster, leader) == ErrorCode.NONE
    await stops_before_it_is_replaced(cluster, leader)
    cluster.zookeeper.heal()
    await cluster.until(lambda: leader.services.cluster.may_lead)


@simulated(3, SETTINGS)
async def test_the_lease_is_as_long_as_the_session_that_was_granted(cluster):
    cluster.zookeeper.longest_session = SESSION / 3
    for broker in cluster.running:
        await broker.restart()
    leader = await leader_of_new_topic(cluster)
    cluster.zookeeper.silence(leader.name)
    await stops_before_it_is_replaced(cluster, leader)


@pytest.mark.parametrize("phase", [0, 0.3, 0.6, 0.9])
@pytest.mark.parametrize("running", [2, 3])
@simulated(3, SETTINGS)
async def test_a_frozen_zookeeper_stops_no_leader(cluster, caplog, phase, running):
    leader = await leader_of_new_topic(cluster)
    if running == 2:
        await cluster.brokers[leader.id % 3 + 1].stop()
    await trio.sleep(phase)
    cluster.zookeeper.freeze()
    await trio.sleep(SESSION / 2)  # No connection has closed yet, and they already ask each other.
    assert not any(broker.services.cluster.in_contact for broker in cluster.running)
    await trio.sleep(3 * SESSION)
    assert await write(cluster, leader) == ErrorCode.NONE
    cluster.zookeeper.heal()
    await trio.sleep(SESSION)
    assert "stops leading" not in caplog.text


@pytest.mark.parametrize("others_restart", [False, True])
@simulated(3, SETTINGS)
async def test_peers_that_return_first_wait_out_the_lease_they_gave(cluster, others_restart):
    leader = await leader_of_new_topic(cluster)
    others = [each for each in cluster.running if each is not leader]
    for broker in cluster.running:
        cluster.zookeeper.cut_off(broker.name)
    for broker in others * others_restart:
        await broker.crash()
    await trio.sleep(2 * SESSION)
    assert await write(cluster, leader) == ErrorCode.NONE
    for broker in others:
        cluster.zookeeper.reconnect(broker.name)
        if others_restart:
            await broker.start()
    await stops_before_it_is_replaced(cluster, leader)


@pytest.mark.parametrize("syncs", ["true", "false"])
def test_a_leader_that_wakes_from_sleep_acknowledges_nothing_until_it_has_asked(syncs):
    @simulated(3, SETTINGS | {"log.flush.before.ack": syncs})
    async def wake(cluster):
        leader = await leader_of_new_topic(cluster)
        cluster.zookeeper.silence(leader.name)
        for peer in cluster.running:
            if peer is not leader:
                cluster.network.cut(leader.name, peer.name)
        leader.node.host.clock.wake_from_sleep(3600)
        assert await write(cluster, leader) == ErrorCode.NOT_LEADER_OR_FOLLOWER

    wake()


@pytest.mark.parametrize("seconds", [3600, -3600])
@simulated(3, SETTINGS)
async def test_a_change_of_the_date_does_not_touch_the_lease(cluster, caplog, seconds):
    leader = await leader_of_new_topic(cluster)
    leader.node.host.clock.step(seconds)
    await trio.sleep(SESSION)
    assert "stops leading" not in caplog.text
    cluster.zookeeper.silence(leader.name)
    await stops_before_it_is_replaced(cluster, leader)
