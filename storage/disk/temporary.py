"""Data directories that last for one run."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from .windows_disk import verbatim


def remove_temporary(path: str) -> None:
    """Also the partitions whose names Windows reserves, or finds too long."""
    shutil.rmtree(verbatim(path) if sys.platform == "win32" else path, ignore_errors=True)


@contextmanager
def temporary_directory() -> Iterator[str]:
    path = tempfile.mkdtemp(prefix="klamm-")
    try:
        yield path
    finally:
        remove_temporary(path)
