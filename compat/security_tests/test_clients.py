"""Real clients log in by each mechanism that they have, and are refused with Kafka's errors."""

import time
from pathlib import Path

import javaproperties
import kafka.errors
import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from harness import java
from harness.names import LOOPBACK, unique
from harness.processes import run
from harness.waiting import wait_until
from kafka import KafkaProducer
from kafka.net.sasl.oauth import AbstractTokenProvider
from support.security import PASSWORDS, WITH_PASSWORDS, jaas

WAYS = (*WITH_PASSWORDS, "OAUTHBEARER", "certificate")


class Login:
    """Alice's settings for one way in, right or forged, as each client spells them."""

    def __init__(self, cluster, files, way, right=True):
        self.way = way
        self.protocol = "SSL" if way == "certificate" else "SASL_SSL"
        self.address = f"{LOOPBACK}:{cluster.node().ports[self.protocol]}"
        self.password = PASSWORDS["alice"] if right else "wrong"
        self.authority = str(files / "ca.pem")
        self.store = str(files / ("alice.pem" if right else "forged.pem"))
        self.token = files / ("alice.token" if right else "forged.token")

    def java(self):
        settings = {
            "bootstrap.servers": self.address,
            "security.protocol": self.protocol,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.authority,
        }
        if self.way == "certificate":
            return settings | {"ssl.keystore.type": "PEM", "ssl.keystore.location": self.store}
        settings["sasl.mechanism"] = self.way
        settings["sasl.jaas.config"] = jaas(self.way, username="alice", password=self.password)
        if self.way == "OAUTHBEARER":
            settings["sasl.oauthbearer.token.endpoint.url"] = self.token.as_uri()
            settings["sasl.login.callback.handler.class"] = (
                "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
            )
        return settings

    def librdkafka(self):
        settings = {
            "bootstrap.servers": self.address,
            "security.protocol": self.protocol,
            "ssl.ca.location": self.authority,
        }
        if self.way == "certificate":
            return settings | {
                "ssl.certificate.location": self.store,
                "ssl.key.location": self.store,
            }
        settings["sasl.mechanism"] = self.way
        if self.way == "OAUTHBEARER":
            return settings | {"oauth_cb": lambda _: (self.token.read_text(), time.time() + 600)}
        return settings | {"sasl.username": "alice", "sasl.password": self.password}

    def kafka_python(self):
        class Provider(AbstractTokenProvider):
            token = self.token.read_text

        settings = {
            "bootstrap_servers": self.address,
            "security_protocol": self.protocol,
            "ssl_cafile": self.authority,
        }
        if self.way == "certificate":
            return settings | {"ssl_certfile": self.store}
        return settings | {
            "sasl_mechanism": self.way,
            "sasl_plain_username": "alice",
            "sasl_plain_password": self.password,
            "sasl_oauth_token_provider": Provider(),
        }


def test_java(guarded, files, tmp_path):
    cases = {}
    for way in WAYS:
        refusal = "Ssl" if way == "certificate" else "Sasl"
        cases[way] = Login(guarded, files, way).java(), "ok"
        forged = Login(guarded, files, way, right=False).java()
        # Under TLS 1.3 the client is done before its certificate is judged, and may miss the alert.
        cases[f"forged-{way}"] = (
            forged | {"ssl.enabled.protocols": "TLSv1.2"},
            f"{refusal}AuthenticationException",
        )
    plain = cases["PLAIN"][0]
    cases["renewed"] = plain | {"renews": "yes"}, "ok"
    cases["denied"] = plain | {"topic": "private"}, "TopicAuthorizationException"
    for name, (settings, _) in cases.items():
        (tmp_path / name).write_text(javaproperties.dumps({"topic": "alice-topic"} | settings))
    urls = ",".join(path.as_uri() for path in files.glob("*.token"))
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={urls}"
    program = java.program(
        Path(__file__).with_name("Logins.java"), flags=(*java.QUICK_FLAGS, allowed)
    )

    outcomes = run(*program, *(tmp_path / name for name in cases)).stdout.split()
    assert dict(zip(cases, outcomes, strict=True)) == {name: cases[name][1] for name in cases}


def deliver(settings, topic):
    errors = []
    with Producer(settings | {"message.timeout.ms": 50_000}) as producer:
        producer.produce(topic, b"hello", on_delivery=lambda error, _: errors.append(error))
        producer.flush(60)
    [error] = errors
    return error and error.code()


@pytest.mark.parametrize("way", WAYS)
def test_librdkafka(guarded, files, way):
    assert deliver(Login(guarded, files, way).librdkafka(), "alice-topic") is None

    errors = []
    forged = Login(guarded, files, way, right=False).librdkafka()
    with Producer(forged | {"error_cb": errors.append, "log_level": 0}) as producer:
        wait_until(lambda: producer.poll(0.05) and errors)
    expected = (KafkaError._SSL, KafkaError._TRANSPORT) if way == "certificate" else ()
    assert errors[0].code() in (expected or (KafkaError._AUTHENTICATION,))


def test_librdkafka_transacts_and_consumes_within_its_rights_only(guarded, files):
    settings = Login(guarded, files, "SCRAM-SHA-512").librdkafka()
    value = bytes(range(256)) * 3000
    with Producer(settings | {"transactional.id": unique("alice")}) as producer:
        producer.init_transactions(60)
        producer.begin_transaction()
        sent = []
        producer.produce("alice-topic", value, on_delivery=lambda _, record: sent.append(record))
        producer.commit_transaction(60)
    with Consumer(settings | {"group.id": unique("alice")}) as consumer:
        consumer.assign([TopicPartition("alice-topic", 0, sent[0].offset())])
        assert consumer.poll(60).value() == value
        consumer.commit(asynchronous=False)
    with Consumer(settings | {"group.id": "others"}) as consumer:
        consumer.subscribe(["alice-topic"])
        assert consumer.poll(60).error().code() == KafkaError.GROUP_AUTHORIZATION_FAILED
    assert deliver(settings, "private") == KafkaError.TOPIC_AUTHORIZATION_FAILED


@pytest.mark.parametrize("way", WAYS)
def test_kafka_python(guarded, files, way):
    producer = KafkaProducer(**Login(guarded, files, way).kafka_python())
    try:
        assert producer.send("alice-topic", b"hello").get(60).offset >= 0
        with pytest.raises(kafka.errors.TopicAuthorizationFailedError):
            producer.send("private", b"hello").get(60)
    finally:
        producer.close()


def test_kafka_python_is_told_of_a_wrong_password(guarded, files, caplog):
    def told():
        # It only logs the refusal, and tries again until its time is up.
        with pytest.raises(kafka.errors.KafkaError):
            KafkaProducer(**settings, bootstrap_timeout_ms=500)
        return "Invalid username or password" in caplog.text

    settings = Login(guarded, files, "PLAIN", right=False).kafka_python()
    wait_until(told)
