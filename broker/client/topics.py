"""Describing and changing topics."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from ...protocol.errors import ErrorCode
from ...protocol.messages.create_partitions import (
    CREATE_PARTITIONS,
    CreatePartitionsRequest,
    CreatePartitionsTopic,
)
from ...protocol.messages.create_topics import (
    CREATE_TOPICS,
    CreatableTopic,
    CreatableTopicConfig,
    CreatableTopicResult,
    CreateTopicsRequest,
)
from ...protocol.messages.delete_records import (
    DELETE_RECORDS,
    DeleteRecordsPartition,
    DeleteRecordsRequest,
    DeleteRecordsTopic,
)
from ...protocol.messages.delete_topics import DELETE_TOPICS, DeleteTopicsRequest, DeleteTopicState
from ..metadata.image import NO_LEADER, ConfigKind
from .client import ClusterClient, CommandError, check
from .configs import SettingsOwner, describe_configs
from .offsets import EARLIEST, LATEST, Position, leaders_of, list_offsets, resolve


class TopicSummary(Struct):
    name: str
    partitions: int
    replicas: int


class PartitionDetail(Struct):
    partition: int
    leader: int | None
    replicas: list[int]
    isr: list[int]
    start_offset: int | None
    end_offset: int | None


class TopicDetail(Struct):
    name: str
    configs: dict[str, str | None]
    partitions: list[PartitionDetail]


class Truncation(Struct):
    partition: int
    old_start_offset: int
    new_start_offset: int


async def list_topics(client: ClusterClient, *, internal: bool) -> list[TopicSummary]:
    return [
        TopicSummary(
            topic.name or "",
            len(topic.partitions),
            len(topic.partitions[0].replica_nodes) if topic.partitions else 0,
        )
        for topic in sorted((await client.metadata(None)).topics, key=lambda each: each.name or "")
        if internal or not topic.is_internal
    ]


async def describe_topic(
    client: ClusterClient, name: str, *, defaults: bool = False
) -> TopicDetail:
    """With `defaults`, also the settings that the topic takes from the broker."""
    partitions = (await client.topic(name)).partitions
    led = [each.partition_index for each in partitions if each.leader_id != NO_LEADER]
    starts = await list_offsets(client, name, led, EARLIEST)
    ends = await list_offsets(client, name, led, LATEST)
    settings = await describe_configs(
        client, SettingsOwner(ConfigKind.TOPIC, name), defaults=defaults
    )
    return TopicDetail(
        name,
        {each.name: each.value for each in settings},
        [
            PartitionDetail(
                each.partition_index,
                None if each.leader_id == NO_LEADER else each.leader_id,
                each.replica_nodes,
                each.isr_nodes,
                starts.get(each.partition_index),
                ends.get(each.partition_index),
            )
            for each in partitions
        ],
    )


async def create_topic(
    client: ClusterClient,
    name: str,
    partitions: int | None,
    replicas: int | None,
    configs: Mapping[str, str],
    dry_run: bool = False,
) -> CreatableTopicResult:
    """None stands for the broker's default. Returns once the topic can be used."""
    topic = CreatableTopic(
        name=name,
        num_partitions=partitions or -1,
        replication_factor=replicas or -1,
        configs=[CreatableTopicConfig(name=key, value=value) for key, value in configs.items()],
    )
    request = CreateTopicsRequest(
        topics=[topic], timeout_ms=_timeout_ms(client), validate_only=dry_run
    )
    (result,) = (await client.ask_controller(CREATE_TOPICS, request)).topics
    check(result)
    if not dry_run:
        await wait_until_known(client, name)
    return result


async def auto_create(client: ClusterClient, name: str) -> None:
    """Let the broker create the topic if it is missing, as Java's clients do."""
    await client.metadata([name], create=True)
    await wait_until_known(client, name)


async def wait_until_known(client: ClusterClient, name: str) -> None:
    """Kafka's brokers learn of a new topic a moment after it is made."""

    async def attempt() -> None:
        check((await client.metadata([name])).topics[0])

    await client.retry(attempt)


async def add_partitions(
    client: ClusterClient, name: str, total: int, dry_run: bool = False
) -> None:
    await client.topic(name)
    topic = CreatePartitionsTopic(name=name, count=total, assignments=None)
    request = CreatePartitionsRequest(
        topics=[topic], timeout_ms=_timeout_ms(client), validate_only=dry_run
    )
    check((await client.ask_controller(CREATE_PARTITIONS, request)).results[0])


async def truncate_topic(
    client: ClusterClient,
    name: str,
    before: Position,
    indexes: Sequence[int] = (),
    dry_run: bool = False,
) -> list[Truncation]:
    """Delete the records before a position. With no indexes, in all partitions."""
    wanted = await client.partitions(name, indexes)
    old = await list_offsets(client, name, wanted, EARLIEST)
    new = await resolve(client, name, wanted, before)
    if not dry_run:
        await delete_before(client, name, new)
    return [Truncation(index, old[index], new[index]) for index in wanted]


async def delete_before(client: ClusterClient, name: str, offsets: Mapping[int, int]) -> None:
    """Carries out what a dry run of `truncate_topic` has planned."""

    async def attempt() -> None:
        for leader, led in (await leaders_of(client, name, offsets)).items():
            cuts = [DeleteRecordsPartition(partition_index=i, offset=offsets[i]) for i in led]
            request = DeleteRecordsRequest(
                topics=[DeleteRecordsTopic(name=name, partitions=cuts)],
                timeout_ms=_timeout_ms(client),
            )
            response = await client.request(leader, DELETE_RECORDS, request)
            for result in response.topics[0].partitions:
                if result.error_code is ErrorCode.POLICY_VIOLATION:
                    raise CommandError(
                        f"{name!r} cannot be truncated: its cleanup.policy lacks delete."
                    )
                check(result)

    await client.retry(attempt)


async def delete_topic(client: ClusterClient, name: str) -> None:
    await client.topic(name)
    request = DeleteTopicsRequest(
        topics=[DeleteTopicState(name=name)], topic_names=[name], timeout_ms=_timeout_ms(client)
    )
    check((await client.ask_controller(DELETE_TOPICS, request)).responses[0])


def _timeout_ms(client: ClusterClient) -> int:
    return int(client.timeout * 1000)
