"""Simulated consumers of both protocols, which keep to the rules that real clients keep.

A member owns a partition from hearing of it until it lets go, or until a session has passed since
it sent its last request that succeeded. `Team` fails at the moment that two own the same one.
"""

import contextlib
import itertools

import trio
from klamm.protocol.errors import ErrorCode as E
from klamm.protocol.messages import consumer_protocol
from klamm.protocol.messages.consumer_group_heartbeat import CONSUMER_GROUP_HEARTBEAT
from klamm.protocol.messages.find_coordinator import FIND_COORDINATOR, FindCoordinatorRequest
from klamm.protocol.messages.heartbeat import HEARTBEAT, HeartbeatRequest
from klamm.protocol.messages.join_group import JOIN_GROUP
from klamm.protocol.messages.leave_group import LEAVE_GROUP, LeaveGroupRequest, MemberIdentity
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.sync_group import SYNC_GROUP

from . import group_requests as build

SESSION_S = 8
REBALANCE_S = 12
SETTINGS = {
    "group.consumer.session.timeout.ms": str(SESSION_S * 1000),
    "group.consumer.heartbeat.interval.ms": "2000",
}
_MOVED = (E.NOT_COORDINATOR, E.COORDINATOR_NOT_AVAILABLE, E.COORDINATOR_LOAD_IN_PROGRESS)


class Retry(Exception):
    """The outcome of a request is unknown."""


class Team:
    """The members of one group, and what they have seen."""

    def __init__(self, cluster, group, topics):
        self.cluster, self.group, self.topics = cluster, group, topics
        self.random = cluster.random
        self.members = []
        self.loss = 0  # The chance that a response is lost.
        self.commits = {}  # By partition, the offsets that a fetch may give.
        self.numbers = itertools.count(1)
        self.image = cluster.image

    def partitions(self):
        if self.cluster.running:
            self.image = max(self.image, self.cluster.image, key=lambda image: image.index)
        known = [self.image.topics[name] for name in self.topics if name in self.image.topics]
        return [(topic.name, index) for topic in known for index in range(len(topic.partitions))]

    def start(self, nursery, kind, instance_id=None):
        member = kind(self, f"{kind.__name__}-{next(self.numbers)}", instance_id)
        self.members.append(member)
        nursery.start_soon(member.run)
        return member

    def check_owners(self, taker):
        for other in self.members:
            shared = other is not taker and other.owned & taker.owned
            assert not shared, f"{taker.name} and {other.name} both own {sorted(shared)}"

    def is_settled(self):
        shares = [member.owned for member in self.members]
        return set().union(*shares) == set(self.partitions()) and all(shares)


class Member:
    def __init__(self, team, name, instance_id):
        self.team, self.name, self.instance_id = team, name, instance_id
        self.id, self.epoch = "", -1
        self._held, self._lease = set(), 0
        self._client = None
        self._scope = trio.CancelScope()
        self._polite = False
        self.ended = trio.Event()

    @property
    def owned(self):
        return self._held if trio.current_time() < self._lease else set()

    def own(self, partitions):
        """Call it after a request that has renewed the session."""
        self._held, self._lease = set(partitions), self._sent_at + SESSION_S
        self.team.check_owners(self)

    def let_go(self):
        self._held = set()

    async def end(self, politely):
        self._polite = politely
        self._scope.cancel()
        await self.ended.wait()

    async def run(self):
        with self._scope:
            while True:
                try:
                    await self.work()
                except Retry:
                    await trio.sleep(0.3)
        self.let_go()
        self._disconnect()
        if self._polite:
            with contextlib.suppress(Retry):
                await self.leave()
        self._disconnect()
        self.team.members.remove(self)
        self.ended.set()

    async def call(self, api, request, version=None, patience=3):
        try:
            with trio.fail_after(patience):
                self._client = self._client or await self._find_coordinator()
                self._sent_at = trio.current_time()
                response = await self._client.request(api, request, version)
            codes = build.codes_in(response) if api is OFFSET_COMMIT else [response.error_code]
            if codes[0] in _MOVED or self.team.random.random() < self.team.loss:
                raise Retry
        except (OSError, trio.TooSlowError, Retry):
            self._disconnect()
            raise Retry from None
        return response

    async def _find_coordinator(self):
        brokers = self.team.cluster.brokers
        with await self.team.random.choice(list(brokers.values())).connect(self.name) as client:
            found = await client.request(
                FIND_COORDINATOR, FindCoordinatorRequest(key=self.team.group), 3
            )
        if found.error_code:
            raise Retry
        return await brokers[found.node_id].connect(self.name)

    def _disconnect(self):
        if self._client:
            self._client.close()
        self._client = None

    async def maybe_commit(self):
        team = self.team
        if not self.owned or team.random.random() > 0.3:
            return
        topic, index = partition = team.random.choice(sorted(self.owned))
        offset = next(team.numbers)
        # A commit whose answer never comes may land at any later time.
        acknowledged, unknown = team.commits.setdefault(partition, ({-1}, set()))
        unknown.add(offset)
        request = build.commit(team.group, topic, {index: offset}, self.id, self.epoch)
        (code,) = build.codes_in(await self.call(OFFSET_COMMIT, request, 9))
        unknown.remove(offset)
        if not code:
            acknowledged.clear()
            acknowledged.add(offset)


class Modern(Member):
    """A member of the consumer protocol."""

    def __init__(self, team, name, instance_id):
        super().__init__(team, name, instance_id)
        self.id, self.epoch = name, 0
        self._profile = {
            "instance_id": instance_id,
            "rebalance_timeout_ms": REBALANCE_S * 1000,
            "server_assignor": team.random.choice([None, None, "range"]),
        }
        if team.random.random() < 0.3:
            self._profile["subscribed_topic_regex"] = "|".join(team.topics)
        else:
            self._profile["subscribed_topic_names"] = list(team.topics)

    async def work(self):
        team = self.team
        says_all, confirms = True, False  # It starts here again after each failure.
        while True:
            if self._held != self.owned:  # Its session has run out, as far as it knows.
                self.let_go()
                says_all = True
            by_id = {(team.image.topics[name].id, index) for name, index in self._held}
            request = build.heartbeat(
                team.group,
                self.id,
                self.epoch,
                by_id if says_all or confirms else None,
                **(self._profile if says_all else {"instance_id": self.instance_id}),
            )
            response = await self.call(CONSUMER_GROUP_HEARTBEAT, request)
            if response.error_code:
                expected = (E.UNKNOWN_MEMBER_ID, E.GROUP_ID_NOT_FOUND, E.UNRELEASED_INSTANCE_ID)
                assert response.error_code in (
                    *expected,
                    E.FENCED_MEMBER_EPOCH,
                    E.FENCED_INSTANCE_ID,
                )
                self.let_go()
                self.epoch = 0
                raise Retry
            self.epoch, says_all, confirms = response.member_epoch, False, False
            if response.assignment is None:
                self.own(self._held)
            else:
                team.partitions()
                names = team.image.topics_by_id
                given = {(names[id].name, n) for id, n in build.pairs_in(response.assignment)}
                if self._held - given:
                    await trio.sleep(team.random.uniform(0, 0.5))  # Its revocation callback.
                self.own(given)
                confirms = True
            await self.maybe_commit()
            if not confirms:
                await trio.sleep(max(response.heartbeat_interval_ms / 1000, 0.3))

    async def leave(self):
        epoch = -2 if self.instance_id else -1
        request = build.heartbeat(self.team.group, self.id, epoch, instance_id=self.instance_id)
        await self.call(CONSUMER_GROUP_HEARTBEAT, request)


class Cooperative(Member):
    """A classic member that keeps its partitions through a rebalance."""

    _must_join = True
    _assigned_from = None  # As the leader, the partitions that it shared out.

    def _check(self, code):
        if code in (E.UNKNOWN_MEMBER_ID, E.ILLEGAL_GENERATION, E.FENCED_INSTANCE_ID):
            self.let_go()
            self.id = self.id if code == E.ILLEGAL_GENERATION else ""
        else:
            assert code in (E.NONE, E.REBALANCE_IN_PROGRESS), code
        if code:
            self._must_join = True
            raise Retry

    async def work(self):
        team = self.team
        while True:
            leads = self._assigned_from is not None
            if self._held != self.owned or (leads and self._assigned_from != team.partitions()):
                self._must_join = True
            if self._must_join:
                await self.rejoin()
                continue
            await self.maybe_commit()
            await trio.sleep(1.5)
            request = HeartbeatRequest(
                group_id=team.group,
                member_id=self.id,
                generation_id=self.epoch,
                group_instance_id=self.instance_id,
            )
            self._check((await self.call(HEARTBEAT, request)).error_code)
            if self._held == self.owned:
                self.own(self._held)

    async def rejoin(self):
        team = self.team
        self._held = self.owned
        request = build.join(
            team.group,
            self.id,
            {"even": build.subscription(*team.topics, owned=self._held)},
            group_instance_id=self.instance_id,
            session_timeout_ms=SESSION_S * 1000,
            rebalance_timeout_ms=REBALANCE_S * 1000,
        )
        joined = await self.call(JOIN_GROUP, request, patience=REBALANCE_S + 3)
        if joined.error_code == E.MEMBER_ID_REQUIRED:
            self.id = joined.member_id
            return
        self._check(joined.error_code)
        self.id, self.epoch = joined.member_id, joined.generation_id
        self._assigned_from = team.partitions() if joined.members else None
        if joined.skip_assignment:  # It cannot know what the last assignment was made from.
            self._assigned_from = []
        given = self._assign(joined.members)
        request = build.sync(
            team.group, self.id, self.epoch, given, group_instance_id=self.instance_id
        )
        synced = await self.call(SYNC_GROUP, request, 4, patience=REBALANCE_S + 3)
        self._check(synced.error_code)
        assigned, reported = build.assigned_in(synced.assignment), self._held
        if reported - assigned:
            await trio.sleep(team.random.uniform(0, 0.5))
        self.own(assigned)
        self._must_join = bool(reported - assigned)

    def _assign(self, members):
        """Round robin, less what another member has yet to give up."""
        owners = {
            (topic.topic, index): member.member_id
            for member in members
            for topic in consumer_protocol.read_subscription(member.metadata).owned_partitions
            for index in topic.partitions
        }
        ids, partitions = sorted(member.member_id for member in members), self.team.partitions()
        return {
            id: build.assignment(p for p in partitions[n :: len(ids)] if owners.get(p, id) == id)
            for n, id in enumerate(ids)
        }

    async def leave(self):
        if self.instance_id is None:
            leavers = [MemberIdentity(member_id=self.id)]
            await self.call(
                LEAVE_GROUP, LeaveGroupRequest(group_id=self.team.group, members=leavers)
            )


class Eager(Cooperative):
    """A classic member that gives up everything before it joins."""

    async def rejoin(self):
        self.let_go()
        await super().rejoin()
