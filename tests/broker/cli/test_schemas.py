"""klamm schemas, and produce and consume with a registry."""

import json
import socket
from threading import Thread
from wsgiref.simple_server import make_server

import pytest
from click.testing import CliRunner
from klamm.broker.cli import main

pytestmark = pytest.mark.kafka_cluster(topics=["t"])

ID = {"name": "id", "type": "int"}
NOTE = {"name": "note", "type": "string"}


@pytest.fixture
def klamm(kafka_cluster):
    def invoke(*arguments, input=None, status=0, registry=None):
        environment = {
            "KAFKA_BOOTSTRAP_SERVERS": kafka_cluster.bootstrap_servers,
            "SCHEMA_REGISTRY_URL": kafka_cluster.schema_registry_url
            if registry is None
            else registry,
        }
        words = list(map(str, arguments))
        result = CliRunner().invoke(main, words, input, environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def order(tmp_path):
    def save(*fields):
        path = tmp_path / "order.avsc"
        schema = {"type": "record", "name": "Order", "fields": fields}
        path.write_text(json.dumps(schema, indent=2), encoding="utf-8-sig", newline="\r\n")
        return path

    return save


def test_register_list_show_and_delete(klamm, order):
    assert (
        "version 1 of a/b, with the id 1"
        in klamm("schemas", "register", "a/b", order(ID, NOTE)).stdout
    )
    second = klamm("schemas", "register", "a/b", order(ID), "--json").stdout
    shown = klamm("schemas", "show", "a/b", "--version", 1).stdout

    assert json.loads(second) == {"subject": "a/b", "version": 2, "id": 2}
    assert klamm("schemas", "list").stdout.split()[4:] == ["a/b", "AVRO", "2", "1,2"]
    assert shown == klamm("schemas", "show", "--id", 1).stdout
    assert (
        "version 1 " in klamm("schemas", "register", "a/b", "-", "-t", "avro", input=shown).stdout
    )

    klamm("schemas", "delete", "a/b", "--version", 1)
    assert "no version 1 of a/b" in klamm("schemas", "show", "a/b", "-v", 1, status=1).stderr
    assert json.loads(klamm("schemas", "list", "--deleted", "--json").stdout)[0]["versions"] == [
        1,
        2,
    ]
    klamm("schemas", "delete", "a/b", "--version", 1, "--permanent")
    assert klamm("schemas", "delete", "a/b", "--permanent").stdout.endswith(": 2\n")
    assert "no subjects" in klamm("schemas", "list", "--deleted").stderr


def test_check_fails_on_an_incompatible_change_and_registers_nothing(klamm, order):
    assert "s has no version yet" in klamm("schemas", "check", "s", order(ID)).stderr
    klamm("schemas", "register", "s", order(ID))
    assert klamm("schemas", "check", "s", order(ID)).stderr == ""

    assert "Order.note" in klamm("schemas", "check", "s", order(ID, NOTE), status=1).stdout
    assert "Order.note" in klamm("schemas", "register", "s", order(ID, NOTE), status=1).stderr
    assert (
        "not a name" in klamm("schemas", "check", "s", order(ID | {"name": "1"}), status=1).stdout
    )
    assert klamm("schemas", "compatibility", "s", "--set", "forward").stdout == "FORWARD\n"
    assert klamm("schemas", "compatibility").stdout == "BACKWARD\n"
    klamm("schemas", "check", "s", order(ID, NOTE))
    assert json.loads(klamm("schemas", "show", "s", "--json").stdout)["version"] == 1


@pytest.mark.parametrize("command", ["check", "register"])
def test_an_empty_file_does_not_pass_for_the_latest_schema(klamm, order, command):
    klamm("schemas", "register", "s", order(ID))

    result = klamm("schemas", command, "s", "-", "-t", "avro", input="\ufeff\r\n", status=1)

    assert "The schema is empty." in result.stderr


def test_protobuf_with_a_reference_goes_through_produce_and_consume(klamm, tmp_path):
    (tmp_path / "item.proto").write_text('syntax = "proto3"; message Item { string sku = 1; }')
    (tmp_path / "order.proto").write_text(
        'syntax = "proto3"; import "item.proto"; message Other {} message Order { Item item = 1; }'
    )
    klamm("schemas", "register", "items", tmp_path / "item.proto")
    klamm("schemas", "register", "t-value", tmp_path / "order.proto", "-r", "item.proto=items")

    klamm("produce", "t", "--message", "Order", input='{"item": {"sku": "é"}}\n')

    assert klamm("consume", "t").stdout == '{"item":{"sku":"é"}}\n'


def test_consume_shows_json_and_a_copy_keeps_the_bytes(klamm, kafka_cluster, order):
    klamm("schemas", "register", "t-value", order(ID))
    klamm("schemas", "register", "keys", "-", "-t", "json", input='{"type": "integer"}')
    klamm(
        "produce",
        "t",
        "-K",
        "|",
        "-s",
        "t-value",
        "--key-subject",
        "keys",
        input='7|{"id": 1}\r\n\n',
    )
    kafka_cluster.produce("t", "plain", b"\0\0\0\0\1", b"\0\0\0\0\1")

    plain = klamm("consume", "t")
    assert plain.stdout_bytes == b'{"id":1}\nplain\n' + b"\0\0\0\0\1\n" * 2
    assert (
        plain.stderr.count("The value at offset 2 is not decoded")
        == len(plain.stderr.splitlines())
        == 1
    )
    given = "--registry", kafka_cluster.schema_registry_url
    assert klamm("consume", "t", "-v", "-n", 1, *given).stdout.split()[2:] == ["7", "-", '{"id":1}']
    for undecoded in (klamm("consume", "t", "--raw"), klamm("consume", "t", registry="")):
        assert undecoded.stdout_bytes.startswith(b"\0\0\0\0\1\2")

    lines = klamm("consume", "t", "--json", *given).stdout
    first = json.loads(lines.splitlines()[0])
    assert (first["decoded_key"], first["decoded_value"]) == (7, {"id": 1})
    klamm("produce", "copy", "--json", "--create", input=lines)
    assert [(r.key, r.value) for r in kafka_cluster.records("copy")] == [
        (r.key, r.value) for r in kafka_cluster.records("t")
    ]


@pytest.mark.parametrize("form", [(), ("--json",), ("--verbose",)])
def test_the_variable_changes_nothing_for_a_topic_without_a_subject(
    klamm, kafka_cluster, order, form
):
    id = json.loads(klamm("schemas", "register", "other", order(ID), "--json").stdout)["id"]
    looks_encoded = b"\0" + id.to_bytes(4) + b"\2"
    kafka_cluster.produce("t", "plain", looks_encoded, b"\1" * 20, key=looks_encoded)
    expected = klamm("consume", "t", *form, registry="").stdout_bytes

    usual = klamm("consume", "t", *form)
    assert (usual.stdout_bytes, usual.stderr) == (expected, "")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for unusable in (f"http://127.0.0.1:{closed.getsockname()[1]}", "mock://tests"):
            result = klamm("consume", "t", *form, registry=unusable)
            assert result.stdout_bytes == expected
            assert result.stderr.count("SCHEMA_REGISTRY_URL is not used") == 1
            assert klamm("consume", "t", "--registry", unusable, status=1).stdout == ""


def test_a_subject_for_values_does_not_decode_keys(klamm, kafka_cluster, order):
    id = json.loads(klamm("schemas", "register", "t-value", order(ID), "--json").stdout)["id"]
    data = b"\0" + id.to_bytes(4) + b"\2"
    kafka_cluster.produce("t", data, key=data)
    klamm("schemas", "delete", "t-value")

    line = json.loads(klamm("consume", "t", "--json").stdout)

    assert line["decoded_value"] == {"id": 1}
    assert "decoded_key" not in line


def test_produce_encodes_only_when_asked_and_names_the_line_that_does_not_fit(
    klamm, kafka_cluster, order
):
    url = kafka_cluster.schema_registry_url
    assert "no subject t-value" in klamm("produce", "t", "--registry", url, status=1).stderr
    klamm("schemas", "register", "t-value", order(ID))

    klamm("produce", "t", input='{"id": 1}')
    result = klamm("produce", "t", "--registry", url, input='{"id": 2}\n\n{"id": "3"}', status=1)

    assert 'Line 3 is not a record: Order.id: "3" is not a valid int.' in result.stderr
    assert [r.value for r in kafka_cluster.records("t")] == [b'{"id": 1}', b"\0\0\0\0\1\4"]


def test_a_server_that_is_down_is_passed_over_and_no_password_is_shown(klamm, kafka_cluster):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}"
        klamm("schemas", "list", registry=f"{down},{kafka_cluster.schema_registry_url}/")
        failure = klamm("schemas", "list", registry=down, status=1).stderr

    assert "Cannot reach the schema registry at http://127.0.0.1:" in failure
    assert "secret" not in failure
    assert "URL is http" in klamm("schemas", "list", registry="file:///x", status=1).stderr


@pytest.mark.kafka_cluster(secure=True)
def test_tls_and_a_login(klamm, kafka_cluster):
    settings = kafka_cluster.schema_registry_settings()
    login = "--registry-login", settings["basic.auth.user.info"]
    trust = "--registry-ca", settings["ssl.ca.location"]

    klamm("schemas", "list", *login, *trust)
    assert "Log in" in klamm("schemas", "list", *trust, status=1).stderr
    assert "CERTIFICATE_VERIFY_FAILED" in klamm("schemas", "list", *login, status=1).stderr


def test_a_check_never_passes_because_the_server_is_not_a_registry(klamm, order):
    def not_found(environ, respond):
        respond("404 Not Found", [])
        return [b"<html>"]

    with make_server("127.0.0.1", 0, not_found) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            url = f"127.0.0.1:{server.server_port}"
            result = klamm("schemas", "check", "s", order(ID), registry=url, status=1)
        finally:
            server.shutdown()

    assert "does not answer as a schema registry does" in result.stderr
