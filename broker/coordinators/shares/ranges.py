"""The delivery status of records, kept as ranges of offsets.

A list of spans is sorted, and no two of them overlap, or touch and have the same status. An offset
that no span covers is `FRESH`.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple, TypeVar

# Kafka's numbers for the states of a record.
AVAILABLE, ACQUIRED, ACKNOWLEDGED, ARCHIVING, ARCHIVED = range(5)

_STOP = itemgetter(1)

T = TypeVar("T")


class DeliveryStatus(NamedTuple):
    state: int
    deliveries: int = 0  # Not kept once the record is done, so that such spans join.
    owner: str = ""
    deadline: int = 0
    rejected: bool = False  # While it waits to be written to the dead-letter topic.

    @property
    def is_done(self) -> bool:
        return self.state in (ACKNOWLEDGED, ARCHIVED)


FRESH = DeliveryStatus(AVAILABLE)
ACCEPTED = DeliveryStatus(ACKNOWLEDGED)
GIVEN_UP = DeliveryStatus(ARCHIVED)

#: The first offset, the one after the last, and their status.
Span = tuple[int, int, DeliveryStatus]


def pieces(spans: Sequence[Span], first: int, stop: int) -> Iterator[Span]:
    """Spans that cover exactly the offsets from `first` up to `stop`, fresh ones included."""
    for number in range(bisect_right(spans, first, key=_STOP), len(spans)):
        begin, end, status = spans[number]
        if begin >= stop or first >= stop:
            break
        if first < begin:
            yield first, begin, FRESH
            first = begin
        yield first, min(end, stop), status
        first = end
    if first < stop:
        yield first, stop, FRESH


def repaint(
    spans: Sequence[Span],
    start: int,
    strokes: Iterable[tuple[int, int, T]],
    paint: Callable[[DeliveryStatus, T], DeliveryStatus],
) -> list[Span]:
    """The spans from `start` on, with `paint` applied under each stroke.

    Strokes are sorted ranges that do not overlap, each with an argument for `paint`.
    """
    result: list[Span] = []
    for first, stop, argument in strokes:
        if stop <= start:
            continue
        if first > start:
            _extend(result, pieces(spans, start, first))
            start = first
        _extend(result, [(a, b, paint(old, argument)) for a, b, old in pieces(spans, start, stop)])
        start = stop
    if spans and spans[-1][1] > start:
        _extend(result, pieces(spans, start, spans[-1][1]))
    return result


def _extend(spans: list[Span], more: Iterable[Span]) -> None:
    for span in more:
        first, stop, status = span
        if spans and spans[-1][1] == first and spans[-1][2] == status:
            spans[-1] = spans[-1][0], stop, status
        elif status != FRESH:
            spans.append(span)


def skip_done(spans: list[Span], start: int) -> int:
    """Remove the done spans at `start`, and return the first offset that is not done."""
    count = 0
    for first, stop, status in spans:
        if first > start or not status.is_done:
            break
        start = stop
        count += 1
    del spans[:count]
    return start


def count_done(spans: Iterable[Span]) -> int:
    return sum(stop - first for first, stop, status in spans if status.is_done)
