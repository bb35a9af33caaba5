"""The scripts and folders of the image, at each place where one of Kafka's images has them."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import click

from ...config.containers.images import IMAGES
from ...config.containers.volumes import OWN_VOLUME, SPARE_VOLUME
from ..script import script
from .state import STATE

_ON_PATH = "/usr/bin"
_OWN_COMMANDS = f"/opt/klamm/bin/python -I -m {__package__}"


def write_layout(root: Path) -> list[Path]:
    """Returns what the image's user may write to. People edit the entry points in place."""

    def under_root(path: str) -> Path:
        placed = root / path.lstrip("/")
        placed.parent.mkdir(parents=True, exist_ok=True)
        return placed

    for path, code in _scripts():
        under_root(path).write_text(f"#!/bin/sh\n{code}\n")
        under_root(path).chmod(0o755)
    # A new volume takes the owner of the folder that it is mounted on.
    folders = [OWN_VOLUME, SPARE_VOLUME, STATE]
    files: list[str] = []
    for image in IMAGES:
        folders += [*image.folders, *image.volumes]
        files += [*image.files, *image.kraft_files]
    for path in files:
        under_root(path).write_text("# Klamm's defaults need no settings here.\n")
    for path in folders:
        under_root(path).mkdir(exist_ok=True)
    entry_points = [path for image in IMAGES for path in image.entry_points]
    files += [path for path in entry_points if not path.startswith(_ON_PATH)]
    folders += [parent for path in files if (parent := path.rpartition("/")[0])]
    return sorted(set(map(under_root, [*folders, *files])))


def _scripts() -> Iterator[tuple[str, str]]:
    """Each script's path and code."""
    tools = {
        name: f'exec klamm script {shlex.quote(name)} "$@"'
        for name in script.list_commands(click.Context(script))
    } | {
        "kafka-server-start": _server("klamm serve"),
        "zookeeper-server-start": _server(f"{_OWN_COMMANDS} zookeeper"),
    }
    for image in IMAGES:
        yield from image.entry_points.items()
        for folder in image.script_folders:
            for name, code in tools.items():
                yield f"{folder}/{name}.sh", code
                if folder == _ON_PATH:
                    yield f"{folder}/{name}", code


def _server(command: str) -> str:
    return f'if [ "$1" = -daemon ]; then shift; {command} "$@" & else exec {command} "$@"; fi'
