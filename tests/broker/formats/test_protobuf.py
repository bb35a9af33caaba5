"""Protobuf: text and descriptors, imports, verdicts and values."""

import base64
from importlib import import_module

import pytest
from google.protobuf import descriptor_pb2
from klamm.broker.formats import DataError, SchemaError, parse
from klamm.broker.formats.protobuf.built_in import BUILT_IN


def proto(body, references=None, syntax="proto3"):
    return parse("PROTOBUF", f'syntax = "{syntax}"; {body}', references)


def descriptor(schema):
    raw = base64.b64decode(schema.formatted("serialized"))
    return descriptor_pb2.FileDescriptorProto.FromString(raw)


def from_descriptor(file):
    return parse("PROTOBUF", base64.b64encode(file.SerializeToString()).decode())


ORDER = """\
syntax = "proto3";
package shop;

import "confluent/meta.proto";
import "google/protobuf/timestamp.proto";

option java_package = "com.example";

message Order {
  reserved 9, 20 to max;
  reserved "old";

  int64 id = 1 [(confluent.field_meta) = {
    doc: "a \\"key\\"",
    tags: [
      "PII"
    ]
  }];
  optional string note = 2 [
    deprecated = true,
    json_name = "remark"
  ];
  map<string, Line> lines = 3;
  google.protobuf.Timestamp at = 4;

  oneof payment {
    bytes token = 5;
    State state = 6;
  }

  message Line {
    repeated sint32 sizes = 1;
  }
}
enum State {
  NEW = 0;
  PAID = -1;
}

service Shop {
  rpc Place (stream Order) returns (Order.Line);
}
"""


def test_the_text_has_one_layout_and_no_comments():
    typed = (
        ORDER.replace("\n", " /* x */ // y\r\n\t").replace("= 5", "= 0x5").replace('"old"', "'old'")
    )
    schema = parse("PROTOBUF", typed)

    assert (schema.text, schema.name) == (ORDER, "shop.Order")


def test_a_carriage_return_ends_a_comment():
    assert proto("// about A\rmessage A {}").name == "A"


def test_a_descriptor_and_its_text_are_the_same_schema():
    schema = parse("PROTOBUF", ORDER)
    file = descriptor(schema)
    again = from_descriptor(file)

    assert [each.name for each in file.message_type[0].oneof_decl] == ["payment", "_note"]
    assert descriptor(again) == file
    assert again.normalized == schema.normalized
    assert ".google.protobuf.Timestamp at = 4;" in again.text
    assert 'tags: "PII"' in again.text


@pytest.mark.parametrize("name", ["descriptor", "struct", "type"])
def test_what_protoc_compiled_survives_the_trip_through_text(name):
    compiled = import_module(f"google.protobuf.{name}_pb2").DESCRIPTOR.serialized_pb
    file = descriptor_pb2.FileDescriptorProto.FromString(compiled)
    back = descriptor(from_descriptor(file))

    def shapes(messages):
        return [
            (
                message.name,
                sorted(
                    (f.number, f.name, f.label, f.type, f.type_name, f.default_value)
                    for f in message.field
                ),
                list(message.enum_type),
                shapes(message.nested_type),
            )
            for message in messages
        ]

    assert shapes(back.message_type) == shapes(file.message_type)
    assert back.options == file.options


def test_a_map_before_a_nested_message_keeps_that_messages_index():
    file = descriptor(proto("message A { map<string, int32> m = 1; message B { int32 n = 1; } }"))
    file.message_type[0].nested_type.reverse()  # as protoc orders them
    schema = parse("PROTOBUF", from_descriptor(file).text)

    assert schema.decode(b"\4\0\2" + b"\x08\x07") == {"n": 7}
    assert schema.decode(schema.encode({"m": {"k": 1}})) == {"m": {"k": 1}}


def test_normalizing_orders_fields_and_resolves_names_but_keeps_the_order_of_messages():
    one = proto("package p; message A { B b = 2; int32 a = 1; } message B {}")
    other = proto("package p; message A { int32 a = 1; .p.B b = 2; } message B {}")
    swapped = proto("package p; message B {} message A { int32 a = 1; B b = 2; }")

    assert one.text != other.text
    assert one.normalized == other.normalized != swapped.normalized


def test_proto2_groups_defaults_and_extensions():
    schema = proto(
        r"""message A { required string s = 1 [default = "a\n" "\u00e9"];
            optional bytes b = 2 [default = "\xff"]; optional int32 n = 3 [default = -0x10];
            repeated group G = 4 { optional bool t = 5; } extensions 100 to max; }
        extend A { optional int32 more = 100; }""",
        syntax="proto2",
    )
    value = {"s": "x", "b": "AA==", "n": 1, "g": [{"t": True}], "[more]": 1}

    defaults = [each.default_value for each in descriptor(schema).message_type[0].field]
    assert defaults == ["a\né", r"\377", "-16", ""]
    assert from_descriptor(descriptor(schema)).normalized == schema.normalized
    assert schema.decode(schema.encode(value)) == value
    assert "exten" not in schema.formatted("ignore_extensions")
    with pytest.raises(DataError, match="missing required"):
        schema.encode({})


def test_editions():
    text = 'edition = "2023"; message A { int32 n = 1 [features.field_presence = IMPLICIT]; }'
    schema = from_descriptor(descriptor(parse("PROTOBUF", text)))

    assert schema.text.startswith('edition = "2023";')
    assert schema.encode({"n": 0}) == b"\0"


def test_every_built_in_import_needs_no_reference():
    imports = "".join(f'import "{name}";' for name in sorted(BUILT_IN))
    schema = proto(imports + "message A { google.type.Money m = 1; confluent.type.Decimal d = 2; }")

    assert len(BUILT_IN) == 30
    assert schema.encode({"m": {"units": 3}, "d": {"scale": 2}}) == b"\0\n\2\x10\3\x12\2\x18\2"


@pytest.mark.parametrize(
    "body",
    [
        "message A { google.protobuf.Timestamp not_imported = 1; }",
        'import "validate/validate.proto"; message A { string s = 1 [(validate.rules).x = 1]; }',
        "message A { E e = 1; enum E { STARTS_AT_ONE = 1; } }",
    ],
)
def test_what_confluent_accepts_and_protoc_does_not(body):
    schema = proto(body)
    assert schema.encode({}) == b"\0"
    assert parse("PROTOBUF", schema.normalized).normalized == schema.normalized


def test_references_reach_through_each_other():
    inner = proto("package a; message Inner { string s = 1; }")
    middle = proto(
        'import public "a/in.proto"; message Middle { a.Inner i = 1; }', {"a/in.proto": inner}
    )
    outer = proto(
        'import "m.proto"; message Outer { Middle m = 1; a.Inner i = 2; }', {"m.proto": middle}
    )
    value = {"m": {"i": {"s": "x"}}, "i": {"s": ""}}

    assert outer.decode(outer.encode(value)) == value


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("message A {\n int32 a = 1 }", "Line 2, column 14: expected ';', but found '}'"),
        ("message A { int32 a = 0; }", "from 1 to 536870911"),
        ("message A { required int32 a = 1; }", "cannot be required"),
        ("message A { int32 a = 1; int32 b = 1; }", "not valid Protobuf"),
        ("message A {} message A {}", "not valid Protobuf"),
        ('import "b.proto"; message A { B b = 1; }', "No reference is given for b.proto"),
        ("option optimize_for = 'x';", "optimize_for is not valid"),
        ("message A {", "but found the end"),
    ],
)
def test_an_invalid_schema_is_refused_with_the_reason(body, words):
    with pytest.raises(SchemaError, match=words):
        proto(body)


@pytest.mark.parametrize(
    ("reader", "writer", "kind"),
    [
        ("int32 a = 1; string b = 2;", "int32 renamed = 1; bool gone = 3;", None),
        ("E a = 1; enum E { Z = 0; }", "uint64 a = 1;", None),
        ("bytes a = 1;", "repeated string a = 1;", None),
        ("sint32 a = 1;", "int32 a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("float a = 1;", "double a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("A a = 1;", "bytes a = 1;", "FIELD_KIND_CHANGED"),
        ("repeated int32 a = 1;", "optional int32 a = 1;", "FIELD_NUMERIC_LABEL_CHANGED"),
        ("B a = 1; message B {}", "A a = 1;", "FIELD_NAMED_TYPE_CHANGED"),
        ("", "message B {}", "MESSAGE_REMOVED"),
        ("map<string, int64> b = 1;", "map<string, int32> a = 1;", None),
        ("map<int32, int32> a = 1;", "map<string, int32> a = 1;", "FIELD_SCALAR_KIND_CHANGED"),
        ("oneof o { int32 a = 1; int32 b = 2; }", "int32 a = 1;", None),
        ("", "oneof o { int32 a = 1; }", None),
        ("", "optional int32 a = 1;", None),
        (
            "oneof o { int32 a = 1; }",
            "oneof o { int32 a = 1; int32 b = 2; }",
            "ONEOF_FIELD_REMOVED",
        ),
        (
            "oneof o { int32 a = 1; int32 b = 2; }",
            "int32 a = 1; int32 b = 2;",
            "MULTIPLE_FIELDS_MOVED_TO_ONEOF",
        ),
        (
            "oneof o { int32 a = 1; int32 b = 2; }",
            "oneof o { int32 a = 1; } int32 b = 2;",
            "FIELD_MOVED_TO_EXISTING_ONEOF",
        ),
    ],
)
def test_verdicts(reader, writer, kind):
    found = proto(f"message A {{ {reader} }}").incompatibilities(proto(f"message A {{ {writer} }}"))
    assert [each.split("'")[1] for each in found] == ([kind] if kind else [])


def test_packages_and_required_fields_may_not_change():
    old = proto("package a; message A { required int32 x = 1; }", syntax="proto2")
    new = proto("package b; message A { required int32 y = 2; }", syntax="proto2")

    kinds = [each.split("'")[1] for each in new.incompatibilities(old)]
    assert kinds == ["PACKAGE_CHANGED", "REQUIRED_FIELD_REMOVED", "REQUIRED_FIELD_ADDED"]


def test_a_change_inside_an_import_is_found_and_named():
    def using(type):
        imported = proto(f"message B {{ {type} n = 1; B next = 2; }}")
        return proto('import "b.proto"; message A { B b = 1; }', {"b.proto": imported})

    assert using("int64").incompatibilities(using("int32")) == []
    assert "At B.n (field 1), the new type string cannot read the old int32" in str(
        using("string").incompatibilities(using("int32"))
    )


def test_values_follow_protobufs_json_mapping_and_indexes_name_the_message():
    schema = parse("PROTOBUF", ORDER)
    value = {"id": "7", "lines": {}, "at": "2024-01-01T00:00:00Z", "state": "PAID"}

    assert schema.decode(schema.encode(value | {"id": 7})) == value
    assert schema.encode({"sizes": [-1]}, "shop.Order.Line") == b"\4\0\0" + b"\n\1\1"
    with pytest.raises(DataError, match='no field named "typo"'):
        schema.encode({"typo": 1})
    with pytest.raises(DataError, match="no message Nope"):
        schema.encode({}, "Nope")
    with pytest.raises(DataError, match=r"no message at the indexes \[3\]"):
        schema.decode(b"\2\6")
