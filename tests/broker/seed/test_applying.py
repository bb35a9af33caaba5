"""`klamm seed apply`: once, twice, and with mistakes."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import trio
from klamm import LocalCluster
from klamm.broker.cli.connecting import new_client
from klamm.broker.seed.applying import Application
from klamm.broker.seed.reading import Seed
from support.embedded import values
from support.seeds import AUTHORIZER, EVERYTHING, FILES, avro, lines

pytestmark = pytest.mark.kafka_cluster(settings=AUTHORIZER)

ORDERS = "[topics.orders]\nrecords = 'orders.jsonl'\n"
NOTHING = "There is nothing to change."


def numbered(count):
    return lines(*({"value": str(n)} for n in range(count)))


@pytest.fixture
def apply(kafka_cluster, klamm, write):
    def run(seed, *options, status=0, **files):
        return klamm(kafka_cluster, "seed", "apply", write(seed, **files), *options, status=status)

    return run


def test_all_is_applied_once(kafka_cluster, klamm, apply):
    planned = apply(EVERYTHING, "--dry-run", **FILES).splitlines()
    assert (kafka_cluster.topics(), kafka_cluster.groups()) == ({}, [])
    assert apply(EVERYTHING).splitlines() == planned[:-1]
    assert apply(EVERYTHING) == f"{NOTHING}\n"

    def listed(*command):
        return json.loads(klamm(kafka_cluster, *command, "--json"))

    assert kafka_cluster.topics() == {"prices": 3, "shop.orders": 1}
    prices = {each.key: each for each in kafka_cluster.records("prices")}
    assert (prices[b"cake"].partition, prices[b"cake"].value) == (1, b"\xff")
    assert (prices[b"tea"].headers, prices[b"gone"].value) == ([("source", b"seed")], None)
    assert prices[b"tea"].partition == kafka_cluster.produce("prices", "", key="tea")[0].partition
    assert listed("topics", "describe", "prices")["configs"] == {"cleanup.policy": "compact"}
    totals = [each.json()["total"] for each in kafka_cluster.records("shop.orders")]
    assert totals == [{"cents": 100}, {"cents": 250}]
    assert klamm(kafka_cluster, "schemas", "compatibility", "shop.orders-value") == "FULL\n"
    assert sum(kafka_cluster.group("billing").lag.values()) == 2
    assert kafka_cluster.group("workers").offsets == {("shop.orders", 0): 0}
    assert [user["name"] for user in listed("users", "list")] == ["alice"]
    assert {(it["name"], it["pattern"]) for it in listed("acls", "list")} == {("shop.", "prefixed")}
    assert listed("quotas", "list")[0]["entity"] == {"user": "alice", "client-id": None}


def test_an_empty_file_is_noted(apply):
    assert "it is empty" in apply("")


def test_expired_records_do_not_come_back(kafka_cluster, apply):
    apply(ORDERS, orders_jsonl=numbered(3))
    kafka_cluster.advance_time(timedelta(days=8))
    assert NOTHING in apply(ORDERS)
    assert "it gets none" in apply(ORDERS, orders_jsonl=numbered(4))
    assert kafka_cluster.records("orders") == []


def test_lines_added_to_the_file_are_written_until_the_topic_has_others(kafka_cluster, apply):
    apply(ORDERS, orders_jsonl=numbered(2))
    assert "write 1 record(s)" in apply(ORDERS, orders_jsonl=numbered(3))
    kafka_cluster.produce("orders", "other")
    assert NOTHING in apply(ORDERS, orders_jsonl=numbered(9))
    assert values(kafka_cluster.records("orders")) == [b"0", b"1", b"2", b"other"]


def test_more_partitions_bring_no_record_twice(kafka_cluster, apply):
    group = "[groups.billing]\noffsets = { orders = { 0 = 20 } }\n"
    apply(ORDERS + group, orders_jsonl=lines(*({"key": str(n), "value": ""} for n in range(20))))
    assert "add 3 partition(s)" in apply(f"{ORDERS}partitions = 4\n{group}")
    assert (kafka_cluster.topics(), len(kafka_cluster.records("orders"))) == ({"orders": 4}, 20)
    assert "it keeps its 4 partitions" in apply(f"{ORDERS}partitions = 2")


def test_no_group_is_rewound(kafka_cluster, klamm, apply):
    seed = ORDERS + "[groups.billing]\noffsets = { orders = 'start' }"
    apply(seed, orders_jsonl=numbered(3))
    klamm(kafka_cluster, "groups", "reset", "billing", "--to", "end")
    assert NOTHING in apply(seed)
    assert kafka_cluster.group("billing").offsets == {("orders", 0): 3}
    kafka_cluster.produce("orders", "later")
    klamm(kafka_cluster, "groups", "delete", "billing")
    assert "it gets no offsets in orders" in apply(seed)
    assert kafka_cluster.groups() == []


@pytest.mark.parametrize(
    ("table", "setting"),
    [
        ("topics.orders.config", "retention.ms = 1000"),
        ("topics.orders.config", "retention.bytes = 1"),
        ("topics.orders.config", "cleanup.policy = ['compact', 'delete']"),
        ("settings", "log.retention.ms = 1000"),
    ],
)
def test_a_setting_that_could_delete_records_is_left(kafka_cluster, apply, table, setting):
    kafka_cluster.produce("orders", "kept", key="k")
    output = apply(f"[{table}]\n{setting}")
    assert "could delete records" in output
    assert NOTHING in output
    assert "set retention.ms" in apply("[topics.orders.config]\nretention.ms = -1")


def test_two_at_once_write_each_record_once(kafka_cluster, write):
    seed = Seed(write(ORDERS, orders_jsonl=numbered(5)))
    held = kafka_cluster.faults.delay("Produce", 60)

    async def one():
        with new_client(kafka_cluster.bootstrap_servers, {}, 60) as client:
            application = Application(seed, client, None, {})
            await application.check()
            await application.apply()

    with ThreadPoolExecutor() as threads:
        both = [threads.submit(trio.run, one) for _ in range(2)]
        kafka_cluster.wait_for_hits(held, 2)
        held.remove()
    assert [each.result() for each in both] == [None, None]
    assert len(kafka_cluster.records("orders")) == 5


def test_a_topic_that_appears_during_the_check_is_taken(kafka_cluster, apply):
    held = kafka_cluster.faults.delay("CreateTopics", 60)
    with ThreadPoolExecutor() as threads:
        applying = threads.submit(apply, ORDERS, orders_jsonl=numbered(2))
        kafka_cluster.wait_for_hits(held)
        kafka_cluster.create_topic("orders")
        held.remove()
    assert applying.result() == "topics.orders: write 2 record(s)\n"


def test_what_the_cluster_cannot_take_is_named(klamm, write):
    seed = """
        settings = { "num.partitions" = 7, "no.such.thing" = 1 }
        topics.orders = { replicas = 3, records = "orders.jsonl" }
        users.bob = {}
        acls = [{ allow = "bob", cluster = true, operations = "describe" }]
    """
    path = write(seed, orders_jsonl=lines({"value": "old", "timestamp": 1000}))
    with LocalCluster() as cluster:
        output = klamm(cluster, "seed", "apply", path)
    for text in (
        "num.partitions is left as it is",
        "no.such.thing is left out",
        "it gets 1 of its 3 replicas",
        "1 record(s) are past retention.ms",
        "users.bob: it has no password",
        "acls: they are left out",
    ):
        assert text in output


MISTAKES = [
    ("[topics.a", "at end of document"),
    ("[topic.a]", "There is no key 'topic'. Did you mean 'topics'?"),
    ("[topics.a]\npartition = 3", "topics.a: There is no key 'partition'. Did you mean"),
    ("[topics.a]\npartitions = '3'", "topics.a: partitions: Expected `int`, got `str`"),
    ("[topics.shop.orders]", "A name with dots needs quotes"),
    ("[topics.'a b']", 'topics."a b": Topic name is invalid'),
    ("[topics.__consumer_offsets]", "The brokers keep that topic themselves"),
    ("[topics.a]\nconfig.retention.mss = 1", "topics.a: Unknown topic config name"),
    ("[topics.a]\nrecords = 'missing.jsonl'", "missing.jsonl: No such file"),
    ("[topics.a]\nrecords = 'broken.jsonl'", "broken.jsonl, line 3:"),
    ("[topics.a]\nrecords = 'far.jsonl'", "line 1: The topic has 1 partition(s)"),
    (
        "[topics.a]\npartitions = 9\nrecords = 'far.jsonl'\n"
        "config.message.timestamp.after.max.ms = 1000",
        "line 1: The topic takes no timestamp",
    ),
    ("[topics.a]\nrecords = 'orders.jsonl'\nconfig.cleanup.policy = 'compact'", "needs a key"),
    ("[topics.a]\nrecords = 'orders.jsonl'\nconfig.max.message.bytes = 9", "is larger than"),
    ("[topics.a]\nrecords = 'orders.jsonl'\nsubject = 'none'", "has the subject none"),
    ("[topics.a]\nrecords = 'orders.jsonl'\nsubject = 's'\n[schemas.s]\nfile = 'a.avsc'", "line 1"),
    ("[schemas.s]\nfile = 'broken.jsonl'", "so give type"),
    ("[schemas.s]\nfile = 'broken.jsonl'\ntype = 'avro'", "schemas.s, broken.jsonl:"),
    ("[schemas.s]\nversions = [{file = 'a.avsc'}, {file = 'b.avsc'}]", "not BACKWARD compatible"),
    ("[schemas.s]\nfile = 'a.avsc'\nreferences.x = 's'", "in a circle"),
    ("[schemas.s]\nfile = 'a.avsc'\ncompatibility = 'some'", "compatibility is one of"),
    ("[schemas]\ns = {file = 'a.avsc', id = 7}\nt = {file = 'b.avsc', id = 7}", "the id 7 to"),
    ("[groups.g]\noffsets.frist = 'end'", "groups.g: The seed has no topic 'frist'. Did you"),
    ("[groups.g]\noffsets.first = {0 = 9}", "so 9 is past its end"),
    ("[groups.g]\noffsets.first = {1 = 0}", "no partition 1"),
    ("[groups.g]\noffsets.first = 'middle'", "groups.g: offsets: Invalid enum value"),
    ("[groups.g]\nconfig.nonsense = 1", "groups.g: Unknown group config"),
    ("[users.u]\npassword_env = 'KLAMM_NOT_SET'", "The variable KLAMM_NOT_SET is not set"),
    ("[acls]\nallow = 'u'", "double brackets"),
    ("[[acls]]\nallow = 'u'\ntopics = 't'\noperations = 'reed'", "Did you mean 'read'?"),
    ("[[quotas]]\nuser = 'u'\nlimits.speed = 1", "quotas, number 1:"),
    ("[settings]\nmessage.max.bytes = 'big'", "settings: Invalid value"),
    ("[settings]\nlog.retention.hours = 1", "give log.retention.ms"),
    ("[settings]\nlog.dirs = '/'", "log.dirs does not belong in a seed"),
]


def test_a_mistake_names_its_place_and_changes_nothing(kafka_cluster, klamm, apply):
    files = {
        "orders_jsonl": numbered(1),
        "broken_jsonl": '{"value": "a"}\n\n{"valeu": "b"}\n',
        "far_jsonl": lines({"value": "", "partition": 5, "timestamp": time.time_ns()}),
        "a_avsc": avro("A", x="int"),
        "b_avsc": avro("A", x="int", y="int"),
    }
    for mistake, message in MISTAKES:
        output = apply(f"[topics.first]\n{mistake}", status=1, **files)
        assert message in output, mistake
        assert "seed.toml: " in output
        assert kafka_cluster.topics() == {}
    assert "no subjects" in klamm(kafka_cluster, "schemas", "list")


def test_an_id_that_means_another_schema_is_refused(kafka_cluster, apply):
    apply("[schemas.a]\nfile = 'a.avsc'", a_avsc=avro("A"), b_avsc=avro("B"))
    assert "belongs to another" in apply("[schemas.b]\nfile = 'b.avsc'\nid = 1", status=1)
    assert "under the id 1, not 2" in apply("[schemas.a]\nfile = 'a.avsc'\nid = 2", status=1)
