"""The console's way to the brokers of its process."""

import threading

import pytest
import trio
from klamm.broker.client.in_process import InProcessClient
from klamm.broker.client.reader import SLICE_BYTES
from klamm.broker.config import Settings
from klamm.broker.console.records.filters import Filter
from klamm.broker.console.records.side_process import SideProcess
from klamm.broker.console.records.snapshot import Snapshot
from klamm.broker.launch import Brokers
from klamm.broker.sandbox.view import View
from klamm.protocol.compression import Codec
from klamm.protocol.messages.fetch import FETCH
from klamm.protocol.messages.produce import PRODUCE
from klamm.protocol.records import Record, build_batch, iter_records
from klamm.storage.disk.file_cache import CachedFile
from support.simulated import fetch_request, produce_request


async def test_large_records_are_read_without_sharing_open_files_with_a_thread(
    nursery, tmp_path, monkeypatch
):
    def open_file(file, create=False, real=CachedFile.open):
        assert threading.current_thread() is threading.main_thread()
        return real(file, create)

    given = {"listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": str(tmp_path)}
    brokers = Brokers(Settings(given | {"create.topics": "t"}))
    await nursery.start(brokers.run)
    inside, value = InProcessClient(View(brokers)), bytes(100_000)
    inside.timeout = 60
    await inside.request(
        1, PRODUCE, produce_request("t", build_batch([Record(None, value)], 0)), 12
    )

    monkeypatch.setattr(CachedFile, "open", open_file)
    response = await inside.request(1, FETCH, fetch_request("t", 0), 12)
    records = iter_records(response.responses[0].partitions[0].records)
    assert [record.value for record in records] == [value]


@pytest.mark.parametrize("count", [1, 8000])
async def test_a_large_batch_is_read_and_searched_with_pauses(nursery, count, tmp_path):
    async def count_pauses():
        while True:
            await trio.lowlevel.checkpoint()
            pauses.append(None)

    given = {"listeners": "PLAINTEXT://127.0.0.1:0", "log.dirs": str(tmp_path)}
    brokers = Brokers(Settings(given | {"create.topics": "t"}))
    await nursery.start(brokers.run)
    inside, size = InProcessClient(View(brokers)), 24 * SLICE_BYTES // count
    inside.timeout = 60
    # In the one record, the word lies across two slices.
    values = [bytes(size)] * (count - 1) + [bytes(size - 3) + b"Needle"]
    batch = build_batch([Record(None, value) for value in values], 0, codec=Codec.ZSTD)
    await inside.request(1, PRODUCE, produce_request("t", batch), 12)

    pauses = []
    nursery.start_soon(count_pauses)
    snapshot = await Snapshot(inside, View(brokers).topic("t"), SideProcess(nursery)).look()
    page = await snapshot.page(Filter({"q": "needle"}), {}, {}, forward=True, most=50)
    assert [hit.record.value for hit in page.hits] == values[-1:]
    assert len(pauses) > 2 * 20  # For each slice: when it is expanded, and when it is searched.
