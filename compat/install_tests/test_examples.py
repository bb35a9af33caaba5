"""The examples in the docs run as they stand, from an installed package, in a user's project.

A Python block is run, by pytest if it defines a test. A block whose first line is a comment that
names a file is saved for the next one. A block with a title is saved under that name for all the
examples of its page. Of a shell block, the `klamm` commands are run in order.
Wherever an example says localhost:9092 it gets a broker of the test's own.

The Python blocks also pass strict mypy. `test_other_examples.py` has the rest of the blocks.
"""

import os
import re
import shutil
import sys

import pytest
from harness.install import install, newest_python, users_project
from harness.manual import ADDRESS, COMMAND, blocks, klamm_lines, runs_anywhere, stays_here
from harness.processes import Process, run
from klamm import LocalCluster

CLIENTS = ["aiokafka", "confluent-kafka[avro]", "kafka-python", "pytest"]
FILE_NAME = re.compile(r"# (\w+\.(py|ini|toml))\n")


def python_examples():
    files = {}
    for place, language, code, titled in blocks():
        if name := FILE_NAME.match(code):
            files[name[1]] = code
        elif language == "python":
            yield pytest.param(code, titled | files, id=place)
            files = {}


def shell_examples():
    for place, language, code, titled in blocks():
        if lines := [line for line in klamm_lines(code) if runs_anywhere(language, line)]:
            yield pytest.param(lines, titled, id=place)


@pytest.fixture(scope="module", params=["this Python", "the newest Python"])
def commands(request, wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("examples")
    if request.param == "this Python":
        return install(directory, wheel, *CLIENTS)
    if (python := newest_python()) is None:
        pytest.skip(f"no Python here is newer than {sys.version.split()[0]}")
    # Another Python passes over the compiled modules, and runs their source.
    name, version, *_ = wheel.name.split("-")
    portable = shutil.copy(wheel, directory / f"{name}-{version}-py3-none-any.whl")
    return install(directory, portable, *CLIENTS, python=python)


@pytest.fixture
def project(tmp_path):
    return users_project(tmp_path / "project")


@pytest.mark.parametrize(("code", "files"), list(python_examples()))
def test_python(commands, project, code, files):
    assert all(map(stays_here, [code, *files.values()])), "an example may name only localhost:9092"
    is_test = re.search(r"^(async )?def test_", code, re.MULTILINE)
    with LocalCluster() as cluster:
        for name, text in {**files, "example.py": code}.items():
            (project / name).write_text(ADDRESS.sub(cluster.bootstrap_servers, text))
        run(commands / "python", *(["-m", "pytest"] if is_test else []), "example.py", cwd=project)


@pytest.mark.parametrize("commands", ["this Python"], indirect=True)
def test_python_passes_strict_mypy(commands, tmp_path):
    for example in python_examples():
        code, files = example.values
        modules = {name: text for name, text in files.items() if name.endswith(".py")}
        for name, text in {**modules, re.sub(r"\W", "_", example.id) + ".py": code}.items():
            (tmp_path / name).write_text(text)
    # aiokafka declares no types.
    (tmp_path / "mypy.ini").write_text("[mypy]\n[mypy-aiokafka.*]\nignore_missing_imports = True\n")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", commands / "python"]
    run(*mypy, ".", cwd=tmp_path, env={"PYTHONPATH": "", "MYPYPATH": ""}, timeout=280)


@pytest.mark.parametrize(("lines", "files"), list(shell_examples()))
def test_shell(commands, project, tmp_path, lines, files):
    for name, text in files.items():
        (project / name).write_text(text)
    # These stand in for the user's suites, and succeed only if they are told of a broker.
    for suite in ("go", "npm", "pytest"):
        (tmp_path / suite).write_text(
            '#!/bin/sh\nexec klamm ready "${KAFKA_BOOTSTRAP_SERVERS:?}"\n'
        )
        (tmp_path / suite).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(commands), os.environ["PATH"]])
    options = {"cwd": project, "env": {"PATH": path, "PYTHONPATH": str(project)}}
    with LocalCluster() as cluster:
        for line in lines:
            verb = COMMAND.match(line)["verb"]
            line = re.sub(r"(--[\w-]*port)[ =]\d+", r"\1 0", line.partition(" #")[0])
            if verb == "serve":
                with Process("sh", "-c", f"exec {line} --port 0", **options) as server:
                    server.wait_for_output("Klamm is ready on")
                    assert server.stop() == 0
                continue
            if verb == "seed":
                line += f" --registry {cluster.schema_registry_url}"
            if verb not in ("run", "log") and not ADDRESS.search(line):  # That is the default.
                line += (
                    " localhost:9092" if verb == "ready" else " --bootstrap-server localhost:9092"
                )
            run("sh", "-c", ADDRESS.sub(cluster.bootstrap_servers, line), **options)
