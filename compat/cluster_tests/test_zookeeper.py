"""The store's contract on a real ZooKeeper, and what a broker says when it cannot join."""

import contextlib
import shutil
import sys
import time

import pytest
import trio
from confluent_kafka import Producer
from harness.admin import admin_client, create_topic, end_offsets
from harness.brokers import KLAMM, Cluster, KlammNode
from harness.names import LOOPBACK, free_port, unique
from harness.processes import Process, run
from harness.zookeeper import ZooKeeper
from kazoo.client import KazooClient
from kazoo.exceptions import NoAuthError
from klamm.broker.cluster.store import ClusterError
from klamm.broker.cluster.zookeeper.kazoo_session import KazooSession
from klamm.broker.cluster.zookeeper.store import ZooKeeperStore
from klamm.broker.config import Settings
from support.security import write_jks
from support.store_contract import StoreContract, broker


@pytest.fixture(scope="module")
def zookeeper(tmp_path_factory):
    with contextlib.closing(ZooKeeper(tmp_path_factory.mktemp("zookeeper") / "node")) as server:
        server.start()
        yield server


@pytest.fixture
def place(zookeeper):
    return {
        "zookeeper.connect": f"{zookeeper.address}/{unique()}/nested",
        "zookeeper.session.timeout.ms": "2000",
        "zookeeper.connection.timeout.ms": "60000",
    }


class TestZooKeeper(StoreContract):
    @pytest.fixture
    def clock(self):
        """Real time."""

    @pytest.fixture
    async def connect(self, place):
        async def connect(more=None):
            settings = Settings.parse(place | (more or {}))
            store = await ZooKeeperStore.open(KazooSession(settings), settings)
            stack.callback(store.close)
            return store

        with contextlib.ExitStack() as stack:
            yield connect

    async def test_digest_credentials_keep_others_out(self, connect):
        def login(credentials):
            return {"zookeeper.digest.credentials": credentials}

        assert await (await connect(login("klamm:right"))).append(1, b"secret")
        assert (await (await connect(login("klamm:right"))).read(0)).entries == [b"secret"]
        for stranger in (login("klamm:wrong"), {}):
            with pytest.raises(ClusterError, match="denies access"):
                await connect(stranger)

    async def test_consumers_may_write_under_a_protected_root(self, connect, place):
        await connect({"zookeeper.digest.credentials": "klamm:right"})
        consumer = KazooClient(place["zookeeper.connect"])
        consumer.start(60)
        try:
            assert consumer.get_children("/consumers") == []
            consumer.create("/consumers/billing/ids", makepath=True)
            with pytest.raises(NoAuthError):
                consumer.create("/other")
        finally:
            consumer.stop()
            consumer.close()

    async def test_a_sasl_login_from_a_jaas_file_keeps_others_out(self, connect, tmp_path, caplog):
        jaas = tmp_path / "jaas.conf"
        jaas.write_text('Client { a.DigestLoginModule required username="kafka" password="pw"; };')
        login = {"java.security.auth.login.config": str(jaas), "zookeeper.set.acl": "true"}
        assert await (await connect(login)).append(1, b"secret")
        same = await connect({"zookeeper.sasl.credentials": "kafka:pw"})
        assert (await same.read(0)).entries == [b"secret"]
        with pytest.raises(ClusterError, match="denies access"):
            await connect()
        impatient = {"zookeeper.connection.timeout.ms": "3000"}
        with pytest.raises(ClusterError):
            await connect({"zookeeper.sasl.credentials": "kafka:wrong"} | impatient)
        assert "denies access" in caplog.text

    async def test_tls_with_a_client_certificate(self, connect, tmp_path, caplog):
        def store(name, **content):
            return write_jks(tmp_path / name, "s3cret", **content)

        port, trusted = free_port(), store("trusted.jks", trusts="trusted")
        with contextlib.closing(ZooKeeper(tmp_path / "node")) as server:
            server.more_config = (
                "serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n"
                f"secureClientPortAddress={LOOPBACK}\nsecureClientPort={port}\n"
                f"ssl.keyStore.location={store('own.jks', key_of='zookeeper')}\n"
                f"ssl.trustStore.location={trusted}\n"
                "ssl.keyStore.password=s3cret\nssl.trustStore.password=s3cret\n"
            )
            server.start()
            tls = {
                "zookeeper.connect": f"{LOOPBACK}:{port}",
                "zookeeper.ssl.client.enable": "true",
                "zookeeper.ssl.truststore.location": trusted,
                "zookeeper.ssl.keystore.location": store("broker.jks", key_of="broker"),
                "zookeeper.ssl.keystore.password": "s3cret",
            }
            secured, entries = await connect(tls), [bytes([n]) * 1000 for n in range(50)]
            for index, entry in enumerate(entries, 1):
                assert await secured.append(index, entry)
            assert (await secured.read(0)).entries == entries
            tls["zookeeper.ssl.truststore.location"] = store("other.jks", trusts="stranger")
            with pytest.raises(ClusterError):
                await connect(tls | {"zookeeper.connection.timeout.ms": "3000"})
            assert "certificate verify failed" in caplog.text

    async def test_an_append_outlasts_a_restart_of_zookeeper(self, connect, zookeeper):
        store = await connect()
        zookeeper.kill()
        zookeeper.start(wait=False)
        assert await store.append(1, b"entry")

    async def test_a_broker_that_hangs_loses_its_session(self, connect):
        store = await connect({"zookeeper.session.timeout.ms": "1000"})
        await store.join(broker(1))
        session = store.session.id
        with trio.fail_after(60):
            while store.connection is None or store.session.id == session:
                time.sleep(4)  # blocks the event loop, which is the fault
                await trio.sleep(1)
        assert (await store.members()).ids == ()


def test_a_broker_says_why_it_cannot_join(place, tmp_path):
    with contextlib.ExitStack() as stack:

        def serve(directory, node_id, more=None):
            settings = (
                place
                | {"node.id": node_id, "listeners": f"PLAINTEXT://{LOOPBACK}:0"}
                | (more or {})
            )
            overrides = [f"--override={key}={value}" for key, value in settings.items()]
            command = sys.executable, "-m", "klamm", "serve", *overrides
            return stack.enter_context(Process(*command, "--data-dir", tmp_path / directory))

        def refusal(process):
            assert process.wait() != 0
            assert "Traceback" not in process.output()
            return process.output().splitlines()[-1]

        first = serve("first", 1)
        first.wait_for_output("Klamm is ready")
        twin = serve("twin", 1)
        nowhere = f"{LOOPBACK}:{free_port()}"
        hidden = serve("hidden", 2, {"advertised.listeners": f"PLAINTEXT://{nowhere}"})
        hidden.wait_for_output(f"Broker 1 cannot reach this broker at '{nowhere}'")
        assert "Broker id 1 is in use by the broker at" in refusal(twin)
        assert first.stop() == 0
        assert "belongs to broker 1" in refusal(serve("first", 3))
        elsewhere = {"zookeeper.connect": place["zookeeper.connect"] + "-other"}
        assert "belongs to cluster" in refusal(serve("first", 1, elsewhere))
        down = {"zookeeper.connect": nowhere, "zookeeper.connection.timeout.ms": 300}
        assert "--ignore-zookeeper" in refusal(serve("first", 1, down))


def test_a_broker_that_ran_alone_brings_its_topics_into_a_cluster(place):
    with Cluster(KLAMM) as cluster, Cluster(KLAMM) as other:
        topic = create_topic(cluster, 2, {"retention.ms": -1})
        with Producer({"bootstrap.servers": cluster.bootstrap}) as producer:
            producer.produce(topic, b"from before", partition=1)
            assert producer.flush(60) == 0
        cluster.stop()
        cluster.settings |= place
        cluster.start()
        cluster.nodes.append(KlammNode(cluster, 2))
        cluster.start()
        run(
            sys.executable,
            "-m",
            "klamm",
            "cluster",
            "rebalance",
            "-b",
            cluster.bootstrap,
            "--drain=1",
        )
        cluster.node(1).stop()
        with admin_client(cluster) as admin:
            assert end_offsets(admin, topic, 2) == [0, 1]

        other.stop()
        other.settings |= place
        with pytest.raises(ChildProcessError, match="ran alone"):
            other.start()
        other.settings.clear()
        other.start()


def test_brokers_say_that_zookeeper_was_wiped_and_start_anew_from_their_copy():
    with Cluster(KLAMM, 2, {"zookeeper.session.timeout.ms": 2000}) as cluster:
        topic = create_topic(cluster)
        with Producer({"bootstrap.servers": cluster.bootstrap}) as producer:
            producer.produce(topic, b"kept")
            assert producer.flush(60) == 0
        cluster.zookeeper.kill()
        shutil.rmtree(cluster.zookeeper.data_dir)
        cluster.zookeeper.start()
        for node in cluster.nodes:
            assert node.process.wait() != 0
            assert "has lost metadata that this broker has seen: it was wiped" in node.log()
            assert "Traceback" not in node.log()
            (node.data_dir / ".metadata-index").unlink()

        copies = cluster.directory.glob("*/data/cluster.metadata.*.rescued")
        newest = max(copies, key=lambda path: int(path.suffixes[1][1:]))
        newest.rename(newest.with_name("cluster.metadata"))
        cluster.settings["zookeeper.connect"] = f"{cluster.zookeeper.address}/anew"
        next(node for node in cluster.nodes if node.data_dir == newest.parent).start()
        cluster.start()
        with admin_client(cluster) as admin:
            assert end_offsets(admin, topic) == [1]


def test_a_stopped_member_adopts_a_copy_of_a_partition_while_the_others_run():
    with Cluster(KLAMM, 2) as cluster:
        topic, node = create_topic(cluster, replicas=2), cluster.node(1)
        with Producer({"bootstrap.servers": cluster.bootstrap}) as producer:
            producer.produce(topic, b"kept")
            assert producer.flush(60) == 0
        node.stop()
        aside = node.data_dir / f"{topic}-0.0123abcd.aside"
        shutil.copytree(node.data_dir / f"{topic}-0", aside)
        options = ["--topic", "found", "--config", node.write_settings()]
        run(sys.executable, "-m", "klamm", "log", "adopt", aside, *options)
        node.start()
        with admin_client(cluster) as admin:
            assert end_offsets(admin, "found") == end_offsets(admin, topic) == [1]
