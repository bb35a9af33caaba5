"""The image starts as root to make its data folder usable, and then becomes its own user.

On Linux, Docker creates a missing folder of the host for root. That suits the Kafka images which
run as root, so their compose files rely on it. As a program, this is the image's entry point.
"""

import os
import pwd
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

_USER = "appuser"
# The Dockerfile's USER. Root with any other group is what a compose file has asked for.
_FIRST_IDS = (0, 1000)
_DIRECTORY_VARIABLES = (
    "KLAMM_DATA_DIR",
    *(f"KAFKA_{form}LOG_{ending}" for form in ("", "CFG_") for ending in ("DIRS", "DIR")),
)


def leave_root() -> None:
    if (os.getuid(), os.getgid()) != _FIRST_IDS:
        return
    user = pwd.getpwnam(_USER)
    for folder in _data_folders():
        with suppress(OSError):  # The start says what is wrong with the one that it needs.
            _hand_over(folder, user.pw_uid)
    for stream in range(3):
        with suppress(OSError):  # Or scripts could not open /dev/stdout.
            if stat.S_ISFIFO(os.fstat(stream).st_mode):
                os.fchown(stream, user.pw_uid, -1)
    try:
        os.initgroups(_USER, user.pw_gid)
        os.setuid(user.pw_uid)
    except PermissionError:
        raise click.ClickException(
            f"This container may not change its user. Give the service `user: {_USER}`."
        ) from None
    if os.environ.get("HOME", "/root") == "/root":
        os.environ["HOME"] = user.pw_dir


def _data_folders() -> Iterator[Path]:
    from ...config.containers.volumes import mounted_volumes

    yield from map(Path, mounted_volumes())
    for name in _DIRECTORY_VARIABLES:
        if path := os.environ.get(name, "").partition(",")[0].strip():
            yield Path(path).absolute()


def _hand_over(folder: Path, owner: int) -> None:
    """Only a folder that is new or empty, so nothing that Kafka wrote changes hands."""
    if folder.resolve() != folder:
        return  # The image's user may have made the link.
    folder.mkdir(parents=True, exist_ok=True)
    if folder.stat().st_uid == 0 and set(os.listdir(folder)) <= {"lost+found"}:
        os.chown(folder, owner, -1, follow_symlinks=False)


if __name__ == "__main__":
    command = sys.argv[1:] or ["klamm", "serve"]
    try:
        leave_root()
    except click.ClickException as error:
        sys.exit(f"Error: {error.message}")
    # Python ignores SIGPIPE, and the command would inherit that.
    os.execvp("env", ["env", "--default-signal=PIPE,XFSZ", "--", *command])
