"""Topics through the wire, on simulated brokers. Kafka's refusals are compared in compat/."""

import pytest
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.create_topics import CREATE_TOPICS, CreatableTopic, CreateTopicsRequest
from klamm.protocol.messages.delete_topics import DELETE_TOPICS, DeleteTopicsRequest
from support.simulated import simulated


async def create(broker, *names, partitions=1, **fields):
    topics = [
        CreatableTopic(name=n, num_partitions=partitions, replication_factor=1) for n in names
    ]
    response = await broker.request(CREATE_TOPICS, CreateTopicsRequest(topics=topics, **fields))
    return [topic.error_code for topic in response.topics]


async def delete(broker, name, version=5):
    response = await broker.request(DELETE_TOPICS, DeleteTopicsRequest(topic_names=[name]), version)
    return response.responses[0].error_code


@simulated(3)
async def test_every_broker_knows_of_a_change_when_its_answer_arrives(cluster):
    cluster.zookeeper.latency = (0.001, 0.03)
    for broker in cluster.running * 3:
        assert await create(broker, "t") == [ErrorCode.NONE]
        assert all("t" in each.image.topics for each in cluster.running)
        assert await delete(broker, "t") == ErrorCode.NONE
        assert not any("t" in each.image.topics for each in cluster.running)


@simulated()
async def test_a_topic_outlasts_a_power_cut_and_its_successor_starts_empty(cluster):
    broker = cluster.brokers[1]
    await create(broker, "t", "other")
    await create(broker, "checked", validate_only=True)
    await cluster.produce("t", b"old")
    await broker.power_cut()
    await broker.start()
    assert list(broker.image.topics) == ["t", "other"]
    assert await cluster.values("t") == [b"old"]
    await delete(broker, "t")
    await create(broker, "t")
    assert await cluster.values("t") == []


@simulated(2)
async def test_a_request_that_timed_out_in_the_queue_never_happens(cluster):
    cluster.zookeeper.stop()
    broker = cluster.brokers[1]
    assert await create(broker, "a", "b", timeout_ms=100) == [ErrorCode.REQUEST_TIMED_OUT] * 2
    cluster.zookeeper.start()
    await create(broker, "c")
    assert list(broker.image.topics) == ["c"]


@simulated()
async def test_a_change_too_large_for_one_entry_is_refused_whole(cluster):
    names = [cluster.random.randbytes(100).hex() for _ in range(5000)]
    assert set(await create(cluster.brokers[1], *names)) == {ErrorCode.POLICY_VIOLATION}
    assert not cluster.image.topics


@pytest.mark.parametrize(
    ("version", "error"), [(2, "INVALID_REQUEST"), (3, "TOPIC_DELETION_DISABLED")]
)
@simulated(1, {"delete.topic.enable": "false"})
async def test_deletion_can_be_turned_off(cluster, version, error):
    await create(cluster.brokers[1], "t")
    assert (await delete(cluster.brokers[1], "t", version)).name == error
    assert "t" in cluster.image.topics
