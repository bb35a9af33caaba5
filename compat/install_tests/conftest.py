import shutil
import sys

import pytest
from harness.install import CHECKOUT
from harness.processes import run


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
def wheel(source, tmp_path_factory):
    """Built from the source distribution, and once, because compiling is slow."""
    directory = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--outdir", directory, source]
    run(*build, env={"CFLAGS": "-O0 -g0"}, cwd=directory, timeout=280)
    [built] = directory.glob("*.whl")
    return built
