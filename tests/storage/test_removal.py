"""Log data leaves its place only through `removal.remove`.

The simulated disk holds every test and every simulation seed to that. This file also reads the
source, for the paths that none of them takes.
"""

import ast
from pathlib import Path
from random import Random

import klamm.storage
import pytest
from klamm.storage import folder
from klamm.storage.removal import Reason
from simulation.machine.disk import SimulatedDisk
from support.logs import append, commit, open_directory, open_log, run

STORAGE = Path(klamm.storage.__file__).parent
# What else may cut a file, rename one or remove a tree, and why no log loses records by it.
HARMLESS = {
    ("segment/rewrite.py", "_flush"): "empties its own unfinished file",
    ("tools/repair.py", "write"): "empties its own unfinished file",
    ("tools/repair.py", "_mend"): "renames a summary",
    ("log/log.py", "fail"): "renames a summary",
    ("journal/journal.py", "_remove_files"): "sets a damaged journal aside",
    ("diverged.py", "_trim"): "holds the copies of what followers cut to their bound",
    ("folder.py", "take_over"): "moves a directory in",
}


def test_no_other_function_in_storage_cuts_or_moves_files():
    found = set()
    for path in STORAGE.rglob("*.py"):
        name = path.relative_to(STORAGE).as_posix()
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(function, ast.FunctionDef) and not name.startswith("disk/"):
                used = {node.attr for node in ast.walk(function) if isinstance(node, ast.Attribute)}
                if used & {"truncate", "rename", "remove_tree", "rmtree", "unlink"}:
                    found.add((name, function.name))
    assert found == {("removal.py", "remove"), *HARMLESS}


def filled():
    disk = SimulatedDisk(Random(0))
    directory = open_directory(disk)
    log = open_log(directory)
    for _ in range(10):
        append(log, b"acknowledged".ljust(100))
    commit(log)
    return disk, directory, log


def test_the_simulated_disk_fails_any_other_code_that_removes_a_segment(monkeypatch):
    _, directory, log = filled()
    monkeypatch.setattr(folder, "SUMMARY", folder.LOG)
    log.advance_start(9)
    with pytest.raises(AssertionError, match=r"Folder\.remove_segment removes"):
        run(directory.checkpoint())


def holds(disk, path):
    try:
        return any(holds(disk, f"{path}/{name}") for name in disk.list_directory(path))
    except NotADirectoryError:
        return b"acknowledged" in disk.read_file(path)


@pytest.mark.parametrize("reason", Reason)
def test_only_a_stated_reason_destroys_records(reason, caplog):
    disk, directory, log = filled()
    directory.remove_log(log, reason)
    directory.close()
    destroys = reason.name in ("TRIMMED", "COMPACTED", "DELETED", "UNACKNOWLEDGED")
    assert holds(disk, "/data") != destroys
    assert ("`klamm log " in caplog.text) != destroys
