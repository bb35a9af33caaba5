"""meta.properties: the format of a data directory, and whose it is."""

import os

import msgspec

from ..protocol.types import parse_uuid, uuid_text
from .disk import Disk
from .errors import DataDirectoryError, KafkasDirectoryError
from .volume import Volume

#: Version 2 brought the journal, which an older release would not replay.
FORMAT_VERSION = 2
IDENTITY_FILE = "meta.properties"

_FORMAT_KEY = "klamm.format.version"
_ONLY_KAFKA_WRITES = ("recovery-point-offset-checkpoint", "__cluster_metadata-0")


class DirectoryIdentity(msgspec.Struct, frozen=True):
    directory_id: bytes
    cluster_id: str | None = None
    node_id: int | None = None
    format_version: int = FORMAT_VERSION


def read_identity(disk: Disk, directory: str) -> DirectoryIdentity | None:
    """None for a new directory. Raises DataDirectoryError for one that Klamm must leave alone."""
    path = os.path.join(directory, IDENTITY_FILE)
    if not disk.exists(path):
        if any(disk.exists(os.path.join(directory, name)) for name in _ONLY_KAFKA_WRITES):
            raise KafkasDirectoryError(directory)
        return None
    try:
        lines = disk.read_file(path).decode().splitlines()
        keys = dict(line.split("=", 1) for line in lines if line and not line.startswith("#"))
        if _FORMAT_KEY not in keys and "version" in keys:
            raise KafkasDirectoryError(directory)
        if not 1 <= (version := int(keys[_FORMAT_KEY])) <= FORMAT_VERSION:
            raise DataDirectoryError(
                f"The data directory {directory!r} has format version {version}, and this Klamm "
                f"reads only versions 1 to {FORMAT_VERSION}: upgrade Klamm."
            )
        node_id = int(keys["node.id"]) if "node.id" in keys else None
        return DirectoryIdentity(
            parse_uuid(keys["directory.id"]), keys.get("cluster.id"), node_id, version
        )
    except (KeyError, ValueError) as error:
        raise DataDirectoryError(f"{path!r} is damaged: {error!r}.") from error


def write_identity(volume: Volume, identity: DirectoryIdentity) -> None:
    if identity.cluster_id and not identity.cluster_id.isprintable():
        raise DataDirectoryError(f"The cluster id {identity.cluster_id!r} is not one line of text.")
    keys = {
        _FORMAT_KEY: identity.format_version,
        "version": 1,
        "directory.id": uuid_text(identity.directory_id),
        "cluster.id": identity.cluster_id,
        "node.id": identity.node_id,
    }
    text = "".join(f"{key}={value}\n" for key, value in keys.items() if value is not None)
    path = os.path.join(volume.path, IDENTITY_FILE)
    try:
        volume.disk.replace_file(path, text.encode(), durable=volume.durable)
    except OSError as error:
        raise DataDirectoryError(f"Cannot write {path!r}: {error.strerror}.") from error
