"""The forms of Kafka's scripts that compose files use for health checks and for making topics.

The container image has a script of each name, which runs `klamm script NAME`.
"""

import click

from ...protocol.messages.api_versions import API_VERSIONS, ApiVersionsRequest
from ..client import topics as client_topics
from ..client.client import ClusterClient
from .admin import topics
from .connecting import on_cluster, pairs
from .output import print_table, say


@click.group(hidden=True)
def script() -> None:
    """Stand in for one of Kafka's scripts."""


@script.command("kafka-topics")
@click.option("--list", "action", flag_value="list")
@click.option("--create", "action", flag_value="create")
@click.option("--describe", "action", flag_value="describe")
@click.option("--alter", "action", flag_value="alter")
@click.option("--delete", "action", flag_value="delete")
@click.option("--topic")
@click.option("--partitions", type=click.IntRange(1, 2**31 - 1))
@click.option("--replication-factor", type=click.IntRange(1, 2**15 - 1))
@click.option("--config", "configs", multiple=True, callback=pairs)
@click.option("--if-not-exists", is_flag=True)
@click.option("--if-exists", is_flag=True)
@click.option("--exclude-internal", is_flag=True)
@on_cluster
async def kafka_topics(
    client: ClusterClient,
    action: str | None,
    topic: str | None,
    partitions: int | None,
    replication_factor: int | None,
    configs: list[tuple[str, str]],
    if_not_exists: bool,
    if_exists: bool,
    exclude_internal: bool,
) -> None:
    """A topic is given by its name, not by a pattern."""
    if action in ("list", "describe"):
        known = await client_topics.list_topics(client, internal=not exclude_internal)
        names = [each.name for each in known if topic in (None, each.name)]
        if action == "list":
            for name in names:
                say(name)
            return
        for name in names if topic is None or if_exists else [topic]:
            say(f"Topic: {name}")
            print_table((await client_topics.describe_topic(client, name)).partitions)
    elif action is None or topic is None:
        raise click.UsageError(
            "Give --list or --describe; or --create, --alter or --delete with --topic."
        )
    elif action == "create":
        await topics.create_each(
            client, [topic], partitions, replication_factor, dict(configs), if_not_exists
        )
    elif action == "delete":
        await topics.delete_each(client, [topic], if_exists)
    elif partitions is None or configs:
        raise click.UsageError("--alter takes --partitions. For settings use `klamm topics alter`.")
    else:
        await client_topics.add_partitions(client, topic, partitions)


@script.command("kafka-broker-api-versions")
@on_cluster
async def kafka_broker_api_versions(client: ClusterClient) -> None:
    """Print each broker, and the versions that the one asked serves of each API key."""
    brokers = (await client.metadata()).brokers
    served = await client.request(None, API_VERSIONS, ApiVersionsRequest(), 2)
    for broker in brokers:
        say(f"{broker.host}:{broker.port} (id: {broker.node_id} rack: {broker.rack or 'null'})")
    for api in served.api_keys:
        say(f"  API key {api.api_key}: {api.min_version} to {api.max_version}")


@script.group("kafka-cluster")
def kafka_cluster() -> None:
    """Only cluster-id."""


@kafka_cluster.command("cluster-id")
@on_cluster
async def cluster_id(client: ClusterClient) -> None:
    say(f"Cluster ID: {(await client.metadata()).cluster_id}")
