"""A group's settings (KIP-848, KIP-932, KIP-1071)."""

import re

from ..overrides import Overrides, from_broker
from ..table import flag, text
from ..values import ConfigError, at_least, matching, one_of
from .broker import BrokerKeys
from .units import DAY, HOUR, MINUTE, SECOND

_BY_DURATION = (
    r"by_duration:(?i:P(?=.)(?:(\d{1,9})D)?"
    r"(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,12}(?:\.\d{0,9})?)S)?)?)"
)


def reset_duration_ms(strategy: str) -> int | None:
    """The span of a `by_duration:` reset strategy, or None for any other text."""
    match = re.fullmatch(_BY_DURATION, strategy, re.ASCII)
    if not match:
        return None
    parts = zip(match.groups("0"), (DAY, HOUR, MINUTE, SECOND), strict=True)
    return round(sum(float(count) * unit for count, unit in parts))


def _check_reset_strategy(strategy: str) -> None:
    if strategy not in ("latest", "earliest") and reset_duration_ms(strategy) is None:
        raise ValueError("must be latest, earliest or by_duration:PnDTnHnMn.nS")


class GroupSettings(Overrides):
    """Group settings"""

    KIND = "group"

    consumer_session_timeout_ms: int = from_broker("group.consumer.session.timeout.ms")
    consumer_heartbeat_interval_ms: int = from_broker("group.consumer.heartbeat.interval.ms")
    consumer_assignment_interval_ms: int = from_broker("group.consumer.assignment.interval.ms")
    share_session_timeout_ms: int = from_broker("group.share.session.timeout.ms")
    share_heartbeat_interval_ms: int = from_broker("group.share.heartbeat.interval.ms")
    share_assignment_interval_ms: int = from_broker("group.share.assignment.interval.ms")
    share_record_lock_duration_ms: int = from_broker(
        "group.share.record.lock.duration.ms", check=at_least(SECOND)
    )
    share_delivery_count_limit: int = from_broker(
        "group.share.delivery.count.limit", check=at_least(2)
    )
    share_partition_max_record_locks: int = from_broker(
        "group.share.partition.max.record.locks", check=at_least(100)
    )
    share_auto_offset_reset = text(
        "latest",
        "Where a share group starts: latest, earliest or by_duration:PnDTnHnMn.nS.",
        _check_reset_strategy,
    )
    share_isolation_level = text(
        "read_uncommitted",
        "Whether a share group sees the records of open and aborted transactions.",
        one_of("read_committed", "read_uncommitted"),
    )
    share_renew_acknowledge_enable = flag(True, "Let members renew their locks.")
    streams_session_timeout_ms: int = from_broker("group.streams.session.timeout.ms")
    streams_heartbeat_interval_ms: int = from_broker("group.streams.heartbeat.interval.ms")
    streams_assignment_interval_ms: int = from_broker("group.streams.assignment.interval.ms")
    streams_initial_rebalance_delay_ms: int = from_broker(
        "group.streams.initial.rebalance.delay.ms"
    )
    streams_num_standby_replicas: int = from_broker("group.streams.num.standby.replicas")
    errors_deadletterqueue_topic_name = text(
        "",
        "The topic that learns of the records that a share group gives up.",
        matching("(?s)(?!__).*", "a name that does not begin with __"),
    )
    errors_deadletterqueue_copy_record_enable = flag(False, "Copy their keys and values there.")

    def check(self, broker: BrokerKeys) -> None:
        super().check(broker)
        for name in self.overrides:
            key = self.KEYS[name]
            if key.broker_key:
                protocol, quantity = key.attribute.split("_", 1)
                quantity = quantity.removeprefix("num_")
                least = getattr(broker, f"group_{protocol}_min_{quantity}", 0)
                most = getattr(broker, f"group_{protocol}_max_{quantity}", 2**31 - 1)
                if not least <= getattr(self, key.attribute) <= most:
                    raise ConfigError(f"{name} must be from {least} to {most}")
        for protocol in ("consumer", "share", "streams"):
            session = getattr(self, f"{protocol}_session_timeout_ms")
            if session <= getattr(self, f"{protocol}_heartbeat_interval_ms"):
                raise ConfigError(
                    f"{protocol}.session.timeout.ms must exceed {protocol}.heartbeat.interval.ms"
                )
