"""The witness writes, and the client reads."""

from ..scene import expect, expect_records, numbered, record, until, values
from .produce import varied
from .registry import scenario

_COMPACT_AT_ONCE = {
    "cleanup.policy": "compact",
    "segment.ms": "1000",
    "min.cleanable.dirty.ratio": "0",
}


@scenario("keys, headers, times")
def contents(scene):
    topic, sent = scene.topic(), varied(scene)
    scene.write(topic, sent)
    reader = scene.client.reader(topic, offset=0)
    expect_records(reader.through(sent[-1]["value"]), sent)
    sent.append(record("while it waits"))
    scene.write(topic, sent[-1:])
    expect_records(reader.through("while it waits"), sent)


@scenario("from inside a batch")
def seek(scene):
    topic, sent = scene.topic(), numbered("record", 40)
    scene.write(topic, sent, codec="gzip")
    expect_records(scene.client.reader(topic, offset=17).through("record-39"), sent[17:], 17)


@scenario("offsets by time")
def offsets(scene):
    topic, start = scene.topic(), record("")["timestamp"] - 60_000
    scene.write(topic, [record("tick", timestamp=start + 1000 * n) for n in range(10)])
    admin = scene.client.admin()
    earliest, latest = -2, -1
    for timestamp, offset in {earliest: 0, latest: 10, start + 3000: 3, start + 6500: 7}.items():
        found = admin.offset_at(topic=topic, timestamp=timestamp)
        expect(found, offset, f"the offset for {timestamp}")


def compacted(scene, fetch_bytes):
    """The cleaner keeps each idempotent producer's last batch, so empty ones come first."""
    topic, start = scene.topic(configs=_COMPACT_AT_ONCE), record("")["timestamp"] - 60_000

    def write(second: int, keys: str) -> None:
        batch = [record(f"{key}{second}", key, timestamp=start + second * 1000) for key in keys]
        scene.write(topic, batch, idempotent=True)

    for second, keys in enumerate(("ab", "ab", "ab", "acbd", "ab", "e")):
        write(2 * second, keys)  # Their times start a segment each.
    kept = ["c6", "d6", "a8", "b8", "e10"]
    until(lambda: values(scene.contents(topic)) == kept, "compaction")
    found = scene.client.reader(topic, offset=0, fetch_bytes=fetch_bytes).through(kept[-1])
    wanted = list(zip((7, 9, 10, 11, 12), kept, strict=True))
    expect([(each["offset"], each["value"]) for each in found], wanted, "the records")


scenario("compacted", "empty batches", fetch_bytes=1 << 20)(compacted)
scenario("compacted, small fetches", "empty batches", fetch_bytes=100)(compacted)
