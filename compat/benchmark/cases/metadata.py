"""Replayed Metadata for 1,000 topics: asked for by name, and as "all". Option: topics."""

import contextlib
import functools

from harness.names import unique
from harness.requests import Topic
from harness.wire import Wire
from klamm.protocol.messages.metadata import METADATA, MetadataRequest, MetadataRequestTopic

from ..bench import ANY, scratch_topics
from ..measures import Meter
from ..replay import Load, Replay, encode

SECONDS = 0.5


def run(bench):
    for count in bench.option("topics", bench.scaled(1000)):
        prefix = unique("topic")
        names = [f"{prefix}-{number:05}" for number in range(count)]
        with contextlib.ExitStack() as stack:
            for kind in bench.kinds:
                cluster = bench.shared(kind, ANY)
                stack.enter_context(scratch_topics(cluster, names))
                with Wire(cluster.node()) as wire:
                    Topic.find(wire, names[-1])
            named = [MetadataRequestTopic(name=name) for name in names]
            for how, asked in ("by name", named), ("all", None):
                trial = functools.partial(ask, bench, MetadataRequest(topics=asked), count)
                bench.compare(f"Metadata for {count:,} topics, {how}", trial, writes=False)


def ask(bench, request, count, cluster):
    frames = [[encode(METADATA, request)]]
    replay = Replay(cluster, Load(in_flight=1), METADATA, frames, lambda reply: reply.topics[:1])
    assert sum(bool(topic.partitions) for topic in replay.first_response.topics) >= count
    with replay.connected() as sockets, Meter(cluster) as meter:
        requests = replay.run(sockets, bench.scaled(SECONDS))
    return meter.rate(requests, "request")
