"""Applications of two frameworks pass their tests on the fixture.

They get an environment of their own, because the frameworks pin older clients.
"""

import shutil
from pathlib import Path

import pytest
from harness.install import install, users_project
from harness.processes import run

APPLICATIONS = Path(__file__).with_name("applications")


@pytest.fixture(scope="module")
def commands(wheel, tmp_path_factory):
    frameworks = ["faststream[confluent,kafka]", "quixstreams"]
    return install(tmp_path_factory.mktemp("frameworks"), wheel, *frameworks, "pytest")


@pytest.mark.parametrize(
    ("application", "options"),
    [("faststream_invoices.py", ["--kafka-env=SHOP_KAFKA"]), ("quix_totals.py", [])],
)
def test_an_application_passes_its_tests(commands, tmp_path, application, options):
    project = users_project(tmp_path)
    shutil.copy(APPLICATIONS / application, project)
    run(commands / "python", "-m", "pytest", *options, application, cwd=project, timeout=240)
