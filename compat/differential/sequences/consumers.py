"""The consumer group protocol (KIP-848).

Kafka's uniform assignor goes by the hashes of ids, so only a group of one may use it.
"""

from ..messages import apis
from .offsets import Membership, any_group, commit
from .player import move


class Owned(list):
    """The last assignment."""


def _heartbeat(p, joins: bool = False, leaves: bool = False):
    label, seat = p.pick(("consumers", 0), ("consumers", 0), ("consumers", 1), ("lone", 0))
    member, owned = p.memory(Membership, (label, seat)), p.memory(Owned, (label, seat))
    fields = {"group_id": p.name(label), "member_id": member.id or "stranger"}
    keep = ["group_id", "member_id", "subscribed_topic_regex"]  # Kafka resolves patterns later.
    instance = member.instance
    if joins or member.epoch <= 0:
        # As with a real client, a member id is always of one instance, or of none.
        if member.epoch <= 0 and label != "lone":
            instance = p.pick(None, None, f"instance-{seat}", "instance-0")
        keep.append("instance_id")
        fields |= {
            "member_id": f"member-{seat}-{instance}",
            "member_epoch": 0,
            "rebalance_timeout_ms": 600_000,
            "server_assignor": p.pick(None, "uniform", "range") if label == "lone" else "range",
            "subscribed_topic_names": [topic.name for topic in p.some(p.topics)],
            "subscribed_topic_regex": None if instance else p.rarely(None, None, "(unclosed"),
            "topic_partitions": [],
            "instance_id": instance,
            "rack_id": p.pick(None, "rack"),
        }
    elif leaves:
        fields |= {"member_epoch": p.pick(-1, -2), "instance_id": member.instance}
    else:
        fields |= {
            "member_epoch": member.epoch,
            "topic_partitions": p.pick(owned, owned, None, []),
            "subscribed_topic_names": p.pick(None, None, [t.name for t in p.some(p.topics)]),
            "instance_id": p.pick(None, member.instance),
        }
    keep += ["server_assignor"] if label == "consumers" else []
    reply = p.send(apis.ConsumerGroupHeartbeat, keep=keep, **fields)
    if reply and not reply.error_code:
        member.id, member.epoch = reply.member_id, reply.member_epoch
        member.instance = instance
        if reply.assignment:
            owned[:] = reply.assignment.topic_partitions


@move(apis.ConsumerGroupHeartbeat)
def join(p):
    _heartbeat(p, joins=True)


@move(apis.ConsumerGroupHeartbeat, 10)
def heartbeat(p):
    _heartbeat(p)


@move(apis.ConsumerGroupHeartbeat, 2)
def commit_as_member(p):
    commit(p, p.pick("consumers", "lone"))


@move(apis.ConsumerGroupDescribe, 2)
def describe(p):
    groups = [p.name(any_group(p)) for _ in range(p.pick(1, 2))]
    p.send(
        apis.ConsumerGroupDescribe,
        group_ids=groups,
        include_authorized_operations=p.pick(True, False),
    )


@move(apis.ConsumerGroupHeartbeat, 2)
def leave(p):
    _heartbeat(p, leaves=True)
