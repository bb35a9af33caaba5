"""The ranges of a window, against a model that keeps one status for each record."""

from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.coordinators.shares.ranges import (
    ACCEPTED,
    ACQUIRED,
    AVAILABLE,
    FRESH,
    GIVEN_UP,
    DeliveryStatus,
    pieces,
    repaint,
)
from klamm.broker.coordinators.shares.window import Verdict, Window
from klamm.protocol.errors import ErrorCode, KafkaError

LOCK_MS = 10
quickly = settings(max_examples=60, derandomize=True, deadline=None)


def rules(limit=5, locks=20):
    return SimpleNamespace(
        share_record_lock_duration_ms=LOCK_MS,
        share_delivery_count_limit=limit,
        errors_deadletterqueue_topic_name="",
        share_partition_max_record_locks=locks,
        share_renew_acknowledge_enable=True,
    )


def by_offset(spans):
    return {offset: status for first, stop, status in spans for offset in range(first, stop)}


def check_form(spans):
    assert all(first < stop and status != FRESH for first, stop, status in spans)
    for (_, stop, status), (first, _, following) in pairwise(spans):
        assert stop < first or (stop == first and status != following)


@st.composite
def strokes(draw):
    edges = sorted(draw(st.sets(st.integers(0, 30), max_size=10)))
    return [(a, b, draw(st.integers(0, 2))) for a, b in pairwise(edges) if draw(st.booleans())]


@quickly
@given(st.lists(st.tuples(st.integers(0, 8), strokes()), max_size=4))
def test_painting_ranges_is_painting_each_offset(layers):
    def paint(old, step):
        return DeliveryStatus(AVAILABLE, (old.deliveries + step) % 3)

    spans, model = [], {}
    for start, layer in layers:
        spans = repaint(spans, start, layer, paint)
        model |= {at: paint(model.get(at, FRESH), step) for at, step in by_offset(layer).items()}
        model = {at: status for at, status in model.items() if at >= start and status != FRESH}
        check_form(spans)
        assert by_offset(spans) == model
        assert by_offset(pieces(spans, 5, 20)) == {at: model.get(at, FRESH) for at in range(5, 20)}


class Model:
    """Takes each step on a window and on one status for each record."""

    def __init__(self, random):
        self.random, self.rules = random, rules(random.randint(2, 6))
        self.window, self.records, self.now = Window(0), {}, 0

    def status(self, offset):
        return self.records.get(offset, FRESH)

    def released(self, status):
        at_limit = status.deliveries >= self.rules.share_delivery_count_limit
        return GIVEN_UP if at_limit else DeliveryStatus(AVAILABLE, status.deliveries)

    def acquire(self):
        member, most, window = self.random.choice("ab"), self.random.randint(1, 9), self.window
        in_reach = range(window.start, window.start + self.rules.share_partition_max_record_locks)
        available = [each for each in in_reach if self.status(each).state == AVAILABLE]
        run = window.next_run(most, self.rules)
        assert bool(run) == bool(available)
        if run:
            taken = window.acquire(member, run[0], run[1], self.now, self.rules)
            locks = by_offset(taken)
            assert locks and list(locks) == available[:most][: len(locks)]
            if self.random.random() < 0.1:
                window.take_back(taken)
                return
            for offset in locks:
                deliveries = self.status(offset).deliveries + 1
                self.records[offset] = DeliveryStatus(
                    ACQUIRED, deliveries, member, self.now + LOCK_MS
                )

    def acknowledge(self):
        member = self.random.choice("ab")
        own = [offset for offset, status in self.records.items() if status.owner == member]
        verdicts = {each: self.random.choice((*Verdict, 2, 2)) for each in own if self.flip()}
        if is_wrong := self.random.random() < 0.2:
            others = (at for at in range(self.window.start, 10**6) if at not in own)
            verdicts[next(others)] = Verdict.ACCEPT
        acks = [(offset, offset + 1, verdicts[offset]) for offset in sorted(verdicts)]
        if is_wrong:
            with pytest.raises(KafkaError):
                self.window.acknowledge(member, acks, self.now, self.rules)
        elif acks:
            self.window.acknowledge(member, acks, self.now, self.rules)
            for offset, verdict in verdicts.items():
                status = self.records[offset]
                self.records[offset] = {
                    Verdict.ACCEPT: ACCEPTED,
                    Verdict.RELEASE: self.released(status),
                    Verdict.RENEW: status._replace(deadline=self.now + LOCK_MS),
                }.get(verdict, GIVEN_UP)

    def flip(self):
        return self.random.random() < 0.7

    def wait(self):
        self.now += self.random.randint(1, LOCK_MS)
        self.window.release(lambda lock: lock.deadline <= self.now, self.rules)
        for offset, status in self.records.items():
            if status.state == ACQUIRED and status.deadline <= self.now:
                self.records[offset] = self.released(status)

    def fail_over(self):
        self.window = Window(self.window.start, self.window.durable_spans())
        for offset, status in self.records.items():
            if status.state == ACQUIRED:
                self.records[offset] = DeliveryStatus(AVAILABLE, status.deliveries - 1)

    def check(self):
        start = next(offset for offset in range(10**6) if not self.status(offset).is_done)
        kept = {at: each for at, each in self.records.items() if at >= start and each != FRESH}
        check_form(self.window.spans)
        assert (self.window.start, by_offset(self.window.spans)) == (start, kept)
        deadlines = [each.deadline for each in kept.values() if each.state == ACQUIRED]
        assert self.window.next_deadline() == min(deadlines, default=None)


@quickly
@given(st.randoms(use_true_random=True))
def test_a_window_agrees_with_one_status_for_each_record(random):
    model = Model(random)
    steps = (model.acquire, model.acknowledge, model.wait, model.fail_over)
    for step in random.choices(steps, (8, 6, 3, 1), k=80):
        step()
        model.check()


def test_the_size_of_a_window_does_not_depend_on_the_number_of_records():
    window, many = Window(0), rules(locks=2**40)
    window.acquire("a", *window.next_run(2**40, many)[:2], 0, many)
    window.acknowledge("a", [(1, 2**39, Verdict.ACCEPT)], 0, many)
    assert len(window.spans) == 3
    window.acknowledge("a", [(0, 1, Verdict.REJECT), (2**39, 2**40, Verdict.ACCEPT)], 0, many)
    assert (window.start, window.spans) == (2**40, [])


def test_a_record_that_crashes_its_consumers_is_the_only_one_given_up():
    window, usual, accepted = Window(0), rules(locks=100), set()
    while window.start < 100:
        first, stop, _ = window.next_run(100, usual)
        locks = by_offset(window.acquire("a", first, min(stop, 100), 0, usual))
        if 37 in locks:
            window.release(lambda lock: True, usual)
        else:
            window.acknowledge("a", [(at, at + 1, Verdict.ACCEPT) for at in locks], 0, usual)
            accepted.update(locks)
    assert accepted == set(range(100)) - {37}


def test_locks_below_the_start_of_the_log_are_forgotten():
    window = Window(0)
    window.acquire("a", 0, 10, 0, rules())
    window.advance(6)
    window.acknowledge("a", [(0, 8, Verdict.RELEASE)], 0, rules())
    assert window.next_run(2, rules()) == (6, 8, False)
    with pytest.raises(KafkaError) as refusal:
        window.acknowledge("a", [(8, 11, Verdict.ACCEPT)], 0, rules())
    assert refusal.value.code == ErrorCode.INVALID_REQUEST
