"""Nothing is written that a broker of an older release could not read."""

import pytest
from klamm.broker.cluster import cluster as cluster_module
from klamm.broker.metadata import records
from klamm.broker.metadata.decisions import register, unregister
from klamm.broker.metadata.encoding import (
    UnreadableMetadata,
    decode_entry,
    decode_snapshot,
    encode_entry,
    encode_snapshot,
)
from klamm.broker.metadata.formats import NEWEST_FORMAT
from klamm.broker.metadata.image import Image
from klamm.broker.metadata.records import Decision
from klamm.protocol.errors import KafkaError
from support.images import Metadata
from support.simulated import simulated


def upgrade(metadata, node):
    directory = metadata.image.brokers[node].directory_id
    metadata.decide(register, records.BrokerRegistered(node, {}, directory, run_id=100 + node))


def test_the_last_broker_to_be_upgraded_raises_the_format():
    m = Metadata(3)
    upgrade(m, 1)
    m.fence(3)
    upgrade(m, 2)
    assert m.image.format == 1
    upgrade(m, 3)
    assert m.image.format == NEWEST_FORMAT


def test_a_broker_that_went_back_to_the_older_release_holds_the_format_back():
    m = Metadata(2)
    upgrade(m, 1)
    m.register(1, run_id=7)
    upgrade(m, 2)
    assert m.image.format == 1


def test_a_format_that_this_release_lacks_is_refused():
    with pytest.raises(UnreadableMetadata, match="format 99"):
        decode_entry(encode_entry(0, [records.FormatRaised(99)]))
    with pytest.raises(UnreadableMetadata, match="format 99"):
        decode_snapshot(encode_snapshot(Image(format=99)))


@simulated(1, zookeeper=True)
async def test_a_new_cluster_has_the_newest_format(cluster):
    assert cluster.image.format == NEWEST_FORMAT


@pytest.fixture
def broker_2_is_older(monkeypatch):
    def register_by_release(image, broker):
        if broker.id == 2:
            return Decision(None, [broker])
        return register(image, broker) if 2 in image.brokers else Decision(None, [broker])

    monkeypatch.setattr(cluster_module, "register", register_by_release)


@simulated(2)
async def test_a_new_record_is_refused_until_the_older_broker_is_gone(
    cluster, broker_2_is_older, monkeypatch
):
    monkeypatch.setattr(records.ProducerIdsReserved, "needed_format", lambda record: 2)
    await cluster.brokers[1].restart()
    await cluster.brokers[2].stop()
    member = cluster.brokers[1].services.cluster
    with pytest.raises(KafkaError, match=r"newer Klamm on broker\(s\) \[2\]"):
        await member.next_producer_id()

    await member.propose(lambda image: unregister(image, 2))
    await cluster.until(lambda: cluster.image.format == NEWEST_FORMAT)
    assert await member.next_producer_id() == member.image.next_producer_id - 1000
