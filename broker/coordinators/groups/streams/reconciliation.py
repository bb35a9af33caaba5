"""How a member moves towards its tasks: as a consumer does, but a copy changes its role in place.

So a task's state is followed without a break, and its store stays open.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ..consumer.reconciliation import Holding, MemberState, reconcile, still_has
from ..partitions import IdPartition, Partitions
from .tasks import ACTIVE, STANDBY, copy_of, role_of, task_of


def reconcile_tasks(
    held: Holding,
    target: Partitions,
    target_epoch: int,
    is_taken: Callable[[IdPartition], bool],
    reported: Partitions | None,
) -> Holding:
    """The next step, or `held` itself. `reported` is what the member says it has, if it says."""
    if held.has_reached(target_epoch) or still_has(held.revoking, reported):
        return held
    taken = set(filter(is_taken, target))
    # An active copy turns standby at once. A standby copy stays until it can turn active.
    demoted = _as_standbys(held.assigned) & (target - taken)
    awaiting_promotion = _as_standbys(target) & held.assigned.keys()
    start = Holding(
        # As on Kafka, a member that has let go moves on an epoch even if it must let go of more.
        held.epoch + bool(held.revoking),
        progress=MemberState.WAITING,
        assigned={**dict.fromkeys(demoted, target_epoch), **held.assigned},
    )
    step = reconcile(start, target | awaiting_promotion, target_epoch, taken, reported)
    promoted = _as_standbys(step.assigned)
    assigned = {copy: since for copy, since in step.assigned.items() if copy not in promoted}
    step = replace(step, previous_epoch=held.epoch, assigned=assigned)
    return held if step == held else step


def _as_standbys(copies: Iterable[IdPartition]) -> set[IdPartition]:
    """A standby copy for each active one."""
    return {copy_of(task_of(copy), STANDBY) for copy in copies if role_of(copy) == ACTIVE}
