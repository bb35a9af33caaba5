"""What guards one listener: its certificate, its mechanisms and their users."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from ..config import ConfigError, Listener, Settings
from ..config.keys.security import MECHANISMS, listener_keys
from ..config.protection import refusal
from ..host.clock import Clock
from ..host.transport import Transport
from ..metadata.image import Image
from ..metadata.security import ScramCredential
from .credentials import jaas_sections
from .exchange import Exchange, LoginFailed
from .jaas import options_for, users_in
from .login import Login
from .plain import PlainExchange
from .scram import ScramExchange, new_credential

if TYPE_CHECKING:
    from .oauth import TokenVerifier

logger = logging.getLogger(__name__)


class Guard:
    """Made before the broker joins its cluster, so that faulty settings raise ConfigError first."""

    def __init__(
        self, settings: Settings, listener: Listener, clock: Clock, image: Callable[[], Image]
    ) -> None:
        self._image = image
        self._keys_of = cache(partial(listener_keys, settings.given, listener.name))
        self._keys = self._keys_of("")
        self._settings = settings
        self._name = listener.name
        self._clock = clock
        self._tokens: TokenVerifier | None = None
        #: The SCRAM users that its settings name, each with its mechanism.
        self.jaas_users: set[tuple[str, str]] = set()
        self._uses_sasl = listener.security_protocol.startswith("SASL")
        self._uses_tls = listener.security_protocol.endswith("SSL")
        if self._uses_tls:
            self._prepare_tls(listener)
        self._mechanisms = self._prepare_sasl() if self._uses_sasl else {}

    async def read_token_keys(self) -> None:
        if self._tokens is not None:
            await self._tokens.read_keys()

    async def encrypt(self, transport: Transport) -> tuple[Transport, str | None]:
        """The connection to use from here on, and the user that its certificate names."""
        if not self._uses_tls:
            return transport, None
        from .subjects import subject_of
        from .tls import TlsTransport

        secured = TlsTransport(transport, self.certificates.context, None)
        await secured.handshake()
        certificate = secured.peer_certificate()
        if certificate is None or self._uses_sasl:
            return secured, None
        try:
            subject = subject_of(certificate)
        except ValueError:
            raise LoginFailed("the certificate's subject is malformed") from None
        if not (user := self._subjects.user(subject)):
            raise LoginFailed(f"ssl.principal.mapping.rules has no rule for {subject!r}")
        return secured, user

    def new_login(self) -> Login | None:
        return Login(self._mechanisms, self._keys_of, self._clock) if self._uses_sasl else None

    def _prepare_tls(self, listener: Listener) -> None:
        from .certificates import Certificates
        from .subjects import SubjectRules

        #: New connections get whichever is here.
        self.certificates = Certificates(self._settings, listener)
        self._subjects = SubjectRules(self._keys.ssl_principal_mapping_rules)

    def _prepare_sasl(self) -> dict[str, Callable[[], Exchange]]:
        names = [name.upper() for name in self._keys.sasl_enabled_mechanisms]
        # Kafka starts with any name here, and then cannot serve it. Kerberos it could.
        if unknown := [name for name in names if name not in (*MECHANISMS, "GSSAPI")]:
            logger.warning("Ignoring %s in sasl.enabled.mechanisms: no such mechanism", unknown)
            names = [name for name in names if name not in unknown]
        if not names:
            raise ConfigError(
                f"The listener {self._name} needs sasl.enabled.mechanisms, from"
                f" {', '.join(MECHANISMS)}; Klamm will not start unprotected."
            )
        return {name: self._prepare_mechanism(name) for name in names}

    def _prepare_mechanism(self, mechanism: str) -> Callable[[], Exchange]:
        if mechanism not in MECHANISMS:
            raise refusal(f"sasl.enabled.mechanisms asks for {mechanism!r}")
        keys = self._keys_of(mechanism)
        options = options_for(keys, mechanism, jaas_sections(self._name))
        if mechanism == "OAUTHBEARER":
            from .oauth import OAuthExchange, TokenVerifier
            from .unsigned import UnsignedTokens, asks_for_unsigned

            if asks_for_unsigned(keys, options):
                return partial(OAuthExchange, UnsignedTokens(options, self._clock, self._name))
            self._tokens = TokenVerifier(keys, self._clock, self._name)
            return partial(OAuthExchange, self._tokens)
        passwords = {user: text for user, text in users_in(options).items() if text}
        if mechanism == "PLAIN":
            if not passwords:
                logger.warning(
                    'PLAIN on %s has no users. Give them as user_NAME="PASSWORD" in'
                    " listener.name.%s.plain.sasl.jaas.config.",
                    *(self._name, self._name.lower()),
                )
            return partial(PlainExchange, passwords)
        # In place of Kafka's formatting step, the brokers' own user exists from the start.
        own = (keys.sasl_mechanism_inter_broker_protocol or "").upper()
        between_brokers = (self._name, mechanism) == (self._settings.inter_broker_listener, own)
        if between_brokers and options.get("username") and options.get("password"):
            passwords.setdefault(options["username"], options["password"])
        self.jaas_users |= {(user, mechanism) for user in passwords}
        derive = cache(lambda user: new_credential(mechanism, passwords[user]))

        def look_up(user: str) -> ScramCredential | None:
            stored = self._image().scram_credentials.get((user, mechanism))
            return stored or (derive(user) if user in passwords else None)

        release = self._settings.release
        return lambda: ScramExchange(
            mechanism,
            look_up,
            self._image().scram_credentials.values(),
            takes_doubled_nonce=release.behaviour.takes_doubled_scram_nonce,
        )
