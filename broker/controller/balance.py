"""A plan that evens out replicas and preferred leaders over a set of brokers, with few moves."""

from collections import Counter
from collections.abc import Iterable, Mapping

from .placement import Replicas

Key = tuple[str, int]  # a topic and a partition's index

# How many partitions to move at a time, which bounds the copying.
MOVES_AT_ONCE = 20


class TooFewBrokers(Exception):
    pass


def plan_moves(
    assignments: Mapping[Key, Replicas], racks: Mapping[int, str | None]
) -> dict[Key, Replicas]:
    """New replicas for the partitions that should change. `racks` names the brokers to use.

    Every other broker is drained. No partition ends up on fewer racks than before.
    """
    plan = _Plan(assignments, racks)
    plan.drain()
    # Topic by topic first: a broker with its share of replicas may still have none of a busy topic.
    by_topic: dict[str, list[Key]] = {}
    for key in assignments:
        by_topic.setdefault(key[0], []).append(key)
    for even_out in (plan.even_replicas, plan.even_leaders):
        # A move narrows a topic's gap, or else the cluster's and widens no topic's. So this ends.
        while sum(even_out(keys) for keys in (*by_topic.values(), list(assignments))):
            pass
    return {key: tuple(new) for key, new in plan.replicas.items() if tuple(new) != assignments[key]}


class _Plan:
    def __init__(
        self, assignments: Mapping[Key, Replicas], racks: Mapping[int, str | None]
    ) -> None:
        self.replicas = {key: list(replicas) for key, replicas in assignments.items()}
        self._racks = racks
        self._load = self._count(self.replicas)

    def drain(self) -> None:
        for (topic, index), replicas in self.replicas.items():
            for node in [node for node in replicas if node not in self._racks]:
                spare = [other for other in self._racks if other not in replicas]
                if not spare:
                    raise TooFewBrokers(
                        f"{topic}-{index} has {len(replicas)} replicas, "
                        f"but only {len(self._racks)} broker(s) would remain."
                    )
                rest = self._racks_beside(replicas, node)
                best = min(spare, key=lambda n: (rest.count(self._racks[n]), self._load[n]))
                self._move(replicas, node, best)

    def even_replicas(self, keys: list[Key]) -> int:
        """One pass over `keys`. Returns how many it changed."""
        held = self._count(keys)
        topics: dict[str, Counter[int]] = {}
        for key in keys:
            topics.setdefault(key[0], Counter()).update(self.replicas[key])
        changed = 0
        for key in keys:
            replicas, in_topic = self.replicas[key], topics[key[0]]
            moves = [
                (held[new] - held[old], self._load[new] - self._load[old], old, new)
                for old in replicas
                for new in self._racks
                if held[old] - held[new] > 1
                and in_topic[old] > in_topic[new]
                and new not in replicas
                and self._keeps_racks(replicas, old, new)
            ]
            if moves:
                *_, old, new = min(moves)
                self._move(replicas, old, new)
                for counts in (held, in_topic):
                    counts.update({old: -1, new: 1})
                changed += 1
        return changed

    def even_leaders(self, keys: list[Key]) -> int:
        """Likewise. It only reorders replicas, which copies nothing."""
        led = Counter(self.replicas[key][0] for key in keys)
        topics: dict[str, Counter[int]] = {}
        for key in keys:
            topics.setdefault(key[0], Counter())[self.replicas[key][0]] += 1
        changed = 0
        for key in keys:
            replicas, in_topic = self.replicas[key], topics[key[0]]
            old = replicas[0]
            lighter = [node for node in replicas if in_topic[node] < in_topic[old]]
            new = min(lighter, key=led.__getitem__, default=old)
            if led[old] - led[new] > 1:
                replicas.remove(new)
                replicas.insert(0, new)
                for counts in (led, in_topic):
                    counts.update({old: -1, new: 1})
                changed += 1
        return changed

    def _count(self, keys: Iterable[Key]) -> Counter[int]:
        return Counter(node for key in keys for node in self.replicas[key])

    def _racks_beside(self, replicas: list[int], node: int) -> list[str | None]:
        return [self._racks[other] for other in replicas if other != node and other in self._racks]

    def _keeps_racks(self, replicas: list[int], old: int, new: int) -> bool:
        rest = self._racks_beside(replicas, old)
        return rest.count(self._racks[new]) <= rest.count(self._racks[old])

    def _move(self, replicas: list[int], old: int, new: int) -> None:
        replicas[replicas.index(old)] = new
        self._load.update({old: -1, new: 1})
