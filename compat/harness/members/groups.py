"""Group members that send one request at a time, on a broker of one node."""

from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT
from klamm.protocol.messages.describe_groups import DESCRIBE_GROUPS, DescribeGroupsRequest
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.heartbeat import HEARTBEAT, HeartbeatRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.list_groups import LIST_GROUPS, ListGroupsRequest
from klamm.protocol.messages.sync_group import SYNC_GROUP
from support import group_requests as build

from ..names import unique
from ..waiting import wait_until


def await_coordinator(wire, group):
    """Kafka makes the offsets topic, and then loads it, in the background."""
    find = FindCoordinatorRequest(key=group)
    wait_until(lambda: not wire.call(FIND_COORDINATOR, find, 3).error_code, "a coordinator")
    wait_until(lambda: not describe(wire, group, 5).error_code, "the group's partition")
    wait_until(lambda: not wire.call(LIST_GROUPS, ListGroupsRequest()).error_code, "the others")


def describe(wire, group, version=None):
    return wire.call(DESCRIBE_GROUPS, DescribeGroupsRequest(groups=[group]), version).groups[0]


class ClassicMember:
    """A parked request holds up its connection, so each member needs its own."""

    def __init__(self, wire, group, instance_id=None, protocols=None, version=9):
        self.wire, self.group, self.instance_id = wire, group, instance_id
        self.protocols, self.version = protocols, version
        self.id, self.generation = "", -1

    def send_join(self, **fields):
        """Gets an id if it needs one, and leaves the join itself unanswered."""
        if not self.id and self.instance_id is None and self.version >= 4:
            refusal = self.wire.call(JOIN_GROUP, self._join(**fields), self.version)
            assert refusal.error_code == ErrorCode.MEMBER_ID_REQUIRED
            self.id = refusal.member_id
        self._joining = self.wire.send(JOIN_GROUP, self._join(**fields), self.version)

    def _join(self, **fields):
        self._agreed = {"protocol_type": fields.get("protocol_type", "consumer")}
        return build.join(
            self.group, self.id, self.protocols, group_instance_id=self.instance_id, **fields
        )

    def joined(self):
        response = self.wire.receive(JOIN_GROUP, self.version, self._joining)
        if not response.error_code:
            self.id, self.generation = response.member_id, response.generation_id
            self._agreed["protocol_name"] = response.protocol_name
        return response

    def join(self, **fields):
        self.send_join(**fields)
        return self.joined()

    def send_sync(self, assignments=None, **fields):
        request = build.sync(
            self.group,
            self.id,
            self.generation,
            assignments,
            group_instance_id=self.instance_id,
            **self._agreed | fields,
        )
        self._syncing = self.wire.send(SYNC_GROUP, request, min(self.version, 5))

    def synced(self):
        return self.wire.receive(SYNC_GROUP, min(self.version, 5), self._syncing)

    def sync(self, assignments=None, **fields):
        self.send_sync(assignments, **fields)
        return self.synced()

    def heartbeat(self, **changes):
        fields = {"member_id": self.id, "generation_id": self.generation} | changes
        request = HeartbeatRequest(
            group_id=self.group, group_instance_id=self.instance_id, **fields
        )
        return self.wire.call(HEARTBEAT, request, min(self.version, 4)).error_code

    def await_rebalance(self):
        wait_until(lambda: self.heartbeat() == ErrorCode.REBALANCE_IN_PROGRESS, "a rebalance")


class Consumer:
    """A member of the consumer protocol that takes and gives up partitions when it is told."""

    def __init__(self, wire, group, *topics, **profile):
        self.wire, self.group = wire, group
        self.profile = {"subscribed_topic_names": list(topics)} | profile
        self.id, self.epoch, self.owned = unique("member"), 0, set()

    def request(self, epoch=None):
        """A heartbeat that says everything."""
        epoch = self.epoch if epoch is None else epoch
        fields = {"rebalance_timeout_ms": build.REBALANCE_MS} | self.profile
        return build.heartbeat(self.group, self.id, epoch, self.owned, **fields)

    def heartbeat(self, epoch=None):
        return self.take(self.wire.call(CONSUMER_GROUP_HEARTBEAT, self.request(epoch)))

    def take(self, response):
        if not response.error_code:
            self.epoch = response.member_epoch
            if response.assignment:
                self.owned = build.pairs_in(response.assignment)
        return response

    def await_partitions(self, count):
        def has_them():
            response = self.heartbeat()
            if response.error_code:
                raise RuntimeError(response)
            return len(self.owned) == count

        wait_until(has_them, f"{count} partitions")
