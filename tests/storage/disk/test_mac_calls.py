"""The syncs of macOS, with its system calls stood in for."""

import errno
import os
import sys

import pytest

if sys.platform == "win32":
    pytest.skip("needs fcntl", allow_module_level=True)

from klamm.storage.disk import posix_calls

F_FULLFSYNC = getattr(posix_calls.fcntl, "F_FULLFSYNC", 51)


def calls_to_sync(monkeypatch, directory, failure=None):
    calls = []

    def fcntl(fd, command):
        calls.append(command)
        if failure:
            raise OSError(failure, os.strerror(failure))

    monkeypatch.setattr(posix_calls.fcntl, "fcntl", fcntl)
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append("fsync"))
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
