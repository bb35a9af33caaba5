"""The pages and their forms, over HTTP."""

import json
from urllib.parse import urlencode

import pytest
from confluent_kafka import AcknowledgeType, ShareConsumer, TopicPartition
from klamm.broker.monitoring.lag import OFFSETS_TOPIC
from support.console import HOSTILE
from support.process import run_klamm


def test_a_topic_is_created_written_read_and_deleted(console):
    assert "No topics yet" in console.get("/").text
    made = console.submit("/topics", name="orders", partitions=3, configs="retention.ms=9000000")
    assert made.headers["location"] == "/topics/orders"
    assert "retention.ms 9000000" in console.get("/topics/orders").text
    value = '{"total":12.50}'
    console.submit("/topics/orders/records", key="k", value=value, headers="a=b", partition=2)
    assert '2 0 k {"total": 12.50}' in console.get("/topics/orders/records").text
    assert "orders 3 1 1" in console.get("/").text
    assert "orders 2" in console.get("/brokers").text
    assert console.submit("/topics/orders/delete", confirm="other").status == 400
    assert console.submit("/topics/orders/delete", confirm="orders").status == 303
    assert console.get("/topics/orders").status == 404


def test_bad_input_is_refused_in_words(console):
    console.submit("/topics", name="orders")
    for reply, words in [
        (console.submit("/topics", name="orders"), "already exists"),
        (console.submit("/topics", name="a", partitions="-1"), "Partitions must be"),
        (console.submit("/topics", name="a", configs="x"), "NAME=VALUE"),
        (console.submit("/topics/orders/records", partition=7), "no partition 7"),
        (console.get("/topics/orders/records?from=soon"), "is not one of"),
        (console.get("/topics/orders/records?after=x"), "offsets in this link are damaged"),
        (console.get("/topics/orders/records?partition=7"), "no partition 7"),
        (console.get("/?page=abc"), "must be a whole number"),
    ]:
        assert (reply.status, words in reply.text) == (400, True), reply.text


def test_the_live_tail_says_when_it_skips_records(console):
    console.submit("/topics", name="orders", partitions=1)
    producer = console.producer()
    for n in range(400):
        producer.produce("orders", str(n))
    producer.flush()
    for offset, skips in [(0, True), (99, True), (100, False)]:
        rows = console.get(f"/topics/orders/records?part=tail&after=0-{offset}").text
        assert ("too fast to show" in rows) == skips
    assert "too fast" not in console.get("/topics/orders/records").text


def test_the_cursor_of_a_topic_with_many_partitions_is_taken(console):
    console.produce("orders", [b"old", b"new"], partition=0)
    others = "".join(f"_{index}-{10**12}" for index in range(1, 10_000))
    text = console.get(f"/topics/orders/records?{urlencode({'after': '0-1' + others})}").text
    assert ("null old" in text, "null new" in text) == (False, True), text


def test_what_clients_choose_stays_text(console):
    console.produce(
        "orders", [HOSTILE, b"\xff\x1b[2J", None], key=HOSTILE, headers={HOSTILE: HOSTILE}
    )
    group = f"/group?{urlencode({'id': HOSTILE})}"
    with console.consumer(HOSTILE, "orders", HOSTILE) as consumer:
        console.wait_for(group, "Stable", consumer)
        for path in ("/", group, "/clients", "/topics/orders", "/topics/orders/records"):
            reply = console.get(path)
            assert HOSTILE in reply.text
            assert "<script>" not in reply.body and "<img src=x" not in reply.body
        assert r"\xff\x1b[2J" in reply.text


def test_offsets_are_reset_once_the_group_is_empty(console):
    console.produce("orders", "abc")
    reset = {"path": "/group/reset?id=billing", "topic": "orders", "confirmed": "0-1"}
    with console.consumer("billing", "orders") as consumer:
        text = console.wait_for("/group?id=billing", "orders 0 reader 3 3 0", consumer)
        assert "joined" in text
        assert "started at the end" not in text and "committed no offset" not in text
        assert "Stop its consumers" in console.submit(**reset).text
    assert console.submit(**reset).status == 303
    assert "orders 0 1 3 2" in console.get("/group?id=billing").text
    lag = 'klamm_group_lag{group="billing",partition="0",topic="orders"} 2.0'
    assert lag in console.get("/metrics").body


@pytest.mark.parametrize("creates", [False, True])
def test_a_misspelt_topic_is_explained(console, creates):
    console.produce("orders", "a")
    if creates:  # As some clients do by asking for it.
        console.submit("/topics", name="ordres")
    with console.consumer("billing", "ordres") as consumer:
        words = "nobody has written to." if creates else "does not exist."
        console.wait_for("/", f"{words} Did you mean “orders”?", consumer)
        if not creates:
            assert "Check the spelling" in console.get("/clients").text


def test_a_start_at_the_end_and_an_idle_member_are_explained(console):
    console.produce("orders", "abc")
    with (
        console.consumer("billing", "orders", "late", "latest") as first,
        console.consumer("billing", "orders", "late", "latest") as second,
    ):
        console.wait_for("/group?id=billing", "1 of its 2 members will get", first, second)
        console.wait_for("/", "“billing” started at the end of “orders”", first, second)


def test_an_open_transaction_is_explained(console):
    producer = console.producer(**{"transactional.id": "checkout"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("orders", "pending")
    producer.flush()
    console.wait_for("/", "holds back “orders”. The producer “checkout”")
    assert "pending" in console.get("/topics/orders/records").text
    console.submit("/group/reset?id=billing", topic="orders", confirmed="0-0")
    assert "Lag 1 records" in console.get("/group?id=billing").text
    report = console.get("/api/report").json()["report"]
    assert "The lag leaves out 1 offset(s) that an open transaction holds back" in report
    producer.abort_transaction()
    assert "pending" not in console.get("/topics/orders/records?committed=on").text


def test_large_records_are_clipped_and_the_consumer_protocol_shows(console):
    console.produce("orders", [b"x" * 900_000] * 3)
    reply = console.get("/topics/orders/records")
    assert reply.text.count("900,000 B") == 3 and len(reply.body) < 100_000
    settings = {"group.protocol": "consumer"}
    with console.consumer("billing", "orders", **settings) as consumer:
        console.wait_for("/group?id=billing", "Stable consumer", consumer)
        assert console.call("rebalance", group="billing").status == 200
        assert "a test asked for it" in console.get("/group?id=billing").text


def test_a_share_group_shows_on_its_page_and_on_the_command_line(console):
    console.produce("jobs", "ab")  # A share group starts at the end.
    server = console.bootstrap_servers
    settings = {"bootstrap.servers": server, "group.id": "workers", "client.id": "worker"}
    with ShareConsumer(settings) as consumer:
        consumer.subscribe(["jobs"])
        text = console.wait_for("/group?id=workers", "jobs 0 worker 2 2 0", consumer)
        assert "workers Stable share" in text
        shown = run_klamm("groups", "describe", "workers", "--json", "-b", server)
        [member] = json.loads(shown.stdout)["members"]
        assert (member["client_id"], member["partitions"]) == ("worker", {"jobs": [0]})
    console.produce("jobs", "cde")
    console.wait_for("/group?id=workers", "jobs 0 2 5 3")
    table = run_klamm("groups", "describe", "workers", "-b", server).stdout
    assert table.startswith("workers: share group, Empty, lag 3\n")
    assert console.submit("/group/reset?id=workers", topic="jobs", confirmed="0-0").status == 303
    console.wait_for("/group?id=workers", "jobs 0 0 5 5")


def test_what_a_share_group_acknowledged_out_of_order_is_no_lag(console):
    console.produce("jobs", "abc")
    console.submit(
        "/settings?group=pool", key="share.auto.offset.reset", value="earliest", confirmed="yes"
    )
    server = console.bootstrap_servers
    settings = {"bootstrap.servers": server, "group.id": "pool"}
    with ShareConsumer(settings | {"share.acknowledgement.mode": "explicit"}) as consumer:
        consumer.subscribe(["jobs"])
        while not (records := list(consumer.poll(1))):
            pass
        first, *others = records
        consumer.acknowledge(first, AcknowledgeType.RELEASE)
        for record in others:
            consumer.acknowledge(record, AcknowledgeType.ACCEPT)
        consumer.commit_sync()
    console.wait_for("/group?id=pool", "jobs 0 0 3 1")
    assert 'lag{group="pool",partition="0",topic="jobs"} 1.0' in console.get("/metrics").body
    assert "lag 1\n" in run_klamm("groups", "describe", "pool", "-b", server).stdout
    assert "lags in jobs-0 by 1" in console.get("/api/report").json()["report"]


def test_a_group_has_a_page_at_once_and_the_topic_of_its_offsets_is_safe(console):
    console.produce("orders", "a")
    console.submit("/group/reset?id=first", topic="orders", confirmed="0-0")
    with console.consumer("new", "none") as consumer:
        consumer.unsubscribe()
        consumer.list_topics()
        assert console.get("/group?id=new").status == 404
        consumer.commit(offsets=[TopicPartition("orders", 0, 1)], asynchronous=False)
        assert console.get("/group?id=new").status == 200

    path = f"/topics/{OFFSETS_TOPIC}"
    assert "Delete topic" not in console.get(path).text
    for action in ("delete", "empty", "partitions"):
        reply = console.submit(f"{path}/{action}", confirm=OFFSETS_TOPIC, total=99)
        assert (reply.status, "must stay as it is" in reply.text) == (400, True)
    assert console.get("/group?id=new").status == 200
