"""Topics, seeding, reading, waits and reset."""

import asyncio

import aiokafka
import kafka
import pytest
import trio
import trio.testing
from kafka.partitioner.default import murmur2
from klamm import ConfigError, KafkaError, LocalCluster
from support.embedded import PATIENCE, PROTOCOLS, Clients, values


def test_a_client_reads_what_was_seeded(kafka_cluster):
    seeded = kafka_cluster.produce(
        "orders", '{"n": 1}', None, key="é", headers={"trace": b"7"}, timestamp=1234
    )
    assert seeded == kafka_cluster.records("orders")
    assert [record.json() for record in seeded] == [{"n": 1}, None]
    consumer = kafka.KafkaConsumer(
        "orders", bootstrap_servers=kafka_cluster.bootstrap_servers, auto_offset_reset="earliest"
    )
    found = [next(consumer) for _ in seeded]
    consumer.close()
    assert [(r.offset, r.key, r.value, r.headers, r.timestamp) for r in found] == [
        (0, "é".encode(), b'{"n": 1}', [("trace", b"7")], 1234),
        (1, "é".encode(), None, [("trace", b"7")], 1234),
    ]


@pytest.mark.kafka_cluster(topics={"orders": 7})
def test_records_go_by_partition_then_by_key_then_in_turn(kafka_cluster):
    for key in (b"\xfe\x80customer"[:length] for length in range(11)):
        [record] = kafka_cluster.produce("orders", "v", key=key)
        assert record.partition == (murmur2(key) & 0x7FFFFFFF) % 7
    assert [each.partition for each in kafka_cluster.produce("orders", *"abc")] == [0, 1, 2]
    assert kafka_cluster.produce("orders", "v", key="k", partition=6)[0].partition == 6


def test_topics_come_and_go(kafka_cluster):
    kafka_cluster.create_topic("small", 2, configs={"max.message.bytes": 100})
    assert kafka_cluster.topics() == {"small": 2}
    with pytest.raises(KafkaError, match="MESSAGE_TOO_LARGE"):
        kafka_cluster.produce("small", "fits", "x" * 200)
    assert kafka_cluster.records("small") == []
    kafka_cluster.delete_topic("small")
    assert kafka_cluster.topics() == {}


@pytest.mark.kafka_cluster(topics=["orders"])
def test_mistakes_are_named(kafka_cluster):
    c, faults = kafka_cluster, kafka_cluster.faults
    for mistake, message in [
        (lambda: c.create_topic("orders"), "already exists"),
        (lambda: c.create_topic("a b"), "name is invalid"),
        (lambda: c.records("order"), "no topic 'order'"),
        (lambda: c.produce("orders", "v", partition=-1), "no partition -1"),
        (lambda: c.produce("orders", {1, 2}), "not set"),
        (lambda: c.produce("__consumer_offsets", "v"), "internal"),
        (lambda: c.produce("orders", "v", timestamp=1.5), "timestamp must be int"),
        (lambda: c.produce("orders", "v", headers={b"a": "b"}), "header must be str"),
        (lambda: c.create_topic("audit", "3"), "partitions must be int"),
        (lambda: LocalCluster(["orders"]), "brokers must be int"),
        (lambda: LocalCluster(settings={"broker.rack": None}), "broker.rack must be str"),
        (lambda: faults.delay("Produce", "1"), "seconds must be"),
        (lambda: faults.drop_connection(times=1.5), "times must be int"),
        (lambda: faults.drop_connection(broker=2), "no broker 2"),
        (lambda: faults.drop_connection(topic=[]), "names nothing"),
        (lambda: c.group("nobody"), "no group 'nobody'"),
        (lambda: c.advance_time(-0.5), "cannot go back"),
        (lambda: c.advance_time(1, "group"), "Did you mean 'groups'"),
        (lambda: faults.error("produce", "NOT_ENOUGH_REPLICAS"), "Did you mean 'Produce'"),
        (lambda: faults.error("Produce", "NOT_ENOUGH_REPLICA"), "Did you mean"),
        (lambda: faults.delay("Produce", 1, topics="orders"), "not by topics"),
        (lambda: faults.drop_connection(times=0), "at least 1"),
        (lambda: faults.stop_broker(2), "no broker 2"),
        (lambda: faults.start_broker(1), "already running"),
        (lambda: faults.move_leader("orders"), "No other broker"),
        (lambda: LocalCluster(0), "from 1 to"),
        (lambda: LocalCluster(settings={"log.dirs": "x"}), "give data_dir"),
        (lambda: LocalCluster(settings={"num.partitions": "many"}), "num.partitions"),
        (lambda: LocalCluster(topics=["orders:1:2"]).start(), "Cannot create the topic"),
        (lambda: LocalCluster().topics(), "not running"),
        (lambda: LocalCluster().errors(), "record_errors"),
    ]:
        with pytest.raises((KafkaError, ConfigError, ValueError, TypeError, RuntimeError)) as error:
            mistake()
        assert message in str(error.value)


def test_only_committed_records_are_read_and_markers_are_no_lag(kafka_cluster, clients):
    producer = clients.producer(transactional_id="writer")
    producer.init_transactions(PATIENCE)
    for value, end in [
        ("a", producer.commit_transaction),
        ("aborted", producer.abort_transaction),
        ("b", producer.commit_transaction),
        ("open", lambda: None),
    ]:
        producer.begin_transaction()
        assert producer.send("orders", value) == [None]
        end()
    assert values(kafka_cluster.wait_for_records("orders", 2)) == [b"a", b"b"]
    assert len(kafka_cluster.records("orders", uncommitted=True)) == 4
    member = clients.member("orders")
    assert kafka_cluster.wait_for_no_lag("billing").lag == {("orders", 0): 0}
    assert member.values == [b"a", b"b"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.kafka_cluster(topics={"orders": 2})
def test_waiting_for_a_group(kafka_cluster, clients, protocol):
    members = [clients.member("orders", protocol=protocol) for _ in range(2)]
    group = kafka_cluster.wait_for_group("billing", 2)
    assert group.type == protocol
    assert sorted(group.members.values()) == [[("orders", 0)], [("orders", 1)]]
    kafka_cluster.produce("orders", *"abc")
    assert kafka_cluster.wait_for_no_lag("billing").offsets == {("orders", 0): 2, ("orders", 1): 1}
    for member in members:
        member.close()
    kafka_cluster.wait_for_group("billing", 0)
    kafka_cluster.produce("orders", "d", "e", partition=1)
    with pytest.raises(TimeoutError, match="lags in orders-1 by 2"):
        kafka_cluster.wait_for_no_lag("billing", timeout=0)
    with pytest.raises(TimeoutError, match=r"it is Empty with 0 member"):
        kafka_cluster.wait_for_group("billing", timeout=0)
    assert kafka_cluster.groups() == ["billing"]


def test_a_timeout_says_what_there_is(kafka_cluster):
    kafka_cluster.produce("orders", "a")
    with pytest.raises(TimeoutError, match=r"Waited 0.01 s for 2 record.s. in 'orders': it has 1"):
        kafka_cluster.wait_for_records("orders", 2, timeout=0.01)
    with pytest.raises(TimeoutError, match=r"(?s)no topic 'order'.*orders: 1 partition.s., 1 rec"):
        kafka_cluster.wait_for_records("order", timeout=0)


def test_a_wait_lets_asyncio_run_the_client():
    async def main():
        async with (
            LocalCluster() as cluster,
            aiokafka.AIOKafkaProducer(bootstrap_servers=cluster.bootstrap_servers) as producer,
        ):
            waiting = asyncio.create_task(cluster.aio.wait_for_records("orders"))
            await producer.send("orders", b"a")
            assert values(await waiting) == [b"a"]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(cluster.aio.wait_for_group("nobody", timeout=1e6), 0.01)

    asyncio.run(main())


async def test_a_wait_lets_trio_run_and_can_be_cancelled():
    async def seed():
        cluster.produce("orders", "a")

    async with LocalCluster() as cluster, trio.open_nursery() as nursery:
        nursery.start_soon(seed)
        assert values(await cluster.aio.wait_for_records("orders")) == [b"a"]
        with trio.move_on_after(0.01) as scope:
            await cluster.aio.wait_for_no_lag("nobody", timeout=1e6)
        assert scope.cancelled_caught


async def test_stopping_ends_a_wait():
    async def wait():
        with pytest.raises(RuntimeError, match="has stopped"):
            await waits.wait_for_records("orders", timeout=1e6)

    async with trio.open_nursery() as nursery:
        with LocalCluster() as cluster:
            waits = cluster.aio
            nursery.start_soon(wait)
            await trio.testing.wait_all_tasks_blocked()


@pytest.mark.kafka_cluster(brokers=3, topics={"orders": 2})
def test_a_reset_restores_the_start_and_an_old_producer_carries_on(kafka_cluster, clients):
    producer = clients.producer(enable_idempotence=True)
    assert producer.send("orders", "old", partition=0) == [None]
    kafka_cluster.produce("other", "old")
    member = clients.member("orders")
    kafka_cluster.wait_for_no_lag("billing")
    member.close()
    kafka_cluster.faults.error("Produce", "INVALID_RECORD")
    kafka_cluster.faults.kill_broker(2)
    kafka_cluster.faults.partition_brokers(3)

    kafka_cluster.reset()

    assert (kafka_cluster.topics(), kafka_cluster.groups()) == ({"orders": 2}, [])
    assert "Outages" not in kafka_cluster.report()
    assert producer.send("orders", "new", partition=0) == [None]
    assert [(each.offset, each.value) for each in kafka_cluster.records("orders")] == [(0, b"new")]
    member = clients.member("orders")
    member.wait(lambda: member.values == [b"new"])


def test_a_data_directory_outlives_the_cluster(tmp_path):
    with LocalCluster(data_dir=tmp_path) as cluster, Clients(cluster) as clients:
        assert clients.producer().send("orders", "kept") == [None]
    with cluster:
        assert values(cluster.records("orders")) == [b"kept"]


def test_a_data_dir_with_a_comma_is_not_taken_for_another(tmp_path):
    with pytest.raises(ConfigError, match="comma"):
        LocalCluster(data_dir=tmp_path / "a,b" / "data").start()
    assert not list(tmp_path.iterdir())
