"""Threads of a Kafka Streams application that join, commit, leave and vanish."""

from itertools import count

import trio
from klamm.protocol.errors import ErrorCode
from klamm.protocol.messages.offset_commit import OFFSET_COMMIT
from klamm.protocol.messages.streams_group_heartbeat import STREAMS_GROUP_HEARTBEAT
from support import group_requests as build
from support.share_requests import configure
from support.streams_requests import Thread, subtopology

from .transactions import home_of
from .workloads import OFFSETS_TOPIC, Compacted
from .world import Workload

GROUP, TOPIC = "streamers", "streamed"
TASKS = {("0", 0), ("0", 1)}
# The source topic is its own changelog, so the tasks have state and need no further topic.
PART = subtopology("0", TOPIC, logs=[TOPIC])
UNLISTED = dict.fromkeys(("active_tasks", "standby_tasks", "warmup_tasks"))
_FENCED = (ErrorCode.UNKNOWN_MEMBER_ID, ErrorCode.FENCED_MEMBER_EPOCH)


class Member(Thread):
    """Like Kafka's client, it lists its tasks only after a change or a failure."""

    def __init__(self, id, process_id):
        super().__init__(None, GROUP, id, PART, process_id=process_id)
        self.listed = None
        #: Tasks that a heartbeat of unknown fate left out. If it lands late, it gives them up.
        self.disowned = set()
        #: Members that ran one of its tasks while it did.
        self.rivals = []


class Streams(Workload):
    """Checks that no task is active on two members, and that in the end each is active on one.

    A member that was removed runs its tasks until it hears of that. So where two run one task, at
    most one of them may still be a member, which shows in whether it can commit.
    """

    async def set_up(self):
        world = self.world
        self._members = {}
        self._serial = count()
        self._outlasted = set()  # Pairs of ids: one that committed after it met the other.
        await world.create_topic(OFFSETS_TOPIC, configs=Compacted.configs)
        await world.create_topic(TOPIC, len(TASKS), replicas=1)
        settings = {"streams.session.timeout.ms": 6000, "streams.num.standby.replicas": 1}
        await world.cluster.request(*configure(GROUP, settings))
        await world.until(
            lambda: all(each.image.group_configs(GROUP) for each in world.cluster.running),
            "the group's settings",
        )

    def actors(self):
        return [self.first, self.second]

    async def first(self, caller):
        await self._run(caller)

    async def second(self, caller):
        await self._run(caller)

    async def _run(self, caller):
        self._start(caller.name)
        while await self.world.pause():
            await self._heartbeat(caller, caller.name)
            member, whim = self._members[caller.name], self.random.random()
            if member.epoch and (member.rivals or whim > 0.8):
                await self._commit(caller, member)
            elif member.epoch and whim < 0.15:
                self._start(caller.name)
                if whim < 0.1:
                    await self._ask(caller, STREAMS_GROUP_HEARTBEAT, member.request(-1))

    def _start(self, seat):
        """A member never joins twice, so one that was removed stays so."""
        self._members[seat] = Member(f"member-{next(self._serial)}", seat)

    async def _ask(self, caller, api, request, version=None):
        node, _, _ = await caller.find_leader(*home_of(self.world, OFFSETS_TOPIC, GROUP))
        return await caller.call(node, api, request, version)

    async def _heartbeat(self, caller, seat):
        member = self._members[seat]
        tasks = member.active, member.standby
        request = member.request(**UNLISTED if member.listed == tasks else {})
        response = await self._ask(caller, STREAMS_GROUP_HEARTBEAT, request)
        if response and not response.error_code:
            member.listed = tasks
            member.follow(response)
            self._find_rivals(member)
        elif not member.epoch or (response and response.error_code in _FENCED):
            self._start(seat)
        else:
            member.listed = None
            if response is None:
                member.disowned |= TASKS - member.active

    def _find_rivals(self, member):
        assert not member.active & member.standby, "a member has two copies of a task"
        for other in self._members.values():
            shared = member.active & other.active - member.disowned - other.disowned
            if shared and other is not member and other.id not in member.rivals:
                member.rivals.append(other.id)
                other.rivals.append(member.id)

    async def _commit(self, caller, member):
        rivals = list(member.rivals)
        request = build.commit(GROUP, TOPIC, {0: 1}, member.id, member.epoch)
        response = await self._ask(caller, OFFSET_COMMIT, request, 9)
        if response and build.codes_in(response) == [ErrorCode.NONE]:
            for rival in rivals:
                self._outlasted.add((member.id, rival))
                is_fenced = (rival, member.id) not in self._outlasted
                assert is_fenced, f"a task was active on both {member.id} and {rival}"

    async def check(self, caller):
        def is_shared_out():
            first, second = self._members.values()
            return (
                len(first.active) == len(second.active) == 1
                and first.active == second.standby
                and second.active == first.standby
            )

        with trio.move_on_after(30) as limit:
            while not is_shared_out():
                for seat in self._members:
                    await self._heartbeat(caller, seat)
                await trio.sleep(1)
        held = [(each.active, each.standby) for each in self._members.values()]
        assert not limit.cancelled_caught, f"the tasks are not shared out: {held}"
        await self.world.until(self.world.is_settled, "the group's records to be copied")
