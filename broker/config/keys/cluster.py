"""Settings that place a broker in its cluster."""

from ..releases import RELEASES
from ..table import (
    Table,
    flag,
    integer,
    items,
    password,
    text,
    unset,
)
from ..values import (
    NOT_NEGATIVE,
    POSITIVE,
    at_least,
    matching,
    one_of,
)
from .units import SECOND


class IdentityKeys(Table):
    """Identity"""

    broker_id = integer(
        1, "The older name of node.id. With ZooKeeper, -1 generates one.", at_least(-1)
    )
    reserved_broker_max_id = integer(1000, "Generated ids begin above this.", NOT_NEGATIVE)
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
    zookeeper_sasl_credentials = password(
        "USER:PASSWORD for SASL DIGEST-MD5, in place of the JAAS file's Client section."
    )
    zookeeper_sasl_client = flag(True, "Log in with that section, if there is one.")
    zookeeper_ssl_client_enable = flag(False, "Use TLS, with the stores below.")
    zookeeper_ssl_truststore_location = unset(
        text("", "The authorities to trust, in place of the system's.")
    )
    zookeeper_ssl_truststore_password = password("The password of that store.")
    zookeeper_ssl_keystore_location = unset(text("", "The key and certificates to show."))
    zookeeper_ssl_keystore_password = password("The password of that store.")
    zookeeper_ssl_cipher_suites = items("", "The only cipher suites to use, by Java's names.")
    zookeeper_ssl_endpoint_identification_algorithm = text(
        "https", "Empty: do not check that ZooKeeper's certificate names its host."
    )
    zookeeper_set_acl = flag(True, "With credentials, let only that user change the znodes.")
