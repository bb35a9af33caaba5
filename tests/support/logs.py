"""Logs on a disk of the test's choosing, without a broker around them."""

import sys
from random import Random
from types import SimpleNamespace

from klamm.protocol.records import (
    Record,
    build_batch,
    build_marker,
    iter_batches,
    iter_records,
    read_header,
)
from klamm.storage.data_dir import DataDirectory

TOPIC_ID = b"t" * 16
NOW = 1_000_000


def log_config(**changes):
    defaults = {
        "cleanup_policy": ("delete",),
        "retention_ms": -1,
        "retention_bytes": -1,
        "segment_bytes": 600,
        "segment_ms": 1 << 50,
        "segment_jitter_ms": 0,
        "segment_index_bytes": 1 << 20,
        "index_interval_bytes": 150,
        "delete_retention_ms": 1000,
        "min_cleanable_dirty_ratio": 0.0,
        "min_compaction_lag_ms": 0,
        "max_compaction_lag_ms": (1 << 63) - 1,
    }
    return SimpleNamespace(**defaults | changes)


def open_directory(disk, path="/data", durable=True, **options):
    # Names of deleted directories are drawn from this, so each start needs another seed.
    random = getattr(disk, "random", None) or Random()
    disk = disk.mount() if hasattr(disk, "mount") else disk
    return DataDirectory.open(disk, str(path), durable=durable, random=random, **options)


def open_log(directory, topic="events", index=0, topic_id=TOPIC_ID, **config):
    return directory.open_log(topic, index, topic_id, log_config(**config), NOW)


def append_batch(log, batch, epoch=0, now=NOW):
    return log.append(memoryview(batch), read_header(batch), epoch, now)


def append(log, *values, epoch=0, time=NOW, **producer):
    batch = build_batch([Record(None, value) for value in values], time, **producer)
    return append_batch(log, batch, epoch)


def end_transaction(log, producer_id, commit, producer_epoch=0, coordinator_epoch=0, epoch=0):
    marker = build_marker(producer_id, producer_epoch, commit, coordinator_epoch, NOW)
    return append_batch(log, marker, epoch)


def commit(log):
    """What a leader without followers does before it acknowledges."""
    log.sync()
    log.high_watermark = log.end_offset


def open_journal(directory, capacity=4000):
    run(directory.plan_journal(capacity))
    assert directory.journal.is_open


def make_durable(directory, *logs):
    """What the syncer does before it acknowledges."""
    for log in logs:
        if log.needs_own_sync:
            log.sync()
    run(directory.journal.plan_write())
    for log in logs:
        if log.needs_own_sync:  # The journal has failed.
            log.sync()
        assert log.durable_offset == log.end_offset
        log.high_watermark = log.end_offset


def called_by(function):
    frame = sys._getframe()
    while frame and frame.f_code.co_qualname != function:
        frame = frame.f_back
    return frame is not None


def run(job):
    if job:
        job.run()
        job.finish()


def batches_of(log, max_bytes=1 << 20):
    offset = log.start_offset
    while region := log.read(offset, max_bytes, log.end_offset, True):
        yield from iter_batches(region.read())
        offset = region.next_offset


def contents(log, max_bytes=1 << 20):
    """The value of each record from the start on, by offset."""
    return {
        record.offset: record.value
        for _, batch in batches_of(log, max_bytes)
        for record in iter_records(batch)
        if record.offset >= log.start_offset
    }


def rewrite_keeping(log, segments, keep):
    """A sealed rewrite with the batches whose headers `keep` accepts."""
    rewrite = log.rewrite(segments)
    for segment in segments:
        for header, batch in iter_batches(log.folder.volume.disk.read_file(segment.path)):
            if keep(header):
                rewrite.write(batch)
    rewrite.seal()
    return rewrite
