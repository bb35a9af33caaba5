"""What a share group gives up goes to its dead-letter topic."""

import pytest
from harness.members.shares import configure_group
from harness.names import unique
from harness.requests import Topic, now
from harness.waiting import wait_until
from klamm.protocol.errors import ErrorCode
from klamm.protocol.records import Record, build_batch, iter_batches, iter_records
from support import share_requests as build
from support.share_requests import ACCEPT, GAP, REJECT, RELEASE, counts_in

NAME, ENABLE = "errors.deadletterqueue.topic.name", "errors.deadletterqueue.group.enable"


def fill(log, count):
    records = [Record(b"key %d" % n, b"value %d" % n, [("own", b"header")]) for n in range(count)]
    log.append(bytes(build_batch(records, now())))


def wait_for_no_lag(wire, group):
    def lags():
        progress = build.progress_in(wire.call(*build.describe_offsets(group)))
        return [lag for _, lag in progress.values()]

    wait_until(lambda: lags() == [0])


@pytest.mark.parametrize("copies", ["true", "false"])
def test_rejected_and_exhausted_records_are_written_there(wire, group, log, member, copies):
    dead = Topic.create(wire, 2, {ENABLE: "true"}, unique("dlq.jobs"))
    settings = {
        "errors.deadletterqueue.copy.record.enable": copies,
        "share.delivery.count.limit": 2,
    }
    configure_group(wire, group, settings | {NAME: dead.name})
    fill(log, 5)
    worker = member()
    worker.poll()
    assert not worker.acknowledge((0, 4, ACCEPT, REJECT, RELEASE, GAP, RELEASE))
    assert counts_in(worker.poll()) == {2: 2, 4: 2}
    assert not worker.acknowledge((2, 2, RELEASE), (4, 4, REJECT))
    wait_until(lambda: dead.end() == 3)
    wait_for_no_lag(wire, group)

    def expected(offset, count, cause):
        facts = {"topic": log.name, "partition": 0, "offset": offset, "group": group}
        facts |= {"delivery.count": count, "message": f"Offset {cause}."}
        copy = (b"key %d" % offset, b"value %d" % offset) if copies == "true" else (None, None)
        return *copy, [(f"__dlq.errors.{name}", str(v).encode()) for name, v in facts.items()]

    found = [
        each for _, batch in iter_batches(dead.fetch(0).records) for each in iter_records(batch)
    ]
    found.sort(key=lambda each: each.headers[2])
    assert [(each.key, each.value, list(each.headers)) for each in found] == [
        expected(1, 1, "rejected by client"),
        expected(2, 2, "delivery count exceeded the threshold"),
        expected(4, 2, "rejected by client"),
    ]


@pytest.mark.parametrize(("prefix", "enabled"), [("dlq.jobs", "false"), ("jobs", "true")])
def test_an_unfit_topic_gets_nothing(broker, wire, group, log, member, prefix, enabled):
    dead = Topic.create(wire, 1, {ENABLE: enabled}, unique(prefix))
    configure_group(wire, group, {NAME: dead.name})
    fill(log, 1)
    worker = member()
    worker.poll()
    assert not worker.acknowledge((0, 0, REJECT))
    if broker.is_klamm and not broker.release:  # Kafka drops the letter.
        fit = Topic.create(wire, 1, {ENABLE: "true"}, unique("dlq.jobs"))
        configure_group(wire, group, {NAME: fit.name})
        wait_until(lambda: fit.end() == 1)
    wait_for_no_lag(wire, group)
    assert dead.end() == 0


def test_an_internal_name_is_refused(wire, group):
    [result] = wire.call(*build.configure(group, {NAME: "__consumer_offsets"})).responses
    assert result.error_code is ErrorCode.INVALID_CONFIG
