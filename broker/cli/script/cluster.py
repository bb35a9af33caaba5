"""kafka-broker-api-versions and kafka-cluster."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from ....protocol import messages
from ....protocol.api import Api
from ....protocol.messages.api_versions import API_VERSIONS, ApiVersion, ApiVersionsRequest
from ...client.client import ClusterClient
from ..output import say
from .common import Script, connected, say_fields


@click.command("kafka-broker-api-versions", cls=Script)
@connected()
async def kafka_broker_api_versions(client: ClusterClient) -> None:
    """Print each broker, and the versions that it serves of each API."""
    known = _known_apis()
    for broker in (await client.metadata()).brokers:
        rack = broker.rack or "null"
        title = f"{broker.host}:{broker.port} (id: {broker.node_id} rack: {rack} isFenced: false)"
        try:
            served = await client.request(broker.node_id, API_VERSIONS, ApiVersionsRequest(), 2)
        except OSError as error:  # As in Kafka, one that is out of reach is no failure.
            say(f"{title} -> ERROR: {error}")
            continue
        say(f"{title} -> (")
        for each in served.api_keys:
            comma = "" if each is served.api_keys[-1] else ","
            say_fields("", _versions(each, known.get(each.api_key)) + comma)
        say(")")


def _known_apis() -> dict[int, Api[Any, Any]]:
    names = (f"{messages.__name__}.{module.name}" for module in iter_modules(messages.__path__))
    values = (value for name in names for value in vars(import_module(name)).values())
    return {value.key: value for value in values if isinstance(value, Api)}


def _versions(served: ApiVersion, known: Api[Any, Any] | None) -> str:
    first, last = served.min_version, served.max_version
    span = f"{first} to {last}" if first < last else str(first)
    if known is None:
        return f"UNKNOWN({served.api_key}): {span}"
    return f"{known.name}({known.key}): {span} [usable: {min(last, known.versions[-1])}]"


@click.group("kafka-cluster")
def kafka_cluster() -> None:
    """Only cluster-id."""


@kafka_cluster.command("cluster-id", cls=Script)
@connected()
async def cluster_id(client: ClusterClient) -> None:
    say(f"Cluster ID: {(await client.metadata()).cluster_id}")
