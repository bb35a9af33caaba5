"""One broker of a stopped cluster is put back from an older copy of its directory."""

import shutil
import sys

import pytest
from confluent_kafka import Producer
from harness.admin import admin_client, create_topic, end_offsets, wait_until_in_sync
from harness.brokers import KLAMM
from harness.processes import run

pytestmark = pytest.mark.only(KLAMM)


def produce(cluster, topic, *values):
    errors = []
    producer = Producer({"bootstrap.servers": cluster.bootstrap, "log_level": 0})
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    producer.flush(60)
    assert errors == [None] * len(values)


def put_back(node, copy):
    shutil.rmtree(node.data_dir)
    shutil.copytree(copy, node.data_dir)


def snapshot(node, copy):
    node.pause()
    shutil.copytree(node.data_dir, copy)
    node.resume()


def test_the_others_keep_their_records_or_set_them_aside(start_cluster, tmp_path):
    cluster = start_cluster(3)
    one, two, three = cluster.nodes
    shared = create_topic(cluster, 1, {"min.insync.replicas": 2}, placement=[1, 2, 3])
    alone = create_topic(cluster, placement=[1, 2])
    for topic in (shared, alone):
        produce(cluster, topic, *[b"in the copy"] * 100)
    snapshot(one, tmp_path / "copy")
    for topic in (shared, alone):
        produce(cluster, topic, *[b"after the copy"] * 300)
    three.stop()
    two.stop()
    one.kill()
    put_back(one, tmp_path / "copy")

    one.start()
    produce(cluster, alone, b"another history")  # With one replica in sync, nothing can tell.
    cluster.start()
    for topic in (shared, alone):
        wait_until_in_sync(cluster, topic)
    with admin_client(cluster) as admin:
        assert end_offsets(admin, shared, 1) == [400]
        assert end_offsets(admin, alone, 1) == [101]
    [kept] = (two.data_dir / "diverged").iterdir()
    assert str(kept) in two.log()
    dumped = run(sys.executable, "-m", "klamm", "log", "dump", "--records", kept).stdout
    assert dumped.count("after the copy") == 300
