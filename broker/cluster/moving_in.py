"""A broker that ran alone, or was restored from a backup, brings its metadata into ZooKeeper."""

import logging
from contextlib import closing
from os.path import join

import trio

from ...storage.data_dir import DataDirectory
from ..host import Host
from ..metadata.apply import apply
from ..metadata.encoding import encode_entry, encode_snapshot
from ..metadata.image import Image
from ..metadata.records import ClusterMovedIn
from .local_store import FILE_NAME, LocalLog
from .metadata_log import MetadataLog
from .store import MAX_ENTRY_BYTES, ClusterError, OutcomeUnknown, Store, Unavailable
from .zookeeper.store import ZooKeeperStore

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1


async def move_in(store: ZooKeeperStore, host: Host, directory: DataDirectory) -> None:
    """Make the directory's own metadata, if it has any, the first entry of an empty `store`."""
    path = join(directory.path, FILE_NAME)
    if not host.disk.exists(path):
        return
    log = await LocalLog.open(host, directory.path, durable=directory.durable)
    with closing(log.store()) as local:
        own = await read_image(local, host)
    records = [ClusterMovedIn(encode_snapshot(own))]
    entry = encode_entry(host.random.getrandbits(63), records)
    while True:
        try:
            shared = await read_image(store, host)
            if shared.index:
                break
            if len(entry) <= MAX_ENTRY_BYTES:
                await store.append(1, entry)
            else:
                await store.begin_with(encode_snapshot(apply(shared, records)))
        except (Unavailable, OutcomeUnknown):
            await trio.sleep(_RETRY_SECONDS)
    # The same cluster id is not proof enough, as cluster.id can give it to any number of clusters.
    known = [broker.directory_id for broker in shared.brokers.values()]
    if own.brokers and directory.directory_id not in known:
        raise ClusterError(
            f"{directory.path} belongs to a broker that ran alone, but {store.location} holds a "
            "cluster already. Use an empty directory, or start this broker first on a new chroot."
        )
    # Left in place, the file could later bring back metadata that is out of date.
    host.disk.rename(path, host.disk.unused_path(path, ".moved"))
    if directory.durable:
        host.disk.sync_directory(directory.path)
    logger.warning("This broker's topics are now recorded in %s.", store.location)


async def read_image(store: Store, host: Host) -> Image:
    metadata_log = MetadataLog(store, host.random, publish=lambda image: None)
    await metadata_log.catch_up(fresh=True)
    return metadata_log.image
