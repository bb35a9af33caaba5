"""Whatever a schema or a payload holds, the answer is a result or one of our two errors."""

import base64
import json
import re
import socket
import subprocess
import sys
from contextlib import suppress
from random import Random

import pytest
from klamm.broker.formats import DataError, SchemaError, limits, parse
from klamm.broker.formats.json_schema import patterns

LINKED = '{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}'


@pytest.fixture
def little_time(monkeypatch):
    for module in (limits, patterns):
        monkeypatch.setattr(module, "MAX_SECONDS", 0.02)


@pytest.mark.parametrize(
    ("type", "text", "words"),
    [
        ("XML", "", "not one of AVRO, JSON, PROTOBUF"),
        ("AVRO", " " * 1_000_001, "limit of 1,000,000 bytes"),
        ("AVRO", '{"type":"array","items":' * 101 + '"int"' + "}" * 101, "more than 100 levels"),
        ("AVRO", '{"type":"fixed","size":1,"name":"%s"}' % ("a" * 501), "more than 500"),
        ("PROTOBUF", "package " + "a" * 499 + "; message A {}", "more than 500"),
        (
            "PROTOBUF",
            "option (a) = " + "{a:" * 98 + "{" + "b:1," * 30_000 + "}" * 99,
            "limit of 4,000,000",
        ),
        ("JSON", "[" * 100_000, "nested"),
        ("JSON", '{"title": "\\ud800"}', "not valid JSON"),
        ("JSON", '{"pattern": "((a{999}){999}){999}"}', "repeats"),
        ("PROTOBUF", "message A {" * 101, "more than 100 levels"),
        ("PROTOBUF", "option (a) = " + "{a:" * 101, "more than 100 levels"),
    ],
    ids=range(11),
)
def test_a_schema_past_a_limit_is_refused(type, text, words):
    with pytest.raises(SchemaError, match=words):
        parse(type, text)


def test_repeats_one_after_another_only_add_up():
    assert parse("JSON", json.dumps({"pattern": "([a-f]{4}:){7}" * 20 + ".{1,1000000}"}))


def test_references_are_counted_and_must_be_of_the_same_format():
    other = parse("JSON", "{}")
    with pytest.raises(SchemaError, match="more than 500"):
        parse("JSON", "{}", {str(number): other for number in range(501)})
    with pytest.raises(SchemaError, match="is JSON, not AVRO"):
        parse("AVRO", '"int"', {"a": other})
    assert "SCHEMA_TYPE_CHANGED" in other.incompatibilities(parse("AVRO", '"int"'))[0]


def test_a_schema_reads_no_file_and_opens_no_url(tmp_path):
    (tmp_path / "a.json").write_text("{}")
    (tmp_path / "a.proto").write_text("message B {}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.json"
        for target in (url, (tmp_path / "a.json").as_uri(), str(tmp_path / "a.json")):
            text = json.dumps({"$ref": target})
            with pytest.raises(SchemaError, match="neither the schema nor its references"):
                parse("JSON", text)
            with pytest.raises(DataError):
                parse("JSON", text, strict=False).encode(1)
        assert parse("JSON", json.dumps({"$schema": url, "$id": url})).encode(1) == b"1"
        with pytest.raises(BlockingIOError):
            server.accept()
    path = (tmp_path / "a.proto").as_posix()
    with pytest.raises(SchemaError, match="No reference is given"):
        parse("PROTOBUF", f'import "{path}"; message A {{ optional B b = 1; }}')


def test_a_slow_comparison_is_given_up(monkeypatch):
    def constants(start):
        return parse("JSON", json.dumps({"oneOf": [{"const": start + n} for n in range(2000)]}))

    new, old = constants(0), constants(5000)
    monkeypatch.setattr(limits, "MAX_SECONDS", 0.02)
    with pytest.raises(SchemaError, match="Comparing the schemas takes longer"):
        new.incompatibilities(old)


def test_slow_validation_is_given_up(little_time):
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    slow = "^(a|aa)+$"
    for document, value in [
        ({"$ref": "#/$defs/0", "$defs": doubling | {"40": {}}}, 1),
        ({"pattern": slow}, "a" * 80 + "!"),
        ({"patternProperties": {slow: {}}}, {"a" * 80 + "!": 1}),
    ]:
        with pytest.raises(DataError, match="takes longer"):
            parse("JSON", json.dumps(document), strict=False).encode(value)


def test_an_avro_payload_cannot_run_for_ever_or_overflow_the_stack(little_time):
    linked = parse("AVRO", LINKED)
    assert linked.decode(b"\2\2\0") == {"next": {"next": {"next": None}}}
    with pytest.raises(DataError, match="nested too deeply"):
        linked.decode(b"\2" * 1_000_000)
    for items in ('"null"', '{"type":"record","name":"Empty","fields":[]}'):
        with pytest.raises(DataError, match="takes longer"):
            parse("AVRO", f'{{"type":"array","items":{items}}}').decode(b"\xfe\xff\xff\7")


def test_a_small_payload_cannot_become_endless_json():
    item = {"type": "record", "name": "R", "fields": [{"name": "n" * 100_000, "type": "int"}]}
    items = parse("AVRO", json.dumps({"type": "array", "items": item}))
    with pytest.raises(DataError, match="over 64,000,000 characters"):
        items.decode_text(b"\xd0\x0f" + bytes(1001))

    fields = "".join(f"int32 f{number} = {number};" for number in range(4, 1004))
    wide = parse(
        "PROTOBUF",
        'syntax = "proto3"; import "google/protobuf/any.proto"; message A {'
        f"repeated A more = 1; map<int32, A> map = 2; google.protobuf.Any any = 3; {fields} }}",
    )
    many = {"more": [{}] * 1000}
    for value in (many, {"map": {"1": many}}, {"any": {"@type": "x/A"} | many}):
        with pytest.raises(DataError, match="over 1,000,000 fields"):
            wide.decode(wide.encode(value))


SAMPLES = {
    "AVRO": (
        '{"type":"record","name":"a.R","aliases":["S"],"fields":[{"name":"u","default":null,"type":'
        '["null",{"type":"enum","name":"E","symbols":["X"]},{"type":"map","values":"string"}]},'
        '{"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":4,"scale":1}},'
        '{"name":"t","type":{"type":"array","items":{"type":"int","logicalType":"date"}}}]}',
        {"u": {"k": "v"}, "d": "1.5", "t": [1, 2]},
    ),
    "JSON": (
        '{"$id":"a.json","type":["object","null"],"required":["n"],"properties":{"n":{"minimum":1,'
        '"multipleOf":2},"l":{"items":[{"$ref":"#/definitions/s"}]}},"dependencies":{"n":["l"]},'
        '"definitions":{"s":{"oneOf":[{"enum":[1]},{"pattern":"a"}]}},"patternProperties":{"l":{}}}',
        {"n": 2, "l": ["a"]},
    ),
    "PROTOBUF": (
        'syntax = "proto3"; package p; import "confluent/meta.proto"; message A { reserved 9 to 10;'
        ' map<string, A> m = 1 [(confluent.field_meta) = {doc: "x"}]; oneof o { E e = 2; }'
        " optional string s = 3 [deprecated = true]; } enum E { Z = 0; }",
        {"m": {"k": {"e": "Z"}}, "s": "x"},
    ),
}


def damaged(random, data):
    at = random.randrange(len(data))
    return data[:at] + random.randbytes(random.choice([0, 1, 1, 9])) + data[at + 1 :]


@pytest.mark.parametrize("type", SAMPLES)
def test_damaged_schemas_and_payloads_get_a_plain_refusal(type, rounds=300):
    random, (text, value) = Random(0), SAMPLES[type]
    whole = parse(type, text)
    tokens = re.findall(r'"[^"]*"|\w+|.', text)
    texts = []
    for _ in range(rounds):
        changed = list(tokens)
        changed[random.randrange(len(tokens))] = random.choice([*tokens, "[]", "{}", "true", ""])
        texts.append("".join(changed))
        if type == "PROTOBUF":
            raw = base64.b64decode(whole.formatted("serialized"))
            texts.append(base64.b64encode(damaged(random, raw)).decode())
        with suppress(DataError):
            whole.decode_text(damaged(random, whole.encode(value)))
    accepted = 0
    for each in texts:
        try:
            schema = parse(type, each)
        except SchemaError:
            continue
        accepted += 1
        assert parse(type, schema.text).text == schema.text
        assert parse(type, schema.normalized).incompatibilities(schema) == []
        whole.incompatibilities(schema)
        with suppress(DataError):
            schema.decode(schema.encode(value))
    assert 0 < accepted < len(texts)


def test_a_format_imports_its_libraries_only_when_it_needs_them():
    program = f"""
import sys
from klamm.broker.formats import parse
libraries = "fastavro", "jsonschema", "google.protobuf", "regex"
def loaded(): return [name for name in libraries if name in sys.modules]
parse("AVRO", {LINKED!r}).text, parse("JSON", "{{}}").text
assert loaded() == [], loaded()
parse("AVRO", '"int"').encode(1)
assert loaded() == ["fastavro"], loaded()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
