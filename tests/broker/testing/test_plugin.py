"""The pytest plugin, in projects of its own."""

import os
import re
import subprocess
import sys
import textwrap

import pytest
from support.embedded import http


@pytest.fixture
def project(tmp_path):
    def run(*arguments, **files):
        for name, text in {"pytest_ini": "[pytest]", **files}.items():
            stem, _, suffix = name.rpartition("_")
            (tmp_path / f"{stem}.{suffix}").write_text(textwrap.dedent(text))
        plugin = ["-p", "klamm.broker.testing.plugin"]
        return subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--strict-markers", *plugin, *arguments],
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        ).stdout

    return run


def test_a_run_that_does_not_use_it_imports_no_broker(project):
    test = """
        import sys
        def test_nothing():
            ours = ("klamm", "trio", "msgspec")
            assert {name for name in sys.modules if name.startswith(ours)} == {
                "klamm", "klamm.broker", "klamm.broker.testing", "klamm.broker.testing.plugin",
                "klamm.broker.testing.plugin_options",
            }
    """
    assert "1 passed" in project(test_a_py=test)


def test_markers_scopes_and_the_report_of_a_failure(project):
    test = """
        import pytest
        from confluent_kafka import Consumer, Producer, TopicPartition

        pytestmark = pytest.mark.kafka_cluster(topics=["orders"], settings={"num.partitions": 2})

        @pytest.mark.parametrize("turn", [1, 2])
        def test_scopes(kafka_cluster, kafka_cluster_module, kafka_cluster_session, turn):
            clusters = kafka_cluster, kafka_cluster_module, kafka_cluster_session
            for cluster in clusters:
                cluster.produce("orders", "a")
            assert [len(each.records("orders")) for each in clusters] == [1, turn, turn]
            assert [each.topics()["orders"] for each in clusters] == [2, 2, 1]

        @pytest.mark.kafka_cluster(brokers=2, settings={"auto.create.topics.enable": False})
        class TestClass:
            def test_markers_add_up(self, kafka_cluster_class):
                assert kafka_cluster_class.topics() == {"orders": 2}
                assert kafka_cluster_class.bootstrap_servers.count(",") == 1

        def test_fails(kafka_cluster):
            servers = {"bootstrap.servers": kafka_cluster.bootstrap_servers}
            kafka_cluster.produce("orders", *"abc", partition=1)
            with Consumer(servers | {"group.id": "billing"}) as consumer:
                consumer.commit(offsets=[TopicPartition("orders", 1, 1)], asynchronous=False)
            kafka_cluster.faults.error("Produce", "INVALID_RECORD")
            with Producer(servers) as producer:
                producer.produce("orders", "d", partition=0)
            assert False
    """
    output = project(test_a_py=test)
    assert "1 failed, 3 passed" in output
    assert "orders: 2 partition(s), 3 record(s)" in output
    assert "'billing' (classic) is Empty, has 0 member(s), lags in orders-1 by 2" in output
    assert "1 x INVALID_RECORD for Produce of 'orders-0', to 'rdkafka' by broker 1" in output


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n", "2", "--dist", "each"]])
def test_one_cluster_is_there_at_import_and_is_reset_between_tests(project, options):
    output = project(
        *options,
        pytest_ini="""
            [pytest]
            kafka_env = SHOP_KAFKA
            schema_registry_env = SHOP_REGISTRY
            kafka_topics = orders
            kafka_settings = num.partitions = 3
        """,
        conftest_py="import service",
        service_py="import os; SERVERS = os.environ['SHOP_KAFKA']",
        test_a_py="""
            import os, pytest, service

            @pytest.mark.parametrize("turn", [1, 2])
            def test_it(kafka_cluster, kafka_cluster_session, turn):
                assert service.SERVERS == kafka_cluster.bootstrap_servers
                assert os.environ["SHOP_REGISTRY"] == kafka_cluster.schema_registry_url
                assert kafka_cluster is kafka_cluster_session
                assert kafka_cluster.topics() == {"orders": 3}
                assert kafka_cluster.produce("orders", "a")[0].offset == 0
                kafka_cluster.faults.kill_broker()
        """,
    )
    assert f"{4 if options else 2} passed" in output, output


def test_every_cluster_of_a_run_can_be_like_a_release(project):
    test = """
        import pytest
        from klamm.protocol.errors import KafkaError
        def test_a_later_setting_is_unknown(kafka_cluster):
            with pytest.raises((KafkaError, ValueError), match="Unknown topic config"):
                kafka_cluster.create_topic("t", configs={"compression.gzip.level": 3})
    """
    assert "1 passed" in project("--like-kafka", "2.8", test_a_py=test)


_CHAOTIC = """
    import pytest

    def test_fails(kafka_cluster):
        assert False

    @pytest.mark.kafka_cluster(chaos=None)
    def test_is_spared(kafka_cluster):
        assert "Chaos" not in kafka_cluster.report()
"""


@pytest.mark.parametrize(
    ("options", "seed"),
    [
        (["--kafka-chaos=0"], "0"),
        (["--kafka-chaos"], r"\d+"),
        (["-pxdist", "-n1", "--kafka-chaos"], r"\d+"),
    ],
)
def test_a_failure_under_chaos_gives_the_seed(project, options, seed):
    output = project(
        *options, "test_a.py", test_a_py=_CHAOTIC, test_b_py="def test_not_named(): 1/0"
    )
    assert "1 failed, 1 passed" in output
    [drawn] = re.findall(f"Klamm ran with --kafka-chaos=({seed})\n", output)
    assert f"Chaos with seed {drawn} " in output


def test_a_failed_tests_cluster_is_held_until_enter(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "def test_fails(kafka_cluster):\n    assert not kafka_cluster.produce('orders', 'tea')\n"
    )
    plugin = ["-p", "klamm.broker.testing.plugin"]
    with subprocess.Popen(
        [sys.executable, "-m", "pytest", *plugin, "--kafka-hold"],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        cwd=tmp_path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as run:
        url = next(line for line in run.stdout if line.startswith("The console of")).split()[-1]
        assert b"tea" in http(f"{url}/topics/orders/records")[1]
        assert "1 failed" in run.communicate("\n")[0]
