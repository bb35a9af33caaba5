"""Settings as people have them: in properties files and in the variables of compose files."""

import pytest
from klamm.broker.config import ConfigError, Listener, Settings, load_settings
from klamm.broker.config.environment import key_for
from klamm.broker.config.first_topics import FirstTopic

KRAFT_NODE = {
    "CLUSTER_ID": "MkU3OEVBNTcwNTJENDM2Qk",
    "KAFKA_NODE_ID": "1",
    "KAFKA_BROKER_ID": "1",
    "KAFKA_PROCESS_ROLES": "broker,controller",
    "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@broker:29093",
    "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_LISTENERS": "TC-0://broker:29092, CONTROLLER://broker:29093, PLAINTEXT_HOST://:9092",
    "KAFKA_ADVERTISED_LISTENERS": "TC-0://broker:29092,PLAINTEXT_HOST://localhost:9092",
    "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": (
        "CONTROLLER:SSL,TC-0:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT"
    ),
    "KAFKA_INTER_BROKER_LISTENER_NAME": "TC-0",
}


def from_variables(**variables):
    return load_settings(None, variables, {})


def from_file(tmp_path, content: bytes, variables=None, overrides=None):
    path = tmp_path / "server.properties"
    path.write_bytes(content)
    return load_settings(str(path), variables or {}, overrides or {})


def addresses(settings):
    return [
        (e.host, e.port, e.advertised_host, e.advertised_port) for e in settings.client_listeners
    ]


def test_a_single_kraft_node(caplog):
    settings = from_variables(**KRAFT_NODE)
    assert settings.client_listeners == [
        Listener("TC-0", "broker", 29092, "PLAINTEXT", "broker", 29092),
        Listener("PLAINTEXT_HOST", "", 9092, "PLAINTEXT", "localhost", 9092),
    ]
    assert settings.inter_broker_listener == "TC-0"
    assert settings.cluster_id == "MkU3OEVBNTcwNTJENDM2Qk"
    assert not caplog.messages


def test_underscores():
    spelling = "LISTENER_NAME_MY__NET_SCRAM___SHA___256_SASL_JAAS_CONFIG"
    assert key_for(spelling) == "listener.name.my_net.scram-sha-256.sasl.jaas.config"


@pytest.mark.parametrize("prefix", ["KAFKA_", "KAFKA_CFG_"])
@pytest.mark.parametrize(
    ("variable", "text", "read", "value"),
    [
        ("BROKER_ID", "7", lambda s: s.node_id, 7),
        ("NODE_ID", "0", lambda s: s.node_id, 0),
        ("LOG_DIRS", "/data", lambda s: s.data_dir, "/data"),
        ("LOG_DIR", "/data", lambda s: s.data_dir, "/data"),
        ("ZOOKEEPER_CONNECT", "zk:2181/a", lambda s: s.zookeeper_connect, "zk:2181/a"),
        ("MIN_INSYNC_REPLICAS", "2", lambda s: s.topic({}).min_insync_replicas, 2),
        ("MESSAGE_MAX_BYTES", "99", lambda s: s.topic({}).max_message_bytes, 99),
        ("LOG_RETENTION_HOURS", "1", lambda s: s.topic({}).retention_ms, 3_600_000),
        ("LOG_RETENTION_BYTES", "99", lambda s: s.topic({}).retention_bytes, 99),
        ("LOG_SEGMENT_BYTES", "2000000", lambda s: s.topic({}).segment_bytes, 2_000_000),
        ("LOG_FLUSH_INTERVAL_MS", "99", lambda s: s.topic({}).flush_ms, 99),
        (
            "LOG_FLUSH_INTERVAL_MESSAGES",
            str(2**63 - 1),
            lambda s: s.topic({}).flush_messages,
            2**63 - 1,
        ),
        (
            "CREATE_TOPICS",
            "a:1:3, b:2:1:compact,c",
            lambda s: s.first_topics,
            [
                FirstTopic("a", 1, 3),
                FirstTopic("b", 2, 1, {"cleanup.policy": "compact"}),
                FirstTopic("c"),
            ],
        ),
    ],
)
def test_variable(prefix, variable, text, read, value, caplog):
    assert read(from_variables(**{prefix + variable: text})) == value
    assert not caplog.messages


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://k:29092"}, ("", 29092, "k", 29092)),
        ({"KAFKA_CFG_LISTENERS": "PLAINTEXT://[::1]:1"}, ("::1", 1, None, None)),
        ({"KAFKA_CFG_ADVERTISED_LISTENERS": "PLAINTEXT://:1"}, ("", 1, None, 1)),
        ({"KAFKA_ADVERTISED_LISTENERS": "PLAINTEXT://[fd00::1]:1"}, ("", 1, "fd00::1", 1)),
        ({"KAFKA_ADVERTISED_HOST_NAME": "localhost"}, ("0.0.0.0", 9092, "localhost", 9092)),
        (
            {"KAFKA_ADVERTISED_HOST_NAME": "k", "KAFKA_ADVERTISED_PORT": "2", "KAFKA_PORT": "1"},
            ("0.0.0.0", 1, "k", 2),
        ),
        (
            {"KAFKA_ADVERTISED_HOST_NAME": "k", "KAFKA_LISTENERS": "PLAINTEXT://:1"},
            ("", 1, "k", 1),
        ),
        ({"KLAMM_IN_CONTAINER": "1"}, ("0.0.0.0", 9092, "localhost", 9092)),
        (
            {"KLAMM_IN_CONTAINER": "1", "KAFKA_ADVERTISED_PORT": "1"},
            ("0.0.0.0", 9092, "localhost", 1),
        ),
        ({"KLAMM_IN_CONTAINER": "1", "KAFKA_CFG_LISTENERS": "PLAINTEXT://:1"}, ("", 1, None, None)),
        (
            {"KLAMM_IN_CONTAINER": "1", "KAFKA_ZOOKEEPER_CONNECT": "z"},
            ("0.0.0.0", 9092, None, None),
        ),
        (
            {"KAFKA_NODE_ID": "1", "KAFKA_PORT": "tcp://10.0.0.1:9092"},
            ("127.0.0.1", 9092, None, None),
        ),
    ],
)
def test_listener_from_variables(variables, expected):
    assert addresses(from_variables(**variables)) == [expected]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"advertised.listeners": "PLAINTEXT://k:1"}, ("", 9092, "k", 1)),
        ({"advertised.listeners": "PLAINTEXT://localhost:1"}, ("127.0.0.1", 9092, "localhost", 1)),
        ({"port": "1"}, ("127.0.0.1", 1, None, None)),
        ({"host.name": "a", "advertised.host.name": "b"}, ("a", 9092, "b", 9092)),
    ],
)
def test_listener_from_a_file_that_names_none(given, expected):
    assert addresses(Settings.parse(given)) == [expected]


def test_variables_for_clients_do_no_harm():
    settings = from_variables(
        CLUSTER_ID="staging / europe",
        KAFKA_BOOTSTRAP_SERVERS="example.org:9093",
        KAFKA_CLUSTER_ID="lkc-1",
        KAFKA_COMPRESSION_TYPE="none",
        KAFKA_FETCH_MAX_BYTES="1",
        KAFKA_PORT="9093",
        KAFKA_REQUEST_TIMEOUT_MS="1",
        KAFKA_SASL_JAAS_CONFIG="secret",
        KAFKA_SECURITY_PROTOCOL="SASL_SSL",
        KAFKA_SSL_TRUSTSTORE_LOCATION="/a.jks",
        KAFKA_TOPIC="orders",
    )
    assert settings.static == {}


def test_a_variable_that_clients_share_counts_beside_a_brokers_own():
    assert from_variables(KAFKA_NODE_ID="1", KAFKA_COMPRESSION_TYPE="lz4").compression_type == "lz4"


def test_variables_beat_the_file_and_overrides_beat_both(tmp_path):
    settings = from_file(
        tmp_path,
        b"broker.id=0\nnum.partitions=2\nbroker.rack=a\nlog.dirs=file",
        {"KAFKA_NODE_ID": "5", "KAFKA_NUM_PARTITIONS": "3", "KAFKA_BROKER_RACK": ""},
        {"num.partitions": "4"},
    )
    assert (settings.node_id, settings.num_partitions) == (5, 4)
    assert (settings.broker_rack, settings.data_dir) == ("a", "file")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffnum.partitions=3\nlog.dirs=dätä,b\n".encode(),
        "num.partitions=3\r\nlog.dirs=dätä,\\\r\n  b\r\n".encode(),
        "  num.partitions = 3 \t\nlog.dirs : dätä ,\\ \n b ".encode(),
        "num.partitions\u00a0=\u00a03\nlog.dirs=d\\u00e4t\\u00e4,b".encode(),
        "# für\n".encode("cp1252") + "num.partitions=1\nnum.partitions=3\nlog.dirs=dätä,b".encode(),
    ],
)
def test_a_file_as_people_save_it(tmp_path, content):
    settings = from_file(tmp_path, content)
    assert (settings.num_partitions, settings.log_dirs) == (3, ("dätä", "b"))


@pytest.mark.parametrize(
    "content",
    [
        "num.partitions=3".encode("utf-16"),
        "num.partitions=3".encode("utf-16-le"),
        "log.dirs=dätä".encode("cp1252"),
        b"log.dirs=C:\\users",
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, content):
    with pytest.raises(ConfigError, match=r"Cannot read .*server.properties"):
        from_file(tmp_path, content)


def test_a_missing_file(tmp_path):
    with pytest.raises(ConfigError, match=r"No such file"):
        load_settings(str(tmp_path / "missing"), {}, {})


@pytest.mark.parametrize(
    "changes",
    [
        {"KAFKA_CONTROLLER_QUORUM_VOTERS": "1@a:1,2@b:1,3@c:1"},
        {"KAFKA_CONTROLLER_QUORUM_VOTERS": "2@other:29093"},
        {"KAFKA_PROCESS_ROLES": "broker"},
        {"KAFKA_PROCESS_ROLES": "controller"},
        {"KAFKA_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS": "a:1,b:1"},
        {
            "KAFKA_CONTROLLER_QUORUM_VOTERS": "",
            "KAFKA_CONTROLLER_QUORUM_BOOTSTRAP_SERVERS": "a:29093",
        },
        {
            "KAFKA_PROCESS_ROLES": "controller",
            "KAFKA_LISTENERS": "CONTROLLER://:9093",
            "KAFKA_ADVERTISED_LISTENERS": "",
        },
    ],
)
def test_one_of_several_kraft_nodes_is_shown_the_ways_to_run_a_cluster(changes):
    with pytest.raises(ConfigError, match=r"--brokers 3.*zookeeper.connect"):
        from_variables(**KRAFT_NODE | changes)


@pytest.mark.parametrize(
    "given",
    [
        {
            "listeners": "SSL://:9093",
            "listener.name.other.ssl.cipher.suites": "TLS_AES_256_GCM_SHA384",
        },
        {"listeners": "SSL://:9093", "listener.name.ssl.principal.builder.class": "com.example.B"},
        {"authorizer.class.name": "com.example.Authorizer"},
        {"authoriser.class.name": "com.example.Authorizer"},
        {"create.topic.policy.class.name": "com.example.Policy"},
        {"security.inter.broker.protocol": "SSL"},
        {"zookeeper.ssl.client.enable": "true", "zookeeper.ssl.crl.enable": "true"},
    ],
)
def test_protection_that_cannot_be_given_stops_the_start(given):
    with pytest.raises(ConfigError, match=r"unprotected|did you mean authorizer"):
        Settings.parse(given)


def test_keys_that_mean_nothing_are_named_once_and_without_their_values(caplog):
    ignored = ["num.network.threads", "num.io.threads", "num.recovery.threads.per.data.dir"]
    ignored += ["enable.kraft", "confluent.license", "queued.max.requests", "ssl.provider"]
    ignored += ["socket.send.buffer.bytes", "socket.receive.buffer.bytes"]
    variables = {f"KAFKA_{name.upper().replace('.', '_')}": "s3cret" for name in ignored}
    launcher = {"KAFKA_JMX_PORT": "1", "KAFKA_HEAP_OPTS": "-Xmx1G", "KAFKA_LOG4J_LOGGERS": "a=b"}
    settings = from_variables(**variables, **launcher, ALLOW_PLAINTEXT_LISTENER="yes")
    settings.replace({"node.id": "2"})
    said = "\n".join(caplog.messages)
    assert [said.count(name) for name in ignored] == [1] * len(ignored)
    assert not any(word in said for word in ("s3cret", "did you mean", "jmx"))
    assert not settings.static


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("num.partition", "num.partitions"),
        ("listner", "listeners"),
        ("advertised.listener", "advertised.listeners"),
        ("Log_Dirs", "log.dirs"),
        ("KAFKA_NUM_PARTITIONS", "num.partitions"),
        ("retention.ms", "log.retention.ms"),
    ],
)
def test_a_likely_typo_gets_a_suggestion(typed, meant, caplog):
    Settings.parse({typed: "1"})
    assert f"did you mean {meant}" in caplog.text


def test_several_log_dirs_say_which_is_used(caplog):
    assert Settings.parse({"log.dirs": "/a,/b"}).data_dir == "/a"
    assert "all data goes in '/a'" in caplog.text
