"""An id for a broker that is given none, by Kafka's rule."""

import trio

from ....storage.disk import Disk
from ....storage.identity import read_identity
from ...config import Settings
from ..store import ClusterError, Unavailable
from .kazoo_session import KazooSession
from .session import Create, Put, ZooKeeperSession
from .store import ZooKeeperStore

# Its version counts the ids that have been given out.
_COUNTER = "/brokers/seqid"


async def with_generated_id(settings: Settings, disk: Disk) -> Settings:
    """A data directory that has been used keeps its id. Raises ClusterError."""
    identity = read_identity(disk, settings.data_dir)
    if identity and identity.node_id is not None:
        return settings.replace({"node.id": str(identity.node_id)})
    store = await ZooKeeperStore.open(KazooSession(settings), settings)
    try:
        with trio.fail_after(settings.zookeeper_connection_timeout_ms / 1000):
            count = await _count_one_more(store.session)
    except (Unavailable, trio.TooSlowError):
        raise ClusterError(f"Contact with {store.location} was lost during the start.") from None
    finally:
        store.close()
    return settings.replace({"node.id": str(settings.reserved_broker_max_id + count)})


async def _count_one_more(session: ZooKeeperSession) -> int:
    while True:
        if (counter := await session.get(_COUNTER)) is None:
            await session.commit(Create(_COUNTER))
        elif await session.commit(Put(_COUNTER, b"", counter.version)):
            return counter.version + 1
