"""cub and nc, as far as they wait for a service."""

import socket
import sys
from contextlib import suppress

import click
import trio

from ...client.client import CommandError, Unreachable
from ..connecting import client_properties, new_client, run_or_explain
from .common import keep_trying, servers_in, wait_for_brokers

_timeout_argument = click.argument("timeout", type=click.FloatRange(0, min_open=True))


@click.group()
def cub() -> None:
    """Wait for a service, as the tool in Confluent's images does."""


@cub.command("kafka-ready")
@click.argument("brokers", type=click.IntRange(0))
@_timeout_argument
@click.option("-b", "--bootstrap_broker_list", "servers")
@click.option("-z", "--zookeeper_connect", "zookeeper")
@click.option("-c", "--config", "file")
@click.option("-s", "--security-protocol", "protocol")
def kafka_ready(
    brokers: int,
    timeout: float,
    servers: str | None,
    zookeeper: str | None,
    file: str | None,
    protocol: str | None,
) -> None:
    """Wait up to TIMEOUT seconds until this many BROKERS are up."""

    async def main() -> None:
        properties = client_properties(file, [("security.protocol", protocol)] if protocol else [])
        found = servers or (zookeeper and await servers_in(zookeeper, timeout))
        with new_client(found, properties, timeout) as client:
            await wait_for_brokers(client, brokers)

    run_or_explain(main)


@cub.command("zk-ready")
@click.argument("address")
@_timeout_argument
def zk_ready(address: str, timeout: float) -> None:
    """Wait up to TIMEOUT seconds until ZooKeeper gives a session."""
    from .zookeeper import check_serves

    async def attempt() -> None:
        await trio.to_thread.run_sync(check_serves, address, abandon_on_cancel=True)

    run_or_explain(lambda: keep_trying(attempt, timeout))


@cub.command("sr-ready")
@click.argument("host")
@click.argument("port", type=click.IntRange(1, 65535))
@_timeout_argument
def sr_ready(host: str, port: int, timeout: float) -> None:
    """Wait up to TIMEOUT seconds until a schema registry answers over HTTP."""
    from ...client.registry import RegistryClient

    async def attempt() -> None:
        try:
            await RegistryClient(f"http://{host}:{port}", timeout=timeout).compatibility(None)
        except CommandError as error:
            raise Unreachable(str(error)) from None

    run_or_explain(lambda: keep_trying(attempt, timeout))


@click.command()
@click.argument("host")
@click.argument("port", type=click.IntRange(1, 65535))
@click.option("-z", "only_connect", is_flag=True, help="Only connect.")
@click.option("-v", "verbose", count=True)
@click.option("-w", "timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS")
def nc(host: str, port: int, only_connect: bool, verbose: int, timeout: float | None) -> None:
    """Send the input to a port and print the answer. Exit with 1 if it takes no connection."""
    try:
        connection = socket.create_connection((host, port), timeout)
    except (OSError, UnicodeError) as error:
        if verbose:
            click.echo(f"nc: connect to {host} port {port} (tcp) failed: {error}", err=True)
        raise SystemExit(1) from None
    if verbose:
        click.echo(f"Connection to {host} {port} port [tcp/*] succeeded!", err=True)
    with connection, suppress(OSError):
        if not only_connect:
            connection.sendall(sys.stdin.buffer.read())
            connection.shutdown(socket.SHUT_WR)
            while answer := connection.recv(65536):
                click.echo(answer, nl=False)
