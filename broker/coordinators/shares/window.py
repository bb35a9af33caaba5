"""The records of one partition that one share group has in flight. Time is an argument."""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import Protocol, TypeVar

from ....protocol.errors import ErrorCode, KafkaError
from .ranges import (
    ACCEPTED,
    ACQUIRED,
    ARCHIVING,
    AVAILABLE,
    FRESH,
    GIVEN_UP,
    DeliveryStatus,
    Span,
    pieces,
    repaint,
    skip_done,
)

T = TypeVar("T")


class Verdict(IntEnum):
    """The types of acknowledgement."""

    GAP = 0
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4


#: The first offset, the one after the last, and a `Verdict`.
Acknowledgement = tuple[int, int, int]


class Rules(Protocol):
    """The settings of the group."""

    share_record_lock_duration_ms: int
    share_delivery_count_limit: int
    share_partition_max_record_locks: int

    @property
    def share_renew_acknowledge_enable(self) -> bool: ...

    @property
    def errors_deadletterqueue_topic_name(self) -> str: ...


class Window:
    """All records below `start` are done, and all from `end` on have never been delivered."""

    def __init__(self, start: int, spans: Sequence[Span] = ()) -> None:
        self.start = start
        self.spans = list(spans)

    @property
    def end(self) -> int:
        return self.spans[-1][1] if self.spans else self.start

    def next_deadline(self) -> int | None:
        """When the first lock runs out."""
        locks = (status.deadline for _, _, status in self.spans if status.state == ACQUIRED)
        return min(locks, default=None)

    def durable_spans(self) -> list[Span]:
        """What a new leader should start from. As in Kafka, a delivery counts once it has ended."""
        return repaint((), self.start, self.spans, lambda _, status: _before_delivery(status))

    # Handing out

    def next_run(self, most: int, rules: Rules) -> tuple[int, int, bool] | None:
        """A range with up to `most` records to hand out, and whether it must not be widened."""
        first = stop = -1
        bound = max(self.end, self.start + rules.share_partition_max_record_locks)
        for begin, end, status in pieces(self.spans, self.start, bound):
            if status.state != AVAILABLE:
                continue
            if _is_suspect(status, rules):
                if first >= 0:
                    break
                return begin, begin + min(most, _suspects_at_once(end - begin, status, rules)), True
            first = begin if first < 0 else first
            stop = min(end, begin + most)
            most -= stop - begin
            if not most:
                break
        return None if first < 0 else (first, stop, False)

    def acquire(self, member: str, first: int, stop: int, now: int, rules: Rules) -> list[Span]:
        """Lock the available records of a range, which may have been widened to whole batches."""
        deadline = now + rules.share_record_lock_duration_ms
        taken: list[Span] = []
        for begin, end, status in pieces(self.spans, max(first, self.start), stop):
            if status.state == AVAILABLE:
                if taken and _is_suspect(status, rules):
                    break
                taken.append(
                    (begin, end, DeliveryStatus(ACQUIRED, status.deliveries + 1, member, deadline))
                )
        self._repaint(taken, lambda _, status: status)
        return taken

    def take_back(self, taken: Sequence[Span]) -> None:
        """Undo an `acquire` that the member will not hear of."""
        self._repaint(taken, lambda old, lock: _before_delivery(old) if old == lock else old)

    # Ending deliveries

    def acknowledge(
        self, member: str, acknowledgements: Sequence[Acknowledgement], now: int, rules: Rules
    ) -> None:
        """All take effect, or none. Offsets below the start are done, and so are let pass."""

        def judge(status: DeliveryStatus, verdict: int) -> DeliveryStatus:
            if status.owner != member:
                raise KafkaError(
                    ErrorCode.INVALID_RECORD_STATE, "The member does not hold the record's lock."
                )
            if verdict == Verdict.ACCEPT:
                return ACCEPTED
            if verdict == Verdict.RELEASE:
                return _released(status, rules)
            if verdict == Verdict.REJECT and rules.errors_deadletterqueue_topic_name:
                return DeliveryStatus(ARCHIVING, status.deliveries, rejected=True)
            if verdict != Verdict.RENEW:
                return GIVEN_UP
            if not rules.share_renew_acknowledge_enable:
                raise KafkaError(
                    ErrorCode.INVALID_RECORD_STATE,
                    "Renewing acquisition locks is not enabled for the group.",
                )
            return status._replace(deadline=now + rules.share_record_lock_duration_ms)

        if self.spans and acknowledgements[-1][1] > self.end:
            raise KafkaError(ErrorCode.INVALID_REQUEST, "An offset is past the acquired records.")
        self._repaint(acknowledgements, judge)

    def release(self, is_lost: Callable[[DeliveryStatus], bool], rules: Rules) -> bool:
        """End the locks that are lost to their owners. True if there were any."""
        lost = [span for span in self.spans if span[2].state == ACQUIRED and is_lost(span[2])]
        if lost:
            self._repaint(lost, lambda status, _: _released(status, rules))
        return bool(lost)

    def archive(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Pass over offsets that hold nothing to deliver."""
        strokes = [(first, stop, None) for first, stop in ranges]
        self._repaint(strokes, lambda old, _: GIVEN_UP if old.state == AVAILABLE else old)

    def dead_letters(self) -> list[Span]:
        """What is given up, but not done until it is in the dead-letter topic."""
        return [span for span in self.spans if span[2].state == ARCHIVING]

    def bury(self, sent: Iterable[Span], below: int) -> None:
        strokes = [(first, min(stop, below), None) for first, stop, _ in sent if first < below]
        self._repaint(strokes, lambda old, _: GIVEN_UP)

    def advance(self, start: int) -> None:
        """Forget the records below an offset, since the log has."""
        self.start = start
        self.archive(())

    def _repaint(
        self,
        strokes: Iterable[tuple[int, int, T]],
        paint: Callable[[DeliveryStatus, T], DeliveryStatus],
    ) -> None:
        self.spans = repaint(self.spans, self.start, strokes, paint)
        self.start = skip_done(self.spans, self.start)


def _released(status: DeliveryStatus, rules: Rules) -> DeliveryStatus:
    if status.deliveries >= rules.share_delivery_count_limit:
        if rules.errors_deadletterqueue_topic_name:
            return DeliveryStatus(ARCHIVING, status.deliveries)
        return GIVEN_UP
    return DeliveryStatus(AVAILABLE, status.deliveries)


def _before_delivery(status: DeliveryStatus) -> DeliveryStatus:
    return FRESH._replace(deliveries=status.deliveries - 1) if status.state == ACQUIRED else status


# A record that crashes its consumers would take its neighbours to the limit with it. So from half
# of the limit on, records go out in ever smaller runs, and for their last delivery one by one.


def _first_suspect_count(rules: Rules) -> int:
    return max(2, (rules.share_delivery_count_limit + 1) // 2)


def _is_suspect(status: DeliveryStatus, rules: Rules) -> bool:
    return status.deliveries >= 2 and status.deliveries >= _first_suspect_count(rules)


def _suspects_at_once(length: int, status: DeliveryStatus, rules: Rules) -> int:
    if status.deliveries + 1 >= rules.share_delivery_count_limit:
        return 1
    return max(1, length >> (status.deliveries - _first_suspect_count(rules) + 1))
