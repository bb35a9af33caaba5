"""kafka-storage."""

import os

import click

from ....protocol.types import uuid_text
from ..output import say
from .common import Script


@click.group("kafka-storage")
def kafka_storage() -> None:
    """Only random-uuid and format."""


@kafka_storage.command("random-uuid")
def random_uuid() -> None:
    """Print a new cluster id."""
    while (text := uuid_text(os.urandom(16))).startswith("-"):  # It would pass for an option.
        pass
    say(text)


@kafka_storage.command("format", cls=Script)
@click.option("-c", "--config", "file", required=True)
@click.option("-t", "--cluster-id", required=True)
@click.option("-g", "--ignore-formatted", is_flag=True)
@click.option(
    "-s", "--standalone", "-N", "--no-initial-controllers", is_flag=True, expose_value=False
)
@click.option("-S", "--add-scram", "users", multiple=True, metavar="MECHANISM=[name=N,password=P]")
def format_storage(
    file: str, cluster_id: str, ignore_formatted: bool, users: tuple[str, ...]
) -> None:
    """Only --add-scram writes anything. A broker prepares its data directory at its first start."""
    if not users:
        say("Klamm needs no formatting, and takes its cluster's id from CLUSTER_ID or cluster.id.")
        return
    from .first_users import add_first_users

    add_first_users(file, cluster_id, users, ignore_formatted)
