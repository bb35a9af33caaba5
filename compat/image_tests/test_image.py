"""The built image, as its own user, under settings that were written for Kafka's images."""

import re
import shlex

import pytest
from harness.admin import create_topic
from harness.brokers import KAFKA, Cluster
from harness.containers import Container
from harness.install import CHECKOUT
from harness.processes import Process, run

pytestmark = [pytest.mark.xdist_group("image"), pytest.mark.timeout(900)]

READY = "Klamm is ready on "
SCRIPTS = (
    "/opt/kafka/bin/{}.sh",
    "/opt/bitnami/kafka/bin/{}.sh",
    "/kafka/bin/{}.sh",
    "{}.sh",
    "{}",
)


def started(container, *command):
    process = container.start(*command)
    process.wait_for_output(READY)
    return process


def finished(container, *command):
    process = container.start(*command)
    assert process.wait() == 0, process.output()
    return process.output()


def test_the_default_command_the_health_check_and_the_volume(network, round_trip, tmp_path):
    volumes = {"/var/lib/kafka/data": tmp_path / "data"}
    container = Container(network, {"CLUSTER_ID": "mine"}, volumes)
    assert finished(container, "sh", "-c", "id -u > /dev/stdout; echo ~") == "1000\n/home/appuser\n"
    assert not container.is_healthy()
    assert "WARNING" not in started(container).output()
    assert container.is_healthy()
    assert "localhost:9092" in network.run("kcat", "-L", "-b", "127.0.0.1").stdout
    before = round_trip("localhost:9092")
    assert (tmp_path / "data/orders-0").stat().st_uid == 1000
    assert "cluster.id=mine" in (tmp_path / "data/meta.properties").read_text()
    assert container.stop() == 0
    started(Container(network, volumes=volumes))
    assert round_trip("localhost:9092")[:-1] == before


def test_the_compose_example_with_an_init_container(network, round_trip):
    text = (CHECKOUT / "compose.yaml").read_text()
    variables = dict(re.findall(r'^ +(K(?:AFKA|LAMM)_\w+): "?([^"\n]*)', text, re.M))
    started(Container(network, variables))
    create = "--bootstrap-server kafka:19092 --create --if-not-exists --topic"
    lines = ["cub kafka-ready -b kafka:19092 1 60", "nc -z kafka 19092"]
    lines += [f"{form.format('kafka-topics')} {create} t{n}" for n, form in enumerate(SCRIPTS)]
    lines += [
        "kafka-configs --bootstrap-server kafka:19092 --alter --entity-type users"
        " --entity-name ann --add-config 'SCRAM-SHA-512=[password=pw]'",
        "klamm users list -b kafka:19092 | grep ann",
        "echo first | kafka-console-producer --bootstrap-server kafka:19092 --topic orders",
        "kafka-cluster cluster-id --bootstrap-server kafka:19092",
        "kafka-broker-api-versions --bootstrap-server kafka:19092",
        "kafka-topics --bootstrap-server kafka:19092 --list",
    ]
    output = Container(network).run("bash", "-ec", "\n".join(lines)).stdout
    assert "Cluster ID: " in output
    assert "kafka:19092 (id: 1 rack: null isFenced: false)" in output
    assert output.split()[-6:] == ["orders", "t0", "t1", "t2", "t3", "t4"]
    assert "first" in round_trip("localhost:9092")
    assert '"orders" with 3 partitions' in network.run("kcat", "-L", "-b", "127.0.0.1").stdout
    fetch = "import urllib.request as r; print(r.urlopen('http://localhost:8080/healthz').status)"
    assert network.run("python", "-c", fetch).stdout == "200\n"


def test_bitnami_with_keytools_stores_users_a_script_and_its_own_user(
    network, round_trip, tmp_path
):
    certs, scripts, volume = tmp_path / "certs", tmp_path / "scripts", tmp_path / "volume"
    certs.mkdir()
    scripts.mkdir()
    (scripts / "more.sh").write_text(
        "echo num.partitions=2 >> /opt/bitnami/kafka/config/server.properties"
    )
    for line in (
        "-genkeypair -keystore kafka.keystore.jks -keyalg RSA -dname CN=localhost",
        "-exportcert -keystore kafka.keystore.jks -rfc -file own.pem",
        "-importcert -keystore kafka.truststore.jks -file own.pem -noprompt",
    ):
        secret = ("-storetype", "JKS", "-storepass", "s3cret", "-keypass", "s3cret")
        run("keytool", *line.split(), *secret, cwd=certs)
    variables = {
        "KAFKA_CFG_NODE_ID": "0",
        "KAFKA_CFG_PROCESS_ROLES": "controller,broker",
        "KAFKA_CFG_CONTROLLER_QUORUM_VOTERS": "0@kafka:9093",
        "KAFKA_CFG_LISTENERS": "SASL_SSL://:9092,CONTROLLER://:9093,SSL://:9094",
        "KAFKA_CFG_ADVERTISED_LISTENERS": "SASL_SSL://localhost:9092,SSL://localhost:9094",
        "KAFKA_CERTIFICATE_PASSWORD": "s3cret",
        "KAFKA_CLIENT_USERS": "ann",
        "KAFKA_CLIENT_PASSWORDS": "pw",
    }
    volumes = {
        "/bitnami/kafka": volume,
        "/opt/bitnami/kafka/config/certs": certs,
        "/docker-entrypoint-initdb.d": scripts,
    }
    container = Container(network, variables, volumes, user="1001")
    started(container, "/entrypoint.sh", "/opt/bitnami/scripts/kafka/run.sh")
    assert container.is_healthy()
    trust = ["-X", f"ssl.ca.location={certs / 'own.pem'}"]
    login = ["sasl.mechanism=SCRAM-SHA-512", "sasl.username=ann", "sasl.password=pw"]
    options = [f"-X{each}" for each in ("security.protocol=SASL_SSL", *login)]
    round_trip("localhost:9092", *trust, *options)
    assert (volume / "data/meta.properties").exists()
    assert "with 2 partitions" in network.run("kcat", "-Lb", "localhost", *trust, *options).stdout
    no_certificate = ("-L", "-m", 2, "-b", "localhost:9094", "-Xsecurity.protocol=SSL", *trust)
    assert "certificate required" in network.run("kcat", *no_certificate, check=False).stderr


def test_one_service_in_place_of_a_kraft_cluster(network):
    variables = {"KLAMM_BROKERS": "3", "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://kafka:9092"}
    container = Container(network, variables | {"KAFKA_CREATE_TOPICS": "orders:1:3"})
    assert "kafka:9092,kafka:9093,kafka:9094" in started(container).output()
    assert container.is_healthy()
    container.run("klamm", "produce", "orders", "-b", "kafka:9094", input="first\n")


def test_strimzi_calls_kafkas_own_start_script(network, round_trip):
    container = Container(network)
    listeners = "listeners=PLAINTEXT://:19092,CONTROLLER://:9093"
    started(
        container,
        "bin/kafka-server-start.sh",
        "config/kraft/server.properties",
        "--override",
        listeners,
    )
    assert container.is_healthy()
    round_trip("localhost:19092")


def test_debeziums_variables_and_volume(network, tmp_path):
    variables = {"NODE_ID": "4", "NODE_ROLE": "combined", "ADVERTISED_HOST_NAME": "kafka"}
    container = Container(network, variables, {"/kafka/data": tmp_path / "volume"})
    started(container, "/docker-entrypoint.sh", "start")
    assert "broker 4 at kafka:9092" in network.run("kcat", "-L", "-b", "127.0.0.1").stdout
    assert (tmp_path / "volume/klamm/meta.properties").exists()


def test_wurstmeisters_commands_and_volume(network, tmp_path):
    variables = {
        "HOSTNAME_COMMAND": "hostname",
        "KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://_{HOSTNAME_COMMAND}:9092",
        "KAFKA_CREATE_TOPICS": "orders:2:1",
    }
    container = Container(network, variables, {"/kafka": tmp_path / "volume"})
    started(container, "start-kafka.sh")
    container.run("klamm", "backup", "backup.tar")
    assert "at kafka:9092" in network.run("kcat", "-L", "-b", "127.0.0.1").stdout
    assert (tmp_path / "volume/klamm/meta.properties").exists()


@pytest.mark.parametrize(
    ("mount", "variables", "entry_point", "user", "owner"),
    [
        ("/var/lib/kafka/data", {}, (), None, 1000),
        ("/data", {"KAFKA_LOG_DIRS": "/data/logs"}, ("/etc/confluent/docker/run",), None, 1000),
        ("/var/lib/kafka/data", {}, (), "root", 0),
    ],
)
def test_a_folder_that_docker_made_for_root(
    network, tmp_path, mount, variables, entry_point, user, owner
):
    (tmp_path / "data").mkdir(0o755)
    container = Container(network, variables, {mount: tmp_path / "data"}, user)
    container.start(entry_point=entry_point).wait_for_output(READY)
    assert container.is_healthy()
    assert next(tmp_path.glob("data/**/meta.properties")).stat().st_uid == owner


def test_wurstmeisters_volume_and_zookeeper_stay_kafkas_and_the_printed_steps_import_them(
    network, round_trip, tmp_path
):
    """That image runs as root, and has ZooKeeper generate its id."""
    volume = tmp_path / "volume"
    volume.mkdir(0o755)
    with Cluster(KAFKA, release="2.8") as kafka:
        topic = create_topic(kafka)
        run("kcat", "-b", kafka.bootstrap, "-P", "-t", topic, input="from-kafka")
        kafka.node().stop()
        run("cp", "--archive", kafka.node().data_dir, volume / "kafka-logs-c0ffee")
        zookeeper = kafka.zookeeper
        zookeeper.stop()
        with Process(*network.enter, *zookeeper.command()) as moved:
            moved.wait_until(
                lambda: (
                    not network.run(
                        "bash", "-c", f"</dev/tcp/127.0.0.1/{zookeeper.port}", check=False
                    ).returncode
                ),
                "ZooKeeper",
            )
            given = {
                "KAFKA_ZOOKEEPER_CONNECT": f"kafka:{zookeeper.port}",
                "KAFKA_ADVERTISED_HOST_NAME": "localhost",
            }

            def follow_advice(volumes):
                container = Container(network, given, volumes)
                advice = container.run("klamm", "serve", check=False).stderr
                variables = dict(re.findall(r"(KLAMM_\w+)=(\S*\w)", advice))
                return Container(network, given | variables, volumes), advice

            container, advice = follow_advice({})
            assert "holds an Apache Kafka cluster" in advice
            for _ in range(2):
                assert "id=1001]" in started(container).output()
                container.stop()
            copy, _ = follow_advice({})
            assert "id=1002]" in started(copy).output()
            copy.stop()
            forget = (
                f"from kazoo.client import KazooClient as K; k = K('127.0.0.1:{zookeeper.port}');"
                " k.start(); k.delete('/klamm-1', recursive=True)"
            )
            container.run("python", "-c", forget)

            before = listing(volume / "kafka-logs-c0ffee")
            container, advice = follow_advice({"/kafka": volume})
            finished(container, *shlex.split(re.search(r"SERVICE (.*)", advice)[1]))
            started(container)
            assert round_trip("localhost:9092", topic=topic)[0] == "from-kafka"
    assert listing(volume / "kafka-logs-c0ffee") == before
    assert volume.stat().st_uid == 0


def listing(folder):
    return run("find", folder, "-printf", r"%p %U %s %T@\n").stdout


def test_a_volume_that_kafka_wrote_is_left_alone_and_the_printed_steps_import_it(
    network, round_trip, tmp_path
):
    with Cluster(KAFKA) as kafka:
        topic = create_topic(kafka)
        run("kcat", "-b", kafka.bootstrap, "-P", "-t", topic, input="from-kafka")
        kafka.node().stop()
        run("cp", "--archive", kafka.node().data_dir, tmp_path / "data")
    run("chown", "-R", "1001", tmp_path / "data")  # Bitnami's user
    before, volumes = listing(tmp_path / "data"), {"/var/lib/kafka/data": tmp_path / "data"}
    advice = Container(network, volumes=volumes).run("klamm", "serve", check=False).stderr
    variables = dict(re.findall(r"environment: (\w+)=(.*)", advice))
    volumes[re.search(r"volumes: klamm-data:(.*)", advice)[1]] = tmp_path / "new"
    container = Container(network, variables, volumes, re.search(r'user: "(.*)"', advice)[1])
    finished(container, *shlex.split(re.search(r"SERVICE (.*)", advice)[1]))
    started(container)
    assert round_trip("localhost:9092", topic=topic)[0] == "from-kafka"
    assert listing(tmp_path / "data") == before
