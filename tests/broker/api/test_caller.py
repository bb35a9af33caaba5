"""A connection remembers the topic that it last found, but never past a change."""

import pytest
from klamm.broker.api.caller import Caller
from klamm.protocol.acl import Operation
from klamm.protocol.errors import ErrorCode, KafkaError
from klamm.protocol.messages.delete_topics import DELETE_TOPICS, DeleteTopicsRequest
from support.simulated import simulated


def caller_of(cluster):
    return Caller(cluster.brokers[1].services, "PLAINTEXT", ("broker", 1), ("client", 1))


def refusal(caller, operation, asked):
    with pytest.raises(KafkaError) as raised:
        caller.topic(operation, asked)
    return raised.value.code


@simulated(1)
async def test_a_topic_that_was_found_is_looked_up_again_after_a_change(cluster):
    await cluster.create_topic("t", 1, 1)
    by_name, by_id = caller_of(cluster), caller_of(cluster)
    old = by_name.topic(Operation.READ, "t")
    assert by_id.topic(Operation.READ, old.id) is old

    await cluster.request(DELETE_TOPICS, DeleteTopicsRequest(topic_names=["t"], timeout_ms=5000), 5)
    assert refusal(by_name, Operation.READ, "t") is ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    await cluster.create_topic("t", 2, 1)

    assert len(by_name.topic(Operation.READ, "t").partitions) == 2
    assert refusal(by_id, Operation.READ, old.id) is ErrorCode.UNKNOWN_TOPIC_ID


@simulated(1)
async def test_rights_are_checked_each_time_and_hide_which_names_exist(cluster):
    class OnlyReading:
        def allows(self, principal, host, operation, kind, name):
            return operation is Operation.READ

    await cluster.create_topic("t", 1, 1)
    caller = caller_of(cluster)
    caller.broker.authorizer = OnlyReading()
    topic = caller.topic(Operation.READ, "t")

    for asked in "t", topic.id, "missing":
        assert refusal(caller, Operation.WRITE, asked) is ErrorCode.TOPIC_AUTHORIZATION_FAILED
