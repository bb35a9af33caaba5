"""Finding partitions and segments by their names, among Klamm's files or Kafka's."""

import os
from collections.abc import Iterator

from ..disk import Disk
from ..folder import LOG, split_name


def partition_directories(disk: Disk, directory: str) -> Iterator[tuple[str, int, str]]:
    """The topic, index and path of each. A file such as `server.log.2026-01-31` is none."""
    for name in disk.list_directory(directory):
        if partition := split_name(name):
            path = os.path.join(directory, name)
            try:
                disk.list_directory(path)
            except NotADirectoryError:
                continue
            yield *partition, path


def segment_paths(disk: Disk, directory: str) -> list[str]:
    names = disk.list_directory(directory)
    return [os.path.join(directory, name) for name in names if name.endswith(LOG)]
