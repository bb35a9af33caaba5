"""The classic group protocol.

The group has at most two members: among more, Kafka picks the next leader by the hash of a
random id. Each sits in a seat, which its client id names. No request stays parked between moves.
"""

from klamm.protocol.errors import ErrorCode
from support.group_requests import assignment, subscription

from ..differences import row_on
from ..messages import apis
from ..twin import Over
from .offsets import Membership, commit, describe_groups
from .player import move

LABEL = "classic"
_LONG_MS = 600_000


class Seats:
    leader = 0
    #: Kafka 2.8 has failed to write the leader's reply, and still holds on to its request.
    leader_is_stuck = False

    def __init__(self):
        self.connections = {}
        self.joins = {}  # the last version and request that was accepted

    def connection(self, p, seat: int):
        if seat not in self.connections:
            self.connections[seat] = p.twin.another(f"seat-{seat}")
        return self.connections[seat]


def _group(p):
    """Its state, and its members by seat."""
    [group] = p.kafka.ask(apis.DescribeGroups, groups=[p.name(LABEL)]).groups
    return group.group_state, {int(each.client_id[-1]): each for each in group.members}


def _identity(p, seat: int) -> dict:
    member = p.memory(Membership, (LABEL, seat))
    return {
        "group_id": p.name(LABEL),
        "member_id": member.id,
        "generation_id": member.epoch,
        "group_instance_id": member.instance,
    }


def _send_join(p, seat: int, version: int, request: dict):
    """Returns the function that waits for the reply."""
    seats = p.memory(Seats)
    connection = seats.connection(p, seat)
    ticket = connection.send(apis.JoinGroup, request, version)

    def finish():
        reply = connection.receive(apis.JoinGroup, version, ticket)
        if reply and not reply.error_code:
            member = p.memory(Membership, (LABEL, seat))
            member.id, member.epoch = reply.member_id, reply.generation_id
            member.instance = request.get("group_instance_id")
            seats.joins[seat] = version, request | {"member_id": reply.member_id}
            seats.leader = seat if reply.members else seats.leader
        elif reply and reply.error_code == ErrorCode.UNSUPPORTED_VERSION:
            seats.leader_is_stuck = True
        return reply

    return finish


def _end_at_unwritable_reply(p) -> None:
    """Whom Kafka 2.8 answers from here on, and with what, goes by the hashes of random ids."""
    tally = p.twin.pair.tally
    tally.count(tally.excused, row_on("A static member whose leader"))
    raise Over


def _leader_cannot_be_told(p, seat: int, version: int, other: int) -> bool:
    """Of the members, in a rebalance that `seat` has begun with that version of JoinGroup."""
    seats = p.memory(Seats)
    leaders_version = version if seats.leader == seat else seats.joins[other][0]
    has_static = any(each.group_instance_id is not None for each in _group(p)[1].values())
    return p.twin.pair.release == "2.8" and leaders_version < 5 and has_static


def _rejoin(p, seat: int):
    return _send_join(p, seat, *p.memory(Seats).joins[seat])()


def _is_parked(p, seat: int) -> bool:
    """Waits until each broker has answered the join, or has begun a rebalance for it."""
    connection = p.memory(Seats).connection(p, seat)
    for side, aside in enumerate(p.twin.scene.asides):

        def has_acted(side=side, aside=aside):
            return connection.answered()[side] or (
                aside.group_state(p.name(LABEL)) == "PreparingRebalance"
            )

        aside.until(has_acted, "a join to take effect")
    return _group(p)[0] == "PreparingRebalance"


def _join_beside(p, seat: int, version: int, request: dict, other: int | None):
    finish = _send_join(p, seat, version, request)
    if other is not None and _is_parked(p, seat):
        p.pick(heartbeat, describe_groups, commit_as_member)(p)
        if _leader_cannot_be_told(p, seat, version, other):
            _end_at_unwritable_reply(p)
        _rejoin(p, other)
    return finish()


@move(apis.JoinGroup, 6)
def join(p):
    if p.memory(Seats).leader_is_stuck:
        _end_at_unwritable_reply(p)
    state, members = _group(p)
    if state == "PreparingRebalance":  # One has left.
        _rejoin(p, *members)
        return
    seat, version = p.pick(0, 1), p.version(apis.JoinGroup)
    member_id, instance = "", p.pick(None, None, f"instance-{seat}")
    if sitting := members.get(seat):
        instance = sitting.group_instance_id
        restarts = instance and version >= 5 and p.pick(False, True)
        member_id = "" if restarts else sitting.member_id
    metadata = subscription(*(topic.name for topic in p.some(p.topics)))
    fields = {
        "group_id": p.name(LABEL),
        "member_id": p.rarely(member_id, member_id, member_id, "stranger"),
        "group_instance_id": instance,
        "session_timeout_ms": _LONG_MS,
        "rebalance_timeout_ms": _LONG_MS,
        "protocol_type": "consumer",
        # Both have the same favourite: Kafka breaks a tie of votes by hash.
        "protocols": [{"name": n, "metadata": metadata} for n in p.pick(["range"], ["range", "b"])],
    }
    keep = ["group_id", "member_id", "group_instance_id", "protocols"]
    request = p.prepare(apis.JoinGroup, version, fields, keep)
    other = 1 - seat if 1 - seat in members else None
    reply = _join_beside(p, seat, version, request, other)
    if reply and reply.error_code == ErrorCode.MEMBER_ID_REQUIRED:
        _join_beside(p, seat, version, request | {"member_id": reply.member_id}, other)


@move(apis.SyncGroup, 4)
def sync(p):
    state, members = _group(p)
    seats = p.memory(Seats)

    def fields(seat):
        shares = [
            {"member_id": each.member_id, "assignment": assignment([(p.topics[0].name, n)])}
            for n, each in sorted(members.items())
        ]
        agreed = {"protocol_type": "consumer", "protocol_name": "range"}
        return _identity(p, seat) | agreed | {"assignments": shares[: p.pick(2, 1)]}

    seat, version = p.pick(0, 0, 1), p.version(apis.SyncGroup)
    connection = seats.connection(p, seat)
    request = p.prepare(apis.SyncGroup, version, fields(seat))
    ticket = connection.send(apis.SyncGroup, request, version)
    if state == "CompletingRebalance" and seat != seats.leader:
        seats.connection(p, seats.leader).ask(apis.SyncGroup, 3, **fields(seats.leader))
    connection.receive(apis.SyncGroup, version, ticket)


@move(apis.Heartbeat, 2)
def heartbeat(p):
    p.send(apis.Heartbeat, **_identity(p, p.pick(0, 0, 1)))


@move(apis.OffsetCommit, 2)
def commit_as_member(p):
    commit(p, LABEL)


@move(apis.LeaveGroup)
def leave(p):
    if p.memory(Seats).leader_is_stuck:
        _end_at_unwritable_reply(p)

    def leaver(seat):
        member = p.memory(Membership, (LABEL, seat))
        by_instance = {"member_id": "", "group_instance_id": member.instance}
        return p.pick(by_instance | {"member_id": member.id}, {"member_id": member.id}, by_instance)

    members = [leaver(seat) for seat in p.some([0, 1])]
    p.send(
        apis.LeaveGroup, group_id=p.name(LABEL), member_id=members[0]["member_id"], members=members
    )
