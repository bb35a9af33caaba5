"""What operators do to a running cluster."""

import json
import sys

import pytest
from harness.admin import create_topic, partitions_of, wait_until_in_sync
from harness.brokers import KLAMM, KlammNode
from harness.java import tool
from harness.names import unique
from harness.processes import run
from harness.requests import Topic, batch
from harness.settings import described
from harness.waiting import wait_until
from harness.wire import Wire


def test_kafkas_tools_create_grow_move_elect_and_delete(cluster, tmp_path):
    topic = unique("topic")

    def kafka(name, *arguments):
        return run(*tool(name), "--bootstrap-server", cluster.bootstrap, *arguments).stdout

    kafka("topics", "--create", "--topic", topic, "--replica-assignment", "1:2")
    kafka("topics", "--alter", "--topic", topic, "--partitions", 2)
    plan = tmp_path / "plan.json"
    plan.write_text(
        json.dumps({"partitions": [{"topic": topic, "partition": 0, "replicas": [3, 1]}]})
    )
    assert "Successfully started" in kafka(
        "reassign-partitions", "--execute", "--reassignment-json-file", plan
    )
    wait_until(lambda: partitions_of(cluster, topic)[0].replicas == [3, 1], "the move")
    assert "is completed" in kafka(
        "reassign-partitions", "--verify", "--reassignment-json-file", plan
    )
    assert "Successfully completed" in kafka(
        "leader-election", "--election-type", "preferred", "--topic", topic, "--partition", 0
    )
    wait_until(lambda: partitions_of(cluster, topic)[0].leader == 3, "the election")
    described = kafka("topics", "--describe", "--topic", topic)
    assert "PartitionCount: 2\tReplicationFactor: 2" in described
    assert "Partition: 0\tLeader: 3\tReplicas: 3,1\tIsr: 1,3" in described
    kafka("topics", "--delete", "--topic", topic)
    wait_until(lambda: not partitions_of(cluster, topic), "the deletion")


def test_a_throttled_move_waits_until_the_throttle_is_raised(cluster, tmp_path):
    name = create_topic(cluster, placement=[1, 2])
    plan = tmp_path / "plan.json"
    plan.write_text(
        json.dumps({"partitions": [{"topic": name, "partition": 0, "replicas": [1, 3]}]})
    )

    def reassign(*arguments):
        target = "--bootstrap-server", cluster.bootstrap, "--reassignment-json-file", plan
        return run(*tool("reassign-partitions"), *target, *arguments).stdout

    with Wire(cluster.node(1)) as wire:
        topic = Topic.find(wire, name)
        for _ in range(20):
            topic.append(batch(bytes(900_000)))
        rate = "leader.replication.throttled.rate"
        assert rate not in described(wire, 4, "1")
        assert "throttle limit was set to 1000 B/s" in reassign("--execute", "--throttle", 1000)
        assert wait_until(lambda: described(wire, 4, "1").get(rate), "the rate").value == "1000"
        topic.append(batch(bytes(900_000)))  # The replicas in sync are listed too, and keep up.
    assert "is still in progress" in reassign("--verify")
    reassign("--execute", "--additional", "--throttle", 10**9)
    wait_until(lambda: partitions_of(cluster, name)[0].replicas == [1, 3], "the move")
    assert "Clearing topic-level throttles" in reassign("--verify")


@pytest.mark.only(KLAMM)
def test_a_rolling_restart_under_load_fails_no_send(cluster, start_load):
    load = start_load(cluster)
    for node in cluster.nodes:
        assert node.stop() == 0
        load.wait_for("acked")
        node.start()
        wait_until_in_sync(cluster, load.topic)
    assert load.finish() == []
    assert load.count("failed") == 0


@pytest.mark.only(KLAMM)
def test_a_cluster_grows_and_shrinks_under_load(start_cluster, start_load):
    cluster = start_cluster(3)
    load = start_load(cluster)
    create_topic(cluster, 4, replicas=1)

    def rebalance(*arguments, check=True):
        command = "-m", "klamm", "cluster", "rebalance", "-b", cluster.bootstrap, *arguments
        return run(sys.executable, *command, check=check)

    def holders():
        return [node for each in partitions_of(cluster, load.topic) for node in each.replicas]

    assert "only 2 broker(s) would remain" in rebalance("--drain", 1, check=False).stderr
    cluster.nodes.append(KlammNode(cluster, 4))
    cluster.start()
    assert f"{load.topic}-0: " in rebalance("--dry-run").stdout
    assert 4 not in holders()
    assert "The cluster is balanced." in rebalance().stdout
    wait_until(lambda: sorted(map(holders().count, (1, 2, 3, 4))) == [4, 4, 5, 5], "an even spread")
    rebalance("--drain", 1)
    wait_until(lambda: not any(cluster.node(1).data_dir.glob(f"{load.topic}-*")), "its files to go")
    cluster.node(1).stop()
    assert load.finish() == []
    assert load.count("failed") == 0
