"""Committed offsets, and requests about groups of any kind."""

from ..messages import apis
from .player import move

GROUPS = ("plain", "classic", "consumers", "lone")


class Membership:
    """Who a member last was."""

    id, epoch, instance = "", -1, None


def any_group(p) -> str:
    """Mostly one that the sequence has used."""
    used = [label for label in GROUPS if p.memory(Membership, (label, 0)).id]
    return p.pick(*used * 4, *GROUPS)


def commit_fields(p, label: str) -> dict:
    member = p.memory(Membership, (label, p.pick(0, 0, 1)))

    def note():
        text = p.rarely(p.pick("note", "", None), "x" * 4096, "x" * 4097)
        # If a commit stores nothing, Kafka shows its new group only after some other write.
        is_risky = len(text or "") > 4096 and p.kafka.group_state(p.name(label)) == "Dead"
        return "" if is_risky else text

    def offset(index):
        return {
            "partition_index": index,
            "committed_offset": p.pick(1, 0, 5),
            "committed_leader_epoch": p.pick(0, -1),
            "committed_metadata": note(),
        }

    return {
        "group_id": p.name(label),
        "generation_id_or_member_epoch": member.epoch,
        "member_id": member.id,
        "group_instance_id": member.instance,
        "topics": [
            {"name": topic.name, "topic_id": topic.id, "partitions": list(map(offset, indexes))}
            for topic, indexes in p.spread()
        ],
    }


@move(apis.OffsetCommit, 4)
def commit(p, label: str | None = None):
    # The group without a name may commit, and all sequences would share it.
    p.send(apis.OffsetCommit, keep=["group_id"], **commit_fields(p, label or any_group(p)))


@move(apis.OffsetFetch, 4)
def fetch_offsets(p):
    spread = p.spread()
    by_name = [{"name": topic.name, "partition_indexes": indexes} for topic, indexes in spread]
    by_id = [each | {"topic_id": t.id} for each, (t, _) in zip(by_name, spread, strict=True)]

    def group(label):
        member = p.memory(Membership, (label, 0))
        who = p.pick({}, {"member_id": member.id, "member_epoch": member.epoch})
        return {"group_id": p.name(label), "topics": p.pick(by_id, None)} | who

    version = p.version(apis.OffsetFetch)
    p.send(
        apis.OffsetFetch,
        version,
        keep=[] if version else ["topics"],  # Version 0 is refused whatever it asks.
        group_id=p.name(any_group(p)),
        topics=p.pick(by_name, None) if version >= 2 else by_name,
        groups=[group(any_group(p)) for _ in range(p.pick(1, 1, 2))],
        require_stable=p.pick(False, True),
    )


@move(apis.DescribeGroups, 2)
def describe_groups(p):
    groups = [p.name(any_group(p)) for _ in range(p.pick(1, 2))]
    p.send(apis.DescribeGroups, groups=groups, include_authorized_operations=p.pick(True, False))


@move(apis.ListGroups)
def list_groups(p):
    states = p.some(["Empty", "Stable", "stable", "Reconciling", "CompletingRebalance"])
    types = p.some(["classic", "Consumer", "share"])
    p.send(apis.ListGroups, states_filter=p.pick([], states), types_filter=p.pick([], types))


@move(apis.OffsetDelete)
def delete_offsets(p):
    topics = [
        {"name": topic.name, "partitions": [{"partition_index": index} for index in indexes]}
        for topic, indexes in p.spread()
    ]
    p.send(apis.OffsetDelete, group_id=p.name(any_group(p)), topics=topics)


@move(apis.DeleteGroups)
def delete_groups(p):
    p.send(apis.DeleteGroups, groups_names=[p.name(any_group(p)) for _ in range(p.pick(1, 2))])
