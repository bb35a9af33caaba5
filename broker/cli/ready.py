"""klamm ready."""

import logging
import os

import click
import trio

from ...protocol.errors import KafkaError
from ...protocol.messages.metadata import METADATA, MetadataRequest
from ..cluster.client import Client
from ..config import ConfigError, load_settings
from ..config.listeners import EVERY_INTERFACE
from ..host.sockets import SocketNetwork
from .connecting import read_address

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
        targets = (
            [_own_listener()] if address is None else list(map(read_address, address.split(",")))
        )
    except ConfigError as error:
        raise click.ClickException(str(error)) from None
    trio.run(_wait_for_all, targets, timeout)


def _own_listener() -> tuple[str, int]:
    logging.disable(logging.WARNING)  # The broker has already named what it ignores.
    listeners = load_settings(None, os.environ, {}).client_listeners
    for each in listeners:
        if each.security_protocol == "PLAINTEXT":
            return "localhost" if each.host in EVERY_INTERFACE else each.host, each.port
    raise ConfigError("No listener is plaintext: give the address of one that is.")


async def _wait_for_all(targets: list[tuple[str, int]], timeout: float) -> None:
    deadline = trio.current_time() + timeout
    for host, port in targets:
        obstacle: str | None = "it does not answer"
        with trio.move_on_at(deadline):
            while obstacle := await _obstacle(host, port):
                await trio.sleep(_PAUSE)
        if obstacle:
            raise click.ClickException(f"No broker is ready on {host}:{port}: {obstacle}")


async def _obstacle(host: str, port: int) -> str | None:
    try:
        with await Client.connect(SocketNetwork(), host, port, "klamm-ready") as client:
            metadata = await client.request(METADATA, MetadataRequest(topics=[]))
    except OSError as error:
        return error.strerror or str(error)
    except KafkaError as error:
        return str(error)
    return None if metadata.brokers else "its cluster has no live broker"
