"""What a simulated disk with `windows=True` refuses.

- A file that is open cannot be replaced, renamed or removed, nor can a directory above it. Windows
  allows some of that on some volumes; this is the strictest reading.
- Names ignore case, and some characters are forbidden.
- Unless a path has the verbatim prefix, it has under 260 characters, and no name in it is a
  device's or ends in a dot or a space.
"""

import errno
import ntpath
import os
import re

EVERYWHERE = os.environ.get("KLAMM_SIMULATED_DISK") == "windows"
"""Gives every simulated disk these rules."""

_VERBATIM = "\\\\?\\"
_MAX_PATH = 260
_MAX_NAME = 255
_FORBIDDEN = re.compile(r'[<>:"|?*\x00-\x1f]')
_RESERVED = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9])(\..*)?|.*[. ]", re.IGNORECASE)


def plain(path: str) -> str:
    """Without prefix or drive, and with forward slashes."""
    return ntpath.splitdrive(path.removeprefix(_VERBATIM))[1].replace("\\", "/")


def check_names(path: str) -> None:
    names = plain(path).split("/")
    is_refused = any(_FORBIDDEN.search(name) or len(name) > _MAX_NAME for name in names)
    if not path.startswith(_VERBATIM):
        is_refused |= len(path) >= _MAX_PATH or any(map(_RESERVED.fullmatch, names))
    if is_refused:
        raise OSError(errno.EINVAL, "Windows does not take this name", path)
