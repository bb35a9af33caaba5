"""Records under a schema: shown and searched as JSON, and sent as JSON."""

import json
import re

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from support.console import HOSTILE, ConsoleProcess
from support.registry import TEXT, Registry, record, reference
from support.security import ACLS_ON

RECORDS = "/topics/orders/records"
ORDER = record(item=TEXT, count={"type": "int"})


def start(*arguments):
    process = ConsoleProcess("--ephemeral", "--registry-port", 0, *arguments)
    process.registry_url = process.process.stdout.readline().split()[-1]
    return process


@pytest.fixture(scope="module")
def with_registry():
    with start("--topic=orders") as process:
        yield process
        assert "Traceback" not in process.log()


@pytest.fixture
def console(with_registry):
    assert with_registry.call("reset").status == 200
    return with_registry


def test_a_record_is_sent_as_json_and_shown_and_found_as_json(console):
    assert "encode it" not in console.get(RECORDS).text
    id = Registry(console.registry_url).register("orders-value", ORDER)
    assert "The value is JSON: encode it under orders-value" in console.get(RECORDS).text

    for item, count in ((HOSTILE, 123456), ("jam", 1)):
        value = json.dumps({"item": item, "count": count})
        assert console.submit(RECORDS, value=value, encode_value="on").status == 303
    refused = console.submit(RECORDS, value='{"item": 1}', encode_value="on")
    console.produce("orders", [b"\0\0\0\1\0?"])

    assert (refused.status, "Order.item: 1 is not a valid string" in refused.text) == (400, True)
    page = console.get(RECORDS)
    assert '{"item": "jam", "count": 1}' in page.text
    assert f"schema {id}" in page.text
    assert "not decoded: The registry has no schema 256" in page.text
    assert "<script>window" not in page.body
    found = console.get(f"{RECORDS}?q=123456").text  # which the bytes do not spell
    assert ("hacked" in found, "jam" in found) == (True, False)


def test_a_search_covers_small_large_and_plain_records_and_names_what_it_could_not_decode(console):
    registry = Registry(console.registry_url)
    registry.register("item", record("Item", label=TEXT))
    order = record(item={"type": "Item"}, count={"type": "int"})
    registry.register("orders-value", order, references=[reference("Item", "item")])
    for name, count in (("tea", 123456), ("jam" * 100_000, 123456), ("jam", 1)):
        value = json.dumps({"item": {"label": name}, "count": count})
        assert console.submit(RECORDS, value=value, encode_value="on").status == 303
    console.produce("orders", [b'{"count":123456}', b'{"count":2}'])

    for query in ("q=123456", "field=count=123456"):
        page = console.get(f"{RECORDS}?{query}")
        assert re.findall('data-place="0-(.)"', page.body) == ["3", "1", "0"]
        assert "could not be decoded" not in page.text
    lines = console.get(f"{RECORDS}.jsonl?field=count=123456").body.splitlines()
    names = [json.loads(it).get("decoded_value", {}).get("item") for it in lines]
    assert names == [{"label": "tea"}, {"label": "jam" * 100_000}, None]

    console.produce("orders", [b"\0\0\0\1\0?"])
    assert "Only their bytes were searched" in console.get(f"{RECORDS}?q=absent").text


def test_a_key_and_a_protobuf_message_of_choice(console):
    registry = Registry(console.registry_url)
    registry.register("orders-key", '"long"')
    text = 'syntax = "proto3"; message A {} message B { bool paid = 1; }'
    registry.register("orders-value", text, schemaType="PROTOBUF")
    assert "Protobuf message" in console.get(RECORDS).text

    fields = {"encode_key": "on", "encode_value": "on", "message": "B"}
    console.submit(RECORDS, key="77", value='{"paid": true}', **fields)

    assert '77 {"paid": true}' in console.get(RECORDS).text


def test_a_schema_that_the_visitor_may_not_see_decodes_nothing():
    admin, alice = ("admin", "admin-s3cret"), ("alice", "alice-s3cret")
    users = " ".join(f'user_{name}="{password}"' for name, password in (admin, alice))
    module = "org.apache.kafka.common.security.plain.PlainLoginModule"
    settings = ACLS_ON | {
        "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": f"{module} required {users};",
    }
    with start("--topic=orders", *(f"--override={k}={v}" for k, v in settings.items())) as console:
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
        login |= {"sasl.username": admin[0], "sasl.password": admin[1]}
        client = AdminClient({"bootstrap.servers": console.bootstrap_servers} | login)
        where = ResourceType.TOPIC, "orders", ResourcePatternType.LITERAL
        grant = AclBinding(*where, "User:alice", "*", AclOperation.READ, AclPermissionType.ALLOW)
        client.create_acls([grant])[grant].result()
        id = Registry(console.registry_url, admin).register("wages-value", record(salary=TEXT))
        console.submit(RECORDS, admin, value=f"\0\0\0\0{chr(id)}\2x")

        assert "salary" in console.get(RECORDS, login=admin).text
        text = console.get(RECORDS, login=alice).text
        assert ("not decoded" in text, "salary" in text) == (True, False)
