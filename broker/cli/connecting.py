"""What the commands that speak to a running cluster have in common."""

import functools
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import click
import trio

from ...protocol.errors import KafkaError
from ..client.client import ClusterClient, CommandError
from ..client.offsets import POSITIONS, Position, parse_position
from ..config import ConfigError
from ..config.listeners import read_addresses
from ..config.properties import read_properties
from ..host.failures import first_cause
from ..host.transport import Address
from .output import printable

DEFAULT_BOOTSTRAP = "localhost:9092"
_BOOTSTRAP_VARIABLE = "KAFKA_BOOTSTRAP_SERVERS"


def read_address(text: str) -> Address:
    """HOST:PORT, with or without a listener's name before it."""
    entry = text.strip() if "://" in text else f"BROKER://{text.strip()}"
    try:
        (found,) = read_addresses("", [entry]).values()
    except ConfigError:
        raise click.BadParameter(f"{text!r} is not HOST:PORT") from None
    return found.host or "localhost", found.port


def pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[Any]:
    """The callback of a repeated KEY=VALUE option."""
    for text in given:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
    return [tuple(text.split("=", 1)) for text in given]


def with_options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """One decorator for several, which are listed as they would be stacked."""
    return lambda command: functools.reduce(lambda it, add: add(it), reversed(options), command)


def client_properties(file: str | None, given: Iterable[tuple[str, str]]) -> dict[str, str]:
    return (read_properties(file) if file else {}) | dict(given)


def new_client(servers: str | None, properties: dict[str, str], timeout: float) -> ClusterClient:
    """`servers` beats the properties, and they beat the environment."""
    servers = (
        servers
        or properties.get("bootstrap.servers")
        or properties.get("metadata.broker.list")  # librdkafka's other name for it
        or os.environ.get(_BOOTSTRAP_VARIABLE)
        or DEFAULT_BOOTSTRAP
    )
    addresses = [read_address(text) for text in servers.strip(", ").split(",")]
    if not properties:
        return ClusterClient(addresses, None, timeout)
    from ..security.credentials import Credentials

    return ClusterClient(addresses, Credentials.from_properties(properties), timeout)


def run_on_cluster(
    work: Callable[[ClusterClient], Awaitable[None]],
    bootstrap_server: str | None,
    command_config: str | None = None,
    properties: list[tuple[str, str]] | None = None,
    timeout: float = 30,
) -> None:
    async def main() -> None:
        given = client_properties(command_config, properties or [])
        with new_client(bootstrap_server, given, timeout) as client:
            await work(client)

    run_or_explain(main)


def run_or_explain(main: Callable[[], Awaitable[None]]) -> None:
    """Run `main`, and turn its failure into one line."""
    try:
        trio.run(main)
    except BaseException as failure:
        cause = first_cause(failure)
        if isinstance(cause, UnicodeEncodeError) and cause.encoding == "utf-8":
            # Not quoted, since it may be a password.
            raise click.ClickException("An argument is not UTF-8.") from None
        # A ValueError is an argument that the protocol, or a socket, cannot carry.
        if isinstance(cause, CommandError | KafkaError | ConfigError | OSError | ValueError):
            raise click.ClickException(printable(str(cause))) from None
        raise cause from None


def on_cluster(command: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Give a command the options that connect, and a `ClusterClient` as its first argument."""

    @click.option(
        "-b",
        "--bootstrap-server",
        metavar="HOST:PORT[,...]",
        help=f"[default: bootstrap.servers, ${_BOOTSTRAP_VARIABLE} or {DEFAULT_BOOTSTRAP}]",
    )
    @click.option(
        "--command-config",
        metavar="FILE",
        help="A Kafka client's properties, for TLS and SASL.",
    )
    @click.option(
        "-X",
        "properties",
        multiple=True,
        callback=pairs,
        metavar="KEY=VALUE",
        help="One such property. May be repeated.",
    )
    @click.option(
        "--timeout",
        type=click.FloatRange(0, 86400, min_open=True),
        default=30,
        show_default=True,
        metavar="SECONDS",
        help="How long to wait for a broker, or for a new leader.",
    )
    @functools.wraps(command)
    def run(
        bootstrap_server: str | None,
        command_config: str | None,
        properties: list[tuple[str, str]],
        timeout: float,
        **arguments: object,
    ) -> None:
        work = functools.partial(command, **arguments)
        run_on_cluster(work, bootstrap_server, command_config, properties, timeout)

    return run


class PositionType(click.ParamType[Position]):
    name = "position"
    HELP = POSITIONS

    def convert(
        self, value: str, param: click.Parameter | None, ctx: click.Context | None
    ) -> Position:
        try:
            return parse_position(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
