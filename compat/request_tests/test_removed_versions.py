"""Versions that Kafka 4.0 removed and Klamm serves. Kafka 3.9 is their reference."""

import pytest
from harness.brokers import KLAMM, OLD_KAFKA, Cluster
from harness.names import unique
from harness.requests import Topic, describe, each_version, try_to_create
from harness.waiting import wait_until
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.create_topics import CREATE_TOPICS
from klamm.protocol.messages.delete_topics import DELETE_TOPICS
from klamm.protocol.messages.offset_for_leader_epoch import OFFSET_FOR_LEADER_EPOCH


@pytest.fixture(scope="module")
def wire(kind):
    with Cluster(KLAMM if kind == KLAMM else OLD_KAFKA) as old, Wire(old.node()) as connection:
        yield connection


def test_creating_and_deleting_topics(wire):
    topic = Topic(wire, unique("topic"))
    for version in each_version(CREATE_TOPICS, until=1):
        for code in (ErrorCode.NONE, ErrorCode.TOPIC_ALREADY_EXISTS):
            assert try_to_create(wire, topic.name, version=version).error_code == code
        for code in (ErrorCode.NONE, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION):
            assert topic.delete(DELETE_TOPICS.versions[0]) == code


def test_where_an_epoch_ends(wire):
    topic = Topic(wire, unique("topic"))
    wait_until(lambda: describe(wire, topic.name, 1).error_code == ErrorCode.NONE)
    wait_until(lambda: topic.end_of_epoch(0).error_code == ErrorCode.NONE)
    for version in each_version(OFFSET_FOR_LEADER_EPOCH, until=1):
        result = topic.end_of_epoch(0, version)
        assert (result.error_code, result.end_offset) == (ErrorCode.NONE, 0)
        assert result.leader_epoch == (0 if version >= 1 else -1)
