"""The second process: what it imports and holds, and when it ends."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import trio
from klamm.broker.console.records import side_process
from klamm.broker.console.records.side_process import LARGE_BYTES, SideProcess
from starlette.exceptions import HTTPException

UNGUARDED_SCRIPT = """
import sys
from urllib.request import urlopen
from klamm import LocalCluster

with LocalCluster(topics={"t": 1}) as cluster:
    cluster.produce("t", "x" * 100_000 + "needle")
    print(len(urlopen(cluster.console_url + "/topics/t/records.jsonl?q=needle").readlines()))
    input()
input()
"""


async def test_it_takes_large_work_and_is_replaced_when_it_must(nursery, monkeypatch):
    side = SideProcess(nursery)
    assert await side.run_if_large(LARGE_BYTES, os.getpid) == os.getpid()
    first = await side.run_if_large(LARGE_BYTES + 1, os.getpid)
    assert first != os.getpid()
    assert await side.run(partial(bytes.upper, memoryview(b"a view")[2:])) == b"VIEW"
    with pytest.raises(ValueError, match="invalid literal"):
        await side.run(partial(int, "x"))
    assert await side.run(partial(print, "This is no answer.", flush=True)) is None
    assert await side.run(os.getpid) == first

    os.kill(first, signal.SIGKILL)  # While it is idle, which no request should notice.
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    assert await side.run(os.getpid) != first

    with trio.move_on_after(0.05):
        await side.run(partial(time.sleep, 600))
    for fatal in (partial(os._exit, 1), partial(bytes, 1 << 60)):
        with pytest.raises(HTTPException, match=r"500.*has ended.*out of memory"):
            await side.run(fatal)
    monkeypatch.setattr(side_process, "_IDLE_SECONDS", 0)
    assert await side.run(os.getpid) != first
    while nursery.child_tasks:  # The idle process is ended.
        await trio.sleep(0.01)


async def test_a_users_files_do_not_replace_libraries(nursery, monkeypatch, tmp_path):
    for name in ("sitecustomize", "pickle", "trio", "klamm"):
        (tmp_path / f"{name}.py").write_text("import os; os._exit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", str(tmp_path), tmp_path, *sys.path])
    path = await SideProcess(nursery).run(partial(eval, "__import__('sys').path"))
    assert "" not in path
    assert str(tmp_path) in path  # Libraries may be there, and nowhere else.


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("is_killed", [False, True])
def test_it_holds_nothing_of_an_embedded_broker_and_ends_with_it(tmp_path, is_killed):
    (script := tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", script], bufsize=0, **pipes) as user:
        assert user.stdout.readline() == b"1\n"
        lists = Path(f"/proc/{user.pid}/task").glob("*/children")
        [child] = [pid for each in lists for pid in each.read_text().split()]
        assert sorted(os.listdir(f"/proc/{child}/fd")) == ["0", "1", "2"]
        user.kill() if is_killed else user.stdin.write(b"\n")
        deadline = time.monotonic() + 60
        while is_running(child):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert user.communicate(b"\n") == (b"", b"")
