"""Faults that other Kafka-compatible brokers have shipped, where no other module has the case."""

from harness.requests import batch, new_producer_id, now, try_to_create, values
from klamm.protocol.compression import Codec
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.records import read_header
from support.transaction_requests import READ_COMMITTED, committed_in

from ..messages import apis
from ..steps import altered, await_each, new_topic
from . import case
from .traps_transactions import started

BROKER = 4
QUICK_EXPIRY = {"producer.id.expiration.ms": 100, "producer.id.expiration.check.interval.ms": 50}


@case
def old_librdkafka_finds_the_versions_that_let_it_compress(twin):
    ranges = twin.ask(apis.ApiVersions, 0).api_keys
    lowest = {each.api_key: each.min_version for each in ranges}
    assert lowest[apis.Produce.key] == lowest[apis.FindCoordinator.key] == 0
    topic = new_topic(twin)
    for codec in Codec:
        offset = topic.append(batch(b"x" * 1000, codec=codec))
        assert read_header(topic.fetch(offset).records).codec == codec


@case
def an_idle_fetch_stays_parked_until_a_write(twin):
    topic, reader = new_topic(twin), twin.another()
    request = topic.fetch_request({0: 0}, max_wait_ms=600_000, min_bytes=1)
    parked = reader.send(apis.Fetch, request, 12)
    assert values(topic.fetch(0, max_wait_ms=200, min_bytes=1)) == []
    assert reader.answered() == [False, False]
    topic.append(batch(b"news"))
    assert values(reader.receive(apis.Fetch, 12, parked).responses[0].partitions[0]) == [b"news"]


@case
def a_batch_above_both_limits_comes_whole_even_from_its_middle(twin):
    topic = new_topic(twin)
    topic.append(batch(*[bytes(100_000)] * 5))
    for offset in (0, 3):
        assert len(values(topic.fetch(offset, partition_max_bytes=1024, max_bytes=1024))) == 5


@case
def no_time_matches_after_the_last_record_or_in_an_emptied_partition(twin):
    topic = new_topic(twin)
    topic.append(batch(b"a", b"b"))
    late = topic.list_offset(now() + 60_000)
    cut = [{"name": topic.name, "partitions": [{"partition_index": 0, "offset": -1}]}]
    twin.ask(apis.DeleteRecords, topics=cut, timeout_ms=30_000)
    for found in (late, topic.list_offset(0)):
        assert (found.error_code, found.offset, found.timestamp) == (E.NONE, -1, -1)


@case
def a_live_reader_sees_nothing_of_aborted_transactions(twin):
    topic, writer, reader, offset = new_topic(twin), started(twin), twin.another(), 0
    for _ in range(3):
        wait = {"max_wait_ms": 600_000, "min_bytes": 1, "isolation_level": READ_COMMITTED}
        parked = reader.send(apis.Fetch, topic.fetch_request({0: offset}, **wait), 12)
        writer.do(writer.add(topic.name), writer.produce(topic.name, b"secret"))
        assert reader.answered() == [False, False]
        writer.do(writer.end(False))
        [answer] = reader.receive(apis.Fetch, 12, parked).responses[0].partitions
        seen, offset = committed_in(answer, offset)
        assert seen == []


@case(settings=QUICK_EXPIRY, releases=("3.9", "4.4"))
def a_producer_that_idled_past_its_expiry_goes_on(twin):
    topic, producer = new_topic(twin), new_producer_id(twin)
    topic.append(batch(b"a", producer_id=producer, producer_epoch=0, base_sequence=0))

    def is_forgotten(aside):
        asked = [{"name": topic.name, "partition_indexes": [0]}]
        described = aside.ask(apis.DescribeProducers, topics=asked)
        return not described.topics[0].partitions[0].active_producers

    await_each(twin, is_forgotten, "the producer's expiry")
    topic.append(batch(b"b", producer_id=producer, producer_epoch=0, base_sequence=1))


@case
def a_bad_config_refuses_its_topic_and_keeps_the_connection(twin):
    refusal = try_to_create(twin, twin.name("topic"), configs={"compression.type": "foo"})
    assert refusal.error_code == E.INVALID_CONFIG
    new_topic(twin)


@case
def a_broker_describes_the_defaults_that_tools_read(twin):
    keys = ["auto.create.topics.enable", "num.partitions", "default.replication.factor"]
    keys += ["delete.topic.enable", "log.retention.ms", "log.retention.hours", "compression.type"]
    keys += ["message.max.bytes", "min.insync.replicas", "log.cleanup.policy"]
    asked = [{"resource_type": BROKER, "resource_name": "1", "configuration_keys": keys}]
    [result] = twin.ask(apis.DescribeConfigs, resources=asked, include_synonyms=True).results
    assert len(result.configs) == len(keys)


@case
def a_batchs_leader_epoch_is_overwritten_and_never_checked(twin):
    topic = new_topic(twin)
    for epoch in (-1, 0, 7):
        offset = topic.append(altered(batch(b"x"), leader_epoch=epoch))
        assert read_header(topic.fetch(offset).records).leader_epoch == 0
