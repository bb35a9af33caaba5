"""What the config calls do that a comparison with Kafka cannot show."""

import logging

import trio
from klamm.protocol.acl import ResourceType
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import describe_configs as describing
from klamm.protocol.messages import incremental_alter_configs as altering
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch
from support.security import ACLS_ON
from support.simulated import PRODUCE_BY_NAME, produce_request, simulated

TOPIC, BROKER, LOGGERS, GROUP = 2, 4, 8, 32


async def describe(broker, kind, name, version=None):
    resource = describing.DescribeConfigsResource(resource_type=kind, resource_name=name)
    request = describing.DescribeConfigsRequest(resources=[resource], include_synonyms=True)
    return (await broker.request(describing.DESCRIBE_CONFIGS, request, version)).results[0]


async def entries(broker, kind, name, version=None):
    return {each.name: each for each in (await describe(broker, kind, name, version)).configs}


async def alter(broker, kind, name, values):
    configs = [altering.AlterableConfig(name=key, value=text) for key, text in values.items()]
    resource = altering.AlterConfigsResource(
        resource_type=kind, resource_name=name, configs=configs
    )
    request = altering.IncrementalAlterConfigsRequest(resources=[resource])
    return (
        (await broker.request(altering.INCREMENTAL_ALTER_CONFIGS, request)).responses[0].error_code
    )


@simulated(1, {"zookeeper.digest.credentials": "user:s3cret", "some.plugin.token": "s3cret"})
async def test_secrets_are_never_described(cluster):
    broker = cluster.brokers[1]
    assert await alter(broker, BROKER, "", {"another.token": "s3cret"}) == ErrorCode.NONE
    for name in ("1", ""):
        assert "s3cret" not in repr(await describe(broker, BROKER, name))
    assert (await entries(broker, BROKER, "1"))["zookeeper.digest.credentials"].is_sensitive


@simulated()
async def test_a_small_request_cannot_ask_for_a_description_without_end(cluster, monkeypatch):
    monkeypatch.setattr("klamm.broker.api.admin.describe_configs._MOST_GROUPS", 3)
    named = [(BROKER, "1")] * 1000 + [(GROUP, name) for name in "abcd"]
    resources = [
        describing.DescribeConfigsResource(resource_type=kind, resource_name=name)
        for kind, name in named
    ]
    request = describing.DescribeConfigsRequest(resources=resources)
    results = (await cluster.request(describing.DESCRIBE_CONFIGS, request)).results
    assert [bool(each.configs) for each in results] == [True] * (17 + 3) + [False]
    assert results[-1].error_code is ErrorCode.INVALID_REQUEST


@simulated()
async def test_resources_in_one_request_keep_their_own_values(cluster):
    for name, configs in {"a": {}, "b": {"retention.ms": "5"}, "c": {}}.items():
        await cluster.create_topic(name, configs=configs)
    asked = [(TOPIC, "a", "retention.ms"), (TOPIC, "b", "retention.ms"), (TOPIC, "c", "flush.ms")]
    asked += [(BROKER, "1", "node.id"), (BROKER, "", "node.id")]
    resources = [
        describing.DescribeConfigsResource(
            resource_type=kind, resource_name=name, configuration_keys=[key]
        )
        for kind, name, key in asked
    ]
    request = describing.DescribeConfigsRequest(resources=resources)
    results = (await cluster.request(describing.DESCRIBE_CONFIGS, request)).results
    values = [[each.value for each in result.configs] for result in results]
    assert values == [["604800000"], ["5"], [str(2**63 - 1)], ["1"], []]


@simulated()
async def test_version_0_marks_defaults(cluster):
    await cluster.create_topic("t", configs={"retention.ms": "5"})
    found = await entries(cluster.brokers[1], TOPIC, "t", version=0)
    given = [name for name, each in found.items() if not each.is_default]
    assert given == ["retention.ms", "min.insync.replicas"]  # The cluster always has the second.


@simulated()
async def test_an_acknowledged_change_outlives_a_power_cut(cluster):
    broker = cluster.brokers[1]
    await cluster.create_topic("t")
    assert await alter(broker, BROKER, "1", {"log.retention.ms": "7"}) == ErrorCode.NONE
    assert await alter(broker, TOPIC, "t", {"segment.ms": "8"}) == ErrorCode.NONE
    assert await alter(broker, GROUP, "g", {"share.auto.offset.reset": "earliest"}) == 0
    await broker.power_cut()
    await broker.start()
    config = broker.replica("t").config
    assert (config.retention_ms, config.segment_ms) == (7, 8)
    assert (await entries(broker, GROUP, "g"))["share.auto.offset.reset"].value == "earliest"


@simulated()
async def test_changes_that_would_harm_the_broker_are_refused(cluster):
    broker = cluster.brokers[1]
    lags = {"log.cleaner.min.compaction.lag.ms": "2", "log.cleaner.max.compaction.lag.ms": "1"}
    bulk = {f"key.{number}": "x" * 30_000 for number in range(4)}
    assert await alter(broker, BROKER, "", lags) == ErrorCode.INVALID_REQUEST
    assert await alter(broker, BROKER, "", {"min.insync.replicas": ""}) == ErrorCode.INVALID_REQUEST
    assert await alter(broker, BROKER, "", bulk) == ErrorCode.INVALID_CONFIG
    for limit in ("max.connections", "max.connections.per.ip"):  # Nobody could undo these.
        assert await alter(broker, BROKER, "", {limit: "0"}) == ErrorCode.INVALID_REQUEST
    assert not broker.image.configs


@simulated(2)
async def test_a_default_for_all_brokers_must_suit_each_of_them(cluster):
    one, two = cluster.brokers[1], cluster.brokers[2]
    assert await alter(one, BROKER, "1", {"log.retention.ms": "7"}) == ErrorCode.NONE
    assert await alter(two, BROKER, "2", {"log.cleaner.max.compaction.lag.ms": "1"}) == 0
    for harmful in ({"log.retention.ms": "0"}, {"log.cleaner.min.compaction.lag.ms": "2"}):
        assert await alter(one, BROKER, "", harmful) == ErrorCode.INVALID_REQUEST
    assert await alter(one, BROKER, "", {"log.retention.ms": "9"}) == ErrorCode.NONE


@simulated()
async def test_a_denial_does_not_reveal_whether_a_topic_exists(cluster):
    class OnlyGroups:
        def allows(self, principal, host, operation, kind, name):
            return kind == ResourceType.GROUP

    broker = cluster.brokers[1]
    await cluster.create_topic("t")
    broker.services.authorizer = OnlyGroups()
    for kind, name, code in [
        (TOPIC, "t", ErrorCode.TOPIC_AUTHORIZATION_FAILED),
        (TOPIC, "missing", ErrorCode.TOPIC_AUTHORIZATION_FAILED),
        (BROKER, "1", ErrorCode.CLUSTER_AUTHORIZATION_FAILED),
        (GROUP, "g", ErrorCode.NONE),
    ]:
        assert (await describe(broker, kind, name)).error_code == code
        assert await alter(broker, kind, name, {}) == code


@simulated(1, {"log.cleaner.backoff.ms": "86400000"})
async def test_a_shorter_pause_of_the_cleaner_ends_the_one_under_way(cluster):
    broker = cluster.brokers[1]
    await trio.sleep(60)  # Past the first round, which comes early.
    configs = {"cleanup.policy": "compact", "max.compaction.lag.ms": "1"}
    await cluster.create_topic("t", configs=configs)
    for _ in range(5):
        batch = build_batch([Record(b"key", b"value")], cluster.now())
        await broker.request(PRODUCE, produce_request("t", batch), PRODUCE_BY_NAME)
    log = broker.replica("t").log
    size = log.size
    await trio.sleep(600)
    assert log.size == size
    assert await alter(broker, BROKER, "", {"log.cleaner.backoff.ms": "100"}) == ErrorCode.NONE
    await cluster.until(lambda: log.size < size, timeout=5)


@simulated()
async def test_a_log_level_takes_effect_and_leaves_the_programs_own_logging(cluster, caplog):
    caplog.set_level(logging.WARNING, "klamm")  # It is put back after the test.
    outer = logging.root.level
    assert not await alter(cluster.brokers[1], LOGGERS, "1", {"root": "DEBUG"})
    assert logging.getLogger("klamm.storage.log.log").isEnabledFor(logging.DEBUG)
    assert logging.root.level == outer


@simulated(settings=ACLS_ON)
async def test_loggers_and_listeners_need_rights_on_the_cluster(cluster):
    broker, denied = cluster.brokers[1], ErrorCode.CLUSTER_AUTHORIZATION_FAILED
    assert (await describe(broker, LOGGERS, "1")).error_code is denied
    assert await alter(broker, LOGGERS, "1", {"root": "DEBUG"}) is denied
    assert await alter(broker, BROKER, "1", {"listeners": "PLAINTEXT://:1"}) is denied
