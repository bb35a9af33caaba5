"""Environments with Klamm installed, as a user would have them."""

import os
import re
import shutil
import sys
from pathlib import Path

from .processes import run

CHECKOUT = Path(__file__).parents[2]


def install(directory, *requirements, env=None, python=sys.executable):
    """Returns the new environment's directory of commands."""
    run(python, "-m", "venv", "--without-pip", directory / "venv")
    commands = directory / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", commands / "python"]
    run(*pip, "install", "--no-compile", *requirements, env=env, cwd=directory, timeout=280)
    return commands


def users_project(directory):
    """Fills it with modules of the names of our three folders, as users' projects often have."""
    (directory / "storage").mkdir(parents=True)
    for name in ("broker.py", "protocol.py", "storage/__init__.py"):
        (directory / name).write_text("raise ImportError('a module of the user')")
    return directory


def newest_python():
    """Of the released CPythons on the PATH, under pyenv or installed by uv."""
    folders = [Path(each) for each in os.get_exec_path()]
    folders += Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/*/bin")
    if shutil.which("uv"):
        folders += Path(run("uv", "python", "dir").stdout.strip()).glob("cpython-*/bin")
    found = [
        (int(match[1]), path)
        for folder in folders
        for path in folder.glob("python3.*")
        if (match := re.fullmatch(r"python3\.(\d+)", path.name))
    ]
    released = "import sys; sys.exit(sys.version_info.releaselevel != 'final')"
    for minor, path in sorted(found, reverse=True):
        # A shim of pyenv's is there whether or not its version is selected.
        if minor > sys.version_info.minor and not run(path, "-c", released, check=False).returncode:
            return path
    return None
