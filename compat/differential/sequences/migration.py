"""A group that changes protocol while it runs: one classic member, and one of KIP-848."""

from klamm.protocol.errors import ErrorCode
from support.group_requests import assignment, subscription

from ..messages import apis
from .consumers import Owned
from .offsets import Membership, commit
from .player import move

LABEL = "mixed"
_LONG_MS = 600_000
#: Sorts after any id that a broker makes up, which fixes what the range assignor gives to whom.
_NEWCOMER = "~newcomer"


def _veteran(p) -> tuple[Membership, dict]:
    member = p.memory(Membership, (LABEL, 0))
    return member, {"group_id": p.name(LABEL), "member_id": member.id}


@move(apis.ConsumerGroupHeartbeat, 4)
def join(p):
    member, who = _veteran(p)
    metadata = subscription(p.topics[0].name)  # It is eager: it owns nothing while it joins.
    fields = {
        "session_timeout_ms": _LONG_MS,
        "rebalance_timeout_ms": _LONG_MS,
        "protocol_type": "consumer",
        "protocols": [{"name": "range", "metadata": metadata}],
    }
    version = p.version(apis.JoinGroup)
    reply = p.twin.ask(apis.JoinGroup, version, **who, **fields)
    if reply.error_code == ErrorCode.MEMBER_ID_REQUIRED:
        reply = p.twin.ask(
            apis.JoinGroup, version, **who | {"member_id": reply.member_id}, **fields
        )
    if reply.error_code == ErrorCode.UNKNOWN_MEMBER_ID:
        member.id = ""
    elif not reply.error_code:
        member.id, member.epoch = reply.member_id, reply.generation_id
        if p.pick(True, True, False):
            sync(p)


@move(apis.ConsumerGroupHeartbeat)
def sync(p):
    member, who = _veteran(p)
    share = {
        "member_id": member.id,
        "assignment": assignment([(p.topics[0].name, n) for n in (0, 1)]),
    }
    agreed = {"protocol_type": "consumer", "protocol_name": "range"}
    p.send(apis.SyncGroup, generation_id=member.epoch, assignments=[share], **who, **agreed)


def _newcomer(p, epoch: int) -> None:
    member, owned = p.memory(Membership, (LABEL, 1)), p.memory(Owned, LABEL)
    joining = {
        "rebalance_timeout_ms": _LONG_MS,
        "server_assignor": "range",
        "subscribed_topic_names": [p.topics[0].name],
        "topic_partitions": [],
    }
    reply = p.send(
        apis.ConsumerGroupHeartbeat,
        keep=["group_id", "member_id", "instance_id", "server_assignor", "subscribed_topic_regex"],
        group_id=p.name(LABEL),
        member_id=_NEWCOMER,
        member_epoch=epoch,
        **(joining if epoch == 0 else {"topic_partitions": owned}),
    )
    if reply and not reply.error_code:
        member.id, member.epoch = reply.member_id, reply.member_epoch
        owned[:] = reply.assignment.topic_partitions if reply.assignment else owned


@move(apis.ConsumerGroupHeartbeat, 4)
def heartbeat_anew(p):
    _newcomer(p, max(p.memory(Membership, (LABEL, 1)).epoch, 0))


@move(apis.ConsumerGroupHeartbeat, 2)
def heartbeat(p):
    member, who = _veteran(p)
    p.send(apis.Heartbeat, generation_id=member.epoch, **who)


@move(apis.ConsumerGroupHeartbeat, 2)
def look(p):
    p.send(apis.DescribeGroups, groups=[p.name(LABEL)])
    p.send(apis.ConsumerGroupDescribe, group_ids=[p.name(LABEL)])
    commit(p, LABEL)


@move(apis.ConsumerGroupHeartbeat)
def leave_anew(p):
    _newcomer(p, -1)


@move(apis.ConsumerGroupHeartbeat)
def leave(p):
    member, who = _veteran(p)
    p.twin.ask(
        apis.LeaveGroup, p.version(apis.LeaveGroup), members=[{"member_id": member.id}], **who
    )
    member.id = ""
