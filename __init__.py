"""Klamm: a broker that speaks Apache Kafka's wire protocol."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .broker.config import ConfigError as ConfigError
    from .broker.monitoring.errors import SentError as SentError
    from .broker.sandbox.groups import GroupInfo as GroupInfo
    from .broker.sandbox.interception.faults import Request as Request
    from .broker.sandbox.records import Record as Record
    from .broker.testing.faults import ActiveFault as ActiveFault
    from .broker.testing.faults import Recording as Recording
    from .broker.testing.local_cluster import LocalCluster as LocalCluster
    from .protocol.errors import ErrorCode as ErrorCode
    from .protocol.errors import KafkaError as KafkaError
else:
    # The command and the pytest plugin load this file too, and need none of these.
    _HOMES = {
        "ActiveFault": ".broker.testing.faults",
        "ConfigError": ".broker.config",
        "ErrorCode": ".protocol.errors",
        "GroupInfo": ".broker.sandbox.groups",
        "KafkaError": ".protocol.errors",
        "LocalCluster": ".broker.testing.local_cluster",
        "Record": ".broker.sandbox.records",
        "Recording": ".broker.testing.faults",
        "Request": ".broker.sandbox.interception.faults",
        "SentError": ".broker.monitoring.errors",
    }
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)
