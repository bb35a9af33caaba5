"""What one operation costs Klamm in a cluster of one size, and in one ten times as large.

The goals: at most twice the cost, and for joining a group 15 times for ten times the members.
Option: only (some of metadata, groups, offsets, memory, fetches).
"""

import contextlib
from functools import partial

from harness.brokers import KLAMM
from harness.names import unique
from harness.requests import Topic, batch
from harness.wire import Wire
from klamm.broker.config.keys.security import STANDARD_AUTHORIZER
from klamm.protocol.acl import PatternType
from klamm.protocol.messages.create_acls import CREATE_ACLS, CreateAclsRequest

from .. import crowds
from ..bench import new_cluster
from ..crowds import Group, add_topics, wait_until_idle
from ..measures import cpu_seconds, less, resident_mb
from ..report import NO_SYNC
from .acls import allow

RUNS = 3
REPEATS = 600  # Enough that one round of periodic maintenance does not decide a figure.
GUARDED = {"authorizer.class.name": STANDARD_AUTHORIZER, "allow.everyone.if.no.acl.found": True}
SETTING = {"retention.ms": "86400000"}


class Broker:
    """One of the two. `scale` is 1 or 10."""

    def __init__(self, cluster, wire, bench, scale):
        self.cluster, self.wire = cluster, wire
        self.size = lambda small: max(1, bench.scaled(small)) * scale

    def cpu_ms(self, work, *arguments):
        wait_until_idle(self.cluster)
        before = cpu_seconds(self.cluster)
        work(*arguments)
        wait_until_idle(self.cluster)
        return (cpu_seconds(self.cluster) - before) * 1000

    def cpu_ms_each(self, work, items):
        return self.cpu_ms(lambda: [work(item) for item in items]) / len(items)


@contextlib.contextmanager
def small_and_large(bench, settings=None):
    with contextlib.ExitStack() as stack:
        brokers = []
        for scale in 1, 10:
            cluster = new_cluster(KLAMM, NO_SYNC, settings=crowds.ROOMY | (settings or {}))
            wire = stack.enter_context(Wire(stack.enter_context(cluster).node()))
            brokers.append(Broker(cluster, wire, bench, scale))
        yield brokers


def compare(bench, label, brokers, measure, unit="ms of broker CPU", runs=RUNS):
    """`label` has a place for each small size, and `measure` takes a broker."""

    def trial():
        small, large = map(measure, brokers)
        return {
            less(unit): small,
            less(f"{unit} at ten times the size"): large,
            less("times as much"): large / small,
        }

    bench.alone(label, trial, min(runs, bench.runs))


def names(count, prefix="topic"):
    return [unique(prefix) for _ in range(count)]


def add_acls(wire, count):
    acls = [allow(name, name, PatternType.LITERAL) for name in names(count, "user")]
    results = wire.call(CREATE_ACLS, CreateAclsRequest(creations=acls)).results
    assert not any(each.error_code for each in results)


def deleting_topics(broker):
    add_topics(broker.wire, doomed := names(REPEATS))

    def delete(name):
        assert not Topic(broker.wire, name).delete()

    return broker.cpu_ms_each(delete, doomed)


def metadata(bench):
    def creating(configs, broker):
        def create(name):
            add_topics(broker.wire, [name], **configs)

        return broker.cpu_ms_each(create, names(REPEATS, "a_topic"))

    def creating_acls(broker):
        return broker.cpu_ms_each(partial(add_acls, broker.wire), [1] * REPEATS)

    with small_and_large(bench, GUARDED) as brokers:
        for broker in brokers:
            add_topics(broker.wire, names(broker.size(5000)), **SETTING)
            for _ in range(broker.size(50)):
                add_acls(broker.wire, 100)
        among = f"among {brokers[0].size(5000):,}"
        compare(bench, f"Create one topic {among}", brokers, partial(creating, {}))
        label = f"Create one topic with a setting {among}"
        compare(bench, label, brokers, partial(creating, SETTING))
        compare(bench, f"Delete one topic {among}", brokers, deleting_topics)
        compare(bench, f"Create one ACL {among}", brokers, creating_acls)


def groups(bench):
    def joining(members, partitions, subscription, broker):
        def join():
            group.join(broker.size(members))
            group.settle(broker.size(partitions))

        group = Group(broker.wire, **subscription)
        cost = broker.cpu_ms(join)
        group.leave()
        return cost

    with small_and_large(bench) as brokers:
        for broker in brokers:
            add_topics(broker.wire, ["wide"], broker.size(200))
            add_topics(broker.wire, names(broker.size(500), "matched"))
            crowds.start_coordinator(broker.wire)
        size = brokers[0].size
        label = f"{size(200):,} members join a consumer group and settle, a partition for each"
        by_name = partial(joining, 200, 200, {"subscribed_topic_names": ["wide"]})
        compare(bench, label, brokers, by_name)
        label = f"{size(20):,} members with a pattern join and settle, on {size(500):,} topics"
        by_pattern = partial(joining, 20, 500, {"subscribed_topic_regex": "matched.*"})
        compare(bench, label, brokers, by_pattern)


def offsets(bench):
    with small_and_large(bench) as brokers:
        for broker in brokers:
            add_topics(broker.wire, ["read"], 100)
            crowds.commit_offsets(broker.wire, "read", 100, broker.size(660))
        label = f"Delete an empty topic beside {brokers[0].size(660) * 100:,} committed offsets"
        compare(bench, label, brokers, deleting_topics)


def memory(bench):
    def growth(broker):
        def add_groups(count):
            for name in names(count):  # So that each group sees another table of topics.
                add_topics(broker.wire, [name])
                Group(broker.wire, subscribed_topic_names=[name]).join(1)

        add_topics(broker.wire, names(broker.size(2000)))
        crowds.start_coordinator(broker.wire)
        add_groups(300)  # These use up the memory that was free.
        before = resident_mb(broker.cluster)
        add_groups(300)
        return resident_mb(broker.cluster) - before

    with small_and_large(bench) as brokers:
        label = f"300 more groups and their topics, among {brokers[0].size(2000):,} topics"
        compare(bench, label, brokers, growth, "MB", runs=1)


def fetches(bench):
    def writing(in_sessions, broker):
        topic = Topic.create(broker.wire)
        topic.append(data := batch(b"small"))
        with crowds.waiting_fetches(
            broker.cluster, topic, broker.size(500), in_sessions=in_sessions
        ):
            return broker.cpu_ms_each(topic.append, [data] * 1000)

    crowds.allow_many_connections()
    with small_and_large(bench) as brokers:
        label = f"One small write, with {brokers[0].size(500):,} fetches waiting for 1 MB"
        compare(bench, label, brokers, partial(writing, False))
        compare(bench, f"{label} in sessions", brokers, partial(writing, True), runs=1)


def run(bench):
    parts = {part.__name__: part for part in (metadata, groups, offsets, memory, fetches)}
    for name in bench.option("only", *parts) if KLAMM in bench.kinds else ():
        parts[name](bench)
