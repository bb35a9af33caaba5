"""Klamm installed as a user would, outside the checkout, serves a real client."""

import re
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from harness.processes import Process, run
from harness.requests import now
from support.clients import CODECS, Confluent, Target, sample_messages

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the checkout's files as they are now, without what building left there."""
    copy = tmp_path_factory.mktemp("source")
    listing = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT)
    for name in listing.stdout.splitlines():
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    unconfigured = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    for command in (["init"], ["add", "."], [*author, "commit", "--message=Snapshot"]):
        run("git", *command, cwd=copy, env=unconfigured)
    return copy


def install(directory, requirement, env=None):
    """Returns the new environment's directory of commands."""
    venv.create(directory / "venv")
    commands = directory / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", commands / "python"]
    run(*pip, "install", "--no-compile", requirement, env=env, cwd=directory, timeout=280)
    return commands


def validator_path(commands):
    code = "import klamm.protocol.walk as walk; print(walk.__file__)"
    path = Path(run(commands / "python", "-I", "-c", code).stdout.strip())
    assert path.is_relative_to(commands.parent)
    return path


def check_that_it_serves(commands, directory):
    # Users' own modules often have the names of our three folders.
    for name in ("broker", "protocol", "storage"):
        (directory / f"{name}.py").write_text("raise ImportError('a module of the user')")
    command = [commands / "klamm", "serve", "--port", 0, "--topic", f"sample:{len(CODECS)}"]
    with Process(*command, cwd=directory, env={"PYTHONPATH": str(directory)}) as server:
        server.wait_for_output("Klamm is ready on")
        bootstrap = re.search(r"ready on (\S+)", server.output())[1]
        targets = [Target("sample", index, codec) for index, codec in enumerate(CODECS)]
        messages = sample_messages(now())
        Confluent().write(bootstrap, targets, messages)
        found = Confluent().read(bootstrap, targets, len(messages))
        assert found == dict.fromkeys(targets, messages)
        assert server.stop() == 0
    assert (directory / "klamm-data" / "sample-0").is_dir()


def test_from_a_wheel_built_from_the_source_distribution(source, tmp_path):
    build = [sys.executable, "-m", "build", "--outdir", tmp_path, source]
    run(*build, env={"CFLAGS": "-O0 -g0"}, cwd=tmp_path, timeout=280)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert all(name.startswith("klamm/") for name in names)
    assert not {name.split("/")[1] for name in names} & {"setup.py", "tests", "compat"}

    commands = install(tmp_path, wheel)
    assert validator_path(commands).suffix == ".so"
    check_that_it_serves(commands, tmp_path)


def test_from_a_git_url_with_no_compiler(source, tmp_path):
    only_git = tmp_path / "path"
    only_git.mkdir()
    (only_git / "git").symlink_to(shutil.which("git"))
    no_compiler = {"PATH": str(only_git), "CC": "cc"}
    commands = install(tmp_path, f"git+{source.as_uri()}", no_compiler)
    assert validator_path(commands).suffix == ".py"
    check_that_it_serves(commands, tmp_path)
