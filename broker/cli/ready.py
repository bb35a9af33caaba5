"""klamm ready."""

import logging
import os
from typing import TYPE_CHECKING

import click
import trio

from ...protocol.errors import KafkaError
from ...protocol.messages.metadata import METADATA, MetadataRequest
from ..cluster.connection import BrokerConnection
from ..config import ConfigError
from ..config.containers.table import IMAGE_VARIABLE
from ..config.keys.security import listener_keys
from ..config.listeners import EVERY_INTERFACE
from ..host.sockets import SocketNetwork
from .connecting import read_address
from .container.state import noted_settings
from .variables import serves_settings, text_for

if TYPE_CHECKING:
    from ..security.credentials import Credentials

#: A host, a port, and what gets as far as the login if the listener is protected.
Target = tuple[str, int, "Credentials | None"]

_PAUSE = 0.05


@click.command()
@click.argument("address", required=False, metavar="[HOST:PORT[,HOST:PORT...]]")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=5,
    show_default=True,
    metavar="SECONDS",
    help="How long to keep trying.",
)
def ready(address: str | None, timeout: float) -> None:
    """Exit with 0 once a broker serves requests, or with 1 after the timeout.

    With no address, ask the broker that `klamm serve` would start in this environment.
    """
    try:
        targets: list[Target] = (
            [_own_listener()]
            if address is None
            else [(*read_address(each), None) for each in address.split(",")]
        )
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    trio.run(_wait_for_all, targets, timeout)


def _own_listener() -> Target:
    logging.disable(logging.WARNING)  # The broker has already named what it ignores.
    noted = noted_settings() if IMAGE_VARIABLE in os.environ else None
    settings = noted or serves_settings(None, {})
    listener = min(settings.client_listeners, key=lambda each: "SSL" in each.security_protocol)
    host = "localhost" if listener.host in EVERY_INTERFACE else listener.host
    moved = text_for("--port") if not noted and listener is settings.client_listeners[0] else ""
    port = int(moved) if moved.isdecimal() else listener.port
    if listener.security_protocol == "PLAINTEXT":
        return host, port, None
    from ..security.credentials import Credentials

    keys = listener_keys(settings.given, listener.name)
    return host, port, Credentials.for_probe(listener.security_protocol, keys)


async def _wait_for_all(targets: list[Target], timeout: float) -> None:
    deadline = trio.current_time() + timeout
    for host, port, credentials in targets:
        obstacle: str | None = "it does not answer"
        with trio.move_on_at(deadline):
            while obstacle := await _obstacle(host, port, credentials):
                await trio.sleep(_PAUSE)
        if obstacle:
            raise click.ClickException(f"No broker is ready on {host}:{port}: {obstacle}")


async def _obstacle(host: str, port: int, credentials: "Credentials | None") -> str | None:
    try:
        with await BrokerConnection.connect(
            SocketNetwork(), host, port, "klamm-ready", credentials
        ) as client:
            if credentials is not None:
                return None  # It has answered ApiVersions, which it does only once it serves.
            metadata = await client.request(METADATA, MetadataRequest(topics=[]))
    except OSError as error:
        return error.strerror or str(error)
    except KafkaError as error:
        return str(error)
    return None if metadata.brokers else "its cluster has no live broker"
