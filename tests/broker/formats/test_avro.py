"""Avro: what parses, its texts, its verdicts and its values."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import pytest
from klamm.broker.formats import DataError, SchemaError, parse


def avro(schema, references=None, **options):
    return parse("AVRO", json.dumps(schema), references, **options)


def record(*fields, name="R", **more):
    return {"type": "record", "name": name, "fields": list(fields), **more}


def field(name, type, **more):
    return {"name": name, "type": type, **more}


def enum(symbols, **more):
    return {"type": "enum", "name": "E", "symbols": list(symbols), **more}


def fixed(size, **more):
    return {"type": "fixed", "name": "F", "size": size, **more}


def logical(type, name, **more):
    return {"type": type, "logicalType": name, **more}


def test_the_text_ignores_how_names_and_types_are_spelled():
    plain = avro(record(field("a", enum("X")), field("b", "E"), field("c", "int"), namespace="n"))
    ornate = parse(
        "AVRO",
        """{"fields": [ // a comment
            {"type": {"symbols": ["X"], "name": "n.E", "type": "enum"}, "name": "a"},
            {"name": "b", "type": "n.E", "order": "ascending"}, /* another */
            {"name": "c", "type": {"type": "int"}}], "name": "n.R", "type": "record"}""",
    )

    assert ornate.name == "n.R"
    assert ornate.text == plain.text
    assert plain.text == (
        '{"type":"record","name":"R","namespace":"n","fields":[{"name":"a","type":{"type":"enum",'
        '"name":"E","symbols":["X"]}},{"name":"b","type":"E"},{"name":"c","type":"int"}]}'
    )


def test_only_the_normalized_text_ignores_the_order_of_properties_and_aliases():
    one = avro(record(x=1, y="http://2", aliases=["A", "B"]))
    other = avro(record(y="http://2", x=1, aliases=["B", "A"]))

    assert one.text != other.text
    assert one.normalized == other.normalized != avro(record(x=1)).normalized


def test_a_reference_stays_a_name_unless_it_is_resolved():
    inner = avro(enum("XY", namespace="a"))
    middle = avro(record(field("e", "a.E"), name="b.M"), {"a.E": inner})
    outer = avro(["null", "b.M", "a.E"], {"b.M": middle})

    assert outer.text == '["null","b.M","a.E"]'
    whole = parse("AVRO", outer.formatted("resolved"))
    assert whole.decode(outer.encode({"e": "Y"})) == {"e": "Y"}
    with pytest.raises(SchemaError, match="defined differently"):
        avro(enum("Z", namespace="a"), {"a.E": inner})


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (record(field("a", "Missing")), "'Missing' is neither defined"),
        (record(field("a", "int"), field("a", "int")), "has 'a' twice"),
        (record(field("a-b", "int")), "not a name"),
        (record({"name": "a"}), 'has no "type"'),
        (record(field("a", record())), "defined twice"),
        (record(name="int"), "as a primitive is"),
        (["int", logical("int", "date")], "has 'int' twice"),
        (["int", ["null"]], "union directly inside"),
        (enum("XX"), "has 'X' twice"),
        (enum("X", default="Y"), "not one of its symbols"),
        (fixed(-1), "size"),
        ({"type": "array"}, 'has no "items"'),
        (5, "not a type"),
    ],
)
def test_an_invalid_schema_is_refused_with_the_reason(schema, words):
    with pytest.raises(SchemaError, match=words):
        avro(schema, strict=False)


@pytest.mark.parametrize(
    "schema",
    [
        record(field("a", "string", default=None)),
        record(field("a", "int", default=2**31)),
        record(field("a", "int", default=True)),
        record(field("a", record(field("b", "int"), name="S"), default={})),
        record(namespace="with-dash"),
    ],
)
def test_what_older_registries_let_in_is_refused_only_in_a_new_schema(schema):
    assert avro(schema, strict=False).name
    with pytest.raises(SchemaError):
        avro(schema)


A = field("a", "int")


@pytest.mark.parametrize(
    ("reader", "writer", "kind"),
    [
        ("long", "int", None),
        ("double", "float", None),
        ("bytes", "string", None),
        ("int", "long", "TYPE_MISMATCH"),
        (["null", "long"], "int", None),
        ("int", ["null", "int"], "TYPE_MISMATCH"),
        (["null", "int"], ["null", "int", "string"], "MISSING_UNION_BRANCH"),
        ({"type": "map", "values": "int"}, {"type": "map", "values": "long"}, "TYPE_MISMATCH"),
        (record(), record(A), None),
        (record(A), record(), "READER_FIELD_MISSING_DEFAULT_VALUE"),
        (record(field("a", ["null", "int"], default=None)), record(), None),
        (record(field("b", "int", aliases=["a"])), record(A), None),
        (record(namespace="moved"), record(), None),
        (record(name="S"), record(), "NAME_MISMATCH"),
        (record(name="n.S", aliases=["R"]), record(name="n.R"), None),
        (enum("X"), enum("XY"), "MISSING_ENUM_SYMBOLS"),
        (enum("X", default="X"), enum("XY"), None),
        (fixed(2), fixed(3), "FIXED_SIZE_MISMATCH"),
        (record(field("n", ["null", "R"])), record(field("n", ["null", "R"]), A), None),
    ],
)
def test_verdicts(reader, writer, kind):
    found = avro(reader).incompatibilities(avro(writer))
    assert [each.split("'")[1] for each in found] == ([kind] if kind else [])


def test_a_message_names_the_field_inside_a_union_and_which_schema_is_at_fault():
    def order(zip_type):
        address = record(field("zip", zip_type), name="Address")
        return avro(record(field("to", ["null", address]), name="Order"))

    old, new = order("int"), order("string")
    assert "At Order.to.zip, the new type string cannot read the old int" in str(
        new.incompatibilities(old)
    )
    assert "the old type int cannot read the new string" in str(
        old.incompatibilities(new, reader_is_new=False)
    )


MONEY = logical("bytes", "decimal", precision=30, scale=2)
ID = UUID(int=7)


@pytest.mark.parametrize(
    ("type", "shown", "in_python"),
    [
        ("bytes", "\x00\xff", b"\x00\xff"),
        ("double", "-Infinity", float("-inf")),
        (["null", "float", "long"], 2**60 + 1, 2**60 + 1),
        (["string", enum("X"), {"type": "array", "items": "int"}], [1], [1]),
        (logical("int", "date"), "1969-12-31", date(1969, 12, 31)),
        (
            ["null", logical("long", "timestamp-micros")],
            "2024-02-29T01:02:03.000004Z",
            datetime(2024, 2, 29, 1, 2, 3, 4, UTC),
        ),
        (MONEY, "-1234567890123456789012345.60", Decimal("-1234567890123456789012345.6")),
        (fixed(4, logicalType="decimal", precision=5), "-128", Decimal(-128)),
        (logical("string", "uuid"), str(ID), ID),
    ],
)
def test_values_are_those_that_fastavro_reads(type, shown, in_python):
    schema = record(field("v", type))
    payload = avro(schema).encode({"v": shown})

    assert fastavro.schemaless_reader(BytesIO(payload), schema) == {"v": in_python}
    assert avro(schema).encode({"v": in_python}) == payload
    assert avro(schema).decode(payload) == {"v": shown}


def test_a_decimal_written_as_a_json_number_keeps_every_digit():
    schema = avro(MONEY)
    assert (
        schema.decode(schema.encode_text(b"12345678901234567890.12")) == "12345678901234567890.12"
    )


def test_a_whole_number_may_have_a_point():
    assert avro("long").encode_text(b"3.0") == avro("long").encode(3.0) == b"\6"


def test_defaults_fill_in_and_a_branch_can_be_named():
    schema = avro(record(field("m", MONEY, default="\x01"), field("u", ["string", enum("X")])))

    assert schema.encode({"u": "X"}) == b"\2\1" + b"\0\2X"
    assert schema.encode({"u": {"E": "X"}}) == b"\2\1" + b"\2\0"


@pytest.mark.parametrize(
    ("type", "value", "words"),
    [
        ("int", 2**31, "R.v: 2147483648 is not a valid int"),
        ("int", 1.5, "not a valid int"),
        ("long", 1e17, "not a valid long"),
        ("long", True, "not a valid long"),
        ("float", 1e300, "not a valid float"),
        (MONEY, "0.001", "2 after the point"),
        (logical("long", "timestamp-millis"), "2024-01-01T00:00", "needs a time zone"),
        (enum("X"), "Y", "its symbols are"),
        (["null", record(A, name="S")], {"a": "1"}, "R.v.a: "),
        (["int", "string"], [], "fits none of int, string"),
        (record(A, name="S"), {}, "'a' is missing"),
        (record(name="S"), {"typo": 1}, "has no field 'typo'"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_and_never_rounded(type, value, words):
    with pytest.raises(DataError, match=words):
        avro(record(field("v", type))).encode({"v": value})


@pytest.mark.parametrize(
    ("type", "rest", "values"),
    [
        (enum("XYZ"), b"", ["X", "Y", "Z"]),
        (["null", record(name="Empty")], b"", [None, {}]),
        (["long", enum("XY")], b"\2", [1, "Y"]),
    ],
)
def test_an_index_outside_its_enum_or_union_is_refused(type, rest, values):
    index = avro("long").encode
    for outer, before, after, around in (
        (type, b"", b"", lambda value: value),
        (record(field("v", type)), b"", b"", lambda value: {"v": value}),
        ({"type": "array", "items": type}, b"\2", b"\0", lambda value: [value]),
        ({"type": "map", "values": type}, b"\2\2k", b"\0", lambda value: {"k": value}),
    ):
        schema = avro(outer)
        for n in (-(2**63), -(2**32), *range(-9, 9), 2**32, 2**63 - 1):
            payload = before + index(n) + rest + after
            if 0 <= n < len(values):
                assert schema.decode(payload) == around(values[n])
                continue
            with pytest.raises(DataError, match="not Avro of this schema"):
                schema.decode(payload)


@pytest.mark.parametrize("type", ["string", "bytes"])
def test_a_negative_length_is_refused(type):
    for payload in (b"\1", b"\1rest", b"\3rest"):
        with pytest.raises(DataError, match="not Avro of this schema"):
            avro(type).decode(payload)
