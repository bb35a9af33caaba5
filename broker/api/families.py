"""Importing this module fills the registry."""

from . import (  # noqa: F401
    cleaned_offsets,
    configs,
    describe_cluster,
    features,
    fetch,
    find_coordinator,
    group_admin,
    group_members,
    log_dirs,
    log_offsets,
    metadata,
    offset_commit,
    offset_fetch,
    partitions,
    produce,
    producer_ids,
    topics,
    transaction_admin,
    transactions,
    versions,
)
from .registry import DEFERRED

# Few brokers see a share group, and its twelve APIs would lengthen every start.
DEFERRED.update(
    {
        76: ("share_groups", range(1, 2)),
        77: ("share_groups", range(1, 2)),
        78: ("share_fetch", range(1, 3)),
        79: ("share_acknowledge", range(1, 3)),
        83: ("share_state", range(1)),
        84: ("share_state", range(1)),
        85: ("share_state", range(2)),
        86: ("share_state", range(1)),
        87: ("share_state", range(2)),
        90: ("share_offsets", range(2)),
        91: ("share_offsets", range(1)),
        92: ("share_offsets", range(1)),
    }
)
