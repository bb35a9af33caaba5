import errno

import pytest
from klamm.protocol.records import Codec, Record, build_batch, iter_records
from klamm.storage.compaction import chunk
from klamm.storage.compaction.sieve import Sieve
from klamm.storage.errors import Damage, StorageError
from support.compaction import Compacted
from support.logs import NOW, append_batch, batches_of, commit, end_transaction, run

HORIZON = NOW + 1000


def in_transaction(producer_id, sequence=0):
    return {
        "producer_id": producer_id,
        "producer_epoch": 0,
        "base_sequence": sequence,
        "transactional": True,
    }


def leftovers(topic):
    return [name for name in topic.disk.list_directory(topic.log.folder.path) if "cleaned" in name]


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("codec", Codec)
def test_survivors_keep_their_offsets_times_and_headers(codec):
    topic = Compacted()
    records = [
        Record(b"a", b"old", (), 900, 0),
        Record(None, b"from before the topic was compacted", (), 5, 1),
        Record(b"", b"x" * 300_000, (("h", b"v"), ("null", None)), 30, 2),
        Record(b"a", None, (), 20, 3),
    ]
    append_batch(topic.log, build_batch(records, NOW, codec=codec))
    topic.clean()
    ((header, batch),) = batches_of(topic.log)
    assert list(iter_records(batch)) == records[2:]
    assert (header.codec, header.base_offset, header.last_offset) == (codec, 0, 3)
    assert (header.max_timestamp, header.delete_horizon) == (30, HORIZON)


def test_batches_that_expand_greatly_are_taken_a_few_at_a_time():
    topic = Compacted(segment_bytes=1 << 20)
    for number in range(6):
        topic.put(f"big={'x' * 900_000}", f"{number}=v", codec=Codec.ZSTD)
    topic.clean()
    assert list(topic.stored()) == [1, 3, 5, 7, 9, 10, 11]


def test_only_a_compacted_log_that_is_dirty_enough_is_due():
    topic = Compacted(min_cleanable_dirty_ratio=0.5)
    topic.put("a=1")
    topic.clean()
    assert topic.plan() is None
    topic.put("a=2")
    topic.close_segment()
    assert topic.plan() is None
    topic.put("a=3")
    assert topic.plan() is None
    topic.close_segment()
    assert topic.plan() is not None
    topic.log.config.cleanup_policy = ("delete",)
    assert topic.plan() is None


def test_young_records_neither_go_nor_supersede():
    topic = Compacted(min_compaction_lag_ms=100)
    topic.put("a=1", "a=2")
    topic.close_segment()
    topic.put("a=3", "a=4", time=NOW + 50)
    assert topic.plan(NOW + 99) is None
    topic.clean(NOW + 100)
    assert topic.stored() == {1: "a=2", 2: "a=3", 3: "a=4"}


def test_the_maximum_lag_closes_an_idle_segment_and_beats_the_ratio():
    topic = Compacted(max_compaction_lag_ms=100, min_cleanable_dirty_ratio=1.0)
    topic.put("a=1", "a=2")
    commit(topic.log)
    assert topic.plan(NOW + 100) is None
    run(topic.plan(NOW + 101))
    assert topic.stored() == {1: "a=2"}
    assert topic.plan(NOW + 500) is None


def test_an_idle_logs_tombstone_goes_at_its_horizon_also_after_a_restart():
    topic = Compacted()
    topic.put("a=1", "a", "b=1")
    topic.clean()
    topic.reopen()
    assert topic.plan(HORIZON - 1) is None
    assert topic.stored() == {1: "a", 2: "b=1"}
    topic.clean(HORIZON)
    assert topic.stored() == {2: "b=1"}
    assert topic.plan(HORIZON * 2) is None


def test_a_later_cleaning_does_not_move_the_horizon():
    topic = Compacted()
    topic.put("a", "b=1")
    topic.clean()
    topic.put("b=2")
    topic.clean(HORIZON - 1)
    assert topic.stored() == {0: "a", 2: "b=2"}
    assert topic.headers()[0].delete_horizon == HORIZON


def test_tombstones_and_markers_wait_for_every_replica():
    topic = Compacted()
    topic.put("a")
    end_transaction(topic.log, 7, commit=True)
    topic.log.producers.expire(NOW, 0)
    topic.clean()
    assert topic.plan(HORIZON, delete_below=0) is None
    topic.put("b=1")
    topic.clean(HORIZON, delete_below=0)
    assert [header.base_offset for header in topic.headers()] == [0, 1, 2]
    topic.clean(HORIZON, delete_below=2)
    assert [header.base_offset for header in topic.headers()] == [2]


def test_it_stops_at_the_high_watermark_and_at_an_open_transaction():
    topic = Compacted()
    topic.put("a=1", "a=2")
    topic.log.roll(NOW)
    topic.log.sync()
    assert topic.plan() is None
    topic.put("a=undecided", **in_transaction(7))
    topic.put("a=3")
    topic.clean()
    assert topic.stored() == {1: "a=2", 2: "a=undecided", 3: "a=3"}


def test_an_abort_marker_outlives_its_data_and_then_goes():
    topic = Compacted()
    topic.put("a=1")
    topic.put("a=aborted", **in_transaction(7))
    topic.close_segment()
    marker = end_transaction(topic.log, 7, commit=False)
    topic.log.producers.expire(NOW, 0)
    states = []
    for now in (NOW, NOW, HORIZON - 1, HORIZON):
        topic.put("other=1")
        topic.clean(now)
        assert topic.stored()[0] == "a=1" and 1 not in topic.stored()
        states.append([h.delete_horizon for h in topic.headers() if h.is_control])
    assert states == [[None], [HORIZON], [HORIZON], []]
    assert topic.log.aborted_transactions(0, marker + 1) == []


def test_a_marker_stays_with_its_data_and_its_key_matches_nothing():
    topic = Compacted()
    commit_key = "\0\0\0\1"
    topic.put(f"{commit_key}=before")
    topic.put("a=1", **in_transaction(7))
    end_transaction(topic.log, 7, commit=True)
    topic.clean()
    assert topic.stored()[0] == f"{commit_key}=before"
    topic.put(f"{commit_key}=after")
    topic.clean(HORIZON * 2)
    assert [(h.is_control, h.delete_horizon) for h in topic.headers()][1] == (True, None)


def test_a_replica_can_rebuild_each_live_producer_from_the_cleaned_log():
    topic = Compacted()
    for sequence in (0, 2):
        topic.put("a=1", "a=2", producer_id=7, producer_epoch=3, base_sequence=sequence)
    end_transaction(topic.log, 8, commit=False, producer_epoch=5)
    for now in (NOW, HORIZON, HORIZON * 2):
        topic.put("a=3")
        topic.clean(now)
    replica = Compacted().log
    for _, batch in batches_of(topic.log):
        replica.append_replicated(batch, NOW)
    assert [(p.id, p.epoch, p.last_sequence) for p in replica.producers.active()] == [
        (7, 3, 3),
        (8, 5, -1),
    ]
    assert list(topic.stored().values()) == ["a=3"]


@pytest.mark.usefixtures("form")
@pytest.mark.parametrize("memory", [1, 200])
def test_little_memory_takes_several_passes(memory):
    topic = Compacted()
    entries = [f"{'k' * (number % 10 * 9)}={number}" for number in range(30)]
    for start in range(0, 30, 3):
        topic.put(*entries[start : start + 3])
    topic.close_segment()
    passes = 0
    while job := topic.plan(memory=memory):
        run(job)
        passes += 1
    assert 1 < passes <= 30
    assert list(topic.stored().values()) == entries[20:]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("event", ["truncation", "trimming", "cancellation"])
def test_a_job_that_is_overtaken_changes_nothing(event, when):
    topic = Compacted()
    for value in range(3):
        topic.put(f"a={value}")
        topic.close_segment()
    job = topic.plan()
    if when == "after":
        job.run()
    if event == "truncation":
        topic.log.truncate_to(2)
    elif event == "trimming":
        topic.log.advance_start(1)
        run(topic.directory.checkpoint())
    else:
        job.cancel()
    expected = topic.stored()
    if when == "before":
        job.run()
    job.finish()
    assert (topic.stored(), topic.log.cleaned_offset, leftovers(topic)) == (expected, 0, [])
    assert len(expected) >= 2


@pytest.mark.parametrize("operation", ["read", "create", "write", "sync", "rename"])
def test_a_failing_disk_loses_nothing_and_the_next_pass_works(operation):
    topic = Compacted()
    topic.put("a=1", "a=2")
    topic.close_segment()
    topic.disk.fail_once(operation, errno.ENOSPC)
    with pytest.raises(StorageError):
        run(topic.plan())
    assert (topic.stored(), leftovers(topic)) == ({0: "a=1", 1: "a=2"}, [])
    topic.clean()
    assert topic.stored() == {1: "a=2"}


@pytest.mark.usefixtures("form")
def test_a_flipped_key_takes_the_log_offline_and_supersedes_nothing():
    topic = Compacted()
    topic.put("first=1")
    topic.put("fjrst=2")
    topic.close_segment()
    path = topic.log.segments[0].path
    damaged = topic.disk.read_file(path).replace(b"fjrst", b"first")
    topic.disk.write_file(path, damaged)
    with pytest.raises(Damage):
        run(topic.plan())
    assert topic.log.offline
    assert topic.disk.read_file(path) == damaged


def test_a_rewritten_segment_is_synced_in_small_steps():
    topic, calls = Compacted(segment_bytes=1 << 30), []
    for key in range(16):
        topic.put(f"{key}={'x' * 300_000}")
    topic.disk.before_io = lambda operation, path: calls.append((operation, path))
    topic.clean()
    steps = [operation for operation, path in calls if path.endswith(".cleaned")]
    assert steps.count("sync") >= 4


def test_many_small_transactions_are_cleaned_a_few_at_a_time(monkeypatch):
    sizes, sift = [], Sieve.sift
    monkeypatch.setattr(chunk, "_MOST_TRANSACTIONAL", 3)
    monkeypatch.setattr(
        Sieve, "sift", lambda self, part: sizes.append(len(part.transactional)) or sift(self, part)
    )
    topic = Compacted()
    for number in range(20):
        topic.put(f"{number % 3}={number}", **in_transaction(7, number))
        end_transaction(topic.log, 7, commit=number != 19)
    topic.clean()
    assert topic.stored() == {32: "1=16", 34: "2=17", 36: "0=18"}
    assert (max(sizes), sum(sizes)) == (3, 40)
