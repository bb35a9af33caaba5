"""Which brokers get the replicas of new partitions."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from random import Random

from ...protocol.errors import ErrorCode, KafkaError
from ..metadata.image import Broker, Image

Replicas = tuple[int, ...]


def place(image: Image, count: int, factor: int, random: Random) -> list[Replicas]:
    """Leaders go round the live brokers, and each partition spans as many racks as it can.

    Fenced brokers get replicas only when the live ones are too few.
    """
    live = _alternate_racks(image.live_brokers())
    fenced = [broker for _, broker in sorted(image.brokers.items()) if broker.fenced]
    if not live or factor > len(image.brokers):
        reason = (
            f"The target replication factor of {factor} cannot be reached because only "
            f"{len(image.brokers)} broker(s) are registered."
            if live
            else "All brokers are currently fenced."
        )
        raise KafkaError(
            ErrorCode.INVALID_REPLICATION_FACTOR,
            f"Unable to replicate the partition {factor} time(s): {reason}",
        )
    start, shift = random.randrange(len(live)), random.randrange(len(live))

    def replicas(number: int) -> Replicas:
        first = (start + number) % len(live)
        others = live[first + 1 :] + live[:first]
        # Other followers each round, so that a dead broker's load falls on all the rest.
        turn = (shift + number // len(live)) % (len(others) or 1)
        chosen = spread_over_racks([live[first]], others[turn:] + others[:turn], factor)
        return tuple(broker.id for broker in spread_over_racks(chosen, fenced, factor))

    period = [replicas(number) for number in range(min(count, len(live) * max(1, len(live) - 1)))]
    return [period[number % len(period)] for number in range(count)]


def spread_over_racks(chosen: list[Broker], candidates: list[Broker], factor: int) -> list[Broker]:
    """Add candidates until there are `factor`: the earliest from a rack that has the fewest."""
    chosen, candidates = list(chosen), list(candidates)
    while candidates and len(chosen) < factor:
        racks = [broker.rack for broker in chosen]
        chosen.append(min(candidates, key=lambda broker: racks.count(broker.rack)))
        candidates.remove(chosen[-1])
    return chosen


def check_replicas(image: Image, replicas: Sequence[int], factor: int | None = None) -> Replicas:
    """Check replicas that a user chose."""
    problem = None
    if not replicas:
        problem = "an empty replica list."
    elif unknown := [node for node in replicas if node not in image.brokers]:
        problem = f"broker {min(unknown)}, but no such broker is registered."
    elif len(set(replicas)) < len(replicas):
        problem = f"the broker {max(set(replicas), key=replicas.count)} more than once."
    elif factor not in (None, len(replicas)):
        problem = (
            f"a partition with {len(replicas)} replica(s), but this is not consistent with "
            f"previous partitions, which have {factor} replica(s)."
        )
    if problem:
        raise KafkaError(
            ErrorCode.INVALID_REPLICA_ASSIGNMENT,
            f"The manual partition assignment includes {problem}",
        )
    return tuple(replicas)


def _alternate_racks(brokers: Iterable[Broker]) -> list[Broker]:
    racks: dict[str | None, list[Broker]] = {}
    for broker in brokers:
        racks.setdefault(broker.rack, []).append(broker)
    return [broker for row in zip_longest(*racks.values()) for broker in row if broker]
