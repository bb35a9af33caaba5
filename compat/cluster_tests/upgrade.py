"""A rolling upgrade from the first release, under load. It takes that release from git's history,
so it runs only when named:

    pytest -s compat/cluster_tests/upgrade.py
"""

import json

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from harness.admin import admin_client, create_topic, partitions_of, wait_until_in_sync
from harness.brokers import KLAMM, Cluster, KlammNode
from harness.install import CHECKOUT
from harness.processes import run
from harness.waiting import wait_until
from kazoo.client import KazooClient

FIRST_RELEASE = "78c04ec"
# More than make a snapshot due, and than are kept behind it.
CHANGES = 600


def install(node, source):
    """Its next start runs the package in the directory `source`, or with None this checkout."""
    prefix = ["env", f"PYTHONPATH={source}"] if source else []
    node.command = lambda: [*prefix, *KlammNode.command(node)]


@pytest.fixture
def first_release(tmp_path):
    archive = tmp_path / "release.tar"
    run("git", "archive", "--prefix=klamm/", "-o", archive, FIRST_RELEASE, cwd=CHECKOUT)
    run("tar", "-xf", archive, "-C", tmp_path)
    return tmp_path


def read_znode(cluster, path):
    zookeeper = KazooClient(cluster.zookeeper.address)
    zookeeper.start()
    try:
        return json.loads(zookeeper.get(path)[0])
    finally:
        zookeeper.stop()
        zookeeper.close()


def make_the_controller_write_a_snapshot(cluster):
    topic = create_topic(cluster, replicas=3)
    before = read_znode(cluster, "/klamm/snapshot")
    with admin_client(cluster) as admin:
        for number in range(CHANGES):
            entry = ConfigEntry(
                "retention.ms", str(10**9 + number), incremental_operation=AlterConfigOpType.SET
            )
            resource = ConfigResource("topic", topic, incremental_configs=[entry])
            admin.incremental_alter_configs([resource])[resource].result()
    wait_until(lambda: read_znode(cluster, "/klamm/snapshot") != before, "a snapshot")
    return topic


def test_the_first_release_refuses_a_directory_of_version_2_untouched(first_release):
    def files():
        return {path: path.read_bytes() for path in node.data_dir.rglob("*") if path.is_file()}

    with Cluster(KLAMM, 1) as cluster:
        [node] = cluster.nodes
        create_topic(cluster)
        node.kill()
        before = files()
        install(node, first_release)
        refused = run(*node.command(), check=False)
        assert refused.returncode and "format version 2" in refused.stderr
        assert files() == before


@pytest.mark.timeout(900)
def test_a_rolling_upgrade_under_load_fails_no_send(first_release, start_load):
    cluster = Cluster(KLAMM, 3)
    one, two, three = cluster.nodes
    for node in cluster.nodes:
        install(node, first_release)

    def restart(node, source, kill=False):
        if kill:
            node.kill()
        else:
            assert node.stop() == 0
        load.wait_for("acked")
        install(node, source)
        node.start()
        wait_until_in_sync(cluster, load.topic)

    with cluster:
        assert not any(one.data_dir.glob(".*.stamp")), "this is not the first release"
        load = start_load(cluster)
        restart(one, None)
        restart(two, first_release, kill=True)
        while (controller := read_znode(cluster, "/controller")["brokerid"]) != one.id:
            restart(cluster.node(controller), first_release)
        topic = make_the_controller_write_a_snapshot(cluster)
        restart(three, first_release)  # It starts from the newer release's snapshot.
        restart(two, None, kill=True)
        restart(three, None)
        assert len(partitions_of(cluster, topic)[0].isrs) == 3

        assert three.stop() == 0
        install(three, first_release)
        three.settings["log.dirs"] = first_release / "empty"  # Its own has a newer format too.
        refused = run(*three.command(), check=False)
        three.settings.clear()
        assert refused.returncode and "needs a newer Klamm" in refused.stderr
        install(three, None)
        three.start()
        assert load.finish() == []
        print({event: load.count(event) for event in ("acked", "failed", "read", "committed")})
        assert load.count("failed") == 0
        assert not any("Traceback" in node.log() for node in cluster.nodes)
