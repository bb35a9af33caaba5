"""Whole brokers coming and going, on virtual time."""

from unittest.mock import Mock

import pytest
import trio
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.cluster.metadata_log import SNAPSHOT_COST
from klamm.broker.cluster.store import TRIM_MARGIN, ClusterError
from klamm.broker.cluster.zookeeper.session import Delete
from klamm.broker.controller.ensure import ensure_internal_topic
from klamm.broker.controller.partitions import reassign
from klamm.broker.metadata.decisions import reserve_producer_ids
from klamm.broker.metadata.image import NO_LEADER
from klamm.protocol.errors import KafkaError
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.metadata import METADATA, MetadataRequest
from klamm.protocol.messages.unregister_broker import UNREGISTER_BROKER, UnregisterBrokerRequest
from simulation.world import World
from support.simulated import simulated

SESSION = 6
SETTINGS = {"zookeeper.session.timeout.ms": str(SESSION * 1000)}


def partitions(cluster, topic="t"):
    return cluster.image.topics[topic].partitions


async def in_sync(cluster, count=3, topic="t"):
    await cluster.until(lambda: all(len(each.isr) == count for each in partitions(cluster, topic)))


@pytest.mark.parametrize("victim", [1, 2, 3])  # one of them is the controller
@simulated(3, SETTINGS)
async def test_a_dead_broker_is_replaced_long_before_its_session_ends(cluster, victim):
    await cluster.create_topic("t", 3, 3)
    await trio.sleep(0.1)
    await cluster.brokers[victim].crash()
    await cluster.until(lambda: not cluster.image.is_live(victim), timeout=SESSION / 10)
    await trio.sleep(0.1)
    assert all(each.leader not in (victim, NO_LEADER) for each in partitions(cluster))
    [controller] = {broker.services.cluster.controller_id for broker in cluster.running}
    assert cluster.image.is_live(controller)
    with trio.fail_after(SESSION / 2):
        await cluster.brokers[victim].start()
    await in_sync(cluster)


@simulated(3, SETTINGS)
async def test_a_wiped_broker_waits_out_its_old_session_and_copies_everything(cluster):
    await cluster.create_topic("t", 1, 3)
    await cluster.produce("t", b"kept")
    leader = await cluster.leader("t")
    await leader.crash()
    leader.wipe()
    await leader.start()
    await in_sync(cluster)
    assert leader.replica("t").log.end_offset == 1
    assert await cluster.values("t") == [b"kept"]


@simulated(3, SETTINGS)
async def test_a_broker_cut_off_from_zookeeper_stops_leading_and_rejoins(cluster):
    await cluster.create_topic("t", 1, 3)
    leader = await cluster.leader("t")
    cluster.zookeeper.cut_off(leader.name)
    await trio.sleep(SESSION + 0.5)
    assert not leader.services.cluster.may_lead
    assert partitions(cluster)[0].leader != leader.id
    for api, request in (METADATA, MetadataRequest()), (FIND_COORDINATOR, FindCoordinatorRequest()):
        with pytest.raises(ConnectionError):
            await leader.request(api, request)
    cluster.zookeeper.heal()
    await in_sync(cluster)
    assert leader.services.cluster.may_lead


@pytest.mark.parametrize("spare", [0.03, 0.06, 0.09])
@simulated(3, SETTINGS)
async def test_a_broker_that_reconnects_just_in_time_leads_on(cluster, caplog, spare):
    await cluster.create_topic("t", 1, 3)
    leader = await cluster.leader("t")
    cluster.zookeeper.cut_off(leader.name)
    lease = leader.services.cluster.lease
    await trio.sleep(lease._end - lease.now() - spare)
    cluster.zookeeper.heal()
    assert not World(cluster).is_whole()
    await trio.sleep(1)
    assert "stops leading" not in caplog.text


@simulated(3, SETTINGS)
async def test_leaders_serve_while_zookeeper_is_down_for_everyone(cluster):
    await cluster.create_topic("t", 1, 3)
    cluster.zookeeper.stop()
    with pytest.raises(KafkaError, match="REQUEST_TIMED_OUT"):
        await cluster.create_topic("other")
    await cluster.produce("t", b"during")
    leader = await cluster.leader("t")
    cluster.network.isolate(leader.name)
    await cluster.until(lambda: not leader.services.cluster.may_lead, timeout=SESSION + 1)
    cluster.network.heal()
    cluster.zookeeper.start()
    await cluster.create_topic("other")
    assert await cluster.values("t") == [b"during"]


@simulated(3, SETTINGS | {"leader.imbalance.check.interval.seconds": "5"})
async def test_leadership_is_handed_over_at_a_stop_and_returns_afterwards(cluster):
    await cluster.create_topic("t", 3, 3)
    stopping = cluster.brokers[1].services.cluster
    await cluster.brokers[1].stop()
    assert stopping.image.brokers[1].stopping
    assert all(1 not in each.isr for each in stopping.image.topics["t"].partitions)
    assert cluster.zookeeper.children("/brokers/ids") == ["2", "3"]
    await cluster.brokers[1].start()
    await cluster.until(lambda: sorted(each.leader for each in partitions(cluster)) == [1, 2, 3])


@pytest.mark.parametrize("allowed", ["true", "false"])
@simulated(2, SETTINGS)
async def test_an_unclean_election_needs_the_topics_consent(cluster, allowed):
    await cluster.create_topic("t", 1, 2, {"unclean.leader.election.enable": allowed})
    leader = await cluster.leader("t")
    follower = cluster.brokers[3 - leader.id]
    await follower.stop()
    await leader.crash()
    await follower.start()
    await trio.sleep(2 * SESSION)
    assert partitions(cluster)[0].leader == (follower.id if allowed == "true" else NO_LEADER)


@simulated(1, {"offsets.topic.num.partitions": "4"}, zookeeper=True)
async def test_internal_topics_gain_replicas_as_brokers_join(cluster):
    first = cluster.brokers[1].services
    name = "__consumer_offsets"
    await ensure_internal_topic(first.cluster, first.settings, first.host.random, name)
    for node in (2, 3, 4):
        await cluster.add_broker(node).start()
    await in_sync(cluster, 3, name)
    await trio.sleep(1)
    assert {len(each.replicas) for each in partitions(cluster, name)} == {3}


@simulated(3, {"auto.replica.rebalance.enable": "true", "auto.replica.rebalance.delay.ms": "20000"})
async def test_replicas_follow_brokers_that_join_or_stay_away(cluster):
    def held():
        return [sum(node in each.replicas for each in partitions(cluster)) for node in (1, 2, 3, 4)]

    await cluster.create_topic("t", 6, 2)
    await cluster.produce("t", b"kept")
    await cluster.add_broker(4).start()
    await cluster.until(lambda: held() == [3, 3, 3, 3])
    await cluster.brokers[1].crash()
    await trio.sleep(15)
    assert held() == [3, 3, 3, 3]
    await cluster.until(lambda: held() == [0, 4, 4, 4])
    assert await cluster.values("t") == [b"kept"]
    await cluster.request(UNREGISTER_BROKER, UnregisterBrokerRequest(broker_id=1))
    assert sorted(cluster.image.brokers) == [2, 3, 4]


@simulated(2)
async def test_a_broker_that_missed_a_trimmed_log_loads_the_snapshot(cluster):
    writer, absent = (cluster.brokers[node] for node in (1, 2))
    await cluster.create_topic("t", 2, 2)
    cluster.zookeeper.cut_off(absent.name)
    await cluster.until(lambda: writer.services.cluster.controller_id == 1)
    for _ in range(SNAPSHOT_COST):
        await writer.services.cluster.propose(reserve_producer_ids)
    await trio.sleep(1)
    assert TRIM_MARGIN < len(cluster.zookeeper.children("/klamm/log")) < SNAPSHOT_COST
    cluster.zookeeper.heal()
    await in_sync(cluster, 2)
    await cluster.until(lambda: absent.image == writer.image)


@simulated(3)
async def test_producer_ids_are_unique_despite_lost_answers(cluster):
    cluster.zookeeper.loss_chance = 0.3
    ids = []

    async def take(broker):
        ids.append(await broker.services.cluster.next_producer_id())
        ids.extend(await broker.services.cluster.propose(reserve_producer_ids))

    async with trio.open_nursery() as nursery:
        for broker in cluster.running * 5:
            nursery.start_soon(take, broker)
    assert len(set(ids)) == len(ids) == 15 * 1001


def test_a_broker_stops_when_a_copy_of_it_takes_its_id():
    @simulated(1, zookeeper=True)
    async def clone(cluster):
        original = cluster.brokers[1]
        copy = cluster.add_broker(9, {"node.id": "1"})
        copy.disk.make_directory("/data")
        identity = "/data/meta.properties"
        copy.disk.write_file(identity, original.disk.read_file(identity))
        await copy.start()
        await trio.sleep(1)

    with pytest.raises(ExceptionGroup) as raised:
        clone()
    assert raised.group_contains(ClusterError, match="id 1 is now in use by another process")


@simulated(1, zookeeper=True)
async def test_a_broker_learns_that_its_address_is_wrong_and_is_not_fenced(cluster, caplog):
    hidden = cluster.add_broker(2, {"advertised.listeners": "PLAINTEXT://broker-2:1"})
    await hidden.start()
    epoch = hidden.services.cluster.broker_epoch
    await trio.sleep(20)
    assert caplog.text.count("Broker 1 cannot reach this broker at 'broker-2:1'") == 1
    assert cluster.image.brokers[2].epoch == epoch


@simulated(3, SETTINGS)
async def test_a_running_broker_is_not_unregistered(cluster):
    answer = await cluster.request(UNREGISTER_BROKER, UnregisterBrokerRequest(broker_id=2))
    assert "Broker 2 is still running" in answer.error_message
    assert cluster.image.is_live(2)


@simulated(3, SETTINGS)
async def test_a_broker_that_was_unregistered_while_cut_off_joins_again(cluster):
    await cluster.create_topic("t", 3, 3)
    cluster.zookeeper.cut_off(cluster.brokers[3].name)
    await cluster.until(lambda: not cluster.image.is_live(3))
    await cluster.brokers[1].request(UNREGISTER_BROKER, UnregisterBrokerRequest(broker_id=3))
    assert 3 not in cluster.image.brokers
    cluster.zookeeper.heal()
    await in_sync(cluster)


def test_a_broker_does_not_start_on_metadata_from_an_old_backup():
    disks = []

    @simulated(2, SETTINGS)
    async def restore(cluster):
        await cluster.create_topic("t")
        await cluster.produce("t", b"kept")
        backup = dict(cluster.zookeeper.znodes)
        holder = cluster.brokers[3 - (await cluster.leader("t")).id]
        await holder.services.cluster.propose(lambda image: reassign(image, "t", 0, [holder.id]))
        await cluster.until(lambda: partitions(cluster)[0].replicas == (holder.id,))
        await trio.sleep(2)
        for broker in cluster.brokers.values():
            await broker.stop()
        later = [path for path in cluster.zookeeper.znodes if path not in backup]
        assert cluster.zookeeper.commit([Delete(path) for path in reversed(later)], 0)
        cluster.zookeeper.znodes["/klamm/head"] = backup["/klamm/head"]
        disks.append(holder.disk)
        await holder.start()

    with pytest.raises(ExceptionGroup) as failure:
        restore()
    assert failure.group_contains(ClusterError, match="older metadata than this broker has seen")
    assert disks[0].exists("/data/t-0")


async def test_a_client_that_is_cancelled_as_it_connects_closes_its_socket():
    transport = Mock(send=lambda parts: 0, wait_writable=trio.sleep_forever)

    async def connect(host, port):
        scope.cancel()
        return transport

    with trio.CancelScope() as scope:
        await BrokerConnection.connect(Mock(connect=connect), "broker-1", 9092)
    transport.close.assert_called_once()
