"""Share consumption of 100 B records in 16 KB batches, accepted with the next fetch.

Kafka's share consumer performance tool, and members that leave the records unread.
Options: members, most (records asked for in a fetch).
"""

import contextlib
import functools
import itertools

from harness.members.shares import ShareMember, configure_group
from harness.names import unique
from harness.requests import Topic
from harness.wire import Wire
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.share_fetch import SHARE_FETCH
from support.share_requests import ACCEPT, FROM_THE_START, answer_in

from ..bench import scratch_topic
from ..measures import Meter
from ..replay import Load, producing
from .perf_tools import run_tool

BATCH = Load(records=145)
TOOL_BATCHES = 7000
REPLAYED_FETCHES = 1000
VERSION = SHARE_FETCH.versions[-1]


def run(bench):
    bench.compare("Kafka's perf tool, share consuming", functools.partial(consume, bench))
    for members, most in itertools.product(bench.option("members", 1), bench.option("most", 500)):
        label = f"Replayed share fetches, members {members}, records {most}"
        bench.compare(label, functools.partial(replay, bench, members, most))


@contextlib.contextmanager
def backlog(cluster, batches):
    """A filled topic, and a new group that starts at its first record."""
    group = unique("group")
    with scratch_topic(cluster) as name, Wire(cluster.node()) as wire:
        writer = producing(cluster, name, BATCH, BATCH.batch())
        with writer.connected() as sockets:
            writer.run(sockets, 600, batches - 1)
        configure_group(wire, group, FROM_THE_START)
        yield Topic.find(wire, name), group


def consume(bench, cluster):
    batches = bench.scaled(TOOL_BATCHES)
    records = batches * BATCH.records
    with backlog(cluster, batches) as (topic, group):
        # The tool times its join too. Kafka assigns a group's first member only 5 s later.
        with Wire(cluster.node()) as wire:
            ShareMember(wire, group, topic).join().leave()
        with Meter(cluster) as meter:
            summary = run_tool(
                "share-consumer-perf-test", cluster, topic.name, records, "--group", group
            )
    fields = summary.split(", ")
    assert int(fields[5]) == records, summary
    return meter.rate(records, "record", int(fields[6]) / 1000)


def replay(bench, count, most, cluster):
    fetches, batches_in_a_fetch = bench.scaled(REPLAYED_FETCHES), -(-most // BATCH.records)
    with contextlib.ExitStack() as stack:
        topic, group = stack.enter_context(backlog(cluster, (fetches + count) * batches_in_a_fetch))
        wires = [stack.enter_context(Wire(cluster.node())) for _ in range(count)]
        members = [ShareMember(wire, group, topic).join() for wire in wires]
        answers = [member.poll(max_records=most) for member in members]
        records = 0
        with Meter(cluster) as meter:
            sent = [ask(*each, most) for each in zip(members, answers, strict=True)]
            for number in range(fetches):
                turn = number % count
                answer = answer_in(wires[turn].receive(SHARE_FETCH, VERSION, sent[turn]))
                assert answer.error_code == answer.acknowledge_error_code == ErrorCode.NONE, answer
                records += sum(e.last_offset - e.first_offset + 1 for e in answer.acquired_records)
                if number + count < fetches:
                    sent[turn] = ask(members[turn], answer, most)
    return meter.rate(records, "record")


def ask(member, last_answer, most):
    """Accepts what the last answer held. It never waits: the next member may hold it up."""
    acks = [(each.first_offset, each.last_offset, ACCEPT) for each in last_answer.acquired_records]
    return member.wire.send(*member.build.fetch(*acks, max_records=most), VERSION)
