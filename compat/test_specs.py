"""Our declarations against the JSON specs and the classes in Apache Kafka's client jars."""

import functools
import json
import re
import zipfile
from pathlib import Path
from random import Random

import pytest
from harness import java, maven
from harness.processes import run
from klamm.protocol.codec import encode
from klamm.protocol.errors import ErrorCode
from klamm.protocol.layout import Array, Blob, Composite, Fixed, Text, layout_of
from klamm.protocol.messages import consumer_protocol
from support.messages import APIS, random_message

NEW, OLD = java.KAFKA_VERSION, java.OLD_KAFKA_VERSION

# Fields that Kafka has renamed since OLD.
RENAMED = {("TxnOffsetCommitRequest", "generation_id"): "generation_id_or_member_epoch"}
FIXED_TYPES = {
    "?": "bool",
    "b": "int8",
    "h": "int16",
    "H": "uint16",
    "i": "int32",
    "q": "int64",
    "d": "float64",
    "16s": "uuid",
}
ZEROS = {"string": "", "bytes": b"", "uuid": bytes(16), "bool": False, "float64": 0.0}

every_api = pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)


@functools.cache
def specs(release):
    with zipfile.ZipFile(maven.jar(f"org.apache.kafka:kafka-clients:{release}")) as jar:
        names = [name for name in jar.namelist() if re.fullmatch(r"common/message/\w+\.json", name)]
        texts = [re.sub(r"(?m)^\s*//.*$", "", jar.read(name).decode()) for name in names]
    return {spec["name"]: spec for spec in map(json.loads, texts)}


def versions(text):
    if text in (None, "none"):
        return range(0)
    if text.endswith("+"):
        return range(int(text[:-1]), 2**15)
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def stable_versions(release, api):
    spec = specs(release).get(api.request.__name__, {})
    valid = versions(spec.get("validVersions"))
    return valid[:-1] if spec.get("latestVersionUnstable") else valid


def their_fields(spec, fields, version):
    """For each field of a version: name, type, nullability, tag and default."""
    common = {each["name"]: each["fields"] for each in spec.get("commonStructs", [])}
    rows = []
    for field in fields:
        if version not in versions(field["versions"]):
            continue
        assert "flexibleVersions" not in field
        name = re.sub(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", field["name"]).lower()
        kind = field["type"].removeprefix("[]")
        if kind[0].isupper():
            kind = their_fields(spec, field.get("fields") or common[kind], version)
        elif kind == "int16" and name.endswith("error_code"):
            kind = "error code"
        rows.append(
            (
                RENAMED.get((spec["name"], name), name),
                {"array of": kind} if field["type"].startswith("[]") else kind,
                version in versions(field.get("nullableVersions")),
                int(field["tag"]) if version in versions(field.get("taggedVersions")) else None,
                their_default(field),
            )
        )
    return sorted(rows, key=lambda row: -1 if row[3] is None else row[3])


def their_default(field):
    kind, text = field["type"], str(field.get("default", ""))
    if text == "null" or kind == "records":
        return None
    if kind.startswith("[]"):
        return []
    if kind[0].isupper():
        return "its fields' defaults"
    if not text:
        return ZEROS.get(kind, 0)
    parse = {"string": str, "bool": lambda text: text.lower() == "true", "float64": float}
    return parse.get(kind, lambda text: int(text, 0))(text)


def our_fields(layout):
    fields = [(None, field) for field in layout.fields] + list(layout.tagged.items())
    return [(f.name, our_type(f.shape), is_nullable(f.shape), t, our_default(f)) for t, f in fields]


def our_type(shape):
    match shape:
        case Fixed():
            return "error code" if shape.is_error_code else FIXED_TYPES[shape.format]
        case Text():
            return "string"
        case Blob():
            return "records" if shape.is_records else "bytes"
        case Array():
            return {"array of": our_type(shape.item)}
        case Composite():
            return our_fields(shape)


def is_nullable(shape):
    return getattr(shape, "nullable", False) or getattr(shape, "null_marker", None) is not None


def our_default(field):
    match field.shape:
        case Composite() if field.default == field.shape.cls():
            return "its fields' defaults"
        case Blob(is_records=True) if field.default == b"":
            return None  # Kafka's broker replaces this null before it sends a response.
    return field.default


def check(cls, release, version):
    spec = specs(release)[cls.__name__]
    theirs = their_fields(spec, spec["fields"], version)
    assert our_fields(layout_of(cls, version)) == theirs, f"{cls.__name__} v{version}, {release}"


@every_api
def test_key_and_versions(api):
    known = {*stable_versions(OLD, api), *stable_versions(NEW, api)}
    assert list(api.versions) == sorted(known)
    for cls in api.request, api.response:
        spec = specs(NEW)[cls.__name__]
        assert api.key == spec["apiKey"]
        for version in api.versions:
            assert api.is_flexible(version) == (version in versions(spec["flexibleVersions"]))


@every_api
def test_fields(api):
    for version in api.versions:
        release = NEW if version in stable_versions(NEW, api) else OLD
        check(api.request, release, version)
        check(api.response, release, version)


@pytest.mark.parametrize("name", ["ConsumerProtocolSubscription", "ConsumerProtocolAssignment"])
def test_consumer_protocol(name):
    valid = versions(specs(NEW)[name]["validVersions"])
    assert valid[-1] == consumer_protocol.LATEST_VERSION
    for version in valid:
        check(getattr(consumer_protocol, name), NEW, version)


def ask_kafkas_classes(*arguments):
    program = java.program(Path(__file__).with_name("ProtocolOracle.java"))
    return run(*program, *arguments).stdout.splitlines()


def test_error_codes():
    ours = [f"{code.name} {code.value} {str(code.retriable).lower()}" for code in ErrorCode]
    assert ask_kafkas_classes("errors") == ours


def test_kafka_reads_our_bytes_and_writes_the_same(tmp_path):
    random = Random(0)
    lines = []
    for api in APIS:
        for version in sorted({*api.versions} & {*stable_versions(NEW, api)}):
            for side, cls in [("request", api.request), ("response", api.response)] * 5:
                message = random_message(cls, version, random)
                body = encode(message, version, api.is_flexible(version))
                lines.append(f"{api.key} {version} {side} {body.hex()}")
    (tmp_path / "messages").write_text("\n".join(lines))
    echoed = ask_kafkas_classes("echo", tmp_path / "messages")
    for ours, theirs in zip(lines, echoed, strict=True):
        assert ours == theirs
