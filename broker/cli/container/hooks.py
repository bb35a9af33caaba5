"""The shell commands that an image's variables and mounted scripts ask for before a start."""

import os
import subprocess
import tempfile
from collections.abc import Mapping

from ...config import ConfigError
from ...config.containers.images import IMAGES
from ...config.containers.table import located
from .state import leave_note, read_note

_DONE = "scripts-have-run"


def run_commands(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables, with those that the commands set."""
    variables = dict(environ)
    for image in IMAGES:
        for name, target in image.commands.items():
            is_quoted = any(f"_{{{name}}}" in text for text in variables.values())
            is_needless = image.needless_beside.get(name) in variables and not is_quoted
            if variables.get(name) and not variables.get(target) and not is_needless:
                variables[target] = _output_of(name, variables)
    return variables


def run_hooks(environ: Mapping[str, str]) -> dict[str, str]:
    """The same, after the user's scripts too. Only the broker's own start runs those."""
    variables = run_commands(environ)
    for image in IMAGES:
        for name in image.hooks:
            if variables.get(name):
                variables = _exports_of(name, variables)
    if read_note(_DONE) is None:
        for folder in (folder for image in IMAGES for folder in image.hook_folders):
            for path in sorted(located(folder).glob("*.sh")):
                _run(str(path), [str(path)], variables)
        leave_note(_DONE)
    return variables


def _output_of(name: str, variables: Mapping[str, str]) -> str:
    output = _run(name, ["-c", variables[name]], variables, subprocess.PIPE).strip()
    if not output:
        raise ConfigError(f"{name} printed nothing.")
    return output


def _exports_of(name: str, variables: Mapping[str, str]) -> dict[str, str]:
    with tempfile.NamedTemporaryFile() as listing:
        _run(name, ["-c", f'eval "${name}" && env -0 > "$0"', listing.name], variables)
        pairs = (each.partition("=") for each in os.fsdecode(listing.read()).split("\0") if each)
    return {**variables, **{name: text for name, _, text in pairs}}


def _run(
    name: str, arguments: list[str], variables: Mapping[str, str], stdout: int | None = None
) -> str:
    done = subprocess.run(["bash", *arguments], env=variables, stdout=stdout, check=False)
    if done.returncode:
        raise ConfigError(f"{name} failed with status {done.returncode}.")
    return os.fsdecode(done.stdout or b"")
