"""An operator's accident amid the other faults, with any min.insync.replicas.

The check: if the accident left one intact copy of an acknowledged record, the record is still
served. Where no broker could know better, it may instead be set aside and named in a broker's log.
"""

import math
from itertools import count

import trio
from klamm.protocol.records import Record, build_batch

from . import restores
from .workloads import SMALL_SEGMENTS
from .world import Workload

TOPIC = "kept"
# By then a broker that has started has met the others, and one that a fault held up has recovered.
_MEETING_SECONDS = 2.0


class Accidents(Workload):
    """It needs syncs before acknowledgements, and a run in which no other fault loses a copy."""

    async def set_up(self):
        self.world.lose_no_copies()
        self._acknowledged = {}  # the offset of each value
        self._sent = {}  # when each value was sent
        #: For each value that was sent before the accident, the brokers that still had it after.
        self._holders = {}
        self._is_over = False
        #: The broker whose loss neither its directory nor the metadata shows.
        self._unwitting = None
        self._struck_at = math.inf
        self._back_at = {}
        #: The replicas that older metadata names. It does not know of the others.
        self._known_replicas = None
        await self.world.create_topic(
            TOPIC, replicas=self.random.choice((2, 3, 3)), configs=SMALL_SEGMENTS
        )

    def actors(self):
        return [self.produce, self.operate]

    async def produce(self, caller):
        for number in count():
            await trio.sleep(self.random.expovariate(1 / 0.4))
            if self._is_over and not self.world.stormy:
                return
            node, topic_id, _ = await caller.find_leader(TOPIC, 0)
            value = b"<kept-%d>" % number
            self._sent[value] = trio.current_time()
            batch = build_batch([Record(None, value)], self.world.now())
            for answer in await caller.produce(node, topic_id, 0, [batch]):
                if not answer.error_code:
                    self._acknowledged[value] = answer.base_offset

    async def operate(self, caller):
        world, random = self.world, self.random
        await trio.sleep(random.uniform(0, 2))
        if random.random() < 0.4:  # With no other fault, there are fewer excuses.
            while await world.pause():
                pass
            await trio.sleep(_MEETING_SECONDS)
        state = world.state(TOPIC)
        node = random.choice([*state.replicas, *[state.leader] * 2 * (state.leader >= 0)])
        accidents = [self._older_metadata]
        if world.zookeeper:
            accidents += [self._stopped_copy, self._running_copy, self._running_copy, self._removal]
        accident = random.choice(accidents)
        world.note("accident", accident.__name__, node)
        await accident(node)
        await self._start_all()
        self._is_over = True

    async def _stopped_copy(self, node):
        await self.world.stop(node)
        await restores.take_down(self.world, node)
        copy = restores.copy_disk(self.world, node)
        await restores.bring_up(self.world, node)
        await self._go_on_and_take_down(node)
        restores.put_back(self.world, node, copy)
        self._take_stock()

    async def _running_copy(self, node):
        await restores.bring_up(self.world, node)
        copy = restores.copy_disk(self.world, node)
        await self._go_on_and_take_down(node)
        if copy.exists(
            f"{restores.DATA}/.{self.world.newest_image().brokers[node].stamp:016x}.stamp"
        ):
            self._unwitting = node
        restores.put_back(self.world, node, copy)
        self._take_stock()

    async def _removal(self, node):
        await self._go_on_and_take_down(node)
        restores.remove_partition(self.world, node, f"{TOPIC}-0")
        # After a kill, the checkpoint may not know of the partition.
        if not restores.has_stopped_cleanly(self.world, node):
            self._unwitting = node
        self._take_stock()

    async def _older_metadata(self, node):
        await self.world.until(self.world.is_whole, "all to know the topic")
        copy = restores.copy_metadata(self.world)
        self._known_replicas = self.world.state(TOPIC).target
        await self._go_on_and_take_down(node, everyone=True)
        restores.put_back_metadata(self.world, copy)
        self._take_stock()

    async def _go_on_and_take_down(self, node, everyone=False):
        world, random = self.world, self.random
        await trio.sleep(random.uniform(0.2, 4))
        nodes = world.nodes if everyone or random.random() < 0.6 else [node]
        # The damaged broker matters most if it goes last.
        order = sorted(nodes, key=lambda each: random.random() + 0.5 * (each == node))
        pause = random.choice((0, 0, 0.5))
        for each in order:
            await (world.crash(each) if random.random() < 0.5 else world.stop(each))
            await trio.sleep(pause)
        await restores.take_down(world, *(nodes if everyone else [node]))

    def _take_stock(self):
        self._struck_at = trio.current_time()
        logs = {
            node: restores.synced_log(self.world, node, f"{TOPIC}-0") for node in self.world.nodes
        }
        for value in self._sent:
            self._holders[value] = [node for node, log in logs.items() if value in log]

    async def _start_all(self):
        async def start(node):
            if not self.world.image(node):
                await trio.sleep(self.random.choice((0, 0, 0.05, 1, 4)))
                await restores.bring_up(self.world, node)
            self._back_at[node] = trio.current_time()

        async with trio.open_nursery() as nursery:
            for node in self.world.nodes:
                nursery.start_soon(start, node)

    def _could_know_better(self, value, served):
        holders = self._holders.get(value)
        if holders is None:
            return True
        if self._known_replicas is not None:
            return any(node in self._known_replicas for node in holders)
        if self._unwitting is None:
            return True
        if any(self._unwitting in self._holders[each] for each in self._dropped(served)):
            return False  # Its copy had a tail of its own, and either log could be the older one.
        # It could have asked any broker that was back before it took a write that it then kept.
        later = (at for each, at in self._sent.items() if each in served and at > self._struck_at)
        wrote_at = min(later, default=trio.current_time())
        calm = self.world.was_calm(self._struck_at - _MEETING_SECONDS, wrote_at + _MEETING_SECONDS)
        return calm and any(self._back_at[node] < wrote_at - 0.1 for node in holders)

    def _moves_have_ended(self):
        others = set(self.world.nodes) - set(self.world.state(TOPIC).replicas)
        return not any(
            self.world.disk(node).exists(f"{restores.DATA}/{TOPIC}-0") for node in others
        )

    def _dropped(self, served):
        """The values from before the accident that were never committed."""
        return [v for v in self._holders if v not in served and v not in self._acknowledged]

    async def check(self, caller):
        await self.world.until(self._moves_have_ended, "moved replicas to be deleted")
        served = {record.value: record.offset for record in await caller.read_all(TOPIC, 0)}
        for value, offset in self._acknowledged.items():
            if served.get(value) == offset or self._holders.get(value) == []:
                continue
            assert not self._could_know_better(value, served), (
                f"{value} is lost from offset {offset}"
            )
            self.world.note("set aside", value)
            is_kept = restores.is_set_aside(self.world, value)
            assert is_kept, f"{value} is gone from offset {offset}, and was not set aside"
