"""What only Windows does. `.ci/wine` runs these on Linux."""

import ctypes
import json
import os
import subprocess
import sys

import pytest
from klamm import LocalCluster
from klamm.storage.disk.real import RealDisk
from support.process import clean_environment, run_klamm

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

IS_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")

SHOW = """
import json, os, sys
print(json.dumps([os.environ["KAFKA_BOOTSTRAP_SERVERS"][:9], *sys.argv[1:]]))
sys.exit(7)
"""
PRESSES_A_KEY = """
import os, signal, socket, sys, time
pressed = []
signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
os.kill(0, signal.CTRL_C_EVENT)
while not pressed:
    time.sleep(0.01)
host, port = os.environ["KAFKA_BOOTSTRAP_SERVERS"].split(":")
socket.create_connection((host, int(port))).close()
sys.exit(7)
"""


@pytest.fixture
def run_npm(tmp_path):
    """Node.js installs a shell script and a batch file, in a folder with a space in its name."""
    (folder := tmp_path / "Program Files").mkdir()
    (folder / "show.py").write_text(SHOW)
    (folder / "npm").write_text("#!/bin/sh\n")
    (folder / "npm.cmd").write_text(f'@"{sys.executable}" "%~dp0show.py" %*\n')
    env = clean_environment() | {"PATH": f"{folder};{os.environ['PATH']}"}
    return lambda *arguments: run_klamm("run", "--", "npm", *arguments, env=env, cwd=tmp_path)


def test_run_finds_a_batch_file_and_its_arguments_stay_text(run_npm):
    arguments = ["test", "--grep=a b", "a&echo.b", "(x|y)>z", "", "C:\\a b\\", "*.py", "~"]
    arguments += ['say "a&b"', "!OS!", "^"]
    result = run_npm(*arguments)
    assert result.returncode == 7, result.stderr
    assert json.loads(result.stdout) == ["127.0.0.1", *arguments]


@pytest.mark.skipif(IS_WINE, reason="Wine's cmd.exe expands what it has already expanded")
def test_run_keeps_percent_signs_from_cmd(run_npm):
    assert json.loads(run_npm("%OS%").stdout)[1:] == ["%OS%"]


def test_run_refuses_what_a_batch_file_would_cut_short(run_npm):
    result = run_npm("two\nlines")
    assert result.returncode == 126
    assert "line break" in result.stderr


def test_run_serves_until_the_command_has_dealt_with_ctrl_c():
    own_console = subprocess.CREATE_NO_WINDOW
    result = run_klamm("run", "--", sys.executable, "-c", PRESSES_A_KEY, creationflags=own_console)
    report = "\nKlamm's report\nTopics: none\nGroups: none\n"  # As for any command that fails.
    assert (result.returncode, result.stderr) == (7, report)


def rights_of(path):
    """The file's access list, in the text form of Windows."""
    library, access_list = ctypes.windll.advapi32, 4
    descriptor, text = ctypes.create_string_buffer(4096), ctypes.c_wchar_p()
    size = ctypes.byref(ctypes.c_ulong())
    assert library.GetFileSecurityW(str(path), access_list, descriptor, len(descriptor), size)
    assert library.ConvertSecurityDescriptorToStringSecurityDescriptorW(
        descriptor, 1, access_list, ctypes.byref(text), None
    )
    return text.value


def test_the_file_that_holds_scram_keys_is_for_its_owner_alone(tmp_path):
    with LocalCluster(data_dir=tmp_path):
        entries = rights_of(tmp_path / "cluster.metadata").rstrip(")").split(")")
    # The system, administrators and the owner. Wine keeps a Unix mode, and names its one user.
    expected = {"SY", "S-1-5-21-0-0-0-1000"} if IS_WINE else {"SY", "BA", "OW"}
    assert {entry.rpartition(";")[2] for entry in entries} == expected


def test_a_file_is_replaced_once_a_scanner_has_let_go_of_it(tmp_path, monkeypatch):
    (path := tmp_path / "scanned").write_bytes(b"old")
    with path.open() as scanner:
        monkeypatch.setattr("time.sleep", lambda seconds: scanner.close())
        RealDisk().replace_file(str(path), b"new")
    assert path.read_bytes() == b"new"


def test_a_throwaway_cluster_leaves_no_partition_whose_name_is_awkward(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with LocalCluster() as cluster:
        for topic in ("con.x", "t" * 249):
            cluster.produce(topic, "hello")
            assert [record.value for record in cluster.records(topic)] == [b"hello"]
    assert not list(tmp_path.iterdir())
