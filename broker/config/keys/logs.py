"""The broker's settings for topics and their logs. Many are defaults of topic settings."""

from ..table import (
    Table,
    double,
    dynamic,
    flag,
    integer,
    items,
    long,
    or_else,
    text,
    unset,
)
from ..values import (
    LONG_MAX,
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    between,
    each,
    one_of,
)
from .units import DAY, GIB, HOUR, KIB, MIB, MINUTE, SECOND


class TopicKeys(Table):
    """Topics"""

    auto_create_topics_enable = flag(True, "Create a topic when a client first asks for it.")
    delete_topic_enable = flag(True, "Allow topics to be deleted.")
    num_partitions = integer(1, "Partitions of a topic that names no number.", POSITIVE)
    default_replication_factor = integer(1, "Replicas of a topic that names no number.", POSITIVE)
    compression_type = dynamic(
        text(
            "producer",
            "The codec that batches are stored in; producer keeps the one they came in.",
            one_of("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
        )
    )
    compression_gzip_level = dynamic(
        integer(-1, "The level for recompressing with gzip.", one_of(-1, *range(1, 10)))
    )
    compression_lz4_level = dynamic(
        integer(9, "The level for recompressing with lz4.", between(1, 17))
    )
    compression_zstd_level = dynamic(
        integer(3, "The level for recompressing with zstd.", between(-131072, 22))
    )
    log_message_timestamp_type = dynamic(
        text(
            "CreateTime",
            "Whether records carry the producer's time or the broker's.",
            one_of("CreateTime", "LogAppendTime"),
        )
    )
    log_message_timestamp_before_max_ms = dynamic(
        long(LONG_MAX, "How far in the past a record's time may lie.", NOT_NEGATIVE)
    )
    log_message_timestamp_after_max_ms = dynamic(
        long(HOUR, "How far in the future a record's time may lie.", NOT_NEGATIVE)
    )


class LogKeys(Table):
    """Storage"""

    log_dir = items("./klamm-data", "The data directory, if log.dirs is unset.")
    log_dirs = or_else(items("", "The data directory. Of several, the first."), {"log.dir": 1})
    log_flush_before_ack = flag(True, "Sync a write to disk before it is acknowledged or read.")
    log_journal_bytes = long(
        32 * MIB,
        "The size of the journal, with which one sync serves all partitions. 0 does without.",
        between(0, GIB),
    )
    log_flush_interval_messages = dynamic(
        long(LONG_MAX, "Without log.flush.before.ack, sync after this many records.", POSITIVE)
    )
    log_flush_scheduler_interval_ms = long(
        LONG_MAX, "Stands in for log.flush.interval.ms.", NOT_NEGATIVE
    )
    log_flush_interval_ms = dynamic(
        or_else(
            long(0, "Without log.flush.before.ack, sync after this long.", NOT_NEGATIVE),
            {"log.flush.scheduler.interval.ms": 1},
        )
    )
    log_flush_offset_checkpoint_interval_ms = integer(
        MINUTE, "How often recovery points are written down.", NOT_NEGATIVE
    )
    log_segment_bytes = dynamic(integer(GIB, "The size at which a segment ends.", at_least(MIB)))
    log_roll_hours = integer(168, "Stands in for log.roll.ms.", POSITIVE)
    log_roll_ms = dynamic(
        or_else(long(0, "The age at which a segment ends.", POSITIVE), {"log.roll.hours": HOUR})
    )
    log_roll_jitter_hours = integer(0, "Stands in for log.roll.jitter.ms.", NOT_NEGATIVE)
    log_roll_jitter_ms = dynamic(
        or_else(
            long(0, "The most that is taken off that age at random.", NOT_NEGATIVE),
            {"log.roll.jitter.hours": HOUR},
        )
    )
    log_index_interval_bytes = dynamic(
        integer(4 * KIB, "Bytes of records between two index entries.", NOT_NEGATIVE)
    )
    log_index_size_max_bytes = dynamic(
        integer(10 * MIB, "The index size at which a segment ends.", at_least(4))
    )
    producer_id_expiration_ms = dynamic(
        integer(DAY, "How long a partition remembers a silent producer.", POSITIVE)
    )
    producer_id_expiration_check_interval_ms = integer(
        10 * MINUTE, "How often silent producers are looked for.", POSITIVE
    )


class CleanupKeys(Table):
    """Retention and compaction"""

    log_cleanup_policy = dynamic(
        items(
            "delete",
            "How old records go: delete, compact or both.",
            each(one_of("compact", "delete")),
        )
    )
    log_retention_hours = integer(168, "Stands in for log.retention.minutes.")
    log_retention_minutes = unset(integer(0, "Stands in for log.retention.ms."))
    log_retention_ms = dynamic(
        or_else(
            long(0, "How long records are kept; -1 for ever.", at_least(-1)),
            {"log.retention.minutes": MINUTE, "log.retention.hours": HOUR},
        )
    )
    log_retention_bytes = dynamic(long(-1, "How much a partition keeps; -1 for no limit."))
    log_retention_check_interval_ms = long(5 * MINUTE, "How often retention runs.", POSITIVE)
    log_cleaner_enable = flag(True, "Run compaction.")
    log_cleaner_backoff_ms = dynamic(
        long(15 * SECOND, "The cleaner's pause when nothing needs compacting.", NOT_NEGATIVE)
    )
    log_cleaner_dedupe_buffer_size = dynamic(
        long(128 * MIB, "Memory for the keys of one compaction pass.", POSITIVE)
    )
    log_cleaner_delete_retention_ms = dynamic(
        long(DAY, "How long tombstones outlive their first compaction.", NOT_NEGATIVE)
    )
    log_cleaner_min_cleanable_ratio = dynamic(
        double(0.5, "The share of a log that must be new before it is compacted.", between(0, 1))
    )
    log_cleaner_min_compaction_lag_ms = dynamic(
        long(0, "How long a record is safe from compaction.", NOT_NEGATIVE)
    )
    log_cleaner_max_compaction_lag_ms = dynamic(
        long(LONG_MAX, "The longest that a record waits for compaction.", POSITIVE)
    )
