"""The rules by which a partition's ISR, eligible replicas and leader change.

The invariant: every member of the ISR and every eligible replica holds all committed records. A
leader commits nothing while its ISR is below the minimum, so whoever leaves the ISR at such a time
stays eligible (KIP-966).

Replaying the log runs these rules, so changing what they give changes the stored format.
"""

from collections.abc import Collection

from msgspec.structs import replace

from .image import NO_LEADER, Image, Partition

_EPOCHS_SKIPPED = 100_000


def without(nodes: tuple[int, ...], gone: Collection[int]) -> tuple[int, ...]:
    return tuple(node for node in nodes if node not in gone)


def new_partition(image: Image, topic: str, replicas: tuple[int, ...]) -> Partition:
    """Replicas that are away stay eligible while nothing can be committed without them."""
    isr = tuple(filter(image.is_live, replicas))
    if not isr:
        return Partition(replicas, (), NO_LEADER, eligible=replicas)
    eligible = () if _commits(image, topic, isr[0], isr, replicas) else without(replicas, isr)
    return Partition(replicas, isr, isr[0], eligible=eligible)


def _commits(
    image: Image, topic: str, leader: int, isr: tuple[int, ...], replicas: tuple[int, ...]
) -> bool:
    return len(isr) >= min(image.min_isr(topic, leader), len(replicas))


def settle(
    image: Image, topic: str, old: Partition, wanted: Partition, *, new_term: bool = False
) -> Partition:
    """Complete a change from `old` to `wanted`: leader, eligible replicas and epochs.

    Returns `old` itself when nothing changes. `new_term` raises the leader epoch even if the
    leader stays.
    """
    new = _finish_move(wanted)
    leader = new.leader if new.leader in new.isr else _elect(image, new)
    if leader == NO_LEADER:
        new = replace(new, leader=leader)
    else:
        isr = new.isr if leader in new.isr else (leader,)
        commits = _commits(image, topic, leader, isr, new.replicas)
        eligible = () if commits else without(new.eligible, isr)
        emptied = without(new.emptied, isr)
        new = replace(
            new, leader=leader, isr=isr, eligible=eligible, last_leader=NO_LEADER, emptied=emptied
        )
    new_term = new_term or leader != old.leader or not set(old.replicas) <= set(new.replicas)
    if new == old and not new_term:
        return old
    return replace(
        new, leader_epoch=new.leader_epoch + new_term, partition_epoch=old.partition_epoch + 1
    )


def with_isr(partition: Partition, isr: tuple[int, ...]) -> Partition:
    """Those who leave become eligible; `settle` takes that back if the leader can still commit."""
    return replace(
        partition,
        isr=isr,
        eligible=without(partition.eligible + partition.isr, isr),
        last_leader=partition.last_leader if partition.leader == NO_LEADER else partition.leader,
    )


def after_loss(partition: Partition, node: int, *, emptied: bool) -> Partition:
    """`node` may lack committed records: some of them, or if `emptied` all."""
    new = with_isr(partition, without(partition.isr, (node,)))
    new = replace(new, eligible=without(new.eligible, (node,)))
    if emptied:
        new = replace(new, emptied=(*without(new.emptied, (node,)), node))
    return new


def after_lost_epochs(partition: Partition) -> Partition:
    """Logs and clients may hold leader epochs that this metadata has never heard of."""
    return replace(partition, leader_epoch=partition.leader_epoch + _EPOCHS_SKIPPED)


def given_to(partition: Partition, node: int) -> Partition:
    """Only `node` is known to hold all that is committed. It leads as soon as it is live."""
    return replace(with_isr(partition, ()), eligible=(node,))


def is_untrusted(partition: Partition) -> bool:
    """No replica is known to hold all that is committed."""
    return not (partition.isr or partition.eligible)


def with_replicas(partition: Partition, replicas: tuple[int, ...]) -> Partition:
    """End any reassignment, leaving these replicas."""
    gone = without(partition.replicas, replicas)
    return replace(
        partition,
        replicas=replicas,
        isr=without(partition.isr, gone),
        eligible=without(partition.eligible, gone),
        emptied=without(partition.emptied, gone),
        adding=(),
        removing=(),
    )


def elect_unclean(image: Image, partition: Partition) -> Partition | None:
    """Give a leaderless partition to a live replica, whatever it lacks. None if there is none."""
    live = tuple(filter(image.is_live, partition.replicas))
    if not live:
        return None
    leader = (without(live, partition.emptied) or live)[0]
    # What the others hold beyond the new leader's log is about to be cut off.
    return replace(partition, leader=leader, isr=(leader,), eligible=())


def _elect(image: Image, partition: Partition) -> int:
    if not is_untrusted(partition):
        candidates = partition.isr or partition.eligible
    elif image.format >= 2 and len(partition.replicas) > 1:
        return NO_LEADER  # The replicas compare their logs: see replication/election.py.
    elif len(partition.emptied) == len(partition.replicas):
        candidates = partition.emptied[:1]  # no full copy is left; this one has refilled longest
    else:
        # Everyone may have lost an unsynced tail, as a lone node does. The last leader had most.
        candidates = without((partition.last_leader,), partition.emptied)
    for node in partition.replicas:
        if node in candidates and image.is_live(node):
            return node
    return NO_LEADER


def _finish_move(partition: Partition) -> Partition:
    if not partition.is_moving:
        return partition
    staying = without(partition.isr, partition.removing)
    if not staying or without(partition.adding, staying):
        return partition
    # With fewer replicas afterwards, wait until all of them are in sync, as Kafka does.
    if len(partition.removing) > len(partition.adding) and len(staying) < len(partition.target):
        return partition
    return with_replicas(partition, partition.target)
