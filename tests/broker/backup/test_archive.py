"""The archive of a stopped broker, and what a restore refuses."""

import gzip
import io
import os
import shutil
import tarfile
from random import Random

import pytest
from click.testing import CliRunner
from klamm.broker.cli import main
from klamm.storage.data_dir import RESTORING_MARK, lock_directory
from klamm.storage.disk.real import RealDisk
from support.process import ServeProcess, run_klamm


@pytest.fixture(autouse=True)
def keep_pytests_signals(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *arguments: None)


def klamm(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def refusal(*arguments):
    result = klamm(*arguments)
    assert result.exit_code == 1, result.output
    return result.output.splitlines()[-1]


def files(root):
    found = (path for path in root.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(root): (path.read_bytes(), path.stat().st_mode) for path in found}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    root = tmp_path_factory.mktemp("stopped") / "dätä dir"
    with ServeProcess("--data-dir", root, "--topic", "t") as broker:
        sent = run_klamm("produce", "t", "-b", broker.bootstrap_servers, input="one\ntwo\n")
        assert (sent.returncode, broker.stop()) == (0, 0)
    return root


@pytest.fixture
def made(stopped, tmp_path):
    path = tmp_path / "my backup.tar"
    assert klamm("backup", path, "--data-dir", stopped).exit_code == 0
    return path


@pytest.mark.parametrize("saved_as", [bytes, gzip.compress])
def test_a_private_archive_restores_every_file(stopped, made, tmp_path, saved_as):
    assert made.stat().st_mode & 0o077 == 0
    made.write_bytes(saved_as(made.read_bytes()))
    (tmp_path / "mount" / "lost+found").mkdir(parents=True)
    assert klamm("restore", made, "--data-dir", tmp_path / "mount").exit_code == 0
    assert files(tmp_path / "mount") == files(stopped)


def test_nothing_is_overwritten(stopped, made):
    before = made.read_bytes(), files(stopped)
    assert "exists already" in refusal("backup", made, "--data-dir", stopped)
    assert "is not empty" in refusal("restore", made, "--data-dir", stopped)
    assert "outside the data" in refusal("backup", stopped / "a.tar", "--data-dir", stopped)
    assert (made.read_bytes(), files(stopped)) == before


def test_wrong_places_are_named(stopped, tmp_path):
    assert "not a data directory" in refusal("backup", tmp_path / "a", "--data-dir", tmp_path / "x")
    assert "no directory" in refusal("backup", tmp_path / "x" / "a", "--data-dir", stopped)
    assert os.listdir(tmp_path) == []


def test_a_member_of_a_cluster_must_be_stopped_and_needs_its_zookeeper(stopped, tmp_path):
    member = shutil.copytree(stopped, tmp_path / "member")
    (member / "cluster.metadata").unlink()
    assert "--zookeeper" in refusal("backup", tmp_path / "a", "--data-dir", member)
    unlock = lock_directory(RealDisk(), str(member), durable=False)
    assert "backed up stopped" in refusal("backup", tmp_path / "a", "--data-dir", member)
    unlock()


def test_a_damaged_archive_restores_nothing_or_else_everything(stopped, made, tmp_path):
    whole, random, refused = made.read_bytes(), Random(0), 0
    used = [position for position, byte in enumerate(whole) if byte]
    damaged = [b"", b"not a tar file" * 100, gzip.compress(whole)[:500]]
    damaged += [whole[:position] for position in random.sample(used, 15)]
    for position in random.sample(used, 40):
        damaged.append(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
    for number, data in enumerate(damaged):
        made.write_bytes(data)
        target = tmp_path / str(number)
        if klamm("restore", made, "--data-dir", target).exit_code:
            refused += 1
            assert os.listdir(target) == [".lock"]
        else:  # The damage hit nothing that counts, such as the archive's date.
            assert files(target) == files(stopped)
    assert refused > 50


@pytest.mark.parametrize("name", ["data/../escaped", "escaped", "data/link"])
def test_a_member_cannot_lead_out_of_the_data_directory(made, tmp_path, name):
    with tarfile.open(made, "a") as archive:
        member = tarfile.TarInfo(name)
        if name == "data/link":
            member.type, member.linkname = tarfile.SYMTYPE, ".."
        archive.addfile(member, io.BytesIO())
    assert repr(name) in refusal("restore", made, "--data-dir", tmp_path / "new")
    assert sorted(os.listdir(tmp_path)) == [made.name, "new"]


def test_a_broker_refuses_a_restore_that_was_killed(stopped, tmp_path):
    half = shutil.copytree(stopped, tmp_path / "half")
    (half / RESTORING_MARK).touch()
    assert "did not finish" in run_klamm("serve", "--port", 0, "--data-dir", half).stderr
