"""A port for HTTP. It is bound before the brokers start, and served once they are ready."""

import os
import socket
from collections.abc import Collection

from ..config import ConfigError, Listener, Settings
from ..config.keys.security import listener_keys
from ..config.listeners import EVERY_INTERFACE, LOOPBACK


class Port:
    """Raises ConfigError if it cannot be bound, or would be a weaker way in than the listeners."""

    def __init__(
        self,
        service: str,
        settings: Settings,
        host: str = "127.0.0.1",
        port: int = 0,
        names: Collection[str] = (),
        *,
        offers_tls: bool = False,
    ) -> None:
        """`service` is its name in messages. `names` are further host names to answer to.

        With `offers_tls` it serves HTTPS if the broker has a TLS listener.
        """
        self.service = service
        self.is_local = host in LOOPBACK
        listeners = settings.client_listeners
        with_tls = [each for each in listeners if each.security_protocol.endswith("SSL")]
        if with_tls and not (offers_tls or self.is_local):
            raise ConfigError(
                f"The listener {with_tls[0].name} is encrypted and the {service} is not. "
                "Leave --http-host on loopback, and put a proxy with TLS in front."
            )
        #: The listener whose certificate it shows. With None, it serves plain HTTP.
        self.tls_listener = with_tls[0] if with_tls and offers_tls else None
        #: The listener whose users may log in. With None, nobody has to.
        self.login_listener = _login_listener(service, settings, with_tls)
        advertised = [each.advertised_host or "" for each in listeners]
        own = [] if self.is_local else [host, socket.gethostname(), *advertised]
        self.names = {name.lower() for name in (*LOOPBACK, *own, *names) if name}
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"The {service} cannot listen on {host}:{port}: {cause}.") from error
        shown = "localhost" if host in EVERY_INTERFACE else f"[{host}]" if ":" in host else host
        scheme = "https" if self.tls_listener else "http"
        self.url = f"{scheme}://{shown}:{self.socket.getsockname()[1]}"

    def close(self) -> None:
        self.socket.close()


def _login_listener(service: str, settings: Settings, with_tls: list[Listener]) -> Listener | None:
    for each in settings.client_listeners:
        if each.security_protocol.startswith("SASL"):
            return each
    for each in with_tls:
        if listener_keys(settings.given, each.name).ssl_client_auth == "required":
            raise ConfigError(
                f"The listener {each.name} requires a certificate, which the {service} cannot "
                "check. It needs a SASL listener to log users in."
            )
    return None
