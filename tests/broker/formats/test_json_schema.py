"""JSON Schema: what parses, references, verdicts and values."""

import json

import pytest
from klamm.broker.formats import DataError, SchemaError, parse

MODERN = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
TEXT, WHOLE, NUMBER, NULL = ({"type": name} for name in ("string", "integer", "number", "null"))


def schema(document, references=None):
    return parse("JSON", json.dumps(document), references)


def opened(**properties):
    return {"type": "object", "properties": properties}


def closed(**properties):
    return opened(**properties) | {"additionalProperties": False}


def test_the_text_keeps_the_order_of_keys_and_the_normalized_text_sorts_them():
    parsed = parse("JSON", '{ "type": "string",\n "title": "é" }')

    assert (parsed.text, parsed.name) == ('{"type":"string","title":"é"}', "é")
    assert parsed.normalized == '{"title":"é","type":"string"}'


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ([], "an object, true or false"),
        ({"type": "record"}, 'The type "record" is not one of'),
        (opened(a="string"), '"string" is not a schema'),
        ({"required": True}, '"required" must be an array'),
        ({"maxLength": "3"}, '"maxLength" must be a number'),
        ({"pattern": "("}, "is not valid"),
        ({"$ref": "#/definitions/nothing"}, "neither the schema nor its references"),
    ],
)
def test_an_invalid_schema_is_refused_with_the_reason(document, words):
    with pytest.raises(SchemaError, match=words):
        schema(document)


@pytest.mark.parametrize("root", [{}, MODERN, {"$id": "https://shop.invalid/a/order.json"}])
@pytest.mark.parametrize("name", ["id.json", "./common/id.json", "https://shop.invalid/id.json"])
def test_a_reference_is_found_by_the_name_in_its_ref(root, name):
    def using(type):
        inner = schema({"definitions": {"id": type}})
        middle = schema({"$ref": "base.json#/$defs/id"}, {"base.json": inner})
        return schema(root | opened(id={"$ref": name}), {name: middle})

    assert using(WHOLE).encode({"id": 1}) == b'{"id":1}'
    with pytest.raises(DataError, match=r"value\.id: 'x' is not of type 'integer'"):
        using(WHOLE).encode({"id": "x"})
    assert using(NUMBER).incompatibilities(using(WHOLE)) == []
    [found] = using(TEXT).incompatibilities(using(WHOLE))
    assert "At #/properties/id, the new string cannot read the old integer" in found


def test_a_drafts_own_schema_needs_no_reference():
    parsed = schema({"$ref": "http://json-schema.org/draft-07/schema#"})
    with pytest.raises(DataError):
        parsed.encode({"type": 5})


VERDICTS = [
    (NUMBER, WHOLE, None),
    (WHOLE, NUMBER, "TYPE_NARROWED"),
    ({}, TEXT, None),
    (TEXT, {}, "TYPE_CHANGED"),
    (TEXT | {"maxLength": 5}, TEXT | {"maxLength": 4}, None),
    (TEXT | {"maxLength": 5}, TEXT, "MAX_LENGTH_ADDED"),
    (NUMBER | {"minimum": 1}, NUMBER | {"minimum": 0}, "MINIMUM_INCREASED"),
    (NUMBER | {"multipleOf": 0.1}, NUMBER | {"multipleOf": 0.3}, None),
    (NUMBER | {"multipleOf": 4}, NUMBER | {"multipleOf": 2}, "MULTIPLE_OF_EXPANDED"),
    (TEXT | {"pattern": "a"}, TEXT | {"pattern": "b"}, "PATTERN_CHANGED"),
    ({"enum": [1, 2]}, {"enum": [1.0]}, None),
    ({"enum": [1]}, {"enum": [1, True]}, "ENUM_ARRAY_NARROWED"),
    (opened(), opened(a=TEXT), None),
    (opened(a=TEXT), opened(), "OPTIONAL_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"),
    (closed(a=TEXT), closed(), None),
    (closed(), closed(a=TEXT), "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL"),
    (closed(), opened(), "ADDITIONAL_PROPERTIES_REMOVED"),
    (closed(a=TEXT | {"default": ""}) | {"required": ["a"]}, closed(), None),
    (
        closed(a=TEXT) | {"required": ["a"]},
        closed(),
        "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL",
    ),
    (opened(a=TEXT) | {"required": ["a"]}, opened(a=TEXT), "REQUIRED_ATTRIBUTE_ADDED"),
    (opened(ab=NUMBER), opened() | {"patternProperties": {"^a": WHOLE}}, None),
    (
        {"dependencies": {"a": ["b", "c"]}},
        {"dependencies": {"a": ["b"]}},
        "DEPENDENCY_ARRAY_EXTENDED",
    ),
    ({"items": WHOLE}, {"items": NUMBER}, "TYPE_NARROWED"),
    ({"items": [TEXT, TEXT]}, {"items": [TEXT]}, "ITEM_ADDED_TO_OPEN_CONTENT_MODEL"),
    ({"type": ["null", "string"]}, TEXT, None),
    ({"oneOf": [NUMBER, WHOLE, NULL]}, {"oneOf": [WHOLE, NUMBER]}, None),
    ({"oneOf": [TEXT]}, {"oneOf": [TEXT, NULL]}, "SUM_TYPE_NARROWED"),
    ({"oneOf": [TEXT, NULL]}, {"anyOf": [TEXT, NULL]}, "COMBINED_TYPE_CHANGED"),
    ({"allOf": [TEXT, {"maxLength": 1}]}, {"allOf": [TEXT]}, "PRODUCT_TYPE_EXTENDED"),
    ({"not": NUMBER}, {"not": WHOLE}, "NOT_TYPE_EXTENDED"),
]


@pytest.mark.parametrize("draft", [{}, MODERN])
def test_verdicts(draft):
    found = [schema(draft | r).incompatibilities(schema(draft | w)) for r, w, _ in VERDICTS]
    kinds = [[message.split("'")[1] for message in each] for each in found]
    assert kinds == [[kind] if kind else [] for _, _, kind in VERDICTS]


def test_unevaluated_properties_close_an_object_only_in_the_drafts_that_have_them():
    old, new = (each | {"unevaluatedProperties": False} for each in (opened(), opened(a=TEXT)))

    assert schema(MODERN | new).incompatibilities(schema(MODERN | old)) == []
    assert schema(new).incompatibilities(schema(old)) != []


def test_the_lenient_policy_lets_an_open_object_gain_a_property_but_not_change_one():
    old = schema(opened(a=TEXT))

    assert schema(opened(a=TEXT, b=TEXT)).incompatibilities(old, lenient=True) == []
    assert schema(opened(a=WHOLE)).incompatibilities(old, lenient=True) != []


def test_a_cycle_does_not_hide_a_change():
    def cyclic(type, **more):
        a, b = {"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}
        root = opened(first={"anyOf": [a, {}]} if more else a, second=b)
        return schema(root | {"$defs": {"a": opened(b=b, n=type), "b": opened(a=a)}})

    # `first` is fine by its other branch. While that was tried, b was assumed to fit.
    [found] = cyclic(WHOLE, either=True).incompatibilities(cyclic(TEXT))
    assert "#/properties/second/properties/a/properties/n" in found


def test_values_are_checked_when_written_and_shown_as_they_are_when_read():
    parsed = schema(MODERN | closed() | {"patternProperties": {r"^\p{Lu}": {"pattern": "^(?!x)"}}})

    assert parsed.encode_text('{"É": 0.10000000000000000001}'.encode()).endswith(b"00001}")
    for wrong in ({"é": 1}, {"É": "x"}):
        with pytest.raises(DataError):
            parsed.encode(wrong)
    assert parsed.decode_text(b'{\n "other": 1.50}') == b'{"other":1.50}'
    with pytest.raises(DataError, match="not JSON"):
        parsed.decode(b"{")
