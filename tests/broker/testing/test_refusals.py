"""A chosen error makes a well-formed response to every API, in every version."""

import importlib
import pkgutil

import pytest
from klamm.broker.metadata.image import Image, Topic
from klamm.broker.monitoring.contents import errors_in, topics_in
from klamm.broker.sandbox.interception.refusal import refuse
from klamm.protocol import messages
from klamm.protocol.api import Api
from klamm.protocol.errors import ErrorCode
from klamm.protocol.layout import Array, Blob, Composite, Text, layout_of

ID = b"7" * 16
IMAGE = Image(topics_by_id={ID: Topic("x", ID, ())})
APIS = {
    value.name: value
    for module in pkgutil.iter_modules(messages.__path__)
    for value in vars(importlib.import_module(f"{messages.__name__}.{module.name}")).values()
    if isinstance(value, Api)
}


def filled(shape):
    """Every text is "x", every number 7, and every list has one item."""
    if isinstance(shape, Composite):
        return shape.cls(**{field.name: filled(field.shape) for field in shape.fields})
    if isinstance(shape, Array):
        return [filled(shape.item)]
    if isinstance(shape, Text | Blob):
        return "x" if isinstance(shape, Text) else b"x"
    return {"16s": ID, "?": True}.get(shape.format, 7)


def errors_on_the_wire(api, version, code):
    response = refuse(api, version, filled(layout_of(api.request, version)), code).response
    frame = b"".join(api.response_encoder(version)(1, response))
    return [each[:3] for each in errors_in(api.decode_response(version, frame[4:])[1], IMAGE)]


def test_every_response_carries_the_error():
    for api in APIS.values():
        for version in api.versions:
            for code in (ErrorCode.REQUEST_TIMED_OUT, ErrorCode.NOT_COORDINATOR):
                found = {error[0] for error in errors_on_the_wire(api, version, code)}
                assert found == {code}, (api, version)


@pytest.mark.parametrize(
    "name",
    [
        "Produce",
        "Fetch",
        "ListOffsets",
        "OffsetCommit",
        "OffsetFetch",
        "TxnOffsetCommit",
        "DeleteRecords",
        "ElectLeaders",
        "OffsetForLeaderEpoch",
        "AddPartitionsToTxn",
        "AlterReplicaLogDirs",
        "DescribeProducers",
        "OffsetDelete",
        "WriteTxnMarkers",
        "ShareFetch",
        "ShareAcknowledge",
        "AlterPartitionReassignments",
    ],
)
def test_the_error_is_on_the_partition_that_was_named(name):
    api, code = APIS[name], ErrorCode.NOT_LEADER_OR_FOLLOWER
    for version in api.versions:
        assert set(topics_in(filled(layout_of(api.request, version)), IMAGE)) == {"x"}, version
        assert errors_on_the_wire(api, version, code) == [(code, "x", 7)], version


@pytest.mark.parametrize("name", ["Metadata", "CreateTopics", "DeleteTopics", "CreatePartitions"])
def test_the_error_is_on_the_topic_that_was_named(name):
    api, code = APIS[name], ErrorCode.TOPIC_AUTHORIZATION_FAILED
    for version in api.versions:
        assert errors_on_the_wire(api, version, code) == [(code, "x", None)], version


def test_a_coordinators_error_is_on_the_group_where_the_version_has_room():
    code = ErrorCode.NOT_COORDINATOR
    assert errors_on_the_wire(APIS["OffsetFetch"], 1, code) == [(code, "x", 7)]
    for version in range(2, 11):
        assert errors_on_the_wire(APIS["OffsetFetch"], version, code) == [(code, None, None)]
