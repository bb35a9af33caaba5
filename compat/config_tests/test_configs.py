"""DescribeConfigs, AlterConfigs, IncrementalAlterConfigs and ListConfigResources."""

import pytest
from confluent_kafka import KafkaError, Producer
from harness.admin import create_topic
from harness.names import unique
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import alter_configs as legacy
from klamm.protocol.messages import describe_configs as describing
from klamm.protocol.messages import incremental_alter_configs as incremental
from klamm.protocol.messages import list_config_resources as listing

TOPIC, BROKER, LOGGERS, GROUP = 2, 4, 8, 32
SET, DELETE, APPEND, SUBTRACT = range(4)
OF_TOPIC, OF_BROKER, OF_CLUSTER, STATIC, DEFAULT, OF_GROUP = 1, 2, 3, 4, 5, 8


def describe(wire, kind, name, *keys, **options):
    resource = describing.DescribeConfigsResource(
        resource_type=kind, resource_name=name, configuration_keys=list(keys) or None
    )
    request = describing.DescribeConfigsRequest(resources=[resource], **options)
    return wire.call(describing.DESCRIBE_CONFIGS, request).results[0]


def resource(kind, name, *edits):
    configs = [
        incremental.AlterableConfig(name=key, config_operation=action, value=value)
        for key, action, value in edits
    ]
    return incremental.AlterConfigsResource(resource_type=kind, resource_name=name, configs=configs)


def alter_all(wire, *resources, **options):
    request = incremental.IncrementalAlterConfigsRequest(resources=list(resources), **options)
    response = wire.call(incremental.INCREMENTAL_ALTER_CONFIGS, request)
    return [each.error_code for each in response.responses]


def alter(wire, kind, name, *edits, **options):
    return alter_all(wire, resource(kind, name, *edits), **options)[0]


def settles(wire, kind, name, key, value, source):
    """Kafka's brokers learn of a change a moment after it is acknowledged."""

    def has_changed():
        entries = describe(wire, kind, name, key).configs
        return [(each.value, each.config_source) for each in entries] == [(value, source)]

    wait_until(has_changed, f"{key} to be {value} from source {source}", timeout=20)


def produce_error(broker, topic, size):
    errors = []
    producer = Producer({"bootstrap.servers": broker.bootstrap})
    producer.produce(topic, b"x" * size, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(30) == 0
    return errors[0] and errors[0].code()


def test_a_topic_override_takes_effect_and_can_be_deleted(broker, wire, topic):
    assert alter(wire, TOPIC, topic, ("max.message.bytes", SET, "500")) == ErrorCode.NONE
    settles(wire, TOPIC, topic, "max.message.bytes", "500", OF_TOPIC)
    too_large = KafkaError.MSG_SIZE_TOO_LARGE
    wait_until(lambda: produce_error(broker, topic, 1000) == too_large, "the limit")
    assert alter(wire, TOPIC, topic, ("max.message.bytes", DELETE, None)) == ErrorCode.NONE
    settles(wire, TOPIC, topic, "max.message.bytes", "1048588", DEFAULT)
    wait_until(lambda: produce_error(broker, topic, 1000) is None, "the limit to go")


def test_lists_grow_from_the_default_and_shrink(wire, topic):
    alter(wire, TOPIC, topic, ("cleanup.policy", APPEND, "compact"))
    settles(wire, TOPIC, topic, "cleanup.policy", "delete,compact", OF_TOPIC)
    alter(wire, TOPIC, topic, ("cleanup.policy", SUBTRACT, "delete"))
    settles(wire, TOPIC, topic, "cleanup.policy", "compact", OF_TOPIC)


def test_the_older_call_replaces_every_override(broker, wire):
    topic = create_topic(broker, configs={"retention.ms": 1000000})
    configs = [legacy.AlterableConfig(name="segment.ms", value="2000000")]
    replacement = legacy.AlterConfigsResource(
        resource_type=TOPIC, resource_name=topic, configs=configs
    )
    response = wire.call(legacy.ALTER_CONFIGS, legacy.AlterConfigsRequest(resources=[replacement]))
    assert response.responses[0].error_code == ErrorCode.NONE
    settles(wire, TOPIC, topic, "segment.ms", "2000000", OF_TOPIC)
    settles(wire, TOPIC, topic, "retention.ms", "604800000", DEFAULT)


def test_neither_a_trial_nor_a_refused_change_stores_anything(wire, topic):
    good, bad = ("retention.ms", SET, "5000000"), ("compression.type", SET, "foo")
    assert alter(wire, TOPIC, topic, good, validate_only=True) == ErrorCode.NONE
    assert alter(wire, TOPIC, topic, bad, validate_only=True) == ErrorCode.INVALID_CONFIG
    assert alter(wire, TOPIC, topic, good, bad) == ErrorCode.INVALID_CONFIG
    alter(wire, TOPIC, topic, ("segment.ms", SET, "2000000"))
    settles(wire, TOPIC, topic, "segment.ms", "2000000", OF_TOPIC)
    settles(wire, TOPIC, topic, "retention.ms", "604800000", DEFAULT)


def test_refused_changes(wire, topic, group):
    bad_config, bad_request = ErrorCode.INVALID_CONFIG, ErrorCode.INVALID_REQUEST
    cases = [
        (TOPIC, topic, ("no.such.key", SET, "1"), bad_config),
        (TOPIC, topic, ("retention.ms", SET, "soon"), bad_config),
        (TOPIC, topic, ("retention.ms", SET, None), bad_request),
        (TOPIC, topic, ("retention.ms", APPEND, "1"), bad_config),
        (TOPIC, topic, ("segment.bytes", SET, "1000"), bad_config),
        (TOPIC, topic, ("remote.storage.enable", SET, "true"), bad_config),
        (
            TOPIC,
            unique("missing"),
            ("retention.ms", SET, "1"),
            ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
        ),
        (TOPIC, "a b", ("retention.ms", SET, "1"), ErrorCode.INVALID_TOPIC_EXCEPTION),
        (TOPIC, "", ("retention.ms", SET, "1"), bad_request),
        (BROKER, "1", ("auto.create.topics.enable", SET, "false"), bad_request),
        (BROKER, "", ("message.max.bytes", SET, "-1"), bad_request),
        (BROKER, "", ("log.retention.ms", SET, "0"), bad_request),
        (BROKER, "", ("ssl.keystore.password", SET, "a"), bad_request),
        (BROKER, "99", ("message.max.bytes", SET, "1"), bad_request),
        (GROUP, group, ("consumer.session.timeout.ms", SET, "99999999"), bad_config),
        (GROUP, group, ("share.auto.offset.reset", SET, "by_duration:1h"), bad_config),
        (GROUP, group, ("no.such.key", SET, "1"), bad_config),
        (GROUP, "", ("share.auto.offset.reset", SET, "earliest"), bad_request),
        (99, "a", ("a", SET, "1"), bad_request),
    ]
    assert [(*case[:3], alter(wire, *case[:3])) for case in cases] == cases
    edit = ("retention.ms", SET, "1")
    assert alter(wire, TOPIC, topic, edit, edit) == bad_request
    assert alter_all(wire, *[resource(TOPIC, topic, edit)] * 2) == [bad_request] * 2


def test_refused_descriptions(wire):
    cases = [
        (TOPIC, unique("missing"), ErrorCode.UNKNOWN_TOPIC_OR_PARTITION),
        (TOPIC, "a b", ErrorCode.INVALID_TOPIC_EXCEPTION),
        (BROKER, "99", ErrorCode.INVALID_REQUEST),
        (BROKER, "one", ErrorCode.INVALID_REQUEST),
        (GROUP, "", ErrorCode.INVALID_REQUEST),
    ]
    assert [(kind, name, describe(wire, kind, name).error_code) for kind, name, _ in cases] == cases


def test_a_brokers_entries_say_where_they_come_from(wire):
    entries = {each.name: each for each in describe(wire, BROKER, "1").configs}

    def summary(name):
        return entries[name].value, entries[name].config_source, entries[name].read_only

    assert summary("auto.create.topics.enable") == ("true", DEFAULT, True)
    assert summary("offsets.topic.num.partitions") == ("3", STATIC, True)
    assert summary("log.retention.hours") == ("168", DEFAULT, True)
    assert summary("log.retention.ms") == (None, DEFAULT, False)
    assert summary("broker.id")[0] == summary("node.id")[0] == "1"
    assert not any(each.synonyms or each.documentation for each in entries.values())
    (entry,) = describe(wire, BROKER, "1", "num.partitions", include_documentation=True).configs
    assert "partitions" in entry.documentation.lower()


def test_kerberos_may_be_tuned_where_no_listener_offers_it(wire):
    key = "sasl.kerberos.min.time.before.relogin"
    assert alter(wire, BROKER, "1", (key, SET, "45000")) == ErrorCode.NONE
    assert alter(wire, BROKER, "1", (key, DELETE, None)) == ErrorCode.NONE


def test_group_configs_are_stored_and_listed(wire, topic, group):
    def listed(*kinds):
        request = listing.ListConfigResourcesRequest(resource_types=list(kinds))
        response = wire.call(listing.LIST_CONFIG_RESOURCES, request)
        return {(each.resource_type, each.resource_name) for each in response.config_resources}

    settles(wire, GROUP, group, "share.auto.offset.reset", "latest", DEFAULT)
    assert (GROUP, group) not in listed()
    assert alter(wire, GROUP, group, ("share.auto.offset.reset", SET, "by_duration:PT1H")) == 0
    settles(wire, GROUP, group, "share.auto.offset.reset", "by_duration:PT1H", OF_GROUP)
    wait_until(lambda: {(GROUP, group), (TOPIC, topic), (BROKER, "1")} <= listed(), "the listing")
    assert listed(BROKER) == {(BROKER, "1")}
    request = listing.ListConfigResourcesRequest(resource_types=[99])
    response = wire.call(listing.LIST_CONFIG_RESOURCES, request)
    assert response.error_code == ErrorCode.UNSUPPORTED_VERSION


@pytest.fixture
def restored_limit(broker):
    yield
    with Wire(broker.node()) as wire:
        for name in ("", "1"):
            alter(wire, BROKER, name, ("message.max.bytes", DELETE, None))
        settles(wire, BROKER, "1", "message.max.bytes", "1048588", DEFAULT)


def test_broker_configs_reach_topics_and_survive_a_restart(broker, topic, restored_limit):
    with Wire(broker.node()) as wire:
        alter(wire, BROKER, "", ("message.max.bytes", SET, "30000"))
        settles(wire, BROKER, "", "message.max.bytes", "30000", OF_CLUSTER)
        settles(wire, TOPIC, topic, "max.message.bytes", "30000", OF_CLUSTER)
        alter(wire, BROKER, "1", ("message.max.bytes", SET, "20000"))
        alter(wire, TOPIC, topic, ("segment.ms", SET, "2000000"))
        settles(wire, TOPIC, topic, "max.message.bytes", "20000", OF_BROKER)
    too_large = KafkaError.MSG_SIZE_TOO_LARGE
    wait_until(lambda: produce_error(broker, topic, 25000) == too_large, "the limit")

    broker.restart()

    assert produce_error(broker, topic, 25000) == too_large
    with Wire(broker.node()) as wire:
        settles(wire, TOPIC, topic, "segment.ms", "2000000", OF_TOPIC)
        (entry,) = describe(wire, TOPIC, topic, "max.message.bytes", include_synonyms=True).configs
    assert [(each.name, each.value, each.source) for each in entry.synonyms] == [
        ("message.max.bytes", "20000", OF_BROKER),
        ("message.max.bytes", "30000", OF_CLUSTER),
        ("message.max.bytes", "1048588", DEFAULT),
    ]


def test_a_change_reaches_every_broker(cluster):
    topic = create_topic(cluster)
    with Wire(cluster.node(2)) as wire:
        assert alter(wire, TOPIC, topic, ("retention.ms", SET, "5000000")) == ErrorCode.NONE
        assert alter(wire, BROKER, "2", ("log.index.interval.bytes", SET, "4000")) == ErrorCode.NONE
    for node in cluster.nodes:
        interval = ("4000", OF_BROKER) if node.id == 2 else ("4096", DEFAULT)
        with Wire(node) as wire:
            settles(wire, TOPIC, topic, "retention.ms", "5000000", OF_TOPIC)
            settles(wire, TOPIC, topic, "index.interval.bytes", *interval)


def test_log_levels_are_described_listed_and_changed(wire):
    def levels(*names):
        return {each.name: each.value for each in describe(wire, LOGGERS, "1", *names).configs}

    (root,) = describe(wire, LOGGERS, "1", "root").configs
    assert (root.config_source, root.read_only, root.config_type) == (6, False, 0)
    name = max(levels().keys() - {"root"})
    assert not alter(wire, LOGGERS, "1", (name, SET, "FATAL"), validate_only=True)
    assert levels(name) == {name: root.value}
    assert not alter(wire, LOGGERS, "1", (name, SET, "FATAL"))
    assert levels(name, "root") == {name: "FATAL", "root": root.value}
    assert not alter(wire, LOGGERS, "1", (name, DELETE, None))
    assert levels(name) == {name: root.value}

    for edit in (("absent", SET, "INFO"), (name, SET, "info"), ("absent", DELETE, None)):
        assert alter(wire, LOGGERS, "1", edit) is ErrorCode.INVALID_CONFIG
    for edit in (("root", DELETE, None), (name, APPEND, "INFO"), (name, SET, None)):
        assert alter(wire, LOGGERS, "1", edit) is ErrorCode.INVALID_REQUEST
    for other in ("", "2", "x"):
        assert describe(wire, LOGGERS, other).error_code is ErrorCode.INVALID_REQUEST
        assert alter(wire, LOGGERS, other, (name, SET, "INFO")) is ErrorCode.INVALID_REQUEST
    request = listing.ListConfigResourcesRequest(resource_types=[LOGGERS])
    listed = wire.call(listing.LIST_CONFIG_RESOURCES, request).config_resources
    assert [each.resource_name for each in listed] == ["1"]
