"""When ZooKeeper has lost the metadata, the brokers' memory may hold the only copy."""

from contextlib import closing
from os.path import join

from ...storage.data_dir import DataDirectory
from ..metadata.encoding import encode_snapshot
from ..metadata.image import Image
from .local_store import FILE_NAME
from .log_file import LogFile


def rescue(image: Image, directory: DataDirectory) -> str:
    """Writes it down as a lone broker would, so that it can move in again. Returns the advice."""
    path = join(directory.path, f"{FILE_NAME}.{image.index}.rescued")
    try:
        with closing(LogFile(directory.disk, path, durable=directory.durable)) as file:
            file.rewrite(image.index, encode_snapshot(image), [])
    except OSError as error:
        return f"Restore ZooKeeper's latest data. Cannot write {path}: {error.strerror}."
    return f"Restore ZooKeeper's latest data, or else start anew from the copy in {path}."
