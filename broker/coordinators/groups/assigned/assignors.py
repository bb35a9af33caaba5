"""The assignors of KIP-848: which member should have which partition."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from ..partitions import IdPartition, Partitions


class Subscriber(Struct):
    id: str
    instance_id: str | None
    topics: tuple[bytes, ...]  # Sorted ids, all of which exist.
    previous: Partitions


# Takes the members and each topic's number of partitions. Gives partitions by member id.
Assignor = Callable[[Sequence[Subscriber], Mapping[bytes, int]], dict[str, Partitions]]


def _audiences(members: Sequence[Subscriber]) -> Iterator[tuple[list[int], list[bytes]]]:
    """The numbers of some members, and the topics that exactly those subscribe to."""
    # Members with the same subscription share one tuple. Group them by its identity, since hashing
    # a long tuple for each member is slow.
    alike: dict[int, list[int]] = {}
    for number, member in enumerate(members):
        alike.setdefault(id(member.topics), []).append(number)
    if len(alike) == 1 and members[0].topics:  # As in most groups.
        yield list(range(len(members))), list(members[0].topics)
        return
    wanted_by: dict[bytes, list[int]] = {}
    for kind, numbers in alike.items():
        for topic in members[numbers[0]].topics:
            wanted_by.setdefault(topic, []).append(kind)
    audiences: dict[tuple[int, ...], list[bytes]] = {}
    for topic, kinds in wanted_by.items():
        audiences.setdefault(tuple(kinds), []).append(topic)
    for key, topics in audiences.items():
        yield sorted(number for kind in key for number in alike[kind]), topics


def assign_ranges(
    members: Sequence[Subscriber], sizes: Mapping[bytes, int]
) -> dict[str, Partitions]:
    """Consecutive partitions of each topic, so that topics of one size can be joined.

    Static members go first, by instance id: a restart under a new member id then moves nothing.
    """
    members = sorted(members, key=lambda m: (m.instance_id is None, m.instance_id or m.id))
    shares: list[list[IdPartition]] = [[] for _ in members]
    for numbers, topics in _audiences(members):
        for topic in topics:
            each, extra = divmod(sizes[topic], len(numbers))
            start = 0
            for place, number in enumerate(numbers[: sizes[topic]]):
                end = start + each + (place < extra)
                shares[number].extend((topic, index) for index in range(start, end))
                start = end
    return {member.id: frozenset(share) for member, share in zip(members, shares, strict=True)}


class _Pool:
    """The partitions of topics that have the same subscribers, and who holds which."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.held: dict[int, list[IdPartition]] = {number: [] for number in numbers}
        self.free: list[IdPartition] = []

    def shed(self, loads: list[int]) -> None:
        """Free what members hold above an even share. Only right if there is no other pool."""
        most = -(-(sum(loads) + len(self.free)) // len(self.held))
        for number, held in self.held.items():
            self.free += reversed(held[most:])
            del held[most:]
            loads[number] = len(held)

    def deal(self, loads: list[int]) -> None:
        """Give each free partition to the subscriber that has the fewest of all topics."""
        lightest = [(loads[number], number) for number in self.held]
        heapq.heapify(lightest)
        for partition in self.free:
            number = lightest[0][1]
            self.held[number].append(partition)
            loads[number] += 1
            heapq.heapreplace(lightest, (loads[number], number))

    def level(self, loads: list[int]) -> bool:
        """Move partitions from the heaviest to the lightest while that helps. True if any did."""
        lightest = [(loads[number], number) for number in self.held]
        heaviest = [(-loads[number], number) for number, held in self.held.items() if held]
        heapq.heapify(lightest)
        heapq.heapify(heaviest)
        moved = False
        # Each member only gives or only takes, so an entry that has gone stale in the other heap
        # can do no more than end this pass early.
        while heaviest and loads[giver := heaviest[0][1]] > loads[taker := lightest[0][1]] + 1:
            self.held[taker].append(self.held[giver].pop())
            loads[giver] -= 1
            loads[taker] += 1
            heapq.heapreplace(lightest, (loads[taker], taker))
            heapq.heappop(heaviest)
            if self.held[giver]:
                heapq.heappush(heaviest, (-loads[giver], giver))
            moved = True
        return moved


def assign_uniformly(
    members: Sequence[Subscriber], sizes: Mapping[bytes, int]
) -> dict[str, Partitions]:
    """Even shares, moving as few partitions as that allows.

    No partition is left with a member while another subscriber of its topic has two fewer.
    """
    members = sorted(members, key=lambda member: member.id)
    pools: list[_Pool] = []
    owners = {partition: n for n, member in enumerate(members) for partition in member.previous}
    loads = [0] * len(members)
    for numbers, topics in _audiences(members):
        pools.append(pool := _Pool(numbers))
        for partition in [(topic, index) for topic in topics for index in range(sizes[topic])]:
            owner = owners.get(partition, -1)
            if owner in pool.held:
                pool.held[owner].append(partition)
                loads[owner] += 1
            else:
                pool.free.append(partition)
    if len(pools) == 1:  # `level` would do it too, but slowly.
        pools[0].shed(loads)
    # Those with the least choice go first.
    ordered = sorted(pools, key=lambda pool: len(pool.held))
    for pool in ordered:
        pool.deal(loads)
    moved = True
    while moved:
        moved = sum(pool.level(loads) for pool in ordered) > 0
    shares: list[list[IdPartition]] = [[] for _ in members]
    for pool in ordered:
        for number, held in pool.held.items():
            shares[number] += held
    return {member.id: frozenset(share) for member, share in zip(members, shares, strict=True)}


ASSIGNORS: dict[str, Assignor] = {"uniform": assign_uniformly, "range": assign_ranges}
