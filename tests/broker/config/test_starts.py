"""Real brokers started from Kafka's stock settings, the Dockerfile and the compose example.

No container engine takes part: the image's commands run directly, with its variables. Only the
ports and the data directory are changed.
"""

import json
import os
import re
import socket
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from support.process import ServeProcess, clean_environment, run_klamm

ROOT = Path(__file__).parents[3]
STOCK = Path(__file__).parent / "stock"
DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")


@pytest.fixture
def ports():
    """A free port for each fixed one. Holding it bound keeps it from other tests."""
    with ExitStack() as stack:
        found = {}
        for fixed in ("9092", "9093", "19092"):
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            found[fixed] = holder.getsockname()[1]
        yield found


def moved(text, ports):
    return re.sub(r"(?<=:)1?909[23]\b", lambda match: str(ports[match[0]]), text)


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


def image_command(instruction):
    program, *arguments = json.loads(re.search(rf"^{instruction} (\[.*)", DOCKERFILE, re.M)[1])
    assert program == "klamm"
    return arguments


def start_image(tmp_path, variables):
    declared = dict(each.split("=") for each in re.search("^ENV (.*)", DOCKERFILE, re.M)[1].split())
    assert f"VOLUME {declared['KAFKA_LOG_DIR']}\n" in DOCKERFILE
    del declared["PATH"]
    env = clean_environment() | declared | {"KAFKA_LOG_DIR": str(tmp_path)} | variables
    assert image_command("CMD") == ["serve"]
    broker = ServeProcess(port=None, env=env)
    health = run_klamm(*image_command("HEALTHCHECK .* CMD"), "--timeout", 60, env=env)
    return broker, health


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


def test_the_image(tmp_path, ports):
    variables = {"KAFKA_PORT": str(ports["9092"]), "CLUSTER_ID": "MkU3OEVBNTcwNTJENDM2Qk"}
    broker, health = start_image(tmp_path, variables)
    with broker:
        assert health.returncode == 0, health.stderr
        assert advertised(ports["9092"]) == [(1, "localhost", ports["9092"])]
        assert metadata(ports["9092"]).cluster_id == variables["CLUSTER_ID"]
        round_trip(broker.bootstrap_servers)
        assert broker.stop() == 0
    assert (tmp_path / "orders-0").is_dir()


def test_the_compose_example(tmp_path, ports):
    # The service's name means nothing outside the compose network.
    text = moved((ROOT / "compose.yaml").read_text(), ports).replace("//kafka:", "//127.0.0.1:")
    broker, health = start_image(tmp_path, dict(re.findall(r"^ +(KAFKA_\w+): (.*)", text, re.M)))
    with broker:
        assert health.returncode == 0, health.stderr
        assert advertised(ports["9092"]) == [(1, "localhost", ports["9092"])]
        assert advertised(ports["19092"]) == [(1, "127.0.0.1", ports["19092"])]
        assert len(metadata(ports["9092"]).topics["orders"].partitions) == 3
        round_trip(broker.bootstrap_servers)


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


@pytest.mark.skipif(sys.platform == "win32", reason="The image's scripts need a POSIX shell")
@pytest.mark.kafka_cluster(topics=["made"])
def test_the_images_scripts_answer_under_each_of_their_names(kafka_cluster, tmp_path):
    [line] = re.findall(r"^RUN (mkdir -p /opt/kafka/bin .*)", DOCKERFILE, re.MULTILINE)
    (tmp_path / "usr/bin").mkdir(parents=True)
    line = re.sub(r"/opt/kafka/bin|/usr/bin", lambda found: f"{tmp_path}{found[0]}", line)
    subprocess.run(["sh", "-c", line], check=True)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.defpath])
    for form in ("opt/kafka/bin/{}.sh", "usr/bin/{}.sh", "usr/bin/{}"):
        for name, arguments, words in (
            ("kafka-topics", ["--list"], "made\n"),
            ("kafka-broker-api-versions", [], "(id: 1 rack: null)"),
            ("kafka-cluster", ["cluster-id"], "Cluster ID: "),
        ):
            server = "--bootstrap-server", kafka_cluster.bootstrap_servers
            command = [tmp_path / form.format(name), *arguments, *server]
            environment = clean_environment() | {"PATH": path}
            assert words in subprocess.check_output(command, env=environment, text=True)
