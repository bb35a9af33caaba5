"""What lasts: through restarts, outages, compaction and resets, and from another registry."""

import json
import time

import pytest
import trio
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from klamm import LocalCluster
from klamm.broker.cluster.connection import BrokerConnection
from klamm.broker.host.sockets import SocketNetwork
from klamm.broker.metadata import decisions
from klamm.broker.metadata.records import FeaturesChanged
from klamm.protocol.errors import KafkaError
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.leave_group import LEAVE_GROUP, LeaveGroupRequest
from support.embedded import Clients
from support.group_requests import join
from support.registry import OPTIONAL, TEXT, Refused, Registry, record, reference, refusal

FIRST, SECOND = record(id=TEXT), record(id=TEXT, note=OPTIONAL)
ADDRESS = record("Address", street=TEXT)
CUSTOMER = record("Customer", home={"type": "Address"})
COMPACT = {"cleanup.policy": "compact"}


def write(cluster, key, value):
    """As another registry would, with its own order of fields and its own spacing."""
    cluster.produce("_schemas", value and json.dumps(value), key=json.dumps(key))


def write_schema(cluster, subject, version, id, schema, **more):
    place = {"subject": subject, "version": version}
    value = schema and place | {"id": id, "schema": schema, "deleted": False} | more
    write(cluster, place | {"magic": 1, "keytype": "SCHEMA"}, value)


def restart(cluster):
    cluster.faults.stop_broker(1)
    cluster.faults.start_broker(1)


def test_it_is_not_there_until_it_is_used(cluster):
    registry = Registry(cluster.schema_registry_url)
    admin = AdminClient(cluster.client_settings())
    assert registry.get("/schemas/types") == ["AVRO", "JSON", "PROTOBUF"]
    assert not admin.list_topics(timeout=30).topics
    assert registry.get("/subjects") == []
    assert list(admin.list_topics(timeout=30).topics) == ["_schemas"]
    assert cluster.topics() == {}


def test_records_are_in_confluents_format(cluster, registry):
    guid = registry.post("/subjects/s/versions", FIRST)["guid"]
    registry.put("/config", compatibility="FULL")
    registry.put("/mode/s", mode="READWRITE")
    registry.delete("/subjects/s")
    stored = [(each.key, json.loads(each.value)) for each in cluster.records("_schemas")]
    schema = {"subject": "s", "version": 1, "id": 1, "guid": guid, "schema": FIRST}
    assert stored == [
        (
            b'{"keytype":"SCHEMA","subject":"s","version":1,"magic":1}',
            schema | {"ts": stored[0][1]["ts"], "deleted": False},
        ),
        (b'{"keytype":"CONFIG","magic":0}', {"compatibilityLevel": "FULL"}),
        (b'{"keytype":"MODE","subject":"s","magic":0}', {"mode": "READWRITE"}),
        (b'{"keytype":"DELETE_SUBJECT","subject":"s","magic":0}', {"subject": "s", "version": 1}),
    ]


def test_all_comes_back_from_the_disk(tmp_path):
    def everything(registry):
        paths = ("/schemas", "/config", "/config/s", "/mode/t", "/contexts")
        return [registry.get(path, deleted=True) for path in paths]

    with LocalCluster(data_dir=tmp_path) as cluster:
        registry = Registry(cluster.schema_registry_url)
        registry.register(":.eu:s", FIRST, metadata={"tags": {"id": ["PII"]}})
        registry.register("address", ADDRESS)
        registry.register("s", CUSTOMER, references=[reference("Address", "address")])
        registry.delete("/subjects/s")
        registry.put("/config/s", compatibility="NONE")
        registry.put("/mode/t", mode="READONLY")
        before = everything(registry)
    with LocalCluster(data_dir=tmp_path) as cluster:
        assert everything(Registry(cluster.schema_registry_url)) == before


def test_it_goes_on_through_any_broker_when_its_leader_is_killed():
    with LocalCluster(3) as cluster:
        registry = Registry(cluster.schema_registry_url)
        for id in (1, 2, 3, 4):
            assert registry.register(f"s{id}", record(f"R{id}")) == id
            leader = cluster.leader("_schemas")
            cluster.faults.kill_broker(leader)
            assert len(registry.get("/subjects")) == id
            assert refusal(registry.get, "/schemas/ids/9") == 40403
            cluster.faults.start_broker(leader)
            cluster.faults.move_leader("_schemas", to=id % 3 + 1)


def test_a_stopped_cluster_refuses_and_then_answers_again(cluster, registry):
    registry.register("s", FIRST)
    cluster.faults.stop_broker(1)
    assert refusal(registry.get, "/subjects") == 50001
    cluster.faults.start_broker(1)
    assert registry.get("/subjects") == ["s"]


def test_a_reset_removes_subjects_and_each_id_keeps_its_schema(cluster, registry):
    registry.register("address", ADDRESS)
    to_address = [reference("Address", "address")]
    customer = registry.post("/subjects/s/versions", CUSTOMER, references=to_address)
    registry.register(":.eu:t", FIRST)
    registry.put("/config", compatibility="NONE")
    registry.put("/mode", mode="READONLY")
    for _ in range(2):
        cluster.reset()
        restart(cluster)
        assert registry.get("/subjects", deleted=True) == registry.get("/schemas") == []
        assert registry.get("/config") == {"compatibilityLevel": "BACKWARD"}
        assert registry.get("/contexts") == ["."]
        # The subject that a reference once named now has another schema.
        assert registry.register("address", record("Address", city=TEXT)) == 3
        kept = registry.get("/schemas/ids/2", subject="s")
        assert kept == registry.get(f"/schemas/guids/{customer['guid']}")
        assert kept["schema"] == CUSTOMER and "subject" not in kept
        target = "/subjects/{subject}/versions/{version}".format(**kept["references"][0])
        assert registry.get(target)["schema"] == ADDRESS
        assert registry.get("/schemas/ids/1", subject="t")["schema"] == FIRST
        assert registry.register("elsewhere", ADDRESS) == 1
        assert registry.get("/schemas/ids/1/subjects") == ["elsewhere"]


def test_another_registrys_topic_is_taken_over_with_its_ids(cluster, registry, caplog):
    cluster.create_topic("_schemas", configs=COMPACT)
    spaced = json.dumps(json.loads(FIRST), indent=2)
    write(cluster, {"keytype": "NOOP", "magic": 0}, None)
    write_schema(cluster, "s", 1, 11, spaced, references=[])
    write_schema(cluster, "s", 2, 12, SECOND, deleted=True)
    write_schema(cluster, "raced", 1, 11, ADDRESS)
    write_schema(cluster, "gone", 1, 13, ADDRESS)
    deletion = {"subject": "gone", "version": 1}
    write(cluster, {"keytype": "DELETE_SUBJECT", "subject": "gone", "magic": 0}, deletion)
    level = {"compatibilityLevel": "FULL"}
    write(cluster, {"keytype": "CONFIG", "subject": None, "magic": 0}, level)
    cluster.produce("_schemas", "no JSON", key=b"\xff")
    assert registry.get("/subjects") == ["s"]
    assert registry.get("/subjects", deleted=True) == ["gone", "s"]
    assert registry.get("/config") == level
    assert registry.get("/schemas/ids/11")["schema"] == spaced
    assert registry.register("s", FIRST) == registry.post("/subjects/s", FIRST)["id"] == 11
    assert registry.register("new", record("New")) == 14
    assert "offset 7" in caplog.text and "the id 11 is taken" in caplog.text


def test_only_what_a_mirrors_transactions_committed_counts(cluster, registry):
    cluster.create_topic("_schemas", configs=COMPACT)
    with Clients(cluster) as clients:
        mirror = clients.producer(transactional_id="mirror")
        mirror.init_transactions(60)
        for id, end in ((1, mirror.abort_transaction), (2, mirror.commit_transaction)):
            place = {"subject": f"s{id}", "version": 1}
            key = json.dumps(place | {"keytype": "SCHEMA", "magic": 1})
            mirror.begin_transaction()
            mirror.send("_schemas", json.dumps(place | {"id": id, "schema": FIRST}), key=key)
            end(60)
    cluster.wait_for_records("_schemas")
    assert registry.get("/subjects") == ["s2"]


def test_it_waits_until_no_broker_runs_a_release_without_it(monkeypatch):
    monkeypatch.setattr(decisions, "announcement", lambda broker: FeaturesChanged({}))
    with LocalCluster() as cluster:
        with pytest.raises(Refused, match=r"50001.*needs a newer Klamm on broker\(s\) \[1\]"):
            Registry(cluster.schema_registry_url).get("/subjects")
        assert cluster.topics() == {}


def test_a_json_schema_is_found_although_another_registry_sorted_its_keys(cluster, registry):
    cluster.create_topic("_schemas", configs=COMPACT)
    schema = {"type": "object", "properties": {"b": TEXT, "a": TEXT}}
    write_schema(cluster, "s", 1, 5, json.dumps(schema, sort_keys=True), schemaType="JSON")
    assert registry.post("/subjects/s", json.dumps(schema), schemaType="JSON")["id"] == 5
    assert registry.register("s", json.dumps(schema), schemaType="JSON") == 5


def test_compaction_neither_frees_an_id_nor_brings_back_what_was_deleted(cluster, registry):
    eager = {"segment.ms": 1, "delete.retention.ms": 0, "min.cleanable.dirty.ratio": 0}
    cluster.create_topic("_schemas", configs=COMPACT | eager)
    write_schema(cluster, "theirs", 1, 5, FIRST)
    write_schema(cluster, "purged", 1, 9, SECOND)
    write_schema(cluster, "purged", 1, 9, None)

    def compact_and_restart():
        deadline = time.monotonic() + 60
        while any(b'"SCHEMA"' in each.key for each in cluster.records("_schemas")):
            assert time.monotonic() < deadline
            registry.put("/config", compatibility="NONE")  # It closes a segment.
            cluster.advance_time(1)
        restart(cluster)

    registry.purge("/subjects/theirs")
    for id in (10, 11):
        compact_and_restart()
        assert registry.get("/subjects", deleted=True) == []
        assert registry.register("ours", ADDRESS) == id
        registry.purge("/subjects/ours")


@pytest.mark.parametrize(
    ("partitions", "configs", "words"), [(1, {}, "=compact"), (2, COMPACT, "one partition")]
)
def test_a_topic_that_cannot_hold_schemas_is_left_alone(
    cluster, registry, partitions, configs, words
):
    cluster.create_topic("_schemas", partitions, configs=configs)
    with pytest.raises(Refused, match=f"50001.*{words}"):
        registry.get("/subjects")
    assert cluster.produce("_schemas", "mine", key="k")


@pytest.mark.parametrize(
    ("brokers", "group", "protocol", "who"),
    [
        (1, "registry", "sr", "Another registry"),
        (3, "registry", "sr", "Another registry"),
        (1, "source-mm2", "connect", "MirrorMaker"),
    ],
)
def test_it_is_not_taken_from_a_writer_that_is_running(brokers, group, protocol, who):
    async def ask_coordinator(api, request, version):
        coordinator = cluster.coordinator(group)
        host, _, port = cluster.bootstrap_servers.split(",")[coordinator - 1].partition(":")
        connection = await BrokerConnection.connect(SocketNetwork(), host, int(port), "other")
        try:
            return await connection.request(api, request, version)
        finally:
            connection.close()

    with LocalCluster(brokers) as cluster:
        registry = Registry(cluster.schema_registry_url)
        cluster.create_topic("_schemas", configs=COMPACT)
        write_schema(cluster, "s", 1, 5, FIRST)
        cluster.coordinator(group)
        if brokers > 1:  # So that the broker behind the URL has to ask another.
            for index in range(3):
                cluster.faults.move_leader("__consumer_offsets", index, to=2)
        joined = trio.run(ask_coordinator, JOIN_GROUP, join(group, protocol_type=protocol), 3)
        with pytest.raises(Refused, match=f"{who} is running, in the group '{group}'"):
            registry.get("/subjects")
        write_schema(cluster, "t", 1, 6, SECOND)
        leaving = LeaveGroupRequest(group_id=group, member_id=joined.member_id)
        trio.run(ask_coordinator, LEAVE_GROUP, leaving, 2)
        assert registry.get("/subjects") == ["s", "t"]


def test_clients_cannot_spoil_its_topic_and_deleting_it_gives_the_name_back(cluster, registry):
    registry.register("s", FIRST)
    with Clients(cluster) as clients:
        assert clients.producer().send("_schemas", "x", key="k") == ["TOPIC_EXCEPTION"]
    with pytest.raises(KafkaError, match="internal"):
        cluster.produce("_schemas", "x", key="k")
    admin = AdminClient(cluster.client_settings())
    policy = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.APPEND)
    change = ConfigResource("topic", "_schemas", incremental_configs=[policy])
    with pytest.raises(Exception, match="retention would delete schemas"):
        admin.incremental_alter_configs([change])[change].result()
    cluster.delete_topic("_schemas")
    cluster.create_topic("_schemas", configs=COMPACT)
    write_schema(cluster, "theirs", 1, 5, FIRST)
    assert registry.get("/subjects") == ["theirs"]
