"""Settings of listeners and connections, and the limits on what clients may ask for."""

from ..table import (
    Table,
    dynamic,
    flag,
    integer,
    items,
    long,
    text,
    unset,
)
from ..values import (
    INT_MAX,
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    between,
    each,
    matching,
    one_of,
    split_list,
)
from .units import KIB, MIB, MINUTE, SECOND

SECURITY_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")

_EACH_ADDRESS_LIMIT = each(
    matching(r"([0-9.]+|\[?[0-9a-f:]*:[0-9a-f]+\]?):[0-9]{1,9}", "IP_ADDRESS:COUNT")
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
