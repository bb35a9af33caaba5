"""Replayed look-ups of an offset by time, at random moments in a log of 2,000 batches."""

import contextlib
import functools
import random

from harness.requests import Topic, now
from harness.wire import Wire
from klamm.protocol.messages import list_offsets
from klamm.protocol.records import Codec, Record, build_batch

from ..bench import ANY, scratch_topic
from ..measures import Meter
from ..replay import BATCHES, Load, Replay, encode, payload

LOADS = (Load(), Load(*BATCHES["16KB"]), Load(*BATCHES["16KB"], "zstd"))
STORED_BATCHES = 2000
PLACES = 1000
SECONDS = 0.5


def run(bench):
    for load in LOADS:
        count = bench.scaled(STORED_BATCHES) * load.records
        start = now() - count
        batches = list(one_a_millisecond(load, start, count))
        moments = random.Random(0).choices(range(start, start + count), k=PLACES)
        with contextlib.ExitStack() as stack:
            replays = {}
            for kind in bench.kinds:
                cluster = bench.shared(kind, ANY)
                name = stack.enter_context(scratch_topic(cluster))
                with Wire(cluster.node()) as wire:
                    topic = Topic.find(wire, name)
                    for batch in batches:
                        topic.append(batch)
                    for moment in moments:
                        assert topic.list_offset(moment).offset == moment - start
                replays[cluster] = looking_up(cluster, load, name, moments)
            trial = functools.partial(look_up, bench, replays)
            bench.compare(f"Look-ups by time, {load.describe()}", trial, writes=False)


def one_a_millisecond(load, start, count):
    values = [payload(load.record_size, n) for n in range(load.records)]
    for first in range(start, start + count, load.records):
        records = [Record(None, value, (), first + n) for n, value in enumerate(values)]
        yield build_batch(records, first, codec=Codec[load.codec.upper()])


def looking_up(cluster, load, name, moments):
    def frame(moment):
        wanted = list_offsets.ListOffsetsPartition(partition_index=0, timestamp=moment)
        topics = [list_offsets.ListOffsetsTopic(name=name, partitions=[wanted])]
        return [encode(api, list_offsets.ListOffsetsRequest(replica_id=-1, topics=topics))]

    api = list_offsets.LIST_OFFSETS
    return Replay(cluster, load, api, list(map(frame, moments)), lambda r: r.topics[0].partitions)


def look_up(bench, replays, cluster):
    with replays[cluster].connected() as sockets, Meter(cluster) as meter:
        requests = replays[cluster].run(sockets, bench.scaled(SECONDS))
    return meter.rate(requests, "request")
