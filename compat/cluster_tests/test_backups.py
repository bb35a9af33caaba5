"""A stopped cluster is backed up with its metadata, and restored beside an empty ZooKeeper."""

import shutil
import sys

from confluent_kafka import Producer
from harness.admin import admin_client, create_topic, end_offsets, wait_until_in_sync
from harness.brokers import KLAMM, Cluster
from harness.processes import Process, run

COMMAND = sys.executable, "-m", "klamm"


def test_a_restored_cluster_elects_leaders_and_has_every_record(tmp_path):
    def write():
        with Producer({"bootstrap.servers": cluster.bootstrap}) as producer:
            for index in range(3):
                producer.produce(topic, b"kept", partition=index)
            assert producer.flush(60) == 0

    def backup(node):
        place = "--data-dir", node.data_dir, "--zookeeper", cluster.zookeeper.address
        return *COMMAND, "backup", archives[node], *place

    with Cluster(KLAMM, 3) as cluster:
        archives = {node: tmp_path / f"{n}.tar" for n, node in enumerate(cluster.nodes)}
        topic = create_topic(cluster, 3, {"min.insync.replicas": 2}, replicas=3)
        write()
        cluster.node(1).stop()
        with Process(*backup(cluster.node(1))) as early:
            assert early.wait() != 0
            assert "lists broker(s) 2, 3 as running" in early.output()
        write()
        for node in cluster.nodes[1:]:
            node.stop()
        for node in cluster.nodes:
            run(*backup(node))
            shutil.rmtree(node.data_dir)
            run(*COMMAND, "restore", archives[node], "--data-dir", node.data_dir)
        cluster.settings["zookeeper.connect"] = f"{cluster.zookeeper.address}/restored"
        cluster.node(1).start()  # It lacks the second write, and must not lead without it.
        cluster.start()
        wait_until_in_sync(cluster, topic)
        write()
        with admin_client(cluster) as admin:
            assert end_offsets(admin, topic, 3) == [3, 3, 3]
