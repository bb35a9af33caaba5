"""Real clients meet each fault, and recover."""

import contextlib

import kafka
import pytest
from klamm import ErrorCode, LocalCluster, SentError
from support.embedded import PATIENCE, PROTOCOLS, Clients, values

one_broker = pytest.mark.kafka_cluster(topics=["orders", "audit"])
three_brokers = pytest.mark.kafka_cluster(brokers=3, topics=["orders"])


@one_broker
def test_an_error_so_many_times(kafka_cluster, clients):
    fault = kafka_cluster.faults.error("Produce", ErrorCode.NOT_ENOUGH_REPLICAS, times=2)
    assert clients.producer(client_id="shop").send("orders", "a") == [None]
    assert fault.hits == 2
    assert values(kafka_cluster.records("orders")) == [b"a"]
    sent = SentError("Produce", "NOT_ENOUGH_REPLICAS", "shop", 1, "orders", 0)
    assert kafka_cluster.errors() == {sent: 2}


@one_broker
def test_an_error_for_a_block_and_one_client(kafka_cluster, clients):
    shop, other = clients.producer(client_id="shop"), clients.producer()
    with kafka_cluster.faults.error("Produce", "TOPIC_AUTHORIZATION_FAILED", client="shop"):
        assert shop.send("orders", "refused") == ["TOPIC_AUTHORIZATION_FAILED"]
        assert other.send("orders", "a") == [None]
    assert shop.send("orders", "b") == [None]
    assert values(kafka_cluster.records("orders")) == [b"a", b"b"]


@pytest.mark.kafka_cluster(brokers=2, topics=["orders:2", "audit:2"])
def test_an_error_for_one_topic_spares_the_rest_of_the_request(kafka_cluster):
    for topic in ("orders", "audit"):
        kafka_cluster.faults.move_leader(topic, to=1)
    servers = kafka_cluster.bootstrap_servers
    producer = kafka.KafkaProducer(
        bootstrap_servers=servers, linger_ms=60_000, acks="all", enable_idempotence=False
    )
    recording = kafka_cluster.faults.record("Produce")
    with kafka_cluster.faults.error("Produce", "MESSAGE_TOO_LARGE", topic="audit"):
        sent = [producer.send(topic, b"a", partition=0) for topic in ("orders", "audit")]
        producer.flush(PATIENCE)
    producer.close()
    assert [future.succeeded() for future in sent] == [True, False]
    assert [len(kafka_cluster.records(topic)) for topic in ("orders", "audit")] == [1, 0]
    [request] = recording.requests
    assert (sorted(request.topics), request.errors) == (["audit", "orders"], ["MESSAGE_TOO_LARGE"])


@pytest.mark.parametrize(
    ("protocol", "errors"),
    [
        (
            "classic",
            {"JoinGroup": "COORDINATOR_LOAD_IN_PROGRESS", "SyncGroup": "REBALANCE_IN_PROGRESS"},
        ),
        ("consumer", {"ConsumerGroupHeartbeat": "COORDINATOR_LOAD_IN_PROGRESS"}),
    ],
)
@one_broker
def test_a_consumer_gets_past_an_error_at_each_step(kafka_cluster, clients, protocol, errors):
    errors = errors | {
        "Metadata": "LEADER_NOT_AVAILABLE",
        "FindCoordinator": "COORDINATOR_NOT_AVAILABLE",
        "OffsetFetch": "COORDINATOR_LOAD_IN_PROGRESS",
        "ListOffsets": "NOT_LEADER_OR_FOLLOWER",
        "Fetch": "NOT_LEADER_OR_FOLLOWER",
        "OffsetCommit": "COORDINATOR_LOAD_IN_PROGRESS",
    }
    for api, error in errors.items():
        kafka_cluster.faults.error(api, error, times=1)
    kafka_cluster.produce("orders", "a")
    member = clients.member("orders", protocol=protocol, topic_metadata_refresh_interval_ms=200)
    kafka_cluster.wait_for_no_lag("billing", "orders")
    assert set(member.values) == {b"a"}
    assert {(each.api, each.error) for each in kafka_cluster.errors()} >= errors.items()


@one_broker
def test_a_fetch_error_reaches_a_consumer_that_has_a_session(kafka_cluster):
    consumer = kafka.KafkaConsumer(
        "orders",
        bootstrap_servers=kafka_cluster.bootstrap_servers,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=10,
    )
    kafka_cluster.produce("orders", "a")
    assert next(consumer).value == b"a"
    with (
        kafka_cluster.faults.error("Fetch", "TOPIC_AUTHORIZATION_FAILED", topic="orders"),
        pytest.raises(kafka.errors.TopicAuthorizationFailedError),
    ):
        next(consumer)
    kafka_cluster.produce("orders", "b")
    polled = {}
    while not polled:
        # One more Fetch may have been on its way.
        with contextlib.suppress(kafka.errors.TopicAuthorizationFailedError):
            polled = consumer.poll(PATIENCE * 1000)
    assert [values(records) for records in polled.values()] == [[b"b"]]
    consumer.close()


@one_broker
def test_a_delay_holds_a_request_until_it_is_removed(kafka_cluster, clients):
    producer = clients.producer()
    assert producer.send("audit", "a") == producer.send("orders", "a") == [None]
    with kafka_cluster.faults.delay("Produce", 3600, topic="orders", times=1) as fault:
        assert producer.send("audit", "b") == [None]
        producer.produce("orders", "b")
        kafka_cluster.wait_for_hits(fault)
        assert values(kafka_cluster.records("orders")) == [b"a"]
    assert producer.flush(PATIENCE) == 0
    assert values(kafka_cluster.records("orders")) == [b"a", b"b"]
    fault = kafka_cluster.faults.delay("Produce", 0.01)
    assert producer.send("orders", "c") == [None]
    assert fault.hits == 1


@one_broker
def test_a_dropped_request_is_not_applied(kafka_cluster, clients):
    fault = kafka_cluster.faults.drop_connection("Produce", times=2)
    assert clients.producer().send("orders", "a") == [None]
    assert (fault.hits, values(kafka_cluster.records("orders"))) == (2, [b"a"])


@pytest.mark.parametrize(("idempotent", "copies"), [(False, 2), (True, 1)])
@three_brokers
def test_a_lost_reply_duplicates_unless_idempotent(kafka_cluster, clients, idempotent, copies):
    fault = kafka_cluster.faults.lose_reply("Produce", times=1)
    assert clients.producer(enable_idempotence=idempotent).send("orders", "a") == [None]
    assert (fault.hits, values(kafka_cluster.records("orders"))) == (1, [b"a"] * copies)


@one_broker
def test_a_consumer_asks_again_for_a_lost_fetch(kafka_cluster, clients):
    kafka_cluster.produce("orders", b"x" * 100_000)
    fault = kafka_cluster.faults.lose_reply("Fetch", times=1)
    member = clients.member("orders")
    member.wait(lambda: member.values)
    assert fault.hits == 1


@three_brokers
def test_recording_shows_clients_requests_and_not_brokers(kafka_cluster, clients):
    producer = clients.producer(client_id="shop")
    with kafka_cluster.faults.record(["Produce", "Fetch"]) as recording:
        producer.send("orders", "first")
    producer.send("orders", "later")
    [request] = recording.requests
    assert (request.api, request.client_id, request.topics) == ("Produce", "shop", ["orders"])
    assert (request.broker, request.errors) == (kafka_cluster.leader("orders"), [])
    assert request.body.acks == -1
    assert b"first" in request.body.topic_data[0].partition_data[0].records


def test_with_no_fault_no_route_is_wrapped():
    with LocalCluster() as cluster, Clients(cluster) as clients:

        def answerers():
            clients.producer().send("orders", "a")
            router = cluster._thread._brokers.nodes[1].server.router
            return {".".join(route.answer.__module__.split(".")[:3]) for route in router.values()}

        assert answerers() == {"klamm.broker.api"}
        with cluster.faults.delay("Produce", 0):
            assert "klamm.broker.sandbox" in answerers()
        assert answerers() == {"klamm.broker.api"}


@pytest.mark.parametrize("kill", [False, True])
@one_broker
def test_a_lone_broker_restarts_with_its_data(kafka_cluster, clients, kill):
    producer, member = clients.producer(enable_idempotence=True), clients.member("orders")
    assert producer.send("orders", "a") == [None]
    kafka_cluster.wait_for_no_lag("billing")
    kafka_cluster.faults.restart_broker(kill=kill)
    assert kafka_cluster.group("billing").offsets == {("orders", 0): 1}
    assert producer.send("orders", "b") == [None]
    member.wait(lambda: member.values == [b"a", b"b"])


@pytest.mark.parametrize("outage", ["stop_broker", "kill_broker", "partition_brokers"])
@three_brokers
def test_clients_go_on_without_the_leader(kafka_cluster, clients, outage):
    producer, member = clients.producer(enable_idempotence=True), clients.member("orders")
    assert producer.send("orders", "a") == [None]
    kafka_cluster.wait_for_no_lag("billing")
    old = kafka_cluster.leader("orders")
    with getattr(kafka_cluster.faults, outage)(old):
        assert kafka_cluster.leader("orders") not in (old, None)
        assert producer.send("orders", "b") == [None]
        member.wait(lambda: b"b" in member.values)
    kafka_cluster.faults.move_leader("orders", to=old)
    assert values(kafka_cluster.records("orders")) == [b"a", b"b"]


@pytest.mark.parametrize("replicas", [1, 3])
@pytest.mark.kafka_cluster(brokers=3)
def test_clients_follow_a_leader(kafka_cluster, clients, replicas):
    kafka_cluster.create_topic("orders", replicas=replicas)
    producer, member = clients.producer(), clients.member("orders")
    assert producer.send("orders", "a") == [None]
    member.wait(lambda: member.values)
    old = kafka_cluster.leader("orders")
    assert old != kafka_cluster.faults.move_leader("orders") == kafka_cluster.leader("orders")
    assert producer.send("orders", "b") == [None]
    member.wait(lambda: member.values == [b"a", b"b"])


@pytest.mark.parametrize("protocol", PROTOCOLS)
@three_brokers
def test_a_member_follows_its_coordinator(kafka_cluster, clients, protocol):
    clients.member("orders", protocol=protocol)
    kafka_cluster.produce("orders", "before")
    kafka_cluster.wait_for_no_lag("billing")
    old = kafka_cluster.coordinator("billing")
    new = kafka_cluster.faults.move_coordinator("billing")
    assert old != new == kafka_cluster.coordinator("billing")
    kafka_cluster.produce("orders", "a")
    assert kafka_cluster.wait_for_no_lag("billing").offsets == {("orders", 0): 2}
    assert any(each.error == "NOT_COORDINATOR" for each in kafka_cluster.errors())


@three_brokers
def test_a_transaction_follows_its_coordinator(kafka_cluster, clients):
    producer = clients.producer(transactional_id="writer")
    producer.init_transactions(PATIENCE)
    producer.begin_transaction()
    assert producer.send("orders", "a") == [None]
    kafka_cluster.faults.move_coordinator(transactional_id="writer")
    producer.commit_transaction(PATIENCE)
    assert values(kafka_cluster.wait_for_records("orders")) == [b"a"]
    assert any(each.error == "NOT_COORDINATOR" for each in kafka_cluster.errors())


@pytest.mark.parametrize("protocol", PROTOCOLS)
@one_broker
def test_a_forced_rebalance_revokes_and_assigns(kafka_cluster, clients, protocol):
    member = clients.member("orders", protocol=protocol)
    member.wait(lambda: member.events)
    kafka_cluster.faults.rebalance("billing")
    assert list(kafka_cluster.wait_for_group("billing").members.values()) == [[("orders", 0)]]
    kafka_cluster.produce("orders", "a")
    member.wait(lambda: member.values and member.events == ["assign", "revoke", "assign"])
