"""Builds the Dockerfile and runs the image with buildah, which needs root but no container engine.

No registry is asked. Debian with its own Python and no compiler stands in for both base images.
Containers run in a network namespace that has only loopback, so nothing maps their ports.
"""

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from .cache import cached
from .install import CHECKOUT
from .names import unique
from .processes import Process, run

_BASE = ("--variant=apt", "--include=python3-venv,python-is-python3,passwd,netbase", "bookworm")
_BASE_NAMES = ("docker.io/library/python:3.13", "docker.io/library/python:3.13-slim")
_NAME = "localhost/klamm"
# Whatever a container leaves running ends with it.
_OWN_PROCESSES = ("unshare", "--pid", "--kill-child", "--mount-proc")


class BuiltImage:
    def __init__(self, directory: Path):
        self.directory = directory
        self.buildah = ["buildah", "--storage-driver", "overlay"]
        self.buildah += ["--storage-opt", "overlay.skip_mount_home=true"]
        self.buildah += ["--root", directory / "store", "--runroot", directory / "run"]

    def build(self, source: Path = CHECKOUT) -> None:
        base = cached(
            "debian", _BASE, lambda to: run("mmdebstrap", *_BASE, to / "root.tar", timeout=600)
        )
        draft = self.command("from", "scratch")
        self.command("add", draft, base / "root.tar", "/")
        # pip in the build finds and trusts the same index as pip out here.
        if authorities := os.environ.get("PIP_CERT"):
            self.command("copy", draft, authorities, authorities)
        for name in {"PIP_CERT", "PIP_INDEX_URL"} & os.environ.keys():
            self.command("config", "--env", f"{name}={os.environ[name]}", draft)
        self.command("commit", "--rm", draft, _BASE_NAMES[0])
        self.command("tag", *_BASE_NAMES)
        how = ("--isolation", "chroot", "--pull-never", "--format", "docker")
        self.command("build", *how, "--tag", _NAME, source)

    def config(self) -> dict:
        return json.loads(self.command("inspect", "--type", "image", _NAME))["Docker"]["config"]

    def command(self, *arguments: object) -> str:
        return run(*self.buildah, *arguments, timeout=600).stdout.strip()


class Network:
    """A network namespace with only loopback, and the containers in it."""

    def __init__(self, image: BuiltImage):
        self.image = image
        self.containers: list[Container] = []
        self._holder = Process(
            "unshare", "--net", "sh", "-c", "ip link set lo up && echo up && cat"
        )
        self._holder.wait_for_output("up")
        self.enter = ["nsenter", f"--net=/proc/{self._holder.pid}/ns/net"]

    def run(self, *command: object, **options):
        """Runs one of this machine's programs in the namespace."""
        return run(*self.enter, *command, **options)

    def close(self) -> None:
        for container in list(self.containers):
            container.remove()
        self._holder.close()


class Container:
    def __init__(
        self,
        network: Network,
        variables: Mapping[str, str] = {},
        volumes: Mapping[str, Path] = {},
        user: str | None = None,
        hosts: str = "127.0.0.1 localhost kafka",
        hostname: str = "kafka",
    ):
        """`volumes` has a path of this machine for each path in the container."""
        self._network, self._image = network, network.image
        self._name = self._image.command("from", "--pull-never", "--name", unique(), _NAME)
        self.root = Path(self._image.command("mount", self._name))
        self._config = self._image.config()
        for path in self._config["Volumes"]:  # Or buildah mounts its own over ours.
            self._image.command("config", "--volume", f"{path}-", self._name)
        self._processes: list[Process] = []
        network.containers.append(self)
        self._scratch = self._image.directory / self._name
        self._scratch.mkdir()
        (self.root / "etc/hosts").write_text(hosts + "\n")
        unnamed = {
            path: self._scratch / os.urandom(32).hex() / "_data" for path in self._config["Volumes"]
        }
        self.volumes = dict(sorted({**unnamed, **volumes}.items()))
        for inside, outside in self.volumes.items():
            self._create_volume(self.root / inside.lstrip("/"), outside)
        self._options = ["--isolation", "chroot", "--network", "host", "--hostname", hostname]
        for inside, outside in self.volumes.items():
            self._options += ["--volume", f"{outside}:{inside}"]
        self._options += ["--no-hosts", *(["--user", user] if user else [])]
        self._variables = [f"{name}={text}" for name, text in variables.items()]

    @staticmethod
    def _create_volume(inside: Path, outside: Path) -> None:
        """As Docker does, give a new volume the content and owner that the image has there."""
        if not outside.exists():
            outside.parent.mkdir(parents=True, exist_ok=True)
            run("cp", "--archive", inside, outside) if inside.exists() else outside.mkdir()

    def _command(self, command: Sequence[object]) -> list[object]:
        buildah = [*self._image.buildah, "run", *self._options, self._name]
        return [
            *self._network.enter,
            *_OWN_PROCESSES,
            *buildah,
            "--",
            "env",
            *self._variables,
            *command,
        ]

    def start(self, *command: object, entry_point: Sequence[str] = ()) -> Process:
        """Each of the two is the image's own unless it is given."""
        if not entry_point:
            entry_point, command = self._config["Entrypoint"], command or self._config["Cmd"]
        self._processes.append(Process(*self._command([*entry_point, *command])))
        return self._processes[-1]

    def stop(self) -> int:
        """As `docker stop` does, signals only the command that was started. Returns its status."""
        process = self._processes[-1]
        family = psutil.Process(process.pid).children(recursive=True)
        next(each for each in family if not each.cmdline()[0].startswith("buildah")).terminate()
        return process.wait()

    def run(self, *command: object, **options):
        """As `docker exec` does, without the entry point."""
        return run(*self._command(command), **options)

    def is_healthy(self) -> bool:
        _, *command = self._config["Healthcheck"]["Test"]
        return self.run(*command, check=False).returncode == 0

    def copy_in(self, path: str, text: str, mode: int) -> None:
        """As root, and all at once."""
        draft = self.root / "draft"
        draft.write_text(text)
        draft.chmod(mode)
        draft.rename(self.root / path.lstrip("/"))

    def remove(self) -> None:
        for process in self._processes:
            process.close()
        self._network.containers.remove(self)
        self._image.command("rm", self._name)
        shutil.rmtree(self._scratch)
