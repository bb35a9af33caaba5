"""Settings of followers, elections and the placement of replicas."""

from ..table import (
    Table,
    dynamic,
    flag,
    integer,
    internal,
    long,
    text,
    unset,
)
from ..values import (
    LONG_MAX,
    NOT_NEGATIVE,
    POSITIVE,
    one_of,
)
from .units import MIB, MINUTE, SECOND

RACK_AWARE_SELECTOR = "org.apache.kafka.common.replica.RackAwareReplicaSelector"


class ReplicationKeys(Table):
    """Replication"""

    min_insync_replicas = dynamic(
        integer(1, "Replicas that must be in sync for a write with acks=all.", POSITIVE)
    )
    unclean_leader_election_enable = dynamic(
        flag(False, "As a last resort, elect a replica that may lack acknowledged records.")
    )
    replica_lag_time_max_ms = long(30 * SECOND, "A follower this far behind is out of sync.")
    replica_election_wait_ms = long(
        300 * SECOND,
        "Where no replica is known to be complete, how long an election waits for absent ones.",
        NOT_NEGATIVE,
    )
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
