"""`--secure`, and the same in LocalCluster and the fixture, with real clients."""

import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer
from klamm import LocalCluster
from support.process import ServeProcess, clean_environment, run_klamm
from support.security import ACLS_ON, protected


def deliver(settings):
    errors = []
    with Producer(settings | {"message.timeout.ms": 50_000}) as producer:
        producer.produce("t", b"hello", on_delivery=lambda error, _: errors.append(error))
        producer.flush(60)
    assert errors == [None]


def test_the_printed_settings_let_a_client_in_and_their_files_go_with_the_broker():
    with ServeProcess("--secure", "--ephemeral", "--topic", "t") as broker:
        lines = iter(broker.process.stdout)
        title = next(line for line in lines if line.startswith("# For librdkafka"))
        printed = [next(lines) for _ in range(5)]
        path = Path(title.partition("also in ")[2].strip())
        assert path.read_text() == "".join(printed)
        assert path.parent.stat().st_mode & 0o077 == 0
        settings = dict(line.strip().split("=", 1) for line in printed)
        assert settings["security.protocol"] == "SASL_SSL"
        deliver(settings | {"bootstrap.servers": broker.bootstrap_servers})
        assert broker.stop() == 0
        assert settings["sasl.password"] not in broker.log()
    assert not path.parent.exists()


@pytest.mark.kafka_cluster(secure=True, brokers=2, topics="t", settings=ACLS_ON)
def test_the_fixture_protects_its_brokers_from_each_other_too(kafka_cluster):
    producer = KafkaProducer(**kafka_cluster.client_settings("kafka-python"), acks="all")
    producer.send("t", b"hello").get(60)
    producer.close()
    assert [each.value for each in kafka_cluster.records("t")] == [b"hello"]


def test_a_client_certificate_can_take_the_place_of_the_password():
    mutual = {"listeners": "SSL://127.0.0.1:0", "ssl.client.auth": "required"}
    with LocalCluster(secure=True, topics="t", settings=mutual | ACLS_ON) as cluster:
        assert "sasl.password" not in cluster.client_settings()
        deliver(cluster.client_settings())


def test_the_health_check_needs_no_login():
    settings = protected("SASL_SSL")
    with LocalCluster(settings=settings) as cluster:
        settings["listeners"] = f"PLAINTEXT://{cluster.bootstrap_servers}"
        variables = {f"KAFKA_{k.upper().replace('.', '_')}": text for k, text in settings.items()}
        result = run_klamm("ready", "--timeout", 60, env=clean_environment() | variables)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_plaintext_broker_imports_no_cryptography():
    program = (
        "import sys, klamm\n"
        "with klamm.LocalCluster():\n"
        "    print(*{'cryptography', 'jwt', 'klamm.broker.security.login'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
