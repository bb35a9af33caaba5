"""The broker's settings for groups of every kind and for transactions."""

from ..table import (
    Table,
    dynamic,
    flag,
    integer,
    items,
    long,
    short,
    text,
)
from ..values import (
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    between,
    each,
    matching,
    one_of,
)
from .units import DAY, HOUR, KIB, MIB, MINUTE, SECOND


class GroupKeys(Table):
    """Groups and offsets"""

    group_initial_rebalance_delay_ms = integer(
        0, "How long a new classic group waits for more members.", NOT_NEGATIVE
    )
    group_min_session_timeout_ms = integer(100, "The shortest session of a classic member.")
    group_max_session_timeout_ms = integer(30 * MINUTE, "The longest session of a classic member.")
    group_max_size = integer(10_000, "Members of a classic group.", POSITIVE)
    offset_metadata_max_bytes = integer(
        4 * KIB, "The longest note on a committed offset.", NOT_NEGATIVE
    )
    offsets_commit_timeout_ms = integer(
        5 * SECOND, "How long a group's write waits for its replicas.", POSITIVE
    )
    offsets_retention_minutes = integer(10080, "How long unused offsets are kept.", POSITIVE)
    offsets_retention_check_interval_ms = long(
        10 * MINUTE, "How often unused offsets are looked for.", POSITIVE
    )
    offsets_topic_num_partitions = integer(50, "Partitions of __consumer_offsets.", POSITIVE)
    offsets_topic_replication_factor = short(3, "Its replicas, at most one a broker.", POSITIVE)
    offsets_topic_segment_bytes = integer(8 * MIB, "Its segment size.", at_least(MIB))


class ConsumerGroupKeys(Table):
    """Groups on the consumer protocol"""

    group_consumer_session_timeout_ms = integer(
        45 * SECOND, "A member that is silent this long is removed.", POSITIVE
    )
    group_consumer_min_session_timeout_ms = integer(100, "The least a group may set.", POSITIVE)
    group_consumer_max_session_timeout_ms = integer(MINUTE, "The most a group may set.", POSITIVE)
    group_consumer_heartbeat_interval_ms = integer(
        5 * SECOND, "The time between heartbeats in a settled group.", POSITIVE
    )
    group_consumer_min_heartbeat_interval_ms = integer(10, "The least a group may set.", POSITIVE)
    group_consumer_max_heartbeat_interval_ms = integer(
        15 * SECOND, "The most a group may set.", POSITIVE
    )
    group_consumer_assignment_interval_ms = dynamic(
        integer(0, "The least time between two assignments of a group.", NOT_NEGATIVE)
    )
    group_consumer_min_assignment_interval_ms = integer(
        0, "The least a group may set.", NOT_NEGATIVE
    )
    group_consumer_max_assignment_interval_ms = integer(
        15 * SECOND, "The most a group may set.", NOT_NEGATIVE
    )
    group_consumer_max_size = integer(10_000, "Members of a group.", POSITIVE)
    group_consumer_assignors = items(
        "uniform,range",
        "The assignors on offer; the first is the default.",
        each(one_of("uniform", "range")),
    )
    group_consumer_migration_policy = text(
        "bidirectional",
        "Which way a live group may change between the classic and consumer protocols.",
        matching(
            "(?i)disabled|downgrade|upgrade|bidirectional",
            "disabled, downgrade, upgrade or bidirectional",
        ),
    )


class ShareGroupKeys(Table):
    """Share groups"""

    group_share_session_timeout_ms = integer(
        45 * SECOND, "A member that is silent this long is removed.", POSITIVE
    )
    group_share_min_session_timeout_ms = integer(100, "The least a group may set.", POSITIVE)
    group_share_max_session_timeout_ms = integer(MINUTE, "The most a group may set.", POSITIVE)
    group_share_heartbeat_interval_ms = integer(
        5 * SECOND, "The time between heartbeats in a settled group.", POSITIVE
    )
    group_share_min_heartbeat_interval_ms = integer(10, "The least a group may set.", POSITIVE)
    group_share_max_heartbeat_interval_ms = integer(
        15 * SECOND, "The most a group may set.", POSITIVE
    )
    group_share_assignment_interval_ms = dynamic(
        integer(0, "The least time between two assignments of a group.", NOT_NEGATIVE)
    )
    group_share_min_assignment_interval_ms = integer(0, "The least a group may set.", NOT_NEGATIVE)
    group_share_max_assignment_interval_ms = integer(
        15 * SECOND, "The most a group may set.", NOT_NEGATIVE
    )
    group_share_record_lock_duration_ms = integer(
        30 * SECOND, "How long a member holds a record it was given.", between(SECOND, HOUR)
    )
    group_share_min_record_lock_duration_ms = integer(
        SECOND, "The least a group may set.", between(SECOND, 30 * SECOND)
    )
    group_share_max_record_lock_duration_ms = integer(
        MINUTE, "The most a group may set.", between(30 * SECOND, HOUR)
    )
    group_share_delivery_count_limit = integer(
        5, "Deliveries of a record before it is given up.", between(2, 10)
    )
    group_share_min_delivery_count_limit = integer(2, "The least a group may set.", between(2, 5))
    group_share_max_delivery_count_limit = integer(10, "The most a group may set.", between(5, 25))
    group_share_partition_max_record_locks = integer(
        2000, "Records of one partition that a group may have in flight.", between(100, 10_000)
    )
    group_share_min_partition_max_record_locks = integer(
        100, "The least a group may set.", between(100, 2000)
    )
    group_share_max_partition_max_record_locks = integer(
        4000, "The most a group may set.", between(2000, 10_000)
    )
    group_share_max_size = integer(200, "Members of a group.", between(1, 1000))
    group_share_max_share_sessions = integer(2000, "Share sessions on one broker.", POSITIVE)
    errors_deadletterqueue_auto_create_topics_enable = dynamic(
        flag(False, "Create a group's dead-letter topic when it is first needed.")
    )
    errors_deadletterqueue_topic_name_prefix = dynamic(
        text("dlq.", "How the names of dead-letter topics must begin.")
    )
    share_coordinator_write_timeout_ms = integer(
        5 * SECOND, "How long a write of share state waits for its replicas.", POSITIVE
    )
    share_coordinator_state_topic_num_partitions = integer(
        50, "Partitions of __share_group_state.", POSITIVE
    )
    share_coordinator_state_topic_replication_factor = short(
        3, "Its replicas, at most one a broker.", POSITIVE
    )
    share_coordinator_state_topic_min_isr = short(2, "Its min.insync.replicas.", POSITIVE)
    share_coordinator_state_topic_segment_bytes = integer(
        8 * MIB, "Its segment size.", at_least(MIB)
    )


class StreamsGroupKeys(Table):
    """Streams groups"""

    group_streams_session_timeout_ms = integer(
        45 * SECOND, "A member that is silent this long is removed.", POSITIVE
    )
    group_streams_min_session_timeout_ms = integer(100, "The least a group may set.", POSITIVE)
    group_streams_max_session_timeout_ms = integer(MINUTE, "The most a group may set.", POSITIVE)
    group_streams_heartbeat_interval_ms = integer(
        5 * SECOND, "The time between heartbeats in a settled group.", POSITIVE
    )
    group_streams_min_heartbeat_interval_ms = integer(10, "The least a group may set.", POSITIVE)
    group_streams_max_heartbeat_interval_ms = integer(
        15 * SECOND, "The most a group may set.", POSITIVE
    )
    group_streams_assignment_interval_ms = dynamic(
        integer(0, "The least time between two assignments of a group.", NOT_NEGATIVE)
    )
    group_streams_min_assignment_interval_ms = integer(
        0, "The least a group may set.", NOT_NEGATIVE
    )
    group_streams_max_assignment_interval_ms = integer(
        15 * SECOND, "The most a group may set.", NOT_NEGATIVE
    )
    group_streams_initial_rebalance_delay_ms = integer(
        0, "How long an empty group waits for more members when one joins.", NOT_NEGATIVE
    )
    group_streams_num_standby_replicas = integer(
        0, "Standby copies of each task that has state.", NOT_NEGATIVE
    )
    group_streams_max_standby_replicas = integer(2, "The most a group may set.", NOT_NEGATIVE)
    group_streams_max_size = integer(10_000, "Members of a group.", POSITIVE)


class TransactionKeys(Table):
    """Transactions"""

    transaction_max_timeout_ms = integer(
        15 * MINUTE, "The longest timeout that a producer may ask for.", POSITIVE
    )
    transactional_id_expiration_ms = integer(
        7 * DAY, "How long an unused transactional id is kept.", POSITIVE
    )
    transaction_abort_timed_out_transaction_cleanup_interval_ms = integer(
        10 * SECOND, "How often overdue transactions are looked for.", POSITIVE
    )
    transaction_remove_expired_transaction_cleanup_interval_ms = integer(
        HOUR, "How often unused transactional ids are looked for.", POSITIVE
    )
    transaction_partition_verification_enable = dynamic(
        flag(True, "Check that a transaction is open before its first write to a partition.")
    )
    transaction_state_log_num_partitions = integer(
        50, "Partitions of __transaction_state.", POSITIVE
    )
    transaction_state_log_replication_factor = short(
        3, "Its replicas, at most one a broker.", POSITIVE
    )
    transaction_state_log_min_isr = integer(2, "Its min.insync.replicas.", POSITIVE)
    transaction_state_log_segment_bytes = integer(8 * MIB, "Its segment size.", at_least(MIB))
