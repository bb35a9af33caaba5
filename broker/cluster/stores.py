"""Which store a broker's settings ask for."""

from ...storage.data_dir import DataDirectory
from ..config import Settings
from ..host import Host
from .local_store import LocalLog
from .store import Store


async def open_store(settings: Settings, host: Host, directory: DataDirectory) -> Store:
    """Raises `ClusterError`. Brokers that share a process take stores from one `LocalLog`."""
    if settings.zookeeper_connect:
        # Imported here because kazoo takes longer to load than a lone broker takes to start.
        from .moving_in import move_in
        from .zookeeper.kazoo_session import KazooSession
        from .zookeeper.store import ZooKeeperStore

        store = await ZooKeeperStore.open(KazooSession(settings), settings)
        try:
            await move_in(store, host, directory)
        except BaseException:
            store.close()
            raise
        return store
    return (await LocalLog.open(host, directory.path, durable=directory.durable)).store()
