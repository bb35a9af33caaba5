"""A member of a classic consumer group, for the stand-in of Kafka's console consumer."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NoReturn

import trio

from ...protocol.api import Api, Req, Resp
from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages import consumer_protocol as embedded
from ...protocol.messages import join_group as join
from ...protocol.messages import leave_group as leave
from ...protocol.messages import sync_group as sync
from ...protocol.messages.heartbeat import HEARTBEAT, HeartbeatRequest
from .client import ClusterClient, check
from .groups import GroupSummary, commit_offsets, committed_offsets

_SESSION_MS = 45_000
_HEARTBEAT_SECONDS = 1
_JOIN_AGAIN = (
    ErrorCode.REBALANCE_IN_PROGRESS,
    ErrorCode.ILLEGAL_GENERATION,
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.MEMBER_ID_REQUIRED,
)

#: Reads a topic's partitions without end, each from its committed offset if it has one.
Read = Callable[[str, dict[int, int | None]], Awaitable[None]]


class GroupMember:
    """Shares partitions by the range strategy, which Java's client and librdkafka both offer."""

    def __init__(
        self, client: ClusterClient, group: str, topics: Sequence[str], commits: bool = True
    ) -> None:
        self._client = client
        self._group = group
        self._topics = list(topics)
        self._commits = commits
        self._id, self._generation = "", -1
        self._done: dict[str, dict[int, int]] = {}
        self._committed: dict[str, dict[int, int]] = {}

    def done(self, topic: str, index: int, offset: int) -> None:
        """All below `offset` has been handled, and may be committed."""
        self._done.setdefault(topic, {})[index] = offset

    async def run(self, read: Read) -> NoReturn:
        while True:
            with suppress(_Rebalance):
                await self._serve(await self._join(), read)

    async def leave(self) -> None:
        """To be called once `run` has been cancelled."""
        with suppress(_Rebalance):
            await self._commit()
            if self._id:
                me = [leave.MemberIdentity(member_id=self._id)]
                goodbye = leave.LeaveGroupRequest(
                    group_id=self._group, member_id=self._id, members=me
                )
                await self._ask(leave.LEAVE_GROUP, goodbye)

    async def _serve(self, assigned: list[embedded.TopicPartition], read: Read) -> None:
        """Until the group rebalances."""
        starts = await committed_offsets(self._client, GroupSummary(self._group, "classic", ""))
        beat = HeartbeatRequest(
            group_id=self._group, generation_id=self._generation, member_id=self._id
        )
        async with trio.open_nursery() as nursery:
            for each in assigned:
                own = {index: starts.get((each.topic, index)) for index in each.partitions}
                nursery.start_soon(read, each.topic, own)
            with suppress(_Rebalance):
                while True:
                    await trio.sleep(_HEARTBEAT_SECONDS)
                    await self._ask(HEARTBEAT, beat)
                    await self._commit()
            nursery.cancel_scope.cancel()
        await self._commit()

    async def _join(self) -> list[embedded.TopicPartition]:
        self._done, self._committed = {}, {}
        wish = embedded.write_subscription(
            embedded.ConsumerProtocolSubscription(topics=self._topics)
        )
        request = join.JoinGroupRequest(
            group_id=self._group,
            session_timeout_ms=_SESSION_MS,
            rebalance_timeout_ms=_SESSION_MS,
            member_id=self._id,
            protocol_type="consumer",
            protocols=[join.JoinGroupRequestProtocol(name="range", metadata=wish)],
        )
        joined = await self._ask(join.JOIN_GROUP, request)
        self._id, self._generation = joined.member_id, joined.generation_id
        shares = sync.SyncGroupRequest(
            group_id=self._group,
            generation_id=self._generation,
            member_id=self._id,
            protocol_type="consumer",
            protocol_name="range",
            assignments=await self._assign(joined.members),
        )
        own = (await self._ask(sync.SYNC_GROUP, shares)).assignment
        return embedded.read_assignment(own).assigned_partitions if own else []

    async def _assign(
        self, members: list[join.JoinGroupResponseMember]
    ) -> list[sync.SyncGroupRequestAssignment]:
        """Only the group's leader is told the members."""
        wishes = {it.member_id: embedded.read_subscription(it.metadata).topics for it in members}
        shares = {member: embedded.ConsumerProtocolAssignment() for member in sorted(wishes)}
        for topic in (await self._client.metadata(sorted(set().union(*wishes.values())))).topics:
            takers = [member for member in shares if topic.name in wishes[member]]
            count = len(topic.partitions)
            for place, member in enumerate(takers):
                first, end = (count * n // len(takers) for n in (place, place + 1))
                if indexes := list(range(first, end)):
                    part = embedded.TopicPartition(topic=topic.name or "", partitions=indexes)
                    shares[member].assigned_partitions.append(part)
        return [
            sync.SyncGroupRequestAssignment(member_id=id, assignment=embedded.write_assignment(it))
            for id, it in shares.items()
        ]

    async def _commit(self) -> None:
        for topic in list(self._done) if self._commits else ():
            offsets = dict(self._done[topic])
            if offsets != self._committed.get(topic):
                member = self._id, self._generation
                try:
                    await commit_offsets(self._client, self._group, topic, offsets, member)
                except KafkaError as error:
                    raise _Rebalance() if error.code in _JOIN_AGAIN else error from None
                self._committed[topic] = offsets

    async def _ask(self, api: Api[Req, Resp], request: Req) -> Resp:
        async def attempt() -> Resp:
            client = self._client
            response = await client.request(await client.coordinator(self._group), api, request)
            code = getattr(response, "error_code", None)
            if code in (ErrorCode.MEMBER_ID_REQUIRED, ErrorCode.UNKNOWN_MEMBER_ID):
                is_given = code is ErrorCode.MEMBER_ID_REQUIRED
                self._id = getattr(response, "member_id", "") if is_given else ""
            if code in _JOIN_AGAIN:
                raise _Rebalance
            check(response)
            return response

        return await self._client.retry(attempt)


class _Rebalance(Exception):
    """The member must join its group again."""
