"""The broker's settings, gathered from a file for each subject.

Each base class is one section of docs/settings.md, in this order.
"""

from .cluster import IdentityKeys, ZooKeeperKeys
from .coordinators import (
    ConsumerGroupKeys,
    GroupKeys,
    ShareGroupKeys,
    StreamsGroupKeys,
    TransactionKeys,
)
from .legacy import IdleKeys, RemovedKeys
from .logs import CleanupKeys, LogKeys, TopicKeys
from .network import LimitKeys, NetworkKeys
from .replication import ReplicationKeys
from .security import RightsKeys, SaslKeys, TlsKeys


class BrokerKeys(
    IdentityKeys,
    NetworkKeys,
    TlsKeys,
    SaslKeys,
    RightsKeys,
    LimitKeys,
    TopicKeys,
    LogKeys,
    CleanupKeys,
    ReplicationKeys,
    ZooKeeperKeys,
    GroupKeys,
    ConsumerGroupKeys,
    ShareGroupKeys,
    StreamsGroupKeys,
    TransactionKeys,
    IdleKeys,
    RemovedKeys,
):
    """Every broker setting."""
