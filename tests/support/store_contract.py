"""What every metadata store promises. A subclass provides the fixtures `connect` and `clock`."""

import pytest
import trio
from klamm.broker.cluster.store import MAX_ENTRY_BYTES, TRIM_MARGIN, ClusterError, Members, Tail
from klamm.broker.metadata.image import Endpoint
from klamm.broker.metadata.records import BrokerRegistered


def broker(node, directory=None):
    endpoints = {"PLAINTEXT": Endpoint("localhost", 9000 + node)}
    return BrokerRegistered(node, endpoints, bytes([directory or node]) * 16)


async def until(store, read, expected):
    """Relies on `changed`: a store that misses a change hangs here."""
    with trio.fail_after(60):
        while True:
            changed = store.changed.next()
            if await read() == expected:
                return
            await changed.wait()


class StoreContract:
    async def test_one_of_several_writers_gets_each_index(self, connect, clock):
        stores = [await connect() for _ in range(3)]
        won = {}

        async def write(store, entry):
            for index in range(1, 11):
                if await store.append(index, entry):
                    assert index not in won
                    won[index] = entry

        async with trio.open_nursery() as nursery:
            for number, store in enumerate(stores):
                nursery.start_soon(write, store, b"from %d" % number)
        for store in stores:
            assert await store.read(0, fresh=True) == Tail([won[i] for i in range(1, 11)])

    async def test_an_index_cannot_be_skipped(self, connect, clock):
        assert not await (await connect()).append(2, b"early")

    async def test_a_reader_is_told_of_each_entry(self, connect, clock):
        writer, reader = await connect(), await connect()
        for index in range(1, 4):
            assert not (await reader.read(index - 1)).entries
            assert await writer.append(index, b"entry")
            await until(reader, lambda after=index - 1: reader.read(after), Tail([b"entry"]))

    async def test_a_snapshot_stands_in_for_trimmed_entries(self, connect, clock):
        writer, last = await connect(), TRIM_MARGIN + 10
        for index in range(1, last + 1):
            assert await writer.append(index, b"%d" % index)
        snapshot = bytes(range(256)) * (MAX_ENTRY_BYTES // 100)  # several chunks
        await writer.save_snapshot(last - 3, b"older")
        await writer.save_snapshot(last - 1, snapshot)
        await writer.save_snapshot(last - 2, b"late")
        reader = await connect()
        assert await reader.read(0, fresh=True) == Tail([b"%d" % last], snapshot)
        assert await reader.read(last - 2) == Tail([b"%d" % (last - 1), b"%d" % last])

    async def test_the_largest_entry_fits(self, connect, clock):
        store, entry = await connect(), bytes(MAX_ENTRY_BYTES)
        assert await store.append(1, entry)
        assert await store.read(0, fresh=True) == Tail([entry])

    async def test_the_title_of_controller_passes_on(self, connect, clock):
        first, second, third = [await connect() for _ in range(3)]
        await first.join(broker(7))
        assert await first.members() == Members((7,), 7)
        await second.join(broker(2))
        await until(second, second.members, Members((2, 7), 7))
        await first.leave()
        await until(second, second.members, Members((2,), 2))
        await third.join(broker(3))
        second.close()
        await until(third, third.members, Members((3,), 3))

    async def test_an_id_is_used_once(self, connect, clock):
        await (await connect()).join(broker(1))
        with pytest.raises(ClusterError, match="id 1 is in use"):
            await (await connect()).join(broker(1, directory=2))
