"""The command's part: getting a data directory to hold still, whether its broker runs or not."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import BinaryIO

import msgspec
import trio

from ...storage.data_dir import lock_directory
from ...storage.disk.real import RealDisk
from ...storage.errors import DataDirectoryLocked
from ...storage.identity import IDENTITY_FILE, DirectoryIdentity, read_identity
from ..cluster.furthest_index import FurthestIndex
from ..cluster.local_store import FILE_NAME as METADATA_FILE
from ..cluster.moving_in import read_image
from ..cluster.rescue import as_file
from ..cluster.store import Unavailable
from ..config import Settings
from ..host import real_host
from . import BackupError, access
from .contents import BackupContents, walk
from .pinning import Answer

_STOP_ALL = "A cluster is backed up stopped: stop all its brokers first."


@contextmanager
def held_still(root: str, settings: Settings) -> Iterator[BackupContents]:
    """The contents may be copied within the block. Its end raises if the copy is not to be used."""
    disk, metadata_file = RealDisk(), os.path.join(root, METADATA_FILE)
    identity, is_alone = read_identity(disk, root), os.path.exists(metadata_file)
    if not (identity or is_alone):
        raise BackupError(f"{root!r} is not a data directory of Klamm: it has no {IDENTITY_FILE}.")
    with ExitStack() as stack:
        try:
            stack.callback(lock_directory(disk, root, durable=False))
        except DataDirectoryLocked:
            if not is_alone:
                raise BackupError(f"The broker of {root!r} is running. {_STOP_ALL}") from None
            contents = stack.enter_context(_pinned_by_broker(root))
        else:
            if is_alone:
                metadata = disk.read_file(metadata_file)
            else:
                assert identity is not None
                metadata = trio.run(_metadata_from_zookeeper, root, identity, settings)
            contents = BackupContents(list(walk(root, running=False)), metadata)
        yield contents


@contextmanager
def _pinned_by_broker(root: str) -> Iterator[BackupContents]:
    try:
        connection = access.connect(root)
    except OSError as error:
        raise BackupError(
            f"Cannot reach the broker that uses {root!r} ({error.strerror}). Run this as its user, "
            "on its machine or in its container, once it is ready. Or stop it first."
        ) from None
    with connection, connection.makefile("rb") as answers:
        contents = _read_answer(answers).contents
        assert contents is not None
        try:
            yield contents
        except FileNotFoundError:
            _finish(connection, answers)  # A broker that stops takes the pins away.
            raise
        _finish(connection, answers)


def _finish(connection: socket.socket, answers: BinaryIO) -> None:
    with suppress(ConnectionError):
        connection.sendall(b"\n")
    _read_answer(answers)


def _read_answer(answers: BinaryIO) -> Answer:
    try:
        answer = msgspec.json.decode(answers.readline(), type=Answer)
    except (msgspec.DecodeError, ConnectionError):
        raise BackupError("The broker stopped during the backup. Try again.") from None
    if answer.error:
        raise BackupError(answer.error)
    return answer


async def _metadata_from_zookeeper(
    root: str, identity: DirectoryIdentity, settings: Settings
) -> bytes:
    if not settings.zookeeper_connect:
        raise BackupError(
            f"The metadata of {root!r} is in ZooKeeper. Name the broker's settings with --config, "
            "or the address with --zookeeper."
        )
    from ..cluster.zookeeper.kazoo_session import KazooSession
    from ..cluster.zookeeper.store import ZooKeeperStore

    host = real_host()
    with closing(await ZooKeeperStore.open(KazooSession(settings), settings)) as store:
        try:
            image = await read_image(store, host)
            members = await store.members(fresh=True)
        except Unavailable:
            raise BackupError(f"Lost contact with {store.location}. Try again.") from None
        if image.cluster_id != identity.cluster_id:
            raise BackupError(f"{store.location} does not hold the cluster of {root!r}.")
        if members.ids:
            raise BackupError(
                f"ZooKeeper lists broker(s) {', '.join(map(str, members.ids))} as running. "
                f"{_STOP_ALL} One that was killed stays listed until its session ends."
            )
        await FurthestIndex(host, root).check(image.index, store)
    return as_file(image)
