"""The tables: values, synonyms, and the settings of topics and groups."""

import pytest
from klamm.broker.config import (
    ConfigError,
    GroupSettings,
    Listener,
    Settings,
    TopicSettings,
    check_topic_overrides,
    reset_duration_ms,
)
from klamm.broker.config.settings import check_overrides
from klamm.broker.config.values import write_value
from klamm.protocol.errors import ErrorCode, KafkaError


def test_defaults_are_local_and_durable():
    settings = Settings.parse({})
    assert settings.client_listeners == [Listener("PLAINTEXT", "127.0.0.1", 9092, "PLAINTEXT")]
    assert (settings.node_id, settings.data_dir) == (1, "./klamm-data")
    assert settings.log_flush_before_ack


@pytest.mark.parametrize("table", [Settings, TopicSettings, GroupSettings])
def test_each_default_passes_its_own_check_and_reads_back(table):
    for key in table.KEYS.values():
        if key.default is not None:
            assert key.read(write_value(key.default)) == key.default


@pytest.mark.parametrize(
    ("given", "attribute", "value"),
    [
        ({}, "log_retention_ms", 7 * 86_400_000),
        ({"log.retention.hours": "2"}, "log_retention_ms", 7_200_000),
        ({"log.retention.hours": "-1"}, "log_retention_ms", -1),
        ({"log.retention.hours": "2", "log.retention.minutes": "3"}, "log_retention_ms", 180_000),
        ({"log.retention.ms": "5", "log.retention.minutes": "3"}, "log_retention_ms", 5),
        ({"log.roll.hours": "1"}, "log_roll_ms", 3_600_000),
        ({"log.dir": "a"}, "data_dir", "a"),
        ({"log.dir": "a", "log.dirs": "b, c"}, "data_dir", "b"),
        ({"broker.id": "0"}, "node_id", 0),
        ({"broker.id": "-1"}, "node_id", 1),
        ({"broker.id": "-1", "node.id": "4"}, "broker_id", 4),
        ({"delete.topic.enable": " FALSE "}, "delete_topic_enable", False),
        ({"log.cleanup.policy": "compact, delete"}, "log_cleanup_policy", ("compact", "delete")),
        ({"log.cleanup.policy": ""}, "log_cleanup_policy", ()),
        ({"num.partitions": ""}, "num_partitions", 1),
        ({"zookeeper.connect": " "}, "zookeeper_connect", None),
    ],
)
def test_value(given, attribute, value):
    assert getattr(Settings.parse(given), attribute) == value


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("num.partitions", "0"),
        ("num.partitions", "1_000"),
        ("num.partitions", "3 # three"),
        ("num.partitions", "1\n2"),
        ("num.partitions", str(2**31)),
        ("node.id", "-1"),
        ("delete.topic.enable", "yes"),
        ("log.cleaner.min.cleanable.ratio", "nan"),
        ("log.cleaner.min.cleanable.ratio", "0,5"),
        ("log.cleanup.policy", "compact,shred"),
        ("log.retention.hours", "1.5"),
        ("log.retention.ms", "0"),
        ("replica.lag.time.max.ms", "499"),
        ("request.timeout.ms", "0"),
        ("socket.connection.setup.timeout.ms", "-1"),
        ("replica.fetch.wait.max.ms", "-1"),
        ("replica.high.watermark.checkpoint.interval.ms", "-1"),
        ("log.flush.scheduler.interval.ms", "-1"),
        ("offset.metadata.max.bytes", "-1"),
        ("offsets.topic.segment.bytes", "1000"),
        ("transaction.state.log.segment.bytes", "1000"),
        ("share.coordinator.state.topic.segment.bytes", "1000"),
        ("log.dirs", ",b"),
        ("listeners", "localhost:9092"),
        ("listeners", "PLAINTEXT://:70000"),
        ("listeners", "PLAINTEXT://:1,plaintext://:2"),
        ("advertised.listeners", "PLAINTEXT://0.0.0.0:9092"),
        ("advertised.listeners", "OUTSIDE://example.org:9092"),
        ("inter.broker.listener.name", "INSIDE"),
        ("listener.security.protocol.map", "PLAINTEXT:TLS"),
    ],
)
def test_a_bad_value_gets_one_line_that_names_its_key(key, text):
    with pytest.raises(ConfigError, match=key) as error:
        Settings.parse({key: text})
    assert "\n" not in str(error.value)


def test_a_retention_of_zero_hours_is_not_taken_to_mean_delete_everything():
    with pytest.raises(ConfigError, match="-1 keeps them"):
        Settings.parse({"log.retention.hours": "0"})


def test_two_different_ids_are_refused():
    with pytest.raises(ConfigError, match=r"differ"):
        Settings.parse({"node.id": "1", "broker.id": "2"})
    assert Settings.parse({"broker.id": "0"}).replace({"node.id": "2"}).node_id == 2


def test_a_dynamic_change_reaches_settings_already_handed_out():
    settings = Settings.parse({"log.retention.hours": "1"})
    plain, other = settings.topic({}), settings.topic({"segment.ms": "5"})
    pinned = settings.topic({"retention.ms": "9"})
    assert other is settings.topic({"segment.ms": "5"})

    def retention():
        return [topic.retention_ms for topic in (plain, other, pinned)]

    settings.apply_dynamic({"log.retention.ms": "1"}, {})
    assert retention() == [1, 1, 9]
    settings.apply_dynamic({"log.retention.ms": "1"}, {"log.retention.ms": "2"})
    assert retention() == [2, 2, 9]
    settings.apply_dynamic({}, {})
    assert retention() == [3_600_000, 3_600_000, 9]


def test_brokers_do_not_share_dynamic_changes():
    Settings.parse({}).apply_dynamic({"message.max.bytes": "5"}, {})
    assert Settings.parse({}).topic({}).max_message_bytes == 1048588


@pytest.mark.parametrize(
    "overrides",
    [
        {"retention.hours": "1"},
        {"retention.ms": None},
        {"retention.ms": ""},
        {"compression.type": "foo"},
        {"segment.bytes": "1000"},
        {"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"},
        {"remote.storage.enable": "true"},
        {"leader.replication.throttled.replicas": "0-1"},
    ],
)
def test_bad_topic_overrides(overrides):
    with pytest.raises(KafkaError) as error:
        check_topic_overrides(Settings({}), overrides)
    assert error.value.code == ErrorCode.INVALID_CONFIG


def test_a_group_stays_within_the_brokers_bounds():
    settings = Settings.parse({"group.consumer.max.session.timeout.ms": "50000"})
    check_overrides(GroupSettings, settings, {"consumer.session.timeout.ms": "50000"})
    for timeout in ("50001", "5000"):
        with pytest.raises(KafkaError, match=r"consumer.session.timeout.ms must"):
            check_overrides(GroupSettings, settings, {"consumer.session.timeout.ms": timeout})


@pytest.mark.parametrize(
    ("strategy", "span"),
    [
        ("by_duration:P1DT2H3M4.5S", 93_784_500),
        ("by_duration:pt1m", 60_000),
        ("by_duration:P", None),
        ("by_duration:P1DT", None),
        ("by_duration:-PT1S", None),
        ("latest", None),
    ],
)
def test_reset_duration(strategy, span):
    assert reset_duration_ms(strategy) == span


@pytest.mark.parametrize("text", [" 5", "+05", "5\x1f"])
def test_every_spelling_of_a_listeners_limit_that_is_accepted_can_be_read(text):
    settings = Settings({})
    settings.apply_dynamic({}, {"listener.name.plaintext.max.connections": text})
    settings.check()
    assert settings.listener_limit("PLAINTEXT", "max.connections") == 5
