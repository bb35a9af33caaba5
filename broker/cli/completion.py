"""Shell completion of the names of topics and groups."""

import re
from collections.abc import Awaitable, Callable

import click

from ..client.client import ClusterClient
from .connecting import run_on_cluster

_COMPLETION_SECONDS = 2


def _completing(
    names: Callable[[ClusterClient], Awaitable[list[str]]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Shell completion from the cluster that the command line names so far."""

    def complete(context: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
        found: list[str] = []

        async def work(client: ClusterClient) -> None:
            found.extend(await names(client))

        given = context.params
        try:
            run_on_cluster(
                work,
                given.get("bootstrap_server"),
                given.get("command_config"),
                given.get("properties"),
                _COMPLETION_SECONDS,
            )
        except click.ClickException:
            return []
        # A group's name is any client's to choose, and the shell will insert it unquoted.
        return [name for name in found if name.startswith(begun) and re.fullmatch(r"[\w.-]+", name)]

    return complete


async def _topic_names(client: ClusterClient) -> list[str]:
    return sorted(topic.name or "" for topic in (await client.metadata(None)).topics)


async def _group_names(client: ClusterClient) -> list[str]:
    from ..client.groups import list_groups  # The commands for topics need not load it.

    return [group.name for group in await list_groups(client)]


complete_topic = _completing(_topic_names)
complete_group = _completing(_group_names)
