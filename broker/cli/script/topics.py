"""kafka-topics and kafka-get-offsets."""

import click

from ....protocol.messages.metadata import MetadataResponsePartition
from ....protocol.types import uuid_text
from ...client import topics as client_topics
from ...client.client import ClusterClient, CommandError
from ...client.configs import SettingsOwner, change_configs, describe_configs
from ...client.offsets import EARLIEST, LATEST, list_offsets
from ...metadata.image import MIN_ISR, NO_LEADER, ConfigKind
from ..admin.topics import create_each
from ..connecting import pairs
from ..output import say
from .common import Script, actions, connected, flags, say_fields, topics_matching


@click.command("kafka-topics", cls=Script)
@click.option("--topic")
@click.option("--partitions", type=click.IntRange(1, 2**31 - 1))
@click.option("--replication-factor", type=click.IntRange(1, 2**15 - 1))
@click.option("--config", "configs", multiple=True, callback=pairs)
@click.option("--delete-config", "unset", multiple=True)
@flags("if-not-exists", "if-exists", "exclude-internal", "topics-with-overrides")
@flags("under-replicated-partitions", "unavailable-partitions")
@flags("under-min-isr-partitions", "at-min-isr-partitions")
@actions("list", "describe", "create", "alter", "delete")
@connected()
async def kafka_topics(
    client: ClusterClient,
    action: str,
    topic: str | None,
    partitions: int | None,
    replication_factor: int | None,
    configs: list[tuple[str, str]],
    unset: tuple[str, ...],
    if_not_exists: bool,
    if_exists: bool,
    exclude_internal: bool,
    topics_with_overrides: bool,
    **troubles: bool,
) -> None:
    """List, describe, create, alter and delete topics."""
    only_reads = action in ("list", "describe")
    if topic is None and not only_reads:
        raise click.UsageError(f"--{action} needs --topic.")
    settings = {key.strip(): value.strip() for key, value in configs}
    if topic is not None and action == "create":
        await create_each(client, [topic], partitions, replication_factor, settings, if_not_exists)
        return
    if action == "alter" and not (partitions or settings or unset):
        raise click.UsageError("--alter needs --partitions or --config.")
    names = await topics_matching(client, topic, only_reads and not exclude_internal)
    if topic is not None and not names and action != "list" and not if_exists:
        raise CommandError(f"Topic '{topic}' does not exist as expected")
    for name in names:
        if action == "list":
            say(name)
        elif action == "describe":
            wanted = {trouble for trouble, given in troubles.items() if given}
            await _describe(client, name, topics_with_overrides, wanted)
        elif action == "delete":
            await client_topics.delete_topic(client, name)
        else:
            if settings or unset:
                await change_configs(client, SettingsOwner(ConfigKind.TOPIC, name), settings, unset)
            if partitions:
                await client_topics.add_partitions(client, name, partitions)


async def _describe(
    client: ClusterClient, name: str, only_overrides: bool, troubles: set[str]
) -> None:
    """With `troubles`, only the partitions that have one of them."""
    topic = await client.topic(name)
    settings = await describe_configs(client, SettingsOwner(ConfigKind.TOPIC, name), defaults=True)
    changed = ",".join(f"{it.name}={it.value}" for it in settings if it.source != "default")
    min_isr = next(int(it.value or 1) for it in settings if it.name == MIN_ISR)
    if not troubles and (changed or not only_overrides):
        say_fields(
            f"Topic: {name}",
            f"TopicId: {uuid_text(topic.topic_id)}",
            f"PartitionCount: {len(topic.partitions)}",
            f"ReplicationFactor: {len(topic.partitions[0].replica_nodes)}",
            f"Configs: {changed}",
        )
    for each in () if only_overrides else topic.partitions:
        if not troubles or troubles & _troubles_of(each, min_isr):
            say_fields(
                "",
                f"Topic: {name}",
                f"Partition: {each.partition_index}",
                f"Leader: {'none' if each.leader_id == NO_LEADER else each.leader_id}",
                f"Replicas: {','.join(map(str, each.replica_nodes))}",
                f"Isr: {','.join(map(str, each.isr_nodes))}",
                "Elr: N/A",
                "LastKnownElr: N/A",
            )


def _troubles_of(partition: MetadataResponsePartition, min_isr: int) -> set[str]:
    in_sync, is_offline = len(partition.isr_nodes), partition.leader_id == NO_LEADER
    troubles = {
        "under_replicated_partitions": in_sync < len(partition.replica_nodes),
        "unavailable_partitions": is_offline,
        "under_min_isr_partitions": is_offline or in_sync < min_isr,
        "at_min_isr_partitions": in_sync == min_isr,
    }
    return {name for name, has in troubles.items() if has}


@click.command("kafka-get-offsets", cls=Script)
@click.option("--topic")
@click.option("--time", default="latest", help="earliest, latest or milliseconds.")
@flags("exclude-internal-topics")
@connected()
async def kafka_get_offsets(
    client: ClusterClient, topic: str | None, time: str, exclude_internal_topics: bool
) -> None:
    """Print TOPIC:PARTITION:OFFSET for each partition."""
    named = {"earliest": EARLIEST, "latest": LATEST}
    moment = named.get(time) or click.IntRange(EARLIEST)(time)
    names = await topics_matching(client, topic, not exclude_internal_topics)
    if not names:
        raise CommandError("Could not match any topic-partitions with the specified filters")
    for name in names:
        found = await list_offsets(client, name, await client.partitions(name), moment)
        for index, offset in found.items():
            if offset >= 0:
                say(f"{name}:{index}:{offset}")
