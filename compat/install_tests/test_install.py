"""Klamm installed as a user would, outside the checkout, serves a real client."""

import re
import shutil
import zipfile
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from harness.install import install, users_project
from harness.processes import Process, run
from harness.requests import now
from support.clients import CODECS, Confluent, Target, sample_messages


def validator_path(commands):
    code = "import klamm.protocol.walk as walk; print(walk.__file__)"
    path = Path(run(commands / "python", "-I", "-c", code).stdout.strip())
    assert path.is_relative_to(commands.parent)
    return path


def check_that_it_serves(commands, directory):
    users_project(directory)
    command = [commands / "klamm", "serve", "--port", 0, "--topic", f"sample:{len(CODECS)}"]
    command += ["--http-port", 0]
    with Process(*command, cwd=directory, env={"PYTHONPATH": str(directory)}) as server:
        server.wait_for_output("Klamm is ready on")
        bootstrap = re.search(r"ready on (\S+)", server.output())[1]
        targets = [Target("sample", index, codec) for index, codec in enumerate(CODECS)]
        messages = sample_messages(now())
        Confluent().write(bootstrap, targets, messages)
        found = Confluent().read(bootstrap, targets, len(messages))
        assert found == dict.fromkeys(targets, messages)
        console = re.search(r"console is on (\S+)", server.output())[1]
        for path in ("/", "/static/console.css"):
            with build_opener(ProxyHandler({})).open(console + path) as page:
                assert page.read()
        assert server.stop() == 0
    assert (directory / "klamm-data" / "sample-0").is_dir()


def test_from_a_wheel_built_from_the_source_distribution(wheel, tmp_path):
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
    commands = install(tmp_path, f"git+{source.as_uri()}", env=no_compiler)
    assert validator_path(commands).suffix == ".py"
    check_that_it_serves(commands, tmp_path)
