"""A broker keeps nothing of the topics, producers, groups and connections that have gone."""

import gc
import platform
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial
from types import FunctionType, ModuleType, SimpleNamespace

import pytest
import trio
from klamm.broker.cli import heap
from klamm.broker.coordinators.groups.state import FORMAT as GROUP_FORMAT
from klamm.broker.coordinators.transactions.state import Transactions
from klamm.protocol.messages.create_topics import CREATE_TOPICS, CreatableTopic, CreateTopicsRequest
from klamm.protocol.messages.delete_groups import DELETE_GROUPS, DeleteGroupsRequest
from klamm.protocol.records import Record, build_batch
from simulation.shares import STATE_TOPIC as SHARE_TOPIC
from simulation.shares import Member as Sharer
from simulation.transactions import STATE_TOPIC, Transactor
from simulation.workloads import OFFSETS_TOPIC
from simulation.world import World
from support import share_requests
from support.group_members import Eager, Modern, Team
from support.simulated import open_cluster, run_simulation

# In the name of everything that comes and goes.
PASSING = "passing-"
EXPIRY_S = 20
SETTINGS = dict.fromkeys(
    (
        "offsets.retention.check.interval.ms",
        "producer.id.expiration.ms",
        "producer.id.expiration.check.interval.ms",
        "transactional.id.expiration.ms",
        "transaction.remove.expired.transaction.cleanup.interval.ms",
    ),
    str(EXPIRY_S * 1000),
)


async def come_and_go(world, name):
    await world.create_topic(name, replicas=world.nodes)
    caller = world.caller(name)
    leader, topic_id, _ = await caller.find_leader(name, 0)
    record = Record(None, b"hello")
    batch = build_batch([record], world.now(), producer_id=7, producer_epoch=0, base_sequence=0)
    await caller.produce(leader, topic_id, 0, [batch])
    producer = Transactor(caller, name, 2)
    await producer.do(producer.init())
    await producer.do(*producer.writing(name, record), *producer.committing(name, name, 1))
    await producer.do(producer.end(True))
    async with trio.open_nursery() as nursery:
        for kind in Eager, Modern:
            team = Team(world.cluster, f"{name}-{kind.__name__}", [name])
            member = team.start(nursery, kind)
            await world.cluster.until(team.is_settled)
            await member.end(politely=True)
    sharer = Sharer(caller, f"{name}-sharers", name)
    await sharer.heartbeat()
    await sharer.find_leader()
    await sharer.send(sharer.build.fetch())
    await sharer.send(sharer.build.acknowledge(epoch=share_requests.CLOSE))
    await sharer.ask_coordinator(sharer.build.heartbeat(-1))
    await sharer.ask_coordinator(
        (DELETE_GROUPS, DeleteGroupsRequest(groups_names=[sharer.build.group]))
    )
    caller.hang_up()
    await world.delete_topic(name)


def is_own(value):
    module = type(value).__module__
    return module.startswith(("klamm.broker", "klamm.storage")) and not is_outside(value)


def is_outside(value):
    """The test's own objects, and the simulated disks and network."""
    module = type(value).__module__
    return module.startswith(("support.", "simulation.")) or "simulated" in module


def kept_by(*roots):
    """Counts the broker's objects by class, and the names of what has gone by their holder."""
    counts, seen, waiting = Counter(), set(), [(root, "") for root in roots]
    while waiting:
        value, holder = waiting.pop()
        if id(value) in seen or isinstance(value, type | ModuleType) or is_outside(value):
            continue
        seen.add(id(value))
        if is_own(value):
            holder = type(value).__name__
            counts[holder] += 1
        elif isinstance(value, str) and PASSING in value:
            counts[f"a name in {holder}"] += 1
        waiting += [(each, holder) for each in held_by(value)]
    return counts


def held_by(value):
    if isinstance(value, FunctionType):
        return value.__closure__ or ()
    keys = value if isinstance(value, dict) else ()  # The collector skips those of text.
    return *gc.get_referents(value), *keys


@contextmanager
def cycles():
    """Counts what only a collection would free. A steady broker may run none for hours."""
    found = Counter()
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield found
        gc.collect()
        found.update(type(each).__name__ for each in gc.garbage if is_own(each))
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize("brokers", [1, 3])
def test_nothing_is_kept_of_what_has_gone(brokers):
    async def main():
        async with open_cluster(brokers, SETTINGS) as cluster:
            world = World(cluster)
            for name in OFFSETS_TOPIC, STATE_TOPIC, SHARE_TOPIC:
                await world.create_topic(name, replicas=world.nodes)

            async def kept_after(numbers):
                for number in numbers:
                    await come_and_go(world, f"{PASSING}{number}")
                await trio.sleep(4 * EXPIRY_S)
                tasks = cluster.nursery.child_tasks
                return kept_by(*tasks, GROUP_FORMAT, Transactions.format)

            before = await kept_after(range(2))
            with cycles() as garbage:
                after = await kept_after(range(2, 7))
            assert before["Replica"] == 3 * brokers
            assert not garbage, garbage
            assert not after - before, after - before

    run_simulation(main)


def test_a_refused_creation_and_a_watched_connection_leave_no_cycle():
    async def main():
        async with open_cluster(1, SETTINGS) as cluster:
            await cluster.create_topic("orders")
            broker = cluster.running[0]
            again = CreateTopicsRequest(topics=[CreatableTopic(name="orders")])
            with cycles() as garbage:
                with await broker.connect() as client:
                    assert (await client.request(CREATE_TOPICS, again, 5)).topics[0].error_code
                    caller = list(broker.node.server.connections)[-1].caller
                    caller.on_close[partial(id, caller)] = None  # As the console does.
                    del caller
                await trio.sleep(1)
            assert not garbage, garbage

    run_simulation(main)


def test_a_coordinators_state_is_freed_as_soon_as_its_term_ends():
    async def main():
        async with open_cluster(1, SETTINGS) as cluster, trio.open_nursery() as nursery:
            world = World(cluster)
            for name in OFFSETS_TOPIC, STATE_TOPIC, SHARE_TOPIC, "orders":
                await world.create_topic(name, replicas=world.nodes)
            caller = world.caller("orders")
            producer = Transactor(caller, "orders", 2)
            await producer.do(producer.init())
            await producer.do(*producer.committing("orders", "orders", 1))
            sharer = Sharer(caller, "sharers", "orders")
            await sharer.heartbeat()
            for kind in Eager, Modern:
                team = Team(cluster, kind.__name__, ["orders"])
                team.start(nursery, kind)
                await cluster.until(team.is_settled)
            services = cluster.running[0].services
            with cycles() as garbage:
                for runtime in (
                    services.groups,
                    services.transactions(),
                    services.shares().coordinator,
                ):
                    for _ in range(len(runtime.loaded_shards())):
                        runtime.reload(runtime.loaded_shards()[-1])
                await trio.sleep(5)
            assert not garbage, garbage
            nursery.cancel_scope.cancel()

    run_simulation(main)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has such heaps")
def test_threads_share_one_heap():
    program = """if True:
        import ctypes, threading
        from klamm.broker.cli import heap
        heap.share_one_heap()
        thread = threading.Thread(target=bytearray, args=[10_000])
        thread.start()
        thread.join()
        ctypes.CDLL(None).malloc_stats()
    """
    stats = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr
    assert stats.count(b"Arena ") == 1


def test_the_heap_is_trimmed_again_and_again(monkeypatch):
    calls = []
    monkeypatch.setattr(heap, "_LIBC", SimpleNamespace(malloc_trim=calls.append))

    async def main():
        with trio.move_on_after(100):
            await heap.trim_heap()

    run_simulation(main)
    assert [padding.value for padding in calls] == [0, 0, 0]


def test_no_collection_looks_at_all_of_a_large_heap_until_a_day_has_passed():
    program = """if True:
        import gc, trio, trio.testing, weakref
        from klamm.broker.cli.heap import keep_collections_short

        class Cycle:
            def __init__(self):
                self.itself = self

        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_collections_short)
                await trio.sleep(1)
                frozen = weakref.ref(cycle := Cycle())
                kept = [[] for _ in range(300_000)]
                assert len(gc.get_objects()) < 50_000
                del cycle
                young = weakref.ref(Cycle())
                gc.collect()
                assert frozen() and not young()
                await trio.sleep(24 * 3600)
                assert not frozen() and len(gc.get_objects()) < 50_000
                nursery.cancel_scope.cancel()

        trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
    """
    subprocess.run([sys.executable, "-c", program], check=True)


def test_counting_survivors_does_not_break_a_tuple_that_another_thread_is_making():
    program = """if True:
        import gc, sys, threading, trio, trio.testing
        from klamm.broker.cli.heap import keep_collections_short

        has_begun, may_go_on, has_ended = (threading.Event() for _ in range(3))
        made = []

        def slowly():
            yield 1
            has_begun.set()
            may_go_on.wait()

        def make():
            try:
                made.append(tuple(slowly()))
            finally:
                has_ended.set()

        def switch_threads(frame, event, function):
            if event == "c_call" and function is len:
                may_go_on.set()
                has_ended.wait()

        async def main():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(keep_collections_short)
                await trio.testing.wait_all_tasks_blocked()
                threading.Thread(target=make).start()
                has_begun.wait()
                sys.setprofile(switch_threads)
                gc.collect(0)
                sys.setprofile(None)
                may_go_on.set()
                has_ended.wait()
                nursery.cancel_scope.cancel()

        trio.run(main)
        assert made == [(1,)]
    """
    subprocess.run([sys.executable, "-c", program], check=True)
