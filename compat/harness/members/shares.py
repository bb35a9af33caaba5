"""Share consumers that send one request at a time, to a broker of one node."""

import secrets

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages import describe_configs
from support import share_requests as build

from ..waiting import wait_until
from .groups import await_coordinator


def configure_group(wire, group, settings):
    """Returns once the settings are in force and the group's coordinator is ready."""
    await_coordinator(wire, group)
    [result] = wire.call(*build.configure(group, settings)).responses
    assert result.error_code == ErrorCode.NONE, result
    asked = describe_configs.DescribeConfigsResource(
        resource_type=build.GROUP_RESOURCE, resource_name=group, configuration_keys=list(settings)
    )
    request = describe_configs.DescribeConfigsRequest(resources=[asked])

    def is_in_force():
        [described] = wire.call(describe_configs.DESCRIBE_CONFIGS, request).results
        return all(each.value == str(settings[each.name]) for each in described.configs)

    wait_until(is_in_force, "the group's settings", interval=0.005)


class ShareMember:
    def __init__(self, wire, group, topic, indexes=(0,), version=None):
        self.wire, self.topic, self.version = wire, topic, version
        self.build = build.Sharer(group, secrets.token_hex(11), topic.id, indexes)
        self.epoch = 0
        self.assigned = []

    def heartbeat(self):
        topics = None if self.epoch else [self.topic.name]
        response = self.wire.call(*self.build.heartbeat(self.epoch, topics))
        assert response.error_code == ErrorCode.NONE, response
        self.epoch = response.member_epoch
        if response.assignment is not None:
            own = response.assignment.topic_partitions
            self.assigned = sorted(index for each in own for index in each.partitions)
        return self.assigned

    def join(self):
        wait_until(self.heartbeat, "an assignment", interval=0.01)
        return self

    def leave(self):
        """Ends its session, if it has one, and its membership."""
        if self.build.session_epoch:
            self.send(self.build.acknowledge(epoch=build.CLOSE))
        assert self.wire.call(*self.build.heartbeat(-1)).error_code == ErrorCode.NONE

    def send(self, ask):
        return self.wire.call(*ask, self.version)

    def fetch(self, *acks, **fields):
        return build.answer_in(self.send(self.build.fetch(*acks, **fields)))

    def poll(self, **fields):
        """The next answer that holds records."""

        def acquired():
            answer = self.fetch(max_wait_ms=200, **fields)
            return answer.acquired_records and answer

        return wait_until(acquired, "records", interval=0.001)

    def acknowledge(self, *acks, **fields):
        return build.answer_in(self.send(self.build.acknowledge(*acks, **fields))).error_code
