"""What the console says about real consumers: their lag, why they get nothing, and their errors."""

import contextlib
import json
import socket
import sys
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from harness import java
from harness.members.scene import HERE, Member
from harness.processes import Process
from harness.waiting import wait_until
from playwright.sync_api import expect
from support.browser import follow, sees, submit
from support.console import ConsoleProcess
from support.process import run_klamm

LATE = "started at the end"


@contextlib.contextmanager
def member(console, client, group, topic, **settings):
    """A process, whose client id is the default or else the same for all."""
    program = java.program(HERE / "Member.java") if client == "java" else None
    settings |= {"bootstrap.servers": console.bootstrap_servers, "group.id": group}
    pairs = [f"{name}={value}" for name, value in settings.items()]
    with Member(*program or [sys.executable, HERE / "member.py"], topic, *pairs) as process:
        yield process


def opens(page, console, path, words, *consumers, picture=None):
    console.wait_for(path, words, *consumers)
    page.goto(path)
    expect(page.locator("main")).to_be_visible()
    assert words in " ".join(page.locator("main").inner_text().split())
    sees(page, "", picture)


def never_says(page, path, words):
    page.goto(path)
    assert words not in page.locator("main").inner_text()


def stops_saying(page, console, path, words, *consumers):
    def is_gone():
        for consumer in consumers:
            consumer.poll(0)
        return words not in console.get(path).text

    wait_until(is_gone, f"{words!r} to go")
    never_says(page, path, words)


def commit(console, group, offsets):
    consumer = Consumer({"bootstrap.servers": console.bootstrap_servers, "group.id": group})
    with contextlib.closing(consumer):
        places = [TopicPartition("orders", *each) for each in offsets.items()]
        consumer.commit(offsets=places, asynchronous=False)


def described(console, group, *options):
    return run_klamm("groups", "describe", group, "-b", console.bootstrap_servers, *options).stdout


def test_lag_counts_what_is_uncommitted_and_names_what_is_gone_or_unknown(page, console):
    console.submit("/topics", name="orders", partitions=3, replicas=1)
    for index in range(3):
        console.produce("orders", "0123456789", partition=index)
    commit(console, "billing", {0: 8, 1: 2})
    path = "/group?id=billing"
    opens(page, console, path, "Lag 20 records")
    sees(page, "includes all 10 record(s) of partitions with no committed offset")

    admin = AdminClient({"bootstrap.servers": console.bootstrap_servers})
    [deleting] = admin.delete_records([TopicPartition("orders", 1, 7)]).values()
    deleting.result()
    opens(page, console, path, "Lag 15 records")
    sees(page, "5 record(s) past the committed offsets were deleted")
    assert "lag 15\n" in (text := described(console, "billing")) and "5 record(s) past" in text
    metrics = console.get("/metrics").body
    assert 'klamm_group_lag{group="billing",partition="2",topic="orders"} 10.0' in metrics
    assert 'deleted_offsets{group="billing",partition="1",topic="orders"} 5.0' in metrics

    report = console.get("/api/report").json()["report"]
    assert "lags in orders-0 by 2, orders-1 by 3, orders-2 by 10" in report
    assert "all 10 record(s)" in report and "5 record(s) past" in report

    # Not broker 1, which the commands connect to.
    leaders = {p.id: p.leader for p in admin.list_topics().topics["orders"].partitions.values()}
    lost = next(index for index, leader in leaders.items() if leader == 3)
    known = 15 - (2, 3, 10)[lost]
    with console.consumer("watch", "orders", start="latest") as watcher:
        console.wait_for("/group?id=watch", "Stable", watcher)
        console.call("brokers/3", action="stop")
        opens(page, console, "/group?id=watch", "1 of 3 partitions have no leader", watcher)
        never_says(page, "/", "nobody has written to")
    opens(page, console, path, f"Lag at least {known} records", picture="lag")
    sees(page, "The lag is unknown in 1 partition(s)")
    assert f"lag at least {known}\n" in described(console, "billing")
    assert json.loads(described(console, "billing", "--json"))["offsets"][lost]["lag"] is None
    metrics = console.get("/metrics").body
    assert f'klamm_group_lag{{group="billing",partition="{lost}",topic="orders"}} NaN' in metrics
    assert 'klamm_group_unknown_partitions{group="billing"} 1.0' in metrics
    assert "The lag is unknown in 1 partition(s)" in console.get("/api/report").json()["report"]


def test_a_group_with_no_coordinator_is_not_called_missing(browser):
    one_copy = "--override=offsets.topic.replication.factor=1"
    with ConsoleProcess("--ephemeral", "--brokers", 2, one_copy, "--topic=orders") as console:
        for group in "ab":  # Their partitions are neighbours, so each broker coordinates one.
            commit(console, group, {0: 0})
        console.call("brokers/2", action="stop")
        console.wait_for("/metrics", "klamm_groups_unknown 1.0")
        [lost] = [group for group in "ab" if console.get(f"/group?id={group}").status == 503]
        with browser.new_page(base_url=console.url) as page:
            opens(page, console, "/", "Lag unknown")
            sees(page, "Groups whose coordinator is down or does not answer are missing")
            opens(page, console, f"/group?id={lost}", "Some groups have no coordinator")
        for command in (["list"], ["describe", lost]):
            told = run_klamm("groups", *command, "-b", console.bootstrap_servers).stderr
            assert "Some groups have no coordinator" in told


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_the_hint_for_a_misspelt_topic_ends_with_the_fix(page, console, protocol):
    console.produce("orders", "a")
    hint = "“ordres”, which does not exist. Did you mean “orders”?"
    settings = {"group.protocol": protocol}
    with console.consumer("audit", "orders", "same") as other:
        with console.consumer("billing", "ordres", "same", **settings) as wrong:
            opens(page, console, "/", hint, wrong, other, picture=f"misspelt-{protocol}")
            console.wait_for("/group?id=audit", "Stable", other)
            never_says(page, "/group?id=audit", "ordres")
        stops_saying(page, console, "/", "ordres", other)


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_java_is_told_of_a_misspelt_topic(page, console, protocol):
    console.produce("orders", "a")
    settings = {"group.protocol": protocol, "allow.auto.create.topics": "false"}
    with member(console, "java", "billing", "ordres", **settings) as wrong:
        opens(page, console, "/group?id=billing", "does not exist. Did you mean “orders”?")
        wrong.leave()
    stops_saying(page, console, "/", "ordres")


@pytest.mark.parametrize(("client", "protocol"), [("java", "classic"), ("librdkafka", "consumer")])
def test_a_start_at_the_end_is_told_of_the_right_group(page, console, client, protocol):
    console.produce("orders", "abc")
    settings = {"client.id": "same", "group.protocol": protocol}
    hint = f"The group “late” {LATE} of “orders”"
    with member(console, client, "late", "orders", **settings) as late:
        opens(page, console, "/group?id=late", hint, picture="late")
        with console.consumer("healthy", "orders", "same") as healthy:
            console.wait_for("/group?id=healthy", "orders 0 same 3 3 0", healthy)
            never_says(page, "/group?id=healthy", LATE)
            opens(page, console, "/", hint)
        late.leave()
    stops_saying(page, console, "/", LATE)

    page.goto("/group?id=late")  # The advice can be followed, with or without offsets.
    submit(page, "Reset offsets", "Preview", "Reset", to="start")
    expect(page.locator("#lists tbody td")).to_contain_text(["orders", "0", "", "0", "3", "3"])


def test_a_record_from_one_broker_ends_the_hint_for_all(page, console):
    console.submit("/topics", name="orders", partitions=3, replicas=1)
    for index in range(3):
        console.produce("orders", "abc", partition=index)
    kcat = "kcat", "-C", "-b", console.bootstrap_servers, "-t", "orders", "-o", "end"
    with console.consumer("late", "orders", start="latest") as late:
        opens(page, console, "/group?id=late", "skipped the 9 record(s)", late)
        console.produce("orders", "d", partition=0)
        stops_saying(page, console, "/", LATE, late)
    fetches = console.call("faults", action="record", apis=["Fetch"], clients=["rdkafka"]).json()
    with Member(*kcat):
        opens(page, console, "/", f"A client “rdkafka” at 127.0.0.1 {LATE}")
        requests = f"/api/faults/{fetches['id']}"
        wait_until(
            lambda: len({it["broker"] for it in console.get(requests).json()["requests"]}) == 3
        )
        console.produce("orders", "e", partition=0)
        stops_saying(page, console, "/", LATE)


def test_kafka_streams_is_told_only_of_the_topics_that_it_names(page, console, tmp_path):
    for topic in ("customers", "ordres", "joined", "counts"):
        console.submit("/topics", name=f"shop-{topic}")
    program = java.program(Path(__file__).parents[1] / "ecosystem_tests/RegionCounts.java")
    arguments, path = (console.bootstrap_servers, "shop", tmp_path, "streams"), "/group?id=shop"
    with Process(*program, *arguments, env={"ROCKSDB_SHAREDLIB_DIR": str(tmp_path)}):
        opens(
            page, console, path, "“shop-orders”, which does not exist. Did you mean “shop-ordres”"
        )
        expect(page.locator(".finding")).to_have_count(1)
        console.submit("/topics", name="shop-orders")
        opens(page, console, path, "reads “shop-orders”, which nobody has written to")
        expect(page.locator(".finding")).to_contain_text(["“shop-customers”", "“shop-orders”"])
        expect(page.locator(".finding")).to_have_count(2)


def test_a_deleted_offset_leads_to_a_start_at_the_end(page, console):
    console.produce("orders", "abcde")
    commit(console, "billing", {0: 1})
    admin = AdminClient({"bootstrap.servers": console.bootstrap_servers})
    [deleting] = admin.delete_records([TopicPartition("orders", 0, 3)]).values()
    deleting.result()
    with console.consumer("billing", "orders", start="latest") as consumer:
        opens(page, console, "/group?id=billing", "skipped the 2 record(s)", consumer)


def test_asking_for_the_end_is_not_starting_there(page, console):
    console.produce("orders", "abc")
    commit(console, "billing", {0: 3})
    place, path = TopicPartition("orders", 0), "/group?id=billing"
    with console.consumer("billing", "orders", "rdkafka") as healthy:
        healthy.subscribe(["orders"], on_assign=lambda c, _: c.get_watermark_offsets(place))
        console.wait_for(path, "orders 0 rdkafka 3 3 0", healthy)
        assert healthy.get_watermark_offsets(place) == (0, 3)
        fetches = console.call("faults", action="record", apis=["Fetch"], clients=["rdkafka"])
        hits = f"/api/faults/{fetches.json()['id']}"
        wait_until(lambda: healthy.poll(0) or console.get(hits).json()["hits"], "a fetch")
        never_says(page, "/", LATE)

        with Member("kcat", "-C", "-b", console.bootstrap_servers, "-t", "orders", "-o", "end"):
            opens(page, console, "/", f"A client “rdkafka” at 127.0.0.1 {LATE}", healthy)
            never_says(page, path, LATE)
            console.produce("orders", "d")
            stops_saying(page, console, "/", LATE, healthy)


def test_refusals_without_a_reply_are_listed_with_time_and_limit(page, console):
    console.submit("/topics", name="orders", configs="max.message.bytes=1000")
    quiet = console.producer(**{"acks": 0, "client.id": "quiet", "log_level": 0})
    quiet.produce("orders", b"x" * 2000)
    with contextlib.suppress(KafkaException):
        quiet.flush(60)
    host, port = console.bootstrap_servers.split(",")[0].rsplit(":", 1)
    with socket.create_connection((host, int(port))) as connection:
        connection.sendall((200 << 20).to_bytes(4))
        assert connection.recv(1) == b""
    console.wait_for("/clients", "acks=0")
    follow(page, "Clients")
    sees(page, "max.message.bytes of 1000. With acks=0 the client is not told", "refusals")
    sees(page, "209715200 bytes is outside the limit of 104857600")
    last = page.locator("tr", has_text="MESSAGE_TOO_LARGE").locator("td").last
    expect(last).to_contain_text(":")
    assert 'api="Produce",error="MESSAGE_TOO_LARGE"' in console.get("/metrics").body
