"""The console's port. It is bound before the brokers start, and served once they are ready."""

import os
import socket
from collections.abc import Collection
from importlib import import_module

import trio
from msgspec.structs import replace

from ..config import ConfigError, Listener, Settings
from ..config.keys.security import listener_keys
from ..config.listeners import EVERY_INTERFACE, LOOPBACK
from ..host import Host, real_host
from ..launch import Brokers
from .timing import Durations, TimedWorkers


class Port:
    def __init__(
        self, settings: Settings, host: str, port: int, names: Collection[str], sandbox: bool
    ) -> None:
        """`names` are further names to answer to. `control` turns the JSON API on."""
        self.sandbox = sandbox
        self.is_local = host in LOOPBACK
        #: The listener whose users may log in. With None, nobody has to.
        self.login_listener = _login_listener(settings, self.is_local)
        self.syncs = Durations()
        advertised = [each.advertised_host or "" for each in settings.client_listeners]
        own = [] if self.is_local else [host, socket.gethostname(), *advertised]
        self.names = {name.lower() for name in (*LOOPBACK, *own, *names) if name}
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self.socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise ConfigError(f"The console cannot listen on {host}:{port}: {cause}.") from error
        shown = "localhost" if host in EVERY_INTERFACE else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self.socket.getsockname()[1]}"

    def new_host(self) -> Host:
        return replace(real_host(), workers=TimedWorkers(self.syncs))

    async def serve(self, brokers: Brokers) -> None:
        # In a thread, so that clients are served meanwhile.
        app = await trio.to_thread.run_sync(import_module, ".app", __package__)
        await app.serve(self, brokers)


def _login_listener(settings: Settings, is_local: bool) -> Listener | None:
    """Raises ConfigError where the console would be a weaker way in than the listeners."""
    listeners = settings.client_listeners
    with_tls = [each for each in listeners if each.security_protocol.endswith("SSL")]
    if with_tls and not is_local:
        raise ConfigError(
            f"The listener {with_tls[0].name} is encrypted and the console is not. "
            "Leave --http-host on loopback, and put a proxy with TLS in front."
        )
    for each in listeners:
        if each.security_protocol.startswith("SASL"):
            return each
    for each in with_tls:
        if listener_keys(settings.given, each.name).ssl_client_auth == "required":
            raise ConfigError(
                f"The listener {each.name} requires a certificate, which the console cannot "
                "check. --http-port needs a SASL listener to log users in."
            )
    return None
