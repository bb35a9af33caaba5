"""TLS, on a simulated network that splits reads and writes."""

import ssl

import pytest
import trio
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from klamm.broker.config import ConfigError, load_settings
from klamm.broker.config.keys.security import LinkKeys, listener_keys
from klamm.broker.host.transport import send_all
from klamm.broker.security import stores
from klamm.broker.security.subjects import SubjectRules
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support import security
from support.security import ACLS_ON, as_user, protected, showing, trusting
from support.simulated import produce_request, simulated

TLS = {"security.protocol": "SSL"} | trusting()


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
@simulated(settings=protected("SSL"))
async def test_records_of_every_size_pass_both_ways(cluster, version):
    cluster.properties = TLS | {"ssl.enabled.protocols": version}
    await cluster.create_topic("t")
    values = [cluster.random.randbytes(size) for size in (1, 16_384, 40_000, 131_072, 1_000_000)]
    for value in values:
        await cluster.produce("t", value)
    assert await cluster.values("t") == values


@simulated(settings=protected("SSL") | {"queued.max.request.bytes": "1"})
async def test_requests_that_wait_decrypted_are_served_with_nothing_on_the_wire(cluster):
    """Over the budget a read takes less than what TLS has at hand."""
    cluster.properties = TLS
    await cluster.create_topic("t")
    client = await cluster.brokers[1].connect()
    request = produce_request("t", build_batch([Record(None, bytes(3000))], cluster.now()))
    frames = [PRODUCE.encode_request(12, number, "test", request) for number in range(100)]
    with trio.fail_after(1):
        await send_all(client._transport, b"".join(frames))
        for number in range(100):
            response = await client.receive(PRODUCE, 12, number)
            assert response.responses[0].partition_responses[0].base_offset == number


@simulated(settings=protected("SSL") | {"ssl.client.auth": "required"})
async def test_a_client_needs_a_trusted_certificate_which_names_its_user(cluster):
    broker = cluster.brokers[1]
    for properties in (None, TLS, TLS | showing("alice", "stranger")):
        with pytest.raises(OSError):
            await broker.connect(properties=properties)
    await broker.connect(properties=TLS | showing("alice"))
    [connection] = broker.node.server.connections
    assert connection.caller.principal == "User:CN=alice,OU=tests,O=klamm"


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        (protected("SASL_SSL"), "asks for no certificates"),
        (protected("SSL") | {"ssl.truststore.certificates": ""}, "any authority"),
    ],
)
def test_the_start_says_where_client_auth_is_weaker_than_it_looks(settings, warning, caplog):
    @simulated(settings=settings | {"ssl.client.auth": "required"})
    async def scenario(cluster):
        assert warning in caplog.text

    scenario()


@simulated(settings=protected("SSL"))
async def test_a_client_checks_the_brokers_issuer_and_name(cluster):
    with pytest.raises(ssl.SSLCertVerificationError):
        await cluster.brokers[1].connect(properties=TLS | trusting("stranger"))
    await cluster.brokers[1].stop()
    unnamed = cluster.add_broker(4)
    await unnamed.start()
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        await unnamed.connect(properties=TLS)
    await unnamed.connect(properties=TLS | {"ssl.endpoint.identification.algorithm": ""})


@simulated(settings=protected("SSL") | {"max.connections": "1"})
async def test_a_handshake_that_never_ends_gives_up_its_place(cluster):
    await cluster.network.interface("client").connect("broker-1", 9092)
    await trio.sleep(61)
    assert (await cluster.brokers[1].connect(properties=TLS)).still_open()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_brokers_replicate_and_fail_over_under_sasl_ssl(mechanism):
    settings = protected("SASL_SSL", mechanism) | ACLS_ON | {"connections.max.reauth.ms": "2000"}

    @simulated(brokers=3, settings=settings)
    async def scenario(cluster):
        cluster.properties = as_user("admin", protocol="SASL_SSL")
        await cluster.create_topic("t", replicas=3, configs={"min.insync.replicas": "2"})
        await cluster.produce("t", b"one")
        leader = await cluster.leader("t")
        fetchers = [each for each in leader.node.server.connections if each.in_handler]
        await trio.sleep(5)
        assert fetchers and set(fetchers) <= set(leader.node.server.connections)
        await leader.crash()
        await cluster.produce("t", b"two")
        assert await cluster.values("t") == [b"one", b"two"]

    scenario()


def test_stores_are_read_by_their_content(tmp_path):
    certificate = security.identity("broker")[1]
    locked = showing("broker", password="pw") | {"ssl.key.password": "pw"}
    pem = tmp_path / "store.pem"
    pem.write_text(locked["ssl.keystore.certificate.chain"] + locked["ssl.keystore.key"])
    in_pkcs12 = security.write_pkcs12(tmp_path / "named.jks", "broker", "pw")
    in_jks = security.write_jks(tmp_path / "real.jks", "pw", key_of="broker", trusts="trusted")
    for given in (
        {"ssl.keystore.location": in_jks, "ssl.keystore.password": "pw"},
        {"ssl.keystore.location": in_jks, "ssl.key.password": "pw"},
        locked,
        {name: text.replace("\n", " ") for name, text in locked.items()},
        {"ssl.keystore.location": str(pem), "ssl.key.password": "pw"},
        {"ssl.keystore.location": in_pkcs12, "ssl.keystore.password": "pw"},
    ):
        assert stores.read_identity(LinkKeys([given]))[1] == [certificate]
        wrong = {name: "s3cret" if text == "pw" else text for name, text in given.items()}
        with pytest.raises(ConfigError, match="password is wrong"):
            stores.read_identity(LinkKeys([wrong]))


def test_a_short_key_that_java_takes_works_with_a_warning(tmp_path, caplog):
    key, (_, model) = rsa.generate_private_key(65537, 1024), security.identity("broker")
    dates = (model.not_valid_before_utc, model.not_valid_after_utc)
    draft = x509.CertificateBuilder(model.subject, model.subject, key.public_key(), 1, *dates)
    store, lock = tmp_path / "old.p12", serialization.NoEncryption()
    certificate = draft.sign(key, hashes.SHA256())
    store.write_bytes(pkcs12.serialize_key_and_certificates(b"k", key, certificate, None, lock))
    own = {f"ssl.{kind}store.location": str(store) for kind in ("key", "trust")}
    own |= {"ssl.client.auth": "required", "ssl.endpoint.identification.algorithm": ""}

    @simulated(settings={"listener.security.protocol.map": "PLAINTEXT:SSL"} | own)
    async def scenario(cluster):
        await cluster.brokers[1].connect(properties={"security.protocol": "SSL"} | own)

    scenario()
    assert "short key" in caplog.text


def test_a_damaged_jks_store_is_refused_even_without_its_password(tmp_path):
    path = tmp_path / "trust.jks"
    security.write_jks(path, "pw", trusts="trusted")
    keys = LinkKeys([{"ssl.truststore.location": str(path)}])
    assert stores.read_authorities(keys) == stores.read_authorities(LinkKeys([trusting()]))
    whole = path.read_bytes()
    for size in range(4, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ConfigError, match="Cannot read"):
            stores.read_authorities(keys)


def test_a_listeners_own_store_beats_the_brokers_and_two_at_once_are_refused(tmp_path):
    own = tmp_path / "own.pem"
    own.write_text("".join(text for text in showing("own", "next").values() if "--" in text))
    files = {f"ssl.{kind}store.location": str(own) for kind in ("key", "trust")}
    inline = showing("broker") | trusting()
    keys = listener_keys(inline | {f"listener.name.a.{k}": text for k, text in files.items()}, "A")
    expected = [security.identity("own", "next")[1]]
    assert stores.read_identity(keys)[1] == stores.read_authorities(keys) == expected
    for read in (stores.read_identity, stores.read_authorities):
        with pytest.raises(ConfigError, match="location are set together"):
            read(LinkKeys([inline | files]))


@pytest.mark.parametrize("name", ["KAFKA_", "KAFKA_CFG_", "KAFKA_LISTENER_NAME_SSL_"])
def test_an_unset_variable_does_not_turn_client_certificates_off(name):
    empty = {f"{name}SSL_CLIENT_AUTH": ""}
    with pytest.raises(ConfigError, match=r"client\.auth' is empty"):
        load_settings(None, empty, {"listeners": "SSL://localhost:9093"})
    assert load_settings(None, empty, {}).ssl_client_auth == "none"


def test_the_variables_of_kafkas_image_name_stores_and_password_files(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "SECRETS", tmp_path)
    certificate = security.identity("broker")[1]
    lock = serialization.BestAvailableEncryption(b"pw")
    trusted = [pkcs12.PKCS12Certificate(certificate, b"ca")]
    (tmp_path / "trust.p12").write_bytes(pkcs12.serialize_java_truststore(trusted, lock))
    security.write_pkcs12(tmp_path / "key.p12", "broker", "pw")
    (tmp_path / "creds").write_text("pw\n")
    variables = {
        "KAFKA_LISTENERS": "SSL://localhost:9093",
        "KAFKA_SSL_KEYSTORE_FILENAME": "key.p12",
        "KAFKA_SSL_KEYSTORE_CREDENTIALS": "creds",
        "KAFKA_SSL_TRUSTSTORE_FILENAME": "trust.p12",
        "KAFKA_LISTENER_NAME_SSL_SSL_TRUSTSTORE_CREDENTIALS": "creds",
        "KAFKA_SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": "",
        "KAFKA_OPTS": "-Xss1m -Djava.security.auth.login.config=/etc/jaas.conf -Da=b",
    }
    keys = listener_keys(load_settings(None, variables, {}).given, "SSL")
    assert stores.read_identity(keys)[1] == stores.read_authorities(keys) == [certificate]
    assert keys.ssl_endpoint_identification_algorithm == ""
    assert keys.java_security_auth_login_config == "/etc/jaas.conf"


def test_a_jceks_store_is_answered_with_the_command_that_converts_it(tmp_path):
    path = tmp_path / "kafka.jceks"
    path.write_bytes(b"\xce\xce\xce\xce\0\0\0\2")
    with pytest.raises(ConfigError, match=rf"keytool -importkeystore -srckeystore {path} .*PKCS12"):
        stores.read_identity(LinkKeys([{"ssl.keystore.location": str(path)}]))


@pytest.mark.parametrize(
    ("subject", "user"),
    [
        ("CN=Orders,OU=Services", "orders"),
        ("CN=a,OU=b/c", "A@B/C"),
        ("CN=Orders,OU=Services,O=x", "CN=Orders,OU=Services,O=x"),
    ],
)
def test_mapping_rules_turn_a_subject_into_a_user(subject, user):
    rules = r"RULE:^CN=(.*?),OU=Services$/$1/L, RULE:CN=(\w+),OU=(\w+\/\w+)/$1@$2/U"
    assert SubjectRules(f"{rules},DEFAULT").user(subject) == user
    assert SubjectRules(rules).user("O=other") is None
