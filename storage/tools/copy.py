"""Copying one of Apache Kafka's partitions into an empty log, with its offsets."""

import logging

from ...protocol.records import read_header, seal, stamp
from ..log.log import Log
from ..segment.rewrite import filler
from .kafka_files import KafkaPartition

logger = logging.getLogger(__name__)

# The leader epoch of a new partition. Kafka's epochs would be higher than the leader's own.
_LEADER_EPOCH = 0
_WRITE_BYTES = 1 << 20


def copy_partition(source: KafkaPartition, log: Log, first_producer_id: int, now: int) -> int:
    """Returns the lowest producer id that is still free. The log is synced afterwards.

    Producer ids are moved up by `first_producer_id`: a producer of ours that shared an id with one
    of Kafka's would have its batches taken for duplicates.
    """
    next_producer_id = first_producer_id
    pending = bytearray()
    begun = False
    for header, original in source.batches():
        if not begun:
            log.restart_at(min(source.start_offset, header.base_offset))
            begun = True
        batch = bytearray(original)
        if header.producer_id >= 0:
            header.producer_id += first_producer_id
            next_producer_id = max(next_producer_id, header.producer_id + 1)
            if first_producer_id:
                seal(batch, header)
        stamp(batch, header.base_offset, _LEADER_EPOCH)
        pending += batch
        if len(pending) >= _WRITE_BYTES:
            log.append_replicated(pending, now)
            pending = bytearray()
    if not begun:
        log.restart_at(source.start_offset)
    log.append_replicated(pending, now)
    if log.end_offset < source.active_base_offset:
        log.append_replicated(filler(source.active_base_offset - 1, _LEADER_EPOCH), now)
    _abort_open_transactions(log, now)
    log.sync()
    log.high_watermark = log.end_offset
    log.advance_start(source.start_offset)
    return next_producer_id


def _abort_open_transactions(log: Log, now: int) -> None:
    """No coordinator here knows of them, so they would hold read_committed consumers for ever."""
    for producer in log.producers.in_transactions():
        logger.warning(
            "%s: the transaction that was open from offset %d is aborted.",
            *(log.folder.name, producer.transaction_start),
        )
        marker = producer.marker(now, commit=False)
        log.append(memoryview(marker), read_header(marker), _LEADER_EPOCH, now)
