"""Settings that are kept for tools that expect them, or for older releases of Kafka."""

from ..table import (
    Table,
    dynamic,
    flag,
    long,
    text,
)
from ..values import (
    LONG_MAX,
    NOT_NEGATIVE,
    at_least,
    matching,
)
from .units import MINUTE

_NO_EFFECT = "Accepted, and has no effect."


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
    log_message_downconversion_enable = dynamic(
        flag(True, "Whether consumers older than Kafka 0.11 are served.")
    )
    log_message_format_version = text(
        "3.0-IV1", _NO_EFFECT, matching(r"[0-3](\.[0-9]+)+(-IV[0-9])?", "a release of Kafka")
    )
