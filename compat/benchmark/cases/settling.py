"""The time until 100 members of the consumer protocol have settled on 1,000 partitions.

Option: members. The members heartbeat when the broker tells them to, confirm each new assignment
at once, as the Java client does, and have nothing to do on giving a partition up.
"""

import contextlib
import functools
import heapq
import selectors
import time

from harness.members.groups import Consumer, await_coordinator
from harness.names import unique
from harness.wire import Wire
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT as HEARTBEAT

from ..bench import ANY, scratch_topic
from ..measures import Meter, Metric, less

PARTITIONS_EACH = 10
PATIENCE = 120


def run(bench):
    for members in bench.option("members", bench.scaled(100)):
        partitions = members * PARTITIONS_EACH
        with contextlib.ExitStack() as stack:
            clusters = {kind: bench.shared(kind, ANY) for kind in bench.kinds}
            topics = {
                cluster: stack.enter_context(scratch_topic(cluster, partitions))
                for cluster in clusters.values()
            }
            label = f"{members:,} members settle on {partitions:,} partitions"
            bench.compare(label, functools.partial(settle, topics, members), writes=False)


def settle(topics, count, cluster):
    group = unique("group")
    with contextlib.ExitStack() as stack:
        wires = [stack.enter_context(Wire(cluster.node())) for _ in range(count)]
        await_coordinator(wires[0], group)
        members = [Consumer(wire, group, topics[cluster]) for wire in wires]
        with Meter(cluster) as meter:
            heartbeats = beat_until_even(members)
        assert len(set().union(*(member.owned for member in members))) == count * PARTITIONS_EACH
    with Wire(cluster.node()) as wire:
        for member in members:
            member.wire = wire
            member.heartbeat(-1)
    return {
        less("ms"): meter.seconds * 1000,
        less("broker CPU ms"): meter.broker_cpu * 1000,
        Metric("heartbeats", None): heartbeats,
    }


def beat_until_even(members):
    """All start together. Returns the number of heartbeats that were answered."""
    version, give_up = HEARTBEAT.versions[-1], time.monotonic() + PATIENCE
    due = [(0.0, number) for number in range(len(members))]
    asked, answered = {}, 0
    uneven = set(range(len(members)))
    with selectors.DefaultSelector() as selector:
        for number, member in enumerate(members):
            selector.register(member.wire.socket, selectors.EVENT_READ, number)
        while uneven:
            assert time.monotonic() < give_up, "the group did not settle"
            while due and due[0][0] <= time.monotonic():
                _, number = heapq.heappop(due)
                member = members[number]
                asked[number] = member.wire.send(HEARTBEAT, member.request(), version)
            for key, _ in selector.select(due[0][0] - time.monotonic() if due else PATIENCE):
                number, member = key.data, members[key.data]
                had = member.owned
                response = member.take(member.wire.receive(HEARTBEAT, version, asked[number]))
                assert not response.error_code, response
                answered += 1
                delay = response.heartbeat_interval_ms / 1000 if member.owned == had else 0
                heapq.heappush(due, (time.monotonic() + delay, number))
                if len(member.owned) == PARTITIONS_EACH:
                    uneven.discard(number)
                else:
                    uneven.add(number)
    return answered
