"""Plans the topics of a seed."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from ...protocol.errors import ErrorCode, KafkaError
from ..client.client import ClusterClient
from ..client.configs import SettingsOwner, describe_configs
from ..client.offsets import LATEST, list_offsets
from ..client.topics import (
    TopicSummary,
    add_partitions,
    create_topic,
    list_topics,
    wait_until_known,
)
from ..metadata.image import ConfigKind
from . import tables
from .mistakes import at, key_of
from .plan import Plan
from .settings import plan_settings


class Shape(NamedTuple):
    """A topic as it will be."""

    partitions: int
    #: Its settings in force, as far as the brokers tell them.
    config: Mapping[str, str | None]


async def plan_topics(plan: Plan) -> dict[str, Shape]:
    existing = await _summaries(plan.client)
    brokers = len(await plan.client.broker_ids())
    shapes = {}
    for name, topic in plan.seed.document.topics.items():
        with at(place := key_of("topics", name)):
            if name not in existing:
                async with _unless_made_meanwhile(plan.client, name):
                    shapes[name] = await _plan_creation(plan, place, topic, name, brokers)
                    continue
                existing = await _summaries(plan.client)
            shapes[name] = await _plan_changes(plan, place, topic, existing[name])
    return shapes


async def _summaries(client: ClusterClient) -> dict[str, TopicSummary]:
    return {each.name: each for each in await list_topics(client, internal=False)}


@asynccontextmanager
async def _unless_made_meanwhile(client: ClusterClient, name: str) -> AsyncIterator[None]:
    """Several brokers may be applying the same seed."""
    try:
        yield
    except KafkaError as error:
        if error.code is not ErrorCode.TOPIC_ALREADY_EXISTS:
            raise
        await wait_until_known(client, name)


def replicas_of(topic: tables.SeedTopic, brokers: int) -> int | None:
    """A seed from a large cluster also serves a small one."""
    return topic.replicas and min(topic.replicas, brokers)


async def _plan_creation(
    plan: Plan, place: str, topic: tables.SeedTopic, name: str, brokers: int
) -> Shape:
    replicas = replicas_of(topic, brokers)
    if replicas != topic.replicas:
        text = f"it gets {replicas} of its {topic.replicas} replicas, one for each broker"
        plan.note(place, text, is_usual=True)
    creation = partial(create_topic, plan.client, name, topic.partitions, replicas, topic.config)
    trial = await creation(dry_run=True)
    partitions = topic.partitions or max(trial.num_partitions, 1)

    async def create() -> None:
        async with _unless_made_meanwhile(plan.client, name):
            await creation()

    plan.add(place, f"create it, with {partitions} partition(s)", create)
    return Shape(partitions, {it.name: it.value for it in trial.configs or ()} | topic.config)


async def _plan_changes(
    plan: Plan, place: str, topic: tables.SeedTopic, old: TopicSummary
) -> Shape:
    client, owner = plan.client, SettingsOwner(ConfigKind.TOPIC, old.name)
    in_force = {it.name: it.value for it in await describe_configs(client, owner, defaults=True)}

    async def has_records() -> bool:
        ends = await list_offsets(client, old.name, range(old.partitions), LATEST)
        return any(ends.values())

    changes = await plan_settings(plan, place, owner, topic.config, in_force, has_records)
    wanted = topic.partitions or old.partitions
    if wanted > old.partitions:
        await add_partitions(client, old.name, wanted, dry_run=True)
        what = f"add {wanted - old.partitions} partition(s)"
        plan.add(place, what, partial(_grow, client, old.name, wanted))
    elif wanted < old.partitions:
        plan.note(place, f"it keeps its {old.partitions} partitions", is_usual=True)
    if topic.replicas not in (None, old.replicas):
        plan.note(place, f"it keeps its {old.replicas} replica(s)", is_usual=True)
    return Shape(max(wanted, old.partitions), in_force | changes)


async def _grow(client: ClusterClient, name: str, total: int) -> None:
    """Returns once the new partitions can be used."""
    await add_partitions(client, name, total)

    async def attempt() -> None:
        if len((await client.topic(name)).partitions) < total:
            raise KafkaError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

    await client.retry(attempt)
