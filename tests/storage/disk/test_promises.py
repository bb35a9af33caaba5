"""What `Disk` promises, on this machine's disk and under Windows's rules."""

import errno
import os
import threading
from contextlib import closing
from random import Random

import pytest
from klamm.storage.disk.real import RealDisk, SystemDisk
from klamm.storage.disk.windows_disk import WindowsDisk
from klamm.storage.removal import Reason
from simulation.machine.disk import SimulatedDisk
from support.logs import append, commit, contents, open_directory, open_log


def windows_disk():
    disk = SimulatedDisk(Random(0), windows=True)
    disk.make_directories("/data/folder")
    return disk


@pytest.fixture(params=["real", "simulated", "windows"])
def place(request, tmp_path):
    """A disk, a function that gives paths in a locked directory, and one that lists all there."""
    if request.param == "real":
        disk, root = RealDisk(), str(tmp_path / "dätä 日本")
        below = SystemDisk()
    else:
        below = SimulatedDisk(Random(0), windows=request.param == "windows")
        disk, root = below.mount(), os.path.abspath("/data")
    disk.make_directories(os.path.join(root, "folder"))
    unlock = disk.lock(os.path.join(root, ".lock"))
    yield disk, lambda *names: os.path.join(root, *names), lambda: below.list_directory(root)
    unlock()


def test_readers_of_a_replaced_file_keep_the_old_bytes(place):
    disk, at, names = place
    disk.write_file(at("folder", "a"), b"old")
    first, second = disk.open(at("folder", "a")), disk.open(at("folder", "a"), writable=False)
    disk.replace_file(at("folder", "a"), b"newer")
    assert disk.read_file(at("folder", "a")) == b"newer"
    assert disk.list_directory(at()) == [".lock", "folder"]
    assert first.read_at(0, 9) == b"old"
    first.close()
    assert second.read_at(0, 9) == b"old"
    second.close()
    assert names() == [".lock", "folder"]


def test_the_name_of_a_removed_file_is_free_while_it_is_read(place):
    disk, at, names = place
    disk.write_file(at("folder", "a"), b"old")
    with closing(disk.open(at("folder", "a"))) as file:
        disk.remove(at("folder", "a"))
        assert disk.list_directory(at("folder")) == []
        disk.write_file(at("folder", "a"), b"newer")
        assert file.read_at(0, 9) == b"old"
    assert names() == [".lock", "folder"]


def test_an_open_file_follows_its_directory_and_outlives_it(place):
    disk, at, names = place
    with closing(disk.open(at("folder", "a"), create=True)) as file:
        file.write_at(0, b"one")
        file.sync()
        disk.rename(at("folder"), at("moved"))
        disk.make_directory(at("folder"))
        disk.write_file(at("folder", "a"), b"another")
        file.write_at(3, b" two")
        file.sync()
        assert disk.read_file(at("moved", "a")) == b"one two"
        disk.remove_tree(at("moved"))
        assert file.read_at(0, 9) == b"one two"
    assert disk.read_file(at("folder", "a")) == b"another"
    assert names() == [".lock", "folder"]
    with pytest.raises(OSError):
        file.read_at(0, 1)


@pytest.mark.parametrize("topic", ["con.x", "NUL.", "lpt1.events", "t" * 249])
def test_every_topic_name_can_be_stored(place, topic):
    disk, at, _ = place
    directory = open_directory(disk, at("folder"))
    log = open_log(directory, topic)
    append(log, b"hello")
    commit(log)
    directory.close()
    assert f"{topic}-0" in disk.list_directory(at("folder"))
    directory = open_directory(disk, at("folder"))
    log = open_log(directory, topic)
    assert contents(log) == {0: b"hello"}
    directory.remove_log(log, Reason.DELETED)
    directory.close()
    assert not any(name.endswith(("-0", ".deleted")) for name in disk.list_directory(at("folder")))


def test_a_reader_in_a_thread_never_sees_the_files_that_replace_its_own(tmp_path):
    disk, path = RealDisk(), str(tmp_path / "a")
    disk.write_file(path, b"first")
    seen, stop = set(), threading.Event()

    def read():
        while not stop.is_set() or not seen:
            seen.add(file.read_at(0, 9))

    with closing(disk.open(path)) as file:
        reader = threading.Thread(target=read)
        reader.start()
        try:
            for _ in range(10):
                disk.replace_file(path, b"later", durable=False)
        finally:
            stop.set()
            reader.join()
    assert seen == {b"first"}


@pytest.mark.parametrize(
    "breach",
    [
        lambda disk: disk.replace_file("/data/folder/a", b""),
        lambda disk: disk.remove("/data/folder/a"),
        lambda disk: disk.rename("/data/folder", "/data/moved"),
        lambda disk: disk.make_directory("/data/con.x-0"),
        lambda disk: disk.make_directory("/data/FOLDER"),
        lambda disk: disk.make_directory("/data/folder/" + "t" * 249),
        lambda disk: disk.mount().make_directory("/data/12:00"),
    ],
)
def test_the_simulated_disk_refuses_what_windows_does(breach):
    disk = windows_disk()
    disk.open("/data/folder/a", create=True)
    with pytest.raises(OSError):
        breach(disk)


def test_a_start_clears_the_hidden_names_that_a_kill_left():
    below = windows_disk()
    disk = below.mount()
    disk.lock("/data/.lock")
    disk.open("/data/folder/a", create=True)
    disk.remove("/data/folder/a")
    below.kill()
    assert len(below.list_directory("/data")) == 3
    below.mount().lock("/data/.lock")
    assert below.list_directory("/data") == [".lock", "folder"]


def test_a_failed_replacement_leaves_the_open_file_in_place():
    below = windows_disk()
    disk = below.mount()
    file = disk.open("/data/a", create=True)
    below.fail_once("rename")
    with pytest.raises(OSError):
        disk.replace_file("/data/a", b"new")
    file.write_at(0, b"old")
    assert disk.read_file("/data/a") == b"old"
    assert below.list_directory("/data") == ["a", "a.tmp", "folder"]


def test_without_hard_links_a_reader_gets_an_error_and_never_the_new_bytes():
    below = windows_disk()
    disk = below.mount()
    file = disk.open("/data/a", create=True)
    below.fail_once("link", errno.EINVAL)
    disk.replace_file("/data/a", b"new")
    assert disk.read_file("/data/a") == b"new"
    with pytest.raises(FileNotFoundError):
        file.read_at(0, 3)


@pytest.mark.parametrize(("slow", "other"), [("sync", "a"), ("write", "b")])
def test_a_write_waits_for_no_sync_and_for_no_other_file(slow, other):
    below = windows_disk()
    disk = WindowsDisk(below)
    files = {name: disk.open(f"/data/{name}", create=True) for name in "ab"}
    ended = []

    def write_meanwhile(operation, path):
        if operation == slow:
            below.before_io = None
            writer = threading.Thread(target=files[other].write_at, args=(0, b"x"), daemon=True)
            writer.start()
            writer.join(60)
            ended.append(not writer.is_alive())

    below.before_io = write_meanwhile
    files["a"].write_at(0, b"x")
    files["a"].sync()
    assert ended == [True]


def test_any_build_of_python_can_ask_whether_a_file_is_cached(tmp_path):
    with closing(RealDisk().open(str(tmp_path / "a"), create=True)) as file:
        file.write_at(0, b"x")
        assert not file.is_cached(0) or hasattr(os, "RWF_NOWAIT")
