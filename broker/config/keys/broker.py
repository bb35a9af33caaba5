"""The broker's settings, by subject. Each class is one section of docs/settings.md."""

from ..releases import RELEASES
from ..table import (
    Table,
    double,
    dynamic,
    flag,
    integer,
    internal,
    items,
    long,
    or_else,
    password,
    short,
    text,
    unset,
)
from ..values import (
    INT_MAX,
    LONG_MAX,
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    between,
    each,
    matching,
    one_of,
    split_list,
)
from .security import RightsKeys, SaslKeys, TlsKeys

KIB, MIB, GIB = 2**10, 2**20, 2**30
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
RACK_AWARE_SELECTOR = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

_NO_EFFECT = "Accepted, and has no effect."
_EACH_ADDRESS_LIMIT = each(
    matching(r"([0-9.]+|\[?[0-9a-f:]*:[0-9a-f]+\]?):[0-9]{1,9}", "IP_ADDRESS:COUNT")
)


class IdentityKeys(Table):
    """Identity"""

    broker_id = integer(1, "The older name of node.id.", at_least(-1))
    node_id = integer(1, "This broker's id, unique in its cluster.", NOT_NEGATIVE)
    broker_rack = unset(text("", "This broker's rack or zone. Replicas are spread over racks."))
    cluster_id = unset(
        text(
            "",
            "The id that a new cluster takes, in place of a random one.",
            matching(r"[A-Za-z0-9_+/=.-]{1,100}", "at most 100 letters, digits and _+/=.-"),
        )
    )
    like_kafka = unset(
        text("", "The release of Apache Kafka to be like: 2.8, 3.9 or 4.x.", one_of(*RELEASES))
    )
    create_topics = items(
        "", "Topics to create at the start, as NAME[:PARTITIONS[:REPLICAS[:CLEANUP_POLICY]]],..."
    )


class NetworkKeys(Table):
    """Network"""

    listeners = dynamic(
        items(
            "PLAINTEXT://127.0.0.1:9092",
            "Where to listen, as NAME://HOST:PORT. An empty host means every interface.",
        )
    )
    advertised_listeners = unset(items("", "The address that clients are given, by listener."))
    listener_security_protocol_map = dynamic(
        text(
            "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT",
            "The security protocol of each listener, as NAME:PROTOCOL.",
        )
    )
    ignore_stored_listener_changes = flag(
        False, "Start without the listeners and stores that the admin API has set."
    )
    inter_broker_listener_name = unset(text("", "The listener that brokers reach each other on."))
    security_inter_broker_protocol = text(
        "PLAINTEXT", "The older way to name that listener.", one_of(*SECURITY_PROTOCOLS)
    )
    controller_listener_names = items("", "Listeners of a KRaft controller. They stay closed.")
    connections_max_idle_ms = long(10 * MINUTE, "A connection that is silent this long is closed.")
    request_timeout_ms = integer(
        30 * SECOND, "How long to wait for another broker's answer.", POSITIVE
    )
    socket_connection_setup_timeout_ms = long(
        10 * SECOND, "How long to wait for a connection to another broker.", POSITIVE
    )


class LimitKeys(Table):
    """Limits"""

    socket_request_max_bytes = integer(100 * MIB, "The largest request.", POSITIVE)
    queued_max_request_bytes = long(
        256 * MIB, "Memory for unfinished requests and unsent replies; -1 for no limit."
    )
    socket_request_read_timeout_ms = integer(
        MINUTE, "How long a client may stall in the middle of a request or a login.", POSITIVE
    )
    max_connections = dynamic(integer(20_000, "Open connections in all.", POSITIVE))
    max_connections_per_ip = dynamic(
        integer(10_000, "Open connections from one address.", NOT_NEGATIVE)
    )
    max_connections_per_ip_overrides = dynamic(
        text(  # A list, but Kafka describes it as a string.
            "",
            "Other limits for single addresses, as ADDRESS:COUNT,ADDRESS:COUNT.",
            lambda listed: _EACH_ADDRESS_LIMIT(split_list(listed)),
        )
    )
    message_max_bytes = dynamic(
        integer(MIB + 12, "The largest record batch, as it is stored.", NOT_NEGATIVE)
    )
    max_decompressed_message_bytes = dynamic(
        integer(INT_MAX - 8, "The largest record in a compressed batch.", between(1, INT_MAX - 8))
    )
    fetch_max_bytes = integer(55 * MIB, "The most data in one fetch reply.", at_least(KIB))
    max_incremental_fetch_session_cache_slots = integer(
        1000, "Fetch sessions that are remembered.", NOT_NEGATIVE
    )
    max_request_partition_size_limit = integer(
        2000, "Partitions in one page of DescribeTopicPartitions.", POSITIVE
    )
    max_partitions = integer(200_000, "Partitions in the cluster.", POSITIVE)
    max_groups = integer(100_000, "Groups that one broker coordinates.", POSITIVE)
    max_producers_per_partition = integer(
        100_000, "Producer ids that one partition remembers.", POSITIVE
    )
    max_transactional_ids_per_partition = integer(
        20_000, "Transactional ids that one partition of __transaction_state keeps.", POSITIVE
    )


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


class ReplicationKeys(Table):
    """Replication"""

    min_insync_replicas = dynamic(
        integer(1, "Replicas that must be in sync for a write with acks=all.", POSITIVE)
    )
    unclean_leader_election_enable = dynamic(
        flag(False, "As a last resort, elect a replica that may lack acknowledged records.")
    )
    replica_lag_time_max_ms = long(30 * SECOND, "A follower this far behind is out of sync.")
    replica_fetch_wait_max_ms = integer(
        500, "How long a follower's fetch waits for records.", NOT_NEGATIVE
    )
    replica_fetch_min_bytes = integer(1, "The least data that a follower's fetch waits for.")
    replica_fetch_max_bytes = integer(
        MIB, "The most that a follower fetches of a partition at once.", NOT_NEGATIVE
    )
    replica_fetch_response_max_bytes = integer(
        10 * MIB, "The most that a follower fetches at once.", NOT_NEGATIVE
    )
    replica_fetch_backoff_ms = integer(
        SECOND, "A follower's longest pause after a failed fetch.", NOT_NEGATIVE
    )
    replica_selector_class = unset(
        text(
            "",
            f"`{RACK_AWARE_SELECTOR}` sends a consumer to a replica in its `client.rack`.",
            one_of(RACK_AWARE_SELECTOR),
        )
    )
    leader_replication_throttled_rate = internal(
        dynamic(
            long(LONG_MAX, "Bytes a second that throttled replicas send as leaders.", NOT_NEGATIVE)
        )
    )
    follower_replication_throttled_rate = internal(
        dynamic(
            long(
                LONG_MAX, "Bytes a second that throttled replicas copy as followers.", NOT_NEGATIVE
            )
        )
    )
    replica_socket_timeout_ms = integer(30 * SECOND, "How long a follower waits for its leader.")
    replica_high_watermark_checkpoint_interval_ms = long(
        5 * SECOND, "How often high watermarks are written down.", POSITIVE
    )
    controlled_shutdown_enable = flag(True, "Hand partitions to other brokers before stopping.")
    auto_leader_rebalance_enable = flag(True, "Return partitions to their preferred leaders.")
    leader_imbalance_check_interval_seconds = long(300, "How often that is done.", POSITIVE)
    auto_replica_rebalance_enable = flag(
        False, "Move replicas onto a broker that joins, and off one that stays away."
    )
    auto_replica_rebalance_delay_ms = long(
        5 * MINUTE, "How long a broker must stay away for that.", NOT_NEGATIVE
    )


class ZooKeeperKeys(Table):
    """ZooKeeper"""

    zookeeper_connect = unset(text("", "Join the cluster at HOST:PORT[,HOST:PORT...][/CHROOT]."))
    zookeeper_session_timeout_ms = integer(
        6 * SECOND, "A broker that ZooKeeper does not hear for this long is dead.", POSITIVE
    )
    zookeeper_connection_timeout_ms = integer(
        10 * SECOND, "How long to wait for ZooKeeper at the start.", POSITIVE
    )
    zookeeper_digest_credentials = password("USER:PASSWORD for ZooKeeper's digest scheme.")
    zookeeper_set_acl = flag(True, "With credentials, let only that user change the znodes.")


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


class IdleKeys(Table):
    """Defaults of topic settings that have no effect"""

    log_segment_delete_delay_ms = dynamic(long(MINUTE, _NO_EFFECT, NOT_NEGATIVE))
    log_preallocate = dynamic(flag(False, _NO_EFFECT))
    log_local_retention_ms = dynamic(long(-2, _NO_EFFECT, at_least(-2)))
    log_local_retention_bytes = dynamic(long(-2, _NO_EFFECT, at_least(-2)))
    log_remote_copy_lag_ms = dynamic(long(0, _NO_EFFECT, at_least(-1)))
    log_remote_copy_lag_bytes = dynamic(long(-1, _NO_EFFECT, at_least(-1)))


class RemovedKeys(Table):
    """Only when like Kafka 2.8 or 3.9"""

    log_message_timestamp_difference_max_ms = dynamic(
        long(LONG_MAX, "How far a record's time may lie from the broker's.", NOT_NEGATIVE)
    )
    log_message_downconversion_enable = dynamic(flag(True, _NO_EFFECT))
    log_message_format_version = text(
        "3.0-IV1", _NO_EFFECT, matching(r"[0-3](\.[0-9]+)+(-IV[0-9])?", "a release of Kafka")
    )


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
    TransactionKeys,
    IdleKeys,
    RemovedKeys,
):
    """Every broker setting."""
