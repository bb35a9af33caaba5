"""Kafka's znodes: what they show, and what becomes of what its old tools write there."""

import json

import pytest
import trio
from klamm.broker.cluster.zookeeper.session import Create, Put
from support.simulated import simulated

STATE = "/brokers/topics/t/partitions/0/state"


def shown(cluster, path):
    znode = cluster.zookeeper.znodes.get(path)
    return json.loads(znode.data) if znode else {}


def write(cluster, path, value):
    operation = Put if path in cluster.zookeeper.znodes else Create
    assert cluster.zookeeper.commit([operation(path, json.dumps(value).encode())], 0)


@simulated(3)
async def test_the_view_follows_a_failover_of_the_controller(cluster):
    controller = shown(cluster, "/controller")["brokerid"]
    assert shown(cluster, "/brokers/ids/2")["endpoints"] == ["PLAINTEXT://broker-2:9092"]
    await cluster.create_topic("t", 1, 3, {"retention.ms": "5000"})
    await cluster.until(lambda: len(shown(cluster, STATE).get("isr", ())) == 3)
    assert shown(cluster, "/config/topics/t")["config"] == {"retention.ms": "5000"}
    assert shown(cluster, "/cluster/id")["id"] == cluster.image.cluster_id
    await cluster.brokers[controller].crash()
    await cluster.until(lambda: controller not in shown(cluster, STATE)["isr"], timeout=1)


@pytest.mark.parametrize("loss_chance", [0, 0.1, 0.2, 0.3, 0.4])
@simulated(2)
async def test_an_old_tool_creates_grows_configures_and_deletes(cluster, loss_chance):
    cluster.zookeeper.loss_chance = loss_chance
    write(cluster, "/config/topics/t", {"version": 1, "config": {"retention.ms": "5000"}})
    write(cluster, "/brokers/topics/t", {"version": 2, "partitions": {"0": [2, 1]}})
    await cluster.until(lambda: shown(cluster, STATE).get("leader") == 2)
    assert cluster.image.topic_configs("t") == {"retention.ms": "5000"}

    write(cluster, "/config/topics/t", {"version": 1, "config": {"segment.ms": "7000"}})
    write(cluster, "/config/changes/config_change_0", {"version": 2, "entity_path": "topics/t"})
    write(cluster, "/brokers/topics/t", {"version": 2, "partitions": {"0": [2, 1], "1": [1, 2]}})
    await cluster.until(lambda: len(cluster.image.topics["t"].partitions) == 2)
    await cluster.until(lambda: cluster.image.topic_configs("t") == {"segment.ms": "7000"})

    write(cluster, "/admin/delete_topics/t", None)
    await cluster.until(lambda: not cluster.zookeeper.children("/brokers/topics"))
    assert not cluster.image.topics
    assert not cluster.zookeeper.children("/config/topics")


@pytest.mark.parametrize("value", ["nonsense", {"partitions": {}}, {"partitions": {"0": [9]}}])
@simulated(1, zookeeper=True)
async def test_a_bad_topic_from_a_tool_is_logged_and_removed(cluster, value, caplog):
    write(cluster, "/brokers/topics/t", value)
    await trio.sleep(1)
    assert "what a tool wrote for topic 't'" in caplog.text
    assert not cluster.image.topics
    assert not cluster.zookeeper.children("/brokers/topics")


@pytest.mark.parametrize("name", ["reassign_partitions", "preferred_replica_election"])
@simulated(1, zookeeper=True)
async def test_a_request_that_is_not_served_is_logged_and_removed(cluster, name, caplog):
    await trio.sleep(1)
    write(cluster, f"/admin/{name}", {"version": 1, "partitions": []})
    await cluster.until(lambda: f"Refused a tool's {name}" in caplog.text)
    assert f"/admin/{name}" not in cluster.zookeeper.znodes
