"""klamm users."""

import sys

import click

from ...client import users as client_users
from ...client.client import ClusterClient
from ...security.scram import ITERATIONS
from ..connecting import on_cluster
from ..output import json_option, say, show

_mechanism_option = click.option(
    "-m",
    "--mechanism",
    "mechanisms",
    multiple=True,
    type=click.Choice(client_users.MECHANISMS, case_sensitive=False),
    default=client_users.MECHANISMS,
    help="[default: both]",
)


@click.group()
def users() -> None:
    """List, set and delete the users that log in with SCRAM."""


@users.command("list")
@json_option
@on_cluster
async def list_users(client: ClusterClient, as_json: bool) -> None:
    """List the users, apart from those that only a broker's JAAS entry names."""
    show(await client_users.list_users(client), as_json, "There are no SCRAM users.")


def _password(context: click.Context, option: click.Parameter, given: str | None) -> str:
    if given is not None or context.resilient_parsing:
        return given or ""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    try:
        return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise click.ClickException("The password on standard input is not UTF-8.") from None


@users.command("set")
@click.argument("name")
@click.option(
    "--password",
    callback=_password,
    help="Other users of this machine can see it.  [default: ask, or read standard input]",
)
@_mechanism_option
@click.option(
    "--iterations",
    type=click.IntRange(ITERATIONS[0], ITERATIONS[-1]),
    default=ITERATIONS[0],
    show_default=True,
    help="How many times the password is hashed.",
)
@on_cluster
async def set_user(
    client: ClusterClient, name: str, password: str, mechanisms: tuple[str, ...], iterations: int
) -> None:
    """Create a user, or change its password."""
    await client_users.set_password(client, name, password, mechanisms, iterations)
    say(f"Set the password of {name} for {' and '.join(mechanisms)}.")


@users.command()
@click.argument("name")
@_mechanism_option
@on_cluster
async def delete(client: ClusterClient, name: str, mechanisms: tuple[str, ...]) -> None:
    """Delete a user's passwords. Its ACLs, quotas and open connections stay."""
    await client_users.delete_user(client, name, mechanisms)
    say(f"{name} has no password for {' or '.join(mechanisms)} now.")
