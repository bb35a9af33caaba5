"""The form of an image's table."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

#: Set in Klamm's own image.
IMAGE_VARIABLE = "KLAMM_IN_CONTAINER"
#: The paths in the tables are taken to lie under this. Tests move it.
ROOT = Path("/")

Variables = Mapping[str, str]
Given = Mapping[str, str]


def located(path: str) -> Path:
    """Where a path from one of the tables is."""
    return ROOT / path.lstrip("/")


class ContainerImage(msgspec.Struct, frozen=True, kw_only=True):
    """Nothing says which image a compose file was written for, so all tables apply at once.

    What would do harm under another image's file waits for one of this image's `signs`.
    """

    name: str
    signs: tuple[str, ...] = ()
    """Patterns for variables that only this image reads."""
    not_settings: tuple[str, ...] = ()
    """Patterns for its `KAFKA_*` variables that stand for no setting of that name."""
    rewrite: Callable[[Variables], Variables] | None = None
    """Turns its own variables into the `KAFKA_*` form of all images, given a sign."""
    complete: Callable[[Variables, Given], Given] | None = None
    """Adds the settings that its script derives from the others, given a sign."""
    rewrites_anywhere: bool = False
    """Whether those two apply outside a container too. The rest never does."""

    files: tuple[str, ...] = ()
    """Properties files that it reads if they are mounted. Variables beat them."""
    kraft_files: tuple[str, ...] = ()
    """Those that take their place where no variable names a ZooKeeper."""
    ruling_files: tuple[str, ...] = ()
    """Such files that beat variables."""
    volumes: Mapping[str, str] = {}
    """Where people mount a volume for its data, each with the data directory to use in it."""
    commands: Mapping[str, str] = {}
    """Variables that hold a shell command, each with the variable that its output sets."""
    needless_beside: Mapping[str, str] = {}
    """Such commands, each with a variable beside which it runs only if another quotes it."""
    hooks: tuple[str, ...] = ()
    """Variables that hold a shell command to run before the start."""
    hook_folders: tuple[str, ...] = ()
    """Folders of `.sh` files to run before a container's first start."""

    script_folders: tuple[str, ...] = ()
    """Where it has Kafka's scripts."""
    folders: tuple[str, ...] = ()
    """Others that its user may write to."""
    entry_points: Mapping[str, str] = {}
    """Its own scripts, each with the shell code that Klamm's image has there."""


#: Shell code for `entry_points`.
START = "exec klamm serve"
START_WITH_VARIABLES = f'for each in "$@"; do export "$each"; done\n{START}'
RUN_ARGUMENTS = f'[ $# = 0 ] && {START}\nexec "$@"'
NOTHING_TO_DO = "# Klamm does this step when it starts."
