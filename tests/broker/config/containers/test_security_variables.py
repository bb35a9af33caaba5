"""Each image's security variables are honoured, or stop the start."""

import pytest
from klamm.broker.config import ConfigError, Listener, load_settings
from klamm.broker.config.containers import images
from klamm.broker.config.keys.security import listener_keys
from klamm.broker.security.exchange import LoginFailed
from klamm.broker.security.jaas import options_for, zookeeper_login
from support.security import as_user, jaas, showing, trusting, write_jks
from support.simulated import simulated

TLS = {"security.protocol": "SSL"} | trusting()
MAP = "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP"
WITH_TLS = {MAP: "PLAINTEXT:SSL", "KAFKA_CERTIFICATE_PASSWORD": "pw"}
WITH_SASL = {MAP: "PLAINTEXT:SASL_PLAINTEXT"}
IN_IMAGE = {"KLAMM_IN_CONTAINER": "1"}
WITH_ZOOKEEPER = {"KAFKA_CFG_ZOOKEEPER_CONNECT": "zookeeper:2181"}
LOGIN = {"KAFKA_ZOOKEEPER_USER": "kafka", "KAFKA_ZOOKEEPER_PASSWORD": "p:w"}


def load(variables):
    return load_settings(None, variables, {})


def who_gets_in(variables, clients):
    """The names of those clients that a broker with these variables serves."""
    served = []

    @simulated(settings=load(variables).given)
    async def scenario(cluster):
        for name, properties in clients.items():
            try:
                await cluster.brokers[1].connect(properties=properties)
                served.append(name)
            except (OSError, LoginFailed):
                pass

    scenario()
    return served


def logins(*pairs, mechanism="PLAIN"):
    return {
        pair: as_user(pair.split(":")[0], mechanism, password=pair.split(":")[1]) for pair in pairs
    }


@pytest.fixture
def certs(root):
    folder = root / "bitnami/kafka/config/certs"
    write_jks(folder / "kafka.keystore.jks", "pw", key_of="broker")
    write_jks(folder / "kafka.truststore.jks", "pw", trusts="trusted")
    return folder


CERTIFICATES = {
    "none": TLS,
    "stranger": TLS | showing("eve", "stranger"),
    "trusted": TLS | showing("alice"),
}


@pytest.mark.parametrize(
    ("variables", "served"),
    [
        ({}, ["trusted"]),
        ({"KAFKA_TLS_CLIENT_AUTH": ""}, ["trusted"]),
        ({"KAFKA_TLS_CLIENT_AUTH": "required", "KAFKA_SSL_CLIENT_AUTH": "none"}, ["trusted"]),
        ({"KAFKA_TLS_CLIENT_AUTH": "none", "KAFKA_CFG_SSL_CLIENT_AUTH": "required"}, ["trusted"]),
        (
            {"KAFKA_TLS_CLIENT_AUTH": "none", "KAFKA_TLS_PLAINTEXT_CLIENT_AUTH": "required"},
            ["trusted"],
        ),
        (
            {
                "KAFKA_TLS_CLIENT_AUTH": "none",
                "KAFKA_EXTRA_FLAGS": "--override=ssl.client.auth=required",
            },
            ["trusted"],
        ),
        ({"KAFKA_TLS_CLIENT_AUTH": "requested"}, ["none", "trusted"]),
        ({"KAFKA_TLS_CLIENT_AUTH": "none"}, list(CERTIFICATES)),
    ],
)
def test_bitnami_asks_for_certificates(certs, variables, served, caplog):
    assert who_gets_in(WITH_TLS | variables, CERTIFICATES) == served
    assert "Ignoring" not in caplog.text


def test_a_client_without_a_certificate_gets_in_once_the_tables_are_patched_out(monkeypatch):
    stores = showing("broker") | trusting()
    variables = {f"KAFKA_CFG_{name.upper().replace('.', '_')}": t for name, t in stores.items()}
    variables |= {MAP: "PLAINTEXT:SSL", "KAFKA_TLS_CLIENT_AUTH": "required"}
    assert who_gets_in(variables, CERTIFICATES) == ["trusted"]
    monkeypatch.setattr(images, "completed", lambda variables, given: given)
    assert "none" in who_gets_in(variables, CERTIFICATES)


def test_bitnami_with_pem_files(root):
    folder = root / "opt/bitnami/kafka/config/certs"
    folder.mkdir(parents=True)
    own = showing("broker", password="pw")
    (folder / "kafka.keystore.key").write_text(own["ssl.keystore.key"])
    (folder / "kafka.keystore.pem").write_text(own["ssl.keystore.certificate.chain"])
    variables = WITH_TLS | {"KAFKA_TLS_TYPE": "PEM"}
    with pytest.raises(ConfigError, match=r"Mount .*/kafka\.truststore\.pem"):
        load(variables)
    (folder / "kafka.truststore.pem").write_text(trusting()["ssl.truststore.certificates"])
    assert who_gets_in(variables, CERTIFICATES) == ["trusted"]


def test_bitnami_finds_a_mounted_file_under_the_name_of_its_copy(certs):
    named = {
        "KAFKA_CFG_SSL_KEYSTORE_LOCATION": "/opt/bitnami/kafka/config/certs/kafka.keystore.jks"
    }
    assert load(WITH_TLS | named).ssl_keystore_location == str(certs / "kafka.keystore.jks")


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_bitnamis_users(mechanism, root, caplog):
    (root / "secret").write_text('pw;q"\\x\n')
    variables = WITH_SASL | {
        "KAFKA_CFG_INTER_BROKER_LISTENER_NAME": "PLAINTEXT",
        "KAFKA_CLIENT_USERS": "ann,bo",
        "KAFKA_CLIENT_PASSWORDS_FILE": str(root / "secret"),
    }
    tried = logins("ann:pw", 'bo:q\\"\\\\x', "bo:pw", "user:bitnami", mechanism=mechanism)
    assert who_gets_in(variables, tried) == list(tried)[:2]
    assert "Ignoring" not in caplog.text


def test_bitnamis_default_user_exists_only_where_no_other_can(caplog):
    default = logins("user:bitnami")
    assert who_gets_in(WITH_SASL | IN_IMAGE, default) == list(default)
    assert "default password" in caplog.text
    entry = {"KAFKA_CFG_LISTENER_NAME_PLAINTEXT_PLAIN_SASL_JAAS_CONFIG": jaas("PLAIN", user_a="b")}
    for more in (entry, {"KAFKA_CFG_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-512"}):
        assert '"bitnami"' not in str(load(WITH_SASL | IN_IMAGE | more).given)


def test_bitnamis_default_password_exists_only_where_its_image_has_it(root):
    leftover = {
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:SASL_PLAINTEXT",
        "KAFKA_CFG_NUM_PARTITIONS": "2",
    }
    for variables in (WITH_SASL, leftover | IN_IMAGE):
        assert '"bitnami"' not in str(load(variables).given)
        with pytest.raises(ConfigError, match="no password"):
            load(variables | {"KAFKA_CLIENT_USERS": "ann"})
    assert '"bitnami"' in str(load(WITH_SASL | {"KAFKA_CLIENT_PASSWORDS": "bitnami"}).given)
    (root / "bitnami/kafka/config").mkdir(parents=True)
    (root / "bitnami/kafka/config/server.properties").write_text("num.partitions=2")
    assert "user_user" not in str(load(WITH_SASL | IN_IMAGE).given)


def test_bitnamis_brokers_log_in_to_each_other():
    variables = {
        "KAFKA_CFG_LISTENERS": "INTERNAL://:1,SASL_PLAINTEXT://:2",
        MAP: "INTERNAL:SASL_PLAINTEXT",
        "KAFKA_CFG_LISTENER_NAME_SASL_PLAINTEXT_SASL_ENABLED_MECHANISMS": "PLAIN",
        "KAFKA_INTER_BROKER_USER": "broker",
        "KAFKA_INTER_BROKER_PASSWORD": "b",
        "KAFKA_BROKER_USER": "ann",
        "KAFKA_BROKER_PASSWORD": "a",
    }
    given = load(variables | WITH_ZOOKEEPER).given
    inner, outer = (listener_keys(given, name, "PLAIN") for name in ("INTERNAL", "SASL_PLAINTEXT"))
    own = {"username": "broker", "password": "b", "user_broker": "b"}
    assert options_for(inner, "PLAIN", []) == own | {"user_ann": "a"}
    assert options_for(outer, "PLAIN", []) == {"user_ann": "a"}
    assert outer.sasl_enabled_mechanisms == ("PLAIN",)


def test_bitnamis_mounted_jaas_file_has_the_users(root):
    path = root / "opt/bitnami/kafka/config/kafka_jaas.conf"
    path.parent.mkdir(parents=True)
    path.write_text(f"KafkaServer {{ {jaas('PLAIN', user_ann='pw')} }};")
    assert who_gets_in(WITH_SASL, logins("ann:pw", "user:bitnami")) == ["ann:pw"]


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({"KAFKA_ZOOKEEPER_PROTOCOL": "SASL"}, ("kafka", "p:w")),
        ({}, ("kafka", "p:w")),
        ({"KAFKA_ZOOKEEPER_PROTOCOL": "PLAINTEXT"}, None),
    ],
)
def test_bitnamis_login_to_zookeeper(more, expected):
    assert zookeeper_login(load(WITH_ZOOKEEPER | LOGIN | more)) == expected


def test_tls_to_zookeeper_from_bitnamis_variables_and_from_javas_options(certs, caplog):
    store = write_jks(certs / "zookeeper.truststore.jks", "zk", trusts="trusted")
    options = f"-Dzookeeper.client.secure=true -Dzookeeper.ssl.trustStore.location={store}"
    for variables in (
        {"KAFKA_ZOOKEEPER_PROTOCOL": "SSL", "KAFKA_ZOOKEEPER_TLS_TRUSTSTORE_PASSWORD": "zk"},
        {"KAFKA_OPTS": f"{options} -Dzookeeper.ssl.trustStore.password=zk"},
    ):
        settings = load(WITH_ZOOKEEPER | variables)
        assert settings.zookeeper_ssl_client_enable
        assert settings.zookeeper_ssl_truststore_location == store
        assert settings.zookeeper_ssl_truststore_password == "zk"
    assert not caplog.messages


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        (WITH_ZOOKEEPER | {"KAFKA_ZOOKEEPER_PROTOCOL": "SSL"}, "unprotected"),
        (WITH_ZOOKEEPER | LOGIN | {"KAFKA_ZOOKEEPER_PROTOCOL": "SASL_SSL"}, "unprotected"),
        (WITH_ZOOKEEPER | {"KAFKA_ZOOKEEPER_PROTOCOL": "SASL"}, "set KAFKA_ZOOKEEPER_USER"),
        (WITH_ZOOKEEPER | {"KAFKA_ZOOKEEPER_PROTOCOL": "tls"}, "must be PLAINTEXT"),
        (WITH_TLS | {"KAFKA_TLS_CLIENT_AUTH": "yes"}, "required, requested or none"),
        (WITH_TLS | {"KAFKA_TLS_OUTER_CLIENT_AUTH": "required"}, "names none of the listeners"),
        (WITH_SASL | {"KAFKA_CLIENT_USERS": "a,b", "KAFKA_CLIENT_PASSWORDS": "x"}, "has 2 entries"),
        (WITH_SASL | {"KAFKA_CLIENT_PASSWORDS_FILE": "missing"}, "No such file"),
        ({"ALLOW_PLAINTEXT_LISTENER": "no"}, "no listener has TLS or SASL"),
        ({"KAFKA_AUTHORIZER_CLASS_NAME": "io.confluent.ServerAuthorizer"}, "unprotected"),
    ],
)
def test_what_cannot_be_honoured_stops_the_start(variables, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load(variables)


@pytest.mark.parametrize("variable", ["KAFKA_OPTS", "EXTRA_ARGS", "JAVA_TOOL_OPTIONS"])
def test_a_jaas_file_among_the_jvms_options(variable, root):
    path = root / "jaas.conf"
    variables = {variable: f"-Xss1m -Djava.security.auth.login.config={path}"}
    path.write_text('\ufeffClient { a.B required username="u" password="p"; };', encoding="utf-8")
    assert zookeeper_login(load(variables)) == ("u", "p")
    assert (
        zookeeper_login(load(variables | {"KAFKA_HEAP_OPTS": "-Dzookeeper.sasl.client=false"}))
        is None
    )
    for entry, complaint in (
        ("a.Krb5LoginModule required useKeyTab=true", "unprotected"),
        ('a.B required username="u" password="${secret}"', "for a JVM to fill in"),
    ):
        path.write_text(f"Client {{ {entry}; }};")
        with pytest.raises(ConfigError, match=complaint):
            zookeeper_login(load(variables))


def test_the_jvms_trust_store_stands_in_for_the_systems(certs):
    variables = {
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:SSL",
        "KAFKA_SSL_KEYSTORE_LOCATION": str(certs / "kafka.keystore.jks"),
        "KAFKA_SSL_KEYSTORE_PASSWORD": "pw",
        "KAFKA_SSL_CLIENT_AUTH": "required",
        "KAFKA_OPTS": f"-Djavax.net.ssl.trustStore={certs / 'kafka.truststore.jks'}",
    }
    assert who_gets_in(variables, CERTIFICATES) == ["trusted"]


def test_in_the_image_a_file_of_secrets_beats_a_location():
    variables = {
        "KLAMM_IN_CONTAINER": "1",
        "KAFKA_ADVERTISED_LISTENERS": "SSL://k:1",
        "KAFKA_SSL_CLIENT_AUTH": "required",
        "KAFKA_SSL_TRUSTSTORE_FILENAME": "narrow.jks",
        "KAFKA_SSL_TRUSTSTORE_LOCATION": "/wide.jks",
    }
    settings = load(variables)
    assert (settings.ssl_truststore_filename, settings.ssl_truststore_location) == (
        "narrow.jks",
        None,
    )


def test_wurstmeisters_first_releases_name_the_protected_listener():
    variables = {
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "INSIDE:PLAINTEXT,OUTSIDE:SSL",
        "KAFKA_PROTOCOL_NAME": "INSIDE",
        "KAFKA_ADVERTISED_PROTOCOL_NAME": "OUTSIDE",
        "KAFKA_ADVERTISED_HOST_NAME": "k",
        "KAFKA_ADVERTISED_PORT": "9094",
    }
    assert load(variables).client_listeners == [
        Listener("INSIDE", "", 9092, "PLAINTEXT", None, 9092),
        Listener("OUTSIDE", "", 9094, "SSL", "k", 9094),
    ]


@pytest.mark.parametrize("fold", [" \\ ", " \\\n  "])
def test_a_folded_jaas_variable(fold):
    entry = jaas("PLAIN", user_ann="pw", user_bo="pw2").replace(" user_", f"{fold}user_")
    variables = {
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:SASL_PLAINTEXT",
        "KAFKA_SASL_ENABLED_MECHANISMS": "PLAIN",
        "KAFKA_LISTENER_NAME_PLAINTEXT_PLAIN_SASL_JAAS_CONFIG": entry,
    }
    assert who_gets_in(variables, logins("ann:pw", "bo:pw2", "bo:pw")) == ["ann:pw", "bo:pw2"]


def test_a_mechanism_without_users_lets_nobody_in_and_stops_no_other(root, caplog):
    path = root / "jaas.conf"
    path.write_text(f"KafkaServer {{ {jaas('SCRAM', user_ann='pw')} }};")
    variables = {
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "PLAINTEXT:SASL_PLAINTEXT",
        "KAFKA_SASL_ENABLED_MECHANISMS": "SCRAM-SHA-512,PLAIN,SASL_PLAINTEXT",
        "KAFKA_OPTS": f"-Djava.security.auth.login.config={path}",
    }
    tried = {name: as_user("ann", name, password="pw") for name in ("PLAIN", "SCRAM-SHA-512")}
    assert who_gets_in(variables, tried) == ["SCRAM-SHA-512"]
    assert "PLAIN on PLAINTEXT has no users" in caplog.text
