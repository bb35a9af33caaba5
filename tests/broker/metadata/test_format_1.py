"""Metadata that the first release wrote means what it meant, and is written as it could read it."""

import zlib
from base64 import b64decode
from pathlib import Path

from klamm.broker.metadata.apply import apply
from klamm.broker.metadata.decisions import register
from klamm.broker.metadata.encoding import (
    decode_entry,
    decode_snapshot,
    encode_entry,
    encode_snapshot,
)
from klamm.broker.metadata.image import Image
from klamm.broker.metadata.records import BrokerRegistered
from msgspec import msgpack

LINES = Path(__file__).with_name("format_1.txt").read_text().splitlines()
STORED = [(line[:5], b64decode(line[6:])) for line in LINES if not line.startswith("#")]


def plain(data):
    """Without our classes, so that nothing is filled in or converted."""
    return msgpack.decode(zlib.decompress(data[1:]) if data[0] else data[1:])


def replay():
    """Each stored snapshot, with the image that today's code has come to at its place."""
    image = Image()
    for kind, data in STORED:
        if kind == "entry":
            image = apply(image, decode_entry(data))
        else:
            yield data, image


def test_the_entries_replay_to_the_same_images():
    pairs = list(replay())
    assert len(pairs) == 6
    for stored, image in pairs:
        assert image == decode_snapshot(stored)


def test_each_entry_is_written_as_it_was():
    for data in (data for kind, data in STORED if kind == "entry"):
        assert encode_entry(plain(data)[0], decode_entry(data)) == data


def test_a_snapshot_differs_only_by_leaving_out_defaults():
    for stored, image in replay():
        theirs, ours = plain(stored), plain(encode_snapshot(image))
        their_brokers, our_brokers = theirs.pop("brokers"), ours.pop("brokers")
        assert ours == {name: theirs[name] for name in ours}
        assert not any(theirs[name] for name in theirs.keys() - ours.keys())
        for node, broker in our_brokers.items():
            assert broker.items() <= their_brokers[node].items()


def test_an_older_copy_registers_in_the_old_words_while_an_older_broker_remains():
    *_, (_, image) = replay()
    broker = BrokerRegistered(1, {}, b"", has_lost_data=True, has_seen_later_metadata=True)
    registration, announcement = plain(encode_entry(0, register(image, broker).records))[1]
    assert registration == {
        "type": "BrokerRegistered",
        "id": 1,
        "endpoints": {},
        "directory_id": b"",
        "may_have_lost_data": True,
    }
    assert announcement["type"] == "FeaturesChanged"
