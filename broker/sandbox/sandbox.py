"""All that a test can ask of the brokers of this process."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import TYPE_CHECKING

import trio

from ...protocol import records as wire
from ...protocol.client_rules import partition_of_key
from ...protocol.errors import ErrorCode, KafkaError
from ..api.services import Services
from ..controller.ensure import auto_create, ensure_internal_topic
from ..controller.topics import NewTopic, create_topics
from ..host.failures import contained
from ..launch import Brokers
from ..metadata.records import Decision, TopicDeleted
from ..monitoring.lag import NO_COORDINATOR, OFFSETS_TOPIC
from . import groups, records
from .ageing import TRANSACTIONS, Ageing
from .interception.faults import Fault
from .interception.interceptor import Injected, Interceptor
from .moves import Moves
from .outages import Outages
from .records import Record
from .resetting import Resetting
from .view import RuntimeOf, View, wait

if TYPE_CHECKING:
    from ..formats.catalog import SubjectEncoder

_LINES_OF_A_KIND = 20
_RECORDS_OF_A_TOPIC = 3
_REGISTRY_SECONDS = 10  # enough for an election


class Sandbox:
    """For brokers that have started. Follow-up work runs in `nursery`."""

    def __init__(self, brokers: Brokers, interceptor: Interceptor, nursery: trio.Nursery) -> None:
        self.interceptor = interceptor
        self.view = View(brokers)
        self.ageing = Ageing(self.view)
        self.outages = Outages(brokers, self.view, interceptor, self._catch_up)
        self.moves = Moves(self.view, self.outages)
        interceptor.move = self._move
        self._resetting = Resetting(brokers, self.view)
        self._nursery = nursery
        # Groups that a forced rebalance has left without partitions. They only look settled.
        self._revoking: set[str] = set()
        for node_id, node in brokers.nodes.items():
            interceptor.attach(node_id, node.server.router)

    def _catch_up(self, broker: Services) -> None:
        self.ageing.catch_up(broker)
        self._resetting.catch_up(broker)

    # Topics and records

    def topics(self) -> dict[str, int]:
        image = self.view.image
        names = filterfalse(image.is_kept_by_brokers, sorted(image.topics))
        return {name: len(image.topics[name].partitions) for name in names}

    def leader(self, topic: str, index: int) -> int | None:
        leader = self.view.topic(topic, index).partitions[index].leader
        return leader if leader >= 0 else None

    async def create_topic(self, topic: NewTopic) -> None:
        broker = self.view.any_broker()
        (result,) = await broker.cluster.propose(
            lambda image: create_topics(image, broker.settings, broker.host.random, [topic])
        )
        if isinstance(result, KafkaError):
            raise result
        await self.view.agreed()

    async def delete_topic(self, name: str) -> None:
        deletion = TopicDeleted(self.view.topic(name).id)
        await self.view.any_broker().cluster.propose(
            lambda image: Decision(None, [deletion] if deletion.id in image.topics_by_id else [])
        )
        await self.view.agreed()

    async def produce(
        self, topic: str, contents: Sequence[wire.Record], partitions: Sequence[int | None]
    ) -> list[Record]:
        """Creates the topic if need be. Those with no partition or key take all in turn."""
        if self.view.image.is_kept_by_brokers(topic):
            raise KafkaError(ErrorCode.INVALID_TOPIC_EXCEPTION, f"{topic} is an internal topic.")
        view, broker = self.view, self.view.any_broker()
        if errors := await auto_create(
            broker.cluster, broker.settings, broker.host.random, [topic]
        ):
            raise errors[topic]
        await view.agreed()
        count = len(view.topic(topic).partitions)

        def place(turn: int, key: bytes | None) -> int:
            if (partition := partitions[turn]) is not None:
                return partition
            return turn % count if key is None else partition_of_key(key, count)

        places = [place(turn, record.key) for turn, record in enumerate(contents)]
        async with self.moves.lock:
            leaders = {index: view.leader(topic, index) for index in dict.fromkeys(places)}
            writes = [(leaders[index], each) for index, each in zip(places, contents, strict=True)]
            written = await records.append(writes, broker.host.clock.now())
        return await self.with_schemas(written)

    async def records(
        self, topic: str, partition: int | None = None, *, uncommitted: bool = False
    ) -> list[Record]:
        view = self.view
        leaders = view.leaders(topic) if partition is None else [view.leader(topic, partition)]
        found = [each for one in leaders for each in records.read(one, uncommitted=uncommitted)]
        return await self.with_schemas(found)

    async def encoder(
        self, subject: str, version: int | None, message: str | None
    ) -> "SubjectEncoder | None":
        from .schemas import catalog_of

        catalog = catalog_of(self.view.any_broker(), _REGISTRY_SECONDS)
        return await catalog.encoder(subject, version, message)

    async def with_schemas(self, found: list[Record]) -> list[Record]:
        if found and self.view.connected() and self.view.image.has_registry:
            from .schemas import attach_schemas, catalog_of

            await attach_schemas(catalog_of(self.view.any_broker(), _REGISTRY_SECONDS), found)
        return found

    # Coordinators

    async def home_of(self, runtime_of: RuntimeOf, key: str) -> tuple[str, int]:
        """The partition of an internal topic whose leader coordinates a group or a producer."""
        broker = self.view.any_broker()
        runtime = runtime_of(broker)
        await ensure_internal_topic(
            broker.cluster, broker.settings, broker.host.random, runtime.topic
        )
        await self.view.agreed()
        return runtime.topic, runtime.partition_of(key)

    async def coordinated_at(
        self, group: str | None, transactional_id: str | None
    ) -> tuple[str, int]:
        if group is not None and transactional_id is None:
            return await self.home_of(groups.GROUPS, group)
        if group is None and transactional_id is not None:
            return await self.home_of(TRANSACTIONS, transactional_id)
        raise TypeError("Name either a group or a transactional_id.")

    def rebalance(self, group_id: str) -> None:
        shard, _ = groups.find(self.view, group_id)
        if group_id not in self._revoking:
            shard.execute(groups.revoke_all, group_id)
            self._revoking.add(group_id)
            self._nursery.start_soon(self._finish_rebalance, group_id)

    async def _finish_rebalance(self, group_id: str) -> None:
        def revoking() -> str | None:
            if group_id in self._revoking:  # A reset ends it too.
                shard, group = groups.find(self.view, group_id)
                if groups.phase(group) not in (groups.STABLE, groups.EMPTY):
                    return groups.phase(group)
                shard.execute(groups.assign_again, group_id)
                self._revoking.remove(group_id)
            return None

        with contained("A forced rebalance"):
            await wait("a rebalance", revoking, timeout=float("inf"))

    # Faults

    def add_fault(self, fault: Fault) -> Injected:
        for broker in fault.brokers:
            self.outages.check_id(broker)
        return self.interceptor.add(fault)

    def set_chaos(self, seed: int | None) -> None:
        """None ends it."""
        from .interception.chaos import Chaos

        self.interceptor.set_chaos(None if seed is None else Chaos(seed, self.moves.are_possible))

    async def _move(self, fault: Fault, partitions: list[tuple[str, int]], ids: list[str]) -> None:
        with suppress(KafkaError):  # Such as a group that has no members.
            if fault.action == "rebalance":
                for group_id in ids:
                    self.rebalance(group_id)
                return
            if fault.action == "move-coordinator":
                partitions = [await self.home_of(groups.GROUPS, group_id) for group_id in ids]
            await self.moves.move_leaders(partitions)

    # Waits

    async def wait_for_records(self, topic: str, count: int, timeout: float) -> list[Record]:
        def lacking() -> str | None:
            found = sum(map(records.count, self.view.leaders(topic)))
            return None if found >= count else f"it has {found}"

        await wait(f"{count} record(s) in {topic!r}", lacking, timeout)
        return await self.records(topic)

    async def wait_for_group(
        self, group_id: str, members: int | None, timeout: float
    ) -> groups.GroupInfo:
        def lacking() -> str | None:
            _, group = groups.find(self.view, group_id)
            size = len(dict(groups.assignments(group, self.view.image)))
            if group_id in self._revoking:
                return "its members are giving up their partitions"
            if unstarted := groups.unstarted(self.view, group):
                return "no member has fetched from {}-{} yet".format(*unstarted[0])
            phase = groups.phase(group)
            at_rest = phase == (groups.EMPTY if members == 0 else groups.STABLE)
            settled = at_rest and members in (None, size)
            return None if settled else f"it is {phase} with {size} member(s)"

        size = "" if members is None else f" with {members} member(s)"
        await wait(f"the group {group_id!r} to settle{size}", lacking, timeout)
        return groups.describe(self.view, group_id)

    async def wait_for_no_lag(
        self, group_id: str, topics: Collection[str], timeout: float
    ) -> groups.GroupInfo:
        def lacking() -> str | None:
            group = groups.describe(self.view, group_id, topics)
            for topic, index in group.unknown:
                self.view.leader(topic, index)  # Raises the reason.
            if not group.lag:
                return "it has neither partitions nor offsets"
            return str(group) if any(group.lag.values()) else None

        await wait(f"the group {group_id!r} to commit all records", lacking, timeout)
        return groups.describe(self.view, group_id, topics)

    async def wait_for_hits(self, injected: Injected, count: int, timeout: float) -> None:
        await wait(
            f"{count} request(s) to meet the fault",
            lambda: None if injected.hits >= count else f"{injected.hits} did",
            timeout,
        )

    # The whole cluster

    async def reset(self, keep_groups: Collection[str] = ()) -> None:
        """Ports, connections and producers' ids stay, so clients that outlive a test carry on."""
        self.view.check_alone("A reset")
        chaos = self.interceptor.chaos
        self.interceptor.set_chaos(None)
        self.interceptor.clear()
        async with self.moves.lock:
            self._revoking.clear()
            await self.outages.restore()
            self.view.check_alone("A reset")  # A broker that was stopped did not know the others.
            await self._resetting.reset(keep_groups)
        if chaos:
            self.set_chaos(chaos.seed)
        self.interceptor.errors.clear()

    async def report(self) -> str:
        """For a person who wonders why a test failed."""
        view, interceptor = self.view, self.interceptor
        running = [broker.cluster.node_id for broker in view.running()]
        sections: dict[str, list[str]] = {
            "Outages": [f"broker {id} is stopped" for id in self.outages.ids if id not in running]
            + [f"broker {id} is cut off" for id in sorted(interceptor.cut_off)],
            "Left out": [f"broker {id}, which runs in another process" for id in view.elsewhere()],
            "Faults": [f"{each.fault}, met {each.hits} time(s)" for each in interceptor.faults],
            "Groups that a reset deleted": self._resetting.survivors(),
        }
        sections = {title: lines for title, lines in sections.items() if lines}
        if view.connected():
            sections["Topics"] = [self._topic_line(*each) for each in self.topics().items()]
            sections["Groups"] = [str(groups.describe(view, id)) for id in groups.group_ids(view)]
            sections["Groups"] += [NO_COORDINATOR] if view.lacks_leader(OFFSETS_TOPIC) else []
            if latest := await self.with_schemas(self._latest_records()):
                sections["Latest records"] = [record.brief() for record in latest]
        if interceptor.record_errors or interceptor.errors:
            errors = reversed(interceptor.errors.items())
            sections["Errors sent to clients, latest first"] = [f"{n} x {e}" for e, n in errors]
        # Whole, since half of the calls would not do it again.
        chaos = [interceptor.chaos.report()] if interceptor.chaos else []
        return "\n".join([_as_text(sections), *chaos])

    def _latest_records(self) -> list[Record]:
        found = []
        for name in self.topics():
            with suppress(KafkaError):  # The topic's own line tells of it.
                found += records.latest(self.view.leaders(name), _RECORDS_OF_A_TOPIC)
        return found

    def _topic_line(self, name: str, partitions: int) -> str:
        try:
            held = f"{sum(map(records.count, self.view.leaders(name)))} record(s)"
        except KafkaError as error:
            held = error.message or error.code.name
        return f"{name}: {partitions} partition(s), {held}"


def _as_text(sections: Mapping[str, list[str]]) -> str:
    text = []
    for title, lines in sections.items():
        text += [f"{title}:" if lines else f"{title}: none"]
        text += [f"  {line}" for line in lines[:_LINES_OF_A_KIND]]
        if len(lines) > _LINES_OF_A_KIND:
            text.append(f"  and {len(lines) - _LINES_OF_A_KIND} more")
    return "\n".join(text)
