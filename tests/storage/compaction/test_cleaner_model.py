"""Random histories: compaction never changes what a reader ends up with, whenever power fails."""

from random import Random

import pytest
from klamm.protocol.records import Codec
from simulation.machine.disk import SimulatedDisk
from support.compaction import Compacted, table_of
from support.logs import NOW, end_transaction, run


def write_some(topic, random, history):
    """Appends plain and transactional batches, and notes the committed entries in `history`."""
    sequences = {each.id: each.last_sequence + 1 for each in topic.log.producers.active()}
    pending = {}

    def end(producer):
        commit, entries = random.random() < 0.6, pending.pop(producer)
        end_transaction(topic.log, producer, commit)
        history.update(entries if commit else {})

    for _ in range(random.randint(5, 25)):
        producer = random.choice([-1, -1, 1, 2])
        if producer in pending and random.random() < 0.5:
            end(producer)
            continue
        entries = [
            random.choice("abcdefgh") + random.choice(["", *[f"={random.randrange(999)}"] * 2])
            for _ in range(random.randint(1, 4))
        ]
        options = {"codec": random.choice([Codec.NONE, Codec.NONE, Codec.LZ4])}
        if producer >= 0:
            sequence = sequences.get(producer, 0)
            sequences[producer] = sequence + len(entries)
            options |= {"producer_id": producer, "producer_epoch": 0, "base_sequence": sequence}
        base = topic.put(*entries, transactional=producer >= 0, **options)
        (history if producer < 0 else pending.setdefault(producer, {})).update(
            enumerate(entries, base)
        )
    for producer in list(pending):
        end(producer)
    topic.close_segment()


def check(topic, history):
    assert not topic.log.offline
    seen = topic.committed()
    assert seen.items() <= history.items()
    assert table_of(seen) == table_of(history)


def clean_fully(topic, history, now):
    """Afterwards nothing but the latest values is left."""
    topic.close_segment()
    while job := topic.plan(now):
        run(job)
        now += 1000
    check(topic, history)
    assert len(topic.stored()) == len(table_of(history))


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("seed", range(10))
def test_any_history(seed):
    random, history = Random(seed), {}
    topic = Compacted(SimulatedDisk(random, windows=seed % 2 == 1))
    for now in range(NOW, NOW + 6000, 600):
        write_some(topic, random, history)
        run(topic.plan(now, random.choice([1, 150, 4096]), random.randint(0, 2 * len(history))))
        check(topic, history)
        if random.random() < 0.3:
            topic.log.producers.expire(NOW, 0)
        if random.random() < 0.3:
            topic.reopen()
    clean_fully(topic, history, NOW + 10_000)


@pytest.mark.parametrize("segment_bytes", [100, 900])
@pytest.mark.parametrize("seed", range(2))
def test_power_fails_at_every_step(seed, segment_bytes):
    random, history = Random(seed), {}
    topic = Compacted(SimulatedDisk(random, windows=seed % 2 == 1), segment_bytes=400)
    steps = 0

    def cut_power(operation="", path=""):
        nonlocal steps
        touches_segment = path.endswith(".log") and operation not in ("open", "read")
        if touches_segment or operation in ("", "rename", "sync", "sync_directory"):
            steps += 1
            survivor = Compacted(topic.disk.after_power_cut(Random(steps)))
            check(survivor, history)
            clean_fully(survivor, history, NOW + 10_000)

    for now in range(NOW, NOW + 3000, 1000):
        topic.log.config.segment_bytes = 400
        write_some(topic, random, history)
        run(topic.directory.checkpoint())
        # The small size leaves each segment on its own; the large one merges them.
        topic.log.config.segment_bytes = segment_bytes
        topic.disk.before_io = cut_power
        run(topic.plan(now))
        run(topic.directory.checkpoint())
        topic.disk.before_io = None
        for _ in range(5):
            cut_power()
    assert steps > 40
