"""What the fixture writes and reads under a schema is what Confluent's serializers do."""

import json
import pickle
from datetime import date
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.api_pb2 import Method
from klamm import LocalCluster
from support.registry import Registry

VALUE = SerializationContext("t", MessageField.VALUE)
DAY = {"type": "int", "logicalType": "date"}


def record_of(name, **types):
    fields = [{"name": field, "type": type} for field, type in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


@pytest.fixture
def client(cluster):
    with SchemaRegistryClient(cluster.schema_registry_settings()) as made:
        yield made


def test_avro_both_ways(cluster, client):
    written = AvroSerializer(client, record_of("Order", day=DAY))({"day": date(2024, 2, 29)}, VALUE)
    theirs, ours = cluster.produce("t", written, {"day": "2024-02-29"})

    assert ours.value == theirs.value
    assert AvroDeserializer(client)(ours.value, VALUE) == {"day": date(2024, 2, 29)}
    assert [each.json() for each in cluster.wait_for_records("t", 2)] == [{"day": "2024-02-29"}] * 2


def test_json_schema_both_ways(cluster, client):
    schema = '{"title": "Order", "properties": {"n": {"type": "integer"}}}'
    theirs, ours = cluster.produce("t", JSONSerializer(schema, client)({"n": 1}, VALUE), {"n": 2})

    assert theirs.json() == {"n": 1}
    assert JSONDeserializer(schema, schema_registry_client=client)(ours.value, VALUE) == {"n": 2}


def test_protobuf_both_ways_with_a_message_that_is_not_the_first(cluster, client):
    method = Method(name="m", request_streaming=True)
    (theirs,) = cluster.produce("t", ProtobufSerializer(Method, client)(method, VALUE))
    (ours,) = cluster.produce("t", theirs.json(), message="Method")

    assert theirs.json()["request_streaming"] is True
    assert ours.value == theirs.value
    assert ProtobufDeserializer(Method)(ours.value, VALUE) == method


def test_keys_versions_references_and_tombstones(cluster, client):
    client.register_schema("t-key", Schema('"string"'))
    client.register_schema("common/item", Schema(record_of("Item", n="int")))
    item = [SchemaReference("Item", "common/item", 1)]
    client.register_schema("t-value", Schema(record_of("Order", item="Item"), "AVRO", item))
    client.register_schema("t-value", Schema(record_of("Order")))
    old = {"item": {"n": 1}}

    cluster.produce("t", old, None, key="k", key_subject="t-key", schema_version=1)

    assert [(r.key_json(), r.json()) for r in cluster.records("t")] == [("k", old), ("k", None)]
    written = cluster.records("t")[0].value
    cluster.reset()
    assert cluster.produce("t", written)[0].json() == old


def test_a_header_can_name_the_schema_by_its_guid(cluster, client):
    client.register_schema("t-value", Schema('"int"'))
    guid = UUID(client.get_latest_version("t-value").guid)

    (record,) = cluster.produce("t", b"\x0e", headers={"__value_schema_id": b"\1" + guid.bytes})

    assert record.json() == 7


def test_nothing_is_written_if_one_value_does_not_fit(cluster, client):
    with pytest.raises(TypeError, match=r"Without a schema, .* not int"):
        cluster.produce("t", {"n": 1}, 2)
    client.register_schema("t-value", Schema(record_of("Order", n="int")))
    with pytest.raises(ValueError, match=r'Order\.n: "2" is not a valid int'):
        cluster.produce("t", {"n": 1}, {"n": "2"})
    with pytest.raises(ValueError, match="no version 2 of t-value"):
        cluster.produce("t", {"n": 1}, schema_version=2)

    assert cluster.topics() == {}


def test_a_record_stays_readable_after_a_reset_and_after_the_cluster(cluster, client):
    client.register_schema("t-value", Schema(record_of("Order", n="int")))
    (before,) = cluster.produce("t", {"n": 1})
    cluster.reset()
    (after,) = cluster.produce("t", before.value, timestamp=before.timestamp)
    cluster.stop()

    assert after.json() == before.json() == {"n": 1}
    assert after == before == pickle.loads(pickle.dumps(before))


def test_the_report_shows_the_latest_records_and_says_what_it_cannot_decode(cluster, client):
    client.register_schema("t-value", Schema(record_of("Order", n="int")))
    *_, unknown = cluster.produce("t", "too old", "x" * 300, {"n": 1}, b"\0\0\0\0\x09?")

    assert cluster.report().partition("Latest records:\n")[2].splitlines() == [
        f"  t-0 at 1: key None, value b'{'x' * 198}...",
        '  t-0 at 2: key None, value {"n": 1} (schema 1)',
        r"  t-0 at 3: key None, value b'\x00\x00\x00\x00\t?' (The registry has no schema 9)",
    ]
    with pytest.raises(ValueError, match="The registry has no schema 9"):
        unknown.json()


def test_reading_records_does_not_start_the_registry(cluster):
    cluster.create_topic("_schemas")
    cluster.produce("t", b"\0\0\0\0\1?")

    assert len(cluster.records("t")) == 1
    assert "_schemas" in cluster.topics()


def test_records_are_returned_while_the_registry_has_no_leader(monkeypatch):
    with LocalCluster(2) as cluster:
        cluster.create_topic("_schemas", 1, 1, {"cleanup.policy": "compact"})
        Registry(cluster.schema_registry_url).register("t-value", '"int"')
        cluster.produce("t", 1)
        monkeypatch.setattr("klamm.broker.sandbox.sandbox._REGISTRY_SECONDS", 0.05)
        cluster.faults.stop_broker(cluster.leader("_schemas"))

        (record,) = cluster.wait_for_records("t")

    with pytest.raises(ValueError, match="The registry does not answer"):
        record.json()


def test_records_are_decoded_whichever_broker_leads_the_registry():
    with LocalCluster(2) as cluster:
        Registry(cluster.schema_registry_url).register("t-value", '"int"')
        for broker in (1, 2):
            if cluster.leader("_schemas") != broker:
                cluster.faults.move_leader("_schemas", to=broker)
            assert cluster.produce("t", broker)[0].json() == broker
