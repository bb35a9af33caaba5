"""Each function installs a client into the cache, and returns the command of its driver."""

import shutil
import sys
from pathlib import Path

from harness import java
from harness.cache import cached
from harness.install import install
from harness.processes import run

DRIVERS = Path(__file__).with_name("drivers")
_JSON = "com.google.code.gson:gson:2.11.0"
_CODECS = ("cramjam", "crc32c", "lz4", "python-snappy", "zstandard")


def with_maven(version: str, release: str, *more: str) -> list[object]:
    classpath = java.with_logger(f"org.apache.kafka:kafka-clients:{version}", _JSON, *more)
    sources = (DRIVERS / "java" / "Driver.java", DRIVERS / "java" / release / "Release.java")
    return java.program(*sources, classpath=classpath)


def with_pip(driver: str, requirement: str, *, old: bool = False) -> list[object]:
    """An `old` release has no wheel for a Python after 3.11, or does not import there."""
    python = sys.executable
    if old and sys.version_info >= (3, 12):
        python = "python3.11"
    requirements = [requirement, *([] if driver == "librdkafka" else _CODECS)]
    base = run(python, "-c", "import sys; print(sys.base_prefix, sys.version)").stdout
    directory = cached(
        "pip", (base, requirements), lambda into: install(into, *requirements, python=python)
    )
    return [directory / "venv" / "bin" / "python", DRIVERS / "python" / f"with_{driver}.py"]


def with_go(driver: str, *modules: str) -> list[object]:
    return go_program(DRIVERS / "go" / "serving", DRIVERS / "go" / driver, modules)


def go_program(
    library: Path, main: Path, modules: tuple[str, ...], cgo: bool = False
) -> list[object]:
    """Builds the package in `main`, which may import the one in `library`."""
    return _built_with_go([library, main], modules, cgo, ["build"])


def go_test(package: Path, *modules: str) -> list[object]:
    return _built_with_go([package], modules, False, ["test", "-c", "-vet=off"])


def _built_with_go(
    folders: list[Path], modules: tuple[str, ...], cgo: bool, verb: list[str]
) -> list[object]:
    def build(directory: Path) -> None:
        for folder in folders:
            shutil.copytree(folder, directory / folder.name)
        compiler = {"CGO_ENABLED": str(int(cgo)), "CC": "cc"}  # conda's Go names its own.
        options = {"cwd": directory, "env": compiler, "timeout": 900}
        run("go", "mod", "init", "driver", **options)
        run("go", "get", *modules, **options)
        # Unoptimised code compiles sooner, and the drivers mostly wait.
        flags = ("-mod=mod", "-gcflags=all=-N -l -dwarf=false")
        run("go", *verb, *flags, "-o", "program", f"./{folders[-1].name}", **options)

    sources = [path.read_bytes() for folder in folders for path in sorted(folder.iterdir())]
    return [cached("go", (modules, sources), build) / "program"]


def with_npm(driver: str, *packages: str) -> list[object]:
    return node_program(DRIVERS / "node" / f"{driver}.js", *packages)


def node_program(script: Path, *packages: str) -> list[object]:
    def download(directory: Path) -> None:
        quiet = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
        run("npm", "install", *quiet, "--prefix", directory, *packages, timeout=600)

    modules = cached("npm", packages, download) / "node_modules"
    return ["env", f"NODE_PATH={modules}", "node", script]
