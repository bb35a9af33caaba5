"""Which member should have which task. Shares are even, and tasks stay where their state is."""

import heapq
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from ..partitions import IdPartition, Partitions
from .tasks import ACTIVE, STANDBY, Task, copy_of, role_of, task_of

NAME = "sticky"


class Candidate(Struct):
    id: str
    process_id: str
    previous: Partitions
    #: The tasks of which it says that it has state on disk.
    stored: Collection[Task] = ()


class _Table:
    """The copies that have been dealt so far. A member is known by its place in `members`."""

    def __init__(self, members: Sequence[Candidate]) -> None:
        self.members = members
        self.shares: list[list[IdPartition]] = [[] for _ in members]
        self.processes: dict[Task, set[str]] = {}
        # Ties go to the first thread of each process, then to the second of each, and so on.
        threads: Counter[str] = Counter()
        self._ranks = []
        for member in members:
            self._ranks.append(threads[member.process_id])
            threads[member.process_id] += 1

    def deal(self, tasks: list[Task], role: bytes, *wishes: Mapping[Task, list[int]]) -> None:
        """One copy for each item of `tasks`. Each of `wishes` names members to try first."""
        even, spare = divmod(sum(map(len, self.shares)) + len(tasks), len(self.members))
        spare -= sum(len(share) > even for share in self.shares)
        # By partition, so that a member that must give some up keeps some of each subtopology.
        tasks = sorted(tasks, key=lambda task: task[::-1])
        for wished in wishes:
            left = []
            for task in tasks:
                takers = (each for each in wished.get(task, ()) if self._may_take(each, task))
                taker = min(takers, key=self._weight, default=None)
                if taker is None or len(self.shares[taker]) >= even + (spare > 0):
                    left.append(task)
                    continue
                spare -= len(self.shares[taker]) == even
                self._give(taker, task, role)
            tasks = left
        self._deal_to_lightest(sorted(tasks), role)

    def _deal_to_lightest(self, tasks: list[Task], role: bytes) -> None:
        lightest = sorted(map(self._weight, range(len(self.members))))
        for task in tasks:
            tried = [heapq.heappop(lightest)[-1]]
            while not self._may_take(tried[-1], task):
                tried.append(heapq.heappop(lightest)[-1])
            self._give(tried[-1], task, role)
            for member in tried:
                heapq.heappush(lightest, self._weight(member))

    def _weight(self, member: int) -> tuple[int, int, int]:
        return len(self.shares[member]), self._ranks[member], member

    def _may_take(self, member: int, task: Task) -> bool:
        """The threads of a process share one directory for a task's state."""
        return self.members[member].process_id not in self.processes.get(task, ())

    def _give(self, member: int, task: Task, role: bytes) -> None:
        self.shares[member].append(copy_of(task, role))
        self.processes.setdefault(task, set()).add(self.members[member].process_id)


def assign_tasks(
    members: Sequence[Candidate],
    task_counts: Mapping[str, int],
    stateful: Collection[str],
    standbys: int,
) -> dict[str, Partitions]:
    """Each task of a `stateful` subtopology also gets `standbys` copies, as processes allow."""

    def tasks_of(subtopologies: Collection[str]) -> Iterator[Task]:
        return ((id, i) for id, n in task_counts.items() if id in subtopologies for i in range(n))

    had: dict[bytes, dict[Task, list[int]]] = {ACTIVE: {}, STANDBY: {}}
    stored: dict[Task, list[int]] = {}
    for number, member in enumerate(members):
        for copy in member.previous:
            had[role_of(copy)].setdefault(task_of(copy), []).append(number)
        for task in member.stored:
            stored.setdefault(task, []).append(number)
    table = _Table(members)
    table.deal(list(tasks_of(task_counts)), ACTIVE, had[ACTIVE], had[STANDBY], stored)
    standbys = min(standbys, len({member.process_id for member in members}) - 1)
    table.deal(list(tasks_of(stateful)) * standbys, STANDBY, had[STANDBY], had[ACTIVE], stored)
    return {each.id: frozenset(share) for each, share in zip(members, table.shares, strict=True)}
