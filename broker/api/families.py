"""Importing this module fills the registry."""

from . import (  # noqa: F401
    cleaned_offsets,
    configs,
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
    produce,
    producer_ids,
    transaction_admin,
    transactions,
    versions,
)
