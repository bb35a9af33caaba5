"""Large records come out whole, though they are handled in pieces and in another process."""

import json
import os
import time
from functools import partial
from unittest.mock import patch

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.client.json_lines import decode_record, encode_record
from klamm.broker.console.records import pieces, side_process
from klamm.broker.console.records.side_process import LARGE_BYTES, SideProcess
from klamm.protocol.records import Record

DATA = st.none() | st.binary(max_size=12) | st.text(max_size=8).map(str.encode)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(DATA, DATA, st.lists(st.tuples(st.text(max_size=3), DATA), max_size=2))
def test_a_line_in_pieces_is_the_same_line(key, value, headers):
    record = Record(key, value, headers)
    with patch.object(pieces, "PIECE_BYTES", 3):
        line = b"".join(pieces.line_of("t", 0, record, "", {}))
    assert line == encode_record("t", 0, record) + b"\n"


def test_a_line_keeps_decoded_numbers_and_the_outcome_and_can_be_produced():
    record, decoded = Record(b"k", b"v"), {"key": b"1", "value": b"0.12345678901234567890123"}
    line = b"".join(pieces.line_of("t", 0, record, "unknown", decoded))
    assert line.endswith(
        b'_key":1,"decoded_value":%b,"transaction":"unknown"}\n' % decoded["value"]
    )
    assert decode_record(line).value == b"v"


async def test_the_side_process_takes_large_work_and_is_replaced_when_it_must(nursery, monkeypatch):
    side = SideProcess(nursery)
    assert await side.run_if_large(LARGE_BYTES, os.getpid) == os.getpid()
    first = await side.run_if_large(LARGE_BYTES + 1, os.getpid)
    assert first != os.getpid()
    assert await side.run(partial(bytes.upper, memoryview(b"a view")[2:])) == b"VIEW"
    with pytest.raises(ValueError, match="invalid literal"):
        await side.run(partial(int, "x"))
    assert await side.run(os.getpid) == first

    with trio.move_on_after(0.05):
        await side.run(partial(time.sleep, 600))
    with pytest.raises(OSError, match="has ended"):
        await side.run(partial(os._exit, 1))
    monkeypatch.setattr(side_process, "_IDLE_SECONDS", 0)
    assert await side.run(os.getpid) != first
    while nursery.child_tasks:  # The idle process is ended.
        await trio.sleep(0.01)


def test_a_record_that_fits_only_compressed_is_filtered_copied_and_sent_again(console):
    value = json.dumps({"text": "é" * 1_500_000, "last": 1}, ensure_ascii=False)
    console.submit("/topics", name="large", partitions=1)
    producer = console.producer(**{"compression.type": "gzip", "message.max.bytes": 10**7})
    producer.produce("large", value)
    assert producer.flush(60) == 0
    records = "/topics/large/records"

    assert console.submit(f"{records}/again", record="0-0").status == 303
    assert "No record matches." in console.get(f"{records}?field=text.last=1").text
    lines = console.get(f"{records}.jsonl?field=last=1").body.splitlines()
    assert [json.loads(line)["value"] for line in lines] == [value, value]
    assert console.get(f"{records}/0-1.text").body == value
