"""The contract on the stores that need no server, and what is particular to each."""

import errno
from random import Random

import pytest
import trio
from klamm.broker.cluster.local_store import FILE_NAME, LocalLog
from klamm.broker.cluster.store import ClusterError, OutcomeUnknown, Tail
from klamm.broker.cluster.zookeeper.session import Create, Delete
from klamm.broker.cluster.zookeeper.store import ZooKeeperStore
from klamm.broker.config import Settings
from simulation.machine.host import simulated_host
from simulation.machine.network import SimulatedNetwork
from simulation.machine.zookeeper import SimulatedZooKeeper
from support.store_contract import StoreContract, broker

SETTINGS = Settings.parse({})


@pytest.fixture
def clock(autojump_clock):
    return autojump_clock


def new_host(seed=0):
    return simulated_host(SimulatedNetwork(), "host", seed)


async def open_file(host, durable=True):
    return (await LocalLog.open(host, "/", durable=durable)).store()


class TestMemory(StoreContract):
    @pytest.fixture
    async def log(self):
        return LocalLog()

    @pytest.fixture
    def connect(self, log):
        async def connect():
            return log.store()

        return connect


class TestFile(TestMemory):
    @pytest.fixture
    async def log(self):
        return await LocalLog.open(new_host(), "/", durable=True)

    async def test_a_failed_write_leaves_no_hole(self, autojump_clock, monkeypatch):
        host = new_host()
        store = await open_file(host)
        await store.append(1, b"one")

        def fail(file):
            raise OSError(errno.EIO, "Input/output error")

        with monkeypatch.context() as patch, pytest.raises(OutcomeUnknown):
            patch.setattr("simulation.machine.disk.SimulatedFile.sync", fail)
            await store.append(2, b"a longer entry that fails")
        assert await store.append(2, b"two")
        host.disk.power_cut()
        assert await (await open_file(host)).read(0) == Tail([b"one", b"two"])

    async def test_what_a_start_has_read_stays_even_if_the_start_before_could_not_sync(
        self, autojump_clock, monkeypatch
    ):
        host = new_host()
        store = await open_file(host)
        await store.append(1, b"one")
        with monkeypatch.context() as patch:  # As if it was killed before the sync.
            patch.setattr("simulation.machine.disk.SimulatedFile.sync", lambda file: None)
            await store.append(2, b"two")
        host.disk.fail_once("sync", path=FILE_NAME)
        with pytest.raises(ClusterError, match="Input/output"):
            await open_file(host)
        assert await (await open_file(host)).read(0) == Tail([b"one", b"two"])
        host.disk.power_cut()
        assert await (await open_file(host)).read(0) == Tail([b"one", b"two"])

    async def test_a_power_cut_loses_no_committed_entry(self, autojump_clock):
        for seed in range(30):
            host, random, index = new_host(seed), Random(seed), 0
            for _ in range(4):
                store = await open_file(host)
                tail = await store.read(0)
                known = (tail.snapshot or b"") + b"".join(tail.entries)
                assert known == bytes(range(1, index + 1))
                for _ in range(random.randint(1, 5)):
                    index += 1
                    assert await store.append(index, bytes([index]))
                    if random.random() < 0.2:
                        await store.save_snapshot(index, bytes(range(1, index + 1)))
                host.disk.power_cut()

    async def test_a_torn_tail_is_set_aside_and_other_damage_refused(self, autojump_clock):
        host, path = new_host(), f"/{FILE_NAME}"
        store = await open_file(host)
        for index in (1, 2, 3):
            await store.append(index, b"entry %d" % index)
        whole = host.disk.read_file(path).rstrip(b"\0")
        for cut in range(1, 27):
            host.disk.write_file(path, whole[:-cut])
            assert await (await open_file(host)).append(3, b"again")
            tail = await (await open_file(host)).read(0)
            assert tail == Tail([b"entry 1", b"entry 2", b"again"])
        for position in range(len(whole) - 27):
            damaged = bytearray(whole)
            damaged[position] ^= 1
            host.disk.write_file(path, damaged)
            with pytest.raises(ClusterError, match="damaged"):
                await open_file(host)

    async def test_each_torn_tail_is_kept_once_and_for_good(self, autojump_clock):
        host, path = new_host(), f"/{FILE_NAME}"
        await (await open_file(host)).append(1, b"first")
        for index, torn in enumerate((b"torn", b"torn again"), 2):
            host.disk.write_file(path, host.disk.read_file(path).rstrip(b"\0") + torn, sync=True)
            await open_file(host)  # A start that gets no further.
            assert await (await open_file(host)).append(index, b"entry")
            host.disk.power_cut()
        names = [name for name in host.disk.list_directory("/") if name.endswith(".torn")]
        assert {name: host.disk.read_file(f"/{name}") for name in names} == {
            "cluster.metadata.torn": b"torn",
            "cluster.metadata-2.torn": b"torn again",
        }

    async def test_small_entries_still_fit_on_a_full_disk(self, autojump_clock):
        host = new_host()
        await (await open_file(host)).append(1, b"first")
        host.disk.free_bytes = 0
        store = await open_file(host)
        with pytest.raises(OutcomeUnknown):
            await store.append(2, b"large" * 100_000)
        await store.save_snapshot(1, b"snapshot")
        assert await store.append(2, b"small")
        host.disk.power_cut()
        assert await (await open_file(host)).read(0) == Tail([b"first", b"small"])

    async def test_a_directory_that_is_not_durable_is_never_synced(self, monkeypatch):
        for name in ("SimulatedFile.sync", "SimulatedDisk.sync_directory"):
            monkeypatch.setattr(f"simulation.machine.disk.{name}", None)
        host = new_host()
        for index in (1, 2):
            store = await open_file(host, durable=False)
            assert await store.append(index, b"entry")
        await store.save_snapshot(2, b"both")
        assert await (await open_file(host, durable=False)).read(0) == Tail([], b"both")


class TestSimulatedZooKeeper(StoreContract):
    @pytest.fixture
    def zookeeper(self):
        return SimulatedZooKeeper()

    @pytest.fixture
    def connect(self, zookeeper):
        return lambda: ZooKeeperStore.open(zookeeper.session("host", SETTINGS), SETTINGS)

    async def test_lost_answers_never_hide_who_won(self, connect, zookeeper, clock):
        async def connect_then_lose():
            zookeeper.loss_chance = 0
            store = await connect()
            zookeeper.loss_chance = 0.4
            return store

        await self.test_one_of_several_writers_gets_each_index(connect_then_lose, clock)

    async def test_a_restart_does_not_wait_for_its_old_session(self, connect, clock):
        old, new = await connect(), await connect()
        await old.join(broker(1))
        old.close()
        with trio.fail_after(1):
            await new.join(broker(1))
        await trio.sleep(60)
        assert (await new.members()).ids == (1,)

    async def test_unreachable_zookeeper_is_named_with_the_way_out(self, connect, zookeeper, clock):
        zookeeper.stop()
        with pytest.raises(ClusterError, match=r"Cannot reach ZooKeeper.*--ignore-zookeeper"):
            await connect()

    async def test_the_znodes_of_apache_kafka_are_left_alone(self, connect, zookeeper, clock):
        zookeeper.commit([Create("/cluster"), Create("/cluster/id")], 0)
        with pytest.raises(ClusterError, match="holds an Apache Kafka cluster"):
            await connect()
        assert zookeeper.children("") == ["cluster"]

    async def test_lost_metadata_stops_the_broker(self, connect, zookeeper, clock):
        store = await connect()
        await store.append(1, b"entry")
        with pytest.raises(ClusterError, match="has lost metadata"):
            await store.read(2, fresh=True)
        zookeeper.commit([Delete("/klamm/log/1")], 0)
        with pytest.raises(ClusterError, match="has been deleted"):
            await store.read(0, fresh=True)
