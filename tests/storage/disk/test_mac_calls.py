"""The syncs of macOS, with its system calls stood in for."""

import errno
import os
import sys

import pytest

if sys.platform == "win32":
    pytest.skip("needs fcntl", allow_module_level=True)

from klamm import LocalCluster
from klamm.storage.disk import posix_calls, real

F_FULLFSYNC = getattr(posix_calls.fcntl, "F_FULLFSYNC", 51)


def record_calls(monkeypatch, failure=None):
    calls = []

    def fcntl(fd, command):
        calls.append(command)
        if failure:
            raise OSError(failure, os.strerror(failure))

    monkeypatch.setattr(posix_calls.fcntl, "fcntl", fcntl)
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append("fsync"))
    return calls


def calls_to_sync(monkeypatch, directory, failure=None):
    calls = record_calls(monkeypatch, failure)
    posix_calls.MacCalls().sync(0)
    posix_calls.MacCalls().sync_directory(str(directory))
    return calls


def test_files_and_directories_are_synced_past_the_drives_cache(monkeypatch, tmp_path):
    assert calls_to_sync(monkeypatch, tmp_path) == [F_FULLFSYNC] * 2


@pytest.mark.parametrize("failure", [errno.ENOTSUP, errno.EINVAL, errno.ENOTTY])
def test_a_volume_without_the_full_sync_gets_the_plain_one(monkeypatch, tmp_path, failure):
    assert calls_to_sync(monkeypatch, tmp_path, failure) == [F_FULLFSYNC, "fsync"] * 2


def test_a_failing_drive_is_not_mistaken_for_such_a_volume(monkeypatch, tmp_path):
    with pytest.raises(OSError) as failure:
        calls_to_sync(monkeypatch, tmp_path, errno.EIO)
    assert failure.value.errno == errno.EIO


def test_a_shared_flush_that_fails_is_reported(monkeypatch, tmp_path):
    record_calls(monkeypatch, errno.EIO)
    mac = posix_calls.MacCalls()
    with pytest.raises(OSError, match=os.strerror(errno.EIO)), mac.syncing_together():
        mac.sync_directory(str(tmp_path))


def test_the_drives_cache_is_flushed_seldom(monkeypatch, tmp_path):
    """Each flush takes milliseconds."""
    calls = record_calls(monkeypatch)
    monkeypatch.setattr(real, "NativeCalls", posix_calls.MacCalls)
    no_checkpoints = {"replica.high.watermark.checkpoint.interval.ms": 3_600_000}
    cluster = LocalCluster(data_dir=tmp_path / "data", settings=no_checkpoints)

    def flushes(step, *arguments, **options):
        calls.clear()
        step(*arguments, **options)
        assert calls[-1] == F_FULLFSYNC
        return calls.count(F_FULLFSYNC)

    try:
        assert flushes(cluster.start) <= 10
        assert flushes(cluster.create_topic, "orders", partitions=12) == 1
        assert flushes(cluster.produce, "orders", "first", partition=0) == 1
        assert flushes(cluster.produce, "orders", "second", partition=0) == 1
        cluster.stop()
        assert flushes(cluster.start) <= 4
    finally:
        cluster.stop()
