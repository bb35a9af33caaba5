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
