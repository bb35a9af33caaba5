"""Replayed OffsetCommit frames. Options: partitions (in a request), connections."""

import functools
import itertools

from harness.members.groups import await_coordinator
from harness.names import unique
from harness.requests import Topic
from harness.wire import Wire
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from support import group_requests as build

from ..bench import scratch_topic
from ..measures import Meter
from ..replay import Load, Replay, encode

SECONDS = 0.5


def run(bench):
    choices = bench.option("partitions", 1, 20), bench.option("connections", 1, 20)
    for partitions, connections in itertools.product(*choices):
        # Like a consumer's synchronous commits, each waits for the one before it.
        load = Load(partitions=partitions, width=partitions, connections=connections, in_flight=1)
        label = f"Offset commits, partitions {partitions}, connections {connections}"
        bench.compare(label, functools.partial(commit, bench, load))


def commit(bench, load, cluster):
    groups = [unique("group") for _ in range(load.connections)]
    with scratch_topic(cluster, load.partitions) as topic, Wire(cluster.node()) as wire:
        await_coordinator(wire, groups[0])
        topic_id = Topic.find(wire, topic).id
        offsets = dict.fromkeys(range(load.partitions), 1)
        requests = [build.commit(group, topic, offsets, topic_id=topic_id) for group in groups]
        frames = [[encode(OFFSET_COMMIT, each)] for each in requests]
        replay = Replay(cluster, load, OFFSET_COMMIT, frames, build.partitions_in)
        with replay.connected() as sockets:
            replay.run(sockets, 600, len(groups))  # Untimed: a first write makes files.
            with Meter(cluster) as meter:
                commits = replay.run(sockets, bench.scaled(SECONDS))
    return meter.rate(commits, "commit")
