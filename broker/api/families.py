"""Importing this module fills the registry."""

from . import (  # noqa: F401
    fetch,
    log_offsets,
    metadata,
    produce,
    producer_ids,
    versions,
)
