"""Real brokers started from Kafka's stock settings, and from variables. compat runs the image."""

import re
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from support.process import ServeProcess, clean_environment, run_klamm

STOCK = Path(__file__).parent / "stock"


@pytest.fixture
def ports():
    """A free port for each fixed one. Holding it bound keeps it from other tests."""
    with ExitStack() as stack:
        found = {}
        for fixed in ("9092", "9093"):
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            found[fixed] = holder.getsockname()[1]
        yield found


def moved(text, ports):
    return re.sub(r"(?<=:)909[23]\b", lambda match: str(ports[match[0]]), text)


def round_trip(address):
    producer = Producer({"bootstrap.servers": address})
    producer.produce("orders", b"first", partition=0)
    assert producer.flush(60) == 0
    consumer = Consumer({"bootstrap.servers": address, "group.id": "g", "fetch.wait.max.ms": 10})
    consumer.assign([TopicPartition("orders", 0, 0)])
    message = consumer.poll(60)
    consumer.commit(asynchronous=False)
    consumer.close()
    assert message.value() == b"first"


def metadata(port):
    with AdminClient({"bootstrap.servers": f"127.0.0.1:{port}"}) as admin:
        return admin.list_topics(timeout=60)


def advertised(port):
    return [(each.id, each.host, each.port) for each in metadata(port).brokers.values()]


@pytest.mark.parametrize("version", ["2.6", "3.9", "4"])
def test_stock_properties(version, tmp_path, ports):
    file = tmp_path / "server.properties"
    file.write_text(moved((STOCK / f"kafka-{version}.properties").read_text(), ports))
    flags = ("--ignore-zookeeper", "--port", 0) if version == "2.6" else ()
    with ServeProcess(file, "--data-dir", tmp_path / "data", *flags, port=None) as broker:
        round_trip(broker.bootstrap_servers)
        assert advertised(broker.port)[0][0] == (0 if version == "2.6" else 1)
        assert broker.stop() == 0
        (line,) = broker.log().splitlines()
    assert line.endswith(
        "'num.io.threads', 'num.network.threads', 'num.recovery.threads.per.data.dir',"
        " 'socket.receive.buffer.bytes', 'socket.send.buffer.bytes'"
    )


def test_options_come_from_variables(tmp_path, tmp_path_factory, ports):
    env = clean_environment() | {
        "KLAMM_PORT": str(ports["9092"]),
        "KLAMM_DATA_DIR": str(tmp_path),
        "KLAMM_TOPIC": "orders:3 other",
        "KLAMM_OVERRIDE": "cluster.id=mine 'broker.rack=a b'",
        "KLAMM_EPHEMERAL": "false",
        "KLAMM_BROKERS": "2",
        "KLAMM_HTTP_PORT": "tcp://10.0.0.1:8080",  # from Kubernetes, for a service klamm-http
    }
    with ServeProcess("--brokers", 1, port=None, env=env):
        assert run_klamm("ready", "--timeout", 60, env=env).returncode == 0
        found = metadata(ports["9092"])
        assert (found.cluster_id, len(found.brokers)) == ("mine", 1)
        assert {name: len(t.partitions) for name, t in found.topics.items()} == {
            "orders": 3,
            "other": 1,
        }
    assert (tmp_path / "meta.properties").exists()
    archive = tmp_path_factory.mktemp("backup") / "data.tar"
    assert run_klamm("backup", archive, env=env, cwd=archive.parent).returncode == 0
    refused = run_klamm("serve", env=env | {"KLAMM_BROKERS": "many"})
    assert "Invalid value for KLAMM_BROKERS" in refused.stderr


def test_an_ipv6_listener():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    with ServeProcess("--ephemeral", "--override", "listeners=PLAINTEXT://[::1]:0") as broker:
        assert broker.bootstrap_servers == f"[::1]:{broker.port}"
        round_trip(broker.bootstrap_servers)


def test_a_bad_setting_gets_one_line_and_makes_no_directory(tmp_path):
    env = clean_environment() | {"KAFKA_NUM_PARTITIONS": "many"}
    result = run_klamm("serve", "--port", 0, env=env, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr == (
        "Error: Invalid value 'many' for configuration num.partitions: it must be a whole number\n"
    )
    assert not list(tmp_path.iterdir())
