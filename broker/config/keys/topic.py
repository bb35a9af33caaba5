"""A topic's settings: all of Kafka's, so that tools can copy a topic with its configuration."""

from ..overrides import Overrides, from_broker
from ..table import flag, integer, internal, items, unset
from ..values import LONG_MAX, POSITIVE, ConfigError, at_least, each, matching
from .broker import BrokerKeys

_NO_EFFECT = "Accepted, and has no effect."
_BOUNDS = ("message.timestamp.before.max.ms", "message.timestamp.after.max.ms")
_REPLICAS = each(matching(r"\*|([0-9]+:[0-9]+)?", "* or a list of PARTITION:BROKER"))


class TopicSettings(Overrides):
    """Topic settings"""

    KIND = "topic"
    #: Whether a batch that claims LogAppendTime is refused where the type is CreateTime.
    refuses_append_time = False
    checks_schemas = False

    cleanup_policy: tuple[str, ...] = from_broker("log.cleanup.policy")
    retention_ms: int = from_broker("log.retention.ms")
    retention_bytes: int = from_broker("log.retention.bytes")
    delete_retention_ms: int = from_broker("log.cleaner.delete.retention.ms")
    min_cleanable_dirty_ratio: float = from_broker("log.cleaner.min.cleanable.ratio")
    min_compaction_lag_ms: int = from_broker("log.cleaner.min.compaction.lag.ms")
    max_compaction_lag_ms: int = from_broker("log.cleaner.max.compaction.lag.ms")
    segment_bytes: int = from_broker("log.segment.bytes")
    internal_segment_bytes = internal(
        unset(integer(0, "For tests: a segment size that may be under 1 MiB.", POSITIVE))
    )
    segment_ms: int = from_broker("log.roll.ms")
    segment_jitter_ms: int = from_broker("log.roll.jitter.ms")
    segment_index_bytes: int = from_broker("log.index.size.max.bytes")
    index_interval_bytes: int = from_broker("log.index.interval.bytes")
    flush_messages: int = from_broker("log.flush.interval.messages")
    flush_ms: int = from_broker("log.flush.interval.ms")
    max_message_bytes: int = from_broker("message.max.bytes")
    max_decompressed_message_bytes: int = from_broker("max.decompressed.message.bytes")
    compression_type: str = from_broker("compression.type")
    compression_gzip_level: int = from_broker("compression.gzip.level")
    compression_lz4_level: int = from_broker("compression.lz4.level")
    compression_zstd_level: int = from_broker("compression.zstd.level")
    message_timestamp_type: str = from_broker("log.message.timestamp.type")
    message_timestamp_before_max_ms: int = from_broker("log.message.timestamp.before.max.ms")
    message_timestamp_after_max_ms: int = from_broker("log.message.timestamp.after.max.ms")
    min_insync_replicas: int = from_broker("min.insync.replicas")
    unclean_leader_election_enable: bool = from_broker("unclean.leader.election.enable")

    file_delete_delay_ms: int = from_broker("log.segment.delete.delay.ms")
    preallocate: bool = from_broker("log.preallocate")
    leader_replication_throttled_replicas = items(
        "", "Replicas under the leader rate: PARTITION:BROKER,... or *.", _REPLICAS
    )
    follower_replication_throttled_replicas = items(
        "", "Replicas under the follower rate: PARTITION:BROKER,... or *.", _REPLICAS
    )
    errors_deadletterqueue_group_enable = flag(False, "Let share groups write dead letters here.")
    remote_storage_enable = flag(False, "Must be false: there is no tiered storage.")
    local_retention_ms: int = from_broker("log.local.retention.ms")
    local_retention_bytes: int = from_broker("log.local.retention.bytes")
    remote_copy_lag_ms: int = from_broker("log.remote.copy.lag.ms")
    remote_copy_lag_bytes: int = from_broker("log.remote.copy.lag.bytes")
    remote_log_copy_disable = flag(False, _NO_EFFECT)
    remote_log_delete_on_disable = flag(False, _NO_EFFECT)
    # Confluent's, and so listed only where they are set.
    confluent_key_schema_validation = internal(
        flag(False, "Refuse a key whose schema id is not registered under TOPIC-key.")
    )
    confluent_value_schema_validation = internal(
        flag(False, "Refuse a value whose schema id is not registered under TOPIC-value.")
    )

    def refresh(self, broker: BrokerKeys) -> None:
        super().refresh(broker)
        self.checks_schemas = (
            self.confluent_key_schema_validation or self.confluent_value_schema_validation
        )
        if self.internal_segment_bytes is not None:
            self.segment_bytes = self.internal_segment_bytes

    def check(self, broker: BrokerKeys) -> None:
        super().check(broker)
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise ConfigError("min.compaction.lag.ms must not exceed max.compaction.lag.ms")
        if self.remote_storage_enable:
            raise ConfigError("remote.storage.enable must be false: there is no tiered storage")


class OlderTopicSettings(TopicSettings):
    """Those of a topic before Kafka 4.0, which dropped three and raised the least segment size."""

    segment_bytes: int = from_broker("log.segment.bytes", check=at_least(14))
    message_timestamp_difference_max_ms: int = from_broker(
        "log.message.timestamp.difference.max.ms"
    )
    message_downconversion_enable: bool = from_broker("log.message.downconversion.enable")
    message_format_version: str = from_broker("log.message.format.version")

    def refresh(self, broker: BrokerKeys) -> None:
        super().refresh(broker)
        # The older key stands in for either bound that is unset.
        self._unset_bounds = [name for name in _BOUNDS if self.value_of(name) == LONG_MAX]
        for name in self._unset_bounds:
            setattr(self, self.KEYS[name].attribute, self.message_timestamp_difference_max_ms)

    def described(self, name: str) -> object:
        return LONG_MAX if name in self._unset_bounds else super().described(name)


class OldestTopicSettings(OlderTopicSettings):
    """Those of a topic in Kafka 2.8."""

    refuses_append_time = True
