"""When ZooKeeper has lost the metadata, the brokers' memory may hold the only copy."""

from os.path import join

from ...storage.data_dir import DataDirectory
from ..metadata.encoding import encode_snapshot
from ..metadata.image import Image
from .local_store import FILE_NAME
from .log_file import encode_frames


def as_file(image: Image) -> bytes:
    """A `cluster.metadata` that holds it."""
    return encode_frames(image.index, encode_snapshot(image), [])


def rescue(image: Image, directory: DataDirectory) -> str:
    """Writes it down as a lone broker would, so that it can move in again. Returns the advice."""
    stem, contents = join(directory.path, f"{FILE_NAME}.{image.index}"), as_file(image)
    try:
        path = directory.disk.unused_path(stem, ".rescued", contents)
        directory.disk.replace_file(path, contents, durable=directory.durable, private=True)
    except OSError as error:
        return f"Restore ZooKeeper's latest data. Cannot write {stem}.rescued: {error.strerror}."
    return f"Restore ZooKeeper's latest data, or else start anew from the copy in {path}."
