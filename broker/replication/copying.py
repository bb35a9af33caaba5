"""What a follower asks of its leader for one partition, and what it does with the answer."""

import logging

from ...protocol.errors import ErrorCode, KafkaError
from ...protocol.messages.fetch import EpochEndOffset, FetchPartition, PartitionData
from ...protocol.records import HEADER_SIZE, read_header
from .replica import Replica

logger = logging.getLogger(__name__)


def position_of(replica: Replica, max_bytes: int) -> FetchPartition:
    log = replica.log
    end = log.end_offset
    return FetchPartition(
        partition=replica.index,
        current_leader_epoch=replica.leader_epoch,
        fetch_offset=end,
        last_fetched_epoch=log.epochs.epoch_at(end - 1) if end > log.start_offset else -1,
        log_start_offset=log.start_offset,
        partition_max_bytes=max_bytes,
        high_watermark=log.high_watermark,
    )


def take_answer(replica: Replica, answer: PartitionData, now: int) -> None:
    """Raises KafkaError where the partition should be left alone for a while."""
    log = replica.log
    if answer.error_code:
        _start_over(replica, answer)
        return
    if answer.diverging_epoch.end_offset >= 0:
        truncate(replica, answer.diverging_epoch, answer.log_start_offset)
        return
    records = answer.records
    if replica.inherited_end >= 0 and _confirms(replica, answer):
        replica.confirm()
    if isinstance(records, memoryview) and len(records) >= HEADER_SIZE:
        if log.start_offset == log.end_offset:
            # The leader's start can lie inside a batch.
            first = read_header(records).base_offset
            if first < log.end_offset:
                log.restart_at(first)
        log.append_replicated(records, now)
    if answer.high_watermark > log.high_watermark:
        log.high_watermark = min(answer.high_watermark, log.end_offset)
    if answer.log_start_offset > log.start_offset:
        log.advance_start(min(answer.log_start_offset, log.high_watermark))


def _confirms(replica: Replica, answer: PartitionData) -> bool:
    """Whether the replica is shown to lack nothing, or has nothing that could be out of date."""
    log = replica.log
    if log.end_offset < answer.high_watermark:
        # The leader has seen to it that one this far behind is not trusted.
        return log.start_offset == log.end_offset
    # A new leader's high watermark may be behind, unless it has passed all that was found here.
    return not answer.records or answer.high_watermark > replica.inherited_end


def truncate(replica: Replica, leaders: EpochEndOffset, leaders_start: int) -> None:
    """Cut off what the leader lacks. If this log lacks that epoch, the next fetch finds a further
    divergence (KIP-279)."""
    log = replica.log
    _, own_end = log.end_of_epoch(leaders.epoch)
    offset = min(leaders.end_offset, own_end)
    if offset < log.high_watermark:
        logger.error(
            "Cutting %s from offset %d back to %d as its leader asks, although the records below "
            "%d were committed.",
            *(replica, log.end_offset, offset, log.high_watermark),
        )
    else:
        logger.info("Cutting %s from offset %d back to %d.", replica, log.end_offset, offset)
    if log.start_offset < leaders_start >= offset:
        # The logs may have parted earlier, among records that the leader has deleted.
        log.restart_at(leaders_start)
    else:
        log.truncate_to(offset)


def _start_over(replica: Replica, answer: PartitionData) -> None:
    """Begin at the leader's start, if this log holds nothing that the leader still keeps."""
    log, start = replica.log, answer.log_start_offset
    useless = log.end_offset < start or log.start_offset == log.end_offset != start
    if answer.error_code != ErrorCode.OFFSET_OUT_OF_RANGE or start < 0 or not useless:
        raise KafkaError(answer.error_code)
    log.restart_at(start)
