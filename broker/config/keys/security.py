"""Settings of TLS, logins and rights. The first three classes are sections of the docs."""

from collections.abc import Mapping, Sequence

from ..table import Table, dynamic, flag, integer, items, long, password, text, unset
from ..values import INT_MAX, NOT_NEGATIVE, POSITIVE, at_least, matching

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
STANDARD_AUTHORIZER = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"


class TlsKeys(Table):
    """TLS"""

    ssl_keystore_location = dynamic(
        unset(text("", "A PEM, PKCS12 or JKS file with a key and its certificates."))
    )
    ssl_keystore_type = dynamic(unset(text("", "Has no effect: the file's content decides.")))
    ssl_keystore_password = dynamic(password("The password of a PKCS12 or JKS key store."))
    ssl_key_password = dynamic(password("The password of the key."))
    ssl_keystore_key = dynamic(password("The key in PEM, in place of a file."))
    ssl_keystore_certificate_chain = dynamic(password("Its certificates in PEM, its own first."))
    ssl_truststore_location = dynamic(
        unset(text("", "Such a file with the authorities to trust, in place of the system's."))
    )
    ssl_truststore_type = dynamic(unset(text("", "Has no effect: the file's content decides.")))
    ssl_truststore_password = dynamic(password("The password of such a trust store."))
    ssl_truststore_certificates = dynamic(password("The authorities in PEM, in place of a file."))
    ssl_keystore_filename = unset(text("", "The key store's name in /etc/kafka/secrets."))
    ssl_truststore_filename = unset(text("", "The trust store's name there."))
    ssl_keystore_credentials = password("A file there with the key store's password.")
    ssl_key_credentials = password("A file there with the key's password.")
    ssl_truststore_credentials = password("A file there with the trust store's password.")
    ssl_client_auth = dynamic(
        text(
            "none",
            "Whether clients show a certificate: required, requested or none.",
            matching("(?i)required|requested|none", "required, requested or none"),
        )
    )
    ssl_enabled_protocols = dynamic(
        items("TLSv1.2,TLSv1.3", "Versions of TLS. Older ones stay off.")
    )
    ssl_cipher_suites = dynamic(items("", "The only cipher suites to use, by Java's names."))
    ssl_endpoint_identification_algorithm = dynamic(
        text(
            "https",
            "Empty: do not check that another broker's certificate names its host.",
            matching("(?i)https|none|", "https or empty"),
        )
    )
    ssl_allow_dn_changes = flag(False, "Let the admin API bring a certificate of another subject.")
    ssl_allow_san_changes = flag(False, "Or one that lacks a host name of the old one.")
    ssl_principal_mapping_rules = text("DEFAULT", "How a certificate's subject becomes a user.")


class SaslKeys(Table):
    """Logins"""

    sasl_enabled_mechanisms = dynamic(items("", f"Any of {', '.join(MECHANISMS)}."))
    sasl_mechanism_inter_broker_protocol = dynamic(
        unset(text("", "The one that brokers log in with."))
    )
    sasl_jaas_config = dynamic(password("Users and passwords, as a JAAS entry."))
    java_security_auth_login_config = unset(
        text("", "A JAAS file, whose KafkaServer section serves where there is no such entry.")
    )
    sasl_server_max_receive_size = integer(
        512 * 1024, "The largest request before a login.", POSITIVE
    )
    connections_max_reauth_ms = long(
        0, "How long a login lasts; 0 for as long as the connection.", NOT_NEGATIVE
    )
    connection_failed_authentication_delay_ms = integer(
        100, "The pause before a failed login is answered.", NOT_NEGATIVE
    )
    sasl_oauthbearer_jwks_endpoint_url = unset(
        text("", "The keys that sign tokens: a file:, https: or http: URL.")
    )
    sasl_oauthbearer_jwks_endpoint_refresh_ms = long(
        3_600_000, "How long those keys are used before they are read again.", POSITIVE
    )
    sasl_oauthbearer_expected_audience = items("", "A token must name one of these audiences.")
    sasl_oauthbearer_expected_issuer = unset(text("", "A token must name this issuer."))
    sasl_oauthbearer_sub_claim_name = text("sub", "The claim that names the user.")
    sasl_oauthbearer_clock_skew_seconds = integer(
        30, "How far the issuer's clock may differ.", NOT_NEGATIVE
    )
    sasl_oauthbearer_token_endpoint_url = unset(
        text("", "Where a broker gets its own token: a file: URL, or an OAuth token endpoint.")
    )
    sasl_oauthbearer_client_credentials_client_id = unset(text("", "Its id at that endpoint."))
    sasl_oauthbearer_client_credentials_client_secret = password("Its secret there.")
    sasl_oauthbearer_scope = unset(text("", "The scope that it asks for."))


class RightsKeys(Table):
    """Rights and quotas"""

    authorizer_class_name = unset(text("", f"{STANDARD_AUTHORIZER} turns ACLs on."))
    super_users = text("", "Those who may do everything, as User:NAME;User:NAME.")
    allow_everyone_if_no_acl_found = flag(False, "Leave open a resource that no ACL names.")
    quota_window_num = integer(11, "A client may save up this many windows, less one.", at_least(2))
    quota_window_size_seconds = integer(1, "The length of such a window.", POSITIVE)
    controller_quota_window_num = integer(
        11, "A client may save up this many windows of its controller_mutation_rate.", POSITIVE
    )
    controller_quota_window_size_seconds = integer(1, "The length of such a window.", POSITIVE)
    max_connection_creation_rate = dynamic(
        integer(INT_MAX, "New connections a second; more wait to be accepted.", NOT_NEGATIVE)
    )


class LinkKeys(TlsKeys, SaslKeys):
    """The settings of one listener, or of a client, from `layers` with the strongest first."""

    def __init__(self, layers: Sequence[Mapping[str, str]]) -> None:
        self._layers = layers
        for key in self.KEYS.values():
            setattr(self, key.attribute, self.resolve(key, layers))

    def text_of(self, name: str) -> str | None:
        """For a key that is not in the table."""
        return next((layer[name] for layer in self._layers if name in layer), None)

    def strongest(self, *names: str) -> dict[str, str]:
        """Of keys that stand in for each other, those in the first layer that has any."""
        given = ({name: each[name] for name in names if each.get(name)} for each in self._layers)
        return next(filter(None, given), {})


#: Limits of the broker that a listener may have besides, as `listener.name.LISTENER.KEY`.
LISTENER_LIMITS = ("max.connections", "max.connection.creation.rate")
#: Those for which an empty value does not ask for the default.
EMPTY_COUNTS = "ssl.endpoint.identification.algorithm"


def under(prefix: str, given: Mapping[str, str]) -> dict[str, str]:
    """The settings that begin with `prefix`, without it."""
    return {
        name[len(prefix) :].lower(): value
        for name, value in given.items()
        if name.lower().startswith(prefix.lower())
    }


def listener_keys(given: Mapping[str, str], listener: str, mechanism: str = "") -> LinkKeys:
    """`listener.name.LISTENER.[MECHANISM.]KEY` beats `KEY`."""
    own = under(f"listener.name.{listener}.", given)
    return LinkKeys([under(f"{mechanism}.", own), own, given])
