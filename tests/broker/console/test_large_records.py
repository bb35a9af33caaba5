"""Large records come out whole, though they are handled in pieces and in another process."""

import json
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st
from klamm.broker.client.json_lines import decode_record, encode_record
from klamm.broker.console.records import pieces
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


def test_a_record_of_many_headers_is_shown_filtered_copied_and_sent_again(console):
    headers = [[f"h{n}", f"v{n}"] for n in range(12_000)]
    console.submit("/topics", name="headed", partitions=1)
    console.produce("headed", ["value"], headers=list(map(tuple, headers)))
    records = "/topics/headed/records"

    assert "Header h49 v49 Headers and 11950 more" in console.get(records).text
    assert console.submit(f"{records}/again", record="0-0").status == 303
    assert not console.get(f"{records}.jsonl?header=h11999=v1").body
    lines = console.get(f"{records}.jsonl?header=h11999&q=v11999").body.splitlines()
    assert [json.loads(line)["headers"] for line in lines] == [headers, headers]
