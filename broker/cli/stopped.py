"""Changing the data directory of a broker that is not running."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from ...storage.data_dir import DataDirectory
from ...storage.errors import DataDirectoryError
from ..cluster.cluster import Cluster
from ..cluster.stores import open_store
from ..config import Settings
from ..host import Host
from ..launch import holds_several_brokers


@asynccontextmanager
async def opened_offline(
    settings: Settings, host: Host
) -> AsyncIterator[tuple[Settings, DataDirectory, Cluster]]:
    """The settings with the directory's own node id, and its metadata. No port is opened."""
    if holds_several_brokers(host.disk, os.path.abspath(settings.data_dir)):
        raise DataDirectoryError(
            f"The data directory {settings.data_dir!r} holds several brokers, and this "
            "needs a single broker's: give --data-dir another."
        )
    directory = DataDirectory.open(host.disk, settings.data_dir, durable=True, random=host.random)
    # A clean stop would forget that data may be missing, before any registration has said so.
    let_go = directory.abandon
    try:
        if directory.node_id is not None:
            settings = settings.replace({"node.id": str(directory.node_id)})
        cluster = Cluster(settings, host, directory, await open_store(settings, host, directory))
        async with trio.open_nursery() as nursery:
            await nursery.start(cluster.run)
            await cluster.register({})
            let_go = directory.close
            yield settings, directory, cluster
            nursery.cancel_scope.cancel()
    finally:
        host.workers.close()
        let_go()
