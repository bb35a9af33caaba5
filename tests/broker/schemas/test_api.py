"""The REST API, call by call."""

import hashlib
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.registry import OPTIONAL, TEXT, Refused, record, reference, refusal

FIRST = record(id=TEXT)
SECOND = record(id=TEXT, note=OPTIONAL)
ADDRESS = record("Address", street=TEXT)
CUSTOMER = record("Customer", home={"type": "Address"})
TO_ADDRESS = [reference("Address", "address")]
VERSIONS = "/subjects/s/versions"
RULE = {"name": "r", "type": "CEL", "kind": "CONDITION", "mode": "WRITE", "expr": "true"}


def test_a_schema_has_one_id_and_is_found_in_every_way(registry):
    assert [registry.register(name, FIRST) for name in ("s", "s", "a/b c.proto")] == [1, 1, 1]
    assert registry.register("s", json.dumps(json.loads(FIRST), indent=4)) == 1
    assert registry.register("s", SECOND) == 2
    assert registry.get("/subjects") == ["a/b c.proto", "s"]
    assert registry.get(VERSIONS) == [1, 2]
    guid = str(uuid.UUID(bytes=hashlib.md5(FIRST.encode()).digest()))
    first = registry.get(f"{VERSIONS}/1")
    content = {"guid": guid, "schemaType": "AVRO", "schema": FIRST, "deleted": False}
    content["ts"] = first["ts"]
    assert first == content | {"subject": "s", "version": 1, "id": 1}
    assert registry.post("/subjects/s", FIRST) == first
    assert registry.get("/schemas/ids/1") == registry.get(f"/schemas/guids/{guid}") == content
    assert registry.get("/schemas/ids/1", subject="a/b c.proto")["subject"] == "a/b c.proto"
    assert registry.get("/schemas/ids/1", fetchMaxId=True)["maxId"] == 2
    assert registry.get("/schemas/ids/1/schema") == json.loads(FIRST)
    assert registry.get(f"{VERSIONS}/latest/schema") == json.loads(SECOND)
    assert registry.get(f"{VERSIONS}/-1")["version"] == 2
    assert registry.get("/schemas/ids/1/subjects") == ["a/b c.proto", "s"]
    assert registry.get("/schemas/ids/2/versions") == [{"subject": "s", "version": 2}]
    assert registry.get(f"/schemas/guids/{guid}/ids") == [{"context": ".", "id": 1}]
    assert [each["id"] for each in registry.get("/schemas", latestOnly=True)] == [1, 2]
    assert [each["id"] for each in registry.get("/schemas", offset=1, limit=1)] == [1]
    assert registry.get("/subjects", subjectPrefix="a") == ["a/b c.proto"]


@pytest.mark.parametrize(
    ("method", "path", "body", "code"),
    [
        ("GET", "/subjects/absent/versions", None, 40401),
        ("GET", "/subjects/absent/versions/1", None, 40401),
        ("GET", f"{VERSIONS}/2", None, 40402),
        ("GET", f"{VERSIONS}/0", None, 42202),
        ("GET", f"{VERSIONS}/first", None, 42202),
        ("GET", f"{VERSIONS}/{2**31}", None, 42202),
        ("GET", "/schemas/ids/2", None, 40403),
        ("GET", "/schemas/ids/x", None, 404),
        ("GET", "/schemas/guids/x", None, 40403),
        ("GET", "/associations/resources/-/orders", None, 404),
        ("GET", "/subjects?offset=-1", None, 400),
        ("GET", f"/subjects?limit={2**70}", None, 400),
        ("POST", VERSIONS, b'{"schema": "\\ud800"}', 400),
        ("GET", "/subjects/%ff/versions", None, 400),
        ("GET", "/config/s", None, 40408),
        ("GET", "/mode/s", None, 40409),
        ("PUT", "/subjects", None, 405),
        ("POST", "/subjects/s", {"schema": SECOND}, 40403),
        ("POST", "/subjects/absent", {"schema": FIRST}, 40401),
        ("POST", VERSIONS, {"schema": record(other=TEXT)}, 409),
        ("POST", VERSIONS, {"schema": "{"}, 42201),
        ("POST", VERSIONS, {"schema": FIRST, "schemaType": "XML"}, 42201),
        ("POST", VERSIONS, {"schema": CUSTOMER, "references": TO_ADDRESS}, 42201),
        ("POST", VERSIONS, {"schema": SECOND, "version": 7}, 42201),
        ("POST", VERSIONS, {"schema": SECOND, "id": 7}, 42205),
        ("POST", VERSIONS, {"schema": " " * 1_000_001}, 42209),
        ("POST", VERSIONS, {"schema": FIRST, "ruleSet": {"domainRules": [RULE, RULE]}}, 42210),
        ("POST", VERSIONS, {"schema": FIRST, "ruleSet": {"migrationRules": [RULE]}}, 42210),
        ("POST", VERSIONS, {"schema": {"type": "string"}}, 400),
        ("POST", VERSIONS, b"", 400),
        ("POST", VERSIONS, b'{"schema": "\xff"}', 400),
        ("POST", VERSIONS, b'{"x":' + b"[" * 100_000, 400),
        ("POST", "/subjects/new/versions", {}, 42201),
        ("POST", "/subjects/a%0Ab/versions", {"schema": FIRST}, 42208),
        ("POST", "/subjects/__kept/versions", {"schema": FIRST}, 42208),
        ("POST", f"/subjects/{'x' * 1001}/versions", {"schema": FIRST}, 42208),
        ("POST", f"/compatibility{VERSIONS}/2", {"schema": FIRST}, 40402),
        ("PUT", "/config", {"compatibility": "SIDEWAYS"}, 42203),
        ("PUT", "/config", {"normalize": []}, 400),
        ("PUT", "/config", {"validateFields": True}, 400),
        ("PUT", "/mode", {"mode": "ASLEEP"}, 42204),
        ("PUT", "/mode", {"mode": "IMPORT"}, 42205),
        ("DELETE", "/subjects/absent", None, 40401),
        ("DELETE", "/subjects/s?permanent=true", None, 40405),
        ("DELETE", f"{VERSIONS}/1?permanent=true", None, 40407),
        ("DELETE", "/config/s", None, 40401),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_have_confluents_codes_and_change_nothing(registry, method, path, body, code):
    registry.register("s", FIRST)
    before = registry.get("/schemas", deleted=True)
    assert refusal(registry.request, method, path, body) == code
    assert registry.get("/schemas", deleted=True) == before


@pytest.mark.parametrize(
    ("level", "verdicts"),
    [
        ("NONE", "yyyy"),
        ("BACKWARD", "yyyn"),
        ("BACKWARD_TRANSITIVE", "nnyn"),
        ("FORWARD", "yyny"),
        ("FORWARD_TRANSITIVE", "ynny"),
        ("FULL", "yynn"),
        ("FULL_TRANSITIVE", "nnnn"),
    ],
)
def test_each_level_looks_in_its_directions_and_as_far_back(registry, level, verdicts):
    defaulted = TEXT | {"default": ""}
    registry.put("/config", compatibility="none")
    registry.register("s", record(id=TEXT, old=TEXT))
    registry.register("s", record(id=TEXT, old=defaulted, new=TEXT))
    assert registry.put("/config/s", compatibility=level) == {"compatibility": level}
    candidates = [
        record(id=TEXT, old=TEXT, new=TEXT),  # cannot read the first
        record(id=TEXT, new=TEXT, more=defaulted),  # the first cannot read it, nor it the first
        record(id=TEXT, old=TEXT),  # the second cannot read it
        record(id=TEXT, old=TEXT, new=TEXT, more=TEXT),  # can read neither
    ]
    tested = [registry.post(f"/compatibility{VERSIONS}", each) for each in candidates]
    assert "".join("ny"[each["is_compatible"]] for each in tested) == verdicts


def test_a_refusal_names_the_field_and_the_version(registry):
    registry.register("s", FIRST)
    broken = record(id=TEXT, amount=TEXT)
    with pytest.raises(Refused, match=r"amount.*oldSchemaVersion: 1.*BACKWARD"):
        registry.register("s", broken)
    path = f"/compatibility{VERSIONS}/latest"
    assert registry.post(path, broken) == {"is_compatible": False}
    assert "amount" in registry.post(f"{path}?verbose=true", broken)["messages"][0]
    assert not registry.post(f"{path}?verbose=true", "{")["is_compatible"]
    assert registry.post("/compatibility/subjects/new/versions/latest", broken)["is_compatible"]


def test_soft_and_permanent_deletion(registry):
    registry.register("s", FIRST), registry.register("s", SECOND)
    registry.put("/config/s", compatibility="FULL")
    assert registry.delete(f"{VERSIONS}/latest") == 2
    assert refusal(registry.delete, f"{VERSIONS}/2") == 40406
    assert refusal(registry.post, "/subjects/s", SECOND) == 40403
    assert registry.post("/subjects/s?deleted=True", SECOND)["deleted"]
    assert registry.get("/schemas/ids/2")["schema"] == SECOND
    lists = {"deleted": [1, 2], "deletedOnly": [2], "deletedAsNegative": [1, -2], "none": [1]}
    assert {name: registry.get(VERSIONS, **{name: True}) for name in lists} == lists
    assert registry.register("s", SECOND) == 2
    assert registry.get(VERSIONS, deleted=True) == [1, 3]
    assert registry.delete("/subjects/s") == [1, 3]
    assert refusal(registry.delete, "/subjects/s") == 40404
    assert (registry.get("/subjects"), registry.get("/subjects", deleted=True)) == ([], ["s"])
    assert registry.delete("/subjects/s", permanent=True) == [1, 3]
    assert refusal(registry.get, "/schemas/ids/1") == 40403
    assert refusal(registry.get, "/config/s") == 40408
    assert registry.post(VERSIONS, FIRST).items() >= {"id": 3, "version": 1}.items()


def test_a_referenced_version_stays(registry):
    registry.register("address", ADDRESS)
    id = registry.register("s", CUSTOMER, references=[reference("Address", "address", -1)])
    assert registry.get(f"/schemas/ids/{id}")["references"] == TO_ADDRESS
    assert registry.post("/subjects/s", CUSTOMER, references=TO_ADDRESS)["id"] == id
    spelled_out = record("Customer", home={"type": json.loads(ADDRESS)})
    assert registry.post("/subjects/s", spelled_out)["id"] == id
    assert registry.get("/subjects/address/versions/1/referencedby") == [id]
    for path in ("/subjects/address", "/subjects/address/versions/1"):
        assert refusal(registry.delete, path) == 42206
    registry.delete("/subjects/s")
    registry.delete("/subjects/address")
    assert refusal(registry.register, "t", CUSTOMER, references=TO_ADDRESS) == 42201
    assert refusal(registry.delete, "/subjects/address", permanent=True) == 42206
    registry.delete("/subjects/s", permanent=True)
    assert registry.delete("/subjects/address", permanent=True) == [1]


def test_a_change_in_a_reference_is_checked(registry):
    registry.put("/config/address", compatibility="NONE")
    registry.register("address", ADDRESS)
    registry.register("address", record("Address", street=TEXT, city=TEXT))
    registry.register("s", CUSTOMER, references=TO_ADDRESS)
    newer = [reference("Address", "address", 2)]
    assert refusal(registry.register, "s", CUSTOMER, references=newer) == 409


def test_normalize_by_parameter_and_by_config(registry):
    one, other = record(id=TEXT | {"a": 1, "b": 2}), record(id=TEXT | {"b": 2, "a": 1})
    assert registry.register("plain", one) != registry.register("plain", other)
    ids = {registry.post(f"{VERSIONS}?normalize=True", each)["id"] for each in (one, other)}
    registry.put("/config", normalize=True)
    assert ids == {registry.register("t", other)} == {registry.post("/subjects/s", other)["id"]}


def test_configs_are_inherited_and_changed_one_setting_at_a_time(registry):
    assert registry.get("/config") == {"compatibilityLevel": "BACKWARD"}
    registry.put("/config", compatibility="FULL")
    assert registry.get("/config/s", defaultToGlobal=True) == {"compatibilityLevel": "FULL"}
    registry.put("/config/s", compatibility="NONE")
    assert registry.put("/config/s", normalize=True) == {"compatibility": "NONE", "normalize": True}
    assert registry.put("/config/s", normalize=None) == {"compatibility": "NONE"}
    assert registry.delete("/config/s") == {"compatibilityLevel": "NONE"}
    assert registry.delete("/config") == {"compatibilityLevel": "FULL"}
    assert registry.get("/config/s", defaultToGlobal=True) == {"compatibilityLevel": "BACKWARD"}


def test_an_alias_stands_for_its_subject(registry):
    registry.put("/config/short", alias="s")
    registry.register("short", FIRST)
    assert registry.get("/subjects") == ["s"]
    assert registry.get("/subjects/short/versions/1")["subject"] == "s"


def test_read_only_modes(registry):
    registry.register("s", FIRST)
    assert registry.put("/mode", mode="READONLY") == registry.get("/mode") == {"mode": "READONLY"}
    assert registry.register("s", FIRST) == 1
    assert refusal(registry.register, "s", SECOND) == 42205
    assert refusal(registry.delete, "/subjects/s") == 42205
    assert refusal(registry.put, "/config/s", compatibility="NONE") == 42205
    registry.put("/mode/s", mode="READWRITE")
    assert registry.register("s", SECOND) == 2
    registry.put("/mode", mode="READONLY_OVERRIDE")
    assert refusal(registry.delete, "/subjects/s") == 42205
    registry.delete("/mode", recursive=True)
    assert refusal(registry.get, "/mode/s") == 40409


def test_an_import_chooses_ids_and_versions_but_overwrites_neither(registry):
    registry.put("/mode", mode="IMPORT")
    assert registry.register("s", FIRST, id=100, version=5) == 100
    assert registry.register("s", ADDRESS, id=7, version=2) == 7
    assert registry.register("s", FIRST, id=100, version=5) == 100
    assert refusal(registry.register, "t", SECOND, id=100) == 42205
    assert refusal(registry.register, "s", SECOND, id=8, version=5) == 42205
    assert refusal(registry.register, "s", SECOND) == 42205
    registry.put("/mode", mode="READWRITE")
    assert registry.register("s", SECOND) == 101
    assert registry.get(VERSIONS) == [2, 5, 6]


def test_a_context_has_its_own_ids_references_and_config(registry):
    registry.register("s", FIRST)
    assert registry.register(":.eu:address", ADDRESS) == 1
    assert registry.post(f"/contexts/.eu{VERSIONS}", CUSTOMER, references=TO_ADDRESS)["id"] == 2
    assert registry.get("/contexts") == [".", ".eu"]
    assert registry.get("/subjects") == [":.eu:address", ":.eu:s", "s"]
    assert registry.get("/contexts/eu/subjects") == [":.eu:address", ":.eu:s"]
    assert registry.get("/subjects", subjectPrefix=":*:s") == [":.eu:s", "s"]
    assert registry.get("/schemas/ids/1")["schema"] == FIRST
    assert registry.get("/contexts/.eu/schemas/ids/1")["schema"] == ADDRESS
    assert registry.get("/schemas/ids/1", subject="address")["schema"] == ADDRESS
    qualified = registry.get("/subjects/:.eu:s/versions/1", referenceFormat="qualified")
    assert qualified["references"] == [reference("Address", ":.eu:address")]
    registry.put("/contexts/.eu/config", compatibility="NONE")
    assert registry.register(":.eu:s", SECOND) == 3
    assert registry.get("/config")["compatibilityLevel"] == "BACKWARD"
    assert refusal(registry.delete, "/contexts/:.eu:") == 42211
    registry.purge("/subjects/:.eu:s"), registry.purge("/subjects/:.eu:address")
    assert registry.delete("/contexts/:.eu:") is None
    assert registry.get("/contexts") == ["."]


def test_metadata_and_rules_are_stored_inherited_and_part_of_the_id(registry):
    metadata, rules = {"properties": {"major": "1"}}, {"domainRules": [RULE]}
    assert registry.register("s", FIRST, metadata=metadata, ruleSet=rules) == 1
    assert registry.register("s", FIRST) == registry.post("/subjects/s", FIRST)["id"] == 1
    assert registry.register("plain", FIRST) == 2
    second = registry.post(VERSIONS, SECOND)
    assert second["metadata"] == metadata
    assert second["ruleSet"] == {"domainRules": [RULE | {"disabled": False}]}
    registry.put("/config/s", compatibilityGroup="major")
    assert refusal(registry.register, "s", ADDRESS) == 409
    registry.register("s", ADDRESS, metadata={"properties": {"major": "2"}})
    assert registry.get("/subjects/s/metadata", key="major", value="1")["version"] == 2
    registry.put("/config/s", overrideMetadata={"properties": {"owner": "x"}})
    fourth = registry.post(VERSIONS, None, version=4)
    assert fourth["schema"] == ADDRESS
    assert fourth["metadata"]["properties"] == {
        "major": "2",
        "owner": "x",
        "confluent:version": "4",
    }


def test_of_rivals_that_exclude_each_other_one_gets_in(registry):
    registry.register("s", FIRST)

    def attempt(kind):
        try:
            return registry.register("s", record(id=TEXT, extra=kind))
        except Refused as error:
            return error.code

    kinds = [{"type": "int", "default": 0}, {"type": "boolean", "default": True}]
    kinds.append(TEXT | {"default": ""})
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(attempt, kinds)) == [2, 409, 409]


def test_the_lenient_policy_lets_an_open_json_object_gain_a_property(registry):
    grown = '{"type": "object", "properties": {"a": {"type": "string"}}}'
    registry.register("s", '{"type": "object"}', schemaType="JSON")

    assert refusal(registry.register, "s", grown, schemaType="JSON") == 409
    registry.put("/config/s", compatibilityPolicy="lenient")
    assert registry.register("s", grown, schemaType="JSON") == 2
